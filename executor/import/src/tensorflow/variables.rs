//! Finds each variable's value in a checkpoint, by following the graph's own restore op.
//!
//! That op says which key goes to which variable in both kinds of checkpoint: those keyed by name
//! (TensorFlow 1), and those keyed by object path, where it calls a function.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use opscope_ir::{Module, Name, OpId, Tensor, TensorData, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::checkpoint::Checkpoint;
use crate::error::quoted;
use crate::{Options, Result};

/// No saver puts more ops between reading a value and assigning it.
const LONGEST_FORWARDING: usize = 16;

/// A recursive restore function is followed until the module has been seen this many times.
const MOST_VISITS: usize = 16;

/// What a value of the restoring program stands for.
#[derive(Clone)]
enum Origin {
    Node(Name),
    Saved(Saved),
}

#[derive(Clone)]
struct Saved {
    key: Bytes,
    slice: Bytes,
}

/// The values in the checkpoint at `prefix`, by node name.
pub fn read(
    module: &Module,
    restore: OpId,
    prefix: Option<&Path>,
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<Name, Tensor>> {
    let mut variables = BTreeMap::new();
    let mut assignments = assignments(module, restore);
    assignments.extend(originals(module, &assignments));
    if assignments.is_empty() {
        return Ok(variables);
    }
    let open = |prefix| Checkpoint::open(prefix, !options.skip_checksums);
    let Some(checkpoint) = prefix.map(open).transpose()?.flatten() else {
        let place = prefix.map_or(String::new(), |path| format!(" at {}.index", path.display()));
        let count = assignments.len();
        warnings
            .push(format!("there is no checkpoint{place}, so {count} variables have no values"));
        return Ok(variables);
    };
    let mut missing = Vec::new();
    for (node, saved) in assignments {
        let tensor = checkpoint.tensor(&saved.key, &String::from_utf8_lossy(&saved.slice));
        match tensor.map_err(|error| error.within(format_args!("variable {}", quoted(&node))))? {
            Some(tensor) => drop(variables.insert(node, tensor)),
            None => missing.push(node),
        }
    }
    if let Some(first) = missing.first() {
        let (count, first) = (missing.len(), quoted(first));
        warnings
            .push(format!("the checkpoint has no values for {count} variables, such as {first}"));
    }
    Ok(variables)
}

fn assignments(module: &Module, restore: OpId) -> BTreeMap<Name, Saved> {
    let functions = module.symbols();
    let mut visits = module.walk().count().saturating_mul(MOST_VISITS);
    let mut found = BTreeMap::new();
    let mut pending = vec![(ancestors(module, restore), FxHashMap::default())];
    while let Some((ops, arguments)) = pending.pop() {
        for op in ops.into_iter().map(|op| &module[op]) {
            let operand = |index: usize| origin(module, *op.operands.get(index)?, &arguments);
            let mut assign = |index, suffix| {
                if let (Some(Origin::Node(node)), Some(Origin::Saved(saved))) =
                    (operand(0), operand(index))
                {
                    found.insert(format!("{node}{suffix}").into(), saved);
                }
            };
            match &*op.name {
                "Assign" | "AssignVariableOp" => assign(1, ""),
                "LookupTableImport" | "LookupTableImportV2" => {
                    assign(1, ":keys");
                    assign(2, ":values");
                }
                name => {
                    let callee = functions.get(op.attributes.symbol("f").unwrap_or(name));
                    let Some(body) = callee.and_then(|&callee| module[callee].block(0)) else {
                        continue;
                    };
                    let Some(left) = visits.checked_sub(body.ops.len() + op.operands.len()) else {
                        return found;
                    };
                    visits = left;
                    let bound = body.arguments.iter().zip(0..op.operands.len());
                    let bound =
                        bound.filter_map(|(&argument, index)| Some((argument, operand(index)?)));
                    pending.push((body.ops.clone(), bound.collect()));
                }
            }
        }
    }
    found
}

/// `tf.saved_model.save` gives each Keras 3 variable a copy, and restores only that. The copy's
/// initializer reads the original, which is the one that signatures use.
fn originals(module: &Module, restored: &BTreeMap<Name, Saved>) -> Vec<(Name, Saved)> {
    let operand = |op: OpId, index: usize| module[*module[op].operands.get(index)?].producer;
    let original = |assign: OpId| {
        let saved = restored.get(module.node_name(operand(assign, 0)?)?)?;
        let read = operand(assign, 1).filter(|&read| &*module[read].name == "ReadVariableOp")?;
        let name = module.node_name(operand(read, 0)?)?;
        (!restored.contains_key(name)).then(|| (name.clone(), saved.clone()))
    };
    module
        .walk()
        .filter(|&op| &*module[op].name == "AssignVariableOp")
        .filter_map(original)
        .collect()
}

/// An op and all that it waits for.
fn ancestors(module: &Module, op: OpId) -> Vec<OpId> {
    let mut seen = FxHashSet::from_iter([op]);
    let mut found = vec![op];
    let mut next = 0;
    while let Some(op) = found.get(next).map(|&op| &module[op]) {
        let producers = op.operands.iter().filter_map(|&value| module[value].producer);
        found.extend(producers.chain(op.controls.iter().copied()).filter(|&op| seen.insert(op)));
        next += 1;
    }
    found
}

fn origin(
    module: &Module,
    mut value: ValueId,
    arguments: &FxHashMap<ValueId, Origin>,
) -> Option<Origin> {
    for _ in 0..LONGEST_FORWARDING {
        let Some((id, result)) = module.definition(value) else {
            return arguments.get(&value).cloned();
        };
        let op = &module[id];
        match &*op.name {
            "Identity" => value = *op.operands.first()?,
            "RestoreV2" => {
                let string = |operand: usize| {
                    let constant = &module[module[*op.operands.get(operand)?].producer?];
                    match constant.attributes.get("value")?.as_tensor()?.data() {
                        TensorData::Strings(all) => all.get(result).or(all.last()).cloned(),
                        _ => None,
                    }
                };
                return Some(Origin::Saved(Saved { key: string(1)?, slice: string(2)? }));
            }
            _ => return module.node_name(id).cloned().map(Origin::Node),
        }
    }
    None
}
