//! Substitution within one front, for `W` right-hand sides that lie side by side.
//!
//! Every sum has one order whatever `W` is, so a right-hand side gets the same bits alone and in company.

use super::panel::Panel;
use super::product::{Double, Entry};
use crate::backend::cpu::simd::{one_step_at_a_time, prefetch};
use std::array::from_fn;
use std::ops::Range;

/// The columns that are applied together.
pub(super) const GROUP: usize = 4;
/// A long sum is kept in so many parts, which are a vector's lanes for one right-hand side.
const LANES: usize = 4;
const PREFETCHED_BYTES: usize = 3000;

/// One triangle of a front.
#[derive(Clone, Copy)]
pub(super) struct Sweep<'a, F> {
    pub panel: Panel<'a, F>,
    pub side: usize,
    /// −1 conjugates its entries.
    pub sign: f64,
}

impl<'a, F: Entry> Sweep<'a, F> {
    #[inline(always)]
    fn widened<T: Double>(&self, entry: F) -> T {
        T::from_parts(entry.real(), self.sign * entry.imag())
    }

    #[inline(always)]
    fn columns<const J: usize>(&self, first: usize, rows: Range<usize>) -> [&'a [F]; J] {
        let mut columns = [&[][..]; J];
        for j in 0..J {
            columns[j] = self.panel.column(self.side, first + j, rows.clone());
        }
        columns
    }

    /// Subtracts `J` columns times their unknowns from `x`, which begins at `row`.
    #[inline(always)]
    fn scatter<T: Double, const W: usize, const J: usize>(
        &self,
        first: usize,
        unknowns: [[T; W]; J],
        row: usize,
        x: &mut [[T; W]],
    ) {
        let columns = self.columns::<J>(first, row..row + x.len());
        let ahead = self.ahead(first);
        let mut done = 0;
        if W == 1 {
            done = self.scatter_rows::<T, W, J, 8>(&columns, &unknowns, x, done, ahead);
            done = self.scatter_rows::<T, W, J, 2>(&columns, &unknowns, x, done, ahead);
        }
        self.scatter_rows::<T, W, J, 1>(&columns, &unknowns, x, done, ahead);
    }

    /// From an entry to one that is needed a little later, in the direction of memory.
    #[inline(always)]
    fn ahead(&self, column: usize) -> usize {
        (GROUP * self.panel.shape.stride(column)).max(PREFETCHED_BYTES / size_of::<F>())
    }

    /// The same for `R` rows at a time, from `done` on. Gives where those end.
    #[inline(always)]
    fn scatter_rows<T: Double, const W: usize, const J: usize, const R: usize>(
        &self,
        columns: &[&[F]; J],
        unknowns: &[[T; W]; J],
        x: &mut [[T; W]],
        mut done: usize,
        ahead: usize,
    ) -> usize {
        for out in x[done..].as_chunks_mut::<R>().0 {
            one_step_at_a_time();
            let mut values = *out;
            for j in 0..J {
                // SAFETY: each column is as long as `x`.
                let entries = unsafe { &*columns[j].as_ptr().add(done).cast::<[F; R]>() };
                prefetch(entries.as_ptr().wrapping_add(ahead));
                for i in 0..R {
                    let entry: T = self.widened(entries[i]);
                    for w in 0..W {
                        values[i][w] -= entry * unknowns[j][w];
                    }
                }
            }
            *out = values;
            done += R;
        }
        done
    }

