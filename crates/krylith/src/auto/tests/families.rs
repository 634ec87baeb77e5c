//! Matrices whose small residuals hide large errors, and a plain solver to find those errors with.

use super::*;
use crate::base::random::uniform;
use crate::base::scalar::Field;
use num_complex::Complex64;

/// The Laplacian of a square grid whose edges have these weights, plus `ground` on the rim's diagonal.
pub fn weighted_grid(side: usize, ground: f64, weight: impl Fn(usize, usize) -> f64) -> Reference<f64> {
    let grid = Reference::<f64>::laplacian(&[side, side], 0.0);
    mapped(&grid, |i, j, _| {
        let edge = |j: usize| weight(i.min(j), i.max(j));
        let edges: f64 = grid.0[i].iter().filter(|entry| entry.0 != i).map(|entry| edge(entry.0)).sum();
        if i == j { edges + ground * (5 - grid.0[i].len()) as f64 } else { -edge(j) }
    })
}

/// Diffusion with four stiff squares that float in it.
pub fn inclusions(side: usize, contrast: f64) -> Reference<f64> {
    let inside = |k: usize| [k / side, k % side].iter().all(|at| (side / 8..3 * side / 8).contains(&(at % (side / 2))));
    weighted_grid(side, 1.0, |i, j| if inside(i) && inside(j) { contrast } else { 1.0 })
}

/// I − P for a random walk that leaves at the rim, and that a well of this depth holds in the middle.
pub fn trap(side: usize, depth: f64) -> Reference<f64> {
    let offset = |at: usize| at as f64 / (side - 1) as f64 - 0.5;
    let potential = |k: usize| -depth * (-(offset(k / side).powi(2) + offset(k % side).powi(2)) / 0.06).exp();
    let grid = Reference::<f64>::laplacian(&[side, side], 0.0);
    let rate = |i: usize, j: usize| ((potential(i) - potential(j)) / 2.0).exp();
    mapped(&grid, |i, j, _| {
        let inner: f64 = grid.0[i].iter().filter(|entry| entry.0 != i).map(|entry| rate(i, entry.0)).sum();
        if i == j { 1.0 } else { -rate(i, j) / (inner + (5 - grid.0[i].len()) as f64) }
    })
}

pub fn squared(a: &Reference<f64>) -> Reference<f64> {
    let row = |row: &Vec<(usize, f64)>| {
        let mut sums = std::collections::BTreeMap::new();
        for &(k, left) in row {
            a.0[k].iter().for_each(|&(j, right)| *sums.entry(j).or_insert(0.0) += left * right);
        }
        sums.into_iter().collect()
    };
    Reference(a.0.iter().map(row).collect())
}

/// The two on the diagonal, with `ties` between their like rows: above it, and below it.
pub fn joined(first: &Reference<f64>, second: &Reference<f64>, ties: [f64; 2]) -> Reference<f64> {
    let n = first.0.len();
    let upper = first.0.iter().enumerate().map(|(i, row)| [row.clone(), vec![(n + i, ties[0])]].concat());
    let lower = second.0.iter().enumerate().map(|(i, row)| {
        std::iter::once((i, ties[1])).chain(row.iter().map(|&(j, value)| (n + j, value))).collect::<Vec<_>>()
    });
    Reference(upper.chain(lower).map(|row| row.into_iter().filter(|entry| entry.1 != 0.0).collect()).collect())
}

pub fn converted<T: Scalar>(a: &Reference<f64>, entry: impl Fn(usize, usize, f64) -> T) -> Reference<T> {
    let row = |(i, row): (usize, &Vec<(usize, f64)>)| row.iter().map(|&(j, value)| (j, entry(i, j, value))).collect();
    Reference(a.0.iter().enumerate().map(row).collect())
}

/// Seeded values from 1 to 2.
pub fn positive(len: usize, seed: u64) -> Vec<f64> {
    (0..len).map(|i| 1.0 + uniform::<f64>(seed, i)).collect()
}

/// The largest difference, over the largest expected entry.
pub fn relative_error<T: Scalar, U: Scalar>(found: &[T], expected: &[U]) -> f64 {
    let wide = |found: &T, expected: &U| (found.cast::<Complex64>() - expected.cast::<Complex64>()).norm();
    let difference = found.iter().zip(expected).map(|(found, expected)| wide(found, expected)).fold(0.0, f64::max);
    difference / expected.iter().map(|value| value.modulus()).fold(0.0, f64::max)
}

/// b − Σ a x, with the rounding of each product and sum carried along.
fn exact_difference(b: f64, terms: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, lost) = terms.fold((b, 0.0), |(sum, lost): (f64, f64), (a, x)| {
        let product = -a * x;
        let next = sum + product;
        let added = next - sum;
        (next, lost + (-a).mul_add(x, -product) + (sum - (next - added)) + (product - added))
    });
    sum + lost
}

/// The solution to double precision, by Gaussian elimination and refinement.
pub fn exact_solution<T: Scalar>(a: &Reference<T>, b: &[T]) -> Vec<Complex64> {
    let n = b.len();
    let mut rows = vec![vec![Complex64::ZERO; n]; n];
    for (row, entries) in rows.iter_mut().zip(&a.0) {
        entries.iter().for_each(|&(j, value)| row[j] = value.cast());
    }
    let mut order: Vec<usize> = (0..n).collect();
    for k in 0..n {
        let pivot = (k..n).max_by(|&i, &j| rows[i][k].norm_sqr().total_cmp(&rows[j][k].norm_sqr())).unwrap();
        rows.swap(k, pivot);
        order.swap(k, pivot);
        let (done, rest) = rows.split_at_mut(k + 1);
        let end = done[k].iter().rposition(|&value| value != Complex64::ZERO).unwrap() + 1;
        for row in rest.iter_mut().filter(|row| row[k] != Complex64::ZERO) {
            let factor = row[k].over(done[k][k]);
            row[k] = factor;
            (k + 1..end).for_each(|j| row[j] -= factor * done[k][j]);
        }
    }
    let mut x = vec![Complex64::ZERO; n];
    for _ in 0..4 {
        let residual = |&i: &usize| {
            let terms = || a.0[i].iter().map(|&(j, value)| (value.cast::<Complex64>(), x[j]));
            let re = exact_difference(b[i].real(), terms().flat_map(|(a, x)| [(a.re, x.re), (-a.im, x.im)]));
            let im = exact_difference(b[i].imag(), terms().flat_map(|(a, x)| [(a.re, x.im), (a.im, x.re)]));
            Complex64::new(re, im)
        };
        let mut d: Vec<Complex64> = order.iter().map(residual).collect();
        for i in 0..n {
            d[i] = (0..i).fold(d[i], |sum, j| sum - rows[i][j] * d[j]);
        }
        for i in (0..n).rev() {
            d[i] = (i + 1..n).fold(d[i], |sum, j| sum - rows[i][j] * d[j]).over(rows[i][i]);
        }
        x.iter_mut().zip(d).for_each(|(x, d)| *x += d);
    }
    x
}
