//! HLO text, and programs for several devices. The programs and JAX's results for them come from
//! `datasets/export/hlo_fixtures.py`.

use opscope_lower::{Lowered, Options};
use opscope_runtime::PlanKind;
use serde_json::Value;

use crate::harness::{check, check_after, failure, is_close, lower, run, tensor, texts};

/// Every program that is printed in this form agrees with JAX, under both plans.
fn agrees_with_jax(form: &str) {
    let packed = flate2::read::GzDecoder::new(&include_bytes!("xla.json.gz")[..]);
    let cases: Vec<Value> =
        serde_json::from_str(&std::io::read_to_string(packed).unwrap()).unwrap();
    let (mut problems, mut count) = (Vec::new(), 0);
    for case in &cases {
        let Some(text) = case["texts"][form].as_str() else { continue };
        let by_device = Some(&case["results by device"]).filter(|all| all.is_array());
        let expected = by_device.filter(|_| form == "after passes").unwrap_or(&case["results"]);
        let expected: Vec<_> = texts(expected).into_iter().map(tensor).collect();
        for kind in [PlanKind::AsWritten, PlanKind::Fused] {
            let place = format!("{}, {kind:?}", case["name"]);
            let actual = run(text, &texts(&case["inputs"]), kind, 1);
            let Ok(actual) = actual.map_err(|error| problems.push(format!("{place}: {error}")))
            else {
                continue;
            };
            assert_eq!(actual.len(), expected.len(), "{place}");
            let wrong = actual.iter().zip(&expected).filter(|pair| !is_close(*pair));
            problems.extend(wrong.map(|(a, e)| format!("{place}: {a:?} is not {e:?}")));
        }
        count += 1;
    }
    assert!(count > 0 && problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn hlo_before_passes() {
    agrees_with_jax("before passes");
}

#[test]
fn hlo_after_passes() {
    agrees_with_jax("after passes");
}

#[test]
fn stablehlo() {
    agrees_with_jax("StableHLO");
    agrees_with_jax("generic");
}

fn entry(body: &str) -> String {
    format!("HloModule m\nENTRY e {{\n{body}\n}}")
}

const MATRIX: &str = "[[1, 2, 3], [4, 5, 6]] : tensor<2x3xi32>";

#[test]
fn a_bitcast_reads_memory_and_a_copy_does_not() {
    let text = entry(
        "x = s32[2,3]{1,0} parameter(0)
         by_columns = s32[2,3]{0,1} copy(x)
         pair = (s32[2,3]{1,0}, s32[2,3]{0,1}) tuple(x, by_columns)
         line = s32[6]{0} bitcast(pair#1)
         turned = s32[3,2]{0,1} bitcast(x)
         halves = s16[12]{0} bitcast(by_columns)
         ROOT all = (s32[2,3], s32[6], s32[3,2], s16[12]) tuple(by_columns, line, turned, halves)",
    );
    let expected = [
        MATRIX,
        "[1, 4, 2, 5, 3, 6] : tensor<6xi32>",
        "[[1, 4], [2, 5], [3, 6]] : tensor<3x2xi32>",
        "[1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6, 0] : tensor<12xi16>",
    ];
    check(&text, &[MATRIX], &expected);
    let tiled =
        entry("x = s32[2,3]{1,0:T(2,128)} parameter(0)\ny = s32[3,2]{1,0:T(2,128)} bitcast(x)");
    assert!(failure(&tiled, &[MATRIX]).contains("tiles"));
}

#[test]
fn a_boolean_takes_the_true_computation() {
    let text = "HloModule m
        no { x = s32[] parameter(0)  ROOT y = s32[] negate(x) }
        yes { ROOT x = s32[] parameter(0) }
        ENTRY e {
          p = pred[] parameter(0)
          c = (s32[], s32[]) constant((1, 2))
          a = s32[] get-tuple-element(c), index=0
          b = s32[] get-tuple-element(c), index=1
          ROOT r = s32[] conditional(p, a, b), false_computation=no, true_computation=yes
        }";
    check(text, &["true : tensor<i1>"], &["1 : tensor<i32>"]);
    check(text, &["false : tensor<i1>"], &["-2 : tensor<i32>"]);
}

#[test]
fn an_aliased_parameter_is_fed_back() {
    let text = "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }
        ENTRY e { x = s32[] parameter(0)  ROOT y = s32[] add(x, x) }";
    check_after(3, text, &["1 : tensor<i32>"], &["8 : tensor<i32>"]);
}

#[test]
fn sizes_from_operands() {
    let text = entry(
        r#"x = s32[2,3] parameter(0)
           n = s32[] parameter(1)
           one = s32[] constant(1)
           cut = s32[<=2,<=3] custom-call(x, n, one), custom_call_target="SliceToDynamic"
           ROOT row = s32[1,<=6] dynamic-reshape(cut, one, n)"#,
    );
    check(&text, &[MATRIX, "2 : tensor<i32>"], &["[[1, 4]] : tensor<1x2xi32>"]);
}

#[test]
fn the_counter_of_random_numbers_moves_on() {
    let text = entry(
        r#"counter = u64[2] rng-get-and-update-state(), delta=2
           seed = u64[] custom-call(), custom_call_target="GetRngSeed"
           ROOT both = (u64[2], u64[]) tuple(counter, seed)"#,
    );
    let [first, second] = [1, 2].map(|steps| run(&text, &[], PlanKind::Fused, steps).unwrap());
    assert!(first[0] != second[0] && first[1] == second[1]);
}

#[test]
fn a_fusion_is_one_op_with_all_of_its_work() {
    let text = "HloModule m
        inside { x = f32[4,4] parameter(0)
                 d = f32[4,4] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
                 ROOT t = f32[4,4] tanh(d) }
        ENTRY e { x = f32[4,4] parameter(0)  ROOT f = f32[4,4] fusion(x), kind=kLoop, calls=inside }";
    assert_eq!(products(text), [("hlo.fusion".into(), 64)]);
}

/// The ops that multiply and add, with how often they do.
fn products(text: &str) -> Vec<(String, u64)> {
    let Lowered { graph, failures, .. } = lower(text, &Options::default()).unwrap();
    assert_eq!(failures.first().map(|failure| failure.error.to_string()), None);
    let (costs, calls) = (graph.costs_as_written().unwrap(), graph.static_calls());
    let row = |id| {
        let origin = &graph.origins[id];
        (origin.op.to_string(), costs[id].unwrap().work.macs * calls[origin.block].unwrap())
    };
    graph.step_origins().map(row).filter(|&(_, macs)| macs > 0).collect()
}

/// As `pmap` was lowered before it became a `shard_map`. Each replica goes round `%turns` times.
const REPLICAS: &str = r#"module attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 2 : i32} {
  func.func @main(%x: tensor<3xi32>, %turns: tensor<i32>) -> (tensor<3xi32>, tensor<ui32>) {
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %end:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<3xi32> cond {
      %more = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %next = stablehlo.add %i, %one : tensor<i32>
      %sum = "stablehlo.cross-replica-sum"(%y) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<3xi32>) -> tensor<3xi32>
      %z = stablehlo.add %sum, %y : tensor<3xi32>
      stablehlo.return %next, %z : tensor<i32>, tensor<3xi32>
    }
    %number = stablehlo.replica_id : tensor<ui32>
    return %end#1, %number : tensor<3xi32>, tensor<ui32>
  }
}"#;

#[test]
fn replicas_have_a_row_each() {
    let expected = ["[[21, 30, 39], [24, 33, 42]] : tensor<2x3xi32>", "[0, 1] : tensor<2xui32>"];
    check(REPLICAS, &[MATRIX, "[2, 2] : tensor<2xi32>"], &expected);
    assert!(failure(REPLICAS, &[MATRIX, "[1, 2] : tensor<2xi32>"]).contains("different ways"));
}

#[test]
fn work_is_counted_for_every_device_and_turn() {
    let text = "HloModule m, replica_count=2
        body { t = (s32[], f32[4,4]) parameter(0)
               i = s32[] get-tuple-element(t), index=0
               x = f32[4,4] get-tuple-element(t), index=1
               one = s32[] constant(1)
               next = s32[] add(i, one)
               d = f32[4,4] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
               y = f32[4,4] collective-permute(d), source_target_pairs={{0,1},{1,0}}
               ROOT r = (s32[], f32[4,4]) tuple(next, y) }
        test { t = (s32[], f32[4,4]) parameter(0)
               i = s32[] get-tuple-element(t), index=0
               three = s32[] constant(3)
               ROOT more = pred[] compare(i, three), direction=LT }
        ENTRY e { x = f32[4,4] parameter(0)
                  zero = s32[] constant(0)
                  start = (s32[], f32[4,4]) tuple(zero, x)
                  end = (s32[], f32[4,4]) while(start), condition=test, body=body
                  ROOT y = f32[4,4] get-tuple-element(end), index=1 }";
    assert_eq!(products(text), vec![("hlo.dot".to_owned(), 3 * 64); 2]);
}

#[test]
fn work_that_every_device_repeats_is_counted_for_each() {
    let text = r#"sdy.mesh @mesh = <["i"=3]>
      func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
        %y = sdy.manual_computation(%x) in_shardings=[<@mesh, [{}, {}]>]
            out_shardings=[<@mesh, [{}, {}]>] manual_axes={"i"} (%own: tensor<4x4xf32>) {
          %square = stablehlo.dot %own, %own : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
          sdy.return %square : tensor<4x4xf32>
        } : (tensor<4x4xf32>) -> tensor<4x4xf32>
        return %y : tensor<4x4xf32>
      }"#;
    assert_eq!(products(text), vec![("stablehlo.dot".to_owned(), 64); 3]);
}

