//! A runtime's times from a file that its profiler wrote, perhaps on another machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use opscope_import::{Content, content_of};
use opscope_reports::Runtime;

use super::job::has_ops_of;
use super::recorded::benchmark::{self, OpProfile};
use super::recorded::events::{self, Profile};
use super::recorded::hlo::Program;
use super::recorded::timeline::{Call, extent};
use super::tie::{self, Kernel, SourceOps, litert, onnx_runtime, tensorflow, xla};
use crate::measure::TimedStep;
use crate::workload::Workload;
use crate::{Error, Model, Result};

/// A trace is of another model if less of its time is tied to ops, or less of the model's arithmetic.
const LEAST_TIED: f64 = 0.8;
const LEAST_COVERED: f64 = 0.9;
const XSPACE: &str = ".xplane.pb";

pub(crate) struct Trace {
    pub runtime: Runtime,
    /// The whole time of each run. A file of averages gives one run.
    pub runs_ms: Vec<f64>,
    pub steps: Vec<TimedStep>,
    pub warnings: Vec<String>,
}

pub(crate) fn read_trace(path: &Path, model: &Model, workload: &Workload) -> Result<Trace> {
    let source = SourceOps::new(&model.module, &workload.graph);
    let read = || {
        let (file, warning) = chosen_file(path)?;
        let mut trace = read_file(&file, model, &source)?;
        trace.warnings.extend(warning);
        check(&trace, model, &source).and(Ok(trace))
    };
    read().map_err(|error| error.in_file(path.display()))
}

/// The newest profile in a folder. The `XSpace` beside a JSON export is taken for it, as it says more.
fn chosen_file(path: &Path) -> Result<(PathBuf, Option<String>)> {
    if !path.is_dir() {
        let stem =
            path.to_str().and_then(|name| name.trim_end_matches(".gz").strip_suffix(".trace.json"));
        let beside = stem.map(|stem| PathBuf::from(format!("{stem}{XSPACE}")));
        return Ok((
            beside.filter(|file| file.is_file() && path.exists()).unwrap_or(path.into()),
            None,
        ));
    }
    // The profiler writes `plugins/profile/TIME/HOST.xplane.pb`.
    let files = walkdir::WalkDir::new(path).max_depth(4).sort_by_file_name().into_iter().flatten();
    let files: Vec<_> = files.map(|entry| entry.into_path()).collect();
    for ending in [XSPACE, ".trace.json.gz"] {
        let found: Vec<_> =
            files.iter().filter(|file| file.to_string_lossy().ends_with(ending)).collect();
        if let Some(&newest) = found.last() {
            let name = newest.strip_prefix(path).unwrap_or(newest).display();
            let warning =
                format!("Of {} profiles in the folder, the last is read: {name}.", found.len());
            return Ok((newest.clone(), (found.len() > 1).then_some(warning)));
        }
    }
    Err(Error::invalid(format!("this folder has no {XSPACE} or .trace.json.gz file")))
}

fn read_file(path: &Path, model: &Model, source: &SourceOps) -> Result<Trace> {
    let profile = match content_of(path).map_err(Error::invalid)? {
        Content::Text(text)
            if text.trim_ascii_start().starts_with(b"[")
                || text.trim_ascii_start().starts_with(b"{") =>
        {
            events::from_json(&text)?
        }
        Content::Text(text) => {
            let text = String::from_utf8_lossy(&text);
            return match benchmark::is_table(&text) {
                true => Ok(of_litert(benchmark::from_table(&text)?, source)),
                false => Err(unrecognised()),
            };
        }
        Content::Binary(bytes) => match benchmark::from_proto(bytes.clone()) {
            Some(profile) => return Ok(of_litert(profile, source)),
            None => events::from_xspace(bytes).map_err(|_| unrecognised())?,
        },
    };
    let runs = onnx_runtime::runs(&profile);
    if !runs.is_empty() {
        let (runs_ms, calls): (_, Vec<_>) = runs.into_iter().unzip();
        return Ok(trace(
            Runtime::OnnxRuntime,
            runs_ms,
            onnx_runtime::kernels(&calls, None, source)?,
            source,
        ));
    }
    let has_instructions = profile.events().any(|event| event.details.hlo_op.is_some());
    let calls: Vec<_> =
        profile.sessions.iter().flat_map(|events| tensorflow::calls(events)).collect();
    match (has_instructions, model.dialect().1.starts_with("tf") && !calls.is_empty()) {
        (true, false) => of_xla(&profile, source),
        (false, _) if calls.is_empty() => {
            Err(Error::invalid("the trace holds no run of a model on a CPU"))
        }
        _ => {
            let runs = tensorflow::runs(&calls, source);
            Ok(trace(
                Runtime::TensorFlow,
                lengths(&runs),
                tensorflow::kernels(&runs, source),
                source,
            ))
        }
    }
}

