//! Running a model without instrumentation, for its results or for its latency.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::time::Instant;

use opscope_ir::Tensor;
use opscope_reports::variant::FUSED;
use opscope_reports::{Note, Sorted};
use opscope_runtime::{Graph, PlanKind, ResultName};
use serde::Serialize;

use crate::measure::{PlanVariant, Variant, milliseconds};
use crate::precision::{Conversion, NarrowModel, compared_requests, results_of};
use crate::runtime::Deployed;
use crate::workload::{Workload, finiteness, refuse_stand_ins};
use crate::{Budget, Error, Model, Result, Settings};

/// What the last step of a run gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    results: Vec<Tensor>,
    names: Vec<ResultName>,
    /// Why they may not be written.
    refusal: Option<Error>,
    pub notes: Vec<Note>,
}

impl Outcome {
    /// The name, type and first elements of each result.
    pub fn previews(&self) -> impl Iterator<Item = (String, String, String)> + '_ {
        self.named().map(|(name, tensor)| {
            let (ty, shown) = (tensor.ty().to_string(), format!("{tensor:?}"));
            let elements = shown[ty.len()..].trim_start().to_owned();
            (name, ty, elements)
        })
    }

    /// What the model calls each of those results, if it names it.
    pub fn labels(&self) -> impl Iterator<Item = Option<&str>> {
        self.names.iter().map(|name| name.name.as_deref())
    }

    /// Writes the results as `out0`, `out1`, ...
    ///
    /// Refuses results that are not the model's own, unless [`Settings::allow_synthetic`] was set.
    pub fn write_npz(&self, file: impl Write + Seek) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        opscope_datasets::write_npz(file, self.named()).map_err(Error::invalid)
    }

    fn named(&self) -> impl Iterator<Item = (String, &Tensor)> {
        self.names.iter().map(|name| name.key.to_string()).zip(&self.results)
    }
}

/// The time of one run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Latency {
    pub median_ms: f64,
    pub p99_ms: f64,
    pub min_ms: f64,
    pub runs: usize,
    pub threads: usize,
    /// Reading, lowering, planning and packing weights.
    pub setup_ms: f64,
    /// Whose time this is, such as `LiteRT 2.4.1`; `None` for opscope's own.
    pub runtime: Option<String>,
    /// Whether ops were skipped.
    pub partial: bool,
    pub notes: Vec<Note>,
}

fn skipped_ops(graph: &Graph) -> Vec<String> {
    let skipped = graph.origins.values().filter(|origin| origin.skipped.is_some());
    Vec::from_iter(BTreeSet::from_iter(skipped.map(|origin| origin.op.to_string())))
}

/// More samples would change no figure.
const MOST_RUNS: usize = 1_000_000;

impl Model {
    /// Runs `steps` times, keeping variables from step to step. `print` gets what the model prints.
    pub fn run(
        &self,
        settings: &Settings,
        kind: PlanKind,
        steps: u64,
        print: &mut dyn FnMut(&str),
    ) -> Result<Outcome> {
        let mut workload = Workload::new(self, settings)?;
        let mut run = || {
            let plan = match NarrowModel::only(&mut workload, settings, kind)? {
                Some((_, plan)) => plan,
                None => workload.session.plan(kind)?,
            };
            for _ in 0..steps.max(1) {
                workload.feed_next()?;
                let outcome = workload.session.run(&plan, |_| ());
                workload.session.environment().take_prints().iter().for_each(|text| print(text));
                outcome?;
            }
            Ok::<_, Error>(workload.session.results(&plan)?)
        };
        let results = run().map_err(|error| error.in_file(&self.name))?;
        let refusal = refuse_stand_ins(&workload.graph, &workload.stand_ins, settings).err();
        let mut notes = workload.notes;
        let ops = skipped_ops(&workload.graph);
        notes.extend((!ops.is_empty()).then(|| Note::Warning {
            message: format!("The results are partial: {} did not run.", ops.join(", ")),
        }));
        notes.extend(finiteness(&workload.graph, &results));
        Ok(Outcome { results, names: workload.graph.result_names, refusal, notes })
    }

    /// Measures latency: of a plan, or of the user's runtime if the settings name one. `progress`
    /// gets the share of the budget that is spent.
    pub fn bench(
        &self,
        settings: &Settings,
        kind: PlanKind,
        budget: Budget,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Latency> {
        let start = Instant::now();
        let workload = RefCell::new(Workload::new(self, settings)?);
        let mut measure = || {
            let mut notes = std::mem::take(&mut workload.borrow_mut().notes);
            let narrow = NarrowModel::only(&mut workload.borrow_mut(), settings, kind)?;
            let (mut variant, runtime): (Box<dyn Variant>, _) = match (settings.runtime, narrow) {
                (Some(runtime), narrow) => {
                    let workload = &workload.borrow();
                    let mut deployed = Deployed::start(runtime, self, workload, settings)?;
                    if let Some((narrow, _)) = narrow {
                        let float = &results_of(&mut deployed, compared_requests(workload))?;
                        let conversion =
                            Conversion { runtime, model: self, workload, settings, float };
                        deployed =
                            conversion.to(settings.precisions[0], &narrow.kept_names(workload))?.0;
                    }
                    let warnings = deployed.take_warnings().into_iter();
                    notes.extend(warnings.map(|message| Note::Warning { message }));
                    let title = format!("{} {}", runtime.product(), deployed.version());
                    (Box::new(deployed), Some(title))
                }
                (None, Some((_, plan))) => {
                    (Box::new(PlanVariant::of(&workload, plan, FUSED)), None)
                }
                (None, None) => (Box::new(PlanVariant::new(&workload, kind)?), None),
            };
            let setup = self.reading_time + start.elapsed();
            if budget != Budget::Quick {
                variant.run()?;
            }
            let (start, mut times) = (Instant::now(), Vec::new());
            while budget.spent(times.len(), start.elapsed()) < 1.0 && times.len() < MOST_RUNS {
                times.push(variant.run()?);
                progress(budget.spent(times.len(), start.elapsed()));
            }
            let results = variant.results()?;
            let workload = workload.borrow();
            notes.extend(finiteness(&workload.graph, &results));
            let ops = skipped_ops(&workload.graph);
            let partial = runtime.is_none() && !ops.is_empty();
            notes.extend(partial.then_some(Note::Skipped { ops }));
            let (runs, times) = (times.len(), Sorted::of(times));
            Ok(Latency {
                median_ms: times.median(),
                p99_ms: times.quantile(0.99),
                min_ms: times.quantile(0.0),
                runs,
                threads: settings.thread_count(),
                setup_ms: milliseconds(setup),
                runtime,
                partial,
                notes,
            })
        };
        measure().map_err(|error: Error| error.in_file(&self.name))
    }
}
