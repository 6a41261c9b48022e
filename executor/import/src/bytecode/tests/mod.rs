//! The fixtures are written by `datasets/export/bytecode_fixtures.py`.

mod crafted;
mod outline;

use std::path::PathBuf;

use bytes::Bytes;
use opscope_ir::{Module, Op, TensorData};

use super::{UNREAD_PROPERTIES, read};
use crate::{Error, Format, Options, mlir};
use outline::outline;

fn folder() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "data", "bytecode"].iter().collect()
}

fn fixture(name: &str) -> Bytes {
    std::fs::read(folder().join(name)).unwrap().into()
}

fn load(name: &str) -> crate::Model {
    crate::load(folder().join(name), &Options::default()).unwrap()
}

fn find<'m>(module: &'m Module, name: &str) -> &'m Op {
    module.walk().map(|op| &module[op]).find(|op| &*op.name == name).unwrap()
}

/// Compares the lines that `is_compared`.
fn check_against_text(stem: &str, encoding: &str, is_compared: fn(&String) -> bool) {
    let lines = |module| outline(&module).into_iter().filter(is_compared).collect::<Vec<_>>();
    let actual = lines(load(&format!("{stem}.{encoding}.mlirbc")).module);
    let expected = lines(mlir::parse(fixture(&format!("{stem}.mlir")), false).unwrap().module);
    for (actual, expected) in actual.iter().zip(&expected) {
        assert_eq!(actual, expected, "in {stem}.{encoding}");
    }
    assert_eq!(actual.len(), expected.len());
}

#[test]
fn every_version_of_the_format_reads_as_its_text() {
    for version in 0..=6 {
        check_against_text("classic", &version.to_string(), |_| true);
    }
}

#[test]
fn portable_artifacts_read_as_stablehlo() {
    for version in ["0.9.0", "0.14.0", "1.0.0", "1.12.0"] {
        check_against_text("classic", &format!("vhlo-{version}"), |_| true);
    }
}

#[test]
fn casts_around_sharding_ops_are_not_part_of_the_program() {
    check_against_text("recent", "vhlo-1.12.0", |_| true);
}

#[test]
fn unregistered_ops_keep_their_properties_branches_and_resources() {
    check_against_text("unregistered", "6", |_| true);
}

#[test]
fn quantized_types_keep_their_parameters() {
    for encoding in ["1", "vhlo-1.12.0"] {
        check_against_text("quantized", encoding, |line| line.contains("function_type"));
    }
}

#[test]
fn tensorflow_ops_keep_their_attributes_and_types() {
    check_against_text("tensorflow", "1", |line| line.contains(" = "));
}

#[test]
fn an_op_whose_properties_cannot_be_named_is_counted_and_marked() {
    let module = load("foreign.6.mlirbc").module;
    let names: Vec<_> = module.walk().map(|op| &*module[op].name).collect();
    assert_eq!(names, ["builtin.module", "func.func", "math.exp", "func.return"]);
    assert!(find(&module, "math.exp").attributes.get(UNREAD_PROPERTIES).is_some());
    assert!(find(&module, "func.return").attributes.is_empty());
}

#[test]
fn a_jax_export_is_known_by_its_content() {
    let model = load("tanh.exported");
    assert_eq!(model.format, Format::JaxExport);
    let tanh = find(&model.module, "stablehlo.tanh");
    assert_eq!(model.module[tanh.results[0]].ty.to_string(), "tensor<3xf32>");
}

#[test]
fn a_truncated_jax_export_says_so() {
    let file = fixture("tanh.exported");
    let module = super::exported_module(&file).unwrap();
    let middle = module.as_ptr().addr() - file.as_ptr().addr() + module.len() / 2;
    let error = crate::read(file.slice(..middle), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("truncated"), "{error}");
}

#[test]
fn constants_point_into_the_file() {
    let file = fixture("classic.vhlo-1.12.0.mlirbc");
    let module = read(file.clone()).unwrap();
    let mut constants =
        module.walk().filter_map(|op| module[op].attributes.get("value")?.as_tensor());
    let weights = constants.find(|tensor| tensor.shape() == [3, 3]).unwrap();
    let TensorData::Dense(bytes) = weights.data() else { panic!("{weights:?} is not dense") };
    assert!(file.as_ptr_range().contains(&bytes.as_ptr()));
}

const DAMAGED: [&str; 6] = [
    "classic.0.mlirbc",
    "classic.6.mlirbc",
    "classic.vhlo-1.12.0.mlirbc",
    "recent.vhlo-1.12.0.mlirbc",
    "quantized.1.mlirbc",
    "unregistered.6.mlirbc",
];

#[test]
fn a_truncated_file_is_refused_with_an_offset() {
    for file in DAMAGED.map(fixture) {
        for length in 0..file.len() {
            match read(file.slice(..length)) {
                Err(Error::Invalid(message)) => assert!(message.contains("offset"), "{message}"),
                other => panic!("{length} of {} bytes gave {other:?}", file.len()),
            }
        }
    }
}

#[test]
fn a_corrupt_file_is_refused_or_defines_all_that_it_uses() {
    let mut state = 1u64;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    for file in DAMAGED.map(fixture) {
        for _ in 0..1000 {
            let mut bytes = file.to_vec();
            for _ in 0..=random(3) {
                bytes[random(file.len())] = random(256) as u8;
            }
            let Ok(module) = read(bytes.into()) else { continue };
            let ops = || module.walk().map(|op| &module[op]);
            let blocks = ops().flat_map(|op| &op.regions).flat_map(|region| &region.blocks);
            let arguments: Vec<_> = blocks.flat_map(|block| &block.arguments).collect();
            for value in ops().flat_map(|op| &op.operands) {
                assert!(module[*value].producer.is_some() || arguments.contains(&value));
            }
        }
    }
}
