//! Transposes between single columns and several side by side, and what treats each column on its own.

use super::lanes::{BASELINE, Lanes};
use super::simd::{prefetch, widest};
use super::strips::{load, store, unrolled};
use super::team::{Team, pieces};
use crate::backend::columns::GROUP;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::ops::Range;
use std::sync::Mutex;

/// Rows that stay in the first cache while they are transposed, four columns at a time. More at once would
/// not do, since single columns tend to fall in the same sets of the cache.
const TILE: usize = 64;
/// Items of whole rows that are treated together, so that a loop is long however few the columns are.
const RUN: usize = 256;

/// The rows of a task.
pub(super) fn rows_per_task(columns: usize) -> usize {
    (1usize << 14).div_ceil(columns).next_multiple_of(TILE)
}

/// Runs `task` on runs of the rows `0..rows`.
fn for_rows(team: &Team, rows: usize, columns: usize, task: impl Fn(Range<usize>) + Sync) {
    let piece = rows_per_task(columns);
    team.for_each(rows.div_ceil(piece), |number| task(number * piece..rows.min((number + 1) * piece)));
}

/// Copies between single columns and the columns of an array that has them side by side.
#[derive(Clone, Copy)]
struct Transpose<T> {
    /// The first column that takes part.
    array: *mut T,
    columns: usize,
    /// Null stands for a column of zeros, which is only read.
    singles: [*mut T; GROUP],
    count: usize,
}

// SAFETY: only unsafe code follows the pointers, and its callers rule out races.
unsafe impl<T: Send + Sync> Sync for Transpose<T> {}

/// Its methods need valid rows, which nothing else writes. They write the array if `PACK`, and else the singles.
impl<T: Scalar> Transpose<T> {
    unsafe fn all<const PACK: bool>(&self, team: &Team, rows: usize) {
        // SAFETY: the caller's promises, and each task has rows of its own.
        for_rows(team, rows, self.columns, |rows| unsafe {
            match Lanes::<32>::detect() {
                Some(lanes) => self.rows::<PACK, 32>(lanes, rows),
                None => self.rows::<PACK, 16>(BASELINE, rows),
            }
        });
    }

