//! Stencils: a few whole diagonals, and no indices at all.
//!
//! If the matrix is symmetric, a lower diagonal is its mirror image read some rows later, when that
//! is still in cache. A 7-point stencil in `f64` then moves 32 bytes a row, where CSR moves 88.

use super::output::Output;
use super::panel::{Panel, Terms};
use super::source::{Source, Symmetry, sample, stored};
use super::{Format, task_count};
use crate::backend::cpu::cuts::split;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch_ahead, vectorised};
use crate::backend::cpu::strips::{for_strips, unrolled};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::ops::Range;

const MOST_DIAGONALS: usize = 64;
/// Rows whose sums are held in registers.
const STRIP: usize = 32;
/// The same for several columns.
const GROUP: usize = 4;
/// Rows that are converted at a time, or stay in cache from one strip of columns to the next.
const TILE: usize = 128;

/// The bytes of a product, and the diagonals on which a sample of rows lies.
pub(super) fn cost<T: Scalar>(source: &Source<T>, symmetric: bool) -> Option<(usize, Vec<isize>)> {
    let mut offsets = Vec::new();
    for row in sample(source.rows(), 512) {
        for offset in source.row(row).0.iter().map(|&column| column as isize - row as isize) {
            if let Err(place) = offsets.binary_search(&offset) {
                offsets.insert(place, offset);
            }
        }
        if offsets.len() > MOST_DIAGONALS {
            return None;
        }
    }
    let kept = offsets.iter().filter(|&&offset| !symmetric || offset >= 0).count();
    Some((kept * source.rows() * size_of::<T>(), offsets))
}

#[derive(Clone, Copy)]
struct Diagonal {
    /// Column minus row.
    offset: isize,
    /// Where the value for row 0 would lie.
    start: isize,
}

struct Diagonals<T> {
    width: usize,
    diagonals: Vec<Diagonal>,
    /// The first so many diagonals, those below the main one, have no values of their own.
    mirrored: usize,
    symmetry: Symmetry,
    values: Vec<T>,
    cuts: Vec<usize>,
}

pub(super) fn build<T: Scalar>(source: &Source<T>, offsets: &[isize]) -> Result<Option<Box<dyn Format<T>>>> {
    let balanced = offsets.iter().zip(offsets.iter().rev()).all(|(low, high)| *low == -high);
    for symmetry in source.likely_symmetry().filter(|_| balanced).map(Some).into_iter().chain([None]) {
        if let Some(format) = Diagonals::new(source, offsets, symmetry)? {
            return Ok(Some(Box::new(format)));
        }
    }
    Ok(None)
}

/// Spreads `rows` over `tile`, diagonal by diagonal. False if an entry lies on none, or out of order.
#[inline(always)]
fn load<T: Scalar>(source: &Source<T>, offsets: &[isize], rows: Range<usize>, tile: &mut [[T; TILE]]) -> bool {
    let mut first = rows.start;
    while first < rows.end {
        let (run, columns) = (source.run(first..rows.end, false), source.csr.columns_of(first));
        let values = &source.csr.values()[source.csr.starts()[run.start]..source.csr.starts()[run.end]];
        prefetch_ahead(values, TILE * columns.len() * size_of::<T>());
        let mut own = columns.iter().enumerate().filter(|entry| (*entry.1 as usize) < source.width).peekable();
        for (diagonal, offset) in tile.iter_mut().zip(offsets) {
            let out = &mut diagonal[run.start - rows.start..run.end - rows.start];
            if let Some((k, _)) = own.next_if(|entry| *entry.1 as isize == first as isize + offset) {
                for (i, out) in out.iter_mut().enumerate() {
                    // SAFETY: `values` has `columns.len()` items for each row of the run.
                    *out = stored(unsafe { *values.get_unchecked(i * columns.len() + k) });
                }
            } else {
                out.fill(T::ZERO);
            }
        }
        if own.next().is_some() {
            return false;
        }
        first = run.end;
    }
    true
}

fn tiles(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(TILE).map(move |first| first..rows.end.min(first + TILE))
}

/// Whether a lower diagonal's values from row `first` on mirror `upper`, wherever that reaches.
#[inline(always)]
fn mirrors<T: Scalar>(symmetry: Symmetry, offset: isize, first: usize, lower: &[T], upper: &[T]) -> bool {
    let distance = offset.unsigned_abs();
    let lower = &lower[distance.saturating_sub(first).min(lower.len())..];
    let upper = &upper[first.saturating_sub(distance)..];
    lower.iter().zip(upper).fold(true, |all, (&lower, &upper)| all & symmetry.pairs(lower, upper))
}

