//! Ends a run when its time is up, when it passes its memory limit, or on Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use bytesize::ByteSize;

use crate::output;

/// How long a single op, or reading a file, may go on after it was told to stop.
const GRACE: Duration = Duration::from_secs(2);

static REASON: OnceLock<(u8, String)> = OnceLock::new();

/// The flag that tells the library to stop.
pub fn watch(timeout: Option<Duration>) -> Arc<AtomicBool> {
    let flag = Arc::<AtomicBool>::default();
    let on_signal = flag.clone();
    // Without the handler Ctrl-C still ends the program, only less politely.
    let _ = ctrlc::set_handler(move || stop(&on_signal, 130, "interrupted".into()));
    if let Some(timeout) = timeout {
        let flag = flag.clone();
        thread::spawn(move || {
            thread::sleep(timeout);
            stop(
                &flag,
                2,
                format!("the time limit of {} s has passed (--timeout)", timeout.as_secs_f64()),
            );
        });
    }
    flag
}

/// Ends the process once it holds more than `limit`, whatever for. The library counts its tensors and
/// refuses before it allocates them; this catches all that it does not count.
pub fn watch_memory(limit: u64) {
    /// The program needs some memory of its own, however small the model.
    const LEAST: u64 = 32 << 20;
    /// The bytes that a process can fill in a second. It is looked at only when it could have come to
    /// the limit, so that timed runs with room to spare are left alone.
    const FILL_RATE: f64 = 4e9;
    thread::spawn(move || {
        while let Some(used) = opscope::memory_in_use() {
            let Some(room) = limit.max(LEAST).checked_sub(used) else {
                output::error(&format!(
                    "the process came to hold {} of memory, and the limit is {} (--max-memory sets the limit)",
                    ByteSize(used),
                    ByteSize(limit)
                ));
                std::process::exit(2);
            };
            thread::sleep(Duration::from_secs_f64((room as f64 / FILL_RATE).max(0.005)));
        }
    });
}

/// The exit status and the message for a run that was stopped.
pub fn reason() -> (u8, String) {
    REASON.get().cloned().unwrap_or((2, "the run was stopped".into()))
}

fn stop(flag: &AtomicBool, status: u8, message: String) {
    let (status, message) = REASON.get_or_init(|| (status, message));
    flag.store(true, Ordering::Relaxed);
    thread::sleep(GRACE);
    output::error(message);
    std::process::exit((*status).into());
}
