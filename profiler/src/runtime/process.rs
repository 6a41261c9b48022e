//! The driver's processes: a guard, which cleans up once its input closes, and the worker under it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use opscope_reports::{Runtime, bytes};
use serde::Deserialize;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tempfile::TempDir;
use wait_timeout::ChildExt;

use crate::{Error, ErrorKind, Result, Settings};

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("driver/", $name)))),*] };
}

const DRIVER: &[(&str, &str)] = sources![
    "channel.py",
    "guard.py",
    "job.py",
    "litert_profiler.py",
    "run_litert.py",
    "run_onnxruntime.py",
    "run_tensorflow.py",
    "run_xla.py",
    "worker.py"
];

const POLL: Duration = Duration::from_millis(100);
/// A worker that owes an answer, and uses no processor for this long, waits for what will not come.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// What timers in its background may use meanwhile.
const IDLE_USE_MS: u64 = 50;
/// For the guard to clean up in.
const GRACE: Duration = Duration::from_millis(1500);
const LAST_BYTES: u64 = 4096;
const LAST_LINES: usize = 12;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    /// With the runtime's version.
    Loaded(String),
    /// In this many milliseconds.
    Ran(f64),
    NoProfiler(String),
    Written,
    Missing(String),
    Refused(String),
    /// From the guard: the worker's process id, and later its exit status, or minus its signal.
    Worker(u32),
    Ended(i32),
}

pub(super) struct Driver {
    runtime: Runtime,
    python: String,
    guard: Child,
    worker: Option<Pid>,
    answers: Receiver<Answer>,
    /// All else that it prints. A file cannot fill up and block it, as a pipe can.
    log: File,
    folder: TempDir,
    stop: Arc<AtomicBool>,
    max_memory: u64,
    system: System,
}

impl Driver {
    pub fn start(runtime: Runtime, settings: &Settings) -> Result<Driver> {
        let unpacked = || {
            let folder = tempfile::Builder::new().prefix("opscope-").tempdir()?;
            for (name, text) in DRIVER {
                std::fs::write(folder.path().join(name), text)?;
            }
            let log = tempfile::tempfile()?;
            std::io::Result::Ok((folder, log.try_clone()?, log))
        };
        let (folder, log, errors) = unpacked()
            .map_err(|cause| Error::invalid(cause).in_file(std::env::temp_dir().display()))?;
        let python = settings.python.clone().unwrap_or_else(default_python);
        let mut command = Command::new(&python);
        command.arg("-B").arg(folder.path().join("guard.py")).env("TMPDIR", folder.path());
        // Or PYTHONSAFEPATH would keep the driver from finding its own modules.
        command.env_remove("PYTHONSAFEPATH");
        // A signal to our group, as from Ctrl-C, must leave the guard alive to clean up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn();
        let python = python.display().to_string();
        let mut guard = spawned.map_err(|cause| {
            Error::invalid(format!("cannot start {python}: {cause} (--python names the Python)"))
        })?;
        Ok(Driver {
            runtime,
            python,
            answers: listen(guard.stdout.take().expect("it is piped")),
            guard,
            worker: None,
            log,
            folder,
            stop: settings.stop.clone(),
            max_memory: settings.memory_limit() as u64,
            system: System::new(),
        })
    }

