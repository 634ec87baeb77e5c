//! The Jacobi step for one unknown a node and one candidate, which needs only the coupling weights.

use super::Interpolator;
use crate::backend::coarsening::aggregation::NONE;
use crate::backend::coarsening::prolongator::Smoothing;
use crate::backend::cpu::sparse::bsr::Bsr;
use crate::backend::cpu::sparse::builder::build;
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::hint::select_unpredictable as select;

/// A smaller sum of a row's weights is rounding error.
const NOISE: f32 = 4e-6;

/// Keeps the `N` greatest items, falling, without a branch.
#[inline(always)]
fn insert<const N: usize>(kept: &mut [u64], mut item: u64) {
    for slot in &mut kept[..N] {
        (*slot, item) = (item.max(*slot), item.min(*slot));
    }
}

#[inline(always)]
fn pack(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The weights of one node's strong couplings to each other aggregate.
struct Shares {
    /// Zero for the aggregates that are not listed.
    sums: Vec<f32>,
    listed: Vec<u32>,
}

/// Sums of a node's weights.
#[derive(Default)]
struct Totals {
    all: f32,
    strong: f32,
    /// To nodes that are in no aggregate, and so count as fixed.
    fixed: f32,
}

impl Shares {
    /// Returns the totals, and how many aggregates were listed.
    #[inline(always)]
    fn gather(&mut self, of: &[u32], own: u32, columns: &[u32], weights: &[f32], threshold: f32) -> (Totals, usize) {
        if self.listed.len() <= columns.len() {
            self.listed.resize(2 * columns.len() + 1, 0);
        }
        let sums = &mut self.sums[..];
        let listed = &mut self.listed[..];
        let mut len = 0;
        let mut totals = Totals::default();
        for (&column, &weight) in columns.iter().zip(weights) {
            let aggregate = of[column as usize];
            totals.all += weight;
            if aggregate == NONE {
                totals.fixed += weight;
                continue;
            }
            let strong = f32::from_bits(select(weight >= threshold, weight.to_bits(), 0));
            let share = select(aggregate == own, 0, strong.to_bits());
            let sum = &mut sums[aggregate as usize];
            listed[len] = aggregate;
            len += usize::from((sum.to_bits() == 0) & (share != 0));
            *sum += f32::from_bits(share);
            totals.strong += strong;
        }
        (totals, len)
    }
}

impl<T: Scalar> Interpolator<'_, T> {
    pub(super) fn smoothed_scalars<const MOST: usize>(
        &self,
        team: &Team,
        smoothing: Smoothing,
    ) -> Result<Bsr<'static, T>> {
        let numbering = self.numbering;
        let damping = smoothing.damping as f32;
        let workspace = || Shares { sums: vec![0.0; numbering.len()], listed: Vec::new() };
        build(team, self.plan(MOST), workspace, |shares, nodes, piece| {
            let of = self.of;
            let graph = &*self.a.pattern;
            let order = numbering.order();
            for node in nodes {
                if of[node] == NONE {
                    piece.end_row();
                    continue;
                }
                let couplings = &self.weights[graph.span(node)];
                let threshold = self.thresholds[node] * smoothing.filter;
                let (totals, len) = shares.gather(of, of[node], graph.columns_of(node), couplings, threshold);
                let strong = totals.strong + totals.fixed;
                let mut outward = 0.0;
                let mut largest = [0; MOST];
                for &aggregate in &shares.listed[..len] {
                    let share = std::mem::take(&mut shares.sums[aggregate as usize]);
                    outward += share;
                    insert::<MOST>(&mut largest, pack(share.to_bits(), order.position(aggregate)));
                }
                let least = (smoothing.least_share * strong).max(f32::MIN_POSITIVE).to_bits();
                let mut sorted = [0; MOST];
                let mut kept = 0.0;
                let mut count = 1;
                // Complements make the first position the greatest item, and leave zero for none.
                sorted[0] = pack(!order.position(of[node]), 0);
                for &item in &largest[..MOST - 1] {
                    let share = (item >> 32) as u32;
                    let position = item as u32;
                    let item = select(share >= least, pack(!position, share), 0);
                    kept += f32::from_bits(item as u32);
                    count += usize::from(item != 0);
                    insert::<MOST>(&mut sorted, item);
                }
                // The diagonal that remains once the weak neighbours are added to it, relative to the true one.
                let step = damping / strong.max(1.0 - totals.all + strong).max(0.05);
                let enlarged = step * totals.strong / (totals.strong - outward + kept).max(f32::MIN_POSITIVE);
                let leak = 1.0 - totals.all + totals.fixed;
                let weights = sorted.map(|item| f64::from(f32::from_bits(item as u32) * enlarged.min(f32::MAX)));
                let own = 1.0 - f64::from(select(leak.abs() > NOISE, step * leak, 0.0)) - weights.iter().sum::<f64>();
                let end = piece.columns.len() + count;
                let candidate = self.candidates.map_or(T::ONE, |values| values[node]);
                piece.columns.extend(sorted.map(|item| order.local(!(item >> 32) as u32)));
                piece.values.extend((0..MOST).map(|k| {
                    candidate.times(f64::from_bits(select(sorted[k] as u32 == 0, own.to_bits(), weights[k].to_bits())))
                }));
                piece.columns.truncate(end);
                piece.values.truncate(end);
                piece.end_row();
            }
        })
    }
}
