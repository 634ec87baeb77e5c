//! Gaussian elimination by rows that drops small entries, after Saad's ILUTP.

use super::IlutOptions;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A diagonal entry below this share of the largest in its row of U gives way to that one.
const THRESHOLD: f64 = 0.01;
/// A row of U with nothing larger is rounding error: the matrix is scaled to entries near 1.
const NOISE: f64 = 256.0 * f64::EPSILON;
/// A row may take this many times its even share of the room that earlier rows left unused.
const EAGERNESS: f64 = 4.0;

/// L without its unit diagonal, and U, of a matrix whose columns are taken in the order `columns`.
pub(super) struct Incomplete<T> {
    pub starts: Vec<usize>,
    /// Each row's (place in `columns`, value), rising.
    pub entries: Vec<(u32, T)>,
    pub columns: Vec<u32>,
    /// Pivots taken from another column, and zero pivots replaced with 1.
    pub exchanged: usize,
    pub replaced: usize,
}

/// A finished row of U.
#[derive(Clone, Copy)]
struct Pivot<T> {
    /// Where its entries after the pivot start.
    rest: usize,
    inverse: T,
    /// Its largest entry, or 1 if that is more.
    weight: f64,
}

/// The row that is being eliminated, by the matrix's own columns.
struct Row<T> {
    number: u32,
    values: Vec<T>,
    /// The last row in which each column was present.
    present_in: Vec<u32>,
    /// The places before the diagonal that are still to be eliminated.
    pending: BinaryHeap<Reverse<u32>>,
    later_columns: Vec<u32>,
}

impl<T: Scalar> Row<T> {
    #[inline(always)]
    fn add(&mut self, column: u32, value: T, places: &[u32]) {
        let at = column as usize;
        if std::mem::replace(&mut self.present_in[at], self.number) == self.number {
            self.values[at] += value;
            return;
        }
        self.values[at] = value;
        if places[at] < self.number { self.pending.push(Reverse(places[at])) } else { self.later_columns.push(column) }
    }
}

impl<T: Scalar> Incomplete<T> {
    pub fn new(a: &Csr<T>, options: &IlutOptions) -> Result<Self> {
        let n = a.rows();
        let mut places: Vec<u32> = (0..n as u32).collect();
        let mut this =
            Incomplete { starts: vec![0], entries: Vec::new(), columns: places.clone(), exchanged: 0, replaced: 0 };
        let (values, present_in) = (vec![T::ZERO; n], vec![u32::MAX; n]);
        let mut row = Row { number: 0, values, present_in, pending: BinaryHeap::new(), later_columns: Vec::new() };
        // What is kept of a row: its importance, column and value.
        let (mut pivots, mut kept, mut unused) = (Vec::<Pivot<T>>::with_capacity(n), Vec::new(), 0.0);
        for i in 0..n {
            row.number = i as u32;
            row.add(this.columns[i], T::ZERO, &places);
            a.pairs(i).for_each(|(column, value)| row.add(column, value, &places));
            while let Some(Reverse(k)) = row.pending.pop() {
                let (column, Pivot { rest, inverse, weight }) = (this.columns[k as usize], pivots[k as usize]);
                let multiplier = row.values[column as usize] * inverse;
                if size(multiplier) * weight > options.drop_tolerance {
                    kept.push((size(multiplier) * weight, column, multiplier));
                    for &(other, value) in &this.entries[rest..this.starts[k as usize + 1]] {
                        row.add(other, -(multiplier * value), &places);
                    }
                }
            }
            let (pivot, largest) = this.choose_pivot(&row, &mut places);
            let unit = size(pivot).min(1.0).recip();
            let later = row.later_columns.drain(..).filter(|&column| column != this.columns[i]);
            let later =
                later.map(|column| (size(row.values[column as usize]) * unit, column, row.values[column as usize]));
            kept.extend(later.filter(|entry| entry.0 > options.drop_tolerance));

            let share = options.fill_limit * a.span(i).len().max(1) as f64 - 1.0;
            let room = (share + unused * (EAGERNESS / (n - i) as f64).min(1.0)) as usize;
            if kept.len() > room {
                kept.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
                kept.truncate(room);
            }
            unused += share - kept.len() as f64;

            memory::reserve(&mut this.entries, kept.len() + 1)?;
            let side = |later: bool| {
                let places = &places;
                kept.iter().filter(move |at| (places[at.1 as usize] > i as u32) == later).map(|at| (at.1, at.2))
            };
            this.entries.extend(side(false).chain([(this.columns[i], pivot)]));
            pivots.push(Pivot { rest: this.entries.len(), inverse: T::ONE.over(pivot), weight: largest.max(1.0) });
            this.entries.extend(side(true));
            this.starts.push(this.entries.len());
            kept.clear();
        }
        this.entries.iter_mut().for_each(|entry| entry.0 = places[entry.0 as usize]);
        for span in this.starts.windows(2) {
            this.entries[span[0]..span[1]].sort_unstable_by_key(|entry| entry.0);
        }
        Ok(this)
    }

    /// Puts the pivot's column in the row's place. Gives the pivot, and the largest size in the row of U.
    fn choose_pivot(&mut self, row: &Row<T>, places: &mut [u32]) -> (T, f64) {
        let (i, size_at) = (row.number as usize, |column: u32| size(row.values[column as usize]));
        let own = self.columns[i];
        let best = row.later_columns.iter().fold(own, |best, &at| if size_at(at) > size_at(best) { at } else { best });
        if size_at(best) <= NOISE {
            self.replaced += 1;
            return (T::ONE, 1.0);
        }
        if size_at(own) < THRESHOLD * size_at(best) {
            self.exchanged += 1;
            self.columns.swap(i, places[best as usize] as usize);
            places.swap(own as usize, best as usize);
        }
        (row.values[self.columns[i] as usize], size_at(best))
    }
}
