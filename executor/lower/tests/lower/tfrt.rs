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

pub fn printed(text: &str) -> Vec<String> {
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

#[test]
fn scalars_compute_and_print() {
    let text = r#"func.func @main() {
      %c = tfrt.new.chain
      %a = tfrt.constant.i64 17
      %b = tfrt.constant.i64 5
      %quotient, %rest = tfrt.div.i64 %a, %b
      %product = tfrt.mul.i64 %quotient, %b
      %sum = tfrt.add.i64 %product, %rest
      %gap = tfrt.minus.i64 %b, %sum
      %same = tfrt.equal.i64 %sum, %a
      %below = tfrt.lessequal.i64 %a, %b
      %n = tfrt.constant.i32 4
      %zero = tfrt.minus.i32 %n, %n
      %differs = tfrt.equal.i32 %zero, %n
      %x = tfrt.constant.f32 0.25
      %y = tfrt.constant.f64 1.5
      %xx = tfrt.add.f32 %x, %x
      %yy = tfrt.add.f64 %y, %y
      %text = "tfrt_test.get_string"() {value = "done"} : () -> !tfrt.string
      %c1 = tfrt.print.i64 %gap, %c
      %c2 = tfrt.print.i1 %same, %c1
      %c3 = tfrt.print.i1 %below, %c2
      %c4 = tfrt.print.i32 %zero, %c3
      %c5 = tfrt.print.f32 %xx, %c4
      %c6 = tfrt.print.f64 %yy, %c5
      %c7 = "tfrt_test.print_bool"(%c6, %differs) : (!c, i1) -> !c
      %c8 = "tfrt_test.print_string"(%text, %c7) : (!tfrt.string, !c) -> !c
      %all = tfrt.merge.chains %c, %c8 : !c, !c
      tfrt.return
    }"#;
    let numbers =
        ["int64 = -12", "int1 = 1", "int1 = 0", "int32 = 0", "f32 = 0.500000", "f64 = 3.000000"];
    assert_eq!(printed(text), [&numbers[..], &["false", "string = done"]].concat());
}

#[test]
fn regions_and_functions_run_as_often_as_they_are_told() {
    let text = r#"func.func @main(%n: i32) -> (i32, i32, i32) {
      %one = tfrt.constant.i32 1
      %power = tfrt.repeat.i32 %n, %one : i32 {
        %next = tfrt.call @double(%one) : (i32) -> i32
        tfrt.return %next : i32
      }
      %is_one = tfrt.equal.i32 %power, %one
      %chosen = tfrt.if %is_one, %power : (i32) -> (i32) {
        tfrt.return %power : i32
      } else {
        %more = tfrt_test.do.async %power : (i32) -> (i32) {
          %twice = tfrt.call @double(%power) : (i32) -> i32
          tfrt.return %twice : i32
        }
        tfrt.return %more : i32
      }
      %called = tfrt.cond %is_one @double @zero(%chosen) : (i32) -> (i32)
      %c = "tfrt_test.usleep"(%n) : (i32) -> !c
      %d = "tfrt_test.blocking.usleep"(%n) : (i32) -> !c
      tfrt.return %power, %chosen, %called : i32, i32, i32
    }
    func.func private @double(%x: i32) -> i32 {
      %y = tfrt.add.i32 %x, %x
      tfrt.return %y : i32
    }
    func.func private @zero(%x: i32) -> i32 {
      %y = tfrt.minus.i32 %x, %x
      tfrt.return %y : i32
    }"#;
    for (n, expected) in [(3, [8, 16, 0]), (0, [1, 1, 2])] {
        let expected = expected.map(|number| format!("{number} : tensor<i32>"));
        check(
            &program(text),
            &[&format!("{n} : tensor<i32>")],
            &expected.each_ref().map(String::as_str),
        );
    }
    let benchmark = r#"func.func @main() {
      %n = tfrt.constant.i32 4
      %c = tfrt_test.benchmark "once"(%n : i32) duration_secs = 1, max_count = 100 {
        %start = tfrt.new.chain
        %printed = tfrt.print.i32 %n, %start
        tfrt.return %printed : !c
      }
      tfrt.return
    }"#;
    assert_eq!(printed(benchmark), ["int32 = 4"]);
}

