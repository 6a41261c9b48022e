//! Graphs, whose nodes stand in any order: a GraphDef, its functions, and `tf_executor.graph`.

mod nodes;
mod roots;
mod schedule;

use opscope_ir::{Block, Module, Name, Op, OpId, Signature, Tensor, Type};
use opscope_runtime::{Error, Graph, Result};
use rustc_hash::FxHashMap;

use self::nodes::Nodes;
use self::schedule::{Schedule, Wanted};
use super::plumbing::fed_type;
use crate::entry::suggestion;
use crate::inputs::is_token;
use crate::lowerer::{Lowerer, endpoint};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

/// The schedule gives these ops their meaning; by themselves they pass their data on.
pub(super) const OPS: Family = &[
    ("tf_executor.graph", General(executor_graph)),
    ("Switch", General(pass_on)),
    ("RefSwitch", General(pass_on)),
    ("_SwitchN", General(pass_on)),
    ("Merge", General(pass_on)),
    ("RefMerge", General(pass_on)),
    ("Enter", General(pass_on)),
    ("RefEnter", General(pass_on)),
    ("Exit", General(pass_on)),
    ("RefExit", General(pass_on)),
    ("NextIteration", General(pass_on)),
    ("RefNextIteration", General(pass_on)),
    ("LoopCond", General(pass_on)),
    ("ControlTrigger", General(|_, _| Ok(Vec::new()))),
    ("tf_executor.Switch", General(pass_on)),
    ("tf_executor._SwitchN", General(pass_on)),
    ("tf_executor.Merge", General(pass_on)),
    ("tf_executor.Enter", General(pass_on)),
    ("tf_executor.Exit", General(pass_on)),
    ("tf_executor.NextIteration.Sink", General(pass_on)),
    ("tf_executor.LoopCond", General(pass_on)),
    ("tf_executor.ControlTrigger", General(|_, _| Ok(Vec::new()))),
];

fn pass_on(_: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(vec![op.value(0)?.clone(); op.result_types.len().max(1)])
}

/// Whether a block's ops are the nodes of a GraphDef.
pub(crate) fn is_graph(module: &Module, block: &Block) -> bool {
    block.ops.iter().map(|&id| &module[id]).find(|op| !op.synthetic).is_some_and(Op::is_graph_node)
}

/// Runs what a block's terminator and its effects need, and gives the terminator's operands.
pub(crate) fn function<'m>(lowerer: &mut Lowerer<'m>, body: &'m Block) -> Result<Vec<Value>> {
    let module: &Module = lowerer.frame.module;
    let graph = Nodes::new(module, body)?;
    let Some(last) = body.ops.last().map(|&id| &module[id]).filter(|op| op.is_terminator()) else {
        return Ok(Vec::new());
    };
    let results = last.operands.iter().filter_map(|&value| graph.producer(value));
    let controls = last.controls.iter().filter_map(|&op| graph.of_op(op));
    let roots: Vec<_> = results.chain(controls).chain(graph.effects()).collect();
    Schedule::run(lowerer, &graph, &roots, &[])?;
    let data: Vec<_> =
        last.operands.iter().copied().filter(|&value| !is_token(&module[value].ty)).collect();
    lowerer.values(&data)
}

fn executor_graph<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let body = op.op().block(0).ok_or_else(|| Error::invalid("the graph has no body"))?;
    let fetches_nothing = body.ops.last().is_none_or(|&last| op.module[last].operands.is_empty());
    let is_entry = lowerer.b.graph().origins[lowerer.b.origin()].caller.is_none()
        && lowerer.b.block() == Graph::MAIN;
    if !is_entry || (lowerer.options.fetches.is_empty() && !fetches_nothing) {
        return function(lowerer, body);
    }
    lowerer.sinks = Step::new(lowerer, body)?.run(lowerer, None)?;
    Ok(vec![Value::Unknown; op.result_types.len()])
}

/// Lowers one step of a whole GraphDef: a signature if one is given, or else its sinks.
pub(crate) fn step<'m>(
    lowerer: &mut Lowerer<'m>,
    function: OpId,
    signature: Option<&Signature>,
) -> Result<Vec<Value>> {
    let module = lowerer.frame.module;
    lowerer.frame.function = Module::GRAPH.into();
    match module[function].block(0) {
        Some(body) => Step::new(lowerer, body)?.run(lowerer, signature),
        None => Ok(Vec::new()),
    }
}

/// The placeholders and the sinks of a whole GraphDef.
pub(crate) fn ports(module: &std::sync::Arc<Module>, function: OpId) -> [Vec<(Name, Type)>; 2] {
    let Some(Ok(graph)) = module[function].block(0).map(|body| Nodes::new(module, body)) else {
        return Default::default();
    };
    let port = |node: usize| {
        let id = graph.nodes[node].id;
        Some((module.node_name(id)?.clone(), fed_type(&Source::new(module, id, Vec::new()))))
    };
    let is_fed = |&node: &usize| {
        matches!(graph.op(node).short_name(), "Placeholder" | "PlaceholderV2" | "_Arg")
    };
    let inputs = (0..graph.nodes.len()).filter(is_fed).filter_map(port);
    [inputs.collect(), graph.sinks().into_iter().filter_map(port).collect()]
}

