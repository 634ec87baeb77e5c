//! Text: Matrix Market files, plain columns of numbers, and CSV.

mod csv;
mod diagnosis;
mod lines;
mod preamble;
mod rounds;
pub(super) mod write;

pub(super) use self::csv::CsvFile;
pub(super) use preamble::{missing_banner, open};
pub(super) use rounds::read;

use super::entry::Entry;
use super::source::Stream;
use serde::{Deserialize, Serialize};

/// What follows the header.
pub(super) enum Text {
    /// Lines in the header's grammar, which all ranks parse.
    Lines(Stream),
    Csv(CsvFile),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    fn allows_on_diagonal(self, entry: Entry) -> bool {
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
    fn mirror(self, entry: Entry) -> Option<Entry> {
        let (re, im) = match self {
            Symmetry::General => return None,
            Symmetry::Symmetric => (entry.re, entry.im),
            Symmetry::Skew => (-entry.re, -entry.im),
            Symmetry::Hermitian => (entry.re, -entry.im),
        };
        (entry.row != entry.column).then_some(Entry { row: entry.column, column: entry.row, re, im })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Form {
    /// A line has one or two indices, and a value.
    Coordinate { indices: usize },
    /// A line has a value; the columns follow each other.
    Array,
    /// A line has a row of real values.
    Table,
}

/// What the lines of data look like.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Grammar {
    form: Form,
    symmetry: Symmetry,
    /// The numbers in a value: none for a pattern, two if it is complex.
    parts: usize,
    rows: usize,
    columns: usize,
    /// The lines of data that are promised.
    count: usize,
    /// The lines before the data, of which the last gives the sizes.
    preamble: usize,
}

impl Grammar {
    fn indices(&self) -> usize {
        if let Form::Coordinate { indices } = self.form { indices } else { 0 }
    }

    /// The numbers on a line of data.
    fn fields(&self) -> usize {
        if self.form == Form::Table { self.columns } else { self.indices() + self.parts }
    }
}
