//! Finds the few dense rows and columns that a normalisation, a multiplier or a well adds to a sparse matrix.

use crate::backend::rows::RowSummary;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

const MOST_LINES: usize = 64;
/// A dense line has entries in one of so many places, and so many times as many as the others.
const SHARE: usize = 16;
const TIMES_THE_MEAN: usize = 20;
const SAMPLES: usize = 256;

/// Their global numbers, rising; none if there are too many for a border. Collective.
pub(crate) fn dense_lines<T: Scalar>(a: &Matrix<T>) -> Result<Vec<usize>> {
    let ranks = a.context().communicator();
    let size = a.shape().0;
    let least = (size / SHARE).max(TIMES_THE_MEAN * a.entry_count() / size.max(1));
    if least >= size {
        return Ok(Vec::new());
    }
    let lengths = a.summarise(RowSummary::Length)?;
    let has_long_rows = lengths.norm_inf()? > least as f64;
    let lengths = if has_long_rows { ranks.agree(lengths.as_slice())? } else { &[] };
    let long_rows = || (0..lengths.len()).filter(|&row| lengths[row].real() > least as f64);
    let samples = || a.layout().sample(6, SAMPLES, 1);
    let local = ranks.agree(a.entries().excerpt(long_rows().chain(samples())))?;
    let owned = a.layout().owned();
    let nonzeros =
        |row: usize| local.pairs(row).filter(|entry| entry.1 != T::ZERO).map(|entry| a.global_column(entry.0));
    let rows = long_rows().filter(|&row| nonzeros(row).count() > least).map(|row| owned.start + row);
    let mut lines = ranks.gather(rows.collect(), 0)?;

    let samples = samples().filter(|&row| local.columns_of(row).len() <= least);
    let mut columns = ranks.gather(samples.flat_map(nonzeros).collect(), 0)?;
    columns.sort_unstable();
    lines.extend(columns.chunk_by(usize::eq).filter(|run| run.len() * size > least * SAMPLES).map(|run| run[0]));
    lines.sort_unstable();
    lines.dedup();
    ranks.broadcast(if lines.len() > MOST_LINES { Vec::new() } else { lines }, 0)
}
