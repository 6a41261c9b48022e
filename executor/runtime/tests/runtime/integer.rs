//! Dequantize, a float op and quantize, as one kernel on bytes. The as-written plan is the reference.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{
    Convolution, Op, Pool, Pooling, QuantizedConvolution, QuantizedResult, WindowAxis,
};
use opscope_runtime::{Binary, Reducer, Result, RewriteKind, Unary, ValueId};

use crate::harness::{Model, Outcome, agree};

fn bytes(m: &mut Model, dtype: DType, shape: &[usize]) -> Tensor {
    let (ty, (least, greatest)) = (TensorType::new(dtype, shape), dtype.integer_range().unwrap());
    let numbers: Vec<_> =
        (0..ty.count()).map(|_| m.random.i64(least as i64..=greatest as i64)).collect();
    Tensor::from_scalars(ty, numbers)
}

/// Several scales go along the first axis, as ONNX has them for weights.
fn dequantize(m: &mut Model, stored: ValueId, scales: &[f32], zero: i64) -> Result<ValueId> {
    let b = m.op("DQ");
    let mut shape = vec![1; b.rank(stored)];
    shape[0] = scales.len();
    let (scales, steps) =
        (b.constant(Tensor::from_vec(shape, scales.to_vec())), b.convert(stored, DType::F32)?);
    let zeros = b.vector(b.dtype(stored), &vec![zero; b.ty(scales).count()]);
    let zeros = b.convert(zeros, DType::F32)?;
    let zeros = b.reshape(zeros, &b.shape(scales))?;
    let steps = b.subtract(steps, zeros)?;
    b.multiply(steps, scales)
}

fn activation(m: &mut Model, dtype: DType, shape: &[usize], zero: i64) -> Result<ValueId> {
    let stored = bytes(m, dtype, shape);
    let stored = m.given(stored);
    dequantize(m, stored, &[0.021], zero)
}

fn weights(m: &mut Model, shape: &[usize]) -> Result<ValueId> {
    let stored = bytes(m, DType::I8, shape);
    let stored = m.op("Const").constant(stored);
    dequantize(m, stored, &Vec::from_iter((0..shape[0]).map(|at| 0.001 + 0.0003 * at as f32)), 0)
}

fn quantize(m: &mut Model, real: ValueId, dtype: DType, scale: f64, zero: i64) -> Result<ValueId> {
    let b = m.op("Q");
    let steps = b.with_number(Binary::Divide, real, scale)?;
    let steps = b.unary(Unary::RoundNearestEven, steps)?;
    let stored = b.with_number(Binary::Add, steps, zero)?;
    b.convert(stored, dtype)
}

/// The source ops of each integer kernel, and the fused plan's kernels. Stored values may differ by
/// one step, where a sum lies close to half a step; few do.
fn run(m: Model, result: ValueId) -> Result<(Vec<String>, Vec<Op>)> {
    let [written, Outcome { plan, results }] = m.run(&[result])?;
    if results[0].dtype().is_float() {
        assert!(agree(&written.results, &results));
    } else {
        let (expected, found) = (written.results[0].to_i64s(), results[0].to_i64s());
        let distances: Vec<_> = expected.iter().zip(&found).map(|(a, b)| a.abs_diff(*b)).collect();
        assert!(distances.iter().max() <= Some(&1), "{found:?}, not {expected:?}");
        assert!(distances.iter().sum::<u64>() * 100 <= found.len() as u64);
        assert!(std::collections::BTreeSet::from_iter(found).len() > 8, "it is all saturated");
    }
    let integer = plan.rewrites.iter().filter(|rewrite| rewrite.kind == RewriteKind::IntegerKernel);
    let ops = |origins: &[_]| {
        Vec::from_iter(origins.iter().map(|&at| &*plan.graph.origins[at].op)).join(" ")
    };
    let kernels = plan.steps.iter().filter_map(|step| Some(plan.graph[step.node?].op.clone()));
    Ok((integer.map(|rewrite| ops(&rewrite.origins)).collect(), kernels.collect()))
}

