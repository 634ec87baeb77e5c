//! Given smoothers and coarse solvers.

use super::*;
use crate::base::lock;
use crate::data::operator::Node;
use crate::methods::hints::{Coordinates, Factory};
use crate::{Error, ErrorKind, Result, Triangle, TriangularSolve};
use std::sync::{Arc, Mutex};

pub(super) fn factory<T: Scalar, O: Operator<T> + 'static>(
    build: impl Fn(&Matrix<T>, &Hints<T>) -> Result<O> + Send + Sync + 'static,
) -> Option<Factory<T>> {
    Some(Arc::new(move |a, hints| Ok(Box::new(build(a, hints)?) as Node<T>)))
}

pub(super) fn gauss_seidel<T: Scalar>() -> Option<Factory<T>> {
    factory(|a, _| TriangularSolve::new(a, Triangle::Lower))
}

fn preconditioner<T: Scalar>(kind: &'static str) -> Option<Factory<T>> {
    factory(move |a, _| Preconditioner::new(a, &options(&format!("method = 'gmres'\npc = '{kind}'"))))
}

fn direct<T: Scalar>() -> Option<Factory<T>> {
    factory(|a, _| Solver::new(a, &options("method = 'direct'")))
}

fn built<T: Scalar>(a: &Matrix<T>, settings: Settings<T>) -> Multigrid<T> {
    Multigrid::new(a, settings, &Hints::default()).unwrap()
}

#[track_caller]
fn iterations<T: Scalar>(a: &Matrix<T>, method: &str, cycle: Multigrid<T>) -> usize {
    let options = options(&format!("method = '{method}'\nerror_test = false"));
    solve_built(a, Solver::builder(a).options(&options).preconditioner(cycle)).iterations()
}

/// Gauss-Seidel that tells what is asked of it.
struct Observed {
    sweep: TriangularSolve<f64>,
    rows: usize,
    log: Arc<Mutex<Vec<String>>>,
}

fn observed(log: &Arc<Mutex<Vec<String>>>) -> Option<Factory<f64>> {
    let log = log.clone();
    factory(move |a, _| {
        lock(&log).push(format!("build {}", a.shape().0));
        Ok(Observed { sweep: TriangularSolve::new(a, Triangle::Lower)?, rows: a.shape().0, log: log.clone() })
    })
}

