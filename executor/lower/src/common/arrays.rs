//! Ops that make, measure and rearrange tensors.

use opscope_ir::DType;
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Error, Result, ValueId, broadcast_shape};

use super::operands::{
    axis_operand, int_operand, pairs_operand, shape_operand, short_list, size_operand,
};
use crate::nn::arrange::{
    mirrored, one_hot, padding, range, reshape_inferring, split_evenly, split_into, tile,
};
use crate::nn::fourier::{Transform, fitted_fourier};
use crate::nn::gather::scatter_nd;
use crate::nn::{axes_of, sizes_constant};
use crate::source::{Source, axis_of};
use crate::value::Value;

/// Counts from the first operand to the second by the third.
pub(crate) fn count_up(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let numbers = [op.constant_scalar(b, 0)?, op.constant_scalar(b, 1)?, op.constant_scalar(b, 2)?];
    range(b, b.dtype(op.input(0)?), numbers)
}

/// Of indices, a depth, and the values for on and off.
pub(crate) fn encode_classes(b: &mut Builder, op: &Source, axis: i64) -> Result<ValueId> {
    let ([indices, _, on, off], depth) = (op.operands()?, size_operand(b, op, 1)?);
    one_hot(b, [indices, on, off], depth, axis)
}

/// Of an axis and a tensor.
pub(crate) fn split(b: &mut Builder, op: &Source, count: usize) -> Result<Vec<ValueId>> {
    let axis = axis_operand(b, op, 0, op.input(1)?)?;
    split_evenly(b, op.input(1)?, axis, count)
}

/// Of a tensor, sizes and an axis.
pub(crate) fn split_by_sizes(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (x, sizes) = (op.input(0)?, op.constant_ints(b, 1)?);
    let axis = axis_operand(b, op, 2, x)?;
    split_into(b, x, axis, &sizes)
}

pub(crate) fn repeat(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let multiples = shape_operand(b, op, 1)?;
    tile(b, op.input(0)?, &multiples)
}

/// Of a tensor, the sizes of its blocks, and their paddings or crops.
pub(crate) fn in_blocks(
    b: &mut Builder,
    op: &Source,
    arrange: impl Fn(&mut Builder, ValueId, &[usize], Vec<[usize; 2]>) -> Result<ValueId>,
) -> Result<ValueId> {
    let block = shape_operand(b, op, 1)?;
    let edges = pairs_operand(b, op, 2, block.len())?;
    arrange(b, op.input(0)?, &block, edges)
}

/// Of a signal, and the lengths to which its last axes are cut or padded.
pub(crate) fn fourier_of_lengths(b: &mut Builder, op: &Source, kind: Transform) -> Result<ValueId> {
    let lengths = shape_operand(b, op, 1)?;
    fitted_fourier(b, op.input(0)?, &lengths, kind)
}

pub(crate) fn rank_of(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let rank = b.rank(op.input(0)?);
    Ok(b.scalar(DType::I32, rank as u64))
}

pub(crate) fn reshape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    match short_list(b, op, 1) {
        Ok(sizes) => reshape_inferring(b, x, &sizes),
        Err(error @ Error::NotConstant(_)) => {
            b.reshape(x, &op.result_type(0).static_shape().ok_or(error)?)
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn expand_dims(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let axis = axis_of(int_operand(b, op, 1)?, b.rank(x) + 1)?;
    b.expand(x, axis)
}

pub(crate) fn broadcast_to(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = shape_operand(b, op, 1)?;
    b.broadcast(op.input(0)?, &shape)
}

pub(crate) fn transpose(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let axes = short_list(b, op, 1)?.into_iter().map(|axis| axis_of(axis, b.rank(x)));
    b.permute(x, &axes.collect::<Result<Vec<_>>>()?)
}

pub(crate) fn broadcast_args(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = broadcast_shape(&shape_operand(b, op, 0)?, &shape_operand(b, op, 1)?)?;
    Ok(sizes_constant(b, b.dtype(op.input(0)?), &shape))
}

pub(crate) fn fill(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (shape, value) = (shape_operand(b, op, 0)?, b.reshape(op.input(1)?, &[])?);
    b.broadcast(value, &shape)
}

/// Of a tensor, the edges of its axes, and perhaps a value to use in place of `zero`.
pub(crate) fn pad(b: &mut Builder, op: &Source, zero: i64) -> Result<ValueId> {
    let x = op.input(0)?;
    let edges = pairs_operand(b, op, 1, b.rank(x))?;
    let fill = match op.inputs.get(2) {
        None | Some(Value::Token) => b.like(x, zero),
        Some(given) => b.reshape(given.tensor()?, &[])?,
    };
    b.pad(x, fill, &edges.into_iter().map(padding).collect::<Vec<_>>())
}

/// The number of elements at each edge that a mirror leaves out.
pub(crate) fn mirror_offset(mode: &str) -> Result<usize> {
    match mode {
        "REFLECT" => Ok(1),
        "SYMMETRIC" => Ok(0),
        other => Err(Error::invalid(format!("{other:?} is not a mode of mirroring"))),
    }
}

pub(crate) fn mirror_pad(b: &mut Builder, op: &Source, mode: &str) -> Result<ValueId> {
    let x = op.input(0)?;
    let edges = pairs_operand(b, op, 1, b.rank(x))?;
    mirrored(b, x, &edges, mirror_offset(mode)?)
}

pub(crate) fn reverse_axes(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let axes = axes_of(&op.constant_ints(b, 1)?, b.rank(x))?;
    b.reverse(x, &axes)
}

pub(crate) fn pack(b: &mut Builder, op: &Source, axis: i64) -> Result<ValueId> {
    b.stack(&op.tensors()?, axis_of(axis, b.rank(op.input(0)?) + 1)?)
}

/// Of indices, updates and a shape.
pub(crate) fn scatter_into_zeros(
    b: &mut Builder,
    op: &Source,
    out_of_range: OutOfRange,
) -> Result<ValueId> {
    let ([indices, updates, _], shape) = (op.operands()?, shape_operand(b, op, 2)?);
    scatter_nd(b, [indices, updates], shape, out_of_range)
}
