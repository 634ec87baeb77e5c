//! From what the caller asks for to a solver that runs.
//!
//! The request is in `options` and `inputs`. `choose` turns it into `plan`s, and a plan's preconditioner into a `spec`.
//! `build` makes the nodes that an `engine` holds. No file here uses one that uses it.

mod attempts;
mod build;
pub(crate) mod builder;
pub(crate) mod choice;
mod choose;
mod columns;
mod cost;
mod coupled;
mod engine;
pub(crate) mod factors;
mod fallbacks;
mod inputs;
pub(crate) mod inspect;
mod labels;
mod lane;
pub(crate) mod least_squares;
mod ledger;
mod load;
pub(crate) mod options;
mod own;
mod plan;
mod repartition;
mod reporting;
mod rivals;
mod sample;
pub(crate) mod sequence;
pub(crate) mod solution;
pub(crate) mod solver;
mod spec;
pub(crate) mod standalone;
mod symmetry;

#[cfg(test)]
mod tests;
