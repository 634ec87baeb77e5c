//! The reductions of a vector program. Each tile leaves a few partial sums, which are joined once
//! for a whole node of the [tree](crate::base::tree_sum).

use super::sparse::bsr::squared;
use crate::backend::reduction::{MODERATE, Reduction, norm2_terms};
use crate::backend::step::Slot;
use crate::base::scalar::{Scalar, larger};
use crate::base::tree_sum::sum_node;
use std::ops::Range;

/// So many terms give four partial sums at once.
#[cfg(any(target_arch = "x86_64", test))]
const RUN: usize = 64;
const TERMS_PER_PART: usize = 16;
/// 2⁻⁷⁰⁰ and 2⁹⁶⁰. A part between them holds no huge square. Tiny ones are below 2⁻⁹⁵⁹, and each of its four levels
/// of additions carries their effect up by at most 55 bits, so they change no bit of it or of the norm.
const PLAIN: Range<f64> = f64::from_bits((1023 - 700) << 52)..f64::from_bits((1023 + 960) << 52);

#[inline(always)]
fn sum_part(term: impl Fn(usize) -> f64) -> f64 {
    let pair = |k: usize| term(k) + term(k + 1);
    ((pair(0) + pair(2)) + (pair(4) + pair(6))) + ((pair(8) + pair(10)) + (pair(12) + pair(14)))
}

/// The partial sums of any terms. Zeros fill up the last.
#[inline(always)]
fn add_terms<T: Scalar>(parts: &mut [f64], a: &[T], b: &[T], term: impl Fn(T, T) -> f64) {
    let (a_groups, a_rest) = a.as_chunks::<TERMS_PER_PART>();
    let (b_groups, b_rest) = b.as_chunks::<TERMS_PER_PART>();
    for (part, (a, b)) in parts.iter_mut().zip(a_groups.iter().zip(b_groups)) {
        *part = sum_part(|k| term(a[k], b[k]));
    }
    if let Some(last) = parts.get_mut(a_groups.len()) {
        let mut terms = [0.0; TERMS_PER_PART];
        for (slot, (&a, &b)) in terms.iter_mut().zip(a_rest.iter().zip(b_rest)) {
            *slot = term(a, b);
        }
        *last = sum_part(|k| terms[k]);
    }
}

/// The partial sums of the products of real parts. Compilers shuffle far more than this when they add neighbours.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn add_products_avx2<T: Scalar>(parts: &mut [f64], a: &[T], b: &[T]) {
    use std::arch::x86_64::*;
    let wide = |four: &[T; 4]| match T::IS_SINGLE {
        true => _mm256_cvtps_pd(bytemuck::cast(*four)),
        false => bytemuck::cast(*four),
    };
    let pairs = |one, other| _mm256_add_pd(_mm256_unpacklo_pd(one, other), _mm256_unpackhi_pd(one, other));
    let join = |first, second, third, fourth| {
        let low = pairs(first, second);
        let high = pairs(third, fourth);
        _mm256_add_pd(_mm256_permute2f128_pd::<0x21>(low, high), _mm256_blend_pd::<0b1100>(low, high))
    };
    let runs = a.as_chunks::<RUN>().0.iter().zip(b.as_chunks::<RUN>().0);
    for (parts, (a, b)) in parts.as_chunks_mut::<4>().0.iter_mut().zip(runs) {
        let terms = |k: usize| _mm256_mul_pd(wide(&a.as_chunks().0[k]), wide(&b.as_chunks().0[k]));
        let mut quads = [_mm256_setzero_pd(); 4];
        for k in 0..4 {
            quads[k] = join(terms(4 * k), terms(4 * k + 1), terms(4 * k + 2), terms(4 * k + 3));
        }
        *parts = bytemuck::cast(join(quads[0], quads[1], quads[2], quads[3]));
    }
}

/// Adds the leading products that the processor has a faster way for, and returns their number.
#[inline(always)]
fn add_whole_runs<T: Scalar>(parts: &mut [f64], a: &[T], b: &[T]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if a.len() >= RUN && std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        unsafe { add_products_avx2(parts, a, b) };
        return a.len() / RUN * RUN;
    }
    let _ = (parts, a, b);
    0
}

/// A thread's partial sums within one node.
pub(super) struct Adder<'a> {
    /// How many parts each sum has. The terms of those that are missing are zero.
    filled: &'a mut [u64],
    /// `room` for each sum, and then as much again for joining them.
    parts: &'a mut [f64],
    room: usize,
    /// The parts before the present tile.
    passed: usize,
}

impl<'s> Adder<'s> {
    /// The scratch space that one needs.
    #[inline]
    pub fn doubles(sums: usize, longest_node: usize) -> usize {
        (sums + 1) * longest_node.div_ceil(TERMS_PER_PART) + sums
    }

    #[inline(always)]
    pub fn new(scratch: &'s mut [f64], sums: usize, longest_node: usize) -> Self {
        let room = longest_node.div_ceil(TERMS_PER_PART);
        let (parts, rest) = scratch.split_at_mut((sums + 1) * room);
        let filled: &mut [u64] = bytemuck::cast_slice_mut(&mut rest[..sums]);
        filled.fill(0);
        Adder { filled, parts, room, passed: 0 }
    }

    /// The present tile's parts of a sum.
    #[inline(always)]
    fn parts(&mut self, sum: usize, terms: usize) -> &mut [f64] {
        let end = self.passed + terms.div_ceil(TERMS_PER_PART);
        let filled = std::mem::replace(&mut self.filled[sum], end as u64) as usize;
        let parts = &mut self.parts[sum * self.room..][..end];
        if filled < self.passed {
            parts[filled..self.passed].fill(0.0);
        }
        &mut parts[self.passed..]
    }

