//! Gilbert and Peierls's LU, a row at a time, with threshold pivoting along the row and Eisenstat and Liu's pruning.
//! New values keep the pivots and the pattern for as long as those stay stable.

use super::{Rows, Simplicial};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::supernodal::{Failure, Lines, Pivots, Symmetry};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::methods::ordering::{NONE, inverse};

/// The planned pivot is taken down to this share of the largest entry in its row, since another costs fill.
const THRESHOLD: f64 = 0.01;
/// And the pivot of earlier values down to this.
const KEPT_THRESHOLD: f64 = 0.002;

/// Finds the pattern of a row of the factors.
struct Search {
    /// The pivot in each column, or `NONE`.
    pivot_of: Vec<u32>,
    reached_by: Vec<u32>,
    /// How much of each row of U a search must follow; all of it, unless it is pruned.
    followed: Vec<u32>,
    /// The pivots that the row needs, each after those that need it, and its other columns.
    pivots: Vec<u32>,
    candidates: Vec<u32>,
    /// A pivot, and what is left to follow of its row.
    path: Vec<(u32, std::ops::Range<usize>)>,
}

impl Search {
    #[inline(always)]
    fn reach<T>(&mut self, upper: &Rows<T>, row: u32, origin: u32) {
        let mut column = origin;
        loop {
            if std::mem::replace(&mut self.reached_by[column as usize], row) != row {
                match self.pivot_of[column as usize] {
                    NONE => self.candidates.push(column),
                    pivot => {
                        let start = upper.starts[pivot as usize];
                        let end = upper.starts[pivot as usize + 1].min(start + self.followed[pivot as usize] as usize);
                        self.path.push((pivot, start..end));
                    }
                }
            }
            column = loop {
                let Some((pivot, left)) = self.path.last_mut() else { return };
                if let Some(at) = left.next() {
                    break upper.columns[at];
                }
                self.pivots.push(*pivot);
                self.path.pop();
            };
        }
    }

    /// An earlier row that has the new pivot's column reaches its later columns through the new row.
    #[inline(always)]
    fn prune<T: Scalar>(&mut self, upper: &mut Rows<T>, column: u32) {
        for &pivot in &self.pivots {
            let span = upper.span(pivot as usize);
            if self.followed[pivot as usize] != NONE || !upper.columns[span.clone()].contains(&column) {
                continue;
            }
            let mut end = span.start;
            for at in span.clone() {
                if self.pivot_of[upper.columns[at] as usize] != NONE {
                    upper.columns.swap(end, at);
                    upper.values.swap(end, at);
                    end += 1;
                }
            }
            self.followed[pivot as usize] = (end - span.start) as u32;
        }
    }
}

impl<T: Scalar> Rows<T> {
    fn restart(&mut self, rows: usize, entries: usize) -> Result<()> {
        *self = Rows::default();
        self.starts = memory::with_capacity(rows + 1)?;
        self.starts.push(0);
        self.reserve(entries)
    }

    #[inline(always)]
    fn reserve(&mut self, more: usize) -> Result<()> {
        memory::reserve(&mut self.columns, more)?;
        memory::reserve(&mut self.values, more)
    }
}

impl<T: Scalar> Simplicial<T> {
    pub fn general(size: usize) -> Self {
        Self::new(size, Symmetry::General)
    }

