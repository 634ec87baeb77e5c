//! Whole solves, through the public API.

mod answers;
mod choice;
mod columns;
mod combinators;
mod costs;
mod coupled;
mod estimates;
mod families;
mod memory;
mod methods;
mod options;
mod outcomes;
mod partitions;
mod saddle_points;
mod sequences;
mod singular;
mod standard;
mod trees;

use crate::testing::{Reference, collect, spread};
use crate::{Context, Error, ErrorKind, Matrix, Options, Reason, Report, Result, Scalar, Solver};

/// Options from TOML, with `;` between the lines.
fn options(lines: &str) -> Options {
    Options::from_toml(&lines.replace(';', "\n")).unwrap()
}

fn named(method: &str, pc: &str) -> Options {
    options(&format!("method = '{method}'; pc = '{pc}'"))
}

fn solve_from_zero<T: Scalar>(solver: &Solver<T>, a: &Matrix<T>, b: &[T]) -> Result<(Vec<T>, Report)> {
    let mut x = a.zero_vector()?;
    let report = solver.solve(&spread(a.context(), a.layout(), b), &mut x)?;
    Ok((collect(&x), report))
}

fn run<T: Scalar>(context: &Context, a: &Reference<T>, b: &[T], options: &Options) -> Result<(Vec<T>, Report)> {
    let a = a.matrix(context);
    solve_from_zero(&Solver::new(&a, options)?, &a, b)
}

/// ‖b − Ax‖ / ‖b‖ by the plain reference.
fn residual<T: Scalar>(a: &Reference<T>, x: &[T], b: &[T]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = T>| values.fold(0.0, |norm: f64, value| norm.hypot(value.modulus()));
    norm(&mut a.times(x).into_iter().zip(b).map(|(ax, &b)| b - ax)) / norm(&mut b.iter().copied())
}

#[track_caller]
fn assert_solves<T: Scalar>(a: &Reference<T>, b: &[T], (x, report): &(Vec<T>, Report)) {
    let (found, tolerance) = (residual(a, x, b), Options::default().rtol_for::<T>());
    assert!(report.converged() && found <= 1.05 * tolerance, "the residual is {found:e}: {report}");
}

fn reason_of(error: &Error) -> Reason {
    let ErrorKind::NotSolved(reason) = error.kind() else { panic!("{error:?}") };
    assert_eq!(error.report().map(Report::reason), Some(reason));
    reason
}

fn mapped<T: Scalar>(a: &Reference<T>, entry: impl Fn(usize, usize, T) -> T) -> Reference<T> {
    let row = |(i, row): (usize, &Vec<(usize, T)>)| row.iter().map(|&(j, value)| (j, entry(i, j, value))).collect();
    Reference(a.0.iter().enumerate().map(row).collect())
}

fn shifted<T: Scalar>(a: &Reference<T>, shift: f64) -> Reference<T> {
    mapped(a, |i, j, value| if i == j { value + T::from_real(shift) } else { value })
}

/// A grid's Laplacian, with rows and columns scaled by numbers that are complex if the scalar is.
fn hermitian<T: Scalar>(sides: &[usize]) -> Reference<T> {
    let factor = |i: usize| T::from_parts(1.0 + (i % 3) as f64 / 4.0, (i % 5) as f64 / 4.0);
    mapped(&Reference::laplacian(sides, 0.0), |i, j, value| factor(i) * factor(j).conjugate() * value)
}

/// The Laplacian of a grid without a boundary condition.
fn floating(sides: &[usize]) -> Reference<f64> {
    let grid = Reference::laplacian(sides, 0.0);
    mapped(&grid, |i, j, value| if i == j { grid.0[i].len() as f64 - 1.0 } else { value })
}

fn dense(rows: &[&[f64]]) -> Reference<f64> {
    Reference(rows.iter().map(|row| row.iter().copied().enumerate().filter(|e| e.1 != 0.0).collect()).collect())
}
