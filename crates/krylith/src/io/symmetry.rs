//! How a file that stores one triangle implies the other.

use super::entry::Entry;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    pub fn allows_on_diagonal(self, entry: Entry) -> bool {
        /// Of assembly in single precision.
        const ROUNDING: f64 = 1e-6;
        match self {
            Symmetry::Skew => entry.is_zero(),
            Symmetry::Hermitian => entry.im.abs() <= ROUNDING * entry.re.abs(),
            _ => true,
        }
    }

    /// The entry across the diagonal, if the file leaves one out.
    #[inline(always)]
    pub fn mirror(self, entry: Entry) -> Option<Entry> {
        let (re, im) = match self {
            Symmetry::General => return None,
            Symmetry::Symmetric => (entry.re, entry.im),
            Symmetry::Skew => (-entry.re, -entry.im),
            Symmetry::Hermitian => (entry.re, -entry.im),
        };
        (entry.row != entry.column).then_some(Entry { row: entry.column, column: entry.row, re, im })
    }
}
