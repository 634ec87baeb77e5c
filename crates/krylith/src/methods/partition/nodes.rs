//! The groups of rows that a preconditioner expects on one rank, and side by side.

use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::hints::Hints;
use crate::methods::ordering::graph::Groups;
use crate::methods::padding::nodes::Nodes;

/// Whole blocks of `a` and of the hints' sizes; without either, the nodes of unlike size that multigrid would pad.
/// Collective.
pub(crate) fn node_groups<T: Scalar>(a: &Matrix<T>, hints: &Hints<T>) -> Result<Groups> {
    let size = a.block_size() as u32;
    let rows = a.layout().local_len() as u32;
    let mut earlier = a.context().communicator().agree(memory::collected((0..rows).map(|row| row - row % size)))?;
    if let Some(sizes) = &hints.block_sizes {
        let mut first = 0;
        for &size in sizes.iter() {
            (first + 1..first + size).for_each(|row| earlier[row] = row as u32 - 1);
            first += size;
        }
    } else if size == 1
        && let Some(nodes) = Nodes::new(a, hints.coordinates.as_ref())?
    {
        for rows in (0..nodes.count()).map(|node| nodes.rows_of(node)) {
            rows.iter().for_each(|&row| earlier[row as usize] = rows[0]);
        }
    }
    Ok(Groups::new(earlier))
}
