//! Static statistics in each of their forms.

use serde_json::json;

use crate::*;

fn model(name: &str, convolutions: u64) -> Stats {
    let count = |function: &str, op: &str, count| OpCount {
        function: function.into(),
        op: op.into(),
        count,
        ..OpCount::default()
    };
    let obstacle =
        |op: &str, reason: &str| Obstacle { op: op.into(), count: 1, reason: reason.into() };
    let port = |name: &str| Port { name: name.into(), shape: "1x8xf32".into() };
    Stats {
        model: name.into(),
        format: "SavedModel".into(),
        counts: vec![
            count("main", "Conv2D", convolutions),
            count("helper", "Conv2D", 1),
            count("main", "=Odd", 1),
            OpCount { structural: true, ..count("main", "_Retval", 1) },
            OpCount { embedded: true, ..count("inner", "stablehlo.add", 2) },
        ],
        entries: vec![EntryPoint {
            name: "serve".into(),
            inputs: vec![port("x")],
            outputs: vec![port("y")],
        }],
        parameters: vec![Parameters {
            dtype: "f32".into(),
            tensors: 2,
            elements: 25_000,
            bytes: 100_000,
        }],
        costs: vec![TypeCost {
            op: "Conv2D".into(),
            macs: 2_000_000,
            flops: 4_000_000,
            transcendentals: 500,
            bytes: 300_000,
        }],
        uncosted: vec![obstacle("=Odd", "no cost rule")],
        unrunnable: vec![obstacle("=Odd", "unknown op")],
        next_command: Some("opscope profile model".into()),
        ..Stats::default()
    }
}

#[test]
fn one_model_in_full() {
    let expected = "\
model · SavedModel

Op type        Count  Share      MACs     FLOPs  Transcendentals     Bytes
Conv2D             5    62%    2.00 M    4.00 M              500    300 kB
stablehlo.add      2    25%
=Odd               1    12%         ?         ?                ?         ?
Total              8   100%  ≥ 2.00 M  ≥ 4.00 M            ≥ 500  ≥ 300 kB
1 structural op not shown; --structural counts them.
2 of these are in embedded modules.

Entry serve
  inputs: x 1x8xf32
  outputs: y 1x8xf32

Parameters: f32 25,000 (100 kB)
One run (partial): at least 2.00 MMAC, 4.00 MFLOP, 300 kB read and written
Left uncosted: 1 op
  =Odd ×1: no cost rule
Cannot be run: 1 op
  =Odd ×1: unknown op

Next: opscope profile model
";
    assert_eq!(Stats::terminal(&[model("model", 4)], &View::default()), expected);
}

#[test]
fn several_models_have_a_column_each() {
    let models = [model("all/a/model.pb", 4), model("all/b/model.pb", 9)];
    let text =
        Stats::terminal(&models, &View { top: Some(1), by_function: true, ..View::default() });
    let table = "\
Op type   a/model.pb  b/model.pb
Conv2D             5          10
(2 more)           3           3
Total              8          13
";
    assert!(text.starts_with(table) && text.contains("helper  1 op\nConv2D     1\n"), "{text}");

    let csv = String::from_utf8(Stats::csv(&models).unwrap()).unwrap();
    assert!(csv.starts_with(
        "model,function,op,count,structural,embedded,custom\nall/a/model.pb,main,Conv2D,4,false,false,false\n"
    ));
    assert!(csv.contains(",'=Odd,"));
    let frame = crate::frame::from_parquet(Stats::parquet(&models).unwrap()).unwrap();
    assert_eq!(OpCount::from_frame(&frame).unwrap()[5..], models[1].counts);
    assert!(Stats::png(&models, &View::default()).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn json_counts_structural_ops_and_keeps_embedded_ones_apart() {
    let mut stats = model("model", 4);
    stats.clusters =
        Some(Clusters { clusters: vec![[("Conv2D".into(), 5)].into()], ..Clusters::default() });
    let json = stats.json();
    assert_eq!(json["ops"], json!({ "=Odd": 1, "Conv2D": 5, "_Retval": 1 }));
    assert_eq!([&json["partial"], &json["costs"][0]["partial"]], [true, false]);
    assert_eq!(json["embedded_ops"], json!({ "stablehlo.add": 2 }));
    assert_eq!(json["clusters"], json!([{ "size": 5, "ops": { "Conv2D": 5 } }]));
    assert_eq!(Stats::default().json()["macs"], json!(null));
}
