//! L D Lᴴ or L D Lᵀ, a row of L at a time. It does not pivot, and gives up where that would be needed.

use super::Simplicial;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::supernodal::{Failure, HARMLESS_UPDATE, Lines, Pivots, Symmetry, ZERO_PIVOT};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::methods::ordering::NONE;

impl<T: Scalar> Simplicial<T> {
    /// For a symmetric pattern in postorder, with its tree and the entries in each column of L.
    pub fn symmetric(symmetry: Symmetry, parents: Vec<u32>, counts: &[u32]) -> Self {
        let mut factors = Simplicial { parents, ..Self::new(counts.len(), symmetry) };
        let ends = counts.iter().scan(0, |end, &count| {
            *end += count as usize - 1;
            Some(*end)
        });
        factors.upper.starts = [0].into_iter().chain(ends).collect();
        factors
    }

    pub fn factor_symmetric(&mut self, a: &Lines<T>, zero_pivot: f64) -> Result<Pivots, Failure> {
        let Simplicial { symmetry, upper, diagonal, inverses, parents, row: x, .. } = self;
        let len = diagonal.len();
        if upper.values.len() != upper.starts[len] {
            upper.columns = memory::zeroed(upper.starts[len])?;
            upper.values = memory::zeroed(upper.starts[len])?;
        }
        let mut ends = upper.starts[..len].to_vec();
        let mut reached_by = vec![NONE; len];
        // The row's pattern at its end, each column before its ancestors, and a path of the tree at its start.
        let mut pattern = vec![0; len];
        let mut pivots = Pivots::default();
        for row in 0..len {
            let mut first = len;
            reached_by[row] = row as u32;
            a.visit(row, 0, |column, value| {
                if column > row {
                    return;
                }
                x[column] = value;
                let mut path = 0;
                let mut node = column;
                while reached_by[node] != row as u32 {
                    reached_by[node] = row as u32;
                    pattern[path] = node as u32;
                    path += 1;
                    node = parents[node] as usize;
                }
                for at in (0..path).rev() {
                    first -= 1;
                    pattern[first] = pattern[at];
                }
            });
            let mut pivot = std::mem::take(&mut x[row]);
            let mut is_stable = true;
            for column in pattern[first..].iter().map(|&column| column as usize) {
                let entry = std::mem::take(&mut x[column]);
                let known = upper.starts[column]..ends[column];
                for (&later, &value) in upper.columns[known.clone()].iter().zip(&upper.values[known]) {
                    x[later as usize] -= entry * value;
                }
                let above = symmetry.mirror(entry * inverses[column]);
                pivot -= entry * above;
                is_stable &= size(entry * above) <= HARMLESS_UPDATE;
                upper.columns[ends[column]] = row as u32;
                upper.values[ends[column]] = above;
                ends[column] += 1;
            }
            pivot = if *symmetry == Symmetry::Hermitian { T::from_real(pivot.real()) } else { pivot };
            let is_last = parents[row] == NONE;
            if !is_stable || !pivot.finite() || (size(pivot) <= ZERO_PIVOT && !is_last) {
                return Err(Failure::Pivots);
            }
            diagonal[row] = pivots.counted(row as u32, pivot, zero_pivot);
            inverses[row] = T::ONE.over(diagonal[row]);
        }
        // Stored zeros of the matrix leave places unused.
        for column in 0..len {
            upper.values[ends[column]..upper.starts[column + 1]].fill(T::ZERO);
            upper.columns[ends[column]..upper.starts[column + 1]].fill(parents[column]);
        }
        Ok(pivots)
    }
}
