//! Functions of two or more elements: arithmetic, comparison and selection.

use opscope_ir::{DType, Tensor};
use opscope_runtime::ops::routine;
use opscope_runtime::{Binary, Builder, Comparison, Result, Unary, ValueId, broadcast_shape};

use crate::algebra::{Term, formula};
use crate::common::elementwise::{binary, compare, right_shift, select, shift};
use crate::nn::arithmetic::{floor_div, floor_mod, power, select_rows, squared_difference, sum_of};
use crate::nn::special::{polygamma, zeta};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("AccumulateNV2", One(|b, op| sum_of(b, &op.tensors()?))),
    ("Add", One(add)),
    ("AddN", One(|b, op| sum_of(b, &op.tensors()?))),
    ("AddV2", One(add)),
    ("ApproximateEqual", One(approximate_equal)),
    ("Atan2", One(|b, op| binary(b, op, Binary::Atan2))),
    ("BitwiseAnd", One(|b, op| binary(b, op, Binary::And))),
    ("BitwiseOr", One(|b, op| binary(b, op, Binary::Or))),
    ("BitwiseXor", One(|b, op| binary(b, op, Binary::Xor))),
    ("ClipByValue", One(|b, op| formula(b, op.operands()?, |[x, low, high]| x.min(high).max(low)))),
    ("Complex", One(|b, op| binary(b, op, Binary::Complex))),
    ("Div", One(|b, op| binary(b, op, Binary::Divide))),
    (
        "DivNoNan",
        One(|b, op| formula(b, op.operands()?, |[x, y]| y.equals(0.0).select(0.0, x / y))),
    ),
    ("Equal", One(|b, op| equality(b, op, Comparison::Equal))),
    ("FloorDiv", One(|b, op| floor_div(b, op.operands()?))),
    ("FloorMod", One(|b, op| floor_mod(b, op.operands()?))),
    ("Greater", One(|b, op| compare(b, op, Comparison::Greater))),
    ("GreaterEqual", One(|b, op| compare(b, op, Comparison::GreaterOrEqual))),
    ("LeftShift", One(|b, op| shift(b, op, Binary::ShiftLeft))),
    ("Less", One(|b, op| compare(b, op, Comparison::Less))),
    ("LessEqual", One(|b, op| compare(b, op, Comparison::LessOrEqual))),
    ("LogicalAnd", One(|b, op| binary(b, op, Binary::And))),
    ("LogicalOr", One(|b, op| binary(b, op, Binary::Or))),
    ("Maximum", One(|b, op| binary(b, op, Binary::Maximum))),
    ("Minimum", One(|b, op| binary(b, op, Binary::Minimum))),
    ("Mod", One(|b, op| binary(b, op, Binary::Remainder))),
    ("Mul", One(|b, op| binary(b, op, Binary::Multiply))),
    (
        "MulNoNan",
        One(|b, op| formula(b, op.operands()?, |[x, y]| y.equals(0.0).select(0.0, x * y))),
    ),
    ("NextAfter", One(|b, op| binary(b, op, Binary::NextAfter))),
    ("NotEqual", One(|b, op| equality(b, op, Comparison::NotEqual))),
    ("Polygamma", One(|b, op| broadcast_pair(b, op).and_then(|pair| polygamma(b, pair)))),
    ("Pow", One(|b, op| power(b, op.operands()?))),
    ("RealDiv", One(|b, op| binary(b, op, Binary::Divide))),
    ("RightShift", One(right_shift)),
    ("Select", One(|b, op| select_rows(b, op.operands()?))),
    ("SelectV2", One(select)),
    ("SquaredDifference", One(|b, op| squared_difference(b, op.operands()?))),
    ("Sub", One(|b, op| binary(b, op, Binary::Subtract))),
    ("TruncateDiv", One(truncate_div)),
    ("TruncateMod", One(|b, op| binary(b, op, Binary::Remainder))),
    ("Xdivy", One(|b, op| unless_zero(b, op, |x, y| x / y))),
    ("Xlog1py", One(|b, op| unless_zero(b, op, |x, y| x * y.unary(Unary::Log1p)))),
    ("Xlogy", One(|b, op| unless_zero(b, op, |x, y| x * y.log()))),
    ("Zeta", One(|b, op| broadcast_pair(b, op).and_then(|pair| zeta(b, pair)))),
];

fn equality(b: &mut Builder, op: &Source, how: Comparison) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    let is_lenient = op.attributes.bool("incompatible_shape_error") == Some(false);
    if is_lenient && broadcast_shape(&b.shape(x), &b.shape(y)).is_err() {
        return Ok(b.scalar(DType::Bool, how == Comparison::NotEqual));
    }
    b.compare(how, x, y)
}

fn approximate_equal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let tolerance = op.attributes.float("tolerance").unwrap_or(1e-5);
    formula(b, op.operands()?, |[x, y]| (x - y).abs().below(tolerance))
}

/// Strings are joined.
fn add(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    if [b.dtype(x), b.dtype(y)] != [DType::String; 2] {
        return b.add(x, y);
    }
    let join = routine(|both| {
        let joined = both[0].strings().zip(both[1].strings()).map(|(x, y)| [&x[..], y].concat());
        Ok(vec![Tensor::from_strings(both[0].shape(), joined)?])
    });
    let both = b.broadcast_together(&[x, y])?;
    let ty = b.ty(both[0]);
    Ok(b.routine(join, &both, vec![ty.into()])[0])
}

fn truncate_div(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let quotient = binary(b, op, Binary::Divide)?;
    if !b.dtype(quotient).is_float() {
        return Ok(quotient);
    }
    formula(b, [quotient], |[x]| x.below(0.0).select(x.unary(Unary::Ceil), x.floor()))
}

/// Zero where the first operand is, whatever `rule` gives there.
fn unless_zero(
    b: &mut Builder,
    op: &Source,
    rule: for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Result<ValueId> {
    formula(b, op.operands()?, |[x, y]| x.equals(0.0).select(0.0, rule(x, y)))
}

fn broadcast_pair(b: &mut Builder, op: &Source) -> Result<[ValueId; 2]> {
    let both = b.broadcast_together(&op.operands::<2>()?)?;
    Ok([both[0], both[1]])
}
