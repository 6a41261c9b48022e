//! The commands on ONNX models. `datasets/export/onnx_reader_fixtures.py` makes the small one.

use crate::harness::{Sandbox, arrays};

const TOKENS: &str = "@../../executor/import/tests/formats/fixtures/onnx/tokens.onnx";

#[test]
fn the_built_in_decoder_is_counted_without_its_weights() {
    let (width, shared, hidden, keys, words) = (576, 192, 1536, 257, 49152);
    let layer = 2 * width * (width + shared) + 3 * width * hidden + 2 * width * keys;
    let stats = Sandbox::new().json("stats zoo:llama-135m");
    assert_eq!(stats["macs"], 30 * layer + width * words);
}

#[test]
fn synthetic_tokens_are_in_range_and_none_is_masked() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, &format!("run {TOKENS} --dim length=50 --outputs o.npz"));
    assert_eq!(arrays(sandbox.path("o.npz"))["out0"].to_i64s(), [50]);
}

#[test]
fn a_tensor_is_fetched_by_its_name() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, &format!("run {TOKENS} --dim length=9 --fetch rows --outputs o.npz"));
    let rows = arrays(sandbox.path("o.npz"))["out0"].to_i64s();
    assert!(rows.len() == 18 && rows.chunks(2).all(|row| row[1] == row[0] + 1), "{rows:?}");
}

#[test]
fn what_needs_tensorflow_refuses_onnx() {
    for command in ["lower --to tfrt", "stats --clusters"] {
        let answer = Sandbox::new().expect(3, &format!("{command} {TOKENS} --dim length=2"));
        assert!(answer.stderr.contains("TensorFlow"), "{}", answer.stderr);
    }
}
