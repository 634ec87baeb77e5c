//! The kernels that solve a stage's rows.
//!
//! They read each entry's value, two bytes for each row, and two or four for each entry outside
//! regular batches, all in the order stored. The vectors are visited by level, which no processor
//! foresees, so each row asks for the entries of a later one.

use super::row::{AHEAD, Diagonal, Row, largest_small_block};
use super::window::{Batch, Indices, LOOKAHEAD, Stage, Window};
use crate::backend::cpu::lanes::{BASELINE, Lanes};
use crate::backend::cpu::simd::{prefetch, vectorised};
use crate::backend::cpu::strips::{for_strips, prefetch_items};
use crate::base::scalar::Scalar;

/// Whole arrays: the triangle's values, the right-hand side, which may be `y`, and the solution.
pub(super) struct Operands<T> {
    pub values: *const T,
    pub x: *const T,
    pub y: *mut T,
}

/// How the values and the vectors are laid out.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// The side of a block.
    pub size: usize,
    pub columns: usize,
    pub diagonal: Diagonal,
}

/// The next row's place in each stream, and the vectors from the window's first row and its base on.
#[derive(Clone, Copy)]
struct Cursor<T, I, const BYTES: usize> {
    lanes: Lanes<BYTES>,
    order: *const u16,
    indices: *const I,
    values: *const T,
    x: *const T,
    y: *mut T,
    base: *const T,
}

/// Its methods need the promises of [`solve`], and a cursor at the batches given. They are inlined, so
/// that each constant argument makes a kernel of its own.
impl<T: Scalar, I: Copy + Into<u32>, const BYTES: usize> Cursor<T, I, BYTES> {
    /// Gives each row to `solve`, and asks for `wanted` items of the vectors in a later one.
    #[inline(always)]
    unsafe fn batch(&mut self, batch: Batch, shape: Shape, wanted: usize, mut solve: impl FnMut(Row<T, I, BYTES>)) {
        let Shape { size, columns, diagonal } = shape;
        let Cursor { lanes, x, y, mut base, .. } = *self;
        let regular = batch.regular;
        let len = batch.len as usize;
        let stride = size * columns;
        // SAFETY: the order and the indices hold the batch's and `LOOKAHEAD` more, and a regular batch has indices.
        unsafe {
            let mut farthest = base;
            if regular {
                base = base.wrapping_sub(*self.order as usize * stride);
                farthest = base.wrapping_add((*self.indices).into() as usize * stride);
            }
            for _ in 0..batch.rows {
                let own = *self.order as usize * stride;
                let later = *self.order.add(LOOKAHEAD) as usize * stride;
                prefetch_items(x.add(later), wanted);
                prefetch_items(y.add(later), wanted);
                if regular {
                    // It is the one most likely to lie in another core's cache.
                    prefetch_items(farthest.wrapping_add(later), wanted);
                } else {
                    prefetch(self.indices.wrapping_byte_add(AHEAD / 3));
                    // Several columns soon outgrow the cache, so the dependencies of later rows are asked for too.
                    for k in 0..if wanted > 1 { len } else { 0 } {
                        let known = (*self.indices.add(k + LOOKAHEAD)).into() as usize * stride;
                        prefetch_items(base.wrapping_add(known), wanted);
                    }
                }
                let Cursor { values, indices, .. } = *self;
                let origin = base.wrapping_add(if regular { own } else { 0 });
                solve(Row {
                    lanes,
                    len,
                    size,
                    columns,
                    diagonal,
                    values,
                    indices,
                    origin,
                    x: x.add(own),
                    y: y.add(own),
                });
                self.order = self.order.add(1);
                self.indices = indices.add(if regular { 0 } else { len });
                self.values = values.add((len + usize::from(diagonal != Diagonal::Unit)) * size * size);
            }
            self.indices = self.indices.add(if regular { len } else { 0 });
            prefetch(self.order.wrapping_add(256));
        }
    }

    #[inline(always)]
    unsafe fn scalar_batch<const W: usize>(&mut self, batch: Batch, columns: usize, diagonal: Diagonal) {
        let shape = Shape { size: 1, columns, diagonal };
        // SAFETY: the caller's promises.
        unsafe {
            self.batch(
                batch,
                shape,
                W,
                #[inline(always)]
                |row| row.by_scalars::<W>(),
            )
        }
    }

    #[inline(always)]
    unsafe fn scalars(mut self, batches: &[Batch], diagonal: Diagonal) {
        for &Batch { rows, regular, len } in batches {
            let batch = |regular, len| Batch { rows, regular, len };
            // SAFETY: the caller's promises.
            unsafe {
                match (regular, len) {
                    (false, _) => self.scalar_batch::<1>(batch(false, len), 1, diagonal),
                    (true, 2) if !T::IS_COMPLEX => self.scalar_batch::<1>(batch(true, 2), 1, diagonal),
                    (true, 3) if !T::IS_COMPLEX => self.scalar_batch::<1>(batch(true, 3), 1, diagonal),
                    (true, _) => self.scalar_batch::<1>(batch(true, len), 1, diagonal),
                }
            }
        }
    }

