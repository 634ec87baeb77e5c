//! Singular systems, with and without solutions, and what a failure carries.

use super::families::*;
use super::*;
use crate::testing::{alone, assert_close, on_ranks, values};
use crate::{Op, Operator, Vector};

#[track_caller]
fn assert_no_solution(error: &Error) {
    assert!(reason_of(error) == Reason::Singular && error.to_string().contains("singular"), "{error}");
}

fn attempts(error: &Error) -> usize {
    1 + error.report().unwrap().notes().iter().filter(|note| note.starts_with("gave up on")).count()
}

/// Singular matrices: with constants as null vectors on both sides, on neither, and on one; and in two pieces.
fn singular_matrices() -> [Reference<f64>; 6] {
    let rough = weighted_grid(10, 0.0, |i, j| positive(1, (100 * i + j) as u64)[0]);
    let units = values::<f64>(100, 9);
    let rescaled = mapped(&rough, |i, j, value| (0.7 + units[i]) * value * (0.7 + units[j]));
    let chain = mapped(&rough, |i, _, value| (0.7 + units[i]) * value);
    let pieces = joined(&floating(&[10, 5]), &mapped(&floating(&[5, 10]), |_, _, value| value / 3.0), [0.0; 2]);
    [floating(&[10, 10]), weighted_grid(10, 0.0, |_, _| 0.1), rough, rescaled, chain, pieces]
}

#[test]
fn ranks_tell_singular_systems_with_solutions_from_those_without() {
    on_ranks(|context| {
        for (number, a) in singular_matrices().iter().enumerate() {
            for lines in ["", "memory_budget_mb = 0; pc.amg.coarse_rows = 10"] {
                let mut b = a.times(&values(100, 1));
                let solved = run(context, a, &b, &options(lines)).unwrap();
                assert_solves(a, &b, &solved);
                let report = solved.1;
                assert!(report.notes().iter().any(|note| note.contains("not the only solution")), "{number}: {report}");
                assert!(report.error_estimate().unwrap() < 1e-6 && solved.0.iter().all(|x| x.abs() < 1e3), "{report}");

                b[3] += 1e-4;
                let error = run(context, a, &b, &options(lines)).unwrap_err();
                assert_no_solution(&error);
                // A short trial does not look for the cause of its failure.
                assert!(attempts(&error) <= 2 + usize::from(number == 4), "{number}: {}", error.report().unwrap());
            }
        }
    });
}

#[test]
fn a_vast_null_space_excuses_no_residual() {
    let piece = weighted_grid(3, 0.0, |i, j| positive(1, (9 * i + j) as u64)[0]);
    let a = (0..5).fold(piece, |a, _| joined(&a, &mapped(&a, |_, _, value| 0.7 * value), [0.0; 2]));
    let mut b = a.times(&values(288, 1));
    assert_solves(&a, &b, &run(&alone(1), &a, &b, &Options::default()).unwrap());
    b[100] += 1e-4;
    assert_no_solution(&run(&alone(1), &a, &b, &Options::default()).unwrap_err());
}

#[test]
fn a_matrix_that_only_rounding_makes_regular_has_no_solution() {
    let a = dense(&[&[0.1, 0.2, 0.3], &[0.4, 0.5, 0.6], &[0.7, 0.8, 0.9]]);
    assert_no_solution(&run(&alone(1), &a, &[1.0, 2.0, 3.01], &Options::default()).unwrap_err());
    assert_solves(&a, &[1.0, 2.0, 3.0], &run(&alone(1), &a, &[1.0, 2.0, 3.0], &Options::default()).unwrap());
}

#[test]
fn ranks_name_an_empty_row_with_a_load_before_any_set_up() {
    let a =
        mapped(&Reference::<f64>::laplacian(&[7, 6], 0.0), |i, j, value| if i == 30 || j == 30 { 0.0 } else { value });
    on_ranks(|context| {
        for options in [Options::default(), named("cg", "jacobi")] {
            let error = run(context, &a, &[1.0; 42], &options).unwrap_err();
            assert_no_solution(&error);
            assert!(error.row() == Some(30) && error.to_string().contains("row 31 "), "{error}");
            assert!(error.report().unwrap().stages().iter().all(|stage| stage.name() != "setup"));
        }
        let b = a.times(&values(42, 1));
        assert_solves(&a, &b, &run(context, &a, &b, &Options::default()).unwrap());
    });
}

