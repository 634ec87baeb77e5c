//! Triangular solves, preconditioners, multigrid, Krylov methods and the direct solve.

pub(crate) mod adapters;
pub(crate) mod chebyshev;
pub(crate) mod damping;
pub(crate) mod decoupled;
mod dense_blocks;
pub(crate) mod direct;
pub(crate) mod field;
pub(crate) mod hints;
pub(crate) mod incomplete;
pub(crate) mod jacobi;
pub(crate) mod krylov;
pub(crate) mod lockstep;
pub(crate) mod multigrid;
mod ordering;
pub(crate) mod point_block;
pub(crate) mod schur;
pub(crate) mod schwarz;
pub(crate) mod sor;
mod spectrum;
pub(crate) mod stages;
pub(crate) mod stopwatch;
pub(crate) mod threshold;
pub(crate) mod triangular;
pub(crate) mod verdict;
