//! Hash tables. Those that a step only reads are filled once, before the first step.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use immutable_chunkmap::map::Map;
use opscope_ir::{DType, Tensor, TensorType, element_count};
use opscope_runtime::{Datum, Input, OriginId, Result, Role, ValueId, VariableId, ensure};
use rustc_hash::FxHashMap;

use crate::lowerer::Lowerer;
use crate::objects::call::{Call, Effort, dtype_of, emit, type_of};
use crate::objects::elements::Filling;
use crate::source::Source;
use crate::value::Value;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Number(i64),
    Text(Bytes),
}

pub(crate) fn keys(tensor: &Tensor) -> impl Iterator<Item = Key> + '_ {
    let numbers = tensor.scalars().map(|number| Key::Number(number.to_i64()));
    numbers.chain(tensor.strings().cloned().map(Key::Text))
}

/// A change shares all else with the table that it was made from.
#[derive(Clone, Default)]
pub(crate) struct Table {
    pub imported: Option<Arc<Imported>>,
    /// What was inserted or removed since.
    pub changes: Map<Key, Option<Arc<Tensor>>, 16>,
    pub size: usize,
    /// The keys that mark the free places of a dense table, and so are in its checkpoint.
    markers: Vec<Key>,
}

pub(crate) struct Imported {
    pub rows: FxHashMap<Key, usize>,
    values: Tensor,
}

impl Table {
    /// The tensor that holds the value of a key, and its row there.
    pub fn find(&self, key: &Key) -> Option<(&Tensor, usize)> {
        match self.changes.get(key) {
            Some(changed) => Some((changed.as_deref()?, 0)),
            None => {
                let Imported { rows, values } = &**self.imported.as_ref()?;
                Some((values, *rows.get(key)?))
            }
        }
    }

    pub fn set(&mut self, key: Key, value: Option<Tensor>) {
        self.size =
            self.size + usize::from(value.is_some()) - usize::from(self.find(&key).is_some());
        self.changes.insert_cow(key, value.map(Arc::new));
    }

    pub fn import(&mut self, all: &Tensor, values: &Tensor) -> Result<()> {
        ensure!(
            values.count().is_multiple_of(all.count()),
            "the keys are {}, but the values {}",
            all.ty(),
            values.ty()
        );
        let pairs = keys(all).zip(0..).filter(|(key, _)| !self.markers.contains(key));
        let rows: FxHashMap<_, _> = pairs.collect();
        (self.size, self.changes) = (rows.len(), Default::default());
        self.imported = Some(Arc::new(Imported { rows, values: values.clone() }));
        Ok(())
    }
}

/// What is known of each table, by the variable that holds it.
#[derive(Default)]
pub(crate) struct Tables(pub FxHashMap<VariableId, Facts>);

#[derive(Clone, Default)]
pub(crate) struct Facts {
    /// Of the keys and the values.
    pub dtypes: [Option<DType>; 2],
    pub value_shape: Vec<usize>,
    /// Whether it is meant to be empty, or something fills it.
    pub has_contents: bool,
}

/// Lowers something that runs before the first step, whichever op first meets the table.
pub(crate) fn once<T>(
    lowerer: &mut Lowerer,
    lower: impl FnOnce(&mut Lowerer) -> Result<T>,
) -> Result<T> {
    let origin = lowerer.b.origin();
    lowerer.b.set_origin(OriginId::INTERNAL);
    let outcome = lowerer.in_setup(|lowerer| lower(lowerer));
    lowerer.b.set_origin(origin);
    outcome
}

/// The variable that holds a table, which starts empty.
pub(crate) fn variable(
    lowerer: &mut Lowerer,
    handle: &Value,
    markers: Vec<Key>,
) -> Result<VariableId> {
    let variable = lowerer.object_variable(handle)?;
    if let Entry::Vacant(place) = lowerer.state::<Tables>().0.entry(variable) {
        place.insert(Facts::default());
        once(lowerer, |lowerer| {
            let empty = emit(&mut lowerer.b, Effort::Direct, &[], &[None], move |_| {
                Ok(vec![Datum::other(Table { markers: markers.clone(), ..Table::default() })])
            });
            lowerer.b.write(variable, empty[0])
        })?;
    }
    Ok(variable)
}

