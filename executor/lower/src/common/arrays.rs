//! Ops that make, measure and rearrange tensors.

use opscope_runtime::{Builder, Result, ValueId};

use super::operands::{axis_operand, pairs_operand, shape_operand, size_operand};
use crate::nn::arrange::{one_hot, range, split_evenly, split_into, tile};
use crate::nn::fourier::{Transform, fitted_fourier};
use crate::source::Source;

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
    arrange: fn(&mut Builder, ValueId, &[usize], Vec<[usize; 2]>) -> Result<ValueId>,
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
