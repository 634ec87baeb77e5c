//! Many right-hand sides in one call.

use super::*;
use crate::testing::{alone, bits, on_ranks, on_threads_as_ranks, values};
use crate::{Complex, Op, Vector};

/// Loads that take different numbers of iterations, or none, and get their estimates in different ways.
fn loads<T: Scalar>(a: &Reference<T>, count: usize) -> Vec<Vec<T>> {
    let n = a.0.len();
    let load = |k: usize| match k % 5 {
        1 => vec![T::ONE; n],
        2 => vec![T::ZERO; n],
        3 => a.times(&vec![T::from_real(1e-12); n]),
        _ => values(n, k as u64),
    };
    (0..count).map(load).collect()
}

/// The solutions from a new solver. Every fourth starts from a guess.
fn solutions<T: Scalar>(
    a: &Matrix<T>,
    options: &Options,
    op: Op,
    b: &[Vec<T>],
    first: usize,
) -> (Vec<Vec<T>>, Result<Report>) {
    let place = |whole: &[T]| spread(a.context(), a.layout(), whole);
    let guess = |k: usize| if k.is_multiple_of(4) { values(a.shape().0, 99) } else { vec![T::ZERO; a.shape().0] };
    let mut x: Vec<_> = (first..first + b.len()).map(|k| place(&guess(k))).collect();
    let b: Vec<_> = b.iter().map(|b| place(b)).collect();
    let report = Solver::new(a, options).unwrap().solve_many(op, &b, &mut x);
    (x.iter().map(collect).collect(), report)
}

#[track_caller]
fn assert_each_as_alone<T: Scalar>(a: &Matrix<T>, options: &Options, op: Op, b: &[Vec<T>]) -> Result<Report> {
    let (together, report) = solutions(a, options, op, b, 0);
    let mut most = 0;
    for k in 0..b.len() {
        let (alone, report) = solutions(a, options, op, &b[k..=k], k);
        assert_eq!(bits(&together[k]), bits(&alone[0]), "column {k} with {}", options.to_toml());
        most = most.max(report.map_or(0, |report| report.iterations()));
    }
    report.inspect(|report| assert_eq!((report.iterations(), report.history().len()), (most, most + 1)))
}

#[test]
fn ranks_each_column_gets_the_bits_that_it_gets_alone() {
    let reference = hermitian::<f64>(&[7, 6]);
    let b = loads(&reference, 6);
    on_ranks(|context| {
        let a = reference.matrix(context);
        let methods = ["cg", "pipecg", "minres", "bicgstab", "gmres", "fgmres", "idr"];
        for (method, pc) in methods.into_iter().zip(["amg", "jacobi", "ic0", "ilu0", "ilut", "chebyshev", "ssor"]) {
            let options =
                options(&format!("method = '{method}'; restart = 7; pc.kind = '{pc}'; pc.amg.coarse_rows = 5"));
            assert!(assert_each_as_alone(&a, &options, Op::Plain, &b).unwrap().converged());
        }
    });
}

#[test]
fn more_columns_than_lanes_in_any_type_and_form() {
    let nested = "[pc]; kind = 'amg'; amg = { coarse_rows = 12, smoother = 'ilu0', coarse = { method = 'gmres', max_iters = 3 } }";
    let reference = Reference::<Complex<f32>>::laplacian(&[7, 6], 0.5);
    let report =
        assert_each_as_alone(&reference.matrix(&alone(2)), &options(nested), Op::Adjoint, &loads(&reference, 19));
    assert!(report.unwrap().levels() > 1);
}

#[test]
fn a_column_without_a_solution_does_not_stop_the_others() {
    let reference = floating(&[6, 5]);
    let mut b: Vec<_> = (0..4).map(|seed| reference.times(&values(30, seed))).collect();
    b[2][0] += 1.0;
    let a = reference.matrix(&alone(1));
    let error = assert_each_as_alone(&a, &named("cg", "ssor"), Op::Plain, &b).unwrap_err();
    assert_eq!(reason_of(&error), Reason::Singular);
    assert!(error.to_string().starts_with("right-hand side 3: "), "{error}");
    let (x, _) = solutions(&a, &named("cg", "ssor"), Op::Plain, &b, 0);
    assert!([0, 1, 3].iter().all(|&k| residual(&reference, &x[k], &b[k]) <= 1e-8));
}

#[test]
fn only_the_columns_that_need_it_fall_back() {
    // CG fails on this indefinite matrix, unless b is zero.
    let reference = mapped(&Reference::laplacian(&[12, 12], 0.0), |i, j, value: f64| if i == j { 1.5 } else { -value });
    let a = reference.matrix(&alone(1));
    let report = assert_each_as_alone(
        &a,
        &options("memory_budget_mb = 0; pc.amg.coarse_rows = 20"),
        Op::Plain,
        &loads(&reference, 6),
    );
    assert!(report.unwrap().notes()[0].starts_with("gave up on cg"));
}

