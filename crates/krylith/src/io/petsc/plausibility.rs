//! Tells apart two types of one width, such as a double and a pair of singles, by their values.
//!
//! Read as the wrong type, numbers lose their regularity: short fractions grow, sizes scatter, and
//! an imaginary part has nothing to do with its real part. So the right reading is the one that
//! takes fewer bits to describe (minimum description length).

use super::numbers::Encoded;
use super::objects::Objects;
use super::scalar::{Normalised, PetscScalar, Precision, rounded_quad};
use crate::base::error::Result;
use crate::io::read_failed;
use std::collections::{BTreeSet, HashSet};
use std::io::Read;

const SAMPLED_OBJECTS: usize = 8;
const RUNS_PER_OBJECT: u64 = 64;
const VALUES_PER_RUN: u64 = 16;

/// Double precision is by far the commonest, so it keeps the benefit of this much doubt, in bits.
const TOLERATED: f64 = 3.0;
/// The saving that proves another type, in all and for each value.
const PROOF: f64 = 16.0;
const PROOF_PER_VALUE: f64 = 1.5;
/// If the second halves of the values are all but zero, the first halves alone must show it. Doubles
/// with fractions of 20 bits then look just like singles.
const PROOF_PER_HALF_VALUE: f64 = 13.0;

const NOT_FINITE: f64 = 64.0;
const STRAY_IMAGINARY_PART: f64 = 16.0;
/// Fractions of so many bits recur by chance, so only the first few of them are remembered.
const LONGEST_COMMON_FRACTION: u32 = 12;
const FIRST_FRACTIONS: usize = 6;
/// The powers of two that the middle half of the distinct values usually lies within.
const USUAL_SPREAD: f64 = 4.0;

/// The distinct nonzero words of `bytes` bytes in runs of values from all over the file.
pub(super) fn sample(file: &Encoded, objects: &Objects, bytes: u64) -> Result<Vec<u128>> {
    let mut words = Vec::new();
    let mut run = Vec::new();
    for object in objects.all().take(SAMPLED_OBJECTS) {
        let count = (object.end - object.values) / bytes;
        for first in (0..count).step_by(count.div_ceil(RUNS_PER_OBJECT).max(VALUES_PER_RUN) as usize) {
            run.resize((VALUES_PER_RUN.min(count - first) * bytes) as usize, 0);
            file.contents.reader(object.values + first * bytes).read_exact(&mut run).map_err(read_failed)?;
            let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| (word << 8) | u128::from(byte));
            words.extend(run.chunks(bytes as usize).map(word));
        }
    }
    let mut seen = HashSet::from([0]);
    words.retain(|&word| seen.insert(word));
    Ok(words)
}

/// The bits that say a small count.
fn count_cost(count: u32) -> f64 {
    1.5 * f64::from(1 + count).log2()
}

fn fraction_len(number: Normalised) -> u32 {
    128 - number.fraction.trailing_zeros()
}

/// The digits of the shortest decimal that gives the number back.
fn decimal_digits(precision: Precision, bits: u128) -> Option<u32> {
    let text = match precision {
        Precision::Single => format!("{:e}", f32::from_bits(bits as u32)),
        Precision::Double => format!("{:e}", f64::from_bits(bits as u64)),
        Precision::Quad => format!("{:e}", rounded_quad(bits).filter(|double| double.is_normal())?),
    };
    let digits = text.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count() as u32;
    // More digits say nothing of a quad's last bits.
    (digits <= 12).then_some(digits)
}

/// Describes numbers one by one, each with the help of the earlier ones.
struct Description {
    precision: Precision,
    all_whole: bool,
    /// The cost of each number, if their sizes spread unusually far.
    surprise: f64,
    exponents: BTreeSet<i32>,
    fractions: HashSet<u128>,
    last_imaginary_exponent: Option<i32>,
}

impl Description {
    fn exponent_cost(&mut self, exponent: i32) -> f64 {
        let known = self.exponents.len() as f64;
        let neighbours = [self.exponents.range(..exponent).next_back(), self.exponents.range(exponent..).next()];
        let distance = neighbours.into_iter().flatten().map(|seen| seen.abs_diff(exponent)).min().unwrap_or(0);
        self.exponents.insert(exponent);
        known.log2() + self.surprise + 2.0 * f64::from(1 + distance).log2()
    }

