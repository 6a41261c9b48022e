//! The main job: measure the variants step by step, and make a [`Run`] of it.

mod agreement;
mod baseline;
mod ceilings;
mod deployed;
mod findings;
mod least;
mod ops;
mod parts;
mod provenance;
#[cfg(test)]
mod tests;
mod tfrt;

use std::cell::RefCell;
use std::time::Instant;

use opscope_lower::Dialect;
use opscope_reports::{self as reports, Baseline, Note, Port, Run, Sorted, Summary};
use opscope_runtime::{Costs, Plan, PlanKind, Role};

pub(crate) use self::agreement::largest_difference;
use self::deployed::UsersRuntime;
use self::findings::Evidence;
use self::least::FusedWork;
pub(crate) use self::ops::OpTable;
pub(crate) use self::provenance::describe;
use crate::advice::{self, Bench, Case};
use crate::measure::{Measurement, PlanVariant, Variant, measure, milliseconds};
use crate::placement::placement;
use crate::precision::Trials;
use crate::workload::Workload;
use crate::{Budget, ErrorKind, Model, Result, Settings, host};

/// Runs whose interquartile range is more than this share of their median earn a caveat.
const NOISY: f64 = 0.1;
/// Fewer rounds cannot tell a saving from noise.
const FEWEST_ROUNDS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    TimesOnly,
    WithAdvice,
}

