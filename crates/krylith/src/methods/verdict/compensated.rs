//! The residual as if it were summed in twice double precision. It is slow.

use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::Equations;

impl<T: Scalar> Equations<'_, T> {
    /// The residual without the rounding of the product, if the entries are known.
    pub(super) fn exact_residual(&self, b: Option<&Vector<T>>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        match self.matrix {
            Some(matrix) => matrix.form(self.op)?.compensated_residual(b, x, r),
            None => self.residual(b, x, r),
        }
    }

    /// Whether every entry fills at most half its digits, alone or as a multiple of the least, as in a stencil
    /// of integers. Such entries were not rounded, so the matrix is the one that was meant. Collective.
    pub(super) fn has_exact_entries(&self) -> Result<bool> {
        let Some(matrix) = self.matrix else { return Ok(false) };
        let ranks = matrix.context().communicator();
        let values = ranks.agree(matrix.local())?.values();
        let parts = || values.iter().flat_map(|value| [value.real(), value.imag()]).filter(|&part| part != 0.0);
        let least = ranks.fold(parts().map(f64::abs).fold(f64::INFINITY, f64::min), f64::min)?;
        let spare_bits = if T::IS_SINGLE { 52 - 12 } else { 26 };
        let is_short_multiple = |part: f64, unit: f64| {
            let multiple = part / unit;
            multiple.to_bits().trailing_zeros() >= spare_bits && multiple.mul_add(unit, -part) == 0.0
        };
        let are_all = |unit: f64| ranks.any(!parts().all(|part| is_short_multiple(part, unit))).map(|other| !other);
        Ok(are_all(1.0)? || are_all(least)?)
    }
}
