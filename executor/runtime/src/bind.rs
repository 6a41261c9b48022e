//! Decides what is constant: frozen arguments, and variables that no step writes.

use cranelift_entity::{EntitySet, SecondaryMap};
use opscope_ir::Tensor;

use crate::ops::Op;
use crate::{BlockId, Datum, Graph, InputId, Lifetime, OriginId, Role, ValueType, VariableId};

/// What each persistent variable holds; `None` for an object that was never set.
pub(crate) type State = SecondaryMap<VariableId, Option<Datum>>;

impl Graph {
    /// The state before the set-up block has run.
    pub(crate) fn initial_state(&self, value_of: impl Fn(InputId) -> Tensor) -> State {
        let mut state = State::new();
        for (id, variable) in self.variables.iter() {
            state[id] = match (variable.lifetime, &variable.ty) {
                (Lifetime::Persistent(Some(input)), _) => Some(value_of(input).into()),
                (Lifetime::Persistent(None), ValueType::Tensor(ty)) => {
                    Some(Tensor::splat(ty.clone(), 0).into())
                }
                _ => None,
            };
        }
        state
    }

    /// The persistent variables that a block writes.
    pub fn written_in(&self, block: BlockId) -> EntitySet<VariableId> {
        let mut written = EntitySet::new();
        for node in self.walk(block) {
            if let Op::Write(id) = self[node].op
                && self.variables[id].lifetime != Lifetime::Local
            {
                written.insert(id);
            }
        }
        written
    }

    /// The set-up block as a graph of its own, whose results are the variables that it writes.
    pub(crate) fn setup(&self) -> (Graph, Vec<VariableId>) {
        let written: Vec<_> = self.written_in(Graph::SETUP).iter().collect();
        let mut graph = self.clone();
        graph.blocks[Graph::MAIN] = std::mem::take(&mut graph.blocks[Graph::SETUP]);
        graph.results.clear();
        for &id in &written {
            let ty = graph.variables[id].ty.clone();
            let read = graph.add_node(Op::Read(id), Vec::new(), vec![ty], OriginId::INTERNAL);
            graph.blocks[Graph::MAIN].nodes.push(read);
            graph.results.push(graph.nodes[read].outputs[0]);
        }
        (graph, written)
    }

    /// The graph with its constants bound, where its inputs have no values.
    pub fn bound_without_values(&self) -> Graph {
        let mut graph = self.clone();
        let unknown = |input| Tensor::elided(self.inputs[input].ty.clone());
        graph.bind(unknown, &mut self.initial_state(unknown));
        graph
    }

    /// Puts constants in the place of what cannot change from step to step, and takes the variables
    /// that became constants out of `state`.
    pub(crate) fn bind(&mut self, value_of: impl Fn(InputId) -> Tensor, state: &mut State) {
        self.blocks[Graph::SETUP].nodes.clear();
        let written = self.written_in(Graph::MAIN);
        let mut constants = SecondaryMap::<VariableId, Option<Tensor>>::new();
        for (id, variable) in self.variables.iter_mut() {
            if variable.ty != ValueType::Object
                && !written.contains(id)
                && let Some(Datum::Tensor(tensor)) = state[id].take()
            {
                constants[id] = Some(tensor);
                variable.lifetime = Lifetime::Local;
            }
        }
        for (node_id, node) in self.nodes.iter_mut() {
            let constant = match node.op {
                Op::Read(id) => constants[id].clone(),
                Op::Input(id) => match self.inputs[id].role {
                    Role::Argument | Role::Substitute => None,
                    Role::Frozen | Role::Variable | Role::Elided => Some(value_of(id)),
                },
                _ => None,
            };
            if let Some(tensor) = constant {
                self.unwritten_reads.extend(matches!(node.op, Op::Read(_)).then_some(node_id));
                node.op = Op::Constant(tensor);
            }
        }
    }
}
