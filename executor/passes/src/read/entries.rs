//! The ways to call a model, each as a function: signatures, public functions, or a whole graph.

use opscope_ir::{
    Attribute, Attributes, Block, Module, Name, Op, OpId, Signature, Tensor, ValueId,
};
use opscope_lower::Options;
use opscope_runtime::{Error, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::needs;
use super::{Reader, Scope};
use crate::program::{Function, Node};
use crate::tidy::INPUT_NAME;

const EXPORTED_NAMES: &str = "tf_saved_model.exported_names";

/// Splits `node:1` into the node and the index, which is 0 if there is none.
fn endpoint(text: &str) -> (&str, usize) {
    let indexed = text.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)));
    indexed.unwrap_or((text, 0))
}

impl<'m> Reader<'m> {
    /// Reads the entry that the options name, or else every one.
    pub(super) fn entries(&mut self, options: &Options) -> Result<()> {
        let mut public = opscope_lower::entries(self.module);
        let mut names: Vec<Name> = public.iter().map(|entry| entry.name.clone()).collect();
        if options.entry.is_some()
            || names.is_empty()
            || (names.len() > 1 && !options.fetches.is_empty())
        {
            names = vec![opscope_lower::entry_name(self.module, options)?];
        }
        for name in names {
            let signatures = &self.source().bundle.signatures;
            let (name, mut function) =
                match signatures.iter().find(|signature| signature.name == name) {
                    Some(signature) => (name, self.signature(signature, &options.fetches)?),
                    None if *name == *Module::GRAPH => {
                        let sinks = public.pop().into_iter().flat_map(|entry| entry.outputs);
                        let sinks: Vec<_> = sinks.map(|(name, _)| name.to_string()).collect();
                        let wanted =
                            if options.fetches.is_empty() { &sinks } else { &options.fetches };
                        ("main".into(), self.step(Function::default(), &[], wanted)?)
                    }
                    None => self.exported(&name, &options.fetches)?,
                };
            function.is_entry = true;
            self.program.functions.insert(name, function);
        }
        Ok(())
    }

    fn signature(&mut self, signature: &Signature, fetches: &[String]) -> Result<Function> {
        let (mut function, mut feeds) = (Function::default(), Vec::new());
        for port in &signature.inputs {
            let value = self.program.arena.add_value(port.ty.clone());
            let attributes = Attributes::from_iter([(INPUT_NAME, Attribute::string(&*port.name))]);
            function.nodes.push(Node::new("Placeholder", Vec::new(), vec![value], attributes));
            feeds.push((&**port.endpoint.as_ref().unwrap_or(&port.name), value));
        }
        let outputs =
            signature.outputs.iter().map(|port| port.endpoint.as_ref().unwrap_or(&port.name));
        let outputs: Vec<_> = outputs.map(ToString::to_string).collect();
        self.step(function, &feeds, if fetches.is_empty() { &outputs } else { fetches })
    }

    /// Reads the part of a GraphDef that leads from `feeds` to `wanted`.
    fn step(
        &mut self,
        mut function: Function,
        feeds: &[(&str, ValueId)],
        wanted: &[String],
    ) -> Result<Function> {
        let (_, graph) = self.body(Module::GRAPH)?;
        let mut scope = Scope::new(Module::GRAPH, &mut function);
        self.expect(wanted);
        let mut fed = self.feed_assets(&mut scope, graph)?;
        for &(name, value) in feeds {
            fed.push(self.feed(&mut scope, graph, name, value)?);
        }
        let roots = self.find(graph, wanted)?;
        self.graph(&mut scope, graph, &roots, &fed)?;
        function.results = self.results(wanted)?;
        Ok(function)
    }

    /// Reads a function of an MLIR module, and gives it with its symbol.
    fn exported(&mut self, name: &str, fetches: &[String]) -> Result<(Name, Function)> {
        let module = self.source();
        let is_meant = |op: &&Op| {
            let names =
                op.attributes.get(EXPORTED_NAMES).and_then(Attribute::as_list).unwrap_or_default();
            names.iter().any(|exported| exported.as_str() == Some(name))
        };
        let exported = module.definitions().into_iter().map(|id| &module[id]).find(is_meant);
        let symbol = exported.and_then(Op::symbol_name).unwrap_or(name);
        let ((op, body), mut function) = (self.body(symbol)?, Function::default());
        let mut scope = Scope::new(symbol, &mut function);
        self.bind_arguments(&mut scope, op, body)?;

        let first = body.ops.first().map(|&id| &module[id]);
        let graph = first.filter(|op| &*op.name == "tf_executor.graph").and_then(|op| op.block(0));
        let gives_nothing =
            |graph: &Block| graph.ops.last().is_none_or(|&id| module[id].operands.is_empty());
        self.expect(fetches);
        function.results = match graph {
            Some(graph) if !fetches.is_empty() => {
                let roots = self.find(graph, fetches)?;
                self.graph(&mut scope, graph, &roots, &[])?;
                self.results(fetches)?
            }
            Some(graph) if gives_nothing(graph) => {
                let sinks = sinks(module, graph);
                self.graph(&mut scope, graph, &sinks, &[])?;
                let first_result =
                    |&id: &OpId| scope.values.get(module[id].results.first()?).copied();
                sinks.iter().filter_map(first_result).collect()
            }
            _ if fetches.is_empty() => self.block(&mut scope, body)?,
            _ => self.block(&mut scope, body).and_then(|_| self.results(fetches))?,
        };
        let keeps_ports = fetches.is_empty() && function.arguments.len() == body.arguments.len();
        let is_kept = |key: &str| match key {
            EXPORTED_NAMES => name != symbol,
            _ => key == "tf.entry_function" && keeps_ports,
        };
        let kept = op.attributes.iter().filter(|(key, _)| is_kept(key));
        function.attributes = kept.map(|(key, value)| (key, value.clone())).collect();
        Ok((symbol.into(), function))
    }

