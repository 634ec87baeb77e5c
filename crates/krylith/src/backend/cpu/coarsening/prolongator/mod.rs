//! The prolongator, smoothed or not.

mod block;
mod scalar;

use super::dense::add_product;
use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::NONE;
use crate::backend::coarsening::prolongator::{Interpolation, Smoothing};
use crate::backend::cpu::sparse::bsr::{Bsr, Tile, for_tile};
use crate::backend::cpu::sparse::builder::{Preallocation, RowBuffer, build};
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

/// An [`Interpolation`] on the host.
struct Interpolator<'a, T: Scalar> {
    a: &'a Bsr<'a, T>,
    inverses: &'a [T],
    weights: &'a [f32],
    thresholds: &'a [f32],
    of: &'a [u32],
    numbering: &'a Numbering,
    candidates: Option<&'a [T]>,
    count: usize,
    /// Empty for a single candidate.
    orthonormalisers: &'a [T],
}

impl<T: Scalar> Interpolator<'_, T> {
    fn plan(&self, blocks_per_row: usize) -> Preallocation {
        let rows = self.a.rows();
        let tile = Tile { height: self.a.tile.height, width: self.count };
        let expected_blocks = self.a.entries().min(rows * blocks_per_row);
        Preallocation { rows, width: self.numbering.len(), tile, expected_blocks }
    }

    /// Appends a line of a block in the coarse level's basis.
    #[inline(always)]
    fn push_line<const LANES: usize>(&self, line: &[T], aggregate: u32, out: &mut Vec<T>) {
        let start = out.len();
        let count = line.len();
        if count == 1 {
            return out.push(line[0]);
        }
        out.resize(start + count, T::ZERO);
        let basis = &self.orthonormalisers[aggregate as usize * count * count..][..count * count];
        add_product::<T, LANES>(line, basis, &mut out[start..][..count]);
    }

    /// Without the Jacobi step.
    fn tentative(&self, team: &Team) -> Result<Bsr<'static, T>> {
        let size = self.a.tile.height;
        let count = self.count;
        let rows = |(): &mut (), nodes, piece: &mut RowBuffer<T>| {
            for node in nodes {
                let aggregate: u32 = self.of[node];
                if aggregate != NONE {
                    piece.columns.push(aggregate);
                    match self.candidates {
                        None => piece.values.push(T::ONE),
                        Some(values) => values[node * size * count..][..size * count]
                            .chunks_exact(count)
                            .for_each(|line| self.push_line::<1>(line, aggregate, &mut piece.values)),
                    }
                }
                piece.end_row();
            }
        };
        build(team, self.plan(1), || (), rows)
    }
}

pub fn prolongator<T: Scalar>(
    a: &Bsr<T>,
    from: &Interpolation<T>,
    smoothing: Option<Smoothing>,
) -> Result<Bsr<'static, T>> {
    let team = &from.inverses.executor().team;
    let interpolator = Interpolator {
        a,
        inverses: from.inverses.host()?,
        weights: from.coupling.weights.host()?,
        thresholds: from.coupling.thresholds.host()?,
        of: from.aggregates.of.host()?,
        numbering: &from.aggregates.numbering,
        candidates: from.candidates.map(Array::host).transpose()?,
        count: from.count,
        orthonormalisers: from.orthonormalisers.map_or(Ok(&[][..]), Array::host)?,
    };
    let Some(smoothing) = smoothing else { return interpolator.tentative(team) };
    match smoothing.most {
        _ if !from.coupling.signed => {
            for_tile!(interpolator.plan(1).tile, interpolator.smoothed_blocks(team, smoothing))
        }
        ..=3 => interpolator.smoothed_scalars::<3>(team, smoothing),
        _ => interpolator.smoothed_scalars::<4>(team, smoothing),
    }
}
