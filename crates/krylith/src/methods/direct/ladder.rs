//! Factors a matrix in ever sturdier ways, until the factors solve a test system accurately.

use super::factors::{Double, Pivots};
use super::limits::Limits;
use super::notes::Note;
use super::plan::{Kind, Plan};
use super::symmetry::Symmetry;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::counters::Tally;
use crate::base::csr::Csr;
use crate::base::error::{Error, Result};
use crate::base::random::uniform;
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar, larger};
use crate::methods::ordering::scaling::size;

/// Factors are accurate if so many solves bring the test's relative residual down to this.
const TEST_SOLVES: usize = 4;
const ACCURATE: f64 = 1e-12;
/// Added to the scaled diagonal of a singular matrix. Refinement then solves a consistent system.
pub(super) const SHIFT: f64 = 1e-10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Quality {
    Accurate,
    /// Perhaps still a useful preconditioner.
    Poor,
    Useless,
}

pub(super) struct Ladder<T> {
    plan: Plan<T>,
    /// For plans after the first, which may take any time.
    limits: Limits,
    /// Whether the plan has been used for earlier values.
    used: bool,
    pivots: Pivots,
    work: Vec<T>,
}

/// Moves each entry of a matched diagonal away from zero. One that is zero stands for a row that
/// depends on the others whatever their values, and becomes 1, which fixes one free unknown.
fn shifted<T: Scalar>(a: &Csr<T>) -> Csr<T> {
    let row = |row: usize| {
        let own = a.pairs(row).find(|entry| entry.0 as usize == row).map_or(T::ZERO, |entry| entry.1);
        let diagonal =
            (row as u32, if own == T::ZERO { T::ONE } else { own + T::from_real(SHIFT.copysign(own.real())) });
        a.pairs(row).filter(move |entry| entry.0 as usize != row).chain([diagonal])
    };
    Csr::from_rows(a.width(), (0..a.rows()).map(row))
}

impl<T: Double> Ladder<T> {
    pub fn new(team: &Team, a: &Csr<T>, limits: Limits) -> Result<Self> {
        let plan = Plan::first(team, a, limits)?;
        let limits = Limits { flops: f64::INFINITY, ..limits };
        Ok(Ladder { plan, limits, used: false, pivots: Pivots::Failed, work: memory::zeroed(a.rows())? })
    }

    /// Gives the notes for the report.
    pub fn factor(&mut self, team: &Team, tally: &Tally, a: &Csr<T>) -> Result<Vec<Note>> {
        let mut quality = Quality::Useless;
        let reused = std::mem::replace(&mut self.used, true);
        if !reused || self.plan.adapt(team, a)? {
            quality = self.attempt(team, tally, a, false)?;
        }
        // The order of rows with weak diagonals, and the matching, suited the earlier values.
        if reused && quality != Quality::Accurate {
            self.plan = Plan::first(team, a, self.limits)?;
            quality = self.attempt(team, tally, a, false)?;
        }
        let mut remarks = Vec::new();
        while quality != Quality::Accurate {
            // An LU without factors has met a column of zeros, which no other pivots avoid.
            let next = if self.plan.kind == (Kind::Lu { matched: true }) && quality == Quality::Useless {
                None
            } else {
                self.plan.next(team, a, self.limits)
            };
            match next {
                Some(Ok(plan)) => {
                    remarks.push(Note::GaveUp { name: self.name() });
                    self.plan = plan;
                    quality = self.attempt(team, tally, a, false)?;
                }
                Some(Err(refusal)) if quality == Quality::Useless => return Err(refusal),
                Some(Err(refusal)) => {
                    remarks.push(Note::Inaccurate(refusal));
                    break;
                }
                None if self.attempt(team, tally, a, true)? == Quality::Useless => {
                    return Err(Error::not_solved(Reason::ZeroPivot, "the matrix is singular to working precision"));
                }
                None => {
                    remarks.push(Note::Shifted);
                    break;
                }
            }
        }
        let plan = &self.plan;
        if let Pivots::Unproved(places) = &self.pivots
            && let Some(first_row) = places.iter().map(|&place| plan.columns[place] as usize).min()
        {
            remarks.push(Note::Replaced { count: places.len(), first_row });
        }
        remarks
            .insert(0, Note::Factors { name: self.name(), ordering: plan.ordering, entries: plan.factors.entries() });
        Ok(remarks)
    }

