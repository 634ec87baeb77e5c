//! Solves one row of a triangle, or one row of blocks, for one column or a strip of them.
//!
//! A strip repeats the operations of a single column in each of its lanes.

use crate::backend::cpu::lanes::Lanes;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::strips::{load, store, unrolled};
use crate::base::scalar::Scalar;
use std::slice::from_raw_parts;

/// How many bytes ahead the values are asked for. The processor's own prefetcher stops at pages.
pub(super) const AHEAD: usize = 1536;

/// What a row's last slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Diagonal {
    /// There is no such slot.
    Unit,
    /// What the row's sum is divided by. Only scalars have one.
    Divisor,
    /// What the right-hand side is multiplied by first, which no other row has to wait for.
    Factor,
}

/// One row, whose parts are all `size` entries long or square.
pub(super) struct Row<T, I, const BYTES: usize> {
    pub lanes: Lanes<BYTES>,
    pub len: usize,
    pub size: usize,
    pub columns: usize,
    pub diagonal: Diagonal,
    pub values: *const T,
    pub indices: *const I,
    /// What the indices count from.
    pub origin: *const T,
    pub x: *const T,
    pub y: *mut T,
}

/// The largest blocks that are multiplied whole before they are subtracted.
pub(super) const fn largest_small_block<T: Scalar>() -> usize {
    if T::IS_COMPLEX { 4 } else { 6 }
}

/// Its methods need the promises of [`solve`](super::sweep::solve).
impl<T: Scalar, I: Copy + Into<u32>, const BYTES: usize> Row<T, I, BYTES> {
    /// The solution of the `k`th dependency.
    #[inline(always)]
    unsafe fn known(&self, k: usize) -> *const T {
        // SAFETY: the caller stays within the row.
        self.origin.wrapping_add(unsafe { *self.indices.add(k) }.into() as usize * self.size * self.columns)
    }

    #[inline(always)]
    fn prefetch_value(&self, k: usize) {
        prefetch(self.values.wrapping_add(k).wrapping_byte_add(AHEAD));
    }

    /// A long row has four partial sums, so that it does not wait for its own additions. Its last
    /// one to four terms follow singly.
    #[inline(always)]
    pub unsafe fn by_scalars<const W: usize>(&self) {
        let len = self.len;
        let grouped = len.saturating_sub(1) / 4 * 4;
        self.prefetch_value(0);
        // SAFETY: the row has `len` indices within the vector, and a value for each slot.
        unsafe {
            let mut sum: [T; W] = load(self.x);
            if self.diagonal == Diagonal::Factor {
                sum = self.lanes.scale(*self.values.add(len), sum);
            }
            if grouped > 0 {
                let mut parts = [self.term(0), self.term(1), self.term(2), self.term(3)];
                let mut k = 4;
                while k < grouped {
                    self.prefetch_value(k);
                    unrolled::<4>(
                        #[inline(always)]
                        |lane| parts[lane] = self.lanes.add(parts[lane], self.term(k + lane)),
                    );
                    k += 4;
                }
                self.prefetch_value(grouped);
                let halves = [self.lanes.add(parts[0], parts[2]), self.lanes.add(parts[1], parts[3])];
                sum = self.lanes.subtract(sum, self.lanes.add(halves[0], halves[1]));
            }
            for back in [4, 3, 2, 1] {
                if back <= len - grouped {
                    sum = self.lanes.subtract(sum, self.term(len - back));
                }
            }
            if self.diagonal == Diagonal::Divisor {
                let divisor = *self.values.add(len);
                (0..W).for_each(|i| sum[i] = sum[i].over(divisor));
            }
            store(self.y, sum);
        }
    }

    #[inline(always)]
    unsafe fn term<const W: usize>(&self, k: usize) -> [T; W] {
        // SAFETY: the caller stays within the row.
        unsafe { self.lanes.scale(*self.values.add(k), load(self.known(k))) }
    }

    /// Column-major blocks of side `B`, whose sums stay in registers.
    #[inline(always)]
    pub unsafe fn by_small_blocks<const B: usize>(&self) {
        let block = |slot: usize| {
            (0..(B * B * size_of::<T>()).div_ceil(64))
                .for_each(|line| self.prefetch_value(slot * B * B + line * 64 / size_of::<T>()));
            self.values.cast::<[[T; B]; B]>().wrapping_add(slot)
        };
        // SAFETY: as in `by_scalars`, with B entries for each index and a block for each slot.
        unsafe {
            let mut sum = *self.x.cast::<[T; B]>();
            if self.diagonal == Diagonal::Factor {
                sum = small_product(&*block(self.len), &sum);
            }
            for k in 0..self.len {
                let product = small_product(&*block(k), &*self.known(k).cast());
                for i in 0..B {
                    sum[i] -= product[i];
                }
            }
            *self.y.cast() = sum;
        }
    }

