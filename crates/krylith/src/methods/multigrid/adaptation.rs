//! Finds a scalar problem's near-null vector where the constant is not it.

use super::aggregation::Aggregates;
use super::candidates::Origin;
use super::diagonal::size;
use super::level::HostLevel;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::halo::Halo;

const SWEEPS: usize = 12;

/// Sums over scalar rows, each divided by its diagonal entry.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Balance {
    rows: f64,
    /// The positive and the negative parts of the row sums.
    surplus: f64,
    deficit: f64,
    /// How much nearer to zero the row sums would be if every entry opposed the diagonal.
    misalignment: f64,
}

impl Balance {
    #[inline(always)]
    pub fn add_row<T: Scalar>(&mut self, sum: T, moduli: f64) {
        let capped = |value: f64| if value < 1.0 { value } else { 1.0 };
        self.rows += 1.0;
        self.surplus += capped(0.5 * (sum.real().abs() + sum.real()));
        self.deficit += capped(0.5 * (sum.real().abs() - sum.real()));
        self.misalignment += capped(size(sum)) - capped((2.0 - moduli).abs());
    }

    pub fn plus(self, other: Balance) -> Balance {
        Balance {
            rows: self.rows + other.rows,
            surplus: self.surplus + other.surplus,
            deficit: self.deficit + other.deficit,
            misalignment: self.misalignment + other.misalignment,
        }
    }

    /// What replaces an assumed constant on this level. A weak magnetic field may only show on a coarse one.
    pub fn verdict(self, is_finest: bool, is_complex_hermitian: bool) -> Origin {
        let tolerated = match (is_finest, is_complex_hermitian) {
            (true, true) => 1e-5,
            (false, false) => return Origin::Assumed,
            _ => 0.1,
        };
        if self.misalignment > tolerated * self.rows {
            Origin::Phased
        } else if is_finest && self.deficit.min(self.surplus) > 1e-3 * self.rows && self.surplus > 0.3 * self.deficit {
            Origin::Relaxed
        } else {
            Origin::Assumed
        }
    }
}

/// Jacobi sweeps on A x = 0, for owned nodes. They start from the constant, or if `rescaled` from
/// what that is once the diagonal is one. Collective among neighbours.
pub(super) fn relaxed<T: Scalar>(
    level: &HostLevel<T>,
    halo: &Halo,
    radius: f64,
    rescaled: Option<f64>,
) -> Result<Vec<T>> {
    let HostLevel { context, diagonal, .. } = level;
    let a = &level.a.local;
    let start = |&inverse: &T| rescaled.map_or(T::ONE, |factor| T::from_real((size(inverse) / factor).sqrt()));
    let mut x: Vec<T> = diagonal.inverses.iter().map(start).collect();
    let mut next = Vec::new();
    for _ in 0..SWEEPS {
        x.extend(halo.fetch(&x)?);
        next.resize(a.rows(), T::ZERO);
        context.team().fill(&mut next, |node| {
            let row = a.row(node);
            let terms = row.columns.iter().zip(row.values);
            let sum = terms.fold(T::ZERO, |sum, (&column, &value)| sum + value * x[column as usize]);
            x[node] - (diagonal.inverses[node] * sum).times(1.5 / radius)
        });
        std::mem::swap(&mut x, &mut next);
    }
    Ok(x)
}

/// Values of modulus one, for owned and ghost nodes, that have little energy within each aggregate.
/// They spread outwards from its root. Collective.
pub(super) fn phases<T: Scalar>(level: &HostLevel<T>, halo: &Halo, aggregates: &Aggregates) -> Result<Vec<T>> {
    let HostLevel { context, diagonal, .. } = level;
    let a = &level.a.local;
    let mut phases = vec![T::ZERO; a.rows()];
    let mut next = Vec::new();
    aggregates.roots.iter().for_each(|&root| phases[root as usize] = T::ONE);
    for round in 1..=Aggregates::DEPTH {
        phases.extend(halo.fetch(&phases)?);
        next.resize(a.rows(), T::ZERO);
        context.team().fill(&mut next, |node| {
            if phases[node] != T::ZERO {
                return phases[node];
            }
            let row = a.row(node);
            let terms = row.columns.iter().map(|&column| column as usize).zip(row.values);
            let inside = terms.filter(|&(other, _)| aggregates.of[other] == aggregates.of[node]);
            let pull =
                diagonal.inverses[node] * inside.fold(T::ZERO, |sum, (other, &value)| sum - value * phases[other]);
            match size(pull) {
                size if size.is_normal() => pull.times(size.recip()),
                _ if round == Aggregates::DEPTH => T::ONE,
                _ => T::ZERO,
            }
        });
        std::mem::swap(&mut phases, &mut next);
    }
    phases.extend(halo.fetch(&phases)?);
    Ok(phases)
}
