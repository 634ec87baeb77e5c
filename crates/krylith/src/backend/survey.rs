//! The passes over a square matrix from which it is inspected. They run on the device if there is one.

use super::array::Array;
use super::block_entries::BlockEntries::{Device, Host};
use super::entries::Entries;
use super::{cpu, gpu};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;
use bytemuck::{Pod, Zeroable};
use num_complex::Complex64;

/// A diagonal this many times the rest of its row imposes a boundary value by a penalty.
pub(super) const PENALTY: f64 = 1e8;
/// The name of a row that is in no part.
pub(crate) const NAMELESS: usize = usize::MAX;

/// Sums and extremes over rows. Counts stay far below 2⁵³.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RowSurvey {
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
    pub nonzeros: f64,
    /// Fixed rows whose diagonal is not real.
    pub fixed_complex: f64,
    /// The rest are greatest values.
    pub longest: f64,
    pub bandwidth: f64,
    pub most_off_diagonal: f64,
    pub largest_scale: f64,
    pub inverse_least_scale: f64,
}

impl RowSurvey {
    pub(super) const SUMS: usize = 13;
    pub(super) const FIGURES: usize = 18;

    pub fn merged(self, other: Self) -> Self {
        let [a, b]: [[f64; Self::FIGURES]; 2] = bytemuck::cast([self, other]);
        bytemuck::cast(std::array::from_fn::<_, { Self::FIGURES }, _>(|i| {
            if i < Self::SUMS { a[i] + b[i] } else { a[i].max(b[i]) }
        }))
    }
}

/// A row's entries of two random vectors u and v, over the square root of its largest modulus.
/// Both are zero in a fixed or empty row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Probe(pub [f64; 2]);

/// Sums over the rows whose probes are not zero.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Asymmetry {
    /// uᵀAv − vᵀAu, and the same with the second term conjugated.
    pub from_transpose: Complex64,
    pub from_adjoint: Complex64,
    /// The rows with a nonzero in a column whose probe is zero.
    pub lost: f64,
}

impl Asymmetry {
    pub fn plus(self, other: Self) -> Self {
        Asymmetry {
            from_transpose: self.from_transpose + other.from_transpose,
            from_adjoint: self.from_adjoint + other.from_adjoint,
            lost: self.lost + other.lost,
        }
    }
}

impl<T: Scalar> Entries<T> {
    /// What each row shows by itself, and the rows' probes, with room for those of the ghosts.
    pub fn survey(&self, columns: &Numbering) -> Result<(RowSurvey, Array<Probe>)> {
        match self.on_executor()? {
            Device(a) => gpu::survey::survey_rows(&a, columns),
            Host(_) => {
                let (rows, probes) = cpu::survey::survey_rows(self.team(), self.host()?, columns)?;
                Ok((rows, Array::from_vec(self.executor(), probes)))
            }
        }
    }

    pub fn asymmetry(&self, columns: &Numbering, probes: &Array<Probe>) -> Result<Asymmetry> {
        match self.on_executor()? {
            Device(a) => gpu::survey::asymmetry(&a, columns, probes),
            Host(_) => Ok(cpu::survey::asymmetry(self.team(), self.host()?, probes.host()?)),
        }
    }

    /// Over the nonzeros between columns with different `names`: the sum of their logarithms, with random weights that
    /// cancel if each has its mirror image, and their number.
    pub fn weigh_ties(&self, columns: &Numbering, names: &[usize]) -> Result<[f64; 2]> {
        match self.on_executor()? {
            Device(a) => gpu::survey::weigh_ties(&a, columns, names),
            Host(_) => Ok(cpu::survey::weigh_ties(self.team(), self.host()?, columns, names)),
        }
    }

    /// Whether any nonzero ties unknowns with different places in their nodes.
    pub fn couples_fields(&self, columns: &Numbering, size: usize) -> Result<bool> {
        match self.on_executor()? {
            Device(a) => gpu::survey::couples_fields(&a, columns, size),
            Host(_) => Ok(cpu::survey::couples_fields(self.team(), self.host()?, columns, size)),
        }
    }
}
