use super::*;
use crate::testing::{alone, on_ranks, values};
use crate::{Op, Reuse};

/// Stokes flow on a staggered grid, in a box with one open side: two velocities, then the pressure, of each cell.
pub fn stokes(side: usize, pressure_diagonal: f64) -> Reference<f64> {
    let grid = Reference::<f64>::laplacian(&[side, side], 0.0);
    let mut rows = vec![Vec::new(); 3 * side * side];
    for (cell, neighbours) in grid.0.iter().enumerate() {
        for (direction, stride) in [(0, 1), (1, side)] {
            let face = 3 * cell + direction;
            rows[face].extend(neighbours.iter().map(|&(other, value)| (3 * other + direction, value)));
            let next = (cell / stride % side + 1 < side).then_some((cell + stride, 1.0));
            for (cell, sign) in next.into_iter().chain([(cell, -1.0)]) {
                rows[face].push((3 * cell + 2, sign));
                rows[3 * cell + 2].push((face, sign));
            }
        }
        rows[3 * cell + 2].push((3 * cell + 2, pressure_diagonal));
    }
    rows.iter_mut().for_each(|row| row.sort_by_key(|entry| entry.0));
    Reference(rows)
}

#[test]
fn ranks_solve_stokes_flow_with_fields_from_the_diagonal() {
    let (reference, b) = (stokes(6, 0.0), values::<f64>(108, 1));
    on_ranks(|context| {
        let solved = run(context, &reference, &b, &options("pc = 'schur'")).unwrap();
        assert_solves(&reference, &b, &solved);
        assert!(solved.1.iterations() <= 30, "{}", solved.1);
    });
}

#[test]
fn labels_nested_solvers_refresh_and_transpose() {
    let (context, reference, b) = (alone(1), stokes(6, -0.01), values::<f64>(108, 2));
    let a = reference.matrix(&context);
    let exact = options(
        "[pc]; kind = 'schur'; [pc.schur.primary]; method = 'direct'; \
         [pc.schur.complement]; method = 'gmres'; rtol = 1e-12; max_iters = 36",
    );
    let one_field = Reference::<f64>::laplacian(&[9], 0.0).matrix(&context);
    assert!(Solver::new(&one_field, &exact).err().unwrap().to_string().contains("two fields"));
    let labels = (0..108).map(|row| row % 3).collect();
    let mut solver = Solver::builder(&a).options(&exact).fields(labels).build().unwrap();
    let convected = mapped(&reference, |i, j, value| if i == j + 3 && i % 3 < 2 { 1.5 * value } else { value });
    solver.update(&convected.matrix(&context), Reuse::Refresh).unwrap();
    for op in [Op::Plain, Op::Transpose] {
        let mut x = [a.zero_vector().unwrap()];
        let report = solver.solve_many(op, &[a.vector_from(&b).unwrap()], &mut x).unwrap();
        assert!(report.iterations() <= 2, "{report}");
        assert_solves(&convected.form(op), &b, &(collect(&x[0]), report));
    }
}

#[test]
fn ranks_a_multiplier_may_constrain_the_pressure() {
    let mut reference = stokes(6, 0.0);
    let pressures = || (2..108).step_by(3);
    pressures().for_each(|row| reference.0[row].push((108, 1.0)));
    reference.0.push(pressures().map(|column| (column, 1.0)).collect());
    let b = values::<f64>(109, 1);
    on_ranks(|context| assert_solves(&reference, &b, &run(context, &reference, &b, &options("pc = 'schur'")).unwrap()));
}

#[test]
fn a_definite_matrix_preconditions_minres() {
    let (context, reference, b) = (alone(1), stokes(6, 0.0), values::<f64>(108, 1));
    let blocks = mapped(&reference, |i, j, value| if i % 3 == 2 || j % 3 == 2 { f64::from(i == j) } else { value });
    let a = reference.matrix(&context);
    let solved =
        solve_from_zero(&Solver::builder(&a).pc_matrix(&blocks.matrix(&context)).build().unwrap(), &a, &b).unwrap();
    assert_solves(&reference, &b, &solved);
    assert!(solved.1.options().contains("minres"), "{}", solved.1);
}

#[test]
fn ranks_take_each_approximation_of_the_complement() {
    let creeping = stokes(10, 0.0);
    let convected = mapped(&creeping, |i, j, value| match i % 3 < 2 {
        true if i == j + 3 => value - 8.0,
        true if i == j => value + 8.0,
        _ => value,
    });
    let b = values::<f64>(300, 1);
    on_ranks(|context| {
        let iterations = |a: &Reference<f64>, approximation: &str| {
            let lines = format!("[pc]; kind = 'schur'; schur.approximation = '{approximation}'");
            let solved = run(context, a, &b, &options(&lines)).unwrap();
            assert_solves(a, &b, &solved);
            solved.1.iterations()
        };
        assert!(["auto", "product", "diagonal"].iter().all(|name| iterations(&creeping, name) <= 35));
        assert_eq!(iterations(&convected, "auto"), iterations(&convected, "commutator"));
        assert!(iterations(&convected, "commutator") < iterations(&convected, "diagonal"));
    });
}
