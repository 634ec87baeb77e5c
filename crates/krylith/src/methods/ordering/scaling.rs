//! Scalings of rows and columns by powers of two, which add no rounding error.

use super::{PIECE, by_rows};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};

const FAR_APART: f64 = 1e4;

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

/// The largest entry of each column, with the rows scaled.
fn largest_in_columns<T: Scalar>(a: &Csr<T>, rows: &[f64]) -> Vec<f64> {
    let mut columns = memory::scratch::<f64>(a.width());
    for row in 0..a.rows() {
        for (column, value) in a.pairs(row) {
            let most = &mut columns[column as usize];
            *most = if size(value) * rows[row] > *most { size(value) * rows[row] } else { *most };
        }
    }
    columns
}

impl Scaling {
    /// Brings the largest entry of each row near 1, and then that of each column.
    pub fn equilibrating<T: Scalar>(team: &Team, a: &Csr<T>) -> Self {
        let rows = by_rows(team, a.rows(), |row| power_of_two_near(largest_in_row(a, row, |_| 1.0)).recip());
        let mut columns = largest_in_columns(a, &rows);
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
        let mut unsettled = Vec::new();
        for row in visits {
            // Half, since the factors before may be twice too large.
            let mut bound = diagonal[row].sqrt().max(largest_in_row(a, row, |column| factors[column]) / 2.0);
            if bound == 0.0 {
                // Two rows without a diagonal share the scaling of the entry between them.
                bound = largest_in_row(a, row, |_| 1.0).sqrt();
                unsettled.push(row);
            }
            factors[row] = power_of_two_near(bound).recip();
        }
        // Their neighbours may since have taken smaller factors.
        for row in unsettled {
            factors[row] = power_of_two_near(largest_in_row(a, row, |column| factors[column]) / 2.0).recip();
        }
        Scaling { rows: factors.clone(), columns: factors }
    }

    /// Whether [`symmetric`](Self::symmetric) had a choice that can make a regular matrix look singular. It has none
    /// where each row has a diagonal near 1, or none at all and ties to such rows in like units.
    pub fn is_arbitrary<T: Scalar>(&self, team: &Team, a: &Csr<T>) -> bool {
        let has_choice = |row: usize| {
            let diagonal = diagonal_size(a, row) * self.rows[row] * self.rows[row];
            let others = || a.pairs(row).filter(|entry| entry.1 != T::ZERO).map(|entry| entry.0 as usize);
            let least = || others().map(|column| self.rows[column]).fold(f64::INFINITY, f64::min);
            let is_unlike = |least: f64| others().any(|column| self.rows[column] > FAR_APART * least);
            let meets_zero = || others().any(|column| diagonal_size(a, column) == 0.0);
            diagonal * FAR_APART < 1.0 && (diagonal > 0.0 || meets_zero() || is_unlike(least()))
        };
        team.map(pieces(a.rows(), PIECE), |mut rows| rows.any(has_choice)).contains(&true)
    }

    /// Whether the entries of some column have become far smaller than 1, without being zero.
    pub fn has_faint_column<T: Scalar>(&self, a: &Csr<T>) -> bool {
        let largest = largest_in_columns(a, &self.rows);
        largest.iter().zip(&self.columns).any(|(largest, factor)| *largest > 0.0 && largest * factor * FAR_APART < 1.0)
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
