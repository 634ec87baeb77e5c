//! Finds a near-null vector, and makes several orthonormal on each aggregate.

use super::array_of;
use super::dense::{add_outer_product, orthonormaliser};
use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::{Aggregates, NONE};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::bsr::Bsr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

pub fn start_relaxing<T: Scalar>(a: &Bsr<T>, inverses: &Array<T>, rescaled: Option<f64>) -> Result<Array<T>> {
    let entries = inverses.host()?;
    let start = |node: usize| rescaled.map_or(T::ONE, |factor| T::from_real((entries[node].modulus() / factor).sqrt()));
    array_of(inverses.executor(), a.rows(), a.width(), start)
}

pub fn relax<T: Scalar>(a: &Bsr<T>, inverses: &Array<T>, damping: f64, x: &[T]) -> Result<Array<T>> {
    let entries = inverses.host()?;
    array_of(inverses.executor(), a.rows(), a.width(), |node| {
        let row = a.row(node);
        let terms = row.columns.iter().zip(row.values);
        let sum = terms.fold(T::ZERO, |sum, (&column, &value)| sum + value * x[column as usize]);
        x[node] - (entries[node] * sum).times(damping)
    })
}

pub fn start_phases<T: Scalar>(a: &Bsr<T>, aggregates: &Aggregates) -> Result<Array<T>> {
    let ordinals = aggregates.ordinals.host()?;
    array_of(aggregates.of.executor(), a.rows(), a.width(), |node| if ordinals[node] > 0 { T::ONE } else { T::ZERO })
}

pub fn spread_phases<T: Scalar>(
    a: &Bsr<T>,
    inverses: &Array<T>,
    of: &[u32],
    is_last: bool,
    phases: &[T],
) -> Result<Array<T>> {
    let entries = inverses.host()?;
    array_of(inverses.executor(), a.rows(), a.width(), |node| {
        if phases[node] != T::ZERO {
            return phases[node];
        }
        let row = a.row(node);
        let terms = row.columns.iter().map(|&column| column as usize).zip(row.values);
        let inside = terms.filter(|&(other, _)| of[other] == of[node]);
        let pull = entries[node] * inside.fold(T::ZERO, |sum, (other, &value)| sum - value * phases[other]);
        match pull.modulus() {
            size if size.is_normal() => pull.times(size.recip()),
            _ if is_last => T::ONE,
            _ => T::ZERO,
        }
    })
}

pub fn grams<T: Scalar>(a: &Bsr<T>, aggregates: &Aggregates, count: usize, values: &Array<T>) -> Result<Array<T>> {
    let executor = values.executor();
    let area = count * count;
    let coarse = aggregates.numbering.len();
    let of = &aggregates.of.host()?[..a.rows()];
    let blocks = values.host()?.chunks_exact(a.tile.height * count);
    let mut grams = memory::zeroed(coarse * area)?;
    let share = coarse.div_ceil(executor.team.threads()).max(64);
    executor.team.for_pieces(&mut grams, share * area, |range, grams| {
        let own = range.start / area..range.end / area;
        for (&aggregate, block) in of.iter().zip(blocks.clone()) {
            if aggregate != NONE && own.contains(&(aggregate as usize)) {
                let gram = &mut grams[(aggregate as usize - own.start) * area..][..area];
                block.chunks_exact(count).for_each(|line| add_outer_product(line, gram));
            }
        }
    });
    Ok(Array::from_vec(executor, grams))
}

pub fn factor_grams<T: Scalar>(grams: &Array<T>, owned: usize, count: usize, dependent: f64) -> Result<[Array<T>; 2]> {
    let executor = grams.executor();
    let area = count * count;
    let mut triangles = memory::zeroed(owned * area)?;
    let mut inverses = memory::zeroed(grams.len())?;
    let outs = triangles.chunks_mut(256 * area).zip(inverses.chunks_mut(256 * area));
    executor.team.map(grams.host()?.chunks(256 * area).zip(outs), |(grams, (triangles, inverses))| {
        let outs = triangles.chunks_exact_mut(area).zip(inverses.chunks_exact_mut(area));
        for (gram, (triangle, inverse)) in grams.chunks_exact(area).zip(outs) {
            orthonormaliser(count, gram, dependent, triangle, inverse);
        }
    });
    Ok([triangles, inverses].map(|squares| Array::from_vec(executor, squares)))
}
