//! A model that has been read.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opscope_datasets::zoo;
use opscope_import::Format;
use opscope_ir::Module;
use opscope_lower::Dialect;

use crate::{Error, ErrorKind, Reading, Result};

/// A model file, read and checked, but not yet lowered.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) name: String,
    pub(crate) format: Format,
    pub(crate) module: Arc<Module>,
    pub(crate) warnings: Vec<String>,
    pub(crate) reading_time: Duration,
}

impl Model {
    /// Reads a file, a SavedModel folder, `-` for standard input, or `zoo:NAME`.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        Model::open_with(path, &Reading::default())
    }

    /// Like [`Model::open`], for MLIR text of several modules between `// -----` lines.
    pub fn open_split(path: impl AsRef<Path>) -> Result<Model> {
        Model::open_with(path, &Reading { split_input_file: true, ..Reading::default() })
    }

    /// Like [`Model::open`], with a say in which of a file's modules are read.
    pub fn open_with(path: impl AsRef<Path>, options: &Reading) -> Result<Model> {
        let path = path.as_ref();
        let (name, start) = (path.display().to_string(), Instant::now());
        let read = match name.strip_prefix("zoo:") {
            // That a built-in model lacks its weights is no cause for a warning.
            Some(wanted) => opscope_import::read(built_in(wanted)?.into(), options)
                .map(|model| opscope_import::Model { warnings: Vec::new(), ..model }),
            None => opscope_import::load(path, options),
        };
        let opscope_import::Model { format, module, warnings } =
            read.map_err(|error| match error {
                opscope_import::Error::Syntax { .. } => Error::invalid(format!("{name}:{error}")),
                opscope_import::Error::Unsupported(_) => {
                    Error::new(ErrorKind::Unsupported, error).in_file(&name)
                }
                _ => Error::invalid(error).in_file(&name),
            })?;
        Ok(Model {
            name,
            format,
            module: Arc::new(module),
            warnings,
            reading_time: start.elapsed(),
        })
    }

    /// The dialect that most ops are of, and the name by which the file calls it.
    pub(crate) fn dialect(&self) -> (Dialect, &str) {
        let mut counts = BTreeMap::<(Dialect, &str), usize>::new();
        let ops = self.module.walk().map(|id| &self.module[id]);
        for op in ops.filter(|op| {
            !op.synthetic && !matches!(op.dialect(), "builtin" | "func" | "tf_executor")
        }) {
            *counts.entry((Dialect::of(op), op.dialect())).or_default() += 1;
        }
        let most = counts.into_iter().max_by_key(|&(_, count)| count);
        most.map_or((Dialect::Builtin, "func"), |(dialect, _)| dialect)
    }

    /// A hash of the ops, their connections and their types; not of weights, names or costs.
    pub(crate) fn fingerprint(&self) -> String {
        let (mut hasher, mut line) = (blake3::Hasher::new(), String::new());
        for op in self.module.walk().map(|id| &self.module[id]) {
            line.clear();
            let wrapped = op.attributes.str("op_name").unwrap_or_default();
            let _ = write!(line, "{} {wrapped} {:?}", op.name, op.operands);
            for &result in &op.results {
                let _ = write!(line, " {}", self.module[result].ty);
            }
            hasher.update(line.as_bytes());
        }
        hasher.finalize().to_hex()[..32].to_owned()
    }
}

fn built_in(name: &str) -> Result<&'static [u8]> {
    zoo::find(name).map(|model| model.gzipped).ok_or_else(|| {
        let line = |model: &zoo::Model| format!("\n  zoo:{:18}{}", model.name, model.description);
        let known: String = zoo::MODELS.iter().map(line).collect();
        Error::invalid(format!("there is no built-in model {name:?}; there are:{known}"))
    })
}
