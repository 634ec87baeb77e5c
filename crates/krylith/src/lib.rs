//! Krylith solves large sparse linear systems on CPU threads, GPUs and MPI ranks.
//!
//! ```
//! use krylith::{Context, Matrix};
//!
//! let triplets = [(0, 0, 4.0), (0, 1, -1.0), (1, 0, -1.0), (1, 1, 4.0)];
//! let a = Matrix::from_triplets(&Context::default(), (2, 2), triplets)?;
//! let b = a.vector_from(&[3.0, 3.0])?;
//! let solution = krylith::solve(&a, &b)?;
//! println!("{}", solution.report);
//! # Ok::<(), krylith::Error>(())
//! ```
//!
//! [`solve`] chooses a method from the matrix, and verifies its answer by its residual and its error.
//! The result has the same bits on any number of threads.
//!
//! | To | Use |
//! |---|---|
//! | choose the device, threads or ranks | [`Context`] |
//! | make a matrix | [`Matrix`], [`Assembly`], [`ElementAssembly`], [`InputFile`], [`Problem`] |
//! | solve many times, or with further inputs | [`Solver`], [`SolverBuilder`], [`Options`] |
//! | get a determinant, an inertia or the factors themselves | [`Factors`] |
//! | fit a rectangular matrix | [`lstsq`], [`LeastSquares`], [`lsqr`], [`lsmr`] |
//! | bring your own operator or preconditioner | [`Operator`] |
//! | use one part alone | [`Vector`], [`Preconditioner`], [`PointBlockJacobi`], [`TriangularSolve`] |
//! | talk between ranks | [`Communicator`], [`Layout`], [`grid`] |
//!
//! Scalars are `f32`, `f64` and the [`Complex`] of each. A call that is marked collective must be
//! made by every rank, and fails alike on all. The MPI library is found at run time.

#![deny(missing_docs)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("Krylith needs a 64-bit target: global indices are `usize`");

// The layers. Each uses only those before it.
mod base;

mod comm;

mod backend;

mod data;

mod methods;

mod auto;

mod io;

#[cfg(doctest)]
mod manual;
#[cfg(test)]
mod testing;

pub use num_complex::Complex;

pub use base::counters::Counters;
pub use base::error::{Error, ErrorKind, Result};
pub use base::report::{Level, Reason, Report, Stage};
pub use base::scalar::{Index, Op, Scalar};

pub use comm::communicator::Communicator;
pub use comm::layout::Layout;
pub use comm::request::Request;
pub use comm::typed::{Message, Reduce};

pub use backend::cpu::thread_limit::set_thread_limit;
pub use backend::executor::Device;
pub use backend::foreign::DeviceMemory;
pub use backend::gpu::drivers::{DeviceInfo, devices};

pub use data::assembly::{Assembly, ElementAssembly, ElementAssemblyBuilder};
pub use data::context::{Context, ContextBuilder};
pub use data::matrix::Matrix;
pub use data::operator::Operator;
pub use data::vector::Vector;
pub use data::vector::ghosts::GhostUpdate;
pub use data::vector::reductions::{PendingReductions, Reductions};
pub use data::vector::space::{BorrowedVector, VectorSpace};

pub use methods::point_block::PointBlockJacobi;

pub use methods::triangular::{Triangle, TriangularSolve};

pub use io::foreign::Sparse;
pub use io::gallery::Problem;
pub use io::input::InputFile;
pub use io::output::OutputFile;
pub use io::petsc::scalar::PetscScalar;

/// Structured grids across ranks: ghost exchange, and reductions whose bits no decomposition changes.
pub mod grid {
    pub use crate::base::element::Element;
    pub use crate::data::grid::batch::Batch;
    pub use crate::data::grid::field::{Field, Storage};
    pub use crate::data::grid::reducer::Reducer;
    pub use crate::data::grid::statistic::{Statistic, Value};
    pub use crate::data::grid::{Grid, GridBuilder};
}

/// For programs that must get an error, and not abort, when memory runs out.
pub mod memory {
    pub use crate::backend::cpu::allocator::Allocator;
    pub use crate::backend::cpu::memory::collected;
    pub use crate::backend::cpu::reserve::has_room_for_thread;
}

pub use auto::builder::{ScopedBuilder, SolverBuilder};
pub use auto::choice::Choice;
pub use auto::factors::{Factors, Inertia, Singularity};
pub use auto::inspect::Inspection;
pub use auto::least_squares::options::LeastSquaresOptions;
pub use auto::least_squares::solver::{LeastSquares, lstsq, lstsq_with};
pub use auto::options::LeastSquaresPreconditioner;
pub use auto::options::{
    AmgOptions, Combination, CompositeOptions, CprOptions, FactorPrecision, IluOptions, IlukOptions, InnerOptions,
    Method, Options, PreconditionerKind, PreconditionerOptions, SchurApproximation, SchurForm, SchurOptions,
    SchwarzOptions, SorOptions, Symmetry,
};
pub use auto::sequence::Reuse;
pub use auto::solution::{Solution, SolveError, solve, solve_with};
pub use auto::solver::{ScopedSolver, Solver};
pub use auto::standalone::Preconditioner;
pub use methods::chebyshev::ChebyshevOptions;
pub use methods::golub_kahan::lsmr::{lsmr, lsmr_observed};
pub use methods::golub_kahan::lsqr::{lsqr, lsqr_observed};
pub use methods::golub_kahan::stopping::{LsqrOptions, LsqrReport, LsqrStop};
pub use methods::krylov::control::Progress;
pub use methods::threshold::{IlutOptions, IncompleteFactors};
