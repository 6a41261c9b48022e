//! A gate that compared nothing does not pass.

use std::fs::File;

use crate::diff::{dense_layer, regressions};
use crate::harness::Sandbox;

/// A suite of layers of these widths; 0 stands for a file that is no model.
fn write_suite(sandbox: &Sandbox, models: &[(&str, usize)]) {
    let mut suite = String::new();
    for &(name, width) in models {
        let text = if width == 0 { "no model".into() } else { dense_layer(width, None) };
        sandbox.write(&format!("{name}.mlir"), text);
        suite += &format!("[[model]]\nname = '{name}'\npath = '{name}.mlir'\n");
    }
    sandbox.write("suite.toml", suite);
}

/// Each regression of a whole model as `MODEL METRIC`.
fn failed(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let rows = regressions(sandbox, line).into_iter().filter(|row| row["op"].is_null());
    rows.map(|row| {
        format!("{} {}", row["model"].as_str().unwrap(), row["metric"].as_str().unwrap())
    })
    .collect()
}

#[test]
fn a_history_gates_counts_and_failures_whatever_the_threads() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, &[("a", 8), ("b", 8), ("c", 8)]);
    sandbox.expect(0, "batch suite.toml --quick --threads 1 --out old");
    sandbox.expect(0, "history history --add old --label old");
    write_suite(&sandbox, &[("a", 16), ("b", 0), ("renamed", 8)]);
    sandbox.expect(2, "batch suite.toml --quick --threads 2 --out new");
    for old in ["history", "old/baseline.json"] {
        let found = failed(&sandbox, &format!("diff {old} new"));
        for expected in ["a macs", "b failures", "c failures"] {
            assert!(found.contains(&expected.into()), "{old}: {found:?}");
        }
    }
    let shown =
        sandbox.expect(0, "history history --add new --label second --standing rejected").stdout;
    assert!(
        shown.contains("b has not run since it failed in second")
            && shown.contains("Too few results"),
        "{shown}"
    );
    sandbox.expect(0, "profile a.mlir --quick --out run");
    assert!(sandbox.expect(2, "diff history run").stderr.contains("nothing was compared"));
}

#[test]
fn an_unfinished_batch_passes_nothing_and_enters_no_history() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, &[("a", 8), ("b", 8)]);
    sandbox.expect(0, "batch suite.toml --quick --out whole");
    sandbox.expect(0, "batch suite.toml --quick --shard 1/2 --out half");
    assert_eq!(failed(&sandbox, "diff whole/baseline.json half"), ["b failures"]);
    assert!(
        sandbox.expect(2, "history history --add half --label x").stderr.contains("unfinished")
    );

    write_suite(&sandbox, &[("a", 16), ("b", 8)]);
    sandbox.expect(0, "batch suite.toml --quick --shard 2/2 --out other");
    let said = sandbox.expect(2, "batch --merge half other --out merged").stderr;
    assert!(said.contains("different versions of the job a"), "{said}");
}

#[test]
fn a_batch_resumes_by_content() {
    let sandbox = Sandbox::new();
    let model = || File::options().write(true).open(sandbox.path("a.mlir")).unwrap();
    let measured = || sandbox.json("batch suite.toml --quick --out out")["jobs"][0].clone();
    write_suite(&sandbox, &[("a", 16)]);
    let (first, dated) = (measured(), model().metadata().unwrap());
    write_suite(&sandbox, &[("a", 16)]);
    assert_eq!(measured(), first);

    write_suite(&sandbox, &[("a", 32)]);
    model().set_modified(dated.modified().unwrap()).unwrap();
    assert_eq!(model().metadata().unwrap().len(), dated.len());
    assert_ne!(measured()["macs"], first["macs"]);
}
