//! The direct solver of a whole matrix: which precision it takes, and what it tries when factors fail.

use super::factors::{Factors, Manner};
use super::notes::Summary;
use super::plan::{Approach, Plan};
use super::refinement::Refinement;
use super::settings::{Precision, Settings, stopped};
use super::substitution::Part;
use super::whole::Held;
use crate::backend::cpu::supernodal::{Double, Failure, Symmetry};
use crate::backend::cpu::team::Team;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::Reason;
use crate::base::scalar::Op;

/// Single precision halves the time of so many operations, for each entry that a step of refinement reads, in
/// the time that refinement takes in all. It is taken with a margin, since it may prove too coarse.
const FLOPS_PER_REFINED_ENTRY: f64 = 150.0;
const MARGIN: f64 = 6.0;
/// Factors in single precision must leave no more of an error than this.
const SLOWEST_CONTRACTION: f64 = 0.03;
/// Columns share the passes over factors in double precision, and so gain more from them.
const GAIN_OF_COLUMNS: f64 = 3.0;

pub(super) struct Solver<T: Double> {
    pub matrix: Held<T>,
    settings: Settings,
    /// `None` after a failure.
    factors: Option<Factors<T>>,
    /// Whether pivots that fail are delayed, and not replaced.
    delays: bool,
    is_single_too_coarse: bool,
    /// With factors in single precision, and the share of an error that one substitution leaves.
    refinement: Option<(Refinement<T>, f64)>,
    /// Those for the present values, weighted by what double precision would have gained.
    solves: f64,
    /// The factorisations so far.
    pub attempts: usize,
}

impl<T: Double> Solver<T> {
    /// Only analyses the matrix.
    pub fn new(team: &Team, matrix: Held<T>, settings: Settings) -> Result<Self> {
        let plan = Plan::new(team, matrix.csr()?, Approach::FREE, settings.limits(), matrix.own_bytes(), &|| {
            settings.check()
        })?;
        let factors = Some(Factors::new(plan));
        Ok(Solver {
            matrix,
            settings,
            factors,
            delays: true,
            is_single_too_coarse: false,
            refinement: None,
            solves: 0.0,
            attempts: 0,
        })
    }

    pub fn factors(&mut self) -> Result<&mut Factors<T>> {
        self.factors
            .as_mut()
            .ok_or_else(|| Error::unsupported("there are no factors, since the last factorisation failed"))
    }

    /// Frees the factors, and analyses anew. Only the first analysis is limited in its operations.
    fn replan(&mut self, team: &Team, approach: Approach) -> Result<()> {
        self.factors = None;
        let limits = Settings { most_flops: f64::INFINITY, ..self.settings.clone() }.limits();
        let check = || self.settings.check();
        let plan = Plan::new(team, self.matrix.csr()?, approach, limits, self.matrix.own_bytes(), &check)?;
        self.factors = Some(Factors::new(plan));
        Ok(())
    }

    /// Whether it is within the budget, and there is no wish for single precision.
    fn may_be_double(&self, plan: &Plan<T>) -> bool {
        plan.cost.bytes <= self.settings.most_bytes && self.settings.precision != Precision::Single
    }

    /// For so many solves.
    fn prefers_single(&self, plan: &Plan<T>, solves: f64) -> Result<bool> {
        let read = plan.cost.single_saving / 4.0 + 3.0 * self.matrix.csr()?.entries() as f64;
        let pays = plan.cost.flops > FLOPS_PER_REFINED_ENTRY * read * (MARGIN + solves);
        let is_open = self.settings.precision == Precision::Auto && !self.is_single_too_coarse;
        Ok(plan.cost.single_saving > 0.0 && (!self.may_be_double(plan) || (is_open && pays)))
    }

