//! The C interface. `include/krylith.h` is generated from it, so the comments are for C programmers.

// The header states the one contract of all these functions, at its top.
#![allow(clippy::missing_safety_doc)]

mod arguments;
mod context;
mod factors;
/// cbindgen:ignore
mod fortran;
mod matrix;
mod queries;
mod report;
mod session;
mod solver;
mod status;

#[global_allocator]
static ALLOCATOR: krylith::memory::Allocator = krylith::memory::Allocator;
