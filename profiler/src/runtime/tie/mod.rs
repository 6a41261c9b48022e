//! Ties a runtime's kernels to the source ops that they stand for.
//!
//! Each runtime's file finds some ops of each kernel, from names, kinds and order. One walk back
//! from there finds the others.

pub mod litert;
pub mod onnx_runtime;
mod source;
pub mod tensorflow;
pub mod xla;

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use opscope_reports::Runtime;
use opscope_runtime::OriginId;

pub use self::source::SourceOps;
use super::recorded::{benchmark, events, hlo};
use crate::measure::TimedStep;
use crate::{Error, Result};

#[derive(Default)]
pub struct Kernel {
    /// The runtime's word for its kind.
    pub word: String,
    /// Ops that it is known to stand for.
    pub ops: Vec<OriginId>,
    /// It also stands for the ops before those, back to the tensors that other kernels give.
    pub reaches_back: bool,
    /// For a kernel that the runtime added, such as a change of layout: the kernel that needs it.
    pub serves: Option<usize>,
    /// Its own time in each run.
    pub times_ms: Vec<f64>,
}

/// The steps of the last `runs` runs that the driver recorded in `folder`.
pub fn recording(
    runtime: Runtime,
    folder: &Path,
    runs: usize,
    source: &SourceOps,
) -> Result<Vec<TimedStep>> {
    let read = |name| {
        std::fs::read(folder.join(name)).map_err(|cause| Error::invalid(cause).in_file(name))
    };
    let xspace = || events::from_xspace(read("profile.xplane.pb")?.into());
    let kernels = match runtime {
        Runtime::OnnxRuntime => {
            let profile = events::from_json(&read("profile.json")?)?;
            let optimized =
                opscope_import::load(folder.join("optimized.onnx"), &Default::default());
            let mut all = onnx_runtime::runs(&profile);
            // The first is the driver's warm-up.
            if all.len() <= runs {
                return Err(Error::invalid(
                    "it holds a million events at most; ask for fewer --runs",
                ));
            }
            let calls: Vec<_> = all.drain(all.len() - runs..).map(|(_, calls)| calls).collect();
            onnx_runtime::kernels(&calls, Some(&optimized.map_err(Error::invalid)?.module), source)?
        }
        Runtime::LiteRt => litert::kernels(&benchmark::from_events(&read("events.json")?)?, source),
        Runtime::TensorFlow => {
            let profile = xspace()?;
            let calls: Vec<_> =
                profile.sessions.iter().map(|events| tensorflow::calls(events)).collect();
            tensorflow::kernels(&calls, source)
        }
        _ => {
            let (profile, program) =
                (xspace()?, hlo::Program::from_module(read("compiled.hlo.pb")?.into())?);
            let calls: Vec<_> = profile.sessions.iter().map(|events| xla::calls(events)).collect();
            xla::kernels(&calls, &program, source)
        }
    };
    match kernels.first().map_or(runs, |kernel| kernel.times_ms.len()) {
        recorded if recorded == runs => Ok(steps(kernels, source)),
        recorded => Err(Error::invalid(format!("it holds {recorded} runs, and not {runs}"))),
    }
}

/// Kernels of one kind that stand for the same ops are one step.
pub fn steps(mut kernels: Vec<Kernel>, source: &SourceOps) -> Vec<TimedStep> {
    let mut taken: HashSet<_> = kernels.iter().flat_map(|kernel| kernel.ops.clone()).collect();
    for kernel in kernels.iter_mut().filter(|kernel| kernel.reaches_back) {
        let mut pending = kernel.ops.clone();
        while let Some(op) = pending.pop() {
            let before = source[op].producers.iter().copied();
            let before: Vec<_> =
                before.filter(|&op| source[op].can_be_fused() && taken.insert(op)).collect();
            kernel.ops.extend(&before);
            pending.extend(before);
        }
    }
    let mut steps = IndexMap::<_, Vec<f64>>::new();
    for kernel in &kernels {
        let mut origins = kernel.ops.clone();
        if origins.is_empty() {
            let served =
                std::iter::successors(kernel.serves, |&at| kernels[at].serves).take(LONGEST_CHAIN);
            origins.extend(served.filter_map(|at| source.heaviest(&kernels[at].ops)).next());
        }
        let parts: Vec<_> = origins.iter().flat_map(|&op| &source[op].parts).collect();
        origins.extend(parts);
        origins.sort();
        origins.dedup();
        let times = steps
            .entry((&kernel.word, origins))
            .or_insert_with(|| vec![0.0; kernel.times_ms.len()]);
        times.iter_mut().zip(&kernel.times_ms).for_each(|(sum, time)| *sum += time);
    }
    let step = |((word, origins), times_ms): ((&String, _), _)| TimedStep {
        kernel: word.clone(),
        origins,
        times_ms,
    };
    steps.into_iter().map(step).collect()
}

/// Of added kernels that serve one another.
const LONGEST_CHAIN: usize = 64;
