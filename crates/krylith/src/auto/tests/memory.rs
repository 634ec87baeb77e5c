use super::*;
use crate::Reuse;
use crate::testing::alone;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// This thread's bytes in use.
    static USAGE: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        USAGE.set(USAGE.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        USAGE.set(USAGE.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn ten_thousand_solves_with_new_values_hold_memory_flat() {
    let mut a = dense(&[&[2.0, -1.0], &[-1.0, 2.0]]).matrix(&alone(1));
    let (b, mut x) = (a.vector_from(&[1.0, 1.0]).unwrap(), a.zero_vector().unwrap());
    let all = [named("cg", "jacobi"), named("cg", "amg"), named("gmres", "ilu0"), Options::default()];
    let mut solvers = all.map(|options| Solver::new(&a, &options).unwrap());
    let mut held = Vec::with_capacity(10_000);
    for step in 0..10_000 {
        let diagonal = 2.0 + (step % 5) as f64;
        a.set_values(&[diagonal, -1.0, -1.0, diagonal]).unwrap();
        solvers[step % 4].update(&a, Reuse::Refresh).unwrap();
        solvers[step % 4].solve(&b, &mut x).unwrap();
        held.push(USAGE.get());
    }
    assert_eq!(held[100..120], held[9980..]);
}
