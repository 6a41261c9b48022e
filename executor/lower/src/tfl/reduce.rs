//! Reductions, running totals, and searches for elements.

use opscope_runtime::Reducer::{And, Maximum, Minimum, Or, Product, Sum};
use opscope_runtime::ops::{Pooling, Scan};
use opscope_runtime::{Builder, Error, Reducer, Result, ValueId, ensure};

use super::quantized::real_ops;
use crate::common::open_ended::{suppress, unique, where_true};
use crate::common::operands::{axis_operand, shape_operand, size_operand};
use crate::common::reductions::{Reduce, counted, over_axes, segments};
use crate::lowerer::Lowerer;
use crate::nn::last_axis;
use crate::nn::order::top_k;
use crate::nn::pool::PoolWindow;
use crate::nn::reduce::{cumulative, first_extreme_number, mean};
use crate::nn::window::{Edges, Layout, Sliding};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, Many, One};
use crate::value::Value;

pub(super) const ON_REALS: Family = real_ops! {
    "cumsum" => cumsum,
    "mean" => |b, op| reduction(b, op, mean),
    "reduce_max" => |b, op| reduction(b, op, |b, x, axes| b.reduce(Maximum, x, axes)),
    "reduce_min" => |b, op| reduction(b, op, |b, x, axes| b.reduce(Minimum, x, axes)),
    "reduce_prod" => |b, op| reduction(b, op, |b, x, axes| b.reduce(Product, x, axes)),
    "sum" => |b, op| reduction(b, op, |b, x, axes| b.reduce(Sum, x, axes)),
};

/// These only order stored values, or are never quantized.
pub(super) const OPS: Family = &[
    ("arg_max", One(|b, op| arg_reduction(b, op, Maximum))),
    ("arg_min", One(|b, op| arg_reduction(b, op, Minimum))),
    ("non_max_suppression_v4", General(non_max_suppression)),
    ("non_max_suppression_v5", General(non_max_suppression)),
    ("reduce_all", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(And, x, axes)))),
    ("reduce_any", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Or, x, axes)))),
    ("reduce_window", One(reduce_window)),
    ("segment_sum", General(|l, op| counted(l, op, One(|b, op| segments(b, op, Sum))))),
    ("topk_v2", Many(greatest)),
    ("unique", General(|l, op| of_any_size(l, op, |l, op| unique(l, op, op.result_dtype(1)?)))),
    ("unsorted_segment_max", One(|b, op| segments(b, op, Maximum))),
    ("unsorted_segment_min", One(|b, op| segments(b, op, Minimum))),
    ("unsorted_segment_prod", One(|b, op| segments(b, op, Product))),
    ("unsorted_segment_sum", One(|b, op| segments(b, op, Sum))),
    ("where", General(|l, op| of_any_size(l, op, where_true))),
];

/// A scalar stays as it is, whatever the axes.
fn reduction(b: &mut Builder, op: &Source, reduce: Reduce) -> Result<ValueId> {
    match b.rank(op.input(0)?) {
        0 => op.input(0),
        _ => over_axes(b, op, op.flag("keep_dims"), reduce),
    }
}

fn cumsum(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, reverse, exclusive) = (op.input(0)?, op.flag("reverse"), op.flag("exclusive"));
    let axis = axis_operand(b, op, 1, x)?;
    cumulative(b, x, Scan { reducer: Sum, axis, reverse, exclusive })
}

fn arg_reduction(b: &mut Builder, op: &Source, extreme: Reducer) -> Result<ValueId> {
    let axis = axis_operand(b, op, 1, op.input(0)?)?;
    let index = first_extreme_number(b, extreme, op.input(0)?, axis)?;
    b.convert(index, op.result_dtype(0)?)
}

fn greatest(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (x, count) = (op.input(0)?, size_operand(b, op, 1)?);
    let [values, indices] = top_k(b, x, last_axis(b, x)?, count, true)?;
    Ok(vec![values, b.convert(indices, op.result_dtype(1)?)?])
}

/// An overlap that just reaches the limit removes a box, in the soft form too.
fn non_max_suppression(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    ensure!(op.inputs.len() >= 5, "needs boxes, scores, a count and two thresholds");
    suppress(lowerer, op, true, |limit, _| limit.map_or(f64::INFINITY, f64::next_down))
}

/// Of a tensor, a first value, and the window's sizes, strides and dilations.
fn reduce_window(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let reducer = match op.str("reduce_function")? {
        "ADD" => Sum,
        "MUL" => Product,
        "MINIMUM" => Minimum,
        "MAXIMUM" => Maximum,
        "ALL" => And,
        "ANY" => Or,
        other => return Err(Error::invalid(format!("{other:?} is not a way to reduce"))),
    };
    let (sizes, strides, dilations) =
        (shape_operand(b, op, 2)?, shape_operand(b, op, 3)?, shape_operand(b, op, 4)?);
    let sliding = Sliding { strides, dilations, edges: Edges::Valid };
    let window = PoolWindow { layout: Layout::ChannelsLast, sizes, sliding, spans_all_axes: true };
    let (pooled, first) =
        (window.pool(b, op.input(0)?, Pooling::Reduce(reducer))?, b.reshape(op.input(1)?, &[])?);
    b.binary(reducer.binary(), pooled, first)
}

/// For an op whose data decides its size. A stored size is that of some sample, and so are those
/// that follow from it.
pub(super) fn of_any_size(
    lowerer: &mut Lowerer,
    op: &Source,
    rule: impl FnOnce(&mut Lowerer, &Source) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    lowerer.is_resized |= op.result_type(0).static_shape().is_some();
    let op = lowerer.source(op.id, op.inputs.clone());
    rule(lowerer, &op)
}
