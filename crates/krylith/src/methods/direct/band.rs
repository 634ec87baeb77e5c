//! L D U of a small real matrix with a narrow band, in its own order and on one thread.
//!
//! It takes several times the operations of a good order, but needs no analysis, and runs on whole vectors. It does
//! not pivot, and gives up where that would be needed.

use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{one_step_at_a_time, widest};
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::supernodal::{
    Failure, HARMLESS_UPDATE, LOWER, Lines, Pivots, Steps, Symmetry, ZERO_PIVOT, largest,
};
use crate::base::csr::Pattern;
use crate::base::scalar::Scalar;
use std::array::from_fn;

/// Fewer rows are ordered in about a tenth of a millisecond, so they may as well have the sparser factors.
const LEAST_ROWS: usize = 500;
/// For each entry of the matrix, fronts take as long as this many multiply-adds in a triangle of a band, even once
/// they have their order. So a band also keeps up with them over many new values and right-hand sides.
const WORK_PER_ENTRY: usize = 350;
/// A triangle with more multiply-adds, its padding included, takes over a millisecond. Fronts share that among threads.
const MOST_WORK: usize = 15_000_000;
/// With fewer entries in a row than a plane grid has, a good order may leave next to no fill.
const LEAST_ENTRIES: f64 = 4.5;
/// The entries of a line that are updated together, in registers.
const CHUNK: usize = 16;
/// The partial sums of a row in the backward substitution.
const SUMS: usize = 4;
/// Smaller multipliers are dropped, since their products could be subnormal, and slow.
const NEGLIGIBLE: f64 = 1e-140;

/// The multiply-adds for one triangle.
fn work(rows: usize, width: usize) -> usize {
    rows.saturating_mul(width.saturating_mul(width + 1) / 2)
}

/// The half width of a symmetric pattern that is cheaper to factor as a band. In complex arithmetic none is.
pub(super) fn half_width<T: Scalar>(pattern: &Pattern) -> Option<usize> {
    let rows = pattern.rows();
    let is_sparse = (pattern.entries() as f64) < LEAST_ENTRIES * rows as f64;
    if T::IS_COMPLEX || rows < LEAST_ROWS || is_sparse || work(rows, CHUNK) > MOST_WORK {
        return None;
    }
    let reach = |row: usize| pattern.columns_of(row).last().map_or(0, |&last| (last as usize).saturating_sub(row));
    let width = (0..rows).map(reach).max()?;
    let is_cheap = work(rows, width) <= WORK_PER_ENTRY * pattern.entries() && work(rows, width + CHUNK) <= MOST_WORK;
    // Where few rows reach that far, an order leaves far less fill.
    let is_full = || 2 * (0..rows).map(reach).sum::<usize>() >= rows * width;
    (is_cheap && is_full()).then_some(width)
}

/// The rows of U, or the columns of L. Each line starts at the diagonal, and has zeros past the band.
struct Triangle<T> {
    width: usize,
    values: Vec<T>,
}

impl<T: Scalar> Triangle<T> {
    /// A chunk may start anywhere in the band.
    #[inline(always)]
    fn stride(&self) -> usize {
        self.width + CHUNK
    }

    #[inline(always)]
    fn at(&self, line: usize, offset: usize) -> usize {
        line * self.stride() + offset
    }

    /// The entries past the diagonal, in a matrix of `len` rows.
    #[inline(always)]
    fn line(&self, line: usize, len: usize) -> &[T] {
        &self.values[self.at(line, 1)..][..self.width.min(len - 1 - line)]
    }

    /// What each of the earlier lines of the other triangle is multiplied by for this line, the nearest first.
    #[inline(always)]
    fn multipliers(&self, line: usize, diagonal: &[T], out: &mut [T]) {
        for (back, out) in (1..).zip(out) {
            *out = self.values[self.at(line - back, back)] * diagonal[line - back];
        }
    }

