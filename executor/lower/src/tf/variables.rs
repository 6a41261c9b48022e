//! Resource and reference variables.

use opscope_ir::{Attribute, DType, Name, Type};
use opscope_runtime::{Binary, Error, Result};

use crate::lowerer::Lowerer;
use crate::resource::{Resource, held_type};
use crate::source::Source;
use crate::table::Rule::General;
use crate::table::{Dialect, Family};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("VarHandleOp", General(|lowerer, op| handle(lowerer, op, false))),
    ("Variable", General(|lowerer, op| handle(lowerer, op, true))),
    ("VariableV2", General(|lowerer, op| handle(lowerer, op, true))),
    ("ReadVariableOp", General(read)),
    ("_ReadVariablesOp", General(read)),
    ("AssignVariableOp", General(|lowerer, op| assign(lowerer, op, None))),
    ("AssignAddVariableOp", General(|lowerer, op| assign(lowerer, op, Some(Binary::Add)))),
    ("AssignSubVariableOp", General(|lowerer, op| assign(lowerer, op, Some(Binary::Subtract)))),
    ("Assign", General(|lowerer, op| assign(lowerer, op, None))),
    ("AssignAdd", General(|lowerer, op| assign(lowerer, op, Some(Binary::Add)))),
    ("AssignSub", General(|lowerer, op| assign(lowerer, op, Some(Binary::Subtract)))),
    ("ResourceGather", General(gather)),
    ("ResourceGatherNd", General(|lowerer, op| on_contents(lowerer, op.clone(), "GatherNd"))),
    ("VariableShape", General(|lowerer, op| on_contents(lowerer, op.clone(), "Shape"))),
    ("VarIsInitializedOp", General(is_initialized)),
    ("IsVariableInitialized", General(is_initialized)),
    ("DisableCopyOnRead", General(|_, _| Ok(Vec::new()))),
    ("DestroyResourceOp", General(|_, _| Ok(Vec::new()))),
];

/// The type that a graph node's `dtype` and `shape` attributes describe.
pub(super) fn type_in_attributes(op: &Source, dtype: &str, shape: &str) -> Option<Type> {
    let only = |name| {
        let attribute = op.attributes.get(name)?;
        attribute.as_list().map_or(Some(attribute), <[_]>::first)
    };
    let dimensions = match only(shape) {
        Some(Attribute::Shape(dimensions)) => dimensions.clone(),
        _ => None,
    };
    Some(Type::tensor(dimensions, only(dtype)?.as_type()?.clone()))
}

fn handle(lowerer: &mut Lowerer, op: &Source, is_reference: bool) -> Result<Vec<Value>> {
    let node = op.module.node_name(op.id).cloned();
    let shared = op.attributes.str("shared_name").filter(|name| !name.is_empty()).map(Name::from);
    let mut names: Vec<_> = shared.into_iter().chain(node.clone()).collect();
    if names.is_empty() {
        names.push(format!("variable of {}", op.id).into());
    }
    let declared =
        type_in_attributes(op, "dtype", "shape").unwrap_or_else(|| held_type(op.result_type(0)));
    let stored = node.and_then(|node| op.module.bundle.variables.get(&node)).cloned();
    Ok(vec![lowerer.resource(Resource { names, declared, stored, is_reference, variable: None })])
}

fn read(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let read = |(index, handle)| {
        let declared = op.result_type(index);
        let hint = match op.attributes.get("dtype").and_then(Attribute::as_type) {
            Some(dtype) => Type::tensor(declared.dimensions().map(<[_]>::to_vec), dtype.clone()),
            None => declared.clone(),
        };
        let variable = lowerer.variable(handle, &hint)?;
        let value = lowerer.b.read(variable);
        Ok(Value::of(&lowerer.b, value))
    };
    op.inputs.iter().enumerate().map(read).collect()
}

/// Gives the variable, as the forms for reference variables do.
fn assign(lowerer: &mut Lowerer, op: &Source, update: Option<Binary>) -> Result<Vec<Value>> {
    let handle = op.value(0)?;
    let mut value = lowerer.dereferenced(&[op.value(1)?.clone()])?[0].held()?;
    if let Some(update) = update {
        if !lowerer.b.graph().is_object(value) {
            lowerer.variable(handle, &(&lowerer.b.ty(value)).into())?;
        }
        let old = lowerer.read_variable(handle)?;
        let change = lowerer.fixed(value, lowerer.b.ty(old));
        value = lowerer.b.binary(update, old, change)?;
    }
    lowerer.write_variable(handle, value)?;
    Ok(vec![handle.clone()])
}

fn gather<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let axis = lowerer.b.scalar(DType::I64, op.attributes.int("batch_dims").unwrap_or(0));
    let mut op = op.clone();
    op.inputs.push(Value::Tensor(axis));
    op.input_types.push(Type::Unknown);
    on_contents(lowerer, op, "GatherV2")
}

/// Lowers an op on a variable as the op `plain` on its contents.
fn on_contents<'m>(
    lowerer: &mut Lowerer<'m>,
    mut op: Source<'m>,
    plain: &str,
) -> Result<Vec<Value>> {
    op.inputs[0] = Value::Tensor(lowerer.read_variable(op.value(0)?)?);
    let rule = Dialect::TensorFlow.rule(plain).ok_or_else(|| Error::unsupported(plain))?;
    lowerer.apply(rule, &op)
}

/// Every variable has a value before the first step.
fn is_initialized(lowerer: &mut Lowerer, _: &Source) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(lowerer.b.scalar(DType::Bool, true))])
}
