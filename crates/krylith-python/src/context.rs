//! The device, threads and ranks.

use crate::calls::detached;
use krylith::{Communicator, Error, ErrorKind, Reduce};
use pyo3::prelude::*;

#[pyclass(frozen, module = "krylith._native")]
pub struct Context(pub krylith::Context);

#[pymethods]
impl Context {
    /// `comm` is the Fortran handle of an mpi4py communicator.
    #[new]
    fn new(
        py: Python,
        device: &str,
        index: Option<usize>,
        threads: Option<usize>,
        comm: Option<i32>,
    ) -> PyResult<Self> {
        detached(py, || {
            let communicator = match comm {
                // SAFETY: the package has just taken the handle from a live communicator.
                Some(handle) => unsafe { Communicator::from_fortran_handle(handle)? },
                None => Communicator::single(),
            };
            let device = communicator.agree(device.parse())?;
            let mut builder = krylith::Context::builder().device(device).communicator(communicator);
            builder = index.into_iter().fold(builder, |builder, index| builder.device_index(index));
            threads.into_iter().fold(builder, |builder, threads| builder.threads(threads)).build().map(Context)
        })
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.communicator().rank()
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.communicator().size()
    }

    #[getter]
    fn device(&self) -> (String, Option<usize>) {
        (self.0.device().to_string(), self.0.device_index())
    }

    /// Raises on every rank if any has a complaint, of a lack of memory or else of its input.
    fn agree(&self, py: Python, complaint: Option<String>, lacks_memory: bool) -> PyResult<()> {
        let kind = if lacks_memory { ErrorKind::OutOfMemory } else { ErrorKind::InvalidInput };
        let ranks = self.0.communicator();
        detached(py, || ranks.agree(complaint.map_or(Ok(()), |complaint| Err(Error::new(kind, complaint)))))
    }

    /// The greatest of each value over the ranks.
    fn maximum(&self, py: Python, mut values: Vec<i64>) -> PyResult<Vec<i64>> {
        let ranks = self.0.communicator();
        detached(py, || ranks.all_reduce_slice(Reduce::Maximum, &mut values))?;
        Ok(values)
    }
}
