//! Work that could be done once, or inside another op.

use indexmap::IndexMap;
use opscope_datasets::{Usage, usages};
use opscope_reports::{AdviceKind, InBaseline, Note, Op, bytes};
use opscope_runtime::{Change, OpKind, Reason, Rewrite, RewriteKind, Role};

use super::{Case, Idea, Trial, deployed_ms, places};

pub(super) fn weights_as_arguments(case: &Case) -> Vec<Idea> {
    let (graph, usages) = (case.graph, usages(case.graph));
    let arguments = graph
        .inputs
        .iter()
        .filter(|(id, input)| input.role == Role::Argument && usages[*id].is_parameter());
    let weights: Vec<_> = arguments.map(|(id, _)| id).collect();
    // An update returns its weights, which therefore cannot be constants.
    let is_training = weights
        .iter()
        .all(|&id| graph.results.iter().any(|&r| *graph.ty(r) == graph.inputs[id].ty));
    let hint = case.run.summary.notes.iter().find_map(|note| match note {
        Note::FreezeWeights { flag, .. } => Some(flag),
        _ => None,
    });
    let has_weights = weights.iter().any(|&id| matches!(usages[id], Usage::Weight { .. }));
    let Some(flag) = hint.filter(|_| has_weights && !is_training) else { return Vec::new() };
    let size = bytes(weights.iter().map(|&id| graph.inputs[id].ty.byte_size() as u64).sum());
    let remedy = match case.is_jax() {
        true => "close over them in the function that you give to jax.jit",
        false => "export them as constants",
    };
    let text = format!(
        "{size} of weights arrive as arguments, and so are prepared again in each run; {remedy}. To profile that, add {flag}."
    );
    let idea = Idea::new(
        AdviceKind::ConstantWork,
        text,
        "The model must be exported again when they change.",
        &[],
    );
    vec![Idea { trial: Some(Trial::Graph(Change::Freeze(weights))), ..idea }]
}

/// Batch norms after a convolution, which the user's runtime leaves as ops of their own.
pub(super) fn unfolded_batch_norms(case: &Case) -> Vec<Idea> {
    let kind = |origin| case.graph.origins[origin].kind.as_ref();
    let has_product = |rewrite: &&Rewrite| {
        rewrite.origins.iter().any(|&o| case.op(o).is_some_and(|op| op.macs > Some(0)))
    };
    let joined =
        left_to_win(case).filter(has_product).flat_map(|rewrite| rewrite.origins.iter().copied());
    let norms =
        joined.filter(|&origin| kind(origin) == Some(&OpKind::BatchNorm { is_training: false }));
    let ops = case.ops(norms, |op| op.time_ms);
    let text = format!(
        "{} batch norms run as ops of their own, most at {}; fold each into the weights and bias of the layer before it when you export.",
        ops.len(),
        places(&ops)
    );
    let idea = Idea::new(
        AdviceKind::ConstantWork,
        text,
        "The exported model can no longer be trained.",
        &ops,
    );
    vec![Idea { estimate: case.estimate_unfused(&ops), ..idea }]
}

pub(super) fn constant_work(case: &Case) -> Vec<Idea> {
    let is_constant = |rewrite: &&Rewrite| {
        matches!(rewrite.kind, RewriteKind::ConstantFolding | RewriteKind::HoistedWeights)
    };
    let origins =
        left_to_win(case).filter(is_constant).flat_map(|rewrite| rewrite.origins.iter().copied());
    let ops = case.ops(origins, |op| op.time_ms);
    let text = format!(
        "{} ops work only on weights and constants in each run, most at {}; compute their results once, before you export, or freeze the variables.",
        ops.len(),
        places(&ops)
    );
    let idea = Idea::new(AdviceKind::ConstantWork, text, "", &ops);
    vec![Idea { estimate: case.estimate_unfused(&ops), ..idea }]
}

/// The rewrites that opscope made, and that the user's runtime is not seen or known to make.
fn left_to_win<'a>(case: &'a Case) -> impl Iterator<Item = &'a Rewrite> {
    let open = case.run.findings.iter().filter(|found| found.in_baseline != InBaseline::Yes);
    let ops: std::collections::HashSet<u32> =
        open.flat_map(|found| found.sites.iter().flatten().copied()).collect();
    let applied = case.fused.rewrites.iter().filter(|rewrite| rewrite.obstacle.is_none());
    applied
        .filter(move |rewrite| case.table.rows(&rewrite.origins).iter().any(|id| ops.contains(id)))
}

pub(super) fn blocked_fusions(case: &Case) -> Vec<Idea> {
    let mut blocked = IndexMap::<Reason, Vec<&Op>>::new();
    for rewrite in &case.fused.rewrites {
        // A fusion would save the kernels other than its slowest.
        let ops = case.ops(
            rewrite.origins.iter().copied().filter(|_| rewrite.obstacle.is_some()),
            deployed_ms,
        );
        let spared = ops.into_iter().skip(1).filter(|op| op.macs == Some(0));
        rewrite.obstacle.iter().for_each(|obstacle| {
            blocked.entry(obstacle.reason).or_default().extend(spared.clone())
        });
    }
    let idea = |(reason, mut ops): (Reason, Vec<&Op>)| {
        let remedy = match reason {
            Reason::Fetched => "drop it from the model's results",
            Reason::Cast => "move the cast after the activation",
            Reason::LayoutChange => "move the transpose or reshape after the activation",
            Reason::ControlDependency => "attach the dependency to the last op of the chain",
            Reason::WrittenVariable => "export inference apart from training",
            // The first is inherent in a residual branch, and the second has advice of its own.
            Reason::SecondConsumer | Reason::WeightsNotConstant => return None,
        };
        ops.sort_by(|a, b| deployed_ms(b).total_cmp(&deployed_ms(a)).then(a.id.cmp(&b.id)));
        ops.dedup_by_key(|op| op.id);
        let text = format!(
            "Ops at {} cannot be fused, because {}; {remedy}.",
            places(&ops),
            reason.clause()
        );
        let estimate = case.estimate(ops.iter().map(|op| deployed_ms(op)).sum());
        Some(Idea { estimate, ..Idea::new(AdviceKind::BlockedFusion, text, "", &ops) })
    };
    blocked.into_iter().filter_map(idea).collect()
}
