//! Tests a matrix for symmetry without forming its transpose.

use super::options::Symmetry;
use super::survey::{Probe, ROWS_PER_TASK, Rows};
use crate::backend::cpu::team::pieces;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::{Field, Scalar};
use crate::data::matrix::Matrix;
use num_complex::Complex64;

/// Compares uᵀAv with vᵀAu for random real u and v, scaled so that every entry weighs alike. Their
/// difference is the sum of the antisymmetric part; adding them instead tests the symmetric part,
/// whose imaginary half vanishes in a Hermitian matrix. No transpose is needed.
pub(super) fn probe_symmetry<T: Scalar>(a: &Matrix<T>, probes: &[Probe], rows: &Rows) -> Result<(Symmetry, bool)> {
    let local = a.local()?;
    let ghosts = a.halo().fetch(probes)?;
    let parts = a.context().team().map(pieces(local.rows(), ROWS_PER_TASK), |rows| {
        let mut sums = [Complex64::ZERO; 3];
        for row in rows.filter(|&row| probes[row].0 != [0.0; 2]) {
            let mut au = <T::Double>::ZERO;
            let mut av = <T::Double>::ZERO;
            let mut lost = false;
            for (column, value) in local.pairs(row) {
                let Probe([u, v]) =
                    *probes.get(column as usize).unwrap_or_else(|| &ghosts[column as usize - probes.len()]);
                let wide = value.cast::<T::Double>();
                au += wide.times(u);
                av += wide.times(v);
                lost |= (u == 0.0) & (v == 0.0) & (value != T::ZERO);
            }
            let Probe([u, v]) = probes[row];
            let uav = av.cast::<Complex64>() * u;
            let vau = au.cast::<Complex64>() * v;
            sums = [sums[0] + (uav - vau), sums[1] + (uav - vau.conj()), sums[2] + f64::from(u8::from(lost))];
        }
        sums
    });
    let add = |a: [Complex64; 3], b: [Complex64; 3]| std::array::from_fn(|i| a[i] + b[i]);
    let [symmetric, hermitian, lost] =
        a.context().communicator().fold(parts.into_iter().fold([Complex64::ZERO; 3], add), add)?;
    // Assembly leaves errors of a few roundings in each entry, which add up at random.
    let noise = (4.0 * T::EPSILON).max(1e-12) * (a.entry_count() as f64).sqrt();
    let symmetry = match (symmetric.norm() <= noise, hermitian.norm() <= noise) {
        (_, true) if T::IS_COMPLEX && rows.fixed_complex == 0.0 => Symmetry::Hermitian,
        (true, _) => Symmetry::Symmetric,
        _ => Symmetry::General,
    };
    Ok((symmetry, lost.re > 0.0))
}

/// Whether the weak ties between the matrix's parts are mutual. However small they are, they count
/// where the parts differ as much in size. The test is the same, on the logarithms of those entries.
pub(super) fn ties_are_mutual<T: Scalar>(a: &Matrix<T>, probes: &[Probe]) -> Result<bool> {
    let parts = a.parts()?;
    let Some(partition) = &parts.partition else { return Ok(true) };
    let ranks = a.context().communicator();
    let local = a.local()?;
    let first = a.layout().owned().start;
    // Fixed rows have no part here, and a rank's own parts have names that no other rank uses.
    let name = |row: usize| match partition.labels[row] as usize {
        _ if probes[row].0 == [0.0; 2] => usize::MAX,
        label if label < partition.shared => label,
        label => label + first,
    };
    let ghosts = a.halo().fetch_with(name)?;
    let sums = a.context().team().map(pieces(local.rows(), ROWS_PER_TASK), |rows| {
        let mut sums = [0.0; 2];
        for row in rows.filter(|&row| name(row) != usize::MAX) {
            for (column, value) in local.pairs(row).filter(|entry| entry.1 != T::ZERO) {
                let ghost = (column as usize).checked_sub(local.rows());
                let other = ghost.map_or_else(|| name(column as usize), |ghost| ghosts[ghost]);
                if other != name(row) && other != usize::MAX {
                    let ends = [first + row, a.global_column(column)].map(|end| end as u64);
                    let weight = 1.0 + hash(ends[0].min(ends[1]), ends[0].max(ends[1])) as f64 / u64::MAX as f64;
                    let sign = if ends[0] < ends[1] { 1.0 } else { -1.0 };
                    sums[0] += sign * weight * (1100.0 + value.modulus().log2());
                    sums[1] += 1.0;
                }
            }
        }
        sums
    });
    let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
    let [difference, count] = ranks.fold(sums.into_iter().fold([0.0; 2], add), add)?;
    Ok(difference.abs() <= 1e-3 * count.sqrt())
}