    #[inline(always)]
    fn add<T: Scalar>(&mut self, sum: usize, a: &[T], b: &[T], term: impl Fn(T, T) -> f64) {
        add_terms(self.parts(sum, a.len()), a, b, term);
    }

    /// For real scalars.
    #[inline(always)]
    fn add_products<T: Scalar>(&mut self, sum: usize, a: &[T], b: &[T]) {
        let parts = self.parts(sum, a.len());
        let done = add_whole_runs(parts, a, b);
        add_terms(&mut parts[done / TERMS_PER_PART..], &a[done..], &b[done..], |a, b| a.real() * b.real());
    }

    /// The three sums of [`norm2_terms`]. Most often all entries are moderate, and only the first gets terms.
    #[inline(always)]
    fn add_squares<T: Scalar>(&mut self, sum: usize, a: &[T]) {
        match T::IS_COMPLEX {
            true => self.add(sum, a, a, |a, _| squared(a)),
            false => self.add_products(sum, a, a),
        }
        let are_plain =
            |parts: &[f64]| parts.iter().fold(true, |all, &part| all & (PLAIN.start < part) & (part < PLAIN.end));
        if T::IS_SINGLE || are_plain(self.parts(sum, a.len())) || all_moderate(a) {
            return;
        }
        for class in 0..3 {
            self.add(sum + class, a, a, |a, _| norm2_terms(a.real(), a.imag())[class]);
        }
    }

    /// Takes a tile's terms. The reduction's sums are numbered from `sum` on.
    #[inline(always)]
    pub fn reduce<'a, T: Scalar>(
        &mut self,
        reduction: Reduction,
        read: impl Fn(Slot) -> &'a [T],
        sum: usize,
        peaks: &mut [f64],
    ) {
        match reduction {
            Reduction::Dot { a, b, .. } if !T::IS_COMPLEX => self.add_products(sum, read(a), read(b)),
            Reduction::Dot { a, b, conjugate } => {
                let [a, b] = [a, b].map(read);
                let sign = if conjugate { -1.0 } else { 1.0 };
                self.add(sum, a, b, |a, b| a.real() * b.real() - sign * a.imag() * b.imag());
                self.add(sum + 1, a, b, |a, b| a.real() * b.imag() + sign * a.imag() * b.real());
            }
            Reduction::Sum(a) => {
                self.add(sum, read(a), read(a), |a, _| a.real());
                if T::IS_COMPLEX {
                    self.add(sum + 1, read(a), read(a), |a, _| a.imag());
                }
            }
            Reduction::Norm1(a) => self.add(sum, read(a), read(a), |a, _| a.modulus()),
            Reduction::Norm2(a) => self.add_squares(sum, read(a)),
            Reduction::NormInf(a) => peaks[0] = larger(peaks[0], peak(read(a), |a| a.modulus())),
            Reduction::Maximum(a) => peaks[0] = larger(peaks[0], peak(read(a), |a| a.real())),
            Reduction::Minimum(a) => peaks[0] = larger(peaks[0], peak(read(a), |a| -a.real())),
        }
    }

    #[inline(always)]
    pub fn end_tile(&mut self, len: usize) {
        self.passed += len / TERMS_PER_PART;
    }

    /// Writes the node's value of each sum.
    #[inline(always)]
    pub fn end_node(&mut self, sums: &mut [f64]) {
        self.passed = 0;
        let (all, spare) = self.parts.split_at_mut(sums.len() * self.room);
        for (number, (sum, filled)) in sums.iter_mut().zip(&mut *self.filled).enumerate() {
            *sum = sum_node(&mut all[number * self.room..][..std::mem::take(filled) as usize], spare);
        }
    }
}

#[inline(always)]
fn all_moderate<T: Scalar>(entries: &[T]) -> bool {
    let mut extreme = 0u64;
    for entry in entries {
        let size = if T::IS_COMPLEX { entry.real().abs().max(entry.imag().abs()) } else { entry.real().abs() };
        extreme |= u64::from((size > MODERATE.end) | ((size < MODERATE.start) & (size > 0.0)));
    }
    extreme == 0
}

/// The greatest value by `larger`, found among integers of the same order, which vectorises.
#[inline(always)]
fn peak<T: Scalar>(entries: &[T], value: impl Fn(T) -> f64) -> f64 {
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let mut most = i64::MIN;
    for &entry in entries {
        let value = value(entry);
        most = most.max(if value.is_nan() { i64::MAX } else { flip(value.to_bits() as i64) });
    }
    f64::from_bits(flip(most) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::values;

    #[test]
    fn the_portable_and_the_vector_path_give_the_pairwise_sums() {
        let [a, b] = [1, 2].map(|seed| values::<f64>(2 * RUN + 27, seed));
        let mut terms: Vec<f64> = a.iter().zip(&b).map(|(a, b)| a * b).collect();
        let expected: Vec<f64> = terms.chunks_mut(TERMS_PER_PART).map(|terms| sum_node(terms, &mut [0.0; 4])).collect();
        let mut scratch = vec![f64::NAN; Adder::doubles(2, a.len())];
        let mut adder = Adder::new(&mut scratch, 2, a.len());
        adder.add(0, &a, &b, |a, b| a * b);
        adder.add_products(1, &a, &b);
        (0..2).for_each(|sum| assert_eq!(adder.parts(sum, a.len()), expected));
    }
}
