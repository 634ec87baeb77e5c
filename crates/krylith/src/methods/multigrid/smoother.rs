//! The smoothers: a Chebyshev polynomial, and Richardson's iteration with any operator.

use super::cycle::{Guess, Smoother, Work};
use super::nodes::LevelNode;
use super::relaxation::{Relaxation, Sweep};
use super::settings::Symmetry;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::matrix::product::DistributedProduct;
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use std::sync::{Arc, Mutex};

const DEGREE: usize = 2;
/// The lower end of the damped interval, relative to the upper one and for one sweep.
const LOWER: f64 = 0.25;
/// The same for any number of sweeps where eigenvalues may be complex, which longer steps would amplify.
const GENERAL_LOWER: f64 = 0.35;

/// Written as Jacobi sweeps whose weights are the polynomial's inverse roots. A sweep of a scalar problem is
/// then one product, with nothing beside it.
pub(super) struct Chebyshev<S> {
    sweeps: Vec<Sweep<S>>,
}

impl<S: Scalar> Chebyshev<S> {
    /// For op(A), where `radius` bounds the spectrum of D⁻¹A. Collective.
    pub fn new<D: Scalar>(
        mut relaxation: Relaxation<S, D>,
        radius: f64,
        degree: Option<usize>,
        symmetry: Symmetry,
        op: Op,
    ) -> Result<Self> {
        let degree = degree.unwrap_or(DEGREE);
        let lower = if symmetry == Symmetry::General { GENERAL_LOWER } else { LOWER / degree as f64 };
        let mut sweeps = Vec::new();
        for sweep in 0..degree {
            // From the outside in, which keeps the intermediate iterates small.
            let k = if sweep % 2 == 0 { sweep / 2 } else { degree - 1 - sweep / 2 };
            let cosine = (std::f64::consts::PI * (k as f64 + 0.5) / degree as f64).cos();
            let root = 0.5 * radius * (1.0 + lower + (1.0 - lower) * cosine);
            sweeps.push(relaxation.sweep(root, op)?);
        }
        Ok(Chebyshev { sweeps })
    }
}

impl<S: Scalar> Smoother<S> for Chebyshev<S> {
    fn presmooth(&self, a: &DistributedProduct<S>, work: &mut Work<S>, guess: Guess) -> Result<()> {
        let Work { b, x, residual } = work;
        let mut done = 0;
        if let (Guess::Zero, [Sweep::Point(first), Sweep::Point(second), ..]) = (guess, &self.sweeps[..])
            && let Some(outcome) = a.relax_twice(b, [first, second], x)
        {
            outcome?;
            done = 2;
        }
        for (number, sweep) in self.sweeps.iter().enumerate().skip(done) {
            match sweep {
                _ if number == 0 && guess == Guess::Zero => sweep.apply(b, x)?,
                Sweep::Point(weights) => {
                    a.apply(x, Finish::Relax { b, weights }, residual)?;
                    std::mem::swap(x, residual);
                }
                Sweep::Block(blocks) => {
                    a.apply(x, Finish::Residual { b }, residual)?;
                    blocks.apply(residual, Finish::Add, x)?;
                }
            }
        }
        Ok(())
    }

    /// The sweeps commute, so their order need not be reversed.
    fn postsmooth(&self, a: &DistributedProduct<S>, work: &mut Work<S>) -> Result<()> {
        self.presmooth(a, work, Guess::Current)
    }
}

/// Steps of x += M (b − A x).
pub(super) struct Richardson<S: Scalar> {
    m: Arc<LevelNode<S>>,
    steps: usize,
    /// The forms of M before and after the coarse correction.
    before: Op,
    after: Op,
    corrections: Mutex<Pool<S>>,
}

impl<S: Scalar> Richardson<S> {
    /// For op(A). If A is Hermitian, M before and Mᴴ after keep the cycle so.
    pub fn new(m: Arc<LevelNode<S>>, a: &Matrix<S>, steps: Option<usize>, symmetry: Symmetry, op: Op) -> Self {
        let is_hermitian = symmetry == Symmetry::Hermitian;
        Richardson {
            m,
            steps: steps.unwrap_or(1),
            before: if is_hermitian { Op::Plain } else { op },
            after: if is_hermitian { Op::Adjoint } else { op },
            corrections: Mutex::new(Pool::new(a.context(), a.layout())),
        }
    }

    fn smooth(&self, op: Op, a: &DistributedProduct<S>, work: &mut Work<S>, guess: Guess) -> Result<()> {
        let Work { b, x, residual } = work;
        let mut corrections = lock(&self.corrections);
        let [correction] = corrections.take_columns(b.columns())?;
        for step in 0..self.steps {
            if step == 0 && guess == Guess::Zero {
                self.m.apply(op, b, x)?;
            } else {
                a.apply(x, Finish::Residual { b }, residual)?;
                self.m.apply(op, residual, correction)?;
                x.axpy(S::ONE, correction)?;
            }
        }
        Ok(())
    }
}

impl<S: Scalar> Smoother<S> for Richardson<S> {
    fn presmooth(&self, a: &DistributedProduct<S>, work: &mut Work<S>, guess: Guess) -> Result<()> {
        self.smooth(self.before, a, work, guess)
    }

    fn postsmooth(&self, a: &DistributedProduct<S>, work: &mut Work<S>) -> Result<()> {
        self.smooth(self.after, a, work, Guess::Current)
    }
}
