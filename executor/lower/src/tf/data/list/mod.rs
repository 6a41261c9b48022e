//! The `TensorList` ops.

pub(super) mod array;

use opscope_ir::{Attribute, DType, Tensor, TensorType, Type};
use opscope_runtime::{Builder, Result, ValueId};

use super::call::{Effort, emit, known, result_dtype};
use super::elements::{numbers, vector};
use crate::lowerer::Lowerer;
use crate::objects::items::{Items, Placing};
use crate::objects::list::{List, Reading};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("EmptyTensorList", General(|lowerer, op| one(List::empty(&mut lowerer.b, held(op, 0)?)))),
    ("TensorListConcat", General(concat)),
    ("TensorListConcatLists", General(concat_lists)),
    ("TensorListConcatV2", General(concat_v2)),
    ("TensorListElementShape", General(element_shape)),
    ("TensorListFromTensor", General(from_tensor)),
    ("TensorListGather", General(gather)),
    ("TensorListGetItem", General(get_item)),
    ("TensorListLength", General(length)),
    ("TensorListPopBack", General(pop_back)),
    ("TensorListPushBack", General(push_back)),
    ("TensorListReserve", General(reserve)),
    ("TensorListResize", General(resize)),
    ("TensorListScatter", General(scatter)),
    ("TensorListScatterIntoExistingList", General(scatter_into)),
    ("TensorListScatterV2", General(scatter)),
    ("TensorListSetItem", General(set_item)),
    ("TensorListSplit", General(split)),
    ("TensorListStack", General(stack)),
];

fn one(list: List) -> Result<Vec<Value>> {
    Ok(vec![list.into()])
}

fn held(op: &Source, index: usize) -> Result<ValueId> {
    op.value(index)?.held()
}

fn list(op: &Source) -> Result<List> {
    List::of(op.value(0)?)
}

/// For an op whose result `result` is made of items, and whose operand `shape` describes one.
fn reading(op: &Source, result: usize, shape: usize) -> Result<Reading> {
    let in_list = match op.result_type(result).element() {
        Type::Variant(held) => held.first().and_then(Type::dtype),
        _ => None,
    };
    let dtype = result_dtype(op, result, "element_dtype").or(in_list);
    Ok(Reading { dtype, shape: held(op, shape)? })
}

/// A shape attribute, as the operand that other ops have for it.
fn shape_attribute(b: &mut Builder, op: &Source, name: &str, leading: &[i64]) -> ValueId {
    let Some(Attribute::Shape(Some(sizes))) = op.attributes.get(name) else {
        return b.scalar(DType::I64, -1);
    };
    let sizes = sizes.iter().map(|size| size.map_or(-1, |size| size as i64));
    b.vector(DType::I64, &leading.iter().copied().chain(sizes).collect::<Vec<_>>())
}

/// A result whose size seems to depend on data may have been declared.
fn as_declared(lowerer: &mut Lowerer, op: &Source, result: usize, value: Value) -> Value {
    match (value, op.result_type(result).static_type()) {
        (Value::Dynamic(object), Some(ty)) => Value::Tensor(lowerer.fixed(object, ty)),
        (value, _) => value,
    }
}

fn reserve(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    one(List::reserved(&mut lowerer.b, &reading(op, 0, 0)?, held(op, 1)?)?)
}

fn from_tensor(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    one(List::of_rows(&mut lowerer.b, held(op, 0)?)?)
}

fn resize(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    one(list(op)?.resized(&mut lowerer.b, held(op, 1)?)?)
}

fn length(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(list(op)?.length(&mut lowerer.b))])
}

/// Where the shape of the items is known, it is given whole.
fn element_shape(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (b, list) = (&mut lowerer.b, list(op)?);
    let dtype = result_dtype(op, 0, "shape_type").unwrap_or(DType::I32);
    if let Some(TensorType { shape, .. }) = list.facts.item.ty() {
        return Ok(vec![Value::Tensor(b.constant(vector(dtype, shape)?))]);
    }
    let shape = emit(b, Effort::Direct, &[list.value], &[None], move |call| {
        let size = |size: &Option<usize>| size.map_or(-1, |size| size as i64);
        Ok(vec![match &call.object::<Items>(0)?.shape {
            Some(sizes) => numbers(dtype, [sizes.len()], sizes.iter().map(size))?.into(),
            None => Tensor::scalar(dtype, -1).into(),
        }])
    });
    Ok(vec![as_declared(lowerer, op, 0, Value::Dynamic(shape[0]))])
}

