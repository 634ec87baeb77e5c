//! Counts the bits that describe a sample, if its values have a given type.
//!
//! Read as the wrong type, numbers lose their regularity: short fractions grow, sizes scatter, an
//! imaginary part has nothing to do with its real part, and a matrix's row is out of balance.

use super::sample::Sample;
use super::scalar::{PetscScalar, Precision, rounded_quad};
use std::collections::{BTreeSet, HashSet};

/// Not finite, or a quad that no double comes near.
const OUT_OF_RANGE: f64 = 128.0;
const STRAY_IMAGINARY_PART: f64 = 32.0;
/// Real data in fixed point has at most so many bits after the point. Complex data counts only if it is whole.
const FIXED_POINT_BITS: i32 = 24;
/// Shorter fractions recur by chance.
const SHORTEST_TELLING_FRACTION: u32 = 13;
/// The powers of two that the middle half of the distinct numbers usually lies within.
const USUAL_SPREAD: f64 = 4.0;
/// The most that a row's cancellation counts, and the most that an entry which dwarfs the others does.
const MOST_CANCELLATION: f64 = 12.0;
const MOST_DOMINANCE: f64 = 4.0;

/// A nonzero real or imaginary part, as 1.`fraction` times 2 to the `exponent`.
#[derive(Clone, Copy)]
struct Number {
    exponent: i32,
    fraction: u128,
    fraction_len: u32,
    value: f64,
}

impl Number {
    fn new(precision: Precision, bits: u128) -> Option<Self> {
        let number = precision.normalised(bits)?;
        let value = match precision {
            Precision::Single => f32::from_bits(bits as u32).into(),
            Precision::Double => f64::from_bits(bits as u64),
            Precision::Quad => rounded_quad(bits).unwrap_or(f64::INFINITY),
        };
        let fraction_len = 128 - number.fraction.trailing_zeros();
        Some(Number { exponent: number.exponent, fraction: number.fraction, fraction_len, value })
    }

    /// The digits of the shortest decimal that gives the number back.
    fn decimal_digits(self, precision: Precision) -> Option<u32> {
        let text = match precision {
            Precision::Single => format!("{:e}", self.value as f32),
            _ => format!("{:e}", self.value),
        };
        let digits = text.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count() as u32;
        // More digits say nothing of a quad's last bits.
        (self.value.is_normal() && digits <= 12).then_some(digits)
    }
}

/// The real and the imaginary part.
fn parts(word: u128, scalar: PetscScalar) -> [Option<Number>; 2] {
    let precision = scalar.precision();
    let shift = if scalar.is_complex() { 8 * precision.bytes() } else { 0 };
    [word >> shift, word & ((1 << shift) - 1)].map(|bits| Number::new(precision, bits))
}

/// The bits that say a small count.
fn count_cost(count: u32) -> f64 {
    1.5 * f64::from(1 + count).log2()
}

/// Gives each exponent by its distance from an earlier one.
fn exponents_cost(numbers: &[Number]) -> f64 {
    let mut sorted: Vec<_> = numbers.iter().map(|number| number.exponent).collect();
    sorted.sort_unstable();
    let middle = &sorted[sorted.len() / 4..sorted.len() - sorted.len() / 4];
    let spread = middle.last().unwrap_or(&0) - middle.first().unwrap_or(&0);
    let surprise = (f64::from(spread) / USUAL_SPREAD).max(1.0).log2();
    let mut seen = BTreeSet::from([0]);
    let mut cost = 0.0;
    for &Number { exponent, .. } in numbers {
        let neighbours = [seen.range(..exponent).next_back(), seen.range(exponent..).next()];
        let distance = neighbours.into_iter().flatten().map(|&near| exponent.abs_diff(near)).min().unwrap_or(0);
        cost += (seen.len() as f64).log2() + 2.0 * f64::from(1 + distance).log2() + surprise;
        seen.insert(exponent);
    }
    cost
}

