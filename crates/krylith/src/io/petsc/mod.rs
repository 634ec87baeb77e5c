//! PETSc's binary format: big-endian objects, one after another.
//!
//! A matrix is its class, rows, columns and entry count, each row's length, the columns and the
//! values. A vector is its class, its length and its values. Nothing says which type the values
//! have. Their width shows in where the `objects` end, and the rest in their `plausibility`.

mod description;
mod numbers;
mod objects;
mod plausibility;
mod read;
mod sample;
pub(crate) mod scalar;
mod triangle;
mod write;

pub(super) use read::{Outline, PetscFile};
pub(super) use write::write;

const MATRIX: i64 = 1_211_216;
const VECTOR: i64 = 1_211_214;
/// Also those of index sets, grids and the like, which are not read.
const CLASSES: std::ops::Range<i64> = 1_211_211..1_211_300;

/// The bytes in an integer, if a file that starts so is PETSc's.
pub(super) fn index_bytes(start: &[u8]) -> Option<u64> {
    let is_class = |width: &usize| CLASSES.into_iter().any(|id| start.starts_with(&id.to_be_bytes()[8 - width..]));
    [4, 8].into_iter().find(is_class).map(|width| width as u64)
}

/// `PETSC_INT_MAX`. In place of an entry count, it stands for the sum of the rows' lengths.
fn largest_integer(index_bytes: u64) -> i64 {
    if index_bytes == 4 { i32::MAX.into() } else { i64::MAX }
}
