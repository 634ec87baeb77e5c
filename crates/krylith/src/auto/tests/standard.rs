//! Signs, units, order and stored zeros change neither the choice nor its speed.

use super::coupled::two_phases;
use super::families::{positive, weighted_grid};
use super::saddle_points::stokes;
use super::*;
use crate::base::random::hash;
use crate::testing::{alone, bits, on_ranks, values};
use crate::{Op, Reuse};

const SIDE: usize = 48;
const ROWS: usize = SIDE * SIDE;

fn rough() -> Reference<f64> {
    weighted_grid(SIDE, 1.0, |i, j| positive(1, (ROWS * i + j) as u64)[0].powi(4))
}

/// From 0.01 to 100, with either sign.
fn unit(i: usize) -> f64 {
    let bits = hash(3, i as u64);
    10f64.powi((bits % 5) as i32 - 2) * if bits & 64 == 0 { 1.0 } else { -1.0 }
}

fn with_zeros(a: &Reference<f64>, seed: u64) -> Reference<f64> {
    let row = |(i, row): (usize, &Vec<(usize, f64)>)| {
        let zeros = (0..2).map(|k| (hash(seed + k, i as u64) as usize % a.0.len(), 0.0));
        zeros.chain(row.iter().copied()).collect::<std::collections::BTreeMap<_, _>>().into_iter().collect()
    };
    Reference(a.0.iter().enumerate().map(row).collect())
}

fn disguises(a: &Reference<f64>) -> [(&'static str, Reference<f64>); 5] {
    let rows = a.0.len();
    [
        ("half negated", mapped(a, |i, _, value| if 2 * i < rows { value } else { -value })),
        ("rows scaled", mapped(a, |i, _, value| unit(i) * value)),
        ("columns scaled", mapped(a, |_, j, value| unit(j) * value)),
        ("rows shuffled", Reference((0..rows).map(|i| a.0[(i * 101 + 7) % rows].clone()).collect())),
        ("zeros stored", with_zeros(a, 1)),
    ]
}

const MULTIGRID: &str = "method = 'gmres'; [pc]; kind = 'amg'; standardise = true; amg.coarse_rows = 50";

#[test]
fn ranks_undo_each_disguise_of_diffusion() {
    let plain = rough();
    let x = values(ROWS, 1);
    on_ranks(|context| {
        let expected = run(context, &plain, &plain.times(&x), &options(MULTIGRID)).unwrap().1.iterations();
        for (name, a) in disguises(&plain) {
            let b = a.times(&x);
            let solved = run(context, &a, &b, &options(MULTIGRID)).unwrap();
            assert_solves(&a, &b, &solved);
            assert!(solved.1.iterations() <= expected + 6, "{name}, beside {expected}: {}", solved.1);
        }
    });
}

#[test]
fn the_choice_sees_through_them() {
    let asked = options("memory_budget_mb = 0");
    let first = |a: &Reference<f64>| {
        Solver::builder(&a.matrix(&alone(1))).options(&asked).choices().unwrap()[0].preconditioner().to_string()
    };
    for (plain, expected) in [(Reference::laplacian(&[90, 90], 0.0), "amg"), (two_phases(40), "cpr")] {
        assert_eq!(first(&plain), expected);
        for (name, a) in disguises(&plain) {
            assert_eq!(first(&a), expected, "{name}");
        }
    }
}

#[test]
fn a_negated_constraint_leaves_a_saddle_point_symmetric() {
    let symmetric = stokes(24, 0.0);
    let negated = mapped(&symmetric, |i, _, value| if i % 3 == 2 { -value } else { value });
    let x = values(symmetric.0.len(), 1);
    let [expected, found] = [symmetric, negated].map(|a| {
        let solved = run(&alone(1), &a, &a.times(&x), &options("memory_budget_mb = 0")).unwrap();
        assert_solves(&a, &a.times(&x), &solved);
        solved.1
    });
    assert!(found.iterations() <= expected.iterations() + 4, "{found}\n{expected}");
    assert!(found.notes().iter().any(|note| note.contains("rescaled")), "{found}");
}

#[test]
fn the_reported_options_repeat_a_standardised_solve() {
    let wave = shifted(&Reference::laplacian(&[14; 3], 0.0), -0.3);
    for (name, a) in disguises(&wave).into_iter().chain(disguises(&rough())) {
        let b = a.times(&values(a.0.len(), 1));
        let (x, report) = run(&alone(1), &a, &b, &options("memory_budget_mb = 0")).unwrap();
        let (again, _) = run(&alone(1), &a, &b, &Options::from_toml(report.options()).unwrap()).unwrap();
        assert_eq!(bits(&again), bits(&x), "{name}: {report}");
    }
}

#[test]
fn fields_that_follow_each_other_are_interleaved() {
    let by_nodes = two_phases(30);
    let cells = by_nodes.0.len() / 2;
    let row = |i: usize| {
        let mut row: Vec<_> =
            by_nodes.0[i % cells * 2 + i / cells].iter().map(|&(j, a)| (j % 2 * cells + j / 2, a)).collect();
        row.sort_by_key(|entry| entry.0);
        row
    };
    let by_fields = Reference((0..2 * cells).map(row).collect());
    let b = vec![1.0; 2 * cells];
    let asked = options("method = 'gmres'; [pc]; kind = 'cpr'; standardise = true");
    let [expected, found] = [by_nodes, by_fields].map(|a| run(&alone(1), &a, &b, &asked).unwrap().1);
    assert!(found.iterations().abs_diff(expected.iterations()) <= 1, "{found}\n{expected}");

    // The halves of a grid are no fields.
    let grid = Reference::laplacian(&[SIDE, SIDE], 0.0);
    assert!(run(&alone(1), &grid, &[1.0; ROWS], &options(MULTIGRID)).unwrap().1.notes().is_empty());
}

#[test]
fn new_values_may_fill_the_zeros_and_the_transpose_is_served() {
    let context = alone(2);
    let first = mapped(&with_zeros(&rough(), 1), |i, _, value| unit(i) * value);
    let filled = mapped(&first, |i, _, value| if value == 0.0 { -1e-6 * unit(i) } else { value });
    let a = first.matrix(&context);
    let b = values(ROWS, 2);
    let mut solver = Solver::new(&a, &options(MULTIGRID)).unwrap();
    for next in [first, filled] {
        solver.update(&next.matrix(&context), Reuse::Refresh).unwrap();
        for op in [Op::Plain, Op::Transpose] {
            let mut x = [a.zero_vector().unwrap()];
            let report = solver.solve_many(op, &[a.vector_from(&b).unwrap()], &mut x).unwrap();
            assert!(report.iterations() <= 80, "{report}");
            assert_solves(&next.form(op), &b, &(collect(&x[0]), report));
        }
    }
}
