//! What a sample of nodes shows once each is scaled by its diagonal block.
//!
//! With Wᵢⱼ = Aᵢᵢ⁻¹Aᵢⱼ, the product of WᵢⱼWⱼᵢ's diagonal entries does not depend on the signs and units of rows and
//! columns. The sum of its roots over a node's neighbours, its *reciprocity*, is 1 for diffusion and 0 for pure
//! transport.
//! Central differences of a strong flow give negative products, which count against it.

use crate::backend::excerpt::Excerpt;
use crate::base::dense::Inverter;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use bytemuck::{Pod, Zeroable};

const MOST_SAMPLES: usize = 128;
const NODES_PER_SAMPLE: usize = 16;
const LARGEST_BLOCK: usize = 16;
const MOST_NEIGHBOURS: usize = 300;
/// An unknown is elliptic if a constant costs less than the first, and its reciprocity is above the second.
pub(super) const LITTLE_ENERGY: f64 = 0.05;
const RECIPROCAL: f64 = 0.7;
/// Couplings that sum to this many times what the reciprocity explains show unlike units.
const UNBALANCED: f64 = 1.5;
const CONSERVED: f64 = 0.005;
const LITTLE_SKEW: f64 = 0.2;
const MOST_GAIN: f64 = 1e4;
const WILD_ENERGY: f64 = 0.9;

/// One unknown of one node.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Reading {
    /// By its row, which the units of the rows do not change, and by its column.
    energies: [f64; 2],
    /// With the products' signs, and without.
    reciprocity: f64,
    weight: f64,
    /// Σ |Bᵢⱼ (B⁻¹)ⱼᵢ| for the diagonal block B, which is its condition in the best units.
    gain: f64,
    /// Of the whole node: about the least eigenvalue of I + Σ Wᵢⱼ, and how unlike its couplings are to their mirror
    /// images.
    least_energy: f64,
    skew: f64,
    /// The modulus of the largest product.
    strongest: f64,
    /// The sum of the other moduli in its row or in its column, whichever is more, over the diagonal.
    imbalance: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// What the scaled matrix does to a constant, in the unknown and the quarter of the nodes where that is least.
    pub energy: f64,
    /// In the unknown and the quarter of the nodes where it is greatest.
    pub reciprocity: f64,
    /// How many of a node's unknowns are elliptic, and the one that is most nearly so.
    pub elliptic: usize,
    pub pressure: usize,
    /// Whether some combination of them spreads by diffusion, as the sum of species that react does.
    pub diffuses: bool,
    /// How many of them are carried along by a flow.
    pub transported: usize,
    /// Whether the diagonal blocks are regular, and whether single precision is enough to invert them.
    pub is_regular: bool,
    pub is_well_conditioned: bool,
    /// Whether there are units in which the diagonal outweighs each other entry, and in which it outweighs their sum.
    pub is_strong: bool,
    pub is_dominant: bool,
    /// Whether the given units are far from those.
    pub is_unbalanced: bool,
}

fn product_entry<T: Scalar>(size: usize, a: &[T], b: &[T], [row, column]: [usize; 2]) -> T {
    (0..size).fold(T::ZERO, |sum, k| sum + a[row * size + k] * b[k * size + column])
}

fn product<T: Scalar>(size: usize, a: &[T], b: &[T]) -> Vec<T> {
    (0..size * size).map(|at| product_entry(size, a, b, [at / size, at % size])).collect()
}

fn trace_of_product<T: Scalar>(size: usize, a: &[T], b: &[T]) -> T {
    (0..size).fold(T::ZERO, |sum, k| sum + product_entry(size, a, b, [k; 2]))
}

struct Nodes<'a, T: Scalar> {
    local: Excerpt<'a, T>,
    size: usize,
    inverter: Inverter,
}

