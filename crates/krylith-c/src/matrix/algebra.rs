//! Products with vectors, and matrices that are made from others.

use super::{KrylithMatrix, matrix_at};
use crate::agreement::agreed;
use crate::arguments::Array;
use crate::conventions::positions;
use crate::handles::{Handle, create_from, with};
use crate::preconditioner::apply;
use crate::scalar::for_scalar;
use crate::solver::{KrylithOp, op_named};
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Reading, Writing};
use krylith::Op;
use std::ffi::{c_int, c_void};

/// y = op(A) x. The first transposed or adjoint product stores that matrix. For inner loops.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_matrix_apply(
    matrix: *const KrylithMatrix,
    op: KrylithOp,
    x: *const KrylithVector,
    y: *mut KrylithVector,
) -> KrylithStatus {
    with(
        matrix,
        "matrix",
        |matrix| for_scalar!(matrix.scalar, T => apply(matrix.context(), &matrix.typed::<T>("matrix")?, op, x, y)),
    )
}

/// Overwrites `diagonal` with that of a square matrix, with zero where it is not stored.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_matrix_diagonal(matrix: *const KrylithMatrix, diagonal: *mut KrylithVector) -> KrylithStatus {
    with(matrix, "matrix", |matrix| {
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            let mut diagonal = matrix.ranks().agree(Writing::<T>::with_layout(diagonal, "diagonal", a.layout()))?;
            diagonal.copy_from(&a.diagonal()?)?;
            diagonal.finish()
        })
    })
}

/// Makes op(A) as a matrix of its own. With KRYLITH_PLAIN it is a copy, which shares memory until either is changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_copy(
    matrix: *const KrylithMatrix,
    op: KrylithOp,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let make = |matrix: &KrylithMatrix| {
        let op = op_named(matrix.ranks(), op)?;
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            match op {
                Op::Plain => Ok(KrylithMatrix { triplets: matrix.triplets.clone(), ..KrylithMatrix::new(a) }),
                Op::Transpose => a.transpose().map(KrylithMatrix::new),
                _ => a.adjoint().map(KrylithMatrix::new),
            }
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(matrix, "matrix", out, make) }
}

/// Makes A B. The ranks must own B's rows as they do A's columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_product(
    a: *const KrylithMatrix,
    b: *const KrylithMatrix,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let make = |a: &KrylithMatrix| {
        for_scalar!(a.scalar, T => {
            a.typed::<T>("a")?.multiply(&a.ranks().agree(matrix_at(b, "b"))?).map(KrylithMatrix::new)
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(a, "a", out, make) }
}

/// Makes A + alpha B, on the union of the patterns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_sum(
    a: *const KrylithMatrix,
    alpha: *const c_void,
    b: *const KrylithMatrix,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let alpha = Array::one("alpha", alpha);
        create_from(a, "a", out, |a| {
            for_scalar!(a.scalar, T => {
                let (alpha, b) = a.ranks().agree(alpha.value().and_then(|alpha| Ok((alpha, matrix_at(b, "b")?))))?;
                a.typed::<T>("a")?.add(alpha, &b).map(KrylithMatrix::new)
            })
        })
    }
}

/// Makes diag(left) A diag(right). A null vector stands for ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_scaled(
    matrix: *const KrylithMatrix,
    left: *const KrylithVector,
    right: *const KrylithVector,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let shared = [("left", left.is_null().into()), ("right", right.is_null().into())];
    let make = |matrix: &KrylithMatrix| {
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            let open = || {
                let left = Reading::optional(left, "left", a.layout())?;
                Ok([left, Reading::optional(right, "right", a.column_layout())?])
            };
            let [left, right] = agreed(matrix.ranks(), &shared, open())?;
            a.scaled(left.as_deref(), right.as_deref()).map(KrylithMatrix::new)
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(matrix, "matrix", out, make) }
}

/// Makes A[row_indices, column_indices]. Each rank lists the global indices, from `base`, that become its own `rows`
/// and `columns`. They may come in any order and be other ranks', so this also permutes and redistributes a matrix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_submatrix(
    matrix: *const KrylithMatrix,
    base: c_int,
    rows: i64,
    row_indices: *const i64,
    columns: i64,
    column_indices: *const i64,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let rows = Array::new("row_indices", row_indices, rows, 1);
        let columns = Array::new("column_indices", column_indices, columns, 1);
        create_from(matrix, "matrix", out, |matrix| {
            for_scalar!(matrix.scalar, T => {
                let a = matrix.typed::<T>("matrix")?;
                let lists = || {
                    let rows = positions::<i64>(rows.read()?, base, a.shape().0, "row_indices")?;
                    Ok([rows, positions::<i64>(columns.read()?, base, a.shape().1, "column_indices")?])
                };
                let [rows, columns] = matrix.ranks().agree(lists())?;
                a.submatrix(&rows, &columns).map(KrylithMatrix::new)
            })
        })
    }
}
