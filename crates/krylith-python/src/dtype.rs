//! NumPy's types of numbers, and the scalar type that a solve runs in.

use crate::errors::require;
use crate::package::python;
use crate::ranks::maximum;
use krylith::{Communicator, Scalar};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// A type by NumPy's letter for its kind, and its bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dtype(pub char, pub usize);

/// Evaluates an expression for the scalar type of a solve.
macro_rules! typed {
    ($dtype:expr, $T:ident => $body:expr) => {
        typed!($dtype, $T => $body;)
    };
    ($dtype:expr, $T:ident => $body:expr; $($kind:literal $size:literal $type:ty),*) => {
        typed!(@among $dtype, $T => $body; $($kind $size $type,)*
            'f' 4 f32, 'f' 8 f64, 'c' 8 krylith::Complex<f32>, 'c' 16 krylith::Complex<f64>)
    };
    (@among $dtype:expr, $T:ident => $body:expr; $($kind:literal $size:literal $type:ty),*) => {
        match $dtype {
            $($crate::dtype::Dtype($kind, $size) => {
                type $T = $type;
                $body
            })*
            $crate::dtype::Dtype(kind, size) => unreachable!("the type {kind}{size} has passed the checks"),
        }
    };
}
pub(crate) use typed;

impl Dtype {
    pub const BOOL: Dtype = Dtype('b', 1);
    pub const UINT8: Dtype = Dtype('u', 1);
    pub const INT32: Dtype = Dtype('i', 4);
    pub const INT64: Dtype = Dtype('i', 8);
    pub const FLOAT32: Dtype = Dtype('f', 4);
    pub const FLOAT64: Dtype = Dtype('f', 8);
    pub const COMPLEX128: Dtype = Dtype('c', 16);

    pub fn of<T: Scalar>() -> Self {
        Dtype(if T::IS_COMPLEX { 'c' } else { 'f' }, size_of::<T>())
    }

    /// From whatever `numpy.dtype` takes, with that `numpy.dtype`.
    pub fn named<'py>(given: &Bound<'py, PyAny>) -> PyResult<(Self, Bound<'py, PyAny>)> {
        let py = given.py();
        let object = python!(py, "numpy", "dtype").call1((given,))?;
        let kind = object.getattr(intern!(py, "kind"))?.extract()?;
        let size = object.getattr(intern!(py, "itemsize"))?.extract()?;
        Ok((Dtype(kind, size), object))
    }

    /// The `numpy.dtype` of a type that [`is_element`](Self::is_element).
    pub fn object(self, py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
        static KEPT: [[PyOnceLock<Py<PyAny>>; 5]; 4] = [const { [const { PyOnceLock::new() }; 5] }; 4];
        let Dtype(kind, size) = self;
        let row = ['f', 'c', 'i', 'u'].iter().position(|&known| known == kind).expect("a kind of number");
        let make = || python!(py, "numpy", "dtype").call1((format!("{kind}{size}"),)).map(Bound::unbind);
        Ok(KEPT[row][size.ilog2() as usize].get_or_try_init(py, make)?.bind(py))
    }

    pub fn is_complex(self) -> bool {
        self.0 == 'c'
    }

    pub fn is_integer(self) -> bool {
        matches!(self.0, 'i' | 'u')
    }

    /// Whether it is one of the four types of a solve.
    pub fn is_scalar(self) -> bool {
        matches!(self, Dtype('f', 4 | 8) | Dtype('c', 8 | 16))
    }

    /// Whether reductions take and give it.
    pub fn is_element(self) -> bool {
        self.is_scalar() || self.is_integer()
    }

    /// Whether single precision would round its values.
    pub fn exceeds_single(self) -> bool {
        matches!(self, Dtype('i' | 'u', 4..) | Dtype('f', 8) | Dtype('c', 16))
    }

    /// Refuses a type that none of a solve holds. `object` gives it for the message.
    pub fn require_number<'py>(self, object: impl FnOnce() -> PyResult<Bound<'py, PyAny>>) -> PyResult<Self> {
        require!(
            self.is_element() || matches!(self, Dtype::BOOL | Dtype('f', 2)),
            "{} is not supported: convert to float32, float64, complex64 or complex128",
            object()?
        );
        Ok(self)
    }

    /// From whatever `numpy.dtype` takes, if a solve can hold it.
    pub fn number(given: &Bound<PyAny>) -> PyResult<Self> {
        let (dtype, object) = Dtype::named(given)?;
        dtype.require_number(|| Ok(object))
    }

    fn scalar(is_complex: bool, is_double: bool) -> Self {
        let part = if is_double { 8 } else { 4 };
        if is_complex { Dtype('c', 2 * part) } else { Dtype('f', part) }
    }

    /// The one of the four scalar types that holds all of these. Integers alone give double precision.
    pub fn holding(dtypes: impl Iterator<Item = Dtype> + Clone) -> Self {
        let any = |test: fn(Dtype) -> bool| dtypes.clone().any(test);
        let is_double = any(Dtype::exceeds_single) || !any(|Dtype(kind, _)| matches!(kind, 'f' | 'c'));
        Dtype::scalar(any(Dtype::is_complex), is_double)
    }

    /// The complex type of this scalar type's precision.
    pub fn complex(self) -> Self {
        Dtype::scalar(true, self.exceeds_single())
    }

    /// The scalar type that holds those of all ranks.
    pub fn common(self, py: Python, ranks: &Communicator) -> PyResult<Self> {
        let [is_complex, is_double] = maximum(py, ranks, [self.is_complex().into(), self.exceeds_single().into()])?;
        Ok(Dtype::scalar(is_complex > 0, is_double > 0))
    }
}

/// The one of the four scalar types that holds all of these.
#[pyfunction]
#[pyo3(signature = (*dtypes))]
pub fn scalar_type<'py>(py: Python<'py>, dtypes: Vec<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    let dtypes: Vec<Dtype> = dtypes.iter().map(Dtype::number).collect::<PyResult<_>>()?;
    Dtype::holding(dtypes.into_iter()).object(py).cloned()
}
