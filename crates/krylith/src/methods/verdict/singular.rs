//! Shows that no solver could succeed, and why.

use super::conditioning::Conditioning;
use super::probe::probe;
use crate::backend::rows::RowSummary;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::{Fused, Reduction};
use crate::data::matrix::Matrix;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::control::Control;
use crate::methods::krylov::equations::{Equations, NEAR_FLOOR};
use crate::methods::krylov::legs::Workspace;
use crate::methods::krylov::null_space::NullSpace;

fn no_solution(cause: impl std::fmt::Display) -> Error {
    Error::not_solved(Reason::Singular, format!("{}: {cause}", Reason::Singular))
}

/// The same where it was computed, and so holds only within rounding.
fn none_in_precision<T: Scalar>(cause: std::fmt::Arguments) -> Error {
    let advice = if T::IS_SINGLE { "; if it should be regular, try double precision" } else { "" };
    let message = format!("the matrix is singular to working precision, and there is no solution: {cause}{advice}");
    Error::not_solved(Reason::Singular, message)
}

/// The error, if the loads on rows without a nonzero pass the tolerance. Collective.
pub(crate) fn loaded_empty_row<T: Scalar>(a: &Matrix<T>, b: &Vector<T>, rtol: f64, atol: f64) -> Result<Option<Error>> {
    let parts = a.parts()?;
    if !parts.has_empty_rows {
        return Ok(None);
    }
    let ranks = a.context().communicator();
    let loads = ranks.agree(b.as_slice())?;
    let first = a.layout().owned().start;
    let loaded = parts.empty_rows.iter().map(|&row| row as usize).filter(|&row| loads[row] != T::ZERO);
    let load = ranks.fold(loaded.clone().fold(0.0, |norm, row| loads[row].modulus().hypot(norm)), f64::hypot)?;
    if load <= atol.max(rtol * b.norm2()?) {
        return Ok(None);
    }
    let count = ranks.total(loaded.clone().count())?;
    let row = ranks.fold(loaded.min().map_or(usize::MAX, |row| first + row), usize::min)?;
    let others = if count > 1 { format!(" ({} more rows are like it)", count - 1) } else { String::new() };
    Ok(Some(no_solution(format_args!("row {} is empty, but b is not zero there{others}", row + 1)).at_row(row)))
}

/// The share of `b` in a space that the range leaves out, if its norm passes `target`.
fn share_outside<T: Scalar>(space: &NullSpace<T>, b: &Vector<T>, target: f64) -> Result<Option<f64>> {
    let outside = space.part_of(b)?;
    let norm = b.norm2()?;
    Ok((outside > target.max(NEAR_FLOOR * T::EPSILON * norm)).then_some(outside / norm))
}

/// The error, if more of `b` than `target` lies in the null space that the caller gave.
pub(super) fn load_in_null_space<T: Scalar>(space: &NullSpace<T>, b: &Vector<T>, target: f64) -> Result<Option<Error>> {
    let cause = |share| no_solution(format_args!("{share:.1e} of b lies in the null space; project_rhs removes it"));
    Ok(share_outside(space, b, target)?.map(cause))
}

