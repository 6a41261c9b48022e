//! `--precision`, against the definitions of the roundings.

use serde_json::Value;

use crate::harness::{Sandbox, arrays};

const DEPTH: usize = 64;
const FEATURES: usize = 8;

/// Values in `-1..1` that follow no pattern.
fn numbers(count: usize, seed: usize) -> Vec<f32> {
    (0..count)
        .map(|at| (((at * at + 7 * at + seed) * 2654435761 % 2003) as f32 - 1001.0) / 1002.0)
        .collect()
}

fn dense(values: &[f32], columns: usize) -> String {
    let rows = Vec::from_iter(values.chunks(columns).map(|row| format!("{row:.9?}")));
    format!("dense<[{}]> : tensor<{}x{columns}xf32>", rows.join(", "), rows.len())
}

fn product(weights: &[f32]) -> String {
    format!(
        "func.func @main(%x: tensor<1x64xf32>) -> tensor<1x8xf32> {{
           %w = stablehlo.constant {}
           %y = stablehlo.dot %x, %w : (tensor<1x64xf32>, tensor<64x8xf32>) -> tensor<1x8xf32>
           return %y : tensor<1x8xf32>
         }}",
        dense(weights, FEATURES)
    )
}

fn inputs(x: &[f32]) -> String {
    format!("--inputs arg0={}", Vec::from_iter(x.iter().map(f32::to_string)).join(","))
}

fn result(sandbox: &Sandbox, flags: &str) -> Vec<f64> {
    sandbox.expect(0, &format!("run model.mlir --outputs out.npz {flags}"));
    arrays(sandbox.path("out.npz"))["out0"].to_f64s()
}

fn error(tried: &[f64], right: &[f64]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|v| v * v).sum::<f64>().sqrt();
    norm(&mut tried.iter().zip(right).map(|(a, b)| a - b)) / norm(&mut right.iter().copied())
}

fn stepped(values: &[f32], step: f32, [least, greatest]: [f32; 2]) -> Vec<f32> {
    values.iter().map(|v| (v / step).round_ties_even().clamp(least, greatest) * step).collect()
}

fn furthest(values: &[f32]) -> f32 {
    values.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap()
}

#[test]
fn each_precision_rounds_as_it_is_defined() {
    type Rounding = fn(&[f32]) -> Vec<f32>;
    let bf16: Rounding = |values| {
        let nearest_even = |bits: u32| (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000;
        values.iter().map(|v| f32::from_bits(nearest_even(v.to_bits()))).collect()
    };
    let unsigned: Rounding = |values| {
        let [least, greatest] =
            [f32::min, f32::max].map(|end| values.iter().copied().fold(0.0, end));
        let step = (greatest - least) / 255.0;
        let zero = (-least / step).round();
        stepped(values, step, [-zero, 255.0 - zero])
    };
    let signed: Rounding =
        |values| stepped(values, furthest(values).abs() / 127.0, [-127.0, 127.0]);
    let int4: Rounding = |values| {
        values
            .chunks(32)
            .flat_map(|block| stepped(block, furthest(block) / -8.0, [-8.0, 7.0]))
            .collect()
    };
    let (x, weights) = (numbers(DEPTH, 1), numbers(DEPTH * FEATURES, 2));
    let sandbox = Sandbox::with_model(&product(&weights));
    let float = result(&sandbox, &inputs(&x));
    // A kernel for 4-bit weights may round its input by blocks, or not.
    let cases = [
        ("bf16", bf16, bf16, 1e-6),
        ("int8", unsigned, signed, 1e-6),
        ("int8-dynamic", unsigned, signed, 1e-6),
        ("int4-weights", <[f32]>::to_vec, int4, 1e-2),
    ];
    for (name, round_input, round_weights, tolerance) in cases {
        let feature = |at| {
            let column = Vec::from_iter(weights[at..].iter().step_by(FEATURES).copied());
            let terms = round_input(&x).into_iter().zip(round_weights(&column));
            terms.map(|(x, w)| f64::from(x) * f64::from(w)).sum::<f64>()
        };
        let expected = Vec::from_iter((0..FEATURES).map(feature));
        let found = result(&sandbox, &format!("{} --precision {name}", inputs(&x)));
        assert!(error(&found, &expected) < tolerance, "{name}: {found:?} is not {expected:?}");
        assert!(error(&float, &expected) > 4.0 * tolerance, "{name} rounds too little to tell");
    }
}

/// The second product has the weights on its left, and one weight that dwarfs the others of its row.
fn two_layers() -> Sandbox {
    let mut outlying = numbers(FEATURES * DEPTH, 3);
    outlying.iter_mut().step_by(DEPTH).for_each(|weight| *weight = 100.0);
    Sandbox::with_model(&format!(
        r#"func.func @main(%x: tensor<1x64xf32>) -> (tensor<1x8xf32>, tensor<8x1xf32>) {{
           %v = stablehlo.constant {}
           %w = stablehlo.constant {}
           %y = stablehlo.dot %x, %v : (tensor<1x64xf32>, tensor<64x8xf32>) -> tensor<1x8xf32> loc("mild")
           %z = stablehlo.dot_general %w, %x, contracting_dims = [1] x [1]
             : (tensor<8x64xf32>, tensor<1x64xf32>) -> tensor<8x1xf32> loc("outlying")
           return %y, %z : tensor<1x8xf32>, tensor<8x1xf32>
         }}"#,
        dense(&numbers(DEPTH * FEATURES, 2), FEATURES),
        dense(&outlying, DEPTH),
    ))
}

