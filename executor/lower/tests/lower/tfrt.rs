//! TFRT programs. Printed tensors are as TensorFlow 2.22's `Tensor::DebugString` gives them.

use opscope_lower::{Lowered, Options};
use opscope_runtime::{Environment, PlanKind, RewriteKind, Session};

use crate::harness::{check, check_after, failure, lower};

/// Spells out `!t`, `!c`, `!h`, `fb.` and `RUN`, so that a program fits its test.
fn program(text: &str) -> String {
    let aliases = "!t = !tfrt_fallback.tf_tensor\n!c = !tfrt.chain\n!h = !corert.tensorhandle\n";
    let text = text.replace(" RUN ", " key(0) cost(1) device(\"/CPU:0\") ");
    aliases.to_owned() + &text.replace("fb.", "tfrt_fallback_async.")
}

fn lowered(text: &str) -> Lowered {
    let lowered = lower(&program(text), &Options::default()).unwrap();
    assert!(lowered.failures.is_empty(), "{:?}", lowered.failures);
    lowered
}

/// For a program without inputs.
fn session(text: &str) -> Session {
    let graph = lowered(text).graph;
    crate::coverage::note(&graph);
    Session::new(&graph, Default::default(), Environment::serial(1 << 30)).unwrap()
}

fn printed(text: &str) -> Vec<String> {
    let mut session = session(text);
    let plan = session.plan(PlanKind::Fused).unwrap();
    session.run(&plan, |_| ()).unwrap();
    session.environment().take_prints()
}

#[test]
fn a_tensor_prints_as_in_tensorflow() {
    for (constant, expected) in [
        ("dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>", "int32 shape: [2,2] values: [1 2][3...]..."),
        ("dense<[[[1], [2]]]> : tensor<1x2x1xi64>", "int64 shape: [1,2,1] values: [[1][2]]"),
        (
            "dense<[0.1, 1.0e-5, 16777216.0]> : tensor<3xf32>",
            "float shape: [3] values: 0.1 1e-05 16777216",
        ),
        ("dense<0.333333343> : tensor<f32>", "float shape: [] values: 0.333333343"),
        ("dense<true> : tensor<4xi1>", "bool shape: [4] values: 1 1 1..."),
    ] {
        let text = format!(
            r#"func.func @main(%c: !c) {{
              %x = fb.const_dense_tensor {constant}
              %done = "fb.print_tensor"(%x, %c) : (!t, !c) -> !c
              tfrt.return
            }}"#
        );
        assert_eq!(printed(&text), [format!("Tensor<type: {expected}>")]);
    }
}

#[test]
fn an_executeop_is_the_op_that_it_wraps() {
    let text = r#"func.func @main(%c: !c, %x: !t) -> (!c, !t) {
      %y = fb.executeop RUN "tf.MatMul"(%x, %x) {T = f32, transpose_b = true} : 1
      %d, %z = fb.executeop.seq(%c) RUN "tf.Cast"(%y) {SrcT = f32, DstT = i32} : 1
      tfrt.return %d, %z : !c, !t
    }"#;
    check(&program(text), &["[[1.0, 2.0]] : tensor<1x2xf32>"], &["5 : tensor<1x1xi32>"]);
    let unknown = program(&text.replace("tf.MatMul", "tf.NoSuchOp"));
    assert!(failure(&unknown, &["1.0 : tensor<1x2xf32>"]).starts_with("tf.NoSuchOp (line 5)"));
}

#[test]
fn an_argument_takes_its_type_from_the_op_that_uses_it() {
    let text = program(
        r#"func.func @main(%c: !c, %x: !t) -> (!c, !t) {
          %r:2 = tfrt.call @double(%c, %x) : (!c, !t) -> (!c, !t)
          tfrt.return %r#0, %r#1 : !c, !t
        }
        func.func private @double(%c: !c, %x: !t) -> (!c, !t) {
          %y = fb.executeop RUN "tf.AddV2"(%x, %x) {T = i64} : 1
          tfrt.return %c, %y : !c, !t
        }"#,
    );
    let options = Options { shapes: [("arg0".into(), vec![3])].into(), ..Options::default() };
    let graph = lower(&text, &options).unwrap().graph;
    assert_eq!(graph.inputs.values().next().unwrap().ty.to_string(), "3xi64");
    assert!(failure(&text, &[]).contains("--shape arg0="));
}

