//! StableHLO's assertions, control flow, shapes and refusals, and the helper for tests of one op.
//!
//! Expected values in the `hlo` modules come from XLA, SciPy or the specification.

use opscope_runtime::ops::{Direction, Op};
use opscope_runtime::{Error, Graph, PlanKind};

use crate::harness::{self, failure, lower, run};

/// A function that applies `op` to its arguments `%a`, `%b`, ... The op's signature is added.
fn function(op: &str, inputs: &[&str], results: &[&str]) -> String {
    let type_of = |text: &&str| text.rsplit(" : ").next().unwrap().to_owned();
    let inputs: Vec<_> = inputs.iter().map(type_of).collect();
    let arguments: Vec<_> =
        ('a'..).zip(&inputs).map(|(name, ty)| format!("%{name}: {ty}")).collect();
    let values: Vec<_> = (0..results.len()).map(|index| format!("%r#{index}")).collect();
    let results = results.iter().map(type_of).collect::<Vec<_>>().join(", ");
    format!(
        "func.func @main({}) -> ({results}) {{\n%r:{} = {op} : ({}) -> ({results})\nreturn {} : {results}\n}}",
        arguments.join(", "),
        values.len(),
        inputs.join(", "),
        values.join(", "),
    )
}

#[track_caller]
pub fn check(op: &str, inputs: &[&str], expected: &[&str]) {
    harness::check(&function(op, inputs, expected), inputs, expected);
}

#[test]
fn a_check_fails_just_past_its_limit_and_shows_the_element() {
    let cases = [
        ("check.expect_eq %a, %b : tensor<2xf32>", "1.0", "0x3F800001"),
        (
            "check.expect_close %a, %b, max_ulp_difference = 2 : tensor<2xf32>",
            "0x3F7FFFFE",
            "0x3F7FFFFD",
        ),
        ("check.expect_almost_eq %a, %b, tolerance = 0.5 : tensor<2xf32>", "1.5", "1.6"),
        (
            "stablehlo.custom_call @check.expect_close(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> ()",
            "0x3F800003",
            "0x3F800004",
        ),
        (
            "check.expect_almost_eq_const %a, dense<[2.0, 1.0]> : tensor<2xf32>",
            "1.00009",
            "0x7FC00000",
        ),
    ];
    for (assertion, near, far) in cases {
        let text = format!(
            "func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {{\n{assertion}\nreturn\n}}"
        );
        let outcome = |value| {
            let actual = format!("[2.0, {value}] : tensor<2xf32>");
            run(&text, &[&actual, "[2.0, 1.0] : tensor<2xf32>"], PlanKind::Fused, 1)
        };
        assert!(outcome(near).is_ok(), "{assertion}");
        let shows_element = |message: &str| message.contains("element [1] is");
        assert!(
            matches!(outcome(far), Err(Error::CheckFailed(why)) if shows_element(&why)),
            "{assertion}"
        );
    }
}

#[test]
fn asynchronous_work_is_done_at_once() {
    let text = r#"func.func @main(%a: tensor<2xi32>) -> tensor<1xi32> {
      %0 = "stablehlo.async_start"(%a) ({
        ^bb0(%b: tensor<2xi32>):
        %1 = stablehlo.slice %b [1:2] : (tensor<2xi32>) -> tensor<1xi32>
        stablehlo.return %1 : tensor<1xi32>
      }) : (tensor<2xi32>) -> !stablehlo.future<tensor<1xi32>>
      %2 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<1xi32>>) -> tensor<1xi32>
      return %2 : tensor<1xi32>
    }"#;
    let capturing = text.replace("^bb0(%b: tensor<2xi32>):", "").replace("%b", "%a");
    for text in [text, &capturing] {
        harness::check(text, &["[3, 4] : tensor<2xi32>"], &["[4] : tensor<1xi32>"]);
    }
}

#[test]
fn a_python_callback_is_left_out_unless_it_gives_data() {
    let (call, one) = ("stablehlo.custom_call @xla_ffi_python_cpu_callback(%a)", "1 : tensor<i8>");
    let text = format!(
        "func.func @main(%a: tensor<i8>) {{ %t = {call} : (tensor<i8>) -> !stablehlo.token return }}"
    );
    let lowered = lower(&text, &Default::default()).unwrap();
    assert!(lowered.failures.is_empty() && lowered.notices[0].contains("jax.debug.print"));
    assert!(failure(&function(call, &[one], &[one]), &[one]).contains("callback into Python"));
}

