//! The part of the sliced format that depends on the pattern alone.

use super::long_rows::LONGEST_SHORT_ROW;
use super::source::Source;
use super::{balanced_cuts, task_count};
use crate::backend::cpu::cuts::{split, take_front};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch_ahead, vectorised};
use crate::backend::cpu::team::pieces;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use bytemuck::Zeroable;
use std::ops::Range;

pub(super) const LANES: usize = 8;
pub(super) const LARGEST_WINDOW: usize = 1024;
const ENTRIES_PER_WINDOW: usize = 8192;

/// How a step's eight columns are stored.
#[derive(Clone, Copy, Debug, PartialEq, Zeroable)]
#[repr(u8)]
pub(super) enum Indexing {
    /// 16-bit offsets from the slice's base.
    Near = 0,
    /// 32-bit offsets from the base.
    Far,
    /// The first of eight columns in a run.
    Run,
}

/// Eight rows, stored step by step: every row's first entry, then every row's second.
#[derive(Clone, Copy, Zeroable)]
pub(super) struct Slice {
    /// Each lane's row in the window. A lane without a row has one past the matrix's end.
    pub rows: [u16; LANES],
    /// A column at or below all those of the slice. Padding reads it.
    pub base: u32,
    pub steps: u16,
    pub indexing: Indexing,
}

impl Slice {
    /// The 32-bit words that its columns take.
    #[inline(always)]
    pub fn words(&self) -> usize {
        let per_step = match self.indexing {
            Indexing::Near => LANES / 2,
            Indexing::Far => LANES,
            Indexing::Run => 1,
        };
        self.steps as usize * per_step
    }
}

/// Rows are sorted by length within windows, so that a slice's rows need little padding.
pub(super) struct SlicePattern {
    pub width: usize,
    pub window: usize,
    pub slices: Vec<Slice>,
    pub words: Vec<u32>,
    /// For each task and for the end: the first row, which starts a window or is the end, step and word.
    pub cuts: Vec<usize>,
    pub step_cuts: Vec<usize>,
    pub word_cuts: Vec<usize>,
}

/// A window's rows, of which the skipped ones and those past the end are empty.
pub(super) struct Window<'a> {
    pattern: &'a Pattern,
    rows: Range<usize>,
    lengths: [u16; LARGEST_WINDOW],
}

impl<'a> Window<'a> {
    pub fn new(pattern: &'a Pattern, skipped: &[u32], rows: Range<usize>) -> Self {
        let mut lengths = [0; LARGEST_WINDOW];
        let spans = pattern.starts()[rows.start..=rows.end].windows(2);
        lengths.iter_mut().zip(spans).for_each(|(length, span)| *length = (span[1] - span[0]) as u16);
        let skipped = &skipped[skipped.partition_point(|&row| (row as usize) < rows.start)..];
        for row in skipped.iter().map(|&row| row as usize).take_while(|&row| row < rows.end) {
            lengths[row - rows.start] = 0;
        }
        Window { pattern, rows, lengths }
    }

    #[inline(always)]
    pub fn span(&self, row: u16) -> Range<usize> {
        let start = self.pattern.starts()[self.rows.end.min(self.rows.start + row as usize)];
        start..start + self.lengths[row as usize] as usize
    }

    #[inline(always)]
    fn columns(&self, row: u16) -> &[u32] {
        &self.pattern.columns()[self.span(row)]
    }

    /// Slices visit a window's rows out of order, which the processor cannot foresee. So each slice
    /// asks for its share of the next window's `items`, of which there is one per entry.
    #[inline(always)]
    pub fn prefetch_next<I>(&self, items: &[I], slice: usize) {
        let start = |row: usize| self.pattern.starts()[self.pattern.rows().min(self.rows.end + row)];
        prefetch_ahead(&items[start(slice * LANES)..start((slice + 1) * LANES)], 0);
    }

    /// Deals the rows to the slices, the longest first, and equally long ones in order.
    fn sort(&self, slices: &mut [Slice]) {
        let (lengths, mut places) = (&self.lengths[..slices.len() * LANES], [0u16; LONGEST_SHORT_ROW + 1]);
        lengths.iter().for_each(|&length| places[length as usize] += 1);
        places.iter_mut().rev().fold(0, |before, place| before + std::mem::replace(place, before));
        for (row, &length) in lengths.iter().enumerate() {
            let place = places[length as usize] as usize;
            slices[place / LANES].rows[place % LANES] = row as u16;
            places[length as usize] += 1;
        }
    }

    fn is_run(&self, slice: &Slice) -> bool {
        let first = self.columns(slice.rows[0]);
        (1..LANES).all(|lane| {
            let columns = self.columns(slice.rows[lane]);
            columns.len() == first.len() && columns.iter().zip(first).all(|(&own, &first)| own == first + lane as u32)
        })
    }