#[test]
fn no_automatic_choice_is_called_invalid_input() {
    let a = dense(&[&[1.0, 1.0, 0.0], &[1.0, 0.0, 1.0], &[0.0, 1.0, 0.0]]).matrix(&alone(1));
    let one_field = |lines: &str| Solver::builder(&a).options(&options(lines)).fields(vec![0; 3]).build();
    assert!(solve_from_zero(&one_field("memory_budget_mb = 0").unwrap(), &a, &[1.0; 3]).unwrap().1.converged());
    assert_eq!(one_field("pc = 'schur'").err().unwrap().kind(), ErrorKind::InvalidInput);
}

#[test]
fn ranks_refuse_a_load_in_the_null_space_or_project_it_off() {
    let reference = floating(&[6, 5]);
    let compatible = reference.times(&values(30, 7));
    let b: Vec<f64> = compatible.iter().map(|value| value + 1e-3).collect();
    on_ranks(|context| {
        let a = reference.matrix(context);
        let solver = |lines: &str| {
            let ones = vec![spread(context, a.layout(), &[1.0; 30])];
            Solver::builder(&a).options(&options(lines)).null_space(ones).build().unwrap()
        };
        let error = solve_from_zero(&solver(""), &a, &b).unwrap_err();
        assert_no_solution(&error);
        assert_eq!((attempts(&error), error.report().unwrap().iterations()), (1, 0));

        let projecting = solver("project_rhs = true");
        for op in [Op::Plain, Op::Transpose] {
            let mut x = [a.zero_vector().unwrap()];
            let report = projecting.solve_many(op, &[spread(context, a.layout(), &b)], &mut x).unwrap();
            assert!(report.notes().iter().any(|note| note.starts_with("removed")), "{report}");
            assert_solves(&reference, &compatible, &(collect(&x[0]), report));
        }
        for constant in [1.0, 0.3, 7.0] {
            assert_eq!(solve_from_zero(&projecting, &a, &[constant; 30]).unwrap().0, [0.0; 30]);
        }
        assert_eq!(Solver::new(&a, &options("project_rhs = true")).err().unwrap().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn an_operators_own_noise_ends_the_solve() {
    let context = alone(1);
    let a = Reference::<f64>::laplacian(&[7, 6], 0.0).matrix(&context);
    let exact = a.clone();
    let rounded = move |x: &Vector<f64>, y: &mut Vector<f64>| {
        exact.apply(x, y)?;
        y.as_mut_slice()?.iter_mut().for_each(|value| *value = f64::from(*value as f32));
        Ok(())
    };
    let builder = Solver::matrix_free(&context, a.layout(), rounded).pc_matrix(&a);
    let solver = builder.options(&options("rtol = 1e-12")).build().unwrap();
    let error = solve_from_zero(&solver, &a, &values(42, 1)).unwrap_err();
    assert!(error.to_string().contains("own noise") && error.row().is_some() && attempts(&error) == 1, "{error}");
}

#[test]
fn a_failure_carries_the_best_iterate_of_all_attempts() {
    let reference = Reference::<f64>::laplacian(&[20, 20], 0.0);
    let a = reference.matrix(&alone(1));
    let b = values(400, 1);
    let limited = options("memory_budget_mb = 0; max_iters = 4; pc.amg.coarse_rows = 20");
    let failure = crate::solve_with(&a, &a.vector_from(&b).unwrap(), &limited).unwrap_err();
    let report = failure.error().report().unwrap();
    let found = residual(&reference, &collect(failure.iterate().unwrap()), &b);
    // The last resort, Jacobi, gets nowhere near this in four iterations.
    assert!(report.preconditioner() == "jacobi" && found < 0.01, "{found}: {report}");
    assert_close(&[report.relative_residual()], &[found], 1e-6);
}
