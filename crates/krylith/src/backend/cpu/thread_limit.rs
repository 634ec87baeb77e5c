//! What holds back a context whose caller has not set its threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Lets at most so many threads work in each context whose [threads](crate::ContextBuilder::threads) were not set, or
/// lifts the limit. It holds at once, in the whole process, for contexts that exist too. No result depends on it.
pub fn set_thread_limit(threads: Option<usize>) {
    LIMIT.store(threads.unwrap_or(usize::MAX).max(1), Relaxed);
}

#[inline]
pub(super) fn thread_limit() -> usize {
    LIMIT.load(Relaxed)
}

/// The threads that `OMP_NUM_THREADS` allows.
pub(crate) fn openmp_threads() -> Option<usize> {
    outermost_level(&std::env::var("OMP_NUM_THREADS").ok()?)
}

/// The variable lists a number for each level of nesting. OpenMP's runtimes, too, go on without one that is invalid.
fn outermost_level(list: &str) -> Option<usize> {
    list.split(',').next()?.trim().parse().ok().filter(|&threads| threads > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_number_of_the_list_counts() {
        assert_eq!(["3", " 4 ", "2,8"].map(outermost_level), [Some(3), Some(4), Some(2)]);
        assert_eq!(["", "0", "-1", "many", "1.5"].map(outermost_level), [None; 5]);
    }
}
