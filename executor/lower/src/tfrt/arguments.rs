//! The types of a TFRT function's arguments, from their attributes and the ops that use them.

use std::sync::Arc;

use opscope_ir::{Attribute, Dimensions, FunctionType, Module, Op, OpId, Type, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::unwrap::{is_tensor, wrapped};
use crate::tf::definitions::Definition;

/// Gives each function's arguments the types that the `tf` dialect would. Only those of the entry
/// are ever checked.
pub(super) fn state_types(module: &mut Module) {
    let flows = Flows::of(module);
    let typed = |function: OpId| {
        let arguments = module[function].block(0)?.arguments.clone();
        let of = |(index, &argument)| flows.argument_type(function, index, argument);
        let inputs = arguments.iter().enumerate().map(of).collect();
        let results = module[function].function_type()?.results.clone();
        Some((function, arguments, FunctionType { inputs, results }))
    };
    let functions: Vec<_> = module.definitions().into_iter().filter_map(typed).collect();
    for (function, arguments, ty) in functions {
        arguments.into_iter().zip(&ty.inputs).for_each(|(value, ty)| module[value].ty = ty.clone());
        let ty = Attribute::Type(Type::Function(Arc::new(ty)));
        module[function].attributes.set("function_type", ty);
    }
}

/// Where each tensor goes without being changed, and what the op that takes it says of it.
struct Flows<'m> {
    module: &'m Module,
    onward: FxHashMap<ValueId, Vec<ValueId>>,
    elements: FxHashMap<ValueId, Type>,
}

impl<'m> Flows<'m> {
    fn of(module: &'m Module) -> Flows<'m> {
        let mut flows =
            Flows { module, onward: FxHashMap::default(), elements: FxHashMap::default() };
        let symbols = module.symbols();
        for op in module.walk().map(|id| &module[id]) {
            if let Some(inner) = wrapped(op) {
                flows.note_elements(&module[inner]);
            }
            let names = op.attributes.iter().flat_map(|(_, attribute)| {
                attribute.as_list().unwrap_or(std::slice::from_ref(attribute))
            });
            let callees = names.filter_map(|name| match name {
                Attribute::Symbol(name) => module[*symbols.get(&**name)?].block(0),
                _ => None,
            });
            // What selects a branch comes first, so operands and arguments agree from the end.
            for body in callees {
                flows.connect(op.operands.iter().rev().zip(body.arguments.iter().rev()));
            }
            match op.short_name() {
                "copy_if_small" => flows.connect(op.operands.iter().cycle().zip(&op.results)),
                name if name.contains("tensorhandle") => {
                    flows.connect(op.operands.iter().zip(&op.results))
                }
                _ => {}
            }
        }
        flows
    }

    fn connect<'v>(&mut self, pairs: impl Iterator<Item = (&'v ValueId, &'v ValueId)>) {
        pairs.for_each(|(&from, &to)| self.onward.entry(from).or_default().push(to));
    }

    fn note_elements(&mut self, op: &Op) {
        let Some(definition) = Definition::of(op.short_name()) else { return };
        for (&operand, element) in
            op.operands.iter().zip(definition.operand_elements(&op.attributes))
        {
            let held = || op.attributes.get("dtype").or(op.attributes.get("T"))?.as_type();
            let element = match (element, held()) {
                (Type::Unknown, _) => continue,
                (Type::Resource(_), Some(held)) if held.dtype().is_some() => {
                    Type::Resource(Arc::new([Type::tensor(None, held.clone())]))
                }
                (element, _) => element,
            };
            self.elements.entry(operand).or_insert(element);
        }
    }

    fn element(&self, argument: ValueId) -> Type {
        let (mut pending, mut seen) = (vec![argument], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if let Some(element) = self.elements.get(&value) {
                return element.clone();
            }
            let onward = self.onward.get(&value).into_iter().flatten();
            pending.extend(onward.filter(|&&next| seen.insert(next)));
        }
        Type::Unknown
    }

    fn argument_type(&self, function: OpId, index: usize, argument: ValueId) -> Type {
        let (op, declared) = (&self.module[function], &self.module[argument].ty);
        match declared {
            Type::Other(name) if is_runtime_object(name) => return Type::Other("none".into()),
            _ if !is_tensor(declared) => return declared.clone(),
            _ => {}
        }
        let own = |key| op.argument_attributes(index)?.get(key)?.as_list()?.first();
        let stated = |key| own(key).and_then(Attribute::as_type).cloned();
        if let Some(held) = stated("tf._handle_dtypes") {
            let held = Type::tensor(own("tf._handle_shapes").and_then(dimensions), held);
            return Type::tensor(None, Type::Resource(Arc::new([held])));
        }
        // TensorFlow's list of shapes does not count the chain.
        let listed =
            || op.attributes.get("tf._input_shapes")?.as_list()?.get(index.checked_sub(1)?);
        let shape = own("tf._output_shapes").or_else(listed).and_then(dimensions);
        Type::tensor(shape, stated("tf._output_types").unwrap_or_else(|| self.element(argument)))
    }
}

fn is_runtime_object(name: &str) -> bool {
    matches!(name, "!tfrt_fallback.tf_allocator" | "!corert.ophandler" | "!tfrt.device")
}

fn dimensions(shape: &Attribute) -> Option<Dimensions> {
    match shape {
        Attribute::Shape(dimensions) => dimensions.clone(),
        _ => None,
    }
}
