//! The residual as if it were summed in twice double precision. It is slow, and runs on the host.

use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::Equations;

/// A sum, and what rounding has taken from it.
struct Sum(f64, f64);

impl Sum {
    fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        let sum = self.0 + product;
        let added = sum - self.0;
        self.1 += a.mul_add(b, -product) + (self.0 - (sum - added)) + (product - added);
        self.0 = sum;
    }
}

/// `r = b − A x`, where no `b` means zero. Collective.
fn compensated_residual<T: Scalar>(
    a: &Matrix<T>,
    b: Option<&Vector<T>>,
    x: &Vector<T>,
    r: &mut Vector<T>,
) -> Result<()> {
    let on_host = || Ok((a.local()?, b.map(Vector::as_slice).transpose()?, x.as_slice()?));
    let (local, b, x) = a.context().communicator().agree(on_host())?;
    let ghosts = a.halo().fetch(x)?;
    a.context().team().fill(r.as_mut_slice()?, |row| {
        let load = b.map_or(T::ZERO, |b| b[row]);
        let mut re = Sum(load.real(), 0.0);
        let mut im = Sum(load.imag(), 0.0);
        for (column, value) in local.pairs(row) {
            let factor = *x.get(column as usize).unwrap_or_else(|| &ghosts[column as usize - x.len()]);
            re.add_product(-value.real(), factor.real());
            if T::IS_COMPLEX {
                re.add_product(value.imag(), factor.imag());
                im.add_product(-value.real(), factor.imag());
                im.add_product(-value.imag(), factor.real());
            }
        }
        T::from_parts(re.0 + re.1, im.0 + im.1)
    });
    Ok(())
}

impl<T: Scalar> Equations<'_, T> {
    /// The residual without the rounding of the product, if the entries are known.
    pub(super) fn exact_residual(&self, b: Option<&Vector<T>>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        match self.matrix {
            Some(matrix) => compensated_residual(matrix.form(self.op)?, b, x, r),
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
