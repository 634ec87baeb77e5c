//! Operators that let others be nodes of a tree.

use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, forward_operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

pub(crate) struct Identity(pub Layout);

impl<T: Scalar> Operator<T> for Identity {
    square_operator!(|this| &this.0);

    fn apply_op(&self, _: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        y.copy_from(x)
    }
}

/// Gives an operator one column at a time.
struct ByColumn<T: Scalar> {
    inner: Node<T>,
    work: Mutex<Pool<T>>,
}

/// The node for `a`, such that it takes columns.
pub(crate) fn taking_columns<T: Scalar>(node: Node<T>, a: &Matrix<T>) -> Node<T> {
    match node.takes_columns() {
        true => node,
        false => Box::new(ByColumn { inner: node, work: Mutex::new(Pool::new(a.context(), a.layout())) }),
    }
}

impl<T: Scalar> Operator<T> for ByColumn<T> {
    forward_operator!(description | this | this.inner);

    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        if x.columns() == 1 {
            return self.inner.apply_op(op, x, y);
        }
        let mut work = lock(&self.work);
        let [image, columns @ ..] = work.first(1 + x.columns())? else { unreachable!() };
        x.unpack_slice(columns)?;
        for column in columns.iter_mut() {
            self.inner.apply_op(op, column, image)?;
            std::mem::swap(column, image);
        }
        y.pack_slice(columns)
    }

    fn takes_columns(&self) -> bool {
        true
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.inner.refresh(a)
    }
}
