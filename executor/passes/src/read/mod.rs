//! Reads a TensorFlow model, in any of its forms, into a [`Program`].

mod entries;
mod graph;
mod node;
mod regions;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use opscope_ir::{Attribute, Attributes, Block, Module, Name, Op, OpId, Tensor, ValueId};
use opscope_lower::{DEEPEST, Dialect, Limit, Options};
use opscope_runtime::{Error, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Function, Node, Program, is_control};

fn require_tensorflow(op: &Op) -> Result<()> {
    if Dialect::of(op) == Dialect::TensorFlow || matches!(&*op.name, "func.call" | "arith.constant")
    {
        return Ok(());
    }
    let name = op.name.escape_debug();
    Err(Error::unsupported(format!(
        "this needs a TensorFlow model, and {name} is not one of its ops"
    )))
}

pub(crate) fn read(module: &Arc<Module>, options: &Options) -> Result<Program> {
    // A format other than MLIR holds one dialect, and its signatures may not be TensorFlow's.
    let mut ops = module.walk().map(|id| &module[id]);
    ops.find(|op| op.domain.is_some() && !op.synthetic).map(require_tensorflow).transpose()?;
    let mut arena = Module::default();
    arena.locations = module.locations.clone();
    let versions =
        module.roots.first().and_then(|&root| module[root].attributes.get("tf.versions"));
    let attributes =
        versions.map(|versions| ("tf.versions", versions.clone())).into_iter().collect();
    let mut reader = Reader {
        module,
        symbols: module.symbols(),
        program: Program {
            arena,
            attributes,
            functions: IndexMap::new(),
            initializer: Function::default(),
        },
        open: FxHashSet::default(),
        fetched: FxHashMap::default(),
        initial_values: IndexMap::new(),
        depth: 0,
        ops_read: 0,
        limit: Limit::new(module, options),
    };
    reader.entries(options)?;
    reader.initializer()?;
    Ok(reader.program)
}

struct Reader<'m> {
    module: &'m Arc<Module>,
    symbols: HashMap<&'m str, OpId>,
    program: Program,
    /// The functions that are being read.
    open: FxHashSet<Name>,
    /// The nodes that are asked for by name, with their results once they are read.
    fetched: FxHashMap<Name, Option<Vec<ValueId>>>,
    /// By the variable's name, with a node that gives its handle.
    initial_values: IndexMap<Name, (Node, Tensor)>,
    depth: usize,
    ops_read: usize,
    limit: Limit<'m>,
}

/// One call of a source function, whose nodes go to the end of `target`.
struct Scope<'f> {
    name: Name,
    target: &'f mut Function,
    values: FxHashMap<ValueId, ValueId>,
    is_inlined: bool,
}

impl<'f> Scope<'f> {
    fn new(name: impl Into<Name>, target: &'f mut Function) -> Scope<'f> {
        Scope { name: name.into(), target, values: FxHashMap::default(), is_inlined: false }
    }

    fn bind(&mut self, names: &[ValueId], values: &[ValueId]) -> Result<()> {
        let (wanted, found) = (names.len(), values.len());
        ensure!(wanted <= found, "{:?} needs {wanted} value(s) where it has {found}", self.name);
        self.values.extend(names.iter().copied().zip(values.iter().copied()));
        Ok(())
    }

    fn get(&self, names: &[ValueId]) -> Result<Vec<ValueId>> {
        let undefined =
            || Error::invalid(format!("{:?} uses a value before it is defined", self.name));
        names.iter().map(|name| self.values.get(name).copied().ok_or_else(undefined)).collect()
    }
}

impl<'m> Reader<'m> {
    fn source(&self) -> &'m Module {
        self.module
    }

    fn data(&self, values: &[ValueId]) -> Vec<ValueId> {
        values.iter().copied().filter(|&value| !is_control(&self.source()[value].ty)).collect()
    }

    fn body(&self, name: &str) -> Result<(&'m Op, &'m Block)> {
        let op = self.symbols.get(name).map(|&id| &self.source()[id]);
        let found = op.and_then(|op| Some((op, op.block(0)?)));
        found.ok_or_else(|| Error::invalid(format!("there is no function {name:?} with a body")))
    }

