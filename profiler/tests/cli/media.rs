//! Models that decode files, and arrays of unusual types. `datasets/export/media_fixtures.py` makes
//! the files.

use crate::harness::{Sandbox, arrays};

fn result(sandbox: &Sandbox, line: &str) -> opscope_ir::Tensor {
    sandbox.expect(0, &format!("run {line} --outputs o.npz"));
    arrays(sandbox.path("o.npz"))["out0"].clone()
}

#[test]
fn a_decoder_gets_a_valid_file_of_the_size_that_is_asked_for() {
    let sandbox = Sandbox::new();
    let stats = sandbox.json("stats @inputs/decoders.pb --fetch direct");
    assert_eq!(stats["macs"], 224 * 224 * 6);
    assert!(stats.to_string().contains("--dim image_height=N"));
    for fetch in ["direct", "nested"] {
        let line =
            format!("@inputs/decoders.pb --fetch {fetch} --dim image_height=9 --dim image_width=4");
        assert_eq!(sandbox.json(&format!("stats {line}"))["macs"], 9 * 4 * 6);
        assert_eq!(result(&sandbox, &line).shape(), [1, 9, 4, 2]);
    }
    let features = result(&sandbox, "@inputs/decoders.pb --fetch features --dim audio_samples=800");
    assert_eq!(features.shape(), [1, 3, 13]);
    assert!(result(&sandbox, "@inputs/decoders.pb --fetch at_rate").to_f64s()[0].is_finite());
}

#[test]
fn a_picture_may_be_given_as_it_is() {
    let sums =
        result(&Sandbox::new(), "@inputs/decoders.pb --fetch direct --inputs @inputs/grey.png");
    assert_eq!((sums.shape(), sums.to_f64s()), (&[1, 3, 5, 2][..], vec![21.0; 30]));
}

#[test]
fn the_model_says_what_raw_bytes_are_and_which_arrays_matter() {
    let echo = |element: &str| {
        let ty = format!("tensor<3x{element}>");
        Sandbox::with_model(&format!(
            "func.func @main(%x: {ty} loc(\"inputs\")) -> {ty} {{ return %x : {ty} }}"
        ))
    };
    for (element, file) in [("f8E4M3FN", "float8_e4m3fn"), ("f32", "float8_e5m2"), ("i4", "int4")] {
        let given = result(&echo(element), &format!("model.mlir --inputs @inputs/{file}.npz"));
        assert_eq!(given.to_f64s(), [-6.0, 0.0, 3.0], "{file}");
    }
    for (file, cause) in [("int4", "convert it with astype"), ("objects", "which is not read")] {
        let said =
            echo("f32").expect(2, &format!("run model.mlir --inputs @inputs/{file}.npz")).stderr;
        assert!(said.contains(cause), "{said}");
    }
}
