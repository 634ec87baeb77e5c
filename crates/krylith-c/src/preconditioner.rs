//! A preconditioner without a solver.

use crate::arguments::lock;
use crate::handles::{Handle, create_from, destroy, with};
use crate::inner_loop::or_stand_in;
use crate::matrix::{KrylithMatrix, matrix_at};
use crate::options;
use crate::scalar::{KrylithScalar, for_scalar, scalar_of};
use crate::solver::{KRYLITH_PLAIN, KrylithOp, KrylithSolver, own_op};
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Reading, Writing};
use krylith::{Context, Operator, Preconditioner, Result, Scalar};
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

/// Overwrites `y` with the image of `x`, for an operator that knows its layouts.
pub fn apply<T: Scalar>(
    context: &Context,
    operator: &dyn Operator<T>,
    op: KrylithOp,
    x: *const KrylithVector,
    y: *mut KrylithVector,
) -> Result<()> {
    let mut layouts = [operator.domain(), operator.range()].map(|layout| layout.expect("it has a matrix"));
    if op != KRYLITH_PLAIN {
        layouts.reverse();
    }
    let [domain, range] = layouts;
    let open = || {
        let op = own_op(op)?;
        let y = Writing::with_layout(y, "y", range)?;
        let x = y.input(x, "x")?;
        x.check_layout(domain, "x")?;
        Ok((op, x, y))
    };
    let stand_in = || Ok((own_op(op)?, Reading::stand_in(context, domain)?, Writing::stand_in(context, range)?));
    let ((op, x, mut y), fault) = or_stand_in(context.communicator(), &[("op", op.into())], open(), stand_in)?;
    fault.and(operator.apply_op(op, &x, &mut y))?;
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
            let options = options::given(matrix.ranks(), options)?;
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

/// y = op(M) x, where M is the approximate inverse. For inner loops.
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
        |own| for_scalar!(own.scalar, T => own.in_turn::<T>(|operator| apply(&own.context, operator, op, x, y))),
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