impl Model {
    /// Measures every op under both plans, and in the user's runtime if the settings name one.
    /// `progress` gets the share of the budget that is spent.
    pub fn profile(
        &self,
        settings: &Settings,
        budget: Budget,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Run> {
        let (mut run, work) = self.measured(settings, budget, Depth::WithAdvice, progress)?;
        // After the model's memory and threads are gone. Without room for it there is no roofline.
        run.summary.ceilings =
            ceilings::ceilings(settings.thread_count(), settings.memory_limit()).ok();
        // A trace may be of another machine, whose limits are unknown.
        if let Some(ceilings) = run.summary.ceilings.filter(|_| settings.trace.is_none()) {
            work.bound(&mut run, ceilings);
        }
        Ok(run)
    }

    /// A profile with only what a comparison needs.
    pub(crate) fn profile_to_compare(
        &self,
        settings: &Settings,
        budget: Budget,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Run> {
        Ok(self.measured(settings, budget, Depth::TimesOnly, progress)?.0)
    }

    fn measured(
        &self,
        settings: &Settings,
        budget: Budget,
        depth: Depth,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(Run, FusedWork)> {
        let start = Instant::now();
        let workload = RefCell::new(Workload::new(self, settings)?);
        let measured = self.measure(&workload, start, settings, budget, depth, progress);
        let (mut run, work) = measured.map_err(|error| error.in_file(&self.name))?;
        run.make_private();
        Ok((run, work))
    }

    fn measure(
        &self,
        workload: &RefCell<Workload>,
        start: Instant,
        settings: &Settings,
        budget: Budget,
        depth: Depth,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(Run, FusedWork)> {
        let mut plans = own_plans(workload, settings)?;
        let setup = self.reading_time + start.elapsed();
        if settings.target.is_some() {
            // A target for another kind of model is refused before anything is measured.
            placement(&workload.borrow().graph, &Costs::default, settings, None)?;
        }
        let mut runtime = UsersRuntime::start(self, &workload.borrow(), settings)?;
        let mut run = Run::default();
        run.summary = self.summary(&workload.borrow(), settings, milliseconds(setup));

        // Converting takes about as long as measuring.
        let converting = if settings.precisions.is_empty() { 0.0 } else { 0.5 };
        let fused = plans.as_mut().map(|[_, fused]| fused as &mut dyn Variant);
        let float = [fused, runtime.as_mut().and_then(UsersRuntime::variant).map(|v| v as _)];
        let mut trials = Trials::new(self, workload, settings, float, &mut |share| {
            progress(converting * share)
        })?;
        let progress = &mut |share| progress(converting + (1.0 - converting) * share);

        let steps = plans.iter().flatten().map(|own| own.plan.steps.len()).sum::<usize>()
            + trials.step_count();
        let ours = plans.iter_mut().flatten().map(|own| own as &mut dyn Variant);
        let theirs = runtime.as_mut().and_then(UsersRuntime::variant);
        let mut variants: Vec<_> = ours.chain(theirs.map(|v| v as &mut dyn Variant)).collect();
        let in_float = variants.len();
        variants.extend(trials.variants().into_iter().map(|v| v as &mut dyn Variant));
        let waiting = host::Waiting::start();
        let Measurement { samples, results, unreconciled } =
            measure(&mut variants, steps, budget, progress)?;
        run.summary.waiting_share = waiting.and_then(host::Waiting::share);
        run.samples = samples;

        let (shared, mut borrowed) = (workload, workload.borrow_mut());
        let workload = &mut *borrowed;
        let mut costs = <[Costs; 2]>::default();
        if let Some([written, fused]) = &plans {
            for (costs, own) in costs.iter_mut().zip([written, fused]) {
                *costs = workload.session.costs(&own.plan, &own.calls)?;
            }
            let both = [&written.plan, &fused.plan];
            run.summary.notes = agreement::notes(workload, both, [&results[0], &results[1]])?;
        }
        run.summary.notes.append(&mut workload.notes);
        run.summary.notes.extend(reliability(&run, unreconciled));

        let graph = &workload.graph;
        let mut table = OpTable::new(graph, plans.as_ref().map(|[written, _]| written), &costs[0]);
        tfrt::state_producers(graph, &mut table);
        run.ops = std::mem::take(&mut table.ops);
        for own in plans.iter_mut().flatten() {
            run.steps.extend(table.stored(own.name(), own.steps()?));
        }
        if let Some(runtime) = runtime {
            let compared = match &results[..in_float] {
                [ours, _, theirs] if !run.ops.iter().any(|op| op.skipped) => {
                    Some([&ours[..], theirs])
                }
                _ => None,
            };
            runtime.record(&mut run, &table, compared, graph)?;
        }
        run.estimate()?;
        trials.record(&mut run, &table, workload)?;
        let rows = |origin| run.op(table.ids[origin]?);
        let placed =
            placement(graph, &|| costs[0].clone(), settings, plans.is_some().then_some(&rows))?;
        run.summary.placement = placed;
        let Some([written, mut fused]) = plans else { return Ok((run, FusedWork::default())) };

        let evidence = Evidence {
            graph,
            plans: [&written.plan, &fused.plan],
            costs: &costs,
            table: &table,
            run: &run,
        };
        (run.findings, run.blocked) =
            (evidence.findings(self.dialect().0 == Dialect::LiteRt)?, evidence.blocked());
        run.batches = tfrt::batches(graph, &table, &run.ops);
        add_memory(&mut run, &table, &written.plan, &fused.plan);
        let work = FusedWork::of(&run, &fused.plan, &costs[1]);
        if depth == Depth::WithAdvice {
            let case = Case { settings, graph, fused: &fused.plan, table: &table, run: &run };
            let (ideas, summary) = (case.ideas(), &run.summary);
            let taken_bytes =
                summary.constant_bytes + summary.peak_bytes + fused.plan.packed_bytes as u64;
            run.summary.next_steps = advice::next_steps(&run, &workload.dimensions);
            drop((borrowed, written));
            let mut bench = Bench {
                model: self,
                settings,
                budget,
                workload: shared,
                fused: &mut fused,
                taken_bytes,
            };
            advice::weigh(ideas, &mut bench, &mut run)?;
        }
        Ok((run, work))
    }

    /// What is known before anything is measured.
    fn summary(&self, workload: &Workload, settings: &Settings, setup_ms: f64) -> Summary {
        let arguments = workload.graph.inputs.values().filter(|input| input.role == Role::Argument);
        Summary {
            model: self.identity(workload),
            host: host::describe(),
            opscope_version: env!("CARGO_PKG_VERSION").into(),
            started: format!("{:.0}", jiff::Timestamp::now()),
            threads: settings.thread_count() as u32,
            setup_ms,
            constant_bytes: arguments.map(|input| input.ty.byte_size() as u64).sum(),
            baseline: settings.baseline.unwrap_or_else(|| self.usual_runtime()),
            ..Summary::default()
        }
    }

    fn identity(&self, workload: &Workload) -> reports::Model {
        let arguments = workload.graph.inputs.values().filter(|input| input.role == Role::Argument);
        reports::Model {
            name: self.name.clone(),
            format: self.format.to_string(),
            dialect: self.dialect().1.into(),
            fingerprint: self.fingerprint(),
            entry: workload.entry.to_string(),
            inputs: arguments
                .map(|input| Port { name: input.name.to_string(), shape: input.ty.to_string() })
                .collect(),
            external_files: (self.module.bundle.external_files.iter())
                .map(|file| file.display().to_string())
                .collect(),
        }
    }

    /// The runtime that such a model is normally run on.
    fn usual_runtime(&self) -> Baseline {
        match self.dialect().0 {
            Dialect::TensorFlow | Dialect::Tfrt => Baseline::TensorFlow,
            Dialect::StableHlo => Baseline::Xla,
            Dialect::LiteRt => Baseline::TfLite,
            Dialect::Onnx => Baseline::OnnxRuntime,
            Dialect::Builtin => Baseline::None,
        }
    }
}

/// The as-written and the fused plan. If they cannot run, the user's runtime is profiled alone.
fn own_plans<'a>(
    workload: &'a RefCell<Workload>,
    settings: &Settings,
) -> Result<Option<[PlanVariant<'a>; 2]>> {
    let plan = |kind| {
        let own = PlanVariant::new(workload, kind)?;
        if settings.has_runtime() {
            workload.borrow_mut().time(&own.plan)?;
        }
        Ok::<_, crate::Error>(own)
    };
    match plan(PlanKind::AsWritten).and_then(|written| Ok([written, plan(PlanKind::Fused)?])) {
        Err(error) if settings.has_runtime() && error.kind() != ErrorKind::Stopped => {
            let message = format!("opscope cannot run the model itself: {error}.");
            workload.borrow_mut().notes.push(Note::Warning { message });
            Ok(None)
        }
        plans => plans.map(Some),
    }
}

fn add_memory(run: &mut Run, table: &OpTable, written: &Plan, fused: &Plan) {
    let peak =
        |plan: &Plan| plan.steps.iter().map(|step| step.live_bytes as u64).max().unwrap_or(0);
    let summary = &mut run.summary;
    (summary.peak_bytes, summary.fused_peak_bytes) = (peak(written), peak(fused));
    summary.constant_bytes += written.weight_bytes as u64;
    summary.packed_bytes = Some(written.packed_bytes as u64);
    for (which, plan) in [(reports::Plan::AsWritten, written), (reports::Plan::Fused, fused)] {
        run.memory.extend(table.memory(which, plan));
        run.peak_tensors.extend(table.peak(which, plan));
    }
}

fn reliability(run: &Run, unreconciled: Option<Note>) -> Vec<Note> {
    let Some(first) = run.samples.first() else { return Vec::new() };
    let times: Vec<_> = run.runs(&first.variant, false).map(|run| run.time_ms).collect();
    if times.len() < FEWEST_ROUNDS {
        return vec![Note::FewRuns { runs: times.len() as u32 }];
    }
    let sorted = Sorted::of(times);
    let spread = sorted.spread() / sorted.median();
    unreconciled.into_iter().chain((spread > NOISY).then_some(Note::Noisy { spread })).collect()
}
