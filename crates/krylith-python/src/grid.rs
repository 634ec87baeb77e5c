//! A structured grid, and its ghost exchange in the caller's arrays.

use crate::calls::{Size, call};
use crate::context::{Context, Space};
use crate::dense::{Dense, Order};
use crate::dtype::{Dtype, typed};
use crate::errors::require;
use crate::package::{python, tuple};
use crate::points::element;
use crate::ranks::{require_alike, together};
use krylith::{Device, Layout};
use pyo3::prelude::*;

#[pyclass(frozen, module = "krylith._native")]
pub struct Grid {
    grid: krylith::grid::Grid,
    /// On a GPU, that of a rank's array as a vector.
    space: Option<Space>,
}

/// What the package's `read_choices` gives.
#[derive(FromPyObject)]
struct Choices {
    shape: Vec<usize>,
    ghosts: Vec<usize>,
    periodic: Vec<bool>,
    ranks: Vec<usize>,
    owned: Option<Vec<(usize, usize)>>,
}

impl Grid {
    /// The caller's array, and what is exchanged for it: itself if it is contiguous, or else a copy.
    fn checked<'py>(&self, given: &Bound<'py, PyAny>) -> PyResult<[Dense<'py>; 2]> {
        let is_array = python!(given.py(), "krylith._arrays", "shares_memory").call1((given,))?.is_truthy()?;
        require!(is_array, "a field is filled in place, so it must be an array, not {}", given.get_type().name()?);
        let mut array = Dense::new(given)?;
        array.require_reach(self.grid.context(), "the field")?;
        require!(array.is_writable(), "a field is filled in place, so it must be writable");
        require!(
            array.shape == self.grid.local_shape(),
            "the field has the shape {}, but this rank's box with its ghosts has {}",
            tuple(&array.shape),
            tuple(self.grid.local_shape())
        );
        if array.dtype == Dtype::BOOL {
            array.dtype = Dtype::UINT8;
        }
        let is_supported = if array.gpu.is_some() { array.dtype.is_scalar() } else { array.dtype.is_element() };
        require!(is_supported, "{} is not supported in a ghost exchange", array.dtype_object()?);
        let contiguous = array.clone().cast(array.dtype, Order::C)?;
        Ok([array, contiguous])
    }
}

#[pymethods]
impl Grid {
    #[new]
    fn new(context: &Context, arguments: &Bound<PyAny>) -> PyResult<Self> {
        let py = arguments.py();
        let context = &context.0;
        let read = || python!(py, "krylith._grid", "read_choices").call1((arguments,))?.extract::<Choices>();
        let Choices { shape, ghosts, periodic, ranks, owned } = together(py, context.communicator(), read)?;
        call(py, Size::UNBOUNDED, || {
            let mut builder =
                krylith::grid::Grid::builder(context, &shape).ghosts(&ghosts).periodic(&periodic).ranks(&ranks);
            if let Some(owned) = owned {
                builder = builder.owned(&Vec::from_iter(owned.into_iter().map(|(start, end)| start..end)));
            }
            let grid = builder.build()?;
            let layout = || Layout::from_local_len(context.communicator(), grid.local_len());
            let layout = (context.device() != Device::Cpu).then(layout).transpose()?;
            Ok(Grid { grid, space: layout.map(|layout| Space { context: context.clone(), layout }) })
        })
    }

    #[getter]
    fn owned(&self) -> Vec<(usize, usize)> {
        self.grid.owned().iter().map(|range| (range.start, range.end)).collect()
    }

    #[getter]
    fn local_shape(&self) -> Vec<usize> {
        self.grid.local_shape().to_vec()
    }

    fn exchange(&self, given: &Bound<PyAny>) -> PyResult<()> {
        let py = given.py();
        let context = self.grid.context();
        let ranks = context.communicator();
        let [array, contiguous] = together(py, ranks, || self.checked(given))?;
        let Dtype(kind, bytes) = array.dtype;
        let code = 2 * (32 * kind as usize + bytes) + usize::from(array.gpu.is_some());
        require_alike(py, ranks, "the field's type or device (as a code)", code)?;
        let mut items = contiguous.lend()?;
        call(py, Size::new(context, array.len()), || match self.space.as_ref().filter(|_| !items.is_on_host()) {
            Some(space) => {
                typed!(Dtype(kind, bytes), T => items.write::<T, _>(space, 0, |field| self.grid.exchange(field)))
            }
            None => element!(Dtype(kind, bytes), T => self.grid.exchange(items.host_mut::<T>()?)),
        })?;
        if contiguous.object.is(&array.object) {
            return Ok(());
        }
        array.on_its_device(|| array.object.set_item(py.Ellipsis(), &contiguous.object))
    }
}
