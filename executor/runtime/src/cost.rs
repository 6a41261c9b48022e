//! What each source op costs, by counting and without running.

use cranelift_entity::SecondaryMap;

use crate::ops::{Op, View, Work};
use crate::{Graph, Node, OriginId, PlanKind, Result, ValueId, rewrite};

/// The cost of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub work: Work,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Cost {
    fn plus(self, other: Cost) -> Cost {
        Cost {
            work: self.work + other.work,
            bytes_read: self.bytes_read.saturating_add(other.bytes_read),
            bytes_written: self.bytes_written.saturating_add(other.bytes_written),
        }
    }
}

/// The cost of each origin; `None` where it is unknown.
pub type Costs = SecondaryMap<OriginId, Option<Cost>>;

impl Graph {
    /// The costs of the as-written plan, for a graph whose inputs have no values.
    pub fn costs_as_written(&self) -> Result<Costs> {
        let mut graph = self.clone();
        let unknown = |input| opscope_ir::Tensor::elided(self.inputs[input].ty.clone());
        graph.bind(unknown, &mut self.initial_state(unknown));
        rewrite::rewrite(&mut graph, PlanKind::AsWritten)?;
        Ok(graph.costs())
    }

    /// The costs of the nodes as they stand, as in the graph of a [`crate::Plan`].
    pub fn costs(&self) -> Costs {
        let mut costs = Costs::new();
        for (id, origin) in self.origins.iter() {
            costs[id] = origin.skipped.is_none().then(Cost::default);
        }
        for node in self.walk(Graph::MAIN).map(|id| &self[id]).filter(|node| !node.folded) {
            costs[node.origin] = costs[node.origin].zip(self.cost(node)).map(|(a, b)| a.plus(b));
        }
        costs
    }

    fn cost(&self, node: &Node) -> Option<Cost> {
        let bytes = |values: &[ValueId]| {
            values.iter().fold(0u64, |sum, &value| sum.saturating_add(self.footprint(value)))
        };
        let work = match (&node.op, node.op.rule()) {
            (_, Some(rule)) => rule.work(&self.types(&node.inputs), &self.types(&node.outputs)),
            (Op::Routine(routine), _) => routine.work()?,
            (Op::Copy, _) => Work::NONE,
            _ => return Some(Cost::default()),
        };
        // An indexed op touches only its slices of the operand.
        let (bytes_read, bytes_written) = match &node.op {
            Op::Gather(_) => {
                (bytes(&[&node.inputs[1..], &node.outputs].concat()), bytes(&node.outputs))
            }
            Op::Scatter(_) => {
                (bytes(&node.inputs[1..]), self.ty(node.inputs[1]).byte_size() as u64)
            }
            _ => (bytes(&node.inputs), bytes(&node.outputs)),
        };
        Some(Cost { work, bytes_read, bytes_written })
    }

    /// The distinct bytes behind a value: a broadcast has no more than what it repeats.
    fn footprint(&self, mut value: ValueId) -> u64 {
        let mut bytes = usize::MAX;
        loop {
            bytes = bytes.min(self.ty(value).byte_size());
            match self.producer(value) {
                Node { op: Op::View(View::Bitcast(_)), .. } => return bytes as u64,
                Node { op: Op::View(_), inputs, .. } => value = inputs[0],
                Node { op: Op::Constant(tensor), .. } if tensor.splat_value().is_some() => {
                    return tensor.dtype().size() as u64;
                }
                _ => return bytes as u64,
            }
        }
    }
}
