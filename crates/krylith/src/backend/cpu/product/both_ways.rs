//! A product and the adjoint's product with its result, in one pass over CSR. It needs no transpose and no format.
//!
//! The rows are cut into bands by the matrix alone. Each band scatters into sums of its own, and those are added in order.

use super::balanced_cuts;
use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::backend::executor::Executor;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::ops::Range;

/// With fewer, the stored formats are cheap to make and stay in a cache.
const LEAST_ENTRIES: usize = 1 << 20;
const MOST_BANDS: usize = 64;
const LEAST_BANDS: usize = 4;
/// A band that reaches so many bytes of a vector misses the nearer caches, and asks for them so many entries ahead.
const FAR_BYTES: usize = 1 << 18;
const AHEAD: usize = 48;

struct Band {
    rows: Range<usize>,
    columns: Range<usize>,
}

pub(crate) struct BothWays<T> {
    bands: Vec<Band>,
    /// For each band and each of its columns.
    sums: Vec<Vec<T>>,
}

/// Whether most rows are the row before them, moved by a column. Their formats read no indices, and are faster.
fn is_grid_like<T: Scalar>(a: &Csr<T>) -> bool {
    const SAMPLES: usize = 251;
    let is_shifted =
        |&row: &usize| a.columns_of(row).iter().map(|column| column + 1).eq(a.columns_of(row + 1).iter().copied());
    let rows = (0..SAMPLES).map(|sample| sample * (a.rows() - 1) / SAMPLES);
    a.rows() > 1 && 2 * rows.filter(is_shifted).count() > SAMPLES
}

fn reach(bands: &[Band]) -> usize {
    bands.iter().map(|band| band.columns.len()).sum()
}

impl<T: Scalar> BothWays<T> {
    /// `None` if a stored adjoint is better.
    pub fn new(executor: &Executor, a: &Csr<T>) -> Result<Option<Self>> {
        if a.entries() < LEAST_ENTRIES || is_grid_like(a) {
            return Ok(None);
        }
        let cuts = balanced_cuts(a.rows(), MOST_BANDS, |row| a.starts()[row] + row);
        let mut bands = executor.team.map(cuts.windows(2), |cut| {
            let rows = cut[0]..cut[1];
            let columns = a.columns()[a.span_of(&rows)].iter().copied();
            let first = columns.clone().min().map_or(a.width(), |column| column as usize);
            Band { rows, columns: first..columns.max().map_or(0, |column| column as usize + 1) }
        });
        // Adding the bands' sums must cost little beside the pass.
        while bands.len() > LEAST_BANDS && 8 * reach(&bands) > a.entries() {
            let joined = |[upper, lower]: &[Band; 2]| Band {
                rows: upper.rows.start..lower.rows.end,
                columns: upper.columns.start.min(lower.columns.start)..upper.columns.end.max(lower.columns.end),
            };
            bands = bands.as_chunks().0.iter().map(joined).collect();
        }
        if reach(&bands) > a.entries() {
            return Ok(None);
        }
        let sums = bands.iter().map(|band| memory::zeroed(band.columns.len())).collect::<Result<_>>()?;
        Ok(Some(BothWays { bands, sums }))
    }

    /// `u = own u + factor A v`, and then `out = Aᴴu`.
    pub fn apply(
        &mut self,
        executor: &Executor,
        a: &Csr<T>,
        v: &[T],
        [own, factor]: [f64; 2],
        u: &mut [T],
        out: &mut [T],
    ) {
        let bytes = a.entries() * (4 + size_of::<T>()) + 2 * (u.len() + v.len() + reach(&self.bands)) * size_of::<T>();
        executor.tally.kernel::<T>(2 * a.entries(), bytes);
        let parts = split_by_lengths(u, self.bands.iter().map(|band| band.rows.len()));
        executor.team.map(self.bands.iter().zip(parts).zip(&mut self.sums), |((band, u), sums)| {
            sums.fill(T::ZERO);
            let pass = if size_of_val(&sums[..]) >= FAR_BYTES { Band::pass::<T, true> } else { Band::pass::<T, false> };
            pass(band, a, v, [own, factor].map(T::from_real), u, sums);
        });
        executor.team.for_pieces(out, 1 << 12, |piece, out| {
            out.fill(T::ZERO);
            for (Band { columns, .. }, sums) in self.bands.iter().zip(&self.sums) {
                let first = piece.start.max(columns.start);
                if first < piece.end.min(columns.end) {
                    let pairs = out[first - piece.start..].iter_mut().zip(&sums[first - columns.start..]);
                    pairs.for_each(|(out, &sum)| *out += sum);
                }
            }
        });
    }
}

impl Band {
    #[inline(never)]
    fn pass<T: Scalar, const IS_FAR: bool>(
        &self,
        a: &Csr<T>,
        v: &[T],
        [own, factor]: [T; 2],
        u: &mut [T],
        sums: &mut [T],
    ) {
        let first = self.columns.start;
        let v = &v[first..][..sums.len()];
        let all_columns = a.columns();
        let all_values = a.values();
        for (span, u) in a.starts()[self.rows.start..].windows(2).zip(u) {
            let columns = &all_columns[span[0]..span[1]];
            let values = &all_values[span[0]..span[1]];
            let mut later = columns;
            if IS_FAR {
                later = all_columns.get(span[0] + AHEAD..span[1] + AHEAD).unwrap_or(columns);
                prefetch(columns.as_ptr().wrapping_add(256));
                prefetch(values.as_ptr().wrapping_add(256));
            }
            let mut sum = T::ZERO;
            for ((&column, &value), &later) in columns.iter().zip(values).zip(later) {
                if IS_FAR {
                    let at = (later as usize).wrapping_sub(first);
                    prefetch(v.as_ptr().wrapping_add(at));
                    prefetch(sums.as_ptr().wrapping_add(at));
                }
                sum += value * v[column as usize - first];
            }
            let entry = own * *u + factor * sum;
            *u = entry;
            for (&column, &value) in columns.iter().zip(values) {
                sums[column as usize - first] += value.conjugate() * entry;
            }
        }
    }
}
