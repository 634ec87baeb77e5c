mod binary;
mod csv;
mod gallery;
mod numpy;
mod precisions;
mod round_trip;
mod shared;
mod text;

use crate::testing::alone;
use crate::{Complex, Context, InputFile, Layout, Matrix, Result, Scalar, Vector};
use std::io::Write;

/// Opens a file with these bytes, which only rank 0 needs to have.
fn open(context: &Context, bytes: impl AsRef<[u8]>) -> Result<InputFile> {
    let mut file = tempfile::Builder::new().suffix("sample").tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    InputFile::open(context, file.path())
}

fn matrix<T: Scalar>(bytes: impl AsRef<[u8]>) -> Result<Matrix<T>> {
    open(&alone(1), bytes)?.read_matrix()
}

fn vectors<T: Scalar>(bytes: impl AsRef<[u8]>) -> Result<Vec<Vec<T>>> {
    let context = alone(1);
    let file = open(&context, bytes)?;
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
    assert!(message.contains("sample: ") && words.iter().all(|word| message.contains(word)), "{message}");
}

/// No shorter start of the file is taken for a whole one.
fn assert_truncations_refused(bytes: &[u8]) {
    (0..bytes.len()).for_each(|len| assert_refused(matrix::<Complex<f64>>(&bytes[..len]), &[]));
}
