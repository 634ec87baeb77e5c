//! Improves a separator by moving its vertices.

use super::NONE;
use super::graph::Graph;
use crate::base::random::hash;

/// The sides are 0 and 1.
pub(super) const SEPARATOR: u8 = 2;

const BUCKETS: usize = 128;
/// Gains are told apart down to this part of a vertex's mean weight.
const BUCKETS_PER_VERTEX: f32 = 4.0;
/// A pass ends after so many moves without a gain, or once the cost has risen by this factor.
const MOST_FRUITLESS: usize = 300;
const MOST_LOSS: f32 = 1.1;
const MOST_PASSES: u8 = 4;

#[derive(Clone)]
pub(super) struct Cut {
    pub sides: Vec<u8>,
    pub separator: Vec<u32>,
    pub weights: [u32; 3],
}

/// Less is better. A smaller separator is worth some imbalance.
#[inline(always)]
pub(super) fn cost([first, second, separator]: [u32; 3]) -> f32 {
    let total = first as f32 + second as f32;
    let balance = 4.0 * first as f32 * second as f32 / (total * total + 1.0);
    let shortfall = (0.8 - balance).max(0.0);
    (separator as f32 + 0.5) * (1.0 + 0.6 * (1.0 - balance) + 10.0 * shortfall) / (balance + 1e-6).min(0.5)
}

/// Vertices by their gain, the latest first among equals. One may be in it several times.
struct Queue {
    heads: [u32; BUCKETS],
    occupied: u128,
    /// A vertex, and the next entry of its bucket.
    entries: Vec<[u32; 2]>,
}

impl Queue {
    #[inline(always)]
    fn push(&mut self, bucket: usize, vertex: u32) {
        let next = if self.occupied >> bucket & 1 == 1 { self.heads[bucket] } else { NONE };
        self.heads[bucket] = self.entries.len() as u32;
        self.entries.push([vertex, next]);
        self.occupied |= 1 << bucket;
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<u32> {
        let bucket = self.occupied.checked_ilog2()? as usize;
        let [vertex, next] = self.entries[self.heads[bucket] as usize];
        self.heads[bucket] = next;
        self.occupied ^= u128::from(next == NONE) << bucket;
        Some(vertex)
    }
}

/// Fiduccia and Mattheyses's refinement, for a separator of vertices that moves one way in each pass.
pub(super) struct Refiner {
    /// The mean weight of a vertex on the level at hand.
    unit: f32,
    /// For each vertex of the separator, what its weight would fall by if the vertex left.
    gains: Vec<i32>,
    queue: Queue,
    /// Each change of side, as the vertex and the side before.
    log: Vec<(u32, u8)>,
}

impl Refiner {
    pub fn new(size: usize) -> Self {
        Refiner {
            unit: 1.0,
            gains: vec![0; size],
            queue: Queue { heads: [NONE; BUCKETS], occupied: 0, entries: Vec::new() },
            log: Vec::new(),
        }
    }

    /// Moves vertices from the separator to a side, which draws their neighbours on the other side into it, and keeps
    /// the best state on the way. Says whether that is a new one.
    fn pass(&mut self, graph: &Graph, cut: &mut Cut, to: u8, seed: u64) -> bool {
        let Refiner { gains, queue, log, unit, .. } = self;
        let Cut { sides, separator, weights } = cut;
        let from = 1 - to;
        let per_weight = BUCKETS_PER_VERTEX / *unit;
        let bucket = |gain: i32| ((gain as f32 * per_weight + 100.5) as usize).min(BUCKETS - 1);
        queue.occupied = 0;
        queue.entries.clear();
        log.clear();
        let count = separator.len();
        for k in 0..count {
            separator.swap(k, k + (((hash(seed, k as u64) >> 32) * (count - k) as u64) >> 32) as usize);
            let vertex = separator[k] as usize;
            let drawn = |&other: &u32| u32::from(sides[other as usize] == from) * graph.weight(other as usize);
            gains[vertex] =
                graph.weight(vertex) as i32 - graph.neighbours(vertex).iter().map(drawn).sum::<u32>() as i32;
            queue.push(bucket(gains[vertex]), vertex as u32);
        }
        let patience = (3 * count).min(MOST_FRUITLESS);
        let mut now = *weights;
        let mut least = cost(now);
        let mut kept = 0;
        let mut fruitless = 0;
        while let Some(vertex) = queue.pop().filter(|_| fruitless <= patience) {
            if sides[vertex as usize] != SEPARATOR {
                continue;
            }
            sides[vertex as usize] = to;
            log.push((vertex, SEPARATOR));
            now[to as usize] += graph.weight(vertex as usize);
            now[SEPARATOR as usize] -= graph.weight(vertex as usize);
            for &drawn in graph.neighbours(vertex as usize) {
                if sides[drawn as usize] != from {
                    continue;
                }
                let weight = graph.weight(drawn as usize);
                sides[drawn as usize] = SEPARATOR;
                log.push((drawn, from));
                now[from as usize] -= weight;
                now[SEPARATOR as usize] += weight;
                let mut gain = weight as i32;
                for &other in graph.neighbours(drawn as usize) {
                    let side = sides[other as usize];
                    gain -= i32::from(side == from) * graph.weight(other as usize) as i32;
                    if side == SEPARATOR {
                        gains[other as usize] += weight as i32;
                        queue.push(bucket(gains[other as usize]), other);
                    }
                }
                gains[drawn as usize] = gain;
                queue.push(bucket(gain), drawn);
            }
            fruitless += 1;
            let reached = cost(now);
            if reached < least {
                least = reached;
                kept = log.len();
                fruitless = 0;
                *weights = now;
            } else if reached > MOST_LOSS * least && fruitless > 8 {
                break;
            }
        }
        log.drain(kept..).rev().for_each(|(vertex, side)| sides[vertex as usize] = side);
        separator.extend(log.iter().filter(|change| change.1 == from).map(|change| change.0));
        separator.retain(|&vertex| sides[vertex as usize] == SEPARATOR);
        kept > 0
    }

    /// For a cut of `size` vertices.
    pub fn refine(&mut self, graph: &Graph, size: usize, cut: &mut Cut, seed: u64) {
        self.unit = cut.weights.iter().sum::<u32>() as f32 / size as f32;
        let lighter = u8::from(cut.weights[1] < cut.weights[0]);
        for pass in 0..MOST_PASSES {
            if !self.pass(graph, cut, (lighter + pass) % 2, seed + u64::from(pass)) && pass > 0 {
                break;
            }
        }
    }
}
