//! Verified least squares, with the preconditioner chosen from the matrix.

mod engine;
mod fallbacks;
pub(crate) mod options;
mod plans;
mod reporting;
pub(crate) mod solver;

#[cfg(test)]
mod tests;
