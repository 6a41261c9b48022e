use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::Sandbox;

#[test]
fn the_macs_of_built_in_models_are_exact() {
    // Counted from the shapes with MLIR's own parser.
    for (model, macs) in [("resnet50-jax", 3_857_973_248u64), ("bert-base", 11_174_215_680)] {
        assert_eq!(Sandbox::new().json(&format!("stats zoo:{model}"))["macs"], macs);
    }
}

const FIXTURES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../executor/import/tests/formats/fixtures");

/// Five turns of a 2x3 by 3x3 product.
const LOOP: &str = "
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %w = stablehlo.constant dense<0.5> : tensor<3x3xf32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<2x3xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = func.call @layer(%h, %w) : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<2x3xf32>
  }
  return %0#1 : tensor<2x3xf32>
}
func.func private @layer(%h: tensor<2x3xf32>, %w: tensor<3x3xf32>) -> tensor<2x3xf32> {
  %y = stablehlo.dot %h, %w : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}";

#[test]
fn ops_are_counted_once_and_costed_for_each_turn() {
    let stats = Sandbox::with_model(LOOP).json("stats model.mlir");
    assert_eq!(
        stats["by_function"]["layer"],
        json!({ "func.func": 1, "func.return": 1, "stablehlo.dot": 1 })
    );
    assert_eq!(stats["ops"]["stablehlo.constant"], 4);
    assert_eq!(stats["macs"], 5 * 2 * 3 * 3);
    assert_eq!(
        stats["parameters"],
        json!([{ "dtype": "f32", "tensors": 1, "elements": 9, "bytes": 36 }])
    );
    assert_eq!(stats["entries"][0]["inputs"], json!([{ "name": "arg0", "shape": "2x3xf32" }]));
    assert_eq!(stats["next_command"], "opscope profile model.mlir");
}

#[test]
fn a_loop_that_depends_on_data_is_left_uncosted() {
    let text =
        LOOP.replace("%five = ", "%unused = ").replace("@main(", "@main(%five: tensor<i32>, ");
    let stats = Sandbox::with_model(&text).json("stats model.mlir");
    let dot =
        json!({ "op": "stablehlo.dot", "count": 1, "reason": "how often it runs depends on data" });
    assert!(stats["uncosted"].as_array().unwrap().contains(&dot), "{stats:#}");
}

#[test]
fn structural_ops_are_shown_when_asked_for() {
    let sandbox = Sandbox::with_model(LOOP);
    assert!(!sandbox.expect(0, "stats model.mlir").stdout.contains("func.return"));
    assert!(sandbox.expect(0, "stats model.mlir --structural").stdout.contains("func.return"));
}

#[test]
fn unknown_ops_are_counted_and_listed_together() {
    let sandbox = Sandbox::with_model(
        r#"func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
          %0 = "acme.first"(%a) : (tensor<2xf32>) -> tensor<2xf32>
          %1 = acme.second %0 by [1, 2] : tensor<2xf32>
          %2 = acme.second %1 by [3] : tensor<2xf32>
          %3 = stablehlo.abs %2 : tensor<2xf32>
          return %3 : tensor<2xf32>
        }"#,
    );
    let stats = sandbox.json("stats model.mlir");
    assert_eq!([&stats["ops"]["acme.second"], &stats["ops"]["stablehlo.abs"]], [2, 1]);
    let unrunnable = stats["unrunnable"].as_array().unwrap().iter().map(|row| &row["op"]);
    assert_eq!(unrunnable.collect::<Vec<_>>(), ["acme.second", "acme.first"]);
    assert_eq!(stats["warnings"].to_string().matches("acme.second").count(), 1, "{stats:#}");
}

#[test]
fn a_huge_constant_of_one_value_is_only_counted() {
    let ty = "tensor<1000000x1000000xf32>";
    let sandbox = Sandbox::with_model(&format!(
        "func.func @main() -> {ty} {{ %0 = stablehlo.constant dense<1.0> : {ty} return %0 : {ty} }}"
    ));
    assert_eq!(sandbox.json("stats model.mlir")["parameters"][0]["bytes"], 4_000_000_000_000u64);
}