#[test]
fn a_convolution_with_channels_first_takes_its_bias_clamp_and_quantization() -> Result<()> {
    for (dtype, zero) in [(DType::U8, 131), (DType::I8, -7), (DType::U8, 0)] {
        for (groups, rank) in [(1, 2), (8, 2), (2, 1)] {
            let mut m = Model::new(1);
            let x = activation(&mut m, dtype, &[2, 8, 9, 9][..rank + 2], zero)?;
            let filter = weights(&mut m, &[8, 8 / groups, 3, 3][..rank + 2])?;
            let bias = m.constant(&[8, 1, 1][..rank + 1]);
            let b = m.op("Conv");
            let x = b.move_axis(x, 1, rank + 1)?;
            let filter = b.permute(filter, &Vec::from_iter((2..rank + 2).chain([1, 0])))?;
            let window = vec![WindowAxis::valid(9, 3, 2, 1).padded_same(); rank];
            let y = b.convolve(Convolution::new(window, groups), [x, filter])?;
            let y = b.move_axis(y, rank + 1, 1)?;
            let y = b.add(y, bias)?;
            let y = m.op("Clip").with_number(Binary::Maximum, y, 0)?;
            let y = m.b.with_number(Binary::Minimum, y, 6)?;
            let y = quantize(&mut m, y, dtype, 0.063, zero)?;
            let (findings, kernels) = run(m, y)?;
            assert_eq!(findings, ["DQ DQ Conv Clip Q"]);
            assert!(matches!(kernels[..], [Op::QuantizedConvolution(_)]), "{kernels:?}");
        }
    }
    Ok(())
}

#[test]
fn a_product_gives_floats_where_what_follows_is_not_affine() -> Result<()> {
    for is_curved in [false, true] {
        let mut m = Model::new(1);
        let (x, weights) =
            (activation(&mut m, DType::U8, &[2, 20, 24], 120)?, weights(&mut m, &[10, 24])?);
        let weights = m.op("Transpose").permute(weights, &[1, 0])?;
        let weights = m.b.copy(weights);
        let y = m.op("MatMul").matmul(x, weights)?;
        let y = match is_curved {
            true => m.op("Tanh").unary(Unary::Tanh, y)?,
            false => quantize(&mut m, y, DType::I8, 0.05, 3)?,
        };
        let (_, kernels) = run(m, y)?;
        let Op::QuantizedConvolution(op) = &kernels[0] else { panic!("{kernels:?}") };
        assert_eq!((op.result == QuantizedResult::Floats, kernels.len()), (is_curved, 1));
        assert_eq!(op.epilogue.tail.is_some(), is_curved);
    }
    Ok(())
}

#[test]
fn a_pool_stays_in_floats_if_the_kernel_would_round_or_scale_otherwise() -> Result<()> {
    let maximum = Pooling::Reduce(Reducer::Maximum);
    for (pooling, size, scale, is_integer) in [
        (maximum, 2, 0.021, true),
        (maximum, 2, 0.03, false),
        (Pooling::Average, 3, 0.021, true),
        (Pooling::Average, 2, 0.021, false),
    ] {
        let mut m = Model::new(1);
        let x = activation(&mut m, DType::U8, &[1, 12, 12, 8], 100)?;
        let y = m
            .op("Pool")
            .pool(Pool { pooling, window: vec![WindowAxis::valid(12, size, 2, 1); 2] }, x)?;
        let y = quantize(&mut m, y, DType::U8, scale, 100)?;
        let (findings, kernels) = run(m, y)?;
        assert_eq!(findings, Vec::from_iter(is_integer.then_some("DQ Pool Q")));
        assert_eq!(matches!(kernels[..], [Op::QuantizedPool(_)]), is_integer);
    }
    Ok(())
}

#[test]
fn quantized_weights_alone_and_scales_along_the_depth_stay_in_floats() -> Result<()> {
    for is_along_depth in [false, true] {
        let mut m = Model::new(1);
        let x = if is_along_depth {
            activation(&mut m, DType::I8, &[4, 16], 0)?
        } else {
            m.argument(&[4, 16])
        };
        let weights = weights(&mut m, &[16, 16])?;
        let weights = if is_along_depth { weights } else { m.b.permute(weights, &[1, 0])? };
        let y = m.op("MatMul").matmul(x, weights)?;
        assert_eq!(run(m, y)?.0, [""; 0]);
    }
    Ok(())
}

