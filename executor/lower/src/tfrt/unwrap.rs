//! Puts beside each `executeop` the TensorFlow op that it wraps, as the `tf` rules expect one.

use std::sync::Arc;

use opscope_ir::{Attribute, Attributes, Module, Op, OpId, Type, ValueId};

use super::arguments::state_types;
use crate::table::Dialect;
use crate::tf::definitions::Definition;

/// The attribute that holds the wrapped op's id. No file can spell it.
const WRAPPED: &str = "\0wrapped";

/// `tf.MatMul`, for an `executeop` of any kind.
pub(super) fn wrapped_name(op: &Op) -> Option<&str> {
    let is_execute = Dialect::of(op) == Dialect::Tfrt && op.short_name().starts_with("executeop");
    op.attributes.str("op_name").filter(|_| is_execute)
}

/// The op inside an `executeop`, or the `tf.BatchFunction` that a `batch_function` stands for.
pub(super) fn wrapped(op: &Op) -> Option<OpId> {
    op.attributes.int(WRAPPED).map(|id| OpId::from_u32(id as u32))
}

pub(super) fn is_tensor(ty: &Type) -> bool {
    matches!(ty, Type::Other(name) if matches!(&**name, "!tfrt_fallback.tf_tensor" | "!corert.tensorhandle"))
}

/// The module with its wrapped ops and the types of its arguments; `None` if it has no TFRT op.
pub(super) fn unwrapped(module: &Module) -> Option<Arc<Module>> {
    let ops = module.walk().filter(|&id| Dialect::of(&module[id]) == Dialect::Tfrt);
    let ops: Vec<_> = ops.collect();
    if ops.is_empty() {
        return None;
    }
    let mut module = Module::clone(module);
    for id in ops {
        module[id].attributes.remove(WRAPPED);
        let is_batch = module[id].short_name() == "batch_function";
        if let Some(name) = wrapped_name(&module[id]).or(is_batch.then_some("tf.BatchFunction")) {
            let inner = Op::new(name);
            unwrap(&mut module, id, inner);
        }
    }
    state_types(&mut module);
    Some(Arc::new(module))
}

fn unwrap(module: &mut Module, id: OpId, mut inner: Op) {
    let outer = &module[id];
    let tensors = |values: &[ValueId]| -> Vec<_> {
        values.iter().copied().filter(|&value| is_tensor(&module[value].ty)).collect()
    };
    inner.attributes =
        ["op_attrs", "op_func_attrs"].iter().flat_map(|key| pairs(outer, key)).collect();
    inner.attributes.extend(outer.attributes.get("f").map(|function| ("f", function.clone())));
    (inner.operands, inner.location, inner.span) =
        (tensors(&outer.operands), outer.location, outer.span);
    let count = tensors(&outer.results).len();
    if inner.short_name() == "XlaCallModule" {
        read_module(&mut inner.attributes);
    }

    let definition = Definition::of(inner.short_name());
    let elements = definition.map(|op| op.result_elements(&inner.attributes)).unwrap_or_default();
    let elements = elements.into_iter().chain(std::iter::repeat(Type::Unknown)).take(count);
    inner.results = elements.map(|element| module.add_value(Type::tensor(None, element))).collect();
    let fused = inner.attributes.get("fused_ops").cloned();
    let inner = module.add_op(inner);
    module[id].attributes.set(WRAPPED, Attribute::int(inner.as_u32().into()));
    module[id].attributes.extend(fused.map(|ops| ("fused_ops", ops)));
}

fn pairs<'o>(op: &'o Op, key: &str) -> impl Iterator<Item = (&'o str, Attribute)> + use<'o> {
    let pairs = op.attributes.get(key).and_then(Attribute::as_list).unwrap_or_default();
    pairs.iter().filter_map(|pair| match pair.as_list()? {
        [name, value] => Some((name.as_str()?, value.clone())),
        _ => None,
    })
}

/// A program that cannot be read stays a string, which the op's rule refuses.
fn read_module(attributes: &mut Attributes) {
    let bytes = attributes.get("module").and_then(Attribute::as_bytes).cloned();
    if let Some(Ok(model)) = bytes.map(|bytes| opscope_import::read(bytes, &Default::default())) {
        attributes.set("module", Attribute::Module(Arc::new(model.module)));
    }
}
