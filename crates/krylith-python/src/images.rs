//! A linear map of the library's, applied to the caller's array.

use crate::calls::{Size, call};
use crate::context::Space;
use crate::dense::{Dense, Order};
use crate::dtype::Dtype;
use crate::lent::Lent;
use crate::ranks::{require_alike, together};
use krylith::Result;
use pyo3::prelude::*;

/// A new array like `given`, which `map` fills from the number of columns and their items. Collective.
pub fn images<'py>(
    given: &Bound<'py, PyAny>,
    what: &str,
    space: &Space,
    scalar: Dtype,
    size: Size,
    map: impl FnOnce(usize, &Lent, &mut Lent) -> Result<()> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let py = given.py();
    let (x, y) = together(py, space.ranks(), || {
        let x = Dense::new(given)?.into_columns(space, scalar, what)?;
        let y = Dense::zeros(py, &x.shape, scalar, Order::Fortran, x.gpu)?;
        Ok((x, y))
    })?;
    let count = x.columns();
    require_alike(py, space.ranks(), "the number of vectors", count)?;
    let items = x.lend()?;
    let mut images = y.lend()?;
    call(py, size.times(count), || map(count, &items, &mut images))?;
    Ok(y.object)
}
