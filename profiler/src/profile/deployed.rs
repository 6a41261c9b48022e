//! The user's runtime in a profile: taking its turns in the rounds, or read from a trace.

use opscope_ir::Tensor;
use opscope_reports::variant::RUNTIME;
use opscope_reports::{Baseline, Note, Run, Runtime, RuntimeSummary, keep_quiet_rounds};

use opscope_runtime::Graph;

use super::agreement;
use super::ops::OpTable;
use crate::measure::{Variant, sample};
use crate::runtime::{Deployed, Trace, read_trace};
use crate::workload::Workload;
use crate::{Error, Model, Result, Settings};

pub(super) enum UsersRuntime {
    Live(Runtime, Box<Deployed>),
    Traced(Trace),
}

impl UsersRuntime {
    /// `None` if the settings ask for none.
    pub fn start(model: &Model, workload: &Workload, settings: &Settings) -> Result<Option<Self>> {
        Ok(match (settings.runtime, &settings.trace) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("give --runtime or --trace, not both"));
            }
            (Some(runtime), None) => {
                let deployed = Deployed::start(runtime, model, workload, settings)?;
                Some(UsersRuntime::Live(runtime, Box::new(deployed)))
            }
            (None, Some(path)) => Some(UsersRuntime::Traced(read_trace(path, model, workload)?)),
            (None, None) => None,
        })
    }

    pub fn variant(&mut self) -> Option<&mut dyn Variant> {
        match self {
            UsersRuntime::Live(_, deployed) => Some(&mut **deployed),
            UsersRuntime::Traced(_) => None,
        }
    }

    /// Adds its steps and its summary. `results` are opscope's and its own, where they can be compared.
    pub fn record(
        self,
        run: &mut Run,
        table: &OpTable,
        results: Option<[&[Tensor]; 2]>,
        graph: &Graph,
    ) -> Result<()> {
        let (mut summary, steps, warnings) = match self {
            UsersRuntime::Live(name, mut deployed) => {
                let version = deployed.version().to_owned();
                let summary = RuntimeSummary { name, version, ..RuntimeSummary::default() };
                (summary, deployed.steps()?, deployed.take_warnings())
            }
            UsersRuntime::Traced(Trace { runtime: name, runs_ms, steps, warnings }) => {
                // Its runs are not of our rounds, so the quiet ones are chosen apart.
                let runs = runs_ms.into_iter().zip(0..);
                let mut runs: Vec<_> = runs.map(|(ms, at)| sample(RUNTIME, at, true, ms)).collect();
                keep_quiet_rounds(&mut runs);
                run.samples.extend(runs);
                (
                    RuntimeSummary { name, traced: true, ..RuntimeSummary::default() },
                    steps,
                    warnings,
                )
            }
        };
        run.steps.extend(table.stored(RUNTIME, steps));
        let notes = &mut run.summary.notes;
        notes.extend(warnings.into_iter().map(|message| Note::Warning { message }));
        if let Some((index, difference)) = results.and_then(agreement::largest_difference) {
            summary.difference = difference;
            if difference.is_none_or(|difference| difference > agreement::runtime_tolerance(graph))
            {
                let output = graph.result_key(index).to_string();
                notes.push(Note::RuntimeDisagrees { runtime: summary.name, output, difference });
            }
        }
        run.summary.baseline = match summary.name {
            Runtime::OnnxRuntime => Baseline::OnnxRuntime,
            Runtime::LiteRt => Baseline::TfLite,
            Runtime::TensorFlow => Baseline::TensorFlow,
            Runtime::Xla => Baseline::Xla,
        };
        run.summary.runtime = Some(summary);
        Ok(())
    }
}
