//! Jacobi relaxation on one level: its weighted sweeps, and the spectral radius of D⁻¹A.

use super::cycle::Work;
use super::diagonal::size;
use super::level::HostLevel;
use super::settings::Symmetry;
use crate::backend::cpu::memory;
use crate::backend::product::Finish;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::random::uniform;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::matrix::product::DistributedProduct;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::spectrum::Preconditioned;
use std::sync::Arc;

const LANCZOS_STEPS: usize = 8;
const POWER_STEPS: usize = 6;
/// Estimates of the largest eigenvalue come from below.
const LANCZOS_MARGIN: f64 = 1.08;
const POWER_MARGIN: f64 = 1.15;
/// Gershgorin's bound, once no row's moduli sum to more than twice its weighted diagonal.
const DOMINANT_RADIUS: f64 = 2.0;

/// One sweep's weight times the inverse of the diagonal.
pub(super) enum Sweep<S> {
    Point(Box<Vector<S>>),
    Block(Arc<DistributedProduct<S>>),
}

impl<S: Scalar> Operator<S> for Sweep<S> {
    fn apply(&self, residual: &Vector<S>, correction: &mut Vector<S>) -> Result<()> {
        match self {
            Sweep::Point(weights) => correction.pointwise_product(weights, residual),
            Sweep::Block(blocks) => blocks.apply(residual, Finish::Store, correction),
        }
    }
}

/// Makes the sweeps of one level.
pub(super) struct Relaxation<'a, S, D: Scalar> {
    /// The level's matrix as it is stored.
    a: &'a Matrix<S>,
    level: &'a HostLevel<'a, D>,
    is_hermitian: bool,
    /// Whether rows that are far from diagonal dominance get smaller weights, as in l1-Jacobi.
    uses_row_sums: bool,
    /// The last block sweep, whose pattern and analysis serve the next.
    blocks: Option<Matrix<S>>,
    radius: Option<f64>,
}

impl<'a, S: Scalar, D: Scalar> Relaxation<'a, S, D> {
    /// Moduli can be summed along a row only if the unknowns have like units.
    pub fn new(a: &'a Matrix<S>, level: &'a HostLevel<'a, D>, symmetry: Symmetry, has_like_units: bool) -> Self {
        Relaxation {
            a,
            level,
            is_hermitian: symmetry == Symmetry::Hermitian,
            uses_row_sums: has_like_units && level.diagonal.block_size == 1,
            blocks: None,
            radius: None,
        }
    }

    /// The sweep for op(A) that removes the eigenvalue `root` of D⁻¹A. Collective.
    pub fn sweep(&mut self, root: f64, op: Op) -> Result<Sweep<S>> {
        let HostLevel { context, diagonal, factor, .. } = self.level;
        let block_size = diagonal.block_size;
        let weight = (root * factor).recip();
        let uses_row_sums = self.uses_row_sums;
        let mut values = context.communicator().agree(memory::zeroed(diagonal.inverses.len()))?;
        context.team().fill(&mut values, |at| {
            let excess = if uses_row_sums { f64::from(diagonal.row_sums[at] / 2.0).max(1.0) } else { 1.0 };
            let value: S = diagonal.inverses[at].times(weight / excess).cast();
            if block_size == 1 && op == Op::Adjoint { value.conjugate() } else { value }
        });
        if block_size == 1 {
            return Ok(Sweep::Point(Box::new(Vector::from_local(context, self.a.layout(), values))));
        }
        let blocks = match self.blocks.take() {
            Some(last) => last.refilled(values)?,
            None => block_diagonal(self.a, block_size, values)?,
        };
        Ok(Sweep::Block(self.blocks.insert(blocks).form(op)?.product()?.clone()))
    }

    /// A bound on the spectrum of D⁻¹A. Collective at first, when it overwrites `work`.
    pub fn spectral_radius(&mut self, work: &mut Work<S>) -> Result<f64> {
        if let Some(radius) = self.radius {
            return Ok(radius);
        }
        if self.uses_row_sums && (!self.is_hermitian || self.level.number == 0) {
            return Ok(DOMINANT_RADIUS);
        }
        let estimate = self.estimate_radius(work)?;
        let mut radius = if estimate.is_finite() { estimate.max(1.0) } else { DOMINANT_RADIUS };
        if self.uses_row_sums {
            radius = radius.min(DOMINANT_RADIUS);
        }
        Ok(*self.radius.insert(radius))
    }

    fn estimate_radius(&mut self, work: &mut Work<S>) -> Result<f64> {
        let HostLevel { context, diagonal, factor, .. } = self.level;
        let jacobi = self.sweep(1.0, Op::Plain)?;
        let n = diagonal.block_size;
        let first_row = self.a.layout().owned().start;
        // Every row gets the same weight in the method's inner product.
        context.team().fill(work.b.as_mut_slice()?, |row| match size(diagonal.inverses[row * n + row % n]) {
            0.0 => S::ZERO,
            inverse => S::from_real((uniform::<f64>(1, first_row + row) - 0.5) * (factor / inverse).sqrt()),
        });
        let operator = Preconditioned { a: self.a, preconditioner: &jacobi };
        if self.is_hermitian {
            let ritz = operator.lanczos(LANCZOS_STEPS, &mut work.b, [&mut work.x, &mut work.residual])?;
            Ok(LANCZOS_MARGIN * ritz.largest_eigenvalue())
        } else {
            jacobi.apply(&work.b, &mut work.x)?;
            Ok(POWER_MARGIN * operator.power_method(POWER_STEPS, &mut work.x, &mut work.b)?)
        }
    }
}

/// Dense blocks of size `n`, given row by row, in the layout of `like`. Collective.
fn block_diagonal<S: Scalar>(like: &Matrix<S>, n: usize, values: Vec<S>) -> Result<Matrix<S>> {
    let context = like.context();
    let layout = like.layout();
    let rows = layout.local_len();
    let starts = (0..=rows).map(|row| row * n).collect();
    let mut columns = context.communicator().agree(memory::zeroed(values.len()))?;
    context.team().for_pieces(&mut columns, 1024 * n * n, |range, out| {
        for (line, row) in out.chunks_exact_mut(n).zip((range.start / n) as u32..) {
            line.iter_mut().zip(row - row % n as u32..).for_each(|(out, column)| *out = column);
        }
    });
    Matrix::from_local(context, layout, layout, Csr::new(rows, starts, columns, values), Vec::new())?.with_block_size(n)
}
