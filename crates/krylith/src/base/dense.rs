//! Small dense matrices.

use super::scalar::{Scalar, power_of_two_near};

/// Step `k` of Gauss-Jordan inversion in place, on an `n` × `n` matrix by rows: takes the pivot from `row`, and
/// eliminates column `k` from all other rows. That column then holds the inverse's.
#[inline(always)]
pub(crate) fn gauss_jordan_step<T: Scalar>(n: usize, a: &mut [T], k: usize, row: usize) {
    if row != k {
        (0..n).for_each(|j| a.swap(k * n + j, row * n + j));
    }
    let (above, rest) = a[..n * n].split_at_mut(k * n);
    let (pivot_row, below) = rest.split_at_mut(n);
    // Column k is written last: a vector load would stall on a store to one of its entries.
    let reciprocal = T::ONE.over(pivot_row[k]);
    pivot_row.iter_mut().for_each(|value| *value *= reciprocal);
    pivot_row[k] = T::ONE * reciprocal;
    for others in [above, below] {
        for other in others.chunks_exact_mut(n) {
            let factor = other[k];
            other.iter_mut().zip(&*pivot_row).for_each(|(value, &term)| *value -= factor * term);
            other[k] = T::ZERO - factor * pivot_row[k];
        }
    }
}

/// Ends an inversion whose step k took its pivot from `rows[k]`: those exchanges of rows have permuted the columns.
#[inline(always)]
pub(crate) fn undo_exchanges<T>(n: usize, a: &mut [T], rows: &[usize]) {
    for k in (0..n).rev().filter(|&k| rows[k] != k) {
        (0..n).for_each(|i| a.swap(i * n + k, i * n + rows[k]));
    }
}

/// Inverts small matrices, and holds the scratch space for it.
#[derive(Default)]
pub(crate) struct Inverter {
    scales: Vec<f64>,
    pivots: Vec<usize>,
}

#[inline(always)]
fn size_of_entry<T: Scalar>(entry: T) -> f64 {
    if T::IS_COMPLEX { entry.real().abs().max(entry.imag().abs()) } else { entry.real().abs() }
}

impl Inverter {
    /// Replaces the `n` × `n` matrix `a` by its inverse, by Gauss-Jordan elimination with partial
    /// pivoting. A matrix stored by rows or by columns comes back stored the same way.
    ///
    /// Returns false, and leaves `a` spoiled, if it is singular to working precision or the inverse
    /// is not finite. Rows and then columns are first scaled by powers of two.
    #[inline(always)]
    #[must_use]
    pub fn invert<T: Scalar>(&mut self, n: usize, a: &mut [T]) -> bool {
        let a = &mut a[..n * n];
        self.scales.resize(2 * n, 0.0);
        self.pivots.resize(n, 0);
        let (row_scales, column_scales) = self.scales[..2 * n].split_at_mut(n);
        let pivots = &mut self.pivots[..n];
        for (scales, along, across) in [(&mut *row_scales, 1, n), (&mut *column_scales, n, 1)] {
            for i in 0..n {
                let largest = (0..n).map(|j| size_of_entry(a[i * across + j * along])).fold(0.0, f64::max);
                scales[i] = power_of_two_near(largest).recip();
                (0..n).for_each(|j| a[i * across + j * along] = a[i * across + j * along].times(scales[i]));
            }
        }
        for k in 0..n {
            let mut best = k;
            let mut largest = 0.0;
            for i in k..n {
                if size_of_entry(a[i * n + k]) > largest {
                    best = i;
                    largest = size_of_entry(a[i * n + k]);
                }
            }
            if largest <= n as f64 * T::EPSILON {
                return false;
            }
            pivots[k] = best;
            gauss_jordan_step(n, a, k, best);
        }
        undo_exchanges(n, a, pivots);
        // After small pivots, the last one of a singular matrix can be well above the rounding unit.
        if a.iter().any(|&entry| size_of_entry(entry) * (2 * n.min(16)) as f64 * T::EPSILON > 1.0) {
            return false;
        }
        let mut finite = true;
        for i in 0..n {
            for j in 0..n {
                a[i * n + j] = a[i * n + j].times(column_scales[i]).times(row_scales[j]);
                finite &= a[i * n + j].finite();
            }
        }
        finite
    }
}
