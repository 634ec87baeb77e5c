//! The three arrays of a CSR or CSC matrix.

use crate::calls::{Size, call};
use crate::dense::{Dense, Order};
use crate::dtype::Dtype;
use crate::errors::{OrRaise, invalid, require};
use crate::lent::Lent;
use crate::operand::{Entries, Operand};
use crate::package::python;
use bytemuck::Pod;
use krylith::memory::collected;
use krylith::{Context, Index, Matrix, Result, Scalar};
use pyo3::intern;
use pyo3::prelude::*;
use std::iter::repeat_n;

/// The caller's arrays, checked as far as the library does not, and in the types that it takes.
pub struct Compressed<'py> {
    form: Form,
    starts: Dense<'py>,
    indices: Dense<'py>,
    values: Dense<'py>,
}

#[derive(Clone, Copy, PartialEq)]
struct Form {
    rows: usize,
    columns: usize,
    by_columns: bool,
    /// The entries in use. The arrays may be longer.
    stored: usize,
    index: Dtype,
    gpu: Option<usize>,
    what: &'static str,
}

/// A copy of where a matrix has its entries.
pub struct Pattern {
    form: Form,
    starts: Py<PyAny>,
    indices: Py<PyAny>,
}

/// The first and the last offset.
fn ends(starts: &Dense) -> PyResult<[i64; 2]> {
    fn on_host<I: Pod + Into<i64>>(starts: &Lent) -> Result<[i64; 2]> {
        starts.host::<I>().map(|starts| [starts[0].into(), starts[starts.len() - 1].into()])
    }
    let on_gpu = |at: isize| starts.object.get_item(at)?.call_method0("item")?.extract::<i64>();
    match (starts.gpu, starts.dtype) {
        (Some(_), _) => starts.on_its_device(|| Ok([on_gpu(0)?, on_gpu(-1)?])),
        (None, Dtype::INT32) => on_host::<i32>(&starts.lend()?).or_raise(starts.py()),
        (None, _) => on_host::<i64>(&starts.lend()?).or_raise(starts.py()),
    }
}

impl<'py> Compressed<'py> {
    pub fn new(context: &Context, matrix: &Operand<'py>, scalar: Dtype) -> PyResult<Self> {
        let Operand { ref object, rows, columns, what, .. } = *matrix;
        let Entries { ref values, by_columns } = *matrix.entries()?;
        values.require_reach(context, what)?;
        let starts = Dense::new(&object.getattr(intern!(object.py(), "indptr"))?)?;
        let indices = Dense::new(&object.getattr(intern!(object.py(), "indices"))?)?;
        let index = if [starts.dtype, indices.dtype] == [Dtype::INT32; 2] { Dtype::INT32 } else { Dtype::INT64 };
        let starts = starts.converted(index, what)?;
        let lines = if by_columns { columns } else { rows };
        let [first, last] = if starts.shape == [lines + 1] { ends(&starts)? } else { [-1; 2] };
        require!(first == 0 && last >= 0, "{what} has a damaged indptr");
        Ok(Compressed {
            form: Form { rows, columns, by_columns, stored: last as usize, index, gpu: values.gpu, what },
            starts,
            indices: indices.converted(index, what)?,
            values: values.clone().converted(scalar, what)?,
        })
    }

    pub fn size(&self, context: &Context) -> Size {
        Size::new(context, self.form.rows + self.form.stored)
    }

