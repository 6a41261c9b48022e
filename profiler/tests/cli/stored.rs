//! What a release has stored opens in every later one. Never regenerate `tests/stored`.

use serde_json::json;

use crate::harness::{Sandbox, fixture};

fn with_files_of(version: &str) -> Sandbox {
    let (sandbox, root) = (Sandbox::new(), fixture(&format!("stored/{version}")));
    for entry in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let copy = sandbox.path(entry.path().strip_prefix(&root).unwrap());
        match entry.file_type().is_dir() {
            true => std::fs::create_dir_all(copy).unwrap(),
            false => drop(std::fs::copy(entry.path(), copy).unwrap()),
        }
    }
    sandbox
}

#[test]
fn what_version_1_stored_opens_whole() {
    the_run_opens_whole("v1");
    the_batch_baseline_and_history_open("v1");
}

#[test]
fn what_version_2_stored_opens_whole() {
    the_run_opens_whole("v2");
    the_batch_baseline_and_history_open("v2");
}

fn the_run_opens_whole(version: &str) {
    let sandbox = with_files_of(version);
    let stored = std::fs::read(sandbox.path("profile.json")).unwrap();
    let stored: serde_json::Value = serde_json::from_slice(&stored).unwrap();
    let opened = sandbox.json("report run");
    for key in ["latency_ms", "instrumented_ms", "fused_ms", "macs"] {
        assert_eq!(opened[key], stored[key], "{key}");
    }
    for table in ["by_type", "fusions", "blocked"] {
        for (index, row) in stored[table].as_array().unwrap().iter().enumerate() {
            for (key, value) in row.as_object().unwrap() {
                assert_eq!(&opened[table][index][key], value, "{table} {index} {key}");
            }
        }
    }
}

fn the_batch_baseline_and_history_open(version: &str) {
    let sandbox = with_files_of(version);
    for old in ["baseline.json", "history", "batch"] {
        let diff = sandbox.json(&format!("diff {old} batch"));
        let changes = diff["models"][0]["changes"].as_array().unwrap();
        let macs = changes.iter().find(|row| row["metric"] == "macs").unwrap();
        assert_eq!(json!([macs["old"], macs["new"]]), json!([22_400, 22_400]), "{old}");
    }
    let history = sandbox.json("history history --add batch --label second");
    assert_eq!(history["series"][0]["points"][0]["label"], "first");
}
