//! Keeps the user's name, folders and host out of results, which are made to be uploaded.

use std::path::{Component, Path, PathBuf};

use crate::{Note, Run};

/// Tells hosts apart without naming them.
pub(crate) fn host_digest(name: &str) -> String {
    let digest = blake3::derive_key("opscope host", name.as_bytes());
    blake3::Hash::from(digest).to_hex()[..12].to_owned()
}

/// Shortens paths: relative to the working folder, or else to `~`, or else to their last folder.
pub struct Paths {
    working: PathBuf,
    home: Option<PathBuf>,
}

impl Paths {
    pub fn here() -> Paths {
        let home = std::env::home_dir().filter(|home| home.parent().is_some());
        Paths { working: std::env::current_dir().unwrap_or_default(), home }
    }

    pub fn path(&self, path: &str) -> String {
        self.shortest(path, |_| true)
    }

    /// As [`Paths::path`], with as many more folders as it takes for `suffices` to hold.
    pub(crate) fn shortest(&self, path: &str, suffices: impl Fn(&str) -> bool) -> String {
        let Some(whole) = self.absolute(path) else { return path.into() };
        let parts = parts(&whole);
        let home = self.home_length(&whole);
        let working = whole.starts_with(&self.working).then(|| self::parts(&self.working).len());
        // From a folder above the homes, a relative path would hold the user's name.
        let starts = match working.filter(|&length| length >= home.unwrap_or(1)) {
            Some(length) => vec![("", length), ("./", length)],
            None => Vec::from_iter(home.map(|length| ("~/", length))),
        };
        let own_name = self.home.as_ref().and_then(|home| home.file_name()?.to_str());
        let private = parts.iter().rposition(|part| Some(*part) == own_name).map(|at| at + 1);
        let ends = (private.or(home).unwrap_or(0)..parts.len().saturating_sub(1)).rev();
        let ends = ends.chain([parts.len().saturating_sub(1)]).map(|start| ("…/", start));
        let spelled = |(mark, start): (&str, usize)| match &parts[start..] {
            [] if mark.is_empty() => ".".to_owned(),
            rest => format!("{mark}{}", rest.join("/")),
        };
        let candidates: Vec<_> = starts.into_iter().chain(ends).map(spelled).collect();
        candidates.iter().find(|short| suffices(short)).unwrap_or(&candidates[0]).clone()
    }

    /// A word of a command line, such as `--inputs=x=/data/x.npy`.
    pub fn argument(&self, word: &str) -> String {
        let starts = [0].into_iter().chain(word.match_indices('=').map(|(at, _)| at + 1));
        let mut tails = starts.map(|start| word.split_at(start));
        let found = tails.find(|(_, tail)| self.is_path(tail));
        found.map_or(word.into(), |(head, tail)| format!("{head}{}", self.path(tail)))
    }

    /// A message or a line of IR.
    pub fn text(&self, text: &str) -> String {
        let ends_word = |letter: char| letter.is_whitespace() || "\"'()=,".contains(letter);
        let mut text = text.to_owned();
        // These two may hold spaces, which end any other path.
        let known = [Some(&self.working), self.home.as_ref()].into_iter().flatten();
        for folder in known.filter_map(|folder| folder.to_str()).filter(|f| f.contains(ends_word)) {
            text = text.replace(folder, &self.path(folder));
        }
        let word = |piece: &str| {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
            if self.is_path(word) { self.path(word) + end } else { piece.into() }
        };
        text.split_inclusive(ends_word).map(word).collect()
    }

    /// ONNX names its nodes like absolute paths, so the look of a word does not decide.
    fn is_path(&self, word: &str) -> bool {
        self.absolute(word).is_some_and(|whole| {
            let mut folders = whole.ancestors().filter(|folder| folder.parent().is_some());
            self.home_length(&whole).is_some() || folders.any(|folder| folder.is_dir())
        })
    }

