use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, value_parser};
use opscope::{BatchSettings, Result};
use opscope_reports::{BatchIndex, Job, JobStatus, View};

use crate::flags::{self, Deployment, Length};
use crate::{output, stop};

/// Profile many models, each in a process of its own; write an index page and one data set
#[derive(Args)]
#[command(
    after_help = "A flag takes the place of what the suite says. The same command again resumes a batch.

Examples:
  opscope batch models/ --out batch
  opscope batch suite.toml --shard 1/2 --out shards/1
  opscope batch --merge shards/* --out batch"
)]
pub struct Arguments {
    /// A TOML suite, or a folder of models
    #[arg(required_unless_present = "merge")]
    suite: Option<PathBuf>,
    /// The batch folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Run only the Ith of N parts, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
    /// Join the batch folders of shards, and measure nothing
    #[arg(long, value_name = "DIR", num_args = 1.., conflicts_with_all = ["suite", "shard", "only", "repeat"])]
    merge: Vec<PathBuf>,
    /// Run only the jobs whose names match (repeatable)
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Measure each job in this many processes [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    repeat: Option<u16>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// [default: one for each processor]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024), help_heading = "Limits of each process")]
    threads: Option<u16>,
    /// [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds, help_heading = "Limits of each process")]
    timeout: Option<Duration>,
    /// Such as 8GiB [default: what is available]
    #[arg(long, value_name = "SIZE", help_heading = "Limits of each process")]
    max_memory: Option<ByteSize>,
    #[command(flatten)]
    deployment: Deployment,
    #[command(flatten)]
    placing: flags::Placing,
    #[command(flatten)]
    length: Length,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (index, owed) = match &arguments.suite {
        Some(suite) => {
            let mut progress = output::named_progress();
            opscope::batch(suite, &arguments.out, &arguments.settings()?, &mut progress)?
        }
        None => {
            let index = opscope::merge(&arguments.merge, &arguments.out)?;
            let jobs = index.jobs.clone();
            (index, jobs)
        }
    };
    present(&index, arguments.json, None)?;
    Ok(status(&owed))
}

pub fn present(index: &BatchIndex, json: bool, top: Option<usize>) -> Result<()> {
    match json {
        true => output::print_json(&index.json()),
        false => output::print(index.terminal(&View { top, ..flags::terminal() })),
    }
}

/// That of the worst of the jobs.
pub fn status(owed: &[Job]) -> ExitCode {
    let statuses = [
        (JobStatus::Failed, 2),
        (JobStatus::Pending, 2),
        (JobStatus::CheckFailed, 1),
        (JobStatus::Unsupported, 3),
    ];
    let worst =
        statuses.into_iter().find(|(status, _)| owed.iter().any(|job| job.status == *status));
    worst.map_or(0, |(_, code)| code).into()
}

impl Arguments {
    fn settings(&self) -> Result<BatchSettings> {
        let mut settings = BatchSettings::default();
        settings.program = std::env::current_exe().map_err(output::invalid)?;
        settings.shard = self.shard;
        settings.only.clone_from(&self.only);
        settings.repeat = self.repeat.map(u32::from);
        settings.budget = self.length.stated();
        settings.threads = self.threads;
        settings.timeout = self.timeout;
        settings.max_memory = self.max_memory.map(|size| size.as_u64());
        settings.runtime = self.deployment.runtime;
        settings.python.clone_from(&self.deployment.python);
        settings.target.clone_from(&self.placing.target);
        settings.stop = stop::watch(None);
        Ok(settings)
    }
}

fn shard(text: &str) -> std::result::Result<(usize, usize), &'static str> {
    let parts =
        text.split_once('/').and_then(|(part, all)| Some((part.parse().ok()?, all.parse().ok()?)));
    parts.ok_or("write it as 1/4")
}
