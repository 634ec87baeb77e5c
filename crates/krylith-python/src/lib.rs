//! `krylith._native`: the private module under the Python package in `python/krylith`.
//!
//! The package checks and converts the caller's arrays, and holds the classes. This module lends
//! those arrays to the library, with the GIL released.

mod array;
mod calls;
mod context;
mod handle;
mod matrix;
mod operator;
mod reduce;
mod solve;
mod solver;

#[global_allocator]
static ALLOCATOR: krylith::memory::Allocator = krylith::memory::Allocator;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        context::Context,
        handle::Handle,
        matrix::{csr_matrix, solve_triangular, with_values},
        operator::{apply, python_operator},
        reduce::reduce_fields,
        solve::solve,
        solver::{build_preconditioner, build_solver, check_options, notes, refresh, set_tolerances, update},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