    /// `None` for a relative path, unless it climbs above a home folder. It may be of another system.
    fn absolute(&self, path: &str) -> Option<PathBuf> {
        let path = path.replace('\\', "/");
        let has_drive = path.get(1..3) == Some(":/");
        let path = Path::new(if has_drive { &path[2..] } else { &path });
        let own_name = self.home.as_ref().and_then(|home| home.file_name());
        let is_private = |part| matches!(part, "home" | "Users") || own_name == Some(part.as_ref());
        let climbs = path.starts_with("..") && parts(path).into_iter().any(is_private);
        if !path.has_root() && !climbs {
            return None;
        }
        let mut whole = PathBuf::new();
        for part in self.working.join(path).components() {
            match part {
                Component::ParentDir => drop(whole.pop()),
                part => whole.push(part),
            }
        }
        Some(whole)
    }

    /// How many of the first parts are a home folder: this user's, or that of the model's exporter.
    fn home_length(&self, whole: &Path) -> Option<usize> {
        let own = self.home.as_ref().filter(|home| whole.starts_with(home));
        let parts = parts(whole);
        let usual = parts.iter().position(|part| matches!(*part, "home" | "Users"));
        (own.map(|home| self::parts(home).len()))
            .or(usual.map(|at| at + 2).filter(|&length| length <= parts.len()))
            .or((parts.first() == Some(&"root")).then_some(1))
    }
}

fn parts(path: &Path) -> Vec<&str> {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    names.filter_map(|part| part.as_os_str().to_str()).collect()
}

impl Run {
    /// Puts a digest in the place of the host's name, and shortens every path.
    pub fn make_private(&mut self) {
        let (paths, summary) = (Paths::here(), &mut self.summary);
        summary.host.name = host_digest(&summary.host.name);
        summary.model.name = paths.path(&summary.model.name);
        summary.command.iter_mut().for_each(|word| *word = paths.argument(word));
        for note in &mut summary.notes {
            if let Note::Warning { message } = note {
                *message = paths.text(message);
            }
        }
        for reason in summary.precisions.iter_mut().flat_map(|row| &mut row.runtime_refusal) {
            *reason = paths.text(reason);
        }
        let mut files = std::collections::HashMap::new();
        for frame in self.ops.iter_mut().flat_map(|op| &mut op.stack) {
            let file =
                files.entry(frame.file.clone()).or_insert_with(|| frame.private_file(&paths));
            frame.file.clone_from(file);
        }
        let excerpts = self.findings.iter_mut().map(|found| &mut found.excerpt);
        for excerpt in excerpts.chain(self.blocked.iter_mut().map(|blocked| &mut blocked.excerpt)) {
            *excerpt = paths.text(excerpt);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(working: &str) -> Paths {
        Paths { working: working.into(), home: Some("/u/ada".into()) }
    }

    #[test]
    fn no_path_keeps_a_users_name() {
        let cases = [
            ("/u/ada/work", "/u/ada/work/m.mlir", "m.mlir"),
            ("/u/ada/work", "models/m.mlir", "models/m.mlir"),
            ("/u/ada/work", "../other/m.mlir", "../other/m.mlir"),
            ("/u/ada/work", "../../ada/m.mlir", "~/m.mlir"),
            ("/", "/u/ada/m.mlir", "~/m.mlir"),
            ("/home", "/home/bob/net.py", "~/net.py"),
            ("/ci", r"C:\Users\Bob Lee\net.py", "~/net.py"),
            ("/ci", "/mnt/team/models/bert/m.onnx", "…/bert/m.onnx"),
            ("/ci", "/scratch/ada/m.onnx", "…/m.onnx"),
            ("/ci", "zoo:lstm", "zoo:lstm"),
        ];
        for (working, path, expected) in cases {
            assert_eq!(from(working).path(path), expected);
        }
    }

    #[test]
    fn paths_are_found_in_commands_and_messages_but_node_names_are_left() {
        let paths = from("/ci");
        assert_eq!(paths.argument("--inputs=x=/home/bob/x.npy"), "--inputs=x=~/x.npy");
        assert_eq!(paths.argument("--fetch=/encoder/layer.0/Add"), "--fetch=/encoder/layer.0/Add");
        assert_eq!(
            paths.text(r#""/encoder/0/Add" loc("/home/bob/net.py":3:1)"#),
            r#""/encoder/0/Add" loc("~/net.py":3:1)"#
        );
    }
}
