//! Entries that any rank contributes to any row of a matrix or a vector.
//!
//! [`Assembly`] takes them call by call, and [`ElementAssembly`] from a mesh on all threads. Both sum each entry in
//! one order: by rising rank, and then as the rank gave them.

mod block;
mod calls;
mod elements;
mod growing;
mod indices;
mod known;
mod locate;
mod outbox;
mod sums;

#[cfg(test)]
mod tests;

pub use calls::Assembly;
pub use elements::{ElementAssembly, ElementAssemblyBuilder};

use super::context::Context;
use super::matrix::Matrix;
use crate::base::error::Result;
use crate::base::scalar::{Index, Scalar};
use crate::comm::layout::Layout;

impl<T: Scalar> Matrix<T> {
    /// From (row, column, value) triplets that count from 0; duplicates are summed. Any rank may
    /// give any of them, and the rows are shared evenly. Collective.
    pub fn from_triplets<I: Index>(
        context: &Context,
        shape: (usize, usize),
        triplets: impl IntoIterator<Item = (I, I, T)>,
    ) -> Result<Self> {
        let even = |len| Layout::even(context.communicator(), len, 1);
        let mut assembly = Assembly::new(context, &even(shape.0)?).with_columns(&even(shape.1)?);
        triplets.into_iter().for_each(|(row, column, value)| assembly.add(row, column, value));
        assembly.into_matrix()
    }
}