#[test]
fn modules_between_separators_add_up() {
    let sandbox = Sandbox::with_model(&format!("{LOOP}\n// -----\n{LOOP}"));
    assert_eq!(sandbox.json("stats model.mlir --split-input-file")["ops"]["stablehlo.dot"], 2);
}

#[test]
fn custom_and_embedded_ops_are_named_in_the_table_but_not_in_the_frameworks_count() {
    let sandbox = Sandbox::new();
    for (file, op, key, counted_as) in [
        ("stateful.tflite", "Erf", "custom_ops", "CUSTOM"),
        ("jax2tf.pb", "stablehlo.abs", "embedded_ops", "XlaCallModule"),
    ] {
        sandbox.write(file, std::fs::read(Path::new(FIXTURES).join(file)).unwrap());
        let stats = sandbox.json(&format!("stats {file}"));
        assert_eq!([&stats[key][op], &stats["ops"][counted_as]], [1, 1]);
        assert_eq!(stats["ops"].get(op), None);
        assert!(sandbox.expect(0, &format!("stats {file}")).stdout.contains(&format!("\n{op} ")));
    }
}

#[test]
fn the_ending_of_the_output_chooses_its_format() {
    let sandbox = Sandbox::with_model(LOOP);
    sandbox.write("other.mlir", LOOP);
    for (file, start) in [
        ("ops.png", &b"\x89PNG"[..]),
        ("ops.parquet", b"PAR1"),
        ("ops.CSV", b"model,function,op,count"),
        ("ops.json", b"{\n  \"models\""),
        ("ops.txt", b"Op type             model.mlir  other.mlir\n"),
    ] {
        sandbox.expect(0, &format!("stats model.mlir other.mlir --output {file}"));
        assert!(std::fs::read(sandbox.path(file)).unwrap().starts_with(start), "{file}");
    }
}

