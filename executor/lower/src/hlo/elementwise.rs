//! Functions of single elements.

use opscope_ir::{DType, Kind, Scalar};
use opscope_runtime::Binary::{self, *};
use opscope_runtime::Unary::{self, *};
use opscope_runtime::{Builder, Comparison, Error, Result, ValueId};

use super::common_shape;
use super::quantized::{real_operands, stored_result};
use crate::nn::arithmetic::conjugate;
use crate::source::{Source, sizes_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("abs", One(|b, op| unary(b, op, Abs))),
    ("acos", One(|b, op| unary(b, op, Acos))),
    ("acosh", One(|b, op| unary(b, op, Acosh))),
    ("asin", One(|b, op| unary(b, op, Asin))),
    ("asinh", One(|b, op| unary(b, op, Asinh))),
    ("atanh", One(|b, op| unary(b, op, Atanh))),
    ("cbrt", One(|b, op| unary(b, op, Cbrt))),
    ("ceil", One(|b, op| unary(b, op, Ceil))),
    ("cosh", One(|b, op| unary(b, op, Cosh))),
    ("cosine", One(|b, op| unary(b, op, Cos))),
    ("count_leading_zeros", One(|b, op| unary(b, op, CountLeadingZeros))),
    ("erf", One(|b, op| unary(b, op, Erf))),
    ("exponential", One(|b, op| unary(b, op, Exp))),
    ("exponential_minus_one", One(|b, op| unary(b, op, Expm1))),
    ("floor", One(|b, op| unary(b, op, Floor))),
    ("imag", One(|b, op| unary(b, op, Imag))),
    ("is_finite", One(|b, op| unary(b, op, IsFinite))),
    ("log", One(|b, op| unary(b, op, Log))),
    ("log_plus_one", One(|b, op| unary(b, op, Log1p))),
    ("logistic", One(|b, op| unary(b, op, Logistic))),
    ("negate", One(|b, op| unary(b, op, Negate))),
    ("not", One(|b, op| unary(b, op, Not))),
    ("popcnt", One(|b, op| unary(b, op, PopulationCount))),
    ("real", One(|b, op| unary(b, op, Real))),
    ("round_nearest_afz", One(|b, op| unary(b, op, RoundAwayFromZero))),
    ("round_nearest_even", One(|b, op| unary(b, op, RoundNearestEven))),
    ("rsqrt", One(|b, op| unary(b, op, Rsqrt))),
    ("sign", One(|b, op| unary(b, op, Sign))),
    ("sine", One(|b, op| unary(b, op, Sin))),
    ("sinh", One(|b, op| unary(b, op, Sinh))),
    ("sqrt", One(|b, op| unary(b, op, Sqrt))),
    ("tan", One(|b, op| unary(b, op, Tan))),
    ("tanh", One(|b, op| unary(b, op, Tanh))),
    ("chlo.acos", One(|b, op| unary(b, op, Acos))),
    ("chlo.acosh", One(|b, op| unary(b, op, Acosh))),
    ("chlo.asin", One(|b, op| unary(b, op, Asin))),
    ("chlo.asinh", One(|b, op| unary(b, op, Asinh))),
    ("chlo.atan", One(|b, op| unary(b, op, Atan))),
    ("chlo.atanh", One(|b, op| unary(b, op, Atanh))),
    ("chlo.cosh", One(|b, op| unary(b, op, Cosh))),
    ("chlo.digamma", One(|b, op| unary(b, op, Digamma))),
    ("chlo.erf", One(|b, op| unary(b, op, Erf))),
    ("chlo.erf_inv", One(|b, op| unary(b, op, ErfInv))),
    ("chlo.erfc", One(|b, op| unary(b, op, Erfc))),
    ("chlo.lgamma", One(|b, op| unary(b, op, Lgamma))),
    ("chlo.sinh", One(|b, op| unary(b, op, Sinh))),
    ("chlo.tan", One(|b, op| unary(b, op, Tan))),
    ("add", One(|b, op| binary(b, op, Add))),
    ("and", One(|b, op| binary(b, op, And))),
    ("atan2", One(|b, op| binary(b, op, Atan2))),
    ("complex", One(|b, op| binary(b, op, Complex))),
    ("divide", One(|b, op| binary(b, op, Divide))),
    ("maximum", One(|b, op| binary(b, op, Maximum))),
    ("minimum", One(|b, op| binary(b, op, Minimum))),
    ("multiply", One(|b, op| binary(b, op, Multiply))),
    ("or", One(|b, op| binary(b, op, Or))),
    ("power", One(|b, op| binary(b, op, Power))),
    ("remainder", One(|b, op| binary(b, op, Remainder))),
    ("shift_left", One(|b, op| binary(b, op, ShiftLeft))),
    ("shift_right_arithmetic", One(|b, op| binary(b, op, ShiftRightArithmetic))),
    ("shift_right_logical", One(|b, op| binary(b, op, ShiftRightLogical))),
    ("subtract", One(|b, op| binary(b, op, Subtract))),
    ("xor", One(|b, op| binary(b, op, Xor))),
    ("chlo.next_after", One(|b, op| binary(b, op, NextAfter))),
    ("chlo.broadcast_add", One(|b, op| binary(b, op, Add))),
    ("chlo.broadcast_and", One(|b, op| binary(b, op, And))),
    ("chlo.broadcast_atan2", One(|b, op| binary(b, op, Atan2))),
    ("chlo.broadcast_complex", One(|b, op| binary(b, op, Complex))),
    ("chlo.broadcast_divide", One(|b, op| binary(b, op, Divide))),
    ("chlo.broadcast_maximum", One(|b, op| binary(b, op, Maximum))),
    ("chlo.broadcast_minimum", One(|b, op| binary(b, op, Minimum))),
    ("chlo.broadcast_multiply", One(|b, op| binary(b, op, Multiply))),
    ("chlo.broadcast_next_after", One(|b, op| binary(b, op, NextAfter))),
    ("chlo.broadcast_or", One(|b, op| binary(b, op, Or))),
    ("chlo.broadcast_power", One(|b, op| binary(b, op, Power))),
    ("chlo.broadcast_remainder", One(|b, op| binary(b, op, Remainder))),
    ("chlo.broadcast_shift_left", One(|b, op| binary(b, op, ShiftLeft))),
    ("chlo.broadcast_shift_right_arithmetic", One(|b, op| binary(b, op, ShiftRightArithmetic))),
    ("chlo.broadcast_shift_right_logical", One(|b, op| binary(b, op, ShiftRightLogical))),
    ("chlo.broadcast_subtract", One(|b, op| binary(b, op, Subtract))),
    ("chlo.broadcast_xor", One(|b, op| binary(b, op, Xor))),
    ("clamp", One(clamp)),
    ("compare", One(compare)),
    ("select", One(select)),
    ("chlo.broadcast_compare", One(compare)),
    ("chlo.broadcast_select", One(select)),
    ("chlo.conj", One(|b, op| conjugate(b, op.input(0)?))),
    ("chlo.is_inf", One(is_inf)),
    ("chlo.is_neg_inf", One(|b, op| equals(b, op.input(0)?, f64::NEG_INFINITY))),
    ("chlo.is_pos_inf", One(|b, op| equals(b, op.input(0)?, f64::INFINITY))),
    ("chlo.square", One(square)),
];

