//! A preconditioner that is built from the standard form, and applied in the caller's.

use super::Standard;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::hints::{Factory, Hints};
use std::sync::Mutex;

/// Qᵀ C M R Q P. New values keep the order and the units.
pub(crate) struct Standardised<T: Scalar> {
    standard: Standard<T>,
    /// What comes before M, and after it.
    maps: [Option<Matrix<T>>; 2],
    inner: Node<T>,
    /// For new values whose zeros lie elsewhere.
    factory: Factory<T>,
    hints: Hints<T>,
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Standardised<T> {
    /// `standard` is the form of `a`. Collective.
    pub fn new(a: &Matrix<T>, hints: &Hints<T>, standard: Standard<T>, factory: Factory<T>) -> Result<Self> {
        let hints = standard.hints(a, hints)?;
        Ok(Standardised {
            inner: factory(&standard.matrix, &hints)?,
            maps: standard.maps()?,
            work: Mutex::new(Pool::new(a.context(), a.layout())),
            standard,
            factory,
            hints,
        })
    }
}

impl<T: Scalar> Operator<T> for Standardised<T> {
    square_operator!(|this| this.standard.matrix.layout());

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let [rows, columns] = &self.maps;
        let [before, after] = if op == Op::Plain { [rows, columns] } else { [columns, rows] };
        let mut work = lock(&self.work);
        let [load, solution] = work.take_columns(b.columns())?;
        before.iter().try_for_each(|map| map.apply_op(op, b, load))?;
        let load = if before.is_some() { load } else { b };
        let Some(map) = after else { return self.inner.apply_op(op, load, x) };
        self.inner.apply_op(op, load, solution)?;
        map.apply_op(op, solution, x)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let matrix = self.standard.of_values(a)?;
        if matrix.same_pattern(&self.standard.matrix)? {
            self.inner.refresh(&matrix)?;
        } else {
            self.inner = (self.factory)(&matrix, &self.hints)?;
        }
        self.standard.matrix = matrix;
        Ok(())
    }

    fn varies(&self) -> bool {
        self.inner.varies()
    }

    fn notes(&self) -> Vec<String> {
        let changes = self.standard.changes().join(", ");
        let own =
            self.standard.is_changed().then(|| format!("the preconditioner is built from the matrix with {changes}"));
        own.into_iter().chain(self.inner.notes()).collect()
    }

    fn hierarchy(&self) -> &[Level] {
        self.inner.hierarchy()
    }
}
