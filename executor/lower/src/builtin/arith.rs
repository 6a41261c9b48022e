//! The `arith` dialect, whose integers are signed or unsigned as each op says.

use opscope_ir::{DType, Kind};
use opscope_runtime::Binary::{self, *};
use opscope_runtime::Comparison::{self, *};
use opscope_runtime::{Builder, Error, Result, Unary, ValueId};

use crate::common::elementwise::binary;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("arith.addf", One(|b, op| binary(b, op, Add))),
    ("arith.addi", One(|b, op| binary(b, op, Add))),
    ("arith.andi", One(|b, op| binary(b, op, And))),
    ("arith.bitcast", One(|b, op| b.bitcast(op.input(0)?, op.result_dtype(0)?))),
    ("arith.cmpf", One(cmpf)),
    ("arith.cmpi", One(cmpi)),
    ("arith.divf", One(|b, op| binary(b, op, Divide))),
    ("arith.divsi", One(|b, op| binary(b, op, Divide))),
    ("arith.divui", One(|b, op| unsigned_binary(b, op, Divide))),
    ("arith.extf", One(|b, op| b.convert(op.input(0)?, op.result_dtype(0)?))),
    ("arith.extsi", One(signed_cast)),
    ("arith.extui", One(unsigned_cast)),
    ("arith.fptosi", One(|b, op| b.convert(op.input(0)?, op.result_dtype(0)?))),
    ("arith.index_cast", One(signed_cast)),
    ("arith.index_castui", One(unsigned_cast)),
    ("arith.maximumf", One(|b, op| binary(b, op, Maximum))),
    ("arith.maxsi", One(|b, op| binary(b, op, Maximum))),
    ("arith.maxui", One(|b, op| unsigned_binary(b, op, Maximum))),
    ("arith.minimumf", One(|b, op| binary(b, op, Minimum))),
    ("arith.minsi", One(|b, op| binary(b, op, Minimum))),
    ("arith.minui", One(|b, op| unsigned_binary(b, op, Minimum))),
    ("arith.mulf", One(|b, op| binary(b, op, Multiply))),
    ("arith.muli", One(|b, op| binary(b, op, Multiply))),
    ("arith.negf", One(|b, op| b.unary(Unary::Negate, op.input(0)?))),
    ("arith.ori", One(|b, op| binary(b, op, Or))),
    ("arith.remf", One(|b, op| binary(b, op, Remainder))),
    ("arith.remsi", One(|b, op| binary(b, op, Remainder))),
    ("arith.remui", One(|b, op| unsigned_binary(b, op, Remainder))),
    ("arith.select", One(|b, op| b.select(op.input(0)?, op.input(1)?, op.input(2)?))),
    ("arith.shli", One(|b, op| binary(b, op, ShiftLeft))),
    ("arith.shrsi", One(|b, op| binary(b, op, ShiftRightArithmetic))),
    ("arith.shrui", One(|b, op| binary(b, op, ShiftRightLogical))),
    ("arith.sitofp", One(signed_cast)),
    ("arith.subf", One(|b, op| binary(b, op, Subtract))),
    ("arith.subi", One(|b, op| binary(b, op, Subtract))),
    ("arith.truncf", One(|b, op| b.convert(op.input(0)?, op.result_dtype(0)?))),
    ("arith.trunci", One(signed_cast)),
    ("arith.uitofp", One(unsigned_cast)),
    ("arith.xori", One(|b, op| binary(b, op, Xor))),
];

fn unsigned(b: &mut Builder, operand: ValueId) -> Result<ValueId> {
    let bits = b.dtype(operand).bits();
    let dtype =
        DType::ALL.iter().find(|dtype| (dtype.kind(), dtype.bits()) == (Kind::Unsigned, bits));
    dtype.map_or(Ok(operand), |&dtype| b.convert(operand, dtype))
}

fn unsigned_binary(b: &mut Builder, op: &Source, function: Binary) -> Result<ValueId> {
    let [left, right] = op.operands()?;
    let (dtype, left, right) = (b.dtype(left), unsigned(b, left)?, unsigned(b, right)?);
    let result = b.binary(function, left, right)?;
    b.convert(result, dtype)
}

/// An `i1` is an integer here: as a signed one it is 0 or -1, and as a result it is the lowest bit.
fn signed_cast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([mut operand], to) = (op.operands()?, op.result_dtype(0)?);
    if b.dtype(operand) == DType::Bool {
        operand = b.convert(operand, DType::I8)?;
        operand = b.unary(Unary::Negate, operand)?;
    }
    if to == DType::Bool {
        operand = b.with_number(And, operand, 1)?;
    }
    b.convert(operand, to)
}

fn unsigned_cast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operand = unsigned(b, op.input(0)?)?;
    b.convert(operand, op.result_dtype(0)?)
}

fn predicate(op: &Source, comparisons: &[Comparison], index: usize) -> Result<Comparison> {
    let unknown = || Error::invalid(format!("{} has no such predicate", op.op().name));
    comparisons.get(index).copied().ok_or_else(unknown)
}

fn cmpi(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([left, right], number) = (op.operands()?, op.size("predicate")?);
    let signed = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual];
    if number < signed.len() {
        return b.compare(signed[number], left, right);
    }
    let (left, right) = (unsigned(b, left)?, unsigned(b, right)?);
    b.compare(predicate(op, &signed[2..], number - signed.len())?, left, right)
}

/// The predicates are false, six ordered ones, `ord`, the same six unordered, `uno` and true.
fn cmpf(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([left, right], number) = (op.operands()?, op.size("predicate")?);
    let comparisons = [Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual];
    let numbers = [b.compare(Equal, left, left)?, b.compare(Equal, right, right)?];
    let ordered = b.and(numbers[0], numbers[1])?;
    let unordered = b.unary(Unary::Not, ordered)?;
    match number {
        0 | 15 => Ok(b.splat(b.ty(ordered), number == 15)),
        7 => Ok(ordered),
        14 => Ok(unordered),
        1..7 => {
            b.compare(comparisons[number - 1], left, right).and_then(|holds| b.and(holds, ordered))
        }
        _ => b
            .compare(predicate(op, &comparisons, number - 8)?, left, right)
            .and_then(|holds| b.or(holds, unordered)),
    }
}