    /// Column-major blocks of any size.
    #[inline(always)]
    pub unsafe fn by_blocks(&self, sum: &mut [T]) {
        let size = self.size;
        // SAFETY: as in `by_small_blocks`.
        unsafe {
            let subtract = |sum: &mut [T], slot: usize, factors: *const T| {
                for (j, &factor) in from_raw_parts(factors, size).iter().enumerate() {
                    self.prefetch_value((slot * size + j) * size);
                    let column = from_raw_parts(self.values.add((slot * size + j) * size), size);
                    sum.iter_mut().zip(column).for_each(|(sum, &value)| *sum -= value * factor);
                }
            };
            if self.diagonal == Diagonal::Factor {
                sum.fill(T::ZERO);
                subtract(sum, self.len, self.x);
                sum.iter_mut().for_each(|sum| *sum = -*sum);
            } else {
                sum.copy_from_slice(from_raw_parts(self.x, size));
            }
            (0..self.len).for_each(|k| subtract(sum, k, self.known(k)));
            self.y.copy_from_nonoverlapping(sum.as_ptr(), size);
        }
    }

    /// Column-major blocks of any size, for a strip. `starts` has a strip for each row of a block.
    #[inline(always)]
    pub unsafe fn by_block_strips<const W: usize>(&self, starts: &mut [[T; W]]) {
        // SAFETY: as in `by_small_blocks`.
        unsafe {
            // x may be y, so all of it is read before any is written.
            for (i, start) in starts.iter_mut().enumerate() {
                *start = match self.diagonal {
                    Diagonal::Factor if self.is_small() => self.block_product(self.len, i, self.x),
                    Diagonal::Factor => self.less_block([T::ZERO; W], self.len, i, self.x).map(|sum| -sum),
                    _ => load(self.x.add(i * self.columns)),
                };
            }
            for (i, &start) in starts.iter().enumerate() {
                let mut sum = start;
                for k in 0..self.len {
                    self.prefetch_value((k * self.size + i) * self.size);
                    sum = match self.is_small() {
                        true => self.lanes.subtract(sum, self.block_product(k, i, self.known(k))),
                        false => self.less_block(sum, k, i, self.known(k)),
                    };
                }
                store(self.y.add(i * self.columns), sum);
            }
        }
    }

    #[inline(always)]
    fn is_small(&self) -> bool {
        self.size <= largest_small_block::<T>()
    }

    /// Entry (i, j) of a slot's block, times row j of `factors`.
    #[inline(always)]
    unsafe fn block_term<const W: usize>(&self, slot: usize, i: usize, j: usize, factors: *const T) -> [T; W] {
        // SAFETY: the caller stays within the row and the block.
        unsafe {
            self.lanes
                .scale(*self.values.add((slot * self.size + j) * self.size + i), load(factors.add(j * self.columns)))
        }
    }

    /// Row i of a slot's block times `factors`, as [`small_product`] forms it.
    #[inline(always)]
    unsafe fn block_product<const W: usize>(&self, slot: usize, i: usize, factors: *const T) -> [T; W] {
        // SAFETY: the caller stays within the row and the block.
        unsafe {
            let mut product = self.block_term(slot, i, 0, factors);
            for j in 1..self.size {
                product = self.lanes.add(product, self.block_term(slot, i, j, factors));
            }
            product
        }
    }

    /// `sum` less the same terms one by one, as [`by_blocks`](Self::by_blocks) takes them.
    #[inline(always)]
    unsafe fn less_block<const W: usize>(&self, mut sum: [T; W], slot: usize, i: usize, factors: *const T) -> [T; W] {
        for j in 0..self.size {
            // SAFETY: the caller stays within the row and the block.
            sum = self.lanes.subtract(sum, unsafe { self.block_term(slot, i, j, factors) });
        }
        sum
    }
}

#[inline(always)]
pub(super) fn small_product<T: Scalar, const B: usize>(columns: &[[T; B]; B], x: &[T; B]) -> [T; B] {
    let mut product = [T::ZERO; B];
    // Plain loops, since the compiler does not always inline an iterator's.
    for i in 0..B {
        product[i] = columns[0][i] * x[0];
    }
    for j in 1..B {
        for i in 0..B {
            product[i] += columns[j][i] * x[j];
        }
    }
    product
}
