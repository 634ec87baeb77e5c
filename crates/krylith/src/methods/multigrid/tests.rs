mod columns;
mod nodes;
mod scaling;

use super::reordering::Reordering;
use super::{Multigrid, Settings, Symmetry};
use crate::base::random::{hash, uniform};
use crate::methods::hints::Hints;
use crate::testing::{
    Reference, alone, assert_close, bits, collect, for_each_scalar, on_ranks, on_threads_as_ranks, spread, uneven,
    values,
};
use crate::{Complex, Context, Matrix, Op, Operator, Options, Preconditioner, Problem, Report, Scalar, Solver};
use crate::{SolverBuilder, Vector};

const CG: &str = "method = 'cg'\npc.kind = 'amg'\npc.amg.coarse_rows = 30\n";
const GMRES: &str = "method = 'gmres'\npc.kind = 'amg'\npc.amg.coarse_rows = 30\n";
const SIDE: usize = 24;

fn options(text: &str) -> Options {
    Options::from_toml(text).unwrap()
}

fn settings<T>(symmetry: Symmetry) -> Settings<T> {
    Settings {
        strength: None,
        sweeps: None,
        coarse_rows: 30,
        single_precision: true,
        symmetry,
        smoother: None,
        coarse: None,
    }
}

fn grid<T: Scalar>() -> Reference<T> {
    Reference::laplacian(&[SIDE, SIDE], 0.0)
}

fn mapped<T: Scalar>(a: &Reference<T>, entry: impl Fn(usize, usize, T) -> T) -> Reference<T> {
    let row = |(i, row): (usize, &Vec<(usize, T)>)| row.iter().map(|&(j, value)| (j, entry(i, j, value))).collect();
    Reference(a.0.iter().enumerate().map(row).collect())
}

/// The grid with these conductances. Its boundary is fixed, or else it floats.
fn network(conductance: impl Fn(usize, usize) -> f64, fixed: bool) -> Reference<f64> {
    let links = mapped(&grid(), |i, j, _| if i == j { 0.0 } else { -conductance(i.min(j), i.max(j)) });
    let sums = links.times(&[-1.0; SIDE * SIDE]);
    let ground = |i: usize| if fixed && links.0[i].len() < 5 { 1.0 } else { 0.0 };
    mapped(&links, |i, j, value| if i == j { sums[i] + ground(i) } else { value })
}

/// Solves for a right-hand side in the range, and checks the residual independently.
#[track_caller]
fn solve_built<T: Scalar>(a: &Matrix<T>, builder: SolverBuilder<T>) -> Report {
    let [mut x, mut b, mut r] = [(); 3].map(|()| a.zero_vector().unwrap());
    r.fill_random(3).unwrap();
    a.apply(&r, &mut b).unwrap();
    let report = builder.build().unwrap().solve(&b, &mut x).unwrap();
    a.apply(&x, &mut r).unwrap();
    r.axpy(-T::ONE, &b).unwrap();
    assert!(r.norm2().unwrap() <= if T::IS_SINGLE { 2e-4 } else { 2e-8 } * b.norm2().unwrap(), "{report}");
    report
}

#[track_caller]
fn assert_solves<T: Scalar>(context: &Context, a: &Reference<T>, text: &str, most_iterations: usize) {
    let a = a.spread(context, &uneven(context, a.0.len(), 1, 5));
    let report = solve_built(&a, Solver::builder(&a).options(&options(text)));
    assert!(report.iterations() <= most_iterations && report.levels() > 1, "{report}");
}

fn applied<T: Scalar>(preconditioner: &dyn Operator<T>, op: Op, x: &Vector<T>) -> Vector<T> {
    let mut y = x.zeros_like().unwrap();
    preconditioner.apply_op(op, x, &mut y).unwrap();
    y
}

/// A complex matrix of 144 rows, which is Hermitian without a `flow`.
fn magnetic(flow: f64) -> Reference<Complex<f64>> {
    let turn = |i: usize, j: usize| Complex::cis(0.1 * f64::from(i.cmp(&j) as i8));
    mapped(&Reference::<Complex<f64>>::laplacian(&[12, 12], flow), |i, j, value| value * turn(i, j))
}

