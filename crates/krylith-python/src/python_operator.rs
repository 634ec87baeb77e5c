//! A `LinearOperator` as an operator of the library, and the letters for an operator's forms.

use crate::calls::{Size, attached, call};
use crate::context::Space;
use crate::dense::{Dense, Order};
use crate::dtype::Dtype;
use crate::errors::{OrRaise, refusal, require};
use crate::operand::{Operand, gpu_holding};
use crate::package::python;
use crate::ranks::together;
use krylith::{Context, Device, Layout, Op, Operator, Result, Scalar, Vector};
use pyo3::prelude::*;
use std::sync::Arc;

/// SciPy's `trans`.
const OPS: [(&str, Op); 3] = [("N", Op::Plain), ("T", Op::Transpose), ("H", Op::Adjoint)];

pub fn op_named(trans: &Bound<PyAny>) -> PyResult<Op> {
    let given = trans.extract::<&str>().ok();
    let known = OPS.iter().find(|(letter, _)| given == Some(letter));
    known.map(|(_, op)| *op).ok_or_else(|| refusal!("trans must be 'N', 'T' or 'H', not {trans:?}"))
}

pub struct PythonOperator {
    /// One reference, which the solver shows to the garbage collector.
    pub object: Arc<Py<PyAny>>,
    pub space: Space,
    /// The CUDA device that it works on.
    gpu: Option<usize>,
    /// What its result is called in messages.
    result: String,
}

impl PythonOperator {
    /// Collective.
    pub fn new(context: &Context, given: &Operand) -> PyResult<Self> {
        let Operand { object, rows, columns, what, .. } = given;
        let py = object.py();
        let ranks = context.communicator();
        let gpu = together(py, ranks, || {
            require!(rows == columns, "{what} must be square, but has the shape {}", given.shape());
            let solvers_gpu = context.device_index().filter(|_| context.device() == Device::Cuda);
            let gpu = gpu_holding(object)?.map(|current| solvers_gpu.unwrap_or(current));
            Dense::zeros(py, &[0], Dtype::FLOAT64, Order::Fortran, gpu)?.require_reach(context, what)?;
            Ok(gpu)
        })?;
        let rows = *rows;
        let layout = call(py, Size::new(context, 0), || Layout::from_local_len(ranks, rows))?;
        Ok(PythonOperator {
            object: Arc::new(object.clone().unbind()),
            space: Space { context: context.clone(), layout },
            gpu,
            result: format!("the result of {what}"),
        })
    }

    fn apply_in_python<T: Scalar>(&self, py: Python, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> PyResult<()> {
        let space = &self.space;
        let scalar = Dtype::of::<T>();
        // A new one each time: an operator may keep its argument, as one that remembers its last result does.
        let argument = Dense::zeros(py, &[space.rows()], scalar, Order::Fortran, self.gpu)?;
        argument.lend()?.store(space, 0, std::slice::from_ref(x)).or_raise(py)?;
        let trans = OPS.iter().find(|(_, known)| *known == op).map(|(letter, _)| *letter);
        let image = python!(py, "krylith._operators", "image");
        let image = argument.on_its_device(|| image.call1((&*self.object, &argument.object, trans)))?;
        let image = Dense::placed(&image, self.gpu)?.converted(scalar, &self.result)?;
        require!(image.len() == space.rows(), "{} has {} entries, not {}", self.result, image.len(), space.rows());
        image.lend()?.read(space, 0, |image| y.copy_from(image)).or_raise(py)
    }
}

impl<T: Scalar> Operator<T> for PythonOperator {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.space.ranks().agree(attached(|py| self.apply_in_python(py, op, x, y)))
    }
}