#[test]
fn quantized_ops_round_to_even_and_saturate() {
    let text = "!q = tensor<3x!quant.uniform<i8<-100:100>:f32:0, {0.5:1, 0.5:0, 0.1:-3}>>
    func.func @main(%a: tensor<3xf32>) -> (tensor<3xi8>, tensor<3xf32>) {
        %q = stablehlo.uniform_quantize %a : (tensor<3xf32>) -> !q
        %stored = stablehlo.bitcast_convert %q : (!q) -> tensor<3xi8>
        %sum = stablehlo.add %q, %q : !q
        %real = stablehlo.uniform_dequantize %sum : (!q) -> tensor<3xf32>
        return %stored, %real : tensor<3xi8>, tensor<3xf32>
    }";
    let expected = ["[2, -2, 100] : tensor<3xi8>", "[1.0, -2.0, 10.3] : tensor<3xf32>"];
    harness::check(text, &["[0.75, -1.25, 50.0] : tensor<3xf32>"], &expected);
}

#[test]
fn loops_carry_tuples_and_a_case_out_of_range_takes_the_last_branch() {
    let text = r#"!pair = tuple<tensor<i32>, tensor<i32>>
    func.func @main(%a: tensor<i32>) -> tensor<i32> {
        %start = stablehlo.tuple %a, %a : !pair
        %end = stablehlo.while(%p = %start) : !pair cond {
            %i = stablehlo.get_tuple_element %p[0] : (!pair) -> tensor<i32>
            %two = stablehlo.constant dense<2> : tensor<i32>
            %go = stablehlo.compare LT, %i, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %go : tensor<i1>
        } do {
            %i = stablehlo.get_tuple_element %p[0] : (!pair) -> tensor<i32>
            %x = stablehlo.get_tuple_element %p[1] : (!pair) -> tensor<i32>
            %y = "stablehlo.case"(%i) ({ stablehlo.return %x : tensor<i32> }, {
                %twice = stablehlo.add %x, %x : tensor<i32>
                stablehlo.return %twice : tensor<i32>
            }) : (tensor<i32>) -> tensor<i32>
            %j = stablehlo.subtract %i, %a : tensor<i32>
            %next = stablehlo.tuple %j, %y : !pair
            stablehlo.return %next : !pair
        }
        %result = stablehlo.get_tuple_element %end[1] : (!pair) -> tensor<i32>
        return %result : tensor<i32>
    }"#;
    harness::check(text, &["-1 : tensor<i32>"], &["-4 : tensor<i32>"]);
}

#[test]
fn a_tuple_argument_is_one_input_for_each_member() {
    let text =
        "func.func @main(%a: tuple<tensor<f32>, tuple<!stablehlo.token, tensor<2xi8>>>) { return }";
    let graph = lower(text, &Default::default()).unwrap().graph;
    let names: Vec<_> = graph.inputs.values().map(|input| &*input.name).collect();
    assert_eq!(names, ["arg0.0", "arg0.1.1"]);
}

#[test]
fn a_scan_runs_its_body_from_either_end() {
    check(
        "chlo.scan(%a) inits(%b) dimension = 0 attributes {is_reverse = true} {
        ^bb0(%x: tensor<i32>, %carry: tensor<i32>):
            %next = stablehlo.subtract %x, %carry : tensor<i32>
            stablehlo.return %carry, %next : tensor<i32>, tensor<i32>
        }",
        &["[1, 20, 300] : tensor<3xi32>", "5 : tensor<i32>"],
        &["[-275, 295, 5] : tensor<3xi32>", "276 : tensor<i32>"],
    );
}

#[test]
fn symbolic_sizes_are_bound_and_held_to_their_constraints() {
    let text = r#"func.func @main(%a: tensor<?xf32>) -> tensor<?x2xf32> {
        %n = stablehlo.get_dimension_size %a, dim = 0 : (tensor<?xf32>) -> tensor<i32>
        %two = stablehlo.constant dense<2> : tensor<i32>
        %ok = stablehlo.compare GE, %n, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.custom_call @shape_assertion(%ok, %n) {error_message = "n is {0}"}
            : (tensor<i1>, tensor<i32>) -> ()
        %own = shape.shape_of %a : tensor<?xf32> -> tensor<1xindex>
        %zero = arith.constant 0 : index
        %rows = tensor.extract %own[%zero] : tensor<1xindex>
        %columns = arith.constant 2 : index
        %shape = tensor.from_elements %rows, %columns : tensor<2xindex>
        %r = stablehlo.dynamic_broadcast_in_dim %a, %shape, dims = [0]
            : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x2xf32>
        return %r : tensor<?x2xf32>
    }"#;
    harness::check(
        text,
        &["[1.0, 2.0] : tensor<2xf32>"],
        &["[[1.0, 1.0], [2.0, 2.0]] : tensor<2x2xf32>"],
    );
    assert!(failure(text, &["[1.0] : tensor<1xf32>"]).ends_with("n is 1"));
}

