//! Kernels on threads and SIMD.
//!
//! None fuses a multiplication with an addition, so the vector and scalar paths round alike. Only faer's dense
//! products, in the supernodal factorisation, do.

mod adder;
pub(crate) mod allocator;
pub(super) mod blocks;
pub(crate) mod coarsening;
pub(super) mod columns;
pub(crate) mod crew;
pub(crate) mod cuts;
pub(super) mod field;
pub(super) mod indexed;
mod lanes;
pub(crate) mod memory;
pub(crate) mod product;
pub(super) mod program;
#[cfg(target_arch = "x86_64")]
mod registers;
pub(crate) mod reserve;
pub(crate) mod rows;
pub(crate) mod search;
mod shared;
pub(crate) mod simd;
mod slicing;
pub(crate) mod sparse;
mod strips;
pub(crate) mod supernodal;
pub(super) mod survey;
mod system_memory;
pub(crate) mod tasks;
pub(crate) mod team;
pub(crate) mod thread_limit;
mod tile;
pub(super) mod triangle;
