//! Tests a matrix for symmetry without forming its transpose.

use super::options::Symmetry;
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::rows::RowSummary;
use crate::backend::survey::{Asymmetry, NAMELESS, Probe, RowSurvey};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

/// Compares uᵀAv with vᵀAu for random real u and v, scaled so that every entry weighs alike. Their
/// difference is the sum of the antisymmetric part; adding them instead tests the symmetric part,
/// whose imaginary half vanishes in a Hermitian matrix. No transpose is needed.
pub(super) fn probe_symmetry<T: Scalar>(
    a: &Matrix<T>,
    probes: &mut Array<Probe>,
    rows: &RowSurvey,
) -> Result<(Symmetry, bool)> {
    let ranks = a.context().communicator();
    let own = a.halo().update_ghosts(probes, 1).and_then(|()| a.entries().asymmetry(&a.column_numbering(), probes));
    let Asymmetry { from_transpose, from_adjoint, lost } = ranks.fold(ranks.agree(own)?, Asymmetry::plus)?;
    // Assembly leaves errors of a few roundings in each entry, which add up at random.
    let noise = (4.0 * T::EPSILON).max(1e-12) * (a.entry_count() as f64).sqrt();
    let symmetry = match (from_transpose.norm() <= noise, from_adjoint.norm() <= noise) {
        (_, true) if T::IS_COMPLEX && rows.fixed_complex == 0.0 => Symmetry::Hermitian,
        (true, _) => Symmetry::Symmetric,
        _ => Symmetry::General,
    };
    Ok((symmetry, lost > 0.0))
}

/// Whether the weak ties between the matrix's parts are mutual. However small they are, they count
/// where the parts differ as much in size. The test is the same, on the logarithms of those entries.
pub(super) fn ties_are_mutual<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
    let parts = a.parts()?;
    let Some(partition) = &parts.partition else { return Ok(true) };
    let ranks = a.context().communicator();
    let first = a.layout().owned().start;
    let isolation = a.summarise(RowSummary::Isolation)?;
    let own_names = || {
        let mut names = memory::with_capacity(partition.labels.len() + a.halo().ghosts.len())?;
        // Fixed rows have no part here, and a rank's own parts have names that no other rank uses.
        names.extend(partition.labels.iter().zip(isolation.as_slice()?).map(|(&label, &isolation)| {
            match label as usize {
                _ if isolation != T::ZERO => NAMELESS,
                label if label < partition.shared => label,
                label => label + first,
            }
        }));
        Ok(names)
    };
    let mut names = ranks.agree(own_names())?;
    names.extend(a.halo().fetch(&names)?);
    let own = ranks.agree(a.entries().weigh_ties(&a.column_numbering(), &names))?;
    let [difference, count] = ranks.fold(own, |a, b| [a[0] + b[0], a[1] + b[1]])?;
    Ok(difference.abs() <= 1e-3 * count.sqrt())
}
