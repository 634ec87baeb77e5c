//! The record of a factorisation's pivots. The matrix is scaled to entries near 1.

use super::Symmetry;
use crate::backend::cpu::sparse::residual::size;
use crate::base::scalar::Scalar;

/// A pivot whose whole column is no larger is rounding error.
pub(crate) const ZERO_PIVOT: f64 = 2e-14;
/// What replaces a useless pivot: near √ε, which balances the change to the matrix against the growth.
pub(crate) const REPLACEMENT: f64 = 1e-8;
/// An LU with a larger pivot has lost half its digits.
const LARGEST_PIVOT: f64 = 1e8;

/// How the pivots of a factorisation turned out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pivots {
    pub pairs: usize,
    /// Counted again for each front that they leave.
    pub delayed: usize,
    /// Replaced, since their whole column was zero.
    pub zero: usize,
    /// Whether one of those was zero exactly, and not only to rounding.
    pub has_exact_zero: bool,
    /// Replaced, since they were too small for their column and could not be delayed.
    pub perturbed: usize,
    /// The first row, numbered as in the structure, of either kind.
    pub first_replaced: u32,
    /// Single pivots with a positive real part.
    pub positive: usize,
    pub least: f64,
    /// Of the single pivots.
    pub largest: f64,
    pub is_finite: bool,
}

impl Default for Pivots {
    fn default() -> Self {
        Pivots {
            pairs: 0,
            delayed: 0,
            zero: 0,
            has_exact_zero: false,
            perturbed: 0,
            first_replaced: u32::MAX,
            positive: 0,
            least: f64::INFINITY,
            largest: 0.0,
            is_finite: true,
        }
    }
}

impl Pivots {
    pub fn merged(self, other: Pivots) -> Pivots {
        Pivots {
            pairs: self.pairs + other.pairs,
            delayed: self.delayed + other.delayed,
            zero: self.zero + other.zero,
            has_exact_zero: self.has_exact_zero || other.has_exact_zero,
            perturbed: self.perturbed + other.perturbed,
            first_replaced: self.first_replaced.min(other.first_replaced),
            positive: self.positive + other.positive,
            least: self.least.min(other.least),
            largest: self.largest.max(other.largest),
            is_finite: self.is_finite && other.is_finite,
        }
    }

    /// Counts a pivot that has no larger rival, and gives it or its replacement.
    #[inline(always)]
    pub fn counted<T: Scalar>(&mut self, row: u32, pivot: T, zero_pivot: f64) -> T {
        if size(pivot) <= zero_pivot {
            self.zero += 1;
            self.has_exact_zero |= pivot == T::ZERO;
            self.first_replaced = self.first_replaced.min(row);
            return T::from_real(REPLACEMENT);
        }
        self.positive += usize::from(pivot.real() > 0.0);
        self.least = self.least.min(size(pivot));
        self.largest = self.largest.max(size(pivot));
        pivot
    }

    /// Whether multipliers that each passed the threshold have compounded. Replaced pivots explain any growth.
    pub fn have_grown(&self, symmetry: Symmetry) -> bool {
        symmetry == Symmetry::General && self.largest > LARGEST_PIVOT && self.replaced() == 0
    }

    pub fn replaced(&self) -> usize {
        self.zero + self.perturbed
    }
}
