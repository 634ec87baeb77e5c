//! Systems on which the residual and the error disagree.

use super::families::*;
use super::*;
use crate::testing::{alone, bits, on_ranks, values};

fn has_note(report: &Report, words: &str) -> bool {
    report.notes().iter().any(|note| note.contains(words))
}

#[test]
fn ranks_find_the_modes_that_a_residual_hides() {
    let stiff = inclusions(24, 1e9);
    let well = trap(24, 25.0);
    on_ranks(|context| {
        let iterative = "memory_budget_mb = 0; pc.amg.coarse_rows = 30";
        for (a, exact, options) in [
            (&stiff, positive(576, 1), named("cg", "jacobi")),
            (&stiff, positive(576, 1), options(iterative)),
            (&well, vec![1.0; 576], named("bicgstab", "ilu0")),
            (&well, vec![1.0; 576], options(iterative)),
        ] {
            let b = a.times(&exact);
            let (x, report) = run(context, a, &b, &options).unwrap();
            assert!(report.converged() && relative_error(&x, &exact) < 1e-4, "{report}");
        }
        let unchecked = options("method = 'bicgstab'; pc = 'ilu0'; error_test = false");
        let (x, report) = run(context, &well, &well.times(&[1.0; 576]), &unchecked).unwrap();
        assert!(report.error_estimate().is_none() && relative_error(&x, &[1.0; 576]) > 0.1, "{report}");
    });
}

#[test]
fn a_uniform_load_does_not_vouch_for_the_modes_that_it_misses() {
    // Curl-curl on a grid's edges: gradients cost almost nothing, and a constant field has no divergence.
    let side = 10;
    let edge = |axis: usize, i: usize, j: usize| axis * side * side + i % side * side + j % side;
    let mut entries = vec![std::collections::BTreeMap::new(); 2 * side * side];
    for (i, j) in (0..side * side).map(|cell| (cell / side, cell % side)) {
        let curl = [(edge(0, i, j), 1.0), (edge(1, i + 1, j), 1.0), (edge(0, i, j + 1), -1.0), (edge(1, i, j), -1.0)];
        let weight = positive(1, (i * side + j) as u64)[0];
        for ((row, left), (column, right)) in curl.into_iter().flat_map(|row| curl.map(|column| (row, column))) {
            *entries[row].entry(column).or_insert(0.0) += weight * left * right;
        }
    }
    let a = shifted(&Reference(entries.into_iter().map(|row| row.into_iter().collect()).collect()), 1e-9);
    let b = a.times(&values(200, 1)).iter().map(|value| 1.0 + 0.1 * value).collect::<Vec<_>>();
    for b in [vec![1.0; 200], b] {
        let (x, report) = run(&alone(1), &a, &b, &named("cg", "jacobi")).unwrap();
        let error = relative_error(&x, &exact_solution(&a, &b));
        assert!(error < 1e-4 && error <= 30.0 * report.error_estimate().unwrap(), "{error:e}: {report}");
    }
}

#[test]
fn only_an_m_matrix_or_a_random_load_spares_the_probe() {
    let grid = Reference::<f64>::laplacian(&[110, 100], 0.0);
    let mixed = mapped(&grid, |i, j, value| if i.abs_diff(j) == 1 { -0.5 * value } else { value });
    let is_probed = |a: &Reference<f64>, b: &[f64]| {
        let solved = run(&alone(1), a, b, &named("cg", "ic0")).unwrap();
        assert_solves(a, b, &solved);
        let flops = |name| solved.1.stages().iter().find(|stage| stage.name() == name).unwrap().counters().flops();
        4 * flops("verify") > flops("iterate")
    };
    let random = positive(11_000, 1);
    let rough: Vec<f64> = grid.times(&random).iter().map(|value| 9.0 + value).collect();
    assert!(!is_probed(&grid, &vec![1.0; 11_000]) && is_probed(&grid, &values(11_000, 1)));
    let mixed = mapped(&mixed, |i, j, value| if i == j { 3.01 } else { value });
    assert!(!is_probed(&mixed, &random) && is_probed(&mixed, &vec![1.0; 11_000]) && is_probed(&mixed, &rough));
}

#[test]
fn multigrid_keeps_the_small_pivots_of_stiff_inclusions() {
    let a = inclusions(48, 1e11);
    let (_, report) =
        run(&alone(1), &a, &values(48 * 48, 1), &options("method = 'cg'; pc = 'amg'; rtol = 1e-3")).unwrap();
    assert!(report.converged() && report.iterations() < 15, "{report}");
}

