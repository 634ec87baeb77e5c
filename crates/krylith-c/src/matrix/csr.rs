//! Matrices from CSR arrays, and back.

use super::KrylithMatrix;
use crate::agreement::agreed;
use crate::arguments::{Array, invalid, size};
use crate::context::{KrylithContext, device_memory};
use crate::conventions::check_base;
use crate::handles::{Handle, create_from, with};
use crate::scalar::{KrylithScalar, check_scalar, for_scalar};
use crate::status::KrylithStatus;
use krylith::memory::collected;
use krylith::{Context, Index, Matrix, Result, Scalar};
use std::ffi::{c_int, c_void};

pub struct Csr {
    base: c_int,
    rows: i64,
    width: i64,
    arrays: [Array; 3],
}

/// The width, the starts, the columns and the values.
type Checked<'a, T, I> = (usize, &'a [I], &'a [I], &'a [T]);

impl Csr {
    /// # Safety
    /// The arrays have the lengths that `krylith_matrix_create_csr32` states, for as long as the result exists.
    pub unsafe fn new<I>(
        base: c_int,
        [rows, width, entries]: [i64; 3],
        arrays: (*const I, *const I, *const c_void),
    ) -> Self {
        // SAFETY: the caller's promise.
        let arrays = unsafe { Array::csr(rows, entries, arrays.0, arrays.1, arrays.2) };
        Csr { base, rows, width, arrays }
    }

    /// The caller knows the width as `width_name`.
    fn checked<T, I: Index + Into<i64>>(&self, width_name: &str) -> Result<Checked<'_, T, I>> {
        let Csr { base, rows, width, arrays: [starts, columns, values] } = self;
        size(*rows, "rows")?;
        let width = size(*width, width_name)?;
        let starts = starts.read::<I>()?;
        if !(0..=1).contains(base) || starts[0].into() != i64::from(*base) {
            return Err(invalid(format!(
                "`base` is {base} and `starts[0]` is {}, but both must be 0 or both 1",
                starts[0]
            )));
        }
        Ok((width, starts, columns.read()?, values.read()?))
    }

    /// From 64-bit indices and doubles, of which this rank needs so many rows. Collective.
    pub fn gradient<T: Scalar>(&self, context: &Context, needed: usize) -> Result<Matrix<T>> {
        let converted = || {
            let (vertices, starts, columns, values) = self.checked::<f64, i64>("vertices")?;
            if starts.len() != needed + 1 {
                return Err(invalid(format!("the gradient has {} rows, but the matrix has {needed}", self.rows)));
            }
            Ok((vertices, starts, columns, collected(values.iter().copied().map(T::from_real))?))
        };
        let (vertices, starts, columns, values) = context.communicator().agree(converted())?;
        Matrix::from_csr(context, vertices, starts, columns, &values)
    }

    fn build<T: Scalar, I: Index + Into<i64>>(&self, context: &Context) -> Result<KrylithMatrix> {
        let (width, starts, columns, values) = context.communicator().agree(self.checked::<T, I>("global_rows"))?;
        square(Matrix::from_csr(context, width, starts, columns, values)?)
    }

    fn matrix<I: Index + Into<i64>>(&self, context: &KrylithContext, scalar: KrylithScalar) -> Result<KrylithMatrix> {
        agreed(context.ranks(), &[("scalar", scalar.into())], check_scalar(scalar))?;
        for_scalar!(scalar, T => self.build::<T, I>(&context.0))
    }
}

fn square<T: Scalar>(matrix: Matrix<T>) -> Result<KrylithMatrix> {
    match matrix.shape() {
        (rows, width) if rows == width => Ok(KrylithMatrix::new(matrix)),
        (rows, width) => Err(invalid(format!("`global_rows` is {width}, but {rows} rows were given in all"))),
    }
}

/// Copies a square matrix from CSR arrays that count from `base`, which is 0 or 1.
///
/// This rank has `rows` of the `global_rows`, after those of the ranks before it. `starts` has `rows` + 1 items, from
/// `base` to `entries` + `base`. `columns` and `values` have `entries` items. Columns are global, and may be in any
/// order; duplicates are summed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_csr32(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    global_rows: i64,
    entries: i64,
    starts: *const i32,
    columns: *const i32,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let sizes = [rows, global_rows, entries];
    // SAFETY: the header's contract.
    unsafe {
        let arrays = Csr::new(base, sizes, (starts, columns, values));
        create_from(context, "context", out, |context| arrays.matrix::<i32>(context, scalar))
    }
}

/// The same with 64-bit indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_csr64(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    global_rows: i64,
    entries: i64,
    starts: *const i64,
    columns: *const i64,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let sizes = [rows, global_rows, entries];
    // SAFETY: the header's contract.
    unsafe {
        let arrays = Csr::new(base, sizes, (starts, columns, values));
        create_from(context, "context", out, |context| arrays.matrix::<i64>(context, scalar))
    }
}

