//! The buffer into which faer's dense products pack their operands.
//!
//! A thread's first product allocates it, at twice the size of the machine's last-level caches, and aborts if it cannot.

use crate::backend::cpu::{memory, reserve};
use crate::base::error::Result;
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use std::cell::Cell;
use std::collections::HashMap;
use std::fs;

/// faer multiplies smaller matrices without packing.
const SIDE: usize = 32;
/// What faer assumes of a machine with less, or with no third level.
const LEAST_CACHE: usize = 16 << 20;

fn cache_bytes() -> usize {
    let cache = |cpu: fs::DirEntry| {
        let read = |name| fs::read_to_string(cpu.path().join("cache/index3").join(name)).ok();
        let kilobytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        Some((read("shared_cpu_list")?, kilobytes << 10))
    };
    let cpus = fs::read_dir("/sys/devices/system/cpu").into_iter().flatten().flatten();
    let by_sharers: HashMap<_, _> = cpus.filter_map(cache).collect();
    by_sharers.values().sum::<usize>().max(LEAST_CACHE)
}

/// Under a limit on memory, makes this thread's buffer now, while that can still be refused.
pub(crate) fn allocate() -> Result<()> {
    thread_local!(static EXISTS: Cell<bool> = const { Cell::new(false) });
    if !EXISTS.get() && reserve::is_limited() {
        let zeros = Mat::<f64>::zeros(SIDE, SIDE);
        let mut product = zeros.clone();
        memory::with_room(2 * cache_bytes(), || {
            matmul(&mut product, Accum::Replace, &zeros, &zeros, 1.0, Par::Seq);
            EXISTS.set(true);
        })?;
    }
    Ok(())
}
