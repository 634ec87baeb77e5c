//! Problems whose solutions are known by construction.

use crate::testing::{alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, values};
use crate::{Complex, Context, ErrorKind, LeastSquares, LeastSquaresOptions, Matrix, Reason, Report, Scalar, Vector};

const PRECONDITIONERS: [&str; 4] = ["auto", "jacobi", "amg", "cholesky"];

/// A whole matrix that every rank knows, with a load and its solution.
#[derive(Clone)]
struct Case<T> {
    entries: Vec<(usize, usize, T)>,
    b: Vec<T>,
    x: Vec<T>,
}

fn options(lines: &str) -> LeastSquaresOptions {
    LeastSquaresOptions::from_toml(&lines.replace(';', "\n")).unwrap()
}

/// Seeded vectors that are orthogonal and of unit length.
fn orthonormal<T: Scalar>(len: usize, count: usize, seed: u64) -> Vec<Vec<T>> {
    let dot = |u: &[T], v: &[T]| u.iter().zip(v).fold(T::ZERO, |sum, (u, &v)| sum + u.conjugate() * v);
    let mut basis: Vec<Vec<T>> = Vec::new();
    for k in 0..count {
        let mut v = values::<T>(len, 100 * seed + k as u64);
        for u in basis.iter().chain(&basis) {
            let part = dot(u, &v);
            v.iter_mut().zip(u).for_each(|(v, &u)| *v -= part * u);
        }
        let norm = dot(&v, &v).real().sqrt();
        basis.push(v.iter().map(|v| v.times(norm.recip())).collect());
    }
    basis
}

impl<T: Scalar> Case<T> {
    /// With these singular values, and a residual of this norm.
    fn from_spectrum((rows, columns): (usize, usize), spectrum: &[f64], residual: f64, damp: f64) -> Self {
        let rank = spectrum.len();
        let u = orthonormal::<T>(rows, rows.min(rank + 1), 1);
        let v = orthonormal::<T>(columns, rank, 2);
        let sum = |term: &dyn Fn(usize, f64) -> T| (0..rank).fold(T::ZERO, |sum, k| sum + term(k, spectrum[k]));
        let entry = |i: usize, j: usize| (i, j, sum(&|k, sigma| u[k][i].times(sigma) * v[k][j].conjugate()));
        let outside = |i: usize| u.get(rank).map_or(T::ZERO, |u| u[i].times(residual));
        Case {
            entries: (0..rows * columns).map(|at| entry(at / columns, at % columns)).collect(),
            b: (0..rows).map(|i| sum(&|k, sigma| u[k][i].times(sigma)) + outside(i)).collect(),
            x: (0..columns).map(|j| sum(&|k, sigma| v[k][j].times((sigma / sigma.hypot(damp)).powi(2)))).collect(),
        }
    }

    /// The differences along the edges of a grid, which leave the mean open. It is zero in x.
    fn gradient(side: usize) -> Self {
        let nodes = side * side;
        let mut x = values::<T>(nodes, 1);
        let mean = x.iter().fold(T::ZERO, |sum, &x| sum + x).times(1.0 / nodes as f64);
        x.iter_mut().for_each(|x| *x -= mean);
        let across = (0..nodes).filter(|node| node % side > 0).map(|node| (node - 1, node));
        let edges: Vec<_> = across.chain((side..nodes).map(|node| (node - side, node))).collect();
        let entries = edges.iter().zip(0..).flat_map(|(&(from, to), row)| [(row, from, -T::ONE), (row, to, T::ONE)]);
        Case { entries: entries.collect(), b: edges.iter().map(|&(from, to)| x[to] - x[from]).collect(), x }
    }

    fn matrix(&self, context: &Context) -> Matrix<T> {
        let own = if context.communicator().rank() == 0 { &self.entries[..] } else { &[] };
        Matrix::from_triplets(context, (self.b.len(), self.x.len()), own.iter().copied()).unwrap()
    }

    fn solve(&self, context: &Context, lines: &str) -> crate::Result<(Vec<T>, Report)> {
        let a = self.matrix(context);
        let solution = crate::lstsq_with(&a, &spread(context, a.layout(), &self.b), &options(lines))?;
        Ok((collect(&solution.x), solution.report))
    }

    /// It must be solved within the tolerance, and the estimate must not hide the error.
    #[track_caller]
    fn check(&self, context: &Context, lines: &str, tolerance: f64) -> Report {
        let (x, report) = self.solve(context, lines).unwrap();
        assert!(report.converged(), "{lines}: {report}");
        assert_close(&x, &self.x, tolerance.min(30.0 * report.error_estimate().unwrap()));
        report
    }
}

fn spectrum(count: usize, condition: f64) -> Vec<f64> {
    (0..count).map(|k| condition.powf(-(k as f64) / (count - 1) as f64)).collect()
}

fn has_note(report: &Report, words: &str) -> bool {
    report.notes().iter().any(|note| note.contains(words))
}

