//! What `profile` says of each finding's fate in the user's runtime. The expected answers are what
//! TensorFlow 2.22, JAX 0.10, the TFLite converter and ONNX Runtime 1.32 made of the same patterns.

use crate::{Baseline, Budget, Model, Settings};

const IMAGE: &str = "tensor<1x6x6x4xf32>";

/// A convolution, and then these ops, each on the result of the one before and on its other operands.
fn after_convolution(ops: &[(&str, &str)]) -> String {
    let mut text = format!(
        r#"func.func @main(%x: {IMAGE}, %r: {IMAGE}, %w: tensor<3x3x4x4xf32>, %v: tensor<4xf32>) -> {IMAGE} {{
        %0 = "tf.Conv2D"(%x, %w) {{strides = [1, 1, 1, 1], padding = "SAME"}} : ({IMAGE}, tensor<3x3x4x4xf32>) -> {IMAGE}
        "#
    );
    for (index, (op, other)) in ops.iter().enumerate() {
        let ty = match *other {
            "" => String::new(),
            ", %v" => ", tensor<4xf32>".into(),
            _ => format!(", {IMAGE}"),
        };
        text +=
            &format!("%{} = \"tf.{op}\"(%{index}{other}) : ({IMAGE}{ty}) -> {IMAGE}\n", index + 1);
    }
    text + &format!("return %{} : {IMAGE}\n}}", ops.len())
}

#[test]
fn each_runtime_gets_the_fusions_that_it_is_known_to_make() {
    let (bias, residual, relu) = (("BiasAdd", ", %v"), ("AddV2", ", %r"), ("Relu", ""));
    let cases: [(&[_], _); 6] = [
        (&[bias, relu], ["yes", "partly", "yes", "yes"]),
        (&[relu], ["no", "no", "yes", "yes"]),
        (&[bias, residual, relu], ["yes", "partly", "partly", "yes"]),
        (&[bias, ("Tanh", "")], ["partly", "partly", "partly", "yes"]),
        (&[bias, ("Elu", "")], ["yes", "partly", "partly", "partly"]),
        (&[residual], ["no", "no", "no", "yes"]),
    ];
    for (ops, expected) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, after_convolution(ops)).unwrap();
        let model = Model::open(&file).unwrap();
        let judged = [Baseline::TensorFlow, Baseline::Xla, Baseline::TfLite, Baseline::OnnxRuntime]
            .map(|baseline| {
                let settings =
                    Settings { baseline: Some(baseline), threads: Some(1), ..Settings::default() };
                let run = model.profile_to_compare(&settings, Budget::Quick, &mut |_| ()).unwrap();
                let [finding] = &run.findings[..] else { panic!("{ops:?} is not one finding") };
                assert_eq!(finding.pattern.len(), ops.len() + 1);
                let (least, most) = (finding.saved_ms.min(0.0), finding.saved_ms.max(0.0));
                assert!((least..=most).contains(&finding.baseline_ms));
                finding.in_baseline.to_string()
            });
        assert_eq!(judged, expected, "{ops:?}");
    }
}
