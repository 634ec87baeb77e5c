//! Walks down the levels in double precision, and stores each for the cycle.

use super::adaptation::Balance;
use super::candidates::{Candidates, Origin};
use super::coarsening::{Coarsening, Step};
use super::coarsest::Coarsest;
use super::cycle::{Cycle, Passage};
use super::diagonal::{Diagonal, widest};
use super::smoother::{Relaxation, Smoother, Spectrum, Work};
use super::{AmgOptions, Likeness};
use crate::base::error::{Error, Result};
use crate::base::report::{Level, Reason};
use crate::base::scalar::{Op, Scalar, power_of_two_near};
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;
use std::sync::Mutex;

const MOST_LEVELS: usize = 30;
const LEAST_SINGLE_PIVOT: f64 = 1e-9;
const SWEEPS: usize = 2;
/// From this level on, one with under a third of the entries of the level above is visited twice.
const FIRST_REVISITED: usize = 2;

/// The coarsening, as far as it is known.
pub(super) struct Hierarchy<D: Scalar> {
    pub context: Context,
    pub options: AmgOptions,
    pub likeness: Likeness,
    /// Whether the finest level's unknowns have like units, so that moduli can be summed along a row.
    pub is_balanced: bool,
    /// The relative rounding error in a sum of the given entries.
    pub noise: f64,
    /// The same for the last level, whose small pivots are the matrix's slowest modes and must be kept if real.
    pub coarsest_noise: f64,
    pub steps: Vec<Step<D>>,
    /// Those of the last level, until it is known that no more follow.
    pub candidates: Option<Candidates<D>>,
}

/// The finest level.
pub(super) struct Finest<'a, S, D: Scalar> {
    pub blocks: &'a DistributedBsr<'a, D>,
    /// Gives it as a scalar matrix times a factor.
    pub stored: &'a dyn Fn(f64) -> Result<Matrix<S>>,
}

impl<D: Scalar> Step<D> {
    fn passage<S: Scalar>(&self, context: &Context, op: Op) -> Result<Passage<S>> {
        let (p, r) = (&self.transfer.prolongator, &self.transfer.restriction);
        let r = DistributedBsr::deliver(context, r.borrowed(), &p.columns, &self.fine)?;
        let product = |part: &DistributedBsr<D>| part.matrix::<S>(context, 1.0)?.form(op)?.product();
        let (down, up) = if op == Op::Plain { (&r, p) } else { (p, &r) };
        Ok(Passage { restriction: product(down)?, prolongation: product(up)? })
    }
}

impl<D: Scalar> Hierarchy<D> {
    /// Builds the cycle for op(A), and coarsens on the way where that has not been done. `passages`
    /// are an earlier cycle's, or none. If `wary`, it gives `None` where single precision would harm
    /// convergence. Collective.
    pub fn cycle<S: Scalar>(
        &mut self,
        finest: Finest<S, D>,
        op: Op,
        mut passages: Vec<Passage<S>>,
        wary: bool,
    ) -> Result<Option<Cycle<S, D>>> {
        let context = &self.context.clone();
        let ranks = context.communicator();
        let (mut smoothers, mut vectors, mut levels, mut coarsest) = (Vec::new(), Vec::new(), Vec::new(), None);
        let (mut coarse, mut magnitudes, mut factor) = (None, Vec::new(), 1.0);
        for level in 0.. {
            let a = coarse.as_ref().unwrap_or(finest.blocks);
            let diagonal = ranks.agree(Diagonal::new(context.team(), &a.local, &mut magnitudes, self.noise))?;
            let [least, most] = ranks.fold(diagonal.range, widest)?;
            if level == 0 {
                factor = power_of_two_near(least.sqrt() * most.sqrt()).recip();
            }
            if wary && (least * factor < 1e-10 || most * factor > 1e10) {
                return Ok(None);
            }
            let stored = if level == 0 { (finest.stored)(factor)? } else { a.matrix(context, factor)? };
            levels.push(Level { rows: stored.shape().0, entries: stored.entry_count() });
            let mut work = Work::new(&stored)?;
            if levels[level].rows <= self.options.coarse_rows {
                let inverse =
                    Coarsest::new(context, (a, factor), stored.layout(), (&magnitudes, self.coarsest_noise), op)?;
                if wary && inverse.least_pivot < LEAST_SINGLE_PIVOT {
                    return Ok(None);
                }
                coarsest = Some(inverse);
                vectors.push(work);
                break;
            }
            if level == 0 {
                ranks.agree(check_regular(a, &diagonal))?;
            }
            stored.product()?;
            if let Some(candidates) = self.candidates.as_mut().filter(|_| level == self.steps.len()) {
                if candidates.origin == Origin::Assumed {
                    let is_complex_hermitian = D::IS_COMPLEX && self.likeness == Likeness::Hermitian;
                    candidates.origin =
                        ranks.fold(diagonal.balance, Balance::plus)?.verdict(level == 0, is_complex_hermitian);
                }
                self.is_balanced &= level > 0 || (candidates.values.is_none() && candidates.origin != Origin::Relaxed);
            }
            let guarded = diagonal.block_size == 1 && (level > 0 || self.is_balanced);
            let mut relaxation = Relaxation::new((&stored, factor), &diagonal, guarded);
            let spectrum = Spectrum::new(&mut relaxation, self.likeness, &mut work, level)?;
            let degree = self.options.sweeps.unwrap_or(SWEEPS);
            smoothers.push(Smoother::new(relaxation, spectrum, degree, op)?);
            vectors.push(work);
            drop(stored);
            if level == self.steps.len() {
                let Some(candidates) = self.candidates.as_mut().filter(|_| level + 1 < MOST_LEVELS) else { break };
                let (options, likeness, radius) = (&self.options, self.likeness, spectrum.radius);
                let coarsening =
                    Coarsening { context, options, likeness, a, factor, diagonal: &diagonal, radius, level };
                let Some(step) = coarsening.step(candidates)? else { break };
                self.steps.push(step);
            }
            drop(diagonal);
            let step = &self.steps[level];
            if level == passages.len() {
                passages.push(step.passage(context, op)?);
            }
            magnitudes = step.coarse_magnitudes(context, &magnitudes);
            coarse = Some(step.transfer.coarse_matrix(context, &a.local, step.coarse_blocks)?);
        }
        self.candidates = None;
        let is_cheap = |level: usize| 3 * levels[level].entries < levels[level - 1].entries;
        let is_revisited = |level| (FIRST_REVISITED..smoothers.len()).contains(&level) && is_cheap(level);
        let visits = (0..levels.len()).map(|level| 1 + usize::from(is_revisited(level))).collect();
        Ok(Some(Cycle { smoothers, passages, coarsest, work: Mutex::new(vectors), levels, factor, visits }))
    }
}

fn check_regular<D: Scalar>(a: &DistributedBsr<D>, diagonal: &Diagonal<D>) -> Result<()> {
    let Some(node) = diagonal.first_singular else { return Ok(()) };
    let size = diagonal.block_size;
    let row = (a.rows.owned().start + node) * size;
    let (reason, fault) = match size {
        1 => (Reason::ZeroPivot, format!("the diagonal entry of row {} is zero", row + 1)),
        _ => (Reason::SingularBlock, format!("the diagonal block of rows {} to {} is singular", row + 1, row + size)),
    };
    Err(Error::not_solved(reason, format!("{fault}, but multigrid must invert it")).at_row(row))
}
