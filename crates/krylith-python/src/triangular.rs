//! The triangular solve.

use crate::calls::call;
use crate::context::{Place, Space};
use crate::dense::{Dense, Order};
use crate::dtype::{Dtype, typed};
use crate::matrix::Copied;
use crate::operand::{Operand, gpu_for};
use crate::ranks::{require_alike, together};
use krylith::{Op, Operator, Scalar, Triangle, TriangularSolve};
use pyo3::prelude::*;

/// Returns x, which is in b's memory if `overwrite` allows that and b needs no conversion.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn solve_triangular<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
    lower: bool,
    unit: bool,
    overwrite: bool,
    device: Option<Bound<'py, PyAny>>,
    threads: Option<Bound<'py, PyAny>>,
    comm: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = a.py();
    let triangle = match (lower, unit) {
        (true, false) => Triangle::Lower,
        (false, false) => Triangle::Upper,
        (true, true) => Triangle::UnitLower,
        (false, true) => Triangle::UnitUpper,
    };
    let context = Place { device, threads, comm, gpu: gpu_for(a, Some(b))? }.context(py)?;
    let context = &context.get().0;
    let ranks = context.communicator();
    let (a, b, scalar) = together(py, ranks, || {
        let a = Operand::new(a, "A")?;
        let b = Dense::new(b)?;
        let scalar = Dtype::holding([a.number_type()?, b.number_type()?, Dtype::FLOAT32].into_iter());
        Ok((a, b, scalar))
    })?;
    require_alike(py, ranks, "lower and unit_diagonal (as a code)", triangle as usize)?;
    typed!(scalar.common(py, ranks)?, T => solved(&Copied::<T>::new(context, &a)?, triangle, b, overwrite))
}

fn solved<'py, T: Scalar>(
    a: &Copied<T>,
    triangle: Triangle,
    b: Dense<'py>,
    overwrite: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let space = &Space::of(&a.matrix);
    let given = b.object.clone();
    let x = together(given.py(), space.ranks(), || {
        let x = b.into_columns(space, Dtype::of::<T>(), "b")?;
        let must_stay = x.object.is(&given) && !(overwrite && x.is_writable());
        if must_stay { x.copied(x.dtype, Order::Fortran) } else { Ok(x) }
    })?;
    let count = x.columns();
    require_alike(x.py(), space.ranks(), "the number of columns of b", count)?;
    let loads = x.lend()?;
    let mut items = x.lend()?;
    call(x.py(), a.size.times(count), || {
        let solve = TriangularSolve::new(&a.matrix, triangle)?;
        match count {
            1 => items.write(space, 0, |x| solve.solve_in_place(Op::Plain, T::ONE, x)),
            _ => items.store_images(space, &loads, count, |b, x| solve.apply(b, x)),
        }
    })?;
    Ok(x.object)
}
