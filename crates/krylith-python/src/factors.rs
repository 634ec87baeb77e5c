//! What the direct solver's factors tell, beyond the solves of their solver.

use crate::calls::{call, lock};
use crate::dtype::{Dtype, typed};
use crate::errors::{refusal, require};
use crate::export::{Array, Rows, array, rows_of};
use crate::images::images;
use crate::python_operator::op_named;
use crate::ranks::together;
use crate::solver::{Built, Solver, built};
use crate::system::{Request, Settings};
use krylith::{Inertia, Result, Scalar, Singularity, Vector};
use pyo3::prelude::*;
use pyo3::types::PyDict;

#[pyclass(frozen, module = "krylith._native")]
pub struct Factors {
    #[pyo3(get)]
    solver: Py<Solver>,
}

/// With `b` they are in the type that holds both A and b.
#[pyfunction]
#[pyo3(signature = (a, settings, b = None, /))]
pub fn build_factors<'py>(
    a: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyDict>,
    b: Option<&Bound<'py, PyAny>>,
) -> PyResult<Factors> {
    let settings = Settings::new(settings)?;
    require!(settings.m.is_none() && settings.pc_matrix.is_none(), "factors are made from A alone");
    let request = Request::new(a, b, settings)?;
    together(a.py(), request.context.get().0.communicator(), || request.a.entries().map(drop))?;
    let solver = typed!(request.scalar, T => built::<T>(&request, |inputs| inputs.build_factors().map(Built::Factors)));
    Ok(Factors { solver: Py::new(a.py(), solver?)? })
}

impl Factors {
    fn scalar(&self) -> Dtype {
        self.solver.get().scalar
    }

    /// Any query may have to factor again, and so runs as a set-up does.
    fn ask<T: Scalar, R: Send + 'static>(
        &self,
        py: Python,
        query: impl FnOnce(&krylith::Factors<T>) -> Result<R> + Send + 'static,
    ) -> PyResult<R> {
        let solver = self.solver.get();
        let _turn = solver.turn(py)?;
        let (shared, size) = solver.shared::<T>();
        solver.set_ups.run(py, solver.space.ranks(), size, move || query(lock(&shared).factors()))
    }

    /// Makes arrays, for which one rank alone may lack the memory.
    fn delivered<R>(&self, py: Python, make: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
        together(py, self.solver.get().space.ranks(), make)
    }

    fn substituted<'py, T: Scalar>(&self, name: &str, b: &Array<'py>, trans: &Array<'py>) -> PyResult<Array<'py>> {
        let solver = self.solver.get();
        let space = &solver.space;
        let _turn = solver.turn(b.py())?;
        let op = together(b.py(), space.ranks(), || op_named(trans))?;
        let (shared, size) = solver.shared::<T>();
        let substitute = match name {
            "A" => krylith::Factors::substitute,
            "L" => krylith::Factors::solve_lower,
            "U" => krylith::Factors::solve_upper,
            _ => return Err(refusal!("there is no substitution with {name}")),
        };
        images(b, "b", space, solver.scalar, size, |count, b, x| {
            let built = lock(&shared);
            x.store_images(space, b, count, |b, x| substitute(built.factors(), op, b, x))
        })
    }
}

#[pymethods]
impl Factors {
    /// The sign comes as an array of one item, which has the scalar type.
    fn slogdet<'py>(&self, py: Python<'py>) -> PyResult<(Array<'py>, f64)> {
        typed!(self.scalar(), T => {
            let (sign, logarithm) = self.ask(py, krylith::Factors::<T>::slogdet)?;
            Ok((array(py, self.scalar(), 1, std::iter::once(sign))?, logarithm))
        })
    }

    fn inertia(&self, py: Python) -> PyResult<(usize, usize, usize)> {
        let Inertia { positive, negative, zero } =
            typed!(self.scalar(), T => self.ask(py, krylith::Factors::<T>::inertia))?;
        Ok((positive, negative, zero))
    }

    fn condition(&self, py: Python) -> PyResult<f64> {
        typed!(self.scalar(), T => self.ask(py, krylith::Factors::<T>::condition))
    }

    fn singularity(&self, py: Python) -> PyResult<Option<&'static str>> {
        let solver = self.solver.get();
        let _turn = solver.turn(py)?;
        let found = typed!(self.scalar(), T => {
            let (shared, size) = solver.shared::<T>();
            call(py, size, || lock(&shared).factors().singularity())
        })?;
        Ok(found.map(|kind| if kind == Singularity::Exact { "exact" } else { "rounding" }))
    }

    fn inverse_diagonal<'py>(&self, py: Python<'py>) -> PyResult<Array<'py>> {
        typed!(self.scalar(), T => {
            let items = self.ask::<T, _>(py, |factors| factors.inverse_diagonal().and_then(Vector::into_vec))?;
            self.delivered(py, || array(py, self.scalar(), items.len(), items.into_iter()))
        })
    }

    fn factor<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Rows<'py>> {
        typed!(self.scalar(), T => {
            let query = match name {
                "L" => krylith::Factors::<T>::lower,
                "D" => krylith::Factors::diagonal,
                "U" => krylith::Factors::upper,
                _ => return Err(refusal!("there is no factor {name}")),
            };
            let matrix = self.ask(py, query)?;
            self.delivered(py, || rows_of(py, &matrix))
        })
    }

    fn order<'py>(&self, py: Python<'py>, of_rows: bool) -> PyResult<Array<'py>> {
        let lines = typed!(self.scalar(), T => {
            self.ask(py, if of_rows { krylith::Factors::<T>::row_order } else { krylith::Factors::column_order })?
        });
        self.delivered(py, || array(py, Dtype::INT64, lines.len(), lines.into_iter().map(|line| line as i64)))
    }

    fn scales<'py>(&self, py: Python<'py>, of_rows: bool) -> PyResult<Array<'py>> {
        let scales = typed!(self.scalar(), T => {
            self.ask(py, if of_rows { krylith::Factors::<T>::row_scales } else { krylith::Factors::column_scales })?
        });
        self.delivered(py, || array(py, Dtype::FLOAT64, scales.len(), scales.into_iter()))
    }

    fn substitute<'py>(&self, name: &str, b: &Array<'py>, trans: &Array<'py>) -> PyResult<Array<'py>> {
        typed!(self.scalar(), T => self.substituted::<T>(name, b, trans))
    }
}
