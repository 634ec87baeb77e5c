//! Any pattern: slices of eight rows, which advance together, one in each SIMD lane.
//!
//! An entry takes 2 bytes of index where a slice's columns span less than 65,536, and half a byte
//! where neighbouring rows have neighbouring columns.

use super::Format;
use super::output::Output;
use super::panel::Panel;
use super::slice_columns::SliceKernel;
use super::slice_pattern::{Indexing, LANES, LARGEST_WINDOW, Slice, SlicePattern, Window};
use super::source::{Source, stored};
use crate::backend::cpu::cuts::{split, take_front};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch_ahead, vectorised};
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
                        let steps = take_front(&mut steps, slice.steps as usize);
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
        Streams {
            steps: &self.steps[self.pattern.step_cuts[task]..],
            words: &self.pattern.words[self.pattern.word_cuts[task]..],
        }
    }
}

/// The values and the columns from some slice on.
#[derive(Clone, Copy)]
pub(super) struct Streams<'a, T> {
    steps: &'a [[T; LANES]],
    pub words: &'a [u32],
}

impl<'a, T> Streams<'a, T> {
    #[inline(always)]
    pub fn take(&mut self, slice: &Slice) -> (&'a [[T; LANES]], &'a [u32]) {
        let (steps, words);
        (steps, self.steps) = self.steps.split_at(slice.steps as usize);
        (words, self.words) = self.words.split_at(slice.words());
        (steps, words)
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
        let mut kernel = SliceKernel::new(self.pattern.width * panel.columns * size_of::<T>());
        for (rows, slices) in self.pattern.windows(task) {
            if rows.start >= first_row {
                // SAFETY: the pattern checked every column against the width, and the rows are the task's.
                unsafe { kernel.multiply(rows, slices, streams, panel) };
            }
            slices.iter().for_each(|slice| _ = streams.take(slice));
        }
    }

    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>> {
        fill(source, self.pattern.clone())
    }
}
