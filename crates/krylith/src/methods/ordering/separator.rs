//! A small set of vertices that parts a graph: grown on its coarsest copy, and improved on each finer one.

use super::coarsening::Hierarchy;
use super::graph::Graph;
use super::refinement::{Cut, Refiner, SEPARATOR, cost};
use crate::base::random::hash;

/// Of a vertex that is not in the part at hand.
const OUTSIDE: u8 = 3;

/// Where the cube of a separator's weight is so many times the edges, its operations repay a search of level sets.
const DEAR: f64 = 200.0;
const LEVEL_SETS: u64 = 3;
/// Beside the best cost so far: a level set below the first is refined, and one that ends below the second is a
/// reason to try more.
const HOPEFUL: f32 = 1.3;
const PROMISING: f32 = 1.1;

pub(super) struct Separation {
    /// Of each of the part's vertices.
    pub sides: Vec<u8>,
    pub weights: [u32; 3],
    /// Whether level sets are still worth a try, in the parts that it leaves.
    pub tries_levels: bool,
}

pub(super) struct Separator<'a> {
    graph: &'a Graph,
    /// For the whole graph, in which a part's separator is refined where it lies.
    sides: Vec<u8>,
    refiner: Refiner,
}

impl<'a> Separator<'a> {
    pub fn new(graph: &'a Graph, size: usize) -> Self {
        Separator { graph, sides: vec![OUTSIDE; size], refiner: Refiner::new(size) }
    }

    /// The best of several tries, of which fewer go on to each finer level. It is not yet refined on the last.
    fn multilevel(&mut self, size: usize, Hierarchy { graphs, owners }: &Hierarchy, seed: u64) -> Cut {
        let coarsest = &graphs[graphs.len() - 1];
        let tries = ((size as f64).sqrt() / 20.0).clamp(2.0, 12.0) as u64;
        let count = coarsest.len() as u32;
        let weight = coarsest.vertices.iter().map(|vertex| vertex.weight).sum();
        let from_random = |turn: u64| {
            let origin = (hash(seed, turn) % u64::from(count)) as u32;
            grown(coarsest, vec![1; coarsest.len()], weight, (origin..count).chain(0..origin))
        };
        let mut cuts: Vec<Cut> = (0..tries).map(from_random).collect();
        for (level, (graph, owners)) in graphs.iter().zip(owners).enumerate().rev() {
            for (turn, cut) in (0..).zip(&mut cuts) {
                self.refiner.refine(graph, graph.len(), cut, hash(seed + level as u64, turn));
            }
            cuts.sort_by(|a, b| cost(a.weights).total_cmp(&cost(b.weights)));
            cuts.dedup_by_key(|cut| [cut.weights[0].min(cut.weights[1]), cut.weights[2]]);
            // Together they are no more work than an eighth of the finest level.
            cuts.truncate((size / (8 * owners.len())).max(1));
            cuts.iter_mut().for_each(|cut| cut.project(owners));
        }
        cuts.swap_remove(0)
    }

    /// Refines a cut whose sides are those of the whole graph, and takes these back.
    fn finish(&mut self, vertices: &[u32], mut cut: Cut, seed: u64) -> Separation {
        self.refiner.refine(self.graph, vertices.len(), &mut cut, seed);
        self.sides = cut.sides;
        let sides = vertices.iter().map(|&vertex| std::mem::replace(&mut self.sides[vertex as usize], OUTSIDE));
        Separation { sides: sides.collect(), weights: cut.weights, tries_levels: false }
    }

    /// The vertex of a part that is farthest from `origin`.
    fn farthest(&mut self, vertices: &[u32], origin: u32) -> u32 {
        vertices.iter().for_each(|&vertex| self.sides[vertex as usize] = 1);
        self.sides[origin as usize] = 0;
        let mut reached = vec![origin; vertices.len() + 1];
        let mut len = 1;
        let mut done = 0;
        while done < len {
            for &other in self.graph.neighbours_in_turn(&reached[done..len]) {
                let side = &mut self.sides[other as usize];
                reached[len] = other;
                len += usize::from(*side == 1);
                *side -= u8::from(*side == 1);
            }
            done += 1;
        }
        reached[len - 1]
    }

    /// The vertices at one distance from a corner. On a grid they lie on diagonal planes, which have the fewest
    /// vertices for their area, and which no coarse graph shows.
    fn level_set(&mut self, vertices: &[u32], weight: u32, seed: u64) -> Cut {
        let corner = self.farthest(vertices, vertices[(seed % vertices.len() as u64) as usize]);
        let mut sides = std::mem::take(&mut self.sides);
        vertices.iter().for_each(|&vertex| sides[vertex as usize] = 1);
        grown(self.graph, sides, weight, [corner].into_iter().chain(vertices.iter().copied()))
    }

    pub fn separate(&mut self, vertices: &[u32], hierarchy: &Hierarchy, tries_levels: bool, seed: u64) -> Separation {
        let mut cut = self.multilevel(vertices.len(), hierarchy, seed);
        let own_sides = std::mem::replace(&mut cut.sides, std::mem::take(&mut self.sides));
        vertices.iter().zip(own_sides).for_each(|(&vertex, side)| cut.sides[vertex as usize] = side);
        cut.separator.iter_mut().for_each(|number| *number = vertices[*number as usize]);
        let mut best = self.finish(vertices, cut, seed);
        let edges = || vertices.iter().map(|&vertex| self.graph.neighbours(vertex as usize).len()).sum::<usize>();
        if !tries_levels || f64::from(best.weights[2]).powi(3) <= DEAR * edges() as f64 {
            return best;
        }
        let mut is_promising = false;
        for turn in 0..LEVEL_SETS {
            let cut = self.level_set(vertices, best.weights.iter().sum(), hash(seed, turn));
            if cost(cut.weights) > HOPEFUL * cost(best.weights) {
                self.sides = cut.sides;
                vertices.iter().for_each(|&vertex| self.sides[vertex as usize] = OUTSIDE);
                if is_promising { continue } else { break }
            }
            let found = self.finish(vertices, cut, seed);
            is_promising |= cost(found.weights) < PROMISING * cost(best.weights);
            if cost(found.weights) < cost(best.weights) {
                best = found;
            }
        }
        Separation { tries_levels: is_promising, ..best }
    }
}

impl Cut {
    fn project(&mut self, coarser: &[u32]) {
        self.sides = coarser.iter().map(|&owner| self.sides[owner as usize]).collect();
        self.separator.clear();
        self.separator.extend(memchr::memchr_iter(SEPARATOR, &self.sides).map(|vertex| vertex as u32));
    }
}

/// Grows side 0 breadth first into side 1, which has this weight, until it has half. Its rim is the separator.
fn grown(graph: &Graph, mut sides: Vec<u8>, weight: u32, mut origins: impl Iterator<Item = u32>) -> Cut {
    let mut weights = [0, weight, 0];
    let mut reached = Vec::with_capacity(128);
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
                fresh[0] = origins.find(|&vertex| sides[vertex as usize] == 1).expect("the other side has weight");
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
