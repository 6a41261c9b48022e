//! The one estimator: choose the quieter half of the rounds, and take means over them.
//!
//! A mean of sums is the sum of the means, so ops add up to their run, sites to their finding, and
//! a saving is before minus after, with no scaling.

use std::collections::{BTreeMap, HashMap};

use polars::prelude::*;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::Result;
use crate::frame::{Row, column, row};
use crate::run::variant::{AS_WRITTEN, CALIBRATION, FUSED, RUNTIME};
use crate::run::{Run, Sample, Step};

/// Marks the quieter half of the rounds as kept.
pub fn keep_quiet_rounds(samples: &mut [Sample]) {
    let kept = quieter_half(&slowness(samples), 0);
    samples.iter_mut().for_each(|sample| sample.kept = kept.binary_search(&sample.round).is_ok());
}

/// For each round, the sum over its runs of how much slower each was than the best of its kind.
pub(crate) fn slowness(samples: &[Sample]) -> Vec<f64> {
    let runs = || samples.iter().filter(|sample| sample.variant != CALIBRATION);
    let mut best = HashMap::new();
    for run in runs() {
        let least = best.entry((&run.variant, run.instrumented)).or_insert(run.time_ms);
        *least = run.time_ms.min(*least);
    }
    let mut rounds = BTreeMap::<u32, f64>::new();
    for run in runs() {
        let least = best[&(&run.variant, run.instrumented)];
        *rounds.entry(run.round).or_default() += super::ratio(run.time_ms, least);
    }
    rounds.into_values().collect()
}

/// The positions of the lower half of `slowness`, in order, counted from `first`. Other programs
/// only ever add time, so these rounds are the nearest to the model's own.
pub fn quieter_half(slowness: &[f64], first: u32) -> Vec<u32> {
    let mut rounds: Vec<_> = (first..).zip(slowness).collect();
    rounds.sort_by(|a, b| a.1.total_cmp(b.1));
    let mut kept: Vec<_> = rounds[..rounds.len().div_ceil(2)].iter().map(|pair| pair.0).collect();
    kept.sort_unstable();
    kept
}

/// `None` if there are no values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), v| (sum + v, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The time of a run of one variant: its mean over the kept rounds.
pub fn run_ms(samples: &[Sample], variant: &str, instrumented: bool) -> Option<f64> {
    let is_wanted = |s: &&Sample| s.kept && s.variant == variant && s.instrumented == instrumented;
    mean(samples.iter().filter(is_wanted).map(|sample| sample.time_ms))
}

row! {
    /// The time of the steps that share a key.
    pub(crate) struct Estimate {
        pub key: u32,
        pub time_ms: f64,
        /// The standard deviation over the kept rounds; `None` for a single one.
        pub deviation_ms: Option<f64>,
        /// The interquartile range over all rounds.
        pub spread_ms: f64,
    }
}

/// What some ops take in one variant and in another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Saving {
    pub before_ms: f64,
    pub after_ms: f64,
    /// The 95% confidence interval of the difference; `None` from a single round.
    pub interval_ms: Option<(f64, f64)>,
}

impl Run {
    /// Fills in the times of the summary and of the ops, from the samples and the steps.
    pub fn estimate(&mut self) -> Result<()> {
        let has_spread = self.runs(AS_WRITTEN, true).nth(1).is_some();
        for found in self.estimates(self.by_op(AS_WRITTEN)?)? {
            let op = &mut self.ops[found.key as usize];
            (op.time_ms, op.spread_ms) = (found.time_ms, has_spread.then_some(found.spread_ms));
        }
        let (fused, runtime) = (self.op_times(FUSED)?, self.op_times(RUNTIME)?);
        for (id, op) in self.ops.iter_mut().enumerate() {
            op.fused_ms = fused.as_ref().filter(|_| !op.skipped).map(|times| times[id]);
            op.runtime_ms = runtime.as_ref().map(|times| times[id]);
        }
        let time = |variant, instrumented| run_ms(&self.samples, variant, instrumented);
        let (op_time_ms, summary) = (self.op_time_ms(), &mut self.summary);
        summary.latency_ms = time(AS_WRITTEN, false).unwrap_or(0.0);
        summary.instrumented_ms = time(AS_WRITTEN, true).unwrap_or(0.0);
        summary.unattributed_ms = (summary.instrumented_ms - op_time_ms).max(0.0);
        summary.fused_ms = time(FUSED, false).unwrap_or(0.0);
        summary.calibration_ms = time(CALIBRATION, false);
        if let Some(runtime) = &mut summary.runtime {
            runtime.instrumented_ms = time(RUNTIME, true);
            runtime.latency_ms = time(RUNTIME, false).or(runtime.instrumented_ms).unwrap_or(0.0);
        }
        Ok(())
    }