fn unrecognised() -> Error {
    Error::invalid(
        "not a whole trace of a known kind (ONNX Runtime's JSON, the op profile of LiteRT's \
         benchmark_model, or a JAX or TensorFlow profile)",
    )
}

fn trace(runtime: Runtime, runs_ms: Vec<f64>, kernels: Vec<Kernel>, source: &SourceOps) -> Trace {
    Trace { runtime, runs_ms, steps: tie::steps(kernels, source), warnings: Vec::new() }
}

fn lengths(runs: &[Vec<Call>]) -> Vec<f64> {
    runs.iter().map(extent).map(|run| run.end - run.start).collect()
}

fn of_litert(profile: OpProfile, source: &SourceOps) -> Trace {
    let kernels = litert::kernels(&profile.rows, source);
    let whole: f64 = kernels.iter().flat_map(|kernel| &kernel.times_ms).sum();
    let mut trace = trace(Runtime::LiteRt, vec![whole], kernels, source);
    trace.warnings.extend((profile.merged_ms > 0.0).then(|| {
        format!(
            "benchmark_model adds up kernels that have one kind and one place in different \
             partitions. They have {:.0}% of the time, which counts for the first of each.",
            100.0 * profile.merged_ms / whole
        )
    }));
    trace
}

/// Of the programs that ran, the one that holds most of the model.
fn of_xla(profile: &Profile, source: &SourceOps) -> Result<Trace> {
    let mut programs = IndexMap::<_, IndexMap<_, Vec<Call>>>::new();
    for call in profile.sessions.iter().flat_map(|events| xla::calls(events)) {
        let details = &call.event.details;
        let runs = programs
            .entry((details.hlo_module.as_deref().unwrap_or_default(), details.program_id()));
        runs.or_default().entry(details.run_id()).or_default().push(call);
    }
    let mut traces = Vec::new();
    for ((name, id), runs) in programs {
        let is_it = |known: &str| match id {
            Some(id) => known == format!("{name}({id})"),
            None => known.split('(').next() == Some(name),
        };
        let program = profile.programs.iter().find(|(known, _)| is_it(known));
        let program = program.map(|(_, bytes)| Program::from_wrapped(bytes.clone())).transpose()?;
        let runs: Vec<_> = runs.into_values().collect();
        let kernels = xla::kernels(&runs, &program.unwrap_or_default(), source);
        traces.push(trace(Runtime::Xla, lengths(&runs), kernels, source));
    }
    let ops = |trace: &Trace| trace.steps.iter().map(|step| step.origins.len()).sum::<usize>();
    let rank = |trace: &Trace| ((covered(trace, source) * 100.0) as u32, ops(trace));
    let best = traces.into_iter().max_by_key(rank);
    best.filter(|best| ops(best) > 0 || !profile.programs.is_empty()).ok_or_else(|| {
        Error::invalid(format!(
            "XLA's kernels are known only by its compiled program, which this file lacks; give the \
             {XSPACE} file that JAX wrote with it, or profile the optimized HLO"
        ))
    })
}

/// The share of the arithmetic that runs in any case which the trace has kernels for.
fn covered(trace: &Trace, source: &SourceOps) -> f64 {
    let found: HashSet<_> = trace.steps.iter().flat_map(|step| &step.origins).collect();
    // A call that is compiled apart is one kernel.
    let is_found = |op| {
        found.contains(&op)
            || source
                .callers(op)
                .any(|caller| found.contains(&caller) && source[caller].kind() == "XlaCallModule")
    };
    let products = source.iter().filter(|(_, op)| op.runs_once() && !op.is_constant);
    let (mut all, mut covered) = (0.0, 0.0);
    for (id, op) in products {
        all += op.macs as f64;
        covered += if is_found(id) { op.macs as f64 } else { 0.0 };
    }
    if all > 0.0 { covered / all } else { 1.0 }
}

fn check(trace: &Trace, model: &Model, source: &SourceOps) -> Result<()> {
    let time = |is_tied: bool| -> f64 {
        let steps = trace.steps.iter().filter(|step| step.origins.is_empty() != is_tied);
        steps.flat_map(|step| &step.times_ms).sum()
    };
    let tied = time(true) / (time(true) + time(false)).max(f64::MIN_POSITIVE);
    let reason = match covered(trace, source) {
        _ if !has_ops_of(trace.runtime, model) => "it does not run the ops of".into(),
        _ if tied < LEAST_TIED => {
            format!("only {:.0}% of its time is in kernels that are ops of", 100.0 * tied.abs())
        }
        share if share < LEAST_COVERED => {
            format!("it has kernels for only {:.0}% of the arithmetic of", 100.0 * share)
        }
        _ => return Ok(()),
    };
    let (product, name) = (trace.runtime.product(), &model.name);
    Err(Error::invalid(format!("this is {product}'s trace of another model: {reason} {name}")))
}