    /// Reads a function that an op refers to, unless that has been done.
    fn function(&mut self, name: &Name) -> Result<()> {
        if self.program.functions.contains_key(name) || !self.open.insert(name.clone()) {
            return Ok(());
        }
        let (_, body) = self.body(name)?;
        let mut function = Function::default();
        let arguments = self.add_arguments(&mut function, &body.arguments);
        let mut scope = Scope::new(name.clone(), &mut function);
        scope.is_inlined = true;
        scope.bind(&body.arguments, &arguments)?;
        function.results = self.block(&mut scope, body)?;
        self.program.functions.insert(name.clone(), function);
        Ok(())
    }

    /// Gives a function arguments of the types that these source values have.
    fn add_arguments(&mut self, function: &mut Function, like: &[ValueId]) -> Vec<ValueId> {
        let source = self.source();
        let values: Vec<_> = like
            .iter()
            .map(|&value| self.program.arena.add_value(source[value].ty.clone()))
            .collect();
        function.arguments.extend(values.iter().map(|&value| (value, Attributes::default())));
        values
    }

    fn inline(
        &mut self,
        target: &mut Function,
        name: &str,
        arguments: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let (_, body) = self.body(name)?;
        let mut scope = Scope::new(name, target);
        scope.is_inlined = true;
        scope.bind(&body.arguments, arguments)?;
        self.block(&mut scope, body)
    }

    /// Reads a block whose arguments are bound, and gives its results.
    fn block(&mut self, scope: &mut Scope, block: &'m Block) -> Result<Vec<ValueId>> {
        let source = self.source();
        self.depth += 1;
        ensure!(
            self.depth <= DEEPEST,
            "{:?} is recursive, or nested over {DEEPEST} calls deep",
            scope.name
        );
        let last = block.ops.last().map(|&id| &source[id]).filter(|op| op.is_terminator());
        let is_node = |&id: &OpId| source[id].is_graph_node();
        if block.ops.iter().any(is_node) || last.is_some_and(|op| op.short_name() == "fetch") {
            let roots = graph::roots(source, block, last);
            self.graph(scope, block, &roots, &[])?;
        } else {
            for &id in block.ops.iter().filter(|&&id| !source[id].is_terminator()) {
                self.op(scope, id)?;
            }
        }
        self.depth -= 1;
        scope.get(&last.map(|op| self.data(&op.operands)).unwrap_or_default())
    }

    fn op(&mut self, scope: &mut Scope, id: OpId) -> Result<()> {
        let op = &self.source()[id];
        self.ops_read += 1;
        self.limit.check(self.ops_read)?;
        require_tensorflow(op)?;
        let results = match (callee(op), op.short_name(), op.block(0)) {
            (Some(name), ..) => self.call(scope, op, name)?,
            // A graph may call a function of its library by using it as an op.
            (None, ..) if op.is_graph_node() && self.symbols.contains_key(&*op.name) => {
                self.call(scope, op, &op.name)?
            }
            (_, "graph" | "island" | "launch" | "cluster", Some(body)) => {
                self.block(scope, body)?
            }
            (_, _, Some(_)) => self.outline(scope, id)?,
            (_, _, None) => {
                let mut operands = self.data(&op.operands);
                operands.retain(|&value| !graph::goes_round(self.source(), op, value));
                let operands = scope.get(&operands)?;
                self.node(scope, id, op.short_name(), operands, op.attributes.clone())?
            }
        };
        let name = self.source().node_name(id);
        if let Some(slot) = name.and_then(|name| self.fetched.get_mut(name))
            && (slot.is_none() || !scope.is_inlined)
        {
            *slot = Some(results.clone());
        }
        scope.bind(&self.data(&op.results), &results)
    }

    fn call(&mut self, scope: &mut Scope, op: &Op, name: &str) -> Result<Vec<ValueId>> {
        let arguments = scope.get(&op.operands)?;
        self.inline(scope.target, name, &arguments)
    }
}

/// The function of an op that does nothing but call it.
fn callee(op: &Op) -> Option<&str> {
    let key = match op.short_name() {
        "call" => "callee",
        "PartitionedCall" | "StatefulPartitionedCall" | "LegacyCall" => "f",
        "launch_func" | "cluster_func" => "func",
        _ => return None,
    };
    op.attributes.get(key).and_then(Attribute::as_symbol)
}