    /// Keeps a function's arguments, but for those that the file binds.
    pub(super) fn bind_arguments(
        &mut self,
        scope: &mut Scope,
        function: &Op,
        body: &Block,
    ) -> Result<()> {
        let module = self.source();
        for (index, &argument) in body.arguments.iter().enumerate() {
            let mut attributes = function.argument_attributes(index).cloned().unwrap_or_default();
            let value = match attributes.symbol("tf_saved_model.bound_input") {
                Some(global) => self.bound(scope.target, global, &module[argument].ty)?,
                None => {
                    let path = attributes.remove("tf_saved_model.index_path");
                    let name = path.as_ref().and_then(|path| path.as_list()?.last());
                    if let Some(name @ Attribute::String(_)) = name {
                        attributes.set(INPUT_NAME, name.clone());
                    }
                    let value = self.program.arena.add_value(module[argument].ty.clone());
                    self.program.arena[value].location = module[argument].location;
                    scope.target.arguments.push((value, attributes));
                    value
                }
            };
            scope.values.insert(argument, value);
        }
        Ok(())
    }

    fn expect(&mut self, wanted: &[String]) {
        self.fetched = wanted.iter().map(|name| (endpoint(name).0.into(), None)).collect();
    }

    /// A node without results is fetched for its effect.
    fn results(&self, wanted: &[String]) -> Result<Vec<ValueId>> {
        let mut results = Vec::new();
        for (node, index) in wanted.iter().map(|name| endpoint(name)) {
            let Some(Some(values)) = self.fetched.get(node) else { return Err(no_node(node)) };
            ensure!(index < values.len().max(1), "{node:?} has no result {index}");
            results.extend(values.get(index));
        }
        Ok(results)
    }

    fn find(&self, graph: &Block, names: &[impl AsRef<str>]) -> Result<Vec<OpId>> {
        let module = self.source();
        let named = |&node: &OpId| {
            module.walk_from(node).filter_map(move |id| Some((&**module.node_name(id)?, node)))
        };
        let nodes: FxHashMap<_, _> = graph.ops.iter().flat_map(named).collect();
        let names = names.iter().map(|name| endpoint(name.as_ref()).0);
        names.map(|name| nodes.get(name).copied().ok_or_else(|| no_node(name))).collect()
    }

    fn feed(
        &mut self,
        scope: &mut Scope,
        graph: &Block,
        name: &str,
        value: ValueId,
    ) -> Result<OpId> {
        let ((node, index), id) = (endpoint(name), self.find(graph, &[name])?[0]);
        scope.values.extend(self.source()[id].results.get(index).map(|&result| (result, value)));
        self.fetched.entry(node.into()).and_modify(|slot| *slot = Some(vec![value]));
        Ok(id)
    }

    pub(super) fn feed_assets(&mut self, scope: &mut Scope, graph: &Block) -> Result<Vec<OpId>> {
        let mut fed = Vec::new();
        for asset in &self.source().bundle.assets {
            let path = Tensor::from_strings([], [asset.path.to_string_lossy().into_owned()])?;
            let value = self.constant(scope.target, path);
            fed.push(self.feed(scope, graph, &asset.endpoint, value)?);
        }
        Ok(fed)
    }

    /// The nodes that a SavedModel names as its initializers, or else those that fill a table.
    pub(super) fn graph_initializers(&self, graph: &Block) -> Result<Vec<OpId>> {
        let module = self.source();
        let named = self.find(graph, &module.bundle.initializers)?;
        let is_constant =
            |id: OpId| matches!(&*module[id].name, "Const" | "HashTable" | "HashTableV2");
        let fills_table = |&id: &OpId| {
            let name = &module[id].name;
            name.starts_with("InitializeTable")
                || (name.starts_with("LookupTableImport") && needs(module, id).all(is_constant))
        };
        Ok(if named.is_empty() {
            graph.ops.iter().copied().filter(fills_table).collect()
        } else {
            named
        })
    }
}

fn no_node(name: &str) -> Error {
    Error::invalid(format!("there is no node {name:?}"))
}

/// The nodes that nothing needs, but for those that exporters leave beside constants and variables.
fn sinks(module: &Module, graph: &Block) -> Vec<OpId> {
    let outside = |&node: &OpId| needs(module, node).filter(move |&other| other != node);
    let needed: FxHashSet<_> = graph.ops.iter().flat_map(outside).collect();
    let is_leftover = |id: OpId| {
        matches!(
            module[id].short_name(),
            "Const" | "Placeholder" | "VarHandleOp" | "ReadVariableOp" | "VarIsInitializedOp"
        )
    };
    let is_sink = |&node: &OpId| {
        !needed.contains(&node)
            && !module[node].is_terminator()
            && !module.walk_from(node).any(is_leftover)
    };
    graph.ops.iter().copied().filter(is_sink).collect()
}
