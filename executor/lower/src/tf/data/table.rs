//! Hash tables. Those that a step only reads are filled once, before the first step.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use immutable_chunkmap::map::Map;
use opscope_ir::{Attribute, DType, Name, Tensor, TensorType, element_count};
use opscope_runtime::{Datum, Error, OriginId, Result, ValueId, VariableId, ensure};
use rustc_hash::FxHashMap;

use super::call::{Call, Effort, dtype_of, emit, result_dtype, type_attribute, type_of};
use super::elements::{Filling, numbers, part};
use super::vocabulary::Layout;
use crate::lowerer::Lowerer;
use crate::resource::Resource;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::tf::data::State;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("AnonymousHashTable", General(handle)),
    ("AnonymousMutableDenseHashTable", General(handle)),
    ("AnonymousMutableHashTable", General(handle)),
    ("AnonymousMutableHashTableOfTensors", General(handle)),
    ("HashTable", General(handle)),
    ("HashTableV2", General(handle)),
    ("InitializeTable", General(import)),
    ("InitializeTableFromTextFile", General(import_file)),
    ("InitializeTableFromTextFileV2", General(import_file)),
    ("InitializeTableV2", General(import)),
    ("LookupTableExport", General(export)),
    ("LookupTableExportV2", General(export)),
    ("LookupTableFind", General(find)),
    ("LookupTableFindV2", General(find)),
    ("LookupTableImport", General(import)),
    ("LookupTableImportV2", General(import)),
    ("LookupTableInsert", General(insert)),
    ("LookupTableInsertV2", General(insert)),
    ("LookupTableRemoveV2", General(remove)),
    ("LookupTableSize", General(size)),
    ("LookupTableSizeV2", General(size)),
    ("MutableDenseHashTable", General(handle)),
    ("MutableDenseHashTableV2", General(handle)),
    ("MutableHashTable", General(handle)),
    ("MutableHashTableOfTensors", General(handle)),
    ("MutableHashTableOfTensorsV2", General(handle)),
    ("MutableHashTableV2", General(handle)),
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Number(i64),
    Text(Bytes),
}

fn keys(tensor: &Tensor) -> impl Iterator<Item = Key> + '_ {
    let numbers = tensor.scalars().map(|number| Key::Number(number.to_i64()));
    numbers.chain(tensor.strings().cloned().map(Key::Text))
}

/// A change shares all else with the table that it was made from.
#[derive(Clone, Default)]
struct Table {
    imported: Option<Arc<Imported>>,
    /// What was inserted or removed since.
    changes: Map<Key, Option<Arc<Tensor>>, 16>,
    size: usize,
    /// The keys that mark the free places of a dense table, and so are in its checkpoint.
    markers: Vec<Key>,
}

struct Imported {
    rows: FxHashMap<Key, usize>,
    values: Tensor,
}

impl Table {
    /// The tensor that holds the value of a key, and its row there.
    fn find(&self, key: &Key) -> Option<(&Tensor, usize)> {
        match self.changes.get(key) {
            Some(changed) => Some((changed.as_deref()?, 0)),
            None => {
                let Imported { rows, values } = &**self.imported.as_ref()?;
                Some((values, *rows.get(key)?))
            }
        }
    }

    fn set(&mut self, key: Key, value: Option<Tensor>) {
        self.size =
            self.size + usize::from(value.is_some()) - usize::from(self.find(&key).is_some());
        self.changes.insert_cow(key, value.map(Arc::new));
    }

