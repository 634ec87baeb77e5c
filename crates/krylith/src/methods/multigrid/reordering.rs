//! Renumbers a rank's nodes breadth first, if their given order would miss the cache at every entry.

use super::candidates::Candidates;
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::indexed::gather;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::ordering::breadth_first::breadth_first;

/// Fewer rows stay in cache in any order.
const LEAST_ROWS: usize = 1 << 15;

pub(super) struct Reordering {
    /// The given row for each new one, and the other way round.
    sources: Array<u32>,
    places: Array<u32>,
}

/// Whether, in a sample of runs of rows, many entries have no other near their column.
fn is_scattered(pattern: &Pattern, size: usize) -> bool {
    const RUN: usize = 256;
    let mut lines = 0;
    let mut entries = 0;
    for first in (0..8).map(|sample| hash(3, sample) as usize % (pattern.rows() - RUN * size)) {
        let columns = (first..first + RUN * size).step_by(size).flat_map(|row| pattern.columns_of(row));
        let mut run: Vec<usize> = columns.map(|&column| column as usize / (16 * size)).collect();
        entries += run.len();
        run.sort_unstable();
        run.dedup();
        lines += run.len();
    }
    4 * lines * size > entries
}

impl Reordering {
    /// Collective.
    pub fn is_needed<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
        let ranks = a.context().communicator();
        let size = a.block_size();
        let pattern = ranks.agree(a.local())?;
        ranks.any(pattern.rows() >= LEAST_ROWS.max(512 * size) && is_scattered(pattern, size))
    }

    /// Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>) -> Result<Self> {
        let context = a.context();
        let size = a.block_size();
        let arrays = || {
            let order = breadth_first(a.local()?, size)?;
            let rows = a.layout().local_len();
            let mut sources = memory::with_capacity(rows)?;
            let mut places = memory::zeroed(rows)?;
            sources.extend(order.iter().flat_map(|node| node * size as u32..(node + 1) * size as u32));
            sources.iter().zip(0..).for_each(|(&source, place)| places[source as usize] = place);
            let [sources, places] = [sources, places].map(|items| Array::from_vec(context.executor(), items));
            Ok(Reordering { sources, places })
        };
        context.communicator().agree(arrays())
    }

    /// Collective.
    pub fn matrix<T: Scalar>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let first = a.layout().owned().start;
        let global = |sources: &[u32]| memory::collected(sources.iter().map(|&row| first + row as usize));
        let order = a.context().communicator().agree(self.sources.host().and_then(global))?;
        a.submatrix(&order, &order)
    }

    pub fn reorder<D: Scalar>(&self, candidates: &mut Candidates<D>) -> Result<()> {
        if let Some(values) = &mut candidates.values {
            *values = Array::from_vec(values.executor(), values.pick(self.sources.host()?, candidates.count)?);
        }
        Ok(())
    }

    pub fn forward<S: Scalar>(&self, given: &Vector<S>, out: &mut Vector<S>) -> Result<()> {
        gather(given.array(), &self.sources, out.array_mut())
    }

    pub fn back<S: Scalar>(&self, reordered: &Vector<S>, out: &mut Vector<S>) -> Result<()> {
        gather(reordered.array(), &self.places, out.array_mut())
    }
}