/// The arrays' addresses on a device, and the stream that they are ready on.
struct OnDevice {
    starts: *mut c_void,
    columns: *mut c_void,
    values: *mut c_void,
    stream: *mut c_void,
}

impl OnDevice {
    /// # Safety
    /// The arrays have the lengths that `krylith_matrix_create_csr32` states.
    unsafe fn matrix<I: Index>(
        self,
        context: &KrylithContext,
        scalar: KrylithScalar,
        [rows, width, entries]: [i64; 3],
    ) -> Result<KrylithMatrix> {
        let OnDevice { starts, columns, values, stream } = self;
        agreed(context.ranks(), &[("scalar", scalar.into())], check_scalar(scalar))?;
        for_scalar!(scalar, T => {
            let arrays = || {
                let rows = size(rows, "rows")?;
                let entries = size(entries, "entries")?;
                // SAFETY: the caller's promise.
                let arrays = unsafe {
                    (
                        device_memory::<I>(&context.0, starts, rows + 1, stream)?,
                        device_memory::<I>(&context.0, columns, entries, stream)?,
                        device_memory::<T>(&context.0, values, entries, stream)?,
                    )
                };
                Ok((size(width, "global_rows")?, arrays))
            };
            let (width, (starts, columns, values)) = context.ranks().agree(arrays())?;
            square(Matrix::from_device_csr(&context.0, width, &starts, &columns, &values)?)
        })
    }
}

/// As krylith_matrix_create_csr32, from arrays on the context's GPU, which count from their first start: 0 or 1. They
/// are copied there. Addresses and `stream` are as for krylith_vector_borrow_device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_device_csr32(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    rows: i64,
    global_rows: i64,
    entries: i64,
    starts_address: *mut c_void,
    columns_address: *mut c_void,
    values_address: *mut c_void,
    stream: *mut c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let arrays = OnDevice { starts: starts_address, columns: columns_address, values: values_address, stream };
    let sizes = [rows, global_rows, entries];
    // SAFETY: the header's contract.
    unsafe { create_from(context, "context", out, |context| arrays.matrix::<i32>(context, scalar, sizes)) }
}

/// The same with 64-bit indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_device_csr64(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    rows: i64,
    global_rows: i64,
    entries: i64,
    starts_address: *mut c_void,
    columns_address: *mut c_void,
    values_address: *mut c_void,
    stream: *mut c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let arrays = OnDevice { starts: starts_address, columns: columns_address, values: values_address, stream };
    let sizes = [rows, global_rows, entries];
    // SAFETY: the header's contract.
    unsafe { create_from(context, "context", out, |context| arrays.matrix::<i64>(context, scalar, sizes)) }
}

pub fn own_entries<T: Scalar>(matrix: &Matrix<T>) -> Result<usize> {
    matrix.layout().owned().map(|row| Ok(matrix.row(row)?.len())).sum()
}

/// Refuses arrays that cannot take this many rows.
pub fn check_csr<T>(rows: usize, base: c_int, [starts, columns, values]: [Array; 3]) -> Result<()> {
    check_base(base)?;
    if starts.rows() != rows + 1 {
        let given = starts.rows() as i64 - 1;
        return Err(invalid(format!("`rows` is {given}, but the matrix has {rows}")));
    }
    starts.check::<i64>(rows + 1)?;
    columns.check::<i64>(values.rows()).and(values.check::<T>(values.rows()))
}

/// Messages call the matrix `name`.
///
/// # Safety
/// The arrays are writable, and have been [checked](check_csr).
pub unsafe fn store_csr<T: Scalar>(matrix: &Matrix<T>, name: &str, base: i64, arrays: [Array; 3]) -> Result<()> {
    let [starts, columns, values] = arrays;
    let count = own_entries(matrix)?;
    if values.rows() != count {
        return Err(invalid(format!("`entries` is {}, but the {name} has {count}", values.rows())));
    }
    let mut at = 0;
    // SAFETY: the caller's promise.
    unsafe {
        starts.store_at(0, &[base])?;
        for (line, row) in matrix.layout().owned().enumerate() {
            for (column, value) in matrix.row(row)? {
                columns.store_at(at, &[column as i64 + base])?;
                values.store_at(at, &[value])?;
                at += 1;
            }
            starts.store_at(line + 1, &[at as i64 + base])?;
        }
    }
    Ok(())
}

/// Copies this rank's rows into CSR arrays that count from `base`. `rows` and `entries` are those of
/// krylith_matrix_sizes. Columns are global and sorted. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_copy_csr64(
    matrix: *const KrylithMatrix,
    base: c_int,
    rows: i64,
    entries: i64,
    starts: *mut i64,
    columns: *mut i64,
    values: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let arrays = Array::csr(rows, entries, starts, columns, values);
        with(matrix, "matrix", |matrix| {
            for_scalar!(matrix.scalar, T => {
                let a = matrix.typed::<T>("matrix")?;
                check_csr::<T>(a.layout().local_len(), base, arrays)?;
                store_csr(&a, "matrix", base.into(), arrays)
            })
        })
    }
}
