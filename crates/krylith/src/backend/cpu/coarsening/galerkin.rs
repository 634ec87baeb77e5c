//! The coarse matrix R A P, one row at a time: first that row of R A, and then its product with P.
//! Nothing of the size of A P is stored.
//!
//! The latency of memory bounds it. So it asks early both for the fine rows that this coarse row needs,
//! and for those just after them, which the next coarse rows are likely to need.

use crate::backend::algebra::ExtendedColumns;
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch, vectorised};
use crate::backend::cpu::sparse::accumulator::{BlockSums, Marker, ScalarSums, rising};
use crate::backend::cpu::sparse::bsr::{Bsr, Row, Tile, fixed_or, for_tile, squared};
use crate::backend::cpu::sparse::builder::{Preallocation, RowBuffer, build};
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use std::sync::{Arc, OnceLock};

/// The host's view of a [`Galerkin`](crate::backend::coarsening::galerkin::Galerkin).
pub struct Factors<'a, T: Scalar> {
    pub restriction: &'a Bsr<'a, T>,
    pub prolongator: &'a Bsr<'a, T>,
    pub ghost_rows: &'a Bsr<'a, T>,
    pub columns: &'a ExtendedColumns,
    pub known: &'a OnceLock<Arc<Pattern>>,
}

struct ScalarWorkspace<T> {
    /// The row of R A, and that of R A P.
    halfway: ScalarSums<T>,
    coarse: ScalarSums<T>,
    /// Their values, once they are complete.
    weights: Vec<T>,
    sums: Vec<T>,
    order: Vec<u32>,
}

struct BlockWorkspace<T, const LANES: usize> {
    halfway: BlockSums<T, LANES>,
    coarse: BlockSums<T, LANES>,
    /// `LANES` rows of a block of R, by columns.
    left: Vec<[T; LANES]>,
    found: Vec<u32>,
    order: Vec<u32>,
}

