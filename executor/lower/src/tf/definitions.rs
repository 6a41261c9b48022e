//! What TensorFlow's registry says of each op: the types of its inputs and outputs, and its state.
//!
//! A GraphDef and a TFRT program state types in attributes, and the `tf` dialect on values. The
//! definitions lead from either to the other.

use std::sync::{Arc, LazyLock};

use opscope_import::tensorflow::element_type;
use opscope_ir::{Attribute, Attributes, Tensor, Type};
use rustc_hash::FxHashMap;

/// From `datasets/export/op_definitions.py`, which describes the format.
const REGISTRY: &str = include_str!("definitions.txt");

/// No op has more operands or results.
const LONGEST_LIST: usize = 1 << 16;

const OPERAND_SEGMENTS: &str = "operandSegmentSizes";
const RESULT_SEGMENTS: &str = "resultSegmentSizes";

pub struct Definition {
    name: &'static str,
    is_stateful: bool,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

/// What an op does beside computing its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// Gives the handle of a variable or table, the same one in every call.
    Names,
    Reads,
    Writes,
}

/// One input or output, which may be a list.
enum Port {
    Tensors { length: Option<&'static str>, element: Element, is_reference: bool },
    OfTypes(&'static str),
}

enum Element {
    Fixed(Type),
    Attribute { name: &'static str, default: Type },
}

impl Port {
    fn parse(word: &'static str) -> Port {
        let (is_reference, word) = (word.starts_with('&'), word.trim_start_matches('&'));
        let (length, element) = match word.split_once('*') {
            Some(("", types)) => return Port::OfTypes(types),
            Some((length, element)) => (Some(length), element),
            None => (None, word),
        };
        let (name, default) = element.split_once('=').unwrap_or((element, ""));
        let element = match name.parse() {
            Ok(number) => Element::Fixed(element_type(number)),
            Err(_) => {
                let default = default.parse().map(element_type).unwrap_or_default();
                Element::Attribute { name, default }
            }
        };
        Port::Tensors { length, element, is_reference }
    }

    fn is_list(&self) -> bool {
        !matches!(self, Port::Tensors { length: None, .. })
    }

    fn length(&self, attributes: &Attributes) -> Option<usize> {
        match self {
            Port::Tensors { length: None, .. } => Some(1),
            Port::Tensors { length: Some(name), .. } => {
                usize::try_from(attributes.int(name)?).ok().filter(|&length| length <= LONGEST_LIST)
            }
            Port::OfTypes(name) => Some(attributes.get(name)?.as_list()?.len()),
        }
    }

    fn elements(&self, attributes: &Attributes) -> Vec<Type> {
        match self {
            Port::OfTypes(name) => {
                let types = attributes.get(name).and_then(Attribute::as_list).unwrap_or_default();
                types.iter().map(|ty| ty.as_type().cloned().unwrap_or_default()).collect()
            }
            Port::Tensors { element, is_reference, .. } => {
                let element = match element {
                    Element::Fixed(ty) => ty,
                    Element::Attribute { name, default } => {
                        attributes.get(name).and_then(Attribute::as_type).unwrap_or(default)
                    }
                };
                let element = match is_reference {
                    true => Type::Reference(Arc::new(element.clone())),
                    false => element.clone(),
                };
                vec![element; self.length(attributes).unwrap_or(0)]
            }
        }
    }

    /// The attributes that say that the port has tensors of these types.
    fn describe(&self, types: &[Type]) -> Vec<(&'static str, Attribute)> {
        let plain = |ty: &Type| Attribute::Type(plain_element(ty));
        match self {
            Port::OfTypes(name) => vec![(name, Attribute::List(types.iter().map(plain).collect()))],
            Port::Tensors { length, element, .. } => {
                let element = match (element, types.first()) {
                    (Element::Attribute { name, .. }, Some(ty)) => Some((*name, plain(ty))),
                    _ => None,
                };
                let length = length.map(|name| (name, Attribute::int(types.len() as i64)));
                length.into_iter().chain(element).collect()
            }
        }
    }
}

/// An element type as an attribute has it: no reference, and nothing of what a handle holds.
fn plain_element(ty: &Type) -> Type {
    match ty.element() {
        Type::Reference(target) => plain_element(target),
        Type::Resource(_) => Type::Resource(Arc::new([])),
        Type::Variant(_) => Type::Variant(Arc::new([])),
        other => other.clone(),
    }
}

/// How `total` values divide among ports. Lists that nothing else tells apart are equally long.
fn lengths(ports: &[Port], attributes: &Attributes, segments: &str, total: usize) -> Vec<usize> {
    let stated = attributes.ints(segments).filter(|sizes| sizes.len() == ports.len());
    if let Some(sizes) = stated {
        return sizes.into_iter().map(|size| usize::try_from(size).unwrap_or(0)).collect();
    }
    let known: Vec<_> = ports.iter().map(|port| port.length(attributes)).collect();
    let unknown = known.iter().filter(|length| length.is_none()).count().max(1);
    let share = total.saturating_sub(known.iter().flatten().sum()) / unknown;
    known.into_iter().map(|length| length.unwrap_or(share)).collect()
}

impl Definition {
    /// `name` is as in a GraphDef: `Conv2D`.
    pub fn of(name: &str) -> Option<&'static Definition> {
        static ALL: LazyLock<FxHashMap<&str, Definition>> = LazyLock::new(|| {
            REGISTRY.lines().filter_map(Definition::parse).map(|op| (op.name, op)).collect()
        });
        ALL.get(name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        REGISTRY.lines().filter_map(|line| line.split(' ').next())
    }

    fn parse(line: &'static str) -> Option<Definition> {
        let [name, flags, inputs, outputs] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let ports = |words: &'static str| {
            words.split(',').filter(|&word| word != "-").map(Port::parse).collect()
        };
        Some(Definition {
            name,
            is_stateful: flags.contains('s'),
            inputs: ports(inputs),
            outputs: ports(outputs),
        })
    }

    /// Leaves out what the functions that the op calls do.
    pub fn effect(&self) -> Effect {
        const HANDLES: [&str; 6] = [
            "VarHandleOp",
            "HashTable",
            "MutableHashTable",
            "Variable",
            "VariableV2",
            "HashTableV2",
        ];
        const READERS: [&str; 8] = [
            "ReadVariableOp",
            "_ReadVariablesOp",
            "ResourceGather",
            "VariableShape",
            "VarIsInitializedOp",
            "LookupTableFind",
            "LookupTableSize",
            "LookupTableExport",
        ];
        let is_reference = |port: &Port| matches!(port, Port::Tensors { is_reference: true, .. });
        if HANDLES.contains(&self.name) || self.name.starts_with("MutableHashTable") {
            Effect::Names
        } else if READERS.iter().any(|stem| self.name.starts_with(stem)) {
            Effect::Reads
        } else if self.is_stateful || self.inputs.iter().any(is_reference) {
            Effect::Writes
        } else {
            Effect::None
        }
    }

    /// The element type of each operand of an op with these attributes.
    pub fn operand_elements(&self, attributes: &Attributes) -> Vec<Type> {
        self.inputs.iter().flat_map(|port| port.elements(attributes)).collect()
    }

    pub fn result_elements(&self, attributes: &Attributes) -> Vec<Type> {
        self.outputs.iter().flat_map(|port| port.elements(attributes)).collect()
    }

    /// Adds the attributes that the `tf` dialect leaves to be read from types, such as `T` and `N`.
    pub fn derive(&self, attributes: &mut Attributes, operands: &[Type], results: &[Type]) {
        for (ports, segments, mut types) in
            [(&self.inputs, OPERAND_SEGMENTS, operands), (&self.outputs, RESULT_SEGMENTS, results)]
        {
            for (port, length) in
                ports.iter().zip(lengths(ports, attributes, segments, types.len()))
            {
                let Some((own, rest)) = types.split_at_checked(length) else { break };
                types = rest;
                for (name, value) in port.describe(own) {
                    if attributes.get(name).is_none() && value != Attribute::Type(Type::Unknown) {
                        attributes.set(name, value);
                    }
                }
            }
            attributes.remove(segments);
        }
    }

    /// The attributes by which the `tf` dialect tells an op's lists apart.
    pub fn segments(&self, attributes: &Attributes) -> Attributes {
        let sides = [(OPERAND_SEGMENTS, &self.inputs), (RESULT_SEGMENTS, &self.outputs)];
        let several = |ports: &[Port]| ports.iter().filter(|port| port.is_list()).count() > 1;
        let sizes = |ports: &[Port]| {
            let sizes = ports.iter().map(|port| port.length(attributes).unwrap_or(0) as i32);
            Attribute::Array(Arc::new(Tensor::from_vec([ports.len()], sizes.collect())))
        };
        let sides = sides.into_iter().filter(|(_, ports)| several(ports));
        sides.map(|(name, ports)| (name, sizes(ports))).collect()
    }
}

#[cfg(test)]
mod tests {
    use opscope_ir::DType::{F32, I32, I64};

    use super::*;

    #[test]
    fn every_line_is_read() {
        assert_eq!(REGISTRY.lines().find(|line| Definition::parse(line).is_none()), None);
    }

    #[test]
    fn types_lead_to_attributes_and_back() {
        let concatenate = Definition::of("ConcatV2").unwrap();
        let (operands, mut attributes) =
            ([F32, F32, F32, I64].map(Type::Scalar), Attributes::default());
        concatenate.derive(&mut attributes, &operands, &operands[..1]);
        assert_eq!(attributes.int("N"), Some(3));
        assert_eq!(concatenate.operand_elements(&attributes), operands);
    }

    #[test]
    fn a_type_that_is_left_out_has_its_default() {
        let results = Definition::of("Shape").unwrap().result_elements(&Attributes::default());
        assert_eq!(results, [Type::Scalar(I32)]);
    }
}
