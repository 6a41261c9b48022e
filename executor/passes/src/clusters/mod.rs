//! The largest regions of a TensorFlow graph that a compiler such as XLA could take whole.

mod condition;
mod eligibility;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use opscope_ir::{Module, Name};
use opscope_lower::{Effect, Options};
use opscope_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use self::eligibility::Eligibility;
use crate::order::predecessors;
use crate::partition::{Access, Joining, partition};
use crate::program::{Function, Node, Program};

/// A smaller region is not worth a compilation.
const FEWEST_OPS: usize = 4;
const TOO_SMALL: &str = "its region has too few ops to be worth compiling";

/// Op type to count.
type Histogram = BTreeMap<String, u64>;

#[derive(Debug, Default)]
pub struct Clusters {
    /// Largest first.
    pub clusters: Vec<Histogram>,
    pub unclustered: Histogram,
    /// The most frequent first.
    pub separators: Vec<Separator>,
}

/// The ops of one type that are left out of a cluster beside them for one reason.
#[derive(Debug)]
pub struct Separator {
    pub op: String,
    pub count: u64,
    /// A clause in lower case.
    pub reason: &'static str,
}

/// Clusters one step of the entry that the options choose, with its calls inlined.
pub fn clusters(module: &Arc<Module>, options: &Options) -> Result<Clusters> {
    let entry = Some(opscope_lower::entry_name(module, options)?.to_string());
    let program = crate::read::read(module, &Options { entry, ..options.clone() })?;
    let mut tally = Tally {
        program: &program,
        eligibility: Eligibility::of(&program),
        found: Clusters::default(),
        reasons: BTreeMap::new(),
        pending: program.functions.values().filter(|function| function.is_entry).collect(),
        seen: FxHashSet::default(),
    };
    while let Some(function) = tally.pending.pop() {
        tally.function(function);
    }
    let Tally { mut found, reasons, .. } = tally;
    found.clusters.sort_by_key(|ops| Reverse(ops.values().sum::<u64>()));
    let separators =
        reasons.into_iter().map(|((op, reason), count)| Separator { op: op.into(), count, reason });
    found.separators = separators.collect();
    found.separators.sort_by_key(|separator| Reverse(separator.count));
    Ok(found)
}

struct Tally<'p> {
    program: &'p Program,
    eligibility: Eligibility<'p>,
    found: Clusters,
    reasons: BTreeMap<(&'p str, &'static str), u64>,
    /// The functions of ops that no cluster has taken, which are clustered by themselves.
    pending: Vec<&'p Function>,
    seen: FxHashSet<&'p Name>,
}

/// As the file has it.
fn source_name(node: &Node) -> &str {
    node.place.as_ref().map_or(&node.op, |place| &place.op)
}

/// For each node, the positions of those that it needs.
fn edges(program: &Program, function: &Function) -> Vec<Vec<usize>> {
    let nodes = function.nodes.iter().enumerate();
    let producers: FxHashMap<_, _> = nodes
        .flat_map(|(index, node)| node.results.iter().map(move |value| (value, index)))
        .collect();
    let mut edges = match function.is_graph {
        true => function.nodes.iter().map(|node| node.controls.clone()).collect(),
        false => predecessors(program, function),
    };
    for (needs, node) in edges.iter_mut().zip(&function.nodes) {
        needs.splice(..0, node.operands.iter().filter_map(|value| producers.get(value).copied()));
    }
    edges
}

fn access(program: &Program, node: &Node) -> Access {
    let is_variable = |&value: &_| program.is_handle(value);
    match node.effect {
        _ if !node.operands.iter().any(is_variable) => Access::None,
        Effect::None | Effect::Names => Access::None,
        Effect::Reads => Access::Read,
        Effect::Writes if node.is("AssignVariableOp") => Access::Write,
        Effect::Writes => Access::Update,
    }
}

impl<'p> Tally<'p> {
    fn function(&mut self, function: &'p Function) {
        let (program, nodes) = (self.program, &function.nodes);
        let edges = edges(program, function);
        let refusals: Vec<_> = nodes.iter().map(|node| self.eligibility.refusal(node)).collect();
        let conditions = condition::conditions(function, &edges);
        let classes = conditions
            .into_iter()
            .zip(&refusals)
            .map(|(class, refusal)| refusal.is_none().then_some(class));
        let accesses = nodes.iter().map(|node| access(program, node));
        let only_waits = |node: usize| nodes[node].is("NoOp");
        let mut regions = partition(&edges, classes.zip(accesses), Joining::Connected, only_waits);
        let members = regions.members();
        let weight = |&node: &usize| match &*nodes[node].op {
            "Const" | "Identity" | "NoOp" => 0,
            _ if nodes[node].is_control_flow() => FEWEST_OPS,
            _ => 1,
        };
        let is_cluster = |all: &[usize]| {
            refusals[all[0]].is_none() && all.iter().map(weight).sum::<usize>() >= FEWEST_OPS
        };
        for all in &members {
            // Each op is listed once, by the first edge into it that could not be contracted.
            let mut apart =
                |node: usize| edges[node].iter().find_map(|&needed| regions.obstacle(needed, node));
            if is_cluster(all) {
                let mut ops = Histogram::new();
                for &node in all {
                    self.count(&nodes[node], &mut ops);
                    self.separate(&nodes[node], apart(node));
                }
                self.found.clusters.push(ops);
                continue;
            }
            for &index in all {
                let node = &nodes[index];
                *self.found.unclustered.entry(source_name(node).into()).or_default() += 1;
                self.separate(node, refusals[index].or_else(|| apart(index)).or(Some(TOO_SMALL)));
                let callees = node.callees().filter(|&name| self.seen.insert(name));
                self.pending.extend(callees.filter_map(|name| program.functions.get(name)));
            }
        }
    }

    fn separate(&mut self, node: &'p Node, reason: Option<&'static str>) {
        if let Some(reason) = reason {
            *self.reasons.entry((source_name(node), reason)).or_default() += 1;
        }
    }

    /// A branch or a loop is compiled with its functions, each of which is counted once in all.
    fn count(&mut self, node: &'p Node, ops: &mut Histogram) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            *ops.entry(source_name(node).into()).or_default() += 1;
            let callees = node.callees().filter(|&name| self.seen.insert(name));
            pending.extend(
                callees
                    .filter_map(|name| self.program.functions.get(name))
                    .flat_map(|function| &function.nodes),
            );
        }
    }
}
