//! Coarsening by smoothed aggregation: from each level's matrix to the transfer that leads to the next.

use super::adaptation::{Balance, phases, relaxed};
use super::aggregation::aggregate;
use super::candidates::{Candidates, Origin};
use super::coupling::Coupling;
use super::cycle::GridTransfer;
use super::galerkin::Transfer;
use super::level::HostLevel;
use super::prolongator::{Interpolation, Smoothing};
use super::settings::Symmetry;
use crate::backend::cpu::sparse::bsr::{Bsr, squared};
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::comm::numbering::{Numbering, append_ghosts};
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;
use crate::data::vector::Vector;

const MOST_LEVELS: usize = 30;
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

/// The coarsening as far as it is known. It depends on the values that it first saw, and is kept for new ones.
pub(super) struct SmoothedAggregation<D: Scalar> {
    strength: Option<f64>,
    steps: Vec<Step<D>>,
    /// Those of the last level, until it is known that no more follow.
    candidates: Option<Candidates<D>>,
    finest_has_like_units: bool,
}

/// From one level to the next.
pub(super) struct Step<D: Scalar> {
    transfer: Transfer<D>,
    /// The fine level's nodes, without ghosts.
    fine: Numbering,
    /// About how many blocks this rank contributes to the coarse matrix.
    coarse_blocks: usize,
}

impl<D: Scalar> SmoothedAggregation<D> {
    pub fn new(candidates: Candidates<D>, strength: Option<f64>) -> Self {
        let candidates = Some(candidates);
        SmoothedAggregation { strength, steps: Vec::new(), candidates, finest_has_like_units: true }
    }

    /// The step from this level, if one has been made.
    pub fn step(&self, level: usize) -> Option<&Step<D>> {
        self.steps.get(level)
    }

    /// No further level follows.
    pub fn finish(&mut self) {
        self.candidates = None;
    }

    /// Whether the finest level's near-null vector is the constant, apart from phases.
    pub fn finest_has_like_units(&self) -> bool {
        self.finest_has_like_units
    }

    /// The near-null vectors of the last level so far, whose matrix this is; none for the constant. Collective.
    pub fn near_null<S: Scalar>(&self, a: &Matrix<S>) -> Result<Vec<Vector<S>>> {
        self.candidates.as_ref().map_or(Ok(Vec::new()), |candidates| candidates.vectors(a))
    }

    /// Tests an assumed constant against a level that is seen for the first time. Collective.
    pub fn inspect(&mut self, level: &HostLevel<D>) -> Result<()> {
        let Some(candidates) = self.candidates.as_mut().filter(|_| level.number == self.steps.len()) else {
            return Ok(());
        };
        let is_finest = level.number == 0;
        if candidates.origin == Origin::Assumed {
            let balance = level.context.communicator().fold(level.diagonal.balance, Balance::plus)?;
            candidates.origin = balance.verdict(is_finest, D::IS_COMPLEX && level.symmetry == Symmetry::Hermitian);
        }
        if is_finest {
            self.finest_has_like_units = candidates.values.is_none() && candidates.origin != Origin::Relaxed;
        }
        Ok(())
    }

    /// Makes the step from this level, unless it is known or no smaller level would help. `radius` gives the
    /// spectral radius of D⁻¹A. Collective.
    pub fn extend(&mut self, level: &HostLevel<D>, radius: impl FnOnce() -> Result<f64>) -> Result<()> {
        if level.number < self.steps.len() {
            return Ok(());
        }
        if let Some(candidates) = self.candidates.take().filter(|_| level.number + 1 < MOST_LEVELS) {
            self.coarsen(level, radius()?, candidates)?;
        }
        Ok(())
    }