    /// One factorisation under the present plan. Says whether it is of use.
    fn attempt(&mut self, team: &Team) -> Result<bool> {
        self.refinement = None;
        self.attempts += 1;
        let mut factors = self.factors.take().expect("there is a plan");
        let a = self.matrix.csr()?;
        let watcher = |share: f64| self.settings.is_stopped(share);
        let has_alternative = self.may_be_double(&factors.plan);
        let is_single = self.prefers_single(&factors.plan, self.solves)?;
        let manner = Manner {
            is_single,
            has_alternative,
            delays: self.delays,
            keeps_tiny_pivots: self.settings.keeps_tiny_pivots,
            most_bytes: self.settings.most_bytes,
            watcher: &watcher,
        };
        let mut is_of_use = match factors.factor(team, a, manner) {
            Ok(()) => true,
            Err(Failure::Pivots) => false,
            Err(Failure::Stopped) => return Err(stopped()),
            Err(Failure::Fault(fault)) => return Err(fault),
        };
        if is_of_use && is_single {
            let mut refinement = Refinement::new(a.rows())?;
            let contraction = refinement.contraction(team, a, &mut factors)?;
            is_of_use = !has_alternative || (contraction <= SLOWEST_CONTRACTION && factors.pivots.replaced() == 0);
            self.refinement = Some((refinement, contraction));
        }
        self.factors = Some(factors);
        if !is_of_use && is_single && has_alternative {
            self.is_single_too_coarse = true;
            return self.attempt(team);
        }
        Ok(is_of_use)
    }

    /// Factors in ever sturdier ways, until one succeeds.
    pub fn factor(&mut self, team: &Team) -> Result<()> {
        let mut may_match = true;
        let mut may_unite = true;
        let mut may_rescale = self.factors()?.plan.symmetry != Symmetry::General;
        loop {
            let is_of_use = self.attempt(team)?;
            let Factors { plan, pivots, .. } = self.factors.as_ref().expect("an attempt keeps its plan");
            let approach = plan.approach;
            let is_simplicial = plan.blocks.iter().any(|block| !block.is_supernodal());
            // Pivots that are replaced where they stand may be more than the matrix lacks in rank.
            let is_doubtful =
                pivots.zero > 1 && (plan.blocks.len() > 1 || is_simplicial) && std::mem::take(&mut may_unite);
            let sturdier = match is_of_use {
                true if is_doubtful => Approach { splits_blocks: false, may_be_simplicial: false, ..approach },
                true if may_rescale && plan.doubts_scaling(team, self.matrix.csr()?, pivots) => {
                    may_rescale = false;
                    Approach { trusts_scaling: false, ..approach }
                }
                true if pivots.have_grown(plan.symmetry)
                    && approach.trusts_diagonal
                    && std::mem::take(&mut may_match) =>
                {
                    Approach { trusts_diagonal: false, ..approach }
                }
                true => return Ok(()),
                false if is_simplicial && approach.may_be_simplicial => {
                    Approach { may_be_simplicial: false, ..approach }
                }
                false if approach.trusts_diagonal && std::mem::take(&mut may_match) && self.delays => {
                    Approach { trusts_diagonal: false, ..approach }
                }
                false if std::mem::take(&mut self.delays) => continue,
                false => {
                    self.factors = None;
                    return Err(Error::not_solved(
                        Reason::NonFinite,
                        "the factors overflow, or outgrow the memory budget",
                    ));
                }
            };
            let is_optional = is_of_use || sturdier.trusts_diagonal != approach.trusts_diagonal;
            match self.replan(team, sturdier) {
                Err(refusal) if refusal.kind() == ErrorKind::OutOfMemory && is_optional => {
                    self.replan(team, approach)?
                }
                outcome => outcome?,
            }
        }
    }

