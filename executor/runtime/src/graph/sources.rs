//! Which inputs a value depends on, through variables, loops and branches too.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Graph, InputId, Lifetime, NodeId, ValueId, VariableId};
use crate::ops::Op;

impl Graph {
    /// The inputs that can change any of `values`, in any step.
    pub fn inputs_behind(&self, values: &[ValueId]) -> EntitySet<InputId> {
        let mut writes = SecondaryMap::<VariableId, Vec<NodeId>>::new();
        let mut owners = SecondaryMap::<NodeId, Option<NodeId>>::new();
        // A variable's initial value counts only if it can be read before it is replaced.
        let (mut replaced, mut read_first) = (EntitySet::new(), EntitySet::new());
        for id in self.walk(Graph::SETUP).chain(self.walk(Graph::MAIN)) {
            let inner = self[id].op.blocks().iter().flat_map(|&block| &self.blocks[block].nodes);
            inner.for_each(|&node| owners[node] = Some(id));
            match self[id].op {
                Op::Write(variable) => {
                    writes[variable].push(id);
                    replaced.extend(owners[id].is_none().then_some(variable));
                }
                Op::Read(variable) if !replaced.contains(variable) => read_first.extend([variable]),
                _ => {}
            }
        }
        let producer = |value: &ValueId| self.values[*value].producer;
        let mut pending: Vec<_> = values.iter().map(producer).collect();
        let (mut seen, mut inputs) = (EntitySet::new(), EntitySet::new());
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            pending.extend(self[id].inputs.iter().map(producer).chain(owners[id]));
            match self[id].op {
                Op::Input(input) => inputs.extend([input]),
                Op::Read(variable) => {
                    pending.append(&mut writes[variable]);
                    if let Lifetime::Persistent(input) = self.variables[variable].lifetime {
                        inputs.extend(input.filter(|_| read_first.contains(variable)));
                    }
                }
                _ => {}
            }
        }
        inputs
    }
}
