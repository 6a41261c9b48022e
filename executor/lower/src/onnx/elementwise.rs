//! Arithmetic, logic, comparisons and casts.

use opscope_ir::{DType, Kind};
use opscope_runtime::{Binary, Builder, Comparison, Error, Result, Unary, ValueId, ensure};

use super::Node;
use super::node::unknown;
use crate::algebra::formula;
use crate::nn::arithmetic::{floor_mod, power, sum_of};
use crate::nn::quantization::saturated;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

macro_rules! unary {
    ($function:ident) => {
        One(|b, op| b.unary(Unary::$function, op.input(0)?))
    };
}

macro_rules! binary {
    ($function:ident) => {
        One(|b, op| b.binary(Binary::$function, op.input(0)?, op.input(1)?))
    };
}

macro_rules! comparison {
    ($how:ident) => {
        One(|b, op| b.compare(Comparison::$how, op.input(0)?, op.input(1)?))
    };
}

// Before version 7, operands did not broadcast as in NumPy.
pub(super) const OPS: Family = &[
    ("Abs", unary!(Abs)),
    ("Acos", unary!(Acos)),
    ("Acosh", unary!(Acosh)),
    ("Add-7", binary!(Add)),
    ("And-7", binary!(And)),
    ("Asin", unary!(Asin)),
    ("Asinh", unary!(Asinh)),
    ("Atan", unary!(Atan)),
    ("Atanh", unary!(Atanh)),
    ("BitCast", One(bit_cast)),
    ("BitShift", One(bit_shift)),
    ("BitwiseAnd", binary!(And)),
    ("BitwiseNot", unary!(Not)),
    ("BitwiseOr", binary!(Or)),
    ("BitwiseXor", binary!(Xor)),
    ("Cast", One(|b, op| cast(b, op, target(op)?))),
    ("CastLike", One(|b, op| cast(b, op, b.dtype(op.input(1)?)))),
    ("Ceil", unary!(Ceil)),
    ("Cos", unary!(Cos)),
    ("Cosh", unary!(Cosh)),
    ("Div-7", binary!(Divide)),
    ("Equal-7", comparison!(Equal)),
    ("Erf", unary!(Erf)),
    ("Exp", unary!(Exp)),
    ("Expm1", unary!(Expm1)),
    ("Floor", unary!(Floor)),
    ("Greater-7", comparison!(Greater)),
    ("GreaterOrEqual", comparison!(GreaterOrEqual)),
    ("IsInf", One(is_infinite)),
    ("IsNaN", One(|b, op| b.compare(Comparison::NotEqual, op.input(0)?, op.input(0)?))),
    ("Less-7", comparison!(Less)),
    ("LessOrEqual", comparison!(LessOrEqual)),
    ("Log", unary!(Log)),
    ("Log1p", unary!(Log1p)),
    ("Max", One(|b, op| folded(b, op, Binary::Maximum))),
    ("Mean", One(mean)),
    ("Min", One(|b, op| folded(b, op, Binary::Minimum))),
    ("Mod", One(modulo)),
    ("Mul-7", binary!(Multiply)),
    ("Neg", unary!(Negate)),
    ("Not", unary!(Not)),
    ("Or-7", binary!(Or)),
    ("Pow-7", One(raise)),
    ("Reciprocal", One(|b, op| formula(b, op.operands()?, |[x]| 1.0 / x))),
    ("Round", unary!(RoundNearestEven)),
    ("Sign", unary!(Sign)),
    ("Sin", unary!(Sin)),
    ("Sinh", unary!(Sinh)),
    ("Sqrt", unary!(Sqrt)),
    ("Sub-7", binary!(Subtract)),
    ("Sum", One(|b, op| sum_of(b, &op.tensors()?))),
    ("Tan", unary!(Tan)),
    ("Where", One(|b, op| b.select(op.input(0)?, op.input(1)?, op.input(2)?))),
    ("Xor-7", binary!(Xor)),
];

