//! Singular matrices: rows that can have no pivot, and pivots that only rounding has kept from zero.

use super::factors::Factors;
use super::plan::Plan;
use crate::backend::cpu::memory;
use crate::backend::cpu::supernodal::{Double, LOWER, Pivots, REPLACEMENT, Steps, Symmetry, UPPER, ZERO_PIVOT};
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;

/// The smallest pivots below this size are examined, up to this number.
const SUSPECT: f64 = 1e-6;
const MOST_EXAMINED: usize = 16;
/// What rounding adds to a row of the scaled matrix.
const ROUNDING: f64 = 16.0 * f64::EPSILON;

impl<T: Double> Plan<T> {
    /// A copy of an unsymmetric matrix with a 1 at the planned pivot of each empty row, if it has any, and their
    /// count as zero pivots. They would otherwise be delayed to the very end.
    pub fn with_empty_rows_filled(&self, a: &Csr<T>) -> Result<(Option<Csr<T>>, Pivots)> {
        let is_empty = |row: usize| a.row(row).1.iter().all(|&value| value == T::ZERO);
        let mut empty = (0..a.rows()).take_while(|_| self.symmetry == Symmetry::General).filter(|&row| is_empty(row));
        let Some(first) = empty.next() else { return Ok((None, Pivots::default())) };
        let pivots =
            Pivots { zero: 1 + empty.count(), has_exact_zero: true, first_replaced: first as u32, ..Pivots::default() };
        let mut starts = memory::with_capacity(a.rows() + 1)?;
        let mut columns = memory::with_capacity(a.entries() + pivots.zero)?;
        let mut values = memory::with_capacity(a.entries() + pivots.zero)?;
        starts.push(0);
        for row in 0..a.rows() {
            if is_empty(row) {
                let column = self.orders[UPPER][self.places[LOWER][row] as usize];
                columns.push(column);
                values.push(T::from_real((self.scaling.rows[row] * self.scaling.columns[column as usize]).recip()));
            } else {
                columns.extend(a.row(row).0);
                values.extend(a.row(row).1);
            }
            starts.push(columns.len());
        }
        Ok((Some(Csr::new(a.width(), starts, columns, values)), pivots))
    }
}

impl<T: Double> Factors<T> {
    /// A size below which a pivot is taken for rounding without a closer look.
    pub fn noise(&self) -> f64 {
        (0.5 * f64::EPSILON * self.orders[LOWER].len() as f64).clamp(ZERO_PIVOT, 0.1 * REPLACEMENT)
    }

    /// A change E of the matrix changes pivot k by yᵀE z, where Lᵀy = U z = eₖ. This gives Σ|y||z|.
    fn sensitivity(&mut self, team: &Team, line: usize) -> Result<f64> {
        let number = self.plan.blocks.partition_point(|block| block.lines.end <= line);
        let block = &mut self.plan.blocks[number];
        let mut solved = |side: usize| -> Result<Vec<[T; 1]>> {
            let mut x = memory::zeroed(block.lines.len())?;
            x[line - block.lines.start] = [T::ONE];
            block.solve(team, Steps { forward: None, divides: false, backward: Some(side) }, &mut x)?;
            Ok(x)
        };
        Ok(solved(LOWER)?.iter().zip(&solved(UPPER)?).map(|([y], [z])| y.modulus() * z.modulus()).sum())
    }

    /// The lines, rising, of single pivots that were not replaced, but that rounding could have made from zero.
    pub fn vanishing_pivots(&mut self, team: &Team) -> Result<Vec<usize>> {
        let mut suspects = Vec::new();
        let mut is_second = false;
        for (line, [value, below]) in self.plan.blocks.iter().flat_map(|block| block.diagonal()).enumerate() {
            let is_paired = std::mem::replace(&mut is_second, below != T::ZERO) || is_second;
            if !is_paired && value.modulus() < SUSPECT && value != T::from_real(REPLACEMENT) {
                suspects.push((value.modulus(), line));
            }
        }
        suspects.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut lines = Vec::new();
        for (rank, (size, line)) in suspects.into_iter().enumerate() {
            let noise = if rank < MOST_EXAMINED { ROUNDING * self.sensitivity(team, line)? } else { self.noise() };
            lines.extend((size <= noise).then_some(line));
        }
        lines.sort_unstable();
        Ok(lines)
    }

    /// A row with a zero pivot, if there is one.
    pub fn singular_row(&mut self, team: &Team) -> Result<Option<usize>> {
        if self.pivots.zero > 0 {
            return Ok(Some(self.pivots.first_replaced as usize));
        }
        Ok(self.vanishing_pivots(team)?.first().map(|&line| self.orders[LOWER][line] as usize))
    }
}
