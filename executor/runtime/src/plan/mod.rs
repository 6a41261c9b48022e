//! A graph, made ready to run: a list of steps with their kernels and addresses.

mod draft;
mod lives;
mod memory;
mod prepare;
mod share;

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use opscope_ir::TensorType;
use rustc_hash::FxHashSet;

pub(crate) use prepare::{Code, Slot};

use self::draft::{Action, BufferId, Draft, Purpose, Storage};
use self::lives::Life;
use crate::allowance::Reservation;
use crate::ops::{Op, PackedWeights};
use crate::{BlockId, Environment, Graph, InputId, NodeId, OriginId, Result, Rewrite, VariableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlanKind {
    /// Fuses only inside each source op.
    AsWritten,
    /// Fuses across source ops.
    Fused,
}

/// One thing that a plan does, and so the finest unit that can be timed.
#[derive(Clone, Debug)]
pub struct Step {
    pub origin: OriginId,
    pub block: BlockId,
    /// The node that it computes; `None` for copies and jumps.
    pub node: Option<NodeId>,
    /// The type of the tensor, if this is a change of layout that the planner added for `origin`.
    pub conversion: Option<TensorType>,
    /// Takes a general path, whose time says more about opscope than about the model.
    pub slow: bool,
    /// The bytes of variables and intermediate tensors that are in use during the step.
    pub live_bytes: usize,
}

/// A tensor that holds memory.
#[derive(Clone, Debug)]
pub struct LiveTensor {
    /// The op that last wrote it; `None` for a variable that no op has written yet.
    pub origin: Option<OriginId>,
    pub ty: TensorType,
    pub is_variable: bool,
}

pub struct Plan {
    /// The graph after its rewrites.
    pub graph: Graph,
    pub rewrites: Vec<Rewrite>,
    pub steps: Vec<Step>,
    /// What is alive during the step with the most live bytes.
    pub peak: Vec<LiveTensor>,
    pub arena_bytes: usize,
    pub scratch_bytes: usize,
    /// The model's own weights and constants, each buffer once, as the graph holds them.
    pub weight_bytes: usize,
    /// Our copies of them: packed, widened, rearranged or folded while planning.
    pub packed_bytes: usize,
    pub(crate) code: Vec<Code>,
    pub(crate) results: Vec<(Slot, TensorType)>,
    pub(crate) variables: SecondaryMap<VariableId, Range<usize>>,
    pub(crate) objects: usize,
    /// The variables that a [`crate::Change`] has put in the place of arguments.
    pub(crate) donated: Vec<(VariableId, InputId)>,
    _packed: Reservation,
}

impl Plan {
    /// `spare` is the memory of an earlier plan's arena, which this one will share.
    pub(crate) fn new(graph: Graph, environment: &Environment, spare: usize) -> Result<Plan> {
        let mut draft = Draft::of(&graph);
        share::share(&graph, &mut draft);
        let lives = lives::lives(&draft);
        let addresses = memory::assign(&graph, &draft, &lives);
        // Held while planning, so that weights are not packed for a plan that could not run.
        let _arena = environment.allowance.reserve(addresses.arena_bytes.saturating_sub(spare))?;

        let mut step_of = vec![0];
        for task in &draft.tasks {
            step_of.push(
                step_of[step_of.len() - 1] + usize::from(!matches!(task.action, Action::Nothing)),
            );
        }
        let mut preparer = prepare::Preparer {
            graph: &graph,
            draft: &draft,
            lives: &lives,
            addresses: &addresses,
            environment,
            step_of,
            folder: Default::default(),
            constants: Default::default(),
            copies: Default::default(),
            packed: PackedWeights::new(&environment.allowance)?,
            released_at: 0,
            scratch_bytes: 0,
        };
        let (mut steps, mut code) = (Vec::new(), Vec::new());
        for (position, task) in draft.tasks.iter().enumerate() {
            let prepared =
                preparer.code(position).map_err(|e| e.at(&graph.origins[task.origin]))?;
            let Some((next, slow)) = prepared else { continue };
            environment.check_stop()?;
            code.push(next);
            steps.push(Step {
                origin: task.origin,
                block: task.block,
                node: match task.action {
                    Action::Compute(node, _) | Action::Routine(node) => Some(node),
                    _ => None,
                },
                conversion: matches!(task.action, Action::Copy(Purpose::Conversion))
                    .then(|| task.outputs[0].operand.ty.clone()),
                slow: slow || graph.origins[task.origin].is_slow,
                live_bytes: addresses.live_bytes[position],
            });
        }

        let mut variables = SecondaryMap::new();
        for (buffer, storage) in draft.buffers.iter() {
            if let Storage::Variable(id) = *storage {
                let (start, ty) = (addresses.offsets[buffer], graph.variables[id].ty.tensor());
                variables[id] = start..start.saturating_add(ty.byte_size());
            }
        }
        let objects =
            draft.buffers.values().rposition(|storage| matches!(storage, Storage::Object(_)));
        let results = preparer.typed(&draft.results)?;
        Ok(Plan {
            results,
            weight_bytes: weight_bytes(&graph),
            packed_bytes: preparer.packed.bytes() + preparer.copies.values().sum::<usize>(),
            scratch_bytes: preparer.scratch_bytes,
            _packed: preparer.packed.into_reservation(),
            arena_bytes: addresses.arena_bytes,
            peak: alive_at_peak(&graph, &draft, &lives, &addresses.live_bytes),
            objects: objects.map_or(0, |last| last + 1),
            rewrites: Vec::new(),
            donated: Vec::new(),
            graph,
            steps,
            code,
            variables,
        })
    }

    /// How often each block ran in one run, given how often each step did.
    pub fn block_calls(&self, step_calls: &[u64]) -> SecondaryMap<BlockId, u64> {
        // Every inner block has at least its closing jump, and all steps of a block run alike.
        let mut calls = SecondaryMap::new();
        self.steps.iter().zip(step_calls).for_each(|(step, &count)| calls[step.block] = count);
        calls[Graph::MAIN] = 1;
        calls
    }
}

fn weight_bytes(graph: &Graph) -> usize {
    let constants = graph.walk(Graph::MAIN).filter_map(|node| match &graph[node].op {
        Op::Constant(tensor) => prepare::tensor_bytes(tensor),
        _ => None,
    });
    let buffers: FxHashSet<_> = constants.map(|bytes| (bytes.as_ptr(), bytes.len())).collect();
    buffers.iter().map(|(_, len)| len).sum()
}

fn alive_at_peak(
    graph: &Graph,
    draft: &Draft,
    lives: &SecondaryMap<BufferId, Life>,
    live_bytes: &[usize],
) -> Vec<LiveTensor> {
    let peak =
        (0..live_bytes.len()).rev().max_by_key(|&position| live_bytes[position]).unwrap_or(0);
    let mut writers = SecondaryMap::<BufferId, Option<(OriginId, &TensorType)>>::new();
    for task in draft.tasks.iter().take(peak + 1) {
        for place in &task.outputs {
            writers[place.buffer] = Some((task.origin, &place.operand.ty));
        }
    }
    let alive = draft.buffers.iter().filter(|&(buffer, _)| {
        draft.persists(graph, buffer) || (lives[buffer].first..=lives[buffer].last).contains(&peak)
    });
    let describe = |(buffer, storage): (BufferId, &Storage)| {
        let (ty, is_variable) = match storage {
            Storage::Temporary { .. } => (writers[buffer]?.1, false),
            Storage::Variable(id) => {
                (graph.variables[*id].ty.tensor(), draft.persists(graph, buffer))
            }
            _ => return None,
        };
        Some(LiveTensor {
            origin: writers[buffer].map(|(origin, _)| origin),
            ty: ty.clone(),
            is_variable,
        })
    };
    alive.filter_map(describe).collect()
}
