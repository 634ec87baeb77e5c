//! The residual of a row, beside the size that its rounding goes by.

use crate::backend::cpu::simd::one_step_at_a_time;
use crate::base::csr::Csr;
use crate::base::scalar::Scalar;

/// The larger part of a number: within √2 of its modulus, and much cheaper.
#[inline(always)]
pub(crate) fn size<T: Scalar>(value: T) -> f64 {
    if T::IS_COMPLEX { value.real().abs().max(value.imag().abs()) } else { value.real().abs() }
}

/// A row of b − A x and of |A||x|, for `W` columns that lie side by side.
#[inline(always)]
pub(crate) fn row_residual<T: Scalar, const W: usize>(
    a: &Csr<T>,
    row: usize,
    b: [T; W],
    x: &[[T; W]],
) -> ([T; W], [f64; W]) {
    let mut sums = [T::ZERO; W];
    let mut magnitudes = [0.0; W];
    for (column, value) in a.pairs(row) {
        one_step_at_a_time();
        let x = &x[column as usize];
        for w in 0..W {
            let term = value * x[w];
            sums[w] += term;
            magnitudes[w] += size(term);
        }
    }
    (std::array::from_fn(|w| b[w] - sums[w]), magnitudes)
}
