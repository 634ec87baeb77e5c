//! The types that PETSc can be built for.

use crate::base::error::{Error, Result, invalid};

/// The type of the values in a PETSc file, which the format does not record.
///
/// [`InputFile::open`](crate::InputFile::open) tells it from the content, and refuses a file that
/// leaves a doubt. [`InputFile::open_as`](crate::InputFile::open_as) takes the caller's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PetscScalar {
    /// `float`.
    RealSingle,
    /// `double`, as in PETSc's default build.
    RealDouble,
    /// `__float128`, which is rounded to double precision.
    RealQuad,
    /// Pairs of `float`.
    ComplexSingle,
    /// Pairs of `double`.
    ComplexDouble,
    /// Pairs of `__float128`, which are rounded to double precision.
    ComplexQuad,
}

use PetscScalar::{ComplexDouble, ComplexQuad, ComplexSingle, RealDouble, RealQuad, RealSingle};

impl PetscScalar {
    /// The words that are parsed and displayed.
    pub const NAMES: &[&str] =
        &["real-single", "real-double", "real-quad", "complex-single", "complex-double", "complex-quad"];
    const ALL: [Self; 6] = [RealSingle, RealDouble, RealQuad, ComplexSingle, ComplexDouble, ComplexQuad];

    pub(super) fn is_complex(self) -> bool {
        matches!(self, ComplexSingle | ComplexDouble | ComplexQuad)
    }

    pub(super) fn precision(self) -> Precision {
        match self {
            RealSingle | ComplexSingle => Precision::Single,
            RealDouble | ComplexDouble => Precision::Double,
            RealQuad | ComplexQuad => Precision::Quad,
        }
    }

    pub(super) fn bytes(self) -> u64 {
        self.precision().bytes() as u64 * if self.is_complex() { 2 } else { 1 }
    }
}

impl std::fmt::Display for PetscScalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(Self::NAMES[*self as usize])
    }
}

impl std::str::FromStr for PetscScalar {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|scalar| scalar.to_string() == word);
        found.ok_or_else(|| invalid!("the PETSc scalar `{word}` is none of {}", Self::NAMES.join(", ")))
    }
}

/// A binary format of IEEE 754.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Single,
    Double,
    Quad,
}

/// A nonzero modulus, as 1.`fraction` times 2 to the `exponent`.
#[derive(Clone, Copy)]
pub(super) struct Normalised {
    pub exponent: i32,
    /// From the highest bit on.
    pub fraction: u128,
}

impl Precision {
    pub fn bytes(self) -> usize {
        4 << self as usize
    }

    pub fn fraction_bits(self) -> u32 {
        [23, 52, 112][self as usize]
    }

    /// The largest exponent of a finite number, which is also the bias.
    pub fn largest_exponent(self) -> i32 {
        [127, 1023, 16383][self as usize]
    }

    /// `None` for zero.
    pub fn normalised(self, bits: u128) -> Option<Normalised> {
        let bias = self.largest_exponent();
        let biased = (bits >> self.fraction_bits()) as i32 & (2 * bias + 1);
        let fraction = bits << (128 - self.fraction_bits());
        match (biased, fraction.leading_zeros()) {
            (0, 128) => None,
            (0, zeros) => Some(Normalised { exponent: -bias - zeros as i32, fraction: fraction << zeros << 1 }),
            _ => Some(Normalised { exponent: biased - bias, fraction }),
        }
    }
}

/// The double that is nearest to a number in quadruple precision, or `None` if that overflows.
pub(super) fn rounded_quad(bits: u128) -> Option<f64> {
    let modulus = match Precision::Quad.normalised(bits) {
        None | Some(Normalised { exponent: ..-1075, .. }) => 0.0,
        Some(Normalised { exponent: 16384, fraction: 0 }) => f64::INFINITY,
        Some(Normalised { exponent: 16384, .. }) => f64::NAN,
        Some(Normalised { exponent: 1024.., .. }) => return None,
        Some(Normalised { exponent, fraction }) => {
            let significand = (1 << 112) | (fraction >> 16);
            // A subnormal double keeps fewer bits.
            let dropped = 60 + (-1022 - exponent).max(0);
            // A tie goes to the even neighbour.
            let nudge = (1 << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
            let kept = ((significand + nudge) >> dropped) as u64;
            // The leading bit, and a carry out of it, add to the exponent.
            let double = f64::from_bits((((exponent + 1022).max(0) as u64) << 52) + kept);
            double.is_finite().then_some(double)?
        }
    };
    Some(if bits >> 127 == 1 { -modulus } else { modulus })
}
