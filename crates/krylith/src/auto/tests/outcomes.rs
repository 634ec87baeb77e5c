use super::*;
use crate::Op;
use crate::testing::{alone, assert_close, on_ranks, values};
use std::ops::ControlFlow;

const METHODS: [&str; 7] = ["cg", "pipecg", "minres", "bicgstab", "gmres", "fgmres", "idr"];

#[test]
fn zero_and_exact_starts_take_no_iterations() {
    let reference = Reference::laplacian(&[5], 0.0);
    let (a, x) = (reference.matrix(&alone(1)), [1.0, 2.0, 3.0, 4.0, 5.0]);
    let solver = Solver::new(&a, &named("cg", "none")).unwrap();
    for (b, expected) in [(vec![0.0; 5], [0.0; 5]), (reference.times(&x), x)] {
        let mut guess = a.vector_from(&x).unwrap();
        let report = solver.solve(&a.vector_from(&b).unwrap(), &mut guess).unwrap();
        assert_eq!((report.iterations(), guess.as_slice().unwrap()), (0, &expected[..]));
    }
}

#[test]
fn a_penalised_boundary_does_not_pass_early() {
    let a = mapped(&Reference::laplacian(&[50], 0.0), |i, j, value| if i == j && i % 49 == 0 { 1e30 } else { value });
    let x: Vec<f64> = (0..50).map(|i| 1.0 + (f64::from(i) / 9.0).sin()).collect();
    for method in METHODS {
        let mut options = named(method, "jacobi");
        options.restart = 60;
        assert_close(&run(&alone(1), &a, &a.times(&x), &options).unwrap().0, &x, 1e-3);
        options.scaled_test = false;
        assert_close(&run(&alone(1), &a, &a.times(&x), &options).unwrap().0, &x, 1e-3);
        options.error_test = false;
        let (_, report) = run(&alone(1), &a, &a.times(&x), &options).unwrap();
        assert!(report.iterations() <= 5 && report.scaled_residual().is_none(), "{report}");
    }
}

#[test]
fn a_tolerance_out_of_reach_delivers_the_solution() {
    fn check<T: Scalar>(floor: f64) {
        let a = mapped(&Reference::<T>::laplacian(&[40], 0.0), |_, _, value| value * T::from_real(1.0 / 3.0));
        let b = values::<T>(40, 1);
        for method in METHODS.into_iter().chain(["direct", "auto"]) {
            let mut options = named(method, if method == "auto" { "auto" } else { "none" });
            (options.rtol, options.restart) = (Some(1e-20), 50);
            let (x, report) = run(&alone(1), &a, &b, &options).unwrap();
            assert_eq!((report.converged(), report.reason()), (false, Reason::PrecisionLimit), "{report}");
            assert!(residual(&a, &x, &b) < floor && report.iterations() < 1000, "{report}");
            assert!(report.notes().iter().all(|note| !note.starts_with("gave up")), "{report}");
        }
    }
    check::<f64>(1e-12);
    check::<f32>(1e-3);
}

#[test]
fn failures_have_a_reason_a_history_and_an_iterate() {
    let (context, grid) = (alone(1), Reference::laplacian(&[7, 6], 0.0));
    let a = grid.matrix(&context);
    let b = a.vector_from(&values::<f64>(42, 2)).unwrap();
    for method in METHODS {
        let limited = options(&format!("method = '{method}'; pc = 'none'; max_iters = 5; restart = 3"));
        let failure = crate::solve_with(&a, &b, &limited).unwrap_err();
        assert_eq!(reason_of(failure.error()), Reason::IterationLimit);
        let (report, x) = (failure.error().report().unwrap(), collect(failure.iterate().unwrap()));
        assert_eq!((report.iterations(), report.history().len()), (5, 6));
        assert_close(&[report.relative_residual()], &[residual(&grid, &x, &collect(&b))], 1e-10);

        let singular = Reference(vec![vec![(0, 1.0)], vec![(1, 0.0)]]);
        let error = run(&context, &singular, &[1.0, 1.0], &named(method, "none")).unwrap_err();
        assert!(reason_of(&error) != Reason::IterationLimit, "{error}");
    }
    let error = run(&context, &shifted(&grid, -1.7), &collect(&b), &named("cg", "none")).unwrap_err();
    assert_eq!(reason_of(&error), Reason::IndefiniteMatrix);
    let regardless = options("method = 'cg'; pc = 'none'; definite_test = false");
    assert!(run(&context, &shifted(&grid, -1.7), &collect(&b), &regardless).unwrap().1.converged());
    let cycle = Reference((0..4).map(|i| vec![((i + 1) % 4, 1.0)]).collect());
    let error = run(&context, &cycle, &[1.0, 0.0, 0.0, 0.0], &options("method = 'gmres'; pc = 'none'; restart = 2"));
    assert_eq!(reason_of(&error.unwrap_err()), Reason::Stagnation);
}

