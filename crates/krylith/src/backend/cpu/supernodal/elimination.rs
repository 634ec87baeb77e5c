//! Factors a filled panel in windows within windows, so that dense products do nearly all the work.

use super::assembly::{Scratch, TILE_ROWS};
use super::panel::{BLOCK, SharedPanel, Tile, Tiling};
use super::pivoting::Pivoting;
use super::product::{Entry, Product};
use crate::backend::cpu::simd::widest;
use faer::Accum;
use std::ops::Range;

/// The widths of the windows, from the outermost in.
const WINDOWS: [usize; 3] = [BLOCK, 32, 8];

/// Who runs the tiles of a front.
pub(super) trait Hands<F> {
    /// Runs a step for each of `count` tiles, which take so many multiply-adds together. Says whether to go on.
    fn share(&mut self, count: usize, work: f64, step: &(dyn Fn(&mut Scratch<F>, usize) + Sync)) -> bool;
}

pub(super) struct Elimination<'a, F> {
    pub front: Pivoting<'a, F>,
    pub hands: &'a mut dyn Hands<F>,
    pub is_stopped: bool,
}

impl<F: Entry> Elimination<'_, F> {
    /// Applies some pivots to later columns.
    fn update(&mut self, pivots: Range<usize>, columns: Range<usize>) {
        if pivots.is_empty() || columns.is_empty() {
            return;
        }
        let shape = self.front.shape;
        let work = (pivots.len() * columns.len()) as f64 * (shape.height - columns.start) as f64;
        let tiling = Tiling::new(shape, columns, TILE_ROWS);
        let shared = SharedPanel::new(self.front.values, shape);
        self.is_stopped |= !self.hands.share(tiling.len(), work, &|scratch, number| {
            let Tile { side, rows, columns } = tiling.tile(number);
            // SAFETY: tiles do not overlap, and lie past the pivots' columns, which are all that is read.
            let (panel, out) = unsafe { (shared.settled(), shared.tile(side, rows.clone(), columns.clone())) };
            if !rows.is_empty() {
                let product = Product { panel, pivots: pivots.clone(), side, rows, columns };
                widest(
                    #[inline(always)]
                    || product.subtract(out, Accum::Add, &mut scratch.weights),
                );
            }
        });
    }

    /// Tries each of the columns `done..end`. Gives the end of the pivots, which the rest follow, up to date.
    fn pass(&mut self, mut done: usize, end: usize, windows: &[usize], insists: bool) -> usize {
        let Some((&width, inner)) = windows.split_first() else { return self.front.window(done, end, insists) };
        let mut tried = done;
        // The columns from here on have failed.
        let mut last = end;
        while tried < last && !self.is_stopped {
            let next = (tried + width / 2 + 1).next_multiple_of(width);
            tried = if next + WINDOWS[2] / 2 >= last { last } else { next };
            let first = done;
            done = self.pass(first, tried, inner, insists);
            self.update(first..done, tried..end);
            // A few that have failed stay for the next window, where their partners may be.
            if tried - done > width / 2 {
                let moved = (tried - done).min(last - tried);
                (0..moved).for_each(|k| self.front.swap_lines(done + k, last - 1 - k));
                last -= tried - done;
                tried = done;
            }
        }
        done
    }

    /// Gives the number of pivots, which is that of the columns unless it `may_delay`.
    pub fn run(&mut self, may_delay: bool) -> usize {
        let width = self.front.shape.width;
        let mut done = 0;
        // Last comes one window for all that have failed, in which any may pair with any.
        for windows in [&WINDOWS[..], &[]] {
            while done < width && !self.is_stopped {
                let before = done;
                done = self.pass(done, width, windows, false);
                if done - before <= if windows.is_empty() { 0 } else { (width - done) / 8 } {
                    break;
                }
            }
        }
        if may_delay { done } else { self.pass(done, width, &WINDOWS, true) }
    }
}
