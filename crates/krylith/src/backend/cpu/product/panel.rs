//! The product with several columns, on any format.
//!
//! A format names the terms of a few rows at a time. Each term is one value times a strip of a row of x, so the
//! SIMD lanes hold columns, and the rows hide the latency of each other's additions.

use super::source::is_padding;
use crate::backend::cpu::lanes::{BASELINE, Lanes, has_nan};
use crate::backend::cpu::strips::{load, prefetch_items, store, unrolled};
use crate::backend::product::Finish;
use crate::base::scalar::Scalar;
use std::marker::PhantomData;

/// The terms of rows that are summed together.
pub(super) trait Terms<T>: Copy {
    /// Whether some may be padding.
    const PADDED: bool;

    /// Gives each term's row among these, its column and its value. A row's terms come in order.
    fn for_each(self, term: impl FnMut(usize, usize, T));
}

/// The vectors of a product, from some column on.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, T, const BYTES: usize = 16> {
    lanes: Lanes<BYTES>,
    pub columns: usize,
    x: *const T,
    finish: Finish<*const T>,
    y: *mut T,
    /// The rows that count as empty, rising.
    skipped: &'a [u32],
    vectors: PhantomData<&'a mut [T]>,
}

// SAFETY: the vectors are reached only by unsafe code, whose callers rule out races.
unsafe impl<T: Send + Sync> Sync for Panel<'_, T> {}

impl<'a, T: Scalar> Panel<'a, T> {
    /// `y` must stay valid, and the lengths are the business of whoever sums or finishes a row.
    pub fn new(columns: usize, x: &'a [T], finish: Finish<&'a [T]>, y: *mut T, skipped: &'a [u32]) -> Self {
        Panel {
            lanes: BASELINE,
            columns,
            x: x.as_ptr(),
            finish: finish.map(<[T]>::as_ptr),
            y,
            skipped,
            vectors: PhantomData,
        }
    }

    /// For the strip that starts at `column`.
    #[inline(always)]
    pub fn strip<const BYTES: usize>(self, column: usize, lanes: Lanes<BYTES>) -> Panel<'a, T, BYTES> {
        let finish = match self.finish {
            Finish::Residual { b } => Finish::Residual { b: b.wrapping_add(column) },
            Finish::Relax { b, weights } => Finish::Relax { b: b.wrapping_add(column), weights },
            other => other,
        };
        let Panel { columns, x, y, skipped, vectors, .. } = self;
        Panel { lanes, columns, x: x.wrapping_add(column), finish, y: y.wrapping_add(column), skipped, vectors }
    }
}

