//! The passes of an inspection.

use super::memory;
use super::team::{Team, pieces};
use crate::backend::survey::{Asymmetry, NAMELESS, PENALTY, Probe, RowSurvey};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::{Field, Scalar};
use crate::comm::numbering::Numbering;
use bytemuck::Zeroable;
use num_complex::Complex64;

const ROWS_PER_TASK: usize = 8192;

pub fn survey_rows<T: Scalar>(team: &Team, a: &Csr<T>, numbering: &Numbering) -> Result<(RowSurvey, Vec<Probe>)> {
    let first = numbering.first;
    let mut probes = memory::zeroed(numbering.len())?;
    let parts = team.map(probes[..a.rows()].chunks_mut(ROWS_PER_TASK).enumerate(), |(task, probes)| {
        let mut rows = RowSurvey::zeroed();
        for (row, probe) in (task * ROWS_PER_TASK..).zip(probes) {
            let mut diagonal = T::ZERO;
            let mut sum = T::ZERO;
            let mut others = 0.0;
            let mut largest = 0.0;
            let mut nonzeros = 0;
            for (column, value) in a.pairs(row) {
                let size = if column as usize == row { 0.0 } else { value.modulus() };
                diagonal = if column as usize == row { value } else { diagonal };
                sum += value;
                others += size;
                nonzeros += u32::from(value != T::ZERO);
                largest = if size > largest { size } else { largest };
            }
            let pivot = diagonal.modulus();
            let columns = a.columns_of(row);
            let scale = pivot.max(largest);
            let distance = |entry: Option<(u32, T)>| {
                entry.map_or(0, |entry| numbering.global(entry.0).abs_diff(first + row)) as f64
            };
            let behind = distance(a.pairs(row).find(|entry| entry.1 != T::ZERO));
            let ahead = distance(a.pairs(row).rfind(|entry| entry.1 != T::ZERO));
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
    Ok((parts.into_iter().fold(RowSurvey::zeroed(), RowSurvey::merged), probes))
}

pub fn asymmetry<T: Scalar>(team: &Team, a: &Csr<T>, probes: &[Probe]) -> Asymmetry {
    let parts = team.map(pieces(a.rows(), ROWS_PER_TASK), |rows| {
        let mut sums = Asymmetry::default();
        for row in rows.filter(|&row| probes[row].0 != [0.0; 2]) {
            let mut au = <T::Double>::ZERO;
            let mut av = <T::Double>::ZERO;
            let mut lost = false;
            for (column, value) in a.pairs(row) {
                let Probe([u, v]) = probes[column as usize];
                let wide = value.cast::<T::Double>();
                au += wide.times(u);
                av += wide.times(v);
                lost |= (u == 0.0) & (v == 0.0) & (value != T::ZERO);
            }
            let Probe([u, v]) = probes[row];
            let uav = av.cast::<Complex64>() * u;
            let vau = au.cast::<Complex64>() * v;
            sums.from_transpose += uav - vau;
            sums.from_adjoint += uav - vau.conj();
            sums.lost += f64::from(u8::from(lost));
        }
        sums
    });
    parts.into_iter().fold(Asymmetry::default(), Asymmetry::plus)
}

pub fn weigh_ties<T: Scalar>(team: &Team, a: &Csr<T>, numbering: &Numbering, names: &[usize]) -> [f64; 2] {
    let parts = team.map(pieces(a.rows(), ROWS_PER_TASK), |rows| {
        let mut sums = [0.0; 2];
        for row in rows.filter(|&row| names[row] != NAMELESS) {
            for (column, value) in a.pairs(row).filter(|entry| entry.1 != T::ZERO) {
                let other = names[column as usize];
                if other != names[row] && other != NAMELESS {
                    let ends = [numbering.first + row, numbering.global(column)].map(|end| end as u64);
                    let weight = 1.0 + hash(ends[0].min(ends[1]), ends[0].max(ends[1])) as f64 / u64::MAX as f64;
                    let sign = if ends[0] < ends[1] { 1.0 } else { -1.0 };
                    sums[0] += sign * weight * (1100.0 + value.modulus().log2());
                    sums[1] += 1.0;
                }
            }
        }
        sums
    });
    parts.into_iter().fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]])
}

pub fn couples_fields<T: Scalar>(team: &Team, a: &Csr<T>, numbering: &Numbering, size: usize) -> bool {
    let couples = |row: usize| {
        a.pairs(row).any(|(column, value)| value != T::ZERO && numbering.global(column) % size != row % size)
    };
    team.map(pieces(a.rows(), 1 << 14), |mut rows| rows.any(couples)).contains(&true)
}
