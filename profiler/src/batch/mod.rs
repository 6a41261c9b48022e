//! Profiles the jobs of a suite, each in a process of its own.

mod child;
mod merge;
mod stamp;
mod sweep;
mod task;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use opscope_reports::{BatchIndex, Job, JobStatus, Paths, Runtime};
use wildmatch::WildMatch;

pub use self::merge::merge;
use self::stamp::Hashes;
use self::task::Task;
use crate::{Budget, Error, Result};

/// How to run a suite. What is set here takes the place of what the suite says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BatchSettings {
    /// The `opscope` binary that measures.
    pub program: PathBuf,
    /// Part I of N, counted from 1.
    pub shard: Option<(usize, usize)>,
    /// If not empty, only the jobs whose names match one of these patterns are run.
    pub only: Vec<String>,
    /// The number of processes that measure each job.
    pub repeat: Option<u32>,
    pub budget: Option<Budget>,
    pub threads: Option<u16>,
    pub timeout: Option<Duration>,
    pub max_memory: Option<u64>,
    /// The user's runtime, to measure too, and the Python that has it.
    pub runtime: Option<Runtime>,
    pub python: Option<PathBuf>,
    /// The name or the file of a target to place the ops on.
    pub target: Option<PathBuf>,
    pub stop: Arc<AtomicBool>,
}

/// Profiles a TOML suite or a folder of models into `out`, keeping what is already there of it.
///
/// `progress` gets the share that is done, and the name of the job that is next. Returns the index
/// of the whole suite, and the jobs that this call was to run.
pub fn batch(
    suite: &Path,
    out: &Path,
    settings: &BatchSettings,
    progress: &mut dyn FnMut(f64, &str),
) -> Result<(BatchIndex, Vec<Job>)> {
    let cases = opscope_datasets::read_suite(suite)
        .map_err(|e| Error::invalid(e).in_file(suite.display()))?;
    settings.target.as_ref().map(crate::Target::open).transpose()?;
    let mut hashes = Hashes::default();
    let mut tasks: Vec<_> =
        cases.into_iter().map(|case| Task::new(case, settings, &mut hashes)).collect();
    let mut names = std::collections::HashSet::new();
    if let Some(twin) = tasks.iter().find(|task| !names.insert(&task.job.name)) {
        let message = format!("two jobs are called {}; give them names", twin.job.name);
        return Err(Error::invalid(message).in_file(suite.display()));
    }
    let chosen = choose(&tasks, settings)?;
    BatchIndex::check_destination(out)?;
    for task in &mut tasks {
        let known = task.job.stored(out)?.map(|job| job.external_files);
        task.stamp(known.unwrap_or_default(), &mut hashes);
    }
    let index = |tasks: &[Task]| {
        BatchIndex::write(out, &Vec::from_iter(tasks.iter().map(|task| task.job.clone())))
    };

    let resume = |&at: &usize| {
        let job = tasks[at].job.resumed(out)?;
        Ok(if job.status.is_failure() { tasks[at].job.clone() } else { job })
    };
    let mut jobs = chosen.iter().map(resume).collect::<Result<Vec<_>>>()?;
    let wanted: u32 =
        chosen.iter().zip(&jobs).map(|(&at, job)| tasks[at].repeat.saturating_sub(job.runs)).sum();
    // If this batch is cut short, an earlier index must not pass for its result.
    if wanted > 0 && BatchIndex::jobs_of(out).is_ok() {
        index(&tasks)?;
    }
    let mut done = 0;
    // A job's repeats are spread over the batch, so that they meet the machine in different states.
    for number in 1..=chosen.iter().map(|&at| tasks[at].repeat).max().unwrap_or(0) {
        for (&at, job) in chosen.iter().zip(&mut jobs) {
            let task = &mut tasks[at];
            if number > task.repeat || number <= job.runs || job.status.is_failure() {
                continue;
            }
            progress(f64::from(done) / f64::from(wanted), &job.name);
            // An earlier record must not vouch for the run folder that is about to be replaced.
            job.record(out)?;
            let (status, error) = child::run(task, &job.run_folder(out, number), settings)?;
            if status == JobStatus::Done {
                task.stamp(job.named_files(out, number)?, &mut hashes);
            }
            let runs = job.runs + u32::from(status == JobStatus::Done);
            let error = error.map(|error| Paths::here().text(&error));
            *job = Job { status, runs, error, ..task.job.clone() };
            job.record(out)?;
            done += 1;
        }
    }
    Ok((index(&tasks)?, jobs))
}

/// The positions of the tasks that this call is to run.
fn choose(tasks: &[Task], settings: &BatchSettings) -> Result<Vec<usize>> {
    let (shard, shards) = settings.shard.unwrap_or((1, 1));
    if !(1..=shards).contains(&shard) {
        return Err(Error::invalid(format!(
            "there is no shard {shard} of {shards}; they are counted from 1"
        )));
    }
    let patterns: Vec<_> = settings.only.iter().map(|pattern| WildMatch::new(pattern)).collect();
    if let Some(idle) =
        patterns.iter().find(|pattern| !tasks.iter().any(|task| pattern.matches(&task.job.name)))
    {
        return Err(Error::invalid(format!("no job is named {idle}")));
    }
    let is_wanted = |&at: &usize| {
        patterns.is_empty() || patterns.iter().any(|p| p.matches(&tasks[at].job.name))
    };
    Ok((0..tasks.len()).skip(shard - 1).step_by(shards).filter(is_wanted).collect())
}