    /// Where the job is written, and what comes of it. It goes when the driver does.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Gives a command, a method of the worker with its arguments, and sleeps until the answer.
    pub fn ask(&mut self, command: serde_json::Value) -> Result<Answer> {
        // If it has ended, the answers say how.
        let _ =
            self.guard.stdin.as_ref().map(|mut to| to.write_all(format!("{command}\n").as_bytes()));
        let (mut idle, mut used) = (Duration::ZERO, 0);
        loop {
            if self.stop.load(Ordering::Relaxed) {
                let message = self.with_last_words("was stopped");
                return Err(Error::new(ErrorKind::Stopped, message));
            }
            let what = match self.answers.recv_timeout(POLL) {
                Ok(Answer::Worker(id)) => {
                    self.worker = Some(Pid::from_u32(id));
                    continue;
                }
                Ok(Answer::Missing(words)) => return Err(self.missing(&words)),
                Ok(Answer::Refused(words)) => {
                    let product = self.runtime.product();
                    return Err(Error::invalid(format!("{product} failed:{}", quoted(&words))));
                }
                Ok(Answer::Ended(signal @ ..0)) => format!("crashed with signal {}", -signal),
                Ok(Answer::Ended(status)) => format!("ended with status {status}"),
                Ok(answer @ Answer::Loaded(_)) => return self.processor_time().and(Ok(answer)),
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Disconnected) => {
                    format!("did not start: {} ended, and may be no Python 3", self.python)
                }
                Err(RecvTimeoutError::Timeout) => {
                    let now = self.processor_time()?;
                    (idle, used) = match now < used + IDLE_USE_MS {
                        true => (idle + POLL, used),
                        false => (Duration::ZERO, now),
                    };
                    if idle < LONGEST_IDLE {
                        continue;
                    }
                    format!("hangs: it has used no processor time for {} s", idle.as_secs())
                }
            };
            return Err(Error::invalid(self.with_last_words(&what)));
        }
    }

    /// The milliseconds that the worker has used, or an error if it has too much memory.
    fn processor_time(&mut self) -> Result<u64> {
        let id = self.worker.unwrap_or(Pid::from_u32(self.guard.id()));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        let Some(process) = self.system.process(id) else { return Ok(0) };
        if process.memory() > self.max_memory {
            let (product, limit) = (self.runtime.product(), bytes(self.max_memory));
            let message = format!("{product} passed the memory limit of {limit} (--max-memory)");
            return Err(Error::invalid(message));
        }
        Ok(process.accumulated_cpu_time())
    }

    fn missing(&self, words: &str) -> Error {
        let package = match self.runtime {
            Runtime::LiteRt => "ai-edge-litert",
            Runtime::Xla => "jax",
            other => other.word(),
        };
        let python = shlex::try_quote(&self.python).unwrap_or_default();
        Error::invalid(format!(
            "{python} cannot import {}: {words}\nInstall it, or name another Python with --python:\n  \
             {python} -m pip install {package}",
            self.runtime.product()
        ))
    }

    fn with_last_words(&mut self, what: &str) -> String {
        let mut said = Vec::new();
        let length = self.log.metadata().map_or(0, |file| file.len());
        let _ = self.log.seek(SeekFrom::Start(length.saturating_sub(LAST_BYTES)));
        let _ = (&self.log).take(LAST_BYTES).read_to_end(&mut said);
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
        match lines[lines.len().saturating_sub(LAST_LINES)..].join("\n") {
            last if last.is_empty() => format!("{} {what}", self.runtime.product()),
            last => format!("{} {what}. Its last words:{}", self.runtime.product(), quoted(&last)),
        }
    }
}

/// pip puts the program beside its environment's Python, which need not be on the path.
fn default_python() -> PathBuf {
    let name = if cfg!(windows) { "python.exe" } else { "python3" };
    let program = std::env::current_exe().and_then(|program| program.canonicalize());
    let beside = program.ok().map(|program| program.with_file_name(name));
    beside.filter(|python| python.is_file()).unwrap_or_else(|| name.into())
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.guard.stdin.take());
        let _ = self.guard.wait_timeout(GRACE);
        // Whatever is left, such as a process that the runtime started, is in the guard's group.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.guard),
            rustix::process::Signal::KILL,
        );
        let _ = self.guard.kill().and_then(|()| self.guard.wait());
    }
}

/// The marked lines of the driver's output, as they come.
fn listen(output: ChildStdout) -> Receiver<Answer> {
    let (sender, answers) = channel();
    let lines = BufReader::new(output).split(b'\n').map_while(std::io::Result::ok);
    let parsed = |line: Vec<u8>| serde_json::from_slice(line.strip_prefix(b"opscope:")?).ok();
    std::thread::spawn(move || lines.filter_map(parsed).try_for_each(|answer| sender.send(answer)));
    answers
}

/// A runtime's words may quote the model, and must not drive the terminal.
fn quoted(words: &str) -> String {
    let shown = |line: &str| line.replace(char::is_control, " ");
    words.lines().take(2 * LAST_LINES).map(|line| format!("\n  {:.500}", shown(line))).collect()
}
