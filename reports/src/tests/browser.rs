//! Writes the pages that `tests/browser.py` drives in Chromium.

use std::process::Command;
use std::{env, fs};

use super::fixture::{HOSTILE, deployed, named, network, single_op};
use crate::report::Report;

#[test]
fn the_page_works_in_a_browser() {
    let scratch = tempfile::tempdir().unwrap();
    let runs = [
        ("network", network(16)),
        ("hostile", named(HOSTILE)),
        ("runtime", deployed(network(16), "Reorder")),
        ("single", single_op()),
        ("large", network(25_000)),
    ];
    for (name, run) in runs {
        let page = Report::new(&run).unwrap().page().unwrap();
        assert!(page.len() < 10_000_000, "{name} has {} bytes", page.len());
        fs::write(scratch.path().join(format!("{name}.html")), page).unwrap();
    }
    let mut job = network(2);
    job.summary.job = Some("resnet[batch=8]".into());
    let place = scratch.path().join("jobs/resnet/run-1");
    job.save(&place).unwrap();
    let python = env::var_os("PYTHON").unwrap_or("python3".into());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser.py");
    assert!(Command::new(python).arg(script).arg(scratch.path()).status().unwrap().success());
}
