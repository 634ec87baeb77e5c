//! Address space that is set aside for allocations that cannot return an error.
//!
//! A `Vec` that cannot grow aborts the process, and a dependency's cannot be changed. So where a limit can make
//! allocations fail, an operation first claims enough for those that it makes between two fallible ones. The
//! [`Allocator`](super::allocator::Allocator) gives them part of the reserve, and the next fallible allocation
//! fails unless the reserve can be made whole. Its pages are never touched, so it takes no memory.

use super::system_memory::{has_limit, remap};
use crate::base::lock;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Always held, for what does not grow with the problem.
const BASE: usize = 8 << 20;
/// A multiple of every page size, and the most that `malloc` adds to a request.
const STEP: usize = 1 << 20;
/// Kept free for what does not pass through the allocator: a stack that grows, the C library, MPI.
const SLACK: usize = 2 << 20;
/// The bytes that a thread may allocate between two looks at the slack.
const STRIDE: usize = 1 << 17;

struct Reserve {
    start: usize,
    held: usize,
    wanted: usize,
}

static RESERVE: Mutex<Reserve> = Mutex::new(Reserve { start: 0, held: 0, wanted: 0 });
/// Whether the program's allocator draws on the reserve. If not, there is none.
static IS_OPEN: AtomicBool = AtomicBool::new(false);
/// What [`is_limited`] last found.
static WAS_LIMITED: AtomicBool = AtomicBool::new(false);
/// Whether less is held than is wanted.
static IS_SHORT: AtomicBool = AtomicBool::new(false);

impl Reserve {
    fn resize(&mut self, bytes: usize) -> bool {
        // SAFETY: the mapping is ours, and nothing points into it.
        let moved = unsafe { remap(self.start, self.held, bytes) };
        if let Some(start) = moved {
            self.start = start;
            self.held = bytes;
        }
        IS_SHORT.store(self.held < self.wanted, Relaxed);
        moved.is_some()
    }

    /// Says whether any is left.
    fn release(&mut self, bytes: usize) -> bool {
        self.resize(self.held.saturating_sub(bytes)) && self.held > 0
    }
}

/// Takes the base, the first time.
#[inline]
pub(super) fn open() {
    if !IS_OPEN.load(Relaxed) && !IS_OPEN.swap(true, Relaxed) {
        let mut reserve = lock(&RESERVE);
        reserve.wanted += BASE;
        reserve.resize(BASE);
    }
}

/// Frees part of the reserve, until `allocate` finds its `bytes` or nothing is left.
#[cold]
pub(super) fn draw(bytes: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let mut reserve = lock(&RESERVE);
    loop {
        let has_more = reserve.release(bytes.next_multiple_of(STEP) + STEP + SLACK);
        let block = allocate();
        if !block.is_null() || !has_more {
            return block;
        }
    }
}

/// After an allocation of `bytes`: if too little is free now, frees some of the reserve.
#[inline]
pub(super) fn keep_slack(bytes: usize) {
    thread_local!(static UNSEEN: Cell<usize> = const { Cell::new(0) });
    if bytes < STRIDE && !WAS_LIMITED.load(Relaxed) {
        return;
    }
    // A thread that could not get a heap of its own takes a page for every block.
    let unseen = UNSEEN.get() + bytes.max(4096);
    UNSEEN.set(if unseen < STRIDE { unseen } else { 0 });
    if unseen >= STRIDE && !has_room(SLACK) {
        lock(&RESERVE).release(SLACK);
    }
}

#[inline]
pub(super) fn is_short() -> bool {
    IS_SHORT.load(Relaxed)
}

/// Makes the reserve whole, and says whether it is.
#[inline]
pub(super) fn refill() -> bool {
    !is_short() || {
        let mut reserve = lock(&RESERVE);
        let wanted = reserve.wanted;
        has_room(wanted.saturating_sub(reserve.held) + SLACK) && reserve.resize(wanted)
    }
}

/// Whether a modest allocation can fail. Otherwise the system promises memory freely, and a reserve is of no use.
pub(crate) fn is_limited() -> bool {
    let is_limited = has_limit();
    // Every allocation reads it, so it is written only when it changes.
    if WAS_LIMITED.load(Relaxed) != is_limited {
        WAS_LIMITED.store(is_limited, Relaxed);
    }
    is_limited
}

fn has_room(bytes: usize) -> bool {
    // SAFETY: the mapping is new, and is removed at once.
    !is_limited() || unsafe { remap(0, 0, bytes).and_then(|start| remap(start, bytes, 0)).is_some() }
}

/// Whether a thread with a stack of this many bytes can start now.
///
/// One that gets its stack, but not the little more that the C library then needs, ends the process.
pub fn has_room_for_thread(stack: usize) -> bool {
    has_room(stack + SLACK)
}

/// An addition to the reserve, until it is dropped.
#[must_use]
pub(crate) struct Claim(usize);

impl Claim {
    pub(super) fn new(bytes: usize) -> Option<Self> {
        let is_needed = bytes > BASE / 8 && IS_OPEN.load(Relaxed) && is_limited();
        let claim = Claim(if is_needed { bytes.checked_next_multiple_of(STEP)? } else { 0 });
        if is_needed {
            let mut reserve = lock(&RESERVE);
            reserve.wanted += claim.0;
            IS_SHORT.store(true, Relaxed);
        }
        refill().then_some(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.0 > 0 {
            let mut reserve = lock(&RESERVE);
            reserve.wanted -= self.0;
            let kept = reserve.held.min(reserve.wanted);
            reserve.resize(kept);
        }
    }
}
