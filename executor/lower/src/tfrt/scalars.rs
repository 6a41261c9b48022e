//! TFRT's arithmetic on single numbers, which are tensors of rank 0 here.

use opscope_ir::{Attribute, Tensor};
use opscope_runtime::{Binary, Builder, Comparison, Error, Result, ValueId};

use crate::common::elementwise::{binary, compare};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("tfrt.constant.i1", One(constant)),
    ("tfrt.constant.i32", One(constant)),
    ("tfrt.constant.i64", One(constant)),
    ("tfrt.constant.f32", One(constant)),
    ("tfrt.constant.f64", One(constant)),
    ("tfrt.add.i32", One(|b, op| binary(b, op, Binary::Add))),
    ("tfrt.add.i64", One(|b, op| binary(b, op, Binary::Add))),
    ("tfrt.add.f32", One(|b, op| binary(b, op, Binary::Add))),
    ("tfrt.add.f64", One(|b, op| binary(b, op, Binary::Add))),
    ("tfrt.minus.i32", One(|b, op| binary(b, op, Binary::Subtract))),
    ("tfrt.minus.i64", One(|b, op| binary(b, op, Binary::Subtract))),
    ("tfrt.mul.i32", One(|b, op| binary(b, op, Binary::Multiply))),
    ("tfrt.mul.i64", One(|b, op| binary(b, op, Binary::Multiply))),
    ("tfrt.div.i32", Many(divide)),
    ("tfrt.div.i64", Many(divide)),
    ("tfrt.equal.i32", One(|b, op| compare(b, op, Comparison::Equal))),
    ("tfrt.equal.i64", One(|b, op| compare(b, op, Comparison::Equal))),
    ("tfrt.lessequal.i32", One(|b, op| compare(b, op, Comparison::LessOrEqual))),
    ("tfrt.lessequal.i64", One(|b, op| compare(b, op, Comparison::LessOrEqual))),
    ("tfrt_test.get_string", One(constant)),
];

fn constant(b: &mut Builder, op: &Source) -> Result<ValueId> {
    Ok(match op.attribute("value")? {
        Attribute::String(text) => b.constant(Tensor::from_strings([], [text.clone()])?),
        Attribute::Float(value, dtype) => b.scalar(*dtype, *value),
        other => {
            let value =
                other.as_int().ok_or_else(|| Error::invalid("the value is not a number"))?;
            b.scalar(op.result_dtype(0)?, value)
        }
    })
}

/// The quotient and the remainder.
fn divide(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    Ok(vec![binary(b, op, Binary::Divide)?, binary(b, op, Binary::Remainder)?])
}
