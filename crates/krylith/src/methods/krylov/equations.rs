//! The system that is solved, with the norms in which its residuals are measured.

use super::Krylov;
use super::null_space::NullSpace;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar, larger};
use crate::data::fused::Fused;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::decoupled::Decoupled;
use crate::methods::lockstep::{Application, Lane, Purpose, alone};

/// Within this factor of ε|A||x|, a residual is put down to rounding.
pub(crate) const NEAR_FLOOR: f64 = 10.0;

/// Among many rows a few have a small |A||x| by chance. They may be so far above it, if the norms are not at all.
const STRAY_ROWS: f64 = 1000.0;

/// Whether refinement has nothing left to gain. `error` is the largest |r| / |A||x| of a row, and `excess` gives
/// the same for the norms.
pub(crate) fn is_at_floor<T: Scalar>(error: f64, excess: impl FnOnce() -> Result<f64>) -> Result<bool> {
    Ok(error <= NEAR_FLOOR * T::EPSILON || (error <= STRAY_ROWS * T::EPSILON && excess()? <= T::EPSILON))
}

/// A vector's 2-norm as it is, and with each row divided by the matrix's largest entry in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Norms {
    pub plain: f64,
    /// Zero if the operator has no entries.
    pub scaled: f64,
}

/// How many times `norm` exceeds `target`; zero is within every target.
pub(crate) fn ratio(norm: f64, target: f64) -> f64 {
    if norm == 0.0 { 0.0 } else { norm / target }
}

impl Norms {
    pub fn times(self, factor: f64) -> Norms {
        Norms { plain: factor * self.plain, scaled: factor * self.scaled }
    }

    pub fn min(self, other: Norms) -> Norms {
        Norms { plain: self.plain.min(other.plain), scaled: self.scaled.min(other.scaled) }
    }

    pub fn max(self, other: Norms) -> Norms {
        Norms { plain: self.plain.max(other.plain), scaled: self.scaled.max(other.scaled) }
    }

    /// At most 1 if both are within their targets; NaN if either is.
    pub fn excess(self, targets: Norms) -> f64 {
        larger(ratio(self.plain, targets.plain), ratio(self.scaled, targets.scaled))
    }

    pub fn within(self, targets: Norms) -> bool {
        self.excess(targets) <= 1.0
    }
}

/// op(A) x = b apart from b, and how it is iterated on.
#[derive(Clone, Copy)]
pub(crate) struct Equations<'a, T: Scalar> {
    pub operator: &'a dyn Operator<T>,
    /// The same operator, if its entries are known.
    pub matrix: Option<&'a Matrix<T>>,
    pub op: Op,
    pub method: Krylov,
    pub preconditioner: Option<&'a dyn Operator<T>>,
    /// Whether the preconditioner is a complete factorisation.
    pub factored: bool,
    /// The share of a known solution that it gets wrong, if it has found that itself.
    pub rounding: Option<f64>,
    /// Whether it was built from this very matrix, and not from an earlier or a simpler one.
    pub is_own: bool,
    /// The reciprocal of each row's largest entry, if the entries are known.
    pub row_weights: Option<&'a Vector<T>>,
    pub null_space: Option<&'a NullSpace<T>>,
    pub decoupled: Option<&'a Decoupled<T>>,
}

