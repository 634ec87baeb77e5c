//! Some of a system's unknowns, as vectors of their own. A rank keeps the unknowns that it had, in their order.

use super::hints::Hints;
use crate::backend::array::Array;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::collectives::widest;
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;

pub(crate) struct Field {
    /// This rank's unknowns, by their global and their local index in the whole.
    indices: Vec<usize>,
    rows: Array<u32>,
    layout: Layout,
    block_size: usize,
}

/// How many of each node's unknowns are among the `rows`, if that is the same for all nodes that have any. Collective.
fn unknowns_per_node<T: Scalar>(a: &Matrix<T>, rows: &[u32]) -> Result<usize> {
    let size = a.block_size() as u32;
    let counts = rows.chunk_by(|one, next| one / size == next / size).map(|node| [node.len(); 2]);
    let [least, most] = a.context().communicator().fold(counts.fold([usize::MAX, 0], widest), widest)?;
    Ok(if least == most { least } else { 1 })
}

impl Field {
    /// The local rows of `a` that are members, and their hints. Collective.
    pub fn new<T: Scalar>(
        a: &Matrix<T>,
        hints: &Hints<T>,
        is_member: impl Fn(usize) -> bool,
    ) -> Result<(Self, Hints<T>)> {
        let context = a.context();
        let owned = a.layout().owned();
        let rows: Vec<u32> = (0..owned.len() as u32).filter(|&row| is_member(row as usize)).collect();
        let indices: Vec<usize> = rows.iter().map(|&row| owned.start + row as usize).collect();
        let layout = Layout::from_local_len(context.communicator(), rows.len())?;
        let mut hints = hints.restricted(a, &indices, context, &layout)?;
        let mut block_size = unknowns_per_node(a, &rows)?;
        if let Some(coordinates) = &mut hints.coordinates {
            if block_size == 1 {
                block_size = coordinates.unknowns_per_point(context.communicator())?;
            }
            *coordinates = coordinates.thinned(block_size);
        }
        Ok((Field { indices, rows: Array::from_vec(context.executor(), rows), layout, block_size }, hints))
    }

    /// Its block then has this block size.
    pub fn with_block_size(self, block_size: usize) -> Self {
        Field { block_size, ..self }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The entries of `a` in its rows and another field's columns. Collective.
    pub fn coupling<T: Scalar>(&self, a: &Matrix<T>, columns: &Field) -> Result<Matrix<T>> {
        a.submatrix(&self.indices, &columns.indices)
    }

    /// Those in its own columns. Collective.
    pub fn block<T: Scalar>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        self.coupling(a, self)?.with_block_size(self.block_size)
    }

    pub fn restrict<T: Scalar>(&self, whole: &Vector<T>, part: &mut Vector<T>) -> Result<()> {
        gather(whole.array(), &self.rows, part.array_mut())
    }

    /// Overwrites its unknowns in `whole`.
    pub fn insert<T: Scalar>(&self, part: &Vector<T>, whole: &mut Vector<T>) -> Result<()> {
        scatter(part.array(), &self.rows, Finish::Store, part.array(), whole.array_mut())
    }

    pub fn add<T: Scalar>(&self, part: &Vector<T>, whole: &mut Vector<T>) -> Result<()> {
        scatter(part.array(), &self.rows, Finish::Add, part.array(), whole.array_mut())
    }
}
