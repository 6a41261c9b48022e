//! MLIR text.
//!
//! Each `.generic.mlir` fixture is what MLIR prints for the file beside it, by way of
//! `datasets/export/mlir_fixtures.py`.

mod dumps;
mod errors;
mod printing;
mod syntax;

use std::collections::BTreeMap;

use opscope_import::mlir::{self, Parsed};
use opscope_ir::Module;

fn text(name: &str) -> String {
    String::from_utf8(crate::content(&format!("mlir/{name}.mlir"))).unwrap()
}

fn parsed(text: &str) -> Parsed {
    mlir::parse(text.to_owned().into(), false).unwrap_or_else(|error| panic!("{error}"))
}

fn parse(text: &str) -> Module {
    let Parsed { module, warnings } = parsed(text);
    assert_eq!(warnings, [""; 0]);
    module
}

/// `name count`, in the order of the names.
fn counts(module: &Module) -> String {
    let mut counts = BTreeMap::new();
    module.walk().for_each(|op| *counts.entry(&module[op].name).or_insert(0) += 1);
    counts.iter().map(|(name, count)| format!("{name} {count}")).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_same_lines(found: &str, expected: &str) {
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.lines().count(), expected.lines().count());
}
