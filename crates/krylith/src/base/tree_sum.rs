//! Pairwise summation over the global index, whose result does not depend on the partition.
//!
//! The sum of the 2ᵏ terms that start at a multiple of 2ᵏ is the sum of its two halves. A thread,
//! rank or GPU group reduces its range of indices to the few largest such nodes that it holds
//! whole, and neighbouring ranges merge into larger ones. The nodes that remain for the whole
//! vector are added from the last to the first, which is the same as padding it with zeros to one node.

use std::ops::Range;

/// The most nodes that a range within `0..len` can need.
pub(crate) fn most_nodes(len: usize) -> usize {
    2 * (usize::BITS - len.leading_zeros()) as usize
}

/// Cuts a range into its largest aligned nodes, in order.
pub(crate) fn nodes(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut at = range.start;
    std::iter::from_fn(move || {
        let level = at.trailing_zeros().min(range.end.checked_sub(at)?.checked_ilog2()?);
        at += 1 << level;
        Some(at - (1 << level)..at)
    })
}

/// The sum of a range of terms, as the values of its [`nodes`].
#[derive(Clone, Debug)]
pub(crate) struct TreeSum {
    range: Range<usize>,
    values: Vec<f64>,
}

impl TreeSum {
    /// The empty sum, whose first term will have this global index.
    pub fn at(start: usize) -> Self {
        TreeSum { range: start..start, values: Vec::new() }
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Appends the node of the next `len` terms: a power of two that divides their first index.
    #[inline]
    pub fn push(&mut self, mut len: usize, mut value: f64) {
        let mut start = self.range.end;
        debug_assert!(len.is_power_of_two() && start.is_multiple_of(len));
        self.range.end += len;
        while start & len != 0 && start - len >= self.range.start {
            value += self.values.pop().expect("the left sibling is the last node");
            start -= len;
            len *= 2;
        }
        self.values.push(value);
    }

    /// Appends the next `len` terms, given as the values of their [`nodes`].
    pub fn extend(&mut self, len: usize, values: &[f64]) {
        for (node, &value) in nodes(self.range.end..self.range.end + len).zip(values) {
            self.push(node.len(), value);
        }
    }

    /// Appends the range that follows this one.
    pub fn append(&mut self, next: &TreeSum) {
        self.extend(next.range.len(), &next.values);
    }

    pub fn total(&self) -> f64 {
        canonical(self.values.iter().rev().fold(0.0, |right, left| left + right))
    }
}

/// Gives every vanishing sum the same sign, and every NaN the same bits.
#[inline]
pub(crate) fn canonical(total: f64) -> f64 {
    if total.is_nan() { f64::NAN } else { total + 0.0 }
}

/// Sums a node's terms, as if zeros made their number a power of two. It overwrites `terms`, and `spare`, which
/// is at least a quarter as long.
#[inline(always)]
pub(crate) fn sum_node<'a>(mut terms: &'a mut [f64], mut spare: &'a mut [f64]) -> f64 {
    while terms.len() > 4 {
        let sums = &mut spare[..terms.len().div_ceil(4)];
        let (fours, rest) = terms.as_chunks::<4>();
        for (sum, four) in sums.iter_mut().zip(fours) {
            *sum = sum_up_to_four(four);
        }
        if let Some(last) = sums.get_mut(fours.len()) {
            *last = sum_up_to_four(rest);
        }
        spare = std::mem::replace(&mut terms, sums);
    }
    sum_up_to_four(terms)
}

#[inline(always)]
fn sum_up_to_four(terms: &[f64]) -> f64 {
    match *terms {
        [] => 0.0,
        [a] => a,
        [a, b] => a + b,
        [a, b, c] => (a + b) + c,
        [a, b, c, d, ..] => (a + b) + (c + d),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::{hash, uniform};

    fn reference(terms: &[f64]) -> f64 {
        if terms.len() == 1 {
            return terms[0];
        }
        let (left, right) = terms.split_at(terms.len().next_power_of_two() / 2);
        reference(left) + reference(right)
    }

    #[test]
    fn every_partition_gives_the_pairwise_sum() {
        for seed in 0..200 {
            let len = 1 + hash(seed, 0) as usize % 700;
            let terms: Vec<f64> =
                (0..len).map(|i| (uniform::<f64>(seed, i) - 0.5) * 1e3f64.powi(i as i32 % 7)).collect();
            let mut cuts: Vec<usize> = (1..6).map(|k| hash(seed, k) as usize % (len + 1)).chain([0, len]).collect();
            cuts.sort();
            let mut whole = TreeSum::at(0);
            for cut in cuts.windows(2) {
                let mut part = TreeSum::at(cut[0]);
                for node in nodes(cut[0]..cut[1]) {
                    part.push(node.len(), sum_node(&mut terms[node].to_vec(), &mut [0.0; 256]));
                }
                assert!(part.values().len() <= most_nodes(len));
                whole.append(&part);
            }
            assert_eq!(whole.total().to_bits(), reference(&terms).to_bits());
            assert_eq!(sum_node(&mut terms.clone(), &mut [0.0; 256]).to_bits(), reference(&terms).to_bits());
        }
    }
}
