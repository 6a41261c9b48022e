//! Every op that `docs/ops.md` lists runs in some test, so that none is listed and dead.
//!
//! A test calls [`note`] once it has run a graph. The check here runs all other tests again, in a
//! process of their own, and reads what they noted.

use std::collections::BTreeSet;
use std::process::Command;

use opscope_lower::{Dialect, supported_ops};
use opscope_runtime::{Graph, Origin};
use wildmatch::WildMatch;

/// Set for the process whose tests are to say what they ran.
const LISTING: &str = "OPSCOPE_LIST_OPS";
const MARK: &str = "has run: ";

/// Notes the source ops of a graph that has run.
pub fn note(graph: &Graph) {
    if std::env::var_os(LISTING).is_some() {
        let lowered = graph.origins.values().filter(|origin| origin.skipped.is_none());
        let rows: BTreeSet<_> = lowered.flat_map(rows).collect();
        print!("{}", rows.iter().map(|row| format!("\n{MARK}{row}\n")).collect::<String>());
    }
}

/// The ways in which a table may spell an op, each after the table's dialect.
fn rows(origin: &Origin) -> Vec<String> {
    let Some(source) = &origin.source else { return Vec::new() };
    let op = &source.module[source.op];
    let (dialect, short) = (Dialect::of(op), op.short_name());
    let mut names = vec![op.name.to_string(), short.into()];
    names.extend((dialect == Dialect::LiteRt).then(|| short.to_lowercase()));
    // A loop of a TensorFlow graph is lowered as one op, which stands for those that frame it.
    if short == "LoopCond" {
        let all = source.module.walk().map(|id| &source.module[id].name);
        names.extend(
            all.filter(|name| name.ends_with("Enter") || name.ends_with("RefNextIteration"))
                .map(|name| name.to_string()),
        );
    }
    let targets = ["custom_code", "call_target_name"].map(|name| op.attributes.str(name));
    names.extend(targets.into_iter().flatten().map(|target| format!("@{target}")));
    names.iter().map(|name| format!("{dialect:?} {name}")).collect()
}

#[test]
fn every_listed_op_runs_in_a_test() {
    let mut others = Command::new(std::env::current_exe().unwrap());
    let others = others.args(["--nocapture", "--skip", "coverage::"]).env(LISTING, "1");
    let printed = String::from_utf8(others.output().unwrap().stdout).unwrap();
    let noted: BTreeSet<_> = printed.lines().filter_map(|line| line.strip_prefix(MARK)).collect();
    let mut problems = Vec::new();
    for &dialect in Dialect::ALL {
        let has_run = |name: &str| {
            let row = WildMatch::new(&format!("{dialect:?} {name}"));
            noted.iter().any(|noted| row.matches(noted))
        };
        let dead: Vec<_> = supported_ops(dialect).into_iter().filter(|op| !has_run(op)).collect();
        if !dead.is_empty() {
            problems.push(format!("No test runs these ops of {dialect:?}: {}", dead.join(" ")));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
