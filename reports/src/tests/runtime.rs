//! The user's runtime beside opscope's kernels and the machine's limit.

use std::path::Path;

use serde_json::json;

use super::fixture::{deployed, network};
use crate::*;

#[test]
fn a_kernel_counts_for_its_op_with_the_most_arithmetic_and_untied_time_has_a_row() {
    let run = deployed(network(2), "Reorder");
    let times: Vec<_> = run.ops.iter().map(|op| op.runtime_ms.unwrap()).collect();
    assert_eq!(times, [2.25, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0, 0.0]);
    let runtime = &run.json().unwrap()["runtime"];
    let rows =
        json!([{ "op": "tf.Conv2D", "time_ms": 6.25 }, { "op": "(Reorder)", "time_ms": 0.5 }]);
    assert_eq!((&runtime["latency_ms"], &runtime["by_type"]), (&json!(6.75), &rows));
}

#[test]
fn layers_are_sorted_by_what_the_runtime_could_gain() {
    let run = deployed(network(2), "Reorder");
    let layers = run.layers(GroupBy::Op).unwrap();
    let gains: Vec<_> = layers.iter().map(|layer| (&*layer.key, layer.gain_ms.unwrap())).collect();
    let names = [4, 0].map(|id| run.ops[id].scope.clone());
    assert_eq!(gains, [(&*names[0], 2.0), ("(Reorder)", 0.5), (&*names[1], 0.25)]);
    let text = run.terminal(&View::default(), Path::new("report.html")).unwrap();
    assert!(text.contains("ONNX Runtime 1.0 takes 6.75 ms"), "{text}");
    assert!(text.contains("profiler adds 50%"), "{text}");
}

#[test]
fn a_trace_is_not_set_against_this_machine() {
    let mut run = deployed(network(2), "Reorder");
    run.summary.runtime.as_mut().unwrap().traced = true;
    assert!(run.layers(GroupBy::Type).unwrap().iter().all(|layer| layer.gain_ms.is_none()));
    assert_eq!(Digest::of(&run).unwrap().measured.unwrap().runtime, None);
}
