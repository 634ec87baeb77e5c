//! The prolongator: the candidates cut into aggregates, after one damped Jacobi step.
//!
//! A weak neighbour counts as if it lay in the node's own aggregate, and the blocks of the least
//! important aggregates are shared among the others. Both keep rows short, and neither changes a
//! row's sum, so the candidates stay exactly representable.

use super::aggregation::Aggregates;
use super::coupling::Coupling;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::{cpu, gpu};
use crate::base::error::Result;
use crate::base::scalar::Scalar;

#[derive(Clone, Copy)]
pub(crate) struct Interpolation<'a, T> {
    pub inverses: &'a Array<T>,
    pub coupling: &'a Coupling,
    pub aggregates: &'a Aggregates,
    /// `count` values for each scalar column. `None` is the one constant vector.
    pub candidates: Option<&'a Array<T>>,
    pub count: usize,
    /// For several candidates, the matrix that makes them orthonormal on each owned or ghost aggregate.
    pub orthonormalisers: Option<&'a Array<T>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Smoothing {
    pub damping: f64,
    /// The most aggregates that a node takes values from.
    pub most: usize,
    /// An aggregate with less than this share of a node's strong couplings is dropped.
    pub least_share: f32,
    /// What the threshold of strength is multiplied by.
    pub filter: f32,
}

impl<T: Scalar> Interpolation<'_, T> {
    /// Without `smoothing` it is the tentative one. Each row is in the global order of its aggregates.
    pub fn prolongator(&self, a: &BlockEntries<T>, smoothing: Option<Smoothing>) -> Result<BlockEntries<'static, T>> {
        Ok(match a {
            Host(a) => Host(cpu::coarsening::prolongator::prolongator(a, self, smoothing)?),
            Device(a) => Device(gpu::coarsening::prolongator::prolongator(a, self, smoothing)?),
        })
    }
}
