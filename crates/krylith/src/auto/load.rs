//! What is done to a right-hand side before any solver sees it.

use super::inputs::Inputs;
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::ratio;
use crate::methods::verdict::{Outcome, loaded_empty_row};

/// Fails unless a right-hand side and its guess are finite. Says whether the guess is not zero.
pub(super) fn check_finite<T: Scalar>(b: &Vector<T>, x: &Vector<T>) -> Result<bool> {
    b.finite_size("the right-hand side")?;
    Ok(x.finite_size("the initial guess")? > 0.0)
}

/// The failure, if b has a load on an empty row.
pub(super) fn empty_row_with_load<T: Scalar>(
    inputs: &Inputs<T>,
    op: Op,
    b: &Vector<T>,
    x: &Vector<T>,
) -> Result<Option<Outcome>> {
    let Some(a) = inputs.matrix().map(|a| a.form(op)).transpose()? else { return Ok(None) };
    if !a.parts()?.has_empty_rows {
        return Ok(None);
    }
    let mut room = Pool::new(&inputs.context, &inputs.layout);
    let (b, _) = without_null_space(inputs, op, b, &mut room)?;
    let options = &inputs.options;
    let Some(cause) = loaded_empty_row(a, b, options.rtol_for::<T>(), options.atol)? else { return Ok(None) };
    let mut r = b.zeros_like()?;
    a.apply(x, &mut r)?;
    r.axpy(-T::ONE, b)?;
    let relative_residual = r.norm2()? / b.norm2()?;
    Ok(Some(Outcome { reason: Reason::Singular, relative_residual, hopeless: Some(cause), ..Outcome::default() }))
}

/// b as the options ask for it, and the share that was removed.
pub(super) fn without_null_space<'b, T: Scalar>(
    inputs: &Inputs<T>,
    op: Op,
    b: &'b Vector<T>,
    room: &'b mut Pool<T>,
) -> Result<(&'b Vector<T>, f64)> {
    let Some(null_space) = inputs.null_space.as_ref().filter(|_| inputs.options.project_rhs) else {
        return Ok((b, 0.0));
    };
    let [projected] = room.take()?;
    projected.copy_from(b)?;
    let conjugate = |vector: &mut Vector<T>| if op == Op::Transpose { vector.conjugate() } else { Ok(()) };
    conjugate(projected)?;
    let norm = b.norm2()?;
    let share = ratio(null_space.part_of(projected)?, norm);
    // The second pass removes what rounding left of the first.
    null_space.remove_from(projected)?;
    null_space.remove_from(projected)?;
    // Of a b within the null space only rounding is left, and that may lie there too.
    if projected.norm2()? < T::EPSILON * norm {
        projected.fill(T::ZERO)?;
    }
    conjugate(projected)?;
    Ok((projected, share))
}
