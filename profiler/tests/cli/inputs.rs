//! Given and synthetic inputs. `datasets/export/input_fixtures.py` makes the files.

use crate::harness::{Sandbox, arrays, fixture};

fn echo(ty: &str) -> Sandbox {
    Sandbox::with_model(&format!(
        "func.func @main(%x: {ty} loc(\"inputs\")) -> {ty} {{\n return %x : {ty}\n}}"
    ))
}

/// The strings that the model gets in the last of some steps.
fn strings(sandbox: &Sandbox, file: &str, steps: usize) -> Vec<Vec<u8>> {
    sandbox.expect(
        0,
        &format!("run model.mlir --inputs @inputs/{file} --steps {steps} --outputs o.npz"),
    );
    arrays(sandbox.path("o.npz"))["out0"].strings().map(|text| text.to_vec()).collect()
}

#[test]
fn records_are_batched_and_cycled_through() {
    let sandbox = echo("tensor<2x!tf_type.string>");
    for file in ["words.tfrecord", "words.tfrecord.gzip", "words.tfrecord.zlib"] {
        let batches = [1, 2, 3].map(|steps| strings(&sandbox, file, steps).join(&b' '));
        assert_eq!(batches, [&b"one two"[..], b"three one", b"one two"], "{file}");
    }
}

#[test]
fn warm_up_requests_are_cycled_through_and_examples_are_not_taken_for_them() {
    let sandbox = echo("tensor<?x!tf_type.string>");
    let holds = |file, steps, words: &[&str]| {
        let first = String::from_utf8_lossy(&strings(&sandbox, file, steps)[0]).into_owned();
        assert!(words.iter().all(|word| first.contains(word)), "{file}, step {steps}: {first:?}");
    };
    holds("warm_up", 1, &["predicted"]);
    holds("warm_up", 2, &["classified"]);
    holds("warm_up", 3, &["regressed", "context"]);
    holds("sequences.tfrecord", 1, &["tokens", "sequence"]);
}

#[test]
fn damaged_records_are_refused() {
    let (sandbox, whole) = (
        echo("tensor<2x!tf_type.string>"),
        std::fs::read(fixture("inputs/words.tfrecord")).unwrap(),
    );
    let mut flipped = whole.clone();
    flipped[12] ^= 1;
    for (bytes, cause) in
        [(&whole[..25], "record 2 is cut short"), (&flipped, "record 1 is damaged")]
    {
        sandbox.write("bad", bytes);
        let said = sandbox.expect(2, "run model.mlir --inputs bad").stderr;
        assert!(said.contains(cause), "{said}");
    }
    let said =
        echo("tensor<2xf32>").expect(2, "run model.mlir --inputs @inputs/words.tfrecord").stderr;
    assert!(said.contains("no input takes strings"), "{said}");
}

#[test]
fn arrays_read_alike_however_they_were_saved() {
    let sandbox = echo("tensor<2x3xf32>");
    for file in ["compressed.npz", "fortran_f64.npz", "inputs.npy", "plain.safetensors"] {
        sandbox.expect(0, &format!("run model.mlir --inputs @inputs/{file} --outputs o.npz"));
        assert_eq!(arrays(sandbox.path("o.npz"))["out0"].to_i64s(), [0, 1, 2, 3, 4, 5], "{file}");
    }
}

#[test]
fn synthetic_values_follow_the_seed_and_keep_a_deep_network_finite() {
    let sandbox = Sandbox::new();
    let logits = |seed| {
        let line = format!("run zoo:mobilenet-v2 --seed {seed} --outputs o.npz");
        assert!(sandbox.expect(0, &line).stderr.contains("Synthetic"));
        arrays(sandbox.path("o.npz")).remove("out0").unwrap()
    };
    let first = logits(1);
    assert!(first.scalars().all(|value| (1e-12..1e3).contains(&value.to_f64().abs())), "{first:?}");
    assert!(first == logits(1) && first != logits(2));
}

#[test]
fn a_parser_gets_synthetic_examples_that_it_accepts() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, "run @inputs/parser.pbtxt --outputs o.npz");
    assert_eq!(arrays(sandbox.path("o.npz"))["out0"].shape(), [4, 2]);
}