/// A graph whose nodes users and signatures address by name.
struct Step<'m> {
    graph: Nodes<'m>,
    by_name: FxHashMap<&'m str, usize>,
}

impl<'m> Step<'m> {
    fn new(lowerer: &Lowerer<'m>, body: &'m Block) -> Result<Step<'m>> {
        let module: &'m Module = lowerer.frame.module;
        let graph = Nodes::new(module, body)?;
        let name =
            |node| graph.inner_ops(node).find_map(|id| Some((&**module.node_name(id)?, node)));
        Ok(Step { by_name: (0..graph.nodes.len()).filter_map(name).collect(), graph })
    }

    fn find(&self, name: &str) -> Result<usize> {
        let name = endpoint(name).0;
        let absent = || {
            format!("there is no node {name:?}{}", suggestion(name, self.by_name.keys().copied()))
        };
        self.by_name.get(name).copied().ok_or_else(|| Error::Invalid(absent()))
    }

    fn run(&self, lowerer: &mut Lowerer<'m>, signature: Option<&Signature>) -> Result<Vec<Value>> {
        self.initialize(lowerer)?;
        let mut fed = self.feed_assets(lowerer)?;
        for port in signature.iter().flat_map(|signature| &signature.inputs) {
            let name = port.endpoint.as_ref().unwrap_or(&port.name);
            let value = lowerer
                .argument(vec![port.name.clone(), endpoint(name).0.into(), name.clone()], &port.ty);
            fed.push(self.feed(lowerer, self.find(name)?, value));
        }
        // Any node can be fed, which cuts off what leads to it. Variables are given values instead.
        for name in lowerer.options.input_names() {
            let Some(&node) = self.by_name.get(endpoint(name).0).filter(|node| !fed.contains(node))
            else {
                continue;
            };
            let id = self.graph.inner_ops(node).next().unwrap_or(self.graph.nodes[node].id);
            let source = lowerer.source(id, Vec::new());
            let declared = fed_type(&source);
            if !source.op().short_name().starts_with("Var")
                && !matches!(declared.element(), Type::Resource(_))
            {
                let value = lowerer.argument(vec![name.as_str().into()], &declared);
                fed.push(self.feed(lowerer, node, value));
            }
        }

        let wanted: Vec<&str> = match signature {
            Some(signature) if lowerer.options.fetches.is_empty() => signature
                .outputs
                .iter()
                .map(|port| &**port.endpoint.as_ref().unwrap_or(&port.name))
                .collect(),
            _ => lowerer.options.fetches.iter().map(String::as_str).collect(),
        };
        let roots = match wanted.is_empty() && signature.is_none() {
            true => self.graph.sinks(),
            false => wanted.iter().map(|name| self.find(name)).collect::<Result<_>>()?,
        };
        let names = roots.iter().filter_map(|&root| {
            self.graph.inner_ops(root).find_map(|id| self.graph.module.node_name(id).cloned())
        });
        lowerer.fetched.extend(names.clone().map(|name| (name, None)));
        for (at, &root) in roots.iter().enumerate() {
            let count = wanted.get(at).map_or(0, |name| endpoint(name).1).saturating_add(1);
            let known = lowerer.state::<Wanted>().0.entry(self.graph.nodes[root].id).or_default();
            *known = count.max(*known);
        }
        Schedule::run(lowerer, &self.graph, &roots, &fed)?;
        match wanted.is_empty() {
            true => names.map(|name| lowerer.fetch(&name)).collect(),
            false => wanted.into_iter().map(|name| lowerer.fetch(name)).collect(),
        }
    }

    /// Fills the tables, once.
    fn initialize(&self, lowerer: &mut Lowerer<'m>) -> Result<()> {
        let named = self.graph.module.bundle.initializers.iter().map(|name| self.find(name));
        let mut roots = named.collect::<Result<Vec<_>>>()?;
        if roots.is_empty() {
            roots = self.graph.table_initializers();
        }
        lowerer.in_setup(|lowerer| {
            let fed = self.feed_assets(lowerer)?;
            Schedule::run(lowerer, &self.graph, &roots, &fed)
        })
    }

    fn feed_assets(&self, lowerer: &mut Lowerer<'m>) -> Result<Vec<usize>> {
        let feed = |asset: &opscope_ir::Asset| {
            let path = Tensor::from_strings([], [asset.path.to_string_lossy().into_owned()])?;
            let value = Value::Tensor(lowerer.b.constant(path));
            Ok(self.feed(lowerer, self.find(&asset.endpoint)?, value))
        };
        self.graph.module.bundle.assets.iter().map(feed).collect()
    }

    fn feed(&self, lowerer: &mut Lowerer<'m>, node: usize, value: Value) -> usize {
        let names = self.graph.inner_ops(node).filter_map(|id| self.graph.module.node_name(id));
        lowerer.fetched.extend(names.map(|name| (name.clone(), Some(vec![value.clone()]))));
        Schedule::define(lowerer, self.graph.op(node), vec![value]);
        node
    }
}