pub(crate) fn read(lowerer: &mut Lowerer, handle: &Value) -> Result<(ValueId, Facts)> {
    let variable = variable(lowerer, handle, Vec::new())?;
    Ok((lowerer.b.read(variable), lowerer.state::<Tables>().0[&variable].clone()))
}

/// `change` finds `operands` from 1 on.
pub(crate) fn update(
    lowerer: &mut Lowerer,
    handle: &Value,
    operands: &[Value],
    change: impl Fn(&Call, &mut Table) -> Result<()> + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    let variable = variable(lowerer, handle, Vec::new())?;
    lowerer.state::<Tables>().0.entry(variable).or_default().has_contents = true;
    let table = Ok(lowerer.b.read(variable));
    let inputs = [table].into_iter().chain(operands.iter().map(Value::held));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let changed = emit(&mut lowerer.b, Effort::General, &inputs, &[None], move |call| {
        let mut table = call.object::<Table>(0)?.clone();
        change(&call, &mut table)?;
        Ok(vec![Datum::other(table)])
    });
    lowerer.b.write(variable, changed[0])?;
    Ok(Vec::new())
}

pub(crate) fn import(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    update(lowerer, op.value(0)?, &op.inputs[1..], |call, table| {
        table.import(call.tensor(1)?, call.tensor(2)?)
    })
}

/// An empty input that stands for what a table should hold, so that results are known to lack it.
fn missing_contents(lowerer: &mut Lowerer, handle: &Value) -> Result<ValueId> {
    lowerer.notice("Nothing in this file fills a table, so its lookups give the default.");
    let table = lowerer.resource_of(handle)?.names.first().cloned().unwrap_or_default();
    let (name, ty) = (format!("the contents of {table}").into(), TensorType::new(DType::Bool, [0]));
    let input = Input { name, aliases: Vec::new(), ty, role: Role::Elided, stored: None };
    let input = lowerer.b.add_input(input);
    Ok(lowerer.b.input(input))
}

pub(crate) fn find(
    lowerer: &mut Lowerer,
    op: &Source,
    declared: Option<DType>,
) -> Result<Vec<Value>> {
    let (table, Facts { value_shape, has_contents, .. }) = read(lowerer, op.value(0)?)?;
    let missing = (!has_contents).then(|| missing_contents(lowerer, op.value(0)?)).transpose()?;
    let b = &mut lowerer.b;
    let dtype = dtype_of(b, op, 2).or(declared);
    let shape = type_of(b, op, 1).map(|keys| [keys.shape, value_shape.clone()].concat());
    let ty = dtype.zip(shape).map(|(dtype, shape)| TensorType { dtype, shape });
    let mut inputs = vec![table, op.value(1)?.held()?, op.value(2)?.held()?];
    inputs.extend(missing);
    let found = emit(b, Effort::Direct, &inputs, &[ty], move |call| {
        let (table, all, default) = (call.object::<Table>(0)?, call.tensor(1)?, call.tensor(2)?);
        let width = element_count(&value_shape);
        let mut found = Filling::new(&call, default.dtype(), [all.shape(), &value_shape].concat())?;
        for (position, key) in keys(all).enumerate() {
            // There is one default, or one for each key.
            let own = if default.count() > width { position } else { 0 };
            let (values, row) = table.find(&key).unwrap_or((default, own));
            found.push_row(values, row, width)?;
        }
        Ok(vec![found.finish()?.into()])
    });
    Ok(vec![Value::of(b, found[0])])
}

pub(crate) fn size(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (table, ty) = (read(lowerer, op.value(0)?)?.0, TensorType::new(DType::I64, []));
    let size = emit(&mut lowerer.b, Effort::Direct, &[table], &[Some(ty)], |call| {
        Ok(vec![Tensor::scalar(DType::I64, call.object::<Table>(0)?.size as u64).into()])
    });
    Ok(vec![Value::Tensor(size[0])])
}