#[test]
fn layers_whose_zero_points_are_equal_stay_sites_of_their_own() -> Result<()> {
    let mut m = Model::new(1);
    let x = activation(&mut m, DType::U8, &[40, 16], 120)?;
    let [first, second] = [(); 2].map(|()| {
        let weights = weights(&mut m, &[16, 16])?;
        m.b.permute(weights, &[1, 0])
    });
    let y = m.op("MatMul").matmul(x, first?)?;
    let y = quantize(&mut m, y, DType::I8, 0.05, 3)?;
    let y = dequantize(&mut m, y, &[0.05], 3)?;
    let y = m.op("MatMul").matmul(y, second?)?;
    let y = quantize(&mut m, y, DType::I8, 0.07, -2)?;
    assert_eq!(run(m, y)?.0, ["DQ DQ MatMul Q", "DQ DQ MatMul Q"]);
    Ok(())
}

#[test]
fn a_range_that_is_computed_in_each_run_reaches_the_kernel_with_its_epilogue() -> Result<()> {
    let mut m = Model::new(1);
    let given = [(DType::U8, &[1, 9, 9, 8][..]), (DType::U8, &[])].map(|(dtype, shape)| {
        let stored = bytes(&mut m, dtype, shape);
        m.given(stored)
    });
    let scale = m.given(Tensor::scalar(DType::F32, 0.02));
    let b = m.op("DQ");
    let [stored, zero] = [b.convert(given[0], DType::F32)?, b.convert(given[1], DType::F32)?];
    let steps = b.subtract(stored, zero)?;
    let x = b.multiply(steps, scale)?;
    let filter = weights(&mut m, &[8, 3, 3, 8])?;
    let (bias, residual) = (m.constant(&[8]), m.argument(&[1, 9, 9, 8]));
    let b = m.op("Conv");
    let filter = b.permute(filter, &[1, 2, 3, 0])?;
    let window = vec![WindowAxis::valid(9, 3, 1, 1).padded_same(); 2];
    let y = b.convolve(Convolution::new(window, 1), [x, filter])?;
    let y = m.op("BiasAdd").add(y, bias)?;
    let y = m.op("Add").add(y, residual)?;
    let y = m.op("Relu").with_number(Binary::Maximum, y, 0)?;
    let (findings, kernels) = run(m, y)?;
    assert_eq!(findings, ["DQ DQ Conv BiasAdd Add Relu"]);
    let [Op::Map(_scales), Op::QuantizedConvolution(op)] = &kernels[..] else {
        panic!("{kernels:?}")
    };
    assert!(op.epilogue.bias && op.epilogue.residual && op.epilogue.clamp.is_some());
    Ok(())
}

/// `x * logistic(x)`, with each op on bytes, as TFLite has it.
fn swish(m: &mut Model, stored: ValueId) -> Result<ValueId> {
    let x = dequantize(m, stored, &[0.05], 3)?;
    let gate = m.op("Logistic").unary(Unary::Logistic, x)?;
    let gate = quantize(m, gate, DType::I8, 1.0 / 256.0, -128)?;
    let (x, gate) =
        (dequantize(m, stored, &[0.05], 3)?, dequantize(m, gate, &[1.0 / 256.0], -128)?);
    let y = m.op("Mul").multiply(x, gate)?;
    quantize(m, y, DType::U8, 0.06, 10)
}

