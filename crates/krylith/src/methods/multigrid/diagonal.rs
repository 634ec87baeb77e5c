//! The diagonal blocks of a level, inverted.

use super::adaptation::Balance;
use super::dense::Elimination;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::bsr::{Bsr, NODES_PER_TASK, squared};
use crate::backend::cpu::team::{Team, pieces};
use crate::base::error::Result;
use crate::base::scalar::Scalar;

pub(super) struct Diagonal<T> {
    pub block_size: usize,
    /// Row by row; zero for the unknowns that the matrix does not determine.
    pub inverses: Vec<T>,
    /// For scalar rows, the sum of the row's moduli over that of its diagonal entry.
    pub row_sums: Vec<f32>,
    /// The least and the greatest of the entries' moduli, zeros aside.
    pub range: [f64; 2],
    pub balance: Balance,
    /// The first node that has entries, but no inverse.
    pub first_singular: Option<usize>,
}

/// What one task found.
struct Summary {
    range: [f64; 2],
    balance: Balance,
    first_singular: Option<usize>,
}

/// The modulus, without `hypot` where the square is safe.
#[inline(always)]
pub(super) fn size<T: Scalar>(value: T) -> f64 {
    if T::IS_COMPLEX && squared(value).is_normal() { squared(value).sqrt() } else { value.modulus() }
}

impl<T: Scalar> Diagonal<T> {
    /// A row's pivot counts as zero below `noise` times its entry of `magnitudes`. On the finest
    /// level those are not given, and are set to the moduli of the diagonal.
    pub fn new(team: &Team, a: &Bsr<T>, magnitudes: &mut Vec<f64>, noise: f64) -> Result<Self> {
        let nodes = a.rows();
        let n = a.tile.height;
        let is_finest = magnitudes.is_empty();
        if is_finest {
            *magnitudes = memory::zeroed(nodes * n)?;
        }
        let mut inverses = memory::zeroed(nodes * n * n)?;
        let mut row_sums = memory::zeroed(nodes)?;
        let share = NODES_PER_TASK.div_ceil(n * n);
        let outs = inverses.chunks_mut(share * n * n).zip(row_sums.chunks_mut(share));
        let tasks = pieces(nodes, share).zip(outs).zip(magnitudes.chunks_mut(share * n));
        let summaries = team.map(tasks, |((nodes, (inverses, row_sums)), magnitudes)| {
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
                        moduli += size(value);
                    }
                    if is_finest {
                        magnitudes[k] = size(entry);
                    }
                    let is_regular = size(entry) > (noise * magnitudes[k]).max(f64::MIN_POSITIVE);
                    if is_regular {
                        let inverse = T::ONE.over(entry);
                        inverses[k] = inverse;
                        row_sums[k] = (moduli * size(inverse)) as f32;
                        balance.add_row(sum * inverse, moduli * size(inverse));
                        note(size(entry));
                    }
                    is_regular
                } else {
                    let block = &mut inverses[k * n * n..][..n * n];
                    let magnitudes = &mut magnitudes[k * n..][..n];
                    if let Some(at) = row.columns.iter().position(|&column| column as usize == node) {
                        (0..n).for_each(|r| block[r * n..][..n].copy_from_slice(row.line(at, r, n)));
                    }
                    for (r, line) in block.chunks_exact(n).enumerate() {
                        let largest = || line.iter().map(|&value| size(value)).fold(0.0, f64::max);
                        let own = if line[r] == T::ZERO { largest() } else { size(line[r]) };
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
            inverses,
            row_sums,
            range: summaries.iter().map(|summary| summary.range).fold([f64::INFINITY, 0.0], widest),
            balance: summaries.iter().map(|summary| summary.balance).fold(Balance::default(), Balance::plus),
            first_singular: summaries.iter().find_map(|summary| summary.first_singular),
        })
    }
}

pub(super) fn widest(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}
