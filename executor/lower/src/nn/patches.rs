//! What needs the elements under each position of a window written out.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{OutOfRange, Padding, Pool, WindowAxis};
use opscope_runtime::{Builder, OpKind, Reducer, Result, ValueId};

use super::arrange::padding;
use super::pool::MAXIMUM;
use super::reduce::first_extreme;
use super::{mark_slow, positions};
use crate::algebra::formula;

/// From `[batch, spatial.., channels]`, `[batch, positions.., taps, channels]`.
pub(crate) fn patches(
    b: &mut Builder,
    x: ValueId,
    window: &[WindowAxis],
    fill: ValueId,
) -> Result<ValueId> {
    let (mut paddings, rank) = (vec![Padding::default(); b.rank(x)], window.len());
    paddings[1..]
        .iter_mut()
        .zip(window)
        .for_each(|(edges, axis)| *edges = padding([axis.before, axis.after]));
    let mut x = b.pad(x, fill, &paddings)?;
    for (index, axis) in window.iter().enumerate().rev() {
        let shape = [axis.output(), axis.size];
        x = if (axis.stride, axis.dilation) == (axis.size, 1) {
            let (covered, all) = (b.narrow(x, index + 1, 0, element_count(&shape))?, b.shape(x));
            b.reshape(covered, &[&all[..=index], &shape, &all[index + 2..]].concat())?
        } else {
            let counters =
                [positions(b, DType::I64, &shape, 0)?, positions(b, DType::I64, &shape, 1)?];
            let places = formula(b, counters, |[start, tap]| {
                start * axis.stride as f64 + tap * axis.dilation as f64
            })?;
            b.take(x, places, index + 1, OutOfRange::Clamp)?
        };
    }
    let (starts, taps) = ((0..rank).map(|axis| 2 * axis + 1), (1..=rank).map(|axis| 2 * axis));
    let x = b.permute(
        x,
        &[0].into_iter().chain(starts).chain(taps).chain([2 * rank + 1]).collect::<Vec<_>>(),
    )?;
    let shape = b.shape(x);
    b.reshape(
        x,
        &[&shape[..=rank], &[element_count(&shape[rank + 1..=2 * rank]), shape[2 * rank + 1]]]
            .concat(),
    )
}

pub(crate) fn lowest(b: &mut Builder, like: ValueId) -> ValueId {
    b.like(like, Reducer::Maximum.identity(b.dtype(like)))
}

/// The flat index of each element, within its example unless the batch is to be included.
pub(crate) fn flat_indices(
    b: &mut Builder,
    shape: &[usize],
    includes_batch: bool,
) -> Result<ValueId> {
    let counted = &shape[usize::from(!includes_batch)..];
    let line = b.iota(TensorType::new(DType::I64, [element_count(counted)]), 0)?;
    let indices = b.reshape(line, counted)?;
    b.broadcast(indices, shape)
}

/// The maximum under each position of the window, and the element of `indices`, which has the shape
/// of `x`, at its first place there.
pub(crate) fn max_pool_with_indices(
    b: &mut Builder,
    [x, indices]: [ValueId; 2],
    window: &[WindowAxis],
) -> Result<[ValueId; 2]> {
    mark_slow(b);
    b.describe(OpKind::Pool(Pool { pooling: MAXIMUM, window: window.to_vec() }));
    let (fills, taps) = ([lowest(b, x), b.like(indices, -1)], window.len() + 1);
    let (values, places) =
        (patches(b, x, window, fills[0])?, patches(b, indices, window, fills[1])?);
    let tap = first_extreme(b, Reducer::Maximum, values, taps)?;
    let tap = b.expand(tap, taps)?;
    let place = b.take_along(places, tap, taps)?;
    Ok([b.reduce(Reducer::Maximum, values, &[taps])?, b.squeeze(place, &[taps])?])
}
