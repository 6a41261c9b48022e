//! A list while it is being lowered.
//!
//! A list of known length whose items have one known type is packed: it is a tensor in planned
//! memory, whose rows are read and written in place. Any other list is an object.

use opscope_ir::{DType, Tensor, TensorType, element_count};
use opscope_runtime::ops::{Indexing, Op, OutOfRange, Scatter};
use opscope_runtime::{Builder, Datum, Error, Reducer, Result, ValueId, ValueType, ensure};

use super::call::{Call, Effort, emit};
use super::elements::{part, rows_of};
use super::facts::{Facts, Item, Storage, with_rows};
use super::items::{Items, Placing, added, partial_shape, zeroed};
use crate::source::size_of;
use crate::value::Value;

/// What an op that takes items out of a list says about them.
pub(crate) struct Reading {
    /// `None` in a list of lists.
    pub dtype: Option<DType>,
    /// A partial shape.
    pub shape: ValueId,
}

#[derive(Clone)]
pub(crate) struct List {
    pub value: ValueId,
    pub facts: Facts,
}

impl From<List> for Value {
    fn from(list: List) -> Value {
        Value::List(list.value, list.facts)
    }
}

fn fixed_type(b: &Builder, value: ValueId) -> Option<TensorType> {
    (!b.graph().is_object(value)).then(|| b.ty(value))
}

fn known_size(b: &mut Builder, value: ValueId) -> Result<Option<usize>> {
    b.known(value)?.and_then(|tensor| tensor.get(0)).map(|size| size_of(size.to_i64())).transpose()
}

impl Reading {
    fn stated(&self, b: &mut Builder) -> Result<Option<TensorType>> {
        let sizes = b.known(self.shape)?.as_ref().and_then(partial_shape);
        let shape = sizes.and_then(|sizes| sizes.into_iter().collect::<Option<Vec<_>>>());
        Ok(self.dtype.zip(shape).map(|(dtype, shape)| TensorType { dtype, shape }))
    }
}

impl List {
    pub fn of(value: &Value) -> Result<List> {
        match value {
            Value::List(value, facts) => Ok(List { value: *value, facts: facts.clone() }),
            _ => Err(Error::invalid("expected a list")),
        }
    }

    /// The core value that holds this list in the way that `wider` says.
    pub fn held_as(&self, b: &mut Builder, wider: &Facts) -> ValueId {
        match (wider.held_type(), self.facts.storage) {
            (ValueType::Object, _) => self.object(b),
            (ValueType::Tensor(ty), Storage::Undecided) => b.splat(ty, 0),
            _ => self.value,
        }
    }

    /// The list as results of a model: its items stacked if it is packed, or else their elements
    /// one after another, and their shapes.
    pub fn exported(&self, b: &mut Builder) -> Vec<ValueId> {
        if self.is_packed() {
            return vec![self.value];
        }
        emit(b, Effort::Direct, &[self.value], &[None, None], |call| {
            Ok(call.object::<Items>(0)?.flattened(&call)?.map(Datum::from).into())
        })
    }

    pub fn is_packed(&self) -> bool {
        self.facts.storage == Storage::Packed
    }

    pub fn object(&self, b: &mut Builder) -> ValueId {
        if !self.is_packed() {
            return self.value;
        }
        emit(b, Effort::Direct, &[self.value], &[None], |call| {
            Ok(vec![Datum::other(Items::of_rows(&call, call.tensor(0)?)?)])
        })[0]
    }

    fn packed(b: &Builder, value: ValueId) -> Result<List> {
        let TensorType { dtype, shape } = b.ty(value);
        let (&length, row) = shape.split_first().ok_or(Error::invalid("a scalar has no rows"))?;
        let item = Item::Fixed(TensorType::new(dtype, row));
        Ok(List { value, facts: Facts { item, length: Some(length), storage: Storage::Packed } })
    }

