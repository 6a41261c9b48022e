//! `executeop` in all its forms: the TensorFlow op inside is lowered by its usual rule.

use opscope_ir::{Attribute, DType, Tensor, TensorType, Type};
use opscope_runtime::{Error, Result, ensure};

use super::State;
use super::tokens;
use super::unwrap::{is_tensor, wrapped};
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Rule::{General, One};
use crate::table::{Dialect, Family, Rule};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("tfrt_fallback_async.executeop", General(execute)),
    ("tfrt_fallback_async.executeop.seq", General(execute)),
    ("tfrt_fallback_async.executeop.allocator", General(execute)),
    ("tfrt_fallback_async.executeop.seq.allocator", General(execute)),
    ("tfrt_fallback_async.createop", General(tokens)),
    ("tfrt_fallback_async.get_test_allocator", General(tokens)),
    ("corert.executeop", General(execute)),
    ("corert.executeop.seq", General(execute)),
    ("corert.get_op_handler", General(tokens)),
    ("corert.register_op_handler", General(tokens)),
    ("corert.create_cpu_op_handler", General(tokens)),
    ("corert.create_cpu_op_handler_with_ordinal", General(tokens)),
    ("corert.create_null_op_handler", General(tokens)),
    ("corert.create_kernel_fallback_op_handler", General(tokens)),
    ("corert.create_runtime_fallback_op_handler", General(tokens)),
    ("corert.add_kernel_fallback_implicit_conversions", General(tokens)),
];

/// The op inside `op`, with the operands that are tensors.
pub(super) fn inner<'m>(lowerer: &Lowerer<'m>, op: &Source<'m>) -> Result<Source<'m>> {
    let id = wrapped(op.op()).ok_or_else(|| Error::invalid("it names no op"))?;
    let tensors = op.inputs.iter().filter(|&input| *input != Value::Token);
    let mut inner = lowerer.source(id, tensors.cloned().collect());
    inner.input_types = vec![Type::Unknown; inner.inputs.len()];
    Ok(inner)
}

/// The results of `op`, given those of the op inside it.
pub(super) fn with_chain(op: &Source, tensors: Vec<Value>) -> Vec<Value> {
    let chains = op.result_types.iter().take_while(|ty| !is_tensor(ty));
    chains.map(|_| Value::Token).chain(tensors).take(op.result_types.len()).collect()
}

fn execute<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let (inner, origin) = (inner(lowerer, op)?, lowerer.b.origin());
    lowerer.b.origin_mut(origin).op = inner.op().name.clone();
    let rule = wrapped_rule(&inner.op().name);
    let rule = rule.ok_or_else(|| Error::unsupported("this op is not supported"))?;
    let results = lowerer.apply(rule, &inner)?;
    for (result, declared) in results.iter().zip(&inner.result_types) {
        if let (Value::Tensor(tensor), Type::QuantizedStorage(_)) = (result, declared.element()) {
            lowerer.state::<State>().quantized.insert(*tensor);
        }
    }
    Ok(with_chain(op, results))
}

/// The rule for the op that an `executeop` names.
pub(super) fn wrapped_rule(name: &str) -> Option<Rule> {
    match name.split_once('.')? {
        ("tf", name) => Dialect::TensorFlow.rule(name),
        ("tfrt_test", name) => test_op(name),
        _ => None,
    }
}

/// The ops on tensor handles that TFRT's own programs use.
fn test_op(name: &str) -> Option<Rule> {
    Some(match name {
        "add" => One(|b, op| op.operands().and_then(|[left, right]| b.add(left, right))),
        "identity" => One(|_, op| op.input(0)),
        "create_dense_tensor" => One(|b, op| Ok(b.constant(listed_tensor(op, "values", None)?))),
        "create_from_scalar" => One(|b, op| Ok(b.constant(listed_tensor(op, "value", None)?))),
        _ => return None,
    })
}

/// The tensor that the attributes `shape` and `key` describe. One number may stand for all.
pub(super) fn listed_tensor(op: &Source, key: &str, dtype: Option<DType>) -> Result<Tensor> {
    let values = op.attribute(key)?;
    let number = |value: &Attribute| match *value {
        Attribute::Int(value, dtype) => Ok((dtype, value.into())),
        Attribute::Float(value, dtype) => Ok((dtype, value.into())),
        Attribute::Bool(value) => Ok((DType::Bool, value.into())),
        _ => Err(Error::invalid(format!("the attribute {key} holds something other than numbers"))),
    };
    let numbers = values.as_list().unwrap_or(std::slice::from_ref(values)).iter().map(number);
    let numbers: Vec<(DType, opscope_ir::Scalar)> = numbers.collect::<Result<_>>()?;
    let dtype = dtype.or(numbers.first().map(|&(dtype, _)| dtype)).unwrap_or(DType::F32);
    let ty = TensorType::new(dtype, op.sizes("shape")?);
    if let [(_, only)] = numbers[..] {
        return Ok(Tensor::splat(ty, only));
    }
    ensure!(numbers.len() == ty.count(), "{} values do not fill {ty}", numbers.len());
    Ok(Tensor::from_scalars(ty, numbers.into_iter().map(|(_, number)| number)))
}
