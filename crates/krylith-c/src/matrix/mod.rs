//! The matrix's handle, its sizes, and new values.

mod algebra;
pub mod csr;
mod dirichlet;
pub mod triplets;

use crate::agreement::agreed;
use crate::arguments::{Array, give, invalid, lock, size};
use crate::context::device_memory;
use crate::conventions::checked_block_size;
use crate::handles::{Handle, create_from, destroy, find, with};
use crate::scalar::{KrylithScalar, check_type, for_scalar, scalar_of};
use crate::solver::{KrylithOp, op_named};
use crate::status::KrylithStatus;
use crate::vector::KrylithVector;
use csr::own_entries;
use krylith::{Context, Matrix, Op, Result, Scalar, Vector};
use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use triplets::Triplets;

/// A sparse matrix whose rows are spread over the ranks.
pub struct KrylithMatrix {
    context: Context,
    pub scalar: KrylithScalar,
    /// A `Matrix`.
    matrix: Mutex<Box<dyn Any + Send>>,
    /// Where new values go, if the matrix does not know that itself.
    triplets: Option<Triplets>,
}

impl Handle for KrylithMatrix {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }
}

impl KrylithMatrix {
    pub fn new<T: Scalar>(matrix: Matrix<T>) -> Self {
        let context = matrix.context().clone();
        KrylithMatrix { context, scalar: scalar_of::<T>(), matrix: Mutex::new(Box::new(matrix)), triplets: None }
    }

    /// The matrix as it is now, which later values do not change. The caller knows it as `name`.
    pub fn typed<T: Scalar>(&self, name: &str) -> Result<Matrix<T>> {
        check_type::<T>(self.scalar, name)?;
        Ok(lock(&self.matrix).downcast_ref::<Matrix<T>>().expect("the type has been checked").clone())
    }

    fn change<T: Scalar>(&self, body: impl FnOnce(&mut Matrix<T>) -> Result<()>) -> Result<()> {
        body(lock(&self.matrix).downcast_mut().expect("it is changed in its own type"))
    }
}

pub fn matrix_at<T: Scalar>(handle: *const KrylithMatrix, name: &str) -> Result<Matrix<T>> {
    find(handle, name)?.typed(name)
}

/// Gives the entries new values, in the order in which they were first given. If they were not given in arrays, that is
/// the order of krylith_matrix_copy_csr64. On an error nothing changes. A solver keeps the earlier values until
/// krylith_solver_update.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_set_values(
    matrix: *mut KrylithMatrix,
    entries: i64,
    values: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let values = unsafe { Array::new("values", values, entries, 1) };
    with(matrix, "matrix", |matrix| {
        for_scalar!(matrix.scalar, T => matrix.change::<T>(|a| match &matrix.triplets {
            Some(triplets) => triplets.refilled(matrix, a, values).map(|refilled| *a = refilled),
            None => a.set_values(matrix.ranks().agree(values.read())?),
        }))
    })
}

/// The same from an array on the context's GPU, unless the matrix came from COO, CSC or block arrays. The address and
/// `stream` are as for krylith_vector_borrow_device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_set_device_values(
    matrix: *mut KrylithMatrix,
    entries: i64,
    values_address: *mut c_void,
    stream: *mut c_void,
) -> KrylithStatus {
    with(matrix, "matrix", |matrix| {
        if matrix.triplets.is_some() {
            return Err(invalid("a matrix from COO, CSC or block arrays takes its values from the host".into()));
        }
        for_scalar!(matrix.scalar, T => {
            // SAFETY: the header's contract.
            let memory = |len| unsafe { device_memory(matrix.context(), values_address, len, stream) };
            let values = matrix.ranks().agree(size(entries, "entries").and_then(memory))?;
            matrix.change::<T>(|a| a.set_device_values(&values))
        })
    })
}

/// Declares that each run of `block_size` rows and columns belongs to one node. Each rank must own whole nodes.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_matrix_set_block_size(matrix: *mut KrylithMatrix, block_size: c_int) -> KrylithStatus {
    with(matrix, "matrix", |matrix| {
        let size = agreed(matrix.ranks(), &[("block_size", block_size.into())], checked_block_size(block_size))?;
        for_scalar!(matrix.scalar, T => matrix.change::<T>(|a| a.clone().with_block_size(size).map(|new| *a = new)))
    })
}

/// This rank's first global row, counted from 0, its numbers of rows and of stored entries, and the shape of the whole.
/// `first`, `rows`, `entries`, `global_rows` and `global_columns` may be null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_sizes(
    matrix: *const KrylithMatrix,
    first: *mut i64,
    rows: *mut i64,
    entries: *mut i64,
    global_rows: *mut i64,
    global_columns: *mut i64,
) -> KrylithStatus {
    with(matrix, "matrix", |matrix| {
        let sizes = for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            // Counting fetches the matrix from a device.
            let own = if entries.is_null() { 0 } else { own_entries(&a)? };
            [a.layout().owned().start, a.layout().local_len(), own, a.shape().0, a.shape().1]
        });
        for (out, size) in [first, rows, entries, global_rows, global_columns].into_iter().zip(sizes) {
            // SAFETY: the header's contract.
            unsafe { give(out, size as i64) }
        }
        Ok(())
    })
}

/// Makes a vector of zeros that can be y in y = op(A) x. So with KRYLITH_TRANSPOSE it can be x in y = A x.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_vector(
    matrix: *const KrylithMatrix,
    op: KrylithOp,
    out: *mut *mut KrylithVector,
) -> KrylithStatus {
    let make = |matrix: &KrylithMatrix| {
        let op = op_named(matrix.ranks(), op)?;
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            let layout = if op == Op::Plain { a.layout() } else { a.column_layout() };
            Vector::<T>::zeros(a.context(), layout).map(KrylithVector::new)
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(matrix, "matrix", out, make) }
}

/// Frees a matrix, or ignores null. Solvers that were given it stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_matrix_destroy(matrix: *mut KrylithMatrix) {
    destroy(matrix)
}
