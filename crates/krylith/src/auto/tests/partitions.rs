//! Badly ordered matrices, which the solver moves to a partition of its own.

use super::*;
use crate::testing::{alone, assert_close, bits, on_ranks, on_threads_as_ranks, uneven, values};
use crate::{Op, Operator, Reuse, Vector};
use std::ops::ControlFlow;

/// Just enough entries to be repartitioned.
const SIDES: [usize; 3] = [25; 3];
const SIZE: usize = 25 * 25 * 25;

fn is_repartitioned(report: &Report) -> bool {
    report.notes().iter().any(|note| note.starts_with("repartitioned"))
}

fn bytes_of_an_iteration(report: &Report) -> u64 {
    let stage = report.stages().iter().find(|stage| stage.name() == "iterate").unwrap();
    stage.counters().message_bytes() / report.iterations() as u64
}

#[test]
fn ranks_send_no_more_for_shuffled_rows_than_for_ordered_ones() {
    let ordered = Reference::<f64>::laplacian(&SIDES, 0.0);
    let shuffled = ordered.shuffled(1);
    let b = values(SIZE, 1);
    on_ranks(|context| {
        let ranks = context.communicator();
        if ranks.size() == 1 {
            return;
        }
        let [(before, ordered), (after, shuffled)] = [&ordered, &shuffled].map(|a| {
            let solved = run(context, a, &b, &options("method = 'cg'; pc = 'amg'; error_test = false")).unwrap();
            assert_solves(a, &b, &solved);
            (ranks.total(bytes_of_an_iteration(&solved.1) as usize).unwrap(), solved.1)
        });
        assert!(!is_repartitioned(&ordered) && is_repartitioned(&shuffled));
        assert!(2 * after < 3 * before, "{after} bytes, and {before} in order");
        assert!(shuffled.iterations() <= ordered.iterations() + 3);
    });
}

#[test]
fn jacobi_keeps_its_bits_unless_asked_and_a_report_repeats_its_solve() {
    let a = shifted(&Reference::<f64>::laplacian(&SIDES, 0.0), 20.0).shuffled(1);
    let b = values(SIZE, 1);
    let (on_one, _) = run(&alone(1), &a, &b, &named("cg", "jacobi")).unwrap();
    on_threads_as_ranks(2, |context| {
        let (x, report) = run(context, &a, &b, &named("cg", "jacobi")).unwrap();
        assert!(!is_repartitioned(&report) && bits(&x) == bits(&on_one));
        assert!(!is_repartitioned(&run(context, &a, &b, &options("repartition = false")).unwrap().1));

        let (x, chosen) = run(context, &a, &b, &Options::default()).unwrap();
        assert!(is_repartitioned(&chosen) && chosen.preconditioner() == "jacobi", "{chosen}");
        let (again, repeated) = run(context, &a, &b, &Options::from_toml(chosen.options()).unwrap()).unwrap();
        assert!(is_repartitioned(&repeated) && bits(&x) == bits(&again));

        let matrix = a.matrix(context);
        let own = |x: &Vector<f64>, y: &mut Vector<f64>| y.copy_from(x);
        let solver = Solver::builder(&matrix).options(&options("repartition = true")).preconditioner(own).build();
        assert!(!is_repartitioned(&solve_from_zero(&solver.unwrap(), &matrix, &b).unwrap().1));
    });
}

#[test]
fn guesses_transposes_columns_and_iterates_keep_the_callers_order() {
    let a = shifted(&Reference::<f64>::laplacian(&SIDES, 1.0), 20.0).shuffled(1);
    let exact = [1, 2].map(|seed| values::<f64>(SIZE, seed));
    let loads = exact.each_ref().map(|x| a.form(Op::Transpose).times(x));
    on_threads_as_ranks(3, |context| {
        let layout = uneven(context, SIZE, 1, 2);
        let matrix = a.spread(context, &layout);
        let solver = Solver::new(&matrix, &named("gmres", "ilu0")).unwrap();
        let b = loads.each_ref().map(|b| spread(context, &layout, b));
        let mut x = [(); 2].map(|()| matrix.zero_vector().unwrap());
        let from_zero = solver.solve_many(Op::Transpose, &b, &mut x).unwrap();
        assert!(is_repartitioned(&from_zero));
        x.iter().zip(&exact).for_each(|(x, exact)| assert_close(&collect(x), exact, 1e-6));

        x[0].scale(1.001).unwrap();
        let mut last = Vec::new();
        let observe = |progress: &crate::Progress<f64>| {
            last = collect(&progress.iterate().unwrap());
            ControlFlow::Continue(())
        };
        let from_guess = solver.solve_observed(Op::Transpose, &b[..1], &mut x[..1], observe).unwrap();
        assert!(from_guess.history()[0] < 2e-3);
        assert_close(&last, &exact[0], 1e-6);
    });
}

