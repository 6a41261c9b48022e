//! The nodes of a graph or of a function, and the edges between them.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use hashbrown::hash_table::{Entry, HashTable};
use opscope_ir::{Attribute, Domain, Location, Module, Name, Op, OpId, Type, ValueId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::attribute::AttributeReader;
use super::decode;
use super::outputs::NamedOutputs;
use super::schema::NodeDef;
use crate::error::quoted;
use crate::limits::UNUSED_RESULTS;
use crate::{Error, Result};

static NODES: LazyLock<Arc<Domain>> = LazyLock::new(|| Domain::new("tf", Domain::NODES, 0));

/// A module in the making.
pub struct Builder {
    pub module: Module,
    pub attributes: AttributeReader,
    pub outputs: NamedOutputs,
    unused_results: usize,
}

/// What the inputs of one graph or function can name.
#[derive(Default)]
pub struct Scope {
    /// The function's name; `None` for the graph itself.
    pub function: Option<Name>,
    pub arguments: FxHashMap<Name, ValueId>,
    pub ops: Vec<OpId>,
    /// The name of each of `ops`.
    names: Vec<Name>,
    /// Indices into `names`, which keeps the table of a large graph small enough for the cache.
    positions: HashTable<u32>,
    last_found: Cell<u32>,
}

impl Scope {
    pub fn of_function(name: Name) -> Scope {
        Scope { function: Some(name), ..Scope::default() }
    }

    pub fn node(&self, name: &str) -> Result<OpId> {
        let is_named = |&at: &u32| self.names.get(at as usize).is_some_and(|own| **own == *name);
        // Nodes mostly refer to their neighbours, which are in the cache when the table is not.
        let last = self.last_found.get();
        let position = [last + 1, last.wrapping_sub(1)].into_iter().find(is_named);
        let position = position
            .or_else(|| self.positions.find(FxBuildHasher.hash_one(name), is_named).copied())
            .ok_or_else(|| Error::invalid(format!("there is no node {}", quoted(name))))?;
        self.last_found.set(position);
        Ok(self.ops[position as usize])
    }

    fn index_names(&mut self) -> Result<()> {
        let name = |&position: &u32| &*self.names[position as usize];
        let hash = |position: &u32| FxBuildHasher.hash_one(name(position));
        self.positions.reserve(self.names.len(), hash);
        for position in 0..self.names.len() as u32 {
            let own = name(&position);
            let entry = self.positions.entry(hash(&position), |other| name(other) == own, hash);
            let Entry::Vacant(entry) = entry else {
                return Err(Error::invalid(format!("two nodes are named {}", quoted(own))));
            };
            entry.insert(position);
        }
        Ok(())
    }
}

impl Builder {
    pub fn new() -> Builder {
        Builder {
            module: Module::default(),
            attributes: AttributeReader::default(),
            outputs: NamedOutputs::builtin(),
            unused_results: 0,
        }
    }

    /// Reads nodes, in any order, into `scope`.
    pub fn add_nodes(&mut self, nodes: Vec<Bytes>, scope: &mut Scope) -> Result<()> {
        let mut inputs = Vec::with_capacity(nodes.len());
        for (position, encoded) in nodes.into_iter().enumerate() {
            let mut node: NodeDef = decode(format_args!("node number {}", position + 1), encoded)?;
            let name = Name::from(&*node.name);
            let own_inputs = std::mem::take(&mut node.inputs);
            let op = self.add_node(node, &name);
            let op = op.map_err(|error| error.within(format_args!("node {}", quoted(&name))))?;
            inputs.extend(own_inputs.into_iter().map(|input| (op, input)));
            scope.ops.push(op);
            scope.names.push(name);
        }
        scope.index_names()?;
        for (op, input) in inputs {
            let input = String::from_utf8_lossy(&input);
            self.connect(op, &input, scope).map_err(|error| {
                error.within(format_args!("node {}: input {}", self.name(op), quoted(&input)))
            })?;
        }
        match node_on_cycle(&self.module, &scope.ops) {
            Some(op) => Err(Error::invalid(format!(
                "node {} depends on itself, through a cycle without a NextIteration",
                self.name(op)
            ))),
            None => Ok(()),
        }
    }

    fn name(&self, op: OpId) -> String {
        quoted(self.module.node_name(op).map_or("", |name| name))
    }

    fn add_node(&mut self, node: NodeDef, name: &Name) -> Result<OpId> {
        if node.op.is_empty() || name.is_empty() {
            return Err(Error::invalid("a node needs a name and an op"));
        }
        let mut op = Op::in_domain(self.attributes.intern(&node.op), &NODES);
        op.attributes = self.attributes.entries(node.attributes)?;
        if !node.device.is_empty() {
            op.attributes.set(self.attributes.intern("device"), Attribute::String(node.device));
        }
        let child = Default::default();
        op.location = self.module.locations.add(Location::Named { name: name.clone(), child });
        let shapes = op.attributes.get("_output_shapes").and_then(Attribute::as_list);
        let results = shapes.unwrap_or_default().iter().map(|shape| match shape {
            Attribute::Shape(shape @ Some(_)) => Type::tensor(shape.clone(), Type::Unknown),
            _ => Type::Unknown,
        });
        op.results = results.map(|ty| self.module.add_value(ty)).collect();
        Ok(self.module.add_op(op))
    }

    fn connect(&mut self, op: OpId, input: &str, scope: &Scope) -> Result<()> {
        match input.strip_prefix('^') {
            // An argument is there before any node runs.
            Some(name) if scope.arguments.contains_key(name) => {}
            Some(name) => self.module[op].controls.push(scope.node(name)?),
            None => {
                let value = self.value(input, scope)?;
                self.module[op].operands.push(value);
            }
        }
        Ok(())
    }

    /// `node` or `node:index`; in a function also `argument` and `node:output:index`.
    pub fn value(&mut self, reference: &str, scope: &Scope) -> Result<ValueId> {
        if let Some(&argument) = scope.arguments.get(reference) {
            return Ok(argument);
        }
        let (output, index) = split_index(reference);
        if let Some(&argument) = scope.arguments.get(output).filter(|_| index == 0) {
            return Ok(argument);
        }
        let Some((node, output)) = output.split_once(':').filter(|_| scope.function.is_some())
        else {
            return self.result(scope.node(output)?, index);
        };
        let op = scope.node(node)?;
        let results = self.outputs.results(&self.module[op], output);
        let index = results.and_then(|mut results| results.nth(index)).ok_or_else(|| {
            Error::invalid(format!("{} has no such output", quoted(&self.module[op].name)))
        })?;
        self.result(op, index)
    }

    fn result(&mut self, op: OpId, index: usize) -> Result<ValueId> {
        let known = self.module[op].results.len();
        self.unused_results = self.unused_results.saturating_add(index.saturating_sub(known));
        if self.unused_results > UNUSED_RESULTS {
            let message = format!("the graph passes the limit of {UNUSED_RESULTS} unused results");
            return Err(Error::invalid(message));
        }
        for _ in known..=index {
            self.module.add_result(op, Type::Unknown);
        }
        Ok(self.module[op].results[index])
    }
}

/// `name:2` is output 2 of `name`, and `name` is its output 0.
pub fn split_index(reference: &str) -> (&str, usize) {
    let split = reference.rsplit_once(':');
    split.and_then(|(name, index)| Some((name, index.parse().ok()?))).unwrap_or((reference, 0))
}

/// A depth-first search over `ops`, which were added to the module one after another.
fn node_on_cycle(module: &Module, ops: &[OpId]) -> Option<OpId> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        New,
        Open,
        Done,
    }
    let first = ops.first()?.as_u32();
    let position = |op: OpId| (op.as_u32() - first) as usize;
    let mut states = vec![State::New; ops.len()];
    let mut pending: Vec<_> = ops.iter().rev().map(|&op| (op, State::Open)).collect();
    while let Some((op, next)) = pending.pop() {
        match (states[position(op)], next) {
            (State::Open, State::Open) => return Some(op),
            (State::New, _) => {
                states[position(op)] = State::Open;
                pending.push((op, State::Done));
                let producers = module[op].operands.iter().filter_map(|&v| module[v].producer);
                let before = producers.chain(module[op].controls.iter().copied());
                let forward = before.filter(|&op| !module[op].name.ends_with("NextIteration"));
                pending.extend(forward.map(|op| (op, State::Open)));
            }
            _ => states[position(op)] = State::Done,
        }
    }
    None
}
