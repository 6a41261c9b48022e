//! What `--output` may replace: an earlier result of the same kind, and nothing else.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use opscope::{Model, Result};

use crate::output::invalid;

/// Ends the text that `opscope lower` writes, by which it is told from a user's own model.
pub const LOWERED_MARK: &str = "// Written by opscope lower.";

const HEAD_BYTES: u64 = 4096;
/// Models, which may be damaged and yet all that the user has, and suites.
const SOURCE_ENDINGS: [&str; 9] = ["mlir", "pbtxt", "hlo", "toml", "c", "cc", "cpp", "h", "py"];

#[derive(Clone, Copy)]
pub enum Kind {
    /// An archive of `out0`, `out1`, ...
    Results,
    Lowered,
    /// A table, page or picture.
    Report,
}

/// Fails if writing `kind` to `path` would lose something. `read` is what the command reads.
pub fn check<'a>(path: &Path, kind: Kind, read: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let Ok(real) = path.canonicalize() else { return Ok(()) };
    if !real.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Ok(());
    }
    let refuse = |what: &str| {
        let path = path.display();
        Err(invalid(format!(
            "{path} is {what}, and is not replaced; choose another name, or remove it"
        )))
    };
    let in_saved_model =
        real.ancestors().skip(1).take(2).any(|folder| folder.join("saved_model.pb").exists());
    if read
        .into_iter()
        .flat_map(spellings)
        .any(|input| same_file::is_same_file(input, &real).unwrap_or(false))
    {
        refuse("a file that this command reads")
    } else if opscope_reports::is_stored(&real) {
        refuse("stored data of opscope's")
    } else if in_saved_model && real.parent().is_some_and(|folder| folder.ends_with("assets")) {
        refuse("part of a SavedModel")
    } else if !kind.describes(&real) {
        refuse(if Model::open(&real).is_ok() {
            "a model"
        } else {
            "no earlier result of this kind"
        })
    } else {
        Ok(())
    }
}

/// A path, and what follows its `NAME=`.
fn spellings(path: &Path) -> impl Iterator<Item = &Path> {
    [path]
        .into_iter()
        .chain(path.to_str().and_then(|text| Some(Path::new(text.split_once('=')?.1))))
}

impl Kind {
    fn describes(self, path: &Path) -> bool {
        match self {
            Kind::Results => opscope_datasets::holds_results(path),
            Kind::Lowered => fs::read_to_string(path).is_ok_and(|text| is_lowered(&text)),
            Kind::Report => {
                let mut head = Vec::new();
                let read =
                    File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
                let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
                let is_text = || {
                    !SOURCE_ENDINGS.iter().any(|source| ending == *source)
                        && fs::read_to_string(path).is_ok_and(|text| !text.contains('\0'))
                        && Model::open(path).is_err()
                };
                read.is_ok()
                    && (head.starts_with(b"\x89PNG") || head.starts_with(b"PAR1") || is_text())
            }
        }
    }
}

pub fn is_lowered(text: &str) -> bool {
    text.trim_end().ends_with(LOWERED_MARK)
}
