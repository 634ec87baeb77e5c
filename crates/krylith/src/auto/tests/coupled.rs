//! The methods for systems of several fields: pressure first, borders, blocks in single precision, and padded nodes.

use super::families::{positive, weighted_grid};
use super::*;
use crate::testing::{alone, assert_close, on_ranks, values};
use crate::{Complex, Operator, Preconditioner, Problem};

/// Water and oil on a square grid: each cell's two balances, by its pressure and its saturation.
pub fn two_phases(side: usize) -> Reference<f64> {
    let cells = side * side;
    let pressure = weighted_grid(side, 0.01, |i, j| positive(1, (cells * i + j) as u64)[0].powi(4));
    let row = |row: usize| {
        let cell = row / 2;
        let [mobility, sign] = [[0.7, 1.0], [0.3, -1.0]][row % 2];
        let carried = |other: usize| match cell.wrapping_sub(other) {
            0 => 0.2 + f64::from(cell % side + 1 < side),
            1 => -1.0,
            _ => 0.0,
        };
        let entries =
            |&(other, value): &(usize, f64)| [(2 * other, mobility * value), (2 * other + 1, sign * carried(other))];
        pressure.0[cell].iter().flat_map(entries).collect()
    };
    Reference((0..2 * cells).map(row).collect())
}

fn by_blocks(context: &Context, a: &Reference<f64>, b: &[f64], options: &Options) -> (Vec<f64>, Report) {
    let a = a.spread(context, &crate::testing::uneven(context, b.len(), 2, 3)).with_block_size(2).unwrap();
    solve_from_zero(&Solver::new(&a, options).unwrap(), &a, b).unwrap()
}

#[test]
fn ranks_solve_for_the_pressure_first_in_iterations_that_do_not_grow() {
    on_ranks(|context| {
        for side in [16, 48] {
            let a = two_phases(side);
            let b = values(a.0.len(), 1);
            let solved =
                by_blocks(context, &a, &b, &options("method = 'gmres'; [pc]; kind = 'cpr'; amg.coarse_rows = 30"));
            assert_solves(&a, &b, &solved);
            assert!(solved.1.iterations() <= 22, "{}", solved.1);
        }
    });
}

#[test]
fn cpr_names_what_it_lacks() {
    let refusal =
        |a: Reference<f64>, lines| Solver::new(&a.matrix(&alone(1)), &options(lines)).err().unwrap().to_string();
    assert!(refusal(Reference::laplacian(&[9, 9], 0.1), "pc = 'cpr'").contains("block size"));
    assert!(refusal(two_phases(6), "[pc]; kind = 'cpr'; cpr.pressure = 2").contains("0 to 1"));
}

#[test]
fn ranks_take_a_mean_value_for_a_border() {
    let mut a = floating(&[60, 60]);
    a.0.iter_mut().for_each(|row| row.push((3600, 1.0)));
    a.0.push((0..3600).map(|column| (column, 1.0)).collect());
    let b = values(3601, 1);
    on_ranks(|context| {
        let solved = run(context, &a, &b, &options("[pc]; kind = 'amg'; border = true")).unwrap();
        assert_solves(&a, &b, &solved);
        assert!(solved.1.iterations() <= 30, "{}", solved.1);
        let matrix = a.matrix(context);
        let solver = Solver::new(&matrix, &options("[pc]; kind = 'amg'; border = true")).unwrap();
        let mut x = [matrix.zero_vector().unwrap()];
        let transposed =
            solver.solve_many(crate::Op::Transpose, &[spread(context, matrix.layout(), &b)], &mut x).unwrap();
        assert!(transposed.iterations() <= 30, "{transposed}");
        let chosen = run(context, &a, &b, &options("memory_budget_mb = 0")).unwrap();
        assert_solves(&a, &b, &chosen);
        assert!(chosen.1.notes().iter().any(|note| note.contains("form a border")), "{}", chosen.1);
    });
}

