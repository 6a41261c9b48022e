//! What is refused gets its exit status, and a short message that names the file and the cause.

use crate::harness::Sandbox;

#[track_caller]
fn check(command: &str, content: impl AsRef<[u8]>, status: i32, says: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("dump", content);
    let answer = sandbox.expect(status, &format!("{command} dump"));
    assert_eq!(answer.stdout, "");
    assert!(answer.stderr.len() < 600, "{}", answer.stderr);
    for words in ["dump"].iter().chain(says) {
        assert!(answer.stderr.contains(words), "{words:?} is not in {}", answer.stderr);
    }
}

/// `body` is the second line.
fn function(body: &str, ty: &str) -> String {
    format!("func.func @main(%a: {ty}) -> {ty} {{\n%0 = {body}\nreturn %0 : {ty}\n}}")
}

fn pair(body: &str) -> String {
    function(body, "tensor<2xf32>")
}

#[test]
fn inconsistent_text_is_refused_at_its_place() {
    check("stats", pair("stablehlo.abs %nope : tensor<2xf32>"), 2, &["dump:2:20", "%nope"]);
    check("stats", pair("stablehlo.add %a : tensor<2xf32>"), 2, &["dump:2:", "takes 2 operands"]);
    let constant = pair("stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<2xf32>");
    check("stats", constant, 2, &["dump:2:", "has 3 items"]);
    check("stats", "module {".repeat(100_000), 2, &["nested deeper"]);
}

#[test]
fn an_inconsistent_graph_is_refused_at_its_node() {
    let node = |name, input| format!("node {{ name: '{name}' op: 'Relu' input: '{input}' }}\n");
    check("stats", node("first", "absent"), 2, &["first", "absent"]);
    check("stats", node("first", "second") + &node("second", "first"), 2, &["cycle"]);
}

#[test]
fn what_is_no_model_is_refused() {
    check("stats", "", 2, &["empty"]);
    check("stats", "HloModule jit_f", 2, &["1:16", "ENTRY"]);
    check("stats", "Dear diary", 2, &["not a model"]);
    check("stats", b"\x1f\x8b\x08\0", 2, &["gzip"]);
    assert!(Sandbox::new().expect(2, "stats absent.mlir").stderr.contains("absent.mlir"));
    assert!(Sandbox::new().expect(2, "stats .").stderr.contains("not a SavedModel"));
}

#[test]
fn a_format_that_is_not_read_gets_advice() {
    check("stats", "ir_version: 8", 3, &["ONNX"]);
    check("profile", "version https://git-lfs.github.com/spec/v1\n", 3, &["git lfs pull"]);
}

#[test]
fn a_program_that_cannot_run_is_refused_before_it_starts() {
    let signature = "(%a) : (tensor<2xf32>) -> tensor<2xf32>";
    check("run", pair(&format!("\"tf.NoSuchOp\"{signature}")), 3, &["tf.NoSuchOp"]);
    check("run", pair(&format!("call @main{signature}")), 2, &["recursive"]);
    let huge = "tensor<1000000x1000000x1000xf32>";
    check("run", function(&format!("stablehlo.abs %a : {huge}"), huge), 2, &["memory"]);
}

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    let model = pair("stablehlo.abs %a : tensor<2xf32>");
    check("stats --entry mian", &model, 2, &["\"main\""]);
    check("run --shape agr0=2", &model, 2, &["\"arg0\""]);
}

#[test]
fn control_codes_in_a_name_do_not_reach_the_terminal() {
    let sandbox =
        Sandbox::with_model(&pair(r#""a.\1B[2J"(%a) : (tensor<2xf32>) -> tensor<2xf32>"#));
    let said =
        [sandbox.expect(0, "stats model.mlir").stdout, sandbox.expect(3, "run model.mlir").stderr];
    assert!(said.iter().all(|text| text.contains("[2J") && !text.contains('\x1b')), "{said:?}");
}
