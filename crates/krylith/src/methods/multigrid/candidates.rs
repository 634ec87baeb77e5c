//! The near-null vectors, which every coarse level must be able to represent.

use super::aggregation::{Aggregates, NONE};
use super::dense::{add_outer_product, orthonormaliser};
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::append_ghosts;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::collections::BTreeMap;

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

#[derive(Clone)]
pub(super) struct Candidates<T> {
    pub count: usize,
    /// `count` values for each row, those of ghosts last. `None` is the one constant vector.
    pub values: Option<Vec<T>>,
    pub origin: Origin,
}

impl<T: Scalar> Candidates<T> {
    pub fn constant(origin: Origin) -> Self {
        Candidates { count: 1, values: None, origin }
    }

    pub fn given(count: usize, values: Vec<T>) -> Self {
        Candidates { count, values: Some(values), origin: Origin::Given }
    }

    /// Those that are not zero, in the layout of the level's matrix; none for the constant. Collective.
    pub fn vectors<S: Scalar>(&self, a: &Matrix<S>) -> Result<Vec<Vector<S>>> {
        let Some(values) = &self.values else { return Ok(Vec::new()) };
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
    pub fn coarsened(
        &self,
        context: &Context,
        aggregates: &Aggregates,
        nodes: usize,
        size: usize,
    ) -> Result<(Self, Vec<T>)> {
        let count = self.count;
        let coarse = &aggregates.numbering;
        let Some(values) = self.values.as_ref().filter(|_| count > 1) else {
            return Ok((Self::constant(self.origin), Vec::new()));
        };
        let area = count * count;
        let squares = |nodes: usize| context.communicator().agree(memory::zeroed::<T>(nodes * area));
        let mut grams = squares(coarse.len())?;
        let share = coarse.len().div_ceil(context.threads()).max(64);
        context.team().for_pieces(&mut grams, share * area, |range, grams| {
            let own = range.start / area..range.end / area;
            for (&aggregate, block) in aggregates.of[..nodes].iter().zip(values.chunks_exact(size * count)) {
                if aggregate != NONE && own.contains(&(aggregate as usize)) {
                    let gram = &mut grams[(aggregate as usize - own.start) * area..][..area];
                    block.chunks_exact(count).for_each(|line| add_outer_product(line, gram));
                }
            }
        });
        let halo = coarse.halo(context.communicator())?;
        let ghost_grams =
            |run: &std::ops::Range<usize>| grams[(coarse.owned + run.start) * area..][..run.len() * area].to_vec();
        let parcels: Vec<_> = halo.owners.iter().map(|(owner, run)| (*owner, ghost_grams(run))).collect();
        let arrived: BTreeMap<_, _> = context.communicator().exchange(parcels)?.into_iter().collect();
        for (&aggregate, terms) in halo.shared.iter().zip(arrived.values().flat_map(|terms| terms.chunks_exact(area))) {
            grams[aggregate as usize * area..].iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
        }
        let mut triangles = squares(coarse.owned)?;
        let mut inverses = squares(coarse.owned)?;
        let tasks = grams.chunks(256 * area).zip(triangles.chunks_mut(256 * area).zip(inverses.chunks_mut(256 * area)));
        context.team().map(tasks, |(grams, (triangles, inverses))| {
            let outs = triangles.chunks_exact_mut(area).zip(inverses.chunks_exact_mut(area));
            for (gram, (triangle, inverse)) in grams.chunks_exact(area).zip(outs) {
                orthonormaliser(count, gram, DEPENDENT, triangle, inverse);
            }
        });
        append_ghosts(&halo, &mut inverses, area)?;
        Ok((Self::given(count, triangles), inverses))
    }
}
