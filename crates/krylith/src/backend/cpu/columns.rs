//! Transposes between single columns and several side by side, and what treats each column on its own.

use super::shared::Shared;
use super::strips::{for_strips, load, store};
use super::team::Team;
use crate::backend::columns::GROUP;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::ops::Range;
use std::sync::Mutex;

/// Rows that are transposed together. Single columns tend to fall in the same sets of the cache, so each
/// must be done with its lines before the next is touched.
const TILE: usize = 16;

/// The rows of a task.
pub(super) fn rows_per_task(columns: usize) -> usize {
    (1usize << 14).div_ceil(columns).next_multiple_of(TILE)
}

/// Runs `task` on runs of the rows `0..rows`.
fn for_rows(team: &Team, rows: usize, columns: usize, task: impl Fn(Range<usize>) + Sync) {
    let piece = rows_per_task(columns);
    team.for_each(rows.div_ceil(piece), |number| task(number * piece..rows.min((number + 1) * piece)));
}

/// Copies each source, or zeros for none, to the columns of `out` from `first` on.
pub(crate) fn pack<T: Scalar>(team: &Team, sources: &[Option<&[T]>], first: usize, columns: usize, out: &mut [T]) {
    assert!(first + sources.len() <= columns);
    team.for_pieces(out, rows_per_task(columns) * columns, |items, out| {
        let rows = items.start / columns..items.end / columns;
        for_strips!(T, sources.len(), |column, W| {
            let sources = &sources[column..column + W];
            let mut tile = [[T::ZERO; TILE]; W];
            for (start, out) in rows.clone().step_by(TILE).zip(out.chunks_mut(TILE * columns)) {
                let len = TILE.min(rows.end - start);
                for (line, source) in tile.iter_mut().zip(sources) {
                    match source {
                        Some(source) if len == TILE => line.copy_from_slice(&source[start..start + TILE]),
                        Some(source) => line[..len].copy_from_slice(&source[start..start + len]),
                        None => {}
                    }
                }
                for row in 0..len {
                    let out = &mut out[row * columns + first + column..][..W];
                    (0..W).for_each(|i| out[i] = tile[i][row]);
                }
            }
        });
    });
}

/// Copies the columns of `from` from `first` on to the targets, of which there are at most [`GROUP`].
pub(crate) fn unpack<T: Scalar>(team: &Team, from: &[T], first: usize, columns: usize, targets: &mut [&mut [T]]) {
    let rows = from.len() / columns;
    let count = targets.len();
    assert!(first + count <= columns && targets.iter().all(|target| target.len() >= rows));
    let mut targets = targets.iter_mut();
    let targets: [_; GROUP] = std::array::from_fn(|_| Shared::new(targets.next().map_or(&mut [][..], |target| target)));
    for_rows(team, rows, columns, |rows| {
        for_strips!(T, count, |column, W| {
            let targets = &targets[column..column + W];
            for start in rows.clone().step_by(TILE) {
                let len = TILE.min(rows.end - start);
                let from = &from[start * columns..(start + len) * columns];
                for (i, target) in targets.iter().enumerate() {
                    // SAFETY: the rows are the task's own, and the column was checked above.
                    unsafe {
                        let entry = |row: usize| *from.get_unchecked(row * columns + first + column + i);
                        match len {
                            TILE => store::<T, TILE>(target.at(start), std::array::from_fn(entry)),
                            _ => (0..len).for_each(|row| *target.at(start + row) = entry(row)),
                        }
                    }
                }
            }
        });
    });
}

/// The largest modulus in each of the columns, or NaN.
pub(crate) fn peaks<T: Scalar>(team: &Team, from: &[T], peaks: &mut [f64]) {
    let columns = peaks.len();
    // The bits of moduli have their order, and those of a NaN lie above all.
    let peaks: &mut [u64] = bytemuck::cast_slice_mut(peaks);
    peaks.fill(0);
    let peaks = Mutex::new(peaks);
    for_rows(team, from.len() / columns, columns, |rows| {
        for_strips!(T, columns, |column, W| {
            let mut own = [0; W];
            for row in rows.clone() {
                let strip = &from[row * columns + column..][..W];
                (0..W).for_each(|i| own[i] = strip[i].modulus().to_bits().max(own[i]));
            }
            lock(&peaks)[column..].iter_mut().zip(own).for_each(|(peak, own)| *peak = own.max(*peak));
        });
    });
}

/// Fills `out` from `from`, each column times its factor.
pub(crate) fn convert<T: Scalar, U: Scalar>(team: &Team, from: &[T], factors: &[f64], out: &mut [U]) {
    let columns = factors.len();
    team.for_pieces(out, rows_per_task(columns) * columns, |items, out| {
        let from = &from[items];
        for_strips!(T, columns, |column, W| {
            let factors: [f64; W] = std::array::from_fn(|i| factors[column + i]);
            for (out, from) in out.chunks_exact_mut(columns).zip(from.chunks_exact(columns)) {
                // SAFETY: the strip lies within a row.
                let strip: [T; W] = unsafe { load(from.as_ptr().add(column)) };
                let out = &mut out[column..][..W];
                (0..W).for_each(|i| out[i] = U::from_parts(strip[i].real() * factors[i], strip[i].imag() * factors[i]));
            }
        });
    });
}