#[test]
fn slow_steady_progress_is_not_stagnation() {
    let (a, b) = (Reference::laplacian(&[25], 0.0), [1.0; 25]);
    let solved = run(&alone(1), &a, &b, &options("method = 'gmres'; pc = 'none'; restart = 1")).unwrap();
    assert!(solved.1.iterations() > 1000);
    assert_solves(&a, &b, &solved);
}

#[test]
fn ranks_share_a_bad_entry_and_a_request_to_stop() {
    on_ranks(|context| {
        let reference = Reference::laplacian(&[7, 6], 0.0);
        let (a, mut b) = (reference.matrix(context), values::<f64>(42, 3));
        for method in METHODS {
            let solver = Solver::new(&a, &named(method, "jacobi")).unwrap();
            let (mut x, mut seen) = ([a.zero_vector().unwrap()], Vec::new());
            let stopped = solver.solve_observed(Op::Plain, &[spread(context, a.layout(), &b)], &mut x, |progress| {
                seen = collect(&progress.iterate().unwrap());
                assert_close(&[progress.relative_residual()], &[residual(&reference, &seen, &b)], 1e-8);
                let stops = progress.iteration() == 3 && context.communicator().rank() == 0;
                if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            assert_eq!(reason_of(&stopped.unwrap_err()), Reason::Stopped);
            assert_close(&collect(&x[0]), &seen, 1e-14);
        }
        b[40] = f64::NAN;
        let error = run(context, &reference, &b, &named("cg", "none")).unwrap_err();
        assert_eq!((error.kind(), error.row()), (ErrorKind::InvalidInput, Some(40)));
        let hollow = mapped(&reference, |i, j, value| if (i, j) == (33, 33) { 0.0 } else { value });
        let error = run(context, &hollow, &b, &named("gmres", "jacobi")).unwrap_err();
        assert_eq!((reason_of(&error), error.row()), (Reason::ZeroPivot, Some(33)));
    });
}

#[test]
fn a_residual_that_cancels_by_chance_is_no_success() {
    let without_solution = [
        (dense(&[&[5.0, -4.0, -2.0], &[-4.0, 4.0, 0.0], &[-2.0, 0.0, 4.0]]), vec![1.0, -1.0, 2.0]),
        (
            dense(&[&[2.0, 0.0, 2.0, 0.0], &[0.0, 4.0, 0.0, 2.0], &[2.0, 0.0, 4.0, 2.0], &[0.0, 2.0, 2.0, 3.0]]),
            vec![-1.0, 1.0, 1.0, 2.0],
        ),
    ];
    for (a, b) in without_solution {
        for method in METHODS {
            assert!(run(&alone(1), &a, &b, &named(method, "none")).is_err(), "{method}");
        }
    }
    let steep = dense(&[&[1.0, 2f64.powi(60)], &[0.0, 1.0]]);
    let (x, report) = run(&alone(1), &steep, &[0.0, 1.0], &named("direct", "auto")).unwrap();
    assert!(report.converged() && x == [-(2f64.powi(60)), 1.0], "{report}");
}

#[test]
fn a_singular_block_is_found_at_any_scale() {
    let block = dense(&[&[15.0, 14.0, 8.0], &[-10.0, -13.0, -11.0], &[-29.0, -8.0, 14.0]]);
    for factor in [1.0, 3.0, 7.0, 1e-200] {
        let a = mapped(&block, |_, _, value| factor * value).matrix(&alone(1));
        let error = crate::PointBlockJacobi::new(&a, 3).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::NotSolved(Reason::SingularBlock));
    }
}

#[test]
fn a_callback_that_uses_its_solver_gets_an_error() {
    let a = Reference::<f64>::laplacian(&[5], 0.0).matrix(&alone(1));
    let (solver, b) = (Solver::new(&a, &named("cg", "none")).unwrap(), [a.diagonal().unwrap()]);
    let report = solver.solve_observed(Op::Plain, &b, &mut [a.zero_vector().unwrap()], |_| {
        let error = solver.solve(&b[0], &mut a.zero_vector().unwrap()).unwrap_err();
        assert!(error.to_string().contains("already solving"), "{error}");
        ControlFlow::Continue(())
    });
    assert!(report.unwrap().iterations() > 0);
}
