//! A solve in the caller's arrays.

use crate::calls::{attached, attempt, lock};
use crate::context::Space;
use crate::dense::{Backup, Dense, Order, is_ndarray};
use crate::errors::{exception, refusal, require};
use crate::lent::Lent;
use crate::package::{python, tuple};
use crate::python_operator::op_named;
use crate::ranks::{everywhere, require_alike, together};
use crate::solver::{LastReport, Solver};
use krylith::{Error, ErrorKind, Op, Progress, Report, Result, Scalar, Vector};
use pyo3::prelude::*;
use std::ffi::CString;
use std::ops::ControlFlow;
use std::slice;

const NAME: &str = "the right-hand sides";

/// What the library is asked to do, which needs no GIL.
pub struct Job<'a> {
    space: &'a Space,
    op: Op,
    count: usize,
    b: Lent<'a>,
    x: Lent<'a>,
    /// Whether the arrays of all ranks are on the host, and none has a callback.
    is_plain: bool,
    observer: Observer<'a>,
}

struct Observer<'a> {
    callback: Option<&'a Py<PyAny>>,
    /// The array that gets the iterate before every so many calls.
    iterates: Option<(Lent<'a>, usize)>,
    /// What went wrong in it, and stopped the solve.
    fault: Option<Error>,
}

impl Observer<'_> {
    fn wants_to_stop<T: Scalar>(&mut self, space: &Space, progress: &Progress<T>) -> Result<bool> {
        if let Some((array, every)) = &mut self.iterates
            && progress.iteration().is_multiple_of(*every)
        {
            array.write(space, 0, |x| x.copy_from(&progress.iterate()?))?;
        }
        let state = (progress.iteration(), progress.relative_residual());
        attached(|py| self.callback.map_or(Ok(false), |callback| callback.bind(py).call1(state)?.is_truthy()))
    }

    fn observe<T: Scalar>(&mut self, space: &Space, progress: &Progress<T>) -> ControlFlow<()> {
        match self.wants_to_stop(space, progress) {
            Ok(false) => return ControlFlow::Continue(()),
            Ok(true) => {}
            Err(error) => self.fault = Some(error),
        }
        ControlFlow::Break(())
    }
}

/// Whether a solve that ended so has a solution or an iterate to give.
fn delivers(outcome: &Result<Report>) -> bool {
    outcome.as_ref().err().is_none_or(|error| matches!(error.kind(), ErrorKind::NotSolved(_)))
}

impl Job<'_> {
    pub fn run<T: Scalar>(&mut self, solver: &krylith::Solver<T>) -> Result<Report> {
        let Job { space, op, count, ref b, ref mut x, is_plain, ref mut observer } = *self;
        if is_plain {
            return solver.solve_slices(op, count, b.host()?, x.host_mut()?);
        }
        let mut solve = |b: &[Vector<T>], x: &mut [Vector<T>]| match observer.callback {
            Some(_) => solver.solve_observed(op, b, x, |progress| observer.observe(space, progress)),
            None => solver.solve_many(op, b, x),
        };
        if count == 1 {
            return b.read(space, 0, |b| x.write(space, 0, |x| solve(slice::from_ref(b), slice::from_mut(x))));
        }
        let mut solutions = x.copies(space, 0..count, NAME)?;
        let outcome = solve(&b.copies(space, 0..count, NAME)?, &mut solutions);
        x.store(space, 0, &solutions)?;
        outcome
    }
}

/// The arrays of a solve, checked and converted.
struct Vectors<'py> {
    b: Dense<'py>,
    x: Dense<'py>,
    guess: Option<Dense<'py>>,
    /// What x held if it is the caller's, since that must outlast a refusal.
    before: Option<Backup<'py>>,
}

impl<'py> Vectors<'py> {
    fn new(
        solver: &Solver,
        b: &Bound<'py, PyAny>,
        x0: Option<&Bound<'py, PyAny>>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Self> {
        let scalar = solver.scalar;
        let mut b = right_hand_side(solver, Dense::new(b)?)?;
        let guess = x0.map(|x0| {
            let x0 = Dense::placed(x0, b.gpu)?;
            require!(x0.shape == b.shape, "x0 has the shape {}, but b has {}", tuple(&x0.shape), tuple(&b.shape));
            x0.converted(scalar, "x0")
        });
        let guess = guess.transpose()?;
        let Some(out) = out else {
            let x = match guess {
                Some(guess) => guess.copied(scalar, Order::Fortran)?,
                None => Dense::zeros(b.py(), &b.shape, scalar, Order::Fortran, b.gpu)?,
            };
            return Ok(Vectors { b, x, guess: None, before: None });
        };
        let x = target(out, &b)?;
        if b.overlaps(&x) {
            b = b.copied(scalar, Order::Fortran)?;
        }
        Ok(Vectors { b, before: Some(x.backup()?), x, guess })
    }
}

