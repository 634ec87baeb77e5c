//! How strongly each node depends on its neighbours.

use crate::backend::array::Array;
use crate::backend::coarsening::coupling::{Coupling, OPPOSED, OPPOSED_LIMIT, Weighing};
use crate::backend::cpu::cuts::{split_by_lengths, take_front};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::bsr::{Bsr, NODES_PER_TASK, fixed_or, squared};
use crate::backend::cpu::team::pieces;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

struct Weigher<'a, T: Scalar> {
    a: &'a Bsr<'a, T>,
    inverses: &'a [T],
    candidate: Option<&'a [T]>,
    /// For unsigned weights, what makes the diagonal one from either side.
    scales: &'a [f64],
}

impl<T: Scalar> Weigher<'_, T> {
    /// The root mean square of each scaled block's rows.
    #[inline(always)]
    fn unsigned<const SIZE: usize>(&self, node: usize, weights: &mut [f32]) {
        let row = self.a.row(node);
        let n = fixed_or::<SIZE>(self.a.tile.height);
        let left = &self.scales[node * n..][..n];
        let mean = (n as f32).recip();
        for (at, (weight, &column)) in weights.iter_mut().zip(row.columns).enumerate() {
            let mut sum = 0.0;
            let right = &self.scales[column as usize * n..][..n];
            for r in 0..n {
                let line = row.line(at, r, n);
                sum += (0..n).map(|c| squared(line[c].times(left[r] * right[c]))).sum::<f64>();
            }
            *weight = if column as usize == node { 0.0 } else { (sum as f32 * mean).sqrt() };
        }
    }

    /// Returns the entry of the matrix that a weight of one stands for.
    #[inline(always)]
    fn signed(&self, node: usize, weights: &mut [f32]) -> f64 {
        let span = self.a.span(node);
        let inverse = self.inverses[node];
        let entries = weights.iter_mut().zip(&self.a.columns()[span.clone()]).zip(&self.a.values[span]);
        let off_diagonal = |column: u32, weight: T| {
            f32::from_bits(std::hint::select_unpredictable(
                column as usize == node,
                0,
                (weight.real() as f32).to_bits(),
            ))
        };
        let Some(candidate) = self.candidate else {
            entries.for_each(|((weight, &column), &value)| *weight = off_diagonal(column, -inverse * value));
            return inverse.modulus().recip();
        };
        let factor = if candidate[node] == T::ZERO { T::ZERO } else { -inverse.over(candidate[node]) };
        for ((weight, &column), &value) in entries {
            *weight = off_diagonal(column, factor * value * candidate[column as usize]);
        }
        squared(candidate[node]) / inverse.modulus()
    }
}

pub fn couplings<T: Scalar>(a: &Bsr<T>, weighing: &Weighing<T>) -> Result<Coupling> {
    let executor = weighing.inverses.executor();
    let n = a.tile.height;
    let nodes = a.rows();
    let signed = weighing.scales.is_none();
    let strength = weighing.strength;
    let weigher = Weigher {
        a,
        inverses: weighing.inverses.host()?,
        candidate: weighing.candidate.map(Array::host).transpose()?,
        scales: weighing.scales.map_or(Ok(&[][..]), Array::host)?,
    };
    let mut weights = memory::zeroed(a.entries())?;
    let mut thresholds = memory::zeroed(nodes)?;
    let mut absolute = memory::zeroed(a.width())?;
    let share = NODES_PER_TASK.div_ceil(n * n);
    let outs =
        split_by_lengths(&mut weights, pieces(nodes, share).map(|run| a.starts()[run.end] - a.starts()[run.start]));
    let outs = outs.zip(thresholds.chunks_mut(share).zip(absolute.chunks_mut(share)));
    let dominant = weighing.dominant();
    executor.team.map(pieces(nodes, share).zip(outs), |(run, (mut rest, (thresholds, absolute)))| {
        let greater = |a: f32, b| if a > b { a } else { b };
        let lesser = |a: f32, b| if a < b { a } else { b };
        for (node, (threshold, absolute)) in run.zip(thresholds.iter_mut().zip(absolute)) {
            let weights: &mut [f32] = take_front(&mut rest, a.span(node).len());
            let mut unit = 1.0;
            match n {
                _ if signed => unit = weigher.signed(node, weights),
                2 => weigher.unsigned::<2>(node, weights),
                3 => weigher.unsigned::<3>(node, weights),
                4 => weigher.unsigned::<4>(node, weights),
                _ => weigher.unsigned::<0>(node, weights),
            }
            let mut largest = 0.0;
            let mut least = 0.0;
            let mut sum = 0.0;
            for &weight in &*weights {
                largest = greater(weight, largest);
                least = lesser(weight, least);
                sum += greater(weight, 0.0);
            }
            let own = greater(largest * strength as f32, lesser(-OPPOSED * least, OPPOSED_LIMIT * largest));
            *threshold = if sum > dominant { greater(own, f32::MIN_POSITIVE) } else { f32::INFINITY };
            *absolute = if sum > dominant { f64::from(*threshold) * unit } else { f64::INFINITY };
        }
    });
    Ok(Coupling {
        weights: Array::from_vec(executor, weights),
        thresholds: Array::from_vec(executor, thresholds),
        absolute: Array::from_vec(executor, absolute),
        signed,
    })
}
