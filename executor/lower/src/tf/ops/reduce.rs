//! Reductions over whole axes, and running totals.

use opscope_ir::DType;
use opscope_runtime::ops::Scan;
use opscope_runtime::{Builder, Reducer, Result, ValueId};

use super::arguments::index_dtype;
use crate::algebra::formula;
use crate::common::operands::axis_operand;
use crate::nn::axes_of;
use crate::nn::reduce::{cumulative, euclidean_norm, first_extreme, mean, reduced};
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
    ("CumulativeLogsumexp", One(cumulative_logsumexp)),
    ("EuclideanNorm", One(|b, op| reduction(b, op, euclidean_norm))),
    ("Max", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Maximum, x, axes)))),
    ("Mean", One(|b, op| reduction(b, op, mean))),
    ("Min", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Minimum, x, axes)))),
    ("Prod", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Product, x, axes)))),
    ("Sum", One(|b, op| reduction(b, op, |b, x, axes| b.reduce(Reducer::Sum, x, axes)))),
];

/// Lowers an op of a tensor, its axes and `keep_dims`. `reduce` may keep the axes or not.
pub(crate) fn reduction(
    b: &mut Builder,
    op: &Source,
    reduce: fn(&mut Builder, ValueId, &[usize]) -> Result<ValueId>,
) -> Result<ValueId> {
    let [x, _] = op.operands()?;
    let axes = axes_of(&op.constant_ints(b, 1)?, b.rank(x))?;
    reduced(b, x, &axes, op.flag("keep_dims"), reduce)
}

fn arg_reduction(b: &mut Builder, op: &Source, extreme: Reducer) -> Result<ValueId> {
    let [x, _] = op.operands()?;
    let axis = axis_operand(b, op, 1, x)?;
    let index = first_extreme(b, extreme, x, axis)?;
    b.convert(index, index_dtype(op, 0, "output_type", DType::I64)?)
}

/// In `f64` and below the greatest element, the exponentials have a range of 700.
fn cumulative_logsumexp(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, _] = op.operands()?;
    let (axis, dtype) = (axis_operand(b, op, 1, x)?, b.dtype(x));
    let scan = Scan {
        reducer: Reducer::Sum,
        axis,
        reverse: op.flag("reverse"),
        exclusive: op.flag("exclusive"),
    };
    formula(b, [x], |[x]| {
        let x = x.convert(DType::F64);
        let top = x.reduce(Reducer::Maximum, &[axis]).clamp(f64::MIN, f64::MAX);
        ((x - top).exp().then(&|b, terms| b.scan(scan.clone(), terms)).log() + top).convert(dtype)
    })
}

fn running(b: &mut Builder, op: &Source, reducer: Reducer) -> Result<ValueId> {
    let [x, _] = op.operands()?;
    let axis = axis_operand(b, op, 1, x)?;
    let scan = Scan { reducer, axis, reverse: op.flag("reverse"), exclusive: op.flag("exclusive") };
    cumulative(b, x, scan)
}