#[track_caller]
fn assert_adjoints_match<T: Scalar>(cycle: &dyn Operator<T>, u: &Vector<T>, v: &Vector<T>) {
    let image = applied(cycle, Op::Plain, v);
    let found = [applied(cycle, Op::Adjoint, u).dot(v), applied(cycle, Op::Transpose, u).dot_unconjugated(v)];
    let expected = [u.dot(&image), u.dot_unconjugated(&image)];
    assert_close(&found.map(Result::unwrap), &expected.map(Result::unwrap), 1e-10);
}

/// This rank's nodes of a built-in solid with so many unknowns each, point by point.
fn node_points(problem: Problem, a: &Matrix<f64>, unknowns: usize) -> Vec<f64> {
    let axes = problem.coordinates::<f64>(a.context(), a.layout()).unwrap();
    let point = |row: usize| [0, 1, 2].map(|axis| axes[axis].as_slice().unwrap()[row]);
    (0..a.layout().local_len()).step_by(unknowns).flat_map(point).collect()
}

#[test]
fn every_scalar_type_converges_quickly() {
    let context = alone(2);
    fn check<T: Scalar>(context: &Context) {
        assert_solves(context, &grid::<T>(), CG, 14);
        assert_solves(context, &Reference::<T>::laplacian(&[9, 9, 9], 3.0), GMRES, 16);
    }
    for_each_scalar!(check(&context));
}

#[test]
fn hard_scalar_problems_converge_quickly() {
    let context = alone(1);
    let patch = |i: usize| 1e5f64.powi((hash(1, (i % SIDE / 5 * 8 + i / SIDE / 5) as u64) % 2) as i32);
    assert_solves(&context, &network(|i, j| 2.0 / (1.0 / patch(i) + 1.0 / patch(j)), true), CG, 20);
    assert_solves(&context, &network(|i, j| if j - i == 1 { 1e-3 } else { 1.0 }, true), CG, 18);
    assert_solves(&context, &Reference::<f64>::laplacian(&[SIDE, SIDE], 100.0), GMRES, 25);
    for factor in [-1.0, 1e-60, 1e200] {
        assert_solves(&context, &mapped(&grid::<f64>(), |_, _, value| factor * value), CG, 14);
    }
    assert_solves(&context, &mapped(&grid::<f64>(), |_, _, value| 1e-90 * value), &CG.replace("cg", "minres"), 14);
    let is_fixed = |i: usize| i.is_multiple_of(SIDE);
    let identity_rows = mapped(&grid::<f64>(), |i, j, value| if is_fixed(i) { f64::from(i == j) } else { value });
    assert_solves(&context, &identity_rows, GMRES, 16);
    let penalties = mapped(&grid::<f64>(), |i, j, value| if is_fixed(i) && i == j { 1e30 } else { value });
    assert_solves(&context, &penalties, CG, 20);
}

#[test]
fn ranks_badly_ordered_rows_converge_quickly_as_they_are_and_renumbered() {
    let shuffled = grid::<f64>().shuffled(2);
    on_ranks(|context| {
        assert_solves(context, &shuffled, CG, 18);
        let a = shuffled.spread(context, &uneven(context, SIDE * SIDE, 2, 1)).with_block_size(2).unwrap();
        let reordering = Reordering::new(&a).unwrap();
        let x = spread(context, a.layout(), &values(SIDE * SIDE, 1));
        let [mut u, mut v] = [(); 2].map(|()| a.zero_vector().unwrap());
        reordering.forward(&x, &mut u).unwrap();
        reordering.matrix(&a).unwrap().apply(&u, &mut v).unwrap();
        reordering.back(&v, &mut u).unwrap();
        assert_close(&collect(&u), &shuffled.times(&collect(&x)), 1e-14);

        let a = a.with_block_size(1).unwrap();
        let settings = Settings { coarse_rows: 200, ..settings(Symmetry::Hermitian) };
        let cycle = Multigrid::in_order(&a, settings, &Hints::default(), Reordering::new(&a).ok()).unwrap();
        let apply = move |x: &Vector<f64>, y: &mut Vector<f64>| cycle.apply(x, y);
        assert!(solve_built(&a, Solver::builder(&a).preconditioner(apply)).iterations() <= 18);
    });
}

