//! No command writes over a model, an input or stored data.

use std::fs;

use crate::harness::Sandbox;

const MODEL: &str = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tf.Tanh"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}"#;

#[test]
fn what_would_be_lost_is_kept() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox.write("other.txt", MODEL);
    sandbox.write("broken.mlir", &MODEL[..40]);
    sandbox.write("suite.toml", "[[model]]\npath = 'model.mlir'");
    fs::copy(crate::harness::fixture("cases/tf_lstm/inputs.npz"), sandbox.path("inputs.npz"))
        .unwrap();
    fs::hard_link(sandbox.path("model.mlir"), sandbox.path("linked.json")).unwrap();
    sandbox.expect(0, "batch suite.toml --quick --out batch");
    fs::copy(sandbox.path("batch/baseline.json"), sandbox.path("baseline.json")).unwrap();
    sandbox.expect(0, "lower model.mlir --to tfrt --output program.mlir");

    let commands = [
        "run model.mlir --outputs",
        "stats model.mlir --output",
        "lower model.mlir --to tf --output",
    ];
    let files = [
        "batch/../model.mlir",
        "linked.json",
        "other.txt",
        "broken.mlir",
        "inputs.npz",
        "suite.toml",
        "baseline.json",
        "batch/ops.parquet",
    ];
    let mut cases: Vec<_> =
        commands.iter().flat_map(|command| files.map(|file| (*command, file))).collect();
    cases.extend([
        ("diff baseline.json batch --output", "baseline.json"),
        ("diff baseline.json batch --output", "batch/index.html"),
        ("diff baseline.json batch --output", "other.txt"),
        ("lower program.mlir --to tfrt --output", "program.mlir"),
    ]);
    for (command, file) in cases {
        let before = fs::read(sandbox.path(file)).unwrap();
        let said = sandbox.expect(2, &format!("{command} {file}")).stderr;
        assert!(said.contains("is not replaced"), "{command} {file}: {said}");
        assert_eq!(fs::read(sandbox.path(file)).unwrap(), before, "{command} {file}");
    }
}

#[test]
fn earlier_results_of_the_same_kind_are_replaced() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox.write("empty", "");
    let lines = [
        "run model.mlir --outputs results.npz",
        "run model.mlir --outputs empty",
        "lower model.mlir --to tfrt --output program.mlir",
        "diff model.mlir model.mlir --quick --output d.md --output d.json --output d.html --output d.txt",
    ];
    let stats = ["txt", "json", "csv", "parquet", "png"]
        .map(|end| format!("stats model.mlir --output s.{end}"));
    for line in lines.into_iter().chain(stats.iter().map(String::as_str)) {
        sandbox.expect(0, line);
        sandbox.expect(0, line);
    }
}
