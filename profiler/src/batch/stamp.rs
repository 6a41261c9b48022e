//! Hashes of what a job measures, by content, so that a result is reused only for the same thing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// The jobs of a sweep share their files, which are read once.
#[derive(Default)]
pub(super) struct Hashes(HashMap<PathBuf, Option<String>>);

impl Hashes {
    /// Of several files or folders, wherever they lie. `None` if one cannot be read.
    pub fn of_all<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>) -> Option<String> {
        let hashes: Option<Vec<_>> = paths.into_iter().map(|path| self.of(path)).collect();
        Some(of_text(&hashes?.concat()))
    }

    pub fn of(&mut self, path: &Path) -> Option<String> {
        self.0.entry(path.into()).or_insert_with(|| content(path)).clone()
    }
}

fn content(path: &Path) -> Option<String> {
    if let Some(built_in) = path.to_str().filter(|name| name.starts_with("zoo:")) {
        return Some(built_in.into());
    }
    let mut hasher = blake3::Hasher::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
        let entry = entry.ok()?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(path).ok()?;
            hasher.update(format!("{name:?} {}", entry.metadata().ok()?.len()).as_bytes());
            hasher.update_reader(std::fs::File::open(entry.path()).ok()?).ok()?;
        }
    }
    Some(hasher.finalize().to_hex().to_string())
}

pub(super) fn of_text(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..32].to_owned()
}
