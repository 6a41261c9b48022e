//! How often the time gate of `opscope diff` cries wolf, and how often it catches a slowdown.

mod load;
mod model;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;

use self::model::{Edit, SPLIT_OPS, TARGETS};
use crate::binary::{Choice, Opscope};

/// The planted op takes this share of the run, and gets this much more work.
const SHARE: f64 = 0.1;
const SLOWDOWN: f64 = 0.1;

/// Measure the false alarms and the catches of the time gate
#[derive(Args)]
pub struct Arguments {
    /// What `opscope diff` is given
    #[arg(long, value_enum, default_value = "models")]
    of: Sides,
    /// Comparisons in which nothing changed
    #[arg(long, value_name = "N", default_value_t = 100)]
    unchanged: usize,
    /// Comparisons in which an op that takes a tenth of the run has 10% more to do
    #[arg(long, value_name = "N", default_value_t = 40)]
    planted: usize,
    /// Comparisons with an improvement, which must pass, and as many with an op that was split in three
    #[arg(long, value_name = "N", default_value_t = 20)]
    edited: usize,
    /// How long each side is measured
    #[arg(long, default_value = "0.3")]
    seconds: f64,
    /// Threads of background load
    #[arg(long, value_name = "N", default_value_t = 0)]
    load: u32,
    /// Another model for the unchanged comparisons (repeatable)
    #[arg(long, value_name = "MODEL")]
    model: Vec<PathBuf>,
    #[command(flatten)]
    binary: Choice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sides {
    /// Two models, which it measures in turn
    Models,
    /// Two run folders, made one after the other
    Runs,
}

struct Bench<'a> {
    arguments: &'a Arguments,
    opscope: Opscope,
    scratch: &'a Path,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let scratch = tempfile::tempdir()?;
    let bench =
        Bench { opscope: arguments.binary.get()?, arguments: &arguments, scratch: scratch.path() };
    let sizes = bench.fit_sizes()?;
    let (false_alarms, caught, misjudged) = load::beside(arguments.load, || {
        anyhow::Ok((bench.unchanged(sizes)?, bench.planted(sizes)?, bench.edited(sizes)?))
    })?;
    let is_met = 100 * false_alarms <= arguments.unchanged && 10 * caught >= 9 * arguments.planted;
    Ok(u8::from(!is_met || 10 * misjudged > arguments.edited).into())
}

