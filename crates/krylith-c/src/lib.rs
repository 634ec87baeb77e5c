//! The C interface. `include/krylith.h` is generated from it, so the comments are for C programmers.
//! `include/krylith.f90` is generated from that header, by the rules in `scripts/generate-module.py`.

// The header states the one contract of all these functions, at its top.
#![allow(clippy::missing_safety_doc)]

mod agreement;
mod arguments;
mod assembly;
mod callback;
mod context;
mod conventions;
mod factors;
mod files;
/// cbindgen:ignore
mod fortran;
mod grid;
mod handles;
mod inner_loop;
mod least_squares;
mod matrix;
mod options;
mod preconditioner;
mod queries;
mod report;
mod scalar;
mod session;
mod solver;
mod status;
mod triangular;
mod vector;
mod version;

#[global_allocator]
static ALLOCATOR: krylith::memory::Allocator = krylith::memory::Allocator;
