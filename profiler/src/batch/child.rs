//! One process of a batch, and its limits.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use opscope_reports::JobStatus;
use wait_timeout::ChildExt;

use super::BatchSettings;
use super::task::Task;
use crate::{Error, ErrorKind, Result};

const POLL: Duration = Duration::from_millis(200);
/// The process keeps its limits itself, and says why it stops. It is killed only this far past its time.
const SPARE_TIME: Duration = Duration::from_secs(5);
const LONGEST_MESSAGE: u64 = 4096;

/// Profiles into `folder`. What goes wrong with the model is the job's status, and no error.
pub(super) fn run(
    task: &Task,
    folder: &Path,
    settings: &BatchSettings,
) -> Result<(JobStatus, Option<String>)> {
    let attempt = || {
        // A file cannot fill up and block the process, as a pipe can.
        let mut log = tempfile::tempfile()?;
        let mut child = Command::new(&settings.program)
            .args(["profile", "--json", "--out"])
            .arg(std::path::absolute(folder)?)
            .arg(format!("--job={}", task.job.name))
            .arg(format!("--timeout={}", task.timeout.as_secs_f64()))
            .args(task.max_memory.map(|limit| format!("--max-memory={limit}")))
            .args(&task.arguments)
            .env("NO_COLOR", "1")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            .spawn()?;
        let ending = supervise(&mut child, task.timeout, settings)?;
        let mut said = Vec::new();
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LONGEST_MESSAGE)))?;
        log.read_to_end(&mut said)?;
        std::io::Result::Ok((ending, String::from_utf8_lossy(&said).into_owned()))
    };
    let (ending, said) =
        attempt().map_err(|cause| Error::invalid(cause).in_file(settings.program.display()))?;
    if settings.stop.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Stopped, "the batch was stopped"));
    }
    let said = said.trim().trim_start_matches("error: ").to_owned();
    let (status, message) = match ending.map(|exit| (exit.code(), exit)) {
        Ok((Some(0), _)) => return Ok((JobStatus::Done, None)),
        Ok((Some(1), _)) => (JobStatus::CheckFailed, said),
        Ok((Some(2), _)) => (JobStatus::Failed, said),
        Ok((Some(3), _)) => (JobStatus::Unsupported, said),
        Ok((_, exit)) => {
            (JobStatus::Failed, format!("it ended with {exit}\n{said}").trim_end().into())
        }
        Err(reason) => (JobStatus::Failed, reason),
    };
    Ok((status, Some(message)))
}

/// How the process ended by itself, or why it was killed.
fn supervise(
    child: &mut Child,
    timeout: Duration,
    settings: &BatchSettings,
) -> std::io::Result<std::result::Result<ExitStatus, String>> {
    let start = Instant::now();
    let reason = loop {
        if let Some(exit) = child.wait_timeout(POLL)? {
            return Ok(Ok(exit));
        }
        if start.elapsed() > timeout.saturating_add(SPARE_TIME) {
            break format!("it passed the time limit of {} s (--timeout)", timeout.as_secs_f64());
        } else if settings.stop.load(Ordering::Relaxed) {
            break "it was stopped".into();
        }
    };
    child.kill()?;
    child.wait()?;
    Ok(Err(reason))
}