#[test]
fn ranks_judge_each_part_by_its_own_size() {
    let grid = Reference::<f64>::laplacian(&[9, 8], 0.0);
    let large = shifted(&grid, 100.0);
    let small = positive(72, 2);
    let exact = [positive(72, 1).iter().map(|value| 1e12 * value).collect(), small.clone()].concat();
    for ties in [[0.0, 0.0], [1e-13, 1e-13], [1.0, 0.0]] {
        let a = joined(&large, &grid, ties);
        let b = a.times(&exact);
        let (expected, _) = run(&alone(1), &a, &b, &named("bicgstab", "jacobi")).unwrap();
        assert!(relative_error(&expected[72..], &small) < 1e-5);
        on_ranks(|context| {
            assert!(bits(&run(context, &a, &b, &named("bicgstab", "jacobi")).unwrap().0) == bits(&expected))
        });
    }
}

#[test]
fn ranks_judge_labelled_fields_and_components_by_their_own_sizes() {
    // One strong tie both ways makes the matrix one part. The large field is zero there.
    let grid = Reference::<f64>::laplacian(&[9, 8], 0.0);
    let a = mapped(&joined(&shifted(&grid, 100.0), &grid, [1.0, 1.0]), |i, j, value| {
        if i / 72 == j / 72 || i % 72 == 0 { value } else { 0.0 }
    });
    let small = positive(72, 2);
    let b = a.times(&[vec![0.0], vec![1e10; 71], small.clone()].concat());
    let place = |i: usize| 2 * (i % 72) + i / 72;
    let mut interleaved = Reference(vec![Vec::new(); 144]);
    let mut interleaved_b = b.clone();
    for i in 0..144 {
        interleaved.0[place(i)] = a.0[i].iter().map(|&(j, value)| (place(j), value)).collect();
        interleaved.0[place(i)].sort_by_key(|entry| entry.0);
        interleaved_b[place(i)] = b[i];
    }
    on_ranks(|context| {
        let matrix = a.matrix(context);
        let labels = matrix.layout().owned().map(|i| if i < 72 { 40 } else { 7 }).collect();
        let solver = Solver::builder(&matrix).options(&named("bicgstab", "jacobi")).fields(labels).build().unwrap();
        assert!(relative_error(&solve_from_zero(&solver, &matrix, &b).unwrap().0[72..], &small) < 1e-5);

        let matrix = interleaved.spread(context, &crate::Layout::even(context.communicator(), 144, 2).unwrap());
        let solver = Solver::new(&matrix, &options("method = 'bicgstab'; pc = 'jacobi'; block_size = 2")).unwrap();
        let x = solve_from_zero(&solver, &matrix, &interleaved_b).unwrap().0;
        assert!(relative_error(&x.into_iter().skip(1).step_by(2).collect::<Vec<_>>(), &small) < 1e-5);
    });
}

#[test]
fn a_field_that_is_zero_is_no_failure() {
    let grid = Reference::<f64>::laplacian(&[9, 8], 0.0);
    let exact = [positive(72, 1), vec![0.0; 72]].concat();
    for ties in [[0.0, 0.0], [0.1, 0.1], [1.0, 0.0]] {
        let reference = joined(&grid, &grid, ties);
        let a = reference.matrix(&alone(1));
        for options in [named("gmres", "ilu0"), Options::default()] {
            let labels = (0..144).map(|i| i / 72).collect();
            let solver = Solver::builder(&a).options(&options).fields(labels).build().unwrap();
            let mut x = a.vector_from(&[1.0; 144]).unwrap();
            let report = solver.solve(&a.vector_from(&reference.times(&exact)).unwrap(), &mut x).unwrap();
            assert!(report.converged() && relative_error(&collect(&x), &exact) < 1e-7, "{report}");
        }
    }
}

#[test]
fn ranks_do_not_take_a_one_way_tie_for_symmetric() {
    let grid = Reference::<f64>::laplacian(&[5, 4], 0.0);
    on_ranks(|context| {
        let symmetry = |ties| crate::Inspection::new(&joined(&grid, &grid, ties).matrix(context)).unwrap().symmetry();
        assert_eq!(symmetry([1e-16, 1e-16]), crate::Symmetry::Symmetric);
        for ties in [[1e-16, 0.0], [0.0, 1e-30], [1e-16, 2e-16]] {
            assert_eq!(symmetry(ties), crate::Symmetry::General);
        }
        let a = joined(&grid, &grid, [1e-16, 0.0]);
        let exact = [positive(20, 1), vec![1e16; 20]].concat();
        let (x, report) = run(context, &a, &a.times(&exact), &Options::default()).unwrap();
        assert!(has_note(&report, "LU") && relative_error(&x[..20], &exact[..20]) < 1e-12, "{report}");
    });
}

