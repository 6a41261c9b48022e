//! Changes that the user can make, each with its gain and its price.
//!
//! A rule looks at the graph and the times, in any dialect, and has ideas. An idea's gain is measured
//! by running it as a variant where it can be run, and else estimated from the times of its ops.

mod constants;
mod copies;
mod deployment;
mod placement;
mod precision;
mod shapes;
#[cfg(test)]
mod tests;
mod trial;
mod types;

use opscope_reports::variant::RUNTIME;
use opscope_reports::{Advice, AdviceKind, Basis, Note, Op, Run, listed};
use opscope_runtime::{Graph, OriginId, Plan};

pub(crate) use self::deployment::next_steps;
pub(crate) use self::trial::Bench;
use self::trial::Trial;
use crate::profile::OpTable;
use crate::{ErrorKind, Result, Settings};

/// A smaller share of a run is not advice.
const WORTH_CHANGING: f64 = 0.02;

const RULES: &[fn(&Case) -> Vec<Idea>] = &[
    copies::undonated_caches,
    copies::grown_caches,
    copies::written_views,
    types::stray_doubles,
    types::conversions,
    types::costly_activations,
    constants::weights_as_arguments,
    constants::unfolded_batch_norms,
    constants::constant_work,
    constants::blocked_fusions,
    shapes::smaller_picture,
    shapes::odd_channels,
    shapes::every_position,
    shapes::batch_padding,
    placement::cutting_ops,
    deployment::slow_kernels,
    deployment::fewer_threads,
    precision::narrower,
];

/// What the rules look at.
pub(crate) struct Case<'a> {
    pub settings: &'a Settings,
    /// As lowered.
    pub graph: &'a Graph,
    pub fused: &'a Plan,
    pub table: &'a OpTable,
    pub run: &'a Run,
}

pub(crate) struct Idea {
    kind: AdviceKind,
    /// What is the matter and what to do, in the user's terms.
    text: String,
    price: String,
    /// The op to look at first.
    op_id: Option<u32>,
    trial: Option<Trial>,
    /// Stands if there is no trial, or it cannot be run.
    estimate: Option<Gain>,
}

#[derive(Clone)]
struct Gain {
    saves_ms: f64,
    interval_ms: Option<(f64, f64)>,
    /// The run that it is a part of, and whose that is.
    of_ms: f64,
    whose: String,
    basis: Basis,
}

impl Case<'_> {
    pub fn ideas(&self) -> Vec<Idea> {
        let is_void =
            |note: &Note| matches!(note, Note::FewRuns { .. } | Note::PlansDisagree { .. });
        if self.run.summary.notes.iter().any(is_void) {
            return Vec::new();
        }
        RULES.iter().flat_map(|rule| rule(self)).collect()
    }

    fn has_runtime(&self) -> bool {
        self.run.runs(RUNTIME, true).next().is_some()
    }

    fn op(&self, origin: OriginId) -> Option<&Op> {
        self.run.op(self.table.ids[origin]?)
    }

    /// The slowest first, by `time`.
    fn ops(&self, origins: impl IntoIterator<Item = OriginId>, time: fn(&Op) -> f64) -> Vec<&Op> {
        let origins: indexmap::IndexSet<_> = origins.into_iter().collect();
        let mut ops: Vec<_> = origins.into_iter().filter_map(|origin| self.op(origin)).collect();
        ops.sort_by(|a, b| time(b).total_cmp(&time(a)));
        ops
    }

    /// A gain in the time that is nearest to what is deployed, as [`deployed_ms`] gives it.
    fn estimate(&self, saves_ms: f64) -> Option<Gain> {
        let summary = &self.run.summary;
        let (of_ms, whose) = match summary.runtime.as_ref().filter(|_| self.has_runtime()) {
            Some(runtime) => (runtime.instrumented_ms?, runtime.name.product()),
            None => (summary.fused_ms, FUSED_PLAN),
        };
        self.estimate_of(saves_ms, of_ms, whose)
    }

    /// A gain in what runs op by op: the runtime's own time if it was measured, and else ours.
    fn estimate_unfused(&self, ops: &[&Op]) -> Option<Gain> {
        match self.has_runtime() {
            true => self.estimate(ops.iter().map(|op| deployed_ms(op)).sum()),
            false => self.estimate_of(
                ops.iter().map(|op| op.time_ms).sum(),
                self.run.op_time_ms(),
                AS_WRITTEN_PLAN,
            ),
        }
    }

    /// Times of ops that do not add up to their run support no gain that is smaller than the gap.
    fn estimate_of(&self, saves_ms: f64, of_ms: f64, whose: &str) -> Option<Gain> {
        let gap = match self.run.doubt() {
            Some(Note::Unreconciled { ops_ms, run_ms }) => (ops_ms / run_ms - 1.0).abs(),
            _ => 0.0,
        };
        let gain = Gain {
            saves_ms,
            interval_ms: None,
            of_ms,
            whose: whose.into(),
            basis: Basis::Estimated,
        };
        (saves_ms > gap * of_ms).then_some(gain)
    }

    /// Whether these ops take enough time for a trial to be worth its own.
    fn is_worth_a_trial(&self, ops: &[&Op]) -> bool {
        ops.iter().map(|op| op.time_ms).sum::<f64>() >= WORTH_CHANGING / 2.0 * self.run.op_time_ms()
    }

    /// Whether the file is one that JAX writes.
    fn is_jax(&self) -> bool {
        self.run.summary.model.dialect.contains("hlo")
    }
}

