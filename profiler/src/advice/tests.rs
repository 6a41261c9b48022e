//! Which ideas a model gives. Every op is given one millisecond, so no test depends on a clock.

use std::cell::RefCell;

use opscope_reports::{AdviceKind, Run};
use opscope_runtime::PlanKind;

use super::trial::Trial;
use super::{Case, Idea};
use crate::measure::{PlanVariant, Variant, sample};
use crate::profile::OpTable;
use crate::workload::Workload;
use crate::{Model, Settings};

/// The ideas that have a trial or an estimate. Each trial is run once, and `results` gets what the
/// model gives without and with it.
fn ideas(text: &str, results: impl Fn([Vec<f32>; 2])) -> Vec<(AdviceKind, String)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let (model, settings) =
        (Model::open(&file).unwrap(), Settings { threads: Some(1), ..Settings::default() });
    let workload = RefCell::new(Workload::new(&model, &settings).unwrap());
    let mut plans = [PlanKind::AsWritten, PlanKind::Fused]
        .map(|kind| PlanVariant::new(&workload, kind).unwrap());
    let (graph, mut run) = (workload.borrow().graph.clone(), Run::default());
    plans.iter_mut().for_each(|plan| _ = plan.run_instrumented().unwrap());
    let table = OpTable::new(&graph, Some(&plans[0]), &plans[0].plan.graph.costs());
    run.ops = table.ops.clone();
    for plan in &mut plans {
        let mut steps = table.stored(plan.name(), plan.steps().unwrap());
        steps.iter_mut().for_each(|step| step.times_ms = vec![1.0]);
        let timed = [false, true].map(|with| sample(plan.name(), 0, with, steps.len() as f64));
        run.samples.extend(timed.map(|sample| opscope_reports::Sample { kept: true, ..sample }));
        run.steps.extend(steps);
    }
    run.estimate().unwrap();
    run.summary.model.dialect = "stablehlo".into();
    run.summary.notes.clone_from(&workload.borrow().notes);
    let case = Case {
        settings: &settings,
        graph: &graph,
        fused: &plans[1].plan,
        table: &table,
        run: &run,
    };
    let found: Vec<Idea> = case
        .ideas()
        .into_iter()
        .filter(|idea| idea.trial.is_some() || idea.estimate.is_some())
        .collect();
    for trial in found.iter().filter_map(|idea| idea.trial.as_ref()) {
        let Trial::Graph(change) = trial else { continue };
        let variants: [&mut dyn Variant; 2] =
            [&mut plans[1], &mut PlanVariant::changed(&workload, change).unwrap()];
        results(variants.map(|variant| {
            variant.run().unwrap();
            variant.results().unwrap()[0].scalars().map(|value| value.to_f64() as f32).collect()
        }));
    }
    found.into_iter().map(|idea| (idea.kind, idea.text)).collect()
}

fn same([before, after]: [Vec<f32>; 2]) {
    assert!(
        before.iter().zip(&after).all(|(a, b)| (a - b).abs() <= 1e-5 * a.abs().max(1.0)),
        "{before:?} {after:?}"
    );
}

#[track_caller]
fn assert_says(found: &[(AdviceKind, String)], kind: AdviceKind, words: &[&str]) {
    let fits =
        |(own, text): &(_, String)| *own == kind && words.iter().all(|word| text.contains(word));
    assert!(found.iter().any(fits), "{found:?}");
}

#[test]
fn a_cache_that_is_not_donated() {
    let step = |attribute| {
        format!(
            r#"func.func @main(%c: tensor<64x4xf32> {attribute} loc("cache['k']"), %k: tensor<1x4xf32>, %i: tensor<i32>) -> tensor<64x4xf32> {{
              %0 = stablehlo.dynamic_update_slice %c, %k, %i, %i : (tensor<64x4xf32>, tensor<1x4xf32>, tensor<i32>, tensor<i32>) -> tensor<64x4xf32> loc("net.py":7:1)
              return %0 : tensor<64x4xf32>
            }}"#
        )
    };
    assert_says(
        &ideas(&step(""), same),
        AdviceKind::Copy,
        &["1.02 kB", "net.py:7", r#"donate_argnames=["cache"]"#],
    );
    assert_eq!(ideas(&step("{tf.aliasing_output = 0 : i32}"), same), []);
}

#[test]
fn keys_that_are_repeated_for_each_head() {
    let text = r#"func.func @main(%k: tensor<32x2x8xf32>, %q: tensor<4x8xf32>) -> tensor<4x32xf32> {
      %0 = stablehlo.broadcast_in_dim %k, dims = [0, 1, 3] : (tensor<32x2x8xf32>) -> tensor<32x2x2x8xf32> loc("net.py":25:1)
      %1 = stablehlo.reshape %0 : (tensor<32x2x2x8xf32>) -> tensor<32x4x8xf32> loc("net.py":25:1)
      %2 = stablehlo.dot_general %q, %1, batching_dims = [0] x [1], contracting_dims = [1] x [2] : (tensor<4x8xf32>, tensor<32x4x8xf32>) -> tensor<4x32xf32> loc("net.py":27:1)
      return %2 : tensor<4x32xf32>
    }"#;
    assert_says(&ideas(text, same), AdviceKind::Copy, &["4.10 kB of repeated", "net.py:25"]);
}

