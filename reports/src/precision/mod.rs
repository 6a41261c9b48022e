//! What a narrower precision gains, and what it costs.

mod show;

use serde::{Deserialize, Serialize};

use crate::Obstacle;
use crate::frame::words;

words! {
    pub enum Precision {
        Bf16 = "bf16",
        Int8Dynamic = "int8-dynamic",
        Int8 = "int8",
        Int4Weights = "int4-weights",
    }
}

impl Precision {
    /// The variant that is the converted model in the user's runtime. On opscope's kernels, the
    /// variant is the precision's word.
    pub fn in_runtime(self) -> &'static str {
        match self {
            Precision::Bf16 => "runtime_bf16",
            Precision::Int8Dynamic => "runtime_int8-dynamic",
            Precision::Int8 => "runtime_int8",
            Precision::Int4Weights => "runtime_int4-weights",
        }
    }
}

/// The model at one precision. A time that is `None` was not measured.
///
/// An error is the largest, over the results, of the L2 distance from the float model's result over
/// that result's norm. Beside a time, `None` means that a result has become NaN or infinite.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Converted {
    pub name: Precision,
    /// On opscope's kernels, against the fused plan.
    pub time_ms: Option<f64>,
    pub speedup: Option<f64>,
    pub error: Option<f64>,
    /// Some inputs or weights were synthetic, so the errors say nothing about accuracy.
    pub is_synthetic: bool,
    pub weight_bytes: Option<u64>,
    pub float_weight_bytes: u64,
    /// The steps with a narrow layer, those that only convert for one, and all the others.
    pub narrow_ms: f64,
    pub conversions_ms: f64,
    pub float_ms: f64,
    /// In the user's runtime, against the float model there.
    pub runtime_ms: Option<f64>,
    pub runtime_speedup: Option<f64>,
    pub runtime_error: Option<f64>,
    /// Why the runtime could not be given this precision.
    pub runtime_refusal: Option<String>,
    /// The converted model and the Python that made it, relative to the run folder.
    pub file: Option<String>,
    pub script: Option<String>,
    pub max_error: Option<f64>,
    /// The layers that `max_error` keeps in float, as the runtime's quantizer calls them.
    pub keep_in_float: Vec<String>,
    /// The layers that can take the precision, those that hurt most first.
    pub layers: Vec<LayerEffect>,
    /// The products and convolutions that stay as they are.
    pub in_float: Vec<Obstacle>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LayerEffect {
    pub op_id: u32,
    pub name: String,
    pub is_narrow: bool,
    /// Of the model's results, with this layer alone narrow.
    pub error: Option<f64>,
    /// On opscope's kernels, with its conversions; `None` if it is kept in float.
    pub saves_ms: Option<f64>,
}

impl Converted {
    pub fn new(name: Precision, max_error: Option<f64>, is_synthetic: bool) -> Converted {
        Converted { name, max_error, is_synthetic, ..Converted::default() }
    }

    /// What a run folder may hold for it. A model of over 2 GB has its weights beside it.
    pub(crate) fn file_names(&self) -> impl Iterator<Item = String> {
        let weights = self.file.as_ref().map(|file| format!("{file}.data"));
        let names = [self.file.clone(), weights, self.script.clone()].into_iter().flatten();
        names.filter(|name| crate::store::is_inside(name))
    }

    /// Sorts the layers by the error that each adds for the time that it saves of a run of `run_ms`.
    /// Those that are kept in float come first.
    pub fn rank_layers(&mut self, run_ms: f64) {
        /// A smaller saving, or a loss, counts as this share of the run.
        const LEAST_SAVING: f64 = 1e-3;
        // Independent errors add up as squares.
        let harm = |layer: &LayerEffect| {
            let saves_ms = layer.saves_ms.unwrap_or(0.0).max(LEAST_SAVING * run_ms);
            layer.error.map_or(f64::INFINITY, |error| error * error / saves_ms)
        };
        self.layers.sort_by(|a, b| a.is_narrow.cmp(&b.is_narrow).then(harm(b).total_cmp(&harm(a))));
    }
}

/// How much of a model could be int8.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Quantizable {
    /// In one run.
    pub macs: u64,
    pub macs_share: f64,
    pub weight_bytes: u64,
    pub weights_share: f64,
    /// The products and convolutions that would stay as they are.
    pub in_float: Vec<Obstacle>,
}
