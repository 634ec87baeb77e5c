//! Seeded matrices of every kind. Real types drop the imaginary parts.

use super::*;
use crate::base::random::hash;
use std::collections::BTreeMap;

/// Sums repeated places, and keeps zeros.
pub fn from_entries<T: Scalar>(n: usize, entries: impl IntoIterator<Item = (usize, usize, T)>) -> Reference<T> {
    let mut rows = vec![BTreeMap::new(); n];
    entries.into_iter().for_each(|(i, j, value)| *rows[i].entry(j).or_insert(T::ZERO) += value);
    Reference(rows.into_iter().map(|row| row.into_iter().collect()).collect())
}

pub fn entries<T: Scalar>(a: &Reference<T>) -> impl Iterator<Item = (usize, usize, T)> {
    a.0.iter().enumerate().flat_map(|(i, row)| row.iter().map(move |&(j, value)| (i, j, value)))
}

/// Other values on the same pattern.
pub fn mapped<T: Scalar>(a: &Reference<T>, entry: impl Fn(usize, usize, T) -> T) -> Reference<T> {
    let row = |(i, row): (usize, &Vec<(usize, T)>)| row.iter().map(|&(j, value)| (j, entry(i, j, value))).collect();
    Reference(a.0.iter().enumerate().map(row).collect())
}

/// A seeded value for a place, with parts in [−½, ½).
pub fn noise<T: Scalar>(seed: u64, i: usize, j: usize) -> T {
    crate::base::random::uniform::<T>(hash(seed, i as u64), j) - T::from_parts(0.5, 0.5)
}

/// A + op(A).
pub fn mirrored<T: Scalar>(a: &Reference<T>, op: Op) -> Reference<T> {
    from_entries(a.0.len(), entries(a).chain(entries(&a.form(op))))
}

pub fn shuffled<T: Scalar>(a: &Reference<T>, seed: u64) -> Reference<T> {
    let mut order: Vec<usize> = (0..a.0.len()).collect();
    order.sort_by_key(|&row| hash(seed, row as u64));
    Reference(order.into_iter().map(|row| a.0[row].clone()).collect())
}

/// A Laplacian with `shift` taken from its diagonal.
pub fn shifted<T: Scalar>(sides: &[usize], flow: f64, shift: T) -> Reference<T> {
    mapped(&Reference::laplacian(sides, flow), |i, j, value| if i == j { value - shift } else { value })
}

/// A shifted Laplacian that is Hermitian, but not symmetric if it is complex.
pub fn hermitian<T: Scalar>(sides: &[usize], shift: f64) -> Reference<T> {
    let turn = |i: usize, j: usize| T::from_parts(0.0, 0.03 * (i as f64 - j as f64).clamp(-1.0, 1.0));
    mapped(&shifted(sides, 0.0, T::from_real(shift)), |i, j, value| value + turn(i, j))
}

/// Random ties on a grid and a diagonal of so much less, which needs pivoting everywhere. `Op::Plain` leaves
/// the values without symmetry.
pub fn weak<T: Scalar>(sides: &[usize], op: Op, diagonal: f64, seed: u64) -> Reference<T> {
    let entry = |i: usize, j: usize, _| noise::<T>(seed, i, j).times(if i == j { diagonal } else { 1.0 });
    mirrored(&mapped(&Reference::laplacian(sides, 0.0), entry), op)
}

/// A grid whose diagonal is as large as its ties, with signs that make many leading minors singular.
pub fn cancelling<T: Scalar>(sides: &[usize], op: Op, seed: u64) -> Reference<T> {
    let entry = |i: usize, j: usize, _| {
        let [first, second] = if op == Op::Plain { [i, j] } else { [i.min(j), i.max(j)] };
        let sign = T::from_real(noise::<f64>(seed, first, second).signum());
        let turn = |line: usize| if T::IS_COMPLEX && line.is_multiple_of(3) { T::from_parts(0.0, 1.0) } else { T::ONE };
        turn(i) * sign * if op == Op::Adjoint { turn(j).conjugate() } else { turn(j) }
    };
    mapped(&Reference::laplacian(sides, 0.0), entry)
}

