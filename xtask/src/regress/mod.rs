//! Profiles a suite, and sets it against the committed counts and this host's earlier times.

mod against;
mod baseline;
mod session;

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, ensure};
use clap::Args;

use self::session::{Batch, Comparison, Session};
use crate::binary::Choice;
use crate::history::Place;

/// Every job is measured in this many processes, and a suspect in that many.
const REPEATS: u32 = 3;
const SUSPECT_REPEATS: u32 = 9;

/// Fail if a count is above the committed baseline, or a time above this host's history
#[derive(Args)]
pub struct Arguments {
    /// A TOML suite or a folder of models [default: xtask/suite.toml]
    suite: Option<PathBuf>,
    /// [default: beside the suite, as NAME.baseline.json]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Check only the exact counts, which is quick and needs no quiet machine
    #[arg(long)]
    counts: bool,
    /// Accept the counts as the new baseline, and the times as the new level
    #[arg(long)]
    bless: bool,
    /// Compare with this revision, or this binary, measuring the two in turn
    #[arg(long, value_name = "REV", conflicts_with_all = ["bless", "baseline", "counts"])]
    against: Option<String>,
    /// As for `opscope diff` (repeatable)
    #[arg(long, value_name = "METRIC=AMOUNT")]
    budget: Vec<String>,
    #[command(flatten)]
    history: Place,
    #[command(flatten)]
    binary: Choice,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let suite = arguments.suite.clone().unwrap_or_else(|| crate::root().join("xtask/suite.toml"));
    let session = Session::start(arguments.binary.get()?, &suite, &arguments.budget)?;
    let passes = match &arguments.against {
        Some(revision) => against::passes(&session, revision)?,
        None => passes(&session, &arguments)?,
    };
    Ok(u8::from(!passes).into())
}

fn passes(session: &Session, arguments: &Arguments) -> Result<bool> {
    let baseline =
        arguments.baseline.clone().unwrap_or_else(|| session.suite.with_extension("baseline.json"));
    ensure!(
        arguments.bless || baseline.exists(),
        "there is no baseline at {}; make one with --bless",
        baseline.display()
    );
    let batch = session.batch("new", &session.opscope);
    let is_whole = if arguments.counts { batch.count()? } else { batch.measure(REPEATS, &[])? };
    if arguments.bless {
        ensure!(is_whole, "a job failed, so nothing was blessed");
        baseline::bless(&batch, &baseline)?;
    }
    let counts_hold = arguments.bless || baseline::holds(session, &batch, &baseline)?;
    if arguments.counts {
        return Ok(is_whole && counts_hold);
    }
    let times_hold = arguments.bless || times_hold(session, &batch, &arguments.history)?;
    let passes = is_whole && counts_hold && times_hold;
    let standing = match passes {
        true if arguments.bless => "accepted",
        true => "passed",
        false => "rejected",
    };
    let mut record = arguments.history.command(&session.opscope);
    record.arg("--add").arg(&batch.folder).arg(format!("--label={}", commit()));
    let recorded = record.args(["--standing", standing]).stdout(Stdio::null()).status()?;
    ensure!(recorded.success() || !is_whole, "the history could not be written");
    Ok(passes)
}

fn times_hold(session: &Session, batch: &Batch, history: &Place) -> Result<bool> {
    if !history.path().exists() {
        println!(
            "\nThere is no history of times yet. This run starts one in {}.",
            history.path().display()
        );
        return Ok(true);
    }
    // The baseline has judged these. Peak memory is particular to a host, and is judged here.
    let judged =
        ["ops", "macs", "flops", "transcendentals", "bytes", "kernels", "uncounted", "failures"];
    let judged = judged.map(|metric| format!("{metric}=any"));
    let judged = judged.each_ref().map(String::as_str);
    let compare = || session.compare(&history.path(), batch, &judged, "times");
    confirmed(
        compare,
        |suspects| batch.measure(SUSPECT_REPEATS, suspects).map(drop),
        "Times, against this host's history",
    )
}

/// Compares; has the suspects measured again, if there are any; and shows the final comparison.
fn confirmed(
    compare: impl Fn() -> Result<Comparison>,
    measure_again: impl FnOnce(&[String]) -> Result<()>,
    title: &str,
) -> Result<bool> {
    let mut comparison = compare()?;
    let suspects = comparison.suspects();
    if !suspects.is_empty() {
        println!("\nMeasuring again: {}", suspects.join(", "));
        measure_again(&suspects)?;
        comparison = compare()?;
    }
    comparison.show(title);
    Ok(comparison.passes)
}

/// Such as `3fc4ded`, with `+` if files have changed since.
fn commit() -> String {
    let mut git = Command::new("git");
    git.args(["describe", "--always", "--exclude=*", "--dirty=+"]).current_dir(crate::root());
    let described = git.output().ok().filter(|output| output.status.success());
    described
        .map_or("unknown".into(), |output| String::from_utf8_lossy(&output.stdout).trim().into())
}