const FUSED_PLAN: &str = "opscope's fused plan";
const AS_WRITTEN_PLAN: &str = "opscope's plan as written";

/// An op's time in the runtime if that was measured, and else in the fused plan.
fn deployed_ms(op: &Op) -> f64 {
    op.runtime_ms.or(op.fused_ms).unwrap_or(0.0)
}

/// Such as `llama.py:25 and llama.py:26`.
fn places(ops: &[&Op]) -> String {
    let places: indexmap::IndexSet<_> = ops.iter().map(|op| op.place()).collect();
    listed(&Vec::from_iter(places), 2)
}

impl Idea {
    fn new(kind: AdviceKind, text: String, price: &str, ops: &[&Op]) -> Idea {
        Idea {
            kind,
            text,
            price: price.into(),
            op_id: ops.first().map(|op| op.id),
            trial: None,
            estimate: None,
        }
    }
}

/// Runs the trials, and gives the ideas that are worth it, best first.
pub(crate) fn weigh(ideas: Vec<Idea>, bench: &mut Bench, run: &mut Run) -> Result<()> {
    for Idea { kind, text, price, op_id, trial, estimate } in ideas {
        let gain = match trial.map(|trial| bench.measure(&trial)) {
            Some(Ok(gain)) => gain,
            Some(Err(error)) if error.kind() == ErrorKind::Stopped => return Err(error),
            Some(Err(error)) if estimate.is_none() => {
                let message = format!("A change ({kind}) could not be tried: {error}.");
                run.summary.notes.push(Note::Warning { message });
                None
            }
            Some(Err(_)) | None => estimate,
        };
        // A cut costs more on the target than its ops do here.
        let least = if kind == AdviceKind::Placement { 0.0 } else { WORTH_CHANGING };
        let Some(gain) = gain.filter(|gain| gain.saves_ms >= least * gain.of_ms) else {
            continue;
        };
        run.advice.push(Advice {
            kind,
            text,
            price,
            source: op_id.and_then(|id| run.op(id)).map(Op::place),
            op_id,
            saves_ms: gain.saves_ms,
            low_ms: gain.interval_ms.map(|(low, _)| low),
            high_ms: gain.interval_ms.map(|(_, high)| high),
            of_ms: gain.of_ms,
            whose: gain.whose,
            basis: gain.basis,
        });
    }
    run.advice.sort_by(|a, b| (b.saves_ms / b.of_ms).total_cmp(&(a.saves_ms / a.of_ms)));
    Ok(())
}
