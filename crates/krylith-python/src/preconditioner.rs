//! Preconditioners on their own.

use crate::calls::{Size, call, lock};
use crate::context::{Context, Place, Space};
use crate::dense::Dense;
use crate::dtype::{Dtype, typed};
use crate::errors::require;
use crate::export::Rows;
use crate::images::images;
use crate::interrupt::SetUps;
use crate::lent::Lent;
use crate::matrix::Copied;
use crate::python_operator::op_named;
use crate::ranks::everywhere;
use crate::system::{Implied, Request, Settings, System};
use crate::turns::Turns;
use krylith::{Op, Operator, Result, Scalar, Vector};
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyDict};
use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

/// A preconditioner that solvers share, and that can take new values between their calls.
#[derive(Clone)]
pub struct Shared<T: Scalar>(Arc<RwLock<krylith::Preconditioner<T>>>);

impl<T: Scalar> Shared<T> {
    fn read(&self) -> RwLockReadGuard<'_, krylith::Preconditioner<T>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Scalar> Operator<T> for Shared<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.read().apply_op(op, x, y)
    }

    fn takes_columns(&self) -> bool {
        self.read().takes_columns()
    }

    fn varies(&self) -> bool {
        self.read().varies()
    }
}

/// A [`State`] of any scalar type.
trait AnyState: Any + Send + Sync {
    fn apply(&self, space: &Space, op: Op, count: usize, x: &Lent, y: &mut Lent) -> Result<()>;
    fn refresh(&self, a: &Bound<PyAny>) -> PyResult<()>;
    fn notes(&self) -> Vec<String>;
    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>>;
}

struct State<T: Scalar> {
    shared: Shared<T>,
    /// Locked only in a turn.
    a: Mutex<Copied<T>>,
}

impl<T: Scalar> AnyState for State<T> {
    fn apply(&self, space: &Space, op: Op, count: usize, x: &Lent, y: &mut Lent) -> Result<()> {
        let built = self.shared.read();
        let apply = |x: &Vector<T>, y: &mut Vector<T>| built.apply_op(op, x, y);
        if count > 1 && built.takes_columns() {
            return y.store_images(space, x, count, apply);
        }
        (0..count).try_for_each(|column| x.read(space, column, |x| y.write(space, column, |y| apply(x, y))))
    }

    fn refresh(&self, given: &Bound<PyAny>) -> PyResult<()> {
        let a = &mut *lock(&self.a);
        a.renew(given)?;
        call(given.py(), a.size, || self.shared.0.write().unwrap_or_else(PoisonError::into_inner).refresh(&a.matrix))
    }

    fn notes(&self) -> Vec<String> {
        self.shared.read().notes()
    }

    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        lock(&self.a).rows(py)
    }
}

#[pyclass(frozen, module = "krylith._native")]
pub struct Preconditioner {
    pub size: Size,
    context: Py<Context>,
    comm: Option<Py<PyAny>>,
    space: Space,
    scalar: Dtype,
    implied: Implied,
    /// For refreshing it. Any number of threads may apply it.
    turns: Turns,
    state: Box<dyn AnyState>,
}

fn built<T: Scalar>(request: &Request) -> PyResult<Preconditioner> {
    let (System { space, size, a, .. }, mut builder) = request.system::<T>()?;
    let set_ups = SetUps::default();
    if space.ranks().size() == 1 {
        builder = builder.interrupt(set_ups.abandonment());
    }
    let built = set_ups.run(request.context.py(), space.ranks(), size, || builder.build_preconditioner())?;
    let a = Mutex::new(a.expect("A has entries"));
    Ok(Preconditioner {
        size,
        context: request.context.clone().unbind(),
        comm: request.settings.place.comm.clone().map(Bound::unbind),
        space,
        scalar: request.scalar,
        implied: request.implied(),
        turns: Turns::default(),
        state: Box::new(State { shared: Shared(Arc::new(RwLock::new(built))), a }),
    })
}

#[pyfunction]
pub fn build_preconditioner<'py>(a: &Bound<'py, PyAny>, settings: &Bound<'py, PyDict>) -> PyResult<Preconditioner> {
    let settings = Settings::new(settings)?;
    require!(settings.m.is_none() && settings.pc_matrix.is_none(), "a Preconditioner is built from A alone");
    let request = Request::new(a, None, settings)?;
    require!(request.a.has_entries(), "a Preconditioner needs a matrix with entries, not a LinearOperator");
    typed!(request.scalar, T => built::<T>(&request))
}

impl Preconditioner {
    /// Its own, for a solver on the same ranks that has no other wishes.
    pub fn context_for<'py>(&self, py: Python<'py>, place: &Place) -> Option<Bound<'py, Context>> {
        let Place { device: None, threads: None, gpu: None, comm } = place else { return None };
        let has_same_ranks = comm.as_ref().map(Bound::as_ptr) == self.comm.as_ref().map(Py::as_ptr);
        has_same_ranks.then(|| self.context.bind(py).clone())
    }

    /// For a solver in the same context and type.
    pub fn shared<T: Scalar>(&self, context: &Bound<Context>) -> Option<Shared<T>> {
        let state = (&*self.state as &dyn Any).downcast_ref::<State<T>>();
        state.filter(|_| self.context.is(context)).map(|state| state.shared.clone())
    }
}

#[pymethods]
impl Preconditioner {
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

    /// A copy of the present one.
    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        let _turn = self.turns.take(py)?;
        self.state.matrix(py)
    }

    #[getter]
    fn notes(&self, py: Python) -> PyResult<Vec<String>> {
        call(py, self.size, || Ok(self.state.notes()))
    }

    fn refresh(&self, a: &Bound<PyAny>) -> PyResult<()> {
        let _turn = self.turns.take(a.py())?;
        self.state.refresh(a)
    }

    #[pyo3(signature = (trans, given, /))]
    fn apply<'py>(&self, trans: &Bound<'py, PyAny>, given: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = given.py();
        let Preconditioner { ref space, scalar, size, .. } = *self;
        let ranks = space.ranks();
        let op = op_named(trans)?;
        let x = Dense::new(given)?;
        if !scalar.is_complex() && !everywhere(py, ranks, !x.dtype.is_complex())? {
            let real = self.apply(trans, &x.object.getattr("real")?)?;
            let imaginary = self.apply(trans, &x.object.getattr("imag")?)?;
            return real.add(imaginary.mul(PyComplex::from_doubles(py, 0.0, 1.0))?);
        }
        let apply = |count, x: &Lent, y: &mut Lent| self.state.apply(space, op, count, x, y);
        images(&x.object, "the vector", space, scalar, size, apply)
    }
}
