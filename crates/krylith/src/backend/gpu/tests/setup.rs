//! Sparse algebra, inspection and multigrid's set-up agree with the host's, and leave a matrix on its device.

use super::{born_on_device, device, device_of, held};
use crate::base::random::{hash, uniform};
use crate::testing::{Reference, alone, assert_close, bits, collect, on_threads_as_ranks, spread, uneven, values};
use crate::{Context, Counters, Inspection, Layout, Matrix, Op, Operator, Options, Preconditioner, Problem};
use crate::{Report, Reuse, Solver};

/// On one rank and on three, with the host's context and the device's.
fn on_both_sides(check: impl Fn(&Context, &Context) + Sync) {
    for ranks in [1, 3] {
        on_threads_as_ranks(ranks, |cpu| check(cpu, &device_of(cpu.communicator())));
    }
}

fn mapped(a: &Reference<f64>, entry: impl Fn(usize, usize, f64) -> f64) -> Reference<f64> {
    let row = |(i, row): (usize, &Vec<(usize, f64)>)| row.iter().map(|&(j, value)| (j, entry(i, j, value))).collect();
    Reference(a.0.iter().enumerate().map(row).collect())
}

fn gallery(name: &str) -> Reference<f64> {
    let a = name.parse::<Problem>().unwrap().matrix::<f64>(&alone(1)).unwrap();
    Reference((0..a.shape().0).map(|row| a.row(row).unwrap().collect()).collect())
}

fn stays(a: &Matrix<f64>) -> bool {
    a.entries().device_only().is_some()
}

fn solved(a: &Matrix<f64>, options: &str) -> Report {
    let mut b = a.zero_vector().unwrap();
    let mut x = b.zeros_like().unwrap();
    x.fill_random(1).unwrap();
    a.apply(&x, &mut b).unwrap();
    x.fill(0.0).unwrap();
    Solver::new(a, &Options::from_toml(options).unwrap()).unwrap().solve(&b, &mut x).unwrap()
}

fn stage(report: &Report, name: &str) -> Counters {
    *report.stages().iter().find(|stage| stage.name() == name).unwrap().counters()
}

#[test]
fn algebra_gives_the_hosts_matrices() {
    const ROWS: usize = 2200;
    let mut first = Reference::<f64>::random(ROWS, 5, 1);
    // Too long to be sorted by counting, or to be searched for each entry of a product.
    first.0[9] = values(ROWS, 2).into_iter().enumerate().collect();
    let second = mapped(&Reference::random(ROWS, 3, 3), |i, j, value| if (i + j) % 3 == 0 { 0.0 } else { value });
    let mut order: Vec<usize> = (0..ROWS).collect();
    order.sort_by_key(|&row| hash(4, row as u64));
    on_both_sides(|cpu, device| {
        let layout = uneven(cpu, ROWS, 1, 5);
        let results = |a: Matrix<f64>, b: Matrix<f64>| {
            let factors = spread(a.context(), &layout, &values(ROWS, 6));
            let own = &order[layout.owned()];
            let mut fixed = a.clone();
            fixed.zero_rows_and_columns(&own[..own.len() / 9], 2.0).unwrap();
            let all = [
                a.multiply(&b),
                a.add(0.5, &b),
                a.add(0.5, &a),
                a.scaled(Some(&factors), Some(&factors)),
                a.submatrix(own, own),
                a.submatrix(&own[..own.len() / 2], &own[own.len() / 3..]),
                a.transpose(),
                b.without_zeros(),
                a.with_columns_cleared(&b.diagonal().unwrap()),
                Matrix::from_diagonal(&a.diagonal().unwrap()),
                a.multiply_rows(&b).and_then(|sums| a.shifted(&sums)),
                Ok(fixed),
            ];
            assert!(a.multiply_within(&b, 100).unwrap().is_none());
            assert!(a.context().device_index().is_none() || (stays(&a) && all.iter().flatten().all(stays)));
            let rows = |a: Matrix<f64>| -> Vec<Vec<_>> {
                a.layout().owned().map(|row| a.row(row).unwrap().collect()).collect()
            };
            all.map(|result| rows(result.unwrap()))
        };
        let expected = results(first.spread(cpu, &layout), second.spread(cpu, &layout));
        let found = results(born_on_device(device, &first, &layout), born_on_device(device, &second, &layout));
        for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert!(found == expected, "result {number}");
        }
    });
}

#[test]
fn an_overflow_in_a_product_is_named() {
    let a = born_on_device(
        &device(),
        &Reference(vec![vec![(0, 1.0)], vec![(1, 1e200)]]),
        &Layout::from_counts([2], 0).unwrap(),
    );
    assert!(a.multiply(&a).unwrap_err().to_string().contains("row 2, column 2 is inf"));
}

