//! Singular matrices are recognised, and their consistent systems solved.

use super::*;

/// The Laplacian of a grid without a boundary condition.
fn floating<T: Scalar>(sides: &[usize], flow: f64) -> Reference<T> {
    let fixed = Reference::<T>::laplacian(sides, flow);
    from_entries(fixed.0.len(), entries(&fixed).chain(entries(&fixed).map(|(i, _, value)| (i, i, -value))))
}

/// With so few digits that products are exact, and so a system consistent, in single precision too.
fn short<T: Scalar>(value: T) -> T {
    let rounded = |part: f64| (64.0 * part).round() / 64.0;
    T::from_parts(rounded(value.real()), rounded(value.imag()))
}

fn random<T: Scalar>(n: usize, per_row: usize, seed: u64) -> Reference<T> {
    mapped(&Reference::random(n, per_row, seed), |_, _, value| short(value))
}

#[track_caller]
fn assert_lacks<T: Scalar>(reference: &Reference<T>, nullity: usize) {
    let factored = Factored::of(reference);
    factored.assert_says(&format!("the matrix is singular: replaced {nullity} zero pivot(s)"));
    for op in OPS {
        let form = reference.form(op);
        let b = form.times(&values(form.0.len(), 5).into_iter().map(short).collect::<Vec<T>>());
        assert_close(&form.times(&factored.solve(op, &b)), &b, tolerance::<T>().max(1e-7));
    }
}

#[test]
fn floating_parts_have_a_zero_pivot_each() {
    fn check<T: Scalar>() {
        for sides in [&[30][..], &[9, 8], &[5, 5, 4]] {
            assert_lacks(&floating::<T>(sides, 0.0), 1);
        }
        assert_lacks(&floating::<T>(&[5, 4], 0.25), 1);
        let part = floating::<T>(&[9, 8], 0.0);
        let twice = entries(&part).flat_map(|(i, j, value)| [(i, j, value), (i + 75, j + 75, value.times(3.0))]);
        assert_lacks(&from_entries(147, twice), 5);
    }
    for_each_scalar!(check());
}

#[test]
fn repeated_and_empty_rows_and_columns_are_counted() {
    fn check<T: Scalar>() {
        for per_row in [4, 30] {
            let mut reference = random::<T>(60, per_row, 1);
            reference.0[40] = reference.0[3].clone();
            assert_lacks(&reference, 1);
            reference.0[20].clear();
            assert_lacks(&reference, 2);
            assert_lacks(&reference.form(Op::Transpose), 2);
        }
    }
    for_each_scalar!(check());
}

#[test]
fn structurally_singular_matrices_are_counted() {
    fn check<T: Scalar>() {
        // Three rows share one column.
        let mut general = random::<T>(30, 8, 2);
        for row in [4, 11, 25] {
            general.0[row] = vec![(7, T::from_real(row as f64))];
        }
        assert_lacks(&general, 2);
        let star = from_entries(9, (1..9).map(|leaf| (0, leaf, T::from_parts(leaf as f64, 1.0))));
        assert_lacks(&mirrored(&star, Op::Adjoint), 7);
        assert_lacks(&from_entries::<T>(3, []), 3);
        assert_lacks(&from_entries(2, [(0, 0, T::ZERO), (0, 1, T::ZERO)]), 2);
    }
    for_each_scalar!(check());
}

#[test]
fn the_note_names_the_row_that_is_empty() {
    for flow in [0.0, 1.0] {
        for sides in [&[40][..], &[5, 4, 4]] {
            let grid = Reference::<f64>::laplacian(sides, flow);
            let reference = from_entries(grid.0.len(), entries(&grid).filter(|&(i, j, _)| i != 17 && j != 17));
            solved(&reference).assert_says("replaced 1 zero pivot(s), one in row 18");
        }
    }
}

#[test]
fn queries_tell_of_a_singular_matrix() {
    fn check<T: Scalar>() {
        let factors = factors_of(&floating::<T>(&[6, 5], 0.0).matrix(&alone(1)));
        let inertia = factors.inertia().unwrap();
        assert_eq!([inertia.positive, inertia.negative, inertia.zero], [29, 0, 1]);
        assert_eq!(factors.slogdet().unwrap(), (T::ZERO, f64::NEG_INFINITY));
        assert_eq!(factors.condition().unwrap(), f64::INFINITY);
        assert_eq!(factors.inverse_diagonal().err().unwrap().kind(), ErrorKind::NotSolved(Reason::ZeroPivot));
    }
    for_each_scalar!(check());
}

#[test]
fn a_matrix_without_rows_has_factors() {
    let reference = from_entries::<f64>(0, []);
    let mut factored = solved(&reference);
    factored.update(&reference);
    let factors = factors_of(&factored.a);
    assert_eq!(factors.slogdet().unwrap(), (1.0, 0.0));
    assert_eq!(factors.inertia().unwrap().zero, 0);
    assert_eq!(factors.condition().unwrap(), 0.0);
    assert!(collect(&factors.inverse_diagonal().unwrap()).is_empty());
    assert_eq!(factors.lower().unwrap().shape(), (0, 0));
}

#[test]
fn a_pivot_that_only_rounding_keeps_from_zero_counts_as_zero() {
    // Thirds leave a last pivot of about 1e-13.
    let reference = mapped(&floating::<f64>(&[13, 12, 11], 0.0), |_, _, value| value / 3.0);
    let factors = factors_of(&reference.matrix(&alone(1)));
    assert_eq!(factors.inertia().unwrap().zero, 1);
    assert_eq!(factors.slogdet().unwrap(), (0.0, f64::NEG_INFINITY));
}

#[test]
fn many_empty_rows_delay_no_pivot() {
    let grid = Reference::<f64>::laplacian(&[8, 8, 5], 1.0);
    let factored = solved(&from_entries(320, entries(&grid).filter(|&(i, j, _)| i % 20 != 7 && j % 20 != 7)));
    factored.assert_says("replaced 16 zero pivot(s)");
    factored.assert_omits("delayed");
}

#[test]
fn tiny_pivots_may_be_kept() {
    let gap = 4.0 * f64::EPSILON;
    let keeping = Settings { keeps_tiny_pivots: true, ..ROOMY };
    for above in [1.0, 2.0] {
        let reference = Reference(vec![vec![(0, 1.0), (1, above)], vec![(0, 1.0), (1, above + gap)]]);
        let factored = Factored::new(reference.matrix(&alone(1)), &keeping);
        assert_close(&factored.solve(Op::Plain, &[0.0, gap]), &[-above, 1.0], 1e-12);
        assert_eq!(factored.direct.zero_pivots().unwrap(), [true, false]);
    }
}
