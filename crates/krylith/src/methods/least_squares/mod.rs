//! Least squares with a verdict.
//!
//! A tall matrix, or the adjoint of a wide one, is [scaled](problem) to columns of like norms. Conjugate gradients
//! on its [normal equations](cg) give corrections, from residuals that are summed in twice the precision. A
//! [probe](probe) first shows how well they do that, and finds a [null space](null_space). [`refinement`] puts these
//! together and estimates the error.

pub(crate) mod cg;
pub(crate) mod dense_rows;
pub(crate) mod map;
pub(crate) mod normal;
mod null_space;
pub(crate) mod probe;
pub(crate) mod problem;
pub(crate) mod qr;
pub(crate) mod refinement;
