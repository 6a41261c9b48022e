//! How the model is run, rather than what it computes.

use opscope_ir::Name;
use opscope_reports::{
    AdviceKind, Baseline, GroupBy, NextStep, Run, Runtime, THREADS, duration, joined_ops,
};

use super::{Case, Idea, Trial};
use crate::Settings;

/// Op types on which the runtime is far from good kernels.
pub(super) fn slow_kernels(case: &Case) -> Vec<Idea> {
    const FAR: f64 = 1.5;
    const MOST: usize = 2;
    let Some(runtime) = case.run.summary.runtime.as_ref() else { return Vec::new() };
    let remedy = match runtime.name {
        Runtime::OnnxRuntime => {
            "check that graph_optimization_level is ORT_ENABLE_ALL, and for a transformer run onnxruntime.transformers.optimizer"
        }
        Runtime::LiteRt => {
            "check that XNNPACK takes these ops, which needs static shapes and f32 or int8 tensors"
        }
        Runtime::TensorFlow => "try TF_ENABLE_ONEDNN_OPTS=1, or tf.function(jit_compile=True)",
        Runtime::Xla => {
            "keep weights and caches in f32 and in the order in which products read them"
        }
    };
    let layers = case.run.layers(GroupBy::Type).unwrap_or_default().into_iter();
    // A copy has advice of its own.
    let copies =
        super::copies::written_views(case).into_iter().filter_map(|idea| case.run.op(idea.op_id?));
    let copies: Vec<_> = copies.map(|op| joined_ops(&[&op.op])).collect();
    let layers = layers.filter(|layer| !copies.contains(&layer.key));
    let slow = layers.filter(|layer| layer.fused_ms.is_some_and(|ms| layer.runtime_ms >= FAR * ms));
    let idea = |layer: opscope_reports::Layer| {
        let text = format!(
            "{} takes {} on {}, where opscope's kernels take {}; {remedy}.",
            runtime.name.product(),
            duration(layer.runtime_ms),
            layer.key,
            duration(layer.fused_ms?),
        );
        let idea = Idea::new(
            AdviceKind::Runtime,
            text,
            "The gain is the most that better kernels could give.",
            &[],
        );
        Some(Idea { estimate: case.estimate(layer.gain_ms?), ..idea })
    };
    slow.take(MOST).filter_map(idea).collect()
}

/// A runtime that is far slower than good kernels may be losing its time between threads.
pub(super) fn fewer_threads(case: &Case) -> Vec<Idea> {
    let (summary, threads) = (&case.run.summary, case.run.summary.threads as usize);
    let is_slow =
        case.run.live_runtime().is_some_and(|runtime| runtime.latency_ms > 2.0 * summary.fused_ms);
    if threads == 1 || !is_slow {
        return Vec::new();
    }
    let text = format!("Run it on {} in place of {threads} threads.", threads / 2);
    let settings = Settings { threads: Some(threads / 2), ..case.settings.clone() };
    vec![Idea {
        trial: Some(Trial::Settings(Box::new(settings))),
        ..Idea::new(AdviceKind::Threads, text, "", &[])
    }]
}

/// The questions that this run leaves open, each with the flags or commands that answer it.
pub(crate) fn next_steps(run: &Run, dimensions: &[Name]) -> Vec<NextStep> {
    let step = |question: String, command: String| NextStep { question, command };
    let runtime = match (run.summary.model.format.as_str(), run.summary.baseline) {
        _ if run.summary.runtime.is_some() => None,
        ("ONNX", _) => Some(Runtime::OnnxRuntime),
        ("TFLite", _) => Some(Runtime::LiteRt),
        ("GraphDef" | "SavedModel", _) => Some(Runtime::TensorFlow),
        (_, baseline) => (baseline == Baseline::Xla).then_some(Runtime::Xla),
    };
    let runtime = runtime.map(|name| {
        step(format!("What does {} take?", name.product()), format!("--runtime {name}"))
    });
    let cores = run.summary.host.cores;
    let counts: Vec<_> = (0..u32::BITS)
        .map(|power| 1 << power)
        .take_while(|&count| count < cores)
        .chain([cores])
        .collect();
    let counts = Vec::from_iter(counts.iter().map(u32::to_string)).join(",");
    let threads = (cores > 1)
        .then(|| step("Do more threads pay?".into(), format!("--sweep {THREADS}={counts}")));
    let sizes = dimensions.iter().take(2).filter_map(|name| {
        let flag = shlex::try_quote(name).ok()?;
        Some(step(format!("How does the time grow with {name}?"), format!("--sweep {flag}=1,8,64")))
    });
    runtime
        .into_iter()
        .chain(super::precision::next_step(run))
        .chain(sizes)
        .chain(threads)
        .collect()
}
