//! Distributed vectors, matrices and grids, and the operator that maps one vector to another.

mod array_halo;
pub(crate) mod assembly;
pub(crate) mod context;
mod device_calls;
pub(crate) mod fused;
pub(crate) mod grid;
pub(crate) mod matrix;
pub(crate) mod operator;
pub(crate) mod pending;
pub(crate) mod pool;
pub(crate) mod vector;
