//! Gathers and scatters. Any index may count from the end.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Binary, Builder, Reducer, Result, ValueId, ensure};

use super::Node;
use super::node::unknown;
use crate::algebra::formula;
use crate::nn::arithmetic::floor_div;
use crate::nn::gather::{Update, gather, scatter};
use crate::nn::{known_if_short, last_axis, positions};
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Gather", One(|b, op| take(b, op.operands()?, op.axis(0, b.rank(op.input(0)?))?))),
    ("GatherElements", One(|b, op| read(b, op, elements))),
    ("GatherND", One(|b, op| read(b, op, slices))),
    ("Scatter", One(|b, op| write(b, op, elements))),
    ("ScatterElements", One(|b, op| write(b, op, elements))),
    ("ScatterND", One(|b, op| write(b, op, slices))),
    ("TensorScatter", One(update_cache)),
];

pub(super) fn wrapped(b: &mut Builder, indices: ValueId, length: usize) -> Result<ValueId> {
    if known_if_short(b, indices)?.is_some_and(|known| known.scalars().all(|at| at.to_i64() >= 0)) {
        return Ok(indices);
    }
    formula(b, [indices], |[index]| index.below(0.0).select(index + length as f64, index))
}

pub(super) fn take(b: &mut Builder, [x, indices]: [ValueId; 2], axis: usize) -> Result<ValueId> {
    let length = b.shape(x)[axis];
    if b.rank(indices) == 0
        && let Some(index) = b.known(indices)?.and_then(|index| index.get(0))
    {
        let (index, length) = (index.to_i128(), length as i128);
        ensure!((-length..length).contains(&index), "index {index} is not in [0, {length})");
        return b.pick(x, axis, index.rem_euclid(length) as usize);
    }
    let indices = wrapped(b, indices, length)?;
    gather(b, [x, indices], axis, 0)
}

/// From a shape and indices, the coordinates along its leading axes, all of one shape.
type Locate = fn(&mut Builder, &Source, &[usize], ValueId) -> Result<Vec<ValueId>>;

/// Each index replaces one coordinate of its own place.
fn elements(
    b: &mut Builder,
    op: &Source,
    shape: &[usize],
    indices: ValueId,
) -> Result<Vec<ValueId>> {
    let (axis, places) = (op.axis(0, shape.len())?, b.shape(indices));
    ensure!(places.len() == shape.len(), "{} cannot index the shape {shape:?}", b.ty(indices));
    let along = |other| match other == axis {
        true => wrapped(b, indices, shape[axis]),
        false => b.iota(TensorType::new(DType::I64, &places[..]), other),
    };
    (0..shape.len()).map(along).collect()
}

/// The last axis holds the coordinates after those of the batch.
fn slices(b: &mut Builder, op: &Source, shape: &[usize], indices: ValueId) -> Result<Vec<ValueId>> {
    let (batch, last) = (size_of(op.int_or("batch_dims", 0))?, last_axis(b, indices)?);
    let (places, depth) = (b.shape(indices)[..last].to_vec(), b.shape(indices)[last]);
    ensure!(
        batch <= last && depth > 0 && batch.saturating_add(depth) <= shape.len(),
        "{} cannot index the shape {shape:?}",
        b.ty(indices)
    );
    let along = |axis: usize| match axis.checked_sub(batch) {
        Some(column) => b.pick(indices, last, column).and_then(|at| wrapped(b, at, shape[axis])),
        None => b.iota(TensorType::new(DType::I64, &places[..]), axis),
    };
    (0..batch + depth).map(along).collect()
}

fn leading(shape: &[usize], count: usize) -> Indexing {
    Indexing::elements(shape, (0..count).collect(), OutOfRange::Fail)
}

fn read(b: &mut Builder, op: &Source, locate: Locate) -> Result<ValueId> {
    let [x, indices] = op.operands()?;
    let shape = b.shape(x);
    let columns = locate(b, op, &shape, indices)?;
    let taken = b.gather(x, &columns, leading(&shape, columns.len()))?;
    b.reshape(taken, &[&b.shape(columns[0]), &shape[columns.len()..]].concat())
}

fn write(b: &mut Builder, op: &Source, locate: Locate) -> Result<ValueId> {
    let [x, indices, updates] = op.operands()?;
    let shape = b.shape(x);
    let columns = locate(b, op, &shape, indices)?;
    let into = |b: &mut Builder, operands, update| {
        scatter(b, operands, &columns, leading(&shape, columns.len()), update)
    };
    let reducer = match op.str_or("reduction", "none") {
        "none" => return into(b, [x, updates], Update::Replace),
        "add" => Reducer::Sum,
        "mul" => Reducer::Product,
        "max" => Reducer::Maximum,
        "min" => Reducer::Minimum,
        "mean" => {
            let (dtype, add) = (b.dtype(x), Update::Combine(Reducer::Sum));
            let wide = if dtype.is_float() { DType::F64 } else { DType::I64 };
            let values = [b.convert(x, wide)?, b.convert(updates, wide)?];
            let ones = values.map(|like| b.splat(b.ty(like), 1));
            let [sums, counts] = [into(b, values, add)?, into(b, ones, add)?];
            let means = if dtype.is_float() {
                b.divide(sums, counts)?
            } else {
                floor_div(b, [sums, counts])?
            };
            return b.convert(means, dtype);
        }
        other => return Err(unknown("reduction", other)),
    };
    into(b, [x, updates], Update::Combine(reducer))
}

fn update_cache(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [cache, update] = op.leading()?;
    let axis = op.axis(-2, b.rank(cache))?;
    let starts = op.optional(2)?.unwrap_or_else(|| b.scalar(DType::I64, 0));
    match op.str_or("mode", "linear") {
        "linear" => written_at(b, [cache, update, starts], axis, false),
        "circular" => written_at(b, [cache, update, starts], axis, true),
        other => Err(unknown("mode", other)),
    }
}

/// Writes `update` along an axis, from a start for each example.
pub(super) fn written_at(
    b: &mut Builder,
    [cache, update, starts]: [ValueId; 3],
    axis: usize,
    goes_round: bool,
) -> Result<ValueId> {
    let (shape, rows) = (b.shape(cache), b.shape(update));
    ensure!(
        axis > 0 && rows.len() == shape.len(),
        "cannot write {} to {}",
        b.ty(update),
        b.ty(cache)
    );
    let (places, mut each_example) = (&rows[..=axis], vec![1; axis + 1]);
    each_example[0] = b.ty(starts).count();
    let starts = b.convert(starts, DType::I64)?;
    let (starts, steps) =
        (b.reshape(starts, &each_example)?, positions(b, DType::I64, places, axis)?);
    let mut targets = b.add(starts, steps)?;
    if goes_round {
        targets = b.with_number(Binary::Remainder, targets, shape[axis] as u64)?;
    }
    let outer = (0..axis).map(|other| positions(b, DType::I64, places, other));
    let columns = outer.chain([Ok(targets)]).collect::<Result<Vec<_>>>()?;
    let columns = b.broadcast_together(&columns)?;
    scatter(b, [cache, update], &columns, leading(&shape, axis + 1), Update::Replace)
}
