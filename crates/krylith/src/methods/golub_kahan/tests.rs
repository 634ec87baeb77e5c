use crate::backend::cpu::product::both_ways::BothWays;
use crate::testing::{alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, values};
use crate::{
    Complex, Context, ErrorKind, LsqrOptions, LsqrReport, LsqrStop, Matrix, Operator, Reason, Result, Scalar, Vector,
};
use std::ops::ControlFlow;
use std::sync::Arc;

type Method<T> = fn(&dyn Operator<T>, &Vector<T>, &mut Vector<T>, &LsqrOptions) -> Result<LsqrReport>;

fn methods<T: Scalar>() -> [Method<T>; 2] {
    [crate::lsqr, crate::lsmr]
}

/// Two seeded bands over a diagonal.
fn tall<T: Scalar>(context: &Context, columns: usize, size: f64) -> Matrix<T> {
    let entries = values::<T>(2 * columns, 1);
    let entry = |j: usize| {
        [(j, j, entries[2 * j]), (j, (j + 3) % columns, entries[2 * j + 1]), (columns + j, j, T::ONE)]
            .map(|(row, column, value)| (row, column, value.times(size)))
    };
    let own = if context.communicator().rank() == 0 { 0..columns } else { 0..0 };
    Matrix::from_triplets(context, (2 * columns, columns), own.flat_map(entry)).unwrap()
}

fn run<T: Scalar>(method: Method<T>, a: &Matrix<T>, b: &[T], options: &LsqrOptions) -> (Vec<T>, LsqrReport) {
    let mut x = Vector::zeros(a.context(), a.column_layout()).unwrap();
    let report = method(a, &spread(a.context(), a.layout(), b), &mut x, options).unwrap();
    (collect(&x), report)
}

#[test]
fn the_estimates_are_the_true_norms() {
    fn check<T: Scalar>() {
        let a = tall::<T>(&alone(1), 30, 1.0);
        let b = values::<T>(60, 2);
        for (method, damp) in methods().into_iter().flat_map(|method| [(method, 0.0), (method, 0.5)]) {
            let (x, report) = run(method, &a, &b, &LsqrOptions { damp, max_iters: Some(4), ..LsqrOptions::default() });
            assert_eq!((report.stop, report.iterations), (LsqrStop::IterationLimit, 4));
            let mut g = Vector::from_vec(a.context(), x).unwrap();
            let x = g.duplicate().unwrap();
            let mut r = a.zero_vector().unwrap();
            a.apply(&x, &mut r).unwrap();
            r.aypx(-T::ONE, &a.vector_from(&b).unwrap()).unwrap();
            a.adjoint().unwrap().apply(&r, &mut g).unwrap();
            g.axpy(T::from_real(-damp * damp), &x).unwrap();
            let [x, r, g] = [x, r, g].map(|vector| vector.norm2().unwrap());
            let found = [report.solution_norm, report.damped_residual_norm, report.normal_residual_norm];
            assert_close(&found, &[x, r.hypot(damp * x), g], 100.0 * T::EPSILON);
        }
    }
    for_each_scalar!(check());
}

#[test]
fn lsqr_takes_entries_whose_squares_are_out_of_range() {
    let b = values::<f64>(60, 2);
    let options = LsqrOptions::default();
    let (expected, plain) = run(crate::lsqr, &tall(&alone(1), 30, 1.0), &b, &options);
    for size in [1e-200, 1e200] {
        let b: Vec<f64> = b.iter().map(|entry| entry * size).collect();
        let (x, report) = run(crate::lsqr, &tall(&alone(1), 30, size), &b, &options);
        assert_eq!((report.stop, report.iterations), (LsqrStop::LeastSquares, plain.iterations));
        assert_close(&x, &expected, 1e-10);
    }
}

#[test]
fn ranks_and_threads_give_the_bits_of_one() {
    let columns = 20_000;
    let b = values::<f64>(2 * columns, 2);
    let options = LsqrOptions { max_iters: Some(3), ..LsqrOptions::default() };
    let solve = |context: &Context| {
        let a = tall(context, columns, 1.0);
        methods().map(|method| run(method, &a, &b, &options))
    };
    let expected = solve(&alone(1));
    let check = |context: &Context| {
        for (found, expected) in solve(context).iter().zip(&expected) {
            assert!(bits(&found.0) == bits(&expected.0) && found.1 == expected.1);
        }
    };
    check(&alone(3));
    on_ranks(check);
}

#[test]
fn ranks_stop_together_if_one_observer_asks() {
    on_ranks(|context| {
        let a = tall::<f64>(context, 30, 1.0);
        let b = spread(context, a.layout(), &values(60, 2));
        let mut x = Vector::zeros(context, a.column_layout()).unwrap();
        let observer = |state: &LsqrReport| match (context.communicator().rank(), state.iterations) {
            (0, 2) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        let error = crate::lsmr_observed(&a, &b, &mut x, &LsqrOptions::default(), observer).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotSolved(Reason::Stopped));
    });
}

#[test]
fn a_large_irregular_matrix_gets_the_same_answer_without_its_adjoint() {
    const LENGTH: usize = 32;
    let rows = (1 << 20) / LENGTH;
    let starts: Vec<usize> = (0..=rows).map(|row| LENGTH * row).collect();
    let entries = values::<Complex<f64>>(LENGTH * rows, 1);
    let b = values(rows, 2);
    let options = LsqrOptions { max_iters: Some(2), one_pass: true, ..LsqrOptions::default() };
    // The bands of rows reach all columns, or few.
    for gap in [600, 3] {
        let column = |at: usize| at / (4 * LENGTH) + at % LENGTH * gap + at * at % 3;
        let columns: Vec<usize> = (0..entries.len()).map(column).collect();
        let matrix = |threads| Matrix::from_csr(&alone(threads), 30_000, &starts, &columns, &entries).unwrap();
        let a = matrix(1);
        assert!(BothWays::new(a.context().executor(), a.local().unwrap()).unwrap().is_some());
        let (x, _) = run(crate::lsqr, &a, &b, &options);
        assert!(bits(&run(crate::lsqr, &matrix(3), &b, &options).0) == bits(&x));
        // Behind a pointer it is an operator like any other.
        let mut expected = Vector::zeros(a.context(), a.column_layout()).unwrap();
        crate::lsqr(&Arc::new(a.clone()), &a.vector_from(&b).unwrap(), &mut expected, &options).unwrap();
        assert_close(&x, expected.as_slice().unwrap(), 1e-13);
        let (by_default, _) = run(crate::lsqr, &a, &b, &LsqrOptions { one_pass: false, ..options });
        assert!(bits(&by_default) == bits(expected.as_slice().unwrap()));
    }
}
