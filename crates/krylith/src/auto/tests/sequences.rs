use super::*;
use crate::testing::{alone, bits, on_ranks, values};
use crate::{Op, Reuse};

#[test]
fn ranks_keep_refresh_and_rebuild() {
    let (first, b) = (Reference::<f64>::laplacian(&[6, 5], 0.4), values(30, 1));
    let next = mapped(&first, |i, j, value| if i == j { value + (i % 7) as f64 } else { value });
    on_ranks(|context| {
        for options in [named("gmres", "jacobi"), named("bicgstab", "ilu0"), named("direct", "none")] {
            let (a, changed) = (first.matrix(context), next.matrix(context));
            let fresh = run(context, &next, &b, &options).unwrap();
            let mut solver = Solver::new(&a, &options).unwrap();
            for reuse in [Reuse::Keep, Reuse::Refresh, Reuse::Rebuild] {
                solver.update(&changed, reuse).unwrap();
                let solved = solve_from_zero(&solver, &a, &b).unwrap();
                assert_solves(&next, &b, &solved);
                assert_eq!(solved.1.iterations() == fresh.1.iterations(), reuse != Reuse::Keep, "{}", solved.1);
            }
            let other_pattern = Reference::laplacian(&[5, 6], 0.1);
            solver.update(&other_pattern.matrix(context), Reuse::Refresh).unwrap();
            assert_solves(&other_pattern, &b, &solve_from_zero(&solver, &a, &b).unwrap());
            let wrong_size = Reference::laplacian(&[31], 0.0).matrix(context);
            assert_eq!(solver.update(&wrong_size, Reuse::Keep).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    });
}

#[test]
fn an_automatic_solver_follows_a_matrix_that_changes_its_class() {
    let (context, grid, b) = (alone(1), Reference::laplacian(&[12, 12], 0.0), values::<f64>(144, 2));
    let a = shifted(&grid, 9.0).matrix(&context);
    for budget in [0, 100] {
        let mut solver = Solver::new(&a, &options(&format!("memory_budget_mb = {budget}"))).unwrap();
        for next in [shifted(&grid, -1.3), Reference::laplacian(&[12, 12], 5.0), grid.clone()] {
            solver.update(&next.matrix(&context), Reuse::Refresh).unwrap();
            assert_solves(&next, &b, &solve_from_zero(&solver, &a, &b).unwrap());
        }
    }
}

#[test]
fn several_right_hand_sides_and_new_tolerances() {
    let (context, reference) = (alone(1), hermitian::<f64>(&[6, 5]));
    let a = reference.matrix(&context);
    let mut solver = Solver::new(&a, &named("cg", "jacobi")).unwrap();
    let b = [3, 4].map(|seed| a.vector_from(&values(30, seed)).unwrap());
    let mut x = [(); 2].map(|()| a.zero_vector().unwrap());
    let tight = solver.solve_many(Op::Plain, &b, &mut x).unwrap();
    assert!(b.iter().zip(&x).all(|(b, x)| residual(&reference, &collect(x), &collect(b)) <= 1e-8));
    solver.set_tolerances(0.0, 1e-2).unwrap();
    let (_, loose) = solve_from_zero(&solver, &a, &collect(&b[0])).unwrap();
    assert!(loose.converged() && loose.iterations() < tight.iterations() && loose.relative_residual() > 1e-4);
}

#[test]
fn solvers_on_several_threads_give_the_bits_they_give_alone() {
    let (context, reference, b) = (alone(2), hermitian::<f64>(&[20, 20]), values(400, 5));
    let a = reference.matrix(&context);
    let all = [named("cg", "amg"), named("gmres", "ilu0"), named("cg", "ic0"), named("direct", "none")];
    let solve = |options: &Options| solve_from_zero(&Solver::new(&a, options).unwrap(), &a, &b).unwrap().0;
    let together = std::thread::scope(|scope| {
        all.each_ref().map(|options| scope.spawn(|| solve(options))).map(|thread| thread.join().unwrap())
    });
    for (options, x) in all.iter().zip(together) {
        assert_eq!(bits(&x), bits(&solve(options)));
    }
}

#[test]
fn a_refresh_goes_by_the_pattern_that_a_fallback_was_built_for() {
    let context = alone(1);
    let first = Reference::<f64>::laplacian(&[20, 15], 0.0);
    let unlike = |i: usize, j, value: f64| if i == j { value + 10f64.powi((i * 7 % 13) as i32 - 6) } else { value };
    let other = mapped(&Reference::laplacian(&[5, 60], 0.0), unlike);
    let b = values(300, 1);
    let a = first.matrix(&context);
    let mut solver = Solver::new(&a, &Options::default()).unwrap();
    solver.update(&other.matrix(&context), Reuse::Keep).unwrap();
    let (_, report) = solve_from_zero(&solver, &a, &b).unwrap();
    assert!(report.notes()[0].ends_with("with the set-up of an earlier matrix"), "{report}");
    solver.update(&a, Reuse::Refresh).unwrap();
    let solved = solve_from_zero(&solver, &a, &b).unwrap();
    assert_solves(&first, &b, &solved);
    assert!(!solved.1.notes()[0].starts_with("gave up"), "{}", solved.1);
}
