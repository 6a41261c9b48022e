//! TensorFlow 1's `TensorArray` and `Stack`: a list in a variable, behind a handle.

use std::collections::BTreeSet;

use opscope_ir::{DType, Name};
use opscope_runtime::{Error, Lifetime, Result, ValueType, VariableId};
use rustc_hash::FxHashMap;

use super::{as_declared, held, shape_attribute};
use crate::lowerer::Lowerer;
use crate::objects::call::{result_dtype, type_attribute};
use crate::objects::facts::{Facts, Item};
use crate::objects::items::Placing;
use crate::objects::list::{List, Reading};
use crate::resource::Resource;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::tf::data::State;
use crate::value::Value;

pub(in crate::tf::data) const OPS: Family = &[
    ("Stack", General(new_stack)),
    ("StackClose", General(|_, _| Ok(Vec::new()))),
    ("StackCloseV2", General(|_, _| Ok(Vec::new()))),
    ("StackPop", General(pop)),
    ("StackPopV2", General(pop)),
    ("StackPush", General(push)),
    ("StackPushV2", General(push)),
    ("StackV2", General(new_stack)),
    ("TensorArrayCloseV2", General(|_, _| Ok(Vec::new()))),
    ("TensorArrayCloseV3", General(|_, _| Ok(Vec::new()))),
    ("TensorArrayConcatV2", General(concat)),
    ("TensorArrayConcatV3", General(concat)),
    ("TensorArrayGatherV2", General(gather)),
    ("TensorArrayGatherV3", General(gather)),
    ("TensorArrayGradV2", General(gradient)),
    ("TensorArrayGradV3", General(gradient)),
    ("TensorArrayReadV2", General(read)),
    ("TensorArrayReadV3", General(read)),
    ("TensorArrayScatterV2", General(scatter)),
    ("TensorArrayScatterV3", General(scatter)),
    ("TensorArraySizeV2", General(size)),
    ("TensorArraySizeV3", General(size)),
    ("TensorArraySplitV2", General(split)),
    ("TensorArraySplitV3", General(split)),
    ("TensorArrayV2", General(new_array)),
    ("TensorArrayV3", General(new_array)),
    ("TensorArrayWriteV2", General(write)),
    ("TensorArrayWriteV3", General(write)),
];

#[derive(Default)]
pub(in crate::tf::data) struct Arrays {
    /// By the number of the handle's resource.
    all: FxHashMap<usize, Array>,
    /// The gradient computations of the module. Each has a shadow of every array.
    gradients: Option<BTreeSet<Name>>,
}

struct Array {
    variable: VariableId,
    /// What holds after all the writes that have been lowered.
    facts: Facts,
    how: Placing,
    gradients: Vec<(Name, Value)>,
}

fn array<'a>(lowerer: &'a mut Lowerer, handle: &Value) -> Result<&'a mut Array> {
    let found = match handle {
        Value::Resource(index) => lowerer.state::<State>().arrays.all.get_mut(index),
        _ => None,
    };
    found.ok_or(Error::unsupported("an array or a stack that is made outside what is run"))
}

fn create(lowerer: &mut Lowerer, list: &List, facts: Facts, how: Placing) -> Result<Value> {
    let variable = lowerer.b.add_variable(ValueType::Object, Lifetime::Local);
    lowerer.b.write(variable, list.value)?;
    let names = vec![format!("array in {variable}").into()];
    let handle = lowerer.resource(Resource { names, ..Resource::default() });
    if let Value::Resource(index) = handle {
        let array = Array { variable, facts, how, gradients: Vec::new() };
        lowerer.state::<State>().arrays.all.insert(index, array);
    }
    Ok(handle)
}

fn load(lowerer: &mut Lowerer, handle: &Value) -> Result<(List, Placing)> {
    let Array { variable, facts, how, .. } = array(lowerer, handle)?;
    let (variable, facts, how) = (*variable, facts.clone(), *how);
    Ok((List { value: lowerer.b.read(variable), facts }, how))
}

fn store(lowerer: &mut Lowerer, handle: &Value, list: List) -> Result<()> {
    let array = array(lowerer, handle)?;
    // A later write of a loop's body is not known yet, so no value is taken for constant.
    array.facts.item = list.facts.item.without_values();
    let variable = array.variable;
    lowerer.b.write(variable, list.value)
}

/// The number that only orders the ops on an array.
fn flow(lowerer: &mut Lowerer) -> Value {
    Value::Tensor(lowerer.b.scalar(DType::F32, 0))
}

fn reading(lowerer: &mut Lowerer, op: &Source, dtype: &str) -> Reading {
    let shape = shape_attribute(&mut lowerer.b, op, "element_shape", &[]);
    Reading { dtype: result_dtype(op, 0, dtype), shape }
}