    /// It expects so many entries, and gives up past the most.
    pub fn factor_general(
        &mut self,
        a: &Lines<T>,
        expected: usize,
        most: usize,
        zero_pivot: f64,
    ) -> Result<Pivots, Failure> {
        if !self.columns.is_empty() {
            if let Some(pivots) = self.refactor(a, zero_pivot) {
                return Ok(pivots);
            }
            self.row.fill(T::ZERO);
            self.columns.clear();
        }
        let Simplicial { lower, upper, diagonal, inverses, row: x, .. } = self;
        let len = diagonal.len();
        lower.restart(len, expected / 2)?;
        upper.restart(len, expected / 2)?;
        let mut search = Search {
            pivot_of: vec![NONE; len],
            reached_by: vec![NONE; len],
            followed: vec![NONE; len],
            pivots: Vec::new(),
            candidates: Vec::new(),
            path: Vec::new(),
        };
        // The pivots' columns, and then those that are planned for the later rows.
        let mut columns: Vec<u32> = (0..len as u32).collect();
        let mut planned_for = columns.clone();
        let mut pivots = Pivots::default();
        for row in 0..len {
            search.pivots.clear();
            search.candidates.clear();
            a.visit(row, 0, |column, value| {
                x[column] = value;
                search.reach(upper, row as u32, column as u32);
            });
            lower.reserve(search.pivots.len())?;
            upper.reserve(search.candidates.len())?;
            for &pivot in search.pivots.iter().rev() {
                let entry = std::mem::take(&mut x[columns[pivot as usize] as usize]);
                upper.pairs(pivot as usize).for_each(|(column, value)| x[column] -= entry * value);
                lower.columns.push(pivot);
                lower.values.push(entry * inverses[pivot as usize]);
            }
            let mut chosen = columns[row];
            let mut least = (size(x[chosen as usize]) / THRESHOLD).max(zero_pivot);
            for &column in &search.candidates {
                if size(x[column as usize]) > least {
                    least = size(x[column as usize]);
                    chosen = column;
                }
            }
            let displaced_to = planned_for[chosen as usize];
            planned_for[columns[row] as usize] = displaced_to;
            columns.swap(row, displaced_to as usize);
            search.pivot_of[chosen as usize] = row as u32;
            diagonal[row] = pivots.counted(row as u32, std::mem::take(&mut x[chosen as usize]), zero_pivot);
            inverses[row] = T::ONE.over(diagonal[row]);
            for &column in search.candidates.iter().filter(|&&column| column != chosen) {
                upper.columns.push(column);
                upper.values.push(std::mem::take(&mut x[column as usize]) * inverses[row]);
            }
            lower.starts.push(lower.columns.len());
            upper.starts.push(upper.columns.len());
            search.prune(upper, chosen);
            if lower.columns.len() + upper.columns.len() > most || !diagonal[row].finite() {
                return Err(Failure::Pivots);
            }
        }
        upper.columns.iter_mut().for_each(|column| *column = search.pivot_of[*column as usize]);
        self.columns = columns;
        Ok(pivots)
    }

    /// `None` if a pivot is no longer stable, or an entry that was zero lies outside the pattern.
    fn refactor(&mut self, a: &Lines<T>, zero_pivot: f64) -> Option<Pivots> {
        let Simplicial { lower, upper, diagonal, inverses, columns, row: x, .. } = self;
        let places = inverse(columns);
        let mut pivots = Pivots::default();
        for row in 0..diagonal.len() {
            a.visit(row, 0, |column, value| x[places[column] as usize] = value);
            for at in lower.span(row) {
                let pivot = lower.columns[at] as usize;
                let entry = std::mem::take(&mut x[pivot]);
                upper.pairs(pivot).for_each(|(column, value)| x[column] -= entry * value);
                lower.values[at] = entry * inverses[pivot];
            }
            let pivot = std::mem::take(&mut x[row]);
            diagonal[row] = pivots.counted(row as u32, pivot, zero_pivot);
            inverses[row] = T::ONE.over(diagonal[row]);
            let most = (size(pivot) / KEPT_THRESHOLD).max(zero_pivot);
            let mut holds = pivot.finite();
            for at in upper.span(row) {
                let entry = std::mem::take(&mut x[upper.columns[at] as usize]);
                holds &= size(entry) <= most;
                upper.values[at] = entry * inverses[row];
            }
            a.visit(row, 0, |column, _| holds &= x[places[column] as usize] == T::ZERO);
            if !holds {
                return None;
            }
        }
        Some(pivots)
    }
}