impl<T: Scalar> Nodes<'_, T> {
    fn block(&self, node: usize, other: usize) -> Vec<T> {
        let size = self.size;
        let mut block = vec![T::ZERO; size * size];
        for (place, line) in block.chunks_exact_mut(size).enumerate() {
            for (column, value) in self.local.pairs(node * size + place) {
                if let Some(out) = line.get_mut((column as usize).wrapping_sub(other * size)) {
                    *out = value;
                }
            }
        }
        block
    }

    fn inverse(&mut self, node: usize) -> Option<Vec<T>> {
        let mut block = self.block(node, node);
        self.inverter.invert(self.size, &mut block).then_some(block)
    }

    fn is_long(&self, node: usize) -> bool {
        self.local.columns_of(node * self.size).len() > MOST_NEIGHBOURS * self.size
    }

    fn neighbours(&self, node: usize) -> Vec<usize> {
        let entries = (node * self.size..(node + 1) * self.size).flat_map(|row| self.local.pairs(row));
        let mut others: Vec<_> =
            entries.filter(|entry| entry.1 != T::ZERO).map(|entry| entry.0 as usize / self.size).collect();
        others.sort_unstable();
        others.dedup();
        others.retain(|&other| other != node);
        others
    }

    /// One for each unknown, or none if the node tells nothing. `None` if its diagonal block is singular.
    fn readings(&mut self, node: usize) -> Option<Vec<Reading>> {
        let size = self.size;
        let others = if self.is_long(node) { Vec::new() } else { self.neighbours(node) };
        // The ghosts' rows are not at hand.
        if others.last().is_none_or(|&last| last * size >= self.local.rows()) {
            return Some(Vec::new());
        }
        let inverse = self.inverse(node)?;
        let scaled = |inverse: &[T], block: &[T], place: usize| product_entry(size, inverse, block, [place; 2]);
        let mut readings = vec![Reading::default(); size];
        let mut sums = vec![[T::ONE; 2]; size];
        let mut moduli = vec![[0.0; 2]; size];
        let own = self.block(node, node);
        let mut row_sum = own.clone();
        let mut squares = [0.0; 2];
        for other in others {
            let outward = self.block(node, other);
            let (inward, other_inverse) = match self.is_long(other) {
                true => (vec![T::ZERO; size * size], inverse.clone()),
                false => (self.block(other, node), self.inverse(other)?),
            };
            row_sum.iter_mut().zip(&outward).for_each(|(sum, &entry)| *sum += entry);
            for (square, sign) in squares.iter_mut().zip([-1.0, 1.0]) {
                let part: Vec<T> = outward.iter().zip(&inward).map(|(&out, back)| out + back.times(sign)).collect();
                let part = product(size, &inverse, &part);
                *square += trace_of_product(size, &part, &part).modulus();
            }
            for (place, reading) in readings.iter_mut().enumerate() {
                let weight = scaled(&inverse, &outward, place);
                let product = weight * scaled(&other_inverse, &inward, place);
                reading.reciprocity += product.modulus().sqrt().copysign(product.real());
                reading.weight += product.modulus().sqrt();
                reading.strongest = reading.strongest.max(product.modulus());
                let returned = scaled(&inverse, &inward, place);
                sums[place][0] += weight;
                sums[place][1] += returned;
                moduli[place][0] += weight.modulus();
                moduli[place][1] += returned.modulus();
            }
        }
        let is_regular = self.inverter.invert(size, &mut row_sum);
        let least_energy = if is_regular { trace_of_product(size, &row_sum, &own).modulus().recip() } else { 0.0 };
        for (place, reading) in readings.iter_mut().enumerate() {
            reading.least_energy = least_energy;
            reading.skew = (squares[0] / squares[1]).sqrt();
            reading.gain = (0..size).map(|k| (inverse[place * size + k] * own[k * size + place]).modulus()).sum();
            reading.energies = sums[place].map(|sum| sum.modulus());
            reading.imbalance = moduli[place][0].max(moduli[place][1]);
        }
        Some(readings)
    }
}

/// The value that this share of the others is below.
fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(share * (values.len() - 1) as f64).round() as usize]
}

