//! Keeps an array that borrows the caller's buffer from outliving it.

use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Held by the borrower. The loan ends when it and its clones are dropped.
pub(super) struct Token(NonNull<AtomicUsize>);

// SAFETY: it only changes an atomic count.
unsafe impl Send for Token {}
// SAFETY: as above.
unsafe impl Sync for Token {}

impl Token {
    /// For a loan whose end the lender vouches for.
    pub fn unwatched() -> Self {
        static TOKENS: AtomicUsize = AtomicUsize::new(0);
        TOKENS.fetch_add(1, Relaxed);
        Token(NonNull::from(&TOKENS))
    }

    fn count(&self) -> &AtomicUsize {
        // SAFETY: `with_loan` does not give up the count before it is zero.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Token {
    fn clone(&self) -> Self {
        self.count().fetch_add(1, Relaxed);
        Token(self.0)
    }
}

impl Drop for Token {
    #[inline]
    fn drop(&mut self) {
        self.count().fetch_sub(1, Release);
    }
}

/// Ends the process if the token has outlived its scope: nothing else keeps its array from the caller's freed buffer.
struct Guard<'a>(&'a AtomicUsize);

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.0.load(Acquire) != 0 {
            eprintln!("krylith: a vector that borrows a buffer was moved out of its scope");
            std::process::abort();
        }
    }
}

/// Runs `scope`, which must drop the token.
#[inline]
pub(super) fn with_loan<R>(scope: impl FnOnce(Token) -> R) -> R {
    let tokens = AtomicUsize::new(1);
    let _guard = Guard(&tokens);
    scope(Token(NonNull::from(&tokens)))
}