    /// For each set of ops, the time of its steps in the two variants. No op is in two sets.
    pub fn savings(&self, sets: &[Vec<u32>], variants: [&str; 2]) -> Result<Vec<Saving>> {
        let members =
            sets.iter().zip(0..).flat_map(|(ops, set)| ops.iter().map(move |&op| (op, set)));
        let set_of: HashMap<u32, u32> = members.collect();
        let [before, after] = variants
            .map(|variant| self.by_round(variant, |step| set_of.get(step.ops.first()?).copied()));
        let (before, after) = (before?, after?);
        let mut savings = vec![Saving::default(); sets.len()];
        for found in self.estimates(before.clone())? {
            savings[found.key as usize].before_ms = found.time_ms;
        }
        for found in self.estimates(after.clone())? {
            savings[found.key as usize].after_ms = found.time_ms;
        }
        // The two times of a round are a pair, so drift between rounds cancels.
        let signed = [before, after.with_column(col("time_ms") * lit(-1.0))];
        let differences = summed(concat(signed, UnionArgs::default())?);
        let rounds = self.runs(variants[0], true).filter(|run| run.kept).count() as f64;
        for found in self.estimates(differences)? {
            let saving = &mut savings[found.key as usize];
            let middle = saving.before_ms - saving.after_ms;
            saving.interval_ms = found.deviation_ms.and_then(|ms| interval(middle, ms, rounds));
        }
        Ok(savings)
    }

    /// The steps of a variant in their order, each with its time.
    pub fn step_times<'a>(&'a self, variant: &'a str) -> impl Iterator<Item = (&'a Step, f64)> {
        self.steps.iter().filter(move |step| step.variant == variant).map(move |step| {
            let kept =
                step.times_ms.iter().zip(self.runs(variant, true)).filter(|(_, run)| run.kept);
            (step, mean(kept.map(|(ms, _)| *ms)).unwrap_or(0.0))
        })
    }

    /// The 95% interval of the time of a run without instrumentation.
    pub(crate) fn run_interval(&self, variant: &str) -> Option<(f64, f64)> {
        mean_interval(&Vec::from_iter(
            self.runs(variant, false).filter(|run| run.kept).map(|run| run.time_ms),
        ))
    }

    /// Each op's time in a variant; `None` if its steps were not timed.
    fn op_times(&self, variant: &str) -> Result<Option<Vec<f64>>> {
        if self.runs(variant, true).next().is_none() {
            return Ok(None);
        }
        let mut times = vec![0.0; self.ops.len()];
        let estimates = self.estimates(self.by_op(variant)?)?;
        estimates.into_iter().for_each(|found| times[found.key as usize] = found.time_ms);
        Ok(Some(times))
    }

    /// As [`Run::by_round`], with each step counted for its leading op.
    pub(crate) fn by_op(&self, variant: &str) -> Result<LazyFrame> {
        self.by_round(variant, |step| self.leader(&step.ops))
    }

    /// The columns `key`, `round`, `kept` and `time_ms`: the time of the steps of one variant that
    /// share a key, in each round. Steps without a key are left out.
    pub(crate) fn by_round(
        &self,
        variant: &str,
        mut key: impl FnMut(&Step) -> Option<u32>,
    ) -> Result<LazyFrame> {
        let runs: Vec<_> = self.runs(variant, true).collect();
        let steps = self.steps.iter().filter(|step| step.variant == variant);
        let keyed: Vec<_> = steps.filter_map(|step| Some((key(step)?, &step.times_ms))).collect();
        let rows = || {
            keyed.iter().flat_map(|(key, times)| times.iter().zip(&runs).map(move |at| (key, at)))
        };
        let columns = vec![
            column("key", rows().map(|(key, _)| key))?,
            column("round", rows().map(|(_, (_, run))| &run.round))?,
            column("kept", rows().map(|(_, (_, run))| &run.kept))?,
            column("time_ms", rows().map(|(_, (ms, _))| ms))?,
        ];
        Ok(summed(DataFrame::new(rows().count(), columns)?.lazy()))
    }

    /// Of a frame from [`Run::by_round`].
    pub(crate) fn estimates(&self, times: LazyFrame) -> Result<Vec<Estimate>> {
        let kept = || col("time_ms").filter(col("kept"));
        let quantile = |share| col("time_ms").quantile(lit(share), QuantileMethod::Linear);
        let figures = [
            kept().mean().fill_null(lit(0.0)),
            kept().std(1).alias("deviation_ms"),
            (quantile(0.75) - quantile(0.25)).alias("spread_ms"),
        ];
        Ok(Estimate::from_frame(&times.group_by_stable([col("key")]).agg(figures).collect()?)?)
    }
}

/// The 95% confidence interval of a mean; `None` from a single value.
pub fn mean_interval(values: &[f64]) -> Option<(f64, f64)> {
    let deviation = statrs::statistics::Statistics::std_dev(values);
    interval(mean(values.iter().copied())?, deviation, values.len() as f64)
}

fn interval(mean: f64, deviation: f64, count: f64) -> Option<(f64, f64)> {
    let critical = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    let margin = critical * deviation / count.sqrt();
    Some((mean - margin, mean + margin))
}

fn summed(times: LazyFrame) -> LazyFrame {
    times
        .group_by_stable([col("key"), col("round")])
        .agg([col("kept").first(), col("time_ms").sum()])
}
