//! The machine: what it is, and how fast.

use std::hint::black_box;
use std::time::Instant;

use opscope_reports::Host;
use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind,
    System,
};

pub(crate) fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn memory() -> RefreshKind {
    RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram())
}

/// Runs `read` on what the system says of this process.
fn own_process<T>(read: impl FnOnce(&Process) -> Option<T>) -> Option<T> {
    let (mut system, id) = (System::new(), sysinfo::get_current_pid().ok()?);
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
    read(system.process(id)?)
}

/// The least of what the machine, a container, and the process's own cgroup and its parents allow.
pub(crate) fn available_memory() -> u64 {
    let system = System::new_with_specifics(memory());
    let cgroups = system.cgroup_limits().into_iter().chain(own_process(Process::cgroup_limits));
    let allowed = cgroups.map(|limits| limits.total_memory.saturating_sub(limits.rss));
    // A system that does not say is left to refuse allocations itself.
    let free = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    allowed.chain(free).min().unwrap_or(u64::MAX)
}

/// The bytes that this process holds. On Linux that leaves out the pages of mapped files, which the
/// system can take back.
pub fn memory_in_use() -> Option<u64> {
    if !cfg!(target_os = "linux") {
        return own_process(|process| Some(process.memory()));
    }
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub(crate) fn describe() -> Host {
    let system = System::new_with_specifics(memory().with_cpu(CpuRefreshKind::nothing()));
    Host {
        name: System::host_name().unwrap_or_default(),
        cpu: system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default(),
        cores: processors() as u32,
        memory_bytes: system.total_memory(),
        os: System::long_os_version().unwrap_or_default(),
        instruction_set: opscope_kernels::Isa::best().name().into(),
    }
}

/// Times fixed arithmetic that uses none of the kernels, so that only the machine can change it.
///
/// Like the kernels it keeps the core's units full. A chain of steps that wait for each other would
/// hardly notice another tenant on the same core.
pub(crate) fn calibration_ms() -> f64 {
    let (mut values, start) = ([1f32; 2048], Instant::now());
    for _ in 0..400 {
        black_box(&mut values).iter_mut().for_each(|value| *value = *value * 0.999 + 0.001);
    }
    start.elapsed().as_secs_f64() * 1e3
}

/// Measures how long this thread is ready to run while others have the processor. Linux only.
pub(crate) struct Waiting {
    start: Instant,
    waited_ns: u64,
}

impl Waiting {
    pub fn start() -> Option<Waiting> {
        let figures = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        let waited_ns = figures.split(' ').nth(1)?.parse().ok()?;
        Some(Waiting { start: Instant::now(), waited_ns })
    }

    /// The share of the time since the start.
    pub fn share(self) -> Option<f64> {
        let end = Waiting::start()?;
        let waited = end.waited_ns.saturating_sub(self.waited_ns) as f64;
        Some((waited / (end.start - self.start).as_nanos().max(1) as f64).min(1.0))
    }
}
