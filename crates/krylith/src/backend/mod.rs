//! The kernel contract, and its implementations for CPU threads and GPUs.
//!
//! Each file beside this one states what a family of kernels does, and sends a call to the
//! executor's device. Only `halo.rs` knows of ranks.

pub(crate) mod algebra;
pub(crate) mod array;
pub(crate) mod block_entries;
pub(crate) mod blocks;
pub(crate) mod coarsening;
pub(crate) mod columns;
pub(crate) mod cpu;
pub(crate) mod entries;
pub(crate) mod excerpt;
pub(crate) mod executor;
pub(crate) mod factors;
pub(crate) mod field;
pub(crate) mod foreign;
pub(crate) mod ghosts;
pub(crate) mod gpu;
pub(crate) mod halo;
pub(crate) mod indexed;
mod items;
mod loan;
pub(crate) mod product;
pub(crate) mod program;
pub(crate) mod reduction;
pub(crate) mod renumbering;
mod replica;
pub(crate) mod rows;
pub(crate) mod step;
pub(crate) mod survey;
pub(crate) mod triangle;

#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
