use fastrand::Rng;

use super::*;
use crate::{Buffer, Isa, Pool};

fn value(operation: Operation, operands: &[usize], size: usize) -> Value {
    Value { operation, operands: operands.to_vec(), size }
}

fn run(isa: Isa, pool: &Pool, recipe: &Recipe, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
    let tiled = Tiled::new(isa, recipe);
    let mut scratch = Buffer::zeroed(tiled.scratch_bytes() * pool.threads()).unwrap();
    tiled.run(pool, inputs, outputs, &mut scratch);
}

/// Applies functions one after the other. All but the first take one operand.
fn apply(isa: Isa, functions: &[Function], operands: &[&[f32]]) -> Vec<f32> {
    let load = |input| value(Operation::Load(Memory::Input(input), vec![1]), &[], 4);
    let mut values: Vec<_> = (0..operands.len()).map(load).collect();
    for &function in functions {
        let (_, sizes, size) = function.implementation();
        let taken: Vec<_> = (values.len() - sizes.len()..values.len()).collect();
        values.push(value(Operation::Apply(function), &taken, size));
    }
    let outputs = vec![Output { value: values.len() - 1, strides: vec![1] }];
    let mut result = vec![0.0; operands[0].len()];
    let recipe = Recipe { shape: vec![result.len()], traversal: Traversal::Free, values, outputs };
    let inputs: Vec<_> = operands.iter().map(|operand| bytemuck::cast_slice(operand)).collect();
    run(isa, &Pool::new(1), &recipe, &inputs, &mut [bytemuck::cast_slice_mut(&mut result)]);
    result
}

const SPECIAL: [f32; 9] =
    [0.0, 1.0, 0.5, 1e-45, 65520.0, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN];

/// Special values, arbitrary patterns, and the ranges where the functions change their method.
fn samples() -> Vec<f32> {
    let mut random = Rng::with_seed(2);
    let mut samples = SPECIAL.to_vec();
    for _ in 0..40_000 {
        let scaled = [1.5, 12.0, 110.0].map(|range| random.f32() * range);
        samples.extend(scaled.into_iter().chain([f32::from_bits(random.u32(..))]));
    }
    samples.iter().flat_map(|&x| [x, -x]).collect()
}

fn is_within(ulps: u32, actual: f32, expected: f32) -> bool {
    let is_close = actual.to_bits().abs_diff(expected.to_bits()) <= ulps;
    let is_same_kind = actual.is_finite() == expected.is_finite();
    (is_close && is_same_kind) || (actual.is_nan() && expected.is_nan())
}

