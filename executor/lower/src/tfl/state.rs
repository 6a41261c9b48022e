//! Constants, and the variables, tables and random generators that keep their contents from step to step.

use opscope_ir::{DType, Name, Tensor, Type};
use opscope_runtime::{Error, Result};

use super::quantized::stored_operand;
use crate::common::random::{Advance, sample, sample_classes, with_generator};
use crate::common::table::{find, import, size};
use crate::lowerer::Lowerer;
use crate::nn::random::{standard_normal, unit_interval};
use crate::resource::{Resource, held_type};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("assign_variable", General(assign_variable)),
    ("hashtable", General(hashtable)),
    ("hashtable_find", General(|lowerer, op| find(lowerer, op, op.result_type(0).dtype()))),
    ("hashtable_import", General(import)),
    ("hashtable_size", General(hashtable_size)),
    (
        "multinomial",
        General(|l, op| {
            with_generator(
                l,
                op,
                Advance::Classes,
                One(|b, op| sample_classes(b, op, op.result_dtype(0)?)),
            )
        }),
    ),
    ("no_value", General(|_, _| Ok(vec![Value::Token]))),
    ("pseudo_const", General(constant)),
    ("pseudo_qconst", General(constant)),
    ("pseudo_sparse_const", General(constant)),
    ("pseudo_sparse_qconst", General(constant)),
    (
        "random_standard_normal",
        General(|l, op| {
            with_generator(
                l,
                op,
                Advance::Used,
                One(|b, op| sample(b, op, DType::F32, standard_normal)),
            )
        }),
    ),
    (
        "random_uniform",
        General(|l, op| {
            with_generator(
                l,
                op,
                Advance::Used,
                One(|b, op| sample(b, op, DType::F32, unit_interval)),
            )
        }),
    ),
    ("read_variable", General(read_variable)),
    ("var_handle", General(var_handle)),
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

/// The size is a vector, though the converter declares a scalar.
fn hashtable_size(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let count = size(lowerer, op)?[0].tensor()?;

    Ok(vec![Value::Tensor(lowerer.b.reshape(count, &[1])?)])
}

fn var_handle(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let shared = op.attributes.str("shared_name").filter(|name| !name.is_empty()).map(Name::from);
    let mut names: Vec<_> = shared.into_iter().chain(op.module.node_name(op.id).cloned()).collect();
    names.push(format!("variable of {}", op.id).into());
    let declared = held_type(op.result_type(0));
    Ok(vec![lowerer.resource(Resource { names, declared, ..Resource::default() })])
}

fn read_variable(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    // If this is the first use, only the stored type tells what the variable holds.
    let stored = op.op().results.first().map_or(&Type::Unknown, |&result| &op.module[result].ty);
    let variable = lowerer.variable(op.value(0)?, stored)?;
    Ok(vec![Value::Tensor(lowerer.b.read(variable))])
}

fn assign_variable(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    lowerer.write_variable(op.value(0)?, op.value(1)?.held()?)?;
    Ok(Vec::new())
}
