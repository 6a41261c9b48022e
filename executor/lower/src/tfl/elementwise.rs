//! Functions of single elements.

use opscope_runtime::Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
use opscope_runtime::{Binary, Builder, Result, Unary, ValueId};

use super::quantized::real_ops;
use crate::algebra::formula;
use crate::common::elementwise::{binary, compare, right_shift, rounding, select, unary};
use crate::nn::arithmetic::{floor_div, floor_mod, power, select_rows, squared_difference, sum_of};
use crate::nn::fake_quantization::FakeQuantization;
use crate::nn::order::bucketize;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const ON_REALS: Family = real_ops! {
    "abs" => |b, op| unary(b, op, Unary::Abs),
    "add" => |b, op| binary(b, op, Binary::Add),
    "add_n" => |b, op| sum_of(b, &op.tensors()?),
    "atan2" => |b, op| binary(b, op, Binary::Atan2),
    "ceil" => |b, op| rounding(b, op, Unary::Ceil),
    "cos" => |b, op| unary(b, op, Unary::Cos),
    "div" => |b, op| binary(b, op, Binary::Divide),
    "equal" => |b, op| compare(b, op, Equal),
    "exp" => |b, op| unary(b, op, Unary::Exp),
    "fake_quant" => fake_quant,
    "floor" => |b, op| rounding(b, op, Unary::Floor),
    "floor_div" => |b, op| floor_div(b, op.operands()?),
    "floor_mod" => |b, op| floor_mod(b, op.operands()?),
    "greater" => |b, op| compare(b, op, Greater),
    "greater_equal" => |b, op| compare(b, op, GreaterOrEqual),
    "less" => |b, op| compare(b, op, Less),
    "less_equal" => |b, op| compare(b, op, LessOrEqual),
    "log" => |b, op| unary(b, op, Unary::Log),
    "maximum" => |b, op| binary(b, op, Binary::Maximum),
    "minimum" => |b, op| binary(b, op, Binary::Minimum),
    "mul" => |b, op| binary(b, op, Binary::Multiply),
    "neg" => |b, op| unary(b, op, Unary::Negate),
    "not_equal" => |b, op| compare(b, op, NotEqual),
    "pow" => |b, op| power(b, op.operands()?),
    "round" => |b, op| rounding(b, op, Unary::RoundNearestEven),
    "rsqrt" => |b, op| unary(b, op, Unary::Rsqrt),
    "sign" => |b, op| unary(b, op, Unary::Sign),
    "sin" => |b, op| unary(b, op, Unary::Sin),
    "sqrt" => |b, op| unary(b, op, Unary::Sqrt),
    "square" => |b, op| formula(b, op.operands()?, |[x]| x.square()),
    "squared_difference" => |b, op| squared_difference(b, op.operands()?),
    "sub" => |b, op| binary(b, op, Binary::Subtract),
};

/// These only move stored values, or are never quantized.
pub(super) const OPS: Family = &[
    ("bitcast", One(|b, op| b.bitcast(op.input(0)?, op.result_dtype(0)?))),
    ("bitwise_xor", One(|b, op| binary(b, op, Binary::Xor))),
    ("bucketize", One(|b, op| bucketize(b, op.input(0)?, op.floats("boundaries")?))),
    ("cast", One(|b, op| b.convert(op.input(0)?, op.result_dtype(0)?))),
    ("complex_abs", One(|b, op| unary(b, op, Unary::Abs))),
    ("imag", One(|b, op| unary(b, op, Unary::Imag))),
    ("logical_and", One(|b, op| binary(b, op, Binary::And))),
    ("logical_not", One(|b, op| unary(b, op, Unary::Not))),
    ("logical_or", One(|b, op| binary(b, op, Binary::Or))),
    ("real", One(|b, op| unary(b, op, Unary::Real))),
    ("right_shift", One(right_shift)),
    ("select", One(|b, op| select_rows(b, op.operands()?))),
    ("select_v2", One(select)),
];

fn fake_quant(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let operands = [x, b.like(x, op.float("min")?), b.like(x, op.float("max")?)];
    FakeQuantization { bits: op.int("num_bits")?, is_narrow: op.flag("narrow_range") }
        .apply(b, operands)
}
