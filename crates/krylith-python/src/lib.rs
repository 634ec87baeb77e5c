//! `krylith._native`: the private module under the Python package in `python/krylith`.
//!
//! It checks the caller's arguments and lends their arrays to the library, so that a small call runs next to no Python.
//! The package holds the classes and signatures, and turns whatever else a caller gives into the few forms read here.

mod calls;
mod compressed;
mod context;
mod dense;
mod dtype;
mod errors;
mod export;
mod factors;
mod grid;
mod images;
mod incomplete;
mod interrupt;
mod least_squares;
mod lent;
mod matrix;
mod operand;
mod options;
mod package;
mod points;
mod preconditioner;
mod python_operator;
mod ranks;
mod reduce;
mod report;
mod solve;
mod solver;
mod system;
mod threads;
mod triangular;
mod turns;

#[global_allocator]
static ALLOCATOR: krylith::memory::Allocator = krylith::memory::Allocator;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        context::Context,
        dtype::scalar_type,
        factors::{Factors, build_factors},
        grid::Grid,
        incomplete::Incomplete,
        least_squares::{bidiagonalise, lstsq},
        preconditioner::{Preconditioner, build_preconditioner},
        reduce::reduce,
        solve::solve,
        solver::{Solver, build_solver},
        triangular::solve_triangular,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
