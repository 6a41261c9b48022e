//! Changes that the user can make, and how they are shown.

use serde::{Deserialize, Serialize};

use crate::frame::{row, words};
use crate::run::{Estimator, Run, ratio};
use crate::text::{duration, interval, percent};

words! {
    #[non_exhaustive]
    pub enum AdviceKind {
        Copy = "copy",
        Type = "type",
        ConstantWork = "constant_work",
        Activation = "activation",
        Shape = "shape",
        UnusedResult = "unused_result",
        BlockedFusion = "blocked_fusion",
        Runtime = "runtime",
        InputSize = "input_size",
        Threads = "threads",
        Precision = "precision",
        Placement = "placement",
    }
}

words! {
    /// Where a gain comes from.
    pub enum Basis {
        /// From the measured times of the ops that would change.
        Estimated = "estimated",
        /// The change was run on opscope's kernels.
        Measured = "measured",
        /// The change was run in the user's runtime.
        Runtime = "runtime",
    }
}

row! {
    /// One change, with its gain and its price.
    pub struct Advice {
        pub kind: AdviceKind,
        /// What is the matter and what to do, in the user's terms.
        pub text: String,
        /// What it costs, as a sentence; empty if nothing but the edit.
        pub price: String,
        /// The user's line or layer to look at first, and its op.
        pub source: Option<String>,
        pub op_id: Option<u32>,
        pub saves_ms: f64,
        /// The 95% interval of a gain that was measured.
        pub low_ms: Option<f64>,
        pub high_ms: Option<f64>,
        /// The run that the gain is a part of, and whose run that is.
        pub of_ms: f64,
        pub whose: String,
        pub basis: Basis,
    }
}

/// A question that a run leaves open, and how to get its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    pub question: String,
    /// Flags to add to the same command.
    pub command: String,
}

impl Advice {
    /// The gain, where it comes from, and the price.
    pub(crate) fn terms(&self) -> String {
        let saving = match self.low_ms.zip(self.high_ms) {
            Some((low, high)) => interval(self.saves_ms, low, high),
            None => format!("about {}", duration(self.saves_ms)),
        };
        let how = match self.basis {
            Basis::Estimated => "estimated from the times in",
            Basis::Measured | Basis::Runtime => "measured in",
        };
        let (share, all) = (percent(ratio(self.saves_ms, self.of_ms)), duration(self.of_ms));
        let verb = if self.kind == AdviceKind::Placement { "Takes off the host" } else { "Saves" };
        format!("{verb} {saving}, {share} of {all}, {how} {}. {}", self.whose, self.price)
            .trim_end()
            .into()
    }
}

impl Run {
    /// What to say where there is no advice.
    pub(crate) fn without_advice(&self) -> Option<&'static str> {
        Some(match self.doubt() {
            _ if !self.advice.is_empty() => return None,
            _ if self.summary.estimator == Estimator::Median => {
                "This run is older than opscope's advice; profile the model again."
            }
            Some(_) => "There is no advice, since no saving could be measured.",
            None => {
                "Nothing worth changing was found: no change that opscope knows of saves 2% of a run."
            }
        })
    }
}