#[test]
fn the_resource_initializer_runs_once() {
    let text = r#"func.func @_tfrt_resource_init(%c: !c) -> !c {
      %d, %v = fb.executeop.seq(%c) RUN "tf.VarHandleOp"() {dtype = i32, shape = #corert.shape<>, shared_name = "v"} : 1
      %ten = fb.const_dense_tensor dense<10> : tensor<i32>
      %e = fb.executeop.seq(%d) RUN "tf.AssignVariableOp"(%v, %ten) {dtype = i32}
      %f, %start = fb.executeop.seq(%e) RUN "tf.ReadVariableOp"(%v) {dtype = i32} : 1
      %g = fb.set_resource %f, %v {device = "cpu", index = 0}
      %h = fb.set_resource %g, %start {device = "cpu", index = 1}
      tfrt.return %h : !c
    }
    func.func @step(%c: !c) -> (!c, !t, !t) {
      %d, %start, %v = fb.get_resource %c {device = "cpu", indices = [1, 0]} : (!c) -> (!c, !t, !t)
      %e = fb.executeop.seq(%d) RUN "tf.AssignAddVariableOp"(%v, %start) {dtype = i32}
      %f, %now = fb.executeop.seq(%e) RUN "tf.ReadVariableOp"(%v) {dtype = i32} : 1
      tfrt.return %f, %now, %start : !c, !t, !t
    }"#;
    check_after(3, &program(text), &[], &["40 : tensor<i32>", "10 : tensor<i32>"]);
    let unset = program(&text.replace("[1, 0]", "[7, 0]"));
    assert!(failure(&unset, &[]).contains("resource 7"));
}

#[test]
fn loops_and_branches_follow_their_conditions() {
    // Collatz: the steps from 6 to 1 are 8.
    let text = r#"func.func @main(%n: i32) -> i32 {
      %go = tfrt.constant.i1 true
      %zero = tfrt.constant.i32 0
      %r:2 = tfrt.while %go @step(%n, %zero) parallel_iterations(1) : (i32, i32) -> (i32, i32)
      tfrt.return %r#1 : i32
    }
    func.func private @step(%n: i32, %steps: i32) -> (i32, i32, i1) {
      %one = tfrt.constant.i32 1
      %two = tfrt.constant.i32 2
      %half, %odd = tfrt.div.i32 %n, %two
      %next = tfrt.case %odd [@first, @grow](%half, %n) : (i32, i32) -> i32
      %more = tfrt.lessequal.i32 %two, %next
      %count = tfrt.add.i32 %steps, %one
      tfrt.return %next, %count, %more : i32, i32, i1
    }
    func.func private @first(%half: i32, %n: i32) -> i32 { tfrt.return %half : i32 }
    func.func private @grow(%half: i32, %n: i32) -> i32 {
      %one = tfrt.constant.i32 1
      %three = tfrt.constant.i32 3
      %triple = tfrt.mul.i32 %n, %three
      %next = tfrt.add.i32 %triple, %one
      tfrt.return %next : i32
    }"#;
    check(&program(text), &["6 : tensor<i32>"], &["8 : tensor<i32>"]);
}

