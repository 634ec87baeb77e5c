//! The reductions of a vector program: the sums and peaks that they are made of, and their values.

use super::step::Slot;
use crate::base::recycled::{Recyclable, spares};
use crate::base::scalar::larger;
use crate::base::tree_sum::TreeSum;
use num_complex::Complex64;
use std::ops::Range;

/// Terms are formed and added in double precision, whatever the scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    /// One sum, or two (real, imaginary) for complex scalars; `conjugate` applies to `a`.
    Dot { a: Slot, b: Slot, conjugate: bool },
    /// One sum, or two for complex scalars.
    Sum(Slot),
    /// One sum, of moduli.
    Norm1(Slot),
    /// Three sums of squared moduli, as in Blue's algorithm: see [`norm2_terms`].
    Norm2(Slot),
    /// One peak, of moduli.
    NormInf(Slot),
    /// One peak, of real parts.
    Maximum(Slot),
    /// One peak, of negated real parts.
    Minimum(Slot),
}

/// 2⁻⁴⁸⁰ and 2⁴⁸⁰: between them, squares and their sums stay normal.
pub(crate) const MODERATE: Range<f64> = f64::from_bits((1023 - 480) << 52)..f64::from_bits((1023 + 480) << 52);
/// 2⁶⁰⁰ brings the other entries among them.
pub(crate) const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);

/// An entry's terms for the sums of moderate, tiny and huge squares. Two of the three are zero.
#[inline(always)]
pub(crate) fn norm2_terms(re: f64, im: f64) -> [f64; 3] {
    let square = |scale: f64| (re * scale) * (re * scale) + (im * scale) * (im * scale);
    match re.abs().max(im.abs()) {
        size if size < MODERATE.start => [0.0, square(RESCALE), 0.0],
        size if size > MODERATE.end => [0.0, 0.0, square(1.0 / RESCALE)],
        _ => [square(1.0), 0.0, 0.0],
    }
}

/// How many sums and how many peaks some reductions are made of.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PartCount {
    pub sums: usize,
    pub peaks: usize,
}

impl PartCount {
    #[inline]
    pub fn total(self) -> usize {
        self.sums + self.peaks
    }
}

impl std::ops::AddAssign for PartCount {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.sums += more.sums;
        self.peaks += more.peaks;
    }
}

impl Reduction {
    #[inline]
    pub fn parts(self, complex: bool) -> PartCount {
        match self {
            Reduction::Dot { .. } | Reduction::Sum(_) => PartCount { sums: 1 + usize::from(complex), peaks: 0 },
            Reduction::Norm1(_) => PartCount { sums: 1, peaks: 0 },
            Reduction::Norm2(_) => PartCount { sums: 3, peaks: 0 },
            Reduction::NormInf(_) | Reduction::Maximum(_) | Reduction::Minimum(_) => PartCount { sums: 0, peaks: 1 },
        }
    }

    /// The slots that it reads, which may be the same.
    #[inline]
    pub fn inputs(self) -> [Slot; 2] {
        match self {
            Reduction::Dot { a, b, .. } => [a, b],
            Reduction::Sum(a)
            | Reduction::Norm1(a)
            | Reduction::Norm2(a)
            | Reduction::NormInf(a)
            | Reduction::Maximum(a)
            | Reduction::Minimum(a) => [a, a],
        }
    }
}

/// The value of each of a program's reductions.
pub(crate) struct Values(pub Vec<Complex64>);

impl Default for Values {
    /// Spares change places, so each has room for all but the longest passes from the start.
    fn default() -> Self {
        Values(Vec::with_capacity(64))
    }
}

impl Recyclable for Values {
    spares!(Values);

    #[inline]
    fn clear(&mut self) {
        self.0.clear();
    }
}

impl Values {
    /// Appends those of `reductions`, from their sums and peaks over all entries.
    #[inline]
    pub fn extend(
        &mut self,
        reductions: impl Iterator<Item = Reduction>,
        complex: bool,
        mut sums: impl Iterator<Item = f64>,
        peaks: &[f64],
    ) {
        let mut peaks = peaks.iter().copied();
        let mut sum = || sums.next().expect("a sum for each part");
        let mut peak = || peaks.next().expect("a peak for each part");
        for reduction in reductions {
            self.0.push(match reduction {
                Reduction::Dot { .. } | Reduction::Sum(_) => Complex64::new(sum(), if complex { sum() } else { 0.0 }),
                Reduction::Norm1(_) => sum().into(),
                Reduction::Norm2(_) => match [sum(), sum(), sum()] {
                    [moderate, tiny, huge] if (moderate + tiny + huge).is_nan() => f64::NAN,
                    [moderate, _, huge] if huge > 0.0 => (huge + moderate / RESCALE / RESCALE).sqrt() * RESCALE,
                    [0.0, tiny, _] => tiny.sqrt() / RESCALE,
                    [moderate, tiny, _] => (moderate + tiny / RESCALE / RESCALE).sqrt(),
                }
                .into(),
                Reduction::NormInf(_) => larger(peak(), 0.0).into(),
                Reduction::Maximum(_) => peak().into(),
                Reduction::Minimum(_) => (-peak()).into(),
            });
        }
    }
}

/// A program's reductions over a range of global indices, in the order of its steps.
#[derive(Clone, Debug)]
pub(crate) struct Partials {
    pub sums: Vec<TreeSum>,
    /// Greatest values by [`larger`]; −∞ for no entries.
    pub peaks: Vec<f64>,
}

impl Partials {
    pub fn empty(parts: PartCount, start: usize) -> Self {
        Partials { sums: vec![TreeSum::at(start); parts.sums], peaks: vec![f64::NEG_INFINITY; parts.peaks] }
    }

    /// Appends those of the range that follows.
    pub fn append(&mut self, next: &Partials) {
        self.sums.iter_mut().zip(&next.sums).for_each(|(sum, next)| sum.append(next));
        self.peaks.iter_mut().zip(&next.peaks).for_each(|(peak, &next)| *peak = larger(*peak, next));
    }
}
