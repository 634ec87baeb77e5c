//! The product of the block format with several columns.
//!
//! Where only the upper half is stored, a row fetches its other blocks from the rows before it, while those are
//! still in cache.

use super::panel::{Panel, Terms};
use super::source::Symmetry;
use crate::backend::cpu::simd::prefetch_ahead;
use crate::backend::cpu::strips::{for_strips, unrolled};

use crate::base::csr::Pattern;
use crate::base::scalar::Scalar;
use std::ops::Range;

/// Block rows that stay in cache from strip to strip.
const TILE: usize = 32;
/// How many block rows ahead the vectors are asked for.
const AHEAD: usize = 4;

/// A matrix of blocks, of which each row may have left out its first ones.
#[derive(Clone, Copy)]
pub(super) struct BlockMatrix<'a, T, const B: usize> {
    pub whole: &'a Pattern,
    pub kept: &'a Pattern,
    /// The kept blocks, each column by column.
    pub values: &'a [[[T; B]; B]],
    /// For each block that was left out, the place of its mirror image within that one's kept row.
    pub images: &'a [u16],
    pub symmetry: Symmetry,
}

#[derive(Clone, Copy)]
struct BlockRow<'a, T, const B: usize> {
    matrix: &'a BlockMatrix<'a, T, B>,
    node: usize,
}

/// The terms of the block in column `node`, whose `entry` is asked for by row and column.
#[inline(always)]
fn block_terms<T: Scalar, const B: usize>(
    node: u32,
    entry: impl Fn(usize, usize) -> T,
    term: &mut impl FnMut(usize, usize, T),
) {
    for j in 0..B {
        unrolled::<B>(
            #[inline(always)]
            |i| term(i, node as usize * B + j, entry(i, j)),
        );
    }
}

impl<T: Scalar, const B: usize> Terms<T> for BlockRow<'_, T, B> {
    const PADDED: bool = true;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        let BlockMatrix { whole, kept, values, images, symmetry } = *self.matrix;
        let all = whole.span(self.node);
        let own = kept.span(self.node);
        let images = &images[all.start - own.start..all.end - own.end];
        for (&node, &image) in whole.columns()[all].iter().zip(images) {
            // SAFETY: an image is a block of the kept row `node`.
            let block = unsafe { values.get_unchecked(kept.starts().get_unchecked(node as usize) + image as usize) };
            block_terms::<T, B>(node, |i, j| symmetry.reflect(block[i][j]), &mut term);
        }
        for (&node, block) in kept.columns()[own.clone()].iter().zip(&values[own]) {
            prefetch_ahead(block, 2048);
            block_terms::<T, B>(node, |i, j| block[j][i], &mut term);
        }
    }
}

impl<T: Scalar, const B: usize> BlockMatrix<'_, T, B> {
    /// # Safety
    /// The fields are as described, the vectors fit the matrix, and nothing else uses these block rows of y.
    pub unsafe fn multiply(&self, nodes: Range<usize>, panel: Panel<T>) {
        for first in nodes.clone().step_by(TILE) {
            for_strips!(T, panel.columns, |column, W, lanes| {
                let mut strip = panel.strip(column, lanes).starting_at(first * B);
                for node in first..nodes.end.min(first + TILE) {
                    // In a band, the last column is the one that no earlier row has read.
                    let last = self.kept.columns_of(node).last().map_or(node, |&last| last as usize);
                    for i in 0..B {
                        strip.prefetch_x::<W>((last + AHEAD) * B + i);
                        strip.prefetch_finish::<W>((node + AHEAD) * B + i);
                    }
                    // SAFETY: the caller's promises.
                    unsafe { strip.multiply::<B, W>(node * B, BlockRow { matrix: self, node }) };
                }
            });
        }
    }
}
