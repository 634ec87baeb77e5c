//! The product of the block format with several columns.
//!
//! Where only the upper half is stored, a row fetches its other blocks from the rows before it, while those are
//! still in cache. The size of a block is not a constant here, so that sizes share their kernels.

use super::panel::{Panel, Terms};
use super::source::Symmetry;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::strips::{for_strips, unrolled};
use crate::backend::cpu::team::pieces;
use crate::base::csr::Pattern;
use crate::base::scalar::Scalar;
use std::ops::Range;

/// Block rows that stay in cache from strip to strip.
const TILE: usize = 32;

/// A matrix of blocks, of which each row may have left out its first ones.
#[derive(Clone, Copy)]
pub(super) struct BlockMatrix<'a, T> {
    pub size: usize,
    pub whole: &'a Pattern,
    pub kept: &'a Pattern,
    /// The kept blocks, each column by column.
    pub values: &'a [T],
    /// For each block that was left out, the place of its mirror image within that one's kept row.
    pub images: &'a [u16],
    pub symmetry: Symmetry,
}

/// `R` rows of a block row, whose blocks are read `C` columns at a time.
#[derive(Clone, Copy)]
struct Rows<'a, T, const R: usize, const C: usize> {
    matrix: &'a BlockMatrix<'a, T>,
    node: usize,
    /// The first row within a block.
    offset: usize,
}

impl<T: Scalar, const R: usize, const C: usize> Rows<'_, T, R, C> {
    /// The terms of one block, whose `entry` is asked for by row and column.
    #[inline(always)]
    fn block(self, node: usize, entry: impl Fn(usize, usize) -> T, term: &mut impl FnMut(usize, usize, T)) {
        let size = self.matrix.size;
        let mut first = 0;
        loop {
            unrolled::<C>(
                #[inline(always)]
                |j| {
                    unrolled::<R>(
                        #[inline(always)]
                        |i| term(i, node * size + first + j, entry(self.offset + i, first + j)),
                    )
                },
            );
            first += C;
            if first == size {
                return;
            }
        }
    }
}

impl<T: Scalar, const R: usize, const C: usize> Terms<T> for Rows<'_, T, R, C> {
    const PADDED: bool = true;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        let BlockMatrix { size, whole, kept, values, images, symmetry } = *self.matrix;
        let all = whole.span(self.node);
        let own = kept.span(self.node);
        let images = &images[all.start - own.start..all.end - own.end];
        for (&node, &image) in whole.columns()[all].iter().zip(images) {
            let block = values.as_ptr().wrapping_add((kept.starts()[node as usize] + image as usize) * size * size);
            // SAFETY: the image is a kept block, and R and C divide its size.
            self.block(node as usize, |i, j| symmetry.reflect(unsafe { *block.add(i * size + j) }), &mut term);
        }
        let mut block = values.as_ptr().wrapping_add(own.start * size * size);
        for &node in &kept.columns()[own] {
            prefetch(block.wrapping_add(self.offset * size).wrapping_byte_add(2048));
            // SAFETY: there are values for each kept block, and R and C divide its size.
            self.block(node as usize, |i, j| unsafe { *block.add(j * size + i) }, &mut term);
            block = block.wrapping_add(size * size);
        }
    }
}

impl<T: Scalar> BlockMatrix<'_, T> {
    /// # Safety
    /// The fields are as described, the vectors fit the matrix, and nothing else uses these block rows of y.
    pub unsafe fn multiply(&self, nodes: Range<usize>, panel: Panel<T>) {
        // SAFETY: the caller's promises.
        unsafe {
            match self.size {
                2 | 4 => self.multiply_by::<2, 2>(nodes, panel),
                3 | 6 => self.multiply_by::<3, 3>(nodes, panel),
                5 => self.multiply_by::<5, 1>(nodes, panel),
                size => unreachable!("blocks of size {size}"),
            }
        }
    }

    /// `R` and `C` divide the size.
    unsafe fn multiply_by<const R: usize, const C: usize>(&self, nodes: Range<usize>, panel: Panel<T>) {
        for tile in pieces(nodes.len(), TILE) {
            let tile = nodes.start + tile.start..nodes.start + tile.end;
            for_strips!(T, panel.columns, |column, W| {
                let mut strip = panel.strip(column).starting_at(tile.start * self.size);
                for node in tile.clone() {
                    for offset in (0..self.size / R).map(|group| group * R) {
                        let rows = Rows::<T, R, C> { matrix: self, node, offset };
                        // SAFETY: the caller's promises.
                        unsafe { strip.multiply::<R, W>(node * self.size + offset, rows) };
                    }
                }
            });
        }
    }
}