#[test]
fn a_few_numbers_take_the_type_and_the_open_size_of_their_input() {
    let echoed = |ty: &str, numbers: &str| {
        let sandbox = echo(ty);
        sandbox.expect(0, &format!("run model.mlir --inputs inputs={numbers} --outputs o.npz"));
        let tensor = arrays(sandbox.path("o.npz")).remove("out0").unwrap();
        (tensor.ty().to_string(), tensor.to_f64s())
    };
    assert_eq!(echoed("tensor<f64>", "0.7"), ("f64".into(), vec![0.7]));
    assert_eq!(echoed("tensor<*xf32>", "-1e3,2"), ("2xf32".into(), vec![-1e3, 2.0]));
    assert_eq!(echoed("tensor<?x?xi64>", "101,7,102"), ("1x3xi64".into(), vec![101.0, 7.0, 102.0]));
    assert_eq!(echoed("tensor<2xi1>", "true,0").1, [1.0, 0.0]);
    for (ty, flag, says) in [
        ("tensor<3xf32>", "inputs=0.6,0.7", "has 3 element(s), not 2"),
        ("tensor<i32>", "inputs=0.5", "cannot hold 0.5"),
        ("tensor<ui8>", "inputs=256", "cannot hold 256"),
        ("tensor<f32>", "imputs=1", "imputs"),
    ] {
        let said = echo(ty).expect(2, &format!("run model.mlir --inputs {flag}")).stderr;
        assert!(said.contains(says), "{said}");
    }
}

#[test]
fn two_values_for_one_input_are_refused() {
    let sandbox = echo("tensor<2x3xf32>");
    for second in ["@inputs/inputs.npy", "inputs=1,2,3,4,5,6", "arg0=1,2,3,4,5,6"] {
        let line = format!("run model.mlir --inputs @inputs/compressed.npz --inputs {second}");
        let said = sandbox.expect(2, &line).stderr;
        assert!(said.contains("given twice"), "{said}");
    }
}

#[test]
fn requests_of_several_shapes_are_refused_until_one_is_chosen() {
    let sandbox = echo("tensor<?x!tf_type.string>");
    let said = sandbox.expect(2, "bench model.mlir --inputs @inputs/warm_up_two_sizes").stderr;
    assert!(
        said.contains("inputs=2' (2 of them)") && said.contains("inputs=1' (1 of them)"),
        "{said}"
    );
    let chosen = "warm_up_two_sizes --shape inputs=2";
    assert_eq!([1, 2].map(|steps| strings(&sandbox, chosen, steps).concat()), [b"bc", b"de"]);
}

#[test]
fn results_are_not_written_from_weights_that_are_left_out_or_past_a_skipped_op() {
    let ty = "tensor<2xf32>";
    let handle = format!("tensor<!tf_type.resource<{ty}>>");
    let read = |from| format!("%0 = \"tf.ReadVariableOp\"({from}) : ({handle}) -> {ty}");
    let own = format!(
        "%h = \"tf.VarHandleOp\"() {{container = \"\", shared_name = \"w\"}} : () -> {handle}\n{}",
        read("%h")
    );
    let skipped = format!("%0 = \"tf.NoSuchOp\"(%x) : ({ty}) -> {ty}");
    for (body, result, says) in [
        (
            format!("%0 = stablehlo.constant dense_resource<__elided__> : {ty}"),
            "%0",
            Some("constant0"),
        ),
        (own, "%0", Some("\"w\"")),
        (skipped.clone(), "%0", Some("skipped op")),
        (skipped, "%x", None),
        (read("%v"), "%0", None),
    ] {
        let sandbox = Sandbox::with_model(&format!(
            "func.func @main(%x: {ty}, %v: {handle}) -> {ty} {{\n{body}\nreturn {result} : {ty}\n}}"
        ));
        let line = "run model.mlir --skip-unsupported --outputs o.npz";
        let said = sandbox.expect(if says.is_some() { 2 } else { 0 }, line).stderr;
        assert!(said.contains(says.unwrap_or_default()), "{said}");
        assert_eq!(sandbox.path("o.npz").exists(), says.is_none());
        sandbox.expect(0, &format!("{line} --allow-synthetic"));
    }
}
