//! One source op as a node, with its types both on its values and in its attributes.

use std::sync::Arc;

use opscope_ir::{Attribute, Attributes, Dimensions, Name, OpId, Type, ValueId};
use opscope_lower::{Definition, Effect};
use opscope_runtime::Result;

use super::{Reader, Scope};
use crate::program::{Node, Place, Spot};

/// Says nothing of what an op computes, and goes stale when ops are moved.
fn is_annotation(key: &str) -> bool {
    matches!(
        key,
        "_output_shapes" | "_class" | "_collective_manager_ids" | "_read_only_resource_inputs"
    ) || matches!(key, "_has_manual_control_dependencies" | "_lower_using_switch_merge")
        || key.starts_with("f.")
}

fn stated_shape(attribute: Option<&Attribute>) -> Option<Dimensions> {
    let attribute = attribute?;
    match attribute.as_list().map_or(Some(attribute), <[_]>::first)? {
        Attribute::Shape(dimensions) => dimensions.clone(),
        _ => None,
    }
}

/// A GraphDef's reference to a function, which may have attributes, as a symbol.
fn with_symbols(attribute: Attribute) -> Attribute {
    match (&attribute, attribute.as_symbol()) {
        (Attribute::Dialect(function), Some(name)) if &*function.name == "tf_type.func" => {
            Attribute::Symbol(name.into())
        }
        (Attribute::List(items), _) => {
            Attribute::List(items.iter().cloned().map(with_symbols).collect())
        }
        _ => attribute,
    }
}

/// What a resource or a variant holds, as the attributes of the op that makes it.
fn held_attributes(op: &str, result: &Type) -> Vec<(&'static str, Attribute)> {
    let element = |held: &Type| Attribute::Type(held.element().clone());
    let shape = |held: &Type| Attribute::Shape(held.dimensions().map(<[_]>::to_vec));
    match (op, result.element()) {
        ("VarHandleOp", Type::Resource(held)) => held
            .iter()
            .take(1)
            .flat_map(|held| [("dtype", element(held)), ("shape", shape(held))])
            .collect(),
        (_, Type::Variant(held)) if op.contains("TensorList") => {
            held.iter().take(1).map(|held| ("element_dtype", element(held))).collect()
        }
        _ => Vec::new(),
    }
}

/// The result types of a graph's node, whose file gives at most their shapes.
fn inferred(op: &str, attributes: &Attributes, declared: &[Type]) -> Vec<Type> {
    let only = |key| {
        let attribute = attributes.get(key)?;
        attribute.as_list().map_or(Some(attribute), <[_]>::first)?.as_type().cloned()
    };
    let holding = |dtype, shape| {
        let held =
            only(dtype).map(|element| Type::tensor(stated_shape(attributes.get(shape)), element));
        Type::tensor(Some(Vec::new()), Type::Resource(held.into_iter().collect::<Arc<[_]>>()))
    };
    let mut elements =
        Definition::of(op).map(|op| op.result_elements(attributes)).unwrap_or_default();
    match (op, attributes.get("value"), elements.first()) {
        ("Const", Some(Attribute::Tensor(_, ty)), _) => return vec![ty.clone()],
        ("VarHandleOp", ..) => return vec![holding("dtype", "shape")],
        ("TensorListReserve" | "EmptyTensorList", ..) => {
            let items = only("element_dtype").map(|element| Type::tensor(None, element));
            return vec![Type::tensor(
                Some(Vec::new()),
                Type::Variant(items.into_iter().collect()),
            )];
        }
        ("_Arg", _, Some(Type::Resource(_))) => {
            return vec![holding("_handle_dtypes", "_handle_shapes")];
        }
        _ => elements.resize(elements.len().max(declared.len()), Type::Unknown),
    }
    let stated = stated_shape(attributes.get("shape")).filter(|_| op.starts_with("Placeholder"));
    let typed = |(index, element)| {
        let shape = declared.get(index).and_then(Type::dimensions).map(<[_]>::to_vec);
        Type::tensor(stated.clone().or(shape), element)
    };
    elements.into_iter().enumerate().map(typed).collect()
}

impl Reader<'_> {
    /// Adds the node `name` for a source op, and gives its results.
    pub(super) fn node(
        &mut self,
        scope: &mut Scope,
        id: OpId,
        name: &str,
        operands: Vec<ValueId>,
        attributes: Attributes,
    ) -> Result<Vec<ValueId>> {
        let (module, op) = (self.source(), &self.source()[id]);
        let name = match name {
            "constant" => "Const",
            "NextIteration.Sink" => "NextIteration",
            "StatelessIf" | "StatelessCase" | "StatelessWhile" => &name["Stateless".len()..],
            _ => name,
        };
        let kept = attributes.into_iter().filter(|(key, _)| !is_annotation(key));
        let mut attributes: Attributes =
            kept.map(|(key, value)| (key, with_symbols(value))).collect();
        let mut types: Vec<_> =
            self.data(&op.results).iter().map(|&value| module[value].ty.clone()).collect();
        if op.is_graph_node() {
            types = inferred(name, &attributes, &types);
        } else if let Some(definition) = Definition::of(name) {
            let operands: Vec<_> =
                operands.iter().map(|&value| self.program.ty(value).clone()).collect();
            definition.derive(&mut attributes, &operands, &types);
            for (key, value) in
                types.first().map(|ty| held_attributes(name, ty)).unwrap_or_default()
            {
                attributes.set(key, value);
            }
        }

        let results: Vec<_> =
            types.into_iter().map(|ty| self.program.arena.add_value(ty)).collect();
        let mut node = Node::new(name, operands, results.clone(), attributes);
        let own_name =
            module.node_name(id).map(|name| name.split_once('@').map_or(&**name, |(own, _)| own));
        let spot = match op.span.line {
            0 => Spot::Name(own_name.unwrap_or_default().into()),
            line => Spot::Line(line),
        };
        node.place = Some(Place { function: scope.name.clone(), op: op.name.clone(), spot });
        node.location = op.location;
        self.settle_effect(&mut node)?;
        if node.effect == Effect::Names {
            self.name_resource(&mut node, id);
        }
        scope.target.nodes.push(node);
        Ok(results)
    }

    /// Reads the functions that a node calls, whose effects are its own.
    fn settle_effect(&mut self, node: &mut Node) -> Result<()> {
        if node.is_control_flow() {
            node.effect = Effect::None;
        }
        if node
            .operands
            .iter()
            .any(|&value| matches!(self.program.ty(value).element(), Type::Reference(_)))
        {
            node.effect = node.effect.max(Effect::Reads);
        }
        for callee in node.callees().cloned().collect::<Vec<Name>>() {
            self.function(&callee)?;
            // One that is not there yet is recursive.
            let effect = self.program.functions.get(&callee).map_or(Effect::Writes, |f| f.effect());
            node.effect = node.effect.max(effect);
        }
        if node.is_control_flow() {
            node.attributes.set("is_stateless", Attribute::Bool(node.effect == Effect::None));
        }
        Ok(())
    }
}
