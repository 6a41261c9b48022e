//! Constants, and the ops that hand a tensor on without touching its elements.

use opscope_import::tensorflow::{element_type, read_tensor};
use opscope_ir::{Attribute, DType, Tensor, Type};
use opscope_runtime::{Error, Result, RewriteKind};
use prost::Message;

use super::State;
use super::execute::listed_tensor;
use super::tokens;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

const TO_TENSOR: &str = "tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor";
const TO_HANDLE: &str = "tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle";

pub(super) const OPS: Family = &[
    ("tfrt_fallback_async.const_dense_tensor", General(dense)),
    ("tfrt_fallback_async.const_string_tensor", General(strings)),
    ("tfrt_fallback_async.const_tensor_proto", General(proto)),
    ("tfrt_fallback_async.copy_if_small", General(share)),
    (TO_TENSOR, General(convert)),
    (TO_HANDLE, General(convert)),
    ("corert.const_dense_tensor", General(dense)),
    ("corert.const_string_tensor", General(strings)),
    ("corert.create_dense_tensor.i1", General(listed)),
    ("corert.create_dense_tensor.i8", General(listed)),
    ("corert.create_dense_tensor.i32", General(listed)),
    ("corert.create_dense_tensor.i64", General(listed)),
    ("corert.create_dense_tensor.ui8", General(listed)),
    ("corert.create_dense_tensor.ui64", General(listed)),
    ("corert.create_dense_tensor.bf16", General(listed)),
    ("corert.create_dense_tensor.f32", General(listed)),
    ("corert.create_dense_tensor.f64", General(listed)),
    ("corert.transfer", General(share)),
    ("corert.transfer_inferred_tensortype", General(share)),
    ("corert.get_dst_tensor_type", General(tokens)),
    ("tfrt.get_device", General(tokens)),
    ("tfrt_test.get_static_tensor_type", General(tokens)),
];

fn constant<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>, tensor: &Tensor) -> Result<Vec<Value>> {
    let origin = lowerer.b.origin();
    lowerer.state::<State>().origins.insert(op.id, origin);
    Ok(vec![lowerer.constant(op, tensor)])
}

fn dense<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    constant(lowerer, op, op.tensor("value")?)
}

fn listed<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let dtype = op.op().name.rsplit('.').next().and_then(DType::from_name);
    constant(lowerer, op, &listed_tensor(op, "value", dtype)?)
}

fn strings<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let values = op.attribute("value")?.as_list().unwrap_or_default();
    let values = values.iter().filter_map(Attribute::as_bytes).cloned();
    constant(lowerer, op, &Tensor::from_strings(op.sizes("shape")?, values)?)
}

fn proto<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    #[derive(Message)]
    struct Typed {
        #[prost(int32, tag = "1")]
        data_type: i32,
    }
    let bytes = op.attribute("serialized_tensor_proto")?.as_bytes().cloned().unwrap_or_default();
    let tensor = read_tensor(bytes.clone()).map_err(|error| Error::invalid(error.to_string()))?;
    let results = constant(lowerer, op, &tensor)?;
    if let Ok(Type::QuantizedStorage(_)) = Typed::decode(bytes).map(|t| element_type(t.data_type)) {
        lowerer.state::<State>().quantized.insert(results[0].tensor()?);
    }
    Ok(results)
}

/// A copy only spares TFRT's streams a shared reference count, and there is one device.
fn share(_: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(vec![op.value(0)?.clone(); op.result_types.len()])
}

/// Needless if all that it converts is constant, or was just converted the other way.
fn convert(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (module, origin) = (op.module, lowerer.b.origin());
    lowerer.state::<State>().origins.insert(op.id, origin);
    let makers = op.op().operands.iter().map(|&operand| module[operand].producer);
    let makers: Option<Vec<_>> = makers.collect();
    let makers = makers.unwrap_or_default();
    let opposite = if *op.op().name == *TO_TENSOR { TO_HANDLE } else { TO_TENSOR };
    let kind = if makers.iter().all(|&id| module[id].short_name().starts_with("const_")) {
        Some(RewriteKind::ConvertedConstant)
    } else {
        makers
            .iter()
            .all(|&id| *module[id].name == *opposite)
            .then_some(RewriteKind::ConversionPair)
    };
    let others: Vec<_> =
        makers.iter().filter_map(|id| lowerer.state::<State>().origins.get(id).copied()).collect();
    lowerer.b.origin_mut(origin).needless =
        kind.filter(|_| !others.is_empty()).map(|kind| (kind, others));
    Ok(op.inputs.clone())
}