    pub fn empty(b: &mut Builder, shape: ValueId) -> List {
        let value = emit(b, Effort::Direct, &[shape], &[None], |call| {
            Ok(vec![Datum::other(Items::new(partial_shape(call.tensor(0)?)))])
        })[0];
        List {
            value,
            facts: Facts { item: Item::Absent, length: Some(0), storage: Storage::Object },
        }
    }

    /// A list of unset places, which stays an object.
    pub fn unset(b: &mut Builder, items: &Reading, length: ValueId) -> Result<List> {
        let mut list = List::empty(b, items.shape).resized(b, length)?;
        list.facts.item = items.stated(b)?.map_or(Item::Unset, Item::Fixed);
        Ok(list)
    }

    /// A list of unset places, which is packed as soon as the type of an item is known.
    pub fn reserved(b: &mut Builder, items: &Reading, length: ValueId) -> Result<List> {
        let mut list = List::unset(b, items, length)?;
        if let Some(ty) = list.facts.stacked() {
            let zeros = b.splat(ty, 0);
            return List::packed(b, zeros);
        }
        if list.facts.length.is_some() {
            list.facts.storage = Storage::Undecided;
        }
        Ok(list)
    }

    pub fn of_rows(b: &mut Builder, tensor: ValueId) -> Result<List> {
        if !b.graph().is_object(tensor) {
            return List::packed(b, tensor);
        }
        let packed = Facts { storage: Storage::Packed, ..Facts::UNKNOWN };
        Ok(List { value: List { value: tensor, facts: packed }.object(b), facts: Facts::UNKNOWN })
    }

    /// An object that `change` makes from this list, which is operand 0, and from `operands`.
    pub fn changed(
        &self,
        b: &mut Builder,
        operands: &[ValueId],
        (item, length): (&Item, Option<usize>),
        change: impl Fn(&Call, &mut Items) -> Result<()> + Send + Sync + 'static,
    ) -> List {
        let inputs = [&[self.object(b)], operands].concat();
        let value = emit(b, Effort::Direct, &inputs, &[None], move |call| {
            let mut items = call.object::<Items>(0)?.clone();
            change(&call, &mut items)?;
            Ok(vec![Datum::other(items)])
        })[0];
        let item = self.facts.item.join(item);
        List { value, facts: Facts { item, length, storage: Storage::Object } }
    }

    pub fn resized(&self, b: &mut Builder, length: ValueId) -> Result<List> {
        let known = known_size(b, length)?;
        if known.is_some() && known == self.facts.length {
            return Ok(self.clone());
        }
        let resize = |call: &Call, items: &mut Items| items.resize(call, call.size(1)?);
        Ok(self.changed(b, &[length], (&Item::Unset, known), resize))
    }

    pub fn length(&self, b: &mut Builder) -> ValueId {
        if let Some(length) = self.facts.length {
            return b.scalar(DType::I32, length as u64);
        }
        emit(b, Effort::Direct, &[self.value], &[Some(TensorType::new(DType::I32, []))], |call| {
            Ok(vec![Tensor::scalar(DType::I32, call.object::<Items>(0)?.len() as u64).into()])
        })[0]
    }

    /// The item as an object list holds it. Lists inside lists are always objects.
    fn stored(b: &mut Builder, item: &Value) -> Result<(ValueId, Item)> {
        let Ok(list) = List::of(item) else { return Ok((item.held()?, Item::of(b, item))) };
        let facts = Facts { storage: Storage::Object, ..list.facts.clone() };
        Ok((list.object(b), Item::List(Box::new(facts))))
    }

    /// Like [`List::stored`], but a shape stays known, and a tuple becomes a list of its members.
    fn saved(b: &mut Builder, item: &Value) -> Result<(ValueId, Item)> {
        const LONGEST_SHAPE: usize = 32;
        if let Value::Tuple(members) = item {
            let members = members.iter().map(|member| List::saved(b, member));
            let (values, members): (Vec<_>, _) = members.collect::<Result<_>>()?;
            let tuple = emit(b, Effort::Direct, &values, &[None], |call| {
                let mut items = Items::default();
                for (member, index) in call.inputs.iter().zip(0..) {
                    items.set(&call, index, member.clone(), Placing::GROWING)?;
                }
                Ok(vec![Datum::other(items)])
            });
            return Ok((tuple[0], Item::Tuple(members)));
        }
        let (value, mut item) = List::stored(b, item)?;
        if item.ty().is_some_and(|ty| ty.dtype.is_integer() && ty.count() <= LONGEST_SHAPE) {
            item = b.known(value)?.map_or(item, Item::Constant);
        }
        Ok((value, item))
    }