    /// Subtracts the earlier lines from a line.
    #[inline(always)]
    fn update(&mut self, line: usize, multipliers: &[T]) {
        let stride = self.stride();
        let (earlier, own) = self.values.split_at_mut(line * stride);
        for (offset, chunk) in (0..self.width).step_by(CHUNK).zip(own.as_chunks_mut::<CHUNK>().0) {
            let mut sums = *chunk;
            let reaching = &multipliers[..multipliers.len().min(self.width - offset)];
            let mut at = (line - reaching.len()) * stride + reaching.len() + offset;
            for &multiplier in reaching.iter().rev() {
                let entries = &earlier[at..at + CHUNK];
                sums = from_fn(|lane| sums[lane] - multiplier * entries[lane]);
                at += stride - 1;
                one_step_at_a_time();
            }
            *chunk = sums;
        }
    }

    /// Multiplies a line's entries past the diagonal, and gives the largest of the results.
    #[inline(always)]
    fn scale(&mut self, line: usize, factor: T) -> f64 {
        let start = self.at(line, 1);
        let entries = &mut self.values[start..start + self.width.next_multiple_of(CHUNK / 2)];
        for entry in entries.iter_mut() {
            let scaled = *entry * factor;
            *entry = if size(scaled) < NEGLIGIBLE { T::ZERO } else { scaled };
        }
        largest(entries)
    }

    /// Solves with the lower triangle whose columns are the lines. One column fills vectors along a line, and several
    /// do so side by side. Both ways subtract in the same order.
    #[inline(always)]
    fn forward<const W: usize>(&self, x: &mut [[T; W]]) {
        for line in 0..x.len() {
            let mut value = x[line];
            if W == 1 {
                for (&entry, later) in self.line(line, x.len()).iter().zip(&mut x[line + 1..]) {
                    later[0] -= entry * value[0];
                }
                continue;
            }
            let reach = line.min(self.width);
            let mut at = self.at(line - reach, reach);
            for earlier in &x[line - reach..line] {
                let entry = self.values[at];
                value = from_fn(|w| value[w] - entry * earlier[w]);
                at += self.stride() - 1;
                one_step_at_a_time();
            }
            x[line] = value;
        }
    }

    /// Solves with the upper triangle whose rows are the lines.
    #[inline(always)]
    fn backward<const W: usize>(&self, x: &mut [[T; W]]) {
        for line in (0..x.len()).rev() {
            let entries = self.line(line, x.len());
            // The nearest unknowns have only just been found, so they come last, and one by one.
            let near = entries.len().min(SUMS + entries.len() % SUMS);
            let later = &x[line + 1..][..entries.len()];
            let mut sums = [[T::ZERO; W]; SUMS];
            for (entries, later) in
                entries[near..].as_chunks::<SUMS>().0.iter().zip(later[near..].as_chunks::<SUMS>().0)
            {
                for part in 0..SUMS {
                    sums[part] = from_fn(|w| sums[part][w] + entries[part] * later[part][w]);
                    if W > 1 {
                        one_step_at_a_time();
                    }
                }
                one_step_at_a_time();
            }
            let mut value: [T; W] = from_fn(|w| x[line][w] - ((sums[0][w] + sums[2][w]) + (sums[1][w] + sums[3][w])));
            for (&entry, later) in entries[..near].iter().zip(later).rev() {
                value = from_fn(|w| value[w] - entry * later[w]);
                one_step_at_a_time();
            }
            x[line] = value;
        }
    }
}

pub(super) struct Band<T> {
    symmetry: Symmetry,
    /// Empty if it mirrors `upper`.
    lower: Triangle<T>,
    upper: Triangle<T>,
    pub diagonal: Vec<T>,
    inverses: Vec<T>,
}

impl<T: Scalar> Band<T> {
    pub fn new(symmetry: Symmetry, size: usize, width: usize) -> Self {
        let triangle = || Triangle { width, values: Vec::new() };
        Band {
            symmetry,
            lower: triangle(),
            upper: triangle(),
            diagonal: vec![T::ZERO; size],
            inverses: vec![T::ZERO; size],
        }
    }