#[test]
fn a_broadcast_reaches_its_group_and_the_others_get_zeros() {
    let text = "HloModule m, replica_count=3
        ENTRY e { x = s32[] parameter(0)  ROOT y = s32[] collective-broadcast(x), replica_groups={{2,0}} }";
    check(text, &["[5, 6, 7] : tensor<3xi32>"], &["[7, 0, 7] : tensor<3xi32>"]);
}

#[test]
fn advice_on_sharding_and_futures_change_nothing() {
    let text = r#"sdy.mesh @mesh = <["i"=1]>
      func.func @main(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
        %a = sdy.reshard %x <@mesh, [{"i"}, {}]> : tensor<2x3xi32>
        %b = "sdy.propagation_barrier"(%a) : (tensor<2x3xi32>) -> tensor<2x3xi32>
        "sdy.sharding_group"(%b) {group_id = 0} : (tensor<2x3xi32>) -> ()
        %c = stablehlo.custom_call @xla.sdy.FuncResultSharding(%b) : (tensor<2x3xi32>) -> tensor<2x3xi32>
        %start = "mhlo.async_start"(%c) {called_computation = @alone} : (tensor<2x3xi32>) -> !mhlo.async_bundle<>
        %later = "mhlo.async_update"(%start) : (!mhlo.async_bundle<>) -> !mhlo.async_bundle<>
        %y = "mhlo.async_done"(%later) : (!mhlo.async_bundle<>) -> tensor<2x3xi32>
        return %y : tensor<2x3xi32>
      }
      func.func private @alone(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
        %y = "stablehlo.collective_reduce"(%x) {replica_groups = dense<[[0]]> : tensor<1x1xi64>} : (tensor<2x3xi32>) -> tensor<2x3xi32>
        return %y : tensor<2x3xi32>
      }"#;
    check(text, &[MATRIX], &[MATRIX]);
}
