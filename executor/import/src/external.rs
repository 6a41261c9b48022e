//! Files of weights that a model names, and that must lie beside it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use crate::error::quoted;
use crate::{Error, Result, foreign, source};

/// The files that one model has asked for, each mapped once.
#[derive(Default)]
pub(crate) struct ExternalFiles {
    /// `None` for a model that is not a file.
    model: Option<PathBuf>,
    /// By the name that the model gives each; `None` for one that is missing.
    files: BTreeMap<String, Option<Bytes>>,
}

impl ExternalFiles {
    pub(crate) fn beside(model: Option<&Path>) -> ExternalFiles {
        ExternalFiles { model: model.map(Path::to_owned), files: BTreeMap::new() }
    }

    /// Part of the file that the model calls `name`; `None` if that file is not there.
    pub(crate) fn range(
        &mut self,
        name: &str,
        offset: usize,
        length: usize,
    ) -> Result<Option<Bytes>> {
        let within = |error| Error::invalid(format!("the data file {}: {error}", quoted(name)));
        if !self.files.contains_key(name) {
            let file = map_beside(self.model.as_deref(), Path::new(name)).map_err(within)?;
            self.files.insert(name.into(), file);
        }
        let Some(file) = &self.files[name] else { return Ok(None) };
        match offset.checked_add(length) {
            Some(end) if end <= file.len() => Ok(Some(file.slice(offset..end))),
            _ => Err(within(Error::invalid(format!(
                "it is truncated: it has {} bytes, and {length} are wanted from byte {offset}",
                file.len()
            )))),
        }
    }

    /// Every file that was asked for, relative to the model's folder.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.files.keys().map(PathBuf::from).collect()
    }

    /// The first of them that is not there.
    pub(crate) fn missing(&self) -> Option<&str> {
        self.files.iter().find(|(_, file)| file.is_none()).map(|(name, _)| name.as_str())
    }
}

/// A model is not trusted, so a path that leaves its folder is refused unread. Where the model is
/// itself a link, as in Hugging Face's cache, the folder that it points into counts as its own too.
fn map_beside(model: Option<&Path>, location: &Path) -> Result<Option<Bytes>> {
    let outside = || Error::invalid("it lies outside the model's folder, so it is not read");
    let descend = |depth: usize, component| match component {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    location.components().try_fold(0, descend).ok_or_else(outside)?;
    let Some(model) = model.filter(|model| model.is_file()) else { return Ok(None) };
    let folder = std::path::absolute(model)?.with_file_name("").canonicalize()?;
    let file = match folder.join(location).canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    if !file.starts_with(&folder) && file.parent() != model.canonicalize()?.parent() {
        return Err(outside());
    }
    if !file.is_file() {
        return Err(Error::invalid("it is not a plain file"));
    }
    let bytes = source::map(&file)?;
    foreign::refuse_pointer(&bytes)?;
    Ok(Some(bytes))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_files_beside_the_model_are_read() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for folder in ["blobs", "snapshot/data"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        for file in ["secret", "blobs/1", "blobs/2", "snapshot/plain", "snapshot/data/own"] {
            fs::write(at(file), file).unwrap();
        }
        for (link, target) in [("linked", "../blobs/1"), ("cached", "../blobs/2")] {
            symlink(target, at("snapshot").join(link)).unwrap();
        }
        symlink("../secret", at("snapshot/escape")).unwrap();
        symlink("..", at("snapshot/up")).unwrap();

        let read = |model, name: &str| map_beside(Some(&at("snapshot").join(model)), name.as_ref());
        assert_eq!(read("plain", "./data/../data/own").unwrap().unwrap(), "snapshot/data/own");
        assert_eq!(read("linked", "cached").unwrap().unwrap(), "blobs/2");
        assert_eq!(read("plain", "absent").unwrap(), None);
        let absolute = at("secret").display().to_string();
        for (model, location) in [
            ("plain", "../secret"),
            ("plain", "../absent"),
            ("plain", &absolute),
            ("plain", "escape"),
            ("plain", "up/secret"),
            ("plain", "cached"),
            ("linked", "escape"),
        ] {
            let message = read(model, location).unwrap_err().to_string();
            assert!(message.contains("outside the model's folder"), "{location}: {message}");
        }
        assert!(read("plain", "data").unwrap_err().to_string().contains("not a plain file"));
    }
}
