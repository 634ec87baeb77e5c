//! What the operating system lets this process have, and mappings that count against that.
//!
//! The allocator calls `has_limit` and `remap`, so they must not allocate.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// The most bytes that this process could ever hold: the machine's memory, or a limit set on the
/// process or its container. For refusing input only: no result may depend on it.
pub(crate) fn ceiling() -> usize {
    system::ceiling()
}

/// Whether the system refuses memory at some limit, instead of promising it freely.
pub(super) fn has_limit() -> bool {
    system::has_limit()
}

/// Gives a mapping another length; one of length zero does not exist. It is writable, so that every limit counts it.
/// If that fails, the mapping stays as it was.
///
/// # Safety
/// The lengths are whole pages. Unless `old` is zero, `start` and `old` are those of a mapping that nothing points into.
pub(super) unsafe fn remap(start: usize, old: usize, new: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        match (old, new) {
            _ if old == new => Some(start),
            (0, _) => system::map(new),
            (_, 0) => system::unmap(start, old).then_some(0),
            _ => system::resize(start, old, new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_grows_and_shrinks_and_survives_a_refusal() {
        const STEP: usize = 1 << 20;
        let mut start = 0;
        let mut held = 0;
        for len in [2 * STEP, 5 * STEP, STEP, 3 * STEP] {
            // SAFETY: the mapping is this test's, and has the length that was last granted.
            unsafe {
                start = remap(start, held, len).unwrap();
                held = len;
                assert_eq!(remap(start, held, 1 << 60), None);
                assert_eq!(((start + held - 1) as *const u8).read_volatile(), 0);
            }
        }
        // SAFETY: as above.
        assert_eq!(unsafe { remap(start, held, 0) }, Some(0));
    }

    #[test]
    fn the_ceiling_is_that_of_a_real_machine() {
        assert!((1 << 26..1 << 50).contains(&ceiling()), "{}", ceiling());
    }
}