impl<T: Scalar> Diagonals<T> {
    /// `None` if an entry lies off the diagonals, or breaks the symmetry.
    fn new(source: &Source<T>, offsets: &[isize], symmetry: Option<Symmetry>) -> Result<Option<Self>> {
        let (rows, team, count) = (source.rows(), source.team, offsets.len());
        let (mirrored, symmetry) = symmetry.map_or((0, Symmetry::Plain), |symmetry| (count / 2, symmetry));
        // Diagonals start five cache lines apart within a page, so that they fall in different sets.
        let stride = ((rows * size_of::<T>()).next_multiple_of(4096) + 5 * 64) / size_of::<T>();
        let mut values: Vec<T> = memory::zeroed((count - mirrored) * stride)?;
        let tasks = task_count(team.threads(), 4, (count + 2) * rows * size_of::<T>());
        let cuts: Vec<usize> =
            (0..=tasks).map(|task| rows.min((rows * task / tasks).next_multiple_of(STRIP))).collect();
        let mut parts: Vec<Vec<&mut [T]>> = (0..tasks).map(|_| Vec::new()).collect();
        for diagonal in values.chunks_mut(stride) {
            parts.iter_mut().zip(split(diagonal, cuts.iter().copied())).for_each(|(parts, part)| parts.push(part));
        }
        let (scratch, image) = (|| vec![[T::ZERO; TILE]; count], |lower: usize| count - 1 - lower - mirrored);
        let filled = team.map_with(cuts.windows(2).zip(parts), scratch, |tile, (cut, mut parts)| {
            vectorised(
                #[inline(always)]
                || {
                    for rows in tiles(cut[0]..cut[1]) {
                        let (first, len) = (rows.start - cut[0], rows.len());
                        let mut sound = load(source, offsets, rows, tile);
                        for (part, loaded) in parts.iter_mut().zip(&tile[mirrored..]) {
                            part[first..][..len].copy_from_slice(&loaded[..len]);
                        }
                        for k in 0..mirrored {
                            sound &= mirrors(symmetry, offsets[k], first, &tile[k][..len], parts[image(k)]);
                        }
                        if !sound {
                            return false;
                        }
                    }
                    true
                },
            )
        });
        // A task's first rows have their mirror images in earlier tasks.
        let seam = |tile: &mut Vec<[T; TILE]>, cut: &[usize]| {
            tiles(cut[0]..cut[1].min(cut[0] + offsets[0].unsigned_abs())).all(|rows| {
                let upper = |k: usize| &values[image(k) * stride..];
                load(source, offsets, rows.clone(), tile)
                    && (0..mirrored)
                        .all(|k| mirrors(symmetry, offsets[k], rows.start, &tile[k][..rows.len()], upper(k)))
            })
        };
        if filled.contains(&false)
            || mirrored > 0 && team.map_with(cuts[1..].windows(2), scratch, seam).contains(&false)
        {
            return Ok(None);
        }
        let start = |k: usize| match k < mirrored {
            true => (image(k) * stride) as isize + offsets[k],
            false => ((k - mirrored) * stride) as isize,
        };
        let diagonals = (0..count).map(|k| Diagonal { offset: offsets[k], start: start(k) }).collect();
        Ok(Some(Diagonals { width: source.width, diagonals, mirrored, symmetry, values, cuts }))
    }

    /// Those of `rows` in which a diagonal lies within the matrix.
    #[inline(always)]
    fn reach(&self, diagonal: Diagonal, rows: Range<usize>) -> Range<usize> {
        let clamp = |row: isize| row.clamp(rows.start as isize, rows.end as isize) as usize;
        clamp(-diagonal.offset)..clamp(self.width as isize - diagonal.offset)
    }

    #[inline(always)]
    fn reflection(&self, number: usize) -> Symmetry {
        if number < self.mirrored { self.symmetry } else { Symmetry::Plain }
    }

    /// Sums rows near the ends of the matrix, or of a task.
    #[inline(always)]
    fn edge(&self, first: usize, x: &[T], sums: &mut [T]) {
        for (number, &diagonal) in self.diagonals.iter().enumerate() {
            let rows = self.reach(diagonal, first..first + sums.len());
            if !rows.is_empty() {
                let values = &self.values[rows.start.wrapping_add_signed(diagonal.start)..][..rows.len()];
                let x = &x[rows.start.wrapping_add_signed(diagonal.offset)..][..rows.len()];
                for ((sum, &value), &x) in sums[rows.start - first..].iter_mut().zip(values).zip(x) {
                    *sum += self.reflection(number).reflect(value) * x;
                }
            }
        }
    }

