//! GMRES's least-squares problem, min ‖β e₁ − H y‖, kept triangular by Givens rotations.

use super::{ONE, ZERO};
use crate::base::scalar::Field;
use num_complex::Complex64;

#[derive(Clone, Copy)]
struct Givens {
    cos: f64,
    sin: Complex64,
}

impl Givens {
    fn rotate(self, pair: &mut [Complex64]) {
        let upper = self.cos * pair[0] + self.sin * pair[1];
        pair[1] = self.cos * pair[1] - self.sin.conj() * pair[0];
        pair[0] = upper;
    }
}

#[derive(Default)]
pub(super) struct Hessenberg {
    /// The rotated H, column after column, each down to its diagonal.
    triangle: Vec<Complex64>,
    rotations: Vec<Givens>,
    rhs: Vec<Complex64>,
    /// The next column of H down to its diagonal, which the caller fills.
    pub column: Vec<Complex64>,
    /// The stored length of each basis vector.
    pub lengths: Vec<f64>,
}

impl Hessenberg {
    /// Starts again, from a residual of this norm.
    pub fn reset(&mut self, beta: f64) {
        self.triangle.clear();
        self.rotations.clear();
        self.rhs.clear();
        self.rhs.push(beta.into());
        self.lengths.clear();
        self.lengths.push(beta);
    }

    pub fn columns(&self) -> usize {
        self.rotations.len()
    }

    /// Adds the column with this entry below its diagonal, and gives the new residual norm; `None` if it adds nothing.
    pub fn push(&mut self, below: f64, epsilon: f64) -> Option<f64> {
        let last = self.columns();
        let column = &mut self.column;
        let size = column.iter().fold(below, |size, entry| size.hypot(entry.norm()));
        for (row, rotation) in self.rotations.iter().enumerate() {
            rotation.rotate(&mut column[row..]);
        }
        let top = column[last].norm();
        let length = top.hypot(below);
        if length <= epsilon * size {
            return None;
        }
        let phase = if top == 0.0 { ONE } else { column[last] / top };
        let rotation = Givens { cos: top / length, sin: phase * (below / length) };
        column[last] = phase * length;
        self.triangle.extend_from_slice(column);
        self.rhs.push(ZERO);
        rotation.rotate(&mut self.rhs[last..]);
        self.rotations.push(rotation);
        Some(self.rhs[last + 1].norm())
    }

    /// Sets `y` to the coefficients of the stored basis vectors in the solution.
    pub fn solve(&self, y: &mut Vec<Complex64>) {
        y.clear();
        y.extend_from_slice(&self.rhs[..self.columns()]);
        for j in (0..self.columns()).rev() {
            let column = &self.triangle[j * (j + 1) / 2..];
            let known = y[j].over(column[j]);
            for i in 0..j {
                y[i] -= column[i] * known;
            }
            y[j] = known / self.lengths[j];
        }
    }
}