#[test]
fn phases_signs_and_scales_are_found() {
    let phase = |i: usize| Complex::<f64>::cis(6.3 * uniform::<f64>(4, i));
    let sign = |i: usize| if hash(4, i as u64).is_multiple_of(2) { 1.0 } else { -1.0 };
    let scale = |i: usize| 100f64.powf(uniform(4, i));
    on_threads_as_ranks(3, |context| {
        assert_solves(
            context,
            &mapped(&grid::<Complex<f64>>(), |i, j, value| phase(i) * value * phase(j).conj()),
            CG,
            18,
        );
        assert_solves(context, &mapped(&grid::<f64>(), |i, j, value| sign(i) * value * sign(j)), CG, 18);
        assert_solves(context, &mapped(&grid::<f64>(), |i, j, value| scale(i) * scale(j) * value), CG, 18);
    });
}

#[test]
fn ranks_floating_pieces_converge_with_or_without_their_null_space() {
    let piece = |i: usize| i / SIDE / 8;
    let pieces = network(|i, j| f64::from(piece(i) == piece(j)), false);
    let scale = |i: usize| 1.0 + 9.0 * uniform::<f64>(6, i);
    on_ranks(|context| {
        assert_solves(context, &pieces, CG, 18);
        let a = mapped(&pieces, |i, j, value| scale(i) * scale(j) * value).matrix(context);
        let null = |k: usize| (0..SIDE * SIDE).map(|i| f64::from(piece(i) == k) / scale(i)).collect::<Vec<_>>();
        let null_space = (0..3).map(|k| spread(context, a.layout(), &null(k))).collect();
        let report = solve_built(&a, Solver::builder(&a).options(&options(CG)).null_space(null_space));
        assert!(report.iterations() <= 18 && report.hierarchy()[1].rows() < SIDE * SIDE / 4, "{report}");
    });
}

#[test]
fn a_floating_body_with_a_stiff_part_converges() {
    let is_stiff = |i: usize| (3..12).contains(&(i % SIDE)) && (3..12).contains(&(i / SIDE));
    for contrast in [1e3, 1e6] {
        let conductance =
            |i, j| (1.0 + uniform::<f64>(5, i + j)) * if is_stiff(i) && is_stiff(j) { contrast } else { 1.0 };
        assert_solves(&alone(1), &network(conductance, false), CG, 20);
    }
}

#[test]
fn a_floating_body_reaches_the_limit_of_precision() {
    let a = network(|i, j| 1.0 + uniform::<f64>(5, i + j), false).matrix(&alone(1));
    let mut b = a.zero_vector().unwrap();
    let mut x = a.zero_vector().unwrap();
    a.apply(&a.vector_from(&values(SIDE * SIDE, 1)).unwrap(), &mut b).unwrap();
    let solver = Solver::new(&a, &options(&format!("rtol = 1e-20\n{CG}"))).unwrap();
    let report = solver.solve(&b, &mut x).unwrap();
    assert!(!report.converged() && report.relative_residual() < 1e-13, "{report}");
}

#[test]
fn identity_rows_do_no_harm_at_any_scale() {
    for (factor, text) in [(1e3, CG), (1e11, CG), (1e11, GMRES), (1e-11, GMRES)] {
        let entry = |i: usize, j, value| if i.is_multiple_of(SIDE) { f64::from(i == j) } else { factor * value };
        assert_solves(&alone(1), &mapped(&grid::<f64>(), entry), text, 20);
    }
}

