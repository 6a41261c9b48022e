//! The TensorFlow ops that exist only in MLIR, or only for their effect. The results follow from the
//! dialects' definitions.

use opscope_lower::Options;
use opscope_runtime::PlanKind;

use crate::harness::{check, failure, run_with};
use crate::tfrt::printed;

const THREE: &str = "3 : tensor<i32>";

/// A function of `%x`, which may call `@double` and `@negate`.
fn program(body: &str, results: &[&str]) -> String {
    let types = vec!["!i"; results.len()].join(", ");
    format!(
        r#"!i = tensor<i32>
        !b = tensor<i1>
        !c = !tf_executor.control
        func.func @main(%x: !i) -> ({types}) {{
          {body}
          return {} : {types}
        }}
        func.func private @double(%x: !i) -> !i {{
          %y = "tf.AddV2"(%x, %x) : (!i, !i) -> !i
          return %y : !i
        }}
        func.func private @negate(%x: !i) -> !i {{
          %y = "tf.Neg"(%x) : (!i) -> !i
          return %y : !i
        }}"#,
        results.join(", ")
    )
}

#[track_caller]
fn check_numbers(text: &str, x: i32, expected: &[i32]) {
    let spelled = |number: &i32| format!("{number} : tensor<i32>");
    let expected: Vec<_> = expected.iter().map(spelled).collect();
    check(text, &[&spelled(&x)], &expected.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn calls_and_placed_regions_run_their_bodies() {
    let doubled = |x| {
        format!(
            r#"{{ %y = func.call @double({x}) : (!i) -> !i
        tf_device.return %y : !i }}"#
        )
    };
    let body = format!(
        r#"%a = "tf.LegacyCall"(%x) {{f = @double}} : (!i) -> !i
        %b = "tf.StatefulPartitionedCall"(%a) {{f = @double}} : (!i) -> !i
        %c = "tf.XlaLaunch"(%b) {{function = @negate}} : (!i) -> !i
        %d = "tf_device.launch_func"(%c) {{func = @double, device = ""}} : (!i) -> !i
        %e = "tf_device.cluster_func"(%d) {{func = @negate}} : (!i) -> !i
        %f = "tf_device.launch"() ({}) {{device = ""}} : () -> !i
        %g = "tf_device.cluster"() ({}) : () -> !i
        %h:2 = "tf_device.parallel_execute"() ({}, {}) : () -> (!i, !i)
        %r:2 = tf_device.replicate([%h#0, %h#1] as %each: !i, %x as %all: !i) {{n = 2 : i32}} {{
          %y = "tf.Sub"(%each, %all) : (!i, !i) -> !i
          tf_device.return %y : !i
        }}"#,
        doubled("%e"),
        doubled("%f"),
        doubled("%g"),
        doubled("%x"),
    );
    check_numbers(&program(&body, &["%r#0", "%r#1"]), 3, &[189, 3]);
}

#[test]
fn regions_branch_and_loop() {
    let yielded = |f| {
        format!(
            r#"{{ %y = func.call @{f}(%x) : (!i) -> !i
        "tf.Yield"(%y) : (!i) -> () }}"#
        )
    };
    let (double, negate) = (yielded("double"), yielded("negate"));
    let body = format!(
        r#"%p = "tf.ToBool"(%x) : (!i) -> !b
        %if = "tf.IfRegion"(%p) ({double}, {negate}) {{is_stateless = true}} : (!b) -> !i
        %case = "tf.CaseRegion"(%x) ({double}, {negate}) {{is_stateless = true}} : (!i) -> !i
        %named = "tf.Case"(%x, %if) {{branches = [@double, @negate], is_stateless = false}} : (!i, !i) -> !i
        %one = "tf.Const"() {{value = dense<1> : tensor<i32>}} : () -> !i
        %last = "tf.WhileRegion"(%one) ({{
        ^bb0(%n: !i):
          %more = "tf.LessEqual"(%n, %if) : (!i, !i) -> !b
          "tf.Yield"(%more) : (!b) -> ()
        }}, {{
        ^bb0(%n: !i):
          %next = func.call @double(%n) : (!i) -> !i
          "tf.Yield"(%next) : (!i) -> ()
        }}) {{is_stateless = true}} : (!i) -> !i"#
    );
    let text = program(&body, &["%if", "%case", "%named", "%last"]);
    check_numbers(&text, 3, &[6, -3, -6, 8]);
    check_numbers(&text, 0, &[0, 0, 0, 1]);
}

