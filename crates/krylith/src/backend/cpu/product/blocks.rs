//! Several unknowns per node: dense square blocks, with one index for each.
//!
//! A symmetric matrix keeps its upper half. Each block there also adds its transpose's product to a
//! later row's sum, and since rows are visited in order, those terms arrive by rising column. The
//! waiting sums lie in a ring as long as the bandwidth. A task starts that many rows early, so
//! threads share nothing.

use super::block_columns::BlockMatrix;
use super::block_pattern::{append_columns, find, load, upper_half};
use super::block_terms::{add_mirrored, add_product, pads_triples};
use super::output::Output;
use super::panel::Panel;
use super::source::{Source, Symmetry, sample};
use super::{Format, balanced_cuts, task_count};
use crate::backend::cpu::cuts::{split, take_front};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch_ahead, vectorised};
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

pub(super) const SIZES: RangeInclusive<usize> = 2..=6;
/// Block rows whose sums are handed over together.
const TILE: usize = 32;

/// The time of a product, in bytes read, judged from a sample of rows.
pub(super) fn cost<T: Scalar>(source: &Source<T>, size: usize, symmetric: bool) -> Option<usize> {
    // Each addition to a row's sum waits for the last, and the end of a row is a mispredicted branch.
    const BYTES_PER_ADDITION: usize = 12;
    const BYTES_PER_ROW: usize = 64;
    if !source.rows().is_multiple_of(size) || !source.width.is_multiple_of(size) {
        return None;
    }
    let (nodes, mut found) = (source.rows() / size, Vec::new());
    let (mut blocks, mut entries, mut reach) = (0, 0, 0);
    for node in sample(nodes, 32) {
        found.clear();
        append_columns(source, size, node, &mut found).then_some(())?;
        blocks += found.len();
        entries += (0..size).map(|i| source.row(node * size + i).0.len()).sum::<usize>();
        reach = found.last().map_or(reach, |&last| reach.max((last as usize).saturating_sub(node)));
    }
    let blocks = (source.csr.entries() * blocks).checked_div(entries)?;
    let kept = if symmetric && is_narrow(source, nodes, reach) { (blocks + nodes) / 2 } else { blocks };
    Some(kept * (size * size * size_of::<T>() + 4).max(size * BYTES_PER_ADDITION) + nodes * BYTES_PER_ROW)
}

/// Whether the rows that tasks repeat cost clearly less than the lower half would.
fn is_narrow<T: Scalar>(source: &Source<T>, nodes: usize, reach: usize) -> bool {
    2 * reach * source.team.threads() <= nodes
}

pub(super) fn build<T: Scalar>(source: &Source<T>, size: usize) -> Result<Option<Box<dyn Format<T>>>> {
    let Some(whole) = find(source, size)?.map(Arc::new) else { return Ok(None) };
    Ok(Some(match size {
        2 => fill::<T, 2, 2>(source, whole, None),
        3 if const { pads_triples::<T>() } => fill::<T, 3, 4>(source, whole, None),
        3 => fill::<T, 3, 3>(source, whole, None),
        4 => fill::<T, 4, 4>(source, whole, None),
        5 => fill::<T, 5, 5>(source, whole, None),
        _ => fill::<T, 6, 6>(source, whole, None),
    }?))
}

/// What a symmetric matrix needs beside its upper half.
struct Mirror<T, const LANES: usize> {
    symmetry: Symmetry,
    /// The furthest that a block lies from the diagonal.
    reach: usize,
    /// As in [`BlockMatrix`].
    images: Vec<u16>,
    /// For each task, a power of two of sums, more than `reach`.
    rings: Vec<Mutex<Vec<[T; LANES]>>>,
}

/// A block row is summed in `LANES` lanes, of which any past `B` only fill a SIMD register.
struct Blocks<T, const B: usize, const LANES: usize> {
    whole: Arc<Pattern>,
    /// The whole pattern, or its upper half.
    kept: Arc<Pattern>,
    /// Column by column.
    values: Vec<[[T; B]; B]>,
    mirror: Option<Mirror<T, LANES>>,
    cuts: Vec<usize>,
}

