//! What [`Factors`] tell of their matrix.

use super::*;

/// A vector that every rank has a part of, on all.
fn joined<V: bytemuck::Pod + Send, T: Scalar>(a: &Matrix<T>, part: Vec<V>) -> Vec<V> {
    let ranks = a.context().communicator();
    ranks.broadcast(ranks.gather(part, 0).unwrap(), 0).unwrap()
}

fn whole<T: Scalar>(a: &Matrix<T>) -> Reference<T> {
    let rows = a.layout().owned();
    let own: Vec<_> = rows.flat_map(|i| a.row(i).unwrap().map(move |(j, value)| ([i, j], value))).collect();
    let (places, values): (Vec<[usize; 2]>, Vec<T>) = own.into_iter().unzip();
    let all = joined(a, places).into_iter().zip(joined(a, values));
    from_entries(a.shape().0, all.map(|([i, j], value)| (i, j, value)))
}

/// Checks (R A C)[rows, columns] = L D U, the forms of the three, and the solves with each triangle.
#[track_caller]
pub fn assert_reproduces<T: Scalar>(factors: &Factors<T>, a: &Matrix<T>, reference: &Reference<T>, tolerance: f64) {
    let n = reference.0.len();
    let [lower, diagonal, upper] = [factors.lower(), factors.diagonal(), factors.upper()].map(|m| whole(&m.unwrap()));
    let [rows, columns] = [factors.row_order(), factors.column_order()].map(|order| joined(a, order.unwrap()));
    let [left, right] = [factors.row_scales(), factors.column_scales()].map(|scales| joined(a, scales.unwrap()));
    assert!((0..n).all(|line| rows.contains(&line) && columns.contains(&line)));
    assert!(left.iter().chain(&right).all(|scale| scale.log2().fract() == 0.0));
    assert!((0..n).all(|i| lower.0[i].last() == Some(&(i, T::ONE)) && upper.0[i].first() == Some(&(i, T::ONE))));
    assert!(entries(&diagonal).all(|(i, j, _)| i.abs_diff(j) <= 1));

    let x = values::<T>(n, 3);
    let mut unpermuted = vec![T::ZERO; n];
    (0..n).for_each(|k| unpermuted[columns[k]] = x[k].times(right[columns[k]]));
    let product = reference.times(&unpermuted);
    let expected: Vec<T> = rows.iter().map(|&row| product[row].times(left[row])).collect();
    assert_close(&lower.times(&diagonal.times(&upper.times(&x))), &expected, tolerance);

    for op in OPS {
        for (triangle, solve) in
            [(&lower, Factors::solve_lower as fn(_, _, &_, &mut _) -> _), (&upper, Factors::solve_upper)]
        {
            let form = triangle.form(op);
            let b = form.times(&x);
            let mut found = a.zero_vector().unwrap();
            solve(factors, op, &spread(a.context(), a.layout(), &b), &mut found).unwrap();
            assert_close(&form.times(&collect(&found)), &b, tolerance);
        }
    }
}

/// Checks the determinant, the inertia, the condition number and the inverse's diagonal of a regular matrix.
#[track_caller]
pub fn assert_answers<T: Scalar>(factors: &Factors<T>, dense: &Dense) {
    let allowed = 4.0 * T::EPSILON + 1e-12 * dense.condition();
    let (phase, logarithm) = factors.slogdet().unwrap();
    assert_close(&[phase.cast()], &[dense.phase], allowed);
    assert!((logarithm - dense.logarithm).abs() <= allowed, "{logarithm} is not {}", dense.logarithm);

    let inertia = factors.inertia().map(|found| [found.positive, found.negative, found.zero]);
    assert_eq!(inertia.ok(), dense.inertia());

    let share = factors.condition().unwrap() / dense.condition();
    assert!((0.3..=1.0 + allowed).contains(&share), "the estimate is {share} of the condition number");

    let found = collect(&factors.inverse_diagonal().unwrap());
    for (found, expected) in found.into_iter().zip(dense.inverse_diagonal()) {
        let error = (found.cast::<Complex64>() - expected).norm();
        assert!(error <= allowed * dense.inverse_norm(), "the inverse has {expected}, not {found}");
    }
}

/// For a matrix too large for a dense inverse: sixteen of its columns come from solves.
#[track_caller]
pub fn assert_inverse_diagonal_by_solves<T: Scalar>(factored: &Factored<T>) {
    let n = factored.a.shape().0;
    let lines: Vec<usize> = (0..16).map(|k| k * (n - 1) / 15).collect();
    let unit = |&line: &usize| (0..n).map(|i| T::from_real(f64::from(i == line))).collect();
    let columns = factored.solve_columns(Op::Plain, &lines.iter().map(unit).collect::<Vec<_>>());
    let diagonal = collect(&factored.direct.inverse_diagonal::<T>().unwrap());
    let (found, expected): (Vec<T>, Vec<T>) = lines.iter().zip(columns).map(|(&i, x)| (diagonal[i], x[i])).unzip();
    assert_close(&found, &expected, 10.0 * tolerance::<T>());
}

#[test]
fn every_kind_of_factor_answers_as_the_dense_matrix_does() {
    fn check<T: Scalar>() {
        for (reference, _) in catalogue::<T>() {
            let a = reference.matrix(&alone(1));
            let factors = factors_of(&a);
            assert_answers(&factors, &Dense::new(&reference));
            assert_reproduces(&factors, &a, &reference, 20.0 * tolerance::<T>());
        }
    }
    for_each_scalar!(check());
}

#[test]
fn delayed_pivots_keep_their_place_in_the_factors_and_the_inverse() {
    fn check<T: Scalar>() {
        for reference in delaying::<T>() {
            let factored = Factored::of(&reference);
            assert_inverse_diagonal_by_solves(&factored);
            assert_reproduces(&factors_of(&factored.a), &factored.a, &reference, 20.0 * tolerance::<T>());
        }
    }
    for_each_scalar!(check());
}

#[test]
fn a_determinant_past_the_range_of_numbers_has_a_logarithm() {
    for size in [1e-200, 1e200] {
        // The chain's determinant is one more than its length.
        let reference = mapped(&Reference::<f64>::laplacian(&[41], 0.0), |_, _, value| -size * value);
        let (sign, logarithm) = factors_of(&reference.matrix(&alone(1))).slogdet().unwrap();
        assert_close(&[sign, logarithm / (42f64.ln() + 41.0 * size.ln())], &[-1.0, 1.0], 1e-14);
    }
}

#[test]
fn ranks_get_the_same_answers_before_and_after_an_update() {
    let cases = [hollow::<Complex64>(10, Op::Adjoint, 1), shuffled(&Reference::random(20, 3, 2), 3)];
    on_ranks(|context| {
        let layout = uneven(context, 20, 1, 3);
        let mut factors = factors_of(&hermitian::<Complex64>(&[5, 4], 0.0).spread(context, &layout));
        assert_eq!(factors.inertia().unwrap().positive, 20);
        for reference in &cases {
            let a = reference.spread(context, &layout);
            factors.update(&a).unwrap();
            assert_answers(&factors, &Dense::new(reference));
            assert_reproduces(&factors, &a, reference, 1e-10);
        }
    });
}
