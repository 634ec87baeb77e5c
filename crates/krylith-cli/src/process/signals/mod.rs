//! Ends the process promptly and with a message. An output is never left half written: a new one gets its name only
//! once it is complete.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::install;
#[cfg(windows)]
pub use windows::install;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const INTERRUPTED: &str = "\nkrylith: interrupted; each output file is whole or untouched\n";
const TERMINATED: &str = "krylith: terminated; each output file is whole or untouched\n";

static QUIET: AtomicBool = AtomicBool::new(false);
static SOLVING: AtomicBool = AtomicBool::new(false);
static LAST_OUTPUT: OnceLock<String> = OnceLock::new();

/// Skips exit handlers, such as MPI's, which would wait for the other ranks.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions, and may be called in a signal handler.
    unsafe { libc::_exit(status) }
}

/// Leaves the message about an interruption to another rank.
pub fn be_quiet() {
    QUIET.store(true, Relaxed);
}

/// From now on, running out of memory is a way not to solve the system, and prints `output`.
pub fn begin_solving(output: String) {
    LAST_OUTPUT.get_or_init(|| output);
    SOLVING.store(true, Relaxed);
}

pub fn end_solving() {
    SOLVING.store(false, Relaxed);
}
