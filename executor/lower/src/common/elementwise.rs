//! Functions of single elements.

use opscope_ir::Kind;
use opscope_runtime::{Binary, Builder, Comparison, Result, Unary, ValueId};

use crate::algebra::formula;
use crate::source::Source;

pub(crate) fn unary(b: &mut Builder, op: &Source, function: Unary) -> Result<ValueId> {
    let [x] = op.operands()?;
    b.unary(function, x)
}

pub(crate) fn rounding(b: &mut Builder, op: &Source, function: Unary) -> Result<ValueId> {
    let [x] = op.operands()?;
    if b.dtype(x).is_integer() { Ok(x) } else { b.unary(function, x) }
}

pub(crate) fn binary(b: &mut Builder, op: &Source, function: Binary) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    b.binary(function, x, y)
}

pub(crate) fn compare(b: &mut Builder, op: &Source, how: Comparison) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    b.compare(how, x, y)
}

/// TensorFlow clamps the distance to the width of the type.
pub(crate) fn shift(b: &mut Builder, op: &Source, function: Binary) -> Result<ValueId> {
    let farthest = f64::from(b.dtype(op.input(0)?).bits() - 1);
    formula(b, op.operands()?, |[x, y]| x.binary(function, y.clamp(0.0, farthest).into()))
}

pub(crate) fn right_shift(b: &mut Builder, op: &Source) -> Result<ValueId> {
    match b.dtype(op.input(0)?).kind() {
        Kind::Signed => shift(b, op, Binary::ShiftRightArithmetic),
        _ => shift(b, op, Binary::ShiftRightLogical),
    }
}

pub(crate) fn select(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [condition, yes, no] = op.operands()?;
    b.select(condition, yes, no)
}
