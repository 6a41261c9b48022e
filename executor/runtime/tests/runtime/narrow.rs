//! Weights that are stored in fewer bits than `f32` stay so in a plan.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Convolution, WindowAxis};
use opscope_runtime::{Result, ValueId};

use crate::harness::{Model, agree};

const DEPTH: usize = 256;
const COLUMNS: usize = 64;

/// The fused plan's packed bits for each weight of two sibling products, whose results are checked.
fn packed_bits(rows: usize, weights: impl Fn(&mut Model) -> Result<ValueId>) -> Result<f64> {
    let mut m = Model::new(1);
    let (x, mut results) = (m.argument(&[rows, DEPTH]), Vec::new());
    for _ in 0..2 {
        let (weights, bias) = (weights(&mut m)?, m.constant(&[COLUMNS]));
        let product = m.op("MatMul").matmul(x, weights)?;
        let sum = m.op("Add").add(product, bias)?;
        results.push(m.op("Tanh").unary(opscope_runtime::Unary::Tanh, sum)?);
    }
    let [as_written, fused] = m.run(&results)?;
    assert!(agree(&as_written.results, &fused.results), "{}", fused.plan.graph);
    // Joined biases are copied.
    let bytes = fused.plan.packed_bytes / 1024 * 1024;
    Ok((8 * bytes) as f64 / (2 * DEPTH * COLUMNS) as f64)
}

fn integers(m: &mut Model, dtype: DType, shape: &[usize]) -> ValueId {
    let (ty, (least, greatest)) = (TensorType::new(dtype, shape), dtype.integer_range().unwrap());
    let values: Vec<_> = (0..ty.count()).map(|_| m.random.i128(least..=greatest) as i64).collect();
    m.op("Const").constant(Tensor::from_scalars(ty, values))
}

/// Integers of one shape, with scales, and perhaps zero points, of another.
fn dequantized(
    m: &mut Model,
    dtype: DType,
    [shape, shared]: [&[usize]; 2],
    has_zeros: bool,
) -> Result<ValueId> {
    let [values, zeros] = [shape, shared].map(|shape| integers(m, dtype, shape));
    let scales = m.constant(shared);
    let b = m.op("Dequantize");
    let small = b.like(scales, 1.0 / f64::from(8 << dtype.bits()));
    let (mut steps, scales) = (b.convert(values, DType::F32)?, b.multiply(scales, small)?);
    if has_zeros {
        let zeros = b.convert(zeros, DType::F32)?;
        steps = b.subtract(steps, zeros)?;
    }
    b.multiply(steps, scales)
}

#[test]
fn floats_of_16_bits_are_packed_in_16() -> Result<()> {
    for (rows, dtype) in [(1, DType::BF16), (3, DType::F16), (40, DType::BF16)] {
        let weights = |m: &mut Model| {
            let wide = m.constant(&[DEPTH, COLUMNS]);
            let narrow = m.op("Cast").convert(wide, dtype)?;
            m.op("Cast").convert(narrow, DType::F32)
        };
        assert_eq!(packed_bits(rows, weights)?, 16.0);
    }
    Ok(())
}

#[test]
fn integers_are_packed_in_their_width_beside_their_scales_and_zero_points() -> Result<()> {
    for rows in [1, 40] {
        let in_blocks = |m: &mut Model| {
            let real = dequantized(m, DType::I4, [&[8, 32, COLUMNS], &[8, 1, COLUMNS]], false)?;
            m.b.reshape(real, &[DEPTH, COLUMNS])
        };
        assert_eq!(packed_bits(rows, in_blocks)?, 5.0);
        let transposed = |m: &mut Model| {
            let real = dequantized(m, DType::U4, [&[COLUMNS, 4, 64], &[COLUMNS, 4, 1]], true)?;
            let real = m.b.reshape(real, &[COLUMNS, DEPTH])?;
            m.b.permute(real, &[1, 0])
        };
        assert_eq!(packed_bits(rows, transposed)?, 5.0);
        let per_channel =
            |m: &mut Model| dequantized(m, DType::U8, [&[DEPTH, COLUMNS], &[COLUMNS]], true);
        assert_eq!(packed_bits(rows, per_channel)?, 8.25);
        let with_a_short_block = |m: &mut Model| {
            let real = dequantized(m, DType::I8, [&[2, 200, COLUMNS], &[2, 1, COLUMNS]], false)?;
            let real = m.b.reshape(real, &[400, COLUMNS])?;
            m.b.narrow(real, 0, 0, DEPTH)
        };
        assert_eq!(packed_bits(rows, with_a_short_block)?, 8.25);
    }
    Ok(())
}

#[test]
fn scales_that_change_at_each_step_of_the_depth_are_multiplied_out() -> Result<()> {
    let weights = |m: &mut Model| dequantized(m, DType::I8, [&[DEPTH, COLUMNS], &[DEPTH, 1]], true);
    assert!(packed_bits(1, weights)? >= 32.0);
    Ok(())
}

#[test]
fn every_kind_of_convolution_takes_a_narrow_filter() -> Result<()> {
    for (size, groups, packed) in [(1, 1, Some(2 * 64 * 64)), (3, 1, None), (3, 64, None)] {
        let mut m = Model::new(2);
        let (x, scale) = (m.argument(&[1, 18, 18, 64]), m.constant(&[64]));
        let wide = m.constant(&[size, size, 64 / groups, 64]);
        let narrow = m.op("Cast").convert(wide, DType::BF16)?;
        let filter = m.op("Cast").convert(narrow, DType::F32)?;
        let convolution = Convolution::new(vec![WindowAxis::valid(18, size, 1, 1); 2], groups);
        let image = m.op("Conv").convolve(convolution, [x, filter])?;
        let scaled = m.op("Mul").multiply(image, scale)?;
        let [as_written, fused] = m.run(&[scaled])?;
        assert!(agree(&as_written.results, &fused.results), "{size}, {groups}");
        packed.iter().for_each(|&bytes| assert_eq!(fused.plan.packed_bytes, bytes));
    }
    Ok(())
}