    /// The shortest of the ways to give it.
    fn fraction_cost(&mut self, bits: u128, number: Normalised) -> f64 {
        let len = fraction_len(number);
        let widened = |from: Precision| (len <= from.fraction_bits()).then(|| f64::from(from.fraction_bits() + 3));
        let decimal = |digits| f64::from(digits) * std::f64::consts::LOG2_10 + count_cost(digits);
        let ways = [
            Some(f64::from(len + 1) + count_cost(len)),
            widened(Precision::Single),
            widened(Precision::Double),
            decimal_digits(self.precision, bits).map(decimal),
            self.all_whole.then(|| f64::from(number.exponent + 1)),
            self.fractions.contains(&number.fraction).then(|| 2.0 + (self.fractions.len() as f64).log2()),
        ];
        if len > LONGEST_COMMON_FRACTION || self.fractions.len() < FIRST_FRACTIONS {
            self.fractions.insert(number.fraction);
        }
        ways.into_iter().flatten().fold(f64::from(self.precision.fraction_bits() + 1), f64::min)
    }

    fn part_cost(&mut self, bits: u128) -> f64 {
        match self.precision.normalised(bits) {
            None => 0.0,
            Some(number) if number.exponent > self.precision.largest_exponent() => NOT_FINITE,
            Some(number) => self.exponent_cost(number.exponent) + self.fraction_cost(bits, number),
        }
    }

    fn value_cost(&mut self, [re, im]: [u128; 2]) -> f64 {
        let parts = self.part_cost(re) + self.part_cost(im);
        let Some(im) = self.precision.normalised(im) else { return parts };
        let reach = if self.precision == Precision::Single { 64 } else { 200 };
        let is_far = self.precision.normalised(re).is_some_and(|re| re.exponent.abs_diff(im.exponent) > reach);
        let last = self.last_imaginary_exponent.replace(im.exponent);
        let is_stray = is_far && last.is_none_or(|last| last.abs_diff(im.exponent) > 8);
        // One more bit for its sign.
        parts + 1.0 + if is_stray { STRAY_IMAGINARY_PART } else { 0.0 }
    }
}

/// The bits that describe the words as values of a type.
fn cost(words: &[u128], scalar: PetscScalar) -> f64 {
    let precision = scalar.precision();
    let shift = if scalar.is_complex() { 8 * precision.bytes() } else { 0 };
    let values = || words.iter().map(|word| [word >> shift, word & ((1 << shift) - 1)]);
    let is_whole = |number: Normalised| fraction_len(number) as i32 <= number.exponent;
    let numbers = || values().flatten().filter_map(|part| precision.normalised(part));
    let mut exponents: Vec<_> = numbers().map(|number| number.exponent).collect();
    exponents.sort_unstable();
    let middle = &exponents[exponents.len() / 4..exponents.len() - exponents.len() / 4];
    let spread = middle.last().unwrap_or(&0) - middle.first().unwrap_or(&0);
    let mut description = Description {
        precision,
        all_whole: numbers().all(is_whole),
        surprise: 2.0 * (f64::from(spread) / USUAL_SPREAD).max(1.0).log2(),
        exponents: BTreeSet::from([0]),
        fractions: HashSet::new(),
        last_imaginary_exponent: None,
    };
    values().map(|value| description.value_cost(value)).sum()
}

/// The bits that are saved by reading the words as the `other` type instead of the `usual` one.
pub(super) fn saving(words: &[u128], usual: PetscScalar, other: PetscScalar) -> f64 {
    cost(words, usual) - cost(words, other)
}

/// Whether these are doubles that were singles once. Their last three bits spill into the second half,
/// which as an imaginary part would be zero of either sign, ±2, or absurd.
fn are_widened_singles(words: &[u128]) -> bool {
    let spilt: HashSet<_> = words.iter().map(|&word| word as u32).collect();
    words.len() >= 8 && spilt.len() >= 4 && spilt.iter().all(|half| half << 3 == 0)
}

/// Whether the ends of long fractions show, as imaginary parts that are huge and dwarf their real parts.
fn have_long_fractions(words: &[u128]) -> bool {
    let is_absurd = |word: &&u128| {
        let [re, im] = [**word >> 32, **word].map(|part| f32::from_bits(part as u32).abs());
        im > 1e19 && im > 1e10 * re && re > 0.0
    };
    let absurd: HashSet<_> = words.iter().filter(is_absurd).map(|&word| word as u32).collect();
    absurd.len() >= 2
}

/// The type of the words, or `None` if they leave a doubt.
pub(super) fn choose(words: &[u128], usual: PetscScalar, other: PetscScalar) -> Option<PetscScalar> {
    if usual == PetscScalar::RealDouble && (are_widened_singles(words) || have_long_fractions(words)) {
        return Some(usual);
    }
    let second_half = (1 << (4 * usual.bytes() - 2)) - 1;
    let per_value =
        if words.iter().all(|word| word & second_half == 0) { PROOF_PER_HALF_VALUE } else { PROOF_PER_VALUE };
    match saving(words, usual, other) {
        saving if saving <= TOLERATED => Some(usual),
        saving if saving >= PROOF + per_value * words.len() as f64 => Some(other),
        _ => None,
    }
}