    unsafe fn rows<const PACK: bool, const BYTES: usize>(self, lanes: Lanes<BYTES>, rows: Range<usize>) {
        let zeros = [T::ZERO; TILE];
        lanes.run(
            #[inline(always)]
            move || {
                for start in rows.clone().step_by(TILE) {
                    let len = TILE.min(rows.end - start);
                    let single = |column: usize| match self.singles[column] {
                        absent if absent.is_null() => zeros.as_ptr().cast_mut(),
                        single => single.wrapping_add(start),
                    };
                    let corner = |column: usize| self.array.wrapping_add(start * self.columns + column);
                    let grouped = if len.is_multiple_of(4) { self.count / 4 * 4 } else { 0 };
                    // SAFETY: the caller's promises.
                    unsafe {
                        for first in (0..grouped).step_by(4) {
                            let singles = [single(first), single(first + 1), single(first + 2), single(first + 3)];
                            self.four::<PACK, BYTES>(lanes, corner(first), singles, len);
                        }
                        for column in grouped..self.count {
                            self.one::<PACK>(corner(column), single(column), len);
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn four<const PACK: bool, const BYTES: usize>(
        &self,
        lanes: Lanes<BYTES>,
        corner: *mut T,
        singles: [*mut T; 4],
        len: usize,
    ) {
        for row in (0..len).step_by(4) {
            let in_array = |k: usize| corner.wrapping_add((row + k) * self.columns);
            let in_single = |k: usize| singles[k].wrapping_add(row);
            let mut square = [[T::ZERO; 4]; 4];
            // SAFETY: the caller's promises.
            unsafe {
                unrolled::<4>(
                    #[inline(always)]
                    |k| {
                        prefetch(in_single(k).wrapping_add(TILE));
                        prefetch(in_array(k + TILE));
                        square[k] = load(if PACK { in_single(k) } else { in_array(k) });
                    },
                );
                let square = lanes.transposed(square);
                unrolled::<4>(
                    #[inline(always)]
                    |k| store(if PACK { in_array(k) } else { in_single(k) }, square[k]),
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn one<const PACK: bool>(&self, corner: *mut T, single: *mut T, len: usize) {
        for row in 0..len {
            // SAFETY: the caller's promises.
            unsafe {
                let item = corner.add(row * self.columns);
                if PACK { *item = *single.add(row) } else { *single.add(row) = *item }
            }
        }
    }
}

/// Copies each source, or zeros for none, to the columns of `out` from `first` on. There are at most [`GROUP`].
pub(crate) fn pack<T: Scalar>(team: &Team, sources: &[Option<&[T]>], first: usize, columns: usize, out: &mut [T]) {
    let rows = out.len() / columns;
    assert!(first + sources.len() <= columns);
    let mut singles = [std::ptr::null_mut(); GROUP];
    for (column, source) in sources.iter().enumerate() {
        singles[column] = source.map_or(std::ptr::null(), |source| source[..rows].as_ptr()).cast_mut();
    }
    let transpose = Transpose { array: out.as_mut_ptr().wrapping_add(first), columns, singles, count: sources.len() };
    // SAFETY: the lengths were just checked, and only `out` is written.
    unsafe { transpose.all::<true>(team, rows) }
}

/// Copies the columns of `from` from `first` on to the targets, of which there are at most [`GROUP`].
pub(crate) fn unpack<T: Scalar>(team: &Team, from: &[T], first: usize, columns: usize, targets: &mut [&mut [T]]) {
    let rows = from.len() / columns;
    assert!(first + targets.len() <= columns);
    let mut singles = [std::ptr::null_mut(); GROUP];
    for (column, target) in targets.iter_mut().enumerate() {
        singles[column] = target[..rows].as_mut_ptr();
    }
    let array = from.as_ptr().wrapping_add(first).cast_mut();
    // SAFETY: the lengths were just checked, and only the targets are written.
    unsafe { Transpose { array, columns, singles, count: targets.len() }.all::<false>(team, rows) }
}

/// The items in a whole number of rows, as near [`RUN`] as can be.
fn period(columns: usize, len: usize) -> usize {
    (RUN.min(len) / columns).max(1) * columns
}

/// The largest modulus in each of the columns, or NaN.
pub(crate) fn peaks<T: Scalar>(team: &Team, from: &[T], peaks: &mut [f64]) {
    let columns = peaks.len();
    let period = period(columns, from.len());
    // The bits of moduli have their order, and those of a NaN lie above all.
    let peaks: &mut [i64] = bytemuck::cast_slice_mut(peaks);
    peaks.fill(0);
    let peaks = Mutex::new(peaks);
    for_rows(team, from.len() / columns, columns, |rows| {
        for run in pieces(period, RUN) {
            let own = &mut [0; RUN][..run.len()];
            widest(
                #[inline(always)]
                || {
                    for items in from[rows.start * columns..rows.end * columns].chunks(period) {
                        for (peak, item) in own.iter_mut().zip(&items[run.start..]) {
                            *peak = (item.modulus().to_bits() as i64).max(*peak);
                        }
                    }
                },
            );
            let peaks = &mut lock(&peaks)[run.start..];
            for row in own.chunks(columns) {
                peaks.iter_mut().zip(row).for_each(|(peak, &own)| *peak = own.max(*peak));
            }
        }
    });
}

/// Fills `out` from `from`, each column times its factor.
pub(crate) fn convert<T: Scalar, U: Scalar>(team: &Team, from: &[T], factors: &[f64], out: &mut [U]) {
    let columns = factors.len();
    let mut repeated = [0.0; RUN];
    let factors = match repeated.get_mut(..period(columns, out.len())) {
        Some(repeated) => {
            repeated.chunks_exact_mut(columns).for_each(|row| row.copy_from_slice(factors));
            repeated
        }
        None => factors,
    };
    team.for_pieces(out, rows_per_task(columns) * columns, |items, out| {
        widest(
            #[inline(always)]
            || {
                for (out, from) in out.chunks_mut(factors.len()).zip(from[items].chunks(factors.len())) {
                    for ((out, item), factor) in out.iter_mut().zip(from).zip(factors) {
                        *out = U::from_parts(item.real() * factor, item.imag() * factor);
                    }
                }
            },
        )
    });
}
