use serde_json::json;

use crate::harness::Sandbox;

const MODEL: &str = "func.func @main(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = stablehlo.tanh %x : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}";

#[test]
fn a_sweep_has_a_point_a_job_and_a_page_for_each_size() {
    let sandbox = Sandbox::with_model(MODEL);
    let found = sandbox.json("profile model.mlir --sweep batch=64,2 --runs 4 --out out");
    let points = found["sweeps"][0]["points"].as_array().unwrap();
    let sizes: Vec<_> =
        points.iter().map(|point| json!([point["value"], point["peak_bytes"]])).collect();
    assert_eq!(sizes, [json!([2, 64]), json!([64, 2048])]);
    assert!(points.iter().all(|point| point["interval_ms"].is_array()));
    for what in ["latency", "throughput", "memory"] {
        assert!(sandbox.path(format!("out/sweep-1-{what}.png")).exists());
    }
    let page = sandbox.path("out").join(found["jobs"][1]["report"].as_str().unwrap());
    assert!(std::fs::read_to_string(page).unwrap().contains("<title>model.mlir[batch=64]"));

    for (flags, cause) in [
        ("--sweep rows=1,2", "rows"),
        ("--sweep batch=1", "two or more"),
        ("--sweep threads=1,2 --threads 1", "is swept"),
    ] {
        let said =
            sandbox.expect(2, &format!("profile model.mlir --quick --out other {flags}")).stderr;
        assert!(said.contains(cause), "{said}");
    }
}
