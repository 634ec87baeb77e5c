//! Scalings of rows and columns by powers of two, which add no rounding error.

use super::{PIECE, by_rows};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};

/// Entry (i, j) is multiplied by `rows[i]` and `columns[j]`.
#[derive(Clone)]
pub(crate) struct Scaling {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

/// The size of a rising row's diagonal entry.
#[inline(always)]
pub(crate) fn diagonal_size<T: Scalar>(a: &Csr<T>, row: usize) -> f64 {
    let (columns, values) = a.row(row);
    columns.binary_search(&(row as u32)).map_or(0.0, |at| size(values[at]))
}

/// The largest of a row's entries, each times its column's factor.
#[inline(always)]
pub(crate) fn largest_in_row<T: Scalar>(a: &Csr<T>, row: usize, factor: impl Fn(usize) -> f64) -> f64 {
    let sizes = a.pairs(row).map(|(column, value)| size(value) * factor(column as usize));
    sizes.fold(0.0, |most, size| if size > most { size } else { most })
}

impl Scaling {
    /// Brings the largest entry of each row near 1, and then that of each column.
    pub fn equilibrating<T: Scalar>(team: &Team, a: &Csr<T>) -> Self {
        let rows = by_rows(team, a.rows(), |row| power_of_two_near(largest_in_row(a, row, |_| 1.0)).recip());
        let mut columns = memory::scratch::<f64>(a.width());
        for row in 0..a.rows() {
            for (column, value) in a.pairs(row) {
                let most = &mut columns[column as usize];
                *most = if size(value) * rows[row] > *most { size(value) * rows[row] } else { *most };
            }
        }
        columns.iter_mut().for_each(|most| *most = power_of_two_near(*most).recip());
        Scaling { rows, columns }
    }

    /// Keeps the columns' factors, and brings the largest entry of each row near 1. A dense row's sum is brought
    /// there instead: it grows as the others are eliminated, and would pass for a better pivot than theirs.
    pub fn fit_rows<T: Scalar>(&mut self, team: &Team, a: &Csr<T>) {
        let dense = (20 * a.entries() / a.rows().max(1)).max(100);
        self.rows = by_rows(team, a.rows(), |row| {
            let measure = match a.span(row).len() > dense {
                true => a.pairs(row).map(|(column, value)| size(value) * self.columns[column as usize]).sum(),
                false => largest_in_row(a, row, |column| self.columns[column]),
            };
            power_of_two_near(measure).recip()
        });
    }

    /// Bunch's scaling, which keeps a matrix symmetric and its entries below 4. Rows are taken by
    /// falling diagonal, so a definite matrix gets a diagonal near 1, and a constraint is scaled to
    /// suit the unknowns that it ties. The rows must rise.
    pub fn symmetric<T: Scalar>(team: &Team, a: &Csr<T>) -> Self {
        let diagonal = by_rows(team, a.rows(), |row| diagonal_size(a, row));
        let factors = by_rows(team, a.rows(), |row| power_of_two_near(diagonal[row].sqrt()).recip());
        let is_bounded = |row: usize| {
            let largest = largest_in_row(a, row, |column| factors[column]);
            largest * factors[row] <= 4.0 && (diagonal[row] > 0.0 || largest == 0.0)
        };
        if !team.map(pieces(a.rows(), PIECE), |mut rows| rows.all(is_bounded)).contains(&false) {
            return Scaling { rows: factors.clone(), columns: factors };
        }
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
