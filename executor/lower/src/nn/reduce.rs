//! Reductions over whole axes, and running totals.

use opscope_ir::{DType, element_count};
use opscope_runtime::ops::Scan;
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use super::arithmetic::conjugate;
use super::positions;
use crate::algebra::formula;

/// Reduces `axes` by `reduce`, which may keep them or not, and then keeps them if asked to.
pub(crate) fn reduced(
    b: &mut Builder,
    x: ValueId,
    axes: &[usize],
    keeps_axes: bool,
    reduce: impl FnOnce(&mut Builder, ValueId, &[usize]) -> Result<ValueId>,
) -> Result<ValueId> {
    let size =
        |(axis, size)| if axes.contains(&axis) { keeps_axes.then_some(1) } else { Some(size) };
    let shape: Vec<_> = b.shape(x).into_iter().enumerate().filter_map(size).collect();
    let result = reduce(b, x, axes)?;
    b.reshape(result, &shape)
}

/// The number of elements that a reduction over `axes` joins into one.
pub(crate) fn reduced_count(b: &Builder, x: ValueId, axes: &[usize]) -> usize {
    let shape = b.shape(x);
    element_count(&axes.iter().filter_map(|&axis| shape.get(axis).copied()).collect::<Vec<_>>())
}

/// Keeps the axes. The mean of integers is truncated.
pub(crate) fn mean(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let dtype = b.dtype(x);
    match reduced_count(b, x, axes) as f64 {
        1.0 => Ok(x),
        count if dtype.is_integer() && dtype.bits() < 64 => {
            formula(b, [x], |[x]| (x.convert(DType::I64).sum(axes) / count.max(1.0)).convert(dtype))
        }
        count => formula(b, [x], |[x]| x.sum(axes) / count),
    }
}

pub(crate) fn euclidean_norm(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    let dtype = b.dtype(x);
    formula(b, [x], |[x]| match (x * x.then(&conjugate)).sum(axes) {
        squares if dtype.is_integer() => squares.convert(DType::F64).sqrt().convert(dtype),
        squares => squares.sqrt(),
    })
}

/// The `i32` index of the first maximum or minimum along `axis`, which is reduced away.
pub(crate) fn first_extreme(
    b: &mut Builder,
    extreme: Reducer,
    x: ValueId,
    axis: usize,
) -> Result<ValueId> {
    let shape = b.shape(x);
    let length = shape.get(axis).copied().unwrap_or(0);
    ensure!(length > 0, "{} has no elements along axis {axis}", b.ty(x));
    let position = positions(b, DType::I32, &shape, axis)?;
    let candidates = formula(b, [x, position], |[x, position]| {
        let is_extreme = x.equals(x.reduce(extreme, &[axis])) | x.differs(x);
        is_extreme.select(position, length as f64)
    })?;
    b.reduce(Reducer::Minimum, candidates, &[axis])
}

/// A running total. Floats narrower than `f32` accumulate in `f32`.
pub(crate) fn cumulative(b: &mut Builder, x: ValueId, scan: Scan) -> Result<ValueId> {
    b.widened(&[x], |b, wide| b.scan(scan, wide[0]))
}