    /// `B` is the side of a block, or 0 for that of `sum`.
    #[inline(always)]
    unsafe fn blocks<const B: usize>(mut self, batches: &[Batch], diagonal: Diagonal, sum: &mut [T]) {
        let shape = Shape { size: if B == 0 { sum.len() } else { B }, columns: 1, diagonal };
        for &batch in batches {
            // SAFETY: the caller's promises.
            unsafe {
                self.batch(
                    batch,
                    shape,
                    1,
                    #[inline(always)]
                    |row| if B == 0 { row.by_blocks(sum) } else { row.by_small_blocks::<B>() },
                )
            }
        }
    }

    unsafe fn one_column(self, batches: &[Batch], diagonal: Diagonal, sum: &mut [T]) {
        vectorised(
            #[inline(always)]
            // SAFETY: the caller's promises.
            move || unsafe {
                match (sum.len(), diagonal) {
                    (1, Diagonal::Unit) => self.scalars(batches, Diagonal::Unit),
                    (1, Diagonal::Divisor) => self.scalars(batches, Diagonal::Divisor),
                    (1, Diagonal::Factor) => self.scalars(batches, Diagonal::Factor),
                    (size, _) if size > largest_small_block::<T>() => self.blocks::<0>(batches, diagonal, sum),
                    (2, _) => self.blocks::<2>(batches, diagonal, sum),
                    (3, _) => self.blocks::<3>(batches, diagonal, sum),
                    (4, _) => self.blocks::<4>(batches, diagonal, sum),
                    (5, _) => self.blocks::<5>(batches, diagonal, sum),
                    _ => self.blocks::<6>(batches, diagonal, sum),
                }
            },
        );
    }

    /// At the same row, in the strip from `column` on.
    #[inline(always)]
    fn at_column<const WIDER: usize>(self, column: usize, lanes: Lanes<WIDER>) -> Cursor<T, I, WIDER> {
        let Cursor { order, indices, values, x, y, base, .. } = self;
        Cursor {
            lanes,
            order,
            indices,
            values,
            x: x.wrapping_add(column),
            y: y.wrapping_add(column),
            base: base.wrapping_add(column),
        }
    }

    #[inline(always)]
    unsafe fn strip<const W: usize>(mut self, batches: &[Batch], shape: Shape, scratch: &mut [T]) {
        let starts = &mut scratch.as_chunks_mut::<W>().0[..shape.size];
        // SAFETY: the caller's promises.
        unsafe {
            for &batch in batches {
                match shape.size {
                    1 => self.scalar_batch::<W>(batch, shape.columns, shape.diagonal),
                    size => self.batch(
                        batch,
                        shape,
                        size * W,
                        #[inline(always)]
                        |row| row.by_block_strips(starts),
                    ),
                }
            }
        }
    }

    unsafe fn run(self, batches: &[Batch], shape: Shape, scratch: &mut [T]) {
        // SAFETY: the caller's promises.
        unsafe {
            match shape.columns {
                1 => self.one_column(batches, shape.diagonal, &mut scratch[..shape.size]),
                columns => for_strips!(T, columns, |column, W, lanes| {
                    self.at_column(column, lanes).strip::<W>(batches, shape, scratch)
                }),
            }
        }
    }
}

/// Solves a stage's rows. `scratch` has room for the widest strip in each row of a block.
///
/// # Safety
/// The values fill the slots of the stage's schedule, and the vectors hold all that it indexes. No
/// other thread uses the stage's rows, and those that they depend on are done.
pub(super) unsafe fn solve<T: Scalar>(
    window: &Window,
    stage: &Stage,
    shape: Shape,
    all: Operands<T>,
    scratch: &mut [T],
) {
    let batches = &window.batches[stage.batches.clone()];
    let stride = shape.size * shape.columns;
    let order = window.order[stage.turns.start..].as_ptr();
    let values = all.values.wrapping_add(stage.first_slot * shape.size * shape.size);
    let x = all.x.wrapping_add(window.rows.start * stride);
    let y = all.y.wrapping_add(window.rows.start * stride);
    let base = all.y.wrapping_add(window.base * stride).cast_const();
    let first = stage.first_index;
    // SAFETY: the caller's promises, and the cursor is at the stage's first row.
    unsafe {
        match &window.indices {
            Indices::Narrow(all) => {
                Cursor { lanes: BASELINE, order, indices: all[first..].as_ptr(), values, x, y, base }
                    .run(batches, shape, scratch)
            }
            Indices::Wide(all) => Cursor { lanes: BASELINE, order, indices: all[first..].as_ptr(), values, x, y, base }
                .run(batches, shape, scratch),
        }
    }
}
