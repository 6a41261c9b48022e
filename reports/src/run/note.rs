//! Caveats, which limit what the figures mean, and hints on how to get better ones.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::run::Runtime;
use crate::text::{counted, duration, listed, percent};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Note {
    /// Inputs, variables or elided constants that were not given.
    SyntheticInputs {
        names: Vec<String>,
        seed: u64,
    },
    /// Inputs whose unknown batch dimension was taken as 1.
    DefaultBatch {
        names: Vec<String>,
    },
    /// `spread` is the interquartile range of the runs over their median.
    Noisy {
        spread: f64,
    },
    /// Too few timed runs for intervals.
    FewRuns {
        runs: u32,
    },
    /// The ops of a plan add up to `ops_ms`, too far from its run without instrumentation.
    Unreconciled {
        ops_ms: f64,
        run_ms: f64,
    },
    /// Follows from the summary. `share` is what the runtime's profiler adds to a run.
    RuntimeOverhead {
        runtime: Runtime,
        share: f64,
    },
    /// The runtime's results are not opscope's. `difference` is relative to their size.
    RuntimeDisagrees {
        runtime: Runtime,
        output: String,
        difference: Option<f64>,
    },
    NonFinite {
        outputs: Vec<String>,
    },
    /// `op` is the first op whose results differ, if it was found.
    PlansDisagree {
        output: String,
        op: Option<String>,
    },
    /// Follows from the ops. `share` is their part of the time of all ops.
    SlowPath {
        ops: Vec<String>,
        share: f64,
    },
    /// Follows from the ops.
    Skipped {
        ops: Vec<String>,
    },
    /// Follows from the ops.
    Uncosted {
        count: u64,
    },
    /// Follows from the summary. `share` is what instrumentation adds to a run.
    Overhead {
        share: f64,
    },
    /// Arguments that look like weights, and the flag that makes them constant.
    FreezeWeights {
        count: u64,
        flag: String,
    },
    /// Follows from the ops.
    NoLocations {
        dialect: String,
    },
    /// A warning from reading or lowering the model.
    Warning {
        message: String,
    },
}

impl Note {
    /// Whether the note only suggests something, and casts no doubt on the figures.
    pub fn is_hint(&self) -> bool {
        matches!(self, Note::FreezeWeights { .. } | Note::NoLocations { .. })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Note::SyntheticInputs { names, seed } => write!(
                f,
                "Synthetic values (seed {seed}) stand in for {}; give real ones with --inputs.",
                match names.len() {
                    0..=2 => listed(names, 2),
                    count => counted(count as u64, "tensor"),
                }
            ),
            Note::DefaultBatch { names } => write!(
                f,
                "The batch size of {} is unknown and was taken as 1; set it with --shape.",
                listed(names, 3)
            ),
            Note::Noisy { spread } => write!(
                f,
                "The machine was noisy: runs varied by {}. Measure again when it is idle.",
                percent(*spread)
            ),
            Note::FewRuns { runs } => write!(
                f,
                "Savings are not measured: {} of each plan cannot tell them from noise. Try --runs 12.",
                counted(u64::from(*runs), "timed run")
            ),
            Note::Unreconciled { ops_ms, run_ms } => write!(
                f,
                "No saving from fusion is claimed: a plan's ops add up to {}, but its run without a clock on each \
                 takes {}. Measure again when the machine is idle, or for longer with --seconds.",
                duration(*ops_ms),
                duration(*run_ms)
            ),
            Note::RuntimeOverhead { runtime, share } => write!(
                f,
                "{}'s profiler adds {} to a run, so its small kernels look slower than they are.",
                runtime.product(),
                percent(*share)
            ),
            Note::RuntimeDisagrees { runtime, output, difference } => {
                let by = difference.map(|share| format!(" by {} of its size", percent(share)));
                write!(
                    f,
                    "{} and opscope disagree on {output}{}, so they may not be doing the same work.",
                    runtime.product(),
                    by.unwrap_or_default()
                )
            }
            Note::NonFinite { outputs } => write!(
                f,
                "NaN or infinity in {}: the times may differ from those of real data.",
                listed(outputs, 3)
            ),
            Note::PlansDisagree { output, op } => {
                let first = op.as_ref().map(|op| format!(", first at {op}")).unwrap_or_default();
                write!(
                    f,
                    "No saving from fusion is claimed: the two plans disagree on {output}{first}."
                )
            }
            Note::SlowPath { ops, share } => write!(
                f,
                "{} ran on an untuned kernel ({} of op time); a framework may be faster there.",
                listed(ops, 3),
                percent(*share)
            ),
            Note::Skipped { ops } => {
                write!(
                    f,
                    "opscope's times are partial, and so too low: it did not run {}.",
                    listed(ops, 3)
                )
            }
            Note::Uncosted { count } => write!(
                f,
                "The cost of {} is unknown, and left out of MACs, FLOPs and bytes.",
                counted(*count, "op")
            ),
            Note::Overhead { share } => write!(
                f,
                "Timing each op added {} to a run, so the smallest ops look slower than they are.",
                percent(*share)
            ),
            Note::FreezeWeights { count, flag } => write!(
                f,
                "Weights seem to arrive as {}; add {flag} to treat them as constants.",
                counted(*count, "argument")
            ),
            Note::NoLocations { dialect } => {
                let remedy = match dialect.as_str() {
                    "onnx" => "export with torch.onnx.export(..., dynamo=True)",
                    "tfl" => "convert with converter.serialize_debug_metadata = True",
                    "hlo" | "mhlo" | "stablehlo" => "export with lowered.as_text(debug_info=True)",
                    _ => {
                        "save with SaveOptions(save_debug_info=True), or print with show_debug_info=True"
                    }
                };
                write!(f, "The file has no source lines. To see your own, {remedy}.")
            }
            Note::Warning { message } => f.write_str(message),
        }
    }
}
