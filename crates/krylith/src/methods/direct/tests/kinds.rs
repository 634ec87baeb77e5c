//! Every kind of factor and of pivot, on small matrices.

use super::*;

/// How often the notes say that a pivot was delayed, and how many pairs were taken.
pub fn delays_and_pairs(notes: &str) -> [usize; 2] {
    let number_after = |words: &str| notes.split_once(words)?.1.split(' ').next()?.parse().ok();
    ["delayed a pivot ", "and took "].map(|words| number_after(words).unwrap_or(0))
}

#[test]
fn every_kind_of_factor_solves_as_the_dense_inverse_does() {
    fn check<T: Scalar>() {
        for (reference, words) in catalogue::<T>() {
            let factored = solved(&reference);
            factored.assert_says(words);
            factored.assert_omits("pivot(s)");
            let dense = Dense::new(&reference);
            let b = values(reference.0.len(), 1);
            for op in OPS {
                let allowed = T::EPSILON + 1e-13 * dense.condition();
                assert_close(&factored.solve(op, &b), &dense.solve(op, &b), 2.0 * allowed);
            }
        }
    }
    for_each_scalar!(check());
}

#[test]
fn factors_in_single_precision_are_refined_to_the_same_accuracy() {
    fn check<T: Scalar>() {
        let full = Reference::<T>::random(50, 40, 1);
        let dense = [mirrored(&full, Op::Adjoint), mirrored(&full, Op::Transpose), shuffled(&full, 2)];
        let others = [hollow(20, Op::Adjoint, 2), circuit(), cancelling(&[7, 7, 6], Op::Plain, 1)];
        for reference in dense.into_iter().chain(others) {
            let factored = Factored::new(reference.matrix(&alone(1)), &SINGLE);
            factored.assert_says("in single precision");
            factored.assert_solves_within(&reference, 50.0 * T::EPSILON);
        }
    }
    for_each_scalar!(check());
}

#[test]
fn pivots_that_fail_are_delayed_in_symmetric_and_general_fronts() {
    fn check<T: Scalar>() {
        for (reference, is_symmetric) in delaying::<T>().iter().zip([true, true, false]) {
            let factored = solved(reference);
            let [delays, pairs] = delays_and_pairs(&factored.notes());
            assert!(delays > 0 && (pairs > 0) == is_symmetric, "{}", factored.notes());
            factored.assert_omits("pivot(s)");
        }
    }
    for_each_scalar!(check());
}

#[test]
fn fronts_of_several_blocks_pivot_across_them() {
    fn check<T: Scalar>(op: Op) {
        let n = 150;
        let entry = |k: usize| (k / n, k % n, noise::<T>(1, k / n, k % n).times(f64::from(k / n != k % n)));
        let reference = mirrored(&from_entries(n, (0..n * n).map(entry)), op);
        let factored = solved(&reference);
        assert_eq!(delays_and_pairs(&factored.notes())[1] > 0, op != Op::Plain);
        queries::assert_inverse_diagonal_by_solves(&factored);
    }
    check::<f32>(Op::Transpose);
    check::<f64>(Op::Plain);
    check::<Complex32>(Op::Transpose);
    check::<Complex64>(Op::Adjoint);
}

#[test]
fn constraints_wait_for_an_unknown_and_need_no_matching_or_replaced_pivot() {
    for (flow, words) in [(0.0, ": LDL in"), (1.0, ": LU in")] {
        let factored = solved(&constrained::<f64>(15, flow));
        factored.assert_says(words);
        factored.assert_omits("pivot(s)");
    }
}

#[test]
fn a_tiny_pivot_does_not_wipe_out_a_small_later_one() {
    let block =
        [[1.0, 1.0, 0.0, 0.0], [1.0, 1.0 + 4e-13, 1.0, 0.7], [0.0, 1.0, 0.30001, 0.21], [0.0, 0.7, 0.21, 0.14701]];
    for skew in [0.0, 0.1] {
        let entry = |k: usize| (k / 4, k % 4, block[k / 4][k % 4] + skew * f64::from(k == 11));
        let reference = from_entries(4, (0..16).map(entry));
        Factored::of(&reference).assert_solves_within(&reference, 1e-12);
    }
}

#[test]
fn multipliers_that_compound_along_a_chain_do_not_spoil_the_factors() {
    // Each passes the threshold, but with the diagonal for pivots the border would grow fourfold at every step.
    for width in [1, 12] {
        let n = 50 * width;
        let block = |k: usize| (0..width).map(move |j| (k, k / width * width + j, 0.002 * noise::<f64>(1, k, j)));
        let chain = (0..n).flat_map(|k| block(k).chain([(k, k, 0.25), (k, k + width, 1.0)]));
        let bordered = from_entries(n + width, chain.chain((0..n + width).map(|j| (n + j % width, j, 1.0))));
        for reference in [bordered.form(Op::Transpose), bordered] {
            solved(&reference);
            let mut factored = solved(&mapped(&reference, |i, j, value| if i == j { 8.0 * value } else { value }));
            factored.update(&reference);
        }
    }
}