fn right_hand_side<'py>(solver: &Solver, given: Dense<'py>) -> PyResult<Dense<'py>> {
    let py = given.py();
    let unrounded = (given.dtype.exceeds_single() && !solver.scalar.exceeds_single()).then(|| given.object.clone());
    let b = given.into_columns(&solver.space, solver.scalar, "b")?;
    if let Some(unrounded) = unrounded {
        let any = |array: &Bound<PyAny>| array.call_method0("any")?.is_truthy();
        require!(
            b.on_its_device(|| Ok(any(&b.object)? || !any(&unrounded)?))?,
            "b is too small for {}: it rounds to zero",
            solver.scalar.object(py)?
        );
    }
    Ok(b)
}

fn target<'py>(out: &Bound<'py, PyAny>, b: &Dense) -> PyResult<Dense<'py>> {
    let py = out.py();
    let is_array = is_ndarray(out)? || python!(py, "krylith._arrays", "shares_memory").call1((out,))?.is_truthy()?;
    let x = is_array.then(|| Dense::new(out)).transpose()?;
    match x {
        Some(x)
            if x.shape == b.shape
                && x.dtype == b.dtype
                && x.gpu == b.gpu
                && x.is_in(Order::Fortran)
                && x.is_writable() =>
        {
            Ok(x)
        }
        _ => Err(refusal!(
            "out must be a writable array of {} in Fortran's order, with the shape and device of b",
            b.dtype.object(py)?
        )),
    }
}

/// Returns x. A warning names the caller `stacklevel` frames up, counting the one that calls this.
#[pyfunction]
#[pyo3(signature = (solver, b, x0, trans, out, callback, iterates = None, stacklevel = 2, /))]
#[allow(clippy::too_many_arguments)]
pub fn solve<'py>(
    solver: &Solver,
    b: &Bound<'py, PyAny>,
    x0: Option<&Bound<'py, PyAny>>,
    trans: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    callback: Option<&Bound<'py, PyAny>>,
    iterates: Option<(Bound<'py, PyAny>, usize)>,
    stacklevel: i32,
) -> PyResult<Bound<'py, PyAny>> {
    let py = b.py();
    let space = &solver.space;
    let ranks = space.ranks();
    let turn = solver.turn(py)?;
    let (op, vectors) = together(py, ranks, || Ok((op_named(trans)?, Vectors::new(solver, b, x0, out)?)))?;
    let Vectors { b, x, guess, before } = vectors;
    let count = b.columns();
    require_alike(py, ranks, "the number of columns of the right-hand sides", count)?;
    let iterates = iterates.map(|(array, every)| Dense::new(&array).map(|array| (array, every))).transpose()?;
    let iterates = iterates.as_ref().map(|(array, every)| array.lend().map(|array| (array, *every))).transpose()?;
    let mut job = Job {
        space,
        op,
        count,
        b: b.lend()?,
        x: x.lend()?,
        is_plain: everywhere(py, ranks, callback.is_none() && b.gpu.is_none())?,
        observer: Observer { callback: callback.map(Bound::as_unbound), iterates, fault: None },
    };

    // The library reuses the storage of a report that nobody holds.
    *solver.last(py) = None;
    if before.is_some() {
        x.assign(guess.as_ref())?;
    }
    let mut is_delivered = false;
    let outcome = {
        let state = &**lock(&solver.state);
        attempt(py, state.size().times(count), || {
            let outcome = state.solve(&mut job);
            is_delivered = delivers(&outcome);
            job.observer.fault.take().map_or(outcome, Err)
        })
    };
    if let Some(before) = before.filter(|_| !is_delivered) {
        x.restore(&before)?;
    }
    let report = outcome?.map_err(|error| failure(solver, &error, &x).unwrap_or_else(|raised| raised))?;
    let warning = report.warning();
    *solver.last(py) = Some(LastReport::Unread(report));
    drop(turn);
    if let Some(warning) = warning {
        PyErr::warn(py, &python!(py, "krylith._errors", "PrecisionWarning"), &CString::new(warning)?, stacklevel)?;
    }
    Ok(out.map_or(x.object, Bound::clone))
}

/// The exception for the library's error. A failed iteration leaves its iterate there, and its report with the solver.
fn failure(solver: &Solver, error: &Error, x: &Dense) -> PyResult<PyErr> {
    let py = x.py();
    let raised = exception(py, error);
    if matches!(error.kind(), ErrorKind::NotSolved(_)) {
        raised.value(py).setattr("x", &x.object)?;
        let report: Option<Py<PyAny>> = raised.value(py).getattr("report")?.extract()?;
        *solver.last(py) = report.map(LastReport::Read);
    }
    Ok(raised)
}
