//! What is in a model, found without running it.

mod export;
mod json;
mod terminal;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::frame::row;
use crate::{Placement, Port, Quantizable};

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// As the user gave it.
    pub model: String,
    pub format: String,
    pub dialect: String,
    pub counts: Vec<OpCount>,
    pub entries: Vec<EntryPoint>,
    /// What the file stores.
    pub parameters: Vec<Parameters>,
    /// Arguments and variables that are used as weights, and have no values in the file.
    pub unstored_weights: Vec<Parameters>,
    /// The names that `--dim` can bind in the costed entry point, with their sizes.
    pub dimensions: Vec<(String, Option<u64>)>,
    /// The entry point that `costs` are for.
    pub costed_entry: Option<String>,
    pub costs: Vec<TypeCost>,
    /// Ops that are left out of `costs`.
    pub uncosted: Vec<Obstacle>,
    pub unrunnable: Vec<Obstacle>,
    /// `None` without products or convolutions.
    pub quantizable: Option<Quantizable>,
    pub warnings: Vec<String>,
    /// A shell command, already quoted.
    pub next_command: Option<String>,
    pub clusters: Option<Clusters>,
    /// On the target that was asked for, or else as the file states.
    pub placement: Option<Placement>,
}

row! {
    /// How often one function holds one op type.
    pub struct OpCount {
        pub function: String,
        pub op: String,
        pub count: u64,
        /// A module, function, terminator or the like, which tables leave out unless asked.
        pub structural: bool,
        /// It is in a module inside an op, such as `XlaCallModule`.
        pub embedded: bool,
        /// A TFLite custom op, which has its own name here and is `CUSTOM` to TFLite's tools.
        pub custom: bool,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct EntryPoint {
    pub name: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// The constants and variables of one element type.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Parameters {
    pub dtype: String,
    pub tensors: u64,
    pub elements: u64,
    pub bytes: u64,
}

/// The known cost of the ops of one type, in one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TypeCost {
    pub op: String,
    pub macs: u64,
    pub flops: u64,
    /// Evaluations of exp, tanh and their kin.
    pub transcendentals: u64,
    pub bytes: u64,
}

impl TypeCost {
    fn figures(&self) -> [u64; 4] {
        [self.macs, self.flops, self.transcendentals, self.bytes]
    }
}

/// Ops of one type that cannot be costed, run, quantized or clustered for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Obstacle {
    pub op: String,
    pub count: u64,
    /// A clause in lower case.
    pub reason: String,
}

/// The regions of a graph that a compiler could take whole.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Clusters {
    /// Op type to count, for each cluster, largest first.
    pub clusters: Vec<BTreeMap<String, u64>>,
    pub unclustered: BTreeMap<String, u64>,
    /// What keeps the clusters apart.
    pub separators: Vec<Obstacle>,
}

impl Stats {
    /// Op type to count, over all functions.
    fn histogram(&self, wanted: impl Fn(&OpCount) -> bool) -> BTreeMap<&str, u64> {
        let mut histogram = BTreeMap::new();
        for row in self.counts.iter().filter(|row| wanted(row)) {
            *histogram.entry(row.op.as_str()).or_default() += row.count;
        }
        histogram
    }

    /// Op types with their count in each model, the most frequent first.
    fn side_by_side(models: &[Stats], structural: bool) -> Vec<(&str, Vec<u64>)> {
        let mut counts = BTreeMap::<&str, Vec<u64>>::new();
        for (index, model) in models.iter().enumerate() {
            for (op, count) in model.histogram(|row| structural || !row.structural) {
                counts.entry(op).or_insert_with(|| vec![0; models.len()])[index] = count;
            }
        }
        let mut rows: Vec<_> = counts.into_iter().collect();
        rows.sort_by_key(|(_, counts)| Reverse(counts.iter().sum::<u64>()));
        rows
    }

    /// The models' names, without the folders that they share.
    fn short_names(models: &[Stats]) -> Vec<&str> {
        let first = models.first().map_or("", |model| &model.model);
        let folders = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
        let is_shared = |folder: &&str| {
            models
                .iter()
                .all(|model| model.model.strip_prefix(folder).is_some_and(|rest| !rest.is_empty()))
        };
        let shared = folders.into_iter().find(is_shared).map_or(0, str::len);
        models.iter().map(|model| &model.model[shared..]).collect()
    }

    /// The sums of [`TypeCost::figures`]; `None` if nothing could be costed.
    fn totals(&self) -> Option<[u64; 4]> {
        let add = |a: [u64; 4], b: [u64; 4]| std::array::from_fn(|at| a[at].saturating_add(b[at]));
        self.costs.iter().map(TypeCost::figures).reduce(add)
    }

    /// Whether the totals are less than the truth: ops are left uncosted, or a count has stopped at
    /// the largest number that it can hold.
    pub fn is_partial(&self) -> bool {
        !self.uncosted.is_empty() || self.totals().is_some_and(|all| all.contains(&u64::MAX))
    }

    fn uncosted_types(&self) -> BTreeSet<&str> {
        self.uncosted.iter().map(|obstacle| obstacle.op.as_str()).collect()
    }
}