#[test]
fn columns_share_the_matrix_and_the_messages() {
    let reference = hermitian::<f64>(&[16, 16]);
    let b: Vec<_> = (1..=16).map(|seed| values(256, seed)).collect();
    let options = options("method = 'cg'; pc = 'ic0'; error_test = false");
    on_threads_as_ranks(2, |context| {
        let a = reference.matrix(context);
        let messages = |b: &[Vec<f64>]| {
            let report = solutions(&a, &options, Op::Plain, b, 1).1.unwrap();
            report.stages().iter().map(|stage| stage.counters().messages()).sum::<u64>()
        };
        assert!(messages(&b) < 2 * messages(&b[..1]));
    });
}

#[test]
fn slices_and_packed_vectors_give_the_same_solutions() {
    let reference = hermitian::<f64>(&[6, 5]);
    let a = reference.matrix(&alone(1));
    let b = &loads(&reference, 4)[1..];
    let options = named("cg", "ic0");
    let expected = solutions(&a, &options, Op::Plain, b, 1).0.concat();

    let mut x = vec![0.0; 90];
    Solver::new(&a, &options).unwrap().solve_slices(Op::Plain, 3, &b.concat(), &mut x).unwrap();
    assert_eq!(bits(&x), bits(&expected));

    let solver = Solver::new(&a, &options).unwrap();
    let packed = Vector::from_columns(&b.iter().map(|b| a.vector_from(b).unwrap()).collect::<Vec<_>>()).unwrap();
    let mut x = packed.zeros_like().unwrap();
    solver.solve(&packed, &mut x).unwrap();
    assert_eq!(bits(&x.to_columns().unwrap().iter().flat_map(collect).collect::<Vec<_>>()), bits(&expected));

    assert!(
        solver
            .solve(&packed, &mut a.zero_vector().unwrap())
            .unwrap_err()
            .to_string()
            .contains("3 right-hand sides but 1")
    );
    assert!(solver.solve_slice(&b[0], &mut [0.0; 29]).unwrap_err().to_string().contains("29 entries, but 30"));
}

#[test]
fn one_substitution_is_judged_as_the_general_verdict_judges_it() {
    let reference = hermitian::<Complex<f64>>(&[9, 7]);
    let a = reference.matrix(&alone(1));
    let solver = Solver::new(&a, &named("direct", "none")).unwrap();
    let b = [a.vector_from(&values(63, 1)).unwrap()];
    let mut quick = [a.zero_vector().unwrap()];
    let mut general = [a.zero_vector().unwrap()];
    let short = solver.solve_many(Op::Transpose, &b, &mut quick).unwrap();
    // A callback rules out the short way.
    let long = solver.solve_observed(Op::Transpose, &b, &mut general, |_| std::ops::ControlFlow::Continue(())).unwrap();
    assert_eq!(bits(&collect(&quick[0])), bits(&collect(&general[0])));
    assert_eq!((short.iterations(), short.error_estimate()), (long.iterations(), long.error_estimate()));
    assert!((short.relative_residual() / long.relative_residual() - 1.0).abs() < 1e-12);
    assert!((short.scaled_residual().unwrap() / long.scaled_residual().unwrap() - 1.0).abs() < 1e-12);
    assert_eq!(short.history().len(), long.history().len());
}

#[test]
fn one_interruption_stops_every_column() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    let a = hermitian::<f64>(&[20, 20]).matrix(&alone(1));
    let b: Vec<_> = (0..20).map(|seed| a.vector_from(&values(400, seed)).unwrap()).collect();
    for options in [named("cg", "ic0"), named("direct", "none")] {
        let looks = std::sync::Arc::new(AtomicUsize::new(0));
        let counted = looks.clone();
        let solver =
            Solver::builder(&a).options(&options).interrupt(move || counted.fetch_add(1, Relaxed) == 3).build();
        let mut x: Vec<_> = b.iter().map(|b| b.zeros_like().unwrap()).collect();
        let error = solver.unwrap().solve_many(Op::Plain, &b, &mut x).unwrap_err();
        assert_eq!(reason_of(&error), Reason::Stopped);
        assert!(error.report().unwrap().iterations() <= 2 && looks.load(Relaxed) == 4, "{error}");
        assert_eq!(x[19].norm_inf().unwrap(), 0.0);
    }
}

#[test]
fn other_calls_take_all_of_a_vectors_columns_or_refuse() {
    let context = alone(1);
    let a = dense(&[&[2.0, 0.0], &[0.0, 4.0]]).matrix(&context);
    let singles = [[2.0, 8.0], [6.0, 16.0]].map(|column| a.vector_from(&column).unwrap());
    let x = crate::solve(&a, &Vector::from_columns(&singles).unwrap()).unwrap().x;
    assert_eq!(x.as_ghosted_slice().unwrap(), [1.0, 3.0, 2.0, 4.0]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.mtx");
    x.write(&path).unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    let numbers: Vec<f64> =
        text.lines().skip(1).flat_map(str::split_whitespace).map(|word| word.parse().unwrap()).collect();
    assert_eq!(numbers, [2.0, 2.0, 1.0, 2.0, 3.0, 4.0]);

    assert!(crate::Reductions::new().sum(&singles[0]).sum(&x).local().is_err());
    let ghosted = Vector::<f64>::with_ghosts(&context, a.layout(), &[0]).unwrap();
    assert_eq!(ghosted.to_columns().unwrap()[0].as_slice().unwrap(), [0.0; 2]);
}
