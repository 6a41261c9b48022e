//! A model's own functions, whose nodes may take attributes from the caller.

use opscope_import::onnx::{CALLEE, DEFAULTS, NODE_NAME, REFERENCE};
use opscope_ir::{Attribute, Attributes, Module, Name, Op, OpId};
use opscope_runtime::{Error, Result};
use rustc_hash::FxHashMap;

use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::value::Value;

/// The nodes of all copies of functions together.
const MOST_COPIED: usize = 1 << 20;

pub(super) fn call<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let function = lowerer.symbol(op.module, op.symbol(CALLEE)?)?;
    let count = op.module[function].block(0).map_or(0, |body| body.arguments.len());
    let mut arguments = op.inputs.clone();
    arguments.resize(count.max(arguments.len()), Value::Token);
    lowerer.inline(op.module, function, arguments)
}

pub(super) fn unresolved(_: &mut Lowerer, _: &Source) -> Result<Vec<Value>> {
    Err(Error::invalid(format!(
        "it takes an attribute from a caller, but has none, or the limit of {MOST_COPIED} such \
         nodes is passed"
    )))
}

fn reference(attribute: &Attribute) -> Option<&str> {
    match attribute {
        Attribute::Enum { name, case } if &**name == REFERENCE => Some(case),
        _ => None,
    }
}

pub(super) fn has_references(op: &Op) -> bool {
    op.attributes.iter().any(|(_, attribute)| reference(attribute).is_some())
}

/// Gives each function that refers to its caller's attributes a copy for each set of their values.
pub(super) fn specialised(module: &Module) -> Option<Module> {
    let is_generic = |&(_, function): &(&str, OpId)| {
        module[function].attributes.get(DEFAULTS).is_some()
            && module.walk_from(function).any(|op| has_references(&module[op]))
    };
    let generic: FxHashMap<_, _> = module.symbols().into_iter().filter(is_generic).collect();
    if generic.is_empty() {
        return None;
    }
    let (mut result, mut copies) = (module.clone(), Vec::new());
    // A tensor's text is clipped, so it only narrows the search.
    let mut known = FxHashMap::<(OpId, String), Vec<(Attributes, Name)>>::default();
    let mut pending: Vec<_> = module.walk().filter(|&op| !has_references(&module[op])).collect();
    let mut copied = 0;
    while let Some(call) = pending.pop().filter(|_| copied < MOST_COPIED) {
        let Some((&name, &function)) =
            result[call].attributes.symbol(CALLEE).and_then(|name| generic.get_key_value(name))
        else {
            continue;
        };
        let mut values = result[call].attributes.clone();
        values.remove(NODE_NAME);
        let defaults = module[function].attributes.get(DEFAULTS).and_then(Attribute::as_fields);
        values.extend(defaults.cloned().unwrap_or_default());
        let alike = known.entry((function, format!("{values:?}"))).or_default();
        let found =
            alike.iter().find(|(others, _)| *others == values).map(|(_, name)| name.clone());
        let name = found.unwrap_or_else(|| {
            let name = Name::from(format!("{name}#{}", copies.len() + 1));
            let copy = copy_with(&mut result, function, &values);
            result[copy].attributes.set("sym_name", Attribute::string(&*name));
            let before = pending.len();
            pending.extend(result.walk_from(copy));
            copied += pending.len() - before;
            copies.push(copy);
            alike.push((values, name.clone()));
            name
        });
        result[call].attributes.set(CALLEE, Attribute::Symbol(name));
    }
    result[*module.roots.first()?].regions.first_mut()?.blocks.first_mut()?.ops.extend(copies);
    Some(result)
}

/// A copy shares its values with the original, since each call defines them anew.
fn copy_with(module: &mut Module, original: OpId, values: &Attributes) -> OpId {
    let mut op = module[original].clone();
    let resolve = |(name, attribute): (Name, Attribute)| match reference(&attribute) {
        Some(source) => Some((name, values.get(source)?.clone())),
        None => Some((name, attribute)),
    };
    op.attributes = op.attributes.into_iter().filter_map(resolve).collect();
    for block in op.regions.iter_mut().flat_map(|region| &mut region.blocks) {
        block.ops.iter_mut().for_each(|inner| *inner = copy_with(module, *inner, values));
    }
    module.add_op(op)
}
