//! Turns a caller's indices into checked ones.

use crate::base::error::{Error, Result, invalid};
use crate::base::scalar::Index;

/// Stands for an index that is to be skipped.
pub(super) const MARKED: usize = usize::MAX;

/// The indices that are valid along one side of a matrix.
#[derive(Clone, Copy)]
pub(super) struct Side {
    /// What a message calls an index.
    pub name: &'static str,
    pub len: usize,
    pub skip_negative: bool,
}

impl Side {
    #[inline(always)]
    pub fn skips<I: Index>(self, index: I) -> bool {
        self.skip_negative && (index.position() as isize) < 0
    }

    /// The index, or [`MARKED`].
    #[inline(always)]
    pub fn checked<I: Index>(self, index: I) -> Result<usize> {
        match index.position() {
            position if position < self.len => Ok(position),
            _ if self.skips(index) => Ok(MARKED),
            _ => Err(self.outside(&index)),
        }
    }

    #[cold]
    fn outside(self, index: &dyn std::fmt::Display) -> Error {
        invalid!("{} index {index} is outside 0..{}", self.name, self.len)
    }

    /// Lists the unknowns of nodes that have `size` each. Those of a skipped node are [`MARKED`].
    #[inline(always)]
    pub fn list<I: Index>(self, nodes: &[I], size: usize, unknowns: &mut Vec<usize>) -> Result<()> {
        unknowns.resize(nodes.len() * size, 0);
        if size == 1 {
            for (unknown, &node) in unknowns.iter_mut().zip(nodes) {
                *unknown = self.checked(node)?;
            }
            return Ok(());
        }
        for (unknowns, &node) in unknowns.chunks_exact_mut(size).zip(nodes) {
            match self.checked(node)? {
                MARKED => unknowns.fill(MARKED),
                node => unknowns.iter_mut().zip(node * size..).for_each(|(slot, unknown)| *slot = unknown),
            }
        }
        Ok(())
    }
}
