//! Reductions over whole axes, and running totals.

use opscope_ir::{DType, Scalar, Tensor, element_count};
use opscope_runtime::ops::{Scan, routine};
use opscope_runtime::{Builder, Comparison, Reducer, Result, Unary, ValueId, ensure};

use super::arithmetic::conjugate;
use super::{last_axis, positions};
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

/// The `i32` index of the first maximum or minimum along `axis`, which is reduced away. A NaN
/// counts as the extreme.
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

/// [`first_extreme`], but passing over NaN. If nothing beats the worst finite number, it gives 0.
pub(crate) fn first_extreme_number(
    b: &mut Builder,
    extreme: Reducer,
    mut x: ValueId,
    axis: usize,
) -> Result<ValueId> {
    if b.dtype(x).is_float() {
        let worst = b.like(x, finite_identity(extreme, b.dtype(x)));
        let how = if extreme == Reducer::Maximum { Comparison::Greater } else { Comparison::Less };
        let is_better = b.compare(how, x, worst)?;
        x = b.select(is_better, x, worst)?;
    }
    first_extreme(b, extreme, x, axis)
}

/// A reducer's result for no elements, with the greatest finite number in place of an infinity.
pub(crate) fn finite_identity(reducer: Reducer, dtype: DType) -> Scalar {
    match reducer.identity(dtype) {
        infinite if infinite.to_f64().is_infinite() && dtype.is_float() => {
            Scalar::from_bits(dtype, infinite.to_bits(dtype) - 1)
        }
        identity => identity,
    }
}

/// The logarithm of a running sum of exponentials. Each step has a scale of its own, since the
/// first elements may lie far below the greatest, as masked ones do.
pub(crate) fn cumulative_log_sum_exp(b: &mut Builder, x: ValueId, scan: Scan) -> Result<ValueId> {
    ensure!(b.dtype(x).is_float(), "takes floats, not {}", b.dtype(x));
    let last = last_axis(b, x)?;
    let lines = b.move_axis(x, scan.axis, last)?;
    let ty = b.ty(lines);
    let length = ty.shape[last].max(1);
    let accumulate = routine(move |inputs| {
        let mut numbers = inputs[0].to_f64s();
        for line in numbers.chunks_mut(length) {
            let step = |before: f64, number: &mut f64| {
                let gap = if before == *number { 0.0 } else { (before - *number).abs() };
                let after = before.max(*number) + (-gap).exp().ln_1p();
                *number = if scan.exclusive { before } else { after };
                after
            };
            match scan.reverse {
                true => line.iter_mut().rfold(f64::NEG_INFINITY, step),
                false => line.iter_mut().fold(f64::NEG_INFINITY, step),
            };
        }
        Ok(vec![Tensor::from_scalars(inputs[0].ty().clone(), numbers)])
    });
    let totals = b.routine(accumulate, &[lines], vec![ty.into()])[0];
    b.move_axis(totals, last, scan.axis)
}

/// Keeps the axes.
pub(crate) fn log_sum_exp(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<ValueId> {
    formula(b, [x], |[x]| {
        let greatest = x.reduce(Reducer::Maximum, axes);
        let shift = greatest.unary(Unary::IsFinite).select(greatest, 0.0);
        (x - shift).exp().sum(axes).log() + shift
    })
}
