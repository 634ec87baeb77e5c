//! The first pass of an inspection: what each row shows by itself.

use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use bytemuck::{Pod, Zeroable};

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

impl Rows {
    const SUMS: usize = 13;

    fn merged(self, other: Rows) -> Rows {
        let [a, b]: [[f64; 18]; 2] = bytemuck::cast([self, other]);
        bytemuck::cast(std::array::from_fn::<_, 18, _>(|i| if i < Self::SUMS { a[i] + b[i] } else { a[i].max(b[i]) }))
    }
}

/// A row's entries of two random vectors, over the square root of its largest modulus.
/// Both are zero in a fixed or empty row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Probe(pub [f64; 2]);

pub(super) fn survey_rows<T: Scalar>(a: &Matrix<T>, probes: &mut [Probe]) -> Result<Rows> {
    let local = a.local()?;
    let first = a.layout().owned().start;
    let parts = a.context().team().map(probes.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, probes)| {
        let mut rows = Rows::zeroed();
        for (row, probe) in (task * ROWS_PER_TASK..).zip(probes) {
            let mut diagonal = T::ZERO;
            let mut sum = T::ZERO;
            let mut others = 0.0;
            let mut largest = 0.0;
            let mut nonzeros = 0;
            for (column, value) in local.pairs(row) {
                let size = if column as usize == row { 0.0 } else { value.modulus() };
                diagonal = if column as usize == row { value } else { diagonal };
                sum += value;
                others += size;
                nonzeros += u32::from(value != T::ZERO);
                largest = if size > largest { size } else { largest };
            }
            let pivot = diagonal.modulus();
            let columns = local.columns_of(row);
            let scale = pivot.max(largest);
            let distance = |entry: Option<(u32, T)>| {
                entry.map_or(0, |entry| a.global_column(entry.0).abs_diff(first + row)) as f64
            };
            let behind = distance(local.pairs(row).find(|entry| entry.1 != T::ZERO));
            let ahead = distance(local.pairs(row).rfind(|entry| entry.1 != T::ZERO));
            rows.nonzeros += f64::from(nonzeros);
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
