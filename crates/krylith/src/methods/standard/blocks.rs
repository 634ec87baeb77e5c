//! Finds the number of unknowns per node from a matrix's pattern.

use crate::backend::excerpt::Excerpt;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

const LARGEST: usize = 8;
const SAMPLES: usize = 400;
/// The rows of a node reach nearly the same nodes. Neighbouring rows of a scalar 3D stencil share 6 of 7.
const LEAST_SHARED: f64 = 0.95;

/// What a sample shows of one block size.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    rows: usize,
    /// Over those rows: the nodes that each reaches, and the nodes that its whole node reaches.
    own: usize,
    shared: usize,
    /// The entries between unknowns whose places in their nodes are not adjacent.
    distant: usize,
}

impl Counts {
    fn look_like_nodes(self, size: usize) -> bool {
        let is_line_of_a_thin_grid = size > 3 && self.distant == 0;
        let is_shared = self.own as f64 >= LEAST_SHARED * self.shared as f64;
        self.rows > 0 && self.own >= 2 * self.rows && is_shared && !is_line_of_a_thin_grid
    }
}

/// The first rows of this rank's part of the sample for nodes of this size.
#[inline(always)]
fn picks<T: Scalar>(a: &Matrix<T>, size: usize) -> impl Iterator<Item = usize> + Clone {
    let Range { start, end } = a.layout().owned();
    let nodes = a.shape().0 / size;
    let count = if nodes < 2 || !a.layout().has_whole_blocks(size) { 0 } else { nodes.min(SAMPLES) };
    let picks = (0..count).map(move |k| if nodes <= SAMPLES { k } else { hash(0, k as u64) as usize % nodes });
    picks.map(move |node| node * size).filter(move |row| (start..end).contains(row)).map(move |row| row - start)
}

/// What those show. `reached` is scratch space.
fn sample<T: Scalar, const SIZE: usize>(a: &Matrix<T>, local: &Excerpt<T>, reached: &mut Vec<usize>) -> Counts {
    let mut counts = Counts::default();
    let firsts = picks(a, SIZE);
    let entries = |first: usize| (first..first + SIZE).map(|row| local.columns_of(row).len()).sum::<usize>();
    let mut entries_left: usize = firsts.clone().map(entries).sum();
    for first in firsts {
        // The rest of the sample adds no more to `own` than it has entries, and at least as much to `shared`.
        let is_hopeless = ((counts.own + entries_left) as f64) < LEAST_SHARED * (counts.shared + entries_left) as f64;
        if is_hopeless && a.layout().ranks() == 1 {
            break;
        }
        entries_left -= entries(first);
        // Fixed unknowns and the rare dense row say nothing about the rest.
        if (first..first + SIZE).any(|row| !(2..2000).contains(&local.columns_of(row).len())) {
            continue;
        }
        reached.clear();
        for place in 0..SIZE {
            let mut last = usize::MAX;
            for column in local.columns_of(first + place).iter().map(|&column| a.global_column(column)) {
                counts.distant += usize::from((column % SIZE).abs_diff(place) > 1);
                if std::mem::replace(&mut last, column / SIZE) != last {
                    reached.push(last);
                }
            }
        }
        counts.rows += SIZE;
        counts.own += reached.len();
        reached.sort_unstable();
        reached.dedup();
        counts.shared += SIZE * reached.len();
    }
    counts
}

/// The largest size whose runs of rows look like nodes, or 1. The sample is fixed by the global size.
pub(crate) fn detect_block_size<T: Scalar>(a: &Matrix<T>) -> Result<usize> {
    let rows = (2..=LARGEST).flat_map(|size| picks(a, size).flat_map(move |first| first..first + size));
    let local = &a.context().communicator().agree(a.entries().excerpt(rows))?;
    let mut reached = Vec::with_capacity(64);
    type Sampler<T> = fn(&Matrix<T>, &Excerpt<T>, &mut Vec<usize>) -> Counts;
    // A division by a constant costs far less.
    let samplers: [Sampler<T>; LARGEST - 1] = [
        sample::<T, 2>,
        sample::<T, 3>,
        sample::<T, 4>,
        sample::<T, 5>,
        sample::<T, 6>,
        sample::<T, 7>,
        sample::<T, 8>,
    ];
    let mut counts = samplers.map(|sample| sample(a, local, &mut reached));
    a.context().communicator().fold_each(bytemuck::cast_slice_mut(&mut counts), None, |a: usize, b| a + b)?;
    Ok((2..=LARGEST).rev().find(|&size| counts[size - 2].look_like_nodes(size)).unwrap_or(1))
}

/// The one that is declared, or else the one that is detected. Collective.
pub(crate) fn block_size<T: Scalar>(a: &Matrix<T>) -> Result<usize> {
    if a.block_size() > 1 { Ok(a.block_size()) } else { detect_block_size(a) }
}

/// Whether any nonzero ties unknowns with different places in their nodes. Collective.
pub(crate) fn couples_fields<T: Scalar>(a: &Matrix<T>, size: usize) -> Result<bool> {
    let ranks = a.context().communicator();
    ranks.any(ranks.agree(a.entries().couples_fields(&a.column_numbering(), size))?)
}