/// Gives each fraction in the shortest of several ways.
fn fractions_cost(numbers: &[Number], scalar: PetscScalar) -> f64 {
    let precision = scalar.precision();
    let places = numbers.iter().map(|number| number.fraction_len as i32 - number.exponent).fold(0, i32::max);
    let is_fixed_point = places <= if scalar.is_complex() { 0 } else { FIXED_POINT_BITS };
    let decimal = |digits| f64::from(digits) * std::f64::consts::LOG2_10 + count_cost(digits);
    let mut seen = HashSet::new();
    let mut cost = 0.0;
    for number in numbers {
        let len = number.fraction_len;
        let widened = |from: Precision| (len <= from.fraction_bits()).then(|| f64::from(from.fraction_bits() + 3));
        let ways = [
            Some(f64::from(len + 1) + count_cost(len)),
            widened(Precision::Single),
            widened(Precision::Double),
            number.decimal_digits(precision).map(decimal),
            is_fixed_point.then(|| f64::from(number.exponent + places + 1)),
            seen.contains(&number.fraction).then(|| 6.0 + (seen.len() as f64).log2()),
        ];
        cost += ways.into_iter().flatten().fold(f64::from(precision.fraction_bits() + 1), f64::min);
        if len >= SHORTEST_TELLING_FRACTION {
            seen.insert(number.fraction);
        }
    }
    cost
}

/// If all the numbers are powers of two, gives their range and then each one's place in it.
fn powers_of_two_cost(numbers: &[Number]) -> Option<f64> {
    let lowest = numbers.iter().map(|number| number.exponent).min()?;
    let highest = numbers.iter().map(|number| number.exponent).max()?;
    let range = 2.0 + count_cost(lowest.unsigned_abs()) + count_cost(highest.unsigned_abs());
    let places = numbers.len() as f64 * f64::from(highest - lowest + 1).log2();
    numbers.iter().all(|number| number.fraction == 0).then_some(range + places)
}

/// The end of a long fraction, taken for an imaginary part, has any size at all.
fn imaginary_cost([re, im]: [Option<Number>; 2], precision: Precision) -> f64 {
    let Some(im) = im else { return 0.0 };
    let usual = if precision == Precision::Single { -60..=32 } else { -200..=200 };
    let is_stray = re.is_some_and(|re| !usual.contains(&(im.exponent - re.exponent)));
    // One more bit for its sign.
    1.0 + if is_stray { STRAY_IMAGINARY_PART } else { 0.0 }
}

/// The rows of most matrices nearly sum to zero, and no entry dwarfs the others. So 4 and -1 in a row
/// of five are likelier than the same bytes as doubles, 512 and -1/128.
fn row_cost(row: &[u128], scalar: PetscScalar) -> f64 {
    let reals = reals(row, scalar);
    let total: f64 = reals.iter().map(|re| re.abs()).sum();
    if reals.len() < 2 || !total.is_normal() {
        return 0.0;
    }
    let largest = reals.iter().map(|re| re.abs()).fold(0.0, f64::max);
    let cancellation = (total / reals.iter().sum::<f64>().abs()).log2().min(MOST_CANCELLATION);
    // A quad taken for a double shrinks the ratios instead, so that dominance would favour the mistake.
    let most_dominance = if scalar.bytes() == 8 { MOST_DOMINANCE } else { 0.0 };
    (largest / (total - largest)).log2().clamp(0.0, most_dominance) - cancellation
}

pub(super) fn cost(sample: &Sample, scalar: PetscScalar) -> f64 {
    let precision = scalar.precision();
    let values: Vec<_> = sample.words.iter().map(|&word| parts(word, scalar)).collect();
    let numbers: Vec<_> = values.iter().flatten().flatten().copied().collect();
    let one_by_one = exponents_cost(&numbers) + fractions_cost(&numbers, scalar);
    let together = powers_of_two_cost(&numbers).filter(|_| precision != Precision::Single);
    let out_of_range = numbers.iter().filter(|number| number.value == 0.0 || !number.value.is_finite()).count();
    together.unwrap_or(f64::INFINITY).min(one_by_one)
        + OUT_OF_RANGE * out_of_range as f64
        + values.iter().map(|&value| imaginary_cost(value, precision)).sum::<f64>()
        + row_cost(&sample.row, scalar)
}

/// The nonzero real parts.
pub(super) fn reals(words: &[u128], scalar: PetscScalar) -> Vec<f64> {
    words.iter().filter_map(|&word| parts(word, scalar)[0]).map(|re| re.value).collect()
}
