//! Inverts and applies diagonal blocks.

use super::lanes::Lanes;
use super::shared::Shared;
use super::simd::{prefetch_ahead, vectorised};
use super::strips::for_strips;
use super::team::{Team, pieces};
use crate::backend::blocks::Blocking;
use crate::backend::cpu::cuts::take_front;
use crate::base::csr::Csr;
use crate::base::dense::Inverter;
use crate::base::scalar::{Op, Scalar};
use std::ops::Range;

const VALUES_PER_TASK: usize = 1 << 15;

fn blocks_per_task(blocking: &Blocking, columns: usize) -> usize {
    let count = blocking.count();
    (VALUES_PER_TASK * count / (blocking.values(0..count).end * columns).max(1)).max(1)
}

#[inline(always)]
fn invert_block<T: Scalar>(inverter: &mut Inverter, a: &Csr<T>, first: usize, n: usize, block: &mut [T]) -> bool {
    let block = &mut block[..n * n];
    block.fill(T::ZERO);
    for i in 0..n {
        let (columns, values) = a.row(first + i);
        let place = |column: &u32| (*column as usize).wrapping_sub(first);
        // Rows are in the order of their global columns, so a block's entries lie together.
        let start = columns.iter().position(|column| place(column) < n).unwrap_or(columns.len());
        for (j, &value) in columns[start..].iter().map(place).take_while(|&j| j < n).zip(&values[start..]) {
            block[j * n + i] = value;
        }
    }
    inverter.invert(n, block)
}

pub(crate) fn invert<T: Scalar>(team: &Team, a: &Csr<T>, blocking: &Blocking, mut values: &mut [T]) -> Option<usize> {
    let tasks = pieces(blocking.count(), blocks_per_task(blocking, 1)).map(|blocks| {
        let own = take_front(&mut values, blocking.values(blocks.clone()).len());
        (blocks, own)
    });
    let singular = team.map_with(tasks, Inverter::default, |inverter, (mut blocks, values)| {
        let start = blocking.values(blocks.clone()).start;
        blocks.find(|&block| {
            let (rows, at) = (blocking.rows(block..block + 1), blocking.values(block..block + 1).start - start);
            !match rows.len() {
                3 => invert_block(inverter, a, rows.start, 3, &mut values[at..]),
                4 => invert_block(inverter, a, rows.start, 4, &mut values[at..]),
                n => invert_block(inverter, a, rows.start, n, &mut values[at..]),
            }
        })
    });
    singular.into_iter().flatten().next()
}

#[inline(always)]
fn apply_block<T: Scalar>(n: usize, block: &[T], op: Op, x: &[T], y: &mut [T]) {
    let (block, x, y) = (&block[..n * n], &x[..n], &mut y[..n]);
    if op == Op::Plain {
        (0..n).for_each(|i| y[i] = block[i] * x[0]);
        for j in 1..n {
            y.iter_mut().zip(&block[j * n..][..n]).for_each(|(y, &entry)| *y += entry * x[j]);
        }
        return;
    }
    for i in 0..n {
        let term = |j: usize| (if op == Op::Adjoint { block[i * n + j].conjugate() } else { block[i * n + j] }) * x[j];
        y[i] = (1..n).fold(term(0), |sum, j| sum + term(j));
    }
}

#[inline(always)]
fn apply_small<T: Scalar, const N: usize>(values: &[T], op: Op, x: &[T], y: &mut [T]) {
    for ((block, x), y) in values.chunks_exact(N * N).zip(x.as_chunks::<N>().0).zip(y.as_chunks_mut::<N>().0) {
        prefetch_ahead(block, 1024);
        // A local result stays in registers.
        let mut sums = [T::ZERO; N];
        apply_block(N, block, op, x, &mut sums);
        *y = sums;
    }
}

/// The first of `blocks`, and those of its size that follow.
#[inline(always)]
fn alike(blocking: &Blocking, blocks: Range<usize>) -> Range<usize> {
    let size = |block: usize| blocking.rows(block..block + 1).len();
    match blocking {
        Blocking::Fixed { .. } => blocks,
        _ => blocks.start..blocks.clone().find(|&block| size(block) != size(blocks.start)).unwrap_or(blocks.end),
    }
}

/// The same as [`apply_block`] for the strip of `W` columns with which `x` and `y` begin.
#[inline(always)]
fn apply_to_strip<T: Scalar, const W: usize, const BYTES: usize>(
    lanes: Lanes<BYTES>,
    n: usize,
    block: &[T],
    op: Op,
    columns: usize,
    x: &[T],
    y: &mut [T],
) {
    let [row_stride, column_stride] = if op == Op::Plain { [1, n] } else { [n, 1] };
    let entry = |at: usize| if op == Op::Adjoint { block[at].conjugate() } else { block[at] };
    let strip = |j: usize| *x[j * columns..].first_chunk::<W>().expect("a strip within the row");
    for i in 0..n {
        let mut sum = lanes.scale(entry(i * row_stride), strip(0));
        for j in 1..n {
            sum = lanes.add(sum, lanes.scale(entry(i * row_stride + j * column_stride), strip(j)));
        }
        y[i * columns..][..W].copy_from_slice(&sum);
    }
}

pub(crate) fn apply<T: Scalar>(
    team: &Team,
    blocking: &Blocking,
    values: &[T],
    op: Op,
    columns: usize,
    x: &[T],
    y: &mut [T],
) {
    let several_columns = |blocks: Range<usize>, y: &mut [T]| {
        let first_row = blocking.rows(blocks.clone()).start;
        for_strips!(T, columns, |column, W, lanes| {
            for block in blocks.clone() {
                let rows = blocking.rows(block..block + 1);
                let x = &x[rows.start * columns + column..];
                let y = &mut y[(rows.start - first_row) * columns + column..];
                apply_to_strip::<T, W, _>(
                    lanes,
                    rows.len(),
                    &values[blocking.values(block..block + 1)],
                    op,
                    columns,
                    x,
                    y,
                );
            }
        });
    };
    let one_column = |mut blocks: Range<usize>, mut y: &mut [T]| {
        vectorised(
            #[inline(always)]
            || {
                while !blocks.is_empty() {
                    let run = alike(blocking, blocks.clone());
                    let (x, values) = (&x[blocking.rows(run.clone())], &values[blocking.values(run.clone())]);
                    let y = take_front(&mut y, x.len());
                    match blocking.rows(run.start..run.start + 1).len() {
                        1 => apply_small::<T, 1>(values, op, x, y),
                        2 => apply_small::<T, 2>(values, op, x, y),
                        3 => apply_small::<T, 3>(values, op, x, y),
                        4 => apply_small::<T, 4>(values, op, x, y),
                        5 => apply_small::<T, 5>(values, op, x, y),
                        6 => apply_small::<T, 6>(values, op, x, y),
                        n => {
                            for k in 0..run.len() {
                                apply_block(n, &values[k * n * n..], op, &x[k * n..], &mut y[k * n..]);
                            }
                        }
                    }
                    blocks.start = run.end;
                }
            },
        );
    };
    let piece = blocks_per_task(blocking, columns);
    let y = Shared::new(y);
    team.for_each_returning(blocking.count().div_ceil(piece), |_, task| {
        let blocks = task * piece..blocking.count().min((task + 1) * piece);
        let rows = blocking.rows(blocks.clone());
        // SAFETY: each task has blocks of its own.
        let y = unsafe { y.write(rows.start * columns..rows.end * columns) };
        if columns == 1 { one_column(blocks, y) } else { several_columns(blocks, y) }
    });
}
