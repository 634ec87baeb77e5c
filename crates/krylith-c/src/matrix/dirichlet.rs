//! Dirichlet conditions.

use super::KrylithMatrix;
use crate::agreement::agreed;
use crate::arguments::Array;
use crate::conventions::positions;
use crate::handles::with;
use crate::scalar::for_scalar;
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Reading, Writing};
use krylith::{Matrix, Result, Scalar};
use std::ffi::{c_int, c_void};

/// The arguments that all these functions have.
struct Given {
    base: c_int,
    indices: Array,
    diagonal: Array,
    x: *const KrylithVector,
    b: *mut KrylithVector,
}

struct Conditions<T: Scalar> {
    rows: Vec<usize>,
    diagonal: T,
    /// The right-hand side, and the boundary values.
    vectors: Option<(Writing<T>, Reading<T>)>,
}

impl Given {
    /// # Safety
    /// `indices` is null or has `count` items, and `diagonal` one, for as long as the result exists.
    unsafe fn new(
        base: c_int,
        (count, indices): (i64, *const i64),
        diagonal: *const c_void,
        x: *const KrylithVector,
        b: *mut KrylithVector,
    ) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            Given {
                base,
                indices: Array::new("indices", indices, count, 1),
                diagonal: Array::one("diagonal", diagonal),
                x,
                b,
            }
        }
    }

    /// Collective.
    fn checked<T: Scalar>(&self, a: &Matrix<T>, needs_vectors: bool) -> Result<Conditions<T>> {
        let has_vectors = needs_vectors || !self.x.is_null() || !self.b.is_null();
        let open = || {
            Ok(Conditions {
                rows: positions::<i64>(self.indices.read()?, self.base, a.shape().0, "indices")?,
                diagonal: self.diagonal.value()?,
                vectors: has_vectors
                    .then(|| Writing::with_input(a.layout(), (self.b, "b"), (self.x, "x")))
                    .transpose()?,
            })
        };
        agreed(a.context().communicator(), &[("b", has_vectors.into())], open())
    }
}

impl<T: Scalar> Conditions<T> {
    /// Moves the boundary values, as the columns of `a` carry them, into the right-hand side. Collective.
    fn lift(self, a: &Matrix<T>) -> Result<()> {
        let Some((mut b, x)) = self.vectors else { return Ok(()) };
        a.lift_boundary_values(&self.rows, self.diagonal, &x, &mut b)?;
        b.finish()
    }
}

/// Zeroes `count` global rows, which count from `base`, and puts the value `diagonal` on their diagonal. Any rank may
/// name any row. The zeros stay stored, and a missing diagonal entry is inserted. Unless both vectors are null, those
/// rows of b become `diagonal` times x, so that the solution has the values of x there. On an error nothing changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_zero_rows(
    matrix: *mut KrylithMatrix,
    base: c_int,
    count: i64,
    indices: *const i64,
    diagonal: *const c_void,
    x: *const KrylithVector,
    b: *mut KrylithVector,
) -> KrylithStatus {
    fn zero<T: Scalar>(a: &mut Matrix<T>, given: Given) -> Result<()> {
        let conditions = given.checked(a, false)?;
        let mut zeroed = a.clone();
        zeroed.zero_rows(&conditions.rows, conditions.diagonal)?;
        if conditions.vectors.is_some() {
            // The columns stay in the matrix, so none moves into the other rows of b.
            conditions.lift(&Matrix::from_diagonal(&a.zero_vector()?)?)?;
        }
        *a = zeroed;
        Ok(())
    }
    // SAFETY: the header's contract.
    let given = unsafe { Given::new(base, (count, indices), diagonal, x, b) };
    with(matrix, "matrix", |matrix| for_scalar!(matrix.scalar, T => matrix.change::<T>(|a| zero(a, given))))
}

/// The same, but it zeroes those columns too, which keeps the symmetry, and subtracts from b what they gave with x.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_zero_rows_and_columns(
    matrix: *mut KrylithMatrix,
    base: c_int,
    count: i64,
    indices: *const i64,
    diagonal: *const c_void,
    x: *const KrylithVector,
    b: *mut KrylithVector,
) -> KrylithStatus {
    fn zero<T: Scalar>(a: &mut Matrix<T>, given: Given) -> Result<()> {
        let conditions = given.checked(a, false)?;
        let mut zeroed = a.clone();
        zeroed.zero_rows_and_columns(&conditions.rows, conditions.diagonal)?;
        conditions.lift(a)?;
        *a = zeroed;
        Ok(())
    }
    // SAFETY: the header's contract.
    let given = unsafe { Given::new(base, (count, indices), diagonal, x, b) };
    with(matrix, "matrix", |matrix| for_scalar!(matrix.scalar, T => matrix.change::<T>(|a| zero(a, given))))
}

/// Does to b alone what krylith_matrix_zero_rows_and_columns does, for a later right-hand side. It needs a copy of the
/// matrix from before the columns were zeroed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_lift_boundary_values(
    matrix: *const KrylithMatrix,
    base: c_int,
    count: i64,
    indices: *const i64,
    diagonal: *const c_void,
    x: *const KrylithVector,
    b: *mut KrylithVector,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let given = unsafe { Given::new(base, (count, indices), diagonal, x, b) };
    with(matrix, "matrix", |matrix| {
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            given.checked(&a, true)?.lift(&a)
        })
    })
}
