//! The near-null vectors, which every coarse level must be able to represent.

use super::level::SetupLevel;
use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::Aggregates;
use crate::backend::coarsening::candidates::{factor_grams, grams};
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;

/// A vector adds nothing to an aggregate if the others leave less than this of its square.
const DEPENDENT: f64 = 1e-13;

/// Where the vectors come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// From the caller, or from the block size.
    Given,
    /// The constant, for as long as the matrix does not speak against it.
    Assumed,
    /// Relaxed on each level, because the unknowns are scaled.
    Relaxed,
    /// Each aggregate has phases of its own, which need not match its neighbours'.
    Phased,
}

pub(super) struct Candidates<T> {
    pub count: usize,
    /// `count` values for each row, those of ghosts last. `None` is the one constant vector.
    pub values: Option<Array<T>>,
    pub origin: Origin,
}

impl<T: Scalar> Candidates<T> {
    pub fn constant(origin: Origin) -> Self {
        Candidates { count: 1, values: None, origin }
    }

    pub fn given(context: &Context, count: usize, values: Vec<T>) -> Self {
        Candidates { count, values: Some(Array::from_vec(context.executor(), values)), origin: Origin::Given }
    }

    /// Those that are not zero, in the layout of the level's matrix; none for the constant. Collective.
    pub fn vectors<S: Scalar>(&self, a: &Matrix<S>) -> Result<Vec<Vector<S>>> {
        let Some(values) = &self.values else { return Ok(Vec::new()) };
        let values = a.context().communicator().agree(values.host())?;
        let mut vectors = Vec::new();
        for k in 0..self.count {
            let entries = (0..a.layout().local_len()).map(|row| values[row * self.count + k].cast());
            let entries = a.context().communicator().agree(memory::collected(entries))?;
            let vector = Vector::from_local(a.context(), a.layout(), entries);
            if vector.norm_inf()? > 0.0 {
                vectors.push(vector);
            }
        }
        Ok(vectors)
    }

    /// The coarse level's candidates, and for each owned or ghost aggregate the matrix that makes
    /// these ones orthonormal on it. A single vector is left as it is, and becomes the constant.
    /// Collective.
    pub fn coarsened(&self, level: &SetupLevel<T>, aggregates: &Aggregates) -> Result<(Self, Option<Array<T>>)> {
        let count = self.count;
        let Some(values) = self.values.as_ref().filter(|_| count > 1) else {
            return Ok((Self::constant(self.origin), None));
        };
        let ranks = level.context.communicator();
        let a = &level.a.local;
        let coarse = &aggregates.numbering;
        let halo = coarse.halo(ranks)?;
        let mut grams = ranks.agree(grams(a, aggregates, count, values))?;
        let summed = halo.merge_ghosts(&mut grams, count * count, |sum, term| sum + term);
        let [triangles, mut inverses] =
            ranks.agree(summed.and_then(|()| factor_grams(a, &grams, coarse.owned, count, DEPENDENT)))?;
        ranks.agree(halo.update_ghosts(&mut inverses, count * count))?;
        Ok((Candidates { count, values: Some(triangles), origin: Origin::Given }, Some(inverses)))
    }
}
