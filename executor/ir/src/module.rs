//! Ops, values and regions, in arenas.
//!
//! MLIR is held as its generic form says, whichever syntax it was written in. Other formats are
//! given the same skeleton, a `builtin.module` of `func.func` ops, from [`Op::synthetic`] ops:
//!
//! - A GraphDef's nodes are the body of a function named [`Module::GRAPH`], which has neither
//!   arguments nor a terminator. Each library function ends in a `func.return`, whose
//!   [`Op::controls`] are its control results. Nodes keep the file's op names (`Conv2D`), attribute
//!   names and order, which need not be topological; a node's name is its location. A node has as
//!   many results as are referred to, of unknown type unless `_output_shapes` says more.
//! - A TFLite subgraph is a function. Operators keep the schema's names (`CONV_2D`) and take the
//!   attribute names of the `tfl` dialect. Constants are synthetic `tfl.pseudo_const` ops, and an
//!   omitted operand is a synthetic `tfl.no_value`.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use bytes::Bytes;
use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Attribute, Attributes, Bundle, FunctionType, LocationId, Locations, Name, Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpId(u32);
entity_impl!(OpId, "op");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);
entity_impl!(ValueId, "%");

/// Where an op stands in a text file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// Byte offsets into [`Module::text`].
    pub start: usize,
    pub end: usize,
    /// Counted from 1; 0 when the op was not read from text.
    pub line: u32,
}

/// The set of ops that an op belongs to, as its reader states it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    /// The dialect that gives the ops their meaning.
    pub dialect: &'static str,
    /// Tells the dialect's sets apart. It may hold dots, as `com.microsoft` does.
    pub name: Name,
    /// The version of the set that the file asks for; 0 where sets have none.
    pub version: u32,
}

impl Domain {
    /// The nodes of a GraphDef, in the dialect `tf`.
    pub const NODES: &str = "graph";
    /// The operators of a TFLite file, in the dialect `tfl`: its own, a vendor's, and TensorFlow's.
    pub const BUILTIN: &str = "builtin";
    pub const CUSTOM: &str = "custom";
    pub const FLEX: &str = "flex";

    pub fn new(dialect: &'static str, name: impl Into<Name>, version: u32) -> Arc<Domain> {
        Arc::new(Domain { dialect, name: name.into(), version })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Op {
    /// As users see it.
    pub name: Name,
    /// `None` for an op of MLIR, where the dialect is by definition the first part of the name.
    pub domain: Option<Arc<Domain>>,
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
    /// Graph nodes that must run first. MLIR passes control as operands instead.
    pub controls: Vec<OpId>,
    pub attributes: Attributes,
    pub regions: Vec<Region>,
    /// Branch targets, as indices into the blocks of the enclosing region.
    pub successors: Vec<usize>,
    pub location: LocationId,
    pub span: Span,
    /// Scaffolding that the file does not contain, and that is therefore never counted.
    pub synthetic: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub arguments: Vec<ValueId>,
    pub ops: Vec<OpId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    pub ty: Type,
    /// The op of which this is a result; `None` for a block argument.
    pub producer: Option<OpId>,
    /// A block argument's own location.
    pub location: LocationId,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    ops: PrimaryMap<OpId, Op>,
    values: PrimaryMap<ValueId, Value>,
    /// The top-level ops: one `builtin.module` for each module in the file.
    pub roots: Vec<OpId>,
    pub locations: Locations,
    pub bundle: Bundle,
    /// The UTF-8 text that was parsed; empty for a binary format.
    pub text: Bytes,
}

impl Op {
    pub fn new(name: impl Into<Name>) -> Op {
        Op { name: name.into(), ..Op::default() }
    }

    pub fn in_domain(name: impl Into<Name>, domain: &Arc<Domain>) -> Op {
        Op { domain: Some(domain.clone()), ..Op::new(name) }
    }

    /// `tf` of both `tf.Conv2D` and a GraphDef's `Conv2D`.
    pub fn dialect(&self) -> &str {
        match &self.domain {
            Some(domain) => domain.dialect,
            None => self.name.split_once('.').map_or("", |(dialect, _)| dialect),
        }
    }

    /// The name without its dialect or domain: `Conv2D` of both `tf.Conv2D` and `Conv2D`.
    pub fn short_name(&self) -> &str {
        let rest = match &self.domain {
            Some(domain) => self.name.strip_prefix(&*domain.name).and_then(|n| n.strip_prefix('.')),
            None => self.name.split_once('.').map(|(_, rest)| rest),
        };
        rest.unwrap_or(&self.name)
    }

    pub fn is_in(&self, dialect: &str, domain: &str) -> bool {
        self.domain.as_ref().is_some_and(|own| own.dialect == dialect && *own.name == *domain)
    }

    pub fn is_graph_node(&self) -> bool {
        self.is_in("tf", Domain::NODES)
    }

    pub fn version(&self) -> u32 {
        self.domain.as_ref().map_or(0, |domain| domain.version)
    }

    /// Whether the op ends a block, and passes its operands out of it.
    pub fn is_terminator(&self) -> bool {
        self.domain.is_none()
            && !self.dialect().is_empty()
            && matches!(
                self.short_name(),
                "return" | "yield" | "assuming_yield" | "Yield" | "fetch"
            )
    }

    /// The first block of a region.
    pub fn block(&self, region: usize) -> Option<&Block> {
        self.regions.get(region)?.blocks.first()
    }

    /// The ops directly inside this one.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = OpId> + '_ {
        let blocks = self.regions.iter().flat_map(|region| &region.blocks);
        blocks.flat_map(|block| &block.ops).copied()
    }

    pub fn symbol_name(&self) -> Option<&str> {
        self.attributes.str("sym_name")
    }

    pub fn is_function(&self) -> bool {
        self.domain.is_none() && &*self.name == "func.func"
    }

    pub fn function_type(&self) -> Option<&FunctionType> {
        match self.attributes.get("function_type")?.as_type()? {
            Type::Function(function) => Some(function),
            _ => None,
        }
    }

    /// The attributes of a function's argument.
    pub fn argument_attributes(&self, index: usize) -> Option<&Attributes> {
        self.attributes.get("arg_attrs")?.as_list()?.get(index)?.as_fields()
    }

    /// The attributes of a function's result.
    pub fn result_attributes(&self, index: usize) -> Option<&Attributes> {
        self.attributes.get("res_attrs")?.as_list()?.get(index)?.as_fields()
    }

    /// The programs in this op's attributes.
    pub fn embedded_modules(&self) -> impl Iterator<Item = &Module> {
        self.attributes.iter().filter_map(|(_, attribute)| match attribute {
            Attribute::Module(module) => Some(&**module),
            _ => None,
        })
    }
}

impl From<Block> for Region {
    fn from(block: Block) -> Region {
        Region { blocks: vec![block] }
    }
}

impl Module {
    /// The name of the function that holds a GraphDef's own nodes. No library function can have it.
    pub const GRAPH: &str = "(graph)";

