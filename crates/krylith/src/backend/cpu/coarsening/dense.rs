//! Small dense matrices, row by row, that may be singular.

use crate::backend::cpu::sparse::bsr::{fixed_or, squared};
use crate::base::dense::{gauss_jordan_step, undo_exchanges};
use crate::base::scalar::Scalar;

/// Gauss-Jordan elimination that skips the columns in which only rounding noise is left.
#[derive(Default)]
pub(crate) struct Elimination {
    scales: Vec<f64>,
    swaps: Vec<usize>,
    skipped: Vec<bool>,
}

pub(crate) struct Pivots {
    pub skipped: usize,
    /// The smallest one that was used, relative to the sizes.
    pub least: f64,
}

impl Elimination {
    /// Replaces `a` by the inverse of its regular part, with zeros for the other unknowns. Entry
    /// (i, j) is noise below `noise` √(sizeᵢ sizeⱼ).
    pub fn invert<T: Scalar>(&mut self, a: &mut [T], sizes: &[f64], noise: f64) -> Pivots {
        match sizes.len() {
            2 => self.eliminate::<T, 2>(a, sizes, noise),
            3 => self.eliminate::<T, 3>(a, sizes, noise),
            4 => self.eliminate::<T, 4>(a, sizes, noise),
            _ => self.eliminate::<T, 0>(a, sizes, noise),
        }
    }

    fn eliminate<T: Scalar, const SIZE: usize>(&mut self, a: &mut [T], sizes: &[f64], noise: f64) -> Pivots {
        let n = fixed_or::<SIZE>(sizes.len());
        let mut pivots = Pivots { skipped: 0, least: 1.0 };
        let a = &mut a[..n * n];
        let sizes = &sizes[..n];
        self.scales.clear();
        self.scales.extend(sizes.iter().map(|&size| if size > 0.0 { size.sqrt().recip() } else { 0.0 }));
        rescale(a, &self.scales[..n]);
        self.swaps.clear();
        self.skipped.clear();
        self.skipped.resize(n, false);
        for k in 0..n {
            let size = |row: usize| squared(a[row * n + k]);
            let open = (0..n).filter(|&row| row > k || self.skipped[row]);
            let largest = open.fold(k, |best, row| if size(row) > size(best) { row } else { best });
            // Pivots on the diagonal keep a Hermitian matrix so.
            let row = if size(k) >= 1e-4 * size(largest) { k } else { largest };
            // The eliminated part of the column and row holds the vectors that the pivot is the energy of.
            // It has the rounding errors of all their terms, which may lie in far stiffer unknowns.
            let done = (0..k).filter(|&j| !self.skipped[j]);
            let growth = 1.0 + done.map(|j| (squared(a[j * n + k]) * squared(a[row * n + j])).sqrt()).sum::<f64>();
            let pivot = size(row).sqrt() / growth;
            let diagonal = size(k).sqrt() / growth;
            // Beside a null vector of a semidefinite matrix, the column is noise too, if a little larger.
            if pivot <= noise || (diagonal <= noise && pivot <= 100.0 * noise) {
                self.skipped[k] = true;
                pivots.skipped += 1;
                self.swaps.push(k);
                continue;
            }
            pivots.least = pivots.least.min(pivot);
            self.swaps.push(row);
            gauss_jordan_step(n, a, k, row);
        }
        for k in (0..n).filter(|&k| self.skipped[k]) {
            a[k * n..][..n].fill(T::ZERO);
            (0..n).for_each(|row| a[row * n + k] = T::ZERO);
        }
        undo_exchanges(n, a, &self.swaps);
        rescale(a, &self.scales[..n]);
        pivots
    }
}

#[inline(always)]
fn rescale<T: Scalar>(a: &mut [T], scales: &[f64]) {
    for (line, &left) in a.chunks_exact_mut(scales.len().max(1)).zip(scales) {
        line.iter_mut().zip(scales).for_each(|(value, &right)| *value = value.times(left).times(right));
    }
}

/// From the Gram matrix Bᴴ B, the triangle R of B = Q R and its inverse, so that Q = B R⁻¹. A
/// column of B that depends on earlier ones gets a zero column in Q.
pub(crate) fn orthonormaliser<T: Scalar>(n: usize, gram: &[T], dependent: f64, triangle: &mut [T], inverse: &mut [T]) {
    triangle.fill(T::ZERO);
    inverse.fill(T::ZERO);
    for k in 0..n {
        let rest = |triangle: &[T], c: usize| {
            (0..k).fold(gram[k * n + c], |rest, r| rest - triangle[r * n + k].conjugate() * triangle[r * n + c])
        };
        let pivot = rest(triangle, k).real();
        if pivot > dependent * gram[k * n + k].real() {
            let scale = pivot.sqrt().recip();
            (k..n).for_each(|c| triangle[k * n + c] = rest(triangle, c).times(scale));
            inverse[k * n + k] = T::from_real(scale);
            for r in 0..k {
                let sum = (r..k).fold(T::ZERO, |sum, c| sum + inverse[r * n + c] * triangle[c * n + k]);
                inverse[r * n + k] = sum.times(-scale);
            }
        }
    }
}

/// Adds a line's share to a Gram matrix.
#[inline(always)]
pub(crate) fn add_outer_product<T: Scalar>(line: &[T], gram: &mut [T]) {
    for (sums, &left) in gram.chunks_exact_mut(line.len()).zip(line).filter(|term| *term.1 != T::ZERO) {
        sums.iter_mut().zip(line).for_each(|(sum, &right)| *sum += left.conjugate() * right);
    }
}

/// Adds a line times a matrix with rows as long as `out`, which is a multiple of `LANES`.
#[inline(always)]
pub(crate) fn add_product<T: Scalar, const LANES: usize>(line: &[T], matrix: &[T], out: &mut [T]) {
    let width = out.len();
    for (strip, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let mut sums = *out;
        for r in 0..line.len() {
            let values = &matrix[r * width + strip * LANES..][..LANES];
            for lane in 0..LANES {
                sums[lane] += line[r] * values[lane];
            }
        }
        *out = sums;
    }
}
