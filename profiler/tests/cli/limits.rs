//! Memory and time limits in every command, and work that depends on data.

use crate::harness::Sandbox;

#[test]
fn a_profile_is_refused_if_the_results_that_it_compares_do_not_fit() {
    let ty = "tensor<2000000xf32>";
    let sandbox = Sandbox::with_model(&format!(
        "func.func @main(%x: {ty}) -> {ty} {{\n%0 = stablehlo.negate %x : {ty}\nreturn %0 : {ty}\n}}"
    ));
    sandbox.expect(0, "run model.mlir --max-memory 28MB");
    let said = sandbox.expect(2, "profile model.mlir --quick --max-memory 28MB").stderr;
    assert!(said.contains("--max-memory"), "{said}");
}

#[test]
fn memory_that_no_plan_counts_ends_any_command() {
    // Reading the text alone takes more than the limit.
    let sandbox = Sandbox::new();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, &vec![b' '; 1 << 20]).unwrap();
    sandbox.write("model.mlir.gz", gzip.finish().unwrap().repeat(500));
    for command in ["stats", "lower --to tf", "run"] {
        let said = sandbox
            .expect(2, &format!("{command} model.mlir.gz --max-memory 40MB --timeout 600"))
            .stderr;
        assert!(said.contains("the process came to hold"), "{said}");
    }
}

#[test]
fn an_op_whose_shapes_depend_on_data_gets_its_costs_from_the_run() {
    let sandbox = Sandbox::with_model(
        r#"func.func @main(%w: tensor<4x5xf32>, %shape: tensor<2xi32> loc("shape")) -> tensor<?x5xf32> {
          %one = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
          %x = "tf.Fill"(%shape, %one) : (tensor<2xi32>, tensor<f32>) -> tensor<?x?xf32>
          %y = "tf.MatMul"(%x, %w) : (tensor<?x?xf32>, tensor<4x5xf32>) -> tensor<?x5xf32>
          return %y : tensor<?x5xf32>
        }"#,
    );
    sandbox.expect(0, "profile model.mlir --inputs shape=3,4 --quick --max-memory 200MB --out run");
    let run = opscope::Run::open(&sandbox.path("run")).unwrap();
    assert_eq!(run.ops.iter().find(|op| op.op == "tf.MatMul").unwrap().macs, Some(3 * 4 * 5));
}
