//! A time as a comparison needs it: the run's own figure, and evidence of how it varied.

use std::collections::HashMap;

use polars::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::analysis::Sorted;
use crate::frame::{cells, column};
use crate::run::{Run, mean, quieter_half, slowness};

/// The rounds of a run are cut into at most this many stretches.
const STRETCHES: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Times {
    /// As the run's report gives it.
    pub ms: f64,
    /// The same estimate from each stretch of rounds alone. Neighbouring rounds are not
    /// independent, so these are what a test of significance may count.
    pub stretches: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Version1(Vec<f64>),
    Whole { ms: f64, stretches: Vec<f64> },
}

impl From<Stored> for Times {
    fn from(stored: Stored) -> Times {
        match stored {
            Stored::Version1(stretches) => stretches.into(),
            Stored::Whole { ms, stretches } => Times { ms, stretches },
        }
    }
}

impl From<Vec<f64>> for Times {
    fn from(stretches: Vec<f64>) -> Times {
        Times { ms: Sorted::of(stretches.iter().copied()).median(), stretches }
    }
}

impl Times {
    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }
}

/// For each stretch of a run, its quieter rounds.
pub(super) struct Stretches<'a> {
    run: &'a Run,
    rounds: Vec<Vec<u32>>,
}

impl Stretches<'_> {
    pub fn of(run: &Run) -> Stretches<'_> {
        let ours =
            run.samples.iter().filter(|s| !run.is_traced() || s.variant != crate::variant::RUNTIME);
        let slowness = slowness(&ours.cloned().collect::<Vec<_>>());
        let count = slowness.len().min(STRETCHES);
        let bound = |index: usize| index * slowness.len() / count;
        let quiet = |at| quieter_half(&slowness[bound(at)..bound(at + 1)], bound(at) as u32);
        Stretches { run, rounds: (0..count).map(quiet).collect() }
    }

    /// Of the runs without instrumentation. `ms` is the summary's figure.
    pub fn whole(&self, variant: &str, ms: Option<f64>) -> Times {
        let runs: Vec<_> = self.run.runs(variant, false).collect();
        let stretch = |rounds: &Vec<u32>| {
            mean(rounds.iter().filter_map(|&round| Some(runs.get(round as usize)?.time_ms)))
        };
        Times {
            ms: ms.unwrap_or(0.0),
            stretches: self.rounds.iter().filter_map(stretch).map(short).collect(),
        }
    }

    /// The stretches of each op that leads a step.
    pub fn by_op(&self, variant: &str) -> Result<HashMap<u32, Vec<f64>>> {
        let numbered = self.rounds.iter().zip(0u32..);
        let (rounds, stretches): (Vec<u32>, Vec<u32>) = numbered
            .flat_map(|(rounds, stretch)| rounds.iter().map(move |&r| (r, stretch)))
            .unzip();
        let chosen = vec![column("round", rounds.iter())?, column("stretch", stretches.iter())?];
        let means = (self.run.by_op(variant)?)
            .inner_join(DataFrame::new(rounds.len(), chosen)?.lazy(), col("round"), col("round"))
            .group_by([col("key"), col("stretch")])
            .agg([col("time_ms").mean()])
            .sort(["stretch"], SortMultipleOptions::default())
            .collect()?;
        let mut ops = HashMap::<u32, Vec<f64>>::new();
        for (op, ms) in cells(&means, "key")?.into_iter().zip(cells(&means, "time_ms")?) {
            ops.entry(op).or_default().push(short(ms));
        }
        Ok(ops)
    }
}

/// Whole nanoseconds are all that was measured, and are short as text.
fn short(ms: f64) -> f64 {
    (ms * 1e6).round() / 1e6
}
