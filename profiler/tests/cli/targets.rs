//! Placement on a target: its verdicts, its files, and its gate.

use serde_json::{Value, json};

use crate::diff::regressions;
use crate::harness::{Sandbox, fixture};

/// A chain of TensorFlow ops on 4x8 floats, of which each takes the result before it.
fn chain(ops: &[&str]) -> String {
    let ty = "tensor<4x8xf32>";
    let line = |(index, op): (usize, &&str)| {
        let (op, attributes) = op.split_once(' ').unwrap_or((op, ""));
        let next = index + 1;
        format!(
            "%v{next} = \"tf.{op}\"(%v{index}) {attributes} : ({ty}) -> {ty} loc(\"n{next}\"(\"net.py\":{next}:1))\n"
        )
    };
    let body: String = ops.iter().enumerate().map(line).collect();
    format!("func.func @main(%v0: {ty}) -> {ty} {{\n{body}return %v{} : {ty}\n}}", ops.len())
}

fn placed(model: &str, target: &str) -> Value {
    let sandbox = Sandbox::with_model(model);
    sandbox.write("t.toml", format!("name = 'npu'\n{target}"));
    sandbox.json("stats model.mlir --target t.toml")["placement"].clone()
}

const RELU: &str = "[[takes]]\nops = ['tf.Relu']\n";

/// From `datasets/export/targets/verdicts.py`.
#[test]
fn placement_agrees_with_the_converter_and_with_xnnpack() {
    let (sandbox, verdicts) = (Sandbox::new(), include_str!("verdicts.jsonl"));
    assert!(verdicts.contains("xnnpack") && verdicts.contains("\"tflite\""));
    for line in verdicts.lines() {
        let real: Value = serde_json::from_str(line).unwrap();
        let [model, target] = ["model", "target"].map(|key| real[key].as_str().unwrap());
        let model = fixture(&format!("../../{model}"));
        let entry = real["entry"].as_str().into_iter().flat_map(|entry| ["--entry", entry]);
        let answer =
            sandbox.run(["stats", &model, "--target", target, "--json"].into_iter().chain(entry));
        let ours: Value = serde_json::from_str(&answer.stdout).expect(&answer.stderr);
        let ours = &ours["placement"];
        if target == "xnnpack" {
            assert_eq!(
                [&ours["partitions"], &ours["left_out"]],
                [&real["partitions"], &real["left_out"]],
                "{model}"
            );
        } else {
            let types = Vec::from_iter(ours["left_out"].as_object().unwrap().keys());
            assert_eq!(json!(types), real["left_out"], "{model}");
        }
    }
}

#[test]
fn a_cut_has_its_op_its_line_and_its_bytes_and_ranks_above_an_op_at_the_end() {
    let model = chain(&["Relu", "Sin", "Relu", "Relu", "Cos", "Cos"]);
    let found = placed(&model, &format!("{RELU}[replacements]\n'tf.Sin' = 'a table'"));
    assert_eq!(found["partitions"], 2);
    assert_eq!(found["left_out"], json!({ "tf.Sin": 1, "tf.Cos": 2 }));
    assert_eq!(found["parts"][2]["ops"], json!({ "tf.Relu": 2 }));
    assert_eq!(found["crossing_bytes"], 3 * 128);
    let first = &found["refusals"][0];
    assert_eq!([&first["op"], &first["replacement"]], ["tf.Sin", "a table"]);
    assert_eq!(first["sites"][0]["source"], "net.py:2 in n2");
    assert_eq!([&first["without"]["partitions"], &first["without"]["crossing_bytes"]], [1, 128]);
}

#[test]
fn an_op_that_cannot_be_lowered_is_placed_and_still_cuts() {
    let model = chain(&["Relu", "Mystery", "Relu", "Relu"]).replace("4x8", "?x8");
    assert_eq!(placed(&model, RELU)["partitions"], 2);
    let taken = placed(&model, &format!("{RELU}custom-ops = ['tf.Mystery']"));
    assert_eq!([&taken["partitions"], &taken["left_out"]], [&json!(1), &json!({})]);
}

#[test]
fn branches_that_can_run_together_are_one_partition_unless_the_target_wants_edges() {
    let model = r#"func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
        %a = "tf.Relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
        %b = "tf.Relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
        return %a, %b : tensor<4xf32>, tensor<4xf32> }"#;
    assert_eq!(placed(model, RELU)["partitions"], 1);
    assert_eq!(placed(model, &format!("joins = 'connected'\n{RELU}"))["partitions"], 2);
}