#[test]
fn functions_of_one_number_are_accurate() {
    use Function::*;
    type Case = (&'static [Function], u32, fn(f64) -> f64);
    let cases: [Case; 18] = [
        (&[Exp], 1, f64::exp),
        (&[Expm1], 2, f64::exp_m1),
        (&[Log], 1, f64::ln),
        (&[Log1p], 2, f64::ln_1p),
        (&[Logistic], 2, |x| 1.0 / (1.0 + (-x).exp())),
        (&[Tanh], 2, f64::tanh),
        (&[Erf], 2, libm::erf),
        (&[Erfc], 3, libm::erfc),
        (&[Rsqrt], 1, |x| 1.0 / x.sqrt()),
        (&[Sqrt], 0, f64::sqrt),
        (&[Abs, Negate], 0, |x| -x.abs()),
        (&[Sign], 0, |x| if x == 0.0 { x } else { x.signum() }),
        (&[Floor], 0, f64::floor),
        (&[RoundNearestEven], 0, f64::round_ties_even),
        (&[RoundAwayFromZero], 0, f64::round),
        (&[ToI32, FromI32], 0, |x| (x as i32).into()),
        (&[RoundToF16, ToF16, FromF16], 0, |x| half::f16::from_f32(x as f32).into()),
        (&[RoundToBf16, ToBf16, FromBf16], 0, |x| half::bf16::from_f32(x as f32).into()),
    ];
    let samples = samples();
    for (functions, ulps, reference) in cases {
        let expected: Vec<_> = samples.iter().map(|&x| reference(x.into()) as f32).collect();
        for isa in Isa::available() {
            let results = apply(isa, functions, &[&samples]);
            for ((x, &actual), &expected) in samples.iter().zip(&results).zip(&expected) {
                let name = isa.name();
                assert!(
                    is_within(ulps, actual, expected),
                    "{name} {functions:?}({x:e}) = {actual:e}, not {expected:e}"
                );
            }
        }
    }
}

#[test]
fn swish_and_both_forms_of_gelu_are_accurate() {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
    type Case = (Function, fn(f64) -> f64);
    let cases: [Case; 3] = [
        (Function::Swish, |x| 2.0 / (1.0 + (-x).exp())),
        (Function::Gelu, |x| libm::erfc(-x * FRAC_1_SQRT_2)),
        (Function::GeluTanh, |x| 1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
    ];
    let samples: Vec<_> = samples().into_iter().filter(|&x| x != f32::NEG_INFINITY).collect();
    for ((function, gate), isa) in
        cases.into_iter().flat_map(|case| Isa::available().into_iter().map(move |isa| (case, isa)))
    {
        for (&x, actual) in samples.iter().zip(apply(isa, &[function], &[&samples])) {
            let expected = f64::from(x) / 2.0 * gate(x.into());
            let is_close = (f64::from(actual) - expected).abs() <= 4e-7 * expected.abs().max(1.0);
            assert!(
                is_close || is_within(0, actual, expected as f32),
                "{function:?}({x:e}) = {actual:e}, not {expected:e}"
            );
        }
    }
}

#[test]
fn a_bound_acts_as_a_maximum_or_minimum_does() {
    let values: Vec<_> = SPECIAL.into_iter().flat_map(|x| [x, -x]).collect();
    for (bound, isa) in [0.0, -1.0, 6.0]
        .into_iter()
        .flat_map(|bound| Isa::available().into_iter().map(move |isa| (bound, isa)))
    {
        for pair in [[Function::AtLeast, Function::Maximum], [Function::AtMost, Function::Minimum]]
        {
            let [quick, general] = pair
                .map(|function| apply(isa, &[function], &[&values, &vec![bound; values.len()]]));
            assert!(
                quick.iter().zip(general).all(|(&a, b)| is_within(0, a, b)),
                "{pair:?} {bound}"
            );
        }
    }
}

/// Values are shared, stored, repeated and folded at random, so that chains break in every way.
#[test]
fn random_programs_agree_with_a_naive_loop() {
    use Function::*;
    let mut random = Rng::with_seed(5);
    for round in 0..400 {
        let shape = vec![random.usize(1..40), [1, 7, 64, 150, 300][random.usize(..5)]];
        let count = shape[0] * shape[1];
        let (mut values, mut inputs, mut expected) =
            (Vec::new(), Vec::new(), Vec::<Vec<f32>>::new());
        for input in 0..random.usize(1..30) {
            let layout = strides(&shape, &[1, 0], |_| input > 0 && random.bool());
            let data: Vec<f32> = (0..count).map(|_| random.f32() + 0.5).collect();
            expected.push((0..count).map(|index| data[offset(&shape, &layout, index)]).collect());
            values.push(value(Operation::Load(Memory::Input(input), layout), &[], 4));
            inputs.push(data);
        }
        for _ in 0..random.usize(1..40) {
            let last = values.len() - 1;
            let [a, b] = [(); 2].map(|()| if random.bool() { last } else { random.usize(..=last) });
            type Case = (Function, usize, fn(f32, f32) -> f32);
            let cases: [Case; 7] = [
                (Add, 2, |a, b| a + b),
                (Subtract, 2, |a, b| a - b),
                (Multiply, 2, |a, b| a * b),
                (Divide, 2, |a, b| a / b),
                (Negate, 1, |a, _| -a),
                (RoundAwayFromZero, 1, |a, _| a.round()),
                (Select, 3, |a, b| if a.to_bits() == 0 { a } else { b }),
            ];
            let is_ordinary = expected[a].iter().all(|x| x.is_normal());
            if is_ordinary && random.u8(..8) == 0 {
                let greatest =
                    |row: &[f32]| vec![row.iter().copied().fold(f32::MIN, f32::max); row.len()];
                expected.push(expected[a].chunks(shape[1]).flat_map(greatest).collect());
                values.push(value(Operation::FoldRows(Fold::Maximum), &[a], 4));
                continue;
            }
            let (function, arity, reference) =
                cases[random.usize(..if is_ordinary { 7 } else { 6 })];
            expected.push(
                expected[a].iter().zip(&expected[b]).map(|(&a, &b)| reference(a, b)).collect(),
            );
            values.push(value(Operation::Apply(function), &[a, b, a][..arity], 4));
        }
        let stored = [values.len() - 1, random.usize(..values.len())];
        let outputs = stored.map(|value| Output { value, strides: vec![shape[1], 1] }).to_vec();
        let recipe = Recipe { shape, traversal: Traversal::Rows(1), values, outputs };
        let inputs: Vec<_> = inputs.iter().map(|input| bytemuck::cast_slice(input)).collect();
        let mut results = [(); 2].map(|()| vec![0f32; count]);
        let outputs = &mut results.each_mut().map(|result| bytemuck::cast_slice_mut(result));
        run(random.choice(Isa::available()).unwrap(), &Pool::new(1), &recipe, &inputs, outputs);
        for (result, value) in results.iter().zip(stored) {
            assert!(
                result.iter().zip(&expected[value]).all(|(&a, &b)| is_within(0, a, b)),
                "round {round}"
            );
        }
    }
}

#[test]
fn functions_of_two_numbers_respect_special_values() {
    use Function::*;
    type Case = (&'static [Function], fn(f32, f32) -> f32);
    let cases: [Case; 7] =
        [
            (&[Maximum], |a, b| {
                if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_gt()) { a } else { b }
            }),
            (&[Minimum], |a, b| {
                if a.is_nan() || (!b.is_nan() && a.total_cmp(&b).is_lt()) { a } else { b }
            }),
            (&[Divide], |a, b| a / b),
            (&[Equal, FromI32], |a, b| (a == b).into()),
            (&[NotEqual, FromI32], |a, b| (a != b).into()),
            (&[Less, FromI32], |a, b| (a < b).into()),
            (&[LessOrEqual, FromI32], |a, b| (a <= b).into()),
        ];
    let special = || SPECIAL.into_iter().flat_map(|x| [x, -x]);
    let (left, right): (Vec<_>, Vec<_>) =
        special().flat_map(|a| special().map(move |b| (a, b))).unzip();
    for (functions, reference) in cases {
        for isa in Isa::available() {
            for (at, actual) in apply(isa, functions, &[&left, &right]).into_iter().enumerate() {
                let (a, b) = (left[at], right[at]);
                assert!(
                    is_within(0, actual, reference(a, b)),
                    "{isa:?} {functions:?}({a}, {b}) = {actual}"
                );
            }
        }
    }
}

/// Dense strides in the given order of the axes, and zero along those that are `absent`.
fn strides(shape: &[usize], order: &[usize], mut absent: impl FnMut(usize) -> bool) -> Vec<usize> {
    let (mut strides, mut next) = (vec![0; shape.len()], 1);
    for &axis in order.iter().filter(|&&axis| !absent(axis)) {
        (strides[axis], next) = (next, next * shape[axis]);
    }
    strides
}

fn offset(shape: &[usize], strides: &[usize], mut index: usize) -> usize {
    let mut offset = 0;
    for (size, stride) in shape.iter().zip(strides).rev() {
        (offset, index) = (offset + index % size * stride, index / size);
    }
    offset
}

fn plain_sum() -> Fold {
    let combine = |totals: &mut [u8], values: &[u8]| {
        let totals: &mut [f32] = bytemuck::cast_slice_mut(totals);
        let values: &[f32] = bytemuck::cast_slice(values);
        values.iter().enumerate().for_each(|(at, value)| totals[at % totals.len()] += value);
    };
    Fold::Plain { identity: 0, combine: Arc::new(combine) }
}

/// `y = (a * b - c) - a`, written over `a`, beside twice the fold of `y`. Small integers keep it exact.
#[test]
fn maps_and_folds_agree_with_a_naive_loop_in_any_layout() {
    let (mut random, pools) = (Rng::with_seed(3), [Pool::new(1), Pool::new(3)]);
    let subtract: Plain = Arc::new(|operands, result| {
        let [a, b] = [0, 1].map(|at| bytemuck::cast_slice::<u8, f32>(operands[at]));
        let result: &mut [f32] = bytemuck::cast_slice_mut(result);
        result.iter_mut().enumerate().for_each(|(at, result)| *result = a[at] - b[at]);
    });
    for round in 0..900 {
        let rank = random.usize(..5);
        let longest = [1, 20_000, 300, 40, 14][rank];
        let size = |random: &mut Rng| {
            if random.u8(..4) == 0 { random.usize(1..4) } else { random.usize(1..=longest) }
        };
        let shape: Vec<_> = (0..rank).map(|_| size(&mut random)).collect();
        let count: usize = shape.iter().product();
        let by_rows = rank > 0 && random.u8(..3) == 0;
        let folded: Vec<_> = (0..rank)
            .filter(|&axis| if by_rows { axis + 1 == rank } else { random.bool() })
            .collect();
        let layouts: Vec<_> = (0..4)
            .map(|operand| {
                let mut order: Vec<_> = (0..rank).rev().collect();
                if random.u8(..3) == 0 {
                    random.shuffle(&mut order);
                }
                strides(&shape, &order, |axis| {
                    if operand == 3 { folded.contains(&axis) } else { operand > 0 && random.bool() }
                })
            })
            .collect();
        let mut data: Vec<Vec<f32>> =
            (0..4).map(|_| (0..count).map(|_| random.i8(-4..5).into()).collect()).collect();
        type Reference = (Fold, f32, fn(f32, f32) -> f32);
        let folds: [Reference; 4] = [
            (Fold::Sum, 0.0, |a, b| a + b),
            (plain_sum(), 0.0, |a, b| a + b),
            (Fold::Maximum, f32::NEG_INFINITY, f32::max),
            (Fold::Minimum, f32::INFINITY, f32::min),
        ];
        let (fold, identity, combine) = folds[round % 4].clone();
        let (mut elements, mut totals) = (vec![0.0; count], vec![identity; count]);
        for index in 0..count {
            let at = [0, 1, 2, 3].map(|operand| offset(&shape, &layouts[operand], index));
            elements[at[0]] = (data[0][at[0]] * data[1][at[1]] - data[2][at[2]]) - data[0][at[0]];
            totals[at[3]] = combine(totals[at[3]], elements[at[0]]);
        }
        let memories = [Memory::Output(0), Memory::Input(0), Memory::Input(1)];
        let load = |at: usize| value(Operation::Load(memories[at], layouts[at].clone()), &[], 4);
        let mut either = || {
            if random.bool() {
                Operation::Plain(subtract.clone())
            } else {
                Operation::Apply(Function::Subtract)
            }
        };
        let values = vec![
            load(0),
            load(1),
            load(2),
            value(Operation::Apply(Function::Multiply), &[0, 1], 4),
            value(either(), &[3, 2], 4),
            value(either(), &[4, 0], 4),
            value(
                if by_rows { Operation::FoldRows(fold) } else { Operation::Accumulate(fold) },
                &[5],
                4,
            ),
            value(Operation::Constant(2f32.to_bits().into()), &[], 4),
            value(either(), &[6, 7], 4),
        ];
        let outputs = [(5, 0), (8, 3)]
            .map(|(value, at)| Output { value, strides: layouts[at].clone() })
            .to_vec();
        let traversal =
            if by_rows { Traversal::Rows(1) } else { Traversal::Reducing(folded.clone()) };
        let recipe = Recipe { shape: shape.clone(), traversal, values, outputs };
        let [a, b, c, d] = &mut data[..] else { unreachable!() };
        let inputs = [&*b, &*c].map(|input| bytemuck::cast_slice(input));
        let isa = random.choice(Isa::available()).unwrap();
        run(
            isa,
            &pools[round / 4 % 2],
            &recipe,
            &inputs,
            &mut [bytemuck::cast_slice_mut(a), bytemuck::cast_slice_mut(d)],
        );
        let kept = count / folded.iter().map(|&axis| shape[axis]).product::<usize>();
        let is_right = *a == elements && (0..kept).all(|at| d[at] == totals[at] - 2.0);
        assert!(is_right, "round {round}: {isa:?} {shape:?} {layouts:?} {:?}", recipe.traversal);
    }
}

#[test]
fn a_long_column_sum_keeps_its_precision() {
    let values = vec![0.1f32; 1 << 22];
    let load = value(Operation::Load(Memory::Input(0), vec![64, 1]), &[], 4);
    let recipe = Recipe {
        shape: vec![1 << 16, 64],
        traversal: Traversal::Reducing(vec![0]),
        values: vec![load, value(Operation::Accumulate(Fold::Sum), &[0], 4)],
        outputs: vec![Output { value: 1, strides: vec![0, 1] }],
    };
    let mut sums = [0f32; 64];
    let outputs = &mut [bytemuck::cast_slice_mut(&mut sums)];
    run(Isa::best(), &Pool::new(2), &recipe, &[bytemuck::cast_slice(&values)], outputs);
    assert!(sums.iter().all(|&sum| is_within(4, sum, 6553.6)), "{sums:?}");
}

#[test]
fn blocks_cover_an_output_as_one_run_does() {
    let mut random = Rng::with_seed(4);
    for _ in 0..200 {
        let shape =
            vec![random.usize(1..4), random.usize(1..60), [1, 5, 70, 2100][random.usize(..4)]];
        let (rows, columns) = (shape[0] * shape[1], shape[2]);
        let (dense, other) = (
            strides(&shape, &[2, 1, 0], |_| false),
            strides(&shape, &[2, 0, 1], |_| random.bool()),
        );
        let values = vec![
            value(Operation::Load(Memory::Output(0), dense.clone()), &[], 4),
            value(Operation::Load(Memory::Input(0), other), &[], 4),
            value(Operation::Apply(Function::Negate), &[1], 4),
            value(Operation::Apply(Function::Multiply), &[0, 2], 4),
            value(Operation::Apply(Function::Add), &[3, 1], 4),
        ];
        let outputs = vec![Output { value: 4, strides: dense }];
        let recipe = Recipe { shape, traversal: Traversal::Rows(1), values, outputs };
        let input: Vec<_> = (0..rows * columns).map(|_| random.f32()).collect();
        let (inputs, mut whole, mut pieces) =
            ([bytemuck::cast_slice(&input)], input.clone(), input.clone());
        run(
            Isa::best(),
            &Pool::new(1),
            &recipe,
            &inputs,
            &mut [bytemuck::cast_slice_mut(&mut whole)],
        );
        let tiled = Tiled::for_blocks(Isa::best(), &recipe);
        let mut scratch = Buffer::zeroed(tiled.scratch_bytes()).unwrap();
        let (row, column) = (random.usize(..rows), random.usize(..columns));
        for (first_row, rows) in [(0, row), (row, rows - row)] {
            for (first_column, width) in [(0, column), (column, columns - column)] {
                let region = Region { first_row, rows, first_column, columns: width };
                let block =
                    Block::new(&mut pieces[first_row * columns + first_column..], region, columns);
                tiled.run_block(&inputs, block, &mut scratch);
            }
        }
        assert!(pieces == whole, "{:?}", recipe.shape);
    }
}