    /// # Safety
    /// Every diagonal lies within the matrix in these rows, and `x` covers its width.
    #[inline(always)]
    unsafe fn strip(&self, first: usize, x: &[T]) -> [T; STRIP] {
        let mut sums = [T::ZERO; STRIP];
        for (number, diagonal) in self.diagonals.iter().enumerate() {
            // SAFETY: the rows and columns exist, and so do the mirror images, as such a matrix is square.
            let (values, x) = unsafe {
                (
                    &*self.values.as_ptr().offset(first as isize + diagonal.start).cast::<[T; STRIP]>(),
                    &*x.as_ptr().offset(first as isize + diagonal.offset).cast::<[T; STRIP]>(),
                )
            };
            prefetch_ahead(values, 512);
            for i in 0..STRIP {
                sums[i] += self.reflection(number).reflect(values[i]) * x[i];
            }
        }
        sums
    }
}

/// `R` rows from `first` on. If they are several, every diagonal lies within the matrix in them.
#[derive(Clone, Copy)]
struct Rows<'a, T, const R: usize> {
    matrix: &'a Diagonals<T>,
    first: usize,
}

impl<T: Scalar, const R: usize> Terms<T> for Rows<'_, T, R> {
    const PADDED: bool = true;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        let Rows { matrix, first } = self;
        for (number, diagonal) in matrix.diagonals.iter().enumerate() {
            let column = first.wrapping_add_signed(diagonal.offset);
            if R > 1 || column < matrix.width {
                let values = &matrix.values[first.wrapping_add_signed(diagonal.start)..][..R];
                prefetch_ahead(values, 512);
                unrolled::<R>(
                    #[inline(always)]
                    |row| term(row, column + row, matrix.reflection(number).reflect(values[row])),
                );
            }
        }
    }
}

impl<T: Scalar> Format<T> for Diagonals<T> {
    fn cuts(&self) -> &[usize] {
        &self.cuts
    }

    fn bytes(&self) -> usize {
        (self.diagonals.len() - self.mirrored) * self.cuts[self.cuts.len() - 1] * size_of::<T>()
    }

    unsafe fn multiply(&self, _: usize, x: &[T], out: &mut Output<T>) {
        let rows = out.remaining();
        let inner = self.diagonals.iter().fold(rows.clone(), |rows, &diagonal| self.reach(diagonal, rows));
        vectorised(
            #[inline(always)]
            || {
                for first in rows.clone().step_by(STRIP) {
                    let taken = if inner.start <= first && first + STRIP <= inner.end {
                        // SAFETY: `inner` is within every diagonal's reach, and the caller vouches for x.
                        out.offer(&mut unsafe { self.strip(first, x) })
                    } else {
                        let sums = &mut [T::ZERO; STRIP][..STRIP.min(rows.end - first)];
                        self.edge(first, x, sums);
                        out.offer(sums)
                    };
                    if !taken {
                        return;
                    }
                }
            },
        );
    }

    unsafe fn multiply_columns(&self, task: usize, first_row: usize, panel: Panel<T>) {
        let rows = first_row..self.cuts[task + 1];
        let inner = self.diagonals.iter().fold(rows.clone(), |rows, &diagonal| self.reach(diagonal, rows));
        for tile in tiles(rows) {
            for_strips!(T, panel.columns, |column, W, lanes| {
                let mut strip = panel.strip(column, lanes).starting_at(tile.start);
                let mut first = tile.start;
                while first < tile.end {
                    if inner.start <= first && first + GROUP <= inner.end.min(tile.end) {
                        // SAFETY: `inner` is within every diagonal's reach, and the caller vouches for the vectors.
                        unsafe { strip.multiply::<GROUP, W>(first, Rows::<T, GROUP> { matrix: self, first }) };
                        first += GROUP;
                    } else {
                        // SAFETY: a single row checks its columns.
                        unsafe { strip.multiply::<1, W>(first, Rows::<T, 1> { matrix: self, first }) };
                        first += 1;
                    }
                }
            });
        }
    }

    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>> {
        let offsets: Vec<isize> = self.diagonals.iter().map(|diagonal| diagonal.offset).collect();
        Ok(build(source, &offsets)?.expect("the pattern has fitted before"))
    }
}