impl<T: Scalar> Equations<'_, T> {
    /// Whether the preconditioner is the inverse of the whole matrix, up to rounding.
    pub fn has_own_factors(&self) -> bool {
        self.factored && self.is_own && self.null_space.is_none() && self.decoupled.is_none()
    }

    /// Whether the preconditioner has a multigrid hierarchy for all the unknowns, or all but a few.
    pub fn has_multigrid(&self) -> bool {
        let covers = |m: &dyn Operator<T>| {
            m.hierarchy()
                .first()
                .zip(m.domain())
                .is_some_and(|(finest, all)| 100 * finest.rows() >= 99 * all.global_len())
        };
        self.preconditioner.is_some_and(covers)
    }

    pub fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        match self.matrix.filter(|_| self.factored) {
            Some(matrix) => matrix.form(self.op)?.multiply_seldom(x, None, y),
            None => self.operator.apply_op(self.op, x, y),
        }
    }

    /// `r = b − A x`, where no `b` means zero.
    pub fn residual(&self, b: Option<&Vector<T>>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        match (b, self.matrix) {
            (Some(_), Some(matrix)) if self.factored => matrix.form(self.op)?.multiply_seldom(x, b, r),
            (Some(b), Some(matrix)) => matrix.form(self.op)?.product()?.apply(x, Finish::Residual { b }, r),
            (Some(b), None) => self.apply(x, r).and_then(|()| r.aypx(-T::ONE, b)),
            (None, _) => self.apply(x, r).and_then(|()| r.scale(-T::ONE)),
        }
    }

    async fn residual_in(
        &self,
        lane: Lane<'_, T>,
        b: Option<&Vector<T>>,
        x: &Vector<T>,
        r: &mut Vector<T>,
    ) -> Result<()> {
        let call = Application { operator: self.operator, op: self.op, purpose: Purpose::Product };
        let Some(b) = b.filter(|_| lane.shares(call)) else { return self.residual(b, x, r) };
        lane.apply(call, x, r).await?;
        r.aypx(-T::ONE, b)
    }

    /// The residual with its norms, after solving the rows that fix one unknown each.
    pub async fn verify(
        &self,
        lane: Lane<'_, T>,
        b: Option<&Vector<T>>,
        x: &mut Vector<T>,
        r: &mut Vector<T>,
    ) -> Result<Norms> {
        self.residual_in(lane, b, x, r).await?;
        if let Some(decoupled) = self.decoupled {
            decoupled.solve_fixed_rows(self.op, r, x)?;
            self.residual_in(lane, b, x, r).await?;
        }
        self.norms(r)
    }

    pub fn norms(&self, x: &Vector<T>) -> Result<Norms> {
        let Some(weights) = self.row_weights else { return Ok(Norms { plain: x.norm2()?, scaled: 0.0 }) };
        let mut pass = Fused::new();
        let x = pass.read(x);
        let weights = pass.read(weights);
        let scaled = pass.temporary();
        pass.multiply(scaled, weights, x);
        pass.norm2(x);
        pass.norm2(scaled);
        pass.values().map(|[plain, scaled]| Norms { plain: plain.re, scaled: scaled.re })
    }

    /// `z = M r` apart from the null space. Without a preconditioner M is the scaling of the rows.
    pub fn precondition(&self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        alone(self.precondition_in(Lane::ALONE, r, z))
    }

    /// The same in step with other columns.
    pub async fn precondition_in(&self, lane: Lane<'_, T>, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        match (self.preconditioner, self.row_weights) {
            (Some(operator), _) => {
                lane.apply(Application { operator, op: self.op, purpose: Purpose::Precondition }, r, z).await?
            }
            (None, Some(weights)) => z.pointwise_product(weights, r)?,
            (None, None) => z.copy_from(r)?,
        }
        self.leave_null_space(z)
    }

    pub fn leave_null_space(&self, x: &mut Vector<T>) -> Result<()> {
        self.null_space.map_or(Ok(()), |null_space| null_space.remove_from(x))
    }

    /// Removes the part of a residual that no correction can change, as far as it is known.
    pub fn enter_range(&self, r: &mut Vector<T>) -> Result<()> {
        let two_sided = self.null_space.filter(|space| space.is_left || self.method.needs_symmetry());
        two_sided.map_or(Ok(()), |null_space| null_space.remove_from(r))
    }

    /// `sizes = |A||x|`. Without entries they have the right size but any sign, and `spare` is used.
    pub fn magnitudes(&self, x: &Vector<T>, sizes: &mut Vector<T>, spare: &mut Vector<T>) -> Result<()> {
        if let Some(matrix) = self.matrix {
            return matrix.form(self.op)?.magnitude_product(x, sizes);
        }
        // Random factors on x keep a row's terms from cancelling, much as moduli would.
        let mut pass = Fused::new();
        let shaken = pass.write(spare);
        let x = pass.read(x);
        pass.random(shaken, 1);
        pass.multiply(shaken, shaken, x);
        pass.combine(shaken, [(4.0, shaken), (-2.0, x)]);
        pass.run()?;
        self.apply(spare, sizes)
    }

    /// The norms of ε|A||x|: what rounding leaves of the residual of any vector near `x`.
    pub fn floor(&self, x: &Vector<T>, pool: &mut Pool<T>) -> Result<Norms> {
        let [sizes, spare] = pool.take()?;
        self.magnitudes(x, sizes, spare)?;
        Ok(self.norms(sizes)?.times(T::EPSILON))
    }
}
