//! Tensors without elements, as when no box survives, in every core op and under both plans.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{
    ArgSort, Convolution, Direction, Distribution, Fourier, Indexing, Op, Order, OutOfRange,
    Padding, Pool, Pooling, QuantizedConvolution, QuantizedPool, QuantizedResult, Scan, WindowAxis,
};
use opscope_runtime::{Binary, Reducer, Result, Unary, ValueId};

use crate::harness::{Model, Outcome};

/// Gives tensors of ones: as arguments, as constants, or computed.
struct Ones {
    m: Model,
    source: usize,
}

impl Ones {
    fn of(&mut self, dtype: DType, shape: &[usize]) -> ValueId {
        let ty = TensorType::new(dtype, shape);
        let tensor = Tensor::from_scalars(ty.clone(), vec![1; ty.count()]);
        let value = match self.source {
            0 => self.m.op("Const").constant(tensor),
            1 => self.m.op("Const").splat(ty, 1),
            _ => self.m.given(tensor),
        };
        if self.source == 3 { self.m.op("Mul").multiply(value, value).unwrap() } else { value }
    }
}

/// Every element of the result must be `expected`, also with ops around it that invite fusion.
#[track_caller]
fn check(shape: &[usize], expected: f64, build: impl Fn(&mut Ones, DType) -> Result<ValueId>) {
    for (source, dtype) in (0..4).flat_map(|source| [(source, DType::F32), (source, DType::F64)]) {
        let mut ones = Ones { m: Model::new(1), source };
        let y = build(&mut ones, dtype).unwrap();
        let y = ones.m.op("Add").with_number(Binary::Add, y, 2).unwrap();
        let y = ones.m.op("Neg").unary(Unary::Negate, y).unwrap();
        for Outcome { results, .. } in ones.m.run(&[y]).unwrap() {
            let wanted = vec![-(expected + 2.0); shape.iter().product()];
            assert_eq!(
                (results[0].shape(), results[0].to_f64s()),
                (shape, wanted),
                "source {source}"
            );
        }
    }
}

/// Every choice of sizes from 0 and 2.
fn sizes<const N: usize>() -> impl Iterator<Item = [usize; N]> {
    (0..(1 << N) - 1).map(|bits| std::array::from_fn(|axis| 2 * (bits >> axis & 1)))
}

#[test]
fn products_and_attention() {
    for [batch, rows, depth, columns] in sizes() {
        check(&[batch, rows, columns], depth as f64, |ones, dtype| {
            let operands =
                [[batch, rows, depth], [batch, depth, columns]].map(|s| ones.of(dtype, &s));
            ones.m.op("MatMul").matmul(operands[0], operands[1])
        });
    }
    for [rows, depth, keys, columns] in sizes() {
        check(&[rows, columns], keys.min(1) as f64, |ones, dtype| {
            let [q, k, v] =
                [[rows, depth], [depth, keys], [keys, columns]].map(|s| ones.of(dtype, &s));
            let scores = ones.m.op("MatMul").matmul(q, k)?;
            let most = ones.m.op("Max").reduce_keeping(Reducer::Maximum, scores, &[1])?;
            let scores = ones.m.op("Sub").binary(Binary::Subtract, scores, most)?;
            let scores = ones.m.op("Exp").unary(Unary::Exp, scores)?;
            let total = ones.m.op("Sum").reduce_keeping(Reducer::Sum, scores, &[1])?;
            let scores = ones.m.op("Div").binary(Binary::Divide, scores, total)?;
            ones.m.op("MatMul").matmul(scores, v)
        });
    }
}

#[test]
fn convolutions_and_pools() {
    for [batch, side, channels, features] in sizes() {
        let axis = WindowAxis::valid(side, 1, 1, 1);
        let [input, output] = [channels, features].map(|last| [batch, side, side, last]);
        let filter = [1, 1, channels, features];
        for (direction, operands, result, terms) in [
            (Direction::Forward, [input, filter], output, channels),
            (Direction::InputGradient, [output, filter], input, features),
            (Direction::FilterGradient, [input, output], filter, batch * side * side),
        ] {
            check(&result, terms as f64, |ones, dtype| {
                let operands = operands.map(|shape| ones.of(dtype, &shape));
                let convolution = Convolution { direction, ..Convolution::new(vec![axis; 2], 1) };
                ones.m.op("Conv").convolve(convolution, operands)
            });
        }
        check(&output, (channels + 1) as f64, |ones, _| {
            let (x, w) =
                (ones.of(DType::I8, &input), ones.of(DType::I8, &[features, 1, 1, channels]));
            let [bias, scales] = [DType::I32, DType::F32].map(|dtype| ones.of(dtype, &[features]));
            let zero = ones.m.op("Conv").scalar(DType::I8, 0);
            let op = QuantizedConvolution::new([axis; 2], 1, 0, QuantizedResult::Floats);
            ones.m.b.compute(Op::QuantizedConvolution(op), &[x, w, zero, bias, scales])
        });
        // Padding alone gives the window a place on an image without pixels.
        let padded = WindowAxis { size: 3, before: 3 - side, ..axis };
        let pool = Pool { pooling: Pooling::Reduce(Reducer::Sum), window: vec![padded; 2] };
        check(&[batch, 1, 1, channels], (side * side) as f64, |ones, dtype| {
            let x = ones.of(dtype, &input);
            ones.m.op("Pool").pool(pool.clone(), x)
        });
        check(&input, 1.0, |ones, dtype| {
            let (x, slopes) = (ones.of(dtype, &input), ones.of(dtype, &[batch, 1, 1, channels]));
            ones.m.op("PoolGrad").pool_gradient(pool.clone(), x, slopes)
        });
        check(&[batch, 1, 1, channels], side.min(1) as f64, |ones, _| {
            let (x, op) = (
                ones.of(DType::I8, &input),
                QuantizedPool { window: [padded; 2], is_average: true },
            );
            ones.m.op("Pool").compute(Op::QuantizedPool(op), &[x])
        });
    }
}