    /// Takes new values, and keeps the analysis for as long as it suits them.
    pub fn update(&mut self, team: &Team, matrix: Held<T>) -> Result<()> {
        self.matrix = matrix;
        let a = self.matrix.csr()?;
        let mut approach = Approach::FREE;
        let mut is_done = false;
        if let Some(Factors { plan, pivots, .. }) = &mut self.factors {
            let replaced = pivots.replaced();
            let had_grown = pivots.have_grown(plan.symmetry);
            let is_no_worse = |new: &Factors<T>| {
                new.pivots.replaced() <= replaced && (had_grown || !new.pivots.have_grown(new.plan.symmetry))
            };
            approach = Approach { drops_zeros: plan.approach.drops_zeros && plan.covers(a), ..approach };
            if plan.covers(a) && plan.adapt(team, a)? {
                is_done = self.attempt(team)?;
                let new = self.factors.as_ref().expect("an attempt keeps its plan");
                is_done =
                    is_done && is_no_worse(new) && !new.plan.doubts_scaling(team, self.matrix.csr()?, &new.pivots);
            }
        }
        if !is_done {
            self.delays = true;
            self.replan(team, approach)?;
            self.factor(team)?;
        }
        self.solves = 0.0;
        Ok(())
    }

    /// Withdraws freedoms of the analysis, and factors again.
    pub fn restrict(&mut self, team: &Team, approach: impl FnOnce(Approach) -> Approach) -> Result<()> {
        let approach = approach(self.factors()?.plan.approach);
        self.replan(team, approach)?;
        self.factor(team)
    }

    /// The same in a solver of its own, which has the memory that this one leaves.
    pub fn restricted(&mut self, team: &Team, approach: Approach) -> Result<Self> {
        let most_bytes = self.settings.most_bytes - self.factors()?.plan.cost.bytes;
        let settings = Settings { most_bytes, ..self.settings.clone() };
        let mut other = Solver { matrix: self.matrix.clone(), settings, factors: None, refinement: None, ..*self };
        other.replan(team, approach)?;
        other.factor(team)?;
        Ok(other)
    }

    /// Fails unless the budget has room for so many more bytes.
    pub fn admit(&mut self, bytes: usize) -> Result<()> {
        let cost = self.factors()?.plan.cost + super::limits::Cost::of_bytes(bytes);
        Settings { most_flops: f64::INFINITY, ..self.settings.clone() }.limits().admit(cost, "about")
    }

    /// Counts solves that are about to come, and moves to double precision if they repay that.
    pub fn expect(&mut self, team: &Team, columns: usize) -> Result<()> {
        self.solves += columns as f64 * if columns > 1 { GAIN_OF_COLUMNS } else { 1.0 };
        // The factors in hand are paid for, which is half the price of the others, and the margin is no longer needed.
        let stays = |factors: &Factors<T>| self.prefers_single(&factors.plan, self.solves / 2.0 - MARGIN);
        if self.factors.as_ref().filter(|factors| factors.is_single).map_or(Ok(true), stays)? {
            return Ok(());
        }
        self.factor(team)
    }

    /// Solves for `columns` right-hand sides that lie side by side. Gives the passes over the factors that it took.
    pub fn solve(&mut self, team: &Team, part: Part, op: Op, columns: usize, b: &[T], x: &mut [T]) -> Result<usize> {
        self.factors()?;
        let mut passes = 0;
        for column in 0..columns {
            let (Some((refinement, _)), Some(factors)) = (&mut self.refinement, &mut self.factors) else { break };
            let (is_accurate, steps) =
                refinement.solve(team, self.matrix.csr()?, factors, op, |row| b[row * columns + column])?;
            x.iter_mut()
                .skip(column)
                .step_by(columns)
                .zip(refinement.solution())
                .for_each(|(out, &value)| *out = value);
            passes += steps;
            if !is_accurate && self.factors.as_ref().is_some_and(|factors| self.may_be_double(&factors.plan)) {
                self.is_single_too_coarse = true;
                self.factor(team)?;
            }
        }
        if self.refinement.is_none() {
            self.factors()?.solve(team, part, op, columns, b, x)?;
            passes += columns;
        }
        Ok(passes)
    }

    pub fn summary(&self) -> Option<Summary> {
        let contraction = self.refinement.as_ref().map(|refinement| refinement.1);
        // The errors of both precisions are their roundings times the same condition number.
        let rounding = contraction
            .filter(|&share| share <= SLOWEST_CONTRACTION)
            .map(|share| share * f64::EPSILON / f64::from(f32::EPSILON));
        self.factors.as_ref().map(|factors| Summary::new(factors, rounding))
    }
}
