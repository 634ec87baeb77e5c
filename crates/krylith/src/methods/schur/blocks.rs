//! The four blocks of A = [F G; D C], and a sparse stand-in for the Schur complement.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::field::Field;
use crate::methods::jacobi::Jacobi;

/// The complement may have this many entries for each in the constraints' rows, and a few more.
const MOST_FILL: usize = 50;
const FEW_ENTRIES: usize = 1 << 20;

pub(crate) const IN_PRIMARY: &str = "the primary block, counting its own rows";
pub(crate) const IN_COMPLEMENT: &str = "the Schur complement, counting its own rows";

pub(crate) struct Blocks<T> {
    pub primary: Matrix<T>,
    pub(super) gradient: Matrix<T>,
    pub(super) divergence: Matrix<T>,
    pub(super) corner: Matrix<T>,
    /// C − D diag(F)⁻¹ G
    pub complement: Matrix<T>,
}

impl<T: Scalar> Blocks<T> {
    /// A complement that will be `split` in turn keeps the zeros on its diagonal. Collective.
    pub fn new(a: &Matrix<T>, primaries: &Field, constraints: &Field, split: bool) -> Result<Self> {
        let primary = primaries.block(a)?;
        let gradient = primaries.coupling(a, constraints)?;
        let divergence = constraints.coupling(a, primaries)?;
        let corner = constraints.block(a)?;

        let jacobi = Jacobi::new(&primary, false).map_err(|error| error.within(IN_PRIMARY))?;
        let most_entries = FEW_ENTRIES + MOST_FILL * (corner.entry_count() + divergence.entry_count());
        let Some(product) =
            divergence.multiply_within(&gradient.scaled(Some(jacobi.inverse()), None)?, most_entries)?
        else {
            let message = "the Schur complement would be dense: some primary unknown is in very many constraints";
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        let complement = corner.add(-T::ONE, &product)?;
        let added = if split { complement.zero_vector()? } else { missing_diagonal(&complement)? };
        let complement =
            complement.add(T::ONE, &Matrix::from_diagonal(&added)?)?.with_block_size(corner.block_size())?;
        Ok(Blocks { primary, gradient, divergence, corner, complement })
    }
}

/// A constraint on other constraints, such as a mean pressure, still has no diagonal. It gets that of
/// its own complement, taking the matrix to be Hermitian.
fn missing_diagonal<T: Scalar>(s: &Matrix<T>) -> Result<Vector<T>> {
    let ranks = s.context().communicator();
    let local = ranks.agree(s.local())?;
    let diagonal = s.diagonal()?;
    let owned = ranks.agree(diagonal.as_slice())?;
    let diagonal = [owned, &s.halo().fetch(owned)?].concat();
    let missing = |row: usize| {
        let known = local.pairs(row).filter(|entry| diagonal[entry.0 as usize] != T::ZERO);
        let sum =
            known.fold(T::ZERO, |sum, (column, value)| sum - value.over(diagonal[column as usize]) * value.conjugate());
        if sum == T::ZERO { T::ONE } else { sum }
    };
    let added = (0..owned.len()).map(|row| if owned[row] == T::ZERO { missing(row) } else { T::ZERO });
    Ok(Vector::from_local(s.context(), s.layout(), added.collect()))
}