fn unary(b: &mut Builder, op: &Source, function: Unary) -> Result<ValueId> {
    let [operand] = real_operands(b, op)?;
    let result = b.unary(function, operand)?;
    stored_result(b, op, result)
}

fn binary(b: &mut Builder, op: &Source, function: Binary) -> Result<ValueId> {
    let [lhs, rhs] = pair(b, op)?;
    let result = b.binary(function, lhs, rhs)?;
    stored_result(b, op, result)
}

/// The two operands, in one shape. Only CHLO broadcasts, by default as NumPy does.
pub(super) fn pair(b: &mut Builder, op: &Source) -> Result<[ValueId; 2]> {
    let mut operands = real_operands(b, op)?;
    if op.op().dialect() != "chlo" {
        return common_shape(b, &operands).map(|_| operands);
    }
    let ranks = operands.map(|operand| b.rank(operand));
    if let Some(axes) = op.attributes.ints("broadcast_dimensions")
        && ranks[0] != ranks[1]
        && !axes.is_empty()
    {
        let (lower, axes) = (&mut operands[usize::from(ranks[1] < ranks[0])], sizes_of(&axes)?);
        let size = |axis| {
            axes.iter().zip(b.shape(*lower)).find(|(to, _)| **to == axis).map_or(1, |(_, n)| n)
        };
        let shape: Vec<_> = (0..ranks[0].max(ranks[1])).map(size).collect();
        *lower = b.broadcast_axes(*lower, &shape, &axes)?;
    }
    let operands = b.broadcast_together(&operands)?;
    Ok([operands[0], operands[1]])
}

