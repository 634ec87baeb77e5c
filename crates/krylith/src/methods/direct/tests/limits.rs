//! The limits on memory and operations.

use super::*;
use crate::methods::direct::estimate;

#[test]
fn ranks_refuse_what_is_past_the_limits() {
    on_ranks(|context| {
        let a = Reference::<f64>::laplacian(&[8, 8, 8], 0.0).matrix(context);
        let cases = [(2e4, 1e9, "is 0.02 MB"), (1.5e5, 1e9, "is 0.15 MB"), (1e9, 1e5, "allowed 1.0e5")];
        for (most_bytes, most_flops, words) in cases {
            let settings = Settings { most_bytes, most_flops, ..ROOMY };
            for error in [Direct::new(&a, &settings).err(), Direct::analysed(&a, &settings).err()] {
                let error = error.unwrap();
                assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains(words), "{error}");
            }
        }
    });
}

#[test]
fn samples_refuse_a_cube_but_not_a_strip() {
    let matrix = |sides: &[usize]| Reference::<f64>::laplacian(sides, 0.0).matrix(&alone(1));
    let cube = matrix(&[32, 32, 32]);
    let strip = matrix(&[3, 11000]);
    let passes = |a: &Matrix<f64>, most_bytes: f64, most_flops: f64| {
        estimate::screen(a, Settings { most_bytes, most_flops, ..ROOMY }.limits()).is_ok()
    };
    for (bytes, flops) in [(8e6, f64::INFINITY), (1e9, 1e8)] {
        assert!(!passes(&cube, bytes, flops));
        assert!(passes(&strip, bytes, flops));
    }
    assert!(passes(&cube, 6e7, 6e9));
}

#[test]
fn factors_that_fit_only_in_single_precision_are_held_in_it() {
    let reference = Reference::<f64>::laplacian(&[7, 7, 6], 1.0);
    let a = reference.matrix(&alone(1));
    let most_bytes = least_budget(&a, Precision::Double) - 1000.0;
    let factored = Factored::new(a, &Settings { most_bytes, precision: Precision::Auto, ..ROOMY });
    assert!(!factored.direct.expect::<f64>(1000).unwrap());
    factored.assert_says("in single precision");
    factored.assert_solves_within(&reference, 1e-14);
}

#[test]
fn a_budget_without_room_for_many_columns_changes_no_bit() {
    let reference = Reference::<f64>::laplacian(&[6, 6, 5], 1.0);
    let roomy = Factored::of(&reference);
    let most_bytes = least_budget(&roomy.a, Precision::Double);
    let tight = Factored::new(roomy.a.clone(), &Settings { most_bytes, ..ROOMY });
    let b: Vec<Vec<f64>> = (0..9).map(|seed| values(180, seed)).collect();
    assert_eq!(tight.solve_columns(Op::Plain, &b), roomy.solve_columns(Op::Plain, &b));
    assert_eq!(tight.direct.inverse_diagonal::<f64>().err().unwrap().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn pivots_are_perturbed_where_there_is_no_room_to_delay_them() {
    fn check<T: Scalar>(op: Op) {
        let reference = cancelling::<T>(&[7, 7, 6], op, 1);
        let a = reference.matrix(&alone(1));
        let most_bytes = least_budget(&a, Precision::Double);
        let factored = Factored::new(a, &Settings { most_bytes, ..ROOMY });
        factored.assert_says("perturbed");
        // They are the factors of a matrix nearby, which is enough for refinement but not for a determinant.
        factored.assert_solves_within(&reference, 1e-3);
        let error = factored.direct.log_determinant::<T>().err().unwrap();
        assert_eq!(error.kind(), ErrorKind::NotSolved(Reason::ZeroPivot));
    }
    check::<f32>(Op::Plain);
    check::<f64>(Op::Adjoint);
    check::<Complex32>(Op::Adjoint);
    check::<Complex64>(Op::Plain);
}
