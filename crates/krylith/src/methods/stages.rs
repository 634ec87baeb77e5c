//! Solvers applied in turn, each to the whole system or in a subspace.
//!
//! Over disjoint fields that is block Jacobi or block Gauss-Seidel. The pressure and then the whole gives a
//! pressure-first method, and spaces of functions on the vertices give one for Maxwell's equations.

use super::subspace::Subspace;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

/// Which residual each stage is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Schedule {
    /// All get the first.
    Additive,
    /// Each gets what those before it left, in so many sweeps over them.
    Multiplicative { sweeps: usize },
    /// The same there and back, which is Hermitian if the stages are.
    Symmetric,
}

pub(crate) struct Stage<T: Scalar> {
    /// `None` is the whole system.
    space: Option<Subspace<T>>,
    solver: Node<T>,
    work: Mutex<Pool<T>>,
}

pub(crate) struct Stages<T: Scalar> {
    a: Matrix<T>,
    stages: Vec<Stage<T>>,
    schedule: Schedule,
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Stage<T> {
    pub fn new(a: &Matrix<T>, space: Option<Subspace<T>>, solver: Node<T>) -> Self {
        let work = Mutex::new(Pool::new(a.context(), space.as_ref().map_or(a.layout(), Subspace::layout)));
        Stage { space, solver, work }
    }

    /// `x = x + P M R r`, where R restricts to the subspace and P leads back.
    fn correct(&self, op: Op, r: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let mut work = lock(&self.work);
        let Some(space) = &self.space else {
            let [correction] = work.take_columns(r.columns())?;
            self.solver.apply_op(op, r, correction)?;
            return x.axpy(T::ONE, correction);
        };
        let [correction, restricted] = work.take_columns(r.columns())?;
        space.restrict(op, r, restricted)?;
        self.solver.apply_op(op, restricted, correction)?;
        space.add(op, correction, x)
    }
}

impl<T: Scalar> Stages<T> {
    /// There is at least one stage.
    pub fn new(a: &Matrix<T>, stages: Vec<Stage<T>>, schedule: Schedule) -> Self {
        Stages { a: a.clone(), stages, schedule, work: Mutex::new(Pool::new(a.context(), a.layout())) }
    }

    /// The stages in their turns. A transposed product has its factors in the other order.
    fn turns(&self, op: Op) -> impl Iterator<Item = &Stage<T>> {
        let count = self.stages.len();
        let turns = match self.schedule {
            Schedule::Additive => count,
            Schedule::Multiplicative { sweeps } => sweeps * count,
            Schedule::Symmetric => 2 * count - 1,
        };
        (0..turns).map(move |turn| match self.schedule {
            Schedule::Symmetric => &self.stages[turn.min(turns - 1 - turn)],
            _ if op == Op::Plain => &self.stages[turn % count],
            _ => &self.stages[count - 1 - turn % count],
        })
    }
}

impl<T: Scalar> Operator<T> for Stages<T> {
    square_operator!(|this| this.a.layout());

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let mut work = lock(&self.work);
        x.fill(T::ZERO)?;
        for (turn, stage) in self.turns(op).enumerate() {
            if turn == 0 || self.schedule == Schedule::Additive {
                stage.correct(op, b, x)?;
            } else {
                let [r] = work.take_columns(b.columns())?;
                self.a.form(op)?.product()?.apply(x, Finish::Residual { b }, r)?;
                stage.correct(op, r, x)?;
            }
        }
        Ok(())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.a = a.clone();
        for Stage { space, solver, .. } in &mut self.stages {
            match space {
                Some(space) => solver.refresh(&space.matrix(a)?)?,
                None => solver.refresh(a)?,
            }
        }
        Ok(())
    }

    fn varies(&self) -> bool {
        self.stages.iter().any(|stage| stage.solver.varies())
    }

    fn notes(&self) -> Vec<String> {
        self.stages.iter().flat_map(|stage| stage.solver.notes()).collect()
    }

    fn hierarchy(&self) -> &[Level] {
        deepest(self.stages.iter().map(|stage| &*stage.solver))
    }
}

/// The hierarchy that a report shows for several nodes.
pub(super) fn deepest<'a, T: Scalar>(nodes: impl IntoIterator<Item = &'a dyn Operator<T>>) -> &'a [Level] {
    nodes
        .into_iter()
        .map(Operator::hierarchy)
        .max_by_key(|levels| (levels.len(), levels.first().map(Level::rows)))
        .unwrap_or_default()
}
