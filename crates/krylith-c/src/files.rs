//! Matrices and vectors in files.

use crate::agreement::agreed;
use crate::arguments::{give, invalid, required, text};
use crate::context::KrylithContext;
use crate::conventions::checked_block_size;
use crate::handles::{Handle, create_from, with};
use crate::matrix::KrylithMatrix;
use crate::scalar::{KrylithScalar, check_scalar, for_scalar, scalar_with};
use crate::status::{KrylithStatus, c_string};
use crate::vector::{KrylithVector, Reading, Writing};
use krylith::{Assembly, Communicator, InputFile, OutputFile, Result, Scalar, Vector};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::slice::from_ref;

thread_local! {
    static WARNINGS: RefCell<CString> = RefCell::default();
}

/// Collective.
///
/// # Safety
/// `path` is null, or a string that ends in a zero byte and outlives the result.
unsafe fn agreed_path<'a>(ranks: &Communicator, path: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    ranks.agree(unsafe { text(path, "path") }.and_then(|path| required(path, "path")))
}

/// What a file's header tells: the shape, the narrowest type that holds its values, the number of vectors that are
/// stored after a matrix, and what the user should know, as lines that last until this thread's next such call.
/// `global_rows`, `global_columns`, `narrowest`, `vectors` and `warnings` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_file_describe(
    context: *const KrylithContext,
    path: *const c_char,
    global_rows: *mut i64,
    global_columns: *mut i64,
    narrowest: *mut KrylithScalar,
    vectors: *mut i64,
    warnings: *mut *const c_char,
) -> KrylithStatus {
    with(context, "context", |context| {
        // SAFETY: the header's contract.
        let file = InputFile::open(&context.0, unsafe { agreed_path(context.ranks(), path) }?)?;
        let scalar = scalar_with(file.is_complex(), file.is_single_precision());
        WARNINGS.set(c_string(&file.warnings().join("\n")));
        // SAFETY: the header's contract.
        unsafe {
            give(global_rows, file.shape().0 as i64);
            give(global_columns, file.shape().1 as i64);
            give(narrowest, scalar);
            give(vectors, file.stored_vector_count() as i64);
            give(warnings, WARNINGS.with_borrow(|text| text.as_ptr()));
        }
        Ok(())
    })
}

/// Reads a matrix in any format that the command knows, told by its content. The ranks share its rows evenly, in whole
/// blocks of `block_size` rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_read(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    block_size: c_int,
    path: *const c_char,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create_from(context, "context", out, |context| {
            let shared = [("scalar", scalar.into()), ("block_size", block_size.into())];
            let size = agreed(context.ranks(), &shared, check_scalar(scalar).and(checked_block_size(block_size)))?;
            let file = InputFile::open(&context.0, agreed_path(context.ranks(), path)?)?.with_block_size(size);
            for_scalar!(scalar, T => file.read_matrix::<T>().map(KrylithMatrix::new))
        })
    }
}

/// Writes a matrix, whole or not at all, in the format of the extension: .mtx, .petsc or .npz. `b` is null, or a vector
/// to store after it, which only .petsc can hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_write(
    matrix: *const KrylithMatrix,
    b: *const KrylithVector,
    path: *const c_char,
) -> KrylithStatus {
    with(matrix, "matrix", |matrix| {
        // SAFETY: the header's contract.
        let path = unsafe { agreed_path(matrix.ranks(), path) }?;
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            let shared = [("b", b.is_null().into())];
            match agreed(matrix.ranks(), &shared, Reading::<T>::optional(b, "b", a.layout()))? {
                Some(b) => OutputFile::create(a.context(), path)?.write_system(&a, from_ref(&b)),
                None => a.write(path),
            }
        })
    })
}

/// The same entries in the layout of `like`. Collective.
fn moved<T: Scalar>(vector: Vector<T>, like: &Vector<T>) -> Result<Vector<T>> {
    if vector.layout() == like.layout() || vector.layout().global_len() != like.layout().global_len() {
        return Ok(vector);
    }
    let mut assembly = Assembly::new(like.context(), like.layout());
    let entries = like.context().communicator().agree(vector.as_slice())?;
    vector.layout().owned().zip(entries).for_each(|(row, &value)| assembly.insert_entry(row, value));
    let mut moved = like.zeros_like()?;
    assembly.apply_to(&mut moved).map(|()| moved)
}

/// One of a file's columns, or of the vectors after its matrix, in the layout of `like`. Collective.
fn read_column<T: Scalar>(like: &Vector<T>, path: &str, column: i64) -> Result<Vector<T>> {
    let file = InputFile::open(like.context(), path)?;
    let mut columns = match file.stored_vector_count() {
        0 => file.read_vectors(like.layout())?,
        _ => file.read_system()?.1,
    };
    match usize::try_from(column) {
        Ok(column) if column < columns.len() => moved(columns.swap_remove(column), like),
        _ => Err(invalid(format!("{path}: `column` is {column}, but must be from 0 to {}", columns.len() as i64 - 1))),
    }
}

/// Overwrites a vector with a file's `column`, counted from 0, or with that one of the vectors stored after a matrix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_read(
    vector: *mut KrylithVector,
    column: i64,
    path: *const c_char,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        // SAFETY: the header's contract.
        let path = unsafe { agreed_path(own.ranks(), path) }?;
        for_scalar!(own.scalar, T => {
            let mut vector = agreed(own.ranks(), &[("column", column)], Writing::<T>::new(vector, "vector"))?;
            let read = read_column(&vector, path, column)?;
            vector.copy_from(&read)?;
            vector.finish()
        })
    })
}

/// Writes a vector's owned entries, whole or not at all, in the format of the extension, such as .mtx, .petsc or .npy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_write(vector: *const KrylithVector, path: *const c_char) -> KrylithStatus {
    with(vector, "vector", |own| {
        // SAFETY: the header's contract.
        let path = unsafe { agreed_path(own.ranks(), path) }?;
        for_scalar!(own.scalar, T => own.ranks().agree(Reading::<T>::new(vector, "vector"))?.write(path))
    })
}