impl Operator<f64> for Observed {
    fn apply(&self, x: &Vector<f64>, y: &mut Vector<f64>) -> Result<()> {
        self.sweep.apply(x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<f64>, y: &mut Vector<f64>) -> Result<()> {
        self.sweep.apply_op(op, x, y)
    }

    fn refresh(&mut self, a: &Matrix<f64>) -> Result<()> {
        lock(&self.log).push(format!("refresh {}", self.rows));
        self.sweep.refresh(a)
    }

    fn varies(&self) -> bool {
        self.rows < 30
    }

    fn notes(&self) -> Vec<String> {
        vec![format!("it has {} rows", self.rows)]
    }
}

#[test]
fn ranks_any_operator_smooths_or_solves_the_last_level() {
    let inner = || {
        factory(|a, hints| {
            Multigrid::new(
                a,
                Settings { coarse_rows: 5, single_precision: false, ..settings(Symmetry::Hermitian) },
                hints,
            )
        })
    };
    on_ranks(|context| {
        let a = grid::<f64>().spread(context, &uneven(context, SIDE * SIDE, 1, 5));
        for (smoother, coarse, most) in [
            (gauss_seidel(), None, 15),
            (preconditioner("ilu0"), direct(), 14),
            (None, direct(), 12),
            (None, inner(), 13),
        ] {
            let cycle = built(&a, Settings { smoother, coarse, coarse_rows: 50, ..settings(Symmetry::Hermitian) });
            assert!(cycle.hierarchy().len() > 2);
            let needed = iterations(&a, "cg", cycle);
            assert!(needed <= most, "{needed} iterations, not {most}");
        }
    });
}

#[test]
fn a_smoother_makes_richardson_steps_before_and_after() {
    // So dominant a matrix is not coarsened, which leaves the smoother alone.
    let reference = mapped(&Reference::<f64>::laplacian(&[40], 1.0), |i, j, value| if i == j { 30.0 } else { value });
    let a = reference.matrix(&alone(1));
    let b = values::<f64>(40, 1);
    let damped = || factory(|_, _| Ok(|r: &Vector<f64>, z: &mut Vector<f64>| z.axpby(0.01, r, 0.0)));
    for (sweeps, steps) in [(None, 2), (Some(3), 6)] {
        let mut expected = vec![0.0; 40];
        for _ in 0..steps {
            let product = reference.times(&expected);
            (0..40).for_each(|i| expected[i] += 0.01 * (b[i] - product[i]));
        }
        let cycle = built(&a, Settings { smoother: damped(), sweeps, ..settings(Symmetry::General) });
        assert_close(&collect(&applied(&cycle, Op::Plain, &a.vector_from(&b).unwrap())), &expected, 1e-14);
    }
}

#[test]
fn ranks_forward_gauss_seidel_gives_a_hermitian_cycle_and_every_cycle_has_its_adjoint() {
    on_ranks(|context| {
        let layout = uneven(context, 144, 1, 2);
        let [u, v] = [1, 2].map(|seed| spread(context, &layout, &values(144, seed)));
        for (flow, symmetry, coarse) in [
            (0.0, Symmetry::Hermitian, None),
            (0.0, Symmetry::Hermitian, gauss_seidel()),
            (2.0, Symmetry::General, None),
            (2.0, Symmetry::General, gauss_seidel()),
        ] {
            let is_hermitian = symmetry == Symmetry::Hermitian && coarse.is_none();
            let a = magnetic(flow).spread(context, &layout);
            let cycle = built(&a, Settings { smoother: gauss_seidel(), coarse, sweeps: Some(2), ..settings(symmetry) });
            assert_adjoints_match(&cycle, &u, &v);
            let [left, right] =
                [applied(&cycle, Op::Plain, &u).dot(&v), u.dot(&applied(&cycle, Op::Plain, &v))].map(Result::unwrap);
            assert_eq!((left - right).norm() < 1e-10 * left.norm(), is_hermitian, "{left} and {right}");
        }
    });
}

#[test]
fn ranks_each_level_gets_its_block_size_and_hints() {
    let problem: Problem = "elasticity:6".parse().unwrap();
    on_ranks(|context| {
        let a = problem.matrix::<f64>(context).unwrap();
        let coordinates = Some(Coordinates { values: node_points(problem, &a, 3).into(), dimension: 3 });
        let fields = Some(problem.fields(context, a.layout()).unwrap().into());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let smoother = factory(move |a: &Matrix<f64>, hints: &Hints<f64>| {
            assert!(hints.near_null.iter().all(|vector| vector.layout() == a.layout()));
            let has_callers = hints.fields.is_some() && hints.coordinates.is_some();
            lock(&log).push((a.block_size(), hints.near_null.len(), has_callers));
            Preconditioner::new(a, &options("method = 'gmres'\npc = 'ilu0'"))
        });
        let settings = Settings { smoother: smoother.clone(), coarse: smoother, ..settings(Symmetry::Hermitian) };
        let cycle = Multigrid::new(&a, settings, &Hints { coordinates, fields, ..Hints::default() }).unwrap();
        let mut expected = vec![(6, 6, false); cycle.hierarchy().len()];
        expected[0] = (3, 0, true);
        assert!(expected.len() > 1 && *lock(&seen) == expected, "{seen:?}");
    });
}

#[test]
fn ranks_rows_that_coarsening_leaves_empty_can_be_factored() {
    // Pairs and triples of nodes cannot hold five independent vectors.
    let chain = Reference::<f64>::laplacian(&[120], 0.0);
    let piece = |i: usize| i / SIDE / 2 * SIDE + i % SIDE / 2;
    let mut pieces = network(|i, j| f64::from(piece(i) == piece(j)), false);
    pieces.0.iter_mut().for_each(|row| row.retain(|entry| entry.1 != 0.0));
    on_ranks(|context| {
        let a = chain.matrix(context);
        let power =
            |k: i32| spread(context, a.layout(), &Vec::from_iter((0..120).map(|i| (i as f64 / 60.0 - 1.0).powi(k))));
        let hints = Hints { near_null: (0..5).map(power).collect(), ..Hints::default() };
        let given = Settings { smoother: gauss_seidel(), coarse: direct(), ..settings(Symmetry::Hermitian) };
        assert!(iterations(&a, "cg", Multigrid::new(&a, given, &hints).unwrap()) <= 8);

        let a = pieces.matrix(context);
        let given = Settings { smoother: gauss_seidel(), coarse: direct(), ..settings(Symmetry::Hermitian) };
        assert!(iterations(&a, "cg", built(&a, given)) <= 8);
    });
}

#[test]
fn ranks_a_coarse_solver_takes_any_size_and_what_cannot_be_coarsened() {
    on_ranks(|context| {
        let dominant = mapped(&grid::<f64>(), |i, j, value| if i == j { 40.0 } else { value });
        let unused = factory(|_, _| Err::<Matrix<f64>, _>(Error::unsupported("no level needs a smoother")));
        for (reference, coarse_rows) in [(grid(), 5000), (dominant, 1)] {
            let a = reference.matrix(context);
            let given =
                Settings { smoother: unused.clone(), coarse: direct(), coarse_rows, ..settings(Symmetry::Hermitian) };
            let x = values(SIDE * SIDE, 1);
            let b = spread(context, a.layout(), &reference.times(&x));
            assert_close(&collect(&applied(&built(&a, given), Op::Plain, &b)), &x, 1e-10);
        }
        let too_large = Settings { coarse_rows: 5000, ..settings(Symmetry::Hermitian) };
        let error = Multigrid::new(&grid::<f64>().matrix(context), too_large, &Hints::default()).err().unwrap();
        assert!(error.to_string().contains("amg.coarse_rows"), "{error}");
    });
}

#[test]
fn ranks_a_refresh_reaches_the_nodes_and_the_adjoint_shares_them() {
    on_ranks(|context| {
        let log = Arc::default();
        let given = || Settings { smoother: observed(&log), coarse: observed(&log), ..settings(Symmetry::General) };
        let a = grid::<f64>().matrix(context);
        let b = spread(context, a.layout(), &values(SIDE * SIDE, 1));
        let mut cycle = built(&a, given());
        let before = [Op::Plain, Op::Adjoint].map(|op| collect(&applied(&cycle, op, &b)));
        cycle.refresh(&mapped(&grid::<f64>(), |_, _, value| 4.0 * value).matrix(context)).unwrap();
        for (op, before) in [Op::Plain, Op::Adjoint].into_iter().zip(before) {
            let quarter: Vec<f64> = before.iter().map(|value| value / 4.0).collect();
            assert_close(&collect(&applied(&cycle, op, &b)), &quarter, 1e-13);
        }
        let rows: Vec<usize> = cycle.hierarchy().iter().map(|level| level.rows()).collect();
        let expected =
            ["build", "refresh"].map(|verb| Vec::from_iter(rows.iter().map(|rows| format!("{verb} {rows}"))));
        assert_eq!(*lock(&log), expected.concat());

        let last = format!("multigrid's coarse solver: on level {}, it has {} rows", rows.len(), rows[rows.len() - 1]);
        assert_eq!(cycle.notes(), ["multigrid's smoother: on level 1, it has 576 rows", &last]);
        assert!(rows.len() > 2 && cycle.varies());
    });
}

#[test]
fn a_failed_refresh_names_its_level_and_can_be_repeated() {
    let context = alone(1);
    let a = grid::<f64>().matrix(&context);
    let mut cycle = built(&a, Settings { smoother: gauss_seidel(), ..settings(Symmetry::Hermitian) });
    let b = a.vector_from(&values(SIDE * SIDE, 1)).unwrap();
    let before = collect(&applied(&cycle, Op::Plain, &b));
    assert!(!cycle.varies() && cycle.notes().is_empty());
    let singular = mapped(&grid::<f64>(), |i, j, value| if (i, j) == (7, 7) { 0.0 } else { value });
    let error = cycle.refresh(&singular.matrix(&context)).unwrap_err();
    assert!(error.to_string().starts_with("the smoother of multigrid level 1: ") && error.row() == Some(7), "{error}");
    assert!(cycle.apply(&b, &mut a.zero_vector().unwrap()).is_err());
    cycle.refresh(&a).unwrap();
    assert_eq!(collect(&applied(&cycle, Op::Plain, &b)), before);

    let failing = factory(|_, _| Err::<Matrix<f64>, _>(Error::unsupported("not this one").at_row(3)));
    let given = Settings { coarse: failing, coarse_rows: 200, ..settings(Symmetry::Hermitian) };
    let error = Multigrid::new(&a, given, &Hints::default()).err().unwrap();
    assert_eq!(error.to_string(), "the coarse solver of multigrid level 2: not this one");
    assert!(error.kind() == ErrorKind::Unsupported && error.row().is_none());
}

#[test]
fn ranks_a_subdomain_of_any_size_has_its_own_multigrid() {
    on_ranks(|context| {
        let local = context.local();
        for side in [0, 8 + context.communicator().rank()] {
            let a = Reference::<f64>::laplacian(&[side, side], 0.0).matrix(&local);
            for (smoother, coarse) in [(None, None), (gauss_seidel(), direct())] {
                let hints =
                    Hints { near_null: [a.vector_from(&vec![1.0; side * side]).unwrap()].into(), ..Hints::default() };
                let mut cycle =
                    Multigrid::new(&a, Settings { smoother, coarse, ..settings(Symmetry::General) }, &hints).unwrap();
                cycle.refresh(&a).unwrap();
                applied(&cycle, Op::Adjoint, &a.zero_vector().unwrap());
                assert!(side == 0 || iterations(&a, "gmres", cycle) <= 13);
            }
        }
    });
}
