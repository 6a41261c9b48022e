//! MLIR's own dialects, as far as model exports use them.

mod arith;
mod shape;

use opscope_ir::{Attribute, Op, Tensor};
use opscope_runtime::{Error, Result};

use crate::dialect::FrontEnd;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Rule::General;
use crate::table::{Dialect, Family, Rule};
use crate::value::Value;

pub(crate) struct Builtin;

impl FrontEnd for Builtin {
    fn title(&self) -> &'static str {
        "MLIR's own dialects"
    }

    fn names(&self) -> &'static [&'static str] {
        &["builtin", "func", "arith", "shape", "tensor"]
    }

    fn families(&self) -> Vec<Family> {
        vec![OPS, arith::OPS, shape::OPS]
    }

    fn rule(&self, op: &Op) -> Option<Rule> {
        Dialect::Builtin.rule(&op.name)
    }
}

const OPS: Family = &[
    ("arith.constant", General(constant)),
    ("builtin.unrealized_conversion_cast", General(pass_on)),
    ("func.call", General(|lowerer, op| lowerer.call(op.symbol("callee")?, op.inputs.clone()))),
    ("func.call_indirect", General(call_indirect)),
    ("func.constant", General(|_, _| Ok(vec![Value::Token]))),
];

/// For an op whose results are its operands.
pub(crate) fn pass_on(_: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(op.inputs.clone())
}

/// For an op whose result is its attribute `value`: a tensor, or a bare number.
pub(crate) fn constant<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let tensor = match op.attribute("value")? {
        Attribute::Bool(value) => Tensor::scalar(op.result_dtype(0)?, *value),
        Attribute::Int(value, _) => Tensor::scalar(op.result_dtype(0)?, *value),
        Attribute::Float(value, dtype) => Tensor::scalar(*dtype, *value),
        _ => op.tensor("value")?.clone(),
    };
    Ok(vec![lowerer.constant(op, &tensor)])
}

fn call_indirect<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let producer = op.op().operands.first().and_then(|&callee| op.module[callee].producer);
    let callee = producer.and_then(|producer| op.module[producer].attributes.symbol("value"));
    let callee = callee.ok_or_else(|| Error::unsupported("a function that is chosen by data"))?;
    lowerer.call(callee, op.inputs.iter().skip(1).cloned().collect())
}
