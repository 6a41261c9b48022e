//! Reshaping, splitting, repeating, padding and reversing.

use opscope_ir::{DType, Scalar, element_count};
use opscope_runtime::ops::{OutOfRange, Padding};
use opscope_runtime::{Builder, Comparison, Result, ValueId, ensure};

use super::gather::gather;
use super::{axes_of, positions};
use crate::algebra::{formula, widened};
use crate::source::{axis_of, size_of};

/// Reshapes to `sizes`, of which one may be -1 for whatever is left.
pub(crate) fn reshape_inferring(b: &mut Builder, x: ValueId, sizes: &[i64]) -> Result<ValueId> {
    ensure!(
        sizes.iter().filter(|&&size| size == -1).count() <= 1,
        "only one of {sizes:?} may be -1"
    );
    let given = sizes.iter().map(|&size| if size == -1 { Ok(1) } else { size_of(size) });
    let mut shape = given.collect::<Result<Vec<_>>>()?;
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        // Where the new shape is empty anyway, the axes that are not empty decide.
        let is_empty = shape.contains(&0);
        let count = |shape: &[usize]| {
            let counted = shape.iter().map(|&size| if is_empty { size.max(1) } else { size });
            element_count(&counted.collect::<Vec<_>>())
        };
        shape[open] = count(&b.shape(x)) / count(&shape);
        ensure!(
            element_count(&shape) == b.ty(x).count(),
            "cannot reshape {} to {sizes:?}",
            b.ty(x)
        );
    }
    b.reshape(x, &shape)
}

/// Without axes, removes all of size one.
pub(crate) fn squeeze(b: &mut Builder, x: ValueId, axes: &[i64]) -> Result<ValueId> {
    let shape = b.shape(x);
    let mut axes = axes_of(axes, shape.len())?;
    if axes.is_empty() {
        axes.extend((0..shape.len()).filter(|&axis| shape[axis] == 1));
    }
    ensure!(
        axes.iter().all(|&axis| shape[axis] == 1),
        "cannot squeeze the axes {axes:?} of {}",
        b.ty(x)
    );
    b.squeeze(x, &axes)
}

pub(crate) fn unpack(b: &mut Builder, x: ValueId, axis: i64, count: usize) -> Result<Vec<ValueId>> {
    let axis = axis_of(axis, b.rank(x))?;

    ensure!(
        count == b.shape(x)[axis],
        "{} does not have {count} part(s) along axis {axis}",
        b.ty(x)
    );
    (0..count).map(|index| b.pick(x, axis, index)).collect()
}

pub(crate) fn split_evenly(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    count: usize,
) -> Result<Vec<ValueId>> {
    let length = b.shape(x)[axis];
    ensure!(
        count > 0 && length.is_multiple_of(count),
        "cannot split {length} into {count} equal parts"
    );
    let size = length / count;
    (0..count).map(|part| b.narrow(x, axis, part * size, size)).collect()
}

/// One of the sizes may be -1 for whatever is left.
pub(crate) fn split_into(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    sizes: &[i64],
) -> Result<Vec<ValueId>> {
    let (length, mut start) = (b.shape(x)[axis], 0);
    let given =
        sizes.iter().filter(|&&size| size > 0).fold(0i64, |sum, &size| sum.saturating_add(size));
    let mut parts = Vec::new();
    for &size in sizes {
        let size = size_of(if size == -1 { (length as i64).saturating_sub(given) } else { size })?;
        parts.push(b.narrow(x, axis, start, size)?);
        start += size;
    }
    ensure!(start == length, "the sizes {sizes:?} do not add up to {length}");
    Ok(parts)
}

pub(crate) fn tile(b: &mut Builder, x: ValueId, multiples: &[usize]) -> Result<ValueId> {
    let shape = b.shape(x);
    ensure!(multiples.len() == shape.len(), "cannot tile {} by {multiples:?}", b.ty(x));
    let pairs = || multiples.iter().zip(&shape);
    let tiled: Vec<_> = pairs().map(|(times, &size)| times.saturating_mul(size)).collect();
    if pairs().all(|(&times, &size)| times == 1 || size == 1) {
        return b.broadcast(x, &tiled);
    }
    let spread: Vec<_> = pairs().flat_map(|(&times, &size)| [times, size]).collect();
    let own_axes: Vec<_> = (0..shape.len()).map(|axis| 2 * axis + 1).collect();
    let repeated = b.broadcast_axes(x, &spread, &own_axes)?;
    b.reshape(repeated, &tiled)
}

pub(crate) fn padding([before, after]: [usize; 2]) -> Padding {
    Padding::edges(before as i64, after as i64)
}