fn clamp(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [min, operand, max] = real_operands(b, op)?;
    let raised = b.maximum(operand, min)?;
    let result = b.minimum(raised, max)?;
    stored_result(b, op, result)
}

fn select(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [predicate, on_true, on_false] = real_operands(b, op)?;
    let result = b.select(predicate, on_true, on_false)?;
    stored_result(b, op, result)
}

fn compare(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let how = match op.str("comparison_direction")? {
        "EQ" => Comparison::Equal,
        "NE" => Comparison::NotEqual,
        "LT" => Comparison::Less,
        "LE" => Comparison::LessOrEqual,
        "GT" => Comparison::Greater,
        "GE" => Comparison::GreaterOrEqual,
        other => return Err(Error::invalid(format!("{other:?} is not a comparison"))),
    };
    let [mut lhs, mut rhs] = pair(b, op)?;
    if op.attributes.str("compare_type") == Some("TOTALORDER") {
        (lhs, rhs) = (total_order(b, lhs)?, total_order(b, rhs)?);
    }
    b.compare(how, lhs, rhs)
}

/// Integers that compare as the floats do in IEEE 754's total order.
fn total_order(b: &mut Builder, operand: ValueId) -> Result<ValueId> {
    let (float, integer) = match b.dtype(operand) {
        DType::F64 => (DType::F64, DType::I64),
        half @ (DType::F16 | DType::BF16) => (half, DType::I16),
        other if other.kind() == Kind::Float => (DType::F32, DType::I32),
        _ => return Ok(operand),
    };
    let operand = b.convert(operand, float)?;
    let bits = b.bitcast(operand, integer)?;
    let signs = b.with_number(ShiftRightArithmetic, bits, i64::from(integer.bits() - 1))?;
    let magnitude_if_negative = b.with_number(ShiftRightLogical, signs, 1)?;
    b.binary(Xor, bits, magnitude_if_negative)
}

fn equals(b: &mut Builder, operand: ValueId, number: impl Into<Scalar>) -> Result<ValueId> {
    let number = b.like(operand, number);
    b.compare(Comparison::Equal, operand, number)
}

fn is_inf(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let magnitude = b.unary(Abs, op.input(0)?)?;
    equals(b, magnitude, f64::INFINITY)
}

/// The real part of a complex square is `(x - y)(x + y)`, which neither cancels nor overflows early.
fn square(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [operand] = op.operands()?;
    if !b.dtype(operand).is_complex() {
        return b.multiply(operand, operand);
    }
    let (x, y) = (b.unary(Real, operand)?, b.unary(Imag, operand)?);
    let (difference, sum) = (b.subtract(x, y)?, b.add(x, y)?);
    let (is_diagonal, is_antidiagonal) = (equals(b, difference, 0)?, equals(b, sum, 0)?);
    let (vanishes, zero) = (b.or(is_diagonal, is_antidiagonal)?, b.like(x, 0));
    let real = b.multiply(difference, sum)?;
    let real = b.select(vanishes, zero, real)?;
    let product = b.multiply(x, y)?;
    let imaginary = b.add(product, product)?;
    b.binary(Complex, real, imaginary)
}