    fn members(b: &mut Builder, tuple: ValueId, members: &[Item]) -> Result<Value> {
        let member = |(item, index): (&Item, i64)| {
            let facts = Facts { item: item.clone(), ..Facts::UNKNOWN };
            // No member is unset, so the type only has to tell a tensor from a list.
            let dtype = (*item == Item::Varying).then_some(DType::F32);
            let (index, shape) = (b.scalar(DType::I64, index), b.scalar(DType::I64, -1));
            List { value: tuple, facts }.get(b, index, &Reading { dtype, shape })
        };
        members.iter().zip(0..).map(member).collect::<Result<_>>().map(Value::Tuple)
    }

    pub fn pushed(&self, b: &mut Builder, item: &Value) -> Result<List> {
        let (value, item) = List::saved(b, item)?;
        let length = self.facts.length.map(|length| length + 1);
        Ok(self.changed(b, &[value], (&item, length), |call, items| {
            items.set(call, items.len() as i64, call.datum(1)?.clone(), Placing::GROWING)
        }))
    }

    pub fn popped(&self, b: &mut Builder, reading: &Reading) -> Result<(List, Value)> {
        let (length, one) = (self.length(b), b.scalar(DType::I32, 1));
        let last = b.subtract(length, one)?;
        let item = self.get(b, last, reading)?;
        let length = self.facts.length.map(|length| length.saturating_sub(1));
        let rest = self.changed(b, &[], (&Item::Absent, length), |call, items| {
            ensure!(items.len() > 0, "the list is empty");
            items.resize(call, items.len() - 1)
        });
        Ok((rest, item))
    }

    /// The type of an item if it is known, and the best that is known of its shape.
    fn item_type(
        &self,
        b: &mut Builder,
        reading: &Reading,
    ) -> Result<(Option<TensorType>, ValueId)> {
        let Some(ty) = self.facts.item.ty() else { return Ok((reading.stated(b)?, reading.shape)) };
        let sizes: Vec<_> = ty.shape.iter().map(|&size| size as i64).collect();
        Ok((Some(ty.clone()), b.vector(DType::I64, &sizes)))
    }

    fn dtype(&self, reading: &Reading) -> Result<DType> {
        let dtype = self.facts.item.ty().map(|ty| ty.dtype).or(reading.dtype);
        dtype.ok_or(Error::unsupported("a tensor of lists"))
    }

    pub fn get(&self, b: &mut Builder, index: ValueId, reading: &Reading) -> Result<Value> {
        if let Item::Constant(tensor) = &self.facts.item {
            return Ok(Value::Tensor(b.constant(tensor.clone())));
        }
        if self.is_packed() {
            let index = scalar_index(b, index)?;
            return Ok(Value::Tensor(b.take(self.value, index, 0, OutOfRange::Fail)?));
        }
        let ((ty, shape), dtype) = (self.item_type(b, reading)?, self.dtype(reading).ok());
        let item = emit(b, Effort::Direct, &[self.value, index, shape], &[ty], move |call| {
            Ok(vec![call.object::<Items>(0)?.get(call.int(1)?, dtype, call.tensor(2)?)?])
        })[0];
        Ok(match (&self.facts.item, dtype) {
            (Item::List(facts), _) => Value::List(item, (**facts).clone()),
            (Item::Tuple(members), _) => List::members(b, item, members)?,
            (_, None) => Value::List(item, Facts::UNKNOWN),
            _ => Value::of(b, item),
        })
    }

