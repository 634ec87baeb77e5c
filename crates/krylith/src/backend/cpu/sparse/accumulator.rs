//! Sums of sparse rows, of scalars or of blocks. Their inner loops have no branch that depends on the
//! pattern, since whether a column is new cannot be predicted.

use super::bsr::{Bsr, Row, fixed_or};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch, vectorised};
use crate::base::scalar::Scalar;

const BATCH: usize = 512;
/// Later sums need rows and columns a little further on, in more streams than the processor follows by itself.
const ROWS_AHEAD: usize = 16;
const CHUNKS_AHEAD: usize = 8;

/// Terms that wait to be added, and their columns.
struct Terms<T> {
    columns: [u32; BATCH],
    values: [T; BATCH],
}

/// A sum of scalar rows. Their terms are first laid end to end, so that short rows cost no more than long ones.
pub(crate) struct ScalarSums<T> {
    /// Zero wherever nothing has been added.
    sums: Vec<T>,
    /// The first `len` are the columns in use. One whose sum has cancelled may be there again.
    touched: Vec<u32>,
    len: usize,
    terms: Box<Terms<T>>,
    /// Whether the caller knows the columns, so that they need no list.
    are_known: bool,
}

impl<T: Scalar> ScalarSums<T> {
    pub fn new(width: usize, are_known: bool) -> Self {
        ScalarSums {
            are_known,
            sums: memory::scratch(width),
            touched: Vec::new(),
            len: 0,
            terms: Box::new(Terms { columns: [0; BATCH], values: [T::ZERO; BATCH] }),
        }
    }

    #[inline(never)]
    fn add_terms(&mut self, count: usize) {
        if self.are_known {
            let sums = &mut self.sums[..];
            let terms = self.terms.columns[..count].iter().zip(&self.terms.values);
            return terms.for_each(|(&column, &term)| sums[column as usize] += term);
        }
        if self.touched.len() < self.len + BATCH {
            self.touched.resize(2 * self.len + BATCH, 0);
        }
        let sums = &mut self.sums[..];
        let touched = &mut self.touched[self.len..][..BATCH];
        let mut added = 0;
        for (&column, &term) in self.terms.columns[..count].iter().zip(&self.terms.values) {
            let sum = &mut sums[column as usize];
            let old = *sum;
            *sum = old + term;
            touched[added % BATCH] = column;
            added += usize::from(old.real().to_bits() | old.imag().to_bits() == 0);
        }
        self.len += added;
    }

    /// Adds the rows `sources` times `weights`, if `matrix` has them; its first is called `first`.
    /// `CHUNK` entries are copied at a time, whether or not the row has so many left.
    pub fn add_rows<const CHUNK: usize>(&mut self, matrix: &Bsr<T>, first: usize, sources: &[u32], weights: &[T]) {
        vectorised(
            #[inline(always)]
            || {
                let starts = matrix.starts();
                let columns = matrix.columns();
                let mut count = 0;
                let ends = &starts[1..];
                let values = &matrix.values[..columns.len()];
                // In a loop of its own, many cache misses overlap.
                for &start in sources.iter().filter_map(|&source| starts.get((source as usize).wrapping_sub(first))) {
                    matrix.prefetch_entry(start);
                }
                for (&source, &weight) in sources.iter().zip(weights) {
                    let row = (source as usize).wrapping_sub(first);
                    let Some(&end) = ends.get(row) else { continue };
                    let mut at = starts[row];
                    prefetch(starts.as_ptr().wrapping_add(row + ROWS_AHEAD));
                    while at < end {
                        matrix.prefetch_entry(at + CHUNKS_AHEAD * CHUNK);
                        if count > BATCH - CHUNK {
                            self.add_terms(std::mem::take(&mut count));
                        }
                        let Terms { columns: term_columns, values: terms } = &mut *self.terms;
                        match (columns[at..].first_chunk::<CHUNK>(), values[at..].first_chunk::<CHUNK>()) {
                            (Some(&columns), Some(&values)) => {
                                term_columns[count..][..CHUNK].copy_from_slice(&columns);
                                (0..CHUNK).for_each(|k| terms[count + k] = weight * values[k]);
                                count += CHUNK.min(end - at);
                                at += CHUNK;
                            }
                            _ => {
                                term_columns[count] = columns[at];
                                terms[count] = weight * values[at];
                                count += 1;
                                at += 1;
                            }
                        }
                    }
                }
                self.add_terms(count);
            },
        );
    }

    #[inline(always)]
    pub fn take_known(&mut self, column: u32) -> T {
        std::mem::take(&mut self.sums[column as usize])
    }

    /// Moves the sums to `values`, and returns their columns. A column that comes again has a zero.
    pub fn take(&mut self, values: &mut Vec<T>) -> &mut [u32] {
        let columns = &mut self.touched[..std::mem::take(&mut self.len)];
        let sums = &mut self.sums[..];
        values.clear();
        values.extend(columns.iter().map(|&column| {
            prefetch(sums.as_ptr().wrapping_add(column as usize + ROWS_AHEAD));
            std::mem::take(&mut sums[column as usize])
        }));
        columns
    }
}