#[test]
fn inspection_and_parts_are_the_hosts() {
    let grid = Reference::<f64>::laplacian(&[30, 20], 0.0);
    let cases = [
        mapped(&grid, |i, j, value| if i % 30 == 0 { f64::from(i == j) } else { value }),
        mapped(&grid, |i, j, value| if (i < 300) != (j < 300) { 1e-9 * value } else { value }),
        mapped(&grid, |i, j, value| if i >= 570 && j < 570 { 0.0 } else { value }),
        mapped(&grid, |i, j, value| {
            if i < 300 && j >= 300 {
                1e-11
            } else if i >= 300 && j < 300 {
                1e-15
            } else {
                value
            }
        }),
        mapped(&grid, |i, j, value| if i == 75 || j == 75 { 0.0 } else { value }),
        Reference::random(600, 4, 1),
        gallery("elasticity:4"),
    ];
    on_both_sides(|cpu, device| {
        for (number, case) in cases.iter().enumerate() {
            let layout = uneven(cpu, case.0.len(), 3, 2);
            let seen = |a: &Matrix<f64>| {
                let parts = a.parts().unwrap();
                let labels = parts.partition.as_ref().map(|partition| partition.labels.clone());
                let inspection = serde_json::to_string(&Inspection::new(a).unwrap()).unwrap();
                (inspection, labels, parts.empty_rows.clone(), parts.has_fixed_rows)
            };
            let a = born_on_device(device, case, &layout);
            assert_eq!(seen(&a), seen(&case.spread(cpu, &layout)), "case {number}");
            assert!(stays(&a));
        }
    });
}

#[test]
fn multigrid_takes_at_most_a_quarter_more_iterations() {
    let grid = Reference::<f64>::laplacian(&[40, 40], 0.0);
    let sign = |i: usize| if hash(4, i as u64).is_multiple_of(2) { 1.0 } else { -1.0 };
    let scale = |i: usize| 100f64.powf(uniform(4, i));
    let cases = [
        ("cg", gallery("diffusion:14")),
        ("cg", gallery("anisotropic:12")),
        ("cg", gallery("elasticity:6")),
        ("gmres", gallery("convection:12")),
        ("gmres", gallery("coupled:7")),
        ("cg", mapped(&grid, |i, j, value| sign(i) * value * sign(j))),
        ("cg", mapped(&grid, |i, j, value| scale(i) * scale(j) * value)),
        ("cg", Reference::laplacian(&[3000], 0.0)),
    ];
    on_both_sides(|cpu, device| {
        for (number, (method, case)) in cases.iter().enumerate() {
            let layout = Layout::even(cpu.communicator(), case.0.len(), [1, 1, 3, 1, 4, 1, 1, 1][number]).unwrap();
            let options = format!("method = '{method}'\npc.kind = 'amg'\npc.amg.coarse_rows = 40");
            let a = born_on_device(device, case, &layout);
            let [found, expected] = [&a, &case.spread(cpu, &layout)].map(|a| solved(a, &options));
            assert!(4 * found.iterations() <= 5 * expected.iterations() && found.levels() > 1, "{found}\n{expected}");
            assert!(stays(&a), "case {number}");
        }
    });
}

#[test]
fn with_no_options_a_matrix_stays_on_the_device() {
    let diffusion = gallery("diffusion:28");
    let fixed = mapped(&diffusion, |i, j, value| if i % 28 == 0 { f64::from(i == j) } else { value });
    for (case, ranks) in [(&diffusion, 1), (&fixed, 1), (&gallery("convection:28"), 1), (&fixed, 2)] {
        on_threads_as_ranks(ranks, |cpu| {
            let context = device_of(cpu.communicator());
            let a = born_on_device(&context, case, &Layout::even(context.communicator(), case.0.len(), 1).unwrap());
            let report = solved(&a, "");
            assert!(matches!(report.preconditioner(), "amg" | "ilu0") && stays(&a), "{report}");
        });
    }
}

#[test]
fn saddle_points_and_waves_stay_on_the_device_too() {
    let grid = Reference::<f64>::laplacian(&[24, 24], 0.0);
    let mut saddle_point = mapped(&grid, |i, j, value| if i < 24 { f64::from(i == j) } else { value });
    for first in (48..576).step_by(4) {
        let constraint = saddle_point.0.len();
        saddle_point.0[first].push((constraint, 1.0));
        saddle_point.0[first + 1].push((constraint, -1.0));
        saddle_point.0.push(vec![(first, 1.0), (first + 1, -1.0)]);
    }
    let wave = mapped(&grid, |i, j, value| if i == j { value - 0.05 } else { value });
    let inner = "schur = { primary = 'amg', complement = 'jacobi', approximation = 'diagonal' }";
    let cases = [
        (&saddle_point, format!("method = 'fgmres'\n[pc]\nkind = 'schur'\n{inner}")),
        (&wave, "method = 'gmres'\npc = { kind = 'amg', damping = 2.0 }".into()),
    ];
    on_both_sides(|cpu, device| {
        for (case, options) in &cases {
            let layout = Layout::even(cpu.communicator(), case.0.len(), 1).unwrap();
            let a = born_on_device(device, case, &layout);
            let [found, expected] = [&a, &case.spread(cpu, &layout)].map(|a| solved(a, options));
            assert!(4 * found.iterations() <= 5 * expected.iterations() && stays(&a), "{found}\n{expected}");
        }
    });
}

