//! Quantizing and dequantizing, and weights that are stored in blocks of few bits.

use opscope_ir::DType;
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::Node;
use super::indexing::wrapped;
use super::node::plus;
use crate::nn::block_weights::BlockWeights;
use crate::nn::quantization::{
    Affine, Granularity, Halves, Storage, quantize_by_range, saturated, unpacked,
};
use crate::source::{Source, axis_of, size_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("DequantizeLinear", One(dequantize)),
    ("DynamicQuantizeLinear", Many(|b, op| quantize_by_range(b, op.input(0)?).map(Vec::from))),
    ("QuantizeLinear", One(quantize)),
    ("com.microsoft.DequantizeLinear", One(dequantize)),
    ("com.microsoft.GatherBlockQuantized", One(gather_blocks)),
    ("com.microsoft.MatMulNBits", One(multiply_by_blocks)),
    ("com.microsoft.QuantizeLinear", One(quantize)),
];

pub(super) fn storage(dtype: DType) -> Storage {
    Storage { dtype, range: None, halves: Halves::ToEvenSteps }
}

/// Blocks of `size` along one of `rank` axes.
fn blocks_along(axis: usize, size: usize, rank: usize) -> Vec<usize> {
    (0..rank).map(|other| if other == axis { size } else { 1 }).collect()
}

fn affine(b: &mut Builder, op: &Source) -> Result<Affine> {
    let [x, scales] = op.leading()?;
    let zeros = op.optional(2)?.unwrap_or_else(|| b.scalar(DType::F32, 0));
    let (shape, size) = (b.shape(x), size_of(op.int_or("block_size", 0))?);
    if b.ty(scales).count() == 1 {
        return Affine::new(b, [scales, zeros], &shape, Granularity::Tensor);
    }
    let axis = op.axis(1, shape.len())?;
    let block = blocks_along(axis, size, shape.len());
    let granularity = if size == 0 { Granularity::Axis(axis) } else { Granularity::Blocks(&block) };
    Affine::new(b, [scales, zeros], &shape, granularity)
}

fn quantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let of_zero = op.optional(2)?.map(|zero| b.dtype(zero));
    let (dtype, x) = (of_zero.or(op.dtype("output_dtype")?).unwrap_or(DType::U8), op.input(0)?);
    let affine = affine(b, op)?;
    if dtype.is_integer() {
        return affine.quantize(b, x, storage(dtype));
    }
    let steps = affine.quantize(b, x, Storage { halves: Halves::Kept, ..storage(DType::F32) })?;
    let saturates = dtype.bits() <= 8 && op.int_or("saturate", 1) != 0;
    if saturates { saturated(b, steps, dtype) } else { b.convert(steps, dtype) }
}

fn dequantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, scales] = op.leading()?;
    let real = affine(b, op)?.dequantize(b, x)?;
    b.convert(real, op.dtype("output_dtype")?.unwrap_or(b.dtype(scales)))
}

/// The values of blocks, and their zero points. Bytes hold fields of `bits` along the last axis, and so
/// do the zero points if they are bytes. Without zero points, that of such fields is their middle.
fn fields(
    b: &mut Builder,
    [stored, scales]: [ValueId; 2],
    zeros: Option<ValueId>,
    bits: usize,
) -> Result<[ValueId; 2]> {
    let is_packed = b.dtype(stored) == DType::U8;
    let stored = if is_packed { unpacked(b, stored, bits)? } else { stored };
    let (rank, last) = (b.rank(stored), b.rank(stored) - 1);
    ensure!(b.rank(scales) == rank, "{} are no scales for {}", b.ty(scales), b.ty(stored));
    let zeros = match zeros {
        Some(zeros) if b.dtype(zeros) == DType::U8 => {
            let fields = unpacked(b, zeros, bits)?;
            b.narrow(fields, last, 0, b.shape(scales)[last])?
        }
        Some(zeros) => zeros,
        None => b.scalar(DType::F32, if is_packed { 1 << (bits - 1) } else { 0 }),
    };
    Ok([if is_packed && bits <= 4 { b.bitcast(stored, DType::U4)? } else { stored }, zeros])
}

/// Dequantizes blocks along an axis.
fn from_blocks(
    b: &mut Builder,
    [stored, scales]: [ValueId; 2],
    zeros: Option<ValueId>,
    [axis, size, bits]: [usize; 3],
) -> Result<ValueId> {
    let [values, zeros] = fields(b, [stored, scales], zeros, bits)?;
    let (shape, block) = (b.shape(values), blocks_along(axis, size, b.rank(values)));
    Affine::new(b, [scales, zeros], &shape, Granularity::Blocks(&block))?.dequantize(b, values)
}

/// The input stays in floats at every accuracy level but that of int8.
fn multiply_by_blocks(b: &mut Builder, op: &Source) -> Result<ValueId> {
    const INT8: i64 = 4;
    op.refuse(&[(4, "g_idx")], &["weight_prepacked"])?;
    let ([x, stored, scales], features) = (op.leading()?, op.size("N")?);
    let mut rows = |all| b.reshape(all, &[features, b.ty(all).count() / features.max(1)]);
    let (stored, scales, zeros) =
        (rows(stored)?, rows(scales)?, op.optional(3)?.map(rows).transpose()?);
    let [values, zeros] = fields(b, [stored, scales], zeros, size_of(op.int_or("bits", 4))?)?;
    let depth = op.size("K")?;
    ensure!(b.shape(x).last() == Some(&depth), "{} has no rows of K = {depth}", b.ty(x));
    let weights =
        BlockWeights { values, scales, zeros: Some(zeros), block: op.size("block_size")? };
    let product = weights.multiply(b, x, op.int_or("accuracy_level", 0) == INT8)?;
    let sum = plus(b, product, op.optional(5)?)?;
    b.convert(sum, b.dtype(x))
}

/// Dequantizes only what is taken. An index out of range gives zeros.
fn gather_blocks(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [stored, indices, scales] = op.leading()?;
    let rank = b.rank(stored);
    let (along, blocked) = (op.int_or("gather_axis", 0), op.int_or("quantize_axis", 1));
    let (along, blocked) = (axis_of(along, rank)?, axis_of(blocked, rank)?);
    let (size, bits) = (size_of(op.int_or("block_size", 128))?, size_of(op.int_or("bits", 4))?);
    let (places, length) = (b.shape(indices), b.shape(stored)[along]);
    let indices = b.reshape(indices, &[b.ty(indices).count()])?;
    let indices = wrapped(b, indices, length)?;
    let mut taken = |all| b.take(all, indices, along, OutOfRange::Skip);
    let real = if along == blocked {
        let all = from_blocks(b, [stored, scales], op.optional(3)?, [blocked, size, bits])?;
        b.take(all, indices, along, OutOfRange::Skip)?
    } else {
        let (operands, zeros) =
            ([taken(stored)?, taken(scales)?], op.optional(3)?.map(taken).transpose()?);
        from_blocks(b, operands, zeros, [blocked, size, bits])?
    };
    let shape = b.shape(real);
    let real = b.reshape(real, &[&shape[..along], &places, &shape[along + 1..]].concat())?;
    b.convert(real, b.dtype(scales))
}
