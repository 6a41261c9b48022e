//! What is counted and run when ops are left out, and the bounds on a graph's size.

use std::sync::Arc;

use opscope_ir::Tensor;
use opscope_lower::{Lowered, Options};
use opscope_runtime::{Environment, Error, PlanKind, Session};

use crate::harness::{failure, lower};

const PRODUCT: u64 = 4 * 4 * 4;

fn program(body: &str) -> String {
    let unary = "(!m) -> !m";
    format!("!m = tensor<4x4xf32>\n!any = tensor<*xf32>\n{body}")
        .replace("BINARY", "(!m, !m) -> !m")
        .replace("UNARY", unary)
}

/// The MACs that are counted, and the ops that are left out.
fn counted(Lowered { graph, copies, .. }: &Lowered) -> (u64, Vec<&str>) {
    let (costs, calls) = (graph.costs_as_written().unwrap(), graph.static_calls());
    let macs = |id| Some(costs[id]?.work.macs * calls[graph.origins[id].block]? * copies[id]);
    let skipped = graph.origins.values().filter(|origin| origin.skipped.is_some());
    (graph.step_origins().filter_map(macs).sum(), skipped.map(|origin| &*origin.op).collect())
}

/// Both plans run, and have the products among their steps.
fn assert_runs(Lowered { graph, .. }: &Lowered, products: u64) {
    let values = graph.inputs.values().map(|input| Tensor::splat(input.ty.clone(), 1));
    let mut session = Session::new(graph, values.collect(), Environment::serial(1 << 30)).unwrap();
    for kind in [PlanKind::AsWritten, PlanKind::Fused] {
        let plan = session.plan(kind).unwrap();
        session.run(&plan, |_| ()).unwrap();
        let macs: u64 = plan.graph.costs().values().flatten().map(|cost| cost.work.macs).sum();
        assert_eq!(macs, products * PRODUCT, "{kind:?}");
    }
}

#[test]
fn what_feeds_an_unsupported_op_is_counted_and_run() {
    let text = program(
        r#"func.func @main(%x: !m) -> (!any, !m) {
          %0 = "tf.MatMul"(%x, %x) : BINARY
          %1 = "acme.decode"(%0) : (!m) -> !any
          %2 = "tf.MatMul"(%x, %0) : BINARY
          %3 = "tf.AddV2"(%1, %2) : (!any, !m) -> !any
          return %3, %x : !any, !m
        }"#,
    );
    let lowered = lower(&text, &Options::default()).unwrap();
    assert_eq!(counted(&lowered), (2 * PRODUCT, vec!["acme.decode", "tf.AddV2"]));
    assert_eq!((lowered.failures.len(), &*lowered.graph.result_names[0].key), (1, "out1"));
    assert_runs(&lowered, 2);
}

#[test]
fn an_input_of_unknown_shape_blanks_only_what_depends_on_it() {
    let text = program(
        r#"func.func @main(%x: !m, %y: !any) -> !any {
          %0 = "tf.MatMul"(%x, %x) : BINARY
          %1 = "tf.AddV2"(%0, %y) : (!m, !any) -> !any
          return %1 : !any
        }"#,
    );
    assert_eq!(counted(&lower(&text, &Options::default()).unwrap()), (PRODUCT, vec!["tf.AddV2"]));
}

/// Three trips of a product, beside a value that a vendor's op changes.
const LOOP: &str = r#"func.func @main(%x: !m) -> !any {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %first = "tf.MatMul"(%x, %x) : BINARY
  %0:2 = "tf.WhileRegion"(%zero, %first) ({
  ^bb0(%i: tensor<i32>, %h: !any):
    %more = "tf.Less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %h: !any):
    %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %y = "tf.MatMul"(%x, %first) : BINARY
    %z = "acme.step"(%h, %y) : (!any, !m) -> !any
    "tf.Yield"(%next, %z) : (tensor<i32>, !any) -> ()
  }) : (tensor<i32>, !m) -> (tensor<i32>, !any)
  return %0#1 : !any
}"#;

#[test]
fn a_loop_keeps_the_work_that_is_known() {
    let lowered = lower(&program(LOOP), &Options::default()).unwrap();
    assert_eq!((counted(&lowered), lowered.failures.len()), ((4 * PRODUCT, vec!["acme.step"]), 1));
    assert_runs(&lowered, 2);
}

#[test]
fn a_loop_with_an_unknown_condition_is_left_out_and_named() {
    let less = r#""tf.Less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>"#;
    let text = LOOP.replace(less, r#""acme.more"(%h) : (!any) -> tensor<*xi1>"#);
    let text = text.replace("(%more) : (tensor<i1>)", "(%more) : (tensor<*xi1>)");
    let lowered = lower(&program(&text), &Options::default()).unwrap();
    let (macs, left_out) = counted(&lowered);
    assert!(macs == PRODUCT && left_out.contains(&"tf.MatMul"), "{macs} {left_out:?}");
    assert_runs(&lowered, 1);
}

/// Each function calls the next twice, and the last has one product.
fn doubling(levels: u32) -> String {
    let level = |n| {
        let next = format!("func.call @f{}", n + 1);
        format!(
            "func.func private @f{n}(%x: !m) -> !m {{
               %y = {next}(%x) : UNARY
               %z = {next}(%y) : UNARY
               return %z : !m }}\n"
        )
    };
    program(&format!(
        r#"func.func @main(%x: !m) -> !m {{ %y = func.call @f0(%x) : UNARY return %y : !m }}
        {}func.func private @f{levels}(%x: !m) -> !m {{ %y = "tf.MatMul"(%x, %x) : BINARY return %y : !m }}"#,
        String::from_iter((0..levels).map(level))
    ))
}

#[test]
fn a_function_is_counted_once_and_multiplied() {
    let lowered = lower(&doubling(40), &Options { only_counts: true, ..<_>::default() }).unwrap();
    assert_eq!(counted(&lowered).0, PRODUCT << 40);
}

#[test]
fn a_lowering_honours_the_memory_limit_and_the_stop() {
    let limited = Options { max_memory: Some(1 << 20), ..Options::default() };
    assert!(matches!(lower(&doubling(40), &limited), Err(Error::OutOfMemory { .. })));
    let stopped = Options { stop: Arc::new(true.into()), ..Options::default() };
    assert!(matches!(lower(&doubling(40), &stopped), Err(Error::Interrupted)));
}

#[test]
fn an_op_with_a_huge_number_of_results_is_refused() {
    for count in [100_000, 2_000_000_000] {
        let text = format!(
            "node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }}
               attr {{ key: 'shape' value {{ shape {{ dim {{ size: {count} }} }} }} }} }}
             node {{ name: 'y' op: 'Unpack' input: 'x' attr {{ key: 'num' value {{ i: {count} }} }} }}"
        );
        let message = failure(&text, &[]);
        assert!(message.contains("limit"), "{message}");
    }
}
