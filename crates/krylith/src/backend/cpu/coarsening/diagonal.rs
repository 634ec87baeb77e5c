//! The diagonal blocks of a level, inverted, and what is made from them.

use super::array_of;
use super::dense::Elimination;
use crate::backend::array::Array;
use crate::backend::coarsening::diagonal::{Balance, Diagonal, widest};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::bsr::{Bsr, NODES_PER_TASK};
use crate::backend::cpu::team::pieces;
use crate::backend::executor::Executor;
use crate::base::error::Result;
use crate::base::random::uniform;
use crate::base::scalar::Scalar;
use std::sync::Arc;

/// What one task found.
struct Summary {
    range: [f64; 2],
    balance: Balance,
    first_singular: Option<usize>,
}

#[inline(always)]
fn add_row<T: Scalar>(balance: &mut Balance, sum: T, moduli: f64) {
    let capped = |value: f64| if value < 1.0 { value } else { 1.0 };
    balance.rows += 1.0;
    balance.surplus += capped(0.5 * (sum.real().abs() + sum.real()));
    balance.deficit += capped(0.5 * (sum.real().abs() - sum.real()));
    balance.misalignment += capped(sum.modulus()) - capped((2.0 - moduli).abs());
}

pub fn invert<T: Scalar>(
    executor: &Arc<Executor>,
    a: &Bsr<T>,
    magnitudes: &mut [f64],
    is_finest: bool,
    noise: f64,
) -> Result<Diagonal<T>> {
    let nodes = a.rows();
    let n = a.tile.height;
    let mut inverses = memory::zeroed(nodes * n * n)?;
    let mut row_sums = memory::zeroed(nodes)?;
    let share = NODES_PER_TASK.div_ceil(n * n);
    let outs = inverses.chunks_mut(share * n * n).zip(row_sums.chunks_mut(share));
    let tasks = pieces(nodes, share).zip(outs).zip(magnitudes.chunks_mut(share * n));
    let summaries = executor.team.map(tasks, |((nodes, (inverses, row_sums)), magnitudes)| {
        let mut range = [f64::INFINITY, 0.0];
        let mut first_singular = None;
        let mut balance = Balance::default();
        let mut note = |size: f64| range = [range[0].min(size), range[1].max(size)];
        let mut elimination = Elimination::default();
        let mut sizes = vec![0.0; n];
        for (k, node) in nodes.enumerate() {
            let row = a.row(node);
            let is_regular = if n == 1 {
                let mut entry = T::ZERO;
                let mut sum = T::ZERO;
                let mut moduli = 0.0;
                for (&column, &value) in row.columns.iter().zip(row.values) {
                    entry = if column as usize == node { value } else { entry };
                    sum += value;
                    moduli += value.modulus();
                }
                if is_finest {
                    magnitudes[k] = entry.modulus();
                }
                let is_regular = entry.modulus() > (noise * magnitudes[k]).max(f64::MIN_POSITIVE);
                if is_regular {
                    let inverse = T::ONE.over(entry);
                    inverses[k] = inverse;
                    row_sums[k] = (moduli * inverse.modulus()) as f32;
                    add_row(&mut balance, sum * inverse, moduli * inverse.modulus());
                    note(entry.modulus());
                }
                is_regular
            } else {
                let block = &mut inverses[k * n * n..][..n * n];
                let magnitudes = &mut magnitudes[k * n..][..n];
                if let Some(at) = row.columns.iter().position(|&column| column as usize == node) {
                    (0..n).for_each(|r| block[r * n..][..n].copy_from_slice(row.line(at, r, n)));
                }
                for (r, line) in block.chunks_exact(n).enumerate() {
                    let largest = || line.iter().map(|&value| value.modulus()).fold(0.0, f64::max);
                    let own = if line[r] == T::ZERO { largest() } else { line[r].modulus() };
                    if is_finest {
                        magnitudes[r] = own;
                    }
                    sizes[r] = own.max(magnitudes[r]);
                    if own > noise * sizes[r] {
                        note(own);
                    }
                }
                let empty = |line: &&[T]| line.iter().all(|&value| value == T::ZERO);
                let skipped = elimination.invert(block, &sizes, noise).skipped;
                skipped == 0 || skipped <= row.values.chunks(row.columns.len().max(1) * n).filter(empty).count()
            };
            if !is_regular && row.values.iter().any(|&value| value != T::ZERO) {
                first_singular.get_or_insert(node);
            }
        }
        Summary { range, balance, first_singular }
    });
    Ok(Diagonal {
        block_size: n,
        inverses: Array::from_vec(executor, inverses),
        row_sums: Array::from_vec(executor, row_sums),
        range: summaries.iter().map(|summary| summary.range).fold([f64::INFINITY, 0.0], widest),
        balance: summaries.iter().map(|summary| summary.balance).fold(Balance::default(), Balance::plus),
        first_singular: summaries.iter().find_map(|summary| summary.first_singular),
    })
}

pub fn weighted<T: Scalar, S: Scalar>(
    inverses: &Array<T>,
    row_sums: Option<&Array<f32>>,
    weight: f64,
    conjugates: bool,
) -> Result<Array<S>> {
    let entries = inverses.host()?;
    let row_sums = row_sums.map(Array::host).transpose()?;
    array_of(inverses.executor(), entries.len(), entries.len(), |at| {
        let excess = row_sums.map_or(1.0, |sums| f64::from(sums[at] / 2.0).max(1.0));
        let value: S = entries[at].times(weight / excess).cast();
        if conjugates { value.conjugate() } else { value }
    })
}

pub fn random_start<T: Scalar, S: Scalar>(
    inverses: &Array<T>,
    n: usize,
    first: usize,
    factor: f64,
) -> Result<Array<S>> {
    let entries = inverses.host()?;
    let rows = entries.len() / n;
    array_of(inverses.executor(), rows, rows, |row| match entries[row * n + row % n].modulus() {
        0.0 => S::ZERO,
        inverse => S::from_real((uniform::<f64>(1, first + row) - 0.5) * (factor / inverse).sqrt()),
    })
}

pub fn unit_scales<T: Scalar>(inverses: &Array<T>, n: usize) -> Result<Array<f64>> {
    let entries = inverses.host()?;
    let rows = entries.len() / n;
    let line = |row: usize| &entries[row * n..][..n];
    let largest = |row: usize| line(row).iter().map(|&value| value.modulus()).fold(0.0, f64::max);
    let own = |row: usize| Some(line(row)[row % n].modulus()).filter(|&own| own > 0.0);
    array_of(inverses.executor(), rows, rows, |row| own(row).unwrap_or_else(|| largest(row)).sqrt())
}
