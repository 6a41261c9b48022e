//! Removes what no result and no effect needs, such as arithmetic that only gave a shape.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Graph, Lifetime, NodeId, VariableId};
use crate::ops::Op;

impl Graph {
    /// Takes dead nodes out of their blocks. Loops and cases always stay.
    pub(crate) fn prune(&mut self) {
        let (mut live, mut is_ahead) = (EntitySet::new(), SecondaryMap::<NodeId, bool>::new());
        live.extend(self.results.iter().map(|&value| self.values[value].producer));
        let mut local_writes = SecondaryMap::<VariableId, Vec<NodeId>>::new();
        let mut order = Vec::new();
        for node in self.walk(Graph::SETUP).chain(self.walk(Graph::MAIN)) {
            order.push(node);
            is_ahead[node] = true;
            match &self[node].op {
                Op::Write(variable) if self.variables[*variable].lifetime == Lifetime::Local => {
                    local_writes[*variable].push(node);
                }
                op if op.has_effect() => _ = live.insert(node),
                _ => {}
            }
        }
        // A sweep backwards reads memory in order. Only a loop needs a node that it has passed.
        while let Some(node) = order.pop() {
            is_ahead[node] = false;
            if !live.contains(node) {
                continue;
            }
            let writes = match self[node].op {
                Op::Read(variable) => std::mem::take(&mut local_writes[variable]),
                _ => Vec::new(),
            };
            let producers = self[node].inputs.iter().map(|&value| self.values[value].producer);
            order.extend(producers.chain(writes).filter(|&id| live.insert(id) && !is_ahead[id]));
        }
        for block in self.blocks.values_mut() {
            block.nodes.retain(|&node| live.contains(node));
        }
    }
}
