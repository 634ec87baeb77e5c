//! Matrices from CSR arrays.

use crate::arguments::{Array, create, destroy, invalid, lock, required, size};
use crate::context::KrylithContext;
use crate::session::{AnySession, Session};
use crate::status::{KrylithStatus, guarded};
use krylith::memory::collected;
use krylith::{Complex, Context, Index, Matrix, Options, Result, Scalar};
use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

/// The type of a matrix's values, and of all the vectors that go with it.
pub type KrylithScalar = c_int;

/// float
pub const KRYLITH_FLOAT: KrylithScalar = 1;
/// double
pub const KRYLITH_DOUBLE: KrylithScalar = 2;
/// float _Complex, or std::complex<float>
pub const KRYLITH_COMPLEX_FLOAT: KrylithScalar = 3;
/// double _Complex, or std::complex<double>
pub const KRYLITH_COMPLEX_DOUBLE: KrylithScalar = 4;

/// A square sparse matrix.
pub struct KrylithMatrix(Mutex<Box<dyn AnyMatrix>>);

pub trait AnyMatrix: Any + Send {
    fn copy(&self) -> Box<dyn AnyMatrix>;
    fn context(&self) -> &Context;
    fn scalar(&self) -> KrylithScalar;
    fn set_values(&mut self, values: Array) -> Result<()>;
    fn session(&self, options: Options) -> Box<dyn AnySession>;
}

impl<T: Scalar> AnyMatrix for Matrix<T> {
    fn copy(&self) -> Box<dyn AnyMatrix> {
        Box::new(self.clone())
    }

    fn context(&self) -> &Context {
        Matrix::context(self)
    }

    fn scalar(&self) -> KrylithScalar {
        match (T::IS_COMPLEX, T::IS_SINGLE) {
            (false, true) => KRYLITH_FLOAT,
            (false, false) => KRYLITH_DOUBLE,
            (true, true) => KRYLITH_COMPLEX_FLOAT,
            (true, false) => KRYLITH_COMPLEX_DOUBLE,
        }
    }

    fn set_values(&mut self, values: Array) -> Result<()> {
        let values = Matrix::context(self).communicator().agree(values.read())?;
        Matrix::set_values(self, values)
    }

    fn session(&self, options: Options) -> Box<dyn AnySession> {
        Box::new(Session::new(self.clone(), options))
    }
}

impl KrylithMatrix {
    /// The matrix as it is now, which later values do not change.
    pub fn snapshot(&self) -> Box<dyn AnyMatrix> {
        lock(&self.0).copy()
    }
}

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

    /// From 64-bit indices and doubles, with the rows and the type of `a`. Collective.
    pub fn gradient<T: Scalar>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let converted = || {
            let (vertices, starts, columns, values) = self.checked::<f64, i64>("vertices")?;
            let needed = a.layout().local_len();
            if starts.len() != needed + 1 {
                return Err(invalid(format!("the gradient has {} rows, but the matrix has {needed}", self.rows)));
            }
            Ok((vertices, starts, columns, collected(values.iter().copied().map(T::from_real))?))
        };
        let (vertices, starts, columns, values) = a.context().communicator().agree(converted())?;
        Matrix::from_csr(a.context(), vertices, starts, columns, &values)
    }

    fn build<T: Scalar, I: Index + Into<i64>>(&self, context: &Context) -> Result<Box<dyn AnyMatrix>> {
        let (width, starts, columns, values) = context.communicator().agree(self.checked::<T, I>("global_rows"))?;
        let matrix = Matrix::from_csr(context, width, starts, columns, values)?;
        match matrix.shape() {
            (rows, _) if rows == width => Ok(Box::new(matrix)),
            (rows, _) => Err(invalid(format!("`global_rows` is {width}, but {rows} rows were given in all"))),
        }
    }

    fn matrix<I: Index + Into<i64>>(
        &self,
        context: Option<&KrylithContext>,
        scalar: KrylithScalar,
    ) -> Result<KrylithMatrix> {
        let context = &required(context, "context")?.0;
        let known = (KRYLITH_FLOAT..=KRYLITH_COMPLEX_DOUBLE).contains(&scalar).then_some(());
        context
            .communicator()
            .agree(known.ok_or_else(|| invalid(format!("`scalar` is {scalar}, which is no type"))))?;
        let build = match scalar {
            KRYLITH_FLOAT => Self::build::<f32, I>,
            KRYLITH_DOUBLE => Self::build::<f64, I>,
            KRYLITH_COMPLEX_FLOAT => Self::build::<Complex<f32>, I>,
            _ => Self::build::<Complex<f64>, I>,
        };
        build(self, context).map(|matrix| KrylithMatrix(Mutex::new(matrix)))
    }
}

/// Copies a matrix from CSR arrays that count from `base`, which is 0 or 1.
///
/// This rank has `rows` of the `global_rows`, after those of the ranks before it. `starts` has `rows` + 1 items, from
/// `base` to `entries` + `base`. `columns` and `values` have `entries` items. Columns are global, and may be in any
/// order; duplicates are summed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_csr32(
    context: Option<&KrylithContext>,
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
    unsafe { create(out, || Csr::new(base, sizes, (starts, columns, values)).matrix::<i32>(context, scalar)) }
}

/// The same with 64-bit indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_csr64(
    context: Option<&KrylithContext>,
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
    unsafe { create(out, || Csr::new(base, sizes, (starts, columns, values)).matrix::<i64>(context, scalar)) }
}

/// Gives the entries new values, in the order in which they were first given. On an error nothing changes.
/// A solver keeps the earlier values until krylith_solver_update.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_set_values(
    matrix: *mut KrylithMatrix,
    entries: i64,
    values: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let (matrix, values) = unsafe { (matrix.as_ref(), Array::new("values", values, entries, 1)) };
    guarded(|| Ok(lock(&required(matrix, "matrix")?.0).set_values(values)?))
}

/// Frees a matrix, or ignores null. Solvers that were given it stay usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_destroy(matrix: *mut KrylithMatrix) {
    // SAFETY: the header's contract.
    unsafe { destroy(matrix) }
}
