//! Threshold pivoting within a window of a front's columns, one pivot at a time.
//!
//! The matrix is scaled to entries near 1. The columns of the window are up to date, from their diagonal down.

use super::panel::Shape;
use super::pivots::{Pivots, REPLACEMENT};
use super::product::Entry;
use super::{LOWER, Symmetry, UPPER};
use crate::backend::cpu::simd::widest;
use crate::base::scalar::Scalar;

/// The largest multiplier that is taken without a look at other pivots, and the largest at all.
const GOOD_MULTIPLIER: f64 = 5.0;
const LARGEST_MULTIPLIER: f64 = 100.0;
/// Any multiplier will do if no entry changes by more than this. So a definite matrix is never permuted.
pub(crate) const HARMLESS_UPDATE: f64 = 16.0;
/// In an LU the growth from several perturbed pivots compounds, so they are larger than others.
const LU_PERTURBATION: f64 = 1e-5;
/// In single precision smaller multipliers are dropped, since their products could be subnormal, and slow.
const NEGLIGIBLE: f32 = 1e-15;

/// The largest modulus of a real or imaginary part, or NaN. Comparing bits lets the loop use vectors.
#[inline(always)]
pub(crate) fn largest<F: Scalar>(values: &[F]) -> f64 {
    if F::IS_SINGLE {
        let bits = bytemuck::cast_slice::<F, i32>(values).iter().fold(0, |most, bits| most.max(bits & i32::MAX));
        f32::from_bits(bits as u32).into()
    } else {
        let bits = bytemuck::cast_slice::<F, i64>(values).iter().fold(0, |most, bits| most.max(bits & i64::MAX));
        f64::from_bits(bits as u64)
    }
}

#[inline(always)]
fn size<F: Scalar>(value: F) -> f64 {
    largest(&[value])
}

#[inline(always)]
fn drop_negligible<F: Scalar>(values: &mut [F]) {
    if F::IS_SINGLE {
        for part in bytemuck::cast_slice_mut::<F, f32>(values) {
            *part = if part.abs() < NEGLIGIBLE { 0.0 } else { *part };
        }
    }
}

/// The inverse of a 2 × 2 pivot, by rows.
#[inline(always)]
pub(super) fn invert_pair<T: Scalar>(symmetry: Symmetry, first: T, below: T, second: T) -> [[T; 2]; 2] {
    let above = symmetry.mirror(below);
    let factor = T::ONE.over(first * second - below * above);
    [[second * factor, -above * factor], [-below * factor, first * factor]]
}

/// A front while it is factored.
pub(super) struct Pivoting<'a, F> {
    pub values: &'a mut [F],
    pub shape: Shape,
    /// The structure's row and column at each of its columns.
    pub lines: &'a mut [[u32; 2]],
    pub pivots: &'a mut Pivots,
    pub zero_pivot: f64,
}

