//! What needs the elements under each position of a window written out.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{Indexing, OutOfRange, Padding, Pool, WindowAxis};
use opscope_runtime::{Builder, OpKind, Reducer, Result, ValueId};

use super::arrange::padding;
use super::gather::{Update, scatter};
use super::pool::MAXIMUM;
use super::reduce::first_extreme;
use super::{dimensions, mark_slow, positions};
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
    let ([maxima, tap], taps) = (max_pool_with_taps(b, x, window)?, window.len() + 1);
    let (fill, tap) = (b.like(indices, -1), b.expand(tap, taps)?);
    let places = patches(b, indices, window, fill)?;
    let place = b.take_along(places, tap, taps)?;
    Ok([maxima, b.squeeze(place, &[taps])?])
}

/// The maximum under each position of the window, and its first row-major place in the window.
pub(crate) fn max_pool_with_taps(
    b: &mut Builder,
    x: ValueId,
    window: &[WindowAxis],
) -> Result<[ValueId; 2]> {
    b.describe(OpKind::Pool(Pool { pooling: MAXIMUM, window: window.to_vec() }));
    let (fill, taps) = (lowest(b, x), window.len() + 1);
    let values = patches(b, x, window, fill)?;
    let tap = first_extreme(b, Reducer::Maximum, values, taps)?;
    Ok([b.reduce(Reducer::Maximum, values, &[taps])?, tap])
}

/// Makes each pixel a window of zeros, with its value at its tap. A tap's fraction is ignored.
pub(crate) fn unpool_at_taps(
    b: &mut Builder,
    [x, taps]: [ValueId; 2],
    [height, width]: [usize; 2],
) -> Result<ValueId> {
    let [batch, rows, columns, channels] = dimensions(b, x)?;
    let (thin, window) = ([batch, rows, 1, columns, 1, channels], [1, 1, height, 1, width, 1]);
    let (x, taps) = (b.reshape(x, &thin)?, b.reshape(taps, &thin)?);
    let (down, across) =
        (positions(b, b.dtype(taps), &window, 2)?, positions(b, b.dtype(taps), &window, 4)?);
    let spread = formula(b, [x, taps, down, across], |[x, tap, down, across]| {
        let own = down * width as f64 + across;
        (tap.at_least(own) & tap.below(own + 1.0)).select(x, 0.0)
    })?;
    b.reshape(
        spread,
        &[batch, rows.saturating_mul(height), columns.saturating_mul(width), channels],
    )
}

/// Zeros of this shape, with each value at its index, which counts as in [`flat_indices`].
pub(crate) fn unpool_at_indices(
    b: &mut Builder,
    [x, places]: [ValueId; 2],
    shape: &[usize; 4],
    includes_batch: bool,
    update: Update,
) -> Result<ValueId> {
    let skipped = if includes_batch { 0 } else { element_count(&shape[1..]) };
    let example = positions(b, b.dtype(places), &dimensions::<4>(b, places)?, 0)?;
    let places =
        formula(b, [places, example], |[place, example]| place + example * skipped as f64)?;
    let flat = [element_count(shape)];
    let zeros = b.splat(TensorType::new(b.dtype(x), flat), 0);
    let indexing = Indexing::elements(&flat, vec![0], OutOfRange::Fail);
    let filled = scatter(b, [zeros, x], &[places], indexing, update)?;
    b.reshape(filled, shape)
}
