//! Kernels that set-up and verification run once over plain CSR.

use super::team::Team;
use crate::backend::rows::{RowSummary, STRONG};
use crate::base::csr::Csr;
use crate::base::scalar::Scalar;

/// The largest modulus.
#[inline]
pub(crate) fn largest<T: Scalar>(values: &[T]) -> f64 {
    values.iter().fold(0.0, |most, value| if value.modulus() > most { value.modulus() } else { most })
}

#[inline]
fn diagonal<T: Scalar>(a: &Csr<T>, row: usize) -> T {
    let (columns, values) = a.row(row);
    columns.iter().position(|&column| column as usize == row).map_or(T::ZERO, |at| values[at])
}

/// The diagonal entry, if the row has no other nonzero.
#[inline]
fn lone_diagonal<T: Scalar>(a: &Csr<T>, row: usize) -> Option<T> {
    a.pairs(row).all(|(column, value)| column as usize == row || value == T::ZERO).then(|| diagonal(a, row))
}

pub(crate) fn summarise<T: Scalar>(team: &Team, a: &Csr<T>, summary: RowSummary, out: &mut [T]) {
    let out = &mut out[..a.rows()];
    match summary {
        RowSummary::Diagonal => team.fill(out, |row| diagonal(a, row)),
        RowSummary::InverseLargest => team.fill(out, |row| {
            let largest = largest(a.row(row).1);
            let limit = if T::IS_SINGLE { f32::MAX as f64 } else { f64::MAX };
            T::from_real(if largest == 0.0 { 1.0 } else { largest.recip().min(limit) })
        }),
        RowSummary::Detachment => team.fill(out, |row| {
            let (columns, values) = a.row(row);
            // Without a diagonal entry the place of the row among the ghost columns is not known.
            let Some(at) = columns.iter().position(|&column| column as usize == row) else { return T::from_real(3.0) };
            let sides = [largest(&values[..at]), largest(&values[at + 1..])];
            let others = sides[0].max(sides[1]);
            let strong = STRONG * others.max(values[at].modulus());
            T::from_real(if others == 0.0 { 3.0 } else { sides.iter().filter(|&&side| side < strong).count() as f64 })
        }),
        RowSummary::Isolation => team.fill(out, |row| match lone_diagonal(a, row) {
            None => T::ZERO,
            Some(entry) => T::from_real(if entry == T::ZERO { 2.0 } else { 1.0 }),
        }),
        RowSummary::FixingInverse => team.fill(out, |row| {
            lone_diagonal(a, row).filter(|&entry| entry != T::ZERO).map_or(T::ZERO, |entry| T::ONE.over(entry))
        }),
        RowSummary::StrongDiagonal => team.fill(out, |row| {
            let size = diagonal(a, row).modulus();
            T::from_real(if size > STRONG * largest(a.row(row).1) { size } else { 0.0 })
        }),
        RowSummary::Sum => team.fill(out, |row| a.row(row).1.iter().fold(T::ZERO, |sum, &value| sum + value)),
        RowSummary::Length => team.fill(out, |row| T::from_real(a.span(row).len() as f64)),
    }
}

pub(crate) fn magnitude_product<T: Scalar>(team: &Team, a: &Csr<T>, x: &[T], ghosts: &[T], out: &mut [T]) {
    let entry = |column: usize| x.get(column).unwrap_or_else(|| &ghosts[column - x.len()]);
    team.fill(&mut out[..a.rows()], |row| {
        T::from_real(a.pairs(row).map(|(column, value)| value.modulus() * entry(column as usize).modulus()).sum())
    });
}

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

pub(crate) fn compensated_residual<T: Scalar>(
    team: &Team,
    a: &Csr<T>,
    b: Option<&[T]>,
    x: &[T],
    ghosts: &[T],
    out: &mut [T],
) {
    team.fill(&mut out[..a.rows()], |row| {
        let load = b.map_or(T::ZERO, |b| b[row]);
        let mut re = Sum(load.real(), 0.0);
        let mut im = Sum(load.imag(), 0.0);
        for (column, value) in a.pairs(row) {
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
}
