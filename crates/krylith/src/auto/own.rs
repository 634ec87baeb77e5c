//! The caller's own operators, as a solver holds them.

use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, forward_operator};
use crate::data::vector::Vector;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

/// Stands, in a builder or a solver, for operators that borrow for `'a`.
pub(super) type Scope<'a> = PhantomData<Box<dyn Send + Sync + 'a>>;

/// Hides what an operator borrows, so that the tree's nodes need no lifetime.
///
/// # Safety
/// The result must stay within a value that has a [`Scope<'a>`].
pub(super) unsafe fn unscoped<'a, T: Scalar>(operator: impl Operator<T> + 'a) -> Node<T> {
    let scoped: Box<dyn Operator<T> + 'a> = Box::new(CallingBack(operator));
    // SAFETY: only the lifetime changes, and the caller keeps it in force.
    unsafe { std::mem::transmute::<Box<dyn Operator<T> + 'a>, Node<T>>(scoped) }
}

/// Keeps the solver's kernels in order with any that the caller's operator puts on the device's stream.
struct CallingBack<O>(O);

impl<T: Scalar, O: Operator<T>> Operator<T> for CallingBack<O> {
    forward_operator!(description | this | this.0);

    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        x.context().calling_back(|| self.0.apply(x, y))
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        x.context().calling_back(|| self.0.apply_op(op, x, y))
    }

    fn apply_normalised(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        x.context().calling_back(|| self.0.apply_normalised(op, x, y))
    }

    fn takes_columns(&self) -> bool {
        self.0.takes_columns()
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        a.context().calling_back(|| self.0.refresh(a))
    }
}

/// The caller's preconditioner. Each tree that is built for the solver gets a clone.
#[derive(Clone)]
pub(super) struct Custom<T: Scalar> {
    operator: Arc<RwLock<Node<T>>>,
    layout: Option<Layout>,
    /// Whether it is given the matrix of its place in the tree.
    pub follows_matrix: bool,
}

impl<T: Scalar> Custom<T> {
    pub fn new(operator: Node<T>, follows_matrix: bool) -> Self {
        Custom { layout: operator.domain().cloned(), operator: Arc::new(RwLock::new(operator)), follows_matrix }
    }

    fn operator(&self) -> RwLockReadGuard<'_, Node<T>> {
        self.operator.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Scalar> Operator<T> for Custom<T> {
    forward_operator!(application | this | this.operator());

    fn domain(&self) -> Option<&Layout> {
        self.layout.as_ref()
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        match self.follows_matrix {
            true => self.operator.write().unwrap_or_else(PoisonError::into_inner).refresh(a),
            false => Ok(()),
        }
    }

    fn varies(&self) -> bool {
        self.operator().varies()
    }

    fn notes(&self) -> Vec<String> {
        self.operator().notes()
    }
}
