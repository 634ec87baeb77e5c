//! Arrays of NumPy and CuPy: their checks and conversions.

use crate::context::Space;
use crate::dtype::Dtype;
use crate::errors::{OrRaise, require};
use crate::lent::Lent;
use crate::package::{python, tuple};
use krylith::Context;
use krylith::memory::collected;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use std::ffi::{c_int, c_void};

/// The start of NumPy's `PyArrayInterface`, which tells all of an array in one call.
#[repr(C)]
struct Interface {
    two: c_int,
    dimensions: c_int,
    kind: u8,
    item_size: c_int,
    flags: c_int,
    shape: *const usize,
    strides: *const isize,
    data: *mut c_void,
}

// Its flags.
const ALIGNED: c_int = 0x100;
const NOT_SWAPPED: c_int = 0x200;
const WRITEABLE: c_int = 0x400;

/// Which index runs fastest, with the flag for an array that is contiguous so.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    C = 1,
    Fortran = 2,
}

/// An array, and what was read from it.
#[derive(Clone)]
pub struct Dense<'py> {
    pub object: Bound<'py, PyAny>,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// The CUDA device that it is on.
    pub gpu: Option<usize>,
    pub address: usize,
    flags: c_int,
}

/// What the package's `described` says of a CuPy array.
#[derive(FromPyObject)]
struct OnDevice<'py> {
    gpu: usize,
    address: usize,
    shape: Vec<usize>,
    dtype: Bound<'py, PyAny>,
    c_contiguous: bool,
    f_contiguous: bool,
}

/// What an array held, to be put back.
pub enum Backup<'py> {
    Host(Vec<u8>),
    Device(Dense<'py>),
}

pub fn is_ndarray(given: &Bound<PyAny>) -> PyResult<bool> {
    Ok(given.is_exact_instance(&python!(given.py(), "numpy", "ndarray")))
}

/// Runs calls of CuPy with this device, if there is one, as its current device.
pub fn working_on<R>(py: Python, gpu: Option<usize>, work: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
    let Some(gpu) = gpu else { return work() };
    let device = python!(py, "krylith._arrays", "working_on").call1((gpu,))?;
    device.call_method0("__enter__")?;
    let outcome = work();
    device.call_method1("__exit__", (py.None(), py.None(), py.None()))?;
    outcome
}

impl<'py> Dense<'py> {
    /// From anything like an array, on the same memory if that can be.
    pub fn new(given: &Bound<'py, PyAny>) -> PyResult<Self> {
        if is_ndarray(given)? {
            return Self::of_numpy(given.clone());
        }
        let array = python!(given.py(), "krylith._arrays", "as_array").call1((given,))?;
        if is_ndarray(&array)? { Self::of_numpy(array) } else { Self::of_cupy(array) }
    }

    /// The same, moved to the host or to this GPU if it is not there.
    pub fn placed(given: &Bound<'py, PyAny>, gpu: Option<usize>) -> PyResult<Self> {
        let py = given.py();
        let array = Self::new(given)?;
        match (gpu, array.gpu) {
            (None, None) => Ok(array),
            (None, Some(_)) => Self::new(&python!(py, "krylith._arrays", "on_host").call1((array.object,))?),
            (Some(_), _) => {
                Self::new(&working_on(py, gpu, || python!(py, "krylith._arrays", "on_device").call1((array.object,)))?)
            }
        }
    }

    /// Zeros in Fortran's order, or in C's.
    pub fn zeros(py: Python<'py>, shape: &[usize], dtype: Dtype, order: Order, gpu: Option<usize>) -> PyResult<Self> {
        let zeros = match gpu {
            Some(_) => python!(py, "krylith._arrays", "cupy").call0()?.getattr("zeros")?,
            None => python!(py, "numpy", "zeros"),
        };
        let dtype = dtype.object(py)?;
        Self::new(&working_on(py, gpu, || match shape {
            [rows] => zeros.call1((rows, dtype)),
            _ => zeros.call1((PyTuple::new(py, shape)?, dtype, order.letter(py))),
        })?)
    }

    fn of_numpy(object: Bound<'py, PyAny>) -> PyResult<Self> {
        let capsule = object.getattr(intern!(object.py(), "__array_struct__"))?.cast_into::<PyCapsule>()?;
        // SAFETY: this is what the capsule of an `ndarray` holds, for as long as it lives.
        let interface = unsafe { capsule.pointer_checked(None)?.cast::<Interface>().as_ref() };
        // SAFETY: there is a length for each dimension.
        let side = |dimension| unsafe { interface.shape.add(dimension).read() };
        Ok(Dense {
            object,
            dtype: Dtype(interface.kind.into(), interface.item_size as usize),
            shape: (0..interface.dimensions as usize).map(side).collect(),
            gpu: None,
            address: interface.data.expose_provenance(),
            flags: interface.flags,
        })
    }

    fn of_cupy(object: Bound<'py, PyAny>) -> PyResult<Self> {
        let described = python!(object.py(), "krylith._arrays", "described").call1((&object,))?;
        let OnDevice { gpu, address, shape, dtype, c_contiguous, f_contiguous } = described.extract()?;
        let orders =
            (c_int::from(c_contiguous) * Order::C as c_int) | (c_int::from(f_contiguous) * Order::Fortran as c_int);
        let flags = ALIGNED | NOT_SWAPPED | WRITEABLE | orders;
        Ok(Dense { object, dtype: Dtype::named(&dtype)?.0, shape, gpu: Some(gpu), address, flags })
    }

