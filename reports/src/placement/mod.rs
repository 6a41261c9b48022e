//! Which ops a target takes, where the graph is cut, and what the cuts cost.

mod show;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// Its name, or [`Placement::AS_STATED`].
    pub target: String,
    pub version: String,
    /// Where the target's facts come from, and whether they were tried on the real thing.
    pub source: String,
    pub checked: bool,
    /// What runs the ops that are left out.
    pub host: String,
    /// The partitions and the work on the host between them, in an order in which they can run.
    pub parts: Vec<Part>,
    /// Those whose removal would join the most come first.
    pub refusals: Vec<Refusal>,
    pub cuts: Vec<Cut>,
    /// The ops on constants that are computed ahead, and placed nowhere.
    pub folded: u64,
    /// The ops that count as taken though some of their types or shapes are unknown.
    pub assumed: u64,
    pub estimate: Option<Estimate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// `None` for the host.
    pub device: Option<String>,
    /// The branch or loop on the host that holds it.
    pub inside: Option<String>,
    /// Op type to count.
    pub ops: BTreeMap<String, u64>,
    pub macs: u64,
    pub flops: u64,
    pub bytes: u64,
    /// Some of its ops could not be counted.
    pub partial: bool,
    /// Measured on opscope's kernels, as written.
    pub time_ms: Option<f64>,
    /// On the target, from the speed in its file.
    pub estimated_ms: Option<f64>,
}

/// The ops of one type that are left out for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub op: String,
    /// A clause in lower case.
    pub reason: String,
    pub replacement: Option<String>,
    /// The target has these ops, but does not run their partition.
    pub cut_off: bool,
    pub sites: Vec<OpSite>,
    /// Measured on opscope's kernels, as written.
    pub time_ms: Option<f64>,
    pub without: Option<Without>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpSite {
    pub name: String,
    /// The line of the user's code, or else of the model's file.
    pub source: Option<String>,
    /// Its row among the ops of a run.
    pub op_id: Option<u32>,
}

/// How things would stand if some ops were taken, or gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Without {
    pub partitions: u64,
    pub crossing_bytes: u64,
    /// The other ops that would come onto the target, and their time on the host.
    pub joined_ops: u64,
    pub joined_ms: Option<f64>,
}

/// The tensors that go from one part to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// Positions in [`Placement::parts`].
    pub from: usize,
    pub to: usize,
    pub tensors: Vec<CutTensor>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CutTensor {
    /// The op that gives it.
    pub producer: String,
    pub shape: String,
    /// In one run; `None` where that is unknown.
    pub bytes: Option<u64>,
}

/// From the figures in the target's file. Nothing in it is measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub compute_ms: f64,
    /// The calls of partitions, and moving what enters and leaves them.
    pub handover_ms: f64,
    /// Some work or tensors could not be counted.
    pub partial: bool,
}

impl Part {
    pub fn count(&self) -> u64 {
        self.ops.values().sum()
    }
}

impl Cut {
    fn known_bytes(&self) -> u64 {
        self.tensors.iter().filter_map(|tensor| tensor.bytes).fold(0, u64::saturating_add)
    }
}

impl Placement {
    pub const AS_STATED: &str = "(as the file states)";

    /// The number that the target runs.
    pub fn partitions(&self) -> u64 {
        self.parts.iter().filter(|part| part.device.is_some()).count() as u64
    }

    /// Op type to count.
    pub fn left_out(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for refusal in &self.refusals {
            *counts.entry(refusal.op.clone()).or_default() += refusal.sites.len() as u64;
        }
        counts
    }

    pub fn crossing_bytes(&self) -> u64 {
        self.cuts.iter().map(Cut::known_bytes).fold(0, u64::saturating_add)
    }

    /// The time that opscope measured for the ops that stay on the host.
    pub fn host_ms(&self) -> Option<f64> {
        self.parts.first()?.time_ms?;
        let on_host = self.parts.iter().filter(|part| part.device.is_none());
        Some(on_host.filter_map(|part| part.time_ms).fold(0.0, |sum, ms| sum + ms))
    }

    pub(crate) fn json(&self) -> Value {
        let mut object = serde_json::json!(self);
        object["partitions"] = self.partitions().into();
        object["left_out"] = serde_json::json!(self.left_out());
        object["crossing_bytes"] = self.crossing_bytes().into();
        object["host_ms"] = self.host_ms().into();
        object
    }
}
