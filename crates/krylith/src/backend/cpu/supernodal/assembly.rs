//! Fills a front's panel: the matrix's entries, its descendants' updates, and its children's delayed columns.

use super::panel::{BLOCK, Panel, Shape, Tile};
use super::product::{Double, Entry, Product, Weights, room};
use super::structure::Update;
use super::{LOWER, Lines};
use faer::reborrow::ReborrowMut;
use faer::{Accum, MatMut};
use std::ops::Range;

/// The most rows of a tile. Its product then stays in the second-level cache.
pub(super) const TILE_ROWS: usize = 576;
/// Rows that are neighbours in the target too are added so many at a time.
const RUN: usize = 8;

/// Of one thread, where no front is taller than this. faer packs as much again.
pub(super) fn scratch_entries(tallest: usize) -> usize {
    2 * tallest.min(BLOCK) * (tallest.min(TILE_ROWS) + tallest.min(BLOCK))
}

#[derive(Default)]
pub(super) struct Scratch<F> {
    pub weights: Weights<F>,
    product: Vec<F>,
    /// From a product's row to the target's: the first of each run, and the others.
    runs: Vec<[u32; 2]>,
    singles: Vec<[u32; 2]>,
}

#[inline(always)]
fn column_of<'a, F>(matrix: &'a mut MatMut<F>, column: usize) -> &'a mut [F] {
    matrix.rb_mut().col_mut(column).try_as_col_major_mut().expect("tiles are stored by columns").as_slice_mut()
}

/// The front that is being filled.
pub(super) struct Target<'a> {
    pub shape: Shape,
    /// Its own lines, which come first. Then come the delayed ones, and then the border.
    pub lines: Range<usize>,
    /// The front's row for each of its own lines and those of its border.
    pub positions: &'a [u32],
}

impl Target<'_> {
    /// Sets whole columns to the matrix's entries.
    #[inline(always)]
    pub fn load<T: Double, F: Entry>(&self, source: &Lines<T>, tile: &Tile, mut out: MatMut<F>) {
        let symmetry = self.shape.symmetry;
        for column in tile.columns.clone() {
            let out = column_of(&mut out, column - tile.columns.start);
            out.fill(F::ZERO);
            if column < self.lines.len() {
                let line = self.lines.start + column;
                source.visit(line, line, |other, value| {
                    out[self.positions[other] as usize - tile.rows.start] = symmetry.mirror(value).cast();
                });
            }
        }
    }

    /// The part of a rising list of lines whose rows in this front are within `rows`.
    #[inline(always)]
    fn within(&self, lines: &[u32], all: Range<usize>, rows: &Range<usize>) -> Range<usize> {
        let position = |line: &u32| self.positions[*line as usize] as usize;
        let lines = &lines[all.clone()];
        let count_before = |row: usize| match lines {
            [first, ..] if position(first) >= row => 0,
            [.., last] if position(last) < row => lines.len(),
            _ => lines.partition_point(|line| position(line) < row),
        };
        all.start + count_before(rows.start)..all.start + count_before(rows.end)
    }

    /// The rows and the columns of a descendant's border that meet a tile, if there are any.
    #[inline(always)]
    pub fn overlap(&self, update: &Update, border: &[u32], tile: &Tile) -> Option<[Range<usize>; 2]> {
        let columns = self.within(border, update.from as usize..update.to as usize, &tile.columns);
        if columns.is_empty() {
            return None;
        }
        let rows = self.within(border, columns.start..border.len(), &tile.rows);
        (!rows.is_empty()).then_some([rows, columns])
    }

    /// Subtracts a descendant's product from a tile. `border` has the last lines of the descendant.
    #[inline(always)]
    pub fn update<F: Entry>(
        &self,
        product: &Product<F>,
        border: &[u32],
        tile: &Tile,
        mut out: MatMut<F>,
        scratch: &mut Scratch<F>,
    ) {
        let skipped = product.panel.shape.width;
        let rows = &border[product.rows.start - skipped..product.rows.end - skipped];
        let columns = &border[product.columns.start - skipped..product.columns.end - skipped];
        let row = |at: usize| self.positions[rows[at] as usize] as usize - tile.rows.start;
        let column = |at: usize| self.positions[columns[at] as usize] as usize - tile.columns.start;
        if row(rows.len() - 1) - row(0) < rows.len() && column(columns.len() - 1) - column(0) < columns.len() {
            let out = out.submatrix_mut(row(0), column(0), rows.len(), columns.len());
            return product.subtract(out, Accum::Add, &mut scratch.weights);
        }
        let Scratch { weights, product: terms, runs, singles } = scratch;
        let terms = room(terms, rows.len() * columns.len());
        product.subtract(
            MatMut::from_column_major_slice_mut(terms, rows.len(), columns.len()),
            Accum::Replace,
            weights,
        );
        runs.clear();
        singles.clear();
        let mut at = 0;
        while at < rows.len() {
            let is_run = at + RUN <= rows.len() && row(at + RUN - 1) - row(at) < RUN;
            if is_run { &mut *runs } else { &mut *singles }.push([at as u32, row(at) as u32]);
            at += if is_run { RUN } else { 1 };
        }
        for at in 0..columns.len() {
            let terms = &terms[at * rows.len()..][..rows.len()];
            let out = column_of(&mut out, column(at));
            for &[from, to] in &*runs {
                let terms: [F; RUN] = terms[from as usize..][..RUN].try_into().expect("a whole run");
                let out: &mut [F; RUN] = (&mut out[to as usize..][..RUN]).try_into().expect("a whole run");
                *out = std::array::from_fn(|k| out[k] + terms[k]);
            }
            for &[from, to] in &*singles {
                out[to as usize] += terms[from as usize];
            }
        }
    }

    /// Copies a child's columns past its pivots, which become this front's from `first` on.
    pub fn adopt<F: Entry>(&self, child: Panel<F>, pivots: usize, border: &[u32], first: usize, values: &mut [F]) {
        let Shape { width, height, symmetry, .. } = child.shape;
        let position = |row: usize| match row.checked_sub(width) {
            Some(at) => self.positions[border[at] as usize] as usize,
            None => first + row - pivots,
        };
        for side in 0..symmetry.triangles() {
            for delayed in pivots..width {
                let column = position(delayed);
                let rows = delayed + usize::from(side != LOWER)..height;
                for (row, &value) in rows.clone().map(position).zip(child.column(side, delayed, rows)) {
                    if row >= column {
                        values[self.shape.index(side, row, column)] = value;
                    } else {
                        values[self.shape.index(1 - side, column, row)] = symmetry.mirror(value);
                    }
                }
            }
        }
    }
}
