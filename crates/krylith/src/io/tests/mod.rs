mod archive;
mod binary;
mod boeing;
mod csv;
mod gallery;
mod hypre;
mod matlab;
mod mutations;
mod numpy;
mod precisions;
mod round_trip;
mod shared;
mod text;

use crate::testing::{alone, collect, on_ranks};
use crate::{Complex, Context, InputFile, Layout, Matrix, Result, Scalar, Vector};
use std::io::Write;

/// Opens a file with these bytes, which only rank 0 needs to have.
fn open(context: &Context, bytes: impl AsRef<[u8]>) -> Result<InputFile> {
    let mut file = tempfile::Builder::new().suffix("sample").tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    InputFile::open(context, file.path())
}

fn folder_with(files: &[(&str, impl AsRef<[u8]>)]) -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("sample").tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// Opens a variable or a member.
fn open_member(context: &Context, bytes: &[u8], member: &str) -> Result<InputFile> {
    InputFile::open(context, folder_with(&[("file", bytes)]).path().join(format!("file:{member}")))
}

fn member_columns(bytes: &[u8], member: &str) -> Result<Vec<Vec<f64>>> {
    columns_of(&alone(1), |context| open_member(context, bytes, member))
}

/// The rows of the matrix, and the stored vectors.
fn system<T: Scalar>(bytes: impl AsRef<[u8]>) -> Result<[Vec<Vec<T>>; 2]> {
    let (a, vectors) = open(&alone(1), bytes)?.read_system()?;
    Ok([dense(&a), vectors.into_iter().map(Vector::into_vec).collect::<Result<_>>()?])
}

/// Every rank gets its own rows of the matrix, and of the only stored vector.
fn assert_system_on_ranks<const N: usize>(bytes: &[u8], matrix: [[f64; N]; N], vector: [f64; N]) {
    on_ranks(|context| {
        let (a, b) = open(context, bytes).unwrap().read_system::<f64>().unwrap();
        assert_eq!(dense(&a), matrix[a.layout().owned()]);
        assert_eq!(b.iter().map(collect).collect::<Vec<_>>(), [vector]);
    });
}

fn matrix<T: Scalar>(bytes: impl AsRef<[u8]>) -> Result<Matrix<T>> {
    open(&alone(1), bytes)?.read_matrix()
}

fn vectors<T: Scalar>(bytes: impl AsRef<[u8]>) -> Result<Vec<Vec<T>>> {
    columns_of(&alone(1), |context| open(context, bytes))
}

fn columns_of<T: Scalar>(context: &Context, open: impl FnOnce(&Context) -> Result<InputFile>) -> Result<Vec<Vec<T>>> {
    let file = open(context)?;
    let layout = Layout::even(context.communicator(), file.shape().0, 1)?;
    file.read_vectors(&layout)?.into_iter().map(Vector::into_vec).collect()
}

/// This rank's rows, in full.
fn dense<T: Scalar>(a: &Matrix<T>) -> Vec<Vec<T>> {
    let row = |row| {
        let mut values = vec![T::ZERO; a.shape().1];
        a.row(row).unwrap().for_each(|(column, value)| values[column] = value);
        values
    };
    a.layout().owned().map(row).collect()
}

fn gzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    let names_file = message.split_once(": ").is_some_and(|(path, _)| path.contains("sample"));
    assert!(names_file && words.iter().all(|word| message.contains(word)), "{message}");
}

/// No shorter start of the file is taken for a whole one.
fn assert_truncations_refused(bytes: &[u8]) {
    (0..bytes.len()).for_each(|len| assert_refused(matrix::<Complex<f64>>(&bytes[..len]), &[]));
}
