//! Small TFLite models against LiteRT's results. `datasets/export/tflite_fixtures.py` writes them.

use std::path::Path;
use std::sync::Arc;

use opscope_ir::Tensor;
use opscope_lower::{Lowered, Options};
use opscope_runtime::{Environment, PlanKind, Result, Role, Session};

use crate::harness::{check, failure, tensor};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tflite");

fn session(model: &Path, inputs: &[Tensor]) -> Result<Session> {
    let model = opscope_import::read(std::fs::read(model).unwrap().into(), &Default::default());
    let Lowered { graph, failures, .. } =
        opscope_lower::lower(&Arc::new(model.unwrap().module), &Options::default())?;
    if let Some(failure) = failures.into_iter().next() {
        return Err(failure.error);
    }
    crate::coverage::note(&graph);
    let mut inputs = inputs.iter().cloned();
    let values = graph.inputs.values().map(|input| match input.role {
        Role::Argument => inputs.next().expect("a value for each argument"),
        _ => input.stored.clone().unwrap_or_else(|| Tensor::splat(input.ty.clone(), 0)),
    });
    Session::new(&graph, values.collect(), Environment::serial(1 << 30))
}

/// Describes each result that is further from the expected one than its tolerance.
fn mismatches(model: &Path, case: &str) -> Result<Vec<String>> {
    let lines = |key: &'static str| case.lines().filter_map(move |line| line.strip_prefix(key));
    let steps: usize = lines("steps ").next().unwrap().parse().unwrap();
    let (inputs, mut found): (Vec<_>, _) = (lines("input ").map(tensor).collect(), Vec::new());
    for kind in [PlanKind::AsWritten, PlanKind::Fused] {
        let mut session = session(model, &inputs)?;
        let plan = session.plan(kind)?;
        (0..steps).try_for_each(|_| session.run(&plan, |_| ()))?;
        let results = session.results(&plan)?;
        assert_eq!(results.len(), lines("output ").count(), "{model:?}");
        for (index, (actual, line)) in results.iter().zip(lines("output ")).enumerate() {
            let (tolerance, expected) = line.split_once(' ').unwrap();
            let (tolerance, expected) = (tolerance.parse::<f64>().unwrap(), tensor(expected));
            let distances = actual
                .scalars()
                .zip(expected.scalars())
                .map(|(a, e)| (a.to_f64() - e.to_f64()).abs());
            let worst = distances.max_by(f64::total_cmp).unwrap_or(0.0);
            if actual.ty() != expected.ty() || worst.total_cmp(&tolerance).is_gt() {
                found.push(format!("{kind:?} result {index} is off by {worst}, over {tolerance}: {actual:?}, not {expected:?}"));
            }
        }
    }
    Ok(found)
}

#[test]
fn models_give_what_litert_does() {
    let files = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let models: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|kind| kind != "txt")).collect();
    let mut problems = Vec::new();
    for model in &models {
        let case = std::fs::read_to_string(model.with_extension("txt")).unwrap();
        let found = mismatches(model, &case).unwrap_or_else(|error| vec![error.to_string()]);
        problems.extend(
            found.iter().map(|problem| format!("{:?}: {problem}", model.file_name().unwrap())),
        );
    }
    assert!(!models.is_empty() && problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn narrow_weights_stay_narrow() {
    for name in ["blockwise", "products_f16"] {
        let model = Path::new(FOLDER).join(name).with_extension("tflite");
        let case = std::fs::read_to_string(model.with_extension("txt")).unwrap();
        let inputs = case.lines().filter_map(|line| line.strip_prefix("input "));
        let inputs: Vec<_> = inputs.map(tensor).collect();
        for kind in [PlanKind::AsWritten, PlanKind::Fused] {
            let plan = session(&model, &inputs).unwrap().plan(kind).unwrap();
            let types = crate::harness::weight_types(&plan);
            assert!(types.iter().any(|dtype| dtype.bits() < 32), "{name}, {kind:?}: {types:?}");
        }
    }
}

#[test]
fn weights_that_do_not_fit_are_refused() {
    let quantized = "!quant.uniform<i8:f32, 0.5>";
    let text = format!(
        r#"func.func @main(%x: tensor<1x3x{quantized}>, %w: tensor<2x4x{quantized}>) -> tensor<1x2x{quantized}> {{
          %y = "tfl.fully_connected"(%x, %w) : (tensor<1x3x{quantized}>, tensor<2x4x{quantized}>) -> tensor<1x2x{quantized}>
          return %y : tensor<1x2x{quantized}>
        }}"#
    );
    assert!(failure(&text, &[]).contains("1x3xi8 does not hold rows of 4 elements"));
}

/// With weights of zero every gate is a half, so the cell state is halved.
#[test]
fn the_dialect_has_ops_that_a_flatbuffer_lacks() {
    let text = r#"!x = tensor<1x1xf32>
    func.func @main(%x: !x, %w: tensor<4x2xf32>, %bias: tensor<4xf32>) -> (!x, !x) {
      %seen = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 2.0]> : tensor<2xf32>}> : (!x) -> !x
      %state, %done = "tfl.control_node"() ({
        %y = tfl.add %seen, %seen {fused_activation_function = "NONE"} : !x
        "tfl.yield"(%y) : (!x) -> ()
      }) : () -> (!x, !tfl.control)
      %r:4 = "tfl.basic_lstm"(%x, %x, %w, %bias, %state) : (!x, !x, tensor<4x2xf32>, tensor<4xf32>, !x)
        -> (!x, !x, tensor<1x2xf32>, tensor<1x4xf32>)
      return %r#0, %r#1 : !x, !x
    }"#;
    let inputs = ["1.0 : tensor<1x1xf32>", "0.0 : tensor<4x2xf32>", "0.0 : tensor<4xf32>"];
    check(text, &inputs, &["0.380797078 : tensor<1x1xf32>", "1.0 : tensor<1x1xf32>"]);
}

/// The stored shape of the first result is stale, and the reshape is for the rows that follow.
fn resizable(new_shape: &str) -> String {
    format!(
        r#"func.func @main(%x: tensor<1x2xf32>) -> tensor<2xf32> {{
          %y = "tfl.neg"(%x) : (tensor<1x2xf32>) -> tensor<1x1xf32>
          %z = "tfl.abs"(%y) : (tensor<1x1xf32>) -> tensor<1x2xf32>
          %shape = "tfl.pseudo_const"() {{value = dense<{new_shape}> : tensor<1xi32>}} : () -> tensor<1xi32>
          %r = "tfl.reshape"(%z, %shape) : (tensor<1x2xf32>, tensor<1xi32>) -> tensor<2xf32>
          return %r : tensor<2xf32>
        }}"#
    )
}

#[test]
fn shapes_are_derived_again() {
    check(&resizable("2"), &["[[1.0, -2.0]] : tensor<1x2xf32>"], &["[1.0, 2.0] : tensor<2xf32>"]);
    let larger = "[[1.0, -2.0], [3.0, -4.0]] : tensor<2x2xf32>";
    check(&resizable("-1"), &[larger], &["[1.0, 2.0, 3.0, 4.0] : tensor<4xf32>"]);
    let message = failure(&resizable("2"), &[larger]);
    assert!(
        message.starts_with("tfl.reshape (line 5)")
            && message.contains("a constant, made for 1x2xf32"),
        "{message}"
    );
}
