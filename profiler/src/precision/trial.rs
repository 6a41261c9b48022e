//! The precisions of a profile: their variants for the rounds, and the rows that come of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use opscope_lower::precision::CONVERSION;
use opscope_reports::variant::{FUSED, RUNTIME};
use opscope_reports::{Converted, LayerEffect, Run, Step, run_ms};
use opscope_runtime::{Graph, OriginId};

use super::{Conversion, NarrowModel, compared_requests, error_of, results_of};
use crate::measure::{PlanVariant, TimedStep, Variant, Whole};
use crate::profile::OpTable;
use crate::runtime::{Deployed, Recipe};
use crate::stats::obstacles;
use crate::stats::parameters::held_bytes;
use crate::workload::Workload;
use crate::{ErrorKind, Model, Result, Settings};

/// What the table of steps calls one that only converts for a layer.
const CONVERTS: &str = "conversion";

pub(crate) struct Trials<'a>(Vec<Trial<'a>>);

struct Trial<'a> {
    row: Converted,
    /// `None` if opscope cannot run the model.
    model: Option<NarrowModel>,
    /// `None` also if no layer is narrow.
    ours: Option<PlanVariant<'a>>,
    theirs: Option<(Whole<Box<Deployed>>, Recipe)>,
}

impl<'a> Trials<'a> {
    /// Converts the model to each precision of the settings, and finds its errors against the float
    /// model in the fused plan and in the runtime, where those run. `progress` gets the share that is done.
    pub fn new(
        model: &Model,
        workload: &'a RefCell<Workload>,
        settings: &Settings,
        float: [Option<&mut dyn Variant>; 2],
        progress: &mut dyn FnMut(f64),
    ) -> Result<Trials<'a>> {
        let (precisions, mut trials) = (BTreeSet::from_iter(&settings.precisions), Vec::new());
        let requests = compared_requests(&workload.borrow());
        let results = |variant: Option<&mut dyn Variant>| {
            variant
                .filter(|_| !precisions.is_empty())
                .map(|own| results_of(own, requests))
                .transpose()
        };
        let [fused, deployed] = float.map(results);
        let (fused, deployed) = (fused?, deployed?);
        let finite = |error: f64| error.is_finite().then_some(error);
        for &&name in &precisions {
            let done = trials.len() as f64;
            let mut progress = |share| progress((done + share) / precisions.len() as f64);
            let mut row =
                Converted::new(name, settings.max_error, workload.borrow().has_synthetic_values);
            let (mut narrow, mut ours, mut theirs) = (None, None, None);
            if let Some(float) = &fused {
                let (made, plan) = NarrowModel::new(
                    &mut workload.borrow_mut(),
                    name,
                    settings.max_error,
                    Some(&mut progress),
                )?;
                row.keep_in_float = made.kept_names(&workload.borrow());
                if made.narrowing.layers().any(|layer| !made.kept.contains(&layer.origin)) {
                    let variant = ours.insert(PlanVariant::of(workload, plan, name.word()));
                    row.error = finite(error_of(&results_of(variant, requests)?, float));
                }
                narrow = Some(made);
            }
            if let Some((runtime, float)) = settings.runtime.zip(deployed.as_ref())
                && (fused.is_none() || ours.is_some())
            {
                let conversion =
                    Conversion { runtime, model, workload: &workload.borrow(), settings, float };
                match conversion.to(name, &row.keep_in_float) {
                    Ok((variant, recipe, error)) => {
                        row.runtime_error = finite(error);
                        theirs = Some((Whole(name.in_runtime(), Box::new(variant)), recipe));
                    }
                    Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                    Err(error) => {
                        let line =
                            error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
                        row.runtime_refusal = Some(line.trim_end_matches('.').into());
                    }
                }
            }
            trials.push(Trial { row, model: narrow, ours, theirs });
        }
        Ok(Trials(trials))
    }

    pub fn step_count(&self) -> usize {
        self.0.iter().flat_map(|trial| &trial.ours).map(|own| own.plan.steps.len()).sum()
    }

    pub fn variants(&mut self) -> Vec<&mut dyn Variant> {
        let mut variants = Vec::<&mut dyn Variant>::new();
        for Trial { ours, theirs, .. } in &mut self.0 {
            variants.extend(ours.as_mut().map(|own| own as &mut dyn Variant));
            variants.extend(theirs.as_mut().map(|(own, _)| own as &mut dyn Variant));
        }
        variants
    }

    /// Adds their rows, steps and files to a run that has the fused plan's steps.
    pub fn record(self, run: &mut Run, table: &OpTable, workload: &Workload) -> Result<()> {
        for Trial { mut row, model, ours, theirs } in self.0 {
            let time = |variant| run_ms(&run.samples, variant, false);
            let speedup = |before, after: Option<f64>| Some(time(before)? / after?);
            (row.time_ms, row.runtime_ms) = (time(row.name.word()), time(row.name.in_runtime()));
            (row.speedup, row.runtime_speedup) =
                (speedup(FUSED, row.time_ms), speedup(RUNTIME, row.runtime_ms));
            row.float_weight_bytes = held_bytes(workload.session.graph());
            if let Some(mut ours) = ours {
                run.steps.extend(steps(&mut ours, table)?);
            }
            if let Some(model) = model {
                describe(&mut row, &model, &workload.graph, run, table);
            }
            if let Some((Whole(_, deployed), recipe)) = theirs {
                run.files.extend(deployed.converted_files()?);
                run.files.push((recipe.script_file.clone(), recipe.script.into_bytes()));
                (row.file, row.script) = (Some(recipe.model_file), Some(recipe.script_file));
            }
            run.summary.precisions.push(row);
        }
        Ok(())
    }
}