fn fill<T: Scalar, const B: usize, const LANES: usize>(
    source: &Source<T>,
    whole: Arc<Pattern>,
    known_half: Option<Arc<Pattern>>,
) -> Result<Box<dyn Format<T>>> {
    if let Some(symmetry) = source.likely_symmetry() {
        let ahead = |node: usize| whole.columns_of(node).last().map_or(0, |&last| (last as usize).saturating_sub(node));
        let reach = (0..whole.rows()).map(ahead).max().unwrap_or(0);
        let half = match known_half {
            None if is_narrow(source, whole.rows(), reach) => upper_half(&whole)?.map(Arc::new),
            known => known,
        };
        if let Some(half) = half {
            let mut blocks = Blocks::<T, B, LANES>::new(source, &whole, half, 1)?;
            if let Some(images) = blocks.find_images(source, symmetry)? {
                let ring = |_| memory::zeroed((reach + 1).next_power_of_two()).map(Mutex::new);
                let rings = (1..blocks.cuts.len()).map(ring).collect::<Result<_>>()?;
                blocks.mirror = Some(Mirror { symmetry, reach, images, rings });
                return Ok(Box::new(blocks));
            }
        }
    }
    Ok(Box::new(Blocks::<T, B, LANES>::new(source, &whole, whole.clone(), 8)?))
}

impl<T: Scalar, const B: usize, const LANES: usize> Blocks<T, B, LANES> {
    /// `kept` has the last blocks of each of the rows of `whole`.
    fn new(source: &Source<T>, whole: &Arc<Pattern>, kept: Arc<Pattern>, tasks_per_thread: usize) -> Result<Self> {
        let mut values: Vec<[[T; B]; B]> = memory::zeroed(kept.entries())?;
        let tasks = task_count(source.team.threads(), tasks_per_thread, size_of_val(&values[..]));
        let cuts = balanced_cuts(kept.rows(), tasks, |node| kept.starts()[node] + node);
        let parts = split(&mut values, cuts.iter().map(|&node| kept.starts()[node]));
        source.team.map(cuts.windows(2).zip(parts), |(cut, mut values)| {
            for node in cut[0]..cut[1] {
                let (all, own) = (whole.span(node).len(), kept.span(node).len());
                load(source, whole, node, all - own..all, take_front(&mut values, own));
            }
        });
        Ok(Blocks {
            whole: whole.clone(),
            kept,
            values,
            mirror: None,
            cuts: cuts.iter().map(|node| node * B).collect(),
        })
    }

    /// Where the mirror image of each block that was left out lies within its row, if each has one.
    fn find_images(&self, source: &Source<T>, symmetry: Symmetry) -> Result<Option<Vec<u16>>> {
        let left_out_before = |node: usize| self.whole.starts()[node] - self.kept.starts()[node];
        let find = |lower: &mut Vec<[[T; B]; B]>, node: usize, images: &mut [u16]| {
            lower.clear();
            lower.resize(images.len(), [[T::ZERO; B]; B]);
            load(source, &self.whole, node, 0..images.len(), lower);
            lower.iter().zip(self.whole.columns_of(node)).zip(images).all(|((lower, &column), image)| {
                self.kept.columns_of(column as usize).binary_search(&(node as u32)).is_ok_and(|at| {
                    // No row is long, so a block row has a few thousand blocks at most.
                    *image = at as u16;
                    let upper = &self.values[self.kept.starts()[column as usize] + at];
                    (0..B * B).fold(true, |all, k| all & symmetry.pairs(lower[k / B][k % B], upper[k % B][k / B]))
                })
            })
        };
        let task = |lower: &mut _, (cut, mut images): (&[usize], &mut [u16])| {
            (cut[0] / B..cut[1] / B).all(|node| {
                let count = left_out_before(node + 1) - left_out_before(node);
                find(lower, node, take_front(&mut images, count))
            })
        };
        let mut images = memory::zeroed(left_out_before(self.kept.rows()))?;
        let parts = split(&mut images, self.cuts.iter().map(|row| left_out_before(row / B)));
        let found = source.team.map_with(self.cuts.windows(2).zip(parts), Vec::new, task);
        Ok((!found.contains(&false)).then_some(images))
    }

