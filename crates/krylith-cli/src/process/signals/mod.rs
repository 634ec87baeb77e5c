//! Ends the process promptly and with a message. Output files need no cleaning up: a new one gets
//! its name only once it is complete.

use super::allocator;
use crate::outcome::Status;
use libc::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static QUIET: AtomicBool = AtomicBool::new(false);
static SOLVING: AtomicBool = AtomicBool::new(false);
static LAST_OUTPUT: OnceLock<String> = OnceLock::new();

/// Skips exit handlers, such as MPI's, which would wait for the other ranks.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions, and may be called in a signal handler.
    unsafe { libc::_exit(status) }
}

fn write(stream: c_int, message: &str) {
    // SAFETY: the pointer and length are those of a string, and `write` may be called in a signal handler.
    unsafe { libc::write(stream, message.as_ptr().cast(), message.len()) };
}

fn say(message: &str) {
    write(libc::STDERR_FILENO, message);
}

extern "C" fn on_signal(signal: c_int) {
    match signal {
        // Rust aborts when an allocation that cannot report failure does fail.
        libc::SIGABRT if allocator::has_failed() && !SOLVING.load(Relaxed) => {
            say("krylith: out of memory: allow more, or use more nodes\n");
            exit_now(Status::BadInput as i32)
        }
        libc::SIGABRT if allocator::has_failed() => {
            if !QUIET.load(Relaxed) {
                write(libc::STDOUT_FILENO, LAST_OUTPUT.get().map_or("", String::as_str));
            }
            say("krylith: out of memory: allow more, use more nodes, or choose a lighter solver such as --pc jacobi\n");
            exit_now(Status::NotSolved as i32)
        }
        libc::SIGINT if !QUIET.load(Relaxed) => say("\nkrylith: interrupted; each output file is whole or untouched\n"),
        libc::SIGTERM if !QUIET.load(Relaxed) => say("krylith: terminated; each output file is whole or untouched\n"),
        _ => (),
    }
    // SAFETY: both calls may be made in a signal handler. Dying of the signal tells a shell to stop its script.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

pub fn install() {
    // SAFETY: the handler makes only calls that are allowed in one.
    unsafe {
        // A file past `ulimit -f` then fails to be written, like one on a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGABRT] {
            if libc::signal(signal, on_signal as extern "C" fn(c_int) as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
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