#[test]
fn every_shape_and_rank_gets_the_solution_of_least_norm() {
    fn check<T: Scalar>() {
        for (shape, rank) in [((20, 9), 9), ((9, 20), 9), ((9, 9), 9), ((20, 9), 5), ((9, 20), 5), ((9, 9), 8)] {
            for (pc, damp) in PRECONDITIONERS.into_iter().flat_map(|pc| [(pc, 0.0), (pc, 0.1)]) {
                let case = Case::<T>::from_spectrum(shape, &spectrum(rank, 30.0), 1.0, damp);
                let report = case.check(&alone(1), &format!("pc = '{pc}'; damp = {damp}"), 1e-6);
                assert_eq!(has_note(&report, "rank-deficient"), rank < 9 && damp == 0.0);
            }
        }
    }
    check::<f64>();
    check::<Complex<f64>>();
}

#[test]
fn every_scalar_type_is_solved_to_its_precision() {
    fn check<T: Scalar>() {
        Case::<T>::gradient(6).check(&alone(1), "", 100.0 * T::EPSILON);
    }
    for_each_scalar!(check());
}

#[test]
fn ill_conditioning_costs_no_more_digits_than_it_must() {
    for shape in [(30, 14), (14, 30)] {
        for condition in [1e4, 1e7, 1e10, 1e12] {
            let mut one_small = vec![1.0; 14];
            one_small[13] = 1.0 / condition;
            for spectrum in [spectrum(14, condition), one_small] {
                let case = Case::<f64>::from_spectrum(shape, &spectrum, 0.0, 0.0);
                case.check(&alone(1), "", 1e-15 * condition);
                case.check(&alone(1), "pc = 'qr'", 1e-15 * condition);
            }
        }
    }
}

#[test]
fn a_small_residual_does_not_pass_for_a_small_error() {
    let mut one_small = vec![1.0; 14];
    one_small[13] = 1e-9;
    for shape in [(30, 14), (15, 30)] {
        for spectrum in [spectrum(14, 1e9), spectrum(14, 1e18), one_small.clone()] {
            // With a residual, rounding A alone moves x by ε κ².
            let case = Case::<f64>::from_spectrum(shape, &spectrum, 1.0, 0.0);
            for pc in PRECONDITIONERS {
                match case.solve(&alone(1), &format!("pc = '{pc}'; max_iters = 50")) {
                    Ok((_, report)) => assert!(!report.converged() && report.error_estimate() > Some(0.01), "{report}"),
                    Err(error) => assert!(error.report().is_some(), "{error}"),
                }
            }
        }
    }
}

#[test]
fn a_large_null_space_does_not_hide_a_small_singular_value() {
    // Blocks of four ones, but for a gap in the last, where the load asks for a vast solution.
    let len = 2000;
    let gap = 2f64.powi(-42);
    let entry = |at: usize| (at / 2, at / 4 * 2 + at % 2, if at + 1 == 2 * len { 1.0 + gap } else { 1.0 });
    let mut case = Case { entries: (0..2 * len).map(entry).collect(), b: vec![1.0; len], x: vec![0.5; len] };
    case.b[len - 2] = 0.0;
    case.x[len - 2..].copy_from_slice(&[-1.0 / gap, 1.0 / gap]);
    for pc in ["auto", "jacobi"] {
        match case.solve(&alone(1), &format!("pc = '{pc}'; max_iters = 50")) {
            Ok((x, report)) if report.converged() => assert_close(&x, &case.x, 0.01),
            Ok((_, report)) => assert!(report.error_estimate() > Some(0.01), "{report}"),
            Err(error) => assert!(error.to_string().contains("blurs the rank"), "{error}"),
        }
    }
}

#[test]
fn ranks_solve_with_an_operator_alone() {
    let tall = Case::<Complex<f64>>::gradient(6);
    let wide = Case::from_spectrum((9, 20), &spectrum(5, 30.0), 1.0, 0.0);
    let solve = |case: &Case<Complex<f64>>, context: &Context| {
        let a = case.matrix(context);
        let b = spread(context, a.layout(), &case.b);
        let mut x = Vector::zeros(context, a.column_layout()).unwrap();
        let report = LeastSquares::from_operator(context, a, &options("")).unwrap().solve(&b, &mut x).unwrap();
        assert!(report.converged() && has_note(&report, "rank-deficient"), "{report}");
        assert_close(&collect(&x), &case.x, report.error_estimate().unwrap().min(1e-6));
        bits(&collect(&x)).to_vec()
    };
    let expected = [&tall, &wide].map(|case| solve(case, &alone(1)));
    on_ranks(|context| assert!([&tall, &wide].map(|case| solve(case, context)) == expected));
}

