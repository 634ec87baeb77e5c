//! From four scalar types to two. The solver is reached through a trait that is not generic, so that it is
//! compiled once for real and once for complex numbers, and never in a caller's crate.

use super::notes::Summary;
use super::queries::Factor;
use super::settings::Settings;
use super::solver::Solver;
use super::substitution::Part;
use crate::backend::cpu::sparse::values::converted;
use crate::backend::cpu::supernodal::{Double, LOWER};
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use num_complex::Complex64;
use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

/// A square matrix with rising rows, in double precision.
#[derive(Clone)]
pub(super) enum Held<T: Scalar> {
    /// The caller's, on one rank.
    Shared(Matrix<T>),
    Own(Arc<Csr<T>>),
}

impl<T: Scalar> Held<T> {
    fn new<U: Scalar>(a: &Matrix<U>, gathered: Option<Csr<U>>) -> Result<Self> {
        let rows = match (gathered, (a as &dyn Any).downcast_ref::<Matrix<T>>()) {
            (Some(gathered), _) => Cow::Owned(gathered),
            (None, Some(same)) => return Ok(Held::Shared(same.clone())),
            (None, None) => Cow::Borrowed(a.local()?),
        };
        Ok(Held::Own(Arc::new(converted(rows)?.into_owned())))
    }

    pub fn csr(&self) -> Result<&Csr<T>> {
        match self {
            Held::Shared(matrix) => matrix.local(),
            Held::Own(rows) => Ok(rows),
        }
    }

    pub fn own_bytes(&self) -> usize {
        if let Held::Own(rows) = self { rows.entries() * (4 + size_of::<T>()) } else { 0 }
    }
}

/// A [`Held`] of either type.
pub(super) struct Given(Box<dyn Any>);

impl Given {
    /// `gathered` is the whole of `a`, if that is on several ranks.
    pub fn new<T: Scalar>(a: &Matrix<T>, gathered: Option<Csr<T>>) -> Result<Self> {
        Ok(Given(match T::IS_COMPLEX {
            true => Box::new(Held::<Complex64>::new(a, gathered)?),
            false => Box::new(Held::<f64>::new(a, gathered)?),
        }))
    }

    fn held<T: Scalar>(self) -> Held<T> {
        *self.0.downcast().expect("a matrix keeps its scalar type")
    }

    #[inline(never)]
    pub fn analysed(self, team: &Team, settings: Settings) -> Result<Box<dyn Whole>> {
        Ok(match self.0.is::<Held<f64>>() {
            true => Box::new(Solver::<f64>::new(team, self.held(), settings)?),
            false => Box::new(Solver::<Complex64>::new(team, self.held(), settings)?),
        })
    }
}

/// [`Solver`], with each complex number as two reals.
pub(super) trait Whole: Send {
    fn factor(&mut self, team: &Team) -> Result<()>;
    fn update(&mut self, team: &Team, a: Given) -> Result<()>;
    fn expect(&mut self, team: &Team, columns: usize) -> Result<()>;
    fn attempts(&self) -> usize;
    fn planned(&mut self) -> Result<[f64; 2]>;
    fn solve(&mut self, team: &Team, part: Part, op: Op, columns: usize, b: &[f64], x: &mut [f64]) -> Result<usize>;
    fn summary(&self) -> Option<Summary>;
    fn log_determinant(&mut self, team: &Team) -> Result<(Complex64, f64)>;
    fn inertia(&mut self, team: &Team) -> Result<[usize; 3]>;
    fn condition(&mut self, team: &Team) -> Result<f64>;
    fn inverse_diagonal(&mut self, team: &Team) -> Result<Vec<Complex64>>;
    fn visit(&mut self, team: &Team, factor: Factor, visit: &mut dyn FnMut(u32, u32, Complex64)) -> Result<()>;
    /// The row (`LOWER`) or the column at each pivot, and the scale of each row or column.
    fn arrangement(&mut self, team: &Team, side: usize) -> Result<(&[u32], &[f64])>;
}

impl<T: Double> Whole for Solver<T> {
    fn factor(&mut self, team: &Team) -> Result<()> {
        self.factor(team)
    }

    fn update(&mut self, team: &Team, a: Given) -> Result<()> {
        self.update(team, a.held())
    }

    fn expect(&mut self, team: &Team, columns: usize) -> Result<()> {
        self.expect(team, columns)
    }

    fn planned(&mut self) -> Result<[f64; 2]> {
        let cost = self.factors()?.plan.cost;
        Ok([cost.entries, cost.work])
    }

    fn attempts(&self) -> usize {
        self.attempts
    }

    fn solve(&mut self, team: &Team, part: Part, op: Op, columns: usize, b: &[f64], x: &mut [f64]) -> Result<usize> {
        if part != Part::Whole {
            self.unite(team)?;
        }
        self.solve(team, part, op, columns, bytemuck::cast_slice(b), bytemuck::cast_slice_mut(x))
    }

    fn summary(&self) -> Option<Summary> {
        self.summary()
    }

    fn log_determinant(&mut self, team: &Team) -> Result<(Complex64, f64)> {
        self.log_determinant(team).map(|(phase, logarithm)| (phase.cast(), logarithm))
    }

    fn inertia(&mut self, team: &Team) -> Result<[usize; 3]> {
        self.inertia(team)
    }

    fn condition(&mut self, team: &Team) -> Result<f64> {
        self.condition(team)
    }

    fn inverse_diagonal(&mut self, team: &Team) -> Result<Vec<Complex64>> {
        Ok(self.inverse_diagonal(team)?.into_iter().map(|value| value.cast()).collect())
    }

    fn visit(&mut self, team: &Team, factor: Factor, visit: &mut dyn FnMut(u32, u32, Complex64)) -> Result<()> {
        self.visit(team, factor, &mut |row, column, value| visit(row, column, value.cast()))
    }

    fn arrangement(&mut self, team: &Team, side: usize) -> Result<(&[u32], &[f64])> {
        let factors = &*self.unite(team)?;
        let scaling = &factors.plan.scaling;
        Ok((&factors.orders[factors.stored(side)], if side == LOWER { &scaling.rows } else { &scaling.columns }))
    }
}
