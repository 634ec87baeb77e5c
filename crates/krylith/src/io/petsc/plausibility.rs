//! Chooses between two types of one width, such as a double and a pair of singles.
//!
//! The right one has the shorter `description`. Double precision is by far the commonest, and is
//! what Krylith writes, so it has the benefit of the doubt. All thresholds are in bits.

use super::description::{cost, reals};
use super::sample::Sample;
use super::scalar::PetscScalar;
use std::collections::HashSet;

/// A smaller saving is not worth a warning.
const NOTICEABLE: f64 = 3.0;
/// No number is commoner than 1, and its bytes make an odd one in the other type.
const WORTH_OF_ONE: f64 = 12.0;
/// Short fractions with widely spread exponents save this much, for each value after the first few.
const TOLERATED_PER_VALUE: f64 = 1.25;
const FEW_VALUES: usize = 4;
/// The saving that proves the other type, in all and for each value.
const PROOF: f64 = 24.0;
const PROOF_PER_VALUE: f64 = 1.5;
/// If the second halves of most values are all but zero, the first halves alone must show it. Doubles
/// with fractions of 20 bits then look just like singles.
const PROOF_PER_HALF_VALUE: f64 = 13.0;

pub(super) enum Finding {
    Usual,
    /// The other type fits better, but only as much as it does for some real files of doubles.
    ProbablyUsual,
    Undecided,
    Other,
}

/// The bits that are saved by reading the sample as the `other` type instead of the `usual` one.
pub(super) fn saving(sample: &Sample, usual: PetscScalar, other: PetscScalar) -> f64 {
    cost(sample, usual) - cost(sample, other)
}

/// The largest saving that doubles show by chance. A matrix's row makes chance play a smaller part.
fn tolerated(sample: &Sample, usual: PetscScalar, other: PetscScalar) -> f64 {
    let in_all = match (usual, sample.row.is_empty()) {
        (PetscScalar::RealDouble, true) => 12.0,
        (PetscScalar::RealDouble, false) => 10.0,
        (_, true) => 7.0,
        (_, false) => 0.0,
    };
    // That many values are all whole is no chance.
    let are_whole = reals(&sample.words, other).iter().all(|re| re.fract() == 0.0 && re.abs() < 1e6);
    let further = if are_whole { 0 } else { sample.words.len().saturating_sub(FEW_VALUES) };
    in_all + TOLERATED_PER_VALUE * further as f64
}

fn proof(sample: &Sample, usual: PetscScalar) -> f64 {
    let second_half = (1 << (4 * usual.bytes() - 2)) - 1;
    let halves = sample.words.iter().filter(|&word| word & second_half == 0).count();
    let are_halves = 2 * halves > sample.words.len();
    PROOF + sample.words.len() as f64 * if are_halves { PROOF_PER_HALF_VALUE } else { PROOF_PER_VALUE }
}

/// Whether the ends of long fractions show, as imaginary parts that are huge and dwarf their real parts.
/// A few of them outweigh any number of values that could be singles.
fn have_long_fractions(words: &[u128]) -> bool {
    let is_absurd = |word: &&u128| {
        let [re, im] = [**word >> 32, **word].map(|part| f32::from_bits(part as u32).abs());
        im > 1e19 && im > 1e10 * re && re > 0.0
    };
    let absurd: HashSet<_> = words.iter().filter(is_absurd).map(|&word| word as u32).collect();
    absurd.len() >= 2
}

pub(super) fn judge(sample: &Sample, usual: PetscScalar, other: PetscScalar) -> Finding {
    if usual == PetscScalar::RealDouble && have_long_fractions(&sample.words) {
        return Finding::Usual;
    }
    // A computed 1 counts too.
    let ones = reals(&sample.words, usual).into_iter().filter(|re| (re.abs() - 1.0).abs() < 1e-4);
    let head_start = WORTH_OF_ONE * ones.take(2).count() as f64;
    match saving(sample, usual, other) - head_start {
        saving if saving >= proof(sample, usual) => Finding::Other,
        saving if saving > tolerated(sample, usual, other) => Finding::Undecided,
        saving if saving > NOTICEABLE => Finding::ProbablyUsual,
        _ => Finding::Usual,
    }
}
