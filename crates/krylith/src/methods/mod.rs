//! Triangular solves, preconditioners, multigrid, Krylov methods and the direct solve.

pub(crate) mod chebyshev;
pub(crate) mod damping;
pub(crate) mod decoupled;
mod dense_blocks;
pub(crate) mod direct;
pub(crate) mod hints;
pub(crate) mod incomplete;
pub(crate) mod jacobi;
pub(crate) mod krylov;
pub(crate) mod multigrid;
mod ordering;
pub(crate) mod point_block;
pub(crate) mod schur;
pub(crate) mod schwarz;
mod spectrum;
pub(crate) mod stopwatch;
pub(crate) mod threshold;
pub(crate) mod triangular;
pub(crate) mod verdict;
