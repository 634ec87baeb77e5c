//! The steps that a vector program is made of.

use super::gpu::program::Scratch;
use super::reduction::Reduction;
use crate::base::scalar::Field;
use num_complex::Complex64;
use std::ops::Range;
use std::sync::Arc;

/// An operand of a program, by the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(pub usize);

/// A factor in a linear combination. It is rounded to the program's scalar type.
#[derive(Clone, Debug)]
pub(crate) enum Coefficient {
    Value(Complex64),
    /// Derived from a reduction that the host has not waited for.
    OnDevice(Arc<Scratch>),
}

impl Coefficient {
    /// For the CPU's kernels, whose reductions are all on the host.
    #[inline(always)]
    pub fn value(&self) -> Complex64 {
        match self {
            Coefficient::Value(value) => *value,
            Coefficient::OnDevice(_) => unreachable!("a device's factor is used on that device"),
        }
    }
}

/// How a coefficient follows from a sum.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Derivation {
    /// This numerator over it, or zero if that is not finite.
    Quotient(Complex64),
    Negative,
}

impl Derivation {
    #[inline]
    pub fn of(self, sum: Complex64) -> Complex64 {
        match self {
            Derivation::Quotient(numerator) => {
                Some(numerator.over(sum)).filter(|value| value.finite()).unwrap_or_default()
            }
            Derivation::Negative => -sum,
        }
    }
}

impl From<Complex64> for Coefficient {
    #[inline]
    fn from(value: Complex64) -> Self {
        Coefficient::Value(value)
    }
}

impl From<f64> for Coefficient {
    #[inline]
    fn from(value: f64) -> Self {
        Coefficient::Value(value.into())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub factor: Coefficient,
    pub slot: Slot,
}

/// What is done to each entry. The output may be among the inputs.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// A run of the program's terms, added from the first on.
    /// There is at least one, and only the first may be the output.
    Combine {
        out: Slot,
        terms: Range<usize>,
    },
    Fill {
        out: Slot,
        value: Complex64,
    },
    /// [`uniform`](crate::base::random::uniform) of the seed and the global index.
    Random {
        out: Slot,
        seed: u64,
    },
    Copy {
        out: Slot,
        from: Slot,
        conjugate: bool,
    },
    Multiply {
        out: Slot,
        a: Slot,
        b: Slot,
    },
    Divide {
        out: Slot,
        a: Slot,
        b: Slot,
    },
    Reduce(Reduction),
}

impl Step {
    #[inline]
    pub fn output(&self) -> Option<Slot> {
        match *self {
            Step::Combine { out, .. }
            | Step::Fill { out, .. }
            | Step::Random { out, .. }
            | Step::Copy { out, .. }
            | Step::Multiply { out, .. }
            | Step::Divide { out, .. } => Some(out),
            Step::Reduce(_) => None,
        }
    }
}
