//! Ops that rank numbers, or sort them into bins.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Reducer, Result, Unary, ValueId};

use super::arguments::index_dtype;
use crate::algebra::formula;
use crate::common::operands::size_operand;
use crate::nn::gather::{Update, scatter};
use crate::nn::order::{binary_search, bucketize, top_k};
use crate::nn::{dimensions, last_axis, positions};
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("Bincount", One(|b, op| bincount(b, op, false))),
    ("Bucketize", One(|b, op| bucketize(b, op.input(0)?, op.floats("boundaries")?))),
    ("DenseBincount", One(|b, op| bincount(b, op, true))),
    ("HistogramFixedWidth", One(histogram)),
    ("ApproxTopK", Many(approximate_top_k)),
    ("InTopK", One(in_top_k)),
    ("InTopKV2", One(in_top_k)),
    ("LowerBound", One(|b, op| bound(b, op, false))),
    ("NthElement", One(nth_element)),
    ("TopK", Many(greatest)),
    ("TopKV2", Many(greatest)),
    ("UpperBound", One(|b, op| bound(b, op, true))),
];

fn greatest(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let count = if op.inputs.len() > 1 { size_operand(b, op, 1)? } else { op.size("k")? };
    let [values, indices] = top_k(b, op.input(0)?, last_axis(b, op.input(0)?)?, count, true)?;
    Ok(vec![values, b.convert(indices, index_dtype(op, 1, "index_type", DType::I32)?)?])
}

/// On a CPU it is exact.
fn approximate_top_k(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (x, attributes) = (op.input(0)?, op.attributes);
    let axis = axis_of(attributes.int("reduction_dimension").unwrap_or(-1), b.rank(x))?;
    let descending = attributes.get("is_max_k").is_none() || op.flag("is_max_k");
    Ok(top_k(b, x, axis, op.size("k")?, descending)?.to_vec())
}

fn nth_element(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let n = size_operand(b, op, 1)?;
    let [values, _] =
        top_k(b, op.input(0)?, last_axis(b, op.input(0)?)?, n + 1, op.flag("reverse"))?;
    b.pick(values, b.rank(values) - 1, n)
}

/// Ties count in the target's favour. A row with a number that is not finite has no top.
fn in_top_k(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (scores, targets) = (op.input(0)?, op.input(1)?);
    let shape @ [rows, classes] = dimensions(b, scores)?;
    let k = if op.inputs.len() > 2 { op.input(2)? } else { b.scalar(DType::I64, op.int("k")?) };
    let at = [positions(b, DType::I32, &shape, 0)?, b.reshape(targets, &[rows, 1])?];
    let own = b.gather(scores, &at, Indexing::elements(&shape, vec![0, 1], OutOfRange::Skip))?;
    formula(b, [scores, own, at[1], k], |[scores, own, target, k]| {
        let better = scores.above(own.reshape(&[rows, 1])).convert(DType::I32).sum(&[1]);
        let is_finite = scores.unary(Unary::IsFinite).reduce(Reducer::And, &[1]);
        let is_class = target.at_least(0.0) & target.below(classes as f64);
        (better.below(k.convert(DType::I32)) & is_finite & is_class).reshape(&[rows])
    })
}

fn bound(b: &mut Builder, op: &Source, is_upper: bool) -> Result<ValueId> {
    let places = binary_search(b, op.operands()?, is_upper)?;
    b.convert(places, index_dtype(op, 0, "out_type", DType::I32)?)
}

/// Adds up `weights` by bin, for each row of `[rows, count]`. Bins past the last are dropped.
fn tally(
    b: &mut Builder,
    [bins, weights]: [ValueId; 2],
    size: usize,
    update: Update,
) -> Result<ValueId> {
    let shape = b.shape(bins);
    let totals = b.splat(TensorType::new(b.dtype(weights), [shape[0], size]), 0);
    let row = positions(b, DType::I32, &shape, 0)?;
    let indexing = Indexing::elements(&[shape[0], size], vec![0, 1], OutOfRange::Skip);
    let row = b.broadcast(row, &shape)?;
    scatter(b, [totals, weights], &[row, bins], indexing, update)
}

fn bincount(b: &mut Builder, op: &Source, by_row: bool) -> Result<ValueId> {
    let ([bins, _, mut weights], size) = (op.operands()?, size_operand(b, op, 1)?);
    let (ty, is_binary) = (b.ty(bins), op.flag("binary_output"));
    let has_rows = by_row && ty.rank() == 2;
    if is_binary || b.ty(weights).count() == 0 {
        weights = b.splat(TensorType::new(b.dtype(weights), ty.shape.clone()), 1);
    }
    let bins = if has_rows { bins } else { b.reshape(bins, &[1, ty.count()])? };
    let update = if is_binary { Update::Replace } else { Update::Combine(Reducer::Sum) };
    let totals = tally(b, [bins, weights], size, update)?;
    if has_rows { Ok(totals) } else { b.reshape(totals, &[size]) }
}

fn histogram(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([x, range, _], size) = (op.operands()?, size_operand(b, op, 2)?);
    let (shape, ends) = ([1, b.ty(x).count()], [b.pick(range, 0, 0)?, b.pick(range, 0, 1)?]);
    let bins = formula(b, [x, ends[0], ends[1]], |[x, low, high]| {
        let step = (high - low).convert(DType::F64) / size as f64;
        ((x.max(low) - low).convert(DType::F64) / step)
            .min(size as f64 - 1.0)
            .convert(DType::I32)
            .reshape(&shape)
    })?;
    let ones = b.splat(TensorType::new(index_dtype(op, 0, "dtype", DType::I32)?, shape), 1);
    let totals = tally(b, [bins, ones], size, Update::Combine(Reducer::Sum))?;
    b.reshape(totals, &[size])
}
