//! The ops on hash tables.

use opscope_ir::{Attribute, DType, Name, Tensor, element_count};
use opscope_runtime::{Error, Result};

use super::call::{Effort, emit, result_dtype, type_attribute};
use super::elements::{Filling, numbers, part};
use super::vocabulary::Layout;
use crate::common::table::{
    Facts, Key, Table, Tables, find, import, keys, once, read, size, update, variable,
};
use crate::lowerer::Lowerer;
use crate::resource::Resource;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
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
    ("LookupTableFind", General(|lowerer, op| find(lowerer, op, result_dtype(op, 0, "Tout")))),
    ("LookupTableFindV2", General(|lowerer, op| find(lowerer, op, result_dtype(op, 0, "Tout")))),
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

    let facts = lowerer.state::<Tables>().0.entry(variable).or_default();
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
