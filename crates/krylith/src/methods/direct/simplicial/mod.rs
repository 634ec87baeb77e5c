//! Factors with so little fill that dense blocks would not pay: L D U entry by entry, on one thread.

mod ldl;
mod lu;

use crate::backend::cpu::simd::vectorised;
use crate::backend::cpu::supernodal::{LOWER, Steps, Symmetry, UPPER};
use crate::base::scalar::Scalar;
use std::array::from_fn;
use std::ops::Range;

/// The rows of a triangle, without its diagonal.
#[derive(Default)]
struct Rows<T> {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Scalar> Rows<T> {
    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    #[inline(always)]
    fn pairs(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        let span = self.span(row);
        self.columns[span.clone()].iter().zip(&self.values[span]).map(|(&column, &value)| (column as usize, value))
    }

    /// Solves with the triangle, for rows in an order in which each needs only those before.
    #[inline(always)]
    fn solve<const W: usize>(&self, rows: impl Iterator<Item = usize>, x: &mut [[T; W]]) {
        for row in rows {
            let mut value = x[row];
            for (column, entry) in self.pairs(row) {
                value = from_fn(|w| value[w] - entry * x[column][w]);
            }
            x[row] = value;
        }
    }

    /// The same with its transpose, whose entries `symmetry` mirrors.
    #[inline(always)]
    fn solve_mirrored<const W: usize>(&self, rows: impl Iterator<Item = usize>, symmetry: Symmetry, x: &mut [[T; W]]) {
        for row in rows {
            let known = x[row];
            for (column, entry) in self.pairs(row) {
                x[column] = from_fn(|w| x[column][w] - symmetry.mirror(entry) * known[w]);
            }
        }
    }
}

pub(super) struct Simplicial<T> {
    symmetry: Symmetry,
    /// Empty if it mirrors `upper`.
    lower: Rows<T>,
    upper: Rows<T>,
    pub diagonal: Vec<T>,
    inverses: Vec<T>,
    /// The column at each pivot. Empty while there are no factors, or for a symmetric matrix.
    pub columns: Vec<u32>,
    /// The elimination tree of a symmetric matrix.
    parents: Vec<u32>,
    /// A dense row, which is zero between uses.
    row: Vec<T>,
}

impl<T: Scalar> Simplicial<T> {
    fn new(size: usize, symmetry: Symmetry) -> Self {
        Simplicial {
            symmetry,
            lower: Rows::default(),
            upper: Rows::default(),
            diagonal: vec![T::ZERO; size],
            inverses: vec![T::ZERO; size],
            columns: Vec::new(),
            parents: Vec::new(),
            row: vec![T::ZERO; size],
        }
    }

    pub fn entries(&self) -> usize {
        self.lower.values.len() + self.upper.values.len() + self.diagonal.len()
    }

    /// Overwrites `x`, which is in the order of the pivots.
    pub fn solve<const W: usize>(&self, steps: Steps, x: &mut [[T; W]]) {
        let is_general = self.symmetry == Symmetry::General;
        let rows = 0..x.len();
        vectorised(
            #[inline(always)]
            || {
                match steps.forward {
                    Some(LOWER) if is_general => self.lower.solve(rows.clone(), x),
                    Some(_) => self.upper.solve_mirrored(rows.clone(), self.symmetry, x),
                    None => {}
                }
                if steps.divides {
                    x.iter_mut().zip(&self.inverses).for_each(|(x, &inverse)| *x = from_fn(|w| inverse * x[w]));
                }
                match steps.backward {
                    Some(LOWER) if is_general => self.lower.solve_mirrored(rows.rev(), self.symmetry, x),
                    Some(_) => self.upper.solve(rows.rev(), x),
                    None => {}
                }
            },
        );
    }

    /// Gives `visit` the row, the column and the value of each entry of L or Uᵀ below the diagonal.
    pub fn visit(&self, side: usize, visit: &mut dyn FnMut(u32, u32, T)) {
        for row in 0..self.diagonal.len() {
            if side == LOWER && self.symmetry == Symmetry::General {
                self.lower.pairs(row).for_each(|(column, value)| visit(row as u32, column as u32, value));
            } else {
                let entry = |value: T| if side == UPPER { value } else { self.symmetry.mirror(value) };
                self.upper.pairs(row).for_each(|(column, value)| visit(column as u32, row as u32, entry(value)));
            }
        }
    }
}
