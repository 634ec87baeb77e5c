//! The kernel contract, and its implementations for CPU threads and GPUs.
//!
//! Each file beside this one states what a family of kernels does, and sends a call to the
//! executor's device. Nothing here knows of ranks.

pub(crate) mod algebra;
pub(crate) mod array;
pub(crate) mod blocks;
pub(crate) mod columns;
pub(crate) mod cpu;
pub(crate) mod entries;
pub(crate) mod executor;
pub(crate) mod factors;
pub(crate) mod field;
pub(crate) mod foreign;
pub(crate) mod gpu;
pub(crate) mod indexed;
mod loan;
pub(crate) mod product;
pub(crate) mod program;
pub(crate) mod reduction;
mod replica;
pub(crate) mod step;
pub(crate) mod triangle;

#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