#[test]
fn a_warm_start_does_not_freeze() {
    // Each step changes the field by less than the tolerance; the slowest mode must still decay.
    let heat = shifted(&mapped(&floating(&[16]), |_, _, value| 0.05 * value), 1.0);
    let a = converted::<f32>(&heat, |_, _, value| value as f32).matrix(&alone(1));
    let angle = std::f64::consts::PI / 16.0;
    let start: Vec<f32> = (0..16).map(|i| 300.0 + 10.0 * (angle * (f64::from(i) + 0.5)).cos() as f32).collect();
    let decay = (1.0 + 0.05 * (2.0 - 2.0 * angle.cos())).powi(-200) as f32;
    for (lines, left) in
        [("", decay), ("method = 'cg'; pc = 'jacobi'", decay), ("pc = 'none'; improve_guess = false", 1.0)]
    {
        let solver = Solver::new(&a, &options(lines)).unwrap();
        let mut x = a.vector_from(&start).unwrap();
        for _ in 0..200 {
            solver.solve(&x.duplicate().unwrap(), &mut x).unwrap();
        }
        let found = (collect(&x)[0] - 300.0) / (start[0] - 300.0);
        assert!((found - left).abs() < 0.01, "{lines}: {found}, not {left}");
    }
}

#[test]
fn accurate_solutions_with_large_residuals_are_delivered() {
    let context = alone(1);
    let line = Reference::<f64>::laplacian(&[7000], 0.0);
    let parabola = |n: usize| (1..=n).map(|k| (k * (n + 1 - k)) as f64 / 2.0).collect::<Vec<_>>();
    let (x, report) = run(&context, &squared(&line), &[1.0; 7000], &Options::default()).unwrap();
    let (exact, _) = run(&context, &line, &parabola(7000), &Options::default()).unwrap();
    assert!(report.reason() == Reason::PrecisionLimit && relative_error(&x, &exact) < 1e-5, "{report}");

    for n in [3000, 20_000] {
        let single = Reference::<f32>::laplacian(&[n], 0.0);
        let (x, report) = run(&context, &single, &vec![0.1; n], &Options::default()).unwrap();
        let exact: Vec<f64> = parabola(n).iter().map(|value| 0.1 * value).collect();
        assert!(report.relative_residual() > 0.01 && relative_error(&x, &exact) < 1e-2, "{report}");
    }

    let growth =
        Reference((0..400).map(|i| if i == 0 { vec![(0, 1.0)] } else { vec![(i - 1, -1.1), (i, 1.0)] }).collect());
    let b: Vec<f64> = (0..400).map(|i| f64::from(u8::from(i == 0))).collect();
    let (x, report) = run(&context, &growth, &b, &Options::default()).unwrap();
    assert!(x.iter().zip(0..).all(|(x, k)| (x / 1.1f64.powi(k) - 1.0).abs() < 1e-12), "{report}");
}

#[test]
fn factors_are_refined_to_rounding_whatever_the_tolerance() {
    // The last row grows tenfold with each pivot, so the first solve is right to about ten digits only.
    let chain = (0..6).map(|i| vec![(i, 0.1), (i + 1, 1.0)]);
    let a = Reference(chain.chain([(0..7).map(|j| (j, 1.0)).collect()]).collect());
    let exact = positive(7, 1);
    let (x, report) = run(&alone(1), &a, &a.times(&exact), &options("method = 'direct'; rtol = 1e-3")).unwrap();
    assert!(report.iterations() > 1 && relative_error(&x, &exact) < 1e-14, "{report}");
}

#[test]
fn ranks_run_cg_on_a_matrix_with_identity_rows() {
    let grid = Reference::<f64>::laplacian(&[9, 8], 0.0);
    let a = mapped(&grid, |i, j, value| if grid.0[i].len() == 5 { value } else { f64::from(u8::from(i == j)) });
    let exact = positive(72, 3);
    on_ranks(|context| {
        for (method, pc) in [("cg", "ic0"), ("cg", "none"), ("pipecg", "jacobi"), ("minres", "jacobi")] {
            let (x, report) = run(context, &a, &a.times(&exact), &named(method, pc)).unwrap();
            assert!(report.iterations() < 40 && relative_error(&x, &exact) < 1e-6, "{report}");
        }
    });
}

#[test]
fn an_interrupt_reaches_the_solves_that_check_the_answer() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    let reference = Reference::<f64>::laplacian(&[9, 8], 0.0);
    let a = reference.matrix(&alone(1));
    let b = values(72, 1);
    let unchecked = options("method = 'cg'; pc = 'none'; error_test = false");
    let iterations = run(&alone(1), &reference, &b, &unchecked).unwrap().1.iterations();
    let calls = AtomicUsize::new(0);
    let builder = Solver::builder(&a).options(&named("cg", "none"));
    let solver = builder.interrupt(move || calls.fetch_add(1, Relaxed) == iterations + 2).build().unwrap();
    assert_eq!(reason_of(&solve_from_zero(&solver, &a, &b).unwrap_err()), Reason::Stopped);
    assert_solves(&reference, &b, &solve_from_zero(&solver, &a, &b).unwrap());
}
