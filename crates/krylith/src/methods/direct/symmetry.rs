//! Which symmetry the factorisation can use.

use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::ties::Ties;
use crate::methods::ordering::scaling::{Scaling, size};

/// Scaled entries that differ by no more are taken as equal: assembly leaves such differences, and
/// refinement removes their effect.
const ROUNDING: f64 = 256.0 * f64::EPSILON;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Symmetry {
    /// Equal to its adjoint, as a real symmetric matrix is.
    Hermitian,
    /// Equal to its transpose, but not to its adjoint.
    ComplexSymmetric,
    General,
}

impl Symmetry {
    /// The symmetry of a matrix with sorted rows, judged after a symmetric scaling, and the share of
    /// its entries off the diagonal whose mirror image is stored.
    pub fn of<T: Scalar>(team: &Team, a: &Csr<T>, scaling: &Scaling) -> Result<(Self, f64)> {
        let mut symmetric = true;
        let mut hermitian = true;
        let mut mirrored = 0usize;
        let mut off_diagonal = 0usize;
        let mut parts = None;
        // Each row is asked for rising columns, so one cursor per row finds them all.
        let mut cursors = a.starts()[..a.rows()].to_vec();
        for row in 0..a.rows() {
            for (column, value) in a.pairs(row).map(|(column, value)| (column as usize, value)) {
                let end = a.starts()[column + 1];
                let mut at = cursors[column];
                while at < end && (a.columns()[at] as usize) < row {
                    at += 1;
                }
                let stored = at < end && a.columns()[at] as usize == row;
                cursors[column] = at + usize::from(stored);
                off_diagonal += usize::from(column != row);
                mirrored += usize::from(column != row && stored);
                let image = if stored { a.values()[at] } else { T::ZERO };
                if !T::IS_COMPLEX && value == image && value.finite() {
                    continue;
                }
                let equals = |image: T| size(value - image) * scaling.rows[row] * scaling.rows[column] <= ROUNDING;
                symmetric &= equals(image);
                hermitian &= equals(image.conjugate());
                // Between parts that may differ as much in size, the least one-way tie counts.
                if (symmetric || hermitian) && (size(value) - size(image)).abs() > 1e-3 * size(value) {
                    let parts = match &mut parts {
                        Some(parts) => parts,
                        none => none.insert(Ties::new(team, a)?.local_parts(team)?),
                    };
                    symmetric &= parts[row] == parts[column];
                    hermitian &= parts[row] == parts[column];
                }
            }
        }
        let symmetry = match (symmetric, hermitian) {
            (_, true) => Symmetry::Hermitian,
            (true, _) => Symmetry::ComplexSymmetric,
            _ => Symmetry::General,
        };
        Ok((symmetry, (mirrored + 1) as f64 / (off_diagonal + 1) as f64))
    }
}
