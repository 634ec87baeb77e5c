//! Substitution within one front, for `W` right-hand sides that lie side by side.
//!
//! Every sum has one order whatever `W` is, so a right-hand side gets the same bits alone and in company.
//! Rows go in whole chunks, since ragged ends would cost most of a small front's time. So a vector has
//! [`SLACK`](super::panel::SLACK) rows past the front's, which take anything on the way up and are zero on the way down.

use super::panel::{CHUNK, Panel};
use super::product::{Double, Entry};
use crate::backend::cpu::simd::{one_step_at_a_time, prefetch};
use std::array::from_fn;
use std::hint::black_box;
use std::ops::Range;

/// The columns that are applied together.
pub(super) const GROUP: usize = CHUNK;
const PREFETCHED_BYTES: usize = 3000;

pub(super) type Chunk<T, const W: usize> = [[T; W]; CHUNK];

/// One triangle of a front.
#[derive(Clone, Copy)]
pub(super) struct Sweep<'a, F> {
    pub panel: Panel<'a, F>,
    pub side: usize,
    /// −1 conjugates its entries.
    pub sign: f64,
}

/// Calls a method with the number of columns that whole groups leave over, if there are any.
macro_rules! with_remainder {
    ($columns:expr, $this:ident.$method:ident($($argument:expr),*)) => {
        match $columns % GROUP {
            0 => {}
            1 => $this.$method::<T, W, 1>($($argument),*),
            2 => $this.$method::<T, W, 2>($($argument),*),
            _ => $this.$method::<T, W, 3>($($argument),*),
        }
    };
}

impl<'a, F: Entry> Sweep<'a, F> {
    #[inline(always)]
    fn widened<T: Double>(&self, entry: F) -> T {
        T::from_parts(entry.real(), self.sign * entry.imag())
    }

    /// From an entry to one that is needed a little later, in the direction of memory.
    #[inline(always)]
    fn ahead(&self, column: usize) -> usize {
        (GROUP * self.panel.shape.stride(column)).max(PREFETCHED_BYTES / size_of::<F>())
    }

    /// Subtracts `J` columns times their unknowns from `x`, which begins at `row`.
    #[inline(always)]
    fn scatter<T: Double, const W: usize, const J: usize>(
        &self,
        first: usize,
        unknowns: &[[T; W]],
        row: usize,
        x: &mut [Chunk<T, W>],
    ) {
        let unknowns: [[T; W]; J] = *unknowns.first_chunk().expect("each column has its unknown");
        let columns = self.panel.chunks::<J>(self.side, first, row, x.len());
        let ahead = self.ahead(first);
        for (at, out) in x.iter_mut().enumerate() {
            one_step_at_a_time();
            let entries: [&[F; CHUNK]; J] = from_fn(|j| &columns[j][at]);
            entries.iter().for_each(|entries| prefetch(entries.as_ptr().wrapping_add(ahead)));
            // A copy cannot overlap `out`, which lets one right-hand side use vectors.
            let copies = entries.map(|entries| *entries);
            for i in 0..CHUNK {
                if W > 1 {
                    one_step_at_a_time();
                }
                let mut values = out[i];
                for j in 0..J {
                    let entry: T = self.widened(if W == 1 { copies[j][i] } else { entries[j][i] });
                    for w in 0..W {
                        values[w] -= entry * unknowns[j][w];
                    }
                }
                out[i] = values;
            }
        }
    }

    /// Subtracts from `J` unknowns their columns' products with `x`, which begins at `row`.
    #[inline(always)]
    fn gather<T: Double, const W: usize, const J: usize>(
        &self,
        first: usize,
        unknowns: &mut [[T; W]],
        row: usize,
        x: &[Chunk<T, W>],
    ) {
        let columns = self.panel.chunks::<J>(self.side, first, row, x.len());
        let ahead = self.ahead(first);
        // One for each row of a chunk.
        let mut sums = [[[T::ZERO; W]; CHUNK]; J];
        if W == 1 {
            // The nearest rows come last, since they are the last to be known.
            for (at, values) in x.iter().enumerate().rev() {
                one_step_at_a_time();
                for j in 0..J {
                    let entries = &columns[j][at];
                    prefetch(entries.as_ptr().wrapping_sub(ahead));
                    (0..CHUNK).for_each(|i| sums[j][i][0] += self.widened::<T>(entries[i]) * values[i][0]);
                }
            }
            // Otherwise the compiler makes vectors across the columns, with shuffles in the loop.
            sums = black_box(sums);
        }
        // Wide rows leave registers for one of a column's sums at a time.
        for i in 0..if W == 1 { 0 } else { CHUNK } {
            let mut part = [[T::ZERO; W]; J];
            for (at, values) in x.iter().enumerate().rev() {
                one_step_at_a_time();
                prefetch(columns[i % J][at].as_ptr().wrapping_sub(ahead));
                for j in 0..J {
                    let entry: T = self.widened(columns[j][at][i]);
                    for w in 0..W {
                        part[j][w] += entry * values[i][w];
                    }
                }
            }
            (0..J).for_each(|j| sums[j][i] = part[j]);
            black_box(&mut sums);
        }
        for (out, [a, b, c, d]) in unknowns[..J].iter_mut().zip(sums) {
            *out = from_fn(|w| out[w] - ((a[w] + c[w]) + (b[w] + d[w])));
        }
    }

