//! Copies of the library's data, as NumPy's arrays.

use crate::dense::{Dense, Order};
use crate::dtype::Dtype;
use crate::errors::OrRaise;
use bytemuck::Pod;
use krylith::{Matrix, Result, Scalar};
use pyo3::prelude::*;

pub type Array<'py> = Bound<'py, PyAny>;

/// A new array of `len` items.
pub fn array<V: Pod>(py: Python<'_>, dtype: Dtype, len: usize, items: impl Iterator<Item = V>) -> PyResult<Array<'_>> {
    let array = Dense::zeros(py, &[len], dtype, Order::Fortran, None)?;
    for (place, item) in array.lend()?.host_mut().or_raise(py)?.iter_mut().zip(items) {
        *place = item;
    }
    Ok(array.object)
}

/// The values, the columns and the starts of this rank's rows, and the number of columns.
pub type Rows<'py> = (Array<'py>, Array<'py>, Array<'py>, usize);

pub fn rows_of<'py, T: Scalar>(py: Python<'py>, matrix: &Matrix<T>) -> PyResult<Rows<'py>> {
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
