//! Folders of results that change all at once or not at all.
//!
//! A folder has an index, a JSON file that holds the format version and lists the files that
//! opscope wrote. A writer fills a hidden staging folder, commits by renaming it, and then moves
//! the files into place. A reader prefers a committed file to one in place, and the next writer
//! finishes an interrupted move, so a kill at any moment leaves the old result or the new one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const LOCK: &str = ".opscope-lock";
const STAGING: &str = ".opscope-staging";
const COMMITTED: &str = ".opscope-committed";

/// The names and contents of the files of a folder.
pub(crate) type Files = Vec<(String, Vec<u8>)>;

/// A kind of folder: the name of its index, and the newest version that this program knows.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub index: &'static str,
    pub version: u64,
}

#[derive(Serialize, Deserialize)]
struct Index<T> {
    format_version: u64,
    #[serde(flatten)]
    content: T,
    /// The CRC-32 of each file, because a Parquet reader trusts the sizes that it finds.
    files: BTreeMap<String, u32>,
}

#[derive(Deserialize)]
struct Version {
    format_version: u64,
}

#[derive(Deserialize)]
struct Anything {}

/// An open folder, which no writer changes until this is dropped.
pub(crate) struct Folder {
    path: PathBuf,
    format: Format,
    _lock: Option<File>,
}

impl Folder {
    pub fn open(path: &Path, format: Format) -> Result<Folder> {
        fs::metadata(path).map_err(Error::io(path))?;
        // A copy, such as a CI artifact, may have left the hidden lock file behind.
        let lock = File::open(path.join(LOCK)).ok();
        lock.iter().try_for_each(File::lock_shared).map_err(Error::io(path))?;
        Ok(Folder { path: path.to_owned(), format, _lock: lock })
    }

    pub fn create(path: &Path, format: Format) -> Result<Folder> {
        fs::create_dir_all(path).map_err(Error::io(path))?;
        let lock = File::create(path.join(LOCK)).map_err(Error::io(path))?;
        lock.lock().map_err(Error::io(path))?;
        Ok(Folder { path: path.to_owned(), format, _lock: Some(lock) })
    }

    /// The folder of this format that `path` is, or is the index of.
    pub fn holding(path: &Path, format: Format) -> Option<PathBuf> {
        let is_index = path.ends_with(format.index) && path.is_file();
        let path = if is_index { path.with_file_name(".") } else { path.to_owned() };
        let folder = Folder { path, format, _lock: None };
        // In this order, since the index may move into place meanwhile.
        (folder.locate(format.index).exists() || folder.path.join(format.index).exists())
            .then_some(folder.path)
    }

    /// Replaces the result in one folder with that in another.
    pub fn copy(from: &Path, to: &Path, format: Format) -> Result<()> {
        let source = Folder::open(from, format)?;
        let Index { content, files, format_version } =
            source.current_index::<serde_json::Value>()?;
        let names = files.into_keys().filter(|name| is_inside(name));
        let files = names
            .map(|name| source.read(&name).map(|bytes| (name, bytes)))
            .collect::<Result<_>>()?;
        drop(source);
        Folder::create(to, format)?.replace_as(format_version, &content, &files)
    }

    /// Where the current version of a file is.
    pub fn locate(&self, name: &str) -> PathBuf {
        let committed = self.path.join(COMMITTED).join(name);
        if committed.exists() { committed } else { self.path.join(name) }
    }

