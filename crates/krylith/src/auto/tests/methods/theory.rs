//! Holds each method to its definition and to the theorems about it.

use super::textbook::{Entry, System, Weight};
use super::*;
use crate::base::scalar::Field;
use std::f64::consts::PI;
use std::ops::ControlFlow;

/// Options with which a solve is one run of the method, and nothing else.
fn bare(method: &str, more: &str) -> Options {
    options(&format!("method = '{method}'; pc = 'none'; error_test = false; scaled_test = false; {more}"))
}

fn widened<T: Scalar>(values: &[T]) -> Vec<Entry> {
    values.iter().map(|&value| value.cast()).collect()
}

/// Compares the history of a solve of `a` with the textbook's, where `m` is the solve's preconditioner.
#[track_caller]
pub(super) fn assert_follows_the_textbook<T: Scalar>(
    a: &Reference<T>,
    m: &dyn Fn(&[T]) -> Vec<T>,
    b: &[T],
    options: &Options,
    report: &Report,
) {
    let a = Reference(a.0.iter().map(|row| row.iter().map(|&(j, value)| (j, value.cast())).collect()).collect());
    let system = System {
        a: &|x| a.times(x),
        m: &|x| widened(&m(&Vec::from_iter(x.iter().map(|&value| Field::cast(value))))),
        b: &widened(b),
        tolerance: options.rtol.unwrap_or(if T::IS_SINGLE { 1e-4 } else { 1e-8 }),
    };
    let expected = match report.method() {
        "cg" | "pipecg" => system.least_residuals(Weight::InverseMatrix, usize::MAX),
        "minres" => system.least_residuals(Weight::Preconditioner, usize::MAX),
        "gmres" | "fgmres" => system.least_residuals(Weight::Identity, options.restart),
        "idr" => system.least_residuals(Weight::Identity, usize::MAX),
        _ => system.bicgstab(),
    };
    let history = report.history();
    let needed = history.iter().position(|&residual| residual <= system.tolerance).unwrap();
    let least = expected.len() - 1;
    let case = format!("{report}\n{history:?}\n{expected:?}");
    // Rounding shows once the residual is small, and short recurrences then fall a little behind.
    let (comparable, agreement) = if T::IS_SINGLE { (1e-2, 1e-2) } else { (1e-3, 1e-5) };
    let mut early = history.iter().zip(&expected).take(needed).filter(|pair| *pair.1 > comparable);
    if report.method() == "idr" {
        // Nothing beats GMRES, and IDR(s) needs s + 1 products for each s dimensions that it removes.
        let s = options.shadow_vectors;
        assert!(early.all(|(found, least)| found / least > 1.0 - agreement), "{case}");
        assert!(needed <= least + least / s + s + 1, "{case}");
    } else {
        assert!(early.all(|(found, expected)| (found / expected - 1.0).abs() < agreement), "{case}");
        assert!(needed.abs_diff(least) <= 1 + least / 12, "{case}");
    }
}

#[test]
fn restarted_gmres_and_indefinite_minres_have_the_least_residuals() {
    let b = values::<f64>(42, 5);
    let indefinite = shifted(&Reference::laplacian(&[7, 6], 0.0), -1.7);
    for (a, options) in [
        (suited_to("gmres", &[7, 6]), bare("gmres", "restart = 4")),
        (suited_to("fgmres", &[7, 6]), bare("fgmres", "restart = 1")),
        (indefinite, bare("minres", "rtol = 1e-2")),
    ] {
        let (_, report) = run(&alone(1), &a, &b, &options).unwrap();
        assert_follows_the_textbook(&a, &<[f64]>::to_vec, &b, &options, &report);
    }
}

