//! Reductions over whole axes, and running totals.

use opscope_ir::DType;
use opscope_runtime::ops::Scan;
use opscope_runtime::{Builder, Reducer, Result, ValueId};

use super::arguments::index_dtype;
use crate::common::operands::axis_operand;
use crate::common::reductions::{Reduce, over_axes};
use crate::nn::reduce::{
    cumulative, cumulative_log_sum_exp, euclidean_norm, first_extreme_number, mean,
};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("All", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::And, x, axes)))),
    ("Any", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Or, x, axes)))),
    ("ArgMax", One(|b, op| arg_reduction(b, op, Reducer::Maximum))),
    ("ArgMin", One(|b, op| arg_reduction(b, op, Reducer::Minimum))),
    ("Cumprod", One(|b, op| running(b, op, Reducer::Product))),
    ("Cumsum", One(|b, op| running(b, op, Reducer::Sum))),
    ("CumulativeLogsumexp", One(running_log_sum_exp)),
    ("EuclideanNorm", One(|b, op| reduction(b, op, euclidean_norm))),
    ("Max", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Maximum, x, axes)))),
    ("Mean", One(|b, op| reduction(b, op, mean))),
    ("Min", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Minimum, x, axes)))),
    ("Prod", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Product, x, axes)))),
    ("Sum", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Sum, x, axes)))),
];

fn reduction(b: &mut Builder, op: &Source, reduce: Reduce) -> Result<ValueId> {
    over_axes(b, op, op.flag("keep_dims"), reduce)
}

fn arg_reduction(b: &mut Builder, op: &Source, extreme: Reducer) -> Result<ValueId> {
    let [x, _] = op.operands()?;
    let axis = axis_operand(b, op, 1, x)?;
    let index = first_extreme_number(b, extreme, x, axis)?;
    b.convert(index, index_dtype(op, 0, "output_type", DType::I64)?)
}

fn scan(b: &mut Builder, op: &Source, reducer: Reducer) -> Result<Scan> {
    let axis = axis_operand(b, op, 1, op.input(0)?)?;
    Ok(Scan { reducer, axis, reverse: op.flag("reverse"), exclusive: op.flag("exclusive") })
}

fn running(b: &mut Builder, op: &Source, reducer: Reducer) -> Result<ValueId> {
    let scan = scan(b, op, reducer)?;
    cumulative(b, op.input(0)?, scan)
}

fn running_log_sum_exp(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let scan = scan(b, op, Reducer::Sum)?;
    cumulative_log_sum_exp(b, op.input(0)?, scan)
}