    fn lend(&self) -> PyResult<Arrays<'_>> {
        Ok(Arrays {
            form: self.form,
            starts: self.starts.lend()?,
            indices: self.indices.lend()?.head(self.form.stored),
            values: self.values.lend()?.head(self.form.stored),
        })
    }

    /// Collective.
    pub fn matrix<T: Scalar>(&self, context: &Context) -> PyResult<Matrix<T>> {
        let arrays = self.lend()?;
        let build = if self.form.index == Dtype::INT32 { Arrays::matrix::<T, i32> } else { Arrays::matrix::<T, i64> };
        call(self.values.py(), self.size(context), || build(&arrays, context))
    }

    /// Gives its values to a matrix that was made from the same pattern. Collective.
    pub fn refill<T: Scalar>(&self, matrix: &mut Matrix<T>) -> PyResult<()> {
        let arrays = self.lend()?;
        let refill = if self.form.index == Dtype::INT32 { Arrays::refill::<T, i32> } else { Arrays::refill::<T, i64> };
        call(self.values.py(), self.size(matrix.context()), || refill(&arrays, matrix))
    }

    pub fn pattern(&self) -> PyResult<Pattern> {
        let copy = |array: &Dense| array.copied(self.form.index, Order::Fortran).map(|copy| copy.object.unbind());
        Ok(Pattern { form: self.form, starts: copy(&self.starts)?, indices: copy(&self.indices)? })
    }

    pub fn has(&self, pattern: &Pattern) -> PyResult<bool> {
        let py = self.values.py();
        let is_same = |own: &Dense, kept: &Py<PyAny>| {
            if own.gpu.is_some() {
                let cupy = python!(py, "krylith._arrays", "cupy").call0()?;
                return own.on_its_device(|| cupy.call_method1("array_equal", (&own.object, kept))?.is_truthy());
            }
            let kept = Dense::new(kept.bind(py))?;
            Ok(own.lend()?.bytes().or_raise(py)? == kept.lend()?.bytes().or_raise(py)?)
        };
        Ok(self.form == pattern.form
            && is_same(&self.starts, &pattern.starts)?
            && is_same(&self.indices, &pattern.indices)?)
    }
}

/// The same without the GIL.
struct Arrays<'a> {
    form: Form,
    starts: Lent<'a>,
    indices: Lent<'a>,
    values: Lent<'a>,
}

/// The entries of a CSC matrix, row by row.
struct Rows<T> {
    starts: Vec<usize>,
    columns: Vec<usize>,
    values: Vec<T>,
}

impl Arrays<'_> {
    fn matrix<T: Scalar, I: Index + Pod>(&self, context: &Context) -> Result<Matrix<T>> {
        let Arrays { form, starts, indices, values } = self;
        if form.gpu.is_some() {
            let starts = starts.device::<I>()?;
            return Matrix::from_device_csr(context, form.columns, &starts, &indices.device::<I>()?, &values.device()?);
        }
        match context.communicator().agree(self.sorted_into_rows::<T, I>())? {
            Some(rows) => Matrix::from_csr(context, form.columns, &rows.starts, &rows.columns, &rows.values),
            None => Matrix::from_csr(context, form.columns, starts.host::<I>()?, indices.host::<I>()?, values.host()?),
        }
    }

    fn refill<T: Scalar, I: Index + Pod>(&self, matrix: &mut Matrix<T>) -> Result<()> {
        if self.form.gpu.is_some() {
            return matrix.set_device_values(&self.values.device()?);
        }
        match matrix.context().communicator().agree(self.sorted_into_rows::<T, I>())? {
            Some(rows) => matrix.set_values(&rows.values),
            None => matrix.set_values(self.values.host()?),
        }
    }

    /// `None` if they are in rows already.
    fn sorted_into_rows<T: Scalar, I: Index + Pod>(&self) -> Result<Option<Rows<T>>> {
        let Form { rows, stored, by_columns, what, .. } = self.form;
        if !by_columns {
            return Ok(None);
        }
        let offsets = self.starts.host::<I>()?;
        let indices = self.indices.host::<I>()?;
        let given = self.values.host::<T>()?;
        if indices.len().min(given.len()) < stored || !offsets.is_sorted_by_key(|offset| offset.position()) {
            return Err(invalid(format!("{what} has a damaged indptr")));
        }
        if let Some(index) = indices.iter().find(|index| index.position() >= rows) {
            return Err(invalid(format!("{what} has the row index {index}, which is outside 0..{rows}")));
        }
        // Each row's start is kept one place later, where filling the row turns it into its end.
        let mut starts = collected(repeat_n(0, rows + 2))?;
        indices.iter().for_each(|row| starts[row.position() + 2] += 1);
        (2..rows + 2).for_each(|row| starts[row] += starts[row - 1]);
        let mut columns = collected(repeat_n(0, stored))?;
        let mut values = collected(repeat_n(T::ZERO, stored))?;
        for (column, span) in offsets.windows(2).enumerate() {
            for at in span[0].position()..span[1].position() {
                let next = &mut starts[indices[at].position() + 1];
                columns[*next] = column;
                values[*next] = given[at];
                *next += 1;
            }
        }
        starts.pop();
        Ok(Some(Rows { starts, columns, values }))
    }
}
