//! The signals of Linux and macOS.

use super::{INTERRUPTED, LAST_OUTPUT, QUIET, SOLVING, TERMINATED, exit_now};
use crate::outcome::Status;
use crate::process::allocator;
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;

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
        libc::SIGINT if !QUIET.load(Relaxed) => say(INTERRUPTED),
        libc::SIGTERM if !QUIET.load(Relaxed) => say(TERMINATED),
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
