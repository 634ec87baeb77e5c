//! Small entries and odd units are not taken for singularity.

use super::*;

fn dense(rows: &[&[f64]]) -> Reference<f64> {
    let all = rows.iter().enumerate().flat_map(|(i, row)| row.iter().enumerate().map(move |(j, &value)| (i, j, value)));
    from_entries(rows.len(), all.filter(|entry| entry.2 != 0.0))
}

#[track_caller]
fn assert_inertia(reference: &Reference<f64>, expected: [usize; 3]) -> Factors<f64> {
    let factors = factors_of(&reference.matrix(&alone(1)));
    let found = factors.inertia().unwrap();
    assert_eq!([found.positive, found.negative, found.zero], expected);
    factors
}

#[test]
fn a_small_diagonal_keeps_its_share_of_the_determinant() {
    let d: f64 = 1e-8;
    let factors = assert_inertia(&dense(&[&[d, 1.0, 1.0], &[1.0, d, 0.0], &[1.0, 0.0, d]]), [2, 1, 0]);
    let (sign, logarithm) = factors.slogdet().unwrap();
    assert_close(&[sign, logarithm], &[-1.0, (2.0 * d).ln()], 1e-8);
}

#[test]
fn a_regularised_saddle_point_matrix_has_the_inertia_of_its_blocks() {
    let n = 300;
    let differences = (0..n).flat_map(|i| [(i, n + i, 1.0), (i, n + i + 1, -1.0)]);
    let ties = differences.flat_map(|(i, j, value)| [(i, j, value), (j, i, value)]);
    let diagonal = (0..=2 * n).map(|i| (i, i, if i < n { 1e-8 } else { -1e-8 }));
    assert_inertia(&from_entries(2 * n + 1, ties.chain(diagonal)), [n, n + 1, 0]);
}

#[test]
fn eigenvalues_just_past_a_shift_are_counted() {
    // Twenty eigenvalues are 4 exactly, and the others lie evenly about them.
    assert_inertia(&shifted(&[20, 20], 0.0, 4.0 - 1e-8), [210, 190, 0]);
}

#[test]
fn units_do_not_change_the_inertia_or_the_determinant() {
    let units = [1e-8, 1e-8, 1e8];
    let plain = dense(&[&[1.0, 1.0, 1.0], &[1.0, 0.0, 1.0], &[1.0, 1.0, 0.0]]);
    let factors = assert_inertia(&mapped(&plain, |i, j, value| value * (units[i] * units[j])), [1, 2, 0]);
    let (sign, logarithm) = factors.slogdet().unwrap();
    assert_close(&[sign, logarithm], &[1.0, 1e-16f64.ln()], 1e-12);
}

#[test]
fn a_singular_matrix_may_become_one_with_a_faint_column() {
    let mut factors = factors_of(&dense(&[&[1.0, 2.0], &[3.0, 6.0]]).matrix(&alone(1)));
    factors.update(&dense(&[&[1.0, 2e-20], &[3.0, 1e-20]]).matrix(&alone(1))).unwrap();
    let (sign, logarithm) = factors.slogdet().unwrap();
    assert_close(&[sign, logarithm], &[-1.0, 5e-20f64.ln()], 1e-12);
}

#[test]
fn the_condition_number_is_the_same_at_the_ends_of_the_range() {
    let plain = dense(&[&[2.0, 1.0], &[1.0, 2.0]]);
    for size in [1e-308, 1.0, 4e307] {
        let factors = factors_of(&mapped(&plain, |_, _, value| value * size).matrix(&alone(1)));
        assert_close(&[factors.condition().unwrap()], &[3.0], 1e-12);
    }
}

/// The scaling pulls alternate rows far apart, so only the refined solution is accurate in the given units.
#[test]
fn a_chain_with_a_vanishing_diagonal_is_solved_to_full_accuracy() {
    let definite = hermitian::<f64>(&[24], 0.0).matrix(&alone(1));
    for diagonal in [1e-9, 1e-14, 1e-30] {
        let reference = weak::<f64>(&[24], Op::Adjoint, diagonal, 1);
        let mut factors = factors_of(&definite);
        let a = reference.spread(definite.context(), definite.layout());
        factors.update(&a).unwrap();
        let b = reference.times(&values(24, 5));
        let mut x = a.zero_vector().unwrap();
        factors.solve(&a.vector_from(&b).unwrap(), &mut x).unwrap();
        assert!(distance(&reference.times(&collect(&x)), &b) <= 1e-14);
    }
}
