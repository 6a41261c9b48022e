//! Writing TFRT and fused TensorFlow, measured costs, and compile clusters.

use std::fs;

use serde_json::json;

use crate::cases::Case;
use crate::harness::Sandbox;

#[test]
fn a_lowered_model_gives_its_original_results() {
    let sandbox = Sandbox::new();
    for name in ["tf_cond_regions", "tf_lstm", "tf_recommender", "tf_resnet_train"] {
        let case = Case::new(name);
        sandbox.expect(0, &format!("lower {} --to tfrt --output {name}.mlir", case.model()));
        let ops = sandbox.json(&format!("stats {name}.mlir"))["ops"].take();
        assert!(ops.as_object().unwrap().keys().all(|op| !op.starts_with("tf.")), "{ops}");
        case.require_results(&sandbox, &format!("{name}.mlir"));
    }
}

#[test]
fn fusing_joins_each_product_with_its_bias() {
    let (case, sandbox) = (Case::new("tf_mlp_debug"), Sandbox::new());
    sandbox.expect(0, &format!("lower {} --to tf --fuse --output fused.mlir", case.model()));
    let ops = sandbox.json("stats fused.mlir")["ops"].take();
    // As TensorFlow's own matcher leaves it.
    assert_eq!(
        json!([ops["tf._FusedMatMul"], ops["tf.BiasAdd"], ops["tf.Relu"]]),
        json!([3, null, null])
    );
    case.require_results(&sandbox, "fused.mlir");
}

/// The text between the costs, and the costs.
fn split_costs(text: &str) -> (Vec<&str>, Vec<u64>) {
    let parts = text.split(" cost(").skip(1).map(|part| part.split_once(')').unwrap());
    parts.map(|(cost, rest)| (rest, cost.parse::<u64>().unwrap())).unzip()
}

#[test]
fn measured_costs_replace_the_guesses_and_nothing_else() {
    let (case, sandbox) = (Case::new("tf_mlp_debug"), Sandbox::new());
    sandbox.expect(0, &format!("lower {} --to tfrt --output model.mlir", case.model()));
    let guessed = fs::read_to_string(sandbox.path("model.mlir")).unwrap();
    // One more than the elements of a 4x32 input and of 32x64 weights.
    assert_eq!(split_costs(&guessed).1[0], 1 + 4 * 32 + 32 * 64);

    sandbox.expect(0, &format!("profile model.mlir {} --quick --out run", case.flags()));
    let measured = sandbox.expect(0, "lower model.mlir --to tfrt --costs run").stdout;
    assert_eq!(split_costs(&measured).0, split_costs(&guessed).0);
    let run = opscope::Run::open(&sandbox.path("run")).unwrap();
    let first = run.ops.iter().find(|op| op.op == "tf.MatMul").unwrap();
    assert_eq!(split_costs(&measured).1[0], (first.time_ms * 1e6).round().max(1.0) as u64);

    let other = Case::new("tf_lstm").model();
    let refusal = sandbox.expect(2, &format!("lower {other} --to tfrt --costs run")).stderr;
    assert!(refusal.contains("another model"), "{refusal}");
}

#[test]
fn the_built_in_program_shows_its_batches_and_its_audit() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, "profile zoo:recommender-tfrt --quick --out run");
    let run = opscope::Run::open(&sandbox.path("run")).unwrap();
    // Requests of 40, 25, 70 and 33 rows, for batches of 32, 64 or 128.
    let batches: Vec<_> = run.batches.iter().map(|b| (b.requests, b.size, b.padded_size)).collect();
    assert_eq!(batches, [(2, 65, 128), (2, 103, 128)]);
    assert!(sandbox.path("run/audit.png").exists());
}

