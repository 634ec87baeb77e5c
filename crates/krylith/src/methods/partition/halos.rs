//! Tells from the halos alone, and so without reading any entry, whether another partition could gain much.

use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

/// A smaller matrix is factored, or bound by latency in any order.
const LEAST_ENTRIES: usize = 100_000;
const LEAST_ROWS_PER_RANK: usize = 200;
/// The band of a well-ordered mesh reaches at most so many of its cross-sections, and one in so many of its rows.
const BAND: f64 = 4.0;
const BANDS: usize = 6;
/// A halo is large if it is so many times that of a box.
const EXCESS: f64 = 2.0;

/// Whether most rows are on ranks whose ghosts neither lie in a band nor are as few as a mesh's partition would leave.
/// Both are judged as for a mesh in three dimensions, which has the largest. Collective.
pub(crate) fn has_large_halos<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
    let ranks = a.context().communicator();
    let size = a.shape().0;
    if ranks.size() == 1 || a.entry_count() < LEAST_ENTRIES || size < LEAST_ROWS_PER_RANK * ranks.size() {
        return Ok(false);
    }
    // Longer rows than the seven-point stencil's reach through more layers.
    let layers = (a.entry_count() as f64 / size as f64 / 7.0).max(1.0).cbrt();
    let cross_section = |rows: usize| layers * (rows as f64).cbrt().powi(2);
    let owned = a.layout().owned();
    let width = ((BAND * cross_section(size)) as usize).min(size / BANDS);
    let band = owned.start.saturating_sub(width)..owned.end + width;
    let far = a.halo().ghosts.iter().filter(|ghost| !band.contains(ghost)).count();
    let faces = (ranks.size() - 1).min(6) as f64;
    let is_large = far as f64 > EXCESS * faces * cross_section(owned.len());
    // A dense row gives only its own rank a large halo.
    Ok(2 * ranks.total(if is_large { owned.len() } else { 0 })? > size)
}
