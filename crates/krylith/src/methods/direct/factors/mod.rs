//! What the factorisations have in common.

pub(super) mod packing;

use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::{Op, Scalar};
use faer::dyn_stack::{MemBuffer, StackReq};
use faer::sparse::SymbolicSparseColMatRef;
use faer::traits::ComplexField;

/// The scalars that are factored.
pub(super) trait Double: Scalar + ComplexField<Real = f64> {}
impl Double for f64 {}
impl Double for num_complex::Complex64 {}

/// What a factorisation found on its diagonal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pivots {
    /// All have one sign, which proves the factors stable.
    Definite,
    /// They may be unstable. The pivots at these places were zero, and have been replaced.
    Unproved(Vec<usize>),
    /// There are no factors.
    Failed,
}

/// An analysis of a pattern in its final order, and the factors of the last values.
pub(super) trait Factors<T>: Send {
    /// The most memory that factoring takes, if it pivots as expected.
    fn bytes(&self) -> f64;

    /// The stored entries of the factors, likewise.
    fn entries(&self) -> usize;

    /// Factors a scaled matrix on the analysed pattern. Its rows need not be sorted.
    fn factor(&mut self, team: &Team, a: Csr<T>) -> Result<Pivots>;

    /// Overwrites `x` with op(A)⁻¹ x.
    fn solve(&mut self, op: Op, x: &mut [T]);
}

pub(super) fn exhausted<E>(_: E) -> Error {
    Error::new(ErrorKind::OutOfMemory, "out of memory in the direct solver")
}

pub(super) fn scratch(need: StackReq) -> Result<MemBuffer> {
    memory::fallible(|| MemBuffer::try_new(need))?.map_err(exhausted)
}

/// A square pattern with faer's indices. Its rows are faer's columns.
pub(super) struct Wide {
    pub starts: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Wide {
    pub fn new(pattern: &Pattern) -> Result<Self> {
        let columns = memory::collected(pattern.columns().iter().map(|&column| column as usize))?;
        Ok(Wide { starts: pattern.starts().to_vec(), columns })
    }

    /// The lower triangle and diagonal of a graph whose vertices are taken in this order.
    pub fn triangle(graph: &Pattern, order: &[u32], places: &[u32]) -> Result<Self> {
        let mut starts = memory::with_capacity(order.len() + 1)?;
        let mut columns = memory::with_capacity(graph.entries() / 2 + order.len())?;
        starts.push(0);
        for (row, &vertex) in order.iter().enumerate() {
            let neighbours = graph.columns_of(vertex as usize).iter().map(|&other| places[other as usize] as usize);
            columns.extend(neighbours.filter(|&column| column < row));
            columns.push(row);
            starts.push(columns.len());
        }
        Ok(Wide { starts, columns })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn columns_of(&self, row: usize) -> &[usize] {
        &self.columns[self.starts[row]..self.starts[row + 1]]
    }

    pub fn view(&self) -> SymbolicSparseColMatRef<'_, usize> {
        SymbolicSparseColMatRef::new_unsorted_checked(self.rows(), self.rows(), &self.starts, None, &self.columns)
    }
}
