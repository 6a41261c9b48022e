//! Sequences and optionals. An optional is a sequence of one item or none.
//!
//! A sequence whose items are known one by one is a tuple, so that they keep their shapes. It becomes
//! a list when it enters a loop or a branch, or meets a position that is not constant.

use opscope_ir::{DType, Tensor, TensorType, element_count};
use opscope_runtime::{Builder, Datum, Error, Result, ValueId, ensure};

use super::Node;
use super::control::Gathered;
use super::node::apply_to;
use crate::algebra::formula;
use crate::lowerer::Lowerer;
use crate::nn::arrange::split_into;
use crate::nn::known_if_short;
use crate::nn::search::runs;
use crate::objects::call::{Call, Effort, emit};
use crate::objects::elements::Filling;
use crate::objects::facts::{Facts, Item};
use crate::objects::items::{Items, Placing};
use crate::objects::list::{List, Reading};
use crate::source::{Source, axis_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("ConcatFromSequence", General(concatenate)),
    (
        "Optional",
        General(|_, op| Ok(vec![tuple(op.inputs.iter().filter(|x| **x != Value::Token).cloned())])),
    ),
    ("OptionalGetElement", General(content)),
    ("OptionalHasElement", General(has_content)),
    (
        "SequenceAt",
        General(|lowerer, op| Ok(vec![item(&mut lowerer.b, op.value(0)?, op.value(1)?)?])),
    ),
    ("SequenceConstruct", General(|_, op| Ok(vec![tuple(op.inputs.clone())]))),
    ("SequenceEmpty", General(|_, _| Ok(vec![tuple([])]))),
    ("SequenceErase", General(|lowerer, op| edit(&mut lowerer.b, op, None, 1))),
    ("SequenceInsert", General(|lowerer, op| edit(&mut lowerer.b, op, Some(op.value(1)?), 2))),
    (
        "SequenceLength",
        General(|lowerer, op| Ok(vec![Value::Tensor(length(&mut lowerer.b, op.value(0)?)?)])),
    ),
    ("SequenceMap", General(map)),
    ("SplitToSequence", General(split)),
];

/// A tensor is split into a list, and not a tuple, of more parts than this.
const LONGEST_TUPLE: usize = 1 << 12;

fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
    Value::Tuple(items.into_iter().collect())
}

fn is_sequence(value: &Value) -> bool {
    matches!(value, Value::Tuple(_) | Value::List(..))
}

/// No item of a sequence is ever unset, so the type only has to tell a tensor from a list.
pub(super) fn reading(b: &mut Builder) -> Reading {
    Reading { dtype: Some(DType::F32), shape: b.scalar(DType::I64, -1) }
}

pub(super) fn empty(b: &mut Builder) -> List {
    let shape = reading(b).shape;
    List::empty(b, shape)
}

/// A value in a form that may differ from one path or trip to another.
pub(super) fn portable(b: &mut Builder, value: &Value) -> Result<Value> {
    let Value::Tuple(items) = value else { return Ok(value.clone()) };
    let first = empty(b);
    let push = |list: List, item| portable(b, item).and_then(|item| list.pushed(b, &item));
    items.iter().try_fold(first, push).map(Value::from)
}

fn list(b: &mut Builder, sequence: &Value) -> Result<List> {
    List::of(&portable(b, sequence)?)
}

fn length(b: &mut Builder, sequence: &Value) -> Result<ValueId> {
    let length = match sequence {
        Value::Tuple(items) => b.scalar(DType::I64, items.len() as u64),
        other => List::of(other)?.length(b),
    };
    b.convert(length, DType::I64)
}

/// A position among `count` items, or also past the last if `slack` is 1.
fn place(position: i64, count: usize, slack: usize) -> Result<usize> {
    let place = usize::try_from(if position < 0 { position + count as i64 } else { position });
    let outside = || Error::invalid(format!("position {position} is outside {count} item(s)"));
    place.ok().filter(|&place| place < count + slack).ok_or_else(outside)
}

fn known(b: &mut Builder, position: &Value) -> Result<Option<i64>> {
    Ok(b.known(position.held()?)?.and_then(|known| known.get(0)).map(|known| known.to_i64()))
}

fn item(b: &mut Builder, sequence: &Value, position: &Value) -> Result<Value> {
    if let (Value::Tuple(items), Some(position)) = (sequence, known(b, position)?) {
        return Ok(items[place(position, items.len(), 0)?].clone());
    }
    let list = list(b, sequence)?;
    let (inputs, ty) = ([list.object(b), position.held()?], TensorType::new(DType::I64, []));
    let index = emit(b, Effort::Direct, &inputs, &[Some(ty)], |call| {
        let place = place(call.int(1)?, call.object::<Items>(0)?.len(), 0)?;
        Ok(vec![Tensor::scalar(DType::I64, place as u64).into()])
    })[0];
    let reading = reading(b);
    list.get(b, index, &reading)
}

