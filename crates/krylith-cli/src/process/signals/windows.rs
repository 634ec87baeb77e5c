//! The console's events on Windows. No handler can catch an abort there, so Rust's own message tells of a failed
//! allocation.

use super::{INTERRUPTED, QUIET, TERMINATED, exit_now};
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

/// It runs on a thread of its own.
extern "system" fn on_event(event: u32) -> BOOL {
    if !QUIET.load(Relaxed) {
        let message = if matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) { INTERRUPTED } else { TERMINATED };
        std::io::stderr().write_all(message.as_bytes()).ok();
    }
    // This status tells a shell to stop its script.
    exit_now(STATUS_CONTROL_C_EXIT)
}

pub fn install() {
    // SAFETY: the handler is a plain function.
    unsafe { SetConsoleCtrlHandler(Some(on_event), true.into()) };
}