/// Its first element is zero, so the large weights add nothing to the result.
fn quiet_input() -> String {
    inputs(&[&[0.0], &numbers(DEPTH - 1, 1)[..]].concat())
}

#[test]
fn the_layer_that_hurts_is_found_and_kept_in_float() {
    let (sandbox, given) = (two_layers(), quiet_input());
    let row = |flags: &str| -> Value {
        let line =
            format!("profile model.mlir {given} --runs 2 --out run --precision int8 {flags}");
        sandbox.json(line.trim_end())["precisions"][0].take()
    };
    let whole = row("");
    assert_eq!(whole["layers"][0]["name"], "outlying");
    assert!(whole["error"].as_f64().unwrap() > 0.1 && whole["is_synthetic"] == false);
    assert_eq!(
        (&whole["float_weight_bytes"], &whole["weight_bytes"]),
        (&4096.into(), &1088.into())
    );

    let mixed = row("--max-error 0.05");
    assert_eq!(mixed["keep_in_float"], serde_json::json!(["outlying"]));
    let [float, narrow] = ["", " --precision int8 --max-error 0.05"]
        .map(|flags| result(&sandbox, &format!("{given}{flags}")));
    let (reported, real) = (mixed["error"].as_f64().unwrap(), error(&narrow, &float));
    assert!(
        real > 1e-4 && real < 0.05 && (reported / real - 1.0).abs() < 1e-3,
        "{reported} {real}"
    );
    assert_eq!(sandbox.json("report run")["precisions"][0], mixed);
}

#[test]
fn a_profile_of_all_says_that_synthetic_errors_mean_nothing() {
    let sandbox = two_layers();
    let shown = sandbox.expect(0, "profile model.mlir --precision all --runs 2 --out run").stdout;
    for words in ["bf16", "int8-dynamic", "int4-weights", "say nothing about accuracy"] {
        assert!(shown.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{shown}");
    }
    assert!(sandbox.path("run/precision.png").exists());
}

#[test]
fn a_model_without_weights_to_narrow_is_refused_with_the_reason() {
    let sandbox = Sandbox::with_model(
        "func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
           %t = stablehlo.tanh %x : tensor<4x4xf32>
           %y = stablehlo.dot %t, %t : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
           return %y : tensor<4x4xf32>
         }",
    );
    let refusal = sandbox.expect(2, "run model.mlir --precision int8").stderr;
    assert!(refusal.contains("neither operand is a constant weight"), "{refusal}");
    let share = &sandbox.json("stats model.mlir")["quantizable"];
    assert_eq!((&share["macs"], &share["in_float"][0]["count"]), (&0.into(), &1.into()));
    let share = &two_layers().json("stats model.mlir")["quantizable"];
    assert_eq!((&share["macs"], &share["weight_bytes"]), (&1024.into(), &4096.into()));
}

#[test]
fn every_kind_of_model_keeps_its_results_near() {
    for model in ["@traces/onnx/model.onnx", "@traces/litert/model.tflite", "zoo:lstm"] {
        let sandbox = Sandbox::new();
        let found =
            sandbox.json(&format!("profile {model} --precision bf16,int8 --quick --out run"));
        for row in found["precisions"].as_array().unwrap() {
            let error = row["error"].as_f64().unwrap();
            assert!(error > 0.0 && error < 0.1, "{model}: {row}");
        }
    }
}
