//! Walks down the levels, and asks for each one's smoother and transfer, and for the last one's solver.

use super::coarsening::SmoothedAggregation;
use super::coarsest::DenseInverse;
use super::cycle::{Cycle, Level, Smoother, Work};
use super::hierarchy::Hierarchy;
use super::level::{Noise, SetupLevel};
use super::nodes::{Nodes, Role};
use super::relaxation::Relaxation;
use super::revisits::{self, Norm};
use super::settings::Symmetry;
use super::skew::is_nearly_symmetric;
use super::smoother::{Chebyshev, Richardson};
use super::transfer::GridTransfer;
use crate::backend::coarsening::diagonal::{Diagonal, widest};
use crate::backend::gpu::launch::Kind;
use crate::base::error::Result;
use crate::base::report;
use crate::base::scalar::{Op, Scalar, power_of_two_near};
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use std::sync::Arc;

/// Single precision harms convergence if the scaled diagonal leaves this range, or a relative pivot of the
/// last level is smaller than this.
const SINGLE_RANGE: [f64; 2] = [1e-10, 1e10];
const LEAST_SINGLE_PIVOT: f64 = 1e-9;

/// How the levels' matrices are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// As they are, for given smoothers and coarse solvers.
    Unscaled,
    /// With the finest diagonal near one.
    Scaled,
    /// The same, unless rounding to single precision would harm convergence.
    ScaledIfHarmless,
}

/// What does not depend on the precision that a hierarchy is stored in.
#[derive(Clone, Copy)]
pub(super) struct Task<'a, D: Scalar> {
    pub context: &'a Context,
    pub finest: &'a DistributedBsr<'a, D>,
    /// The hierarchy is for op(A).
    pub op: Op,
    pub symmetry: Symmetry,
    pub sweeps: Option<usize>,
    pub coarse_rows: usize,
    pub noise: Noise,
}

/// Builds one hierarchy in the scalar `S`, and coarsens on the way where that has not been done.
pub(super) struct Setup<'a, S: Scalar, D: Scalar> {
    pub task: Task<'a, D>,
    pub storage: Storage,
    /// Gives the finest matrix times a factor.
    pub finest_times: &'a dyn Fn(f64) -> Result<Matrix<S>>,
    pub coarsening: &'a mut SmoothedAggregation<D>,
    pub nodes: &'a mut Nodes<S>,
    /// The levels that are visited twice, once they are known.
    pub revisited: &'a mut Option<Vec<usize>>,
    /// Those of an earlier hierarchy for the same `op`, or none.
    pub kept_transfers: Vec<Arc<GridTransfer<S>>>,
}

/// What a level becomes.
enum Treatment<S: Scalar> {
    Smoothed(Level<S>),
    Solved(Node<S>),
    NeedsDoublePrecision,
}

