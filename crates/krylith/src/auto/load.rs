//! What is done to a right-hand side before any solver sees it.

use super::builder::Inputs;
use crate::base::error::{Result, invalid};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::ratio;
use crate::methods::verdict::{Outcome, loaded_empty_row};

/// The largest modulus, or an error that names the first entry that is not finite.
pub(super) fn finite_size<T: Scalar>(vector: &Vector<T>, what: &str) -> Result<f64> {
    let size = vector.norm_inf()?;
    if size.is_finite() {
        return Ok(size);
    }
    let row = vector.position(|entry| !entry.modulus().is_finite())?.unwrap_or(0);
    Err(invalid!("row {} of {what} is not finite (NaN or infinity)", row + 1).at_row(row))
}

/// The failure, if b has a load on an empty row.
pub(super) fn empty_row_with_load<T: Scalar>(
    inputs: &Inputs<T>,
    op: Op,
    b: &Vector<T>,
    x: &Vector<T>,
) -> Result<Option<Outcome>> {
    let Some(a) = inputs.matrix().map(|a| a.form(op)).transpose()? else { return Ok(None) };
    let options = &inputs.options;
    let Some(cause) = loaded_empty_row(&a, b, options.rtol_for::<T>(), options.atol)? else { return Ok(None) };
    let mut r = b.zeros_like()?;
    a.apply(x, &mut r)?;
    r.axpy(-T::ONE, b)?;
    let relative_residual = r.norm2()? / b.norm2()?;
    Ok(Some(Outcome {
        reason: Reason::Singular,
        relative_residual,
        history: vec![relative_residual],
        hopeless: Some(cause),
        ..Outcome::default()
    }))
}

pub(super) struct Load<T> {
    /// Whether the null space has been compared with the present matrix.
    examined: bool,
    pool: Pool<T>,
}

impl<T: Scalar> Load<T> {
    pub fn new(inputs: &Inputs<T>) -> Self {
        Load { examined: false, pool: Pool::new(&inputs.context, &inputs.layout) }
    }

    pub fn follow_matrix(&mut self) {
        self.examined = false;
    }

    /// b as the options ask for it, and the share that was removed.
    pub fn without_null_space<'b>(
        &'b mut self,
        inputs: &mut Inputs<T>,
        op: Op,
        b: &'b Vector<T>,
    ) -> Result<(&'b Vector<T>, f64)> {
        let Some(null_space) = &mut inputs.null_space else { return Ok((b, 0.0)) };
        if !self.examined {
            null_space.examine(inputs.a.operator(), Op::Plain, &mut self.pool)?;
            self.examined = true;
        }
        if !inputs.options.project_rhs {
            return Ok((b, 0.0));
        }
        let [projected] = self.pool.take()?;
        projected.copy_from(b)?;
        let conjugate = |vector: &mut Vector<T>| if op == Op::Transpose { vector.conjugate() } else { Ok(()) };
        conjugate(projected)?;
        let share = ratio(null_space.part_of(projected)?, b.norm2()?);
        // The second pass removes what rounding left of the first.
        null_space.remove_from(projected)?;
        null_space.remove_from(projected)?;
        conjugate(projected)?;
        Ok((projected, share))
    }
}
