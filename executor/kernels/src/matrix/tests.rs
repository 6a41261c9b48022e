use fastrand::Rng;

use super::*;
use crate::testing::{Case, Sums, add_term, check, pools, values};

/// Matrices whose rows and columns are each two axes, in a random order in memory, at times with gaps.
pub(super) fn scattered(rng: &mut Rng, shape: [usize; 5]) -> Matrices {
    let mut order = [4, 3, 2, 1, 0];
    match rng.u8(..4) {
        0 => rng.shuffle(&mut order),
        1 => order = [2, 1, 4, 3, 0],
        _ => (),
    }
    let (mut strides, mut stride) = ([0; 5], 1);
    for axis in order {
        strides[axis] = stride;
        stride = stride * shape[axis] + usize::from(rng.u8(..8) == 0);
    }
    let walk = |axes: std::ops::Range<usize>| Walk::new(&shape[axes.clone()], &strides[axes]);
    Matrices::new(walk(0..1), walk(1..3), walk(3..5))
}

pub(super) fn element(matrices: &Matrices, item: usize, row: usize, column: usize) -> usize {
    (matrices.item(item) + matrices.rows.offset(row) + matrices.columns.offset(column)) as usize
}

pub(super) fn naive((left, a): (&Matrices, &[f32]), (right, b): (&Matrices, &[f32])) -> Sums {
    let mut sums = Sums::new();
    for item in 0..left.batch.count() {
        for row in 0..left.rows.count() {
            for column in 0..right.columns.count() {
                let mut sum = (0.0, 0.0);
                for step in 0..left.columns.count() {
                    add_term(
                        &mut sum,
                        a[element(left, item, row, step)],
                        b[element(right, item, step, column)],
                    );
                }
                sums.push(sum);
            }
        }
    }
    sums
}

/// Checks a product of `f32` against its naive sums, with every finish.
pub(super) fn check_product(
    rng: &mut Rng,
    pools: &[Pool],
    [(left, a), (right, b)]: [(&Matrices, &[f32]); 2],
    plan: impl Fn(Setting) -> Product,
) {
    let case = Case {
        left: a,
        right: bytemuck::cast_slice(b),
        precision: Precision::F32,
        sums: &naive((left, a), (right, b)),
        width: right.columns.count(),
        takes_finish: true,
        tolerance: 1e-6,
    };
    check(rng, pools, &case, &format!("{left:?} x {right:?}"), |setting| Box::new(plan(setting)));
}

#[test]
fn products_of_any_layout_match_naive_sums() {
    let (rng, pools) = (&mut Rng::with_seed(1), pools());
    for round in 0..300 {
        // In turn, each size is large enough to be cut into blocks.
        let most =
            [[5, 40, 70], [300, 20, 20], [8, 600, 70], [2, 300, 300], [30, 30, 200]][round % 5];
        let [rows, depth, columns] = most.map(|most| [rng.usize(1..=2), rng.usize(1..=most)]);
        let (batch, depth) = (rng.usize(1..=2), if round % 50 == 0 { [1, 0] } else { depth });
        let left = scattered(rng, [batch, rows[0], rows[1], depth[0], depth[1]]);
        let right = scattered(rng, [batch, depth[0], depth[1], columns[0], columns[1]]);
        let (a, mut b) = (values(rng, left.reach()), values(rng, right.reach()));
        let precision =
            [Precision::F32, Precision::F32, Precision::Bf16, Precision::F16][rng.usize(..4)];
        let narrow = |value: &mut f32| {
            let (brain, half) = (half::bf16::from_f32(*value), half::f16::from_f32(*value));
            *value = if precision == Precision::Bf16 { brain.to_f32() } else { half.to_f32() };
            if precision == Precision::Bf16 { brain.to_bits() } else { half.to_bits() }
        };
        let halves: Vec<u16> =
            b.iter_mut().filter(|_| precision != Precision::F32).map(narrow).collect();
        let stored = if halves.is_empty() {
            bytemuck::cast_slice(&b)
        } else {
            bytemuck::cast_slice(&halves)
        };
        let (sums, width) = (&naive((&left, &a), (&right, &b)), right.columns.count());
        let case = Case {
            left: &a,
            right: stored,
            precision,
            sums,
            width,
            takes_finish: true,
            tolerance: 1e-6,
        };
        let plan = |setting| Box::new(Product::new(setting, left.clone(), right.clone())) as _;
        check(rng, &pools, &case, &format!("{left:?} x {right:?}"), plan);
    }
}

