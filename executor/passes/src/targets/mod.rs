//! What a converter, a delegate or an accelerator takes, as its target file says.

mod conditions;
mod file;
mod parameters;
mod words;

use std::path::Path;

use opscope_import::Content;
use opscope_runtime::{Error, Result};
use rustc_hash::FxHashMap;

pub(crate) use self::conditions::Subject;
pub use self::file::Speed;
pub(crate) use self::file::{File, Keeps};
pub(crate) use self::words::{element_word, family, op_key};

const BUILT_IN: [(&str, &str); 5] = [
    ("edgetpu", include_str!("../../targets/edgetpu.toml")),
    ("litert-gpu", include_str!("../../targets/litert-gpu.toml")),
    ("tflite", include_str!("../../targets/tflite.toml")),
    ("xla", include_str!("../../targets/xla.toml")),
    ("xnnpack", include_str!("../../targets/xnnpack.toml")),
];

/// In bytes.
const LONGEST_FILE: usize = 1 << 20;

#[derive(Debug)]
pub struct Target {
    pub(crate) file: File,
    /// The positions of the rules that name an op, by its key.
    by_op: FxHashMap<String, Vec<usize>>,
}

impl Target {
    pub fn built_in(name: &str) -> Option<Target> {
        let (_, text) = BUILT_IN.iter().find(|(own, _)| *own == name)?;
        Some(Target::parse(text).expect("a test reads every built-in target"))
    }

    /// A built-in target by its name, or else a file.
    pub fn open(path: &Path) -> Result<Target> {
        let name = path.to_string_lossy();
        if let Some(target) = Target::built_in(&name) {
            return Ok(target);
        }
        if !path.exists() && path.extension().is_none() {
            let names = BUILT_IN.map(|(name, _)| name);
            return Err(Error::invalid(format!(
                "there is no target {name:?}{} Give a .toml file, or one of {}",
                words::nearest(&name, names),
                names.join(", ")
            )));
        }
        let read = match opscope_import::content_of(path) {
            Ok(Content::Text(text)) if text.len() > LONGEST_FILE => {
                Err(Error::invalid("a target file can have at most 1 MiB"))
            }
            Ok(Content::Text(text)) => Target::parse(&String::from_utf8_lossy(&text)),
            Ok(Content::Binary(_)) => Err(Error::invalid("a target file is TOML text")),
            Err(error) => Err(Error::invalid(error.to_string())),
        };
        read.map_err(|error| error.at(name))
    }

    pub fn parse(text: &str) -> Result<Target> {
        let file = file::read(text)?;
        let mut by_op = FxHashMap::<_, Vec<_>>::default();
        for (index, rule) in file.takes.iter().enumerate() {
            let names = rule.ops.iter().map(|op| op.get_ref()).chain(&rule.custom_ops);
            names.for_each(|name| by_op.entry(op_key(name)).or_default().push(index));
        }
        Ok(Target { file, by_op })
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn version(&self) -> &str {
        &self.file.version
    }

    /// Where its facts come from.
    pub fn source(&self) -> &str {
        &self.file.source
    }

    /// Whether the facts were tried on the real tool or device.
    pub fn is_checked(&self) -> bool {
        self.file.checked
    }

    /// What runs the ops that are left out.
    pub fn host(&self) -> &str {
        self.file.host.as_deref().unwrap_or("the host")
    }

    pub fn speed(&self) -> Option<Speed> {
        self.file.speed
    }

    pub(crate) fn mentions(&self, op: &str) -> bool {
        self.by_op.contains_key(&op_key(op))
    }

    /// What to write in the place of an op that is left out.
    pub fn replacement(&self, op: &str) -> Option<&str> {
        let (key, mut all) = (op_key(op), self.file.replacements.iter());
        all.find(|(name, _)| op_key(name.get_ref()) == key).map(|(_, text)| text.as_str())
    }
}