impl<F: Entry> Pivoting<'_, F> {
    #[inline(always)]
    fn at(&self, side: usize, row: usize, column: usize) -> F {
        self.values[self.shape.index(side, row, column)]
    }

    #[inline(always)]
    fn diagonal(&self, column: usize) -> F {
        let value = self.at(LOWER, column, column);
        if F::IS_COMPLEX && self.shape.symmetry == Symmetry::Hermitian { F::from_real(value.real()) } else { value }
    }

    #[inline(always)]
    fn largest_from(&self, side: usize, row: usize, column: usize) -> f64 {
        largest(&self.values[self.shape.tail(side, row, column)])
    }

    fn swap_tails(&mut self, side: usize, row: usize, p: usize, q: usize) {
        let tails = [p, q].map(|column| self.shape.tail(side, row, column));
        let [first, second] = self.values.get_disjoint_mut(tails).expect("two columns");
        first.swap_with_slice(second);
    }

    fn swap_heads(&mut self, side: usize, p: usize, q: usize) {
        for column in 0..p {
            self.values.swap(self.shape.index(side, p, column), self.shape.index(side, q, column));
        }
    }

    /// Exchanges the rows p ≤ q, and the same columns. Both must be equally up to date, as must those between.
    #[inline(never)]
    pub fn swap_lines(&mut self, p: usize, q: usize) {
        if p == q {
            return;
        }
        let shape = self.shape;
        let mut exchange = |first: usize, second: usize| {
            let value = self.values[first];
            self.values[first] = shape.symmetry.mirror(self.values[second]);
            self.values[second] = shape.symmetry.mirror(value);
        };
        exchange(shape.index(LOWER, q, p), shape.index(UPPER, q, p));
        for side in 0..shape.symmetry.triangles() {
            (p + 1..q).for_each(|line| exchange(shape.index(side, line, p), shape.index(1 - side, q, line)));
        }
        self.values.swap(shape.index(LOWER, p, p), shape.index(LOWER, q, q));
        for side in 0..shape.symmetry.triangles() {
            self.swap_heads(side, p, q);
            self.swap_tails(side, q + 1, p, q);
        }
        self.lines.swap(p, q);
    }

    /// The same for the rows p < q alone.
    #[inline(never)]
    fn swap_rows(&mut self, p: usize, q: usize) {
        let shape = self.shape;
        self.swap_heads(LOWER, p, q);
        self.values.swap(shape.index(LOWER, p, p), shape.index(LOWER, q, p));
        (p + 1..=q).for_each(|column| self.values.swap(shape.index(UPPER, column, p), shape.index(LOWER, q, column)));
        self.swap_tails(UPPER, q + 1, p, q);
        let row = self.lines[p][LOWER];
        self.lines[p][LOWER] = std::mem::replace(&mut self.lines[q][LOWER], row);
    }

    /// Takes `pivot` for the diagonal entry of column `p`, and updates the window's later columns.
    #[inline(always)]
    fn eliminate(&mut self, p: usize, end: usize, pivot: F) {
        let shape = self.shape;
        let inverse = F::ONE.over(pivot);
        for side in 0..shape.symmetry.triangles() {
            for column in p + 1..end {
                let factor = shape.symmetry.mirror(self.at(1 - side, column, p)) * inverse;
                let (before, rest) = self.values.split_at_mut(shape.index(side, column, column));
                for (out, &value) in rest.iter_mut().zip(&before[shape.tail(side, column, p)]) {
                    *out -= factor * value;
                }
            }
        }
        for side in 0..shape.symmetry.triangles() {
            let multipliers = &mut self.values[shape.tail(side, p + 1, p)];
            multipliers.iter_mut().for_each(|value| *value *= inverse);
            drop_negligible(multipliers);
        }
        self.values[p] = pivot;
        self.values[shape.width + p] = F::ZERO;
        self.pivots.positive += usize::from(pivot.real() > 0.0);
        self.pivots.least = self.pivots.least.min(size(pivot));
        self.pivots.largest = self.pivots.largest.max(size(pivot));
    }

    /// The same for the 2 × 2 pivot at `p`.
    #[inline(always)]
    fn eliminate_pair(&mut self, p: usize, end: usize) {
        let shape = self.shape;
        let below = std::mem::take(&mut self.values[shape.index(LOWER, p + 1, p)]);
        let diagonal = [self.diagonal(p), self.diagonal(p + 1)];
        let inverse = invert_pair(shape.symmetry, diagonal[0], below, diagonal[1]);
        let multipliers = |x: F, y: F| [0, 1].map(|k| x * inverse[0][k] + y * inverse[1][k]);
        for column in p + 2..end {
            let factors = multipliers(self.at(LOWER, column, p), self.at(LOWER, column, p + 1));
            let factors = factors.map(|factor| shape.symmetry.mirror(factor));
            let (before, rest) = self.values.split_at_mut(shape.index(LOWER, column, column));
            let [xs, ys] = [p, p + 1].map(|pivot| &before[shape.tail(LOWER, column, pivot)]);
            for ((out, &x), &y) in rest.iter_mut().zip(xs).zip(ys) {
                *out -= factors[0] * x + factors[1] * y;
            }
        }
        let tails = [p, p + 1].map(|pivot| shape.tail(LOWER, p + 2, pivot));
        let [xs, ys] = self.values.get_disjoint_mut(tails).expect("two columns");
        for (x, y) in xs.iter_mut().zip(ys.iter_mut()) {
            [*x, *y] = multipliers(*x, *y);
        }
        drop_negligible(xs);
        drop_negligible(ys);
        self.values[p..p + 2].copy_from_slice(&diagonal);
        self.values[shape.width + p..][..2].copy_from_slice(&[below, F::ZERO]);
        self.pivots.pairs += 1;
        self.pivots.least = self.pivots.least.min(largest(inverse.as_flattened()).recip());
    }

    /// The row of the window, past `p`, with the largest entry in column `p`, and that entry's size.
    fn strongest(&self, p: usize, end: usize) -> Option<(usize, f64)> {
        let sizes = (p + 1..end).rev().map(|row| (row, size(self.at(LOWER, row, p))));
        sizes.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, size)| size > self.zero_pivot)
    }

    /// The largest multiplier of the 2 × 2 pivot at `p`, or more.
    #[inline(always)]
    fn pair_multiplier(&self, p: usize, in_first: f64) -> f64 {
        let below = self.at(LOWER, p + 1, p);
        let in_second = self.largest_from(LOWER, p + 2, p + 1).max(size(below));
        let inverse = invert_pair(self.shape.symmetry, self.diagonal(p), below, self.diagonal(p + 1));
        let [first, second] = inverse.map(|row| size(row[0]) * in_first + size(row[1]) * in_second);
        if (first + second).is_finite() { first.max(second) } else { f64::INFINITY }
    }

    /// Finds a stable pivot for column `p`, and moves it there.
    #[inline(always)]
    fn choose(&mut self, p: usize, end: usize) -> Choice {
        let is_general = self.shape.symmetry == Symmetry::General;
        let own = size(self.diagonal(p));
        let in_column = self.largest_from(LOWER, p + 1, p);
        if own > self.zero_pivot && in_column <= GOOD_MULTIPLIER * own && own.is_finite() {
            return Choice::Single;
        }
        let in_row = if is_general { self.largest_from(UPPER, p + 1, p) } else { in_column };
        if !(own + in_column + in_row).is_finite() {
            self.pivots.is_finite = false;
            return Choice::Single;
        }
        if own.max(in_column).max(in_row) <= self.zero_pivot {
            return Choice::Zero;
        }
        if own.max(in_row) <= self.zero_pivot {
            // While this row waits for the last pivot, small ones would magnify its rounding errors past recognition.
            self.values[self.shape.index(LOWER, p, p)] = F::ZERO;
            self.values[self.shape.tail(UPPER, p + 1, p)].fill(F::ZERO);
        }
        if own > self.zero_pivot && in_column * in_row <= HARMLESS_UPDATE * own {
            return Choice::Single;
        }
        let multiplier = if own > self.zero_pivot { in_column / own } else { f64::INFINITY };
        match self.strongest(p, end) {
            Some((row, entry)) if is_general && in_column <= entry * multiplier.min(LARGEST_MULTIPLIER) => {
                self.swap_rows(p, row);
                return Choice::Single;
            }
            Some((row, _)) if !is_general => {
                self.swap_lines(p + 1, row);
                if self.pair_multiplier(p, in_column) <= multiplier.min(LARGEST_MULTIPLIER) {
                    return Choice::Pair;
                }
                // Each column must still get its own try.
                self.swap_lines(p + 1, row);
            }
            _ => {}
        }
        if multiplier <= LARGEST_MULTIPLIER { Choice::Single } else { Choice::None }
    }

    /// The pivot for a column that has no stable one, and cannot wait.
    #[inline(never)]
    fn replacement(&mut self, p: usize) -> F {
        let own = self.diagonal(p);
        let in_column = self.largest_from(LOWER, p + 1, p);
        if size(own) > self.zero_pivot && size(own) >= REPLACEMENT * in_column {
            return own;
        }
        let is_zero = in_column <= 100.0 * self.zero_pivot;
        self.pivots.zero += usize::from(is_zero);
        self.pivots.has_exact_zero |= own == F::ZERO && in_column == 0.0;
        self.pivots.perturbed += usize::from(!is_zero);
        self.pivots.first_replaced = self.pivots.first_replaced.min(self.lines[p][LOWER]);
        let share = if is_zero || self.shape.symmetry != Symmetry::General { REPLACEMENT } else { LU_PERTURBATION };
        F::from_real(if own.real() < 0.0 && !is_zero { -share } else { share } * in_column.max(1.0))
    }

    /// Tries each of the columns `done..end` once. Gives the end of the pivots, which the rest then follow.
    /// If `insists`, there is no rest.
    #[inline(never)]
    pub fn window(&mut self, mut done: usize, end: usize, insists: bool) -> usize {
        widest(
            #[inline(always)]
            || {
                let mut next = done;
                while next < end {
                    if next > done {
                        self.swap_lines(done, next);
                    }
                    match self.choose(done, end) {
                        Choice::None if !insists => {}
                        Choice::Pair => {
                            self.eliminate_pair(done, end);
                            done += 2;
                        }
                        choice => {
                            let pivot =
                                if choice == Choice::Single { self.diagonal(done) } else { self.replacement(done) };
                            self.eliminate(done, end, pivot);
                            done += 1;
                        }
                    }
                    next = done.max(next + 1);
                }
                done
            },
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Single,
    Pair,
    Zero,
    None,
}
