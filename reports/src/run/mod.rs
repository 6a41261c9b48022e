//! The result of profiling one model.

mod advice;
mod estimate;
mod folder;
mod group;
mod json;
mod listing;
mod note;
mod rows;
mod runtime;
mod source;
mod steps;
mod summary;
mod terminal;
mod version1;

use std::collections::BTreeSet;

use polars::prelude::DataFrame;

use crate::frame::{Row, column};

pub use advice::{Advice, AdviceKind, Basis, NextStep};
pub(crate) use estimate::slowness;
pub use estimate::{Saving, keep_quiet_rounds, mean, mean_interval, quieter_half, run_ms};
pub(crate) use folder::FORMAT;
pub(crate) use group::known_sum;
pub use group::{Group, GroupBy};
pub(crate) use listing::with_rest;
pub use note::Note;
pub use rows::*;
pub(crate) use runtime::Whose;
pub use runtime::{Runtime, RuntimeSummary};
pub use source::SourceFrame;
pub use steps::{Sample, Step, variant};
pub use summary::{Baseline, Ceilings, Estimator, Host, Model, Port, Summary};

/// Everything that was measured. [`Row::to_frame`](crate::Row) makes a frame of any of the tables.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Run {
    pub summary: Summary,
    /// In the order of their ids, with producers before their consumers.
    pub ops: Vec<Op>,
    pub samples: Vec<Sample>,
    pub steps: Vec<Step>,
    /// The best first.
    pub advice: Vec<Advice>,
    pub findings: Vec<Finding>,
    pub blocked: Vec<Blocked>,
    pub memory: Vec<LiveMemory>,
    pub peak_tensors: Vec<PeakTensor>,
    pub batches: Vec<Batch>,
    /// Converted models and their scripts, by name. [`Run::open`] leaves them in their folder.
    pub files: Vec<(String, Vec<u8>)>,
}

pub(crate) const PARTIAL: &str = " (partial)";

/// Instrumentation that costs more than this share of a run earns a caveat.
const NOTABLE_OVERHEAD: f64 = 0.1;

impl Run {
    pub fn op(&self, id: u32) -> Option<&Op> {
        self.ops.get(id as usize)
    }

    /// The frame in `ops.parquet`: the columns of [`Op`], and `source` from [`Op::source`].
    pub fn ops_frame(&self) -> crate::Result<DataFrame> {
        let sources: Vec<_> = self.ops.iter().map(|op| op.source().cloned()).collect();
        Ok(Op::to_frame(&self.ops)?.hstack(&[column("source", sources.iter())?])?)
    }

    /// The sum of a cost over the ops for which it is known.
    pub fn total(&self, cost: fn(&Op) -> Option<u64>) -> u64 {
        self.ops.iter().filter_map(cost).fold(0, u64::saturating_add)
    }

    /// The time of all ops as written.
    pub fn op_time_ms(&self) -> f64 {
        self.ops.iter().map(|op| op.time_ms).sum()
    }

    /// Every share of opscope's time is a share of [`Run::op_time_ms`].
    pub(crate) fn share(&self, ms: f64) -> String {
        crate::text::percent(ratio(ms, self.op_time_ms()))
    }

    /// These ops, and the conversions of layout that opscope added for them.
    pub fn with_conversions(&self, ops: &[u32]) -> BTreeSet<u32> {
        let producers = ops.iter().filter_map(|&id| self.op(id)).flat_map(|op| &op.producers);
        let added = producers.filter(|&&id| self.op(id).is_some_and(|op| op.inserted));
        ops.iter().chain(added).copied().collect()
    }

    /// The time of some ops as written, with their conversions of layout.
    pub fn site_ms(&self, ops: &[u32]) -> f64 {
        self.with_conversions(ops)
            .into_iter()
            .filter_map(|id| self.op(id))
            .map(|op| op.time_ms)
            .sum()
    }

    /// Why no saving is claimed, if none is.
    pub fn doubt(&self) -> Option<&Note> {
        self.summary.notes.iter().find(|note| {
            matches!(
                note,
                Note::PlansDisagree { .. } | Note::FewRuns { .. } | Note::Unreconciled { .. }
            )
        })
    }

    pub(crate) fn verdict(&self, found: &Finding) -> Verdict {
        if self.doubt().is_some() { Verdict::Unmeasured } else { found.verdict }
    }

    pub(crate) fn has_skipped_ops(&self) -> bool {
        self.ops.iter().any(|op| op.skipped)
    }

