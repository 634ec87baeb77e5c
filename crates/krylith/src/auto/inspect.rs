//! What two passes over a matrix tell about it.

use super::blocks::detect_block_size;
use super::options::Symmetry;
use super::symmetry::{probe_symmetry, ties_are_mutual};
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use bytemuck::{Pod, Zeroable};
use serde::Serialize;

pub(super) const ROWS_PER_TASK: usize = 8192;
/// A diagonal this many times the rest of its row imposes a boundary value by a penalty.
const PENALTY: f64 = 1e8;

/// Sums and extremes over rows. Counts stay far below 2⁵³.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Rows {
    pub empty: f64,
    pub zero_diagonal: f64,
    /// With only a diagonal entry, or a penalty. The other counts leave them out.
    pub fixed: f64,
    pub penalised: f64,
    pub positive: f64,
    pub negative: f64,
    /// Whose diagonal is at least the sum of the other moduli.
    pub dominant: f64,
    /// Whose diagonal is under a third of another entry.
    pub weak: f64,
    /// Whose sum is a small negative multiple of the diagonal, as in a wave equation.
    pub wave_like: f64,
    /// Σ over rows of (sum of the row) / diagonal: what the matrix does to a constant vector.
    pub constant_energy: f64,
    /// The work of a factorisation within the envelope: Σ (distance to the furthest entry)².
    pub envelope_flops: f64,
    /// Fixed rows whose diagonal is not real.
    pub fixed_complex: f64,
    /// The rest are greatest values.
    pub longest: f64,
    pub bandwidth: f64,
    pub most_off_diagonal: f64,
    pub largest_scale: f64,
    pub inverse_least_scale: f64,
}

impl Rows {
    const SUMS: usize = 12;

    fn merged(self, other: Rows) -> Rows {
        let (a, b): ([f64; 17], [f64; 17]) = (bytemuck::cast(self), bytemuck::cast(other));
        bytemuck::cast(std::array::from_fn::<_, 17, _>(|i| if i < Self::SUMS { a[i] + b[i] } else { a[i].max(b[i]) }))
    }
}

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
    pub(super) rows: Rows,
    /// Leaving out the columns of fixed rows.
    pub(super) symmetry: Symmetry,
    /// Whether those columns have entries elsewhere.
    pub(super) fixed_columns_used: bool,
    pub(super) block_size: usize,
}

/// A row's entries of two random vectors, over the square root of its largest modulus.
/// Both are zero in a fixed or empty row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Probe(pub [f64; 2]);

fn survey_rows<T: Scalar>(a: &Matrix<T>, probes: &mut [Probe]) -> Result<Rows> {
    let local = a.local()?;
    let first = a.layout().owned().start;
    let parts = a.context().team().map(probes.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, probes)| {
        let mut rows = Rows::zeroed();
        for (row, probe) in (task * ROWS_PER_TASK..).zip(probes) {
            let mut diagonal = T::ZERO;
            let mut sum = T::ZERO;
            let mut others = 0.0;
            let mut largest = 0.0;
            for (column, value) in local.pairs(row) {
                let size = if column as usize == row { 0.0 } else { value.modulus() };
                diagonal = if column as usize == row { value } else { diagonal };
                sum += value;
                others += size;
                largest = if size > largest { size } else { largest };
            }
            let pivot = diagonal.modulus();
            let columns = local.columns_of(row);
            let scale = pivot.max(largest);
            let distance =
                |column: Option<&u32>| column.map_or(0, |&column| a.global_column(column).abs_diff(first + row)) as f64;
            let behind = distance(columns.first());
            let ahead = distance(columns.last());
            rows.envelope_flops += behind.max(ahead) * behind.max(ahead);
            rows.bandwidth = rows.bandwidth.max(behind.max(ahead));
            rows.longest = rows.longest.max(columns.len() as f64);
            if scale > 0.0 {
                rows.largest_scale = rows.largest_scale.max(scale);
                rows.inverse_least_scale = rows.inverse_least_scale.max(scale.recip());
            }
            if others > 0.0 {
                let random = hash(0, (first + row) as u64);
                let weight = scale.sqrt().recip();
                *probe = Probe(
                    [random as i32, (random >> 32) as i32].map(|part| weight * f64::from(part) / f64::from(i32::MAX)),
                );
            }
            let count = |holds: bool| f64::from(u8::from(holds));
            if pivot == 0.0 {
                rows.empty += count(others == 0.0);
                rows.zero_diagonal += 1.0;
            } else if others == 0.0 {
                rows.fixed += 1.0;
                rows.fixed_complex += count(diagonal.imag().abs() > 100.0 * T::EPSILON * pivot);
            } else if pivot > PENALTY * others {
                rows.penalised += 1.0;
            } else {
                rows.positive += count(diagonal.real() > 0.0);
                rows.negative += count(diagonal.real() < 0.0);
                rows.dominant += count(others <= pivot * (1.0 + 100.0 * T::EPSILON));
                rows.weak += count(largest > 3.0 * pivot);
                let energy = sum.over(diagonal).real();
                rows.wave_like += count((-1.0..-1e-6).contains(&energy));
                rows.constant_energy += energy.clamp(-1.0, 1.0);
                rows.most_off_diagonal = rows.most_off_diagonal.max(others / pivot);
            }
        }
        rows
    });
    a.context().communicator().fold(parts.into_iter().fold(Rows::zeroed(), Rows::merged), Rows::merged)
}

impl Inspection {
    /// Inspects a square matrix, in about the time of five products. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>) -> Result<Self> {
        a.check_square()?;
        let mut probes = a.context().communicator().agree(memory::zeroed(a.layout().local_len()))?;
        let rows = survey_rows(a, &mut probes)?;
        let (mut symmetry, fixed_columns_used) = probe_symmetry(a, &probes, &rows)?;
        // An empty row cannot be decoupled from its column.
        if (fixed_columns_used && rows.empty > 0.0) || (symmetry != Symmetry::General && !ties_are_mutual(a, &probes)?)
        {
            symmetry = Symmetry::General;
        }
        let block_size = if a.block_size() > 1 { a.block_size() } else { detect_block_size(a)? };
        Ok(Inspection { size: a.shape().0, entries: a.entry_count(), rows, symmetry, fixed_columns_used, block_size })
    }

    /// Whether other rows use the unknowns that fixed rows determine.
    pub(super) fn has_fixed_columns(&self) -> bool {
        self.fixed_columns_used && self.rows.fixed > 0.0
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
    /// The greatest distance of an entry from the diagonal.
    bandwidth = bandwidth,
}
