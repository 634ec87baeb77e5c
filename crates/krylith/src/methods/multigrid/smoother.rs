//! Chebyshev smoothing, written as Jacobi sweeps whose weights are the polynomial's inverse roots.
//! A sweep of a scalar problem is then one product, with nothing beside it.

use super::Likeness;
use super::dense::largest_eigenvalue;
use super::diagonal::{Diagonal, size};
use crate::backend::cpu::memory;
use crate::backend::product::Finish;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::random::uniform;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::Fused;
use crate::data::matrix::Matrix;
use crate::data::matrix::product::DistributedProduct;
use crate::data::vector::Vector;
use std::sync::Arc;

const LANCZOS_STEPS: usize = 8;
/// Estimates of the largest eigenvalue come from below.
const MARGIN: f64 = 1.08;
/// The lower end of the damped interval, relative to the upper one and for one sweep.
const LOWER: f64 = 0.25;
/// The same for any number of sweeps where eigenvalues may be complex, which longer steps would amplify.
const GENERAL_LOWER: f64 = 0.35;

/// A level's right-hand side, its iterate, and room for the smoother.
pub(super) struct Work<S> {
    pub b: Vector<S>,
    pub x: Vector<S>,
    pub residual: Vector<S>,
}

impl<S: Scalar> Work<S> {
    pub fn new(a: &Matrix<S>) -> Result<Self> {
        Ok(Work { b: a.zero_vector()?, x: a.zero_vector()?, residual: a.zero_vector()? })
    }
}

/// One sweep's weights times the inverse of the diagonal.
enum Sweep<S> {
    Point(Box<Vector<S>>),
    Block(Arc<DistributedProduct<S>>),
}

/// Makes the sweeps of one level.
pub(super) struct Relaxation<'a, S, D> {
    /// The level's matrix times `factor`.
    a: &'a Matrix<S>,
    factor: f64,
    diagonal: &'a Diagonal<D>,
    /// Whether rows that are far from diagonal dominance get smaller weights, which bounds the spectrum by 2.
    guarded: bool,
    /// The last block sweep, whose pattern and analysis serve the next.
    blocks: Option<Matrix<S>>,
}

impl<'a, S: Scalar, D: Scalar> Relaxation<'a, S, D> {
    pub fn new((a, factor): (&'a Matrix<S>, f64), diagonal: &'a Diagonal<D>, guarded: bool) -> Self {
        Relaxation { a, factor, diagonal, guarded, blocks: None }
    }

    /// The sweep that removes the eigenvalue `root` of the weighted matrix. Collective.
    fn sweep(&mut self, root: f64, op: Op) -> Result<Sweep<S>> {
        let Relaxation { a, diagonal, guarded, .. } = *self;
        let (context, n, weight) = (a.context(), diagonal.block_size, (root * self.factor).recip());
        let mut values = context.communicator().agree(memory::zeroed(diagonal.inverses.len()))?;
        context.team().fill(&mut values, |at| {
            let guard = if guarded { f64::from(diagonal.row_sums[at] / 2.0).max(1.0) } else { 1.0 };
            let value: S = diagonal.inverses[at].times(weight / guard).cast();
            if n == 1 && op == Op::Adjoint { value.conjugate() } else { value }
        });
        if n == 1 {
            return Ok(Sweep::Point(Box::new(Vector::from_local(context, a.layout(), values))));
        }
        let blocks = match self.blocks.take() {
            Some(last) => last.refilled(values)?,
            None => block_diagonal(a, n, values)?,
        };
        Ok(Sweep::Block(self.blocks.insert(blocks).form(op)?.product()?))
    }
}

/// Dense blocks of size `n`, given row by row, in the layout of `like`. Collective.
fn block_diagonal<S: Scalar>(like: &Matrix<S>, n: usize, values: Vec<S>) -> Result<Matrix<S>> {
    let (context, layout, rows) = (like.context(), like.layout(), like.layout().local_len());
    let starts = (0..=rows).map(|row| row * n).collect();
    let mut columns = context.communicator().agree(memory::zeroed(values.len()))?;
    context.team().for_pieces(&mut columns, 1024 * n * n, |range, out| {
        for (line, row) in out.chunks_exact_mut(n).zip((range.start / n) as u32..) {
            line.iter_mut().zip(row - row % n as u32..).for_each(|(out, column)| *out = column);
        }
    });
    Matrix::from_local(context, layout, layout, Csr::new(rows, starts, columns, values), Vec::new())?.with_block_size(n)
}

impl<S: Scalar> Sweep<S> {
    fn apply(&self, r: &Vector<S>, out: &mut Vector<S>) -> Result<()> {
        match self {
            Sweep::Point(weights) => out.pointwise_product(weights, r),
            Sweep::Block(blocks) => blocks.apply(r, Finish::Store, out),
        }
    }