/// Inserts an item, or else erases one, at the position that an operand gives or at the end.
fn edit(b: &mut Builder, op: &Source, new: Option<&Value>, position: usize) -> Result<Vec<Value>> {
    fn splice<T>(items: &mut Vec<T>, position: Option<i64>, new: Option<T>) -> Result<()> {
        let last = if new.is_some() { items.len() as i64 } else { -1 };
        let at = place(position.unwrap_or(last), items.len(), usize::from(new.is_some()))?;
        let replaced = at..at + usize::from(new.is_none());
        items.splice(replaced, new);
        Ok(())
    }
    let (sequence, position) = (op.value(0)?, op.inputs.get(position).filter(|_| op.has(position)));
    let constant = position.map(|position| known(b, position)).transpose()?;
    if let (Value::Tuple(items), None | Some(Some(_))) = (sequence, constant) {
        let mut items = items.to_vec();
        splice(&mut items, constant.flatten(), new.cloned())?;
        return Ok(vec![tuple(items)]);
    }
    let list = list(b, sequence)?;
    if let (Some(new), None) = (new, position) {
        return Ok(vec![list.pushed(b, new)?.into()]);
    }
    let operands = position.into_iter().chain(new).map(Value::held).collect::<Result<Vec<_>>>()?;
    let added = new.map_or(Item::Absent, |new| Item::of(b, new));
    let length =
        list.facts.length.and_then(|n| if new.is_some() { Some(n + 1) } else { n.checked_sub(1) });
    let edited = list.changed(b, &operands, (&added, length), |call, items| {
        let mut all: Vec<_> = items.iter().map(|(_, item)| item.clone()).collect();
        splice(
            &mut all,
            call.inputs.get(1).map(|_| call.int(1)).transpose()?,
            call.inputs.get(2).cloned(),
        )?;
        *items = collected(call, all)?;
        Ok(())
    });
    Ok(vec![edited.into()])
}

fn collected(call: &Call, all: Vec<Datum>) -> Result<Items> {
    let mut items = Items::default();
    all.into_iter()
        .zip(0..)
        .try_for_each(|(item, at)| items.set(call, at, item, Placing::GROWING))?;
    Ok(items)
}

/// The sizes of the parts: those that are listed, or one that is repeated.
fn part_sizes(given: Option<&Tensor>, length: usize) -> Result<Vec<usize>> {
    let sizes = given.map_or(Ok(vec![1]), |given| sizes_of(&given.to_i64s()))?;
    if given.is_some_and(|given| !given.shape().is_empty()) {
        let total = sizes.iter().try_fold(0, |total: usize, &size| total.checked_add(size));
        ensure!(total == Some(length), "the sizes {sizes:?} do not add up to {length}");
        return Ok(sizes);
    }
    let size = sizes.first().copied().unwrap_or(0);
    ensure!(size > 0, "a part cannot be empty");
    Ok((0..length).step_by(size).map(|start| size.min(length - start)).collect())
}

fn split(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (b, axis) = (&mut lowerer.b, op.int_or("axis", 0));
    let keeps_axis = op.has(1) || op.int_or("keepdims", 1) != 0;
    let given = op.inputs.get(1).map(|sizes| known_if_short(b, sizes.held()?)).transpose()?;
    if let (&Value::Tensor(x), None | Some(Some(_))) = (op.value(0)?, &given) {
        let (axis, given) = (axis_of(axis, b.rank(x))?, given.flatten());
        let (length, longest) =
            (b.shape(x)[axis], given.as_ref().and_then(|sizes| sizes.to_i64s().into_iter().max()));
        if length / longest.unwrap_or(1).max(1) as usize <= LONGEST_TUPLE {
            let sizes = Vec::from_iter(
                part_sizes(given.as_ref(), length)?.into_iter().map(|size| size as i64),
            );
            let dropped = if keeps_axis { &[][..] } else { &[axis] };
            let parts =
                split_into(b, x, axis, &sizes)?.into_iter().map(|part| b.squeeze(part, dropped));
            return Ok(vec![tuple(
                parts.collect::<Result<Vec<_>>>()?.into_iter().map(Value::Tensor),
            )]);
        }
    }
    let inputs = op.inputs.iter().map(Value::held).collect::<Result<Vec<_>>>()?;
    let parts = emit(b, Effort::Direct, &inputs, &[None], move |call| {
        let (x, mut parts, mut start) = (call.tensor(0)?, Vec::new(), 0);
        let (shape, axis) = (x.shape(), axis_of(axis, x.shape().len())?);
        let (outer, inner) = (element_count(&shape[..axis]), element_count(&shape[axis + 1..]));
        call.allow(shape[axis])?;
        for size in part_sizes(call.inputs.get(1).map(Datum::tensor).transpose()?, shape[axis])? {
            let numbers = (0..outer)
                .flat_map(|row| (start..start + size).map(move |at| row * shape[axis] + at));
            let own =
                [&shape[..axis], &[size][..usize::from(keeps_axis)], &shape[axis + 1..]].concat();
            parts.push(runs(x, numbers, inner, own)?.into());
            start += size;
        }
        Ok(vec![Datum::other(collected(&call, parts)?)])
    });
    Ok(vec![Value::List(parts[0], Facts::UNKNOWN)])
}

