//! Scalings of rows and columns by powers of two, which add no rounding error.

use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};

/// Entry (i, j) is multiplied by `rows[i]` and `columns[j]`.
#[derive(Clone)]
pub(crate) struct Scaling {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

/// The larger part of a number: within √2 of its modulus, and much cheaper.
#[inline(always)]
pub(crate) fn size<T: Scalar>(value: T) -> f64 {
    if T::IS_COMPLEX { value.real().abs().max(value.imag().abs()) } else { value.real().abs() }
}

pub(super) fn largest_in_row<T: Scalar>(a: &Csr<T>, row: usize) -> f64 {
    a.row(row).1.iter().fold(0.0, |most, &value| size(value).max(most))
}

impl Scaling {
    /// Brings the largest entry of each row near 1, and then that of each column.
    pub fn equilibrating<T: Scalar>(a: &Csr<T>) -> Self {
        let rows: Vec<f64> = (0..a.rows()).map(|row| power_of_two_near(largest_in_row(a, row)).recip()).collect();
        let mut largest = vec![0.0; a.width()];
        for row in 0..a.rows() {
            for (column, value) in a.pairs(row) {
                largest[column as usize] = (size(value) * rows[row]).max(largest[column as usize]);
            }
        }
        Scaling { rows, columns: largest.into_iter().map(|most| power_of_two_near(most).recip()).collect() }
    }

    /// Bunch's scaling, which keeps a matrix symmetric and its entries below 4. Rows are taken by
    /// falling diagonal, so a definite matrix gets a diagonal near 1, and a constraint is scaled to
    /// suit the unknowns that it ties.
    pub fn symmetric<T: Scalar>(a: &Csr<T>) -> Self {
        let diagonal =
            |row: usize| a.pairs(row).find(|entry| entry.0 as usize == row).map_or(0.0, |entry| size(entry.1));
        let diagonal: Vec<f64> = (0..a.rows()).map(diagonal).collect();
        let mut visits: Vec<usize> = (0..a.rows()).collect();
        visits.sort_by_key(|&row| std::cmp::Reverse(diagonal[row].to_bits() >> 52));
        let mut factors = vec![0.0; a.rows()];
        for row in visits {
            let mut bound = diagonal[row].sqrt();
            for (column, value) in a.pairs(row) {
                // Half, since the factors before may be twice too large.
                bound = bound.max(size(value) * factors[column as usize] / 2.0);
                if diagonal[row] == 0.0 && factors[column as usize] == 0.0 {
                    // Two rows without a diagonal share the scaling of the entry between them.
                    bound = bound.max(size(value).sqrt());
                }
            }
            factors[row] = power_of_two_near(bound).recip();
        }
        Scaling { rows: factors.clone(), columns: factors }
    }

    /// The scaled matrix with row `rows[k]` as row k, and column j as column `column_places[j]`.
    /// Its rows are not sorted.
    pub fn arrange<T: Scalar, U: Scalar>(&self, a: &Csr<T>, rows: &[u32], column_places: &[u32]) -> Result<Csr<U>> {
        let mut starts = Vec::with_capacity(rows.len() + 1);
        starts.push(0);
        let mut columns = memory::with_capacity(a.entries())?;
        let mut values = memory::with_capacity(a.entries())?;
        for row in rows.iter().map(|&row| row as usize) {
            let scaled = |(column, value): (u32, T)| {
                value.cast::<U>().times(self.rows[row]).times(self.columns[column as usize])
            };
            columns.extend(a.columns_of(row).iter().map(|&column| column_places[column as usize]));
            values.extend(a.pairs(row).map(scaled));
            starts.push(columns.len());
        }
        Ok(Csr::new(a.width(), starts, columns, values))
    }
}