    pub fn entries(&self) -> usize {
        self.diagonal.len() * (1 + self.symmetry.triangles() * self.upper.width)
    }

    /// What it stores beside its entries.
    pub fn padding_bytes(&self) -> usize {
        self.diagonal.len() * self.symmetry.triangles() * CHUNK * size_of::<T>()
    }

    pub fn multiply_adds(&self) -> usize {
        self.symmetry.triangles() * work(self.diagonal.len(), self.upper.width)
    }

    fn load(&mut self, a: &Lines<T>) -> Result<(), Failure> {
        let Band { symmetry, lower, upper, diagonal, .. } = self;
        for triangle in [&mut *upper, &mut *lower].into_iter().take(symmetry.triangles()) {
            if triangle.values.is_empty() {
                triangle.values = memory::zeroed(diagonal.len() * triangle.stride())?;
            } else {
                triangle.values.fill(T::ZERO);
            }
        }
        for row in 0..diagonal.len() {
            a.visit(row, if *symmetry == Symmetry::General { 0 } else { row }, |column, value| {
                let triangle = if column < row { &mut *lower } else { &mut *upper };
                let at = triangle.at(row.min(column), row.abs_diff(column));
                triangle.values[at] = value;
            });
        }
        Ok(())
    }

    /// Crout's method: a row of U and a column of L at a time.
    pub fn factor(&mut self, a: &Lines<T>, zero_pivot: f64) -> Result<Pivots, Failure> {
        self.load(a)?;
        let Band { symmetry, ref mut lower, ref mut upper, ref mut diagonal, ref mut inverses } = *self;
        let is_general = symmetry == Symmetry::General;
        let mut pivots = Pivots::default();
        let mut multipliers = vec![T::ZERO; upper.width];
        widest(
            #[inline(always)]
            || {
                for line in 0..diagonal.len() {
                    let multipliers = &mut multipliers[..line.min(upper.width)];
                    upper.multipliers(line, diagonal, multipliers);
                    if is_general {
                        lower.update(line, multipliers);
                        lower.multipliers(line, diagonal, multipliers);
                    }
                    upper.update(line, multipliers);
                    let pivot = upper.values[upper.at(line, 0)];
                    let is_last = line + 1 == diagonal.len();
                    if !pivot.finite() || (size(pivot) <= ZERO_PIVOT && !is_last) {
                        return Err(Failure::Pivots);
                    }
                    diagonal[line] = pivots.counted(line as u32, pivot, zero_pivot);
                    inverses[line] = T::ONE.over(diagonal[line]);
                    let in_row = upper.scale(line, inverses[line]);
                    let in_column = if is_general { lower.scale(line, inverses[line]) } else { in_row };
                    let is_stable = in_row * in_column * size(pivot) <= HARMLESS_UPDATE;
                    if !is_stable {
                        return Err(Failure::Pivots);
                    }
                }
                Ok(pivots)
            },
        )
    }

    fn triangle(&self, side: usize) -> &Triangle<T> {
        if side == LOWER && self.symmetry == Symmetry::General { &self.lower } else { &self.upper }
    }

    /// Overwrites `x`.
    pub fn solve<const W: usize>(&self, steps: Steps, x: &mut [[T; W]]) {
        widest(
            #[inline(always)]
            || {
                if let Some(side) = steps.forward {
                    self.triangle(side).forward(x);
                }
                if steps.divides {
                    x.iter_mut().zip(&self.inverses).for_each(|(x, &inverse)| *x = from_fn(|w| inverse * x[w]));
                }
                if let Some(side) = steps.backward {
                    self.triangle(side).backward(x);
                }
            },
        );
    }

    /// Gives `visit` the row, the column and the value of each entry of L or Uᵀ below the diagonal.
    pub fn visit(&self, side: usize, visit: &mut dyn FnMut(u32, u32, T)) {
        let triangle = self.triangle(side);
        for line in 0..self.diagonal.len() {
            for (later, &value) in (line as u32 + 1..).zip(triangle.line(line, self.diagonal.len())) {
                visit(later, line as u32, value);
            }
        }
    }
}
