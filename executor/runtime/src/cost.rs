//! What each source op costs: by counting, and from a run where the work depends on data.

use std::sync::Mutex;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::environment::locked;
use crate::machine::Machine;
use crate::ops::{Op, View, Work};
use crate::{
    BlockId, Environment, Graph, Node, NodeId, OriginId, Plan, PlanKind, Result, ValueId, rewrite,
};

/// The cost of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub work: Work,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Cost {
    pub fn times(self, calls: u64) -> Cost {
        Cost {
            work: self.work.times(calls),
            bytes_read: self.bytes_read.saturating_mul(calls),
            bytes_written: self.bytes_written.saturating_mul(calls),
        }
    }

    pub fn plus(self, other: Cost) -> Cost {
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
        let mut graph = self.bound_without_values();
        rewrite::rewrite(&mut graph, PlanKind::AsWritten)?;
        Ok(graph.costs())
    }

    /// The costs of the nodes as they stand, as in the graph of a [`crate::Plan`].
    pub fn costs(&self) -> Costs {
        self.summed(|_, id| self.cost(&self[id]))
    }

    fn summed(&self, cost: impl Fn(BlockId, NodeId) -> Option<Cost>) -> Costs {
        let mut costs = Costs::new();
        for (id, origin) in self.origins.iter() {
            costs[id] = origin.skipped.is_none().then(Cost::default);
        }
        let inner = self.walk(Graph::MAIN).flat_map(|id| self[id].op.blocks());
        for &block in inner.chain([&Graph::MAIN]) {
            for &id in self.blocks[block].nodes.iter().filter(|&&id| !self[id].folded) {
                let origin = self[id].origin;
                costs[origin] = sum(costs[origin], cost(block, id));
            }
        }
        costs
    }

    /// Of one call; `None` if it depends on data.
    pub fn cost(&self, node: &Node) -> Option<Cost> {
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
            // An argument is not ours to change, so it is copied first.
            Op::Scatter(_) if self.is_argument(node.inputs[0]) => {
                let updates = self.ty(node.inputs[1]).byte_size() as u64;
                (bytes(&node.inputs), bytes(&node.outputs).saturating_add(updates))
            }
            Op::Scatter(_) => {
                (bytes(&node.inputs[1..]), self.ty(node.inputs[1]).byte_size() as u64)
            }
            // Packed values of 4 bits share their bytes.
            Op::Contraction(op)
                if op.block.is_some() && self.ty(node.inputs[1]).dtype.bits() <= 4 =>
            {
                (bytes(&node.inputs) - bytes(&node.inputs[1..2]) / 2, bytes(&node.outputs))
            }
            _ => (bytes(&node.inputs), bytes(&node.outputs)),
        };
        Some(Cost { work, bytes_read, bytes_written })
    }

    fn is_argument(&self, value: ValueId) -> bool {
        matches!(self.producer(self.viewed(value)).op, Op::Input(_))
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

fn sum(first: Option<Cost>, second: Option<Cost>) -> Option<Cost> {
    Some(first?.plus(second?))
}

impl Plan {
    /// `metered` has the cost of all calls of routines that do not know their work.
    pub(crate) fn total_costs(
        &self,
        step_calls: &[u64],
        metered: &FxHashMap<NodeId, Option<Cost>>,
    ) -> Costs {
        let (graph, calls) = (&self.graph, self.block_calls(step_calls));
        graph.summed(|block, id| match (calls[block], graph.cost(&graph[id])) {
            (0, _) => Some(Cost::default()),
            (calls, Some(cost)) => Some(cost.times(calls)),
            (_, None) => *metered.get(&id)?,
        })
    }
}

/// While a run is counted: the costs of the [`crate::Function`]s that the present step has called.
#[derive(Default)]
pub(crate) struct Meter(Mutex<Option<Vec<Option<Cost>>>>);

impl Meter {
    pub fn is_on(&self) -> bool {
        locked(&self.0).is_some()
    }

    pub fn add(&self, cost: Option<Cost>) {
        locked(&self.0).iter_mut().for_each(|costs| costs.push(cost));
    }

    fn replace(&self, costs: Option<Vec<Option<Cost>>>) -> Option<Vec<Option<Cost>>> {
        std::mem::replace(&mut locked(&self.0), costs)
    }
}

impl Machine {
    /// Runs a plan, and gives the cost of all calls of each origin. A routine that does not know its
    /// work costs what the functions that it calls do.
    pub fn run_counting(&mut self, plan: &Plan, environment: &Environment) -> Result<Costs> {
        let (mut calls, meter) = (vec![0; plan.steps.len()], &environment.meter);
        let mut metered = FxHashMap::<NodeId, Option<Cost>>::default();
        let outer = meter.replace(Some(Vec::new()));
        let outcome = self.run(plan, environment, |step, _| {
            calls[step] += 1;
            let costs = meter.replace(Some(Vec::new())).into_iter().flatten();
            if let Some((node, cost)) = plan.steps[step].node.zip(costs.reduce(sum)) {
                metered.entry(node).and_modify(|total| *total = sum(*total, cost)).or_insert(cost);
            }
            Ok(())
        });
        meter.replace(outer);
        outcome.map(|()| plan.total_costs(&calls, &metered))
    }
}
