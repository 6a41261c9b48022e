//! The readers of MLIR text and of TensorFlow's and TFLite's files, and the way to each.
//!
//! The fixtures come from `datasets/export/reader_fixtures.py`, which shows what they hold.

mod detection;
mod graphdef;
mod hlo;
mod mlir;
mod mutation;
mod onnx;
mod saved_model;
mod tflite;

use std::path::{Path, PathBuf};

use opscope_import::{Model, Options, Result};
use opscope_ir::{Module, Op};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/fixtures").join(name)
}

fn content(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn load(path: impl AsRef<Path>) -> Result<Model> {
    opscope_import::load(path, &Options::default())
}

fn read(content: impl Into<Vec<u8>>) -> Result<Model> {
    opscope_import::read(content.into().into(), &Options::default())
}

fn module(name: &str) -> Module {
    let model = load(fixture(name)).unwrap();
    assert_eq!(model.warnings, [""; 0]);
    model.module
}

fn refusal(content: impl Into<Vec<u8>>) -> String {
    read(content).unwrap_err().to_string()
}

/// The first op of a type.
fn op<'a>(module: &'a Module, name: &str) -> &'a Op {
    module.walk().map(|op| &module[op]).find(|op| &*op.name == name).unwrap()
}

fn node<'a>(module: &'a Module, name: &str) -> &'a Op {
    let is_named = |&op: &_| module.node_name(op).is_some_and(|own| &**own == name);
    &module[module.walk().find(is_named).unwrap()]
}

/// A copy of a fixture folder that a test may damage.
fn scratch_copy(name: &str) -> tempfile::TempDir {
    fn copy(from: &Path, to: &Path) {
        for entry in from.read_dir().unwrap().map(|entry| entry.unwrap()) {
            let target = to.join(entry.file_name());
            if entry.path().is_dir() {
                std::fs::create_dir(&target).unwrap();
                copy(&entry.path(), &target);
            } else {
                std::fs::copy(entry.path(), target).unwrap();
            }
        }
    }
    let folder = tempfile::tempdir().unwrap();
    copy(&fixture(name), folder.path());
    folder
}
