//! Kernels that set-up and verification run once over plain CSR.

use super::team::Team;
use crate::backend::entries::{RowSummary, STRONG};
use crate::base::csr::Csr;
use crate::base::scalar::Scalar;

/// The largest modulus.
#[inline]
pub(crate) fn largest<T: Scalar>(values: &[T]) -> f64 {
    values.iter().fold(0.0, |most, value| if value.modulus() > most { value.modulus() } else { most })
}

pub(crate) fn summarise<T: Scalar>(team: &Team, a: &Csr<T>, summary: RowSummary, out: &mut [T]) {
    let out = &mut out[..a.rows()];
    match summary {
        RowSummary::Diagonal => team.fill(out, |row| {
            let (columns, values) = a.row(row);
            columns.iter().position(|&column| column as usize == row).map_or(T::ZERO, |at| values[at])
        }),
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
    }
}

pub(crate) fn magnitude_product<T: Scalar>(team: &Team, a: &Csr<T>, x: &[T], ghosts: &[T], out: &mut [T]) {
    let entry = |column: usize| x.get(column).unwrap_or_else(|| &ghosts[column - x.len()]);
    team.fill(&mut out[..a.rows()], |row| {
        T::from_real(a.pairs(row).map(|(column, value)| value.modulus() * entry(column as usize).modulus()).sum())
    });
}
