//! Constants, and the tensors and tables that keep their contents from step to step.

use opscope_ir::{Tensor, Type};
use opscope_runtime::{Error, Result};

use super::borrowed::tensorflow;
use super::quantized::stored_operand;
use crate::lowerer::Lowerer;
use crate::resource::Resource;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("hashtable", General(hashtable)),
    ("hashtable_size", General(hashtable_size)),
    ("no_value", General(|_, _| Ok(vec![Value::Token]))),
    ("pseudo_const", General(constant)),
    ("pseudo_qconst", General(constant)),
];

fn constant<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    if let Type::Other(element) = op.result_type(0).element() {
        return Err(Error::unsupported(format!("a constant of {element}")));
    }
    Ok(vec![lowerer.constant(op, op.tensor("value")?)])
}

/// The variable behind an operand that holds a recurrent op's state, unless another op computes it.
///
/// It starts at zero. The dialect writes a constant of any value in its place, to keep it apart.
pub(super) fn variable_tensor(
    lowerer: &mut Lowerer,
    op: &Source,
    index: usize,
) -> Result<Option<Value>> {
    let state = stored_operand(op, index)?;
    let producer = op.op().operands.get(index).and_then(|&operand| op.module[operand].producer);
    let Some(constant) = producer.filter(|&id| op.module[id].short_name().ends_with("const"))
    else {
        return Ok(None);
    };
    // The names of tensors need not differ.
    let names = [format!("state of {constant}").into()]
        .into_iter()
        .chain(op.module.node_name(constant).cloned());
    let zeros = Tensor::splat(lowerer.b.ty(state.value), state.zero());
    Ok(Some(lowerer.resource(Resource {
        names: names.collect(),
        stored: Some(zeros),
        ..Resource::default()
    })))
}

fn hashtable(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let names = vec![format!("table {}", op.int("table_id")?).into()];
    Ok(vec![lowerer.resource(Resource { names, ..Resource::default() })])
}

/// Unlike TensorFlow's, the size is a vector.
fn hashtable_size<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let scalar = Type::tensor(Some(Vec::new()), op.result_type(0).element().clone());
    let as_tensorflow = Source { result_types: vec![scalar], ..op.clone() };
    let size = lowerer.apply(tensorflow("LookupTableSizeV2")?, &as_tensorflow)?[0].tensor()?;
    let shape = op.result_type(0).static_shape().unwrap_or_else(|| vec![1]);
    Ok(vec![Value::Tensor(lowerer.b.reshape(size, &shape)?)])
}