    fn name(&self) -> &'static str {
        match self.plan.kind {
            Kind::Ldl(_) if self.pivots == Pivots::Definite => "Cholesky",
            Kind::Ldl(Symmetry::ComplexSymmetric) => "LDL of the real form",
            Kind::Ldl(_) => "LDL",
            Kind::Lu { matched: false } => "LU",
            Kind::Lu { matched: true } => "LU after a matching",
            Kind::PartialPivoting => "LU with partial pivoting",
        }
    }

    fn attempt(&mut self, team: &Team, tally: &Tally, a: &Csr<T>, shift: bool) -> Result<Quality> {
        let arranged = self.plan.arranged(a)?;
        self.pivots = self.plan.factors.factor(team, if shift { shifted(&arranged) } else { arranged })?;
        tally.kernel::<T>(self.plan.multiply_adds as usize, self.plan.factors.entries() * size_of::<T>());
        Ok(match self.pivots {
            Pivots::Definite => Quality::Accurate,
            Pivots::Unproved(_) => self.test(&self.plan.arranged(a)?),
            Pivots::Failed => Quality::Useless,
        })
    }

    /// Refines a system whose solution is random. It is consistent even if the matrix is singular.
    fn test(&mut self, a: &Csr<T>) -> Quality {
        let largest = |values: &[T]| values.iter().fold(0.0, |most, &value| larger(most, size(value)));
        let product = |x: &[T]| -> Vec<T> {
            let row = |row: usize| a.pairs(row).fold(T::ZERO, |sum, (column, value)| sum + value * x[column as usize]);
            (0..a.rows()).map(row).collect()
        };
        let solution: Vec<T> = (0..a.rows()).map(|row| uniform::<T>(0, row) - T::from_real(0.25)).collect();
        let b = product(&solution);
        let (mut x, mut residual) = (vec![T::ZERO; b.len()], b.clone());
        for _ in 0..TEST_SOLVES {
            let before = largest(&residual);
            self.plan.factors.solve(Op::Plain, &mut residual);
            if !residual.iter().all(|value| value.finite()) {
                return Quality::Useless;
            }
            x.iter_mut().zip(&residual).for_each(|(value, &step)| *value += step);
            residual = b.iter().zip(product(&x)).map(|(&wanted, found)| wanted - found).collect();
            if largest(&residual) <= ACCURATE * largest(&b) {
                return Quality::Accurate;
            } else if largest(&residual) > before {
                break;
            }
        }
        Quality::Poor
    }
}

impl<T: Scalar> Ladder<T> {
    /// `x = op(A)⁻¹ b`.
    pub fn solve<U: Scalar>(&mut self, tally: &Tally, op: Op, b: &[U], x: &mut [U]) {
        let Plan { kind, scaling, rows, columns, factors, .. } = &mut self.plan;
        let mut into = (&rows[..], &scaling.rows[..b.len()]);
        let mut out_of = (&columns[..], &scaling.columns[..b.len()]);
        if op != Op::Plain {
            std::mem::swap(&mut into, &mut out_of);
        }
        let (order, scales) = into;
        for (value, &i) in self.work.iter_mut().zip(order) {
            *value = b[i as usize].cast::<T>().times(scales[i as usize]);
        }
        factors.solve(op, &mut self.work);
        let (order, scales) = out_of;
        for (value, &i) in self.work.iter().zip(order) {
            x[i as usize] = value.times(scales[i as usize]).cast();
        }
        let read = factors.entries() * 2 / kind.triangles();
        tally.kernel::<T>(read, read * size_of::<T>());
    }
}
