//! The factors of threshold ILU.

use crate::calls::{Size, call};
use crate::context::{Place, Space};
use crate::dtype::{Dtype, typed};
use crate::export::{Array, Rows, array, rows_of};
use crate::images::images;
use crate::interrupt::SetUps;
use crate::lent::Lent;
use crate::matrix::Copied;
use crate::operand::Operand;
use crate::python_operator::op_named;
use krylith::{IlutOptions, IncompleteFactors, Operator, Scalar, Vector};
use pyo3::prelude::*;
use std::any::Any;

#[pyclass(frozen, module = "krylith._native")]
pub struct Incomplete {
    space: Space,
    scalar: Dtype,
    size: Size,
    /// The `IncompleteFactors` of the scalar type.
    factors: Box<dyn Any + Send + Sync>,
}

impl Incomplete {
    fn built<T: Scalar>(context: &krylith::Context, a: &Operand, options: IlutOptions) -> PyResult<Self> {
        let Copied { matrix, size, .. } = Copied::<T>::new(context, a)?;
        let space = Space::of(&matrix);
        let factor = move || IncompleteFactors::new(&matrix, &options);
        let factors = SetUps::default().run(a.object.py(), space.ranks(), size, factor)?;
        Ok(Incomplete { space, scalar: Dtype::of::<T>(), size, factors: Box::new(factors) })
    }

    fn factors<T: Scalar>(&self) -> &IncompleteFactors<T> {
        self.factors.downcast_ref().expect("the type is that of the factors")
    }
}

#[pymethods]
impl Incomplete {
    /// On the CPU.
    #[new]
    fn new(a: &Bound<PyAny>, drop_tolerance: f64, fill_limit: f64, reorder: bool) -> PyResult<Self> {
        let mut options = IlutOptions::default();
        options.drop_tolerance = drop_tolerance;
        options.fill_limit = fill_limit;
        options.reorder = reorder;
        let context = Place::default().context(a.py())?;
        let a = Operand::new(a, "A")?;
        typed!(Dtype::holding([a.number_type()?].into_iter()), T => Self::built::<T>(&context.get().0, &a, options))
    }

    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        typed!(self.scalar, T => rows_of(py, self.factors::<T>().matrix()))
    }

    /// L below the diagonal, and U from it on.
    fn triangles<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        typed!(self.scalar, T => rows_of(py, &call(py, self.size, || self.factors::<T>().triangles())?))
    }

    fn order<'py>(&self, py: Python<'py>, of_rows: bool) -> PyResult<Array<'py>> {
        let lines = typed!(self.scalar, T => {
            if of_rows { self.factors::<T>().row_order() } else { self.factors::<T>().column_order() }
        });
        array(py, Dtype::INT64, lines.len(), lines.iter().map(|&line| i64::from(line)))
    }

    fn solve<'py>(&self, b: &Array<'py>, trans: &Array<'py>) -> PyResult<Array<'py>> {
        let Incomplete { ref space, scalar, size, .. } = *self;
        let op = op_named(trans)?;
        images(b, "b", space, scalar, size, |count, b: &Lent, x: &mut Lent| {
            typed!(scalar, T => {
                let solve = |b: &Vector<T>, x: &mut Vector<T>| self.factors().apply_op(op, b, x);
                match count {
                    1 => b.read(space, 0, |b| x.write(space, 0, |x| solve(b, x))),
                    _ => x.store_images(space, b, count, solve),
                }
            })
        })
    }
}
