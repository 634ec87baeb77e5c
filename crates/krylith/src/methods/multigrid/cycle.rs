//! The multigrid cycle. It knows neither how the levels were coarsened nor how they are smoothed.

use super::transfer::GridTransfer;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::matrix::product::DistributedProduct;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use std::sync::Arc;

/// The vectors of one level's A x = b.
pub(super) struct Work<S> {
    pub b: Vector<S>,
    pub x: Vector<S>,
    pub residual: Vector<S>,
}

impl<S: Scalar> Work<S> {
    pub fn new(a: &Matrix<S>) -> Result<Self> {
        Ok(Work { b: a.zero_vector()?, x: a.zero_vector()?, residual: a.zero_vector()? })
    }

    pub fn set_columns(&mut self, columns: usize) -> Result<()> {
        self.b.set_columns(columns)?;
        self.x.set_columns(columns)?;
        self.residual.set_columns(columns)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guess {
    /// Whatever x holds is ignored.
    Zero,
    Current,
}

/// Damps the rough part of the error of `work.x`, and may overwrite `work.residual`.
pub(super) trait Smoother<S>: Send + Sync {
    fn presmooth(&self, a: &DistributedProduct<S>, work: &mut Work<S>, guess: Guess) -> Result<()>;

    fn postsmooth(&self, a: &DistributedProduct<S>, work: &mut Work<S>) -> Result<()>;
}

pub(super) struct Level<S> {
    pub a: Arc<DistributedProduct<S>>,
    pub smoother: Box<dyn Smoother<S>>,
    /// `None` on a last level that is only smoothed.
    pub transfer: Option<Arc<GridTransfer<S>>>,
    /// The cycles on the next level for each on this one: 1 makes a V, and 2 a W.
    pub gamma: usize,
}

pub(super) struct Cycle<S: Scalar> {
    /// The levels that are smoothed, finest first.
    pub levels: Vec<Level<S>>,
    /// For the level after them, if there is one.
    pub coarse_solver: Option<Node<S>>,
}

impl<S: Scalar> Cycle<S> {
    /// One cycle on A x = b of this level. `work` has the vectors of it and of all coarser ones.
    pub fn run(&self, level: usize, work: &mut [Work<S>], guess: Guess) -> Result<()> {
        let (fine, coarser) = work.split_first_mut().expect("vectors for each level");
        let Some(Level { a, smoother, transfer, gamma }) = self.levels.get(level) else {
            let solver = self.coarse_solver.as_ref().expect("a solver for the level that has no smoother");
            return solver.apply(&fine.b, &mut fine.x);
        };

        smoother.presmooth(a, fine, guess)?;
        if let Some(transfer) = transfer {
            a.apply(&fine.x, Finish::Residual { b: &fine.b }, &mut fine.residual)?;
            transfer.restrict(&fine.residual, &mut coarser[0].b)?;
            self.run(level + 1, coarser, Guess::Zero)?;
            for _ in 1..*gamma {
                self.run(level + 1, coarser, Guess::Current)?;
            }
            transfer.prolong(&coarser[0].x, &mut fine.x)?;
        }
        smoother.postsmooth(a, fine)
    }
}
