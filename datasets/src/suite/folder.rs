//! A folder as a suite: every model in it, at any depth.

use std::path::Path;

use walkdir::WalkDir;

use super::{Case, MOST_CASES, too_many};
use crate::Result;

const ENDINGS: [&str; 8] =
    [".mlir", ".mlirbc", ".pb", ".pbtxt", ".meta", ".tflite", ".onnx", ".hlo"];
const SAVED_MODELS: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];

/// In the order of their names, so that every machine deals the same shards.
pub(super) fn search(root: &Path) -> Result<Vec<Case>> {
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    let mut cases = Vec::new();
    while let Some(entry) = walk.next() {
        let (path, is_folder) = match entry {
            Ok(entry) => (entry.path().to_owned(), entry.file_type().is_dir()),
            Err(error) if error.loop_ancestor().is_some() => continue,
            // A broken link to a model becomes a job that fails, like any other bad file.
            Err(error) if error.path().is_some_and(|path| path.is_symlink() && !path.exists()) => {
                (error.path().unwrap_or(root).to_owned(), false)
            }
            Err(error) => return Err(std::io::Error::from(error).into()),
        };
        let lower_case = path.to_string_lossy().to_lowercase();
        if is_folder && SAVED_MODELS.iter().any(|name| path.join(name).exists()) {
            walk.skip_current_dir();
        } else if is_folder
            || !ENDINGS.iter().any(|end| lower_case.trim_end_matches(".gz").ends_with(end))
        {
            continue;
        }
        let inside = path.strip_prefix(root).ok().filter(|inside| !inside.as_os_str().is_empty());
        let parts: Vec<_> =
            inside.unwrap_or(Path::new(".")).iter().map(|part| part.to_string_lossy()).collect();
        let name = parts.join("/");
        cases.push(Case { model: name.clone(), name, path, ..Case::default() });
        if cases.len() > MOST_CASES {
            return Err(too_many());
        }
    }
    Ok(cases)
}
