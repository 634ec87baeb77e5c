//! A solve in the caller's arrays.

use crate::array::Array;
use crate::calls::{attached, detached, report_json};
use crate::handle::{Handle, Space, op_named, typed};
use crate::solver::lock;
use krylith::{Error, ErrorKind, Op, Progress, Report, Result, Scalar, Vector};
use pyo3::prelude::*;
use std::ops::ControlFlow;
use std::slice;

/// A callback, and the array that gets the iterate before every so many of its calls.
#[derive(FromPyObject)]
pub struct Observer(Option<Py<PyAny>>, Option<(Array, usize)>);

impl Observer {
    /// Whether to stop.
    fn observe<T: Scalar>(&mut self, space: &Space, progress: &Progress<T>) -> Result<bool> {
        let Observer(callback, iterate) = self;
        if let Some((array, _)) = iterate.as_mut().filter(|(_, every)| progress.iteration().is_multiple_of(*every)) {
            array.write(space, 0, |x| x.copy_from(&progress.iterate()?))?;
        }
        let state = (progress.iteration(), progress.relative_residual());
        attached(|py| callback.as_ref().map_or(Ok(false), |callback| callback.bind(py).call1(state)?.is_truthy()))
    }

    /// If observing fails, that stops the solve and is left in `fault`.
    fn solve<T: Scalar>(
        &mut self,
        solver: &Handle,
        op: Op,
        b: &[Vector<T>],
        x: &mut [Vector<T>],
        fault: &mut Option<Error>,
    ) -> Result<Report> {
        let (space, solver) = (&solver.space, lock(solver.get()?));
        if self.0.is_none() {
            return solver.solve_many(op, b, x);
        }
        solver.solve_observed(op, b, x, |progress| {
            let stop = self.observe(space, progress).unwrap_or_else(|error| {
                *fault = Some(error);
                true
            });
            if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }
}

/// Says that `x` is the caller's, and must outlast a refusal. The guess may overlap it; without one it is zero.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Overwrite {
    guess: Option<Array>,
}

/// Whether a solve that ended so has a solution or an iterate to give.
fn delivers(outcome: &Result<Report>) -> bool {
    outcome.as_ref().err().is_none_or(|error| matches!(error.kind(), ErrorKind::NotSolved(_)))
}

/// Runs `solve` on the columns of `b` and `x`. A single one is used where it lies.
fn in_columns<T: Scalar>(
    space: &Space,
    (b, x): (&Array, &mut Array),
    columns: usize,
    overwrite: Option<&Overwrite>,
    mut solve: impl FnMut(&[Vector<T>], &mut [Vector<T>]) -> Result<Report>,
) -> Result<Report> {
    const NAME: &str = "the right-hand sides";
    let mut in_place = |x: &mut Vector<T>| b.read(space, 0, |b| solve(slice::from_ref(b), slice::from_mut(x)));
    // Ranks make the same collective calls whether or not each has an `out`.
    if columns == 1 && overwrite.is_none() && space.context.communicator().size() == 1 {
        return x.write(space, 0, in_place);
    }
    let guess = overwrite.map_or(Some(&*x), |overwrite| overwrite.guess.as_ref());
    let mut copies = Array::columns(guess, space, columns, NAME)?;
    if let [spare] = &mut copies[..] {
        return x.write(space, 0, |x| {
            x.swap(spare)?;
            let outcome = in_place(x);
            if !delivers(&outcome) {
                x.copy_from(spare)?;
            }
            outcome
        });
    }
    let outcome = solve(&Array::columns(Some(b), space, columns, NAME)?, &mut copies);
    if delivers(&outcome) {
        for (column, solution) in copies.iter().enumerate() {
            x.write(space, column, |x| x.copy_from(solution))?;
        }
    }
    outcome
}

/// Solves from the guess in `x`, or that in `overwrite`, and returns the report as JSON.
#[pyfunction]
#[pyo3(signature = (solver, trans, b, x, columns, observer, overwrite = None))]
#[allow(clippy::too_many_arguments)]
pub fn solve(
    py: Python,
    solver: &Handle,
    trans: char,
    b: Array,
    mut x: Array,
    columns: usize,
    mut observer: Observer,
    overwrite: Option<Overwrite>,
) -> PyResult<String> {
    let report = detached(py, || {
        let op = op_named(trans)?;
        let mut fault = None;
        let outcome = typed!(solver.scalar, T => {
            in_columns::<T>(&solver.space, (&b, &mut x), columns, overwrite.as_ref(), |b, x| {
                observer.solve(solver, op, b, x, &mut fault)
            })
        });
        fault.map_or(outcome, Err)
    })?;
    Ok(report_json(&report).to_string())
}