/// A step that only converts stands for the layer that it converts for.
fn steps(variant: &mut PlanVariant, table: &OpTable) -> Result<Vec<Step>> {
    let (name, timed) = (variant.name(), variant.steps()?);
    let origins = &variant.plan.graph.origins;
    let converted_for =
        |&id: &OriginId| origins[id].caller.filter(|_| &*origins[id].op == CONVERSION);
    let step = |mut step: TimedStep| {
        let layer = step.origins.iter().find_map(converted_for);
        match layer.filter(|_| !step.origins.iter().any(|&origin| table.works(origin))) {
            Some(layer) => (step.kernel, step.origins) = (CONVERTS.into(), vec![layer]),
            None => step.origins = table.working(&step.origins),
        }
        step
    };
    Ok(table.stored(name, timed.into_iter().map(step).collect()))
}

/// Fills in what is known of the layers.
fn describe(row: &mut Converted, model: &NarrowModel, graph: &Graph, run: &Run, table: &OpTable) {
    const KEPT: &str = "it would take the error past --max-error";
    let op_of = |origin: OriginId| (origin, &*graph.origins[origin].op);
    let refused =
        model.narrowing.refused.iter().map(|(layer, reason)| (op_of(layer.origin), *reason));
    let in_float =
        BTreeSet::from_iter(refused.chain(model.kept.iter().map(|&origin| (op_of(origin), KEPT))));
    row.in_float = obstacles(in_float.into_iter().map(|((_, op), reason)| (op, reason, 1)));
    row.weight_bytes = Some(model.weight_bytes);

    let [before, after] = [FUSED, row.name.word()].map(|variant| layer_times(run, variant));
    let errors = HashMap::<_, _>::from_iter(model.errors.iter().copied());
    let layers = BTreeSet::from_iter(model.narrowing.layers().map(|layer| layer.origin));
    let effect = |origin: OriginId| {
        let (op_id, is_narrow) = (table.ids[origin]?, !model.kept.contains(&origin));
        let time = |times: &BTreeMap<u32, f64>| times.get(&op_id).copied().unwrap_or(0.0);
        Some(LayerEffect {
            op_id,
            name: run.op(op_id)?.label(),
            is_narrow,
            error: errors.get(&origin).copied().filter(|error| error.is_finite()),
            saves_ms: is_narrow.then(|| time(&before) - time(&after)),
        })
    };
    row.layers = layers.into_iter().filter_map(effect).collect();
    row.rank_layers(run.summary.fused_ms);

    let narrow = BTreeSet::from_iter(
        row.layers.iter().filter(|layer| layer.is_narrow).map(|layer| layer.op_id),
    );
    for (step, ms) in run.step_times(row.name.word()) {
        *match step.ops.iter().any(|op| narrow.contains(op)) {
            _ if step.kernel == CONVERTS => &mut row.conversions_ms,
            true => &mut row.narrow_ms,
            false => &mut row.float_ms,
        } += ms;
    }
}

/// The time of each product in a variant, with that of the ops which the float plan fuses to it.
/// Products that share a step share its time, by their arithmetic.
fn layer_times(run: &Run, variant: &str) -> BTreeMap<u32, f64> {
    let (leaders, mut times) = (run.leaders(FUSED), BTreeMap::new());
    let macs = |&id: &u32| run.op(id).and_then(|op| op.macs).unwrap_or(0) as f64;
    for (step, ms) in run.step_times(variant) {
        let all: f64 = step.ops.iter().map(macs).sum();
        let products = step.ops.iter().filter(|op| macs(op) > 0.0).map(|op| (*op, macs(op) / all));
        let fused_to = step.ops.first().and_then(|op| leaders.get(op)).filter(|_| all == 0.0);
        for (op, share) in products.chain(fused_to.map(|&leader| (leader, 1.0))) {
            *times.entry(op).or_default() += share * ms;
        }
    }
    times
}
