//! Coarsening by smoothed aggregation: from each level's matrix to the transfer that leads to the next.

use super::adaptation::{phases, relaxed, verdict};
use super::aggregation::aggregate;
use super::candidates::{Candidates, Origin};
use super::level::SetupLevel;
use super::settings::Symmetry;
use super::transfer::GridTransfer;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries;
use crate::backend::coarsening::coupling::{Coupling, Weighing};
use crate::backend::coarsening::diagonal::Balance;
use crate::backend::coarsening::galerkin::Galerkin;
use crate::backend::coarsening::prolongator::{Interpolation, Smoothing};
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::comm::halo::Halo;
use crate::comm::numbering::Numbering;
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
    galerkin: Galerkin<D>,
    /// The aggregates that this rank's nodes reach.
    coarse: Numbering,
}

/// Collective.
fn couplings<D: Scalar>(
    level: &SetupLevel<D>,
    halo: &Halo,
    candidates: &Candidates<D>,
    strength: f64,
) -> Result<Coupling> {
    let SetupLevel { context, a, diagonal, .. } = level;
    let ranks = context.communicator();
    let is_signed = diagonal.block_size == 1 && candidates.count == 1 && candidates.origin != Origin::Phased;
    let mut scales = None;
    let mut outcome = Ok(());
    if !is_signed {
        outcome = halo.append_ghosts(scales.insert(ranks.agree(diagonal.unit_scales(&a.local))?), diagonal.block_size);
    }
    let candidate = candidates.values.as_ref().filter(|_| is_signed);
    let weighing = Weighing { inverses: &diagonal.inverses, candidate, scales: scales.as_ref(), strength };
    let mut coupling = ranks.agree(outcome.and_then(|()| weighing.couplings(&a.local)))?;
    ranks.agree(halo.update_ghosts(&mut coupling.absolute, 1))?;
    Ok(coupling)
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
    pub fn inspect(&mut self, level: &SetupLevel<D>) -> Result<()> {
        let Some(candidates) = self.candidates.as_mut().filter(|_| level.number == self.steps.len()) else {
            return Ok(());
        };
        let is_finest = level.number == 0;
        if candidates.origin == Origin::Assumed {
            let balance = level.context.communicator().fold(level.diagonal.balance, Balance::plus)?;
            candidates.origin = verdict(balance, is_finest, D::IS_COMPLEX && level.symmetry == Symmetry::Hermitian);
        }
        if is_finest {
            self.finest_has_like_units = candidates.values.is_none() && candidates.origin != Origin::Relaxed;
        }
        Ok(())
    }

    /// Makes the step from this level, unless it is known or no smaller level would help. `radius` gives the
    /// spectral radius of D⁻¹A. Collective.
    pub fn extend(&mut self, level: &SetupLevel<D>, radius: impl FnOnce() -> Result<f64>) -> Result<()> {
        if level.number < self.steps.len() {
            return Ok(());
        }
        if let Some(candidates) = self.candidates.take().filter(|_| level.number + 1 < MOST_LEVELS) {
            self.coarsen(level, radius()?, candidates)?;
        }
        Ok(())
    }

    fn coarsen(&mut self, level: &SetupLevel<D>, radius: f64, mut candidates: Candidates<D>) -> Result<()> {
        let SetupLevel { context, a, ref diagonal, number, factor, .. } = *level;
        let ranks = context.communicator();
        let is_galerkin = level.symmetry != Symmetry::General;
        let halo = a.columns.halo(ranks)?;
        if candidates.origin == Origin::Relaxed {
            let rescaled = (number == 0 && is_galerkin).then_some(factor);
            candidates.values = Some(relaxed(level, &halo, radius, rescaled)?);
        } else if let Some(values) = &mut candidates.values {
            ranks.agree(halo.append_ghosts(values, diagonal.block_size * candidates.count))?;
        }

        let strength = self.strength.unwrap_or(if number == 0 { FINE_STRENGTH } else { COARSE_STRENGTH });
        let coupling = couplings(level, &halo, &candidates, strength)?;
        let aggregates = aggregate(level, &halo, &coupling, candidates.count)?;
        let coarse_nodes = aggregates.numbering.layout.global_len();
        if coarse_nodes == 0 || coarse_nodes * 10 > a.rows.global_len() * 9 {
            return Ok(());
        }
        if candidates.origin == Origin::Phased {
            candidates.values = Some(phases(level, &halo, &aggregates)?);
        }

        let (coarse_candidates, orthonormalisers) = candidates.coarsened(level, &aggregates)?;
        let interpolation = Interpolation {
            inverses: &diagonal.inverses,
            coupling: &coupling,
            aggregates: &aggregates,
            candidates: candidates.values.as_ref(),
            count: candidates.count,
            orthonormalisers: orthonormalisers.as_ref(),
        };
        // Relaxation finds the right null vector. A conservation law's left one is the constant.
        let left = interpolation.candidates.filter(|_| candidates.origin != Origin::Relaxed);
        let restriction_for = |prolongator: &BlockEntries<D>| match is_galerkin {
            true => prolongator.adjoint(context.team()),
            false => {
                Interpolation { candidates: left, ..interpolation }.prolongator(&a.local, None)?.adjoint(context.team())
            }
        };
        let step_with = |smoothing: Option<Smoothing>| -> Result<Step<D>> {
            let prolongator = interpolation.prolongator(&a.local, smoothing);
            let (restriction, local) =
                ranks.agree(prolongator.and_then(|local| Ok((restriction_for(&local)?, local))))?;
            let prolongator = DistributedBsr { local, rows: a.rows.clone(), columns: aggregates.numbering.clone() };
            let ghost_rows = prolongator.ghost_rows(ranks, &halo)?;
            let galerkin = ranks.agree(Galerkin::new(restriction, &a.local, prolongator.local, ghost_rows))?;
            Ok(Step { galerkin, coarse: prolongator.columns })
        };
        let mut step = step_with(Some(Self::prolongator_smoothing(level, radius, &coupling, candidates.origin)))?;
        // Where every node is near every other, as in a social network, smoothing fills the matrix in.
        if ranks.total(step.galerkin.blocks)? as f64 > MOST_FILL * ranks.total(a.local.blocks())? as f64 {
            drop(step);
            step = step_with(None)?;
        }
        self.steps.push(step);
        self.candidates = Some(coarse_candidates);
        Ok(())
    }

    fn prolongator_smoothing(level: &SetupLevel<D>, radius: f64, coupling: &Coupling, origin: Origin) -> Smoothing {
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
        let Galerkin { restriction, prolongator, .. } = &self.galerkin;
        if op == Op::Plain {
            return GridTransfer::new(context, restriction, prolongator, &self.coarse);
        }
        let adjoint = |part: &BlockEntries<D>| context.communicator().agree(part.adjoint(context.team()));
        GridTransfer::new(context, &adjoint(prolongator)?, &adjoint(restriction)?, &self.coarse)
    }

    /// R A P. Collective.
    pub fn coarse_matrix(&self, context: &Context, a: &DistributedBsr<D>) -> Result<DistributedBsr<'static, D>> {
        let partial = context.communicator().agree(self.galerkin.product(context.team(), &a.local))?;
        DistributedBsr::deliver(context, partial, &self.coarse, &self.galerkin.columns.sorted)
    }

    /// For each coarse row, roughly the sum of the finest level's entries that cancel in it. Collective.
    pub fn coarse_magnitudes(&self, context: &Context, fine: &Array<f64>) -> Result<Array<f64>> {
        /// Squares undercount where the basis functions overlap.
        const OVERLAP: f64 = 2.0;
        let ranks = context.communicator();
        let count = self.galerkin.restriction.tile().height;
        let mut coarse = ranks.agree(self.galerkin.restrict_magnitudes(OVERLAP, fine))?;
        ranks.agree(self.coarse.halo(ranks)?.merge_ghosts(&mut coarse, count, |sum, term| sum + term))?;
        Ok(coarse)
    }
}