    /// The packed form of this list, if it has or can take one with rows of this type.
    fn packed_for(
        &self,
        b: &mut Builder,
        row: Option<&TensorType>,
        how: Placing,
    ) -> Option<ValueId> {
        let ty = with_rows(self.facts.length.filter(|_| !how.grows)?, row?);
        match self.facts.storage {
            Storage::Packed if ty == b.ty(self.value) => Some(self.value),
            Storage::Undecided => Some(b.splat(ty, 0)),
            _ => None,
        }
    }

    pub fn set(&self, b: &mut Builder, index: ValueId, item: &Value, how: Placing) -> Result<List> {
        if let Some(packed) = self.packed_for(b, Item::of(b, item).ty(), how) {
            let (index, row) = (scalar_index(b, index)?, b.expand(item.tensor()?, 0)?);
            return put_rows(b, packed, row, index);
        }
        let (value, item) = List::stored(b, item)?;
        let (item, length) = self.after_placing(item, how);
        Ok(self.changed(b, &[index, value], (&item, length), move |call, items| {
            items.set(call, call.int(1)?, call.datum(2)?.clone(), how)
        }))
    }

    fn after_placing(&self, item: Item, how: Placing) -> (Item, Option<usize>) {
        (item.join(&Item::Unset), self.facts.length.filter(|_| !how.grows))
    }

    /// Puts each row of a tensor at its index.
    pub fn scattered(
        &self,
        b: &mut Builder,
        rows: ValueId,
        indices: ValueId,
        how: Placing,
    ) -> Result<List> {
        let item = match b.graph().is_object(rows) {
            true => Item::Varying,
            false => List::packed(b, rows)?.facts.item,
        };
        if !b.graph().is_object(indices)
            && let Some(packed) = self.packed_for(b, item.ty(), how)
        {
            let rows = b.expand(rows, 1)?;
            return put_rows(b, packed, rows, indices);
        }
        let (item, length) = self.after_placing(item, how);
        Ok(self.changed(b, &[rows, indices], (&item, length), move |call, items| {
            let (rows, indices) = (Items::of_rows(call, call.tensor(1)?)?, call.ints(2)?);
            ensure!(rows.len() == indices.len(), "needs an index for each of {} rows", rows.len());
            let mut pairs = indices.into_iter().zip(rows.iter());
            pairs.try_for_each(|(index, (_, row))| items.set(call, index, row.clone(), how))
        }))
    }

    /// Cuts a tensor into parts of these lengths, which go to the first places.
    pub fn split(&self, b: &mut Builder, tensor: ValueId, lengths: ValueId, how: Placing) -> List {
        let (item, length) = self.after_placing(Item::Varying, how);
        self.changed(b, &[tensor, lengths], (&item, length), move |call, items| {
            let (tensor, lengths) = (call.tensor(1)?, call.sizes(2)?);
            let ((rows, row), mut start) = (rows_of(tensor)?, 0);
            let total = lengths.iter().copied().fold(0, usize::saturating_add);
            ensure!(total == rows, "cannot split {rows} rows into parts of {total} in all");
            for (index, length) in lengths.into_iter().enumerate() {
                let piece = part(tensor, start * element_count(row), &[&[length], row].concat())?;
                items.set(call, index as i64, piece.into(), how)?;
                start += length;
            }
            Ok(())
        })
    }

    /// The items at `indices`, or else all, along a new first axis.
    pub fn stacked(
        &self,
        b: &mut Builder,
        indices: Option<ValueId>,
        reading: &Reading,
    ) -> Result<Value> {
        let count = match indices {
            Some(indices) => fixed_type(b, indices).map(|ty| ty.count()),
            None => self.facts.length,
        };
        if self.is_packed() && count.is_some() {
            let take = |indices| b.take(self.value, indices, 0, OutOfRange::Fail);
            return indices.map_or(Ok(self.value), take).map(Value::Tensor);
        }
        let ((item, shape), dtype) = (self.item_type(b, reading)?, self.dtype(reading)?);
        let ty = count.zip(item).map(|(count, item)| with_rows(count, &item));
        let inputs: Vec<_> = [self.object(b), shape].into_iter().chain(indices).collect();
        let stacked = emit(b, Effort::Direct, &inputs, &[ty], move |call| {
            let items = call.object::<Items>(0)?;
            let indices = match indices {
                Some(_) => call.ints(2)?,
                None => (0..items.len() as i64).collect(),
            };
            Ok(vec![items.stack(&call, &indices, dtype, call.tensor(1)?)?.into()])
        })[0];
        Ok(Value::of(b, stacked))
    }