#[test]
fn handles_are_made_in_every_type() {
    for (name, values, shown) in [
        ("i1", "true, false", "bool, shape = [2], values = [1, 0]"),
        ("i8", "-1 : i8, 2 : i8", "i8, shape = [2], values = [-1, 2]"),
        ("i32", "-1 : i32, 2 : i32", "i32, shape = [2], values = [-1, 2]"),
        ("i64", "7", "i64, shape = [2], values = [7, 7]"),
        ("ui8", "200 : ui8, 2 : ui8", "u8, shape = [2], values = [200, 2]"),
        ("ui64", "1 : ui64, 2 : ui64", "u64, shape = [2], values = [1, 2]"),
        ("bf16", "0.5 : bf16", "bf16, shape = [2], values = [5.000000e-01, 5.000000e-01]"),
        ("f32", "0.5 : f32, 2.0 : f32", "f32, shape = [2], values = [5.000000e-01, 2.000000e+00]"),
        ("f64", "0.5, 2.0", "f64, shape = [2], values = [5.000000e-01, 2.000000e+00]"),
    ] {
        let text = format!(
            r#"func.func @main(%c: !c) -> !c {{
              %h = corert.create_dense_tensor.{name} {{shape = [2], value = [{values}]}}
              %d = "corert.print_tensorhandle"(%h, %c) : (!h, !c) -> !c
              tfrt.return %d : !c
            }}"#
        );
        assert_eq!(printed(&text), [format!("DenseHostTensor dtype = {shown}")]);
    }
}

#[test]
fn op_handlers_and_transfers_leave_handles_alone() {
    let text = r#"!o = !corert.ophandler
    func.func @main(%c: !c) -> (!c, !h, !h, i32, !h) {
      %null = "corert.create_null_op_handler"() : () -> !o
      %kernel = "corert.create_kernel_fallback_op_handler"() : () -> !o
      %runtime = "corert.create_runtime_fallback_op_handler"() {tf_device_name = ""} : () -> !o
      %made = "corert.create_cpu_op_handler"(%null) : (!o) -> !o
      %second = "corert.create_cpu_op_handler_with_ordinal"(%kernel) {ordinal = 1 : i32} : (!o) -> !o
      %c0 = "corert.add_kernel_fallback_implicit_conversions"(%made) : (!o) -> !c
      %c1 = corert.register_op_handler %made "cpu"
      %cpu = corert.get_op_handler %c1 "cpu"
      %three = corert.const_dense_tensor dense<3> : tensor<i32>
      %device = tfrt.get_device %c1 {device_name = "CPU:0"}
      %kind = corert.get_dst_tensor_type %three, %device
      %static = "tfrt_test.get_static_tensor_type"() {tensor_type = "DenseHost"} : () -> !tfrt.tensor_type
      %moved = corert.transfer %three, %device, %kind
      %x = corert.transfer_inferred_tensortype %moved, %device
      %chosen:2 = corert.cond %x @double @more(%c1, %x) : (!h) -> (!h)
      %last:2 = corert.while @more @double(%chosen#0, %chosen#1) : (!h) -> (!h)
      %number = corert.tensorhandle_to_int32 %last#1
      %words = corert.const_string_tensor {shape = [2], value = ["a", "bc"]}
      tfrt.return %last#0, %chosen#1, %last#1, %number, %words : !c, !h, !h, i32, !h
    }
    func.func private @double(%c: !c, %x: !h) -> (!c, !h) {
      %cpu = corert.get_op_handler %c "cpu"
      %d, %y = corert.executeop.seq(%cpu, %c) "tf.AddV2"(%x, %x) : 1
      tfrt.return %d, %y : !c, !h
    }
    func.func private @more(%c: !c, %x: !h) -> (!c, !h) {
      %cpu = corert.get_op_handler %c "cpu"
      %limit = corert.const_dense_tensor dense<20> : tensor<i32>
      %y = corert.executeop(%cpu) "tf.Less"(%x, %limit) : 1
      tfrt.return %c, %y : !c, !h
    }"#;
    let words = r#"["a", "bc"] : tensor<2x!tf_type.string>"#;
    check(&program(text), &[], &["6 : tensor<i32>", "24 : tensor<i32>", "24 : tensor<i32>", words]);
}

#[test]
fn fallback_ops_take_allocators_and_every_kind_of_constant() {
    // The message is a scalar of `DT_INT32` whose `int_val` is 5.
    let text = r#"!a = !tfrt_fallback.tf_allocator
    func.func @main(%c: !c) -> (!c, !t, i1, !t) {
      %made = fb.createop(%c) key(0) device("/CPU:0") "tf.Neg"() {T = i32} num_args(1)
      %allocator = "fb.get_test_allocator"() : () -> !a
      %five = fb.const_tensor_proto "\08\03\12\00\3A\01\05"
      %x = fb.executeop.allocator(%allocator) RUN "tf.Neg"(%five) {T = i32} : 1
      %d, %y = fb.executeop.seq.allocator(%made, %allocator) RUN "tf.Mul"(%x, %five) {T = i32} : 1
      %holds = fb.predicate %y
      %word = fb.const_string_tensor {shape = [1], value = ["a"]}
      tfrt.return %d, %y, %holds, %word : !c, !t, i1, !t
    }"#;
    let word = r#"["a"] : tensor<1x!tf_type.string>"#;
    check(&program(text), &[], &["-25 : tensor<i32>", "true : tensor<i1>", word]);
}