    fn coarsen(&mut self, level: &HostLevel<D>, radius: f64, mut candidates: Candidates<D>) -> Result<()> {
        let HostLevel { context, a, ref diagonal, number, factor, .. } = *level;
        let ranks = context.communicator();
        let team = context.team();
        let block_size = diagonal.block_size;
        let is_galerkin = level.symmetry != Symmetry::General;
        let halo = a.columns.halo(ranks)?;
        if candidates.origin == Origin::Relaxed {
            let rescaled = (number == 0 && is_galerkin).then_some(factor);
            candidates.values = Some(relaxed(level, &halo, radius, rescaled)?);
        }
        if let Some(values) = &mut candidates.values {
            append_ghosts(&halo, values, block_size * candidates.count)?;
        }

        let strength = self.strength.unwrap_or(if number == 0 { FINE_STRENGTH } else { COARSE_STRENGTH });
        let coupling = Coupling::new(level, &halo, &candidates, strength)?;
        let aggregates = aggregate(context, &a.local, &halo, &a.rows, &coupling)?;
        let coarse_nodes = aggregates.numbering.layout.global_len();
        if coarse_nodes == 0 || coarse_nodes * 10 > a.rows.global_len() * 9 {
            return Ok(());
        }
        if candidates.origin == Origin::Phased {
            candidates.values = Some(phases(level, &halo, &aggregates)?);
        }

        let (coarse_candidates, orthonormalisers) =
            candidates.coarsened(context, &aggregates, a.local.rows(), block_size)?;
        let interpolation = Interpolation {
            a: &a.local,
            diagonal,
            coupling: &coupling,
            aggregates: &aggregates,
            candidates: &candidates,
            orthonormalisers: &orthonormalisers,
        };
        // Relaxation finds the right null vector. A conservation law's left one is the constant.
        let constant = Candidates::constant(Origin::Given);
        let left = if candidates.origin == Origin::Relaxed { &constant } else { &candidates };
        let restriction_for = |prolongator: &Bsr<'static, D>| match is_galerkin {
            true => prolongator.adjoint(team),
            false => Interpolation { candidates: left, ..interpolation }.tentative(team)?.adjoint(team),
        };
        let step_with = |prolongator: Result<Bsr<'static, D>>| -> Result<Step<D>> {
            let both = prolongator.and_then(|prolongator| Ok((restriction_for(&prolongator)?, prolongator)));
            let (restriction, local) = ranks.agree(both)?;
            let prolongator = DistributedBsr { local, rows: a.rows.clone(), columns: aggregates.numbering.clone() };
            let transfer = Transfer::new(prolongator, restriction, &halo)?;
            let coarse_blocks = transfer.estimate(&a.local);
            Ok(Step { transfer, fine: Numbering::new(&a.rows, []), coarse_blocks })
        };
        let smoothing = Self::prolongator_smoothing(level, radius, &coupling, candidates.origin);
        let mut step = step_with(interpolation.smoothed(team, smoothing))?;
        // Where every node is near every other, as in a social network, smoothing fills the matrix in.
        if ranks.total(step.coarse_blocks)? as f64 > MOST_FILL * ranks.total(a.local.entries())? as f64 {
            step = step_with(interpolation.tentative(team))?;
        }
        self.steps.push(step);
        self.candidates = Some(coarse_candidates);
        Ok(())
    }

    fn prolongator_smoothing(level: &HostLevel<D>, radius: f64, coupling: &Coupling, origin: Origin) -> Smoothing {
        let damping = match (coupling.signed, level.number, level.symmetry) {
            (true, 0, _) => FINE_DAMPING,
            (true, ..) => COARSE_DAMPING,
            (false, _, Symmetry::General) => UNSIGNED_ONE_SIDED_DAMPING / radius,
            (false, ..) => UNSIGNED_DAMPING / radius,
        };
        let most = if coupling.signed && level.number == 0 { FINE_SCALAR_REACH } else { REACH };
        match origin {
            // Values cannot move between aggregates whose phases are unrelated.
            Origin::Phased => Smoothing { damping, most: 5 * most, least_share: 0.0, filter: 0.0 },
            _ => Smoothing { damping, most, least_share: LEAST_SHARE, filter: 1.0 },
        }
    }
}

impl<D: Scalar> Step<D> {
    /// R and P for the plain cycle, and Pᴴ and Rᴴ for the adjoint one. Collective.
    pub fn grid_transfer<S: Scalar>(&self, context: &Context, op: Op) -> Result<GridTransfer<S>> {
        let p = &self.transfer.prolongator;
        let r = &DistributedBsr::deliver(context, self.transfer.restriction.borrowed(), &p.columns, &self.fine)?;
        let product = |part: &DistributedBsr<D>| part.matrix::<S>(context, 1.0)?.form(op)?.product().cloned();
        Ok(match op {
            Op::Plain => GridTransfer { restriction: product(r)?, prolongation: product(p)? },
            _ => GridTransfer { restriction: product(p)?, prolongation: product(r)? },
        })
    }

    /// R A P. Collective.
    pub fn coarse_matrix(&self, context: &Context, a: &DistributedBsr<D>) -> Result<DistributedBsr<'static, D>> {
        self.transfer.coarse_matrix(context, &a.local, self.coarse_blocks)
    }

    /// For each coarse row, roughly the sum of the finest level's entries that cancel in it.
    pub fn coarse_magnitudes(&self, context: &Context, fine: &[f64]) -> Vec<f64> {
        /// Squares undercount where the basis functions overlap.
        const OVERLAP: f64 = 2.0;
        let restriction = &self.transfer.restriction;
        let count = restriction.tile.height;
        let size = restriction.tile.width;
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