#[test]
fn the_units_of_the_columns_do_not_matter() {
    let unit = |column: usize| 10f64.powi(20 * (column as i32 - 4));
    let mut case = Case::<f64>::from_spectrum((20, 9), &spectrum(9, 10.0), 1.0, 0.0);
    case.entries.iter_mut().for_each(|(_, column, value)| *value *= unit(*column));
    for pc in PRECONDITIONERS {
        let (x, report) = case.solve(&alone(1), &format!("pc = '{pc}'")).unwrap();
        assert!(report.converged(), "{report}");
        assert_close(&x.iter().zip(0..).map(|(x, column)| x * unit(column)).collect::<Vec<_>>(), &case.x, 1e-6);
    }
}

#[test]
fn the_least_norm_is_that_of_the_callers_units() {
    // Each column comes again times a factor f, and takes f / (1 + f²) of its unknown.
    let factor = |column: usize| 3f64.powi(column as i32 - 4);
    let single = Case::<f64>::from_spectrum((30, 9), &spectrum(9, 10.0), 1.0, 0.0);
    let mut case = single.clone();
    case.entries.extend(single.entries.iter().map(|&(row, column, value)| (row, column + 9, value * factor(column))));
    case.x.iter_mut().zip(0..).for_each(|(x, column)| *x /= 1.0 + factor(column).powi(2));
    case.x.extend((0..9).map(|column| case.x[column] * factor(column)).collect::<Vec<_>>());
    for pc in PRECONDITIONERS {
        case.check(&alone(1), &format!("pc = '{pc}'"), 1e-6);
    }
}

#[test]
fn rows_that_a_penalty_drowns_are_reported() {
    let mut case = Case::<f64>::from_spectrum((20, 9), &spectrum(9, 10.0), 0.0, 0.0);
    case.entries.iter_mut().filter(|entry| entry.0 == 0).for_each(|entry| entry.2 *= 1e20);
    case.b[0] *= 1e20;
    let (_, report) = case.solve(&alone(1), "").unwrap();
    assert!(report.reason() == Reason::PrecisionLimit && has_note(&report, "too small"), "{report}");
}

#[test]
fn ranks_keep_a_dense_row_out_of_the_factors() {
    let mut case = Case::<f64>::gradient(33);
    let row = case.b.len();
    case.entries.extend((0..case.x.len()).map(|column| (row, column, 1.0)));
    case.b.push(0.0);
    on_ranks(|context| {
        let report = case.check(context, "pc = 'cholesky'", 1e-11);
        assert!(has_note(&report, "dense rows") && report.iterations() < 10, "{report}");
    });
}

#[test]
fn ranks_solve_with_every_preconditioner() {
    let wide = Case::<Complex<f64>>::from_spectrum((9, 20), &spectrum(5, 30.0), 1.0, 0.0);
    let ill_conditioned = Case::<Complex<f64>>::from_spectrum((20, 9), &spectrum(9, 1e9), 0.0, 0.0);
    let gradient = Case::<f64>::gradient(12);
    let (expected, _) = gradient.solve(&alone(1), "pc = 'jacobi'").unwrap();
    on_ranks(|context| {
        for lines in PRECONDITIONERS.map(|pc| format!("pc = '{pc}'")) {
            wide.check(context, &lines, 1e-6);
            gradient.check(context, &lines, 1e-6);
        }
        ill_conditioned.check(context, "pc = 'qr'", 1e-6);
        assert_eq!(bits(&gradient.solve(context, "pc = 'jacobi'").unwrap().0), bits(&expected));
    });
}

#[test]
fn a_large_problem_falls_back_and_has_the_same_bits_on_any_threads() {
    let case = Case::<f64>::gradient(100);
    let (x, report) = case.solve(&alone(1), "").unwrap();
    assert!(report.preconditioner() == "cholesky" && has_note(&report, "jacobi was given up"), "{report}");
    assert_close(&x, &case.x, 1e-12);
    assert!(bits(&case.solve(&alone(3), report.options()).unwrap().0) == bits(&x));
}

#[test]
fn columns_share_the_set_up_and_failures_are_named() {
    let case = Case::<f64>::gradient(6);
    let a = case.matrix(&alone(1));
    let b = [a.zero_vector().unwrap(), a.vector_from(&case.b).unwrap()];
    let x = crate::lstsq(&a, &Vector::from_columns(&b).unwrap()).unwrap().x.to_columns().unwrap();
    assert_eq!(x[0].norm_inf().unwrap(), 0.0);
    assert_close(x[1].as_slice().unwrap(), &case.x, 1e-13);

    let mut x = x;
    let mut solver = LeastSquares::new(&a, &options("pc = 'jacobi'; max_iters = 2")).unwrap();
    let error = solver.solve_many(&b, &mut x).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSolved(Reason::IterationLimit));
    assert!(error.to_string().starts_with("right-hand side 2") && error.report().unwrap().relative_residual() < 0.5);
    let error = solver.with_interrupt(|| true).solve_many(&b, &mut x).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSolved(Reason::Stopped));

    let error = case.solve(&alone(1), "pc = 'cholesky'; memory_budget_mb = 0").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(LeastSquaresOptions::from_toml("dump = 1").unwrap_err().to_string().contains("did you mean `damp`"));
}