    pub fn index<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(self.current_index()?.content)
    }

    /// The format version that the folder was written with.
    pub fn version(&self) -> Result<u64> {
        Ok(self.current_index::<Anything>()?.format_version)
    }

    /// A file, if it is still as it was written.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.locate(name);
        let bytes = fs::read(&path).map_err(Error::io(&path))?;
        if self.current_index::<Anything>()?.files.get(name) != Some(&checksum(&bytes)) {
            return Err(Error::damaged(
                &path,
                format!("it does not match its checksum in {}", self.format.index),
            ));
        }
        Ok(bytes)
    }

    fn current_index<T: DeserializeOwned>(&self) -> Result<Index<T>> {
        let index = self.index_at(&self.locate(self.format.index))?;
        let missing = || Error::NotAResult { folder: self.path.clone(), index: self.format.index };
        index.ok_or_else(missing)
    }

    fn index_at<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<Index<T>>> {
        if !path.exists() {
            return Ok(None);
        }
        let text = fs::read_to_string(path).map_err(Error::io(path))?;
        parse_versioned(&text, path, self.format.version)
    }

    /// The files that the index at `path` lists.
    fn listed(&self, path: &Path) -> Result<Vec<String>> {
        match self.index_at::<Anything>(path) {
            Ok(index) => Ok(index.into_iter().flat_map(|index| index.files.into_keys()).collect()),
            Err(Error::Damaged { path, .. }) => Err(Error::ForeignFile { path }),
            Err(error) => Err(error),
        }
    }

    /// Fails if writing these files would destroy a newer result, or a file of somebody else's.
    pub fn check_replaceable<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut ours = self.listed(&self.path.join(self.format.index))?;
        ours.extend(self.listed(&self.path.join(COMMITTED).join(self.format.index))?);
        let foreign = names.into_iter().filter(|name| !ours.iter().any(|our| our == name));
        let taken =
            foreign.map(|name| self.path.join(name)).find(|path| path.symlink_metadata().is_ok());
        taken.map_or(Ok(()), |path| Err(Error::ForeignFile { path }))
    }

    /// Replaces the result in a folder from [`Folder::create`].
    pub fn replace(&self, content: &impl Serialize, files: &Files) -> Result<()> {
        self.replace_as(self.format.version, content, files)
    }

    fn replace_as(&self, version: u64, content: &impl Serialize, files: &Files) -> Result<()> {
        self.check_replaceable(files.iter().map(|(name, _)| name.as_str()))?;
        self.move_into_place()?;
        self.commit(version, content, files)?;
        self.move_into_place()
    }

    fn commit(&self, format_version: u64, content: &impl Serialize, files: &Files) -> Result<()> {
        let names = files.iter().map(|(name, bytes)| (name.clone(), checksum(bytes))).collect();
        let index = Index { format_version, content, files: names };
        let index = (
            self.format.index.to_owned(),
            format!("{:#}\n", serde_json::to_value(index)?).into_bytes(),
        );
        let staging = self.path.join(STAGING);
        let stage = || {
            ignore_missing(fs::remove_dir_all(&staging))?;
            fs::create_dir(&staging)?;
            for (name, bytes) in files.iter().chain([&index]) {
                let mut file = File::create(staging.join(name))?;
                file.write_all(bytes)?;
                file.sync_all()?;
            }
            fs::rename(&staging, self.path.join(COMMITTED))
        };
        // On a full disk, give the space back; the first error is the one to report.
        stage().inspect_err(|_| drop(fs::remove_dir_all(&staging))).map_err(Error::io(&self.path))
    }

    /// Safe to repeat after an interruption, because the index moves last.
    fn move_into_place(&self) -> Result<()> {
        let (committed, index) = (self.path.join(COMMITTED), self.format.index);
        if committed.join(index).exists() {
            let (old, new) =
                (self.listed(&self.path.join(index))?, self.listed(&committed.join(index))?);
            let inside = |name: &&String| is_inside(name);
            for stale in old.iter().filter(inside).filter(|name| !new.contains(name)) {
                let path = self.path.join(stale);
                ignore_missing(fs::remove_file(&path)).map_err(Error::io(&path))?;
            }
            for name in new.iter().filter(inside).map(String::as_str).chain([index]) {
                let path = self.path.join(name);
                ignore_missing(fs::rename(committed.join(name), &path))
                    .map_err(Error::io(&path))?;
            }
        }
        ignore_missing(fs::remove_dir_all(&committed)).map_err(Error::io(&committed))
    }
}

/// Whether a file is data that opscope stored: a baseline, an index, or a file that an index lists.
pub fn is_stored(path: &Path) -> bool {
    const INDEXES: [&str; 5] = ["run.json", "batch.json", "job.json", "history.json", "entry.json"];
    fn parsed<T: DeserializeOwned>(path: &Path) -> Option<T> {
        parse_versioned(&fs::read_to_string(path).ok()?, path, u64::MAX).ok()
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut indexes = INDEXES.iter().filter_map(|index| parsed(&path.with_file_name(index)));
    parsed::<Version>(path).is_some()
        || indexes.any(|index: Index<Anything>| index.files.contains_key(&*name))
}

/// Reads the JSON of a file, unless its `format_version` is newer than `known`.
pub(crate) fn parse_versioned<T: DeserializeOwned>(
    text: &str,
    path: &Path,
    known: u64,
) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |cause| Error::damaged(path, cause);
    let found = serde_json::from_str::<Version>(text).map_err(damaged)?.format_version;
    if found > known {
        return Err(Error::NewerVersion { path: path.into(), found, known });
    }
    serde_json::from_str(text).map_err(damaged)
}

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// An edited index must not reach outside its folder.
pub(crate) fn is_inside(name: &str) -> bool {
    Path::new(name).file_name() == Some(name.as_ref())
}