#[test]
fn seven_ranks_need_at_most_a_quarter_more_iterations() {
    for (name, text) in [("diffusion:12", CG), ("convection:11", GMRES), ("coupled:6", GMRES)] {
        let iterations = |context: &Context| {
            let a = name.parse::<Problem>().unwrap().matrix::<f64>(context).unwrap();
            solve_built(&a, Solver::builder(&a).options(&options(text))).iterations()
        };
        let one = iterations(&alone(1));
        let seven = on_threads_as_ranks(7, iterations)[0];
        assert!(4 * seven <= 5 * one, "{name}: {one} and {seven} iterations");
    }
}

#[test]
fn threads_do_not_change_the_bits() {
    for (name, text) in [("diffusion:19", CG), ("coupled:7", GMRES)] {
        let [one, three] = [1, 3].map(|threads| {
            let a = name.parse::<Problem>().unwrap().matrix::<f64>(&alone(threads)).unwrap();
            let x = a.vector_from(&values(a.shape().0, 1)).unwrap();
            collect(&applied(&Preconditioner::new(&a, &options(text)).unwrap(), Op::Plain, &x))
        });
        assert!(bits(&one) == bits(&three), "{name}");
    }
}

#[test]
fn ranks_transposed_and_adjoint_cycles_match_the_plain_one() {
    on_ranks(|context| {
        for (flow, text, size) in [(2.0, GMRES, 1), (2.0, GMRES, 2), (0.0, CG, 1)] {
            let a = magnetic(flow).spread(context, &uneven(context, 144, size, 2));
            let text = format!("block_size = {size}\n{text}pc.amg.single_precision = false");
            let [u, v] = [1, 2].map(|seed| spread(context, a.layout(), &values(144, seed)));
            assert_adjoints_match(&Preconditioner::new(&a, &options(&text)).unwrap(), &u, &v);
        }
    });
}

#[test]
fn ranks_a_refresh_follows_new_values_on_the_old_coarsening() {
    let varied = |size: f64| network(|i, j| size * (1.0 + uniform::<f64>(7, i + j)), true);
    on_ranks(|context| {
        let mut a = network(|_, _| 1.0, true).matrix(context);
        let mut solver = Solver::new(&a, &options(CG)).unwrap();
        let b = spread(context, a.layout(), &values(SIDE * SIDE, 1));
        let mut x = a.zero_vector().unwrap();
        let before = solver.solve(&b, &mut x).unwrap();
        for size in [5.0, 1e-3] {
            a.set_values(&varied(size).0[a.layout().owned()].concat().iter().map(|entry| entry.1).collect::<Vec<_>>())
                .unwrap();
            solver.update(&a, crate::Reuse::Refresh).unwrap();
            x.fill(0.0).unwrap();
            let after = solver.solve(&b, &mut x).unwrap();
            assert!(after.hierarchy() == before.hierarchy() && after.iterations() <= 20, "{after}");
        }
    });
}

#[test]
fn ranks_what_cannot_be_coarsened_is_smoothed_or_inverted() {
    on_ranks(|context| {
        for n in [1, 20, 500] {
            let a = Reference((0..n).map(|i| vec![(i, 1.0 + i as f64)]).collect()).matrix(context);
            let report = solve_built(&a, Solver::builder(&a).options(&options(CG)));
            assert!(report.levels() == 1 && report.iterations() <= 2, "{report}");
        }
    });
}

#[test]
fn ranks_bad_input_is_named() {
    on_ranks(|context| {
        let a = mapped(&grid::<f64>(), |i, j, value| if (i, j) == (300, 300) { 0.0 } else { value }).matrix(context);
        let error = Preconditioner::new(&a, &options(GMRES)).err().unwrap();
        assert!(error.to_string().contains("row 301 is zero") && error.row() == Some(300), "{error}");
        for (line, name) in [("strength = 2", "amg.strength"), ("sweeps = 0", "amg.sweeps")] {
            let error = Preconditioner::new(&a, &options(&format!("{CG}pc.amg.{line}"))).err().unwrap();
            assert!(error.to_string().contains(name), "{error}");
        }
        let error = Solver::builder(&a).options(&options(CG)).near_null(vec![a.zero_vector().unwrap()]).build().err();
        assert!(error.unwrap().to_string().contains("near-null vector 1 is zero"));
    });
}
