//! The parts of a matrix: sets of unknowns that are apart from the rest, or only weakly tied to it.

use super::Matrix;
use super::ties::{Forest, Ties, outside};
use crate::backend::cpu::memory;
use crate::backend::cpu::rows::largest;
use crate::backend::gpu::ties::DeviceTies;
use crate::backend::rows::{RowSummary, STRONG};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;

/// Up to this share of detached rows, following their entries costs less than finding the parts.
const FEW: f64 = 0.02;
const LONGEST_FOLLOWED: usize = 256;

/// A number for each of a rank's rows.
pub(crate) struct Partition {
    pub labels: Vec<u32>,
    pub count: usize,
    /// The labels below this mean the same on all ranks; the others are each rank's own.
    pub shared: usize,
}

#[derive(Default)]
pub(crate) struct Parts {
    /// `None` if the matrix is all one part.
    pub partition: Option<Partition>,
    /// For each label, whether its part is a single row.
    pub is_lone: Vec<bool>,
    /// This rank's rows without a nonzero.
    pub empty_rows: Vec<u32>,
    /// Whether any rank has such a row, or one whose only nonzero is on the diagonal.
    pub has_empty_rows: bool,
    pub has_fixed_rows: bool,
}

/// Joins the ranks' parts, named by their first global rows, along `ties`. Gives the number of joined
/// parts, and pairs of a name of this rank's and its label. Collective.
fn join_ranks(ranks: &Communicator, layout: &Layout, ties: Vec<[usize; 2]>) -> Result<(usize, Vec<[usize; 2]>)> {
    let ties = ranks.gather(ties, 0)?;
    let mut names = ties.concat();
    names.sort_unstable();
    names.dedup();
    let place = |name: usize| names.partition_point(|&other| other < name) as u32;
    let mut forest = ranks.agree(Forest::new(names.len()))?;
    ties.iter().for_each(|&[a, b]| forest.join(place(a), place(b)));
    forest.flatten();
    let mut count = 0;
    let mut labelled: Vec<[usize; 2]> = ranks.agree(memory::with_capacity(names.len()))?;
    for (member, &root) in forest.0.iter().enumerate() {
        let label = labelled.get(root as usize).map_or(count, |first| first[1]);
        count += usize::from(root as usize == member);
        labelled.push([names[member], label]);
    }
    let owner = |pair: &[usize; 2]| layout.owner(pair[0]).expect("a row of the matrix");
    let parcels = labelled.chunk_by(|a, b| owner(a) == owner(b)).map(|run| (owner(&run[0]), run.to_vec()));
    let own = ranks.exchange(parcels)?.pop().map_or_else(Vec::new, |parcel| parcel.1);
    Ok((ranks.total(count)?, own))
}

/// Whether strong entries lead in two steps from a row to an earlier one and to a later one, where there are any.
/// If all rows do, no set of them is closed to the rest.
fn reaches_both_sides<T: Scalar>(a: &Matrix<T>, local: &Csr<T>, row: usize) -> bool {
    let strong = |row: usize| {
        let is_short = local.span(row).len() <= LONGEST_FOLLOWED;
        let entries = local.pairs(row).take(if is_short { usize::MAX } else { 0 });
        let least = if is_short { STRONG * largest(local.row(row).1) } else { 0.0 };
        entries.filter(move |entry| entry.1 != T::ZERO && entry.1.modulus() >= least).map(|entry| entry.0)
    };
    let reached = || {
        let owned = strong(row).filter(|&column| (column as usize) < local.rows());
        strong(row).chain(owned.flat_map(|column| strong(column as usize))).map(|column| a.global_column(column))
    };
    let own = a.layout().owned().start + row;
    let has_earlier = own == 0 || reached().any(|column| column < own);
    let has_later = own + 1 == a.shape().0 || reached().any(|column| column > own);
    has_earlier && has_later
}

/// How a rank's rows hang together.
struct LocalParts {
    /// For each row, the first of its part.
    roots: Vec<u32>,
    /// Pairs of such a root and a ghost that it is tied to.
    ghost_ties: Vec<[usize; 2]>,
}

/// Collective.
fn on_host<T: Scalar>(a: &Matrix<T>) -> Result<Option<LocalParts>> {
    let ranks = a.context().communicator();
    let team = a.context().team();
    let rows = a.layout().local_len();
    let mut ties = ranks
        .agree(a.local().and_then(|local| Ties::prepare(team, local, a.layout().owned().start, &a.halo().ghosts)))?;
    ties.share(team, a.halo())?;
    let roots = ranks.agree(ties.local_parts(team))?;
    let mut ghost_ties = Vec::new();
    for row in (0..rows).filter(|_| !a.halo().ghosts.is_empty()) {
        let ghosts = ties.of_row(row, |column| column as usize >= rows);
        ghost_ties.extend(ghosts.map(|column| [roots[row] as usize, column as usize - rows]));
    }
    Ok(Some(LocalParts { roots, ghost_ties }))
}

