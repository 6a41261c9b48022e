//! The ops of one step of the model, with what flows between them.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use indexmap::{IndexMap, IndexSet};
use opscope_ir::{Module, Name, OpId, TensorType};
use opscope_runtime::ops::Op;
use opscope_runtime::{Graph, Origin, OriginId, Role, ValueId};

pub struct SourceOps {
    pub module: Arc<Module>,
    ops: IndexMap<OriginId, SourceOp>,
}

pub struct SourceOp {
    pub origin: Origin,
    /// Across calls too.
    pub producers: Vec<OriginId>,
    pub consumers: Vec<OriginId>,
    /// Of its first result, if that is known before it runs.
    pub result: Option<TensorType>,
    pub macs: u64,
    flops: u64,
    /// Its results are the same in every run, so a runtime computes them when it loads the model.
    pub is_constant: bool,
    /// Other ops are reached through it.
    pub is_caller: bool,
    /// The further origins of an op that is lowered to a loop, as an LSTM is.
    pub parts: Vec<OriginId>,
}

impl SourceOps {
    pub fn new(module: &Arc<Module>, graph: &Graph) -> SourceOps {
        let (costs, varying) = (graph.costs(), varying_values(graph));
        let mut givers = SecondaryMap::<ValueId, Option<OriginId>>::new();
        let mut ops = IndexMap::<OriginId, SourceOp>::new();
        let mut latest = HashMap::<(*const Module, OpId), OriginId>::new();
        let mut wholes = HashMap::new();
        let identity = |of: &Origin| of.source.as_ref().map(|op| (Arc::as_ptr(&op.module), op.op));
        for (id, origin) in graph.step_origins().map(|id| (id, &graph.origins[id])) {
            let work = costs[id].unwrap_or_default().work;
            let caller = origin.caller.map(|caller| wholes.get(&caller).copied().unwrap_or(caller));
            if let Some(whole) =
                caller.filter(|caller| identity(&ops[caller].origin) == identity(origin))
            {
                wholes.insert(id, whole);
                ops[&whole].parts.push(id);
                ops[&whole].macs = ops[&whole].macs.saturating_add(work.macs);
                continue;
            }
            // The file knows what flows past an op that was not lowered, and the graph what crosses calls.
            let written = origin.source.iter().flat_map(|source| {
                let (module, latest) = (&source.module, &latest);
                module[source.op].operands.iter().map(move |&value| {
                    latest.get(&(Arc::as_ptr(module), module[value].producer?)).copied()
                })
            });
            let written: Vec<_> = written.map(|op| op.filter(|op| !ops[op].is_caller)).collect();
            let lowered = origin.operands.iter().filter(|_| written.contains(&None));
            let lowered = lowered.filter_map(|&value| givers[value]);
            let producers: IndexSet<_> = written.iter().flatten().copied().chain(lowered).collect();
            latest.extend(identity(origin).map(|op| (op, id)));
            producers.iter().for_each(|producer| ops[producer].consumers.push(id));
            origin.results.iter().for_each(|&value| givers[value] = Some(id));
            if let Some(caller) = caller.and_then(|caller| ops.get_mut(&caller)) {
                caller.is_caller = true;
            }
            let op = SourceOp {
                origin: Origin { caller, ..origin.clone() },
                producers: producers.into_iter().collect(),
                consumers: Vec::new(),
                result: origin.results.first().map(|&value| graph.ty(value).clone()),
                macs: work.macs,
                flops: work.flops,
                is_constant: !origin.results.is_empty()
                    && !origin.results.iter().any(|&value| varying.contains(value)),
                is_caller: false,
                parts: Vec::new(),
            };
            ops.insert(id, op);
        }
        SourceOps { module: module.clone(), ops }
    }

    /// Each op after those that feed it, and after its caller.
    pub fn iter(&self) -> impl Iterator<Item = (OriginId, &SourceOp)> {
        self.ops.iter().map(|(&id, op)| (id, op))
    }

    /// The ops that have each key, in order.
    pub fn by<K: std::hash::Hash + Eq, Keys: IntoIterator<Item = K>>(
        &self,
        keys: impl Fn(OriginId, &SourceOp) -> Keys,
    ) -> HashMap<K, Vec<OriginId>> {
        let mut found = HashMap::<K, Vec<_>>::new();
        for (id, op) in self.iter() {
            keys(id, op).into_iter().for_each(|key| found.entry(key).or_default().push(id));
        }
        found
    }

    /// The calls, loops and branches through which an op is reached, innermost first.
    pub fn callers(&self, op: OriginId) -> impl Iterator<Item = OriginId> + '_ {
        std::iter::successors(self[op].origin.caller, |&caller| self[caller].origin.caller)
    }

    /// The op with the most arithmetic.
    pub fn heaviest(&self, ops: &[OriginId]) -> Option<OriginId> {
        ops.iter().copied().max_by_key(|&op| (self[op].macs, self[op].flops))
    }
}

impl Index<OriginId> for SourceOps {
    type Output = SourceOp;

    fn index(&self, id: OriginId) -> &SourceOp {
        &self.ops[&id]
    }
}

impl SourceOp {
    /// `Conv` of `onnx.Conv`.
    pub fn kind(&self) -> &str {
        self.origin.op.rsplit('.').next().unwrap_or_default()
    }

    /// The op as its file has it.
    pub fn written(&self) -> Option<(&Module, &opscope_ir::Op)> {
        self.origin.source.as_ref().map(|source| (&*source.module, &source.module[source.op]))
    }

    pub fn name(&self) -> Option<&Name> {
        self.origin.name()
    }

    pub fn runs_once(&self) -> bool {
        self.origin.block == Graph::MAIN
    }

    pub fn can_be_fused(&self) -> bool {
        !self.is_constant
            && !self.is_caller
            && self.written().is_some_and(|(_, op)| !op.operands.is_empty())
    }
}

/// The values that may differ from run to run, as a runtime sees it: arguments are never frozen.
fn varying_values(graph: &Graph) -> EntitySet<ValueId> {
    let mut varying = EntitySet::new();
    for node in graph.nodes.values() {
        let varies = match node.op {
            Op::Input(input) => graph.inputs[input].role != Role::Elided,
            Op::Read(_) => true,
            _ => node.inputs.iter().any(|&input| varying.contains(input)),
        };
        node.outputs.iter().filter(|_| varies).for_each(|&output| _ = varying.insert(output));
    }
    varying
}
