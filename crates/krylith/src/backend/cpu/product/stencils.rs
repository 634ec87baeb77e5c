//! Grids with constant or piecewise constant coefficients: runs of rows that share one stencil.
//!
//! A run stores its stencil once, so a product moves little more than the vectors.

use super::output::Output;
use super::panel::{Panel, Terms};
use super::source::{Source, sample};
use super::{Choice, Format, first_that_fits, task_count};
use crate::backend::cpu::simd::{prefetch_ahead, vectorised};
use crate::backend::cpu::strips::{for_strips, unrolled};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::ops::Range;

/// Rows whose sums are handed over together. No run spans two windows.
const WINDOW: usize = 1024;
/// Rows whose sums are held in registers.
const WIDE: usize = 32;
const NARROW: usize = 8;
/// The same for several columns.
const GROUP: usize = 4;
/// With shorter runs on average, another format is better.
const LEAST_RUN: usize = 4;

/// The time of a product, in bytes read, judged from a sample of rows.
pub(super) fn cost<T: Scalar>(source: &Source<T>) -> Option<usize> {
    // A run's first and last rows are summed alone or twice, and its end is a mispredicted branch.
    const BYTES_PER_TERM: usize = 32;
    const BYTES_PER_RUN: usize = 64;
    let rows = sample(source.rows().checked_sub(1)?, 256);
    let sampled = rows.len();
    let breaks = rows.filter(|&row| source.run(row..row + 2, true).len() == 1).count();
    let entries = source.csr.entries();
    let all_broken = entries * BYTES_PER_TERM + source.rows() * BYTES_PER_RUN;
    (breaks * LEAST_RUN < sampled).then(|| entries * size_of::<T>() / 8 + all_broken * breaks / sampled)
}

/// The column in a run's first row, and the value.
type Term<T> = (u32, T);

#[derive(Clone, Copy)]
struct Run {
    rows: u16,
    terms: u16,
}

/// A task's runs, and their terms one after another.
struct Runs<T> {
    runs: Vec<Run>,
    terms: Vec<Term<T>>,
}

impl<T: Scalar> Runs<T> {
    /// `None` as soon as the runs are clearly too short.
    #[inline(always)]
    fn new(source: &Source<T>, rows: Range<usize>) -> Option<Self> {
        let (mut runs, mut terms, mut first) = (Vec::new(), Vec::new(), rows.start);
        while first < rows.end {
            let done = first - rows.start;
            if runs.len() > WINDOW + rows.len() / LEAST_RUN {
                return None;
            }
            let (run, start) = (source.run(first..rows.end.min(first + WINDOW - done % WINDOW), true), terms.len());
            terms.extend(source.csr.pairs(first).filter(|term| (term.0 as usize) < source.width));
            runs.push(Run { rows: run.len() as u16, terms: (terms.len() - start) as u16 });
            first = run.end;
        }
        Some(Runs { runs, terms })
    }

    /// Each run's number of rows, and its terms.
    #[inline(always)]
    fn runs(&self) -> impl Iterator<Item = (usize, &[Term<T>])> {
        let mut terms = &self.terms[..];
        self.runs.iter().map(move |run| (run.rows as usize, terms.split_off(..run.terms as usize).expect("its terms")))
    }
}

struct Stencils<T> {
    tasks: Vec<Runs<T>>,
    cuts: Vec<usize>,
}

pub(super) fn build<T: Scalar>(source: &Source<T>) -> Option<Box<dyn Format<T>>> {
    let rows = source.rows();
    let tasks = task_count(source.team.threads(), 4, source.csr.entries() * size_of::<T>() / 2);
    let cuts: Vec<usize> = (0..=tasks).map(|task| rows.min((rows * task / tasks).next_multiple_of(WIDE))).collect();
    let runs = source.team.map(cuts.windows(2), |cut| {
        vectorised(
            #[inline(always)]
            || Runs::new(source, cut[0]..cut[1]),
        )
    });
    Some(Box::new(Stencils { tasks: runs.into_iter().collect::<Option<_>>()?, cuts }))
}

/// Sums `N` of a run's rows, from its row `first` on.
#[inline(always)]
fn strip<T: Scalar, const N: usize>(terms: &[Term<T>], first: usize, x: &[T], out: &mut [T]) {
    let mut sums = [T::ZERO; N];
    for &(column, value) in terms {
        let x = &x[column as usize + first..column as usize + first + N];
        for i in 0..N {
            sums[i] += value * x[i];
        }
    }
    out[first..first + N].copy_from_slice(&sums);
}

#[inline(always)]
fn sum_run<T: Scalar>(terms: &[Term<T>], x: &[T], sums: &mut [T]) {
    let len = sums.len();
    if len < NARROW {
        return (0..len).for_each(|row| strip::<T, 1>(terms, row, x, sums));
    }
    let mut first = 0;
    while first + WIDE <= len {
        if let Some(&(furthest, _)) = terms.last() {
            prefetch_ahead(&x[furthest as usize + first..][..WIDE], 2048);
        }
        strip::<T, WIDE>(terms, first, x, sums);
        first += WIDE;
    }
    while first < len {
        // The last strip overlaps the one before it.
        strip::<T, NARROW>(terms, first.min(len - NARROW), x, sums);
        first += NARROW;
    }
}

/// `R` of a run's rows, from its row `first` on.
#[derive(Clone, Copy)]
struct Rows<'a, T, const R: usize> {
    terms: &'a [Term<T>],
    first: usize,
}

impl<T: Scalar, const R: usize> Terms<T> for Rows<'_, T, R> {
    const PADDED: bool = false;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        for &(column, value) in self.terms {
            unrolled::<R>(
                #[inline(always)]
                |row| term(row, column as usize + self.first + row, value),
            );
        }
    }
}

impl<T: Scalar> Format<T> for Stencils<T> {
    fn cuts(&self) -> &[usize] {
        &self.cuts
    }

    fn bytes(&self) -> usize {
        self.tasks.iter().map(|task| size_of_val(&task.runs[..]) + size_of_val(&task.terms[..])).sum()
    }

    unsafe fn multiply(&self, task: usize, x: &[T], out: &mut Output<T>) {
        let (mut window, mut filled) = ([T::ZERO; WINDOW], 0);
        vectorised(
            #[inline(always)]
            || {
                for (rows, terms) in self.tasks[task].runs() {
                    sum_run(terms, x, &mut window[filled..filled + rows]);
                    filled += rows;
                    if filled == WINDOW.min(out.remaining().len()) {
                        // There is no padding to have caused a NaN.
                        out.put(&mut window[..std::mem::take(&mut filled)]);
                    }
                }
            },
        );
    }

    /// No sums are refused, so the first row is the task's.
    unsafe fn multiply_columns(&self, task: usize, first_row: usize, panel: Panel<T>) {
        let mut start = first_row;
        for (rows, terms) in self.tasks[task].runs() {
            for_strips!(T, panel.columns, |column, W, lanes| {
                let mut strip = panel.strip(column, lanes).starting_at(start);
                let grouped = rows - rows % GROUP;
                // SAFETY: all columns of a run's rows are below the width, and the caller vouches for the vectors.
                unsafe {
                    for first in (0..grouped).step_by(GROUP) {
                        strip.multiply::<GROUP, W>(start + first, Rows::<T, GROUP> { terms, first });
                    }
                    for first in grouped..rows {
                        strip.multiply::<1, W>(start + first, Rows::<T, 1> { terms, first });
                    }
                }
            });
            start += rows;
        }
    }

    /// The runs depend on the values, so the choice is made again.
    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>> {
        first_that_fits(&Choice::ranked(source, 1), source)
    }
}