fn stored_entries(notes: &str) -> usize {
    notes.split_once("with about ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn dense_rows_and_columns_add_little_fill() {
    let n = 900;
    for flow in [0.0, 1.0] {
        let grid = Reference::<f64>::laplacian(&[30, 30], flow);
        let plain = stored_entries(&Factored::of(&grid).notes());
        let row = || (0..n).map(|j| (0, j, 1.0));
        let column = || (0..n).map(|i| (i, 0, 1.0));
        let bordered = (0..n).flat_map(|k| [(n, k, 1.0), (k, n, 1.0)]);
        for reference in [
            from_entries(n, entries(&grid).filter(|entry| entry.0 != 0).chain(row())),
            from_entries(n, entries(&grid).chain(column())),
            from_entries(n, entries(&grid).chain(row()).chain(column())),
            from_entries(n + 1, entries(&grid).chain(bordered)),
        ] {
            let notes = solved(&reference).notes();
            // Losing the symmetry doubles the entries.
            assert!(stored_entries(&notes) < 3 * plain, "{plain} entries without them: {notes}");
        }
    }
}

#[test]
fn stored_zeros_add_no_fill() {
    let grid = Reference::<f64>::laplacian(&[16, 16], 0.0);
    let scattered = Reference::<f64>::random(256, 6, 1);
    let padded = from_entries(256, entries(&grid).chain(entries(&scattered).map(|(i, j, _)| (i, j, 0.0))));
    assert_eq!(solved(&padded).notes(), solved(&grid).notes());
}

#[test]
fn extreme_scales_are_not_taken_for_zeros() {
    fn check<T: Scalar>() {
        let step = if T::IS_SINGLE { 16 } else { 64 };
        let unit = |line: usize| 2f64.powi((line as i32 % 7 - 3) * step);
        for (plain, words) in catalogue::<T>() {
            let other = |line: usize| unit(if words.contains("LU") { 3 * line + 1 } else { line });
            let factored = Factored::of(&mapped(&plain, |i, j, value| value.times(unit(i) * other(j))));
            factored.assert_omits("pivot(s)");
            // The residual is taken in the units in which the matrix is well scaled.
            let b = plain.times(&values(plain.0.len(), 1));
            let scaled =
                |x: &[T], by: &dyn Fn(usize) -> f64| (0..x.len()).map(|i| x[i].times(by(i))).collect::<Vec<T>>();
            let x = scaled(&factored.solve(Op::Plain, &scaled(&b, &unit)), &other);
            let error = distance(&plain.times(&x), &b);
            assert!(error <= tolerance::<T>(), "{error:e} with \"{words}\": {}", factored.notes());
        }
    }
    for_each_scalar!(check());
}

#[test]
fn each_of_many_columns_gets_the_bits_that_it_gets_alone() {
    fn check<T: Scalar>(reference: Reference<T>, settings: &Settings) {
        let factored = Factored::new(reference.matrix(&alone(1)), settings);
        let b: Vec<Vec<T>> = (0..20).map(|seed| values(reference.0.len(), seed)).collect();
        let singly = OPS.map(|op| b.iter().map(|b| factored.solve(op, b)).collect::<Vec<_>>());
        for count in 1..=20 {
            let together = factored.solve_columns(OPS[count % 3], &b[..count]);
            assert_eq!(bits(&together.concat()), bits(&singly[count % 3][..count].concat()), "{count} columns");
        }
    }
    check::<f32>(hollow(15, Op::Adjoint, 1), &ROOMY);
    check::<f64>(shuffled(&circuit(), 1), &ROOMY);
    check::<f64>(cancelling(&[5, 4, 4], Op::Plain, 1), &ROOMY);
    check::<f64>(Reference::random(25, 30, 1), &SINGLE);
    check::<Complex32>(hermitian(&[20], 0.0), &ROOMY);
    check::<Complex64>(weak(&[4, 3, 3], Op::Adjoint, 1e-3, 1), &ROOMY);
}

/// Near the end of an interior-point method, a few variables dominate several constraints each.
#[test]
fn constraints_that_share_their_supports_need_no_matching() {
    let variables = 600;
    let constraints = 240;
    let barrier = (0..variables).map(|j| (j, j, -(10f64.powi((j * 7 % 13) as i32 - 6))));
    let regular = (variables..variables + constraints).map(|i| (i, i, 1e-8));
    let ties = (0..3 * variables).map(|k| (variables + (k / 3 * 2 / 5 + k % 3 * 5) % constraints, k / 3));
    let ties = ties.flat_map(|(i, j)| [(i, j), (j, i)].map(|(row, column)| (row, column, 0.5 + noise::<f64>(1, i, j))));
    solved(&from_entries(variables + constraints, barrier.chain(regular).chain(ties))).assert_omits("matching");
}
