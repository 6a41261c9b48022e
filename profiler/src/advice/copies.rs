//! Data that is copied where it need not be.

use indexmap::{IndexMap, IndexSet};
use opscope_reports::variant::{FUSED, RUNTIME};
use opscope_reports::{AdviceKind, bytes, listed};
use opscope_runtime::ops::{Op as CoreOp, View};
use opscope_runtime::{Change, Graph, OriginId, Role, ValueId};

use super::{AS_WRITTEN_PLAN, Case, Idea, Trial, deployed_ms, places};

pub(super) fn undonated_caches(case: &Case) -> Vec<Idea> {
    let (graph, caches) = (case.graph, case.graph.updated_arguments());
    let ops = case.ops(
        caches.iter().map(|&(_, result)| graph.producer(graph.viewed(result)).origin),
        deployed_ms,
    );
    if !case.is_worth_a_trial(&ops) {
        return Vec::new();
    }
    let size = bytes(caches.iter().map(|&(_, result)| graph.ty(result).byte_size() as u64).sum());
    // JAX names a leaf after its argument, as in `cache[0]['k']`.
    let root = |name: &str| name.split(['[', '.']).next().unwrap_or(name).to_owned();
    let inputs = || caches.iter().map(|&(input, _)| &graph.inputs[input]);
    let names: IndexSet<_> =
        inputs().map(|input| root(input.aliases.last().unwrap_or(&input.name))).collect();
    let names = Vec::from_iter(names);
    let remedy = match case.is_jax() {
        true if inputs().all(|input| !input.aliases.is_empty()) => {
            format!("pass donate_argnames={names:?} to jax.jit")
        }
        true => "give its position to jax.jit in donate_argnums".into(),
        false => "keep it in a variable of the model, so that it is updated in place".into(),
    };
    let text = format!(
        "Each step copies all {size} of {} to update it at {}; {remedy}.",
        listed(&names, 3),
        places(&ops)
    );
    let idea =
        Idea::new(AdviceKind::Copy, text, "The caller can no longer use the old value.", &ops);
    let estimate = case.estimate(ops.iter().map(|op| deployed_ms(op)).sum());
    // A runtime may copy it where our plan does not, or the reverse.
    let trial = (!case.has_runtime()).then_some(Trial::Graph(Change::Donate(caches)));
    vec![Idea { trial, estimate, ..idea }]
}

