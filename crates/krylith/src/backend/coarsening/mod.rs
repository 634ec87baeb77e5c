//! The kernels of smoothed aggregation. Each runs on the side where its level's matrix lies.
//!
//! `methods/multigrid` decides what is done in which order, and moves the ghosts' items between ranks. Arrays for "each
//! column" have the owned nodes' items first, and then room for the ghosts'.

pub(crate) mod aggregation;
pub(crate) mod candidates;
pub(crate) mod coupling;
pub(crate) mod diagonal;
pub(crate) mod galerkin;
pub(crate) mod prolongator;

#[cfg(test)]
mod tests;