#[test]
fn a_target_may_keep_one_partition() {
    let model = chain(&["Relu", "Sin", "Relu", "Relu"]);
    for (policy, left) in [("keeps = 'first'", 2), ("keeps = 'largest'", 1), ("fewest-ops = 2", 1)]
    {
        let found = placed(&model, &format!("{policy}\n{RELU}"));
        assert_eq!(found["partitions"], 1, "{policy}");
        assert_eq!(found["left_out"], json!({ "tf.Sin": 1, "tf.Relu": left }), "{policy}");
        assert_eq!(found["refusals"][0]["without"]["joined_ops"], left, "{policy}");
    }
}

#[test]
fn each_condition_refuses_with_its_reason() {
    let model = r#"func.func @main(%x: tensor<1x8x8x2xf32>, %w: tensor<3x3x2x2xf32>) -> tensor<1x4x4x2xf32> {
        %y = "tf.Conv2D"(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"}
            : (tensor<1x8x8x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x4x4x2xf32>
        return %y : tensor<1x4x4x2xf32> }"#;
    let cases = [
        ("types = ['f32']", "types = ['qi8']", "in f32"),
        ("operand-types = { 1 = ['f32'] }", "operand-types = { 1 = ['f16'] }", "operand 1 is f32"),
        ("max-rank = 4", "max-rank = 3", "its rank is 4"),
        ("max-operands = 2", "max-operands = 1", "it has 2 operands"),
        ("constant = [2]", "constant = [1]", "operand 1 is not a constant"),
        ("attributes.padding = ['SAME']", "attributes.padding = ['VALID']", "padding is SAME"),
        ("parameters.stride = { max = 2 }", "parameters.stride = [1]", "stride is 2"),
        ("parameters.kernel = [1, 3]", "parameters.kernel = { min = 5 }", "kernel size is 3"),
    ];
    for (met, unmet, reason) in cases {
        let with =
            |condition| placed(model, &format!("[[takes]]\nkinds = ['convolution']\n{condition}"));
        assert_eq!(with(met)["partitions"], 1, "{met}");
        let said = with(unmet)["refusals"][0]["reason"].to_string();
        assert!(said.contains(reason), "{unmet}: {said}");
    }
}

#[test]
fn a_loop_on_the_host_has_partitions_inside_and_a_loop_on_the_target_is_part_of_one() {
    let sandbox = Sandbox::new();
    let line = "stats @cases/stablehlo_scan_rnn/model.mlir --target t.toml";
    let all = sandbox.json("stats @cases/stablehlo_scan_rnn/model.mlir")["ops"].clone();
    let ops = all
        .as_object()
        .unwrap()
        .keys()
        .filter(|op| op.starts_with("stablehlo.") && !op.ends_with("return"));
    let write = |ops: Vec<&String>| {
        sandbox.write("t.toml", format!("name = 'x'\n[[takes]]\nops = {ops:?}"))
    };
    write(ops.clone().collect());
    let whole = sandbox.json(line)["placement"].clone();
    assert_eq!([&whole["partitions"], &whole["left_out"]], [&json!(1), &json!({})]);
    write(ops.filter(|op| *op != "stablehlo.while").collect());
    let cut = sandbox.json(line)["placement"].clone();
    assert_eq!(Vec::from_iter(cut["left_out"].as_object().unwrap().keys()), ["stablehlo.while"]);
    let parts = cut["parts"].as_array().unwrap();
    assert!(parts.iter().any(|part| part["inside"].is_string() && part["macs"] != 0), "{cut}");
}

#[test]
fn a_converter_folds_work_on_a_shape_only_if_that_is_fixed() {
    let model = r#"func.func @main(%x: tensor<?x8xf32>) -> tensor<2xi32> {
        %s = "tf.Shape"(%x) : (tensor<?x8xf32>) -> tensor<2xi32>
        %y = "tf.Invert"(%s) : (tensor<2xi32>) -> tensor<2xi32>
        return %y : tensor<2xi32> }"#;
    let sandbox = Sandbox::with_model(model);
    let left_out = |flags| {
        sandbox.json(&format!("stats model.mlir --target tflite{flags}"))["placement"]["left_out"]
            .clone()
    };
    assert_eq!(
        [left_out(""), left_out(" --shape arg0=4x8")],
        [json!({ "tf.Invert": 1 }), json!({})]
    );
}

