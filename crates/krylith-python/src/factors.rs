//! What the direct solver's factors tell, beyond the solves of their solver.

use crate::calls::lock;
use crate::dense::{Dense, Order};
use crate::dtype::{Dtype, typed};
use crate::errors::{OrRaise, refusal, require};
use crate::images::images;
use crate::python_operator::op_named;
use crate::ranks::together;
use crate::solver::{Built, Solver, built};
use crate::system::{Request, Settings};
use bytemuck::Pod;
use krylith::{Inertia, Matrix, Result, Scalar, Vector};
use pyo3::prelude::*;
use pyo3::types::PyDict;

type Array<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "krylith._native")]
pub struct Factors {
    #[pyo3(get)]
    solver: Py<Solver>,
}

#[pyfunction]
pub fn build_factors<'py>(a: &Bound<'py, PyAny>, settings: &Bound<'py, PyDict>) -> PyResult<Factors> {
    let settings = Settings::new(settings)?;
    require!(settings.m.is_none() && settings.pc_matrix.is_none(), "factors are made from A alone");
    let request = Request::new(a, None, settings)?;
    together(a.py(), request.context.get().0.communicator(), || request.a.entries().map(drop))?;
    let solver = typed!(request.scalar, T => built::<T>(&request, |inputs| inputs.build_factors().map(Built::Factors)));
    Ok(Factors { solver: Py::new(a.py(), solver?)? })
}

/// A new array of `len` items.
fn array<V: Pod>(py: Python<'_>, dtype: Dtype, len: usize, items: impl Iterator<Item = V>) -> PyResult<Array<'_>> {
    let array = Dense::zeros(py, &[len], dtype, Order::Fortran, None)?;
    for (place, item) in array.lend()?.host_mut().or_raise(py)?.iter_mut().zip(items) {
        *place = item;
    }
    Ok(array.object)
}

/// The values, the columns and the starts of this rank's rows, and the number of columns.
type Rows<'py> = (Array<'py>, Array<'py>, Array<'py>, usize);

fn rows_of<'py, T: Scalar>(py: Python<'py>, matrix: &Matrix<T>) -> PyResult<Rows<'py>> {
    let owned = matrix.layout().owned();
    let lengths = owned.clone().map(|row| matrix.row(row).map(|entries| entries.len()));
    let count = lengths.clone().sum::<Result<usize>>().or_raise(py)?;
    // No row has failed while they were counted.
    let ends = lengths.flatten().scan(0, |end, length| {
        *end += length as i64;
        Some(*end)
    });
    let entries = || owned.clone().flat_map(|row| matrix.row(row)).flatten();
    let values = array(py, Dtype::of::<T>(), count, entries().map(|(_, value)| value))?;
    let columns = array(py, Dtype::INT64, count, entries().map(|(column, _)| column as i64))?;
    let starts = array(py, Dtype::INT64, owned.len() + 1, std::iter::once(0).chain(ends))?;
    Ok((values, columns, starts, matrix.shape().1))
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

    fn substituted<'py, T: Scalar>(&self, is_lower: bool, b: &Array<'py>, trans: &Array<'py>) -> PyResult<Array<'py>> {
        let solver = self.solver.get();
        let space = &solver.space;
        let _turn = solver.turn(b.py())?;
        let op = together(b.py(), space.ranks(), || op_named(trans))?;
        let (shared, size) = solver.shared::<T>();
        let substitute = if is_lower { krylith::Factors::solve_lower } else { krylith::Factors::solve_upper };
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

    fn solve_triangle<'py>(&self, is_lower: bool, b: &Array<'py>, trans: &Array<'py>) -> PyResult<Array<'py>> {
        typed!(self.scalar(), T => self.substituted::<T>(is_lower, b, trans))
    }
}
