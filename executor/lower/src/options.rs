//! What a lowering is asked for, and what it gives.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use opscope_ir::{Name, TensorType, Type};
use opscope_runtime::{Error, Graph, InputId, OriginId, Result, ensure};
use wildmatch::WildMatch;

use crate::entry::suggestion;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A function or signature; optional where the file has one sensible choice.
    pub entry: Option<String>,
    /// Nodes, as `name` or `name:index`, to compute in place of the entry's results.
    pub fetches: Vec<String>,
    /// Shapes that the user states, by input name.
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// Such shapes with names among their sizes, as in `["batch", "128"]`.
    pub named_shapes: BTreeMap<String, Vec<Name>>,
    /// The sizes of named dimensions.
    pub dims: BTreeMap<String, usize>,
    /// The types of the input tensors that the user gives, by name.
    pub given: BTreeMap<String, TensorType>,
    /// Every string among the values that the user gives. Files among them bind their decoders' shapes.
    pub given_strings: Vec<Bytes>,
    /// Arguments to treat as constants, as patterns with `*` and `?`.
    pub freeze: Vec<String>,
    /// If not empty, every argument but these is treated as a constant.
    pub freeze_except: Vec<String>,
    /// Seeds the model's random ops.
    pub seed: u64,
    /// The folder of the model's file, where its vocabularies are looked for.
    pub folder: PathBuf,
    /// The graph will never run, so one call of a function may stand for many.
    pub only_counts: bool,
    /// In bytes.
    pub max_memory: Option<usize>,
    pub stop: Arc<AtomicBool>,
}

impl Options {
    /// Whether `--shape` or `--dim` is given.
    pub fn states_sizes(&self) -> bool {
        !(self.shapes.is_empty() && self.named_shapes.is_empty() && self.dims.is_empty())
    }

    pub(crate) fn freezes(&self, names: &[Name]) -> bool {
        let matches = |patterns: &[String]| {
            let mut patterns = patterns.iter().map(|pattern| WildMatch::new(pattern));
            patterns.any(|pattern| names.iter().any(|name| pattern.matches(name)))
        };
        matches(&self.freeze) || !(self.freeze_except.is_empty() || matches(&self.freeze_except))
    }

    /// Every pattern must match one of the inputs' names.
    pub(crate) fn check_patterns(&self, names: &[&str]) -> Result<()> {
        for (flag, patterns) in
            [("--freeze", &self.freeze), ("--freeze-except", &self.freeze_except)]
        {
            for pattern in patterns {
                let matcher = WildMatch::new(pattern);
                ensure!(
                    names.iter().any(|name| matcher.matches(name)),
                    "{flag} {pattern:?} matches no input{}",
                    suggestion(pattern, names.iter().copied())
                );
            }
        }
        Ok(())
    }

    /// The names by which the user refers to inputs.
    pub(crate) fn input_names(&self) -> impl Iterator<Item = &String> {
        self.given.keys().chain(self.shapes.keys()).chain(self.named_shapes.keys())
    }

    pub(crate) fn shape_of(&self, name: &str) -> Option<&[usize]> {
        self.shapes.get(name).or(self.given.get(name).map(|ty| &ty.shape)).map(Vec::as_slice)
    }
}

/// What a flag says of something that has several names. It may not say two things.
pub(crate) fn only_value<'a, T: PartialEq>(
    names: &[impl AsRef<str>],
    values: &'a BTreeMap<String, T>,
    flag: &str,
) -> Result<Option<&'a T>> {
    let mut found = names.iter().filter_map(|name| values.get_key_value(name.as_ref()));
    let Some((name, first)) = found.next() else { return Ok(None) };
    match found.find(|(_, value)| *value != first) {
        Some((other, _)) => Err(Error::invalid(format!(
            "{name} and {other} are the same, and {flag} gives them different values"
        ))),
        None => Ok(Some(first)),
    }
}

/// A lowering goes on past what it cannot lower, so that costs can be counted for the rest and
/// every problem is reported at once. Only a graph without failures computes the model's results.
#[derive(Debug)]
pub struct Lowered {
    pub graph: Graph,
    pub entry: Name,
    /// Things that were assumed or ignored, for the user.
    pub notices: Vec<String>,
    pub failures: Vec<Failure>,
    /// The names that `--dim` can bind, with the sizes that they have.
    pub dimensions: Vec<(Name, Option<usize>)>,
    /// Those that need a size. One of the failures asks for them.
    pub unbound: Vec<Name>,
    /// How many ops each origin stands for: 1, unless [`Options::only_counts`] is set.
    pub copies: SecondaryMap<OriginId, u64>,
    /// What the file says of each input's type, by each of its names.
    pub declared: IndexMap<Name, Type>,
    /// The inputs that stand for a part of the model: weights that its files leave out, and the results
    /// of skipped ops.
    pub stand_ins: Vec<InputId>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// The op type; `None` for a problem with an input.
    pub op: Option<Name>,
    /// Names the op or input, and the cause.
    pub error: Error,
    /// The cause alone.
    pub cause: String,
}
