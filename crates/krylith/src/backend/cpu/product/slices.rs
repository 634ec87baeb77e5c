//! Any pattern: slices of eight rows, which advance together, one in each SIMD lane.
//!
//! An entry takes 2 bytes of index where a slice's columns span less than 65,536, and half a byte
//! where neighbouring rows have neighbouring columns.

use super::long_rows::LONGEST_SHORT_ROW;
use super::output::Output;
use super::panel::{Panel, Terms};
use super::slice_pattern::{Indexing, LANES, LARGEST_WINDOW, Slice, SlicePattern, Window};
use super::source::{Source, stored};
use super::{Format, split};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch_ahead, vectorised};
use crate::backend::cpu::strips::{for_strips, unrolled};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::Arc;

/// The bytes of a product.
pub(super) fn cost<T: Scalar>(source: &Source<T>) -> usize {
    source.csr.entries() * (size_of::<T>() + 2) + source.rows() * size_of::<Slice>() / LANES
}

struct Slices<T> {
    pattern: Arc<SlicePattern>,
    steps: Vec<[T; LANES]>,
}

pub(super) fn build<T: Scalar>(source: &Source<T>) -> Result<Box<dyn Format<T>>> {
    fill(source, Arc::new(SlicePattern::new(source)?))
}

fn fill<T: Scalar>(source: &Source<T>, pattern: Arc<SlicePattern>) -> Result<Box<dyn Format<T>>> {
    let mut steps: Vec<[T; LANES]> = memory::zeroed(pattern.step_cuts[pattern.step_cuts.len() - 1])?;
    source.team.map(split(&mut steps, pattern.step_cuts.iter().copied()).enumerate(), |(task, mut steps)| {
        vectorised(
            #[inline(always)]
            || {
                for (rows, slices) in pattern.windows(task) {
                    let window = Window::new(source.csr, source.skipped, rows);
                    for (number, slice) in slices.iter().enumerate() {
                        window.prefetch_next(source.csr.values(), number);
                        let steps = steps.split_off_mut(..slice.steps as usize).expect("the steps that were counted");
                        for lane in 0..LANES {
                            let values = &source.csr.values()[window.span(slice.rows[lane])];
                            steps.iter_mut().zip(values).for_each(|(step, &value)| step[lane] = stored(value));
                        }
                    }
                }
            },
        )
    });
    Ok(Box::new(Slices { pattern, steps }))
}

#[inline(always)]
fn near_offset(words: &[u32], k: usize) -> usize {
    let half = (k % 2) ^ usize::from(cfg!(target_endian = "big"));
    (words[k / 2] >> (16 * half)) as u16 as usize
}

#[inline(always)]
fn sum_steps<T: Scalar, I>(steps: &[[T; LANES]], indices: &[I], x: impl Fn(&I, usize) -> T) -> [T; LANES] {
    let mut sums = [T::ZERO; LANES];
    for (values, indices) in steps.iter().zip(indices) {
        prefetch_ahead(values, 2048);
        prefetch_ahead(indices, 512);
        for lane in 0..LANES {
            sums[lane] += values[lane] * x(indices, lane);
        }
    }
    sums
}

impl<T: Scalar> Slices<T> {
    /// A task's steps and words.
    #[inline(always)]
    fn streams(&self, task: usize) -> Streams<'_, T> {
        Streams(&self.steps[self.pattern.step_cuts[task]..], &self.pattern.words[self.pattern.word_cuts[task]..])
    }
}

#[derive(Clone, Copy)]
struct Streams<'a, T>(&'a [[T; LANES]], &'a [u32]);

impl<'a, T> Streams<'a, T> {
    #[inline(always)]
    fn take(&mut self, slice: &Slice) -> (&'a [[T; LANES]], &'a [u32]) {
        let (steps, words);
        (steps, self.0) = self.0.split_at(slice.steps as usize);
        (words, self.1) = self.1.split_at(slice.words());
        (steps, words)
    }
}

