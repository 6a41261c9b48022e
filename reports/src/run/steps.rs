//! What was measured: whole runs, and the steps of the instrumented ones, for every variant.

use std::collections::HashMap;

use polars::prelude::*;

use crate::frame::{Row, cells, column, row};
use crate::run::{Op, Run};

/// The ways to run a model, as the tables name them.
pub mod variant {
    /// Each op by itself, on opscope's kernels.
    pub const AS_WRITTEN: &str = "as_written";
    /// With every rewrite, on opscope's kernels.
    pub const FUSED: &str = "fused";
    /// In the user's runtime.
    pub const RUNTIME: &str = "runtime";
    /// Not the model, but fixed arithmetic that tells how fast the machine was.
    pub const CALIBRATION: &str = "calibration";
}

row! {
    /// One timed run of the whole model.
    pub struct Sample {
        /// Samples of one round were taken one after the other.
        pub round: u32,
        pub variant: String,
        /// Whether each step was timed too.
        pub instrumented: bool,
        pub time_ms: f64,
        /// Whether the round is among those that all figures are means over.
        pub kept: bool,
    }
}

/// The finest unit that a variant can time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub variant: String,
    /// A runtime's own word for the kind of kernel; empty for opscope's.
    pub kernel: String,
    /// The ids of the ops that it stands for; none if it could not be tied to any.
    pub ops: Vec<u32>,
    /// The time of all its calls, in each round.
    pub times_ms: Vec<f64>,
}

impl Sample {
    /// The variant and the instrumentation in one word.
    pub(crate) fn timing(&self) -> String {
        match (self.variant.as_str(), self.instrumented) {
            (name, false) => name.into(),
            (variant::AS_WRITTEN, true) => "instrumented".into(),
            (name, true) => format!("{name}_instrumented"),
        }
    }
}

impl Run {
    /// The runs of a variant, with or without instrumentation, in the order of the rounds.
    pub fn runs(&self, variant: &str, instrumented: bool) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |s| s.variant == variant && s.instrumented == instrumented)
    }

    /// Of ops that run as one, the one that their time counts for: that with the most arithmetic.
    /// Giving an element counts like an operation, so a copy is led by the op with the largest result.
    pub fn leader(&self, ops: &[u32]) -> Option<u32> {
        let weight = |op: &&Op| {
            let [macs, flops, bytes] =
                [op.macs, op.flops, op.bytes()].map(|cost| cost.unwrap_or(0));
            let given = if op.inputs.is_empty() { 0 } else { op.result_elements() };
            (macs, op.skipped, flops.max(given), flops, bytes)
        };
        ops.iter().rev().filter_map(|&id| self.op(id)).max_by_key(weight).map(|op| op.id)
    }

    /// For each op that a step of the variant stands for, the leader of the largest such step.
    pub fn leaders(&self, variant: &str) -> HashMap<u32, u32> {
        let mut steps: Vec<_> = self.steps.iter().filter(|step| step.variant == variant).collect();
        steps.sort_by_key(|step| step.ops.len());
        let led = steps.into_iter().filter_map(|step| Some((step, self.leader(&step.ops)?)));
        led.flat_map(|(step, leader)| step.ops.iter().map(move |&op| (op, leader))).collect()
    }

    /// The frame in `steps.parquet`: a row for each variant, step and round.
    pub fn steps_frame(&self) -> crate::Result<DataFrame> {
        let mut counts = HashMap::<&str, u32>::new();
        let mut next = |variant| *counts.entry(variant).and_modify(|n| *n += 1).or_default();
        let numbers: Vec<_> = self.steps.iter().map(|step| next(&step.variant)).collect();
        let leaders: Vec<_> = self.steps.iter().map(|step| self.leader(&step.ops)).collect();
        let kept: HashMap<_, Vec<_>> = counts
            .into_keys()
            .map(|variant| (variant, self.runs(variant, true).map(|run| run.kept).collect()))
            .collect();
        let rows: Vec<(usize, u32)> = (self.steps.iter().enumerate())
            .flat_map(|(at, step)| (0..step.times_ms.len() as u32).map(move |round| (at, round)))
            .collect();
        let steps = || rows.iter().map(|&(at, _)| &self.steps[at]);
        let is_kept = |step: &Step, round| kept[&*step.variant].get(round).unwrap_or(&false);
        let marks = self
            .steps
            .iter()
            .flat_map(|step| (0..step.times_ms.len()).map(move |round| is_kept(step, round)));
        let columns = vec![
            column("variant", steps().map(|step| &step.variant))?,
            column("round", rows.iter().map(|(_, round)| round))?,
            column("step", rows.iter().map(|&(at, _)| &numbers[at]))?,
            column("ops", steps().map(|step| &step.ops))?,
            column("op_id", rows.iter().map(|&(at, _)| &leaders[at]))?,
            column("kernel", steps().map(|step| &step.kernel))?,
            column("time_ms", self.steps.iter().flat_map(|step| &step.times_ms))?,
            column("kept", marks)?,
        ];
        Ok(DataFrame::new(rows.len(), columns)?)
    }

    pub(crate) fn samples_frame(&self) -> PolarsResult<DataFrame> {
        let timings: Vec<_> = self.samples.iter().map(Sample::timing).collect();
        Sample::to_frame(&self.samples)?.hstack(&[column("timing", timings.iter())?])
    }
}

impl Step {
    /// The reverse of [`Run::steps_frame`].
    pub(crate) fn from_frame(frame: &DataFrame) -> PolarsResult<Vec<Step>> {
        let firsts = frame.filter(&frame.column("round")?.u32()?.equal(0))?;
        let described = (cells(&firsts, "variant")?.into_iter())
            .zip(cells(&firsts, "kernel")?)
            .zip(cells(&firsts, "ops")?);
        let times: Vec<(u32, f64)> =
            cells(frame, "round")?.into_iter().zip(cells(frame, "time_ms")?).collect();
        let step = |(((variant, kernel), ops), times): (_, &[(u32, f64)])| Step {
            variant,
            kernel,
            ops,
            times_ms: times.iter().map(|&(_, ms)| ms).collect(),
        };
        Ok(described.zip(times.chunk_by(|_, next| next.0 > 0)).map(step).collect())
    }
}
