//! The checks of what a set-up is made of: sparse algebra, inspection and multigrid.

use super::samples::Sample;
use super::solvers::named;
use super::trial::{Number, Trial};
use krylith::{Inspection, Matrix, Method, Operator, PreconditionerKind as Pc, Result, Solver, Vector};

fn note_product<T: Number>(trial: &mut Trial<T>, what: &str, a: &Matrix<T>) -> Result<()> {
    let mut y = a.zero_vector()?;
    a.apply(&trial.sample(a.shape().1, 1)?, &mut y)?;
    trial.note_count(format!("the entries of {what}"), Some(a.entry_count()));
    trial.note(what, &y)
}

pub fn algebra<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let rows = trial.rows;
    let a = Sample::uneven(rows).matrix(&trial.context)?;
    let b = Sample::stencil(rows).matrix(&trial.context)?;
    let factors = trial.sample(rows, 2)?;
    let alpha = T::new(0.5, -2.0);
    let shuffled: Vec<usize> = (0..rows).rev().step_by(2).chain((0..rows - 1).rev().step_by(4)).collect();
    let mut fixed = a.clone();
    fixed.zero_rows_and_columns(&shuffled[..rows / 10], alpha)?;
    let results = [
        ("a product", a.multiply(&b)?),
        ("a sum", a.add(alpha, &b)?),
        ("a sum on one pattern", b.add(alpha, &b)?),
        ("a scaled matrix", a.scaled(Some(&factors), Some(&factors))?),
        ("a submatrix", a.submatrix(&shuffled, &shuffled)?),
        ("a matrix with fixed unknowns", fixed),
    ];
    for (what, result) in &results {
        note_product(trial, what, result)?;
    }
    for (what, matrix) in [("a stencil", &b), ("uneven rows", &a), (results[5].0, &results[5].1)] {
        let found = Inspection::new(matrix)?;
        let counts = [found.fixed_rows(), found.positive_diagonal_rows(), found.longest_row(), found.bandwidth()];
        trial.note_message(&format!("inspection of {what}"), Some(format!("{:?} {counts:?}", found.symmetry())))?;
    }
    Ok(())
}

/// The aggregates differ from the CPU's, so only the solutions and about the iterations agree.
fn note_solve<T: Number>(
    trial: &mut Trial<T>,
    what: &str,
    method: Method,
    a: &Matrix<T>,
    near_null: Vec<Vector<T>>,
) -> Result<()> {
    let mut x = a.zero_vector()?;
    let solver = Solver::builder(a).options(&named(method, Pc::Amg)).near_null(near_null).build()?;
    let report = solver.solve(&trial.sample(a.shape().0, 1)?, &mut x)?;
    trial.tolerance = 100.0 * T::ROUNDING.sqrt();
    trial.note(format!("multigrid for {what}"), &x)?;
    trial.tolerance = 0.25;
    // A few iterations more are chance.
    trial.note_values(format!("its iterations for {what}, plus 6"), &[T::new(report.iterations() as f64 + 6.0, 0.0)]);
    Ok(())
}

pub fn multigrid<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let rows = trial.rows / 2 * 2;
    let stencil = Sample::stencil(rows).matrix(&trial.context)?;
    let wave = |row: usize| (row as f64).powi(2).sin();
    let signs = trial.vector_of(rows, |row| T::new(wave(row).signum(), 0.0))?;
    let scales = trial.vector_of(rows, |row| T::new(2.0 + wave(row), 0.0))?;
    let mut fixed = stencil.clone();
    fixed.zero_rows(&[0, 7, rows / 2], T::new(1.0, 0.0))?;
    let rescaled = |factors: &Vector<T>| stencil.scaled(Some(factors), Some(factors));
    let ones = trial.vector_of(rows, |_| T::new(1.0, 0.0))?;
    let slope = trial.vector_of(rows, |row| T::new(row as f64, 0.0))?;
    let lopsided = stencil.scaled(Some(&scales), None)?;
    let nodes = stencil.clone().with_block_size(2)?;

    note_solve(trial, "a stencil with fixed rows", Method::Cg, &fixed, Vec::new())?;
    note_solve(trial, "unknowns of both signs", Method::Cg, &rescaled(&signs)?, Vec::new())?;
    note_solve(trial, "unknowns in unlike units", Method::Cg, &rescaled(&scales)?, Vec::new())?;
    note_solve(trial, "a nonsymmetric stencil", Method::Gmres, &lopsided, Vec::new())?;
    note_solve(trial, "nodes with near-null vectors", Method::Cg, &nodes, vec![ones, slope])
}