/// A result that is an argument with a little appended.
pub(super) fn grown_caches(case: &Case) -> Vec<Idea> {
    const LITTLE: usize = 8;
    let graph = case.graph;
    let grows = |&result: &ValueId| {
        let node = graph.producer(graph.viewed(result));
        let past = *node.inputs.first().filter(|_| matches!(node.op, CoreOp::Concatenate(_)))?;
        let is_argument = matches!(graph.producer(graph.viewed(past)).op, CoreOp::Input(id) if graph.inputs[id].role == Role::Argument);
        let [past, all] = [past, result].map(|value| graph.ty(value).byte_size());
        (is_argument && all.saturating_sub(past) * LITTLE <= past)
            .then_some((node.origin, past as u64))
    };
    let (origins, sizes): (Vec<_>, Vec<_>) = graph.results.iter().filter_map(grows).unzip();
    let (ops, size) = (case.ops(origins, deployed_ms), bytes(sizes.iter().sum()));
    let text = format!(
        "Each step copies {size} of cache to append to it at {}; allocate the cache at its full length once, and write into it.",
        places(&ops)
    );
    let idea =
        Idea::new(AdviceKind::Copy, text, "The cache takes its full memory from the start.", &ops);
    vec![Idea { estimate: case.estimate(ops.iter().map(|op| deployed_ms(op)).sum()), ..idea }]
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Movement {
    Repeat,
    Transpose,
}

/// A repeat, tile or transpose that a kernel cannot read in place.
pub(super) fn written_views(case: &Case) -> Vec<Idea> {
    let mut found = IndexMap::<Movement, IndexMap<OriginId, (f64, u64)>>::new();
    let steps = [Movement::Repeat, Movement::Transpose]
        .into_iter()
        .flat_map(|wanted| copy_steps(case, wanted).into_iter().map(move |step| (wanted, step)));
    for (wanted, (origins, ms)) in steps {
        let values = origins
            .iter()
            .map(|&origin| &case.graph.origins[origin])
            .flat_map(|o| o.results.iter().chain(&o.operands));
        let moved = values.filter_map(|&value| {
            Some((movement(case.graph, value)?, case.graph.ty(value).byte_size()))
        });
        if let Some(((movement, origin), size)) =
            moved.max_by_key(|&((movement, _), size)| (size, movement == Movement::Repeat))
            && movement == wanted
        {
            let (time, written) = found.entry(movement).or_default().entry(origin).or_default();
            (*time, *written) =
                (*time + ms, size as u64 * case.op(origin).map_or(1, |op| op.calls));
        }
    }
    let idea = |(movement, mut origins): (Movement, IndexMap<OriginId, (f64, u64)>)| {
        origins.sort_by(|_, a, _, b| b.0.total_cmp(&a.0));
        let ops: Vec<_> = origins.keys().filter_map(|&origin| case.op(origin)).collect();
        let (size, places) = (bytes(origins.values().map(|(_, size)| size).sum()), places(&ops));
        let text = match movement {
            Movement::Repeat => format!(
                "Each run writes {size} of repeated data at {places}; let the op that reads it broadcast instead. \
                 For keys and values, group the query heads."
            ),
            Movement::Transpose => format!(
                "Each run transposes {size} at {places}; make or store it in the order in which it is read."
            ),
        };
        let saves_ms = origins.values().map(|(ms, _)| ms).sum();
        let estimate = match movement == Movement::Repeat && !case.has_runtime() {
            true => case.estimate_of(saves_ms, case.run.op_time_ms(), AS_WRITTEN_PLAN),
            false => case.estimate(saves_ms),
        };
        Idea { estimate, ..Idea::new(AdviceKind::Copy, text, "", &ops) }
    };
    found.into_iter().map(idea).collect()
}

/// The steps that only move data, each with its source ops and its time.
fn copy_steps(case: &Case, movement: Movement) -> Vec<(Vec<OriginId>, f64)> {
    let (run, plan) = (case.run, case.fused);
    // The fused plan reads repeated keys in place, which production runtimes do not.
    if !case.has_runtime() && movement == Movement::Repeat {
        let copying = |(origin, id): (OriginId, &Option<u32>)| {
            let rows = run.with_conversions(&[(*id)?]).into_iter().filter_map(|id| run.op(id));
            let copies = rows.filter(|op| op.inserted || is_only_movement(case.graph, origin));
            let ms: f64 = copies.map(|op| op.time_ms).sum();
            (ms > 0.0).then(|| (vec![origin], ms))
        };
        return case.table.ids.iter().filter_map(copying).collect();
    }
    if !case.has_runtime() {
        let steps = plan.steps.iter().zip(run.step_times(FUSED));
        let is_copy = |step: &opscope_runtime::Step| {
            step.conversion.is_some()
                || step.node.is_some_and(|node| matches!(plan.graph[node].op, CoreOp::Copy))
        };
        return steps
            .filter(|(step, _)| is_copy(step))
            .map(|(step, (_, ms))| (vec![step.origin], ms))
            .collect();
    }
    let origin_of: IndexMap<_, _> =
        case.table.ids.iter().filter_map(|(origin, id)| Some(((*id)?, origin))).collect();
    let is_copy = |ops: &[u32]| {
        ops.iter()
            .filter_map(|&id| run.op(id))
            .all(|op| op.macs == Some(0) && op.transcendentals == Some(0))
    };
    let steps = run.step_times(RUNTIME).filter(|(step, _)| is_copy(&step.ops));
    steps
        .map(|(step, ms)| {
            (step.ops.iter().filter_map(|id| origin_of.get(id).copied()).collect(), ms)
        })
        .collect()
}

/// How a value is a rearrangement of a whole tensor, and the source op that asked for it.
fn movement(graph: &Graph, mut value: ValueId) -> Option<(Movement, OriginId)> {
    /// Spreading a bias or a mask by more than this is no repeat of data.
    const MOST_REPEATS: usize = 64;
    let mut transposed = None;
    loop {
        let node = graph.producer(value);
        let &input = match (&node.op, node.inputs.first()) {
            (CoreOp::View(_) | CoreOp::Copy, Some(input)) => input,
            _ => return transposed,
        };
        let repeats = graph.ty(value).count() / graph.ty(input).count().max(1);
        match node.op {
            CoreOp::View(View::Broadcast { .. }) if repeats > MOST_REPEATS => return None,
            CoreOp::View(View::Broadcast { .. }) if repeats > 1 => {
                return Some((Movement::Repeat, node.origin));
            }
            // A permutation inside a product's or a convolution's own lowering is not the user's.
            CoreOp::View(View::Permute(_)) if is_only_movement(graph, node.origin) => {
                transposed = transposed.or(Some((Movement::Transpose, node.origin)));
            }
            _ => {}
        }
        value = input;
    }
}

fn is_only_movement(graph: &Graph, origin: OriginId) -> bool {
    graph.origins[origin].results.iter().all(|&result| {
        let mut node = graph.producer(result);
        while node.origin == origin && matches!(node.op, CoreOp::View(_) | CoreOp::Copy) {
            node = graph.producer(node.inputs[0]);
        }
        node.origin != origin
    })
}
