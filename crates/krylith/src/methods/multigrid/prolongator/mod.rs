//! The prolongator: the candidates cut into aggregates, after one damped Jacobi step.
//!
//! A weak neighbour counts as if it lay in the node's own aggregate, and the blocks of the least
//! important aggregates are shared among the others. Both keep rows short, and neither changes a
//! row's sum, so the candidates stay exactly representable.

mod block;
mod scalar;

use super::aggregation::{Aggregates, NONE};
use super::candidates::Candidates;
use super::coupling::Coupling;
use super::dense::add_product;
use super::diagonal::Diagonal;
use crate::backend::cpu::sparse::bsr::{Bsr, Tile, for_tile};
use crate::backend::cpu::sparse::builder::{Preallocation, RowBuffer, build};
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

#[derive(Clone, Copy)]
pub(super) struct Interpolation<'a, T: Scalar> {
    pub a: &'a Bsr<'a, T>,
    pub diagonal: &'a Diagonal<T>,
    pub coupling: &'a Coupling,
    pub aggregates: &'a Aggregates,
    pub candidates: &'a Candidates<T>,
    /// Empty for a single candidate.
    pub orthonormalisers: &'a [T],
}

#[derive(Clone, Copy)]
pub(super) struct Smoothing {
    pub damping: f64,
    /// The most aggregates that a node takes values from.
    pub most: usize,
    /// An aggregate with less than this share of a node's strong couplings is dropped.
    pub least_share: f32,
    /// What the threshold of strength is multiplied by.
    pub filter: f32,
}

impl<T: Scalar> Interpolation<'_, T> {
    fn plan(&self, blocks_per_row: usize) -> Preallocation {
        let rows = self.a.rows();
        let tile = Tile { height: self.a.tile.height, width: self.candidates.count };
        let expected_blocks = self.a.entries().min(rows * blocks_per_row);
        Preallocation { rows, width: self.aggregates.numbering.len(), tile, expected_blocks }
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
    pub fn tentative(&self, team: &Team) -> Result<Bsr<'static, T>> {
        let size = self.a.tile.height;
        let count = self.candidates.count;
        let rows = |(): &mut (), nodes, piece: &mut RowBuffer<T>| {
            for node in nodes {
                let aggregate: u32 = self.aggregates.of[node];
                if aggregate != NONE {
                    piece.columns.push(aggregate);
                    match &self.candidates.values {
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

    pub fn smoothed(&self, team: &Team, smoothing: Smoothing) -> Result<Bsr<'static, T>> {
        match smoothing.most {
            _ if !self.coupling.signed => for_tile!(self.plan(1).tile, self.smoothed_blocks(team, smoothing)),
            ..=3 => self.smoothed_scalars::<3>(team, smoothing),
            _ => self.smoothed_scalars::<4>(team, smoothing),
        }
    }
}
