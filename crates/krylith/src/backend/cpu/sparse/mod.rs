//! Sparse algebra on threads: kernels whose result is a matrix, and the parts that they are made of.

pub(crate) mod accumulator;
pub(crate) mod bsr;
pub(crate) mod builder;
pub(in crate::backend) mod ghosts;
pub(in crate::backend) mod nodes;
pub(in crate::backend) mod product;
pub(crate) mod residual;
pub(in crate::backend) mod select;
pub(in crate::backend) mod sum;
pub(crate) mod transpose;
pub(crate) mod values;
