//! The limit on preconditioners that treat a node's block as dense, however empty it is.

use crate::base::error::{Error, Result};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

const ALWAYS_ALLOWED: usize = 32;
/// Blocks are worth their size if the diagonal ones hold at most so many times the matrix's entries.
const MOST_PADDING: u128 = 4;

/// Refuses large blocks of mostly zeros, if the rows times the square of their size, which the set-up's
/// time grows with, pass 2 to the `power`. Alike on every rank; an automatic choice moves on.
pub(super) fn check<T: Scalar>(a: &Matrix<T>, preconditioner: &str, power: u32) -> Result<()> {
    let size = a.block_size();
    let rows = a.shape().0;
    let padded = rows as u128 * size as u128;
    let is_filled = padded <= MOST_PADDING * a.entry_count() as u128;
    if size <= ALWAYS_ALLOWED || is_filled || padded * size as u128 <= 1 << power {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "the block size {size} is past the limit of {preconditioner}: such blocks are mostly zeros here, and \
         {rows} rows times {size}^2 is more than 2^{power}; give the unknowns per node, or no block size"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Reference, alone};

    #[test]
    fn only_large_and_mostly_empty_blocks_are_refused() {
        let sparse = Reference::<f64>::laplacian(&[256], 0.0).matrix(&alone(1));
        let allows =
            |a: &Matrix<f64>, size, power| check(&a.clone().with_block_size(size).unwrap(), "amg", power).is_ok();
        assert!(allows(&sparse, 64, 20));
        assert!(!allows(&sparse, 64, 19));
        assert!(allows(&sparse, 32, 1));
        let triplets = (0..64 * 64).map(|at| (at / 64, at % 64, 1.0));
        assert!(allows(&Matrix::from_triplets(&alone(1), (64, 64), triplets).unwrap(), 64, 1));
    }
}
