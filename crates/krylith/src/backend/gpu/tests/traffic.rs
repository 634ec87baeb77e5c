//! What crosses between host and device, how often the host waits, and what is allocated.

use super::{born_on_device, device, held};
use crate::testing::{Reference, spread, values};
use crate::{
    Counters, Layout, Matrix, Method, Op, Operator, Options, PreconditionerKind as Pc, Reuse, Solver, SolverBuilder,
    Triangle, TriangularSolve, Vector,
};

fn named(method: Method, pc: Pc) -> Options {
    let mut options = Options { method, block_size: (pc == Pc::PointBlockJacobi).then_some(2), ..Options::default() };
    (options.pc.kind, options.pc.amg.coarse_rows) = (pc, 20);
    options
}

/// The iterations of a repeated solve, and the work of its iterating.
fn iterating(a: &Matrix<f64>, builder: SolverBuilder<f64>, options: &Options) -> (u64, Counters) {
    let (solver, mut b) = (builder.options(options).build().unwrap(), a.zero_vector().unwrap());
    a.apply(&spread(a.context(), a.layout(), &values(a.shape().0, 1)), &mut b).unwrap();
    let [_, report] = [(); 2].map(|()| solver.solve(&b, &mut b.zeros_like().unwrap()).unwrap());
    let stage = report.stages().iter().find(|stage| stage.name() == "iterate").unwrap();
    assert!(report.iterations() > 2);
    (report.iterations() as u64, *stage.counters())
}

#[test]
fn device_and_pinned_memory_count_as_arrays() {
    let context = device();
    let (gpu, before) = (context.executor().needed_gpu().unwrap(), context.counters());
    let buffer = gpu.zeroed::<u8>(1 << 20).unwrap();
    for _ in 0..2 {
        gpu.begin_download(&buffer, buffer.bytes()).unwrap().wait::<u8>().unwrap();
    }
    // The second copy reuses the pinned memory.
    assert_eq!(context.counters().since(&before).arrays(), 2);
}

#[test]
fn no_method_moves_or_allocates_a_vector_while_it_iterates() {
    let a = Reference::<f64>::laplacian(&[8, 8], 0.0).matrix(&device());
    for method in [Method::PipeCg, Method::Minres, Method::BiCgStab, Method::Gmres, Method::Fgmres, Method::Idr] {
        let (_, work) = iterating(&a, Solver::builder(&a), &named(method, Pc::Jacobi));
        assert_eq!((work.transfers(), work.arrays()), (0, 0), "{method}");
    }
}

#[test]
fn cg_moves_no_vector_and_waits_once_an_iteration() {
    let (context, mut grid) = (device(), Reference::<f64>::laplacian(&[20, 15], 0.0));
    let check = |a: &Matrix<f64>, builder, pc| {
        let (iterations, work) = iterating(a, builder, &named(Method::Cg, pc));
        assert_eq!((work.transfers(), work.arrays()), (0, 0), "{pc}");
        // One more wait starts the recurrence, and another follows each iteration that was expected to be the last.
        assert!((1..=3).contains(&(work.device_waits() - iterations)), "{pc}: {work:?}");
    };
    let a = grid.matrix(&context);
    for pc in [Pc::Jacobi, Pc::PointBlockJacobi, Pc::Chebyshev, Pc::Ilu0, Pc::Ic0, Pc::Amg] {
        check(&a, Solver::builder(&a), pc);
    }
    for row in &mut grid.0 {
        let neighbours = row.len() as f64 - 1.0;
        row.iter_mut().filter(|entry| entry.1 > 0.0).for_each(|entry| entry.1 = neighbours);
    }
    let floating = grid.matrix(&context);
    let constant = floating.vector_from(&[1.0; 300]).unwrap();
    check(&floating, Solver::builder(&floating).null_space(vec![constant]), Pc::Jacobi);
}

#[test]
fn a_vector_moves_only_after_the_other_side_has_changed_it() {
    let context = device();
    let moved = || (context.counters().transfers(), context.counters().transfer_bytes());
    let x = Vector::from_vec(&context, vec![1.0, 2.0]).unwrap();
    let mut y = x.zeros_like().unwrap();
    assert_eq!((y.as_slice().unwrap(), moved()), (&[0.0; 2][..], (0, 0)));
    y.axpy(2.0, &x).unwrap();
    y.axpy(1.0, &x).unwrap();
    assert_eq!((x.as_slice().unwrap(), moved()), (&[1.0, 2.0][..], (1, 16)));
    assert_eq!((y.as_slice().unwrap()[0], y.as_slice().unwrap()[1], moved()), (3.0, 6.0, (2, 32)));
    y.as_mut_slice().unwrap()[0] = 4.0;
    assert_eq!((y.dot(&x).unwrap(), moved()), (16.0, (3, 48)));
    y.as_mut_slice().unwrap()[0] = f64::NAN;
    y.copy_from(&x).unwrap();
    assert_eq!((y.dot(&x).unwrap(), moved()), (5.0, (3, 48)));
}

#[test]
fn a_matrix_from_device_memory_stays_there() {
    let (context, whole) = (device(), Reference::<f64>::laplacian(&[8, 8], 0.0));
    let layout = Layout::even(context.communicator(), 64, 1).unwrap();
    let [mut a, twin] = [(); 2].map(|()| born_on_device(&context, &whole, &layout));
    let doubled = held(&context, &whole.0.iter().flatten().map(|entry| 2.0 * entry.1).collect::<Vec<_>>());
    let (before, [mut b, mut x]) = (context.counters(), [(); 2].map(|()| a.zero_vector().unwrap()));
    b.fill(1.0).unwrap();
    for pc in [Pc::Jacobi, Pc::PointBlockJacobi, Pc::Chebyshev] {
        let mut solver = Solver::new(&a, &named(Method::Cg, pc)).unwrap();
        solver.solve(&b, &mut x).unwrap();
        a.set_device_values(&doubled.memory).unwrap();
        solver.update(&a, Reuse::Refresh).unwrap();
        solver.update(&twin, Reuse::Refresh).unwrap();
    }
    TriangularSolve::new(&a, Triangle::Lower).unwrap().solve(Op::Transpose, 1.0, &b, &mut x).unwrap();
    assert_eq!(context.counters().since(&before).transfers(), 0);
    assert_eq!(a.row(0).unwrap().collect::<Vec<_>>(), [(0, 8.0), (1, -2.0), (8, -2.0)]);
}
