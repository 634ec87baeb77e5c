//! Building a solver, and giving it new matrices.

use crate::calls::{Size, call, lock};
use crate::context::Space;
use crate::dtype::{Dtype, typed};
use crate::errors::{refusal, require};
use crate::export::Rows;
use crate::interrupt::{SetUps, ctrl_c};
use crate::matrix::Copied;
use crate::ranks::{everywhere, require_alike, together};
use crate::report;
use crate::solve::Job;
use crate::system::{Implied, Request, Settings, System};
use crate::turns::{Turn, Turns};
use krylith::{Factors, Matrix, Report, Result, Reuse, Scalar, SolverBuilder};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const REUSES: [(&str, Reuse); 3] = [("keep", Reuse::Keep), ("refresh", Reuse::Refresh), ("rebuild", Reuse::Rebuild)];

#[pyclass(frozen, module = "krylith._native")]
pub struct Solver {
    pub space: Space,
    pub scalar: Dtype,
    implied: Implied,
    turns: Turns,
    pub set_ups: SetUps,
    /// Locked only in a turn.
    pub state: Mutex<Box<dyn AnyState>>,
    last: Mutex<Option<LastReport>>,
    python_operators: Vec<Arc<Py<PyAny>>>,
}

pub enum LastReport {
    Unread(Report),
    /// The package's `Report`.
    Read(Py<PyAny>),
}

/// The next matrices, of which one may be missing.
pub struct Update<'a, 'py> {
    a: Option<&'a Bound<'py, PyAny>>,
    pc_matrix: Option<&'a Bound<'py, PyAny>>,
    reuse: &'a Bound<'py, PyAny>,
}

/// A and the matrix of its preconditioner, where they are held.
type Matrices<'py> = (Option<Rows<'py>>, Option<Rows<'py>>);

/// A [`State`] of any scalar type.
pub trait AnyState: Any + Send + Sync {
    fn size(&self) -> Size;
    fn solve(&self, job: &mut Job) -> Result<Report>;
    fn update(&mut self, space: &Space, set_ups: &SetUps, update: Update) -> PyResult<()>;
    fn set_tolerances(&self, rtol: f64, atol: f64) -> Result<()>;
    fn matrices<'py>(&self, py: Python<'py>) -> PyResult<Matrices<'py>>;
}

/// What the library has built.
pub enum Built<T: Scalar> {
    Solver(krylith::Solver<T>),
    Factors(Factors<T>),
}

impl<T: Scalar> Built<T> {
    pub fn factors(&self) -> &Factors<T> {
        let Built::Factors(factors) = self else { unreachable!("only factors are asked about") };
        factors
    }
}

struct State<T: Scalar> {
    /// Shared with a set-up that outlives its call after Ctrl-C.
    solver: Arc<Mutex<Built<T>>>,
    /// The greatest of its operators so far.
    size: Size,
    a: Option<Copied<T>>,
    pc_matrix: Option<Copied<T>>,
}

impl<T: Scalar> State<T> {
    fn checked_reuse(&self, update: &Update) -> PyResult<usize> {
        let Update { a, pc_matrix, reuse } = update;
        require!(a.is_some() || pc_matrix.is_some(), "update needs A, pc_matrix or both");
        let word = reuse.extract::<&str>().ok();
        let known = REUSES.iter().position(|(name, _)| word == Some(name));
        let known = known.ok_or_else(|| refusal!("reuse must be 'keep', 'refresh' or 'rebuild', not {reuse:?}"))?;
        for (given, own, what) in [(a, &self.a, "A"), (pc_matrix, &self.pc_matrix, "pc_matrix")] {
            require!(
                given.is_none() || own.is_some(),
                "{what} cannot be updated, as the solver was not made with such a matrix"
            );
        }
        Ok(known)
    }
}

/// The library's copy of the next matrix, if one is given.
fn renewed<T: Scalar>(
    own: &mut Option<Copied<T>>,
    given: Option<&Bound<PyAny>>,
    size: &mut Size,
) -> PyResult<Option<Matrix<T>>> {
    let Some((own, given)) = own.as_mut().zip(given) else { return Ok(None) };
    own.renew(given)?;
    *size = own.size.max(*size);
    Ok(Some(own.matrix.clone()))
}

impl<T: Scalar> AnyState for State<T> {
    fn size(&self) -> Size {
        self.size
    }

    fn solve(&self, job: &mut Job) -> Result<Report> {
        match &*lock(&self.solver) {
            Built::Solver(solver) => job.run(solver),
            Built::Factors(factors) => job.run(factors),
        }
    }

    fn update(&mut self, space: &Space, set_ups: &SetUps, update: Update) -> PyResult<()> {
        let py = update.reuse.py();
        let ranks = space.ranks();
        let known = together(py, ranks, || self.checked_reuse(&update))?;
        let code = 4 * known + 2 * usize::from(update.a.is_none()) + usize::from(update.pc_matrix.is_none());
        require_alike(py, ranks, "what to update and reuse (as a code)", code)?;
        let a = renewed(&mut self.a, update.a, &mut self.size)?;
        let pc_matrix = renewed(&mut self.pc_matrix, update.pc_matrix, &mut self.size)?;
        if let Some((a, other)) = a.as_ref().zip(pc_matrix.as_ref()) {
            require!(
                a.shape() == other.shape() && a.layout() == other.layout(),
                "A and pc_matrix differ in their shape, or in the ranks' rows"
            );
        }
        let reuse = REUSES[known].1;
        let shared = self.solver.clone();
        set_ups.run(py, ranks, self.size, move || match &mut *lock(&shared) {
            Built::Solver(solver) => {
                a.iter().try_for_each(|a| solver.update(a, if pc_matrix.is_some() { Reuse::Keep } else { reuse }))?;
                pc_matrix.iter().try_for_each(|matrix| solver.update_pc_matrix(matrix, reuse))
            }
            Built::Factors(factors) => a.iter().try_for_each(|a| factors.update(a)),
        })
    }