impl<T: Scalar> Equations<'_, T> {
    /// Whether eᴴA e is within what the rounding of the entries could add to it.
    pub(super) fn has_no_energy(&self, e: &Vector<T>, pool: &mut Pool<T>) -> Result<bool> {
        // Assembly leaves a few roundings in each entry; single precision is usually rounded from double, once.
        let rounding = if T::IS_SINGLE { T::EPSILON } else { 8.0 * T::EPSILON };
        let [sizes, r] = pool.take()?;
        self.magnitudes(e, sizes, r)?;
        self.exact_residual(None, e, r)?;
        let mut pass = Fused::new();
        let [e, r, sizes] = [e, r, sizes].map(|vector| pass.read(vector));
        let terms = pass.temporary();
        pass.dot(e, r);
        pass.multiply(terms, e, sizes);
        pass.reduce(Reduction::Norm1(terms));
        pass.norm2(e);
        pass.norm2(sizes);
        let [energy, terms, length, size] = pass.values()?.map(|value| value.norm());
        // A saddle point's constraints have no terms of their own, and so no energy to tell by.
        Ok(energy <= rounding * terms || terms <= T::EPSILON.powf(0.75) * length * size)
    }

    /// The error, if the columns sum to zero and `b` does not: a net source in a closed domain.
    pub(super) fn net_source(&self, b: &Vector<T>, target: f64, pool: &mut Pool<T>) -> Result<Option<Error>> {
        let mut ones = b.zeros_like()?;
        ones.fill(T::ONE)?;
        let mut constants = NullSpace::new(vec![ones])?;
        constants.examine(self.operator, self.op, pool)?;
        if !(constants.is_left && self.has_no_energy(&constants.basis()[0], pool)?) {
            return Ok(None);
        }
        let cause = |share| {
            none_in_precision::<T>(format_args!(
                "its columns sum to zero within rounding, but {share:.1e} of b is a net source"
            ))
        };
        Ok(share_outside(&constants, b, target)?.map(cause))
    }

    /// The error, if the probe has found null vectors and `b` is outside the range. `transposable`
    /// says whether the preconditioner has an adjoint.
    pub(super) fn inconsistency(
        &self,
        found: &Conditioning<T>,
        (b, target): (&Vector<T>, f64),
        transposable: bool,
        work: &mut Workspace<T>,
        control: &Control<T>,
    ) -> Result<Option<Error>> {
        let Some(right) = found.null_space.as_ref().or(self.null_space) else { return Ok(None) };
        if found.is_vast {
            return Ok(None);
        }
        if right.is_left {
            return self.beyond_doubt(right, found.amplification, (b, target), work.free());
        }
        let Some(matrix) = self.matrix.filter(|_| transposable) else { return Ok(None) };
        let op = if self.op == Op::Plain { Op::Adjoint } else { Op::Plain };
        let weights = matrix.form(op)?.summarise(RowSummary::InverseLargest)?;
        let adjoint = Equations { op, row_weights: Some(&weights), null_space: None, ..*self };
        let found = probe(&adjoint, 0.0, work, control)?;
        let Some(left) = found.null_space.as_ref().filter(|_| !found.is_vast) else { return Ok(None) };
        let mut b = b.duplicate()?;
        if self.op == Op::Transpose {
            b.conjugate()?;
        }
        adjoint.beyond_doubt(left, found.amplification, (&b, target), work.free())
    }

    /// Null vectors that were computed have errors of their own, which the load must pass too.
    fn beyond_doubt(
        &self,
        space: &NullSpace<T>,
        amplification: f64,
        (b, target): (&Vector<T>, f64),
        pool: &mut Pool<T>,
    ) -> Result<Option<Error>> {
        let equations = Equations { null_space: Some(space), ..*self };
        let [r, z] = pool.take()?;
        let mut doubt = 0f64;
        for vector in space.basis().iter() {
            equations.apply(vector, r)?;
            equations.precondition(r, z)?;
            doubt = doubt.hypot(amplification * z.norm2()?);
        }
        let cause = |share| none_in_precision::<T>(format_args!("at least {share:.1e} of b lies outside its range"));
        Ok(share_outside(space, b, target.max(doubt.min(0.01) * b.norm2()?))?.map(cause))
    }

    /// The error, if an operator without entries is so far from linear that it explains a residual of this norm.
    pub(super) fn own_noise(&self, x: &Vector<T>, residual: f64, pool: &mut Pool<T>) -> Result<Option<Error>> {
        let floor = self.floor(x, pool)?.plain;
        let [share, image, defect] = pool.take()?;
        self.apply(x, defect)?;
        // Two unlike shares of x, since a difference quotient may treat all multiples of it alike.
        image.fill_random(2)?;
        share.pointwise_product(image, x)?;
        share.axpby(T::from_real(0.5), x, T::from_real(1.0 / 1024.0))?;
        for _ in 0..2 {
            self.apply(share, image)?;
            defect.axpy(-T::ONE, image)?;
            share.aypx(-T::ONE, x)?;
        }
        let noise = defect.norm2()?;
        if !(noise > NEAR_FLOOR * floor && NEAR_FLOOR * noise > residual) {
            return Ok(None);
        }
        let most = defect.norm_inf()?;
        let row = defect.position(|entry| entry.modulus() >= 0.99 * most)?.unwrap_or(0);
        let message = format!(
            "the operator's own noise keeps the residual at {residual:.1e}: A(u + v) differs from A u + A v by \
             {noise:.1e}, most in row {}; raise the tolerance, or make the operator more exact",
            row + 1
        );
        Ok(Some(Error::not_solved(Reason::Stagnation, message).at_row(row)))
    }
}
