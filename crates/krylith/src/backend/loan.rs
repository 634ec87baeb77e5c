//! Keeps an array that borrows the caller's buffer from outliving it.

use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Held by the borrower. Dropping it ends the loan.
pub(super) struct Token(NonNull<AtomicBool>);

// SAFETY: it only stores to an atomic flag.
unsafe impl Send for Token {}
// SAFETY: a shared one can do nothing.
unsafe impl Sync for Token {}

impl Drop for Token {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `with_loan` does not give up the flag before it is set.
        unsafe { self.0.as_ref() }.store(true, Release);
    }
}

/// Ends the process if the token has outlived its scope: nothing else keeps its array from the caller's freed buffer.
struct Guard<'a>(&'a AtomicBool);

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.0.load(Acquire) {
            eprintln!("krylith: a vector that borrows a buffer was moved out of its scope");
            std::process::abort();
        }
    }
}

/// Runs `scope`, which must drop the token.
#[inline]
pub(super) fn with_loan<R>(scope: impl FnOnce(Token) -> R) -> R {
    let has_ended = AtomicBool::new(false);
    let _guard = Guard(&has_ended);
    scope(Token(NonNull::from(&has_ended)))
}
