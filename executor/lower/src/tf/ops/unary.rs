//! Functions of one element, their gradients, and conversions.

use opscope_ir::DType;
use opscope_runtime::{Binary, Builder, Result, Unary, ValueId};

use super::arguments::required_dtype;
use crate::algebra::{Term, formula};
use crate::common::elementwise::{rounding, unary};
use crate::nn::activation::Activation;
use crate::nn::arithmetic::conjugate;
use crate::nn::special::{bessel_i1e, normal_quantile, of_floats};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Abs", One(|b, op| unary(b, op, Unary::Abs))),
    ("Acos", One(|b, op| unary(b, op, Unary::Acos))),
    ("Acosh", One(|b, op| unary(b, op, Unary::Acosh))),
    ("Angle", One(angle)),
    ("Asin", One(|b, op| unary(b, op, Unary::Asin))),
    ("Asinh", One(|b, op| unary(b, op, Unary::Asinh))),
    ("Atan", One(|b, op| unary(b, op, Unary::Atan))),
    ("Atanh", One(|b, op| unary(b, op, Unary::Atanh))),
    ("BesselI1e", One(|b, op| of_floats(b, &op.operands::<1>()?, |x| bessel_i1e(x[0])))),
    ("Bitcast", One(|b, op| b.bitcast(op.input(0)?, required_dtype(op, "type")?))),
    ("Cast", One(cast)),
    ("Ceil", One(|b, op| rounding(b, op, Unary::Ceil))),
    ("ComplexAbs", One(|b, op| unary(b, op, Unary::Abs))),
    ("Conj", One(|b, op| conjugate(b, op.input(0)?))),
    ("Cos", One(|b, op| unary(b, op, Unary::Cos))),
    ("Cosh", One(|b, op| unary(b, op, Unary::Cosh))),
    ("Digamma", One(|b, op| unary(b, op, Unary::Digamma))),
    ("Erf", One(|b, op| unary(b, op, Unary::Erf))),
    ("Erfc", One(|b, op| unary(b, op, Unary::Erfc))),
    ("Erfinv", One(|b, op| unary(b, op, Unary::ErfInv))),
    ("Exp", One(|b, op| unary(b, op, Unary::Exp))),
    ("Expm1", One(|b, op| unary(b, op, Unary::Expm1))),
    ("Floor", One(|b, op| rounding(b, op, Unary::Floor))),
    ("Imag", One(|b, op| unary(b, op, Unary::Imag))),
    ("Inv", One(reciprocal)),
    ("InvGrad", One(reciprocal_grad)),
    ("Invert", One(|b, op| unary(b, op, Unary::Not))),
    ("IsFinite", One(|b, op| unary(b, op, Unary::IsFinite))),
    ("IsInf", One(|b, op| formula(b, op.operands()?, |[x]| x.abs().equals(f64::INFINITY)))),
    ("IsNan", One(|b, op| formula(b, op.operands()?, |[x]| x.differs(x)))),
    ("Lgamma", One(|b, op| unary(b, op, Unary::Lgamma))),
    ("Log", One(|b, op| unary(b, op, Unary::Log))),
    ("Log1p", One(|b, op| unary(b, op, Unary::Log1p))),
    ("LogicalNot", One(|b, op| unary(b, op, Unary::Not))),
    ("Ndtri", One(|b, op| normal_quantile(b, op.input(0)?))),
    ("Neg", One(|b, op| unary(b, op, Unary::Negate))),
    ("PopulationCount", One(population_count)),
    ("Real", One(|b, op| unary(b, op, Unary::Real))),
    ("Reciprocal", One(reciprocal)),
    ("ReciprocalGrad", One(reciprocal_grad)),
    ("Rint", One(|b, op| rounding(b, op, Unary::RoundNearestEven))),
    ("Round", One(|b, op| rounding(b, op, Unary::RoundNearestEven))),
    ("Rsqrt", One(|b, op| unary(b, op, Unary::Rsqrt))),
    ("RsqrtGrad", One(|b, op| gradient(b, op, |y, dy| scaled(dy, y * y.square() * -0.5)))),
    ("Sigmoid", One(|b, op| Activation::Sigmoid.lower(b, op.input(0)?))),
    ("SigmoidGrad", One(|b, op| gradient(b, op, |y, dy| dy * y * (1.0 - y)))),
    ("Sign", One(|b, op| unary(b, op, Unary::Sign))),
    ("Sin", One(|b, op| unary(b, op, Unary::Sin))),
    ("Sinh", One(|b, op| unary(b, op, Unary::Sinh))),
    ("Sqrt", One(|b, op| unary(b, op, Unary::Sqrt))),
    ("SqrtGrad", One(|b, op| gradient(b, op, |y, dy| scaled(dy, 0.5 / y)))),
    ("Square", One(|b, op| formula(b, op.operands()?, |[x]| x.square()))),
    ("Tan", One(|b, op| unary(b, op, Unary::Tan))),
    ("Tanh", One(|b, op| Activation::Tanh.lower(b, op.input(0)?))),
    ("TanhGrad", One(|b, op| gradient(b, op, |y, dy| dy * (1.0 - y.square())))),
];

/// A gradient from a function's output and the gradient of that output.
fn gradient(
    b: &mut Builder,
    op: &Source,
    rule: for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Result<ValueId> {
    let [y, dy] = op.operands()?;
    let y = conjugate(b, y)?;
    formula(b, [y, dy], |[y, dy]| rule(y, dy))
}

fn reciprocal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    formula(b, op.operands()?, |[x]| 1.0 / x)
}

fn reciprocal_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    gradient(b, op, |y, dy| scaled(dy, -y.square()))
}

fn angle(b: &mut Builder, op: &Source) -> Result<ValueId> {
    formula(b, op.operands()?, |[z]| {
        z.unary(Unary::Imag).binary(Binary::Atan2, z.unary(Unary::Real).into())
    })
}

fn population_count(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let count = unary(b, op, Unary::PopulationCount)?;
    b.convert(count, DType::U8)
}

fn cast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([mut x], to) = (op.operands()?, required_dtype(op, "DstT")?);
    let from = b.dtype(x);
    if op.flag("Truncate")
        && let (Some(had), Some(kept)) = (fraction_bits(from), fraction_bits(to))
        && kept < had
        && from.bits() >= 32
    {
        let bits = b.bitcast(x, if from == DType::F64 { DType::I64 } else { DType::I32 })?;
        let bits = b.with_number(Binary::And, bits, -1i64 << (had - kept))?;
        x = b.bitcast(bits, from)?;
    }
    b.convert(x, to)
}

fn fraction_bits(dtype: DType) -> Option<u32> {
    match dtype {
        DType::BF16 => Some(7),
        DType::F16 => Some(10),
        DType::F32 => Some(23),
        DType::F64 => Some(52),
        _ => None,
    }
}

/// A gradient of zero stays zero, even where the slope is infinite.
fn scaled<'a>(gradient: Term<'a>, slope: Term<'a>) -> Term<'a> {
    gradient.equals(0.0).select(0.0, gradient * slope)
}