fn new_array(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let items = Reading { dtype: type_attribute(op, "dtype"), ..reading(lowerer, op, "dtype") };
    let list = List::unset(&mut lowerer.b, &items, held(op, 0)?)?;
    let grows = op.flag("dynamic_size");
    let facts = Facts { length: list.facts.length.filter(|_| !grows), ..list.facts.clone() };
    let handle = create(lowerer, &list, facts.clone(), Placing { grows, adds: false })?;
    let sources = lowerer.state::<State>().arrays.gradients.get_or_insert_with(|| {
        let ops = op.module.walk().map(|id| &op.module[id]);
        let ops = ops.filter(|op| op.short_name().starts_with("TensorArrayGrad"));
        ops.filter_map(|op| op.attributes.str("source").map(Name::from)).collect()
    });
    for source in sources.clone() {
        let shadow = create(lowerer, &list, facts.clone(), Placing { grows, adds: true })?;
        array(lowerer, &handle)?.gradients.push((source, shadow));
    }
    Ok(vec![handle, flow(lowerer)])
}

fn gradient(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (source, forward) = (op.str("source")?, load(lowerer, op.value(0)?)?.0);
    let shadows = &array(lowerer, op.value(0)?)?.gradients;
    let shadow = shadows.iter().find(|(name, _)| **name == *source).map(|(_, shadow)| shadow);
    let shadow = shadow.cloned().ok_or(Error::unsupported("the gradient of a gradient"))?;
    let length = forward.length(&mut lowerer.b);
    let mut list = load(lowerer, &shadow)?.0.resized(&mut lowerer.b, length)?;
    list.facts.item = list.facts.item.join(&forward.facts.item);
    store(lowerer, &shadow, list)?;
    Ok(vec![shadow, flow(lowerer)])
}

fn size(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(load(lowerer, op.value(0)?)?.0.length(&mut lowerer.b))])
}

fn read(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (list, reading) = (load(lowerer, op.value(0)?)?.0, reading(lowerer, op, "dtype"));
    let item = list.get(&mut lowerer.b, held(op, 1)?, &reading)?;
    Ok(vec![as_declared(lowerer, op, 0, item)])
}

fn gather(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (list, reading) = (load(lowerer, op.value(0)?)?.0, reading(lowerer, op, "dtype"));
    let stacked = list.stacked(&mut lowerer.b, Some(held(op, 1)?), &reading)?;
    Ok(vec![as_declared(lowerer, op, 0, stacked)])
}

fn concat(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let shape = shape_attribute(&mut lowerer.b, op, "element_shape_except0", &[-1]);
    let reading = Reading { dtype: result_dtype(op, 0, "dtype"), shape };
    load(lowerer, op.value(0)?)?.0.concatenated(&mut lowerer.b, None, &reading)
}

fn change(
    lowerer: &mut Lowerer,
    op: &Source,
    change: impl FnOnce(&mut opscope_runtime::Builder, List, Placing) -> Result<List>,
) -> Result<Vec<Value>> {
    let (list, how) = load(lowerer, op.value(0)?)?;
    let list = change(&mut lowerer.b, list, how)?;
    store(lowerer, op.value(0)?, list)?;
    Ok(vec![flow(lowerer)])
}

fn write(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    change(lowerer, op, |b, list, how| list.set(b, held(op, 1)?, op.value(2)?, how))
}

fn scatter(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    change(lowerer, op, |b, list, how| list.scattered(b, held(op, 2)?, held(op, 1)?, how))
}

fn split(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    change(lowerer, op, |b, list, how| Ok(list.split(b, held(op, 1)?, held(op, 2)?, how)))
}

fn new_stack(lowerer: &mut Lowerer, _: &Source) -> Result<Vec<Value>> {
    let any_shape = lowerer.b.scalar(DType::I64, -1);
    let list = List::empty(&mut lowerer.b, any_shape);
    let facts = Facts { item: Item::Absent, ..Facts::UNKNOWN };
    Ok(vec![create(lowerer, &list, facts, Placing::default())?])
}

fn push(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    if let Value::Resource(_) = op.value(1)? {
        return Err(Error::unsupported("a stack of handles, as the gradient of nested loops has"));
    }
    change(lowerer, op, |b, list, _| list.pushed(b, op.value(1)?))?;
    Ok(vec![op.value(1)?.clone()])
}

fn pop(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (list, reading) = (load(lowerer, op.value(0)?)?.0, reading(lowerer, op, "elem_type"));
    let (rest, item) = list.popped(&mut lowerer.b, &reading)?;
    store(lowerer, op.value(0)?, rest)?;
    Ok(vec![as_declared(lowerer, op, 0, item)])
}
