//! Notices a matrix that may be the stored half of a symmetric one.

use super::numbers::Encoded;
use super::objects::Object;
use crate::base::error::Result;

const LARGEST_BLOCK: usize = 64;

/// Whether a square matrix has entries above its diagonal blocks and none below, as SBAIJ is dumped.
/// Most matrices show the opposite within a few rows. Faults are left to the reading proper.
pub(super) fn is_upper(file: &Encoded, matrix: &Object) -> Result<bool> {
    let Some(mut left) = matrix.entries.filter(|_| matrix.rows == matrix.columns) else { return Ok(false) };
    let mut lengths = file.many(matrix.arrays);
    let mut columns = file.many(matrix.arrays + matrix.rows as u64 * file.index_bytes);
    // The block sizes that still fit, each with whether an entry lay above its blocks.
    let mut sizes: Vec<_> =
        (1..=LARGEST_BLOCK).filter(|&size| matrix.rows.is_multiple_of(size)).map(|size| (size, false)).collect();
    for row in 0..matrix.rows {
        let len = lengths.integer()? as usize;
        if len > left || sizes.is_empty() {
            return Ok(false);
        }
        left -= len;
        let mut first = row;
        let mut last = row;
        for _ in 0..len {
            let column = columns.integer()? as usize;
            first = first.min(column);
            last = last.max(column);
        }
        // A diagonal block is stored whole, or not at all.
        sizes.retain(|&(size, _)| first == row - row % size || (first == row && len.is_multiple_of(size)));
        sizes.iter_mut().for_each(|(size, above)| *above |= last / *size > row / *size);
    }
    Ok(sizes.iter().any(|&(_, above)| above))
}