#[test]
fn factors_in_single_precision_agree_with_those_in_double() {
    let nodes = Reference::<f64>::random(40, 5, 1);
    for size in 1..=7 {
        let entry = |i: usize, j: usize, value: f64| {
            value * if i % size == j % size { 1.0 } else { 0.1 / (1 + j % size) as f64 }
        };
        let row = |i: usize| {
            let blocks = nodes.0[i / size].iter();
            blocks
                .flat_map(|&(node, value)| (node * size..(node + 1) * size).map(move |j| (j, entry(i, j, value))))
                .collect()
        };
        let a = Reference((0..40 * size).map(row).collect()).matrix(&alone(1)).with_block_size(size).unwrap();
        let b: Vec<f64> = values::<f64>(40 * size, 2).iter().map(|value| 1e-60 * value).collect();
        let [double, single] = [false, true].map(|single| {
            let asked = options(&format!("[pc]; kind = 'ilu0'; ilu.single_precision = {single}"));
            let mut x = a.zero_vector().unwrap();
            Preconditioner::new(&a, &asked).unwrap().apply(&a.vector_from(&b).unwrap(), &mut x).unwrap();
            collect(&x)
        });
        assert_close(&single, &double, 1e-5);
        assert_ne!(single, double);
    }
}

#[test]
fn ranks_solve_a_complex_symmetric_system_by_short_recurrences() {
    let absorbing = |i, j, value| value + Complex::new(-0.3, 0.2) * f64::from(i == j);
    let a = mapped(&Reference::<Complex<f64>>::laplacian(&[20, 20], 0.0), absorbing);
    let b = values(400, 1);
    on_ranks(|context| {
        let solved = run(context, &a, &b, &named("cocg", "jacobi")).unwrap();
        assert_solves(&a, &b, &solved);
        let optimal = run(context, &a, &b, &options("method = 'gmres'; pc = 'jacobi'; restart = 400")).unwrap();
        assert!(solved.1.iterations() <= optimal.1.iterations() * 3 / 2, "{}\n{}", solved.1, optimal.1);
    });
}

#[test]
fn ranks_keep_the_rotations_of_nodes_on_rollers() {
    let problem: Problem = "elasticity:9".parse().unwrap();
    let whole = problem.matrix::<f64>(&alone(1)).unwrap();
    let columns = problem.coordinates::<f64>(&alone(1), whole.layout()).unwrap();
    let point = |row: usize| {
        [0, 1, 2]
            .map(|axis| columns[axis].as_slice().unwrap()[row * columns[axis].layout().global_len() / problem.rows()])
    };
    let kept: Vec<usize> = (0..problem.rows()).filter(|&row| row % 3 != 1 || point(row)[1] > 0.0).collect();
    assert!(kept.len() < problem.rows());
    let part = whole.submatrix(&kept, &kept).unwrap();
    let reference = Reference((0..kept.len()).map(|row| part.row(row).unwrap().collect()).collect());
    let points: Vec<f64> = kept.iter().flat_map(|&row| point(row)).collect();
    let b = vec![1.0; kept.len()];
    on_ranks(|context| {
        let a = reference.matrix(context);
        let owned = a.layout().owned();
        let solve = |lines: &str| {
            let builder = Solver::builder(&a).coordinates(points[3 * owned.start..3 * owned.end].to_vec(), 3);
            let solved = solve_from_zero(&builder.options(&options(lines)).build().unwrap(), &a, &b).unwrap();
            assert_solves(&reference, &b, &solved);
            solved.1
        };
        let report = solve("method = 'cg'; pc = 'amg'");
        assert!(report.iterations() <= 25 && report.notes().is_empty(), "{report}");
        let unused = solve("method = 'cg'; pc = 'ic0'");
        assert!(unused.notes().iter().any(|note| note.contains("coordinates were not used")), "{unused}");
    });
}

#[test]
fn a_little_convection_costs_multigrid_nothing() {
    let b = vec![1.0; 6400];
    let [still, flowing] = [0.0, 0.02].map(|flow| {
        let asked = options("method = 'gmres'; [pc]; kind = 'amg'; amg.coarse_rows = 50");
        run(&alone(1), &Reference::laplacian(&[80, 80], flow), &b, &asked).unwrap().1.iterations()
    });
    assert!(flowing <= still + 2, "{flowing} beside {still}");
}
