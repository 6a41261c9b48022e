//! Constant operands, in the forms that many ops share.

use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::source::{Source, axis_of, size_of, sizes_of};

/// TensorFlow's own limit on the rank of a tensor.
const GREATEST_RANK: usize = 254;

/// A constant operand that lists sizes.
pub(crate) fn shape_operand(b: &mut Builder, op: &Source, index: usize) -> Result<Vec<usize>> {
    sizes_of(&short_list(b, op, index)?)
}

/// A constant operand with at most one number for each axis of a tensor.
pub(crate) fn short_list(b: &mut Builder, op: &Source, index: usize) -> Result<Vec<i64>> {
    let numbers = op.constant_ints(b, index)?;
    ensure!(numbers.len() <= GREATEST_RANK, "a tensor has at most {GREATEST_RANK} axes");
    Ok(numbers)
}

pub(crate) fn int_operand(b: &mut Builder, op: &Source, index: usize) -> Result<i64> {
    Ok(op.constant_scalar(b, index)?.to_i64())
}

pub(crate) fn size_operand(b: &mut Builder, op: &Source, index: usize) -> Result<usize> {
    size_of(int_operand(b, op, index)?)
}

/// A constant operand that names one axis of `of`.
pub(crate) fn axis_operand(
    b: &mut Builder,
    op: &Source,
    index: usize,
    of: ValueId,
) -> Result<usize> {
    axis_of(int_operand(b, op, index)?, b.rank(of))
}

/// A constant `[count, 2]` operand, such as paddings or crops.
pub(crate) fn pairs_operand(
    b: &mut Builder,
    op: &Source,
    index: usize,
    count: usize,
) -> Result<Vec<[usize; 2]>> {
    let sizes = sizes_of(&op.constant_ints(b, index)?)?;
    ensure!(sizes.len() == 2 * count, "operand {index} must hold {count} pair(s) of sizes");
    Ok(sizes.as_chunks().0.to_vec())
}

/// A height and a width.
pub(crate) fn image_size_operand(b: &mut Builder, op: &Source, index: usize) -> Result<[usize; 2]> {
    let sizes = shape_operand(b, op, index)?.try_into();
    sizes.map_err(|sizes| Error::invalid(format!("{sizes:?} is not a height and a width")))
}
