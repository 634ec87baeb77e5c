//! Gathers, scatters and conversions.

use super::columns::rows_per_task;
use super::simd::vectorised;
use super::strips::{for_strips, prefetch_items};
use super::team::Team;
use crate::backend::product::Finish;
use crate::base::scalar::Scalar;

/// How many indices ahead a row of several columns is asked for.
const AHEAD: usize = 16;

pub(crate) fn gather<T: Scalar>(team: &Team, from: &[T], indices: &[u32], columns: usize, out: &mut [T]) {
    let out = &mut out[..indices.len() * columns];
    if columns == 1 {
        return team.fill(out, |k| from[indices[k] as usize]);
    }
    team.for_pieces(out, rows_per_task(columns) * columns, |items, out| {
        let indices = &indices[items.start / columns..];
        for_strips!(T, columns, |column, W, _lanes| {
            for (k, out) in out.chunks_exact_mut(columns).enumerate() {
                if let Some(&later) = indices.get(k + AHEAD) {
                    prefetch_items(from.as_ptr().wrapping_add(later as usize * columns + column), W);
                }
                out[column..][..W].copy_from_slice(&from[indices[k] as usize * columns + column..][..W]);
            }
        });
    });
}

/// `y` begins at the row `first`. Inlined, so that constant arguments cost nothing.
#[inline(always)]
fn scatter_rows<T: Scalar>(
    sums: &[T],
    rows: &[u32],
    columns: usize,
    finish: Finish<&[T]>,
    x: &[T],
    (first, y): (usize, &mut [T]),
) {
    for (sums, row) in sums.chunks_exact(columns).zip(rows.iter().map(|&row| row as usize)) {
        for (column, (y, &sum)) in y[(row - first) * columns..][..columns].iter_mut().zip(sums).enumerate() {
            *y = finish.entry(row, column, columns, sum, x, *y);
        }
    }
}

/// Many rising rows are shared among the threads.
pub(crate) fn scatter<T: Scalar>(
    team: &Team,
    sums: &[T],
    rows: &[u32],
    columns: usize,
    finish: Finish<&[T]>,
    x: &[T],
    y: &mut [T],
) {
    const MANY: usize = 1 << 15;
    let scatter = |sums: &[T], rows: &[u32], y: (usize, &mut [T])| match (columns, finish) {
        (1, Finish::Store) => scatter_rows(sums, rows, 1, Finish::Store, x, y),
        (1, _) => scatter_rows(sums, rows, 1, finish, x, y),
        _ => scatter_rows(sums, rows, columns, finish, x, y),
    };
    if rows.len() < MANY || !rows.is_sorted() {
        return scatter(sums, rows, (0, y));
    }
    team.for_pieces(y, MANY / 2 * columns, |items, y| {
        let [start, end] =
            [items.start, items.end].map(|item| rows.partition_point(|&row| (row as usize) < item / columns));
        scatter(&sums[start * columns..], &rows[start..end], (items.start / columns, y));
    });
}

pub(crate) fn convert<T: Scalar, U: Scalar>(
    team: &Team,
    from: &[T],
    weights: Option<&[f64]>,
    factor: f64,
    columns: usize,
    out: &mut [U],
) {
    let scaled = |entry: T, weight: f64| U::from_parts(entry.real() * weight * factor, entry.imag() * weight * factor);
    team.for_pieces(out, rows_per_task(columns) * columns, |indices, out| {
        let pairs = out.iter_mut().zip(&from[indices.clone()]);
        vectorised(
            #[inline(always)]
            || match weights {
                Some(weights) if columns == 1 => {
                    pairs.zip(&weights[indices]).for_each(|((out, &entry), &weight)| *out = scaled(entry, weight))
                }
                Some(weights) => {
                    let weights = weights[indices.start / columns..].iter();
                    let weights = weights.flat_map(|&weight| std::iter::repeat_n(weight, columns));
                    pairs.zip(weights).for_each(|((out, &entry), weight)| *out = scaled(entry, weight))
                }
                None => pairs.for_each(|(out, &entry)| *out = scaled(entry, 1.0)),
            },
        );
    });
}
