//! Reading and writing at the indices that a tensor holds.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Reducer, Result, Unary, ValueId, ensure};

use super::{last_axis, positions};
use crate::source::size_of;

/// Takes from `axis` of `params`. The first `batch_axes` are common to it and the indices.
pub(crate) fn gather(
    b: &mut Builder,
    [params, indices]: [ValueId; 2],
    axis: usize,
    batch_axes: usize,
) -> Result<ValueId> {
    let (shape, places) = (b.shape(params), b.shape(indices));
    ensure!(
        batch_axes <= axis && axis < shape.len() && places.starts_with(&shape[..batch_axes]),
        "cannot gather from axis {axis} of {} with {}",
        b.ty(params),
        b.ty(indices)
    );
    if batch_axes == 0 {
        return b.take(params, indices, axis, OutOfRange::Fail);
    }
    let batches = (0..batch_axes).map(|axis| positions(b, DType::I32, &places, axis));
    let all = batches.chain([Ok(indices)]).collect::<Result<Vec<_>>>()?;
    let indexing =
        Indexing::elements(&shape, (0..batch_axes).chain([axis]).collect(), OutOfRange::Fail);
    let slices = b.gather(params, &all, indexing)?;
    let mut result =
        b.reshape(slices, &[&places, &shape[batch_axes..axis], &shape[axis + 1..]].concat())?;
    for between in 0..axis - batch_axes {
        result = b.move_axis(result, places.len() + between, batch_axes + between)?;
    }
    Ok(result)
}

/// The number of batch axes of `indices`, which may count from their end.
pub(crate) fn batch_axes(b: &Builder, indices: ValueId, count: i64) -> Result<usize> {
    size_of(if count < 0 { count + b.rank(indices) as i64 } else { count })
}

/// Indices whose last axis holds the coordinates of a slice of a tensor.
struct Coordinates {
    /// One tensor for each leading axis, after an added axis that lets there be no coordinates.
    columns: Vec<ValueId>,
    indexing: Indexing,
    /// The shape of the tensor with that axis.
    framed: Vec<usize>,
    /// The shape of all slices together, as the op has it.
    slices: Vec<usize>,
}

impl Coordinates {
    fn new(
        b: &mut Builder,
        shape: &[usize],
        indices: ValueId,
        out_of_range: OutOfRange,
    ) -> Result<Coordinates> {
        let last = last_axis(b, indices)?;
        let (places, depth) = (b.shape(indices)[..last].to_vec(), b.shape(indices)[last]);
        ensure!(
            depth <= shape.len(),
            "{} has too many coordinates for the shape {shape:?}",
            b.ty(indices)
        );
        let mut columns =
            (0..depth).map(|axis| b.pick(indices, last, axis)).collect::<Result<Vec<_>>>()?;
        let mut framed = shape.to_vec();
        if depth == 0 {
            columns.push(b.splat(TensorType::new(DType::I32, &places[..]), 0));
            framed.insert(0, 1);
        }

        let indexing = Indexing::elements(&framed, (0..columns.len()).collect(), out_of_range);
        Ok(Coordinates { columns, indexing, framed, slices: [&places, &shape[depth..]].concat() })
    }
}

/// The slices whose coordinates lie along the last axis of `indices`.
pub(crate) fn gather_nd(
    b: &mut Builder,
    [params, indices]: [ValueId; 2],
    out_of_range: OutOfRange,
) -> Result<ValueId> {
    let at = Coordinates::new(b, &b.shape(params), indices, out_of_range)?;
    let params = b.reshape(params, &at.framed)?;
    let slices = b.gather(params, &at.columns, at.indexing)?;
    b.reshape(slices, &at.slices)
}

/// How a scattered element joins the one that is there.
#[derive(Clone, Copy)]
pub(crate) enum Update {
    Replace,
    Subtract,
    Divide,
    Combine(Reducer),
}

/// Scatters updates that are laid out in any shape with the slices' order of elements.
pub(crate) fn scatter(
    b: &mut Builder,
    [target, updates]: [ValueId; 2],
    columns: &[ValueId],
    indexing: Indexing,
    update: Update,
) -> Result<ValueId> {
    let places = columns.first().map_or(Vec::new(), |&column| b.shape(column));
    let updates = b.reshape(updates, &[&places[..], &indexing.sizes].concat())?;
    let (updates, combine) = match update {
        Update::Replace => (updates, None),
        Update::Subtract => (b.unary(Unary::Negate, updates)?, Some(Reducer::Sum)),
        Update::Combine(reducer) => (updates, Some(reducer)),
        Update::Divide => {
            let ones = b.splat(b.ty(target), 1);
            let divisors = b.scatter([ones, updates], columns, indexing, Some(Reducer::Product))?;
            return b.divide(target, divisors);
        }
    };
    b.scatter([target, updates], columns, indexing, combine)
}

/// Updates the rows that `indices` name. The updates may be one scalar.
pub(crate) fn update_rows(
    b: &mut Builder,
    [target, indices, updates]: [ValueId; 3],
    update: Update,
) -> Result<ValueId> {
    let shape = b.shape(target);
    let rows = [&b.shape(indices), shape.get(1..).unwrap_or_default()].concat();
    ensure!(
        b.rank(updates) == 0 || b.shape(updates) == rows,
        "the updates are {}, but the rows {rows:?}",
        b.ty(updates)
    );
    let updates = b.broadcast(updates, &rows)?;
    scatter(
        b,
        [target, updates],
        &[indices],
        Indexing::elements(&shape, vec![0], OutOfRange::Fail),
        update,
    )
}

/// Updates the slices that [`gather_nd`] would read.
pub(crate) fn update_at(
    b: &mut Builder,

    [target, indices, updates]: [ValueId; 3],
    update: Update,
    out_of_range: OutOfRange,
) -> Result<ValueId> {
    let shape = b.shape(target);
    // A vector of indices with an update for each is a column of single coordinates.
    let is_column = b.rank(indices) == 1
        && b.rank(updates) == shape.len()
        && b.shape(updates).starts_with(&b.shape(indices));
    let indices = if is_column { b.expand(indices, 1)? } else { indices };
    let at = Coordinates::new(b, &shape, indices, out_of_range)?;
    let updates = if b.rank(updates) == 0 { b.broadcast(updates, &at.slices)? } else { updates };
    let target = b.reshape(target, &at.framed)?;
    let updated = scatter(b, [target, updates], &at.columns, at.indexing, update)?;
    b.reshape(updated, &shape)
}

/// Adds slices into a tensor of zeros.
pub(crate) fn scatter_nd(
    b: &mut Builder,
    [indices, updates]: [ValueId; 2],
    shape: Vec<usize>,
    out_of_range: OutOfRange,
) -> Result<ValueId> {
    let ty = TensorType::new(b.dtype(updates), shape);
    let reducer = if ty.dtype == DType::Bool { Reducer::Or } else { Reducer::Sum };
    let zeros = b.splat(ty, 0);
    update_at(b, [zeros, indices, updates], Update::Combine(reducer), out_of_range)
}