    #[inline(always)]
    fn row(&self, node: usize) -> impl Iterator<Item = (usize, &[[T; B]; B])> {
        self.kept.columns_of(node).iter().map(|&column| column as usize).zip(&self.values[self.kept.span(node)])
    }

    /// `x` has a node for each column of the pattern.
    #[inline(always)]
    fn sum(&self, node: usize, x: &[[T; B]]) -> [T; LANES] {
        let mut sums = [T::ZERO; LANES];
        for (column, block) in self.row(node) {
            prefetch_ahead(block, 2048);
            add_product(&mut sums, block, &x[column]);
        }
        sums
    }

    #[inline(always)]
    fn sum_and_scatter(&self, node: usize, x: &[[T; B]], symmetry: Symmetry, ring: &mut [[T; LANES]]) -> [T; LANES] {
        let (mask, own, mut row) = (ring.len() - 1, x[node], self.row(node));
        let mut sums = std::mem::replace(&mut ring[node & mask], [T::ZERO; LANES]);
        if let Some((_, diagonal)) = row.next() {
            prefetch_ahead(diagonal, 2048);
            add_product(&mut sums, diagonal, &own);
        }
        for (column, block) in row {
            prefetch_ahead(block, 2048);
            add_product(&mut sums, block, &x[column]);
            let mut later = ring[column & mask];
            add_mirrored(&mut later, block, symmetry, &own);
            ring[column & mask] = later;
        }
        sums
    }
}

impl<T: Scalar, const B: usize, const LANES: usize> Format<T> for Blocks<T, B, LANES> {
    fn cuts(&self) -> &[usize] {
        &self.cuts
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + size_of_val(self.kept.columns()) + size_of_val(self.kept.starts())
    }

    unsafe fn multiply(&self, task: usize, x: &[T], out: &mut Output<T>) {
        let (x, nodes) = (x.as_chunks::<B>().0, self.cuts[task] / B..self.cuts[task + 1] / B);
        let mut mirror = self.mirror.as_ref().map(|mirror| (mirror.symmetry, lock(&mirror.rings[task])));
        mirror.iter_mut().for_each(|(_, ring)| ring.fill([T::ZERO; LANES]));
        let mut first = nodes.start.saturating_sub(self.mirror.as_ref().map_or(0, |mirror| mirror.reach));
        let mut tile = [[T::ZERO; LANES]; TILE];
        vectorised(
            #[inline(always)]
            || {
                while first < nodes.end {
                    let early = first < nodes.start;
                    let count = TILE.min(if early { nodes.start } else { nodes.end } - first);
                    // Each node's sums overwrite the spare lanes of the last.
                    let sums = tile.as_flattened_mut();
                    if let Some((symmetry, ring)) = &mut mirror {
                        for k in 0..count {
                            let own = self.sum_and_scatter(first + k, x, *symmetry, ring);
                            sums[k * B..][..LANES].copy_from_slice(&own);
                        }
                    } else {
                        for k in 0..count {
                            sums[k * B..][..LANES].copy_from_slice(&self.sum(first + k, x));
                        }
                    }
                    first += count;
                    if !early && !out.offer(&mut sums[..count * B]) {
                        return;
                    }
                }
            },
        );
    }

    unsafe fn multiply_columns(&self, task: usize, first_row: usize, panel: Panel<T>) {
        let matrix = BlockMatrix {
            whole: &self.whole,
            kept: &self.kept,
            values: &self.values,
            images: self.mirror.as_ref().map_or(&[], |mirror| &mirror.images),
            symmetry: self.mirror.as_ref().map_or(Symmetry::Plain, |mirror| mirror.symmetry),
        };
        // SAFETY: the caller's promises.
        unsafe { matrix.multiply(first_row / B..self.cuts[task + 1] / B, panel) }
    }

    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>> {
        fill::<T, B, LANES>(source, self.whole.clone(), self.mirror.is_some().then(|| self.kept.clone()))
    }
}