    fn import(&mut self, all: &Tensor, values: &Tensor) -> Result<()> {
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
pub(super) type Tables = FxHashMap<VariableId, Facts>;

#[derive(Clone, Default)]
pub(super) struct Facts {
    /// Of the keys and the values.
    dtypes: [Option<DType>; 2],
    value_shape: Vec<usize>,
    /// Whether it is meant to be empty, or something fills it.
    has_contents: bool,
}

fn handle(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let node = op.module.node_name(op.id).cloned();
    let shared = op.attributes.str("shared_name").filter(|name| !name.is_empty()).map(Name::from);
    let name = shared.or(node.clone()).unwrap_or_else(|| format!("of {}", op.id).into());
    let names = vec![format!("table {name}").into()];
    let handle = lowerer.resource(Resource { names, ..Resource::default() });
    let mut markers = Vec::new();
    for marker in op.tensors()? {
        let marker = lowerer.b.known(marker)?.filter(|marker| marker.count() == 1);
        markers.extend(keys(&marker.ok_or(Error::unsupported("a table whose keys are vectors"))?));
    }
    let variable = variable(lowerer, &handle, markers)?;

    let facts = lowerer.state::<State>().tables.entry(variable).or_default();
    facts.dtypes = ["key_dtype", "value_dtype"].map(|name| type_attribute(op, name));
    facts.has_contents |= op.op().short_name().contains("Mutable");
    if let Some(Attribute::Shape(Some(sizes))) = op.attributes.get("value_shape") {
        facts.value_shape = sizes.iter().flatten().copied().collect();
    }
    let saved = |part| op.module.bundle.variables.get(&*format!("{}:{part}", node.as_ref()?));
    if let (Some(all), Some(values)) = (saved("keys").cloned(), saved("values").cloned()) {
        once(lowerer, |lowerer| {
            update(lowerer, &handle, &[], move |_, table| table.import(&all, &values))
        })?;
    }
    Ok(vec![handle])
}

/// Lowers something that runs before the first step, whichever op first meets the table.
fn once<T>(lowerer: &mut Lowerer, lower: impl FnOnce(&mut Lowerer) -> Result<T>) -> Result<T> {
    let origin = lowerer.b.origin();
    lowerer.b.set_origin(OriginId::INTERNAL);
    let outcome = lowerer.in_setup(|lowerer| lower(lowerer));
    lowerer.b.set_origin(origin);
    outcome
}

/// The variable that holds a table, which starts empty.
fn variable(lowerer: &mut Lowerer, handle: &Value, markers: Vec<Key>) -> Result<VariableId> {
    let variable = lowerer.object_variable(handle)?;
    if let Entry::Vacant(place) = lowerer.state::<State>().tables.entry(variable) {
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

fn read(lowerer: &mut Lowerer, handle: &Value) -> Result<(ValueId, Facts)> {
    let variable = variable(lowerer, handle, Vec::new())?;
    Ok((lowerer.b.read(variable), lowerer.state::<State>().tables[&variable].clone()))
}

/// `change` finds `operands` from 1 on.
fn update(
    lowerer: &mut Lowerer,
    handle: &Value,
    operands: &[Value],
    change: impl Fn(&Call, &mut Table) -> Result<()> + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    let variable = variable(lowerer, handle, Vec::new())?;
    lowerer.state::<State>().tables.entry(variable).or_default().has_contents = true;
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

fn import(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    update(lowerer, op.value(0)?, &op.inputs[1..], |call, table| {
        table.import(call.tensor(1)?, call.tensor(2)?)
    })
}

fn import_file(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let layout = Layout::of(op, read(lowerer, op.value(0)?)?.1.dtypes, &lowerer.options.folder)?;
    update(lowerer, op.value(0)?, &op.inputs[1..], move |call, table| {
        let [keys, values] = layout.read(call, call.string(1)?)?;
        table.import(&keys, &values)
    })
}

fn insert(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    update(lowerer, op.value(0)?, &op.inputs[1..], |call, table| {
        let (all, values) = (call.tensor(1)?, call.tensor(2)?);
        let mismatch = || Error::invalid(format!("{} does not match {}", values.ty(), all.ty()));
        let shape = values.shape().strip_prefix(all.shape()).ok_or_else(mismatch)?;
        for (row, key) in keys(all).enumerate() {
            table.set(key, Some(part(values, row * element_count(shape), shape)?));
        }
        call.allow(table.changes.len())
    })
}

fn remove(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    update(lowerer, op.value(0)?, &op.inputs[1..], |call, table| {
        keys(call.tensor(1)?).for_each(|key| table.set(key, None));
        Ok(())
    })
}

fn find(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (table, Facts { value_shape, has_contents, .. }) = read(lowerer, op.value(0)?)?;
    if !has_contents {
        lowerer.notice("Nothing in this file fills a table, so its lookups give the default.");
    }
    let b = &mut lowerer.b;
    let dtype = dtype_of(b, op, 2).or(result_dtype(op, 0, "Tout"));
    let shape = type_of(b, op, 1).map(|keys| [keys.shape, value_shape.clone()].concat());
    let ty = dtype.zip(shape).map(|(dtype, shape)| TensorType { dtype, shape });
    let inputs = [table, op.value(1)?.held()?, op.value(2)?.held()?];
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

fn size(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (table, ty) = (read(lowerer, op.value(0)?)?.0, TensorType::new(DType::I64, []));
    let size = emit(&mut lowerer.b, Effort::Direct, &[table], &[Some(ty)], |call| {
        Ok(vec![Tensor::scalar(DType::I64, call.object::<Table>(0)?.size as u64).into()])
    });
    Ok(vec![Value::Tensor(size[0])])
}

/// The pairs come in no particular order, as in TensorFlow.
fn export(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (table, Facts { value_shape, .. }) = read(lowerer, op.value(0)?)?;
    let dtypes = result_dtype(op, 0, "Tkeys").zip(result_dtype(op, 1, "Tvalues"));
    let (key_dtype, dtype) =
        dtypes.ok_or(Error::invalid("the types of the results are missing"))?;
    let results = emit(&mut lowerer.b, Effort::General, &[table], &[None, None], move |call| {
        let table = call.object::<Table>(0)?;
        let imported = table.imported.iter().flat_map(|imported| imported.rows.keys());
        let all = imported.filter(|&key| table.changes.get(key).is_none());
        let mut values = Filling::new(&call, dtype, [&[table.size], &value_shape[..]].concat())?;
        let (mut integers, mut strings) = (Vec::new(), Vec::new());
        for key in all.chain(table.changes.into_iter().map(|(key, _)| key)) {
            let Some((from, row)) = table.find(key) else { continue };
            values.push_row(from, row, element_count(&value_shape))?;
            match key {
                Key::Number(number) => integers.push(*number),
                Key::Text(text) => strings.push(text.clone()),
            }
        }
        let keys = match key_dtype {
            DType::String => Tensor::from_strings([table.size], strings)?,
            _ => numbers(key_dtype, [table.size], integers)?,
        };
        Ok(vec![keys.into(), values.finish()?.into()])
    });
    Ok(results.into_iter().map(Value::Dynamic).collect())
}