/// Writes out the columns of each of a slice's steps.
#[inline(always)]
fn decode(slice: &Slice, words: &[u32], columns: &mut [[u32; LANES]]) {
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

/// The rows of a slice whose strips of sums fit in registers together.
const HALF: usize = LANES / 2;

#[derive(Clone, Copy)]
struct HalfSlice<'a, T> {
    steps: &'a [[T; LANES]],
    columns: &'a [[u32; LANES]],
    /// 0 or 1.
    half: usize,
}

impl<T: Scalar> Terms<T> for HalfSlice<'_, T> {
    const PADDED: bool = true;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        let first = self.half % 2 * HALF;
        for (values, columns) in self.steps.iter().zip(self.columns) {
            prefetch_ahead(values, 2048);
            unrolled::<HALF>(
                #[inline(always)]
                |row| term(row, columns[first + row] as usize, values[first + row]),
            );
        }
    }
}

impl<T: Scalar> Format<T> for Slices<T> {
    fn cuts(&self) -> &[usize] {
        &self.pattern.cuts
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.steps[..]) + size_of_val(&self.pattern.words[..]) + size_of_val(&self.pattern.slices[..])
    }

    unsafe fn multiply(&self, task: usize, x: &[T], out: &mut Output<T>) {
        let (mut streams, mut window) = (self.streams(task), [T::ZERO; LARGEST_WINDOW]);
        // SAFETY: the pattern checked every column against the width, which the caller's x covers.
        let at = |base: u32, offset: usize| unsafe { *x.as_ptr().add(base as usize).add(offset) };
        vectorised(
            #[inline(always)]
            || {
                for (rows, slices) in self.pattern.windows(task) {
                    for slice in slices {
                        let ((steps, words), base) = (streams.take(slice), slice.base);
                        let sums = match slice.indexing {
                            // Two offsets come in one load, as loads are what limits this loop.
                            Indexing::Near => sum_steps(steps, words.as_chunks::<{ LANES / 2 }>().0, |words, lane| {
                                at(base, near_offset(words, lane))
                            }),
                            Indexing::Run => sum_steps(steps, words, |&first, lane| at(first, lane)),
                            Indexing::Far => sum_steps(steps, words.as_chunks::<LANES>().0, |offsets, lane| {
                                at(base, offsets[lane] as usize)
                            }),
                        };
                        for lane in 0..LANES {
                            window[slice.rows[lane] as usize % LARGEST_WINDOW] = sums[lane];
                        }
                    }
                    if !out.offer(&mut window[..rows.len()]) {
                        return;
                    }
                }
            },
        );
    }

    unsafe fn multiply_columns(&self, task: usize, first_row: usize, panel: Panel<T>) {
        let mut streams = self.streams(task);
        let mut columns = [[0; LANES]; LONGEST_SHORT_ROW];
        for (rows, slices) in self.pattern.windows(task) {
            let window = streams;
            slices.iter().for_each(|slice| _ = streams.take(slice));
            if rows.start < first_row {
                continue;
            }
            for_strips!(T, panel.columns, |column, W| {
                let strip = panel.strip(column);
                let mut streams = window;
                for slice in slices {
                    let (steps, words) = streams.take(slice);
                    decode(slice, words, &mut columns);
                    for (half, own) in slice.rows.as_chunks::<HALF>().0.iter().enumerate() {
                        own.iter().for_each(|&row| strip.prefetch_finish::<W>(rows.start + row as usize));
                        // SAFETY: the pattern checked every column against the width.
                        let sums = unsafe { strip.sums::<HALF, W, _>(HalfSlice { steps, columns: &columns, half }) };
                        unrolled::<HALF>(
                            #[inline(always)]
                            |lane| {
                                let row = rows.start + own[lane] as usize;
                                if row < rows.end {
                                    // SAFETY: the row is the task's. A skipped one has no terms.
                                    unsafe { strip.finish(row, sums[lane]) };
                                }
                            },
                        );
                    }
                }
            });
        }
    }

    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>> {
        fill(source, self.pattern.clone())
    }
}
