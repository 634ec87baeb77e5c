//! Tells diffusion with a little convection from the reverse, level by level.
//!
//! A smoothed restriction halves the iterations of the first, and makes the coarse matrices of the second unstable.

use crate::backend::coarsening::diagonal::Diagonal;
use crate::backend::excerpt::Excerpt;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::data::matrix::bsr::DistributedBsr;

const SAMPLES: usize = 256;
const LONGEST_ROW: usize = 500;
/// The skew is about half the cell's Péclet number, which triples on the next level.
const MOST_SKEW: f64 = 0.15;
/// One of so many nodes may have more, as those beside a boundary do.
const NODES_PER_EXCEPTION: usize = 16;

/// Σ |aᵢⱼ − aⱼᵢ| over Σ |aᵢⱼ| + |aⱼᵢ|, for a node's owned neighbours and a diagonal of ones.
fn skew<T: Scalar>(a: &Excerpt<T>, n: usize, scale: impl Fn(usize, usize) -> f64, node: usize) -> f64 {
    let row = a.row(node);
    let mut difference = 0.0;
    let mut sum = f64::MIN_POSITIVE;
    for (at, other) in row.columns.iter().map(|&other| other as usize).enumerate() {
        // A fixed node takes no part in the coarse level.
        if other == node || other >= a.rows() || !(2..LONGEST_ROW).contains(&a.columns_of(other).len()) {
            continue;
        }
        let mirror = a.row(other);
        let back = mirror.columns.iter().position(|&column| column as usize == node);
        for r in 0..n {
            for (c, &outward) in row.line(at, r, n).iter().enumerate() {
                let inward = back.map_or(T::ZERO, |back| mirror.line(back, c, n)[r]);
                let weight = scale(node, r) * scale(other, c);
                difference += weight * (outward - inward).modulus();
                sum += weight * (outward.modulus() + inward.modulus());
            }
        }
    }
    difference / sum
}

/// Collective.
pub(super) fn is_nearly_symmetric<T: Scalar>(
    ranks: &Communicator,
    a: &DistributedBsr<T>,
    diagonal: &Diagonal<T>,
) -> Result<bool> {
    let samples = SAMPLES.min(a.rows.global_len());
    let count_skewed = || {
        let mut rows = Excerpt::new(a.local.borrowed());
        rows.fetch_around(a.rows.sample(7, samples, 1), 1, LONGEST_ROW)?;
        let picks: Vec<usize> =
            a.rows.sample(7, samples, 1).filter(|&node| rows.columns_of(node).len() < LONGEST_ROW).collect();
        let reached = picks.iter().flat_map(|&node| rows.columns_of(node).iter().copied().chain([node as u32]));
        let mut nodes: Vec<u32> = reached.filter(|&node| (node as usize) < rows.rows()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let n = diagonal.block_size;
        let inverses = diagonal.inverses.pick(&nodes, n * n)?;
        let scale = |node: usize, place: usize| {
            inverses[(nodes.partition_point(|&other| (other as usize) < node) * n + place) * n + place].modulus().sqrt()
        };
        Ok(picks.iter().filter(|&&node| skew(&rows, n, scale, node) > MOST_SKEW).count())
    };
    let skewed = ranks.agree(count_skewed())?;
    Ok(NODES_PER_EXCEPTION * ranks.total(skewed)? <= samples)
}
