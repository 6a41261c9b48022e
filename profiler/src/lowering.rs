//! Writes a TensorFlow model in another dialect, and finds its compile clusters.

use opscope_lower::Dialect;
use opscope_passes::{self as passes, Timing, Written};
use opscope_reports::{Clusters, Note, Obstacle, Run};

use crate::{Error, ErrorKind, Model, Result, Settings};

/// MLIR text, and what was assumed or left out in writing it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lowered {
    pub text: String,
    pub notes: Vec<Note>,
}

impl Model {
    /// The model in the `tf` dialect. With `fuse`, it has `_FusedConv2D` and `_FusedMatMul` ops.
    pub fn to_tf(&self, settings: &Settings, fuse: bool) -> Result<Lowered> {
        self.check_sizes(settings)?;
        self.lowered(self.named(passes::to_tf(&self.module, &settings.lowering(), fuse))?, settings)
    }

    /// The model in the `tfrt_fallback_async` dialect, with the times of `costs` as its costs. That
    /// is a run of this model, or of what this gives without it. A TFRT program keeps its text.
    pub fn to_tfrt(&self, settings: &Settings, fuse: bool, costs: Option<&Run>) -> Result<Lowered> {
        let is_tfrt = self.dialect().0 == Dialect::Tfrt;
        if is_tfrt && (fuse || !settings.fetches.is_empty()) {
            let message =
                "--fuse and --fetch need the TensorFlow model, and this is a TFRT program";
            return Err(Error::new(ErrorKind::Unsupported, message).in_file(&self.name));
        }
        self.check_sizes(settings)?;
        let write = |timings: &[Timing]| {
            self.named(match is_tfrt {
                true => passes::with_measured_costs(&self.module, timings),
                false => passes::to_tfrt(&self.module, &settings.lowering(), fuse, timings),
            })
        };
        let Some(run) = costs else { return self.lowered(write(&[])?, settings) };
        let measured = &run.summary.model;
        let is_of_lowered = || {
            Ok::<_, Error>(
                !is_tfrt && self.with_text(write(&[])?.text)?.fingerprint() == measured.fingerprint,
            )
        };
        if measured.fingerprint != self.fingerprint() && !is_of_lowered()? {
            return Err(Error::invalid(format!(
                "the run is of another model, {}, whose ops differ from those of {}",
                measured.name, self.name
            )));
        }
        if let Some(op) = run.ops.iter().find(|op| op.skipped && !settings.allow_synthetic) {
            return Err(Error::invalid(format!(
                "the run skipped {}, so its times are partial. Add --allow-synthetic to use them",
                op.op
            )));
        }
        self.lowered(write(&timings(run))?, settings)
    }

    /// The regions of a TensorFlow graph that a compiler such as XLA could take whole.
    pub fn clusters(&self, settings: &Settings) -> Result<Clusters> {
        let found = self.named(passes::clusters(&self.module, &settings.lowering()))?;
        let separators = found.separators.into_iter().map(|separator| Obstacle {
            op: separator.op,
            count: separator.count,
            reason: separator.reason.into(),
        });
        let mut shown = Clusters::default();
        (shown.clusters, shown.unclustered) = (found.clusters, found.unclustered);
        shown.separators = separators.collect();
        Ok(shown)
    }

    /// Refuses a program that lacks weights, unless the settings allow it.
    fn lowered(&self, written: Written, settings: &Settings) -> Result<Lowered> {
        if let Some(first) = written.missing_weights.first().filter(|_| !settings.allow_synthetic) {
            let message = format!(
                "the model's files leave out {} of its weights, such as {first}. Add \
                 --allow-synthetic to write a program that runs on synthetic ones",
                written.missing_weights.len()
            );
            return Err(Error::invalid(message).in_file(&self.name));
        }
        let warnings = self.warnings.iter().cloned().chain(written.notices);
        let notes = warnings.map(|message| Note::Warning { message }).collect();
        Ok(Lowered { text: written.text, notes })
    }

    /// Where there are several entries and none is chosen, sizes may be meant for any.
    fn check_sizes(&self, settings: &Settings) -> Result<()> {
        let options = settings.lowering();
        if options.states_sizes() && opscope_lower::entry_name(&self.module, &options).is_ok() {
            self.named(self.lower_to_count(settings))?;
        }
        Ok(())
    }

    fn named<T>(&self, outcome: opscope_runtime::Result<T>) -> Result<T> {
        outcome.map_err(|error| Error::from(error).in_file(&self.name))
    }

    fn with_text(&self, text: String) -> Result<Model> {
        let read =
            opscope_import::read(text.into(), &Default::default()).map_err(Error::invalid)?;
        Ok(Model { module: read.module.into(), ..self.clone() })
    }
}

fn timings(run: &Run) -> Vec<Timing> {
    let of_model = run.ops.iter().filter(|op| !op.inserted && !op.skipped);
    let timing = |op: &opscope_reports::Op| Timing {
        function: op.function.clone(),
        op: op.op.clone(),
        name: op.name.clone(),
        line: op.line,
        key: op.tfrt_key,
        calls: op.calls,
        nanoseconds: op.time_ms * 1e6,
    };
    of_model.map(timing).collect()
}