#[test]
fn a_size_that_depends_on_data_reaches_a_reduction() {
    let text = "func.func @main(%a: tensor<3xf32>, %n: tensor<i32>) -> tensor<f32> {
        %head = stablehlo.set_dimension_size %a, %n, dim = 0
            : (tensor<3xf32>, tensor<i32>) -> tensor<?xf32>
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %sum = stablehlo.reduce(%head init: %zero) applies stablehlo.add across dimensions = [0]
            : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
        return %sum : tensor<f32>
    }";
    harness::check(
        text,
        &["[1.0, 2.0, 4.0] : tensor<3xf32>", "2 : tensor<i32>"],
        &["3.0 : tensor<f32>"],
    );
}

#[test]
fn uniform_integers_fill_their_range_and_no_more() {
    let inputs = ["-2 : tensor<i32>", "1 : tensor<i32>", "[64] : tensor<1xi64>"];
    let text =
        function("stablehlo.rng %a, %b, %c, distribution = UNIFORM", &inputs, &["tensor<64xi32>"]);
    let mut drawn = run(&text, &inputs, PlanKind::Fused, 1).unwrap()[0].to_i64s();
    drawn.sort_unstable();
    drawn.dedup();
    assert_eq!(drawn, [-2, -1, 0]);
}

/// The ops that kernels compute for one source op.
fn core_ops(op: &str, inputs: &[&str], result: &str) -> Vec<Op> {
    let graph = lower(&function(op, inputs, &[result]), &Default::default()).unwrap().graph;
    let ops = graph.walk(Graph::MAIN).map(|node| graph[node].op.clone());
    ops.filter(|op| !matches!(op, Op::Input(_) | Op::View(_) | Op::Constant(_))).collect()
}

#[test]
fn gradients_of_convolutions_take_their_own_kernels() {
    let transposed = core_ops(
        "stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, o, i]->[b, 0, f],
            window = {pad = [[2, 1]], lhs_dilate = [2]}",
        &["tensor<1x4x8xf32>", "tensor<3x2x8xf32>"],
        "tensor<1x8x2xf32>",
    );
    assert!(
        matches!(&transposed[..], [Op::Reverse(_), Op::Convolution(c)] if c.direction == Direction::InputGradient)
    );
    let swapped = core_ops(
        "stablehlo.convolution(%a, %b) dim_numbers = [f, 0, b]x[i, 0, o]->[0, b, f],
            window = {pad = [[0, 1]], rhs_dilate = [2]}",
        &["tensor<1x8x2xf32>", "tensor<1x4x8xf32>"],
        "tensor<3x2x8xf32>",
    );
    assert!(
        matches!(&swapped[..], [Op::Convolution(c)] if c.direction == Direction::FilterGradient)
    );
}

#[test]
fn malformed_ops_are_refused_with_their_cause() {
    let matrix = "1.0 : tensor<2x3xf32>";
    let cases = [
        ("stablehlo.dot_general %a, %b, contracting_dims = [2] x [0]", "not a permutation"),
        ("stablehlo.concatenate %a, %b, dim = 2", "has no axis 2"),
        (r#""stablehlo.abs"(%a, %b)"#, "takes 1 operand(s), not 2"),
        (r#""stablehlo.sort"(%a, %b)"#, "region 0 is missing"),
        ("stablehlo.dynamic_update_slice %a, %b", "one scalar index for each axis"),
        ("stablehlo.custom_call @mine(%a, %b)", r#"the custom call "mine" is not supported"#),
        (
            r#""stablehlo.all_gather"(%a, %b) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}"#,
            "states 1 device(s)",
        ),
    ];
    for (op, cause) in cases {
        let message = failure(&function(op, &[matrix; 2], &[matrix]), &[matrix; 2]);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_donor_without_a_stated_result_is_fed_back_too() {
    let text = "func.func @main(%a: tensor<i32>, %sum: tensor<2xi32> {jax.buffer_donor = true})
        -> (tensor<i32>, tensor<2xi32>) {
      %next = stablehlo.add %sum, %sum : tensor<2xi32>
      return %a, %next : tensor<i32>, tensor<2xi32>
    }";
    let inputs = ["7 : tensor<i32>", "[1, 2] : tensor<2xi32>"];
    crate::harness::check_after(3, text, &inputs, &[inputs[0], "[8, 16] : tensor<2xi32>"]);
}
