//! Stops a loop that synthetic inputs keep from ending, and finds which inputs those are.

use std::time::{Duration, Instant};

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::ops::Op;
use crate::plan::Code;
use crate::{BlockId, Error, Graph, InputId, Node, Plan, Result};

/// A loop is suspect after so many trips together with such a multiple of the patience.
const SUSPECT: [(u64, u32); 2] = [(1000, 1), (100, 12)];

/// A greater bound on a counter, such as the largest `i32`, stands for none.
const MEANT_BOUND: u64 = 1 << 24;

const MOST_NAMED: usize = 8;

pub(crate) struct Watch {
    graph: Graph,
    synthetic: Vec<InputId>,
    patience: Duration,
    /// The bodies of the loops that are not known to be innocent.
    unbounded: EntitySet<BlockId>,
    /// For the closing jump of each loop that is running: the end of its first trip, and its trips.
    running: FxHashMap<usize, (Instant, u64)>,
}

impl Watch {
    /// `None` if there is nothing to watch.
    pub fn new(graph: &Graph, synthetic: Vec<InputId>, patience: Duration) -> Option<Watch> {
        let mut unbounded = EntitySet::new();
        let loops = graph.loops().into_iter().filter(|counted| counted.trips.most > MEANT_BOUND);
        unbounded.extend(loops.map(|counted| counted.blocks[1]));
        (!synthetic.is_empty() && !unbounded.is_empty()).then(|| {
            let (graph, running) = (graph.clone(), FxHashMap::default());
            Watch { graph, synthetic, patience, unbounded, running }
        })
    }

    pub fn after(&mut self, plan: &Plan, step: usize) -> Result<()> {
        // The step after a loop's closing jump runs only once the loop has ended.
        self.running.remove(&step.wrapping_sub(1));
        let body = plan.steps[step].block;
        if !matches!(plan.code[step], Code::Jump(start) if start <= step)
            || !self.unbounded.contains(body)
        {
            return Ok(());
        }
        let (start, trips) = self.running.entry(step).or_insert_with(|| (Instant::now(), 0));
        *trips += 1;
        let (elapsed, trips) = (start.elapsed(), *trips);
        if !SUSPECT.iter().any(|&(least, times)| trips >= least && elapsed >= self.patience * times)
        {
            return Ok(());
        }
        self.unbounded.remove(body);
        let inputs = self.steering(body);
        let place = self.graph.origins[plan.steps[step].origin].to_string();
        if inputs.is_empty() { Ok(()) } else { Err(Error::Runaway { place, trips, inputs }) }
    }

    /// The synthetic inputs that a loop's condition depends on. The smallest, which are likely to be
    /// thresholds and factors, come first.
    fn steering(&self, body: BlockId) -> Vec<String> {
        let graph = &self.graph;
        let is_it = |node: &&Node| matches!(node.op, Op::Loop([_, own]) if own == body);
        let node = graph.walk(Graph::MAIN).map(|id| &graph[id]).find(is_it);
        let reached = graph.inputs_behind(node.map_or(&[], |node| &node.inputs));
        let steering = self.synthetic.iter().filter(|&&input| reached.contains(input));
        let mut inputs: Vec<_> = steering.map(|&input| &graph.inputs[input]).collect();
        inputs.sort_by_key(|input| input.ty.count());
        inputs.iter().take(MOST_NAMED).map(|input| input.name.escape_debug().to_string()).collect()
    }
}