#[test]
fn a_file_states_its_own_placement() {
    let (gpu, outside) = (r#"Relu {device = "/GPU:0"}"#, r#"Sin {_xla_outside_compilation = "0"}"#);
    let sandbox = Sandbox::with_model(&chain(&[gpu, outside, gpu, r#"Cos {device = "/CPU:0"}"#]));
    let found = sandbox.json("stats model.mlir")["placement"].clone();
    assert_eq!(
        [&found["partitions"], &found["left_out"]],
        [&json!(2), &json!({ "tf.Sin": 1, "tf.Cos": 1 })]
    );
    assert_eq!(found["parts"][0]["device"], "/GPU:0");
    assert!(
        Sandbox::with_model(&chain(&["Relu"])).json("stats model.mlir").get("placement").is_none()
    );
}

#[test]
fn the_estimate_follows_from_the_speed_in_the_file() {
    let speed =
        "[speed]\ngflop-per-s = 1e6\ngb-per-s = 0.256\ntransfer-gb-per-s = 0.128\nhandover-us = 50";
    let found =
        placed(&chain(&["Cos", "Sin", "Cos"]), &format!("[[takes]]\nops = ['Cos']\n{speed}"));
    // Each Cos moves 256 bytes. Four tensors of 128 bytes enter or leave, in two calls.
    for (key, ms) in [("compute_ms", 0.002), ("handover_ms", 0.104)] {
        assert!((found["estimate"][key].as_f64().unwrap() - ms).abs() < 1e-12, "{found}");
    }
}

#[test]
fn a_mistake_gets_its_line_and_the_nearest_word() {
    let sandbox = Sandbox::with_model(&chain(&["Relu"]));
    let cases = [
        ("ops = ['tf.Conv2d']", "tf.Conv2D"),
        ("ops = ['FULLY_CONECTED']", "FULLY_CONNECTED"),
        ("ops = ['onnx.Softmx']", "onnx.Softmax"),
        ("max_rank = 4", "max-rank"),
        ("types = ['float32']", "f32"),
        ("parameters.strides = [1]", "stride"),
        ("kinds = ['convolutoin']", "convolution"),
    ];
    for (line, nearest) in cases {
        sandbox.write("t.toml", format!("name = 'npu'\n\n[[takes]]\n{line}\n"));
        let said = sandbox.expect(2, "stats model.mlir --target t.toml").stderr;
        assert!(
            said.contains("t.toml: line 4") && said.contains(&format!("mean {nearest:?}")),
            "{said}"
        );
    }
    assert!(sandbox.expect(2, "stats model.mlir --target xnpack").stderr.contains("\"xnnpack\"?"));
    for name in ["xnnpack", "edgetpu", "litert-gpu"] {
        let said = sandbox.expect(2, &format!("stats model.mlir --target {name}")).stderr;
        assert!(said.contains("is for TFLite models"), "{said}");
    }
}

#[test]
fn a_run_stores_its_placement_and_shows_it() {
    let sandbox = Sandbox::with_model(&chain(&["Relu", "Atan", "Relu"]));
    let found = sandbox.json("profile model.mlir --target tflite --runs 8 --out run");
    let placement = &found["placement"];
    assert_eq!(placement["left_out"], json!({ "tf.Atan": 1 }));
    let atan = found["by_type"].as_array().unwrap().iter().find(|row| row["op"] == "tf.Atan");
    assert_eq!(placement["host_ms"], atan.unwrap()["time_ms"]);
    assert!(found["advice"].as_array().unwrap().iter().any(|row| row["kind"] == "placement"));
    assert_eq!(sandbox.json("report run")["placement"]["cuts"], placement["cuts"]);
    assert!(sandbox.path("run/placement.png").is_file());
    let page = std::fs::read_to_string(sandbox.path("run/report.html")).unwrap();
    assert!(page.contains("tf.atan2(x, 1.0)"));
}

#[test]
fn a_new_cut_fails_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.toml", "[[model]]\nname = 'm'\npath = 'm.mlir'\ntarget = 't.toml'");
    sandbox.write("t.toml", "name = 'npu'\n[[takes]]\nops = ['tf.Relu', 'tf.Cos']");
    for (side, middle) in [("old", "Cos"), ("new", "Sin")] {
        sandbox.write("m.mlir", chain(&["Relu", middle, "Relu"]));
        sandbox.write(&format!("{side}.mlir"), chain(&["Relu", middle, "Relu"]));
        sandbox.expect(0, &format!("batch suite.toml --quick --out {side}"));
    }
    for line in ["diff old/baseline.json new", "diff old.mlir new.mlir --target t.toml --quick"] {
        let rows = regressions(&sandbox, line);
        let has =
            |metric, op: Value| rows.iter().any(|row| row["metric"] == metric && row["op"] == op);
        assert!(has("partitions", Value::Null) && has("left_out", json!("tf.Sin")), "{rows:?}");
    }
    let budgets = "--budget partitions=1 --budget left_out=1 --budget kernels=any";
    sandbox.expect(0, &format!("diff old/baseline.json new {budgets}"));
    assert!(sandbox.expect(2, "diff old new --target xla").stderr.contains("--target"));

    sandbox.write("t.toml", "name = 'npu'\n[[takes]]\nops = ['tf.Relu', 'tf.Sin']");
    sandbox.expect(0, "batch suite.toml --quick --out new");
    sandbox.expect(0, "diff old/baseline.json new");
}
