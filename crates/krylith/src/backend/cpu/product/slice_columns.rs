//! The product of the sliced format with several columns.
//!
//! Each entry then reads a cache line of x or more, which a large irregular matrix seldom finds in cache. So while
//! a slice is summed, the next one's lines are asked for at the same pace. All at once they would stall the core.

use super::long_rows::LONGEST_SHORT_ROW;
use super::panel::{Panel, Terms};
use super::slice_pattern::{Indexing, LANES, Slice};
use super::slices::Streams;
use crate::backend::cpu::simd::prefetch_ahead;
use crate::backend::cpu::strips::{for_strips, unrolled};
use crate::base::scalar::Scalar;
use std::ops::Range;

/// The rows of a slice whose strips of sums fit in registers together.
const HALF: usize = LANES / 2;
/// An x of up to this size stays in a core's own caches.
const CACHED_BYTES: usize = 512 << 10;

/// The columns of each of a slice's steps.
type Columns = [[u32; LANES]; LONGEST_SHORT_ROW];

/// Writes out the columns of each of a slice's steps, from the words that begin with its own.
#[inline(always)]
fn decode(slice: &Slice, words: &[u32], room: &mut Columns) {
    let columns = &mut room[..slice.steps as usize];
    prefetch_ahead(&words[..slice.words()], 1024);
    match slice.indexing {
        Indexing::Near => {
            for (columns, offsets) in
                columns.iter_mut().zip(bytemuck::cast_slice::<u32, u16>(words).as_chunks::<LANES>().0)
            {
                (0..LANES).for_each(|lane| columns[lane] = slice.base + u32::from(offsets[lane]));
            }
        }
        Indexing::Far => {
            for (columns, offsets) in columns.iter_mut().zip(words.as_chunks::<LANES>().0) {
                (0..LANES).for_each(|lane| columns[lane] = slice.base + offsets[lane]);
            }
        }
        Indexing::Run => {
            for (columns, first) in columns.iter_mut().zip(words) {
                (0..LANES).for_each(|lane| columns[lane] = first + lane as u32);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct HalfSlice<'a, T, const W: usize, const BYTES: usize> {
    steps: &'a [[T; LANES]],
    columns: &'a Columns,
    /// 0 or 1.
    half: usize,
    /// Those of the next slice, if its rows of x are to be asked for.
    next_columns: Option<&'a Columns>,
    strip: Panel<'a, T, BYTES>,
}

impl<T: Scalar, const W: usize, const BYTES: usize> Terms<T> for HalfSlice<'_, T, W, BYTES> {
    const PADDED: bool = true;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        let first = self.half % 2 * HALF;
        for (step, (values, columns)) in self.steps.iter().zip(self.columns).enumerate() {
            prefetch_ahead(values, 2048);
            if let Some(next_columns) = self.next_columns {
                for &column in &next_columns[step][first..first + HALF] {
                    self.strip.prefetch_x::<W>(column as usize);
                }
            }
            unrolled::<HALF>(
                #[inline(always)]
                |row| term(row, columns[first + row] as usize, values[first + row]),
            );
        }
    }
}

pub(super) struct SliceKernel {
    /// For one slice and the next.
    decoded: [Columns; 2],
    x_is_cached: bool,
}

impl SliceKernel {
    pub fn new(x_bytes: usize) -> Self {
        SliceKernel { decoded: [[[0; LANES]; LONGEST_SHORT_ROW]; 2], x_is_cached: x_bytes <= CACHED_BYTES }
    }

    /// Finishes a window's rows, whose slices are the next in `streams`.
    ///
    /// # Safety
    /// The vectors have the rows and the slices' columns, and nothing else uses these rows of y.
    pub unsafe fn multiply<T: Scalar>(
        &mut self,
        rows: Range<usize>,
        slices: &[Slice],
        streams: Streams<T>,
        panel: Panel<T>,
    ) {
        for_strips!(T, panel.columns, |column, W, lanes| {
            // SAFETY: the caller's promises.
            unsafe { self.multiply_strip::<T, W, _>(rows.clone(), slices, streams, panel.strip(column, lanes)) }
        });
    }

    #[inline(always)]
    unsafe fn multiply_strip<T: Scalar, const W: usize, const BYTES: usize>(
        &mut self,
        rows: Range<usize>,
        slices: &[Slice],
        mut streams: Streams<T>,
        strip: Panel<T, BYTES>,
    ) {
        let [mut columns, mut next_columns] = self.decoded.each_mut();
        decode(&slices[0], streams.words, next_columns);
        for (number, slice) in slices.iter().enumerate() {
            let steps = streams.take(slice).0;
            std::mem::swap(&mut columns, &mut next_columns);
            let next = slices.get(number + 1);
            if let Some(next) = next {
                decode(next, streams.words, next_columns);
                next.rows.iter().for_each(|&row| strip.prefetch_finish::<W>(rows.start + row as usize));
            }
            let prefetches = !self.x_is_cached && next.is_some_and(|next| next.indexing != Indexing::Run);
            let next_columns = prefetches.then_some(&*next_columns);
            for (half, own) in slice.rows.as_chunks::<HALF>().0.iter().enumerate() {
                let terms = HalfSlice::<T, W, BYTES> { steps, columns, half, next_columns, strip };
                // SAFETY: the caller's promises.
                let sums = unsafe { strip.sums::<HALF, W, _>(terms) };
                unrolled::<HALF>(
                    #[inline(always)]
                    |lane| {
                        let row = rows.start + own[lane] as usize;
                        if row < rows.end {
                            // SAFETY: the caller's promises. A skipped row has no terms, so it needs no care.
                            unsafe { strip.finish(row, sums[lane]) };
                        }
                    },
                );
            }
        }
    }
}