impl<T: Scalar, const BYTES: usize> Panel<'_, T, BYTES> {
    /// For [`multiply`](Self::multiply) on the rows from `first` on.
    #[inline(always)]
    pub fn starting_at(self, first: usize) -> Self {
        Panel { skipped: &self.skipped[self.skipped.partition_point(|&row| (row as usize) < first)..], ..self }
    }

    #[inline(always)]
    pub fn prefetch_x<const W: usize>(&self, row: usize) {
        prefetch_items(self.x.wrapping_add(row * self.columns), W);
    }

    /// Asks for what finishing a row reads and writes.
    #[inline(always)]
    pub fn prefetch_finish<const W: usize>(&self, row: usize) {
        prefetch_items(self.y.wrapping_add(row * self.columns), W);
        if let Finish::Residual { b } | Finish::Relax { b, .. } = self.finish {
            prefetch_items(b.wrapping_add(row * self.columns), W);
        }
    }

    /// The sums of `R` rows.
    ///
    /// # Safety
    /// x has `W` more columns, and a row for the column of each term.
    #[inline(always)]
    pub unsafe fn sums<const R: usize, const W: usize, G: Terms<T>>(&self, terms: G) -> [[T; W]; R] {
        let lanes = self.lanes;
        // SAFETY: the caller's promise.
        let sums: [[T; W]; R] = unsafe {
            // Half a register would be widened and narrowed again for each term.
            if const { W == 2 && size_of::<T>() == 4 } {
                self.add_up::<R, W, 4>(terms)
            } else {
                self.add_up::<R, W, W>(terms)
            }
        };
        if const { G::PADDED } {
            let mut total = sums[0];
            unrolled::<R>(
                #[inline(always)]
                |row| {
                    if row > 0 {
                        total = lanes.add(total, sums[row])
                    }
                },
            );
            if lanes.has_nan(total) {
                let mut repaired = sums;
                // SAFETY: the caller's promise.
                unsafe { leave_out_padding::<T, R, G>(terms, self.x, self.columns, repaired.as_flattened_mut()) };
                return repaired;
            }
        }
        sums
    }

    /// The same with any padding, summed in `LANES` lanes, of which any past `W` only fill a register.
    #[inline(always)]
    unsafe fn add_up<const R: usize, const W: usize, const LANES: usize>(&self, terms: impl Terms<T>) -> [[T; W]; R] {
        let lanes = self.lanes;
        let mut sums = [[T::ZERO; LANES]; R];
        terms.for_each(
            #[inline(always)]
            |row, column, value| {
                // SAFETY: the caller's promise.
                let strip: [T; W] = unsafe { load(self.x.add(column * self.columns)) };
                sums[row] = lanes.add(sums[row], lanes.scale(value, lanes.resized(strip)));
            },
        );
        let mut strips = [[T::ZERO; W]; R];
        unrolled::<R>(
            #[inline(always)]
            |row| strips[row] = lanes.resized(sums[row]),
        );
        strips
    }

    /// # Safety
    /// The vectors have this row and `W` more columns, and nothing else uses that part of y.
    #[inline(always)]
    pub unsafe fn finish<const W: usize>(&self, row: usize, sums: [T; W]) {
        let lanes = self.lanes;
        let at = row * self.columns;
        // SAFETY: the caller's promise.
        unsafe {
            let y = self.y.add(at);
            match self.finish {
                Finish::Store => store(y, sums),
                Finish::Add => store(y, lanes.add(load(y), sums)),
                Finish::Residual { b } => store(y, lanes.subtract(load(b.add(at)), sums)),
                Finish::Relax { b, weights } => {
                    let residual = lanes.subtract(load(b.add(at)), sums);
                    store(y, lanes.add(load(self.x.add(at)), lanes.scale(*weights.add(row), residual)))
                }
            }
        }
    }

    /// Sums and finishes `R` rows, which are the next after those of the last call.
    ///
    /// # Safety
    /// As for [`sums`](Self::sums) and [`finish`](Self::finish).
    #[inline(always)]
    pub unsafe fn multiply<const R: usize, const W: usize>(&mut self, first: usize, terms: impl Terms<T>) {
        // SAFETY: the caller's promises.
        let mut sums = unsafe { self.sums::<R, W, _>(terms) };
        if self.skipped.first().is_some_and(|&row| (row as usize) < first + R) {
            let mut emptied = sums;
            self.skipped = empty_skipped(self.skipped, first, &mut emptied);
            sums = emptied;
        }
        unrolled::<R>(
            #[inline(always)]
            // SAFETY: the caller's promises.
            |row| unsafe { self.finish(first + row, sums[row]) },
        );
    }
}

/// Returns the skipped rows that come after these.
#[inline(never)]
fn empty_skipped<'a, T: Scalar, const W: usize>(skipped: &'a [u32], first: usize, sums: &mut [[T; W]]) -> &'a [u32] {
    let count = skipped.iter().take_while(|&&row| (row as usize) < first + sums.len()).count();
    skipped[..count].iter().for_each(|&row| sums[row as usize - first] = [T::ZERO; W]);
    &skipped[count..]
}

/// Sums each column that has a NaN again, since padding may have caused it.
///
/// # Safety
/// As for [`Panel::sums`].
#[cold]
#[inline(never)]
unsafe fn leave_out_padding<T: Scalar, const R: usize, G: Terms<T>>(
    terms: G,
    x: *const T,
    columns: usize,
    sums: &mut [T],
) {
    let width = sums.len() / R;
    for lane in 0..width {
        if has_nan(&std::array::from_fn::<T, R, _>(|row| sums[row * width + lane])) {
            let mut own = [T::ZERO; R];
            terms.for_each(|row, column, value| {
                if !is_padding(value) {
                    // SAFETY: the caller's promise.
                    own[row] += value * unsafe { *x.add(column * columns + lane) };
                }
            });
            (0..R).for_each(|row| sums[row * width + lane] = own[row]);
        }
    }
}