#[test]
fn ops_on_one_matrix() {
    for shape @ [rows, columns] in sizes() {
        let on =
            |result: &[usize], expected, op: &dyn Fn(&mut Model, ValueId) -> Result<ValueId>| {
                check(result, expected, |ones, dtype| {
                    let x = ones.of(dtype, &shape);
                    op(&mut ones.m, x)
                })
            };
        on(&[rows], columns as f64, &|m, x| m.op("Sum").reduce(Reducer::Sum, x, &[1]));
        on(&[], f64::NEG_INFINITY, &|m, x| m.op("Max").reduce(Reducer::Maximum, x, &[0, 1]));
        let scan = Scan { reducer: Reducer::Sum, axis: 1, reverse: true, exclusive: true };
        on(&shape, 0.0, &|m, x| m.op("Cumsum").scan(scan.clone(), x));
        on(&shape, 0.0, &|m, x| m.op("Reverse").reverse(x, &[0, 1]));
        on(&[columns, rows], 0.0, &|m, x| {
            m.op("Transpose").permute(x, &[1, 0]).map(|x| m.b.copy(x))
        });
        on(&[0, 5], 0.0, &|m, x| m.op("Reshape").reshape(x, &[0, 5]));
        on(&[3, rows, columns], 0.0, &|m, x| m.op("Broadcast").broadcast(x, &[3, rows, columns]));
        on(&[rows + 1, columns + 1], 7.0, &|m, x| {
            let fill = m.b.like(x, 7);
            m.op("Pad").pad(x, fill, &[Padding::edges(1, 0); 2])
        });
        on(&[rows, 2 * columns + 3], 5.0, &|m, x| {
            let fives = m.b.splat(TensorType::new(m.b.dtype(x), [rows, 3]), 5);
            m.op("Concat").concatenate(&[x, fives, x], 1)
        });
        let sort = ArgSort { orders: vec![Order::default()], count: columns };
        on(&shape, 0.0, &|m, x| {
            let order = m.op("Sort").argsort(sort.clone(), &[x], 1)?;
            m.b.take_along(x, order, 1)
        });
        on(&shape, 0.0, &|m, x| m.b.iota(m.b.ty(x), 1));
        on(&shape, 0.0, &|m, _| {
            let key = m.b.vector(DType::U64, &[1]);
            m.op("Random").random(Distribution::Uniform, TensorType::new(DType::F32, shape), key)
        });
        on(&[rows, 3], 0.0, &|m, x| {
            let x = m.op("Resize").convert(x, DType::F32)?;
            m.b.resample(x, 1, vec![Vec::new(); 3])
        });
    }
    check(&[0, 4], 0.0, |ones, dtype| {
        let (x, op) =
            (ones.of(dtype, &[0, 6]), Fourier { length: 6, is_real: true, is_inverse: false });
        let spectrum = ones.m.op("RFFT").compute(Op::Fourier(op), &[x])?;
        ones.m.b.unary(Unary::Abs, spectrum)
    });
}

#[test]
fn gathers_and_scatters() {
    for [rows, columns, count] in sizes() {
        for out_of_range in [OutOfRange::Clamp, OutOfRange::Fail, OutOfRange::Skip] {
            if rows == 0 && count > 0 && out_of_range != OutOfRange::Skip {
                continue;
            }
            check(&[count, columns], rows.min(1) as f64, |ones, dtype| {
                let (x, indices) =
                    (ones.of(dtype, &[rows, columns]), ones.of(DType::I32, &[count]));
                ones.m.op("Gather").take(x, indices, 0, out_of_range)
            });
            check(&[columns, count], rows.min(1) as f64, |ones, dtype| {
                let (x, indices) =
                    (ones.of(dtype, &[columns, rows]), ones.of(DType::I64, &[count]));
                ones.m.op("Gather").take(x, indices, 1, out_of_range)
            });
            check(&[rows, columns], 1.0, |ones, dtype| {
                let operands =
                    [&[rows, columns][..], &[count, 1, columns]].map(|s| ones.of(dtype, s));
                let indices = [ones.of(DType::I32, &[count])];
                let indexing = Indexing::elements(&[rows, columns], vec![0], out_of_range);
                ones.m.op("Scatter").scatter(operands, &indices, indexing, Some(Reducer::Sum))
            });
        }
    }
}