    /// The products of `J` columns with `x`, which begins at `row`.
    #[inline(always)]
    fn gather<T: Double, const W: usize, const J: usize>(&self, first: usize, row: usize, x: &[[T; W]]) -> [[T; W]; J] {
        let columns = self.columns::<J>(first, row..row + x.len());
        let (chunks, rest) = x.as_chunks::<LANES>();
        let ahead = self.ahead(first);
        let mut parts = [[[T::ZERO; W]; LANES]; J];
        for (chunk, values) in chunks.iter().enumerate() {
            one_step_at_a_time();
            for j in 0..J {
                // SAFETY: each column is as long as `x`.
                let entries = unsafe { &*columns[j].as_ptr().add(chunk * LANES).cast::<[F; LANES]>() };
                prefetch(entries.as_ptr().wrapping_sub(ahead));
                for lane in 0..LANES {
                    let entry: T = self.widened(entries[lane]);
                    for w in 0..W {
                        parts[j][lane][w] += entry * values[lane][w];
                    }
                }
            }
        }
        let mut sums = [[T::ZERO; W]; J];
        for j in 0..J {
            for w in 0..W {
                sums[j][w] = (parts[j][0][w] + parts[j][2][w]) + (parts[j][1][w] + parts[j][3][w]);
            }
        }
        for (i, values) in (chunks.len() * LANES..).zip(rest) {
            one_step_at_a_time();
            for j in 0..J {
                let entry: T = self.widened(columns[j][i]);
                for w in 0..W {
                    sums[j][w] += entry * values[w];
                }
            }
        }
        sums
    }

    /// Subtracts the columns from `first` on, times their unknowns, from `x`, which begins at `row`.
    #[inline(always)]
    pub fn push<T: Double, const W: usize>(&self, first: usize, unknowns: &[[T; W]], row: usize, x: &mut [[T; W]]) {
        let (groups, rest) = unknowns.as_chunks::<GROUP>();
        for (group, &unknowns) in groups.iter().enumerate() {
            self.scatter(first + group * GROUP, unknowns, row, x);
        }
        for (column, &unknown) in (first + groups.len() * GROUP..).zip(rest) {
            self.scatter(column, [unknown], row, x);
        }
    }

    /// Subtracts from each unknown, from `first` on, its column's product with `x`, which begins at `row`.
    #[inline(always)]
    pub fn pull<T: Double, const W: usize>(&self, first: usize, unknowns: &mut [[T; W]], row: usize, x: &[[T; W]]) {
        let subtract = |out: &mut [T; W], sums: [T; W]| (0..W).for_each(|w| out[w] -= sums[w]);
        // Wide rows leave registers for the sums of fewer columns.
        let together = if W * size_of::<T>() <= 32 { GROUP } else { 1 };
        let mut end = unknowns.len();
        while end > 0 {
            if together == GROUP && end >= GROUP {
                end -= GROUP;
                let sums = self.gather::<T, W, GROUP>(first + end, row, x);
                (0..GROUP).for_each(|j| subtract(&mut unknowns[end + j], sums[j]));
            } else {
                end -= 1;
                let [sums] = self.gather(first + end, row, x);
                subtract(&mut unknowns[end], sums);
            }
        }
    }

    /// Solves with some columns, whose unknowns begin `x`, and updates the rest of it.
    #[inline(always)]
    pub fn forward<T: Double, const W: usize>(&self, columns: Range<usize>, x: &mut [[T; W]]) {
        for first in columns.clone().step_by(GROUP) {
            let end = columns.end.min(first + GROUP);
            let (unknowns, rest) = x[first - columns.start..].split_at_mut(end - first);
            for j in 1..unknowns.len() {
                let known = unknowns[j - 1];
                let entries = self.panel.column(self.side, first + j - 1, first + j..end);
                for i in j..unknowns.len().min(GROUP) {
                    let entry: T = self.widened(entries[i - j]);
                    unknowns[i] = from_fn(|w| unknowns[i][w] - entry * known[w]);
                }
            }
            self.push(first, unknowns, end, rest);
        }
    }

    /// Solves with the transpose of some columns, whose unknowns begin `x`. The rest of it is known.
    #[inline(always)]
    pub fn backward<T: Double, const W: usize>(&self, columns: Range<usize>, x: &mut [[T; W]]) {
        for first in columns.clone().step_by(GROUP).rev() {
            let end = columns.end.min(first + GROUP);
            let (unknowns, rest) = x[first - columns.start..].split_at_mut(end - first);
            self.pull(first, unknowns, end, rest);
            for j in (1..unknowns.len()).rev() {
                let entries = self.panel.column(self.side, first + j - 1, first + j..end);
                let mut value = unknowns[j - 1];
                for i in j..unknowns.len().min(GROUP) {
                    let entry: T = self.widened(entries[i - j]);
                    value = from_fn(|w| value[w] - entry * unknowns[i][w]);
                }
                unknowns[j - 1] = value;
            }
        }
    }
}