#[test]
fn powershell_text_on_standard_input_reads_alike() {
    let marked = format!("\u{feff}{}", LOOP.replace('\n', "\r\n"));
    let piped = assert_cmd::Command::new(env!("CARGO_BIN_EXE_opscope"))
        .args(["stats", "-", "--json"])
        .write_stdin(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    let piped: Value = serde_json::from_slice(&piped.stdout).unwrap();
    assert_eq!(piped["ops"], Sandbox::with_model(LOOP).json("stats model.mlir")["ops"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (sandbox, (reader, writer)) = (Sandbox::with_model(LOOP), std::io::pipe().unwrap());
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_opscope"));
    let output =
        command.arg("stats").arg(sandbox.path("model.mlir")).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

const OPEN_PRODUCT: &str = r#"
func.func @main(%x: tensor<?x?xf32> loc("x"), %w: tensor<?x4xf32> loc("w"))
    -> (tensor<?x4xf32> {jax.result_info = "logits"}) {
  %0 = "tf.MatMul"(%x, %w) : (tensor<?x?xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %1 = "tf.Tanh"(%0) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}"#;

#[test]
fn dimensions_are_asked_for_with_the_whole_command_and_bound_by_name() {
    let (sandbox, named) =
        (Sandbox::with_model(OPEN_PRODUCT), "model.mlir --shape x=b,k --shape w=k,4");
    let refusal = sandbox.expect(2, &format!("run {named}")).stderr;
    assert!(refusal.ends_with(&format!("  opscope run {named} --dim k=N\n")), "{refusal}");
    let open = sandbox.json(&format!("stats {named}"));
    assert_eq!(
        (&open["partial"], &open["dimensions"]),
        (&json!(true), &json!({ "b": 1, "k": null }))
    );

    let stats = sandbox.json(&format!("stats {named} --dim k=3 --dim b=2"));
    assert_eq!(
        json!([stats["macs"], stats["transcendentals"], stats["partial"]]),
        json!([24, 8, false])
    );
    assert_eq!(stats["entries"][0]["outputs"][0]["name"], "logits");
    let shown = sandbox.expect(0, &format!("run {named} --dim k=3")).stdout;
    assert!(shown.starts_with("out0 (logits): 1x4xf32"), "{shown}");
}

#[test]
fn sizes_that_cannot_be_right_are_errors() {
    let sandbox = Sandbox::with_model(OPEN_PRODUCT);
    for (flags, cause) in [
        ("--shape x=1x2 --shape x=1x3", "two different values"),
        ("--dim batch=1 --dim batch=2", "two different values"),
        ("--shape w=3x5", "cannot be 3x5xf32"),
        ("--shape x=1x2 --shape w=3x4", "tf.MatMul"),
        ("--dim bacth=2", "did you mean \"batch\""),
    ] {
        let refusal = sandbox.expect(2, &format!("stats model.mlir {flags}")).stderr;
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_count_that_has_stopped_says_so() {
    let side = 1u64 << 22;
    let command = format!("stats model.mlir --shape x={side}x{0} --shape w={0}x4", side << 18);
    let sandbox = Sandbox::with_model(OPEN_PRODUCT);
    let stats = sandbox.json(&command);
    assert_eq!(json!([stats["macs"], stats["partial"]]), json!([u64::MAX, true]));
    assert!(sandbox.expect(0, &command).stdout.contains("stopped at 2^64"));
}

#[test]
fn parameters_are_what_the_file_stores() {
    let text = "func.func @main(%w: tensor<64x64xf32>) -> (tensor<64x64xf32>, tensor<5xi4>) {
      %0 = stablehlo.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi4>
      %1 = stablehlo.dot %w, %w : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
      return %1, %0 : tensor<64x64xf32>, tensor<5xi4>
    }";
    let sandbox = Sandbox::with_model(text);
    let stats = sandbox.json("stats model.mlir");
    assert_eq!(
        stats["parameters"],
        json!([{ "dtype": "i4", "tensors": 1, "elements": 5, "bytes": 3 }])
    );
    assert_eq!(stats["unstored_weights"][0]["elements"], 64 * 64);

    // An LSTM of 16 units on 12 inputs, with state, in which three gates share a bias of zeros.
    sandbox.write("lstm.tflite", include_bytes!("shared_bias.tflite"));
    let stats = sandbox.json("stats lstm.tflite");
    assert_eq!(stats["parameters"][0]["elements"], 4 * 16 * (12 + 16) + 2 * 16);
    assert_eq!(stats["unstored_weights"], json!([]));
}

#[test]
fn a_shape_for_one_input_leaves_the_costs_of_an_unranked_variable_partial() {
    let sandbox = Sandbox::with_model(
        r#"func.func @main(%x: tensor<?xf32>, %v: tensor<!tf_type.resource>) -> tensor<*xf32> {
          %0 = "tf.Tanh"(%x) : (tensor<?xf32>) -> tensor<?xf32>
          %1 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource>) -> tensor<*xf32>
          %2 = "tf.AddV2"(%0, %1) : (tensor<?xf32>, tensor<*xf32>) -> tensor<*xf32>
          return %2 : tensor<*xf32>
        }"#,
    );
    let stats = sandbox.json("stats model.mlir --shape arg0=5");
    assert_eq!(json!([stats["transcendentals"], stats["partial"]]), json!([5, true]));
    assert!(stats["warnings"].to_string().contains("--shape arg1="), "{stats:#}");
}

#[test]
fn a_vendors_op_without_types_leaves_the_rest_to_run() {
    let vendor = OPEN_PRODUCT.replace("tf.Tanh", "acme.decode");
    let (sandbox, flags) =
        (Sandbox::with_model(&vendor), "--shape x=2x3 --shape w=3x4 --skip-unsupported");
    assert!(sandbox.expect(0, &format!("run model.mlir {flags}")).stderr.contains("acme.decode"));
    assert_eq!(sandbox.json(&format!("profile model.mlir {flags} --quick --out run"))["macs"], 24);
}
