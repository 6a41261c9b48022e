//! Results name neither the user, nor their folders, nor their host.

use crate::harness::Sandbox;

#[test]
fn no_file_of_a_run_a_batch_or_a_comparison_names_the_user() {
    let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::new());
    elsewhere.write(
        "model.mlir",
        r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = stablehlo.abs %x : tensor<2xf32> loc("/home/someone/project/net.py":3:1)
          %z = stablehlo.tanh %y : tensor<2xf32> loc("/Users/someone/net.py":4:1)
          return %z : tensor<2xf32>
        }"#,
    );
    let [model, missing] =
        ["model.mlir", "missing.mlir"].map(|name| elsewhere.path(name).display().to_string());
    sandbox
        .write("suite.toml", format!("[[model]]\npath = '{model}'\n[[model]]\npath = '{missing}'"));
    let run = sandbox.path("out/run").display().to_string();
    let profile = sandbox.json(&format!("profile {model} --quick --out {run}"));
    sandbox.expect(2, "batch suite.toml --quick --out out/batch");
    sandbox.expect(
        0,
        &format!("diff {model} {model} --quick --output out/d.html --output out/d.json"),
    );

    let host = sysinfo::System::host_name().unwrap();
    assert_ne!(profile["host"]["name"], host);
    let folders = [&sandbox, &elsewhere].map(|place| place.path("").display().to_string());
    let files = walkdir::WalkDir::new(sandbox.path("out")).into_iter().map(Result::unwrap);
    for file in files.filter(|file| file.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        for private in ["someone", &folders[0], &folders[1]] {
            assert!(!text.contains(private), "{} has {private}", file.path().display());
        }
    }
    let table = std::fs::read_to_string(sandbox.path("out/run/ops.csv")).unwrap();
    assert!(table.contains("~/project/net.py:3"), "{table}");
}