/// The same on a device. `None` if it shows that the whole matrix is one part.
fn on_device<T: Scalar>(a: &Matrix<T>) -> Result<Option<LocalParts>> {
    let ranks = a.context().communicator();
    let halo = a.halo();
    let rows = a.layout().local_len();
    let prepare = || {
        let shared = a.entries().excerpt(halo.shared.iter().map(|&row| row as usize))?;
        Ok((DeviceTies::new(a.entries().on_device()?, &a.column_numbering())?, shared))
    };
    let (mut ties, shared) = ranks.agree(prepare())?;
    let mut outcome = halo.update_ghosts(&mut ties.largest, 1);
    let (starts, entries) =
        halo.fetch_lists(|row, list| list.extend(outside(shared.pairs(row), rows, |column| a.global_column(column))))?;
    outcome = outcome.and_then(|()| ties.find_single(&starts, &entries));
    outcome = outcome.and(halo.update_ghosts(&mut ties.is_single, 1));
    let found = outcome.and_then(|()| ties.roots()).and_then(|(roots, count)| {
        if ranks.size() == 1 && count == 1 {
            return Ok(None);
        }
        let mut roots = roots.into_vec()?;
        let ghosts = roots.drain(rows..).enumerate().map(|(ghost, root)| [root as usize, ghost]);
        let ghost_ties = ghosts.filter(|tie| tie[0] < rows).collect();
        Ok(Some(LocalParts { roots, ghost_ties }))
    });
    ranks.agree(found)
}

impl Parts {
    /// Collective.
    pub(super) fn new<T: Scalar>(a: &Matrix<T>) -> Result<Self> {
        // In a grid's order only the first and the last row lack a neighbour on one side. A device shows that by itself.
        let detachment = a.summarise(RowSummary::Detachment)?;
        let detached = detachment.norm1()?;
        if detached <= 2.0 {
            return Ok(Parts::default());
        }
        let ranks = a.context().communicator();
        // A device finds the parts sooner than its host would get the rows.
        if detached <= FEW * a.shape().0 as f64 && !a.context().has_gpu() {
            let local = a.local()?;
            let detachment = detachment.as_slice()?;
            let is_tied = |row: usize| detachment[row] == T::ZERO || reaches_both_sides(a, local, row);
            if !ranks.any(!(0..local.rows()).all(is_tied))? {
                return Ok(Parts::default());
            }
        }
        drop(detachment);
        let mut parts = Parts::default();
        let isolation = a.summarise(RowSummary::Isolation)?;
        if isolation.norm_inf()? > 0.0 {
            let isolation = ranks.agree(isolation.as_slice())?;
            parts.empty_rows.extend((0..).zip(isolation).filter(|row| row.1.real() == 2.0).map(|row| row.0));
            parts.has_empty_rows = ranks.any(!parts.empty_rows.is_empty())?;
            parts.has_fixed_rows = ranks.any(isolation.contains(&T::ONE))?;
        }
        parts.label(a)?;
        Ok(parts)
    }

    fn label<T: Scalar>(&mut self, a: &Matrix<T>) -> Result<()> {
        let ranks = a.context().communicator();
        let first = a.layout().owned().start;
        let found = if a.context().has_gpu() { on_device(a)? } else { on_host(a)? };
        let Some(LocalParts { roots, ghost_ties }) = found else { return Ok(()) };
        let ghost_names = a.halo().fetch_with(|row| first + roots[row] as usize)?;
        let mut ties: Vec<_> = ghost_ties.iter().map(|&[root, ghost]| [first + root, ghost_names[ghost]]).collect();
        ties.sort_unstable();
        ties.dedup();
        let (shared, joined) = join_ranks(ranks, a.layout(), ties)?;

        let mut joined = joined.into_iter().peekable();
        let mut labels = roots;
        self.is_lone = vec![false; shared];
        for row in 0..labels.len() {
            let root = labels[row] as usize;
            labels[row] = if root < row {
                self.is_lone[labels[root] as usize] = false;
                labels[root]
            } else if let Some([_, label]) = joined.next_if(|pair| pair[0] == first + row) {
                label as u32
            } else {
                self.is_lone.push(true);
                self.is_lone.len() as u32 - 1
            };
        }
        let count = self.is_lone.len();
        if shared + ranks.total(count - shared)? > 1 {
            self.partition = Some(Partition { labels, count, shared });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{Reference, on_ranks};

    #[test]
    fn ranks_tell_a_detached_row_from_a_detached_part() {
        let cut = |is_cut: &(dyn Fn(usize, usize) -> bool + Sync)| {
            let mut grid = Reference::<f64>::laplacian(&[30, 20], 0.0);
            grid.0.iter_mut().enumerate().for_each(|(i, row)| row.retain(|entry| !is_cut(i, entry.0)));
            grid
        };
        let detached_row = cut(&|i, j| i == 75 && j < i);
        let one_way = cut(&|i, j| i >= 570 && j < 570);
        let apart = cut(&|i, j| (i < 300) != (j < 300));
        on_ranks(|context| {
            let has_parts = |a: &Reference<f64>| a.matrix(context).parts().unwrap().partition.is_some();
            assert!(!has_parts(&detached_row) && has_parts(&one_way) && has_parts(&apart));
        });
    }
}