    pub(crate) fn uncosted_ops(&self) -> u64 {
        self.ops.iter().filter(|op| op.skipped || (op.calls > 0 && op.flops.is_none())).count()
            as u64
    }

    /// What to write after a total of opscope's time or memory.
    pub(crate) fn partial_time(&self) -> &'static str {
        if self.has_skipped_ops() { PARTIAL } else { "" }
    }

    /// What to write after a total of MACs, FLOPs or bytes.
    pub(crate) fn partial_cost(&self) -> &'static str {
        if self.uncosted_ops() > 0 { PARTIAL } else { "" }
    }

    /// The summary's notes and those that follow from the figures, caveats before hints.
    pub fn notes(&self) -> Vec<Note> {
        let types = |wanted: fn(&Op) -> bool| {
            let types: BTreeSet<_> =
                self.ops.iter().filter(|op| wanted(op)).map(|op| &op.op).collect();
            (!types.is_empty()).then(|| types.into_iter().cloned().collect::<Vec<_>>())
        };
        let slow_ms = self.ops.iter().filter(|op| op.slow_path).map(|op| op.time_ms).sum();
        let share = ratio(slow_ms, self.op_time_ms());
        let uncosted = self.uncosted_ops();
        let overhead = self.overhead();
        let dialect = self.summary.model.dialect.clone();

        let mut notes = self.summary.notes.clone();
        notes.extend(types(|op| op.skipped).map(|ops| Note::Skipped { ops }));
        notes.extend(types(|op| op.slow_path).map(|ops| Note::SlowPath { ops, share }));
        notes.extend((uncosted > 0).then_some(Note::Uncosted { count: uncosted }));
        notes.extend((overhead > NOTABLE_OVERHEAD).then_some(Note::Overhead { share: overhead }));
        notes.extend(self.summary.runtime.as_ref().and_then(|runtime| {
            let share = ratio(runtime.instrumented_ms? - runtime.latency_ms, runtime.latency_ms);
            (share > NOTABLE_OVERHEAD)
                .then_some(Note::RuntimeOverhead { runtime: runtime.name, share })
        }));
        notes.extend(
            self.ops.iter().all(|op| op.stack.is_empty()).then_some(Note::NoLocations { dialect }),
        );
        notes.sort_by_key(Note::is_hint);
        notes
    }

    /// What instrumentation adds to a run, as a share of it.
    pub(crate) fn overhead(&self) -> f64 {
        ratio(self.summary.instrumented_ms - self.summary.latency_ms, self.summary.latency_ms)
    }

    pub(crate) fn has_locations(&self) -> bool {
        self.ops.iter().any(|op| !op.inserted && (!op.name.is_empty() || !op.stack.is_empty()))
    }

    /// The findings, largest saving first; where none is claimed, those of the slowest ops.
    pub(crate) fn ranked_findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.findings.iter().collect();
        let is_claimed = self.doubt().is_none();
        let size = |found: &Finding| if is_claimed { found.saved_ms } else { found.before_ms };
        findings.sort_by(|a, b| size(b).total_cmp(&size(a)));
        findings
    }

    /// The blocked rewrites, those of the slowest ops first.
    pub(crate) fn ranked_blocked(&self) -> Vec<&Blocked> {
        let mut blocked: Vec<_> = self.blocked.iter().collect();
        blocked.sort_by(|a, b| b.time_ms.total_cmp(&a.time_ms));
        blocked
    }

    pub(crate) fn gain(&self) -> Gain {
        let sum =
            |part: fn(&Finding) -> f64| self.findings.iter().map(part).fold(0.0, |a, b| a + b);
        let measured_ms = self.summary.latency_ms - self.summary.fused_ms;
        let (findings_ms, in_baseline_ms) =
            (sum(|found| found.saved_ms), sum(|found| found.baseline_ms));
        Gain {
            measured_ms,
            findings_ms,
            remainder_ms: measured_ms - findings_ms,
            in_baseline_ms,
            left_ms: findings_ms - in_baseline_ms,
        }
    }
}

/// The gain of the fused plan, against the findings that explain it and split by who gets them.
#[derive(serde::Serialize)]
pub(crate) struct Gain {
    pub measured_ms: f64,
    pub findings_ms: f64,
    pub remainder_ms: f64,
    pub in_baseline_ms: f64,
    pub left_ms: f64,
}

/// A part of nothing is nothing, not NaN.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