#[test]
fn updates_follow_new_values_and_new_patterns() {
    let ordered = shifted(&Reference::<f64>::laplacian(&SIDES, 0.0), 20.0);
    let first = ordered.shuffled(1);
    let rescaled = mapped(&first, |i, j, value| if i == j { value + (i % 7) as f64 } else { value });
    let b = values(SIZE, 1);
    on_threads_as_ranks(2, |context| {
        let matrix = first.matrix(context);
        let builder = Solver::builder(&matrix).options(&options("method = 'cg'; pc = 'ic0'; error_test = false"));
        let mut solver = builder.build().unwrap();
        for (a, reuse, is_moved) in [
            (&rescaled, Reuse::Refresh, true),
            (&ordered, Reuse::Keep, true),
            (&ordered, Reuse::Refresh, false),
            (&first, Reuse::Refresh, true),
        ] {
            solver.update(&a.matrix(context), reuse).unwrap();
            let solved = solve_from_zero(&solver, &matrix, &b).unwrap();
            assert_solves(a, &b, &solved);
            assert_eq!(is_repartitioned(&solved.1), is_moved);
        }
        solver.update_pc_matrix(&rescaled.matrix(context), Reuse::Refresh).unwrap();
        assert_solves(&first, &b, &solve_from_zero(&solver, &matrix, &b).unwrap());
        assert_eq!(solver.domain(), Some(matrix.layout()));
    });
}

#[test]
fn a_null_space_and_a_matrix_to_precondition_with_move_too() {
    // Its null vector is not constant, so that its order matters.
    let unit = |row: usize| 1.0 + (row % 3) as f64;
    let a = mapped(&floating(&SIDES).shuffled(1), |i, j, value| value / (unit(i) * unit(j)));
    let null: Vec<f64> = (0..SIZE).map(unit).collect();
    let b = a.times(&values(SIZE, 1));
    on_threads_as_ranks(2, |context| {
        let matrix = a.matrix(context);
        let solver = Solver::builder(&matrix)
            .options(&options("method = 'cg'; pc = 'ic0'; error_test = false"))
            .pc_matrix(&shifted(&a, 0.01).matrix(context))
            .null_space(vec![spread(context, matrix.layout(), &null)]);
        let solved = solve_from_zero(&solver.build().unwrap(), &matrix, &b).unwrap();
        assert_solves(&a, &b, &solved);
        assert!(is_repartitioned(&solved.1));
        assert!(solved.0.iter().zip(&null).map(|(x, null)| x * null).sum::<f64>().abs() < 1e-8);
    });
}

#[test]
fn faults_name_the_callers_rows() {
    let a = shifted(&Reference::<f64>::laplacian(&SIDES, 0.0), 20.0).shuffled(1);
    let without_pivots = mapped(&a, |i, j, value| if i == j && i % 1000 == 777 { 0.0 } else { value });
    let with_empty_row = mapped(&a, |i, _, value| if i == 9000 { 0.0 } else { value });
    let mut b = values(SIZE, 1);
    let faults = |context: &Context, b: &[f64]| {
        let cases = [(&without_pivots, "method = 'gmres'; pc = 'amg'"), (&with_empty_row, "")];
        cases.map(|(a, lines)| run(context, a, b, &options(lines)).unwrap_err())
    };
    on_threads_as_ranks(2, |context| {
        let [pivot, empty] = faults(context, &b);
        assert!(pivot.row() == Some(777) && pivot.to_string().contains("row 778 "), "{pivot}");
        assert!(empty.row() == Some(9000) && empty.to_string().contains("row 9001 is empty"), "{empty}");
        assert!(is_repartitioned(empty.report().unwrap()));
    });
    b[12_000..].fill(f64::NAN);
    on_threads_as_ranks(2, |context| {
        assert_eq!(run(context, &a, &b, &Options::default()).unwrap_err().row(), Some(12_000));
    });
}

#[test]
fn incomplete_factors_that_need_the_callers_order_get_it() {
    // Every eighth unknown is fixed by a multiplier, whose row follows its own.
    let grid = Reference::<f64>::laplacian(&SIDES, 0.0).shuffled(1);
    let place = |row: usize| row + row.div_ceil(8);
    let mut rows: Vec<Vec<(usize, f64)>> = Vec::new();
    for (row, entries) in grid.0.iter().enumerate() {
        rows.push(entries.iter().map(|&(column, value)| (place(column), value)).collect());
        if row % 8 == 0 {
            rows[place(row)].push((place(row) + 1, 1.0));
            rows[place(row)].sort_by_key(|entry| entry.0);
            rows.push(vec![(place(row), 1.0)]);
        }
    }
    let b = values(rows.len(), 1);
    let a = Reference(rows);
    on_threads_as_ranks(2, |context| {
        assert!(run(context, &a, &b, &options("pc = 'ilu0'; rtol = 1e-3; error_test = false")).is_ok());
    });
}