    fn set_tolerances(&self, rtol: f64, atol: f64) -> Result<()> {
        match &mut *lock(&self.solver) {
            Built::Solver(solver) => solver.set_tolerances(rtol, atol),
            Built::Factors(factors) => factors.set_tolerances(rtol, atol),
        }
    }

    fn matrices<'py>(&self, py: Python<'py>) -> PyResult<Matrices<'py>> {
        let rows = |own: &Option<Copied<T>>| own.as_ref().map(|own| own.rows(py)).transpose();
        Ok((rows(&self.a)?, rows(&self.pc_matrix)?))
    }
}

pub fn built<T: Scalar>(request: &Request, build: fn(SolverBuilder<T>) -> Result<Built<T>>) -> PyResult<Solver> {
    let (System { space, size, a, pc_matrix, python_operators }, mut builder) = request.system::<T>()?;
    let set_ups = SetUps::default();
    // On several ranks looking would cost a collective an iteration, and the launcher handles Ctrl-C.
    if space.ranks().size() == 1 {
        let is_abandoned = set_ups.abandonment();
        let is_pressed = ctrl_c(size);
        builder = builder.interrupt(move || is_abandoned() || is_pressed());
    }
    let solver = set_ups.run(request.context.py(), space.ranks(), size, move || build(builder))?;
    Ok(Solver {
        space,
        scalar: request.scalar,
        implied: request.implied(),
        turns: Turns::default(),
        set_ups,
        state: Mutex::new(Box::new(State { solver: Arc::new(Mutex::new(solver)), size, a, pc_matrix })),
        last: Mutex::new(None),
        python_operators,
    })
}

/// With `b` it is in the type that holds both A and b, and on the GPU if either is.
#[pyfunction]
#[pyo3(signature = (a, settings, b = None, /))]
pub fn build_solver<'py>(
    a: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyDict>,
    b: Option<&Bound<'py, PyAny>>,
) -> PyResult<Solver> {
    let request = Request::new(a, b, Settings::new(settings)?)?;
    typed!(request.scalar, T => built::<T>(&request, |builder| builder.build().map(Built::Solver)))
}

impl Solver {
    /// Waits for other threads' calls, and for a set-up that Ctrl-C has left.
    pub fn turn(&self, py: Python) -> PyResult<Turn<'_>> {
        let turn = self.turns.take(py)?;
        self.set_ups.settle(py)?;
        Ok(turn)
    }

    /// In a turn, and for the solver's own scalar type.
    pub fn shared<T: Scalar>(&self) -> (Arc<Mutex<Built<T>>>, Size) {
        let state = lock(&self.state);
        let state = (&**state as &dyn Any).downcast_ref::<State<T>>().expect("the type is the solver's");
        (state.solver.clone(), state.size)
    }

    /// Python's objects are made and freed while it is held, which may switch to another thread that wants it.
    pub fn last(&self, py: Python) -> MutexGuard<'_, Option<LastReport>> {
        self.last.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Solver {
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.scalar.object(py).cloned()
    }

    #[getter]
    fn rows(&self) -> usize {
        self.space.rows()
    }

    fn implied_settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.implied.settings(py)
    }

    fn on_any_rank(&self, py: Python, holds: bool) -> PyResult<bool> {
        Ok(!everywhere(py, self.space.ranks(), !holds)?)
    }

    /// Copies of the present ones.
    fn matrices<'py>(&self, py: Python<'py>) -> PyResult<Matrices<'py>> {
        let _turn = self.turn(py)?;
        lock(&self.state).matrices(py)
    }

    #[getter]
    fn report(&self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        let mut last = self.last(py);
        if let Some(LastReport::Unread(report)) = &*last {
            *last = Some(LastReport::Read(report::wrapped(py, report.clone())?.unbind()));
        }
        Ok(if let Some(LastReport::Read(report)) = &*last { Some(report.clone_ref(py)) } else { None })
    }

    #[pyo3(signature = (a, pc_matrix, reuse, /))]
    fn update<'py>(
        &self,
        a: Option<&Bound<'py, PyAny>>,
        pc_matrix: Option<&Bound<'py, PyAny>>,
        reuse: &Bound<'py, PyAny>,
    ) -> PyResult<()> {
        let _turn = self.turn(reuse.py())?;
        lock(&self.state).update(&self.space, &self.set_ups, Update { a, pc_matrix, reuse })
    }

    fn set_tolerances(&self, py: Python, rtol: f64, atol: f64) -> PyResult<()> {
        let _turn = self.turn(py)?;
        let state = &**lock(&self.state);
        call(py, state.size(), || state.set_tolerances(rtol, atol))
    }

    /// An operator may refer to the solver, as one that is a method of the solver's owner does.
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.python_operators.iter().try_for_each(|operator| visit.call(&**operator))
    }
}
