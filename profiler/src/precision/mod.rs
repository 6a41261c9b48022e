//! The model at a narrower precision: calibrated, with the layers that hurt most kept in float.

mod deployed;
mod mix;
mod trial;

use std::collections::BTreeSet;

use opscope_ir::Tensor;
use opscope_lower::precision::{self as core, Narrowing, Ranges};
use opscope_reports::Precision;
use opscope_runtime::{OriginId, Plan, PlanKind};

pub(crate) use self::deployed::Conversion;
use self::mix::Mixer;
pub(crate) use self::trial::Trials;
use crate::measure::Variant;
use crate::profile::largest_difference;
use crate::runtime::quantizers_name;
use crate::stats::parameters::held_bytes;
use crate::workload::Workload;
use crate::{Error, Result, Settings};

pub(crate) struct NarrowModel {
    pub narrowing: Narrowing,
    /// The error that each source op adds when it alone is narrow; empty if they were not ranked.
    pub errors: Vec<(OriginId, f64)>,
    /// The source ops that `--max-error` keeps in float.
    pub kept: BTreeSet<OriginId>,
    pub weight_bytes: u64,
}

impl NarrowModel {
    /// With its fused plan. Layers are ranked if `max_error` needs that, or `ranking` is given, which
    /// then gets the share of them that is done.
    pub fn new(
        workload: &mut Workload,
        precision: Precision,
        max_error: Option<f64>,
        ranking: Option<&mut dyn FnMut(f64)>,
    ) -> Result<(NarrowModel, Plan)> {
        let ranges = Ranges::default();
        if precision == Precision::Int8 {
            let recording = ranges.recording(workload.session.graph())?;
            let plan = workload.session.plan_of(recording, PlanKind::Fused)?;
            for _ in 0..workload.request_count() {
                workload.time(&plan)?;
            }
        }
        let session = &workload.session;
        let narrowing =
            Narrowing::new(session.graph(), in_core(precision), &ranges, session.environment())?;
        let (errors, kept) = match (max_error, ranking) {
            _ if narrowing.layers().len() == 0 => Default::default(),
            (Some(most), progress) => {
                let mut mixer = Mixer::new(workload, &narrowing)?;
                let errors = mixer.rank(progress.unwrap_or(&mut |_| ()))?;
                let kept = mixer.keep_within(most, &errors)?;
                (errors, kept)
            }
            (None, Some(progress)) => {
                let mut mixer = Mixer::new(workload, &narrowing)?;
                let errors = if mixer.is_quick() { mixer.rank(progress)? } else { Vec::new() };
                (errors, BTreeSet::new())
            }
            (None, None) => Default::default(),
        };
        let graph = narrowing.graph(|origin| !kept.contains(&origin))?;
        let weight_bytes = held_bytes(&graph);
        let plan = workload.session.plan_of(graph, PlanKind::Fused)?;
        workload.rewind();
        Ok((NarrowModel { narrowing, errors, kept, weight_bytes }, plan))
    }

    /// For `run` and `bench`, which take one precision; `None` if the settings name none.
    pub fn only(
        workload: &mut Workload,
        settings: &Settings,
        kind: PlanKind,
    ) -> Result<Option<(NarrowModel, Plan)>> {
        let precision = match settings.precisions[..] {
            [] => return Ok(None),
            [only] if kind == PlanKind::Fused => only,
            [_] => {
                return Err(Error::invalid(
                    "--precision runs the fused plan, so it takes no --plan",
                ));
            }
            _ => return Err(Error::invalid("only a profile takes several precisions")),
        };
        let (model, plan) = NarrowModel::new(workload, precision, settings.max_error, None)?;
        if model.narrowing.layers().len() == 0 {
            let heaviest = model.narrowing.refused.iter().max_by_key(|(layer, _)| layer.macs);
            let why = heaviest.map_or(
                "the model has no product or convolution".into(),
                |(layer, reason)| {
                    format!(
                        "{} stays as it is, because {reason}",
                        workload.graph.origins[layer.origin]
                    )
                },
            );
            return Err(Error::invalid(format!("no layer can take {precision}: {why}")));
        }
        Ok(Some((model, plan)))
    }

    /// The layers that are kept in float, as a quantizer calls them.
    pub fn kept_names(&self, workload: &Workload) -> Vec<String> {
        self.kept
            .iter()
            .filter_map(|&origin| quantizers_name(&workload.graph.origins[origin]))
            .collect()
    }
}

pub(crate) fn in_core(precision: Precision) -> core::Precision {
    match precision {
        Precision::Bf16 => core::Precision::Bf16,
        Precision::Int8Dynamic => core::Precision::Int8Dynamic,
        Precision::Int8 => core::Precision::Int8,
        Precision::Int4Weights => core::Precision::Int4Weights,
    }
}

/// How many requests an error is of.
pub(crate) fn compared_requests(workload: &Workload) -> usize {
    workload.request_count().min(8)
}

/// For each of the first requests. The variant's next run is of the first again.
pub(crate) fn results_of(variant: &mut dyn Variant, requests: usize) -> Result<Vec<Vec<Tensor>>> {
    variant.rewind();
    let results = (0..requests).map(|_| variant.run().and_then(|_| variant.results())).collect();
    variant.rewind();
    results
}

/// The largest error over the requests and their results; infinite if one has become NaN or infinite.
fn error_of(tried: &[Vec<Tensor>], right: &[Vec<Tensor>]) -> f64 {
    let errors =
        tried.iter().zip(right).filter_map(|(tried, right)| largest_difference([tried, right]));
    errors.map(|(_, error)| error.unwrap_or(f64::INFINITY)).fold(0.0, f64::max)
}