/// [C B; op(B) 0] with a regular B and no diagonal in C: no diagonal entry is a pivot.
pub fn hollow<T: Scalar>(half: usize, op: Op, seed: u64) -> Reference<T> {
    let side = Reference::<T>::random(half, 4, seed);
    let corner = Reference::<T>::random(half, 2, seed + 100);
    let ties = entries(&side).map(|(i, j, value)| (i, half + j, value));
    mirrored(&from_entries(2 * half, ties.chain(entries(&corner).filter(|&(i, j, _)| i != j))), op)
}

/// A square grid with a constraint on every third pair of unknowns.
pub fn constrained<T: Scalar>(side: usize, flow: f64) -> Reference<T> {
    let n = side * side;
    let ties = (0..n / 3).flat_map(|k| [(n + k, 3 * k, T::ONE), (n + k, 3 * k + 1, T::from_parts(-2.0, 0.5))]);
    let both = ties.flat_map(|(i, j, value)| [(i, j, value), (j, i, value.conjugate())]);
    from_entries(n + n / 3, entries(&Reference::laplacian(&[side, side], flow)).chain(both))
}

/// Regular blocks on the diagonal with some entries below them.
pub fn block_triangular<T: Scalar>(blocks: &[Reference<T>]) -> Reference<T> {
    let mut all = Vec::new();
    let mut first = 0;
    for block in blocks {
        all.extend(entries(block).map(|(i, j, value)| (first + i, first + j, value)));
        for i in (first..first + block.0.len()).step_by(2).filter(|_| first > 0) {
            all.push((i, hash(7, i as u64) as usize % first, noise(8, i, 0)));
        }
        first += block.0.len();
    }
    from_entries(first, all)
}

/// Runs of small blocks between one with little fill and one with much.
pub fn circuit<T: Scalar>() -> Reference<T> {
    let small = |size: usize| shifted(&[size], 1.0, T::from_parts(0.2, 0.3));
    let full = Reference::random(40, 60, 3);
    block_triangular(&[small(1), small(3), small(1), small(20), small(2), full, small(1), small(5)])
}

/// Small regular matrices of every kind, with words of their notes. Chains have simplicial factors, and those with
/// long rows supernodal ones.
pub fn catalogue<T: Scalar>() -> Vec<(Reference<T>, &'static str)> {
    let complex = |words: &'static str, real: &'static str| if T::IS_COMPLEX { words } else { real };
    let full = Reference::<T>::random(40, 30, 1);
    let wave = T::from_parts(1.3, 0.4);
    vec![
        (hermitian(&[30], 0.0), ": Cholesky in the given order"),
        (hermitian(&[4, 4, 3], 0.0), ": Cholesky in"),
        (mirrored(&full, Op::Adjoint), ": Cholesky in"),
        (hermitian(&[30], 5.0), ": LDL in"),
        (hermitian(&[7, 6], 1.3), ": LDL in"),
        (shifted(&[30], 0.0, wave), complex(": complex symmetric LDL", ": LDL")),
        (shifted(&[7, 6], 0.0, wave), complex(": complex symmetric LDL", ": LDL")),
        (mirrored(&full, Op::Transpose), complex(": complex symmetric LDL", ": Cholesky")),
        (hollow(20, Op::Adjoint, 2), ": LDL after a matching"),
        (hollow(20, Op::Transpose, 3), "pair(s) of pivots"),
        (weak(&[4, 4, 3], Op::Adjoint, 1e-3, 4), ": LDL"),
        (constrained(6, 0.0), ": LDL in"),
        (shifted(&[30], 2.0, wave), ": LU in"),
        (shifted(&[4, 4, 3], 2.0, wave), ": LU in"),
        (full.clone(), ": LU "),
        (shuffled(&full, 5), ": LU after a matching"),
        (shuffled(&Reference::random(40, 3, 6), 7), ": LU after a matching"),
        (weak(&[4, 4, 3], Op::Plain, 0.0, 8), ": LU after a matching"),
        (constrained(6, 1.0), ": LU in"),
        (circuit(), "diagonal blocks"),
        (shuffled(&circuit(), 9), "after a matching on"),
    ]
}

/// Matrices whose fronts cannot use all their pivots: Hermitian, symmetric and general.
pub fn delaying<T: Scalar>() -> [Reference<T>; 3] {
    [Op::Adjoint, Op::Transpose, Op::Plain].map(|op| cancelling(&[7, 7, 6], op, 1))
}