fn get_item(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let item = list(op)?.get(&mut lowerer.b, held(op, 1)?, &reading(op, 0, 2)?)?;
    Ok(vec![as_declared(lowerer, op, 0, item)])
}

fn set_item(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let how = Placing { grows: op.flag("resize_if_index_out_of_bounds"), adds: false };
    one(list(op)?.set(&mut lowerer.b, held(op, 1)?, op.value(2)?, how)?)
}

fn push_back(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    one(list(op)?.pushed(&mut lowerer.b, op.value(1)?)?)
}

fn pop_back(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let mut reading = reading(op, 1, 1)?;
    reading.dtype =
        reading.dtype.filter(|_| !matches!(op.result_type(1).element(), Type::Variant(_)));
    let (rest, item) = list(op)?.popped(&mut lowerer.b, &reading)?;
    Ok(vec![rest.into(), as_declared(lowerer, op, 1, item)])
}

fn stack(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let mut list = list(op)?;
    let stated = op.attributes.int("num_elements").and_then(|count| usize::try_from(count).ok());
    list.facts.length = list.facts.length.or(stated);
    let stacked = list.stacked(&mut lowerer.b, None, &reading(op, 0, 1)?)?;
    Ok(vec![as_declared(lowerer, op, 0, stacked)])
}

fn gather(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let stacked = list(op)?.stacked(&mut lowerer.b, Some(held(op, 1)?), &reading(op, 0, 2)?)?;
    Ok(vec![as_declared(lowerer, op, 0, stacked)])
}

/// The new list is as long as its greatest index needs, or as operand 3 says if that is more.
fn scatter(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let b = &mut lowerer.b;
    let zero = b.scalar(DType::I64, 0);
    let inputs = [held(op, 1)?, held(op, 3).unwrap_or(zero)];
    let length = emit(b, Effort::Direct, &inputs, &[Some(b.ty(zero))], |call| {
        let needed = call.ints(0)?.into_iter().max().map_or(0, |last| last.saturating_add(1));
        Ok(vec![Tensor::scalar(DType::I64, needed.max(call.int(1)?)).into()])
    });
    let list = List::reserved(b, &reading(op, 0, 2)?, length[0])?;
    one(list.scattered(b, held(op, 0)?, inputs[0], Placing::default())?)
}

fn scatter_into(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (b, list) = (&mut lowerer.b, list(op)?);
    let fits = known(b, op, 2)?.zip(list.facts.length).is_some_and(|(indices, length)| {
        indices.scalars().all(|index| index.to_i64() < length as i64)
    });
    one(list.scattered(b, held(op, 1)?, held(op, 2)?, Placing { grows: !fits, adds: false })?)
}

fn split(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let b = &mut lowerer.b;
    one(List::empty(b, held(op, 1)?).split(b, held(op, 0)?, held(op, 2)?, Placing::GROWING))
}

fn concat(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let shape = shape_attribute(&mut lowerer.b, op, "element_shape", &[]);
    let reading = Reading { dtype: result_dtype(op, 0, "element_dtype"), shape };
    list(op)?.concatenated(&mut lowerer.b, None, &reading)
}

fn concat_v2(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    list(op)?.concatenated(&mut lowerer.b, Some(held(op, 2)?), &reading(op, 0, 1)?)
}

fn concat_lists(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (b, first, second) = (&mut lowerer.b, list(op)?, List::of(op.value(1)?)?);
    let length = first.facts.length.zip(second.facts.length).map(|(a, b)| a.saturating_add(b));
    let more = second.object(b);
    one(first.changed(b, &[more], (&second.facts.item, length), |call, items| {
        let (start, more) = (items.len(), call.object::<Items>(1)?);
        items.resize(call, start + more.len())?;
        more.iter().try_for_each(|(index, item)| {
            items.set(call, (start + index) as i64, item.clone(), Placing::default())
        })
    }))
}

pub(super) fn zeros_like(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    one(list(op)?.zeros(&mut lowerer.b))
}

pub(super) fn add(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let add = |total: List, next| total.plus(&mut lowerer.b, &List::of(next)?);
    one(op.inputs[1..].iter().try_fold(list(op)?, add)?)
}