    /// Adds an op, and records it as the producer of its results. It is in no block yet.
    pub fn add_op(&mut self, op: Op) -> OpId {
        let id = self.ops.next_key();
        for &result in &op.results {
            self.values[result].producer = Some(id);
        }
        self.ops.push(op)
    }

    /// Adds a value, to become a block argument or the result of an op that is added later.
    pub fn add_value(&mut self, ty: Type) -> ValueId {
        self.values.push(Value { ty, ..Value::default() })
    }

    /// Gives an op one more result.
    pub fn add_result(&mut self, op: OpId, ty: Type) -> ValueId {
        let value = self.values.push(Value { ty, producer: Some(op), ..Value::default() });
        self.ops[op].results.push(value);
        value
    }

    /// The op that produces a value, and which of its results the value is.
    pub fn definition(&self, value: ValueId) -> Option<(OpId, usize)> {
        let op = self[value].producer?;
        Some((op, self[op].results.iter().position(|&result| result == value)?))
    }

    /// Every op of the file, parents first.
    pub fn walk(&self) -> impl Iterator<Item = OpId> + '_ {
        self.roots.iter().flat_map(|&root| self.walk_from(root))
    }

    /// An op and everything inside it, parents first.
    pub fn walk_from(&self, root: OpId) -> impl Iterator<Item = OpId> + '_ {
        let mut pending = vec![root];
        std::iter::from_fn(move || {
            let op = pending.pop()?;
            pending.extend(self[op].children().rev());
            Some(op)
        })
    }

    /// The ops that define symbols, in file order, looking into nested modules.
    pub fn definitions(&self) -> Vec<OpId> {
        let mut pending: Vec<_> = self.roots.iter().rev().copied().collect();
        let mut found = Vec::new();
        while let Some(op) = pending.pop() {
            if &*self[op].name == "builtin.module" {
                pending.extend(self[op].children().rev());
            } else if self[op].symbol_name().is_some() {
                found.push(op);
            }
        }
        found
    }

    /// Functions and globals by name. Of two with one name, the first is kept.
    pub fn symbols(&self) -> HashMap<&str, OpId> {
        let definitions = self.definitions().into_iter().rev();
        definitions.filter_map(|op| Some((self[op].symbol_name()?, op))).collect()
    }

    /// The name that the framework gave an op, such as `block3/conv`.
    pub fn node_name(&self, op: OpId) -> Option<&Name> {
        self.locations.name(self[op].location)
    }
}

impl Index<OpId> for Module {
    type Output = Op;

    fn index(&self, id: OpId) -> &Op {
        &self.ops[id]
    }
}

impl IndexMut<OpId> for Module {
    fn index_mut(&mut self, id: OpId) -> &mut Op {
        &mut self.ops[id]
    }
}

impl Index<ValueId> for Module {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id]
    }
}

impl IndexMut<ValueId> for Module {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.values[id]
    }
}
