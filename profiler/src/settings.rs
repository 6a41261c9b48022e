//! How to run a model, and for how long.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use opscope_reports::{Baseline, Precision, Runtime};

use crate::{Reading, Target, host};

/// The default suits any model that has one sensible way to run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// For [`Model::open_with`](crate::Model::open_with), and for the models that [`diff`](crate::diff) opens.
    pub reading: Reading,
    /// A function or signature.
    pub entry: Option<String>,
    /// Nodes to compute in place of the entry's results.
    pub fetches: Vec<String>,
    /// Files of input tensors. `NAME=FILE` gives the one array of a file to the input `NAME`,
    /// and `NAME=0.6,0.7` gives it these numbers.
    pub inputs: Vec<PathBuf>,
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// Shapes with names among their sizes, such as `["batch", "128"]`.
    pub named_shapes: BTreeMap<String, Vec<String>>,
    /// The sizes of named dimensions.
    pub dims: BTreeMap<String, usize>,
    /// Arguments to treat as constants, as patterns with `*` and `?`.
    pub freeze: Vec<String>,
    /// If not empty, every argument but these is treated as a constant.
    pub freeze_except: Vec<String>,
    /// By default, one for each processor.
    pub threads: Option<usize>,
    /// Seeds synthetic inputs and random ops.
    pub seed: u64,
    /// In bytes. By default, what the machine has available.
    pub max_memory: Option<u64>,
    /// Puts synthetic results in the place of unsupported ops.
    pub skip_unsupported: bool,
    /// Lets results be written that depend on weights which the file leaves out, or on a skipped op.
    pub allow_synthetic: bool,
    /// The runtime that findings are compared with. By default it follows from the dialect.
    pub baseline: Option<Baseline>,
    /// The user's own runtime, to measure beside opscope's plans.
    pub runtime: Option<Runtime>,
    /// The Python that has that runtime. By default, the one beside this program, or else the active one.
    pub python: Option<PathBuf>,
    /// In a comparison of two models, the Python of the new side, if that has its own.
    pub new_python: Option<PathBuf>,
    /// A profile that the user's runtime wrote, to take its times from.
    pub trace: Option<PathBuf>,
    /// Narrower precisions: the one to run or time the model at, or those to add to a profile.
    pub precisions: Vec<Precision>,
    /// Keeps in float the layers that would take the error of a precision past this.
    pub max_error: Option<f64>,
    /// Where to place the ops, beside the host.
    pub target: Option<Target>,
    /// Set it from another thread to end the work with [`ErrorKind::Stopped`](crate::ErrorKind).
    pub stop: Arc<AtomicBool>,
}

impl Settings {
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(host::processors).max(1)
    }

    /// What opscope cannot run must not prevent the profile of the user's runtime.
    pub(crate) fn has_runtime(&self) -> bool {
        self.runtime.is_some() || self.trace.is_some()
    }

    /// [`Settings::max_memory`], or else what is available now.
    pub fn memory_limit(&self) -> usize {
        self.max_memory.unwrap_or_else(host::available_memory).try_into().unwrap_or(usize::MAX)
    }

    /// The same, with nothing that fixes the sizes of the inputs.
    pub(crate) fn without_sizes(&self) -> Settings {
        let (inputs, shapes, named_shapes, dims) = Default::default();
        Settings { inputs, shapes, named_shapes, dims, ..self.clone() }
    }

    pub(crate) fn lowering(&self) -> opscope_lower::Options {
        let named = |(input, sizes): (&String, &Vec<String>)| {
            (input.clone(), sizes.iter().map(|size| size.as_str().into()).collect())
        };
        opscope_lower::Options {
            entry: self.entry.clone(),
            fetches: self.fetches.clone(),
            shapes: self.shapes.clone(),
            named_shapes: self.named_shapes.iter().map(named).collect(),
            dims: self.dims.clone(),
            given: BTreeMap::new(),
            given_strings: Vec::new(),
            freeze: self.freeze.clone(),
            freeze_except: self.freeze_except.clone(),
            seed: self.seed,
            folder: PathBuf::new(),
            only_counts: false,
            max_memory: Some(self.memory_limit()),
            stop: self.stop.clone(),
        }
    }
}

/// How much to measure.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Budget {
    /// About this long. A slow model gets up to ten times as long, to gather enough runs.
    Time(Duration),
    /// This many timed runs of each kind, after a warm-up.
    Runs(u32),
    /// One timed run of each plan, without a warm-up.
    Quick,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::Time(Duration::from_secs(3))
    }
}

impl Budget {
    /// The share of the budget that is spent; 1 or more when measuring should end.
    pub(crate) fn spent(self, rounds: usize, elapsed: Duration) -> f64 {
        /// Multiples of the time, each with the rounds that suffice after it. An interval takes 6.
        const ENDS: [(f64, f64); 3] = [(1.0, 24.0), (4.0, 6.0), (10.0, 3.0)];
        let rounds = rounds as f64;
        match self {
            Budget::Quick => rounds,
            Budget::Runs(runs) => rounds / f64::from(runs.max(1)),
            Budget::Time(time) => {
                let share = elapsed.as_secs_f64() / time.as_secs_f64().max(f64::MIN_POSITIVE);
                let towards = ENDS.map(|(times, enough)| (share / times).min(rounds / enough));
                towards.into_iter().fold(0.0, f64::max)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_model_gets_more_time_but_not_without_end() {
        let is_spent =
            |rounds, seconds| Budget::default().spent(rounds, Duration::from_secs(seconds)) >= 1.0;
        assert!(!is_spent(500, 2) && is_spent(24, 3));
        assert!(!is_spent(11, 11) && is_spent(11, 12));
        assert!(!is_spent(5, 29) && is_spent(5, 30));
        assert!(!is_spent(2, 600) && is_spent(3, 600));
    }
}