    /// The items joined along their first axis, and their sizes along it.
    pub fn concatenated(
        &self,
        b: &mut Builder,
        lengths: Option<ValueId>,
        reading: &Reading,
    ) -> Result<Vec<Value>> {
        let dtype = self.dtype(reading)?;
        let joined =
            self.facts.stacked().filter(|ty| ty.rank() > 1).map(|TensorType { shape, .. }| {
                TensorType::new(dtype, [&[element_count(&shape[..2])], &shape[2..]].concat())
            });
        let sizes = self.facts.length.map(|length| TensorType::new(DType::I64, [length]));
        let shape = self.item_type(b, reading)?.1;
        let inputs: Vec<_> = [self.object(b), shape].into_iter().chain(lengths).collect();
        let results = emit(b, Effort::Direct, &inputs, &[joined, sizes], move |call| {
            let lengths = if lengths.is_some() { call.sizes(2)? } else { Vec::new() };
            let items = call.object::<Items>(0)?;
            Ok(items.concatenate(&call, dtype, call.tensor(1)?, &lengths)?.map(Datum::from).into())
        });
        Ok(results.into_iter().map(|result| Value::of(b, result)).collect())
    }

    pub fn zeros(&self, b: &mut Builder) -> List {
        let value = match self.facts.storage {
            Storage::Packed => b.splat(b.ty(self.value), 0),
            Storage::Undecided => self.value,
            Storage::Object => emit(b, Effort::Direct, &[self.value], &[None], |call| {
                Ok(vec![zeroed(call.datum(0)?)?])
            })[0],
        };
        List {
            value,
            facts: Facts { item: self.facts.item.without_values(), ..self.facts.clone() },
        }
    }

    pub fn plus(&self, b: &mut Builder, other: &List) -> Result<List> {
        let mut facts = self.facts.join(&other.facts);
        facts.item = facts.item.without_values();
        let [first, second] = [self, other].map(|list| list.held_as(b, &facts));
        if facts.storage != Storage::Packed {
            let value = emit(b, Effort::Direct, &[first, second], &[None], |call| {
                Ok(vec![added(call.datum(0)?, call.datum(1)?)?])
            })[0];
            return Ok(List { value, facts });
        }
        // The gradient of a read is a list with one item. Adding that item alone keeps a loop linear.
        for (total, change) in [(first, second), (second, first)] {
            let node = b.graph().producer(change).clone();
            if let Op::Scatter(Scatter { indexing, combine: None }) = node.op
                && let [before, row, index] = node.inputs[..]
                && b.rank(index) == 0
                && matches!(&b.graph().producer(before).op,
                    Op::Constant(zeros) if *zeros == Tensor::splat(zeros.ty().clone(), 0))
            {
                let value = b.scatter([total, row], &[index], indexing, Some(Reducer::Sum))?;
                return Ok(List { value, facts });
            }
        }
        Ok(List { value: b.add(first, second)?, facts })
    }
}

fn put_rows(b: &mut Builder, packed: ValueId, rows: ValueId, indices: ValueId) -> Result<List> {
    let indexing = Indexing::elements(&b.shape(packed), vec![0], OutOfRange::Fail);
    let value = b.scatter([packed, rows], &[indices], indexing, None)?;
    List::packed(b, value)
}

fn scalar_index(b: &mut Builder, index: ValueId) -> Result<ValueId> {
    if !b.graph().is_object(index) {
        return b.reshape(index, &[]);
    }
    Ok(emit(b, Effort::Direct, &[index], &[Some(TensorType::new(DType::I64, []))], |call| {
        Ok(vec![Tensor::scalar(DType::I64, call.int(0)?).into()])
    })[0])
}