fn folded(b: &mut Builder, op: &Source, function: Binary) -> Result<ValueId> {
    let first = op.input(0)?;
    op.tensors()?[1..].iter().try_fold(first, |all, &next| b.binary(function, all, next))
}

fn mean(b: &mut Builder, op: &Source) -> Result<ValueId> {
    b.widened(&op.tensors()?, |b, terms| {
        let sum = sum_of(b, terms)?;
        b.with_number(Binary::Divide, sum, terms.len() as f64)
    })
}

fn modulo(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    if op.flag("fmod") { b.binary(Binary::Remainder, x, y) } else { floor_mod(b, [x, y]) }
}

/// The exponent may have any type. The result has that of the base.
fn raise(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, mut y] = op.operands()?;
    if b.ty(y).count() == 1 && b.rank(y) <= b.rank(x) {
        y = b.reshape(y, &[])?;
    }
    let dtype = b.dtype(x);
    let common = if dtype.is_integer() && b.dtype(y).is_float() { DType::F64 } else { dtype };
    let operands = [b.convert(x, common)?, b.convert(y, common)?];
    let raised = power(b, operands)?;
    b.convert(raised, dtype)
}

fn bit_shift(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    let function = match (op.str("direction")?, b.dtype(x).kind()) {
        ("LEFT", _) => Binary::ShiftLeft,
        ("RIGHT", Kind::Signed) => Binary::ShiftRightArithmetic,
        ("RIGHT", _) => Binary::ShiftRightLogical,
        (other, _) => return Err(unknown("direction", other)),
    };
    b.binary(function, x, y)
}

fn is_infinite(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let signs = ["detect_negative", "detect_positive"].map(|name| op.int_or(name, 1) != 0);
    formula(b, op.operands()?, |[x]| match signs {
        [true, true] => x.abs().equals(f64::INFINITY),
        [true, false] => x.equals(f64::NEG_INFINITY),
        [false, true] => x.equals(f64::INFINITY),
        [false, false] => x.above(f64::INFINITY),
    })
}

fn target(op: &Source) -> Result<DType> {
    op.dtype("to")?.ok_or_else(|| Error::invalid("the attribute to is missing"))
}

fn bit_cast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, to) = (op.input(0)?, target(op)?);
    ensure!(b.dtype(x).size() == to.size(), "{} and {to} differ in width", b.dtype(x));
    b.bitcast(x, to)
}

fn cast(b: &mut Builder, op: &Source, to: DType) -> Result<ValueId> {
    let mut x = op.input(0)?;
    if b.dtype(x) == to {
        return Ok(x);
    }
    if [b.dtype(x), to].contains(&DType::String) {
        return Ok(super::strings::cast(b, x, to));
    }
    if to == DType::F8E8M0FNU {
        x = power_of_two(b, x, op.str_or("round_mode", "up"))?;
    }
    match to.is_float() && to.bits() <= 8 && op.int_or("saturate", 1) != 0 {
        true => saturated(b, x, to),
        false => b.convert(x, to),
    }
}

/// Rounds a magnitude by adding to its fraction's bits and then clearing them.
fn power_of_two(b: &mut Builder, x: ValueId, mode: &str) -> Result<ValueId> {
    const FRACTION: u32 = (1 << 23) - 1;
    let added = match mode {
        "down" => 0,
        "nearest" => FRACTION / 2 + 1,
        "up" => FRACTION,
        other => return Err(unknown("round_mode", other)),
    };
    let x = b.convert(x, DType::F32)?;
    formula(b, [x], |[x]| {
        let bits = x.abs().then(&|b, x| b.bitcast(x, DType::U32));
        let rounded = (bits + f64::from(added)) & f64::from(!FRACTION);
        x.differs(x).select(x, rounded.then(&|b, bits| b.bitcast(bits, DType::F32)))
    })
}
