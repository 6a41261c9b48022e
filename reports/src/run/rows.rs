//! The tables of a run. Each struct is a row of one Parquet file, and each field a column.

use crate::frame::{row, words};
use crate::run::SourceFrame;

row! {
    /// One source op, once for each path of calls that reaches it.
    ///
    /// Times and costs are for all its calls in one as-written run. An unknown cost is `None`.
    pub struct Op {
        /// The row's position in [`Run::ops`](crate::Run::ops), by which other rows refer to it.
        pub id: u32,
        /// The op type, such as `tf.Conv2D`.
        pub op: String,
        /// Such as `block3/conv/Conv2D`; empty if the file gives none.
        pub name: String,
        /// The name scopes around the op, such as `block3/conv`.
        pub scope: String,
        /// The function of the model that holds the op.
        pub function: String,
        /// The functions from the entry down to `function`.
        pub call_path: Vec<String>,
        /// The call stack of the op's location, framework frames included, innermost first.
        pub stack: Vec<SourceFrame>,
        /// The line in the model file, if that is text.
        pub line: Option<u32>,
        /// Such as `1x224x224x3xf32`.
        pub inputs: Vec<String>,
        pub outputs: Vec<String>,
        /// How often it ran. A constant or a view runs too, in no time.
        pub calls: u64,
        /// As written, on opscope's kernels.
        pub time_ms: f64,
        /// The interquartile range over the instrumented runs; `None` if it was not measured.
        pub spread_ms: Option<f64>,
        /// The time of the kernels that it leads, in the user's runtime and in the fused plan. A
        /// kernel of several ops is led by the one with the most arithmetic.
        pub runtime_ms: Option<f64>,
        pub fused_ms: Option<f64>,
        /// An estimate of the least that this machine allows for the fused steps that it leads.
        pub least_ms: Option<f64>,
        /// When its first call began, from the start of the run.
        pub start_ms: Option<f64>,
        pub macs: Option<u64>,
        pub flops: Option<u64>,
        /// Evaluations of functions such as exp and tanh.
        pub transcendentals: Option<u64>,
        pub bytes_read: Option<u64>,
        pub bytes_written: Option<u64>,
        /// It ran on a general kernel that is not tuned.
        pub slow_path: bool,
        /// It was not run, and its results were made up.
        pub skipped: bool,
        /// It is a conversion of layout that opscope added, and no op of the model.
        pub inserted: bool,
        /// For an op that is already fused in the model, the ops that it stands for.
        pub contains: Vec<String>,
        pub tfrt_key: Option<i64>,
        /// The `cost(N)` that the TFRT program gives the op.
        pub tfrt_cost: Option<i64>,
        /// The ops whose results, or effects, it waits for.
        pub producers: Vec<u32>,
    }
}

impl Op {
    /// Bytes read and written.
    pub fn bytes(&self) -> Option<u64> {
        Some(self.bytes_read?.saturating_add(self.bytes_written?))
    }

    /// What to call the op: its name, or else its type and place; and its key in a TFRT program.
    pub fn label(&self) -> String {
        match (self.tfrt_key, self.line) {
            (Some(key), _) if self.name.is_empty() => format!("{} key({key})", self.op),
            (Some(key), _) => format!("{} key({key})", self.name),
            _ if !self.name.is_empty() => self.name.clone(),
            (_, Some(line)) => format!("{} at line {line}", self.op),
            (_, None) => format!("{} #{}", self.op, self.id),
        }
    }

    /// Of all its calls.
    pub(crate) fn result_elements(&self) -> u64 {
        let count = |shape: &String| {
            shape.split('x').map_while(|size| size.parse().ok()).fold(1, u64::saturating_mul)
        };
        self.outputs.iter().map(count).fold(0, u64::saturating_add).saturating_mul(self.calls)
    }

    /// Such as `8x64xf32, 64x10xf32 → 8x10xf32`.
    pub(crate) fn signature(&self) -> String {
        format!("{} → {}", self.inputs.join(", "), self.outputs.join(", ")).trim().to_owned()
    }
}

words! {
    pub enum FindingKind {
        Fusion = "fusion",
        Simplification = "simplification",
    }
}

words! {
    /// What the interval of a saving allows one to say.
    #[non_exhaustive]
    pub enum Verdict {
        Noise = "noise",
        Saves = "saves",
        Loses = "loses",
        /// Nothing is claimed: see [`Run::doubt`](crate::Run::doubt).
        Unmeasured = "unmeasured",
    }
}

words! {
    /// Whether the baseline runtime makes a rewrite by itself: seen if it was measured, else by a table.
    pub enum InBaseline {
        No = "no",
        Partly = "partly",
        Yes = "yes",
    }
}

row! {
    /// A rewrite that the fused plan applied. Times are for all its sites in one run.
    pub struct Finding {
        pub kind: FindingKind,
        /// What was done, as a noun phrase in lower case: `constant folding`.
        pub rule: String,
        /// The types of the source ops of one site, in order.
        pub pattern: Vec<String>,
        /// The ids of the ops of each site.
        pub sites: Vec<Vec<u32>>,
        pub before_ms: f64,
        pub after_ms: f64,
        pub saved_ms: f64,
        /// The 95% confidence interval of `saved_ms`; `None` from too few runs.
        pub low_ms: Option<f64>,
        pub high_ms: Option<f64>,
        pub verdict: Verdict,
        /// Memory traffic that the rewrite avoids.
        pub bytes_avoided: Option<u64>,
        pub in_baseline: InBaseline,
        /// An estimate of the part of `saved_ms` that the baseline runtime gets by itself.
        pub baseline_ms: f64,
        /// A sentence on what the baseline runtime does with the pattern; may be empty.
        pub baseline_note: String,
        /// The IR of the first site, an op to a line.
        pub excerpt: String,
    }
}

row! {
    /// A rewrite that could not be applied, at all the sites where the reason is the same.
    pub struct Blocked {
        pub kind: FindingKind,
        pub rule: String,
        pub pattern: Vec<String>,
        pub sites: Vec<Vec<u32>>,
        /// A clause in lower case: `the intermediate result has a second consumer`.
        pub reason: String,
        /// For each site, the id of the op responsible, if an op is.
        pub culprits: Vec<Option<u32>>,
        /// The as-written time of the ops of all sites.
        pub time_ms: f64,
        pub excerpt: String,
    }
}

words! {
    pub enum Plan {
        AsWritten = "as_written",
        Fused = "fused",
    }
}

row! {
    /// The bytes of tensors alive during one step of a plan.
    pub struct LiveMemory {
        pub plan: Plan,
        pub step: u32,
        /// The op that the step runs; of a fused step, the first.
        pub op_id: Option<u32>,
        pub bytes: u64,
    }
}

row! {
    /// A tensor that is alive when a plan's memory peaks.
    pub struct PeakTensor {
        pub plan: Plan,
        /// The op that made it.
        pub op_id: Option<u32>,
        pub shape: String,
        pub bytes: u64,
    }
}

row! {
    /// The batches of one size that a batched function ran in one run.
    pub struct Batch {
        pub function: String,
        /// The calls that were joined into each batch.
        pub requests: u64,
        /// The rows that those calls brought.
        pub size: u64,
        /// The rows that were computed.
        pub padded_size: u64,
        pub batches: u64,
        /// The time of all these batches.
        pub time_ms: f64,
    }
}
