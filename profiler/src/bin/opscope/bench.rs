use std::path::PathBuf;

use clap::Args;
use opscope::{Model, Result};
use opscope_reports::duration;

use crate::flags::{self, Deployment, Execution, Length, Plan};
use crate::output;

/// Measure latency, without instrumentation
#[derive(Args)]
#[command(after_help = "Example:\n  opscope bench zoo:bert-base --threads 1 --plan as-written")]
pub struct Arguments {
    #[arg(help = flags::MODEL_HELP)]
    model: PathBuf,
    #[arg(long, value_enum, default_value_t, conflicts_with = "runtime")]
    plan: Plan,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    narrowing: flags::Narrowing,
    #[command(flatten)]
    deployment: Deployment,
    #[command(flatten)]
    length: Length,
}

pub fn main(arguments: Arguments) -> Result<()> {
    let (mut settings, budget) = (arguments.execution.settings(), arguments.length.budget());
    arguments.narrowing.add_to(&mut settings);
    arguments.deployment.add_to(&mut settings)?;
    let model = Model::open_with(&arguments.model, &settings.reading)?;
    let latency = model.bench(
        &settings,
        arguments.plan.into(),
        budget,
        &mut output::progress("Measuring"),
    )?;
    if arguments.json {
        return output::print_json(&latency);
    }
    output::notes(&latency.notes);
    let [median, p99, min, setup] =
        [latency.median_ms, latency.p99_ms, latency.min_ms, latency.setup_ms].map(duration);
    let (runs, threads) = (latency.runs, latency.threads);
    let whose = latency.runtime.map(|runtime| format!("{runtime}: ")).unwrap_or_default();
    let partial = if latency.partial { " (partial)" } else { "" };
    output::print(format!(
        "{whose}median {median}{partial}, p99 {p99}, min {min}; runs {runs}, threads {threads}, set-up {setup}\n"
    ))
}