#[test]
fn a_read_after_a_write_splits_clusters_and_a_no_op_does_not() {
    let node = |name: &str, op: &str, inputs: &[&str]| {
        let inputs: String = inputs.iter().map(|input| format!("input: '{input}' ")).collect();
        let types =
            ["T", "dtype"].map(|key| format!("attr {{ key: '{key}' value {{ type: DT_FLOAT }} }}"));
        format!("node {{ name: '{name}' op: '{op}' {inputs} {} }}\n", types.join(" "))
    };
    let graph = [
        node("x", "Placeholder", &[]),
        node("weight", "VarHandleOp", &[]),
        node("mean", "VarHandleOp", &[]),
        node("a", "Tanh", &["x"]),
        node("b", "Exp", &["a"]),
        node("c", "Neg", &["b"]),
        node("update", "AssignSubVariableOp", &["weight", "c"]),
        node("d", "Abs", &["b"]),
        node("track", "AssignSubVariableOp", &["mean", "d"]),
        node("again", "AssignAddVariableOp", &["weight", "x", "^update"]),
        node("step", "NoOp", &["^again", "^track"]),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("graph.pbtxt", graph.concat());
    let stats = sandbox.json("stats graph.pbtxt --clusters");
    let ops = &stats["clusters"][0]["ops"];
    assert_eq!(
        json!([ops["Abs"], ops["AssignSubVariableOp"], ops["AssignAddVariableOp"]]),
        json!([1, 2, null])
    );
    assert!(stats["separators"].to_string().contains("read after a write"), "{stats}");
}

#[test]
fn an_op_that_was_not_timed_gets_nanoseconds_too() {
    let function = |name: &str, ty: &str| {
        format!(
            r#"func.func @{name}(%x: {ty}) -> {ty} {{
              %0 = "tf.Tanh"(%x) : ({ty}) -> {ty}
              return %0 : {ty} }}"#
        )
    };
    // The guesses are 1,000 and 3,000.
    let sandbox = Sandbox::with_model(
        &(function("main", "tensor<999xf32>") + &function("other", "tensor<2999xf32>")),
    );
    sandbox.expect(0, "lower model.mlir --to tfrt --output program.mlir");
    sandbox.expect(0, "profile program.mlir --quick --out run");
    for model in ["model.mlir", "program.mlir"] {
        let answer = sandbox.expect(0, &format!("lower {model} --to tfrt --costs run"));
        let mut costs = split_costs(&answer.stdout).1;
        costs.sort_unstable();
        assert_eq!(costs[1], 3 * costs[0]);
        assert!(answer.stderr.contains("1 of 2 ops"), "{}", answer.stderr);
    }
}

#[test]
fn a_program_without_its_weights_is_written_only_when_asked_for() {
    let ty = "tensor<2xf32>";
    let handle = format!("tensor<!tf_type.resource<{ty}>>");
    let constant =
        format!(r#"%w = "tf.Const"() {{value = dense_resource<__elided__> : {ty}}} : () -> {ty}"#);
    let variable = format!(
        r#"%h = "tf.VarHandleOp"() {{shared_name = "w"}} : () -> {handle}
           %w = "tf.ReadVariableOp"(%h) : ({handle}) -> {ty}"#
    );
    for weight in [constant, variable] {
        let model = format!("func.func @main() -> {ty} {{\n{weight}\nreturn %w : {ty} }}");
        let sandbox = Sandbox::with_model(&model);
        for command in ["lower model.mlir --to tf", "lower model.mlir --to tfrt"] {
            assert!(sandbox.expect(2, command).stderr.contains("--allow-synthetic"));
            sandbox.expect(0, &format!("{command} --allow-synthetic"));
            sandbox.expect(2, &format!("{command} --allow-synthetic --shape nothing=2"));
        }
    }
}

#[test]
fn lookups_in_a_table_that_nothing_fills_are_not_written() {
    let sandbox = Sandbox::with_model(
        r#"func.func @main(%keys: tensor<2xi64>, %default: tensor<i64>) -> tensor<2xi64> {
          %t = "tf.HashTableV2"() {shared_name = "words", key_dtype = i64, value_dtype = i64} : () -> tensor<!tf_type.resource>
          %0 = "tf.LookupTableFindV2"(%t, %keys, %default) : (tensor<!tf_type.resource>, tensor<2xi64>, tensor<i64>) -> tensor<2xi64>
          return %0 : tensor<2xi64>
        }"#,
    );
    assert!(sandbox.expect(2, "run model.mlir --outputs out.npz").stderr.contains("words"));
    sandbox.expect(0, "run model.mlir --outputs out.npz --allow-synthetic");
}
