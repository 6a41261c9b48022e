//! Graphs, whose nodes stand in any order: a GraphDef, its functions, and `tf_executor.graph`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use opscope_ir::{Block, Module, Op, OpId, ValueId};
use opscope_lower::{Definition, Effect};
use opscope_runtime::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Reader, Scope};
use crate::program::is_control;

/// Whether an operand comes from the pass before, in a loop as TensorFlow 1 builds them.
pub(super) fn goes_round(module: &Module, user: &Op, operand: ValueId) -> bool {
    let producer = module[operand].producer;
    user.name.ends_with("Merge")
        && producer.is_some_and(|id| module[id].name.contains("NextIteration"))
}

/// The ops whose results or effects a node needs, those outside its graph included.
pub(super) fn needs(module: &Module, node: OpId) -> impl Iterator<Item = OpId> + '_ {
    let operands = module.walk_from(node).flat_map(|id| &module[id].operands);
    operands
        .filter_map(|&value| module[value].producer)
        .chain(module[node].controls.iter().copied())
}

/// What a function's graph runs: its results, and whatever writes.
pub(super) fn roots(module: &Module, block: &Block, terminator: Option<&Op>) -> Vec<OpId> {
    let writes = |id: OpId| {
        let effect = Definition::of(module[id].short_name()).map(Definition::effect);
        effect == Some(Effect::Writes) || module[id].short_name() == "NextIteration.Sink"
    };
    let mut roots: Vec<_> =
        block.ops.iter().copied().filter(|&node| module.walk_from(node).any(writes)).collect();
    if let Some(last) = terminator {
        roots.extend(last.operands.iter().filter_map(|&value| module[value].producer));
        roots.extend(&last.controls);
    }
    roots
}

/// The nodes that `roots` need but for the `fed` ones, each after those that it needs, and else in
/// the order of the file.
fn sorted(module: &Module, block: &Block, roots: &[OpId], fed: &[OpId]) -> Result<Vec<OpId>> {
    let mut position: FxHashMap<_, _> = block.ops.iter().copied().zip(0usize..).collect();
    position.retain(|id, _| !fed.contains(id) && !module[*id].is_terminator());
    let (mut waiting, mut users) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    let mut pending = roots.to_vec();
    while let Some(node) = pending.pop() {
        if !position.contains_key(&node) || waiting.contains_key(&node) {
            continue;
        }
        let is_merge = module[node].name.ends_with("Merge");
        let mut count = 0usize;
        for needed in needs(module, node).filter(|needed| position.contains_key(needed)) {
            pending.push(needed);
            if !(is_merge && module[needed].name.contains("NextIteration")) {
                users.entry(needed).or_default().push(node);
                count += 1;
            }
        }
        waiting.insert(node, count);
    }
    let free = waiting.iter().filter(|&(_, &count)| count == 0);
    let mut ready: BinaryHeap<_> = free.map(|(node, _)| Reverse(position[node])).collect();
    let mut order = Vec::new();
    while let Some(Reverse(next)) = ready.pop() {
        order.push(block.ops[next]);
        for user in users.remove(&block.ops[next]).unwrap_or_default() {
            let count = waiting.entry(user).and_modify(|count| *count -= 1).or_default();
            ready.extend((*count == 0).then(|| Reverse(position[&user])));
        }
    }
    ensure!(order.len() == waiting.len(), "the nodes of a graph depend on each other in a cycle");
    Ok(order)
}

impl<'m> Reader<'m> {
    /// Reads what `roots` need. The results of the `fed` nodes are already bound.
    pub(super) fn graph(
        &mut self,
        scope: &mut Scope,
        block: &'m Block,
        roots: &[OpId],
        fed: &[OpId],
    ) -> Result<()> {
        let module = self.source();
        scope.target.is_graph = true;
        // For each node, what stands for it when another waits for it.
        let mut ends = FxHashMap::<OpId, Vec<usize>>::default();
        for id in sorted(module, block, roots, fed)? {
            let op = &module[id];
            if op.short_name() == "NextIteration.Source" {
                continue;
            }
            let tokens = op.operands.iter().filter(|&&value| is_control(&module[value].ty));
            let waited = tokens
                .filter_map(|&token| module[token].producer)
                .chain(op.controls.iter().copied());
            let waited: FxHashSet<_> =
                waited.filter_map(|other| ends.get(&other)).flatten().copied().collect();
            let first = scope.target.nodes.len();
            self.op(scope, id)?;

            // Of a call or an island, the ops with effects do the waiting, and are waited for.
            let nodes = &mut scope.target.nodes;
            let stands_for_it =
                |&index: &usize| index + 1 == nodes.len() || nodes[index].effect >= Effect::Reads;
            let own: Vec<_> = (first..nodes.len()).filter(stands_for_it).collect();
            for &index in &own {
                nodes[index].controls.extend(&waited);
                nodes[index].controls.sort_unstable();
            }
            ends.insert(id, if own.is_empty() { waited.into_iter().collect() } else { own });
        }
        Ok(())
    }
}