    pub fn py(&self) -> Python<'py> {
        self.object.py()
    }

    /// Runs calls of its library on its device.
    pub fn on_its_device<R>(&self, work: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
        working_on(self.py(), self.gpu, work)
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn bytes(&self) -> usize {
        self.len() * self.dtype.1
    }

    /// The number of vectors in one or two dimensions.
    pub fn columns(&self) -> usize {
        self.shape.get(1).copied().unwrap_or(1)
    }

    pub fn is_writable(&self) -> bool {
        self.flags & WRITEABLE != 0
    }

    /// Whether its items are plain ones of its type, and follow each other in this order.
    pub fn is_in(&self, order: Order) -> bool {
        let needed = order as c_int | ALIGNED | NOT_SWAPPED;
        self.flags & needed == needed
    }

    /// For contiguous arrays.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.address < other.address + other.bytes() && other.address < self.address + self.bytes()
    }

    pub fn dtype_object(&self) -> PyResult<Bound<'py, PyAny>> {
        self.object.getattr("dtype")
    }

    /// Its type, if a solve can hold that.
    pub fn number_type(&self) -> PyResult<Dtype> {
        self.dtype.require_number(|| self.dtype_object())
    }

    pub fn copied(&self, dtype: Dtype, order: Order) -> PyResult<Self> {
        let py = self.py();
        let how = (dtype.object(py)?, order.letter(py));
        Self::new(&self.on_its_device(|| self.object.call_method1(intern!(py, "astype"), how))?)
    }

    /// In this type and order; the same memory if it is so already.
    pub fn cast(self, dtype: Dtype, order: Order) -> PyResult<Self> {
        if self.dtype == dtype && self.is_in(order) { Ok(self) } else { self.copied(dtype, order) }
    }

    /// In the type of a solve, with the columns one after another.
    pub fn converted(self, scalar: Dtype, what: &str) -> PyResult<Self> {
        require!(
            !self.number_type()?.is_complex() || scalar.is_complex(),
            "{what} is complex, but the solver is real: make it with dtype=complex"
        );
        self.cast(scalar, Order::Fortran)
    }

    pub fn require_reach(&self, context: &Context, what: &str) -> PyResult<()> {
        let Some(gpu) = self.gpu else { return Ok(()) };
        let arguments = (gpu, context.device().to_string(), context.device_index(), what);
        python!(self.py(), "krylith._place", "require_reach").call1(arguments).map(drop)
    }

    /// As a vector of this space or a block of them, converted.
    pub fn into_columns(self, space: &Space, scalar: Dtype, what: &str) -> PyResult<Self> {
        self.require_reach(&space.context, what)?;
        let rows = space.rows();
        require!(
            matches!(self.shape[..], [own] | [own, _] if own == rows),
            "{what} has the shape {}, but needs ({rows},), or ({rows}, k) for k vectors",
            tuple(&self.shape)
        );
        self.converted(scalar, what)
    }

    /// The items of a contiguous array, in the order in which they lie.
    pub fn lend(&self) -> PyResult<Lent<'_>> {
        assert!(self.is_in(Order::Fortran) || self.is_in(Order::C));
        let current_stream = || python!(self.py(), "krylith._arrays", "current_stream").call0()?.extract();
        let stream = self.gpu.map(|_| self.on_its_device(current_stream)).transpose()?;
        // SAFETY: `object` keeps these aligned items in place while it is borrowed.
        Ok(unsafe { Lent::new(self.address, self.len(), self.dtype.1, self.is_writable(), stream) })
    }

    /// Overwrites a writable array in Fortran's order with one like it, which may overlap it, or else with zeros.
    pub fn assign(&self, source: Option<&Self>) -> PyResult<()> {
        let py = self.py();
        match (self.gpu, source) {
            (_, Some(source)) if source.address == self.address => Ok(()),
            (None, None) => {
                self.lend()?.bytes_mut().or_raise(py)?.fill(0);
                Ok(())
            }
            (Some(_), None) => self.on_its_device(|| self.object.set_item(py.Ellipsis(), 0)),
            // Both libraries see to an overlap.
            (_, Some(source)) => self.on_its_device(|| self.object.set_item(py.Ellipsis(), &source.object)),
        }
    }

    pub fn backup(&self) -> PyResult<Backup<'py>> {
        if self.gpu.is_some() {
            return self.copied(self.dtype, Order::Fortran).map(Backup::Device);
        }
        let bytes = self.lend()?.bytes().or_raise(self.py())?;
        collected(bytes.iter().copied()).map(Backup::Host).or_raise(self.py())
    }

    pub fn restore(&self, backup: &Backup<'py>) -> PyResult<()> {
        match backup {
            Backup::Host(bytes) => self.lend()?.bytes_mut().or_raise(self.py())?.copy_from_slice(bytes),
            Backup::Device(copy) => self.assign(Some(copy))?,
        }
        Ok(())
    }
}

impl Order {
    fn letter(self, py: Python<'_>) -> Bound<'_, PyAny> {
        let letter = if self == Order::C { intern!(py, "C") } else { intern!(py, "F") };
        letter.clone().into_any()
    }
}