fn ignore_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const FORMAT: Format = Format { index: "index.json", version: 1 };

    fn files(names: &[&str], content: &str) -> Files {
        names.iter().map(|name| (name.to_string(), content.into())).collect()
    }

    fn state(path: &Path) -> (Value, [String; 2]) {
        let folder = Folder::open(path, FORMAT).unwrap();
        let contents =
            ["a", "b"].map(|name| String::from_utf8(folder.read(name).unwrap()).unwrap());
        (folder.index::<Value>().unwrap()["is"].clone(), contents)
    }

    fn whole(content: &str) -> (Value, [String; 2]) {
        (content.into(), [content.into(), content.into()])
    }

    fn write(path: &Path, names: &[&str], content: &str) -> Result<()> {
        Folder::create(path, FORMAT)?.replace(&json!({ "is": content }), &files(names, content))
    }

    #[test]
    fn a_writer_that_stops_at_any_point_leaves_a_whole_result() {
        for moved in 0..=3 {
            let scratch = tempfile::tempdir().unwrap();
            let path = scratch.path();
            write(path, &["a", "b"], "old").unwrap();
            fs::create_dir(path.join(STAGING)).unwrap();
            fs::write(path.join(STAGING).join("a"), "ha").unwrap();
            assert_eq!(state(path), whole("old"));

            let new = files(&["a", "b"], "new");
            Folder::create(path, FORMAT).unwrap().commit(1, &json!({ "is": "new" }), &new).unwrap();
            for name in ["a", "b", FORMAT.index].iter().take(moved) {
                fs::rename(path.join(COMMITTED).join(name), path.join(name)).unwrap();
            }
            assert_eq!(state(path), whole("new"));

            write(path, &["a", "b"], "next").unwrap();
            assert_eq!(state(path), whole("next"));
            assert!(!path.join(COMMITTED).exists() && !path.join(STAGING).exists());
        }
    }

    #[test]
    fn a_failed_write_keeps_the_old_result() {
        let scratch = tempfile::tempdir().unwrap();
        write(scratch.path(), &["a", "b"], "old").unwrap();
        assert!(write(scratch.path(), &["a", "no/such/folder"], "new").is_err());
        assert_eq!(state(scratch.path()), whole("old"));
        assert!(!scratch.path().join(STAGING).exists());
    }

    #[test]
    fn writers_at_once_never_mix() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path();
        std::thread::scope(|threads| {
            for writer in ["one", "two", "three"] {
                threads.spawn(move || {
                    for _ in 0..5 {
                        write(path, &["a", "b"], writer).unwrap();
                        let seen = state(path);
                        assert_eq!(seen, whole(seen.0.as_str().unwrap()));
                    }
                });
            }
        });
    }

    #[test]
    fn only_our_own_files_are_removed_or_replaced() {
        let scratch = tempfile::tempdir().unwrap();
        let path = &scratch.path().join("run");
        write(path, &["a", "b", "stale"], "old").unwrap();
        for foreign in ["notes", "../outside"] {
            fs::write(path.join(foreign), "mine").unwrap();
        }
        let index = fs::read_to_string(path.join(FORMAT.index)).unwrap();
        fs::write(path.join(FORMAT.index), index.replace("\"a\":", "\"../outside\": 0, \"a\":"))
            .unwrap();

        assert!(matches!(write(path, &["a", "notes"], "new"), Err(Error::ForeignFile { .. })));
        write(path, &["a", "b"], "new").unwrap();
        assert!(!path.join("stale").exists());
        for foreign in ["notes", "../outside"] {
            assert_eq!(fs::read_to_string(path.join(foreign)).unwrap(), "mine");
        }
    }
}
