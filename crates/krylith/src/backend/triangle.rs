//! The sparse triangular solve.
//!
//! On one device, the order in which a row is summed depends on that row alone. Its nearest
//! dependency comes last: a lower row is read in its stored order, an upper row backwards. Each of
//! several columns gets the bits that it would get alone.

use super::array::Array;
use super::entries::Entries;
use super::{cpu, gpu};
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use std::ops::Range;

/// A half of a square matrix, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Lower,
    Upper,
}

impl Side {
    /// The place among `len` that a serial solve visits at this turn.
    #[inline(always)]
    pub fn in_turn(self, len: usize, turn: usize) -> usize {
        if self == Side::Lower { turn } else { len - 1 - turn }
    }
}

/// Which of a rank's entries make up a triangle. All others are ignored.
///
/// Rows are stored as a matrix stores them: known columns of a lower triangle first, then the
/// rank's own by rising column, then known columns of an upper triangle.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    pub side: Side,
    /// Whether the diagonal is 1, whatever is stored.
    pub unit: bool,
    /// Columns past the last row that count too. Their entries of y are set before the solve.
    pub known: Range<usize>,
}

impl Form {
    /// A triangle that needs nothing from other ranks.
    pub fn local(side: Side, unit: bool) -> Self {
        Form { side, unit, known: 0..0 }
    }

    /// Whether `row`, one of `rows`, reads the entry of y in `column`.
    #[inline(always)]
    pub fn needs(&self, rows: usize, row: usize, column: usize) -> bool {
        self.known.contains(&column)
            || match self.side {
                Side::Lower => column < row,
                Side::Upper => row < column && column < rows,
            }
    }
}

/// What the pattern says about a triangle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Analysis {
    /// The rows in the longest chain of dependencies. Known columns add none.
    pub levels: usize,
    /// The most entries in a row of the triangle. The diagonal counts as one, stored or not.
    pub longest_row: usize,
}

/// A triangle T, analysed and stored for its device. It adds its work to the tally.
pub(crate) trait Substitution<T>: Send + Sync {
    /// Solves T y = αx, or T y = αy in place without an `x`. Each αxᵢ is rounded first, and α = 1
    /// multiplies nothing. The arrays may be longer than T is high; the rest of `y` stays.
    fn solve(&self, alpha: T, x: Option<&Array<T>>, y: &mut Array<T>) -> Result<()>;

    /// The same for new values on the same pattern, reusing the analysis. Fails as [`substitution`].
    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Substitution<T>>>;

    fn analysis(&self) -> Analysis;
}

/// Unless the diagonal is a unit one, fails with [`bad_diagonal`] for the smallest row whose
/// diagonal entry is missing or zero.
pub(crate) fn substitution<T: Scalar>(entries: &Entries<T>, form: &Form) -> Result<Box<dyn Substitution<T>>> {
    match &entries.executor().gpu {
        Some(device) => gpu::triangle::build(device, entries, form),
        None => cpu::triangle::build(entries.executor(), entries.host()?, form),
    }
}

/// Carries the local row, which the caller renumbers and names with [`Error::in_global_row`].
pub(crate) fn bad_diagonal(row: usize, missing: bool) -> Error {
    match missing {
        true => Error::not_solved(Reason::MissingDiagonal, "the diagonal entry is missing"),
        false => Error::not_solved(Reason::ZeroPivot, "the diagonal entry is stored, but zero"),
    }
    .at_row(row)
}
