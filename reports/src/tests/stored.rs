//! Run folders, frames and JSON.

use std::fs;

use super::fixture::{HOSTILE, deployed, named, network, single_op};
use crate::*;

#[test]
fn a_run_is_read_as_it_was_written_and_replaces_the_one_before() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    for run in [named(HOSTILE), deployed(network(2), HOSTILE), single_op(), Run::default()] {
        Run::check_destination(folder).unwrap();
        let page = run.save(folder).unwrap();
        assert_eq!(Run::open(folder).unwrap(), run);
        assert_eq!(Run::open(&page).unwrap(), run);
        for name in ["run.json", "ops.parquet", "report.html", "cost.png", "fusion.png"] {
            assert!(fs::metadata(folder.join(name)).unwrap().len() > 0, "{name}");
        }
        assert_eq!(folder.join("audit.png").exists(), run.audit().is_some());
    }
    assert_eq!(fs::read_to_string(folder.join("notes.txt")).unwrap(), "mine");
}

#[test]
fn what_cannot_be_opened_or_replaced_is_named() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let refusal = || Run::open(folder).unwrap_err().to_string();
    assert!(refusal().contains("has no run.json"));

    fs::write(folder.join("summary.md"), "mine").unwrap();
    let foreign = Run::check_destination(folder).unwrap_err().to_string();
    assert!(foreign.contains("summary.md was not written by opscope"), "{foreign}");
    fs::remove_file(folder.join("summary.md")).unwrap();

    Run::default().save(folder).unwrap();
    let whole = fs::read(folder.join("ops.parquet")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bytes in [&[], &whole[..whole.len() - 1], &flipped] {
        fs::write(folder.join("ops.parquet"), bytes).unwrap();
        assert!(refusal().contains("ops.parquet is damaged"), "{}", refusal());
    }

    fs::write(folder.join("run.json"), r#"{"format_version": 3, "all": "different"}"#).unwrap();
    assert!(refusal().contains("has format version 3"));
    assert!(matches!(Run::default().save(folder), Err(Error::NewerVersion { found: 3, .. })));
}

#[test]
fn unknown_costs_stay_out_of_sums() {
    let op =
        |op: &str, time_ms, macs| Op { op: op.into(), calls: 2, time_ms, macs, ..Op::default() };
    let ops =
        vec![op("a", 1.0, Some(5)), op("b", 4.0, None), op("a", 2.0, None), op("c", 0.5, Some(0))];
    let json = Run { ops, ..Run::default() }.json().unwrap();
    let rows = json["by_type"].as_array().unwrap().iter();
    let rows: Vec<_> = rows
        .map(|row| {
            ["op", "count", "calls", "time_ms", "macs"].map(|key| row[key].to_string()).join(" ")
        })
        .collect();
    assert_eq!(rows, [r#""b" 1 2 4.0 null"#, r#""a" 2 4 3.0 5"#, r#""c" 1 2 0.5 0"#]);
    assert_eq!(json["macs"], 5);
}

#[test]
fn json_counts_sites_and_splits_the_gain() {
    let run = network(4);
    let json = run.json().unwrap();
    assert_eq!(json["latency_ms"], run.summary.latency_ms);
    assert_eq!(json["fusions"][0]["sites"], 3);
    assert_eq!(json["fusions"][0]["pattern"][1], "tf.BiasAdd");
    assert_eq!(json["fusions"][1]["verdict"], "loses");
    assert_eq!(json["blocked"][0]["culprits"][0], "resnet50/stage1/block0/AddV2 key(2)");
    assert_eq!(json["gain"]["in_baseline_ms"], run.findings[0].saved_ms);
    assert!((json["gain"]["left_ms"].as_f64().unwrap() + 0.05).abs() < 1e-12);
    assert_eq!(json["padding_ms"], 0.5);
    assert_eq!(json["notes"][0]["kind"], "synthetic_inputs");
}
