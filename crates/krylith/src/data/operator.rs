//! The one contract of matrices, preconditioners, factors and solvers.

use super::matrix::Matrix;
use super::vector::Vector;
use crate::base::error::{Error, Result};
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use std::sync::Arc;

/// A linear map: a matrix, a preconditioner, a triangular solve, a solver, or the caller's own.
///
/// Only [`apply`](Self::apply) must be written, and closures `|x: &Vector<T>, y: &mut Vector<T>| -> Result<()>`
/// are operators. Applying or refreshing one is collective, and it must fail on all ranks or on none.
///
/// ```
/// use krylith::{Context, Operator, Vector};
///
/// let double = |x: &Vector<f64>, y: &mut Vector<f64>| y.axpby(2.0, x, 0.0);
/// let x = Vector::from_vec(&Context::default(), vec![1.0, 2.0])?;
/// let mut y = x.zeros_like()?;
/// double.apply(&x, &mut y)?;
/// assert_eq!(y.as_slice()?, [2.0, 4.0]);
/// # Ok::<(), krylith::Error>(())
/// ```
pub trait Operator<T: Scalar>: Send + Sync {
    /// Overwrites `y` with the image of `x`.
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()>;

    /// The same for the plain, transposed or adjoint map. Unless overridden, only the first exists.
    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        match op {
            Op::Plain => self.apply(x, y),
            _ => Err(Error::unsupported("this operator has no transpose or adjoint")),
        }
    }

    /// The same for multiples of residuals that began with a norm near one. A preconditioner in
    /// single precision then needs no reduction to keep them in range.
    fn apply_normalised(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(op, x, y)
    }

    /// The layout of `x`, if the operator knows it.
    fn domain(&self) -> Option<&Layout> {
        None
    }

    /// The layout of `y`; by default that of `x`.
    fn range(&self) -> Option<&Layout> {
        self.domain()
    }

    /// Whether `x` and `y` may have several [columns](Vector::columns). If not, a solver gives it one at a time.
    fn takes_columns(&self) -> bool {
        false
    }

    /// Takes new values of the matrix that it was built from, on the same pattern. After an error it
    /// may only be refreshed again or dropped. By default it stays as it is.
    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let _ = a;
        Ok(())
    }

    /// Whether it is not one fixed linear map, as an inner iteration is not. CG and GMRES then take their flexible forms.
    fn varies(&self) -> bool {
        false
    }

    /// Its diagonal, if it has no other entries, so that a method can fuse it with other work.
    fn weights(&self) -> Option<&Vector<T>> {
        None
    }

    /// Itself, if it is a matrix, so that a method can fuse its products with other work.
    fn as_matrix(&self) -> Option<&Matrix<T>> {
        None
    }

    /// What a report should say of it, such as a shifted pivot. The same on all ranks.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// The levels of its multigrid hierarchy, finest first.
    fn hierarchy(&self) -> &[Level] {
        &[]
    }
}

/// A built part of a solver's tree.
pub(crate) type Node<T> = Box<dyn Operator<T>>;

/// What the library's square operators have in common, given how one finds its layout.
macro_rules! square_operator {
    (|$this:ident| $layout:expr) => {
        fn apply(&self, x: &$crate::data::vector::Vector<T>, y: &mut $crate::data::vector::Vector<T>) -> Result<()> {
            self.apply_op($crate::base::scalar::Op::Plain, x, y)
        }

        fn domain(&self) -> Option<&$crate::comm::layout::Layout> {
            let $this = self;
            Some($layout)
        }

        fn takes_columns(&self) -> bool {
            true
        }
    };
}
pub(crate) use square_operator;

/// Passes on to another operator all that needs no exclusive access.
macro_rules! forward_operator {
    (|$this:ident| $inner:expr) => {
        $crate::data::operator::forward_operator!(application |$this| $inner);
        $crate::data::operator::forward_operator!(description |$this| $inner);
    };
    (application |$this:ident| $inner:expr) => {
        $crate::data::operator::forward_operator! { @each $this $inner;
            apply(x: &Vector<T>, y: &mut Vector<T>) -> Result<()>;
            apply_op(op: $crate::Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()>;
            apply_normalised(op: $crate::Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()>;
            takes_columns() -> bool;
        }
    };
    (description |$this:ident| $inner:expr) => {
        $crate::data::operator::forward_operator! { @each $this $inner;
            domain() -> Option<&$crate::Layout>;
            range() -> Option<&$crate::Layout>;
            weights() -> Option<&Vector<T>>;
        }
        $crate::data::operator::forward_operator!(findings |$this| $inner);
    };
    (findings |$this:ident| $inner:expr) => {
        $crate::data::operator::forward_operator! { @each $this $inner;
            varies() -> bool;
            notes() -> Vec<String>;
            hierarchy() -> &[$crate::Level];
        }
    };
    (@each $this:ident $inner:expr; $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $($argument: $type),*) -> $result {
            let $this = self;
            $inner.$name($($argument),*)
        }
    )*};
}
pub(crate) use forward_operator;

impl<T: Scalar, F: Fn(&Vector<T>, &mut Vector<T>) -> Result<()> + Send + Sync> Operator<T> for F {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self(x, y)
    }
}

impl<T: Scalar, O: Operator<T> + ?Sized> Operator<T> for Arc<O> {
    forward_operator!(|this| (**this));

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        Arc::get_mut(self).ok_or_else(|| Error::unsupported("a shared operator cannot be refreshed"))?.refresh(a)
    }
}