/// Adds to each row the sum of the whole batch, so that the results tell what the batch held.
fn batched(calls: &str, sizes: &str) -> String {
    let attributes = format!("{{Tin = [i32], shared_name = \"q\", {sizes}}} : 1");
    let calls = calls.replace("BATCH", "fb.batch_function device(\"/CPU:0\") @body");
    program(&format!(
        r#"func.func private @body(%c: !c, %x: !t) -> (!c, !t) {{
          %axis = fb.const_dense_tensor dense<0> : tensor<i32>
          %sum = fb.executeop RUN "tf.Sum"(%x, %axis) {{T = i32}} : 1
          %y = fb.executeop RUN "tf.AddV2"(%x, %sum) {{T = i32}} : 1
          tfrt.return %c, %y : !c, !t
        }}
        func.func @main(%a: !t, %b: !t) -> (!t, !t) {{
          {}
          tfrt.return %x, %y : !t, !t
        }}"#,
        calls.replace("SIZES", &attributes)
    ))
}

const ROWS: [&str; 2] = ["[1, 2] : tensor<2xi32>", "[-10] : tensor<1xi32>"];
const TWO_CALLS: &str = r#"%x = BATCH (%a) SIZES
    %later = fb.executeop RUN "tf.Neg"(%b) {T = i32} : 1
    %y = BATCH (%later) SIZES"#;

#[test]
fn independent_calls_share_a_batch_padded_with_its_first_row() {
    let text = batched(TWO_CALLS, "max_batch_size = 8, allowed_batch_sizes = [2, 5, 8]");
    check(&text, &ROWS, &["[16, 17] : tensor<2xi32>", "[25] : tensor<1xi32>"]);
}

#[test]
fn a_call_that_needs_another_waits_for_the_next_batch() {
    let text = batched("%x = BATCH (%a) SIZES\n%y = BATCH (%x) SIZES", "max_batch_size = 8");
    check(&text, &ROWS, &["[4, 5] : tensor<2xi32>", "[13, 14] : tensor<2xi32>"]);
}

#[test]
fn a_large_call_is_split_or_refused() {
    let sizes =
        "max_batch_size = 4, allowed_batch_sizes = [1], enable_large_batch_splitting = true";
    check(&batched(TWO_CALLS, sizes), &ROWS, &["[2, 4] : tensor<2xi32>", "[20] : tensor<1xi32>"]);
    let refusal = failure(&batched(TWO_CALLS, "max_batch_size = 1"), &ROWS);
    assert!(refusal.contains("a call has 2 rows, but max_batch_size is 1"), "{refusal}");
}

#[test]
fn a_batched_function_runs_at_a_size_other_than_the_one_it_declares() {
    let text = r#"func.func private @body(%x: tensor<1xi32>) -> tensor<1xi32> {
      %y = "tf.Neg"(%x) : (tensor<1xi32>) -> tensor<1xi32>
      return %y : tensor<1xi32>
    }
    func.func @main(%a: tensor<1xi32>) -> tensor<*xi32> {
      %y = "tf.BatchFunction"(%a) {f = @body, max_batch_size = 4, allowed_batch_sizes = [4],
        operandSegmentSizes = array<i32: 1, 0>} : (tensor<1xi32>) -> tensor<*xi32>
      return %y : tensor<*xi32>
    }"#;
    check(text, &["[3] : tensor<1xi32>"], &["[-3] : tensor<1xi32>"]);
}

#[test]
fn needless_conversions_are_simplifications() {
    let mut session = session(
        r#"func.func @main() -> !t {
          %h = corert.const_dense_tensor dense<1.0> : tensor<2xf32>
          %t = fb.corert_tensorhandle_to_fallback_tensor %h {device = "cpu"} : (!h) -> (!t)
          %u = fb.copy_if_small %t : (!t) -> (!t)
          %there = fb.fallback_tensor_to_corert_tensorhandle %u {device = "cpu"} : (!t) -> (!h)
          %back = fb.corert_tensorhandle_to_fallback_tensor %there {device = "cpu"} : (!h) -> (!t)
          tfrt.return %back : !t
        }"#,
    );
    let rewrites = session.plan(PlanKind::Fused).unwrap().rewrites;
    let found: Vec<_> = rewrites.iter().map(|found| (found.kind, found.origins.len())).collect();
    assert_eq!(found, [(RewriteKind::ConvertedConstant, 2), (RewriteKind::ConversionPair, 2)]);
}
