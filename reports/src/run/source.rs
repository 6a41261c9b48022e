//! Call stacks, and which of their frames are the user's own.

use std::fmt;
use std::str::FromStr;

use crate::frame::Text;
use crate::run::Op;

/// One entry of a call stack. Stored as `model.py:41 in forward`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    pub file: String,
    pub line: u32,
    /// Empty if the location does not name it.
    pub function: String,
}

/// Our Python package, which exports live models.
const OWN_PACKAGE: &str = "opscope";
/// Packages whose frames stand between a user's line and the op that it makes.
const FRAMEWORKS: &[&str] = &[
    "absl",
    "ai_edge_torch",
    "concurrent",
    "equinox",
    "flax",
    "haiku",
    "IPython",
    "ipykernel",
    "jax",
    "jaxlib",
    "keras",
    "multiprocessing",
    OWN_PACKAGE,
    "optax",
    "sonnet",
    "tensorflow",
    "tf_keras",
    "torch",
    "torch_xla",
    "torchax",
];
/// The inner folders that give a framework away when it runs from a checkout.
const FRAMEWORK_FOLDERS: &[&str] =
    &["tensorflow/python/", "jax/_src/", "keras/src/", "flax/linen/"];

impl SourceFrame {
    fn is_in(&self, packages: &[&str]) -> bool {
        let path = self.file.replace('\\', "/");
        let inside = path.rsplit_once("-packages/").map_or(&*path, |(_, inside)| inside);
        inside.split_once('/').is_some_and(|(package, _)| packages.contains(&package))
    }

    fn is_framework(&self) -> bool {
        let path = self.file.replace('\\', "/");
        self.is_in(FRAMEWORKS)
            || FRAMEWORK_FOLDERS.iter().any(|folder| path.contains(folder))
            || (!path.contains("-packages/") && path.contains("/lib/python3"))
            || path.starts_with("<frozen ")
    }

    /// Its file without what is private, but with enough to tell a framework's from the user's.
    pub(crate) fn private_file(&self, paths: &crate::Paths) -> String {
        paths.shortest(&self.file, |file| {
            SourceFrame { file: file.into(), ..SourceFrame::default() }.is_framework()
                == self.is_framework()
        })
    }

    /// Such as `model.py:41 in forward`, without the folders.
    pub fn short(&self) -> String {
        self.with_folders(0)
    }

    /// With only the last folders of its path, so that a narrow column still shows the line.
    pub(crate) fn with_folders(&self, folders: usize) -> String {
        let start = self.file.rmatch_indices(['/', '\\']).nth(folders).map_or(0, |(at, _)| at + 1);
        let file = self.file[start..].to_owned();
        SourceFrame { file, line: self.line, function: self.function.replace(".<locals>", "") }
            .to_string()
    }
}

impl Op {
    /// The user's own frames, outermost first. Of a stack without any, the innermost frame.
    pub(crate) fn user_frames(&self) -> Vec<&SourceFrame> {
        let mut frames: Vec<_> = self.stack.iter().collect();
        // TensorFlow nests call sites the other way round: what creates the op comes last.
        let creates_ops = |frame: &&SourceFrame| {
            frame.file.replace('\\', "/").contains("tensorflow/python/framework/")
        };
        if !frames.last().is_some_and(creates_ops) {
            frames.reverse();
        }
        let innermost = frames.last().copied();
        // The line that asks for the profile is no part of the model.
        frames.drain(..frames.iter().rposition(|frame| frame.is_in(&[OWN_PACKAGE])).unwrap_or(0));
        frames.retain(|frame| !frame.is_framework());
        if frames.is_empty() { innermost.into_iter().collect() } else { frames }
    }

    /// Where the user would look for it: their line, or else its layer.
    pub fn place(&self) -> String {
        match self.source() {
            // Jupyter calls a cell by a hash, which its user never sees.
            Some(frame) if frame.with_folders(1).starts_with("ipykernel_") => {
                format!("cell line {} in {}", frame.line, frame.function)
            }
            Some(frame) if !frame.is_framework() || self.name.is_empty() => {
                SourceFrame { function: String::new(), ..frame.clone() }.short()
            }
            _ if !self.scope.is_empty() => self.scope.clone(),
            _ => self.label(),
        }
    }

    /// The line of the user's code that made the op.
    pub fn source(&self) -> Option<&SourceFrame> {
        self.user_frames().pop()
    }
}

impl fmt::Display for SourceFrame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.function.is_empty() { Ok(()) } else { write!(f, " in {}", self.function) }
    }
}

impl FromStr for SourceFrame {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<SourceFrame, Self::Err> {
        // A file name may hold colons too, so try each until a line number follows.
        let frame = text.match_indices(':').find_map(|(colon, _)| {
            let (file, rest) = (&text[..colon], &text[colon + 1..]);
            let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
            let (line, rest) = rest.split_at(digits);
            let function = if rest.is_empty() { rest } else { rest.strip_prefix(" in ")? };
            Some(SourceFrame {
                file: file.into(),
                line: line.parse().ok()?,
                function: function.into(),
            })
        });
        frame.ok_or("expected FILE:LINE")
    }
}

impl Text for SourceFrame {}

impl serde::Serialize for SourceFrame {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source_of(stack: &[&str]) -> String {
        let stack = stack.iter().map(|frame| frame.parse().unwrap()).collect();
        Op { stack, ..Op::default() }.source().unwrap().to_string()
    }

    #[test]
    fn framework_frames_are_folded() {
        let flax = "/venv/lib/python3.11/site-packages/flax/linen/linear.py:700 in _Conv.__call__";
        let own = "/home/a/jax/model.py:48 in block";
        assert_eq!(source_of(&[flax, own, "train.py:9"]), own);
        assert_eq!(source_of(&[flax, "/usr/lib/python3.11/runpy.py:88"]), flax);
        let installed = r"C:\env\Lib\site-packages\transformers\bert.py:3";
        assert_eq!(source_of(&[r"C:\env\Lib\site-packages\torch\nn.py:1", installed]), installed);
    }

    #[test]
    fn the_caller_of_our_exporter_is_no_source() {
        let (keras, ours) = ("keras/src/ops/nn.py:7", "…/site-packages/opscope/_api.py:51");
        assert_eq!(source_of(&[keras, ours, "main.py:9"]), keras);
        assert_eq!(source_of(&[keras, "model.py:3", ours, "main.py:9"]), "model.py:3");
    }

    #[test]
    fn tensorflow_stacks_start_at_the_outermost_frame() {
        let stack = ["main.py:67", "model.py:12", "tensorflow/python/framework/ops.py:1278"];
        assert_eq!(source_of(&stack), "model.py:12");
    }
}
