//! New values on the same pattern.

use super::*;

#[test]
fn similar_values_keep_the_kind_of_factor_and_the_pivots() {
    fn check<T: Scalar>() {
        for (first, words) in catalogue::<T>() {
            let mut factored = Factored::of(&first);
            let change = |i: usize, j: usize| 1.0 + 0.01 * noise::<f64>(1, i.min(j), i.max(j));
            factored.update(&mapped(&first, |i, j, value| value.times(change(i, j))));
            factored.assert_says(words);
        }
    }
    for_each_scalar!(check());
}

#[test]
fn the_same_values_give_the_same_bits() {
    for reference in [hermitian(&[30], 0.0), hermitian::<f64>(&[5, 5, 4], 1.3), shuffled(&circuit(), 1)] {
        let mut factored = Factored::of(&reference);
        let b = values(reference.0.len(), 1);
        let before = factored.solve(Op::Plain, &b);
        factored.update(&reference);
        assert_eq!(bits(&factored.solve(Op::Plain, &b)), bits(&before));
    }
}

#[test]
fn other_values_change_the_pivots_and_the_symmetry() {
    fn check<T: Scalar>() {
        let symmetric = if T::IS_COMPLEX { ": complex symmetric LDL" } else { ": LDL" };
        for sides in [&[24][..], &[5, 4, 4]] {
            let definite = hermitian::<T>(sides, 0.0);
            let mut factored = solved(&definite);
            for (next, words) in [
                (weak(sides, Op::Adjoint, 1e-3, 1), ": LDL"),
                (definite.clone(), ": Cholesky"),
                (weak(sides, Op::Transpose, 0.0, 2), symmetric),
                (Reference::laplacian(sides, 1.0), ": LU"),
                (weak(sides, Op::Plain, 1e-9, 3), ": LU"),
                (weak(sides, Op::Plain, 1.0, 4), ": LU"),
                (definite.clone(), ": Cholesky"),
            ] {
                factored.update(&next);
                factored.assert_says(words);
                factored.assert_omits("pivot(s)");
            }
        }
    }
    for_each_scalar!(check());
}

#[test]
fn delays_come_and_go_in_either_precision() {
    let sides = [7, 7, 6];
    for (op, flow, settings) in [(Op::Adjoint, 0.0, &ROOMY), (Op::Plain, 1.0, &ROOMY), (Op::Plain, 1.0, &SINGLE)] {
        let easy = Reference::<f64>::laplacian(&sides, flow);
        let mut factored = Factored::new(easy.matrix(&alone(1)), settings);
        factored.update(&cancelling(&sides, op, 1));
        assert!(kinds::delays_and_pairs(&factored.notes())[0] > 0, "{}", factored.notes());
        factored.update(&easy);
        factored.assert_omits("delayed");
    }
}

#[test]
fn stored_zeros_may_become_entries_and_zeros_again() {
    fn check<T: Scalar>() {
        let random = Reference::<T>::random(50, 5, 1);
        for full in [mirrored(&random, Op::Adjoint), random, hermitian(&[30], 0.0), circuit()] {
            let without =
                |is_zero: fn(usize, usize) -> bool| mapped(&full, |i, j, value| value.times(f64::from(!is_zero(i, j))));
            let mut factored = solved(&without(|i, j| i != j && (i + j) % 3 > 0));
            factored.update(&without(|i, j| i != j));
            factored.update(&without(|i, j| i < j));
            factored.update(&without(|i, j| i > j));
            factored.update(&full);
            factored.update(&without(|i, j| i != j && (i + j) % 3 == 0));
            factored.update(&full);
        }
    }
    for_each_scalar!(check());
}

#[test]
fn a_matrix_may_turn_singular_and_regular_again() {
    for (sides, flow) in [(&[30][..], 0.0), (&[30], 1.0), (&[5, 4, 4], 0.0), (&[5, 4, 4], 1.0)] {
        let regular = Reference::<f64>::laplacian(sides, flow);
        let mut factored = solved(&regular);
        factored.update(&mapped(&regular, |i, j, value| value * f64::from(i != 9 && j != 9)));
        factored.assert_says("singular");
        factored.update(&regular);
        factored.assert_omits("singular");
    }
}

#[test]
fn new_units_of_the_columns_are_not_taken_for_zeros() {
    for sides in [&[30][..], &[5, 4, 4]] {
        let plain = Reference::<f64>::laplacian(sides, 1.0);
        let mut factored = solved(&plain);
        for power in [10, 30, 100] {
            let unit = |j: usize| 2f64.powi(power * (j as i32 % 3 - 1));
            factored
                .direct
                .refresh(&mapped(&plain, |_, j, value| value * unit(j)).matrix(factored.a.context()))
                .unwrap();
            let expected = values(plain.0.len(), 1);
            let x = factored.solve(Op::Plain, &plain.times(&expected));
            assert_close(&(0..x.len()).map(|j| x[j] * unit(j)).collect::<Vec<_>>(), &expected, 1e-10);
        }
    }
}

#[test]
fn ranks_solve_and_refresh_to_other_values_and_symmetries() {
    fn check<T: Scalar>(context: &crate::Context) {
        let first = hermitian::<T>(&[7, 6], 0.0);
        let mut factored = Factored::new(first.spread(context, &uneven(context, 42, 1, 3)), &ROOMY);
        factored.assert_solves(&first);
        assert_eq!(factored.notes().contains("rank 0"), context.communicator().size() > 1);
        for (flow, shift, words) in [(0.0, 1.3, "LDL"), (1.5, 0.0, "LU"), (0.5, 0.2, "LU")] {
            factored.update(&shifted(&[7, 6], flow, T::from_real(shift)));
            factored.assert_says(words);
        }
        let b = [values(42, 1), values(42, 2)];
        assert_eq!(factored.solve_columns(Op::Adjoint, &b), b.map(|b| factored.solve(Op::Adjoint, &b)));
    }
    on_ranks(|context| for_each_scalar!(check(context)));
}