/// Pads each axis with its own mirror image, which leaves out `offset` elements at the edge.
pub(crate) fn mirrored(
    b: &mut Builder,
    mut x: ValueId,
    edges: &[[usize; 2]],
    offset: usize,
) -> Result<ValueId> {
    for (axis, (length, &[before, after])) in b.shape(x).into_iter().zip(edges).enumerate() {
        if before > 0 || after > 0 {
            ensure!(
                before.max(after) + offset <= length,
                "cannot mirror {length} element(s) by {before} and {after}"
            );
            let (head, tail) = (
                b.narrow(x, axis, offset, before)?,
                b.narrow(x, axis, length - offset - after, after)?,
            );
            let parts = [b.reverse(head, &[axis])?, x, b.reverse(tail, &[axis])?];
            x = b.concatenate(&parts, axis)?;
        }
    }
    Ok(x)
}

/// Reverses the first `lengths` steps of each example.
pub(crate) fn reverse_sequence(
    b: &mut Builder,
    [x, lengths]: [ValueId; 2],
    [batch, time]: [i64; 2],
) -> Result<ValueId> {
    let batch = axis_of(batch, b.rank(x))?;
    let time = axis_of(time, b.rank(x))?;
    let others = (0..b.rank(x)).filter(|axis| ![batch, time].contains(axis));
    let order: Vec<_> = [batch, time].into_iter().chain(others).collect();
    let x = b.permute(x, &order)?;
    let shape = b.shape(x);
    let (step, lengths) =
        (positions(b, b.dtype(lengths), &shape[..2], 1)?, b.reshape(lengths, &[shape[0], 1])?);
    let source = formula(b, [step, lengths], |[step, length]| {
        step.below(length).select(length - step - 1.0, step)
    })?;
    let reversed = gather(b, [x, source], 1, 1)?;
    b.unpermute(reversed, &order)
}

/// Inserts an axis of `depth` classes. An index outside them is in none.
pub(crate) fn one_hot(
    b: &mut Builder,
    [indices, on, off]: [ValueId; 3],
    depth: usize,
    axis: i64,
) -> Result<ValueId> {
    let axis = axis_of(axis, b.rank(indices) + 1)?;
    let indices =
        if b.dtype(indices).bits() < 32 { b.convert(indices, DType::I32)? } else { indices };
    let indices = b.expand(indices, axis)?;
    let mut shape = b.shape(indices);
    shape[axis] = depth;
    let classes = positions(b, b.dtype(indices), &shape, axis)?;
    let is_hot = b.compare(Comparison::Equal, indices, classes)?;
    b.select(is_hot, on, off)
}

/// Counts from `first` to just before `limit`.
pub(crate) fn range(
    b: &mut Builder,
    dtype: DType,
    [first, limit, delta]: [Scalar; 3],
) -> Result<ValueId> {
    let distance = limit.to_f64() - first.to_f64();
    ensure!(
        delta.to_f64() != 0.0 && distance / delta.to_f64() >= 0.0,
        "cannot count from {first} to {limit} by {delta}"
    );
    let rounded = |number: f64| Scalar::Float(number).rounded_to(dtype).to_f64();
    let count = match (first, limit, delta) {
        (Scalar::Int(first), Scalar::Int(limit), Scalar::Int(delta)) => {
            usize::try_from(limit.abs_diff(first).div_ceil(delta.unsigned_abs()))
                .unwrap_or(usize::MAX)
        }
        _ => rounded(rounded(distance) / delta.to_f64()).ceil() as usize,
    };
    let index = positions(b, widened(dtype), &[count], 0)?;
    let [start, step] = [first, delta].map(|number| b.scalar(dtype, number));
    formula(b, [start, step, index], |[start, step, index]| index * step + start)
}

/// How a line goes on past its ends.
#[derive(Clone, Copy)]
pub(crate) enum Continuation {
    Edge,
    /// Back and forth, without repeating the ends.
    Reflection,
    Wrap,
}

/// Pads one axis with its own elements, for any distance.
pub(crate) fn continued(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    [before, after]: [usize; 2],
    how: Continuation,
) -> Result<ValueId> {
    if before == 0 && after == 0 {
        return Ok(x);
    }
    let length = b.shape(x)[axis] as f64;
    let mut beyond = |count: usize, first: f64| {
        let steps = positions(b, DType::I64, &[count], 0)?;
        let places = formula(b, [steps], |[step]| match how {
            Continuation::Edge => step + first,
            Continuation::Wrap => (step + first.rem_euclid(length)).remainder(length),
            Continuation::Reflection => {
                let period = (2.0 * length - 2.0).max(1.0);
                let place = (step + first).abs().remainder(period);
                place.min(period - place)
            }
        })?;
        b.take(x, places, axis, OutOfRange::Clamp)
    };
    let parts = [beyond(before, -(before as f64))?, x, beyond(after, length)?];
    b.concatenate(&parts, axis)
}