#[test]
fn attention_is_two_products_with_a_function_of_the_rows_between() {
    let (rng, pools) = (&mut Rng::with_seed(2), pools());
    for _ in 0..30 {
        let [batch, rows, depth, count, columns] =
            [3, 250, 20, 30, 20].map(|most| rng.usize(1..=most));
        let shapes = [
            [batch, 2, rows, 1, depth],
            [batch, 1, depth, 1, count],
            [batch, 1, count, 1, columns],
        ];
        let [queries, keys, answers] = shapes.map(|shape| scattered(rng, shape));
        let [q, k, v] = [&queries, &keys, &answers].map(|matrices| values(rng, matrices.reach()));
        let weight = |row: usize, score: f32| score.abs() + (row % 3) as f32;
        let scores = naive((&queries, &q), (&keys, &k)).into_iter().enumerate();
        let scores: Vec<_> =
            scores.map(|(index, sum)| weight(index / count, sum.0 as f32)).collect();
        let expected = naive((&Matrices::dense(batch, 2 * rows, count), &scores), (&answers, &v));
        for (isa, pool) in Isa::available().into_iter().zip(pools.iter().rev()) {
            let operands = [
                queries.clone(),
                keys.clone(),
                answers.clone(),
                Matrices::dense(batch, 2 * rows, columns),
            ];
            let kernel = Attention::new(isa, pool.threads(), operands).unwrap();
            let (mut output, mut scratch) =
                (vec![f32::NAN; expected.len()], vec![f32::NAN; kernel.scratch_len()]);
            kernel.run(pool, [&q, &k, &v], &mut output, &mut scratch, &|mut block| {
                let region = block.region();
                for row in 0..region.rows {
                    block
                        .row(row)
                        .iter_mut()
                        .for_each(|score| *score = weight(region.first_row + row, *score));
                }
            });
            for (found, (sum, size)) in output.into_iter().zip(&expected) {
                assert!(
                    (f64::from(found) - sum).abs() <= 2e-6 * (size + 1.0),
                    "{found} is not {sum}"
                );
            }
        }
    }
}

#[test]
fn a_clamp_keeps_a_nan() {
    for isa in Isa::available() {
        let setting = Setting { isa, threads: 1, is_packed: false, precision: Precision::F32 };
        let product = Product::new(setting, Matrices::dense(1, 1, 1), Matrices::dense(1, 1, 2));
        let (mut output, scratch) = ([0.0; 2], &mut vec![0.0; product.scratch_len()]);
        let operands = Operands {
            left: &[1.0],
            right: bytemuck::cast_slice(&[f32::NAN, 9.0]),
            output: &mut output,
            scratch,
        };
        product.run(
            &Pool::new(1),
            operands,
            &Finish { clamp: Some((0.0, 6.0)), ..Finish::default() },
        );
        assert!(output[0].is_nan() && output[1] == 6.0, "{output:?}");
    }
}

#[test]
fn attention_over_more_repeated_keys_than_scratch_could_hold_is_refused() {
    let repeated =
        |rows, columns| Matrices::new(Walk::default(), Walk::line(rows, 0), Walk::line(columns, 0));
    let operands =
        [repeated(4, 1), repeated(1, 1 << 62), repeated(1 << 62, 1), Matrices::dense(1, 4, 1)];
    assert_eq!(Attention::new(Isa::best(), 1, operands).err(), Some(crate::InvalidShape::TooLarge));
}
