//! From four scalar types to two. The functions that reach faer are not generic, so that it is
//! compiled once for real and once for complex numbers, and never in a caller's crate.

use super::ladder::Ladder;
use super::limits::Limits;
use super::notes::Note;
use crate::backend::cpu::sparse::values::converted;
use crate::backend::cpu::team::Team;
use crate::base::counters::Tally;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use num_complex::Complex64;
use std::borrow::Cow;

/// A square matrix with sorted rows, in double precision.
pub(super) enum Whole<'a> {
    Real(Cow<'a, Csr<f64>>),
    Complex(Cow<'a, Csr<Complex64>>),
}

pub(super) enum Solver {
    Real(Ladder<f64>),
    Complex(Ladder<Complex64>),
}

impl<'a> Whole<'a> {
    pub fn new<T: Scalar>(a: Cow<'a, Csr<T>>) -> Result<Self> {
        if T::IS_COMPLEX { converted(a).map(Whole::Complex) } else { converted(a).map(Whole::Real) }
    }
}

impl Solver {
    #[inline(never)]
    pub fn new(team: &Team, a: &Whole, limits: Limits) -> Result<Self> {
        match a {
            Whole::Real(a) => Ladder::new(team, a, limits).map(Solver::Real),
            Whole::Complex(a) => Ladder::new(team, a, limits).map(Solver::Complex),
        }
    }

    /// Factors the analysed matrix, or on later calls new values. Gives the notes for the report.
    #[inline(never)]
    pub fn factor(&mut self, team: &Team, tally: &Tally, a: &Whole) -> Result<Vec<Note>> {
        match (self, a) {
            (Solver::Real(ladder), Whole::Real(a)) => ladder.factor(team, tally, a),
            (Solver::Complex(ladder), Whole::Complex(a)) => ladder.factor(team, tally, a),
            _ => unreachable!("a matrix keeps its scalar type"),
        }
    }

    /// `x = op(A)⁻¹ b`.
    pub fn solve<T: Scalar>(&mut self, tally: &Tally, op: Op, b: &[T], x: &mut [T]) {
        match self {
            Solver::Real(ladder) => ladder.solve(tally, op, b, x),
            Solver::Complex(ladder) => ladder.solve(tally, op, b, x),
        }
    }
}
