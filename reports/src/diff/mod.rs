//! The result of comparing two runs, batches or models.

mod charts;
mod listing;
mod show;

use serde::Serialize;

use crate::frame::words;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Diff {
    /// The two sides, as the user gave them.
    pub old: String,
    pub new: String,
    pub models: Vec<ModelDiff>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ModelDiff {
    pub model: String,
    /// The whole model's figures, then those of op types and single ops.
    pub changes: Vec<Change>,
    /// The time that is gated; `None` where a side has no times.
    pub decisive: Option<Metric>,
    /// What the time changed by. They add up to the change of the whole run.
    pub causes: Vec<Cause>,
    /// The op types whose number changed.
    pub histogram: Vec<TypeChange>,
    pub added: Vec<OpChange>,
    pub removed: Vec<OpChange>,
    /// The ops whose shapes changed.
    pub reshaped: Vec<OpChange>,
    pub fusions_lost: Vec<FusionChange>,
    pub fusions_gained: Vec<FusionChange>,
    pub notes: Vec<String>,
}

words! {
    #[non_exhaustive]
    pub enum Metric {
        Time = "time",
        FusedTime = "fused_time",
        /// In the user's runtime.
        RuntimeTime = "runtime_time",
        Ops = "ops",
        Macs = "macs",
        Flops = "flops",
        /// Evaluations of functions such as exp and tanh.
        Transcendentals = "transcendentals",
        Bytes = "bytes",
        PeakBytes = "peak_bytes",
        FusedPeakBytes = "fused_peak_bytes",
        /// Pieces of work that are left after fusion.
        Kernels = "kernels",
        /// On a target, and the ops that it does not take.
        Partitions = "partitions",
        LeftOut = "left_out",
        /// Ops that are skipped, or whose cost is unknown.
        Uncounted = "uncounted",
        /// Whether the model is there, can be profiled, and gives one result under both plans.
        Failures = "failures",
    }
}

words! {
    /// What a change means for the gate, from the least to the most serious.
    pub enum Ruling {
        Unchanged = "unchanged",
        /// Shown only, since the two sides were measured under different conditions.
        NotGated = "not_gated",
        Better = "better",
        /// Worse, but within its budget, or outweighed by a gain.
        Allowed = "allowed",
        Inconclusive = "inconclusive",
        Regression = "regression",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Amount {
    Count(u64),
    Milliseconds(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The op type; `None` for the whole model.
    pub op: Option<String>,
    /// Which op of that type; `None` for all of them together.
    pub name: Option<String>,
    pub metric: Metric,
    pub old: Amount,
    pub new: Amount,
    pub verdict: Ruling,
    /// For a time: the change as a share, with that of the machine's speed taken out.
    pub effect: Option<f64>,
    /// For a time: the effect that noise alone could give.
    pub noise: Option<f64>,
    /// A clause in lower case.
    pub cause: Option<String>,
    /// The time that its ops add: in its own metric if that is a time, and else as written.
    pub added_ms: Option<f64>,
    /// Whether the old and the new figure leave out ops that were skipped or could not be counted.
    pub partial: [bool; 2],
}

/// Ops that changed together, and the net time that they add.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// The op that adds the time; `None` in the last row, which holds all the rest.
    pub op: Option<String>,
    pub name: Option<String>,
    /// A clause in lower case, such as `tf.Relu became tf.Softplus and tf.Tanh`.
    pub change: String,
    pub metric: Metric,
    pub added_ms: f64,
    pub added_as_written_ms: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TypeChange {
    pub op: String,
    pub old: u64,
    pub new: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct OpChange {
    pub op: String,
    pub name: String,
    pub count: u64,
    pub old_shapes: Option<String>,
    pub new_shapes: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FusionChange {
    /// The op of the site that has the most work.
    pub op: String,
    pub name: String,
    pub rule: String,
    pub pattern: Vec<String>,
    pub sites: u64,
    pub saved_ms: Option<f64>,
    /// For one that is lost, what stands in its way now.
    pub cause: Option<String>,
}

impl Metric {
    pub fn is_time(self) -> bool {
        matches!(self, Metric::Time | Metric::FusedTime | Metric::RuntimeTime)
    }
}

impl Amount {
    pub fn value(self) -> f64 {
        match self {
            Amount::Count(count) => count as f64,
            Amount::Milliseconds(ms) => ms,
        }
    }
}

impl Change {
    /// A change of the whole model.
    pub fn new(metric: Metric, [old, new]: [Amount; 2], verdict: Ruling) -> Change {
        Change {
            op: None,
            name: None,
            metric,
            old,
            new,
            verdict,
            effect: None,
            noise: None,
            cause: None,
            added_ms: None,
            partial: [false; 2],
        }
    }
}

impl ModelDiff {
    pub fn verdict(&self) -> Ruling {
        let is_only_shown = |change: &&Change| {
            change.op.is_none() && change.metric.is_time() && Some(change.metric) != self.decisive
        };
        let judged = self.changes.iter().filter(|change| !is_only_shown(change));
        judged.map(|change| change.verdict).max().unwrap_or_default()
    }

    /// The change of the whole run in the time that is gated.
    pub fn deciding_time(&self) -> Option<&Change> {
        self.total(self.decisive?)
    }

    pub fn regressions(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.verdict == Ruling::Regression)
    }
}

impl Diff {
    pub fn new([old, new]: [String; 2], models: Vec<ModelDiff>) -> Diff {
        Diff { old, new, models }
    }

    pub fn verdict(&self) -> Ruling {
        self.models.iter().map(ModelDiff::verdict).max().unwrap_or_default()
    }

    pub fn has_regression(&self) -> bool {
        self.verdict() == Ruling::Regression
    }
}
