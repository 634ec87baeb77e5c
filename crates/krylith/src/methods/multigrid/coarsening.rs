//! One step of coarsening: from a level's matrix to the transfer that leads to the next.

use super::adaptation::{phases, relaxed};
use super::aggregation::aggregate;
use super::candidates::{Candidates, Origin};
use super::coupling::Coupling;
use super::diagonal::Diagonal;
use super::galerkin::Transfer;
use super::prolongator::{Interpolation, Smoothing};
use super::{AmgOptions, Likeness};
use crate::backend::cpu::sparse::bsr::{Bsr, squared};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::{Numbering, append_ghosts};
use crate::data::context::Context;
use crate::data::matrix::bsr::DistributedBsr;

const FINE_STRENGTH: f64 = 0.25;
const COARSE_STRENGTH: f64 = 0.15;
const FINE_DAMPING: f64 = 0.7;
const COARSE_DAMPING: f64 = 0.8;
/// Over the spectral radius. Beside an unsmoothed restriction, the first makes coarse matrices indefinite.
const UNSIGNED_DAMPING: f64 = 1.45;
const UNSIGNED_ONE_SIDED_DAMPING: f64 = 1.2;
/// The most aggregates that a node takes values from.
const FINE_SCALAR_REACH: usize = 3;
const REACH: usize = 4;
const LEAST_SHARE: f32 = 0.08;
/// The most blocks of a coarse matrix, for each of the fine one.
const MOST_FILL: f64 = 1.5;

/// What depends on the values that the hierarchy was first built for, and is kept for new ones.
pub(super) struct Step<D: Scalar> {
    pub transfer: Transfer<D>,
    /// The fine level's nodes, without ghosts.
    pub fine: Numbering,
    /// About how many blocks this rank contributes to the coarse matrix.
    pub coarse_blocks: usize,
}

pub(super) struct Coarsening<'a, D: Scalar> {
    pub context: &'a Context,
    pub options: &'a AmgOptions,
    pub likeness: Likeness,
    pub a: &'a DistributedBsr<'a, D>,
    /// What brings the matrix's entries near one.
    pub factor: f64,
    pub diagonal: &'a Diagonal<D>,
    /// The spectral radius of the matrix times its inverted diagonal.
    pub radius: f64,
    pub level: usize,
}

impl<D: Scalar> Coarsening<'_, D> {
    fn smoothing(&self, coupling: &Coupling, origin: Origin) -> Smoothing {
        let (damping, most) = match (coupling.signed, self.level, self.likeness) {
            (true, 0, _) => (FINE_DAMPING, FINE_SCALAR_REACH),
            (true, ..) => (COARSE_DAMPING, REACH),
            (false, _, Likeness::General) => (UNSIGNED_ONE_SIDED_DAMPING / self.radius, REACH),
            (false, ..) => (UNSIGNED_DAMPING / self.radius, REACH),
        };
        match origin {
            // Values cannot move between aggregates whose phases are unrelated.
            Origin::Phased => Smoothing { damping, most: 5 * most, least_share: 0.0, filter: 0.0 },
            _ => Smoothing { damping, most, least_share: LEAST_SHARE, filter: 1.0 },
        }
    }

    /// Replaces `candidates` by the next level's. `None` if no smaller level would help. Collective.
    pub fn step(&self, candidates: &mut Candidates<D>) -> Result<Option<Step<D>>> {
        let Coarsening { context, a, diagonal, level, .. } = *self;
        let (ranks, team, size) = (context.communicator(), context.team(), a.local.tile.height);
        let halo = a.columns.halo(context.communicator())?;
        let (graph, is_galerkin) = ((&a.local, &halo), self.likeness != Likeness::General);
        if candidates.origin == Origin::Relaxed {
            let rescaled = (level == 0 && is_galerkin).then_some(self.factor);
            candidates.values = Some(relaxed(context, graph, diagonal, self.radius, rescaled)?);
        }
        if let Some(values) = &mut candidates.values {
            append_ghosts(&halo, values, size * candidates.count)?;
        }
        let strength = if level == 0 { FINE_STRENGTH } else { COARSE_STRENGTH };
        let coupling = Coupling::new(context, graph, diagonal, candidates, self.options.strength.unwrap_or(strength))?;
        let aggregates = aggregate(context, (&a.local, &halo), &a.rows, &coupling)?;
        let coarse_nodes = aggregates.numbering.layout.global_len();
        if coarse_nodes == 0 || coarse_nodes * 10 > a.rows.global_len() * 9 {
            return Ok(None);
        }
        if candidates.origin == Origin::Phased {
            candidates.values = Some(phases(context, graph, diagonal, &aggregates)?);
        }
        let (coarse, orthonormalisers) = candidates.coarsened(context, &aggregates, (a.local.rows(), size))?;
        let interpolation = Interpolation {
            a: &a.local,
            diagonal,
            coupling: &coupling,
            aggregates: &aggregates,
            candidates,
            orthonormalisers: &orthonormalisers,
        };
        // Relaxation finds the right null vector. A conservation law's left one is the constant.
        let constant = Candidates::constant(Origin::Given);
        let left = if candidates.origin == Origin::Relaxed { &constant } else { &*candidates };
        let step = |prolongator: Result<Bsr<'static, D>>| {
            let both = prolongator.and_then(|p| match is_galerkin {
                true => Ok((p.adjoint(team)?, p)),
                false => Ok((Interpolation { candidates: left, ..interpolation }.tentative(team)?.adjoint(team)?, p)),
            });
            let (restriction, local) = ranks.agree(both)?;
            let prolongator = DistributedBsr { local, rows: a.rows.clone(), columns: aggregates.numbering.clone() };
            let transfer = Transfer::new(prolongator, restriction, &halo)?;
            Result::<_>::Ok(Step {
                coarse_blocks: transfer.estimate(&a.local),
                transfer,
                fine: Numbering::new(&a.rows, []),
            })
        };
        let mut chosen = step(interpolation.smoothed(team, self.smoothing(&coupling, candidates.origin)))?;
        // Where every node is near every other, as in a social network, smoothing fills the matrix in.
        if ranks.total(chosen.coarse_blocks)? as f64 > MOST_FILL * ranks.total(a.local.entries())? as f64 {
            chosen = step(interpolation.tentative(team))?;
        }
        *candidates = coarse;
        Ok(Some(chosen))
    }
}

impl<D: Scalar> Step<D> {
    /// For each coarse row, roughly the sum of the finest level's entries that cancel in it.
    pub fn coarse_magnitudes(&self, context: &Context, fine: &[f64]) -> Vec<f64> {
        /// Squares undercount where the basis functions overlap.
        const OVERLAP: f64 = 2.0;
        let restriction = &self.transfer.restriction;
        let (count, size) = (restriction.tile.height, restriction.tile.width);
        let mut coarse = vec![0.0; self.transfer.prolongator.columns.owned * count];
        context.team().for_pieces(&mut coarse, 256 * count, |rows, out| {
            for (node, out) in (rows.start / count..).zip(out.chunks_exact_mut(count)) {
                let row = restriction.row(node);
                for (r, out) in out.iter_mut().enumerate() {
                    let terms = row.columns.iter().enumerate().map(|(at, &source)| match size {
                        1 => squared(row.line(at, r, 1)[0]) * fine[source as usize],
                        _ => {
                            let terms = row.line(at, r, size).iter().zip(&fine[source as usize * size..]);
                            terms.map(|(&weight, magnitude)| squared(weight) * magnitude).sum()
                        }
                    });
                    *out = OVERLAP * terms.sum::<f64>();
                }
            }
        });
        coarse
    }
}
