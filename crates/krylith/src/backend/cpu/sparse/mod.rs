//! Sparse algebra on threads: kernels whose result is a matrix, and the parts that they are made of.

pub(crate) mod accumulator;
pub(crate) mod bsr;
pub(crate) mod builder;
