//! Real exports against their frameworks' results. `datasets/export/export_models.py` makes them.

use std::path::Path;

use serde_json::Value;

use crate::harness::{Sandbox, arrays, fixture};

pub struct Case {
    folder: String,
    spec: Value,
}

impl Case {
    pub fn new(name: &str) -> Case {
        let folder = format!("cases/{name}");
        let spec = std::fs::read(fixture(&format!("{folder}/case.json"))).unwrap();
        Case { folder, spec: serde_json::from_slice(&spec).unwrap() }
    }

    pub fn model(&self) -> String {
        format!("@{}/{}", self.folder, self.spec["model"].as_str().unwrap())
    }

    /// The flags that choose the entry and the inputs.
    pub fn flags(&self) -> String {
        let target = match &self.spec["entry"] {
            Value::Array(nodes) => {
                nodes.iter().map(|node| format!("--fetch={} ", node.as_str().unwrap())).collect()
            }
            entry => format!("--entry={} ", entry.as_str().unwrap()),
        };
        format!("{target}--inputs @{}/inputs.npz", self.folder)
    }

    /// `model` may have flags after it.
    #[track_caller]
    pub fn require_results(&self, sandbox: &Sandbox, model: &str) {
        let [relative, absolute] = ["rtol", "atol"].map(|key| self.spec[key].as_f64().unwrap());
        let steps = [(1, "expected.npz"), (2, "expected_step2.npz")];
        for (steps, file) in steps.map(|(n, file)| (n, fixture(&format!("{}/{file}", self.folder))))
        {
            if steps > 1 && !Path::new(&file).exists() {
                continue;
            }
            sandbox.expect(
                0,
                &format!("run {model} {} --steps {steps} --outputs o.npz", self.flags()),
            );
            let (actual, expected) = (arrays(sandbox.path("o.npz")), arrays(file));
            assert!(actual.keys().eq(expected.keys()), "{model}");
            for (actual, expected) in actual.values().zip(expected.values()) {
                let mut pairs = actual.scalars().zip(expected.scalars());
                let is_close = pairs.all(|(a, e)| {
                    (a.to_f64() - e.to_f64()).abs() <= absolute + relative * e.to_f64().abs()
                });
                assert!(
                    is_close && actual.ty() == expected.ty(),
                    "{model}: {actual:?}, not {expected:?}"
                );
            }
        }
    }
}

fn check(name: &str) {
    let (case, sandbox) = (Case::new(name), Sandbox::new());
    assert_eq!(sandbox.json(&format!("stats {}", case.model()))["ops"], case.spec["ops"]);
    for plan in ["as-written", "fused"] {
        case.require_results(&sandbox, &format!("{} --plan {plan}", case.model()));
    }
}

macro_rules! cases {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

cases! {
    graphdef_resnet graphdef_v1_control_flow
    savedmodel_jax2tf_gpt savedmodel_keras3_tracked savedmodel_recommender
    stablehlo_mlp_exported stablehlo_ranking stablehlo_scan_rnn
    tf_cond_regions tf_lstm tf_mlp_debug tf_recommender tf_resnet_keras3 tf_resnet_train
    tflite_mobilenet tflite_mobilenet_int8
}
