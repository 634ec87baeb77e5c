//! What two passes over a matrix tell about it.

use super::options::Symmetry;
use super::symmetry::{probe_symmetry, ties_are_mutual};
use crate::backend::survey::RowSurvey;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::standard::blocks;
use serde::Serialize;

/// The properties of a matrix that the automatic choice rests on.
///
/// ```
/// use krylith::{Context, Inspection, Matrix, Symmetry};
///
/// let triplets = [(0, 0, 2.0), (0, 1, -1.0), (1, 0, -1.0), (1, 1, 2.0)];
/// let inspection = Inspection::new(&Matrix::from_triplets(&Context::default(), (2, 2), triplets)?)?;
/// assert_eq!((inspection.symmetry(), inspection.dominant_rows()), (Symmetry::Symmetric, 2));
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inspection {
    pub(super) size: usize,
    pub(super) entries: usize,
    pub(super) rows: RowSurvey,
    /// Leaving out the columns of fixed rows.
    pub(super) symmetry: Symmetry,
    /// Whether those columns have entries elsewhere.
    pub(super) fixed_columns_used: bool,
    pub(super) block_size: usize,
}

impl Inspection {
    /// Inspects a square matrix, in about the time of five products. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>) -> Result<Self> {
        a.check_square()?;
        let ranks = a.context().communicator();
        let (rows, mut probes) = ranks.agree(a.entries().survey(&a.column_numbering()))?;
        let rows = ranks.fold(rows, RowSurvey::merged)?;
        let (mut symmetry, fixed_columns_used) = probe_symmetry(a, &mut probes, &rows)?;
        // An empty row cannot be decoupled from its column.
        if (fixed_columns_used && rows.empty > 0.0) || (symmetry != Symmetry::General && !ties_are_mutual(a)?) {
            symmetry = Symmetry::General;
        }
        let block_size = blocks::block_size(a)?;
        Ok(Inspection { size: a.shape().0, entries: a.entry_count(), rows, symmetry, fixed_columns_used, block_size })
    }

    /// Whether other rows use the unknowns that fixed rows determine.
    pub(super) fn has_fixed_columns(&self) -> bool {
        self.fixed_columns_used && self.rows.fixed > 0.0
    }

    /// Whether the real parts of the diagonal have one sign, leaving aside zeros, fixed rows and penalties.
    pub(super) fn has_one_sign(&self) -> bool {
        let rows = &self.rows;
        let counted = rows.positive.max(rows.negative) + rows.zero_diagonal + rows.fixed + rows.penalised;
        counted == self.size as f64
    }

    /// Whether the diagonal rules out a definite matrix.
    pub(super) fn is_indefinite(&self) -> bool {
        self.rows.zero_diagonal > self.rows.empty || self.rows.positive.min(self.rows.negative) > 0.0
    }

    /// The symmetry of the whole matrix, up to rounding. It is never `Auto`.
    pub fn symmetry(&self) -> Symmetry {
        if self.fixed_columns_used { Symmetry::General } else { self.symmetry }
    }

    /// The symmetry of what is left without the fixed rows and their columns.
    pub fn symmetry_without_fixed_rows(&self) -> Symmetry {
        self.symmetry
    }

    /// The unknowns per node, as declared or as the pattern suggests.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The least and the greatest of the rows' largest moduli, over rows that are not empty.
    pub fn row_scales(&self) -> (f64, f64) {
        (self.rows.inverse_least_scale.recip().min(self.rows.largest_scale), self.rows.largest_scale)
    }
}

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident = $field:ident,)*) => {
        impl Inspection {
            $($(#[$doc])* pub fn $name(&self) -> usize { self.rows.$field as usize })*
        }

        impl Serialize for Inspection {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut map = serializer.serialize_map(None)?;
                map.serialize_entry("symmetry", &self.symmetry())?;
                map.serialize_entry("symmetry_without_fixed_rows", &self.symmetry)?;
                map.serialize_entry("block_size", &self.block_size)?;
                map.serialize_entry("row_scales", &self.row_scales())?;
                $(map.serialize_entry(stringify!($name), &self.$name())?;)*
                map.end()
            }
        }
    };
}

counts! {
    /// Rows without a nonzero.
    empty_rows = empty,
    /// Rows whose diagonal is zero or not stored, empty ones included.
    zero_diagonal_rows = zero_diagonal,
    /// Rows whose only nonzero is on the diagonal.
    fixed_rows = fixed,
    /// Rows whose diagonal is over 10⁸ times the rest, as a boundary penalty makes it.
    penalty_rows = penalised,
    /// Other rows whose diagonal has a positive real part.
    positive_diagonal_rows = positive,
    /// Other rows whose diagonal has a negative real part.
    negative_diagonal_rows = negative,
    /// Those of the other rows whose diagonal is at least the sum of their other moduli.
    dominant_rows = dominant,
    /// The most entries in a row.
    longest_row = longest,
    /// The greatest distance of a nonzero from the diagonal.
    bandwidth = bandwidth,
}
