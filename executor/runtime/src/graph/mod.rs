//! The core graph: what every dialect is lowered to.
//!
//! A block is a list of nodes in an order in which they can run. A node may use any value of its
//! own or an enclosing block. Values leave a loop or a branch only through variables, so there is
//! one mechanism for all state: weights that train, loop counters and the results of a case.

mod kind;
mod origin;
mod print;
mod prune;
mod sources;
mod trips;
mod verify;

use std::ops::{Index, IndexMut};

use cranelift_entity::{EntitySet, PrimaryMap, entity_impl};
use opscope_ir::{DType, Name, Tensor, TensorType};

pub use kind::{Interpolation, OpKind};
pub use origin::{Batch, Origin, OriginId, SourceOp};

use crate::ops::Op;

macro_rules! handles {
    ($($handle:ident $prefix:literal),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $handle(u32);
        entity_impl!($handle, $prefix);
    )*};
}

handles!(NodeId "node", ValueId "v", BlockId "block", VariableId "variable", InputId "input");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    Tensor(TensorType),
    /// Lives outside the planned memory: a list, a table, or a tensor whose size depends on data.
    /// Only routines and variables handle objects.
    Object,
}

impl From<TensorType> for ValueType {
    fn from(ty: TensorType) -> ValueType {
        ValueType::Tensor(ty)
    }
}

impl ValueType {
    /// The tensor type; an object is described as the one handle that stands for it.
    pub fn tensor(&self) -> &TensorType {
        static HANDLE: TensorType = TensorType { dtype: DType::U64, shape: Vec::new() };
        match self {
            ValueType::Tensor(ty) => ty,
            ValueType::Object => &HANDLE,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: ValueType,
    pub producer: NodeId,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub origin: OriginId,
    /// Depends on constants alone, and is computed once while planning, not in each run.
    pub folded: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub nodes: Vec<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub ty: ValueType,
    pub lifetime: Lifetime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Kept from step to step. Starts as the input, or else as zeros.
    Persistent(Option<InputId>),
    /// Carries a value around a loop or out of a branch; written before it is read.
    Local,
}

/// A tensor that the user may give, and that is otherwise synthesised.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: Name,
    /// Other names that it answers to.
    pub aliases: Vec<Name>,
    pub ty: TensorType,
    pub role: Role,
    /// The value that the model file has for it.
    pub stored: Option<Tensor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// May differ in every run.
    Argument,
    /// An argument that the user declared constant.
    Frozen,
    /// The initial value of a variable.
    Variable,
    /// A constant whose values the file left out.
    Elided,
    /// Stands for the result of an op that was skipped.
    Substitute,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultName {
    /// `out0`, `out1`, ..., by its place among the model's results.
    pub key: Name,
    /// What the model calls it.
    pub name: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub nodes: PrimaryMap<NodeId, Node>,
    pub values: PrimaryMap<ValueId, Value>,
    pub blocks: PrimaryMap<BlockId, Block>,
    pub variables: PrimaryMap<VariableId, Variable>,
    pub inputs: PrimaryMap<InputId, Input>,
    pub origins: PrimaryMap<OriginId, Origin>,
    pub results: Vec<ValueId>,
    /// One for each result, in the graph of a whole model.
    pub result_names: Vec<ResultName>,
    /// The constants that stand for variables which no step writes, and what is folded from them.
    pub(crate) unwritten_reads: EntitySet<NodeId>,
}

impl Graph {
    /// One step of the model.
    pub const MAIN: BlockId = BlockId(0);
    /// Runs once, before the first step, to fill variables.
    pub const SETUP: BlockId = BlockId(1);

    pub(crate) fn new() -> Graph {
        Graph {
            nodes: PrimaryMap::new(),
            values: PrimaryMap::new(),
            blocks: [Block::default(), Block::default()].into_iter().collect(),
            variables: PrimaryMap::new(),
            inputs: PrimaryMap::new(),
            origins: [Origin::internal(Graph::MAIN)].into_iter().collect(),
            results: Vec::new(),
            result_names: Vec::new(),
            unwritten_reads: EntitySet::new(),
        }
    }

    pub fn ty(&self, value: ValueId) -> &TensorType {
        self.values[value].ty.tensor()
    }

    /// `out0`, `out1`, ... for the result at an index.
    pub fn result_key(&self, index: usize) -> String {
        self.result_names.get(index).map_or(format!("out{index}"), |name| name.key.to_string())
    }

    pub fn is_object(&self, value: ValueId) -> bool {
        self.values[value].ty == ValueType::Object
    }

    pub fn types(&self, values: &[ValueId]) -> Vec<&TensorType> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn producer(&self, value: ValueId) -> &Node {
        &self.nodes[self.values[value].producer]
    }

    /// The value of which this one is a view, or itself.
    pub fn viewed(&self, mut value: ValueId) -> ValueId {
        while let Node { op: Op::View(_), inputs, .. } = self.producer(value) {
            value = inputs[0];
        }
        value
    }

    /// Every node of a block and of the blocks inside it, in order, each loop or case first.
    pub fn walk(&self, block: BlockId) -> impl Iterator<Item = NodeId> + '_ {
        let mut pending = vec![self.blocks[block].nodes.iter()];
        std::iter::from_fn(move || {
            loop {
                let Some(&node) = pending.last_mut()?.next() else {
                    pending.pop();
                    continue;
                };
                let inner = self.nodes[node].op.blocks().iter().rev();
                pending.extend(inner.map(|&block| self.blocks[block].nodes.iter()));
                return Some(node);
            }
        })
    }

    /// The source ops that are part of a step, and not of the set-up, callers first.
    pub fn step_origins(&self) -> impl Iterator<Item = OriginId> + '_ {
        let mut in_setup = cranelift_entity::EntitySet::new();
        self.origins.iter().skip(1).filter_map(move |(id, origin)| {
            if origin.block == Graph::SETUP
                || origin.caller.is_some_and(|caller| in_setup.contains(caller))
            {
                in_setup.insert(id);
                return None;
            }
            Some(id)
        })
    }

    /// Adds a node, with new values as its outputs. It is in no block yet.
    pub(crate) fn add_node(
        &mut self,
        op: Op,
        inputs: Vec<ValueId>,
        types: Vec<ValueType>,
        origin: OriginId,
    ) -> NodeId {
        let producer = self.nodes.next_key();
        let outputs =
            types.into_iter().map(|ty| self.values.push(Value { ty, producer })).collect();
        self.nodes.push(Node { op, inputs, outputs, origin, folded: false })
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl IndexMut<NodeId> for Graph {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id]
    }
}