    /// Fills in the slices, and returns their steps and words.
    fn plan(&self, width: usize, slices: &mut [Slice]) -> (usize, usize) {
        let bounds = |(least, most): (u32, u32), &column: &u32| (least.min(column), most.max(column));
        let near = |(least, most): (u32, u32)| most.wrapping_sub(least) <= u16::MAX as u32 && (most as usize) < width;
        let all = &self.pattern.columns()[self.pattern.starts()[self.rows.start]..self.pattern.starts()[self.rows.end]];
        let whole = vectorised(
            #[inline(always)]
            || all.iter().fold((u32::MAX, 0), bounds),
        );
        self.sort(slices);
        let mut total = (0, 0);
        for slice in slices {
            slice.steps = self.lengths[slice.rows[0] as usize];
            if slice.steps == 0 {
                break;
            }
            let own = || slice.rows.iter().fold((u32::MAX, 0), |all, &row| self.columns(row).iter().fold(all, bounds));
            let (least, most) = if near(whole) { whole } else { own() };
            assert!((most as usize) < width, "only skipped rows have columns past the width");
            slice.base = least;
            slice.indexing = match self.is_run(slice) {
                true => Indexing::Run,
                false if near((least, most)) => Indexing::Near,
                false => Indexing::Far,
            };
            total = (total.0 + slice.steps as usize, total.1 + slice.words());
        }
        total
    }

    /// `words` are zero at first.
    #[inline(always)]
    fn write_words(&self, slice: &Slice, words: &mut [u32]) {
        match slice.indexing {
            Indexing::Run => words.copy_from_slice(self.columns(slice.rows[0])),
            Indexing::Near => {
                let steps = bytemuck::cast_slice_mut::<u32, u16>(words).as_chunks_mut::<LANES>().0;
                for lane in 0..LANES {
                    let columns = self.columns(slice.rows[lane]);
                    steps.iter_mut().zip(columns).for_each(|(step, column)| step[lane] = (column - slice.base) as u16);
                }
            }
            Indexing::Far => {
                let steps = words.as_chunks_mut::<LANES>().0;
                for lane in 0..LANES {
                    let columns = self.columns(slice.rows[lane]);
                    steps.iter_mut().zip(columns).for_each(|(step, column)| step[lane] = column - slice.base);
                }
            }
        }
    }
}

impl SlicePattern {
    pub fn new<T: Scalar>(source: &Source<T>) -> Result<Self> {
        let (team, pattern, rows) = (source.team, &**source.csr.pattern(), source.rows());
        let window =
            (ENTRIES_PER_WINDOW * rows / pattern.entries().max(1)).next_power_of_two().clamp(64, LARGEST_WINDOW);
        let mut slices: Vec<Slice> = memory::zeroed(rows.div_ceil(LANES))?;
        let sizes = team.map(pieces(rows, window).zip(slices.chunks_mut(window / LANES)), |(rows, slices)| {
            Window::new(pattern, source.skipped, rows).plan(source.width, slices)
        });
        let mut before = vec![(0, 0)];
        sizes.iter().enumerate().for_each(|(k, size)| before.push((before[k].0 + size.0, before[k].1 + size.1)));
        let bytes = |k: usize| (before[k].0 * LANES + 3 * k * window) * size_of::<T>() + before[k].1 * 4;
        let windows = balanced_cuts(sizes.len(), task_count(team.threads(), 8, bytes(sizes.len())), bytes);
        let mut sliced = SlicePattern {
            width: source.width,
            window,
            slices,
            words: Vec::new(),
            cuts: windows.iter().map(|k| rows.min(k * window)).collect(),
            step_cuts: windows.iter().map(|&k| before[k].0).collect(),
            word_cuts: windows.iter().map(|&k| before[k].1).collect(),
        };
        let mut words = memory::zeroed(before[sizes.len()].1)?;
        team.map(split(&mut words, sliced.word_cuts.iter().copied()).enumerate(), |(task, mut words)| {
            for (rows, slices) in sliced.windows(task) {
                let window = Window::new(pattern, source.skipped, rows);
                for (number, slice) in slices.iter().enumerate() {
                    window.prefetch_next(pattern.columns(), number);
                    let len = slice.words();
                    window.write_words(slice, take_front(&mut words, len));
                }
            }
        });
        sliced.words = words;
        Ok(sliced)
    }

    /// The rows and slices of each of a task's windows.
    #[inline(always)]
    pub fn windows(&self, task: usize) -> impl Iterator<Item = (Range<usize>, &[Slice])> {
        (self.cuts[task]..self.cuts[task + 1]).step_by(self.window).map(move |first| {
            let end = self.cuts[task + 1].min(first + self.window);
            (first..end, &self.slices[first / LANES..end.div_ceil(LANES)])
        })
    }
}
