//! What only large factors reach: threads, nested dissection, the choice of precision, stopping and progress.

use super::*;
use crate::Solver;
use crate::base::lock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Random ties fill the factors of few rows: the last front has most of them.
fn tangled<T: Scalar>(n: usize, op: Op) -> Reference<T> {
    mirrored(&Reference::random(n, 24, 1), op)
}

#[track_caller]
fn assert_same_on_any_threads<T: Scalar>(reference: &Reference<T>, settings: &Settings) -> String {
    let b: Vec<Vec<T>> = (0..2).map(|seed| reference.times(&values(reference.0.len(), seed))).collect();
    let [first, others @ ..] = [1, 2, 5].map(|threads| {
        let factored = Factored::new(reference.matrix(&alone(threads)), settings);
        if threads == 2 {
            factored.assert_solves(reference);
        }
        let together = factored.solve_columns(Op::Adjoint, &b).concat();
        (factored.notes(), [factored.solve(Op::Plain, &b[0]), together].concat())
    });
    for (notes, x) in others {
        assert_eq!(notes, first.0);
        assert!(bits(&x) == bits(&first.1), "{notes}");
    }
    first.0
}

#[test]
fn threads_share_a_tall_front_and_change_no_bit() {
    assert_same_on_any_threads(&tangled::<f32>(1200, Op::Adjoint), &SINGLE);
    assert_same_on_any_threads(&tangled::<f64>(1200, Op::Plain), &ROOMY);
    assert_same_on_any_threads(&tangled::<Complex32>(1200, Op::Transpose), &ROOMY);
    assert_same_on_any_threads(&tangled::<Complex64>(1200, Op::Adjoint), &ROOMY);
}

#[test]
fn threads_share_a_tree_with_delays_and_change_no_bit() {
    fn check<T: Scalar>(op: Op) {
        let notes = assert_same_on_any_threads(&cancelling::<T>(&[13, 13, 12], op, 1), &ROOMY);
        assert!(kinds::delays_and_pairs(&notes)[0] > 0, "{notes}");
    }
    check::<f32>(Op::Adjoint);
    check::<f64>(Op::Plain);
    check::<Complex64>(Op::Adjoint);
}

#[test]
fn a_large_mesh_is_dissected() {
    let reference = Reference::<f64>::laplacian(&[150, 140], 0.0);
    let factored = Factored::new(reference.matrix(&alone(2)), &ROOMY);
    factored.assert_says("Cholesky in nested dissection order");
    factored.assert_solves(&reference);
}

#[test]
fn costly_factors_are_single_until_many_solves_repay_double() {
    let reference = tangled::<Complex64>(1800, Op::Adjoint);
    let factored = Factored::new(reference.matrix(&alone(2)), &Settings { precision: Precision::Auto, ..ROOMY });
    let expected = values(1800, 1);
    let b = reference.times(&expected);
    for (columns, is_single) in [(1, true), (1000, false)] {
        assert_eq!(factored.direct.expect::<Complex64>(columns).unwrap(), !is_single);
        assert_eq!(factored.notes().contains("single precision"), is_single, "{}", factored.notes());
        assert_close(&factored.solve(Op::Plain, &b), &expected, 1e-13);
    }
}

#[test]
fn costly_factors_are_double_if_single_is_too_coarse() {
    // Rows that nearly sum to zero make a condition number past 10¹⁰.
    let ties = mapped(&tangled::<Complex64>(1800, Op::Adjoint), |i, j, _| Complex64::from(-f64::from(i != j)));
    let reference =
        mapped(&ties, |i, j, value| if i == j { Complex64::from(ties.0[i].len() as f64 - 1.0 + 1e-9) } else { value });
    let factored = Factored::new(reference.matrix(&alone(2)), &Settings { precision: Precision::Auto, ..ROOMY });
    factored.assert_omits("single precision");
    factored.assert_solves(&reference);
}

#[test]
fn a_factorisation_tells_its_progress_and_can_be_stopped() {
    let reference = tangled::<f64>(1800, Op::Adjoint);
    let a = reference.matrix(&alone(2));
    let shares = Arc::new(Mutex::new(Vec::new()));
    let stops = Arc::new(AtomicBool::new(false));
    let builder = {
        let shares = shares.clone();
        let stops = stops.clone();
        Solver::builder(&a)
            .factor_progress(move |share| lock(&shares).push(share))
            .interrupt(move || stops.load(Relaxed))
    };
    let mut factors = builder.build_factors().unwrap();
    let told = std::mem::take(&mut *lock(&shares));
    assert!(!told.is_empty() && told.is_sorted() && told.iter().all(|share| (0.0..=1.0).contains(share)), "{told:?}");

    stops.store(true, Relaxed);
    let negated = mapped(&reference, |_, _, value| -value).matrix(a.context());
    assert_eq!(factors.update(&negated).unwrap_err().kind(), ErrorKind::NotSolved(Reason::Stopped));
    // The next use finds no half-made factors, but those of the new values.
    stops.store(false, Relaxed);
    assert_eq!(factors.inertia().unwrap().negative, 1800);
}
