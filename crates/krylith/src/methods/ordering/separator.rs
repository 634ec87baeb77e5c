//! A small set of vertices that parts a graph: grown on its coarsest copy, and improved on each finer one.

use super::coarsening::Hierarchy;
use super::graph::Graph;
use super::{NONE, tune};
use crate::base::random::hash;

/// The sides are 0 and 1.
pub(super) const SEPARATOR: u8 = 2;

/// Of a vertex that is not in the part at hand.
const OUTSIDE: u8 = 3;

const BUCKETS: usize = 128;

#[derive(Clone)]
struct Cut {
    sides: Vec<u8>,
    separator: Vec<u32>,
    weights: [u32; 3],
}

/// Less is better. A smaller separator is worth some imbalance.
#[inline(always)]
fn cost([first, second, separator]: [u32; 3]) -> f32 {
    let total = first as f32 + second as f32;
    let balance = 4.0 * first as f32 * second as f32 / (total * total + 1.0);
    let shortfall = (tune!("BAL", 0.85) as f32 - balance).max(0.0);
    (separator as f32 + 0.5) * (1.0 + tune!("PEN", 1.0) as f32 * (1.0 - balance) + 10.0 * shortfall)
        / (balance + 1e-6).min(0.5)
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
    /// For the whole graph, in which a part's separator is refined where it lies.
    sides: Vec<u8>,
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
            sides: vec![OUTSIDE; size],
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
        let per_weight = tune!("RES", 4) as f32 / *unit;
        let bucket = |gain: i32| ((gain as f32 * per_weight + 100.5) as usize).min(BUCKETS - 1);
        queue.occupied = 0;
        queue.entries.clear();
        log.clear();
        let count = separator.len();
        for k in 0..count {
            separator.swap(k, k + ((hash(seed, k as u64) >> 32) * (count - k) as u64 >> 32) as usize);
            let vertex = separator[k] as usize;
            let drawn = |&other: &u32| u32::from(sides[other as usize] == from) * graph.weight(other as usize);
            gains[vertex] =
                graph.weight(vertex) as i32 - graph.neighbours(vertex).iter().map(drawn).sum::<u32>() as i32;
            queue.push(bucket(gains[vertex]), vertex as u32);
        }
        let patience = ((tune!("PAT", 3) * count as f64) as usize).min(tune!("PATMAX", 300) as usize);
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
            } else if reached > tune!("GIVEUP", 1.1) as f32 * least && fruitless > 8 {
                break;
            }
        }
        log.drain(kept..).rev().for_each(|(vertex, side)| sides[vertex as usize] = side);
        separator.extend(log.iter().filter(|change| change.1 == from).map(|change| change.0));
        separator.retain(|&vertex| sides[vertex as usize] == SEPARATOR);
        kept > 0
    }

    fn refine(&mut self, graph: &Graph, size: usize, cut: &mut Cut, seed: u64) {
        self.unit = cut.weights.iter().sum::<u32>() as f32 / size as f32;
        let lighter = u8::from(cut.weights[1] < cut.weights[0]);
        for pass in 0..tune!("PASSES", 10) as u8 {
            if !self.pass(graph, cut, (lighter + pass) % 2, seed + u64::from(pass)) && pass > 0 {
                break;
            }
        }
    }

    /// The best of several tries, of which fewer go on to each finer level. Gives the side of each of the `vertices`,
    /// and the sides' weights.
    pub fn separate(
        &mut self,
        graph: &Graph,
        vertices: &[u32],
        hierarchy: &Hierarchy,
        tries: usize,
        seed: u64,
    ) -> (Vec<u8>, [u32; 3]) {
        let Hierarchy { graphs, owners } = hierarchy;
        let coarsest = &graphs[graphs.len() - 1];
        let mut cuts: Vec<Cut> = (0..tries as u64).map(|turn| grown(coarsest, hash(seed, turn))).collect();
        for (level, (graph, owners)) in graphs.iter().zip(owners).enumerate().rev() {
            (0..)
                .zip(&mut cuts)
                .for_each(|(turn, cut)| self.refine(graph, graph.len(), cut, hash(seed + level as u64, turn)));
            cuts.sort_by(|a, b| cost(a.weights).total_cmp(&cost(b.weights)));
            cuts.dedup_by_key(|cut| [cut.weights[0].min(cut.weights[1]), cut.weights[2]]);
            cuts.truncate((vertices.len() / (tune!("SURV", 8) as usize * owners.len())).max(1));
            cuts.iter_mut().for_each(|cut| cut.project(owners));
        }
        let mut cut = cuts.swap_remove(0);
        let mut sides = std::mem::replace(&mut cut.sides, std::mem::take(&mut self.sides));
        vertices.iter().zip(&sides).for_each(|(&vertex, &side)| cut.sides[vertex as usize] = side);
        cut.separator.iter_mut().for_each(|number| *number = vertices[*number as usize]);
        self.refine(graph, vertices.len(), &mut cut, seed);
        self.sides = cut.sides;
        for (&vertex, side) in vertices.iter().zip(&mut sides) {
            *side = std::mem::replace(&mut self.sides[vertex as usize], OUTSIDE);
        }
        (sides, cut.weights)
    }
}

impl Cut {
    fn project(&mut self, coarser: &[u32]) {
        self.sides = coarser.iter().map(|&owner| self.sides[owner as usize]).collect();
        self.separator.clear();
        self.separator.extend(memchr::memchr_iter(SEPARATOR, &self.sides).map(|vertex| vertex as u32));
    }
}

/// Grows a side breadth first from a random vertex, to half the weight. Its rim is the separator.
fn grown(graph: &Graph, seed: u64) -> Cut {
    let size = graph.len();
    let mut sides = vec![1; size];
    let mut weights = [0, graph.vertices.iter().map(|vertex| vertex.weight).sum(), 0];
    let mut reached = Vec::with_capacity(size);
    let origin = (seed % size as u64) as usize;
    let mut origins = (origin..size).chain(0..origin);
    let mut inside = 0;
    while weights[0] < weights[1] {
        let mut fresh = [0];
        let next = match reached.get(inside) {
            Some(&vertex) => {
                inside += 1;
                sides[vertex as usize] = 0;
                weights[0] += graph.weight(vertex as usize);
                weights[2] -= graph.weight(vertex as usize);
                graph.neighbours(vertex as usize)
            }
            // A connected piece is used up, and may be enough.
            None if 4 * u64::from(weights[0]) >= u64::from(weights[1]) => break,
            None => {
                fresh[0] = origins.find(|&vertex| sides[vertex] == 1).expect("the other side has weight") as u32;
                &fresh
            }
        };
        for &other in next {
            if sides[other as usize] == 1 {
                sides[other as usize] = SEPARATOR;
                weights[1] -= graph.weight(other as usize);
                weights[2] += graph.weight(other as usize);
                reached.push(other);
            }
        }
    }
    Cut { sides, separator: reached.split_off(inside), weights }
}
