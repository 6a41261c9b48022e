//! A narrower precision, if the profile has measured one that pays.

use opscope_reports::variant::{FUSED, RUNTIME};
use opscope_reports::{AdviceKind, Basis, Converted, NextStep, Op, Run, percent};

use super::{Case, FUSED_PLAN, Gain, Idea, deployed_ms};

/// Without `--max-error`, a larger error on real inputs is not advised.
const USUAL_LIMIT: f64 = 0.1;

/// The fastest, as the runtime measured it if there is one.
pub(super) fn narrower(case: &Case) -> Vec<Idea> {
    let runtime = case.run.live_runtime();
    let idea = |row: &Converted| {
        let (variants, error, basis, whose) = match runtime {
            Some(runtime) => (
                [RUNTIME, row.name.in_runtime()],
                row.runtime_error?,
                Basis::Runtime,
                runtime.name.product(),
            ),
            None => ([FUSED, row.name.word()], row.error?, Basis::Measured, FUSED_PLAN),
        };
        let limit = row.max_error.or((!row.is_synthetic).then_some(USUAL_LIMIT));
        let gain = Gain::between(&case.run.samples, variants, basis, whose);
        let file = row.file.as_ref().map(|file| format!("; the run folder has it as {file}"));
        let text = format!("Convert the model to {}{}.", row.name, file.unwrap_or_default());
        let price = match row.is_synthetic {
            true => "What it does to accuracy is unknown, since some values were synthetic.".into(),
            false => format!(
                "It changes the results by {} of their size; check your own metric.",
                percent(error)
            ),
        };
        (gain.is_sure() && limit.is_none_or(|limit| error <= limit)).then(|| Idea {
            estimate: Some(gain),
            price,
            ..Idea::new(AdviceKind::Precision, text, "", &[])
        })
    };
    let saves_ms = |idea: &Idea| idea.estimate.as_ref().map_or(0.0, |gain| gain.saves_ms);
    let ideas = case.run.summary.precisions.iter().filter_map(idea);
    Vec::from_iter(ideas.max_by(|a, b| saves_ms(a).total_cmp(&saves_ms(b))))
}

/// For a run that has tried no precision, and spends most of its time in float products.
pub(super) fn next_step(run: &Run) -> Option<NextStep> {
    const WORTH_ASKING: f64 = 0.5;
    let is_float_product =
        |op: &&Op| op.macs > Some(0) && op.inputs.iter().all(|shape| shape.ends_with("f32"));
    let products_ms: f64 = run.ops.iter().filter(is_float_product).map(deployed_ms).sum();
    let is_worth = products_ms > WORTH_ASKING * run.ops.iter().map(deployed_ms).sum::<f64>();
    (is_worth && run.summary.precisions.is_empty()).then(|| NextStep {
        question: "Would bf16, int8 or int4 pay?".into(),
        command: "--precision all".into(),
    })
}