#[test]
fn executor_graphs_switch_and_merge() {
    let body = r#"%r:2 = tf_executor.graph {
      %p, %c0 = tf_executor.island wraps "tf.Cast"(%x) : (!i) -> !b
      %no, %yes, %c1 = tf_executor.Switch %x, %p : !i
      %one, %c2 = tf_executor.island wraps "tf.OnesLike"(%no) : (!i) -> !i
      %twice, %c3 = tf_executor.island wraps "tf.AddV2"(%yes, %yes) : (!i, !i) -> !i
      %merged, %which, %c4 = tf_executor.Merge %one, %twice : !i
      %ways:2, %c5 = tf_executor._SwitchN %merged, %x of 2 : !i
      %negated, %c6 = tf_executor.island wraps "tf.Neg"(%ways#0) : (!i) -> !i
      %squared, %c7 = tf_executor.island wraps "tf.Square"(%ways#1) : (!i) -> !i
      %last, %way, %c8 = tf_executor.Merge %negated, %squared : !i
      tf_executor.fetch %merged, %last : !i, !i
    }"#;
    let text = program(body, &["%r#0", "%r#1"]);
    check_numbers(&text, 1, &[2, 4]);
    check_numbers(&text, 0, &[1, -1]);
}

#[test]
fn an_assertion_stops_the_run() {
    let body = r#"%p = "tf.ToBool"(%x) : (!i) -> !b
        "tf.Assert"(%p, %x) : (!b, !i) -> ()"#;
    check_numbers(&program(body, &["%x"]), 3, &[3]);
    assert!(failure(&program(body, &["%x"]), &["0 : tensor<i32>"]).contains("assertion failed"));
}

#[test]
fn a_fake_parameter_has_its_shape() {
    let body = r#"%fake = "tf.FakeParam"() {dtype = f32, shape = #tf_type.shape<2x3>} : () -> tensor<2x3xf32>
        %size = "tf.Size"(%fake) : (tensor<2x3xf32>) -> !i"#;
    check_numbers(&program(body, &["%size"]), 3, &[6]);
}

#[test]
fn a_function_graph_has_arguments_and_results() {
    let text = r#"node { name: "arg0" op: "_Arg" attr { key: "T" value { type: DT_INT32 } } }
    node { name: "arg1" op: "PlaceholderV2" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "product" op: "Mul" input: "arg0" input: "arg1" }
    node { name: "result" op: "_Retval" input: "product" }"#;
    check(text, &[THREE, "-2 : tensor<i32>"], &["-6 : tensor<i32>"]);
    let body = r#"%a = "tf._Arg"() : () -> !i loc("arg1")
    %b = "tf.PlaceholderV2"() : () -> !i loc("arg2")
    %y = "tf.Sub"(%a, %b) : (!i, !i) -> !i"#;
    check(&program(body, &["%y"]), &[THREE, THREE, "5 : tensor<i32>"], &["-2 : tensor<i32>"]);
}

#[test]
fn prints_are_kept() {
    let text = r#"func.func @main() {
      %text = "tf.Const"() {value = dense<"ready"> : tensor<!tf_type.string>} : () -> tensor<!tf_type.string>
      %same = "tf.Print"(%text, %text) {message = "is "} : (tensor<!tf_type.string>, tensor<!tf_type.string>) -> tensor<!tf_type.string>
      "tf.PrintV2"(%same) : (tensor<!tf_type.string>) -> ()
      return
    }"#;
    assert_eq!(printed(text), ["is ready", "ready"]);
}

#[test]
fn a_table_is_filled_from_a_file() {
    for (table, fill) in [
        ("HashTable", "InitializeTableFromTextFile"),
        ("HashTableV2", "InitializeTableFromTextFileV2"),
    ] {
        let text = format!(
            r#"!s = tensor<!tf_type.string>
            !r = tensor<!tf_type.resource>
            func.func @main(%word: !s, %default: tensor<i64>) -> tensor<i64> {{
              %table = "tf.{table}"() {{key_dtype = !tf_type.string, value_dtype = i64}} : () -> !r
              %name = "tf.Const"() {{value = dense<"words.txt"> : tensor<!tf_type.string>}} : () -> !s
              "tf.{fill}"(%table, %name) {{key_index = -2, value_index = -1}} : (!r, !s) -> ()
              %line = "tf.LookupTableFindV2"(%table, %word, %default) : (!r, !s, tensor<i64>) -> tensor<i64>
              return %line : tensor<i64>
            }}"#
        );
        let options = Options {
            folder: concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data").into(),
            ..Options::default()
        };
        let inputs = [r#""third" : tensor<!tf_type.string>"#, "-1 : tensor<i64>"];
        let found = run_with(&text, &inputs, options, PlanKind::AsWritten, 1).unwrap();
        assert_eq!(found[0].to_i64s(), [2]);
    }
}

#[test]
fn a_call_of_a_module_runs_its_entry() {
    let body =
        r#"%y = "tf.XlaCallModule"(%x) {module = "", _entry_function = @double} : (!i) -> !i"#;
    check_numbers(&program(body, &["%y"]), 3, &[6]);
}
