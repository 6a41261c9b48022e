//! Reductions, running totals, and the places of the greatest elements.

use opscope_ir::DType;
use opscope_runtime::ops::Scan;
use opscope_runtime::{Builder, Reducer, Result, ValueId};

use super::Node;
use crate::algebra::formula;
use crate::common::operands::{axis_operand, size_operand};
use crate::nn::axes_of;
use crate::nn::order::top_k;
use crate::nn::reduce::{
    cumulative, cumulative_log_sum_exp, euclidean_norm, first_extreme, log_sum_exp, mean, reduced,
};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

macro_rules! reduction {
    (|$x:ident, $axes:ident| $formula:expr) => {
        One(|b, op| reduce(b, op, |b, x, $axes| formula(b, [x], |[$x]| $formula)))
    };
}

pub(super) const OPS: Family = &[
    ("ArgMax", One(|b, op| place_of(b, op, Reducer::Maximum))),
    ("ArgMin", One(|b, op| place_of(b, op, Reducer::Minimum))),
    ("CumProd", One(|b, op| running(b, op, Reducer::Product))),
    ("CumSum", One(|b, op| running(b, op, Reducer::Sum))),
    ("LogCumSumExp", One(running_log_sum_exp)),
    ("ReduceL1", reduction!(|x, axes| x.abs().sum(axes))),
    ("ReduceL2", One(|b, op| reduce(b, op, euclidean_norm))),
    ("ReduceLogSum", reduction!(|x, axes| x.sum(axes).log())),
    ("ReduceLogSumExp", One(|b, op| reduce(b, op, log_sum_exp))),
    ("ReduceMax", reduction!(|x, axes| x.reduce(Reducer::Maximum, axes))),
    ("ReduceMean", One(|b, op| reduce(b, op, mean))),
    ("ReduceMin", reduction!(|x, axes| x.reduce(Reducer::Minimum, axes))),
    ("ReduceProd", reduction!(|x, axes| x.reduce(Reducer::Product, axes))),
    ("ReduceSum", reduction!(|x, axes| x.sum(axes))),
    ("ReduceSumSquare", reduction!(|x, axes| x.square().sum(axes))),
    ("TopK", Many(greatest)),
];

fn keeps_axes(op: &Source) -> bool {
    op.int_or("keepdims", 1) != 0
}

fn reduce(
    b: &mut Builder,
    op: &Source,
    function: fn(&mut Builder, ValueId, &[usize]) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = op.input(0)?;
    let mut axes = axes_of(&op.list(b, "axes", 1)?.unwrap_or_default(), b.rank(x))?;
    if axes.is_empty() && !op.flag("noop_with_empty_axes") {
        axes.extend(0..b.rank(x));
    }
    reduced(b, x, &axes, keeps_axes(op), function)
}

fn place_of(b: &mut Builder, op: &Source, extreme: Reducer) -> Result<ValueId> {
    let x = op.input(0)?;
    let axis = op.axis(0, b.rank(x))?;
    let place = reduced(b, x, &[axis], keeps_axes(op), |b, x, _| {
        if !op.flag("select_last_index") {
            return first_extreme(b, extreme, x, axis);
        }
        let (last, reversed) = (b.shape(x)[axis] as f64 - 1.0, b.reverse(x, &[axis])?);
        let from_end = first_extreme(b, extreme, reversed, axis)?;
        formula(b, [from_end], |[from_end]| last - from_end)
    })?;
    b.convert(place, DType::I64)
}

fn running(b: &mut Builder, op: &Source, reducer: Reducer) -> Result<ValueId> {
    let x = op.input(0)?;
    let axis = axis_operand(b, op, 1, x)?;
    cumulative(
        b,
        x,
        Scan { reducer, axis, reverse: op.flag("reverse"), exclusive: op.flag("exclusive") },
    )
}

fn running_log_sum_exp(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let axis = op.axis(0, b.rank(x))?;
    cumulative_log_sum_exp(
        b,
        x,
        Scan { reducer: Reducer::Sum, axis, reverse: false, exclusive: false },
    )
}

fn greatest(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let x = op.input(0)?;
    let count = if op.has(1) { size_operand(b, op, 1)? } else { op.size("k")? };
    let (axis, descending) = (op.axis(-1, b.rank(x))?, op.int_or("largest", 1) != 0);
    let [values, indices] = top_k(b, x, axis, count, descending)?;
    Ok(vec![values, b.convert(indices, DType::I64)?])
}
