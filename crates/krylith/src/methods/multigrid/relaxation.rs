//! Jacobi relaxation on one level: its weighted sweeps, and the spectral radius of D⁻¹A.

use super::cycle::Work;
use super::level::SetupLevel;
use super::settings::Symmetry;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries;
use crate::backend::product::Finish;
use crate::base::error::Result;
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
    level: &'a SetupLevel<'a, D>,
    is_hermitian: bool,
    /// Whether rows that are far from diagonal dominance get smaller weights, as in l1-Jacobi.
    uses_row_sums: bool,
    /// The last block sweep, whose pattern and analysis serve the next.
    blocks: Option<Matrix<S>>,
    radius: Option<f64>,
}

impl<'a, S: Scalar, D: Scalar> Relaxation<'a, S, D> {
    /// Moduli can be summed along a row only if the unknowns have like units.
    pub fn new(a: &'a Matrix<S>, level: &'a SetupLevel<'a, D>, symmetry: Symmetry, has_like_units: bool) -> Self {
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
        let SetupLevel { context, a, diagonal, factor, .. } = self.level;
        let block_size = diagonal.block_size;
        let conjugates = block_size == 1 && op == Op::Adjoint;
        let values = diagonal.weighted(&a.local, (root * factor).recip(), self.uses_row_sums, conjugates);
        let values = context.communicator().agree(values)?;
        if block_size == 1 {
            return Ok(Sweep::Point(Box::new(Vector::from_array(context, self.a.layout(), values))));
        }
        let blocks = match self.blocks.take() {
            Some(last) => last.refilled_from(values)?,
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
        let SetupLevel { context, a, diagonal, factor, .. } = self.level;
        let jacobi = self.sweep(1.0, Op::Plain)?;
        let start = diagonal.random_start(&a.local, self.a.layout().owned().start, *factor);
        work.b = Vector::from_array(context, self.a.layout(), context.communicator().agree(start)?);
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
fn block_diagonal<S: Scalar>(like: &Matrix<S>, n: usize, values: Array<S>) -> Result<Matrix<S>> {
    let context = like.context();
    let entries = BlockEntries::diagonal(values, n).and_then(|blocks| blocks.into_entries(context.executor()));
    Matrix::from_entries(context, like.layout(), like.layout(), context.communicator().agree(entries)?, Vec::new())?
        .with_block_size(n)
}