    /// Subtracts the columns from `first` on, times their unknowns, from `x`, which begins at `row`.
    #[inline(always)]
    pub fn push<T: Double, const W: usize>(
        &self,
        first: usize,
        unknowns: &[[T; W]],
        row: usize,
        x: &mut [Chunk<T, W>],
    ) {
        with_remainder!(unknowns.len(), self.scatter(first, unknowns, row, x));
        for at in (unknowns.len() % GROUP..unknowns.len()).step_by(GROUP) {
            self.scatter::<T, W, GROUP>(first + at, &unknowns[at..], row, x);
        }
    }

    /// Subtracts from each unknown, from `first` on, its column's product with `x`, which begins at `row`.
    #[inline(always)]
    pub fn pull<T: Double, const W: usize>(
        &self,
        first: usize,
        unknowns: &mut [[T; W]],
        row: usize,
        x: &[Chunk<T, W>],
    ) {
        for at in (unknowns.len() % GROUP..unknowns.len()).step_by(GROUP).rev() {
            self.gather::<T, W, GROUP>(first + at, &mut unknowns[at..], row, x);
        }
        with_remainder!(unknowns.len(), self.gather(first, unknowns, row, x));
    }

    #[inline(always)]
    fn forward_group<T: Double, const W: usize, const J: usize>(&self, first: usize, x: &mut [[T; W]]) {
        let (own, rest) = x.split_first_chunk_mut::<J>().expect("each column has its unknown");
        let triangle = self.panel.square::<J>(self.side, first);
        let mut unknowns = *own;
        for j in 0..J {
            for i in j + 1..J {
                let entry: T = self.widened(triangle[j][i]);
                unknowns[i] = from_fn(|w| unknowns[i][w] - entry * unknowns[j][w]);
            }
        }
        *own = unknowns;
        self.scatter::<T, W, J>(first, &unknowns, first + J, rest.as_chunks_mut().0);
    }

    #[inline(always)]
    fn backward_group<T: Double, const W: usize, const J: usize>(&self, first: usize, x: &mut [[T; W]]) {
        let (own, rest) = x.split_first_chunk_mut::<J>().expect("each column has its unknown");
        let triangle = self.panel.square::<J>(self.side, first);
        let mut unknowns = *own;
        self.gather::<T, W, J>(first, &mut unknowns, first + J, rest.as_chunks().0);
        for j in (0..J).rev() {
            for i in (j + 1..J).rev() {
                let entry: T = self.widened(triangle[j][i]);
                unknowns[j] = from_fn(|w| unknowns[j][w] - entry * unknowns[i][w]);
            }
        }
        *own = unknowns;
    }

    /// Solves with some columns of one block, whose unknowns begin `x`, and updates the rest of it.
    #[inline(always)]
    pub fn forward<T: Double, const W: usize>(&self, columns: Range<usize>, x: &mut [[T; W]]) {
        with_remainder!(columns.len(), self.forward_group(columns.start, x));
        for at in (columns.len() % GROUP..columns.len()).step_by(GROUP) {
            self.forward_group::<T, W, GROUP>(columns.start + at, &mut x[at..]);
        }
    }

    /// Solves with the transpose of some columns of one block, whose unknowns begin `x`. The rest of it is known.
    #[inline(always)]
    pub fn backward<T: Double, const W: usize>(&self, columns: Range<usize>, x: &mut [[T; W]]) {
        for group in 1..=columns.len() / GROUP {
            let at = columns.len() - group * GROUP;
            self.backward_group::<T, W, GROUP>(columns.start + at, &mut x[at..]);
        }
        with_remainder!(columns.len(), self.backward_group(columns.start, x));
    }
}
