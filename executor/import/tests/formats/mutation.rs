//! Damaged files give a model or a short message, never a panic.

use std::fs;

use opscope_import::{Model, Result, mlir};

use crate::{content, load, read, scratch_copy};

/// `OPSCOPE_MUTATIONS` asks for a longer search.
fn rounds() -> u64 {
    std::env::var("OPSCOPE_MUTATIONS").map_or(250, |rounds| rounds.parse().unwrap())
}

fn mutated(original: &[u8], seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, other) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
        let end = bytes.len().min(at + random.usize(1..12));
        match random.u8(..16) {
            0 => bytes.truncate(at + 1),
            1 => drop(bytes.drain(at + 1..end)),
            2 => drop(bytes.splice(other..other, bytes[at..end].to_vec())),
            3 | 4 => bytes[at..end].fill(0xff),
            5..=7 => bytes[at] = bytes[other],
            8..=10 => bytes[at] = random.u8(..),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

fn survives(name: &str, read: impl Fn(Vec<u8>) -> Result<Model>) {
    let original = content(name);
    let mut noticed = 0;
    for seed in 0..rounds() {
        match read(mutated(&original, seed)) {
            Ok(model) => noticed += model.warnings.len(),
            Err(error) => {
                assert!(error.to_string().len() < 2000, "{name}, seed {seed}: {error}");
                noticed += 1;
            }
        }
    }
    assert!(noticed > 0, "no damage to {name} was noticed");
}

#[test]
fn protocol_buffers() {
    for name in ["graph.pb", "saver.meta", "object_graph/saved_model.pb"] {
        survives(name, read);
    }
}

#[test]
fn onnx() {
    for name in ["graph", "tensors", "external"] {
        survives(&format!("onnx/{name}.onnx"), read);
    }
}

#[test]
fn protocol_buffers_as_text() {
    for name in ["graph.pbtxt", "named/saved_model.pbtxt"] {
        survives(name, read);
    }
}

#[test]
fn flatbuffers() {
    for name in ["int4", "int8", "language", "located", "offsets", "sparse", "stateful"] {
        survives(&format!("{name}.tflite"), read);
    }
}

#[test]
fn the_files_beside_a_saved_model() {
    for (model, file) in [
        ("object_graph", "variables/variables.index"),
        ("object_graph", "debug/saved_model_debug_info.pb"),
        ("named", "variables/variables.index"),
    ] {
        let folder = scratch_copy(model);
        survives(&format!("{model}/{file}"), |bytes| {
            fs::write(folder.path().join(file), bytes).unwrap();
            load(&folder)
        });
    }
}

#[test]
fn mlir_text() {
    let read_and_print = |bytes| read(bytes).inspect(|model| drop(mlir::print(&model.module)));
    for name in ["constants", "mhlo.generic", "stablehlo", "standard", "tensorflow", "tfrt"] {
        survives(&format!("mlir/{name}.mlir"), read_and_print);
    }
}

#[test]
fn hlo_text() {
    for name in ["compiled", "canonical", "lowered"] {
        survives(&format!("hlo/{name}.txt"), read);
    }
}
