//! The library's copy of a caller's matrix, through a sequence of them.

use crate::calls::Size;
use crate::compressed::{Compressed, Pattern};
use crate::dtype::Dtype;
use crate::export::{Rows, rows_of};
use crate::operand::Operand;
use crate::ranks::{everywhere, together};
use krylith::{Context, Matrix, Scalar};
use pyo3::prelude::*;

pub struct Copied<T> {
    pub matrix: Matrix<T>,
    pub size: Size,
    what: &'static str,
    /// Only those who give new values pay for it.
    pattern: Option<Pattern>,
}

impl<T: Scalar> Copied<T> {
    /// Collective.
    pub fn new(context: &Context, given: &Operand) -> PyResult<Self> {
        let read = || Compressed::new(context, given, Dtype::of::<T>());
        let arrays = together(given.object.py(), context.communicator(), read)?;
        Ok(Copied { matrix: arrays.matrix(context)?, size: arrays.size(context), what: given.what, pattern: None })
    }

    /// A copy of this rank's rows.
    pub fn rows<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        rows_of(py, &self.matrix)
    }

    /// Takes the next matrix, and keeps what depends on its pattern if that is the same. Collective.
    pub fn renew(&mut self, given: &Bound<PyAny>) -> PyResult<()> {
        let py = given.py();
        let context = &self.matrix.context().clone();
        let ranks = context.communicator();
        let (arrays, is_same) = together(py, ranks, || {
            let arrays = Compressed::new(context, &Operand::new(given, self.what)?, Dtype::of::<T>())?;
            let is_same = self.pattern.as_ref().map_or(Ok(false), |pattern| arrays.has(pattern))?;
            Ok((arrays, is_same))
        })?;
        if everywhere(py, ranks, is_same)? {
            return arrays.refill(&mut self.matrix);
        }
        self.pattern = None;
        self.matrix = arrays.matrix(context)?;
        self.size = arrays.size(context);
        self.pattern = Some(together(py, ranks, || arrays.pattern())?);
        Ok(())
    }
}
