//! The device, threads and ranks.

use crate::calls::{Size, call};
use crate::package::python;
use krylith::{Communicator, Layout, Matrix, Scalar};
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
        call(py, Size::UNBOUNDED, || {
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

    /// Those that the process's limit lets work.
    #[getter]
    fn threads(&self) -> usize {
        self.0.allowed_threads()
    }

    /// The queue of its device, in which the tests make arrays.
    #[getter]
    fn stream(&self) -> Option<u64> {
        self.0.stream()
    }
}

/// A caller's choice of where to run.
#[derive(Default)]
pub struct Place<'py> {
    pub device: Option<Bound<'py, PyAny>>,
    pub threads: Option<Bound<'py, PyAny>>,
    pub comm: Option<Bound<'py, PyAny>>,
    /// The CUDA device that the arrays are on, which is the default.
    pub gpu: Option<usize>,
}

impl<'py> Place<'py> {
    /// From those that the package keeps.
    pub fn context(&self, py: Python<'py>) -> PyResult<Bound<'py, Context>> {
        let choices = (&self.device, self.gpu, &self.threads, &self.comm);
        Ok(python!(py, "krylith._place", "context_for").call1(choices)?.cast_into()?)
    }
}

/// Where an object's vectors live.
#[derive(Clone)]
pub struct Space {
    pub context: krylith::Context,
    pub layout: Layout,
}

impl Space {
    pub fn of<T: Scalar>(matrix: &Matrix<T>) -> Self {
        Space { context: matrix.context().clone(), layout: matrix.layout().clone() }
    }

    pub fn ranks(&self) -> &Communicator {
        self.context.communicator()
    }

    pub fn rows(&self) -> usize {
        self.layout.local_len()
    }
}
