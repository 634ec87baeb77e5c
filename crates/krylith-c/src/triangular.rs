//! The triangular solve.

use crate::agreement::agreed;
use crate::arguments::{Array, give, invalid, lock};
use crate::conventions::{KRYLITH_UNIT_DIAGONAL, KrylithFlags, check_flags};
use crate::factors::{KRYLITH_LOWER, KRYLITH_UPPER, KrylithFactor};
use crate::handles::{Handle, create_from, destroy, with};
use crate::inner_loop::or_stand_in;
use crate::matrix::{KrylithMatrix, matrix_at};
use crate::queries::store_images;
use crate::scalar::{KrylithScalar, for_scalar};
use crate::solver::{KrylithOp, own_op};
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Writing};
use krylith::{Context, Layout, Result, Scalar, Triangle, TriangularSolve};
use std::any::Any;
use std::ffi::c_void;
use std::sync::Mutex;

/// A triangle T of a square matrix, analysed for solves. Calls on one from several threads take turns.
pub struct KrylithTriangular {
    context: Context,
    layout: Layout,
    scalar: KrylithScalar,
    /// A `TriangularSolve`.
    solve: Mutex<Box<dyn Any + Send>>,
}

impl Handle for KrylithTriangular {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }
}

impl KrylithTriangular {
    fn in_turn<T: Scalar, R>(&self, body: impl FnOnce(&mut TriangularSolve<T>) -> Result<R>) -> Result<R> {
        body(lock(&self.solve).downcast_mut().expect("it is used in its own type"))
    }
}

fn triangle_named(triangle: KrylithFactor, flags: KrylithFlags) -> Result<Triangle> {
    check_flags(flags, KRYLITH_UNIT_DIAGONAL)?;
    match (triangle, flags) {
        (KRYLITH_LOWER, 0) => Ok(Triangle::Lower),
        (KRYLITH_LOWER, _) => Ok(Triangle::UnitLower),
        (KRYLITH_UPPER, 0) => Ok(Triangle::Upper),
        (KRYLITH_UPPER, _) => Ok(Triangle::UnitUpper),
        _ => Err(invalid(format!("`triangle` is {triangle}, not KRYLITH_LOWER or KRYLITH_UPPER"))),
    }
}

/// Analyses the `triangle`, KRYLITH_LOWER or KRYLITH_UPPER, and copies its values. The rest of the matrix is ignored.
/// `flags` is 0 or KRYLITH_UNIT_DIAGONAL. A diagonal entry that is missing or zero gives KRYLITH_NOT_SOLVED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_triangular_create(
    matrix: *const KrylithMatrix,
    triangle: KrylithFactor,
    flags: KrylithFlags,
    out: *mut *mut KrylithTriangular,
) -> KrylithStatus {
    let make = |matrix: &KrylithMatrix| {
        let shared = [("triangle", triangle.into()), ("flags", flags.into())];
        let triangle = agreed(matrix.ranks(), &shared, triangle_named(triangle, flags))?;
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            Ok(KrylithTriangular {
                context: a.context().clone(),
                layout: a.layout().clone(),
                scalar: matrix.scalar,
                solve: Mutex::new(Box::new(TriangularSolve::new(&a, triangle)?)),
            })
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(matrix, "matrix", out, make) }
}

/// Solves op(T) y = alpha x, where `y` can be `x`. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_triangular_solve(
    triangular: *const KrylithTriangular,
    op: KrylithOp,
    alpha: *const c_void,
    x: *const KrylithVector,
    y: *mut KrylithVector,
) -> KrylithStatus {
    fn solve<T: Scalar>(
        own: &KrylithTriangular,
        (op, alpha): (KrylithOp, Array),
        x: *const KrylithVector,
        y: *mut KrylithVector,
    ) -> Result<()> {
        let open = || {
            let output = Writing::<T>::with_layout(y, "y", &own.layout)?;
            let input = (x != y).then(|| output.input(x, "x")).transpose()?;
            input.iter().try_for_each(|x| x.check_layout(&own.layout, "x"))?;
            Ok((own_op(op)?, alpha.value()?, input, output))
        };
        let stand_in = || Ok((own_op(op)?, T::ONE, None, Writing::stand_in(&own.context, &own.layout)?));
        let ((op, alpha, x, mut y), fault) = or_stand_in(own.ranks(), &[("op", op.into())], open(), stand_in)?;
        fault.and(own.in_turn(|triangle| match &x {
            Some(x) => triangle.solve(op, alpha, x, &mut y),
            None => triangle.solve_in_place(op, alpha, &mut y),
        }))?;
        y.finish()
    }
    // SAFETY: the header's contract.
    let alpha = unsafe { Array::one("alpha", alpha) };
    with(triangular, "triangular", |own| for_scalar!(own.scalar, T => solve::<T>(own, (op, alpha), x, y)))
}

/// Does that for `count` columns of `rows` items, stored one after another on the host. Up to 16 share one reading of
/// the triangle. `y` can be `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_triangular_solve_many(
    triangular: *const KrylithTriangular,
    op: KrylithOp,
    alpha: *const c_void,
    rows: i64,
    count: i64,
    x: *const c_void,
    y: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let alpha = Array::one("alpha", alpha);
        let arrays = [Array::new("x", x, rows, count), Array::new("y", y, rows, count)];
        with(triangular, "triangular", |own| {
            for_scalar!(own.scalar, T => {
                let open = || {
                    arrays[1].check::<T>(own.layout.local_len())?;
                    Ok((own_op(op)?, alpha.value()?))
                };
                let (op, alpha) = agreed(own.ranks(), &[("op", op.into())], open())?;
                own.in_turn::<T, _>(|triangle| {
                    store_images(&own.context, &own.layout, arrays, |x, y| triangle.solve(op, alpha, x, y))
                })
            })
        })
    }
}

/// Takes the values of a matrix with the same pattern, and keeps the analysis. On an error nothing changes.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_triangular_refresh(
    triangular: *mut KrylithTriangular,
    matrix: *const KrylithMatrix,
) -> KrylithStatus {
    with(triangular, "triangular", |own| {
        for_scalar!(own.scalar, T => {
            let a = own.ranks().agree(matrix_at::<T>(matrix, "matrix"))?;
            own.in_turn(|triangle| triangle.refresh(&a))
        })
    })
}

/// The longest chain of rows that wait for each other, and the most entries in a row. `levels` and `longest_row` may be
/// null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_triangular_analysis(
    triangular: *const KrylithTriangular,
    levels: *mut i64,
    longest_row: *mut i64,
) -> KrylithStatus {
    with(triangular, "triangular", |own| {
        let found =
            for_scalar!(own.scalar, T => own.in_turn::<T, _>(|solve| Ok([solve.levels(), solve.longest_row()]))?);
        // SAFETY: the header's contract.
        unsafe {
            give(levels, found[0] as i64);
            give(longest_row, found[1] as i64);
        }
        Ok(())
    })
}

/// Frees a triangle, or ignores null.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_triangular_destroy(triangular: *mut KrylithTriangular) {
    destroy(triangular)
}
