//! Text: Matrix Market files, hypre's IJ files, plain columns of numbers, and CSV.

mod csv;
mod diagnosis;
pub(super) mod hypre;
mod lines;
mod preamble;
mod rounds;
pub(super) mod write;

pub(super) use self::csv::CsvFile;
pub(super) use diagnosis::{likely_cause, quoted, too_long};
pub(super) use preamble::{BYTE_ORDER_MARK, missing_banner, open};
pub(super) use rounds::read;

use super::source::Stream;
use super::symmetry::Symmetry;
use serde::{Deserialize, Serialize};

/// What follows the header.
pub(super) enum Text {
    /// Lines in the header's grammar, which all ranks parse.
    Lines(Stream),
    Csv(CsvFile),
    Hypre(hypre::Files),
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
    /// For a part of a hypre file, the indices of the whole's first row and column.
    hypre: Option<[usize; 2]>,
}

impl Grammar {
    /// The indices of the first row and column.
    #[inline(always)]
    fn first_indices(&self) -> [usize; 2] {
        self.hypre.unwrap_or([1, 1])
    }

    fn indices(&self) -> usize {
        if let Form::Coordinate { indices } = self.form { indices } else { 0 }
    }

    /// The numbers on a line of data.
    fn fields(&self) -> usize {
        if self.form == Form::Table { self.columns } else { self.indices() + self.parts }
    }
}
