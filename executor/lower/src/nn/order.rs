//! Ranking numbers, and sorting them into bins.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{ArgSort, Order};
use opscope_runtime::{Builder, Result, Unary, ValueId, ensure};

use super::dimensions;
use super::gather::gather;
use crate::algebra::formula;

/// The `count` greatest or least along an axis, in order, and their `i32` indices. Of equal
/// elements the first comes first.
pub(crate) fn top_k(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    count: usize,
    descending: bool,
) -> Result<[ValueId; 2]> {
    let orders = vec![Order { descending, total: false }];
    let indices = b.argsort(ArgSort { orders, count }, &[x], axis)?;
    Ok([b.take_along(x, indices, axis)?, indices])
}

/// For each of `[rows, count]` values, how many in the same row of `sorted` are less, or not more.
pub(crate) fn binary_search(
    b: &mut Builder,
    [sorted, values]: [ValueId; 2],
    passes_equal: bool,
) -> Result<ValueId> {
    let [_, length] = dimensions(b, sorted)?;
    ensure!(length <= i32::MAX as usize / 2, "{} is too long to search", b.ty(sorted));
    let mut passed = b.splat(TensorType::new(DType::I32, b.shape(values)), 0);
    for step in
        (0..length.checked_ilog2().map_or(0, |top| top + 1)).rev().map(|bit| f64::from(1 << bit))
    {
        let probe =
            formula(b, [passed], |[passed]| (passed + (step - 1.0)).min(length as f64 - 1.0))?;
        let probed = gather(b, [sorted, probe], 1, 1)?;
        passed = formula(b, [passed, probe, probed, values], |[passed, probe, probed, value]| {
            let stops = if passes_equal {
                value.below(probed)
            } else {
                probed.below(value).unary(Unary::Not)
            };
            stops.select(passed, probe + 1.0)
        })?;
    }
    Ok(passed)
}

/// For each element, the `i32` number of boundaries that are not greater.
pub(crate) fn bucketize(b: &mut Builder, x: ValueId, boundaries: Vec<f64>) -> Result<ValueId> {
    ensure!(boundaries.is_sorted(), "the boundaries are not sorted");
    let ty = b.ty(x);
    let dtype = if ty.dtype == DType::F64 { DType::F64 } else { DType::F32 };
    let sorted =
        b.constant(Tensor::from_scalars(TensorType::new(dtype, [1, boundaries.len()]), boundaries));
    let values = b.convert(x, dtype)?;
    let values = b.reshape(values, &[1, ty.count()])?;
    let buckets = binary_search(b, [sorted, values], true)?;
    b.reshape(buckets, &ty.shape)
}