/// Gives each distinct column of a row the next free place. Nothing is cleared between rows: places
/// are counted on, and those below `base` are stale.
pub(crate) struct Marker {
    marks: Vec<u32>,
    base: u32,
    len: u32,
    columns: Vec<u32>,
}

impl Marker {
    pub fn new(width: usize) -> Self {
        Marker { marks: memory::scratch(width), base: 1, len: 0, columns: vec![0; width + 1] }
    }

    /// Calls `visit` with the number and the place of each column.
    #[inline(always)]
    pub fn place(&mut self, columns: impl IntoIterator<Item = u32>, mut visit: impl FnMut(usize, usize)) {
        let marks = &mut self.marks[..];
        let list = &mut self.columns[..];
        let base = self.base;
        let mut len = self.len;
        for (number, column) in columns.into_iter().enumerate() {
            let old = marks[column as usize];
            let mark = std::hint::select_unpredictable(old < base, base + len, old);
            marks[column as usize] = mark;
            list[len as usize] = column;
            len += u32::from(old < base);
            visit(number, (mark - base) as usize);
        }
        self.len = len;
    }

    #[inline(always)]
    pub fn columns(&self) -> &[u32] {
        &self.columns[..self.len as usize]
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.base += std::mem::take(&mut self.len);
        if self.base > i32::MAX as u32 {
            self.marks.fill(0);
            self.base = 1;
        }
    }
}

/// `LANES` scalar rows of a product of block matrices. Sums are zero beyond those in use.
pub(crate) struct BlockSums<T, const LANES: usize> {
    pub marker: Marker,
    pub sums: Vec<[T; LANES]>,
}

impl<T: Scalar, const LANES: usize> BlockSums<T, LANES> {
    pub fn new(width: usize) -> Self {
        BlockSums { marker: Marker::new(width), sums: Vec::new() }
    }

    /// Adds the product of a block, given by columns, with a row of blocks that are `width` wide.
    #[inline(always)]
    pub fn add<const HEIGHT: usize>(&mut self, left: &[[T; LANES]], row: Row<T>, width: usize) {
        let height = fixed_or::<HEIGHT>(left.len());
        let stride = row.columns.len() * width;
        let needed = self.marker.columns().len() * width + stride;
        if self.sums.len() < needed {
            self.sums.resize(2 * needed, [T::ZERO; LANES]);
        }
        let held: [[T; LANES]; HEIGHT] = std::array::from_fn(|r| left[r]);
        let lines: [&[T]; HEIGHT] = std::array::from_fn(|r| &row.values[r * stride..][..stride]);
        let sums = &mut self.sums[..];
        self.marker.place(
            row.columns.iter().copied(),
            #[inline(always)]
            |at, place| {
                let out = &mut sums[place * width..][..width];
                for c in 0..width {
                    let mut sum = out[c];
                    for r in 0..height {
                        let left = if HEIGHT > 0 { held[r] } else { left[r] };
                        let line = if HEIGHT > 0 { lines[r] } else { &row.values[r * stride..] };
                        let value = line[at * width..][..width][c];
                        for lane in 0..LANES {
                            sum[lane] += left[lane] * value;
                        }
                    }
                    out[c] = sum;
                }
            },
        );
    }

    #[inline(always)]
    pub fn clear(&mut self, width: usize) {
        self.sums[..self.marker.columns().len() * width].fill([T::ZERO; LANES]);
        self.marker.clear();
    }
}

/// The positions of `keys` by rising key; of equal ones, only the first. Counting beats sorting on short rows.
pub(crate) fn rising(keys: &[u32], order: &mut Vec<u32>) {
    const SHORT: usize = 128;
    order.clear();
    if keys.len() > SHORT {
        order.extend(0..keys.len() as u32);
        order.sort_unstable_by_key(|&at| (keys[at as usize], at));
        return order.dedup_by_key(|at| keys[*at as usize]);
    }
    order.resize(keys.len(), u32::MAX);
    let mut own = [0; SHORT];
    own[..keys.len()].copy_from_slice(keys);
    vectorised(
        #[inline(always)]
        || {
            for (group, own) in own.as_chunks::<16>().0[..keys.len().div_ceil(16)].iter().enumerate().rev() {
                let mut below = [0u32; 16];
                for &key in keys {
                    for lane in 0..16 {
                        below[lane] += u32::from((key as i32) < own[lane] as i32);
                    }
                }
                for at in (16 * group..keys.len().min(16 * group + 16)).rev() {
                    order[below[at % 16] as usize] = at as u32;
                }
            }
        },
    );
    order.retain(|&at| at != u32::MAX);
}
