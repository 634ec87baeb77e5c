//! The Jacobi step for blocks and any number of candidates.

use super::super::dense::add_product;
use super::Interpolator;
use crate::backend::coarsening::aggregation::NONE;
use crate::backend::coarsening::prolongator::Smoothing;
use crate::backend::cpu::simd::vectorised;
use crate::backend::cpu::sparse::accumulator::Marker;
use crate::backend::cpu::sparse::bsr::{Bsr, Tile, fixed_or};
use crate::backend::cpu::sparse::builder::{RowBuffer, build};
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// One node's sums over each neighbouring aggregate. The node's own comes first. The second collects
/// the neighbours that are in no aggregate, and so count as fixed.
struct Workspace<T> {
    places: Marker,
    weights: Vec<f32>,
    sums: Vec<T>,
    kept: Vec<usize>,
    line: Vec<T>,
}

impl<T: Scalar> Interpolator<'_, T> {
    /// Sums A times the candidates by aggregate.
    #[inline(always)]
    fn gather<const LANES: usize>(
        &self,
        Tile { height: size, width: count }: Tile,
        node: usize,
        filter: f32,
        work: &mut Workspace<T>,
    ) {
        let row = self.a.row(node);
        let area = size * count;
        let of = self.of;
        if work.weights.len() <= row.columns.len() + 1 {
            work.weights.resize(2 * row.columns.len() + 2, 0.0);
            work.sums.resize(work.weights.len() * area, T::ZERO);
        }
        let own = of[node];
        let outside = self.numbering.len() as u32;
        work.places.place([own, outside], |_, _| ());
        let weights = &self.weights[self.a.span(node)];
        let threshold = self.thresholds[node] * filter;
        let aggregates = row.columns.iter().zip(weights).map(|(&column, &weight)| {
            let aggregate = of[column as usize];
            std::hint::select_unpredictable((weight >= threshold) | (aggregate == NONE), aggregate.min(outside), own)
        });
        let shares = &mut work.weights[..];
        let sums = &mut work.sums[..];
        let candidates = self.candidates.expect("values wherever weights have no signs");
        work.places.place(
            aggregates,
            #[inline(always)]
            |at, place| {
                shares[place] += if weights[at] >= threshold { weights[at] } else { 0.0 };
                let sums = &mut sums[place * area..][..area];
                let block = &candidates[row.columns[at] as usize * area..][..area];
                for r in 0..size {
                    add_product::<T, LANES>(row.line(at, r, size), block, &mut sums[r * count..][..count]);
                }
            },
        );
    }

    /// Chooses the aggregates to keep, in global order, and gives them the others' sums.
    fn truncate(&self, area: usize, smoothing: Smoothing, work: &mut Workspace<T>) {
        let Workspace { places, weights, sums, kept, .. } = work;
        let len = places.columns().len();
        let least = smoothing.least_share * weights[..len].iter().sum::<f32>();
        kept.clear();
        kept.extend((2..len).filter(|&place| weights[place] >= least));
        if kept.len() >= smoothing.most {
            kept.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
            kept.truncate(smoothing.most - 1);
        }
        kept.push(0);
        if kept.len() + 1 < len {
            weights[0] += f32::MIN_POSITIVE;
            let total: f64 = kept.iter().map(|&place| f64::from(weights[place])).sum();
            let (own, rest) = sums.split_at_mut(area);
            let (dropped, others) = rest.split_at_mut(area);
            dropped.fill(T::ZERO);
            for (_, sums) in (2..len).zip(others.chunks_exact(area)).filter(|(place, _)| !kept.contains(place)) {
                dropped.iter_mut().zip(sums).for_each(|(dropped, &sum)| *dropped += sum);
            }
            for &place in kept.iter() {
                let sums = if place == 0 { &mut *own } else { &mut others[(place - 2) * area..] };
                let share = f64::from(weights[place]) / total;
                sums.iter_mut().zip(&*dropped).for_each(|(sum, dropped)| *sum += dropped.times(share));
            }
        }
        kept.sort_unstable_by_key(|&place| self.numbering.global(places.columns()[place]));
    }

    #[inline(always)]
    fn smooth_row<const LANES: usize>(
        &self,
        tile: Tile,
        node: usize,
        smoothing: Smoothing,
        work: &mut Workspace<T>,
        piece: &mut RowBuffer<T>,
    ) {
        let Tile { height: size, width: count } = tile;
        let area = size * count;
        self.gather::<LANES>(tile, node, smoothing.filter, work);
        self.truncate(area, smoothing, work);
        let aggregates = work.places.columns();
        let line = &mut work.line[..count];
        piece.columns.extend(work.kept.iter().map(|&place| aggregates[place]));
        for r in 0..size {
            let inverse = &self.inverses[(node * size + r) * size..][..size];
            for &place in &work.kept {
                line.fill(T::ZERO);
                add_product::<T, LANES>(inverse, &work.sums[place * area..][..area], line);
                line.iter_mut().for_each(|value| *value = value.times(-smoothing.damping));
                if let Some(candidates) = self.candidates.filter(|_| place == 0) {
                    line.iter_mut()
                        .zip(&candidates[node * area + r * count..][..count])
                        .for_each(|(value, &own)| *value += own);
                }
                self.push_line::<LANES>(line, aggregates[place], &mut piece.values);
            }
        }
        work.weights[..aggregates.len()].fill(0.0);
        work.sums[..aggregates.len() * area].fill(T::ZERO);
        work.places.clear();
    }

    pub(super) fn smoothed_blocks<const SIZE: usize, const LANES: usize>(
        &self,
        team: &Team,
        smoothing: Smoothing,
    ) -> Result<Bsr<'static, T>> {
        let workspace = || Workspace {
            places: Marker::new(self.numbering.len() + 1),
            weights: Vec::new(),
            sums: Vec::new(),
            kept: Vec::new(),
            line: vec![T::ZERO; self.count],
        };
        build(team, self.plan(smoothing.most), workspace, |work, nodes, piece| {
            vectorised(
                #[inline(always)]
                || {
                    let height = fixed_or::<SIZE>(self.a.tile.height);
                    let width = if SIZE > 0 { LANES } else { self.count };
                    for node in nodes {
                        if self.of[node] != NONE {
                            self.smooth_row::<LANES>(Tile { height, width }, node, smoothing, work, piece);
                        }
                        piece.end_row();
                    }
                },
            )
        })
    }
}