impl Bench<'_> {
    /// The sizes at which each target takes its share of a run on this machine.
    fn fit_sizes(&self) -> Result<[usize; 2]> {
        let mut sizes = [200; 2];
        for _ in 0..4 {
            let shares = self.shares(sizes)?;
            let rest = (1.0 - shares[0] - shares[1]) / (1.0 - 2.0 * SHARE);
            // A multiple of ten, so that a tenth more is exact.
            sizes = [0, 1].map(|at| {
                10 * (sizes[at] as f64 * rest * SHARE / shares[at] / 10.0).round().max(1.0) as usize
            });
        }
        for (op, share) in TARGETS.iter().zip(self.shares(sizes)?) {
            println!("{op} takes {:.1}% of the run", 100.0 * share);
        }
        Ok(sizes)
    }

    fn shares(&self, sizes: [usize; 2]) -> Result<[f64; 2]> {
        let profile = self.profile(&self.write("old", sizes)?, "old")?;
        let rows = profile["by_type"].as_array().context("no times by type")?;
        let time = |row: &Value| row["time_ms"].as_f64().unwrap_or_default();
        let all: f64 = rows.iter().map(time).sum();
        Ok(TARGETS.map(|op| rows.iter().filter(|row| row["op"] == op).map(time).sum::<f64>() / all))
    }

    fn unchanged(&self, sizes: [usize; 2]) -> Result<usize> {
        let models: Vec<_> =
            [self.write("old", sizes)?].into_iter().chain(self.arguments.model.clone()).collect();
        let (count, mut alarms, mut inconclusive) = (self.arguments.unchanged, 0, 0);
        for model in models.iter().cycle().take(count) {
            let diff = self.compare(model, model)?;
            if diff["verdict"] == "regression" {
                eprintln!("false alarm on {}: {}", model.display(), diff["regressions"]);
                alarms += 1;
            }
            inconclusive += usize::from(diff["verdict"] == "inconclusive");
        }
        println!("unchanged: {alarms} false alarms in {count}; {inconclusive} inconclusive");
        Ok(alarms)
    }

    fn planted(&self, sizes: [usize; 2]) -> Result<usize> {
        let (old, mut caught) = (self.write("old", sizes)?, 0);
        for (target, op) in TARGETS.into_iter().enumerate() {
            let mut larger = sizes;
            larger[target] += (sizes[target] as f64 * SLOWDOWN).round() as usize;
            let (new, mut rows) = (self.write("new", larger)?, Vec::new());
            for _ in (target..self.arguments.planted).step_by(TARGETS.len()) {
                let diff = self.compare(&old, &new)?;
                let changes = diff["models"][0]["changes"].as_array().context("no changes")?;
                // The counts give it away as well, but only the time is on trial.
                let row =
                    changes.iter().find(|row| row["op"] == op && row["metric"] == "fused_time");
                rows.push(row.cloned().unwrap_or_default());
            }
            let [found, unsure] = ["regression", "inconclusive"]
                .map(|word| rows.iter().filter(|row| row["verdict"] == word).count());
            let mut effects: Vec<_> =
                rows.iter().filter_map(|row| row["effect"].as_f64()).collect();
            effects.sort_by(f64::total_cmp);
            let effect = 100.0 * effects.get(effects.len() / 2).unwrap_or(&f64::NAN);
            println!(
                "{op}, {effect:.1}% slower in the median: {found} caught of {}; {unsure} inconclusive",
                rows.len()
            );
            caught += found;
        }
        Ok(caught)
    }

    /// The improvements that fail, and the splits that pass or are blamed on another op.
    fn edited(&self, sizes: [usize; 2]) -> Result<usize> {
        let (old, count) = (self.write("old", sizes)?, self.arguments.edited);
        let misjudged = |edit, is_right: fn(&Value) -> bool| {
            let new = self.write_edited("new", sizes, edit)?;
            (0..count).try_fold(0, |wrong, _| {
                anyhow::Ok(wrong + usize::from(!is_right(&self.compare(&old, &new)?)))
            })
        };
        let failed = misjudged(Edit::Improved, |diff| diff["verdict"] != "regression")?;
        let missed = misjudged(Edit::Split, |diff| {
            let mut rows = diff["regressions"].as_array().into_iter().flatten();
            rows.find_map(|row| row["op"].as_str()).is_some_and(|op| SPLIT_OPS.contains(&op))
        })?;
        println!(
            "improved: {failed} of {count} failed\nsplit: {} of {count} blamed on a new op",
            count - missed
        );
        Ok(failed + missed)
    }

    fn write(&self, name: &str, sizes: [usize; 2]) -> Result<PathBuf> {
        self.write_edited(name, sizes, Edit::None)
    }

    fn write_edited(&self, name: &str, sizes: [usize; 2], edit: Edit) -> Result<PathBuf> {
        let path = self.scratch.join(name).with_extension("mlir");
        fs::write(&path, model::text(sizes, edit))?;
        Ok(path)
    }

    fn profile(&self, model: &Path, name: &str) -> Result<Value> {
        self.answer(
            self.opscope.command("profile").arg(model).arg("--out").arg(self.scratch.join(name)),
        )
    }

    fn compare(&self, old: &Path, new: &Path) -> Result<Value> {
        let mut diff = self.opscope.command("diff");
        match self.arguments.of {
            Sides::Models => diff.args([old, new]),
            Sides::Runs => {
                self.profile(old, "old")?;
                self.profile(new, "new")?;
                diff.args(["old", "new"].map(|name| self.scratch.join(name)))
            }
        };
        self.answer(&mut diff)
    }

    fn answer(&self, command: &mut Command) -> Result<Value> {
        command
            .args(["--json", "--threads=1"])
            .arg(format!("--seconds={}", self.arguments.seconds));
        let output = command.stderr(Stdio::inherit()).output()?;
        ensure!(matches!(output.status.code(), Some(0 | 1)), "{command:?} failed");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
