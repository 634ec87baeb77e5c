//! Options, inspecting a matrix, choosing a solver, and falling back to another.

mod attempts;
mod blocks;
pub(crate) mod builder;
pub(crate) mod choice;
mod choose;
mod config;
mod engine;
pub(crate) mod inspect;
mod load;
pub(crate) mod options;
mod preconditioner;
mod reporting;
mod saddle_point;
pub(crate) mod sequence;
pub(crate) mod solution;
pub(crate) mod solver;
pub(crate) mod standalone;
mod symmetry;

#[cfg(test)]
mod tests;
