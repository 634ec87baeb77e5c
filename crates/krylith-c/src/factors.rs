//! The functions of the direct solver's factors.

use crate::arguments::Array;
use crate::handles::{Handle, create_from};
use crate::matrix::KrylithMatrix;
use crate::options;
use crate::queries::Query;
use crate::solver::{KrylithOp, KrylithSolver, op_named, with_solver};
use crate::status::KrylithStatus;
use std::ffi::{c_char, c_int, c_void};

/// One of the matrices of (R A C)[row_order, column_order] = L D U.
pub type KrylithFactor = c_int;

/// L, a triangle with a unit diagonal.
pub const KRYLITH_LOWER: KrylithFactor = 0;
/// D, which is diagonal, apart from 2 by 2 blocks if A is symmetric or Hermitian.
pub const KRYLITH_DIAGONAL: KrylithFactor = 1;
/// U, a triangle with a unit diagonal.
pub const KRYLITH_UPPER: KrylithFactor = 2;

/// # Safety
/// The arrays for the answer are writable.
unsafe fn ask(factors: *mut KrylithSolver, query: Query) -> KrylithStatus {
    // SAFETY: the caller's promise.
    with_solver(factors, |state| unsafe { state.session.answer(query) })
}

/// Factors a matrix now, in double precision, whatever method `options` names. `options` may be null.
/// KRYLITH_OPTIONS does not apply.
///
/// The result is a solver that also answers the krylith_factors_* calls. Solve with krylith_solve and
/// krylith_solve_many, factor another matrix with krylith_solver_update(factors, matrix, NULL, KRYLITH_REFRESH), and
/// free it with krylith_solver_destroy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_create(
    matrix: *const KrylithMatrix,
    options: *const c_char,
    out: *mut *mut KrylithSolver,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create_from(matrix, "matrix", out, |matrix| {
            let (_, options) = options::own(matrix.ranks(), options)?;
            let factors = KrylithSolver::for_matrix(matrix, options)?;
            factors.in_turn(|state| state.session.factor())?;
            Ok(factors)
        })
    }
}

/// The determinant's sign or phase, which is one value of the matrix's type, and the natural logarithm of its modulus.
/// With a zero pivot they are 0 and minus infinity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_slogdet(
    factors: *mut KrylithSolver,
    sign: *mut c_void,
    logarithm: *mut f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { ask(factors, Query::Slogdet([Array::one("sign", sign), Array::one("logarithm", logarithm)])) }
}

/// How many eigenvalues have each sign. It is an error unless the matrix is Hermitian, as a real symmetric one is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_inertia(
    factors: *mut KrylithSolver,
    positive: *mut i64,
    negative: *mut i64,
    zero: *mut i64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let counts = [Array::one("positive", positive), Array::one("negative", negative), Array::one("zero", zero)];
        ask(factors, Query::Inertia(counts))
    }
}

/// An estimate from below of the condition number in the 1-norm. With a zero pivot it is infinite.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_condition(factors: *mut KrylithSolver, out: *mut f64) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { ask(factors, Query::Condition(Array::one("out", out))) }
}

/// The `rows` items of the diagonal of the inverse. A singular matrix gives KRYLITH_NOT_SOLVED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_inverse_diagonal(
    factors: *mut KrylithSolver,
    rows: i64,
    out: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { ask(factors, Query::InverseDiagonal(Array::new("out", out, rows, 1))) }
}

/// The number of entries in this rank's rows of L, D or U. New values may change it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_entries(
    factors: *mut KrylithSolver,
    factor: KrylithFactor,
    out: *mut i64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { ask(factors, Query::Entries(factor, Array::one("out", out))) }
}

/// Copies L, D or U into CSR arrays that count from `base`, which is 0 or 1. `starts` has `rows` + 1 items. `columns`
/// and `values` have `entries` items, the number from krylith_factors_entries. Columns are global and sorted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_copy_csr64(
    factors: *mut KrylithSolver,
    factor: KrylithFactor,
    base: c_int,
    rows: i64,
    entries: i64,
    starts: *mut i64,
    columns: *mut i64,
    values: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { ask(factors, Query::Csr(factor, base, Array::csr(rows, entries, starts, columns, values))) }
}

/// For each of `rows` rows and columns of the factors, the matrix's one that stands there, counted from `base`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_orders(
    factors: *mut KrylithSolver,
    base: c_int,
    rows: i64,
    row_order: *mut i64,
    column_order: *mut i64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let orders = [Array::new("row_order", row_order, rows, 1), Array::new("column_order", column_order, rows, 1)];
        ask(factors, Query::Orders(base, orders))
    }
}

/// The diagonals of R and C: the power of two that each of `rows` rows and columns of the matrix is multiplied by.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_scales(
    factors: *mut KrylithSolver,
    rows: i64,
    row_scales: *mut f64,
    column_scales: *mut f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let array = |name, pointer: *mut f64| Array::new(name, pointer, rows, 1);
        ask(factors, Query::Scales([array("row_scales", row_scales), array("column_scales", column_scales)]))
    }
}

/// Solves op(L) x = b or op(U) x = b for `count` columns, stored one after another. Nothing is permuted, scaled or
/// verified. `x` may be `b`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_factors_solve_triangle(
    factors: *mut KrylithSolver,
    factor: KrylithFactor,
    op: KrylithOp,
    rows: i64,
    count: i64,
    b: *const c_void,
    x: *mut c_void,
) -> KrylithStatus {
    with_solver(factors, |state| {
        let op = op_named(state.session.ranks(), op)?;
        // SAFETY: the header's contract.
        unsafe {
            let arrays = [Array::new("b", b, rows, count), Array::new("x", x, rows, count)];
            state.session.answer(Query::Triangle(factor, op, arrays))
        }
    })
}
