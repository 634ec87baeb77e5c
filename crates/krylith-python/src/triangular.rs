//! The triangular solve.

use crate::calls::call;
use crate::context::{Place, Space};
use crate::dense::{Dense, Order};
use crate::dtype::{Dtype, typed};
use crate::matrix::Copied;
use crate::operand::{Operand, gpu_for};
use krylith::{Op, Operator, Scalar, Triangle, TriangularSolve};
use pyo3::prelude::*;

/// Returns x, which is in b's memory if `overwrite` allows that and b needs no conversion.
#[pyfunction]
pub fn solve_triangular<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
    lower: bool,
    unit: bool,
    overwrite: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let triangle = match (lower, unit) {
        (true, false) => Triangle::Lower,
        (false, false) => Triangle::Upper,
        (true, true) => Triangle::UnitLower,
        (false, true) => Triangle::UnitUpper,
    };
    let b = Dense::new(b)?;
    let context = Place { gpu: gpu_for(a, Some(&b.object))?, ..Place::default() }.context(b.py())?;
    let a = Operand::new(a, "A")?;
    let scalar = Dtype::holding([a.number_type()?, b.number_type()?, Dtype::FLOAT32].into_iter());
    typed!(scalar, T => solved(&Copied::<T>::new(&context.get().0, &a)?, triangle, b, overwrite))
}

fn solved<'py, T: Scalar>(
    a: &Copied<T>,
    triangle: Triangle,
    b: Dense<'py>,
    overwrite: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let space = &Space::of(&a.matrix);
    let given = b.object.clone();
    let mut x = b.into_columns(space, Dtype::of::<T>(), "b")?;
    if x.object.is(&given) && !(overwrite && x.is_writable()) {
        x = x.copied(x.dtype, Order::Fortran)?;
    }
    let count = x.columns();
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