#[test]
fn keys_that_only_the_fused_attention_does_not_repeat() {
    let text = r#"func.func @main(%k: tensor<2x32x8xf32>, %v: tensor<2x32x8xf32>, %q: tensor<4x1x8xf32>) -> tensor<4x1x8xf32> {
      %k2 = stablehlo.broadcast_in_dim %k, dims = [0, 2, 3] : (tensor<2x32x8xf32>) -> tensor<2x2x32x8xf32> loc("net.py":25:1)
      %k4 = stablehlo.reshape %k2 : (tensor<2x2x32x8xf32>) -> tensor<4x32x8xf32>
      %v2 = stablehlo.broadcast_in_dim %v, dims = [0, 2, 3] : (tensor<2x32x8xf32>) -> tensor<2x2x32x8xf32> loc("net.py":26:1)
      %v4 = stablehlo.reshape %v2 : (tensor<2x2x32x8xf32>) -> tensor<4x32x8xf32>
      %s = stablehlo.dot_general %q, %k4, batching_dims = [0] x [0], contracting_dims = [2] x [2] : (tensor<4x1x8xf32>, tensor<4x32x8xf32>) -> tensor<4x1x32xf32>
      %p = "tf.Softmax"(%s) : (tensor<4x1x32xf32>) -> tensor<4x1x32xf32>
      %y = stablehlo.dot_general %p, %v4, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (tensor<4x1x32xf32>, tensor<4x32x8xf32>) -> tensor<4x1x8xf32>
      return %y : tensor<4x1x8xf32>
    }"#;
    assert_says(&ideas(text, same), AdviceKind::Copy, &["8.19 kB of repeated", "net.py:26"]);
}

#[test]
fn a_stray_f64() {
    let text = r#"func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %0 = stablehlo.convert %x : (tensor<8xf32>) -> tensor<8xf64> loc("net.py":3:1)
      %c = stablehlo.constant dense<0.088> : tensor<8xf64>
      %1 = stablehlo.multiply %0, %c : tensor<8xf64> loc("net.py":3:1)
      %2 = stablehlo.exponential %1 : tensor<8xf64> loc("net.py":4:1)
      %3 = stablehlo.convert %2 : (tensor<8xf64>) -> tensor<8xf32> loc("net.py":5:1)
      return %3 : tensor<8xf32>
    }"#;
    assert_says(&ideas(text, same), AdviceKind::Type, &["From net.py:3 on", "f64"]);
}

#[test]
fn a_smooth_activation_is_tried_as_relu_but_a_gate_is_not() {
    let model = |other| {
        format!(
            "func.func @main(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {{
              %d = stablehlo.subtract %x, %y : tensor<64xf32>
              %0 = stablehlo.logistic %d : tensor<64xf32>
              %1 = stablehlo.multiply {other}, %0 : tensor<64xf32>
              return %1 : tensor<64xf32>
            }}"
        )
    };
    let is_relu = |[swish, relu]: [Vec<f32>; 2]| {
        assert!(swish.iter().any(|&y| y < 0.0));
        assert!(swish.iter().zip(&relu).all(|(&s, &r)| if s < 0.0 { r == 0.0 } else { r >= s }));
    };
    assert_says(&ideas(&model("%d"), is_relu), AdviceKind::Activation, &["swish"]);
    assert_eq!(ideas(&model("%y"), same), []);
}

#[test]
fn weights_as_arguments_odd_channels_and_the_logits_of_every_position() {
    let text = "func.func @main(%x: tensor<1x32x16xf32>, %w: tensor<16x20xf32>, %v: tensor<20x1000xf32>) -> tensor<1x32x1000xf32> {
      %0 = stablehlo.dot_general %x, %w, contracting_dims = [2] x [0] : (tensor<1x32x16xf32>, tensor<16x20xf32>) -> tensor<1x32x20xf32>
      %1 = stablehlo.dot_general %0, %v, contracting_dims = [2] x [0] : (tensor<1x32x20xf32>, tensor<20x1000xf32>) -> tensor<1x32x1000xf32>
      return %1 : tensor<1x32x1000xf32>
    }";
    let found = ideas(text, same);
    assert_says(&found, AdviceKind::ConstantWork, &["arrive as arguments", "--freeze-except arg0"]);
    assert_says(&found, AdviceKind::Shape, &["try 16 in place of 20"]);
    assert_says(&found, AdviceKind::UnusedResult, &["all 32 positions"]);
}
