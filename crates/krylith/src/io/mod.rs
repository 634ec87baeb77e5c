//! File formats and built-in problems.
//!
//! Rank 0 opens a file. Every format turns it into a stream of entries, which go to the ranks that own their rows, in
//! the order of the file; a sink there builds a matrix or vectors. Where all ranks see a PETSc file, each reads or
//! writes its own rows instead.

mod archive;
mod boeing;
mod entry;
pub(crate) mod foreign;
pub(crate) mod gallery;
mod header;
pub(crate) mod input;
mod limits;
mod matlab;
mod naming;
mod numpy;
mod opening;
pub(crate) mod output;
pub(crate) mod petsc;
mod place;
mod platform;
mod relay;
mod replacement;
mod sharing;
mod sink;
mod source;
mod symmetry;
mod text;

#[cfg(test)]
mod tests;

use crate::base::error::{Error, ErrorKind, Result};
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;

/// Shares rows so that ranks own whole blocks. Without a block size above 1, the cuts suit the small ones
/// that divide the rows, since a solver may yet detect one.
fn share_rows(communicator: &Communicator, rows: usize, block_size: Option<usize>) -> Result<Layout> {
    /// Keeps the ranks' shares within 2% of each other.
    const LEAST_BLOCKS_PER_RANK: usize = 50;
    let fits = |size: &usize| rows.is_multiple_of(*size) && rows / communicator.size() >= LEAST_BLOCKS_PER_RANK * size;
    let likely = [2, 3, 2, 5, 2, 7, 3].iter().fold(1, |size, factor| Some(size * factor).filter(fits).unwrap_or(size));
    Layout::even(communicator, rows, block_size.filter(|&size| size != 1).unwrap_or(likely))
}

fn read_failed(cause: std::io::Error) -> Error {
    use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    match cause.kind() {
        UnexpectedEof => truncated(),
        InvalidData | InvalidInput => Error::new(ErrorKind::InvalidInput, format!("the file is damaged: {cause}")),
        _ => Error::new(ErrorKind::Io, format!("cannot read: {cause}")),
    }
}

fn truncated() -> Error {
    Error::new(ErrorKind::InvalidInput, "the file ends too early: it is truncated")
}

fn write_failed(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write: {cause}"))
}
