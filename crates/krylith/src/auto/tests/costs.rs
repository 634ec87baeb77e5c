//! The choice by cost: when a solver is given up, and what a kept one learns.

use super::families::{squared, weighted_grid};
use super::*;
use crate::Reuse;
use crate::testing::{alone, bits, values};

fn gave_up(report: &Report) -> usize {
    report.notes().iter().filter(|note| note.starts_with("gave up")).count()
}

/// It looks like a mass matrix, but its smallest eigenvalues are those of a plate.
fn deceptive(side: usize) -> Reference<f64> {
    let plate = squared(&Reference::laplacian(&[side, side], 0.0));
    mapped(&plate, |i, j, value| if (i / side + i + j / side + j).is_multiple_of(2) { value } else { -value })
}

#[test]
fn a_stalled_trial_is_soon_dropped_and_not_repeated() {
    let a = deceptive(121);
    let b = values(a.0.len(), 1);
    let matrix = a.matrix(&alone(1));
    let mut solver = Solver::new(&matrix, &Options::default()).unwrap();
    let mut most = 0;
    let mut x = [matrix.zero_vector().unwrap()];
    let count = |progress: &crate::Progress<f64>| {
        most = most.max(progress.iteration());
        std::ops::ControlFlow::Continue(())
    };
    let first = solver.solve_observed(crate::Op::Plain, &[matrix.vector_from(&b).unwrap()], &mut x, count).unwrap();
    assert!(first.method() == "direct" && gave_up(&first) > 0 && most <= 100, "{most}: {first}");

    // Another pattern makes it choose anew.
    let mut wider = a.clone();
    wider.0[0].push((5000, 0.0));
    solver.update(&wider.matrix(&alone(1)), Reuse::Refresh).unwrap();
    let (_, again) = solve_from_zero(&solver, &matrix, &b).unwrap();
    assert!(again.method() == "direct" && gave_up(&again) == 0, "{again}");
}

#[test]
fn many_solves_move_to_factors_at_the_same_solve_on_any_threads() {
    let a = shifted(&Reference::<f64>::laplacian(&[160, 160], 0.0), 0.2);
    let history = |threads: usize| {
        let matrix = a.matrix(&alone(threads));
        let solver = Solver::new(&matrix, &Options::default()).unwrap();
        (0..12).map(|seed| solve_from_zero(&solver, &matrix, &values(a.0.len(), seed)).unwrap()).collect::<Vec<_>>()
    };
    let [alone, shared] = [1, 3].map(history);
    assert!(alone.iter().zip(&shared).all(|(one, other)| bits(&one.0) == bits(&other.0)));
    assert_eq!([alone[0].1.method(), alone[11].1.method()], ["cg", "direct"]);
    assert!(alone[11].1.notes().iter().any(|note| note.contains("repay")), "{}", alone[11].1);
}

#[test]
fn related_loads_start_from_earlier_solutions() {
    let a = Reference::<f64>::laplacian(&[40, 40], 0.2);
    let matrix = a.matrix(&alone(1));
    let [first, second] = [1, 2].map(|seed| values::<f64>(1600, seed));
    let last_iterations = |window: usize| {
        let asked = options(&format!("method = 'bicgstab'; pc = 'ilu0'; projection = {window}"));
        let solver = Solver::new(&matrix, &asked).unwrap();
        let step = |step: u32| {
            let angle = 0.05 * f64::from(step);
            let b: Vec<f64> = first.iter().zip(&second).map(|(u, v)| angle.cos() * u + angle.sin() * v).collect();
            let solved = solve_from_zero(&solver, &matrix, &b).unwrap();
            assert_solves(&a, &b, &solved);
            solved.1.iterations()
        };
        (0..6).map(step).collect::<Vec<_>>()[5]
    };
    assert!(2 * last_iterations(8) <= last_iterations(0), "{} {}", last_iterations(8), last_iterations(0));
}

#[test]
fn a_decayed_preconditioner_is_rebuilt() {
    let turned = |step: i32| weighted_grid(48, 1.0, |i, j| if j == i + 1 { 3f64.powi(step.min(6)) } else { 1.0 });
    let context = alone(1);
    let b = values(48 * 48, 1);
    let asked = options("method = 'cg'; [pc]; kind = 'amg'; amg.coarse_rows = 30");
    let matrix = turned(0).matrix(&context);
    let mut solver = Solver::new(&matrix, &asked).unwrap();
    let mut iterations = Vec::new();
    for step in 0..10 {
        solver.update(&turned(step).matrix(&context), Reuse::Refresh).unwrap();
        iterations.push(solve_from_zero(&solver, &matrix, &b).unwrap().1.iterations());
    }
    let fresh = run(&context, &turned(9), &b, &asked).unwrap().1.iterations();
    assert!(
        iterations[9] <= fresh * 3 / 2 && iterations.iter().any(|&count| count > fresh * 3 / 2),
        "{iterations:?} {fresh}"
    );
}

#[test]
fn factors_that_do_not_fit_are_given_up_for_good() {
    for (side, budget) in [(16, 0), (24, 10)] {
        let a = shifted(&Reference::<f64>::laplacian(&[side; 3], 0.0), -0.9);
        let b = values(a.0.len(), 1);
        let solved = run(&alone(1), &a, &b, &options(&format!("memory_budget_mb = {budget}"))).unwrap();
        assert_solves(&a, &b, &solved);
        assert_ne!(solved.1.method(), "direct");
    }
}
