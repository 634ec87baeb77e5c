//! A preconditioner without a solver.

use crate::agreement::agreed;
use crate::arguments::lock;
use crate::handles::{Handle, create_from, destroy, with};
use crate::matrix::{KrylithMatrix, matrix_at};
use crate::scalar::{KrylithScalar, for_scalar, scalar_of};
use crate::solver::{KrylithOp, KrylithSolver, own_op};
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Writing};
use krylith::{Communicator, Context, Op, Operator, Preconditioner, Result, Scalar};
use std::any::Any;
use std::ffi::c_char;
use std::sync::Mutex;

/// An approximate inverse of a matrix. Calls on one from several threads take turns.
pub struct KrylithPreconditioner {
    context: Context,
    scalar: KrylithScalar,
    /// A `Preconditioner`.
    operator: Mutex<Box<dyn Any + Send>>,
}

impl Handle for KrylithPreconditioner {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }
}

impl KrylithPreconditioner {
    pub fn new<T: Scalar>(context: &Context, preconditioner: Preconditioner<T>) -> Self {
        let operator = Mutex::new(Box::new(preconditioner) as _);
        KrylithPreconditioner { context: context.clone(), scalar: scalar_of::<T>(), operator }
    }

    fn in_turn<T: Scalar>(&self, body: impl FnOnce(&mut Preconditioner<T>) -> Result<()>) -> Result<()> {
        body(lock(&self.operator).downcast_mut().expect("it is used in its own type"))
    }
}

/// Overwrites `y` with the image of `x`. Collective.
pub fn apply<T: Scalar>(
    ranks: &Communicator,
    operator: &dyn Operator<T>,
    op: KrylithOp,
    x: *const KrylithVector,
    y: *mut KrylithVector,
) -> Result<()> {
    let open = || {
        let op = own_op(op)?;
        let y = Writing::new(y, "y")?;
        let x = y.input(x, "x")?;
        let [mut domain, mut range] = [operator.domain(), operator.range()];
        if op != Op::Plain {
            std::mem::swap(&mut domain, &mut range);
        }
        domain.map_or(Ok(()), |layout| x.check_layout(layout, "x"))?;
        range.map_or(Ok(()), |layout| y.reading().check_layout(layout, "y"))?;
        Ok((op, x, y))
    };
    let (op, x, mut y) = agreed(ranks, &[("op", op.into())], open())?;
    operator.apply_op(op, &x, &mut y)?;
    y.finish()
}

/// Builds the preconditioner that a solver with these options would use, such as "pc = 'amg'". `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_preconditioner_create(
    matrix: *const KrylithMatrix,
    options: *const c_char,
    out: *mut *mut KrylithPreconditioner,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create_from(matrix, "matrix", out, |matrix| {
            KrylithSolver::for_matrix(matrix, options)?.in_turn(|state| state.session.preconditioner())
        })
    }
}

/// The same from a solver's options and further inputs, such as coordinates. The solver need not be set up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_preconditioner_create_from_solver(
    solver: *const KrylithSolver,
    out: *mut *mut KrylithPreconditioner,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { create_from(solver, "solver", out, |solver| solver.in_turn(|state| state.session.preconditioner())) }
}

/// y = op(M) x, where M is the approximate inverse.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_preconditioner_apply(
    preconditioner: *const KrylithPreconditioner,
    op: KrylithOp,
    x: *const KrylithVector,
    y: *mut KrylithVector,
) -> KrylithStatus {
    with(
        preconditioner,
        "preconditioner",
        |own| for_scalar!(own.scalar, T => own.in_turn::<T>(|operator| apply(own.ranks(), operator, op, x, y))),
    )
}

/// Takes the values of a matrix with the same pattern, and keeps all that depends on the pattern.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_preconditioner_refresh(
    preconditioner: *mut KrylithPreconditioner,
    matrix: *const KrylithMatrix,
) -> KrylithStatus {
    with(preconditioner, "preconditioner", |own| {
        for_scalar!(own.scalar, T => {
            let a = own.ranks().agree(matrix_at(matrix, "matrix"))?;
            own.in_turn::<T>(|operator| operator.refresh(&a))
        })
    })
}

/// Frees a preconditioner, or ignores null.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_preconditioner_destroy(preconditioner: *mut KrylithPreconditioner) {
    destroy(preconditioner)
}
