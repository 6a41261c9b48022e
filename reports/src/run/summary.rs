//! What `run.json` holds: the figures of the whole run, and the conditions they were measured in.

use serde::{Deserialize, Serialize};

use crate::frame::words;
use crate::run::{NextStep, Note, RuntimeSummary};
use crate::{Converted, Placement};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub model: Model,
    pub host: Host,
    pub opscope_version: String,
    /// The program's arguments, its name first.
    pub command: Vec<String>,
    /// Its name in the batch whose folder it lies in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// When the measurement began, as RFC 3339.
    pub started: String,
    pub threads: u32,
    /// Reading, lowering, planning and packing weights: everything before the first run.
    pub setup_ms: f64,
    /// A run of the as-written plan, without instrumentation.
    pub latency_ms: f64,
    /// The same with a clock around every op.
    pub instrumented_ms: f64,
    /// A run of the fused plan, without instrumentation.
    pub fused_ms: f64,
    /// The part of an instrumented run that belongs to no op.
    pub unattributed_ms: f64,
    /// The most bytes of tensors that the as-written plan holds at once, without `constant_bytes`.
    pub peak_bytes: u64,
    pub fused_peak_bytes: u64,
    /// Weights, constants and inputs, which live through the whole run.
    pub constant_bytes: u64,
    /// The copies of weights that opscope packed for its kernels, in the as-written plan. In format
    /// version 1 they are part of `constant_bytes`.
    pub packed_bytes: Option<u64>,
    /// The user's runtime, if it was measured.
    pub runtime: Option<RuntimeSummary>,
    /// On the target that was asked for, or else as the file states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// The precisions that were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub precisions: Vec<Converted>,
    #[serde(default)]
    pub estimator: Estimator,
    pub ceilings: Option<Ceilings>,
    /// The time of a fixed workload, which tells how fast the machine was during the run.
    pub calibration_ms: Option<f64>,
    /// The share of the measurement for which other programs held the processor, where known.
    pub waiting_share: Option<f64>,
    pub baseline: Baseline,
    #[serde(default)]
    pub next_steps: Vec<NextStep>,
    /// [`Run::notes`](crate::Run::notes) adds those that follow from the ops.
    pub notes: Vec<Note>,
}

words! {
    /// How the times of a run were summed up.
    pub enum Estimator {
        /// Means over the quieter half of the rounds.
        QuietMean = "quiet_mean",
        /// Medians, in runs that were stored with format version 1.
        Median = "median",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// A path, without what is private in it, or `zoo:NAME`.
    pub name: String,
    /// Such as `MLIR text` or `SavedModel`.
    pub format: String,
    /// Such as `tf` or `stablehlo`.
    pub dialect: String,
    /// A hash that tells whether two runs are of the same program.
    pub fingerprint: String,
    pub entry: String,
    pub inputs: Vec<Port>,
    /// The files beside it that it names, such as its weights, relative to its folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_files: Vec<String>,
}

/// An input or a result of an entry point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// Dimensions and element type, such as `1x224x224x3xf32`.
    pub shape: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// A digest of the host's name.
    pub name: String,
    pub cpu: String,
    pub cores: u32,
    pub memory_bytes: u64,
    pub os: String,
    /// What the kernels used, such as `AVX-512`.
    pub instruction_set: String,
}

/// The most that this machine was measured to do, with the run's threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ceilings {
    /// Of products in `f32`.
    pub gflop_per_s: f64,
    /// The same with narrow weights or inputs; `None` in runs that did not measure them.
    pub bf16_gflop_per_s: Option<f64>,
    pub int8_gop_per_s: Option<f64>,
    pub int4_gop_per_s: Option<f64>,
    /// From main memory, reads and writes together.
    pub gb_per_s: f64,
}

words! {
    /// The runtime that the user would run the model on, whose own fusions are no gain to them.
    pub enum Baseline {
        None = "none",
        TensorFlow = "tf",
        Xla = "xla",
        TfLite = "tflite",
        OnnxRuntime = "onnxruntime",
    }
}

impl Baseline {
    pub(crate) fn product(self) -> Option<&'static str> {
        match self {
            Baseline::None => None,
            Baseline::TensorFlow => Some("TensorFlow"),
            Baseline::Xla => Some("XLA"),
            Baseline::TfLite => Some("the TFLite converter"),
            Baseline::OnnxRuntime => Some("ONNX Runtime"),
        }
    }
}
