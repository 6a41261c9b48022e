//! Element types and functions that cost more than they need to.

use opscope_ir::DType;
use opscope_reports::variant::RUNTIME;
use opscope_reports::{AdviceKind, joined_ops};
use opscope_runtime::ops::Op as CoreOp;
use opscope_runtime::{Change, Graph, Instruction, Node};

use super::{Case, Idea, Trial, deployed_ms, places};

/// `f64` in a model that is given none.
pub(super) fn stray_doubles(case: &Case) -> Vec<Idea> {
    let graph = case.graph;
    let is_double =
        |node: &&Node| node.outputs.iter().any(|&value| graph.ty(value).dtype == DType::F64);
    let wide = || graph.walk(Graph::MAIN).map(|id| &graph[id]).filter(is_double);
    let ops = case.ops(wide().map(|node| node.origin), |op| op.time_ms);
    if graph.inputs.values().any(|input| input.ty.dtype == DType::F64)
        || !case.is_worth_a_trial(&ops)
    {
        return Vec::new();
    }
    let widening = wide().filter(|node| is_conversion(graph, node)).map(|node| node.origin);
    let starts = Some(case.ops(widening, |op| op.time_ms)).filter(|starts| !starts.is_empty());
    let starts = starts.as_ref().unwrap_or(&ops);
    let remedy = match case.is_jax() {
        true => {
            "a NumPy scalar or array is the usual cause, so use a Python float or jnp.float32 there"
        }
        false => "cast to float32 there",
    };
    let text = format!(
        "From {} on, {} ops compute in f64, though no input is f64; {remedy}.",
        places(starts),
        ops.len()
    );
    let idea = Idea::new(AdviceKind::Type, text, "Those ops round as f32 does.", starts);
    // At half the bytes, they take at most half the time.
    let estimate = case.estimate(ops.iter().map(|op| deployed_ms(op)).sum::<f64>() / 2.0);
    let trial = (!case.has_runtime()).then_some(Trial::Graph(Change::SinglePrecision));
    vec![Idea { trial, estimate, ..idea }]
}

fn is_conversion(graph: &Graph, node: &Node) -> bool {
    matches!(&node.op, CoreOp::Map(map) if matches!(map.program.root(), Instruction::Convert(_)))
        && node.inputs.iter().chain(&node.outputs).all(|&value| graph.ty(value).dtype.is_float())
}

/// Conversions between float types: the model's own, and those that a runtime adds because it has no
/// kernels for a narrow type.
pub(super) fn conversions(case: &Case) -> Vec<Idea> {
    let graph = case.graph;
    let is_narrow = |dtype: &DType| dtype.is_float() && dtype.bits() < 32;
    let Some(narrow) = graph.values.keys().map(|value| graph.ty(value).dtype).find(is_narrow)
    else {
        return Vec::new();
    };
    let mut timed: Vec<_> = match case.has_runtime() {
        true => {
            let converts = |kernel: &str| {
                ["convert", "cast"].iter().any(|word| {
                    kernel
                        .to_lowercase()
                        .replace("bitcast", "")
                        .replace("broadcast", "")
                        .contains(word)
                })
            };
            let steps = case.run.step_times(RUNTIME).filter(|(step, _)| converts(&step.kernel));
            steps
                .map(|(step, ms)| (case.run.leader(&step.ops).and_then(|id| case.run.op(id)), ms))
                .collect()
        }
        false => {
            let nodes = graph
                .walk(Graph::MAIN)
                .map(|id| &graph[id])
                .filter(|node| is_conversion(graph, node));
            let alone = nodes.filter(|node| {
                graph.origins[node.origin].operands == node.inputs
                    && graph.origins[node.origin].results == node.outputs
            });
            case.ops(alone.map(|node| node.origin), deployed_ms)
                .into_iter()
                .map(|op| (Some(op), deployed_ms(op)))
                .collect()
        }
    };
    timed.sort_by(|a, b| b.1.total_cmp(&a.1));
    let ops: Vec<_> = timed.iter().filter_map(|(op, _)| *op).collect();
    let text = format!(
        "Tensors are converted between {narrow} and f32 in {} kernels, most at {}; on this CPU, keep the model in f32.",
        timed.len(),
        places(&ops)
    );
    let idea = Idea::new(
        AdviceKind::Type,
        text,
        "The weights take twice the memory, and twice as long to read.",
        &ops,
    );
    vec![Idea { estimate: case.estimate(timed.iter().map(|(_, ms)| ms).sum()), ..idea }]
}

pub(super) fn costly_activations(case: &Case) -> Vec<Idea> {
    let found = case.graph.costly_activations();
    let ops = case.ops(found.iter().flat_map(|one| one.origins.iter().copied()), |op| op.time_ms);
    // One that is part of a larger op has no time of its own to show.
    if found.is_empty() || !case.is_worth_a_trial(&ops) {
        return Vec::new();
    }
    let spelled = || {
        joined_ops(&Vec::from_iter(found[0].origins.iter().filter_map(|&o| Some(&case.op(o)?.op))))
    };
    let name = found[0].name.map_or_else(spelled, |name| name.name().into());
    let text = format!(
        "The model computes {name} {} times, most at {}; try ReLU or ReLU6 there.",
        found.len(),
        places(&ops)
    );
    let idea = Idea::new(
        AdviceKind::Activation,
        text,
        "The model must be trained again, and may lose accuracy.",
        &ops,
    );
    let own = ops.iter().filter(|op| op.macs == Some(0));
    let estimate = case.estimate(own.map(|op| deployed_ms(op)).sum());
    let trial = (!case.has_runtime()).then_some(Trial::Graph(Change::Relu(found)));
    vec![Idea { trial, estimate, ..idea }]
}
