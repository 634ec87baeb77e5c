//! What a caller can give as a matrix or as a preconditioner.

use crate::dense::{Dense, is_ndarray};
use crate::dtype::Dtype;
use crate::errors::refusal;
use crate::package::python;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// A sparse matrix or a `LinearOperator`, of SciPy or of CuPy.
pub struct Operand<'py> {
    pub object: Bound<'py, PyAny>,
    pub rows: usize,
    pub columns: usize,
    /// Its name in messages.
    pub what: &'static str,
    entries: Option<Entries<'py>>,
}

/// The values of a matrix in compressed rows or columns.
pub struct Entries<'py> {
    pub values: Dense<'py>,
    pub by_columns: bool,
}

/// For SciPy's own CSR and CSC types, whether it is CSC.
pub fn scipys_format(given: &Bound<PyAny>) -> PyResult<Option<bool>> {
    let known = python!(given.py(), "krylith._operators", "BY_COLUMNS").cast_into::<PyDict>()?;
    known.get_item(given.get_type())?.map(|by_columns| by_columns.extract()).transpose()
}

/// The CUDA device that a matrix, an operator or an array is on.
pub fn gpu_holding(given: &Bound<PyAny>) -> PyResult<Option<usize>> {
    if is_ndarray(given)? || scipys_format(given)?.is_some() {
        return Ok(None);
    }
    python!(given.py(), "krylith._operators", "gpu_holding").call1((given,))?.extract()
}

/// The same for a system.
pub fn gpu_for(a: &Bound<PyAny>, b: Option<&Bound<PyAny>>) -> PyResult<Option<usize>> {
    if b.map_or(Ok(true), is_ndarray)? {
        return gpu_holding(a);
    }
    python!(a.py(), "krylith._operators", "gpu_for").call1((a, b))?.extract()
}

impl<'py> Operand<'py> {
    pub fn new(given: &Bound<'py, PyAny>, what: &'static str) -> PyResult<Self> {
        let py = given.py();
        if let Some(by_columns) = scipys_format(given)?
            && let Ok(operand) = Self::read(given.clone(), Some(by_columns), what)
        {
            return Ok(operand);
        }
        let object = python!(py, "krylith._operators", "as_operand").call1((given, what))?;
        let format = scipys_format(&object)?;
        Self::read(object, format, what)
    }

    fn read(object: Bound<'py, PyAny>, format: Option<bool>, what: &'static str) -> PyResult<Self> {
        let py = object.py();
        let (rows, columns) = object.getattr(intern!(py, "shape"))?.extract()?;
        let mut entries = None;
        if format.is_some() || !object.hasattr(intern!(py, "matvec"))? {
            let values = Dense::new(&object.getattr(intern!(py, "data"))?)?;
            entries = Some(Entries { values, by_columns: format == Some(true) });
        }
        Ok(Operand { object, rows, columns, what, entries })
    }

    pub fn has_entries(&self) -> bool {
        self.entries.is_some()
    }

    pub fn entries(&self) -> PyResult<&Entries<'py>> {
        let refuse = || refusal!("{} must be a matrix with entries, not a LinearOperator", self.what);
        self.entries.as_ref().ok_or_else(refuse)
    }

    pub fn shape(&self) -> String {
        format!("({}, {})", self.rows, self.columns)
    }

    pub fn is_complex(&self) -> PyResult<bool> {
        Ok(match &self.entries {
            Some(entries) => entries.values.dtype.is_complex(),
            None => Dtype::named(&self.object.getattr("dtype")?)?.0.is_complex(),
        })
    }

    /// Its type, if a solve can hold that.
    pub fn number_type(&self) -> PyResult<Dtype> {
        match &self.entries {
            Some(entries) => entries.values.number_type(),
            None => Dtype::number(&self.object.getattr("dtype")?),
        }
    }
}
