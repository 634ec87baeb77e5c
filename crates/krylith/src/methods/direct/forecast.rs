//! Predicts the size of the factors in about a hundredth of the time that ordering would take.
//!
//! A ball of nodes is grown breadth first. Its core is ordered, and the growth of its surface says how the separators,
//! and so the factors, grow from there to the whole matrix.

use super::ball::{Adjacency, Ball, LARGEST_NEIGHBOURHOOD};
use crate::backend::cpu::team::Team;
use crate::backend::entries::Entries;
use crate::backend::excerpt::Excerpt;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::ordering::elimination::Elimination;

/// The ball has this share of the nodes, within limits.
const BALL_SHARE: usize = 16;
const LARGEST_BALL: usize = 1 << 15;
/// The core has about so many entries, unless it would then have too few nodes to tell.
const CORE_ENTRIES: usize = 10_000;
const SMALLEST_CORE: usize = 256;
/// The multiply-adds per node of a core without much fill. They are about 100 on a plane grid.
const LITTLE_WORK: f64 = 40.0;

/// The core is ordered by itself, and so lacks the fill that ties it to the rest.
const OUTWARD_FILL: f64 = 1.3;

/// The entries and the multiply-adds of one triangular factor. They are usually right within a factor of two or three.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Forecast {
    pub entries: f64,
    pub work: f64,
    /// Whether the matrix is like a tree nearby. Then the figures are those of the core, and its far ties may add any
    /// fill.
    pub is_tree_like: bool,
}

/// A matrix by nodes of `size` rows, without its stored zeros and its dense rows.
struct Nonzeros<'a, T: Scalar> {
    local: Excerpt<'a, T>,
    size: usize,
}

impl<T: Scalar> Adjacency for Nonzeros<'_, T> {
    fn nodes(&self) -> usize {
        self.local.rows() / self.size
    }

    /// A thin layer brings the nodes with near numbers too: in a thin or broken graph, those are likely to come next.
    fn prepare(&mut self, nodes: &[u32]) -> Result<()> {
        const LEAST_FETCH: usize = 256;
        if nodes.iter().all(|&node| self.local.has(node as usize * self.size)) {
            return Ok(());
        }
        let reach = LEAST_FETCH / (2 * nodes.len());
        let near = nodes.iter().flat_map(|&node| (node as usize).saturating_sub(reach)..=node as usize + reach);
        self.local.fetch(near.map(|node| node * self.size))
    }

    fn is_dense(&self, node: usize) -> bool {
        self.local.columns_of(node * self.size).len() > LARGEST_NEIGHBOURHOOD * self.size
    }

    fn neighbours(&self, node: usize) -> impl Iterator<Item = u32> {
        let count = if self.is_dense(node) { 0 } else { usize::MAX };
        let entries = self.local.pairs(node * self.size).take(count).filter(|entry| entry.1 != T::ZERO);
        entries.map(|entry| entry.0 / self.size as u32)
    }
}

/// How many times the cost for each node grows, if a separator costs its size to this power. `surfaces` are those of
/// balls that double, the core's comes after `inner` others, and the last is `doublings` from the whole.
fn growth(surfaces: &[f64], inner: usize, doublings: f64, power: i32) -> f64 {
    let span = (surfaces.len() - 1).min(3);
    let last = surfaces[surfaces.len() - 1];
    let step = (last / surfaces[surfaces.len() - 1 - span]).powf(1.0 / span.max(1) as f64).clamp(1.0, 2.0);
    let term = |(level, surface): (usize, &f64)| surface.powi(power) / (level as f64).exp2();
    let mut sum: f64 = surfaces.iter().enumerate().map(term).sum();
    let mut added = term((surfaces.len() - 1, &last));
    for doubling in 0..doublings.ceil() as usize {
        let share = (doublings - doubling as f64).min(1.0);
        added *= step.powi(power) / 2.0;
        sum += share * added;
    }
    sum / surfaces.iter().enumerate().take(inner + 1).map(term).sum::<f64>()
}

impl Forecast {
    /// For each of the `all` nodes, from a rank's own.
    fn per_node<T: Scalar>(team: &Team, entries: &Entries<T>, size: usize, all: usize) -> Result<Self> {
        const INNER: usize = 3;
        let local = entries.excerpt([])?;
        let nodes = local.rows() / size;
        if nodes == 0 {
            return Ok(Forecast::default());
        }
        let origin = hash(4, nodes as u64) as usize % nodes;
        let degree = entries.counts().0.div_ceil(local.rows() * size).max(1);
        let mut ball = Ball::new(Nonzeros { local, size }, origin);
        let core = (CORE_ENTRIES / degree).min(nodes / BALL_SHARE).max(SMALLEST_CORE).min(nodes);
        let largest = (nodes / BALL_SHARE).min(LARGEST_BALL).max(4 * core).min(nodes / 2).max(core);
        let volumes = (0..).map(|level| (core << level) >> INNER).take_while(|&volume| volume <= largest);
        let surfaces = volumes.map(|volume| Ok(ball.grow_to(volume)?.max(1) as f64)).collect::<Result<Vec<_>>>()?;
        let doublings = (all as f64 / core as f64).log2() - (surfaces.len() - 1 - INNER) as f64;

        let Elimination { entries, work, .. } = ball.elimination(team, core)?;
        let is_tree_like = work <= LITTLE_WORK * core as f64 && surfaces[INNER] > 0.25 * core as f64;
        let grown = |power: i32| if is_tree_like { 1.0 } else { growth(&surfaces, INNER, doublings, power) };
        let entries = OUTWARD_FILL * entries / core as f64 * grown(2);
        let work = OUTWARD_FILL.powi(2) * work / core as f64 * grown(3);
        Ok(Forecast { entries, work, is_tree_like })
    }

    /// For nodes of `size` rows. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, size: usize) -> Result<Self> {
        let ranks = a.context().communicator();
        let own = Self::per_node(a.context().team(), a.entries(), size, a.shape().0 / size);
        let own = ranks.agree(own)?;
        let rows = a.layout().local_len() as f64;
        let sums = [own.entries * size as f64, own.work * (size * size) as f64, f64::from(own.is_tree_like)];
        let [entries, work, in_trees] =
            ranks.fold(sums.map(|sum| sum * rows), |a: [f64; 3], b| std::array::from_fn(|k| a[k] + b[k]))?;
        Ok(Forecast { entries, work, is_tree_like: 2.0 * in_trees > a.shape().0 as f64 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::methods::direct::{Direct, Precision, Settings};
    use crate::testing::{Reference, alone};

    #[test]
    fn it_comes_near_the_analysis_in_a_plane_and_in_space() {
        let settings = Settings {
            most_bytes: 1e12,
            most_flops: f64::INFINITY,
            precision: Precision::Double,
            keeps_tiny_pivots: false,
            watcher: None,
        };
        for sides in [&[180, 180][..], &[30, 30, 30]] {
            let a = Reference::<f64>::laplacian(sides, 0.0).matrix(&alone(1));
            let Forecast { entries, work, is_tree_like } = Forecast::new(&a, 1).unwrap();
            let planned = Direct::analysed(&a, &settings).unwrap().planned().unwrap();
            let ratios = [entries / planned[0], work / planned[1]];
            assert!(!is_tree_like && ratios.iter().all(|ratio| (0.25..4.0).contains(ratio)), "{sides:?}: {ratios:?}");
        }
    }
}