impl<S: Scalar, D: Scalar> Setup<'_, S, D> {
    /// `None` if the storage is to be harmless and is not. Collective.
    pub fn run(mut self) -> Result<Option<Hierarchy<S>>> {
        let Task { context, finest, noise, .. } = self.task;
        let ranks = context.communicator();
        context.executor().gpu.iter().for_each(|gpu| gpu.prepare_multigrid(Kind::of::<S>()));
        let mut cycle = Cycle { levels: Vec::new(), coarse_solver: None };
        let mut vectors = Vec::new();
        let mut sizes = Vec::new();
        let mut coarse_matrix = None;
        let mut known_magnitudes = None;
        let mut factor = 1.0;
        for number in 0.. {
            let a = coarse_matrix.as_ref().unwrap_or(finest);
            let diagonal =
                ranks.agree(Diagonal::new(context.executor(), &a.local, &mut known_magnitudes, noise.sums))?;
            let magnitudes = known_magnitudes.as_ref().expect("the finest diagonal gives them");
            let [least, largest] = ranks.fold(diagonal.range, widest)?;
            if number == 0 && self.storage != Storage::Unscaled {
                factor = power_of_two_near(least.sqrt() * largest.sqrt()).recip();
            }
            let leaves_range = least * factor < SINGLE_RANGE[0] || largest * factor > SINGLE_RANGE[1];
            if self.storage == Storage::ScaledIfHarmless && leaves_range {
                return Ok(None);
            }

            let symmetry = match self.task.symmetry {
                Symmetry::General if is_nearly_symmetric(ranks, a, &diagonal)? => Symmetry::Nearly,
                of_all => of_all,
            };
            let level = SetupLevel { context, number, a, diagonal, largest, magnitudes, noise, symmetry, factor };
            let stored = self.store(&level)?;
            sizes.push(report::Level { rows: stored.shape().0, entries: stored.entry_count() });
            vectors.push(Work::new(&stored)?);
            match self.treat(&level, stored, &mut vectors[number])? {
                Treatment::Smoothed(smoothed) => cycle.levels.push(smoothed),
                Treatment::Solved(solver) => {
                    cycle.coarse_solver = Some(solver);
                    break;
                }
                Treatment::NeedsDoublePrecision => return Ok(None),
            }
            drop(level);

            let Some(step) = self.coarsening.step(number) else { break };
            cycle.levels[number].transfer = Some(match self.kept_transfers.get(number) {
                Some(kept) => kept.clone(),
                None => Arc::new(step.grid_transfer(context, self.task.op)?),
            });
            known_magnitudes = Some(step.coarse_magnitudes(context, magnitudes)?);
            coarse_matrix = Some(step.coarse_matrix(context, a)?);
        }
        self.coarsening.finish();
        if self.revisited.is_none() {
            let norm = if self.task.symmetry == Symmetry::Hermitian { Norm::Energy } else { Norm::Euclidean };
            // A given solver may fail on a random load.
            let norm = Some(norm).filter(|_| !self.nodes.is_any_given());
            *self.revisited = Some(revisits::choose(&cycle, &sizes, &mut vectors, norm)?);
        }
        self.revisited.iter().flatten().for_each(|&level| cycle.levels[level - 1].gamma = 2);
        let factor = (self.storage != Storage::Unscaled).then_some(factor);
        Ok(Some(Hierarchy::new(cycle, vectors, sizes, factor)))
    }

    fn store(&self, level: &SetupLevel<D>) -> Result<Matrix<S>> {
        if level.number == 0 {
            return (self.finest_times)(level.factor);
        }
        let stored = level.a.matrix(level.context, level.factor)?;
        if self.nodes.is_any_given() { level.with_empty_rows_fixed(stored) } else { Ok(stored) }
    }

    /// Makes the level's solver, or else its smoother and the step to the next level, if there is one.
    fn treat(&mut self, level: &SetupLevel<D>, stored: Matrix<S>, work: &mut Work<S>) -> Result<Treatment<S>> {
        let Task { op, sweeps, coarse_rows, .. } = self.task;
        let symmetry = level.symmetry;
        if self.nodes.lacks_hints(level.number) {
            self.nodes.push_near_null(self.coarsening.near_null(&stored)?);
        }
        if stored.shape().0 <= coarse_rows {
            return self.coarse_solver(level, &stored);
        }
        if level.number == 0 && !self.nodes.is_given(Role::Smoother) {
            level.check_diagonal()?;
        }
        stored.product()?;
        self.coarsening.inspect(level)?;

        let has_like_units = level.number > 0 || self.coarsening.finest_has_like_units();
        let mut relaxation = Relaxation::new(&stored, level, symmetry, has_like_units);
        if self.nodes.is_any_given() {
            // Whether the level is the last decides which node it gets.
            self.coarsening.extend(level, || relaxation.spectral_radius(work))?;
            if self.nodes.is_given(Role::CoarseSolver) && self.coarsening.step(level.number).is_none() {
                return self.coarse_solver(level, &stored);
            }
        }
        let a = stored.form(op)?.product()?.clone();
        let smoother: Box<dyn Smoother<S>> = match self.nodes.node(Role::Smoother, level.number, &stored)? {
            Some(node) => Box::new(Richardson::new(node, &stored, sweeps, symmetry, op)),
            None => {
                let radius = relaxation.spectral_radius(work)?;
                let chebyshev = Chebyshev::new(relaxation, radius, sweeps, symmetry, op)?;
                // The products have their own entries, and coarsening needs the room.
                drop(stored);
                self.coarsening.extend(level, || Ok(radius))?;
                Box::new(chebyshev)
            }
        };
        Ok(Treatment::Smoothed(Level { a, smoother, transfer: None, gamma: 1 }))
    }

    fn coarse_solver(&mut self, level: &SetupLevel<D>, stored: &Matrix<S>) -> Result<Treatment<S>> {
        let op = self.task.op;
        if stored.shape().0 > 0
            && let Some(node) = self.nodes.node(Role::CoarseSolver, level.number, stored)?
        {
            let solver = move |b: &Vector<S>, x: &mut Vector<S>| node.apply(op, b, x);
            return Ok(Treatment::Solved(Box::new(solver)));
        }
        let inverse = DenseInverse::new(level, stored.layout(), op)?;
        if self.storage == Storage::ScaledIfHarmless && inverse.least_pivot < LEAST_SINGLE_PIVOT {
            return Ok(Treatment::NeedsDoublePrecision);
        }
        Ok(Treatment::Solved(Box::new(inverse)))
    }
}