#[test]
fn each_method_ends_after_as_many_steps_as_there_are_distinct_eigenvalues() {
    const DISTINCT: usize = 6;
    let b = values::<f64>(10 * DISTINCT, 1);
    for method in SYMMETRIC.into_iter().chain(GENERAL) {
        let block = suited_to::<f64>(method, &[DISTINCT]);
        let row = |i: usize| block.0[i % DISTINCT].iter().map(|&(j, value)| (i - i % DISTINCT + j, value)).collect();
        let copies = Reference((0..b.len()).map(row).collect());
        let solved = run(&alone(1), &copies, &b, &bare(method, "shadow_vectors = 2; rtol = 1e-10")).unwrap();
        assert_solves(&copies, &b, &solved);
        let most = if method == "idr" { DISTINCT + DISTINCT / 2 } else { DISTINCT };
        assert!((DISTINCT..=most).contains(&solved.1.iterations()), "{}", solved.1);
    }
}

#[test]
fn the_error_of_cg_falls_as_its_condition_number_promises() {
    const N: usize = 200;
    const SHIFT: f64 = 0.1;
    let reference = shifted(&Reference::<f64>::laplacian(&[N], 0.0), SHIFT);
    let spread = 2.0 * (PI / (N + 1) as f64).cos();
    let root = ((2.0 + SHIFT + spread) / (2.0 + SHIFT - spread)).sqrt();
    let rate = (root - 1.0) / (root + 1.0);
    let solution = values::<f64>(N, 1);
    let energy_error = |x: &[f64]| {
        let error: Vec<f64> = x.iter().zip(&solution).map(|(x, exact)| x - exact).collect();
        reference.times(&error).iter().zip(&error).map(|(image, error)| image * error).sum::<f64>().sqrt()
    };
    let a = reference.matrix(&alone(1));
    let b = a.vector_from(&reference.times(&solution)).unwrap();
    for method in ["cg", "pipecg"] {
        let mut errors = vec![energy_error(&[0.0; N])];
        let mut observe = |progress: &crate::Progress<f64>| {
            errors.push(energy_error(progress.iterate().unwrap().as_slice().unwrap()));
            ControlFlow::Continue(())
        };
        let solver = Solver::new(&a, &bare(method, "")).unwrap();
        let mut x = [a.zero_vector().unwrap()];
        solver.solve_observed(Op::Plain, std::slice::from_ref(&b), &mut x, &mut observe).unwrap();
        assert!(errors.len() > 40, "{method}");
        for (k, pair) in (1..).zip(errors.windows(2)) {
            assert!(pair[1] < pair[0] && pair[1] <= 2.0 * rate.powi(k) * errors[0], "{method}, iteration {k}");
        }
    }
}

#[test]
fn the_chebyshev_preconditioner_is_the_chebyshev_polynomial() {
    const N: usize = 20;
    let a = Reference::<f64>::laplacian(&[N], 0.0).matrix(&alone(1));
    // T₄, and the interval [0.2, 2] as its centre and radius.
    let polynomial = |t: f64| 8.0 * t.powi(4) - 8.0 * t * t + 1.0;
    let error_factor = |eigenvalue: f64| polynomial((1.1 - eigenvalue) / 0.9) / polynomial(1.1 / 0.9);
    let text = "pc.kind = 'chebyshev'; pc.chebyshev.degree = 4; pc.chebyshev.bounds = [0.2, 2.0]";
    let m = Preconditioner::new(&a, &options(text)).unwrap();
    for k in [1, 7, N] {
        let angle = PI * k as f64 / (N + 1) as f64;
        let eigenvalue = 1.0 - angle.cos();
        let mode: Vec<f64> = (1..=N).map(|i| (angle * i as f64).sin()).collect();
        let mut image = a.zero_vector().unwrap();
        m.apply(&a.vector_from(&mode).unwrap(), &mut image).unwrap();
        let expected = mode.iter().map(|entry| entry * (1.0 - error_factor(eigenvalue)) / (2.0 * eigenvalue));
        assert_close(image.as_slice().unwrap(), &Vec::from_iter(expected), 1e-12);
    }
}