#[test]
fn ops_from_one_byte_to_another_are_a_table_of_the_kernel_before_them() -> Result<()> {
    for is_shared in [false, true] {
        let mut m = Model::new(1);
        let (x, weights) =
            (activation(&mut m, DType::U8, &[50, 24], 120)?, weights(&mut m, &[40, 24])?);
        let weights = m.op("MatMul").permute(weights, &[1, 0])?;
        let y = m.b.matmul(x, weights)?;
        let stored = quantize(&mut m, y, DType::I8, 0.05, 3)?;
        let turned = m.op("Transpose").permute(stored, &[1, 0])?;
        let y = swish(&mut m, turned)?;
        let results = if is_shared { vec![y, stored] } else { vec![y] };
        let [written, Outcome { plan, results }] = m.run(&results)?;
        let (expected, found) = (written.results[0].to_i64s(), results[0].to_i64s());
        let differing = expected.iter().zip(&found).filter(|(a, b)| a != b).count();
        assert!(differing * 100 <= found.len(), "{found:?}, not {expected:?}");
        let kernels = plan.steps.iter().filter_map(|step| Some(&plan.graph[step.node?].op));
        let has_table = kernels.clone().any(|op| {
            matches!(op, Op::QuantizedConvolution(QuantizedConvolution { table: Some(_), .. }))
        });
        let maps = kernels.filter(|op| matches!(op, Op::Map(_))).count();
        assert_eq!((has_table, maps), (!is_shared, usize::from(is_shared)));
    }
    Ok(())
}

#[test]
fn quantizing_rounds_halves_to_even_and_saturates() -> Result<()> {
    let reals = [f32::NAN, f32::NEG_INFINITY, -1e10, -2.5, -0.25, 0.25, 0.75, 1.2, 70.0, 1e10];
    let signed = [0, -128, -128, -2, 3, 3, 5, 5, 127, 127];
    let unsigned = [0, 0, 0, 0, 3, 3, 5, 5, 143, 255];
    for (dtype, expected) in [(DType::I8, signed), (DType::U8, unsigned)] {
        let mut m = Model::new(1);
        let x = m.given(Tensor::from_vec([50], reals.repeat(5)));
        let known = quantize(&mut m, x, dtype, 0.5, 3)?;
        let [scale, zero] = [0.5, 3.0].map(|number| m.given(Tensor::scalar(DType::F32, number)));
        let b = m.op("Q");
        let steps = b.divide(x, scale)?;
        let steps = b.unary(Unary::RoundNearestEven, steps)?;
        let stored = b.add(steps, zero)?;
        let computed = b.convert(stored, dtype)?;
        for result in m.run(&[known, computed])?.iter().flat_map(|outcome| &outcome.results) {
            assert_eq!(result.to_i64s(), expected.repeat(5));
        }
    }
    Ok(())
}

/// StableHLO defines its quantized products so.
#[test]
fn an_op_that_dequantizes_within_itself_is_a_kernel_of_both_plans_and_no_finding() -> Result<()> {
    let mut m = Model::new(1);
    let [x, weights] = [[7, 16], [16, 9]].map(|shape| bytes(&mut m, DType::I8, &shape));
    let (left, right) = (x.to_i64s(), weights.to_i64s());
    let (x, weights) = (m.given(x), m.op("Const").constant(weights));
    let b = m.op("Dot");
    let [x, weights] = [(x, 3, 0.5), (weights, -5, 0.25)].map(|(stored, zero, scale)| {
        let steps = b.convert(stored, DType::F32)?;
        let steps = b.with_number(Binary::Subtract, steps, zero)?;
        b.with_number(Binary::Multiply, steps, scale)
    });
    let y = b.matmul(x?, weights?)?;
    let term = |at: usize, k: usize| (left[at / 9 * 16 + k] - 3) * (right[k * 9 + at % 9] + 5);
    let expected =
        Vec::from_iter((0..63).map(|at| (0..16).map(|k| term(at, k)).sum::<i64>() as f64 / 8.0));
    for Outcome { plan, results } in m.run(&[y])? {
        assert_eq!(results[0].to_f64s(), expected);
        let kernels = plan.steps.iter().filter_map(|step| Some(&plan.graph[step.node?].op));
        assert!(matches!(Vec::from_iter(kernels)[..], [Op::QuantizedConvolution(_)]));
        assert!(plan.rewrites.iter().all(|rewrite| rewrite.kind != RewriteKind::IntegerKernel));
    }
    Ok(())
}