    /// The largest eigenvalue of this times A, from below, by Lanczos's method.
    fn lanczos(&self, a: &DistributedProduct<S>, work: &mut Work<S>) -> Result<f64> {
        let Work { b: r, x: z, residual: product } = work;
        let (mut previous, mut entries, mut squares) = (r.zeros_like()?, Vec::new(), Vec::new());
        let mut last_norm = f64::INFINITY;
        for _ in 0..LANCZOS_STEPS {
            self.apply(r, z)?;
            a.apply(z, Finish::Store, product)?;
            let mut pass = Fused::new();
            let slots = (pass.read(r), pass.read(z), pass.read(product));
            pass.dot(slots.0, slots.1);
            pass.dot(slots.1, slots.2);
            let [norm, energy] = pass.values()?.map(|value| value.re);
            let (entry, square) = (energy / norm, (norm / last_norm).abs());
            if !entry.is_finite() || (square < 1e-6 && !entries.is_empty()) {
                break;
            }
            entries.push(entry);
            squares.push(square);
            previous.combine((-square).into(), [(1.0.into(), &*product), ((-entry).into(), &*r)])?;
            std::mem::swap(r, &mut previous);
            last_norm = norm;
        }
        Ok(largest_eigenvalue(&entries, &squares))
    }

    /// The same for any matrix, by the power method.
    fn power(&self, a: &DistributedProduct<S>, work: &mut Work<S>) -> Result<f64> {
        const STEPS: usize = 6;
        let mut norms = [0.0; 2];
        self.apply(&work.b, &mut work.x)?;
        for step in 0..STEPS {
            a.apply(&work.x, Finish::Store, &mut work.b)?;
            self.apply(&work.b, &mut work.x)?;
            if step + 3 == STEPS || step + 1 == STEPS {
                norms = [norms[1], work.x.norm2()?];
            }
        }
        Ok((norms[1] / norms[0]).sqrt())
    }
}

pub(super) struct Smoother<S> {
    pub a: Arc<DistributedProduct<S>>,
    sweeps: Vec<Sweep<S>>,
}

/// A bound on the spectrum of the weighted matrix.
#[derive(Clone, Copy)]
pub(super) struct Spectrum {
    pub radius: f64,
    is_real: bool,
}

impl Spectrum {
    /// Collective.
    pub fn new<S: Scalar, D: Scalar>(
        relaxation: &mut Relaxation<S, D>,
        likeness: Likeness,
        work: &mut Work<S>,
        level: usize,
    ) -> Result<Self> {
        let Relaxation { a, factor, diagonal, guarded, .. } = *relaxation;
        let (n, hermitian, is_real) =
            (diagonal.block_size, likeness == Likeness::Hermitian, likeness != Likeness::General);
        if guarded && (!hermitian || level == 0) {
            return Ok(Spectrum { radius: 2.0, is_real });
        }
        let (unit, first) = (relaxation.sweep(1.0, Op::Plain)?, a.layout().owned().start);
        // Every row gets the same weight in the method's inner product.
        a.context().team().fill(work.b.as_mut_slice()?, |row| match size(diagonal.inverses[row * n + row % n]) {
            0.0 => S::ZERO,
            inverse => S::from_real((uniform::<f64>(1, first + row) - 0.5) * (factor / inverse).sqrt()),
        });
        let estimate = match hermitian {
            true => MARGIN * unit.lanczos(&*a.product()?, work)?,
            false => 1.15 * unit.power(&*a.product()?, work)?,
        };
        let radius = if estimate.is_finite() { estimate.max(1.0) } else { 2.0 };
        Ok(Spectrum { radius: if guarded { radius.min(2.0) } else { radius }, is_real })
    }

    fn roots(self, degree: usize) -> impl Iterator<Item = f64> {
        let lower = if self.is_real { LOWER / degree as f64 } else { GENERAL_LOWER };
        (0..degree).map(move |k| {
            // From the outside in, which keeps the intermediate iterates small.
            let k = if k % 2 == 0 { k / 2 } else { degree - 1 - k / 2 };
            let cosine = (std::f64::consts::PI * (k as f64 + 0.5) / degree as f64).cos();
            0.5 * self.radius * (1.0 + lower + (1.0 - lower) * cosine)
        })
    }
}

impl<S: Scalar> Smoother<S> {
    /// For op(A). Collective.
    pub fn new<D: Scalar>(mut relaxation: Relaxation<S, D>, spectrum: Spectrum, degree: usize, op: Op) -> Result<Self> {
        let sweeps = spectrum.roots(degree).map(|root| relaxation.sweep(root, op)).collect::<Result<_>>()?;
        Ok(Smoother { a: relaxation.a.form(op)?.product()?, sweeps })
    }

    /// Improves `work.x`, which is ignored if `from_zero`.
    pub fn smooth(&self, work: &mut Work<S>, from_zero: bool) -> Result<()> {
        let Work { b, x, residual } = work;
        for (number, sweep) in self.sweeps.iter().enumerate() {
            match sweep {
                _ if from_zero && number == 0 => sweep.apply(b, x)?,
                Sweep::Point(weights) => {
                    self.a.apply(x, Finish::Relax { b, weights }, residual)?;
                    std::mem::swap(x, residual);
                }
                Sweep::Block(blocks) => {
                    self.a.apply(x, Finish::Residual { b }, residual)?;
                    blocks.apply(residual, Finish::Add, x)?;
                }
            }
        }
        Ok(())
    }
}