#[test]
fn least_quotients_and_exact_residuals_are_the_hosts() {
    let case = mapped(&Reference::<f64>::random(300, 4, 1), |_, j, value| if j == 7 { 0.0 } else { value });
    on_both_sides(|cpu, device| {
        let layout = uneven(cpu, 300, 1, 2);
        let results = |a: Matrix<f64>| {
            let x = spread(
                a.context(),
                &layout,
                &values::<f64>(300, 2).iter().map(|value| value.abs()).collect::<Vec<_>>(),
            );
            let mut least = vec![f64::INFINITY; a.column_numbering().len()];
            let wanted: Vec<bool> = (0..least.len()).map(|column| column % 5 > 0).collect();
            a.entries().lower_to_quotients(x.array(), &wanted, &mut least).unwrap();
            let [mut b, mut r] = [(); 2].map(|()| a.zero_vector().unwrap());
            b.copy_from(&spread(a.context(), &layout, &case.times(&collect(&x)))).unwrap();
            a.compensated_residual(Some(&b), &x, &mut r).unwrap();
            (least, collect(&r))
        };
        let (least, residual) = results(born_on_device(device, &case, &layout));
        assert!(residual.iter().any(|&entry| entry != 0.0) && (least, residual) == results(case.spread(cpu, &layout)));
    });
}

#[test]
fn set_up_uploads_a_matrix_once_and_an_iteration_takes_few_launches() {
    let a = "diffusion:30".parse::<Problem>().unwrap().matrix::<f64>(&device()).unwrap();
    let before = a.context().counters();
    let options = "method = 'cg'\npc.kind = 'amg'\npc.amg.coarse_rows = 100";
    Solver::new(&a, &Options::from_toml(options).unwrap()).unwrap();
    let matrix_bytes = 12 * a.entry_count() + 8 * a.shape().0;
    assert!(a.context().counters().since(&before).transfer_bytes() as f64 <= 1.1 * matrix_bytes as f64);
    let report = solved(&a, options);
    let launches = stage(&report, "iterate").launches() as usize;
    assert!(launches <= (14 + 7 * (report.levels() - 1)) * report.iterations(), "{launches}: {report}");
}

#[test]
fn a_cycle_has_the_same_bits_on_every_run_and_matches_its_adjoint() {
    let flow = Reference::<f64>::laplacian(&[24, 24], 2.0);
    on_both_sides(|_, context| {
        for size in [1, 2] {
            let a = born_on_device(context, &flow, &uneven(context, 576, size, 2));
            let text = format!(
                "block_size = {size}\npc.kind = 'amg'\npc.amg = {{ coarse_rows = 30, single_precision = false }}"
            );
            let [u, v] = [1, 2].map(|seed| spread(context, a.layout(), &values(576, seed)));
            let image = |op: Op, x| {
                let mut y = a.zero_vector().unwrap();
                Preconditioner::new(&a, &Options::from_toml(&text).unwrap()).unwrap().apply_op(op, x, &mut y).unwrap();
                y
            };
            let plain = image(Op::Plain, &v);
            assert!(bits(&collect(&plain)) == bits(&collect(&image(Op::Plain, &v))));
            assert_close(&[image(Op::Adjoint, &u).dot(&v).unwrap()], &[u.dot(&plain).unwrap()], 1e-10);
        }
    });
}

#[test]
fn a_refresh_follows_new_values_on_the_device() {
    let grid = Reference::<f64>::laplacian(&[30, 30], 0.0);
    let shifted = mapped(&grid, |i, j, value| 1e3 * (value + if i == j { 0.01 * uniform::<f64>(1, i) } else { 0.0 }));
    on_both_sides(|_, context| {
        let layout = uneven(context, 900, 1, 1);
        let mut a = born_on_device(context, &grid, &layout);
        let mut solver =
            Solver::new(&a, &Options::from_toml("method = 'cg'\npc.kind = 'amg'\npc.amg.coarse_rows = 30").unwrap())
                .unwrap();
        let b = spread(context, &layout, &values(900, 1));
        let before = solver.solve(&b, &mut b.zeros_like().unwrap()).unwrap();
        let new_values: Vec<f64> = shifted.0[layout.owned()].iter().flatten().map(|entry| entry.1).collect();
        a.set_device_values(&held(context, &new_values).memory).unwrap();
        solver.update(&a, Reuse::Refresh).unwrap();
        let after = solver.solve(&b, &mut b.zeros_like().unwrap()).unwrap();
        assert!(after.hierarchy() == before.hierarchy() && after.iterations() <= before.iterations(), "{after}");
        assert!(stays(&a));
    });
}