impl<T: Scalar> Factors<'_, T> {
    /// The row of P for an owned node or a ghost.
    #[inline(always)]
    fn row_of(&self, source: u32) -> Row<'_, T> {
        let owned = self.prolongator;
        match (source as usize).checked_sub(owned.rows()) {
            None => owned.row(source as usize),
            Some(ghost) => self.ghost_rows.row(ghost),
        }
    }

    /// Appends a coarse row's columns, and leaves in `order` where each was among those `found`.
    fn push_columns(&self, found: &mut [u32], order: &mut Vec<u32>, out: &mut RowBuffer<T>) {
        if !self.columns.renumbered.is_empty() {
            found.iter_mut().for_each(|column| *column = self.columns.to_sorted(*column));
        }
        rising(found, order);
        out.columns.extend(order.iter().map(|&at| found[at as usize]));
    }

    /// Asks for the fine rows of the next coarse one, and for where those of the one after it start.
    #[inline(always)]
    fn prefetch_after(&self, node: usize, a: &Bsr<T>) {
        let sources = |ahead: usize| self.restriction.columns_of((node + ahead).min(self.restriction.rows() - 1));
        for &source in sources(2) {
            prefetch(a.starts().as_ptr().wrapping_add(source as usize));
            prefetch(self.prolongator.starts().as_ptr().wrapping_add(source as usize));
        }
        for start in sources(1).iter().map(|&source| a.starts()[source as usize]) {
            a.prefetch_entry(start);
            prefetch(a.values.as_ptr().wrapping_add(start).wrapping_byte_add(64));
        }
    }

    fn scalar_rows(&self, team: &Team, a: &Bsr<T>, size: Preallocation) -> Result<Bsr<'static, T>> {
        let r = self.restriction;
        let p = self.prolongator;
        let known = self.known.get();
        // A known pattern has sorted columns, but the sums are kept under those of P's rows.
        let owned = self.columns.sorted.owned as u32;
        let mut given_names = vec![0; self.columns.renumbered.len()];
        for (&sorted, given) in self.columns.renumbered.iter().zip(owned..) {
            given_names[(sorted - owned) as usize] = given;
        }
        let has_short_rows = p.entries() <= 4 * p.rows();
        let workspace = || ScalarWorkspace {
            halfway: ScalarSums::new(a.width(), false),
            coarse: ScalarSums::new(self.columns.sorted.len(), known.is_some()),
            weights: Vec::new(),
            sums: Vec::new(),
            order: Vec::new(),
        };
        build(team, size, workspace, |ScalarWorkspace { halfway, coarse, weights, sums, order }, nodes, out| {
            for node in nodes {
                self.prefetch_after(node, a);
                halfway.add_rows::<8>(a, 0, r.row(node).columns, r.row(node).values);
                let sources = halfway.take(weights);
                match has_short_rows {
                    true => coarse.add_rows::<4>(p, 0, sources, weights),
                    false => coarse.add_rows::<8>(p, 0, sources, weights),
                }
                if self.ghost_rows.rows() > 0 && sources.iter().max() >= Some(&(p.rows() as u32)) {
                    coarse.add_rows::<4>(self.ghost_rows, p.rows(), sources, weights);
                }
                if let Some(columns) = known.map(|known| known.columns_of(node)) {
                    let given =
                        |&column: &u32| column.checked_sub(owned).map_or(column, |ghost| given_names[ghost as usize]);
                    out.columns.extend_from_slice(columns);
                    out.values.extend(columns.iter().map(|column| coarse.take_known(given(column))));
                } else {
                    self.push_columns(coarse.take(sums), order, out);
                    out.values.extend(order.iter().map(|&at| sums[at as usize]));
                }
                out.end_row();
            }
        })
    }

    fn block_rows<const FINE: usize, const LANES: usize>(
        &self,
        team: &Team,
        a: &Bsr<T>,
        size: Preallocation,
    ) -> Result<Bsr<'static, T>> {
        let tile = self.prolongator.tile;
        let workspace = || BlockWorkspace::<T, LANES> {
            halfway: BlockSums::new(a.width()),
            coarse: BlockSums::new(self.columns.sorted.len()),
            left: vec![[T::ZERO; LANES]; tile.height],
            found: Vec::new(),
            order: Vec::new(),
        };
        build(team, size, workspace, |BlockWorkspace { halfway, coarse, left, found, order }, nodes, out| {
            vectorised(
                #[inline(always)]
                || {
                    let fine = fixed_or::<FINE>(tile.height);
                    let width = if FINE > 0 { LANES } else { tile.width };
                    for node in nodes {
                        let weights = self.restriction.row(node);
                        for first in (0..width).step_by(LANES) {
                            for (at, &source) in weights.columns.iter().enumerate() {
                                for lane in 0..LANES {
                                    let line = weights.line(at, first + lane, fine);
                                    (0..fine).for_each(|c| left[c][lane] = line[c]);
                                }
                                if let Some(&soon) = weights.columns.get(at + 2) {
                                    a.row(soon as usize).prefetch(0);
                                }
                                let row = a.row(source as usize);
                                row.prefetch(3);
                                halfway.add::<FINE>(left, row, fine);
                            }
                            let sources = halfway.marker.columns();
                            for (at, (&source, left)) in sources.iter().zip(halfway.sums.chunks_exact(fine)).enumerate()
                            {
                                if let Some(&soon) = sources.get(at + 4) {
                                    self.row_of(soon).prefetch(0);
                                }
                                let row = self.row_of(source);
                                row.prefetch(4);
                                coarse.add::<FINE>(left, row, width);
                            }
                            if first == 0 {
                                coarse.marker.columns().clone_into(found);
                                self.push_columns(found, order, out);
                            }
                            for lane in 0..LANES {
                                for &at in order.iter() {
                                    out.values.extend(
                                        coarse.sums[at as usize * width..][..width].iter().map(|sums| sums[lane]),
                                    );
                                }
                            }
                            halfway.clear(fine);
                            coarse.clear(width);
                        }
                        out.end_row();
                    }
                },
            )
        })
    }

    /// About how many blocks this rank contributes to R A P, from a sample of its rows.
    pub fn estimate(&self, a: &Bsr<T>) -> usize {
        let rows = self.restriction.rows();
        let samples = rows.div_ceil(32).min(96);
        let mut blocks = 0;
        let mut halfway = Marker::new(a.width());
        let mut coarse = Marker::new(self.columns.sorted.len());
        for node in (0..samples).map(|sample| hash(1, sample as u64) as usize % rows) {
            for &source in self.restriction.columns_of(node) {
                halfway.place(a.columns_of(source as usize).iter().copied(), |_, _| ());
            }
            for &source in halfway.columns() {
                coarse.place(self.row_of(source).columns.iter().copied(), |_, _| ());
            }
            blocks += coarse.columns().len();
            halfway.clear();
            coarse.clear();
        }
        blocks * rows / samples.max(1)
    }

    /// This rank's part of R A P.
    pub fn product(&self, team: &Team, a: &Bsr<T>, estimate: usize) -> Result<Bsr<'static, T>> {
        let tile = self.prolongator.tile;
        let rows = self.restriction.rows();
        let size = Preallocation {
            rows,
            width: self.columns.sorted.len(),
            tile: Tile::square(tile.width),
            expected_blocks: estimate + estimate / 2,
        };
        match tile {
            Tile::SCALAR => self.scalar_rows(team, a, size).inspect(|rows| _ = self.known.set(rows.pattern.clone())),
            _ => for_tile!(tile, self.block_rows(team, a, size)),
        }
    }
}

pub fn restrict_magnitudes<T: Scalar>(r: &Bsr<T>, factor: f64, fine: &Array<f64>) -> Result<Array<f64>> {
    let Tile { height, width } = r.tile;
    let magnitudes = fine.host()?;
    let mut coarse = memory::zeroed(r.rows() * height)?;
    fine.executor().team.for_pieces(&mut coarse, 256 * height, |rows, out| {
        for (node, out) in (rows.start / height..).zip(out.chunks_exact_mut(height)) {
            let row = r.row(node);
            for (line, out) in out.iter_mut().enumerate() {
                let terms = row.columns.iter().enumerate().map(|(at, &source)| match width {
                    1 => squared(row.line(at, line, 1)[0]) * magnitudes[source as usize],
                    _ => {
                        let terms = row.line(at, line, width).iter().zip(&magnitudes[source as usize * width..]);
                        terms.map(|(&weight, magnitude)| squared(weight) * magnitude).sum()
                    }
                });
                *out = factor * terms.sum::<f64>();
            }
        }
    });
    Ok(Array::from_vec(fine.executor(), coarse))
}