/// The items of a list, joined along one of their axes or a new one. `if_empty` is the result for none.
pub(super) fn joined(
    b: &mut Builder,
    list: &List,
    axis: i64,
    is_new: bool,
    if_empty: Option<TensorType>,
) -> Value {
    let inputs = [list.object(b)];
    let joined = emit(b, Effort::Direct, &inputs, &[None], move |call| {
        let parts = call
            .object::<Items>(0)?
            .iter()
            .map(|(_, item)| item.tensor())
            .collect::<Result<Vec<_>>>()?;
        let Some(first) = parts.first() else {
            let ty = if_empty.clone().ok_or_else(|| Error::invalid("the sequence is empty"))?;
            return Ok(vec![Tensor::splat(ty, 0).into()]);
        };
        let axis = axis_of(axis, first.shape().len() + usize::from(is_new))?;
        let (outer, inner) =
            (&first.shape()[..axis], &first.shape()[axis + usize::from(!is_new)..]);
        let mut length = 0;
        for shape in parts.iter().map(|part| part.shape()) {
            let fits = shape.len() == first.shape().len()
                && shape.starts_with(outer)
                && shape.ends_with(inner);
            ensure!(fits, "cannot join the shapes {:?} and {shape:?}", first.shape());
            length += if is_new { 1 } else { shape[axis] };
        }
        let mut all = Filling::new(&call, first.dtype(), [outer, &[length], inner].concat())?;
        let rows = element_count(outer);
        for row in 0..rows {
            parts.iter().try_for_each(|part| all.push_row(part, row, part.count() / rows))?;
        }
        Ok(vec![all.finish()?.into()])
    });
    Value::Dynamic(joined[0])
}

fn concatenate<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    fn of_tensors(b: &mut Builder, op: &Source) -> Result<ValueId> {
        let (parts, is_new) = (op.tensors()?, op.flag("new_axis"));
        let axis = op.axis(0, b.rank(op.input(0)?) + usize::from(is_new))?;
        if is_new { b.stack(&parts, axis) } else { b.concatenate(&parts, axis) }
    }
    match op.value(0)? {
        Value::Tuple(items) => apply_to(lowerer, op, One(of_tensors), items.to_vec()),
        other => Ok(vec![joined(
            &mut lowerer.b,
            &List::of(other)?,
            op.int("axis")?,
            op.flag("new_axis"),
            None,
        )]),
    }
}

fn map<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let (region, count) = (op.size("body")?, length(&mut lowerer.b, op.value(0)?)?);
    let mut step = |lowerer: &mut Lowerer<'m>, index: ValueId, _| {
        let own = |x: &Value| {
            if is_sequence(x) {
                item(&mut lowerer.b, x, &Value::Tensor(index))
            } else {
                Ok(x.clone())
            }
        };
        let arguments = op.inputs.iter().map(own).collect::<Result<_>>()?;
        lowerer.region(op, region, arguments)
    };
    let Value::Tuple(items) = op.value(0)? else {
        let gathered = Gathered { count, outputs: op.result_types.len(), tests_first_state: false };
        return gathered.run(lowerer, Vec::new(), &mut step);
    };
    let mut all = vec![Vec::new(); op.result_types.len()];
    for index in 0..items.len() {
        let index = lowerer.b.scalar(DType::I64, index as u64);
        all.iter_mut()
            .zip(step(lowerer, index, Vec::new())?)
            .for_each(|(all, result)| all.push(result));
    }
    Ok(all.into_iter().map(tuple).collect())
}

/// The operand, if it is an optional. Since version 18 it may be a tensor or a plain sequence.
fn optional<'a>(op: &'a Source) -> Option<&'a Value> {
    let maker = op.op().operands.first().and_then(|&operand| op.module[operand].producer);
    let is_plain = maker.is_some_and(|maker| op.module[maker].short_name().contains("Sequence"));
    op.inputs.first().filter(|value| is_sequence(value) && !is_plain)
}

fn content(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let first = Value::Tensor(lowerer.b.scalar(DType::I64, 0));
    match optional(op) {
        Some(optional) => Ok(vec![item(&mut lowerer.b, optional, &first)?]),
        None => Ok(vec![op.value(0)?.clone()]),
    }
}

fn has_content(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let b = &mut lowerer.b;
    let count = match optional(op) {
        Some(optional) => length(b, optional)?,
        None => b.scalar(DType::I64, op.has(0)),
    };
    Ok(vec![Value::Tensor(formula(b, [count], |[count]| count.above(0.0))?)])
}