impl Sample {
    /// What is assumed of a matrix that is too small, or too scattered over the ranks, for a sample.
    fn assumed(size: usize, energy: f64) -> Self {
        Sample {
            energy,
            reciprocity: 1.0,
            elliptic: if energy < LITTLE_ENERGY { size } else { 0 },
            pressure: 0,
            transported: 0,
            diffuses: false,
            is_regular: true,
            is_well_conditioned: false,
            is_strong: false,
            is_dominant: false,
            is_unbalanced: false,
        }
    }

    /// For nodes of `size` rows. `mean_energy` is that of all rows, unscaled. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, size: usize, mean_energy: f64) -> Result<Self> {
        let ranks = a.context().communicator();
        let count = a.shape().0 / size;
        let samples = (count / NODES_PER_SAMPLE).min(MOST_SAMPLES);
        if samples < NODES_PER_SAMPLE || size > LARGEST_BLOCK {
            return Ok(Self::assumed(size, mean_energy));
        }

        let local = ranks.agree(a.entries().excerpt_around(
            a.layout().sample(1, samples, size),
            size,
            MOST_NEIGHBOURS * size,
        ))?;
        let mut nodes = Nodes { local, size, inverter: Inverter::default() };
        let mut readings = Vec::new();
        let mut singular = 0;
        for node in a.layout().sample(1, samples, size) {
            match nodes.readings(node) {
                Some(found) => readings.extend(found),
                None => singular += 1,
            }
        }
        let is_regular = ranks.total(singular)? == 0;
        let readings = ranks.broadcast(ranks.gather(readings, 0)?, 0)?;
        let found = if readings.is_empty() { Self::assumed(size, mean_energy) } else { Self::of(&readings, size) };
        Ok(Sample { is_regular, ..found })
    }

    fn of(readings: &[Reading], size: usize) -> Self {
        let of_unknown = |place: usize| readings.iter().skip(place).step_by(size);
        let reciprocity = |place: usize| quantile(of_unknown(place).map(|reading| reading.reciprocity), 0.75);
        let is_unbalanced =
            quantile(readings.iter().map(|reading| reading.imbalance / reading.weight.max(1.0)), 0.95) > UNBALANCED;
        // Where both rows and columns have unlike units, only the reciprocity is left to go by.
        let energy = |place: usize| {
            let of_side =
                |side: usize, share: f64| quantile(of_unknown(place).map(|reading| reading.energies[side]), share);
            let side = usize::from(is_unbalanced && of_side(1, 0.75) < of_side(0, 0.75));
            let is_wild = size == 1 && is_unbalanced && of_side(side, 0.75) > WILD_ENERGY;
            if is_wild { (1.0 - reciprocity(place)).max(0.0) } else { of_side(side, 0.25) }
        };
        let is_elliptic = |&place: &usize| energy(place) < LITTLE_ENERGY && reciprocity(place) > RECIPROCAL;
        let distance = |&place: &usize| energy(place) + (1.0 - reciprocity(place)).max(0.0);
        let median = |measure: fn(&Reading) -> f64| quantile(readings.iter().map(measure), 0.5);
        let of_nearly_all = |measure: fn(&Reading) -> f64| quantile(readings.iter().map(measure), 0.95);
        Sample {
            energy: (0..size).map(energy).fold(f64::INFINITY, f64::min),
            reciprocity: (0..size).map(reciprocity).fold(0.0, f64::max),
            elliptic: (0..size).filter(is_elliptic).count(),
            pressure: (0..size).min_by(|one, other| distance(one).total_cmp(&distance(other))).unwrap_or(0),
            diffuses: median(|reading| reading.least_energy) < CONSERVED
                && median(|reading| reading.skew) < LITTLE_SKEW,
            transported: (0..size).filter(|&place| reciprocity(place) <= RECIPROCAL).count(),
            is_regular: true,
            is_well_conditioned: readings.iter().all(|reading| reading.gain < MOST_GAIN),
            is_strong: of_nearly_all(|reading| reading.strongest) < 1.0,
            is_dominant: median(|reading| reading.weight) < 1.05,
            is_unbalanced,
        }
    }
}
