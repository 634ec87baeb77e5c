//! A small set of vertices that cuts a graph into two similar halves, found by coarsening the graph,
//! cutting the coarsest, and improving the cut on each level on the way back.

use super::NONE;
use crate::base::csr::Pattern;
use crate::base::random::hash;
use std::collections::BinaryHeap;

/// The side of the separator's vertices; the halves are 0 and 1.
pub(super) const BETWEEN: u8 = 2;

const COARSEST: usize = 60;
/// The largest share of the weight that a half may have.
const LARGEST_HALF: f64 = 0.6;
/// Vertices are paired in a random order within runs of this many, which stay in the cache.
const SHUFFLED_RUN: usize = 4096;

#[derive(Clone, Copy)]
struct Weighted<'a> {
    graph: &'a Pattern,
    weights: &'a [u32],
    /// How many of the finest edges each stands for; empty on the finest level.
    strengths: &'a [u32],
}

struct Cut {
    sides: Vec<u8>,
    /// The weight on each side.
    loads: [i64; 3],
}

/// The side of each vertex.
pub(super) fn separate(graph: &Pattern, weights: &[u32]) -> Vec<u8> {
    let retry_below = if graph.rows() > 2000 { graph.rows() / 16 } else { 0 };
    Weighted { graph, weights, strengths: &[] }.cut(0, retry_below).sides
}

/// Lower is better: a separator is worth a little more weight if its halves are more alike.
fn cost(loads: [i64; 3]) -> f64 {
    let [first, second, between] = loads.map(|load| load as f64);
    let imbalance = (first - second) / (first + second + between);
    (between + 0.1) * (1.0 + 2.0 * imbalance * imbalance)
}

fn best(cuts: impl Iterator<Item = Cut>) -> Cut {
    cuts.min_by(|a, b| cost(a.loads).total_cmp(&cost(b.loads))).expect("at least one attempt")
}

impl Weighted<'_> {
    fn neighbours(&self, vertex: usize) -> impl Iterator<Item = usize> {
        self.graph.columns_of(vertex).iter().map(|&other| other as usize)
    }

    fn edges(&self, vertex: usize) -> impl Iterator<Item = (usize, u32)> {
        let strength = |edge: usize| self.strengths.get(edge).copied().unwrap_or(1);
        self.neighbours(vertex).zip(self.graph.span(vertex).map(strength))
    }

    fn total(&self) -> i64 {
        self.weights.iter().map(|&weight| i64::from(weight)).sum()
    }

    /// The first level with at most `retry_below` vertices is cheap enough to cut several times.
    fn cut(&self, seed: u64, retry_below: usize) -> Cut {
        let n = self.graph.rows();
        if n <= retry_below {
            return best((0..4).map(|attempt| self.cut(hash(seed, attempt), 0)));
        }
        let partners = if n > COARSEST { self.pair(seed) } else { Vec::new() };
        let paired = partners.iter().enumerate().filter(|&(vertex, &partner)| partner as usize != vertex).count();
        if paired * 5 < n {
            return best((0..4).map(|attempt| self.grow(hash(seed, attempt) as usize % n)));
        }
        let (groups, graph, weights, strengths) = self.contract(&partners);
        let coarse = Weighted { graph: &graph, weights: &weights, strengths: &strengths };
        let Cut { sides, loads } = coarse.cut(hash(seed, 4), retry_below);
        self.improve(Cut { sides: groups.iter().map(|&group| sides[group as usize]).collect(), loads })
    }

    /// Gives each vertex the free neighbour to which it is most strongly tied, or else itself.
    fn pair(&self, seed: u64) -> Vec<u32> {
        let n = self.graph.rows();
        let heaviest = (2 * self.total() / COARSEST as i64).max(2) as u32;
        let mut visits: Vec<u32> = (0..n as u32).collect();
        for k in 0..n {
            let within = k % SHUFFLED_RUN;
            visits.swap(k, k - (((hash(seed, k as u64) >> 32) as usize * (within + 1)) >> 32));
        }
        let mut partners = vec![NONE; n];
        for vertex in visits.into_iter().map(|vertex| vertex as usize) {
            if partners[vertex] == NONE {
                let room = heaviest.saturating_sub(self.weights[vertex]);
                let mut choice = (vertex, 0);
                for (other, strength) in self.edges(vertex) {
                    if strength > choice.1 && partners[other] == NONE && self.weights[other] <= room {
                        choice = (other, strength);
                    }
                }
                (partners[vertex], partners[choice.0]) = (choice.0 as u32, vertex as u32);
            }
        }
        partners
    }

    /// Merges the pairs: each vertex's group, and the groups' graph, weights and strengths.
    fn contract(&self, partners: &[u32]) -> (Vec<u32>, Pattern, Vec<u32>, Vec<u32>) {
        let pairs = || partners.iter().map(|&partner| partner as usize).enumerate().filter(|(a, b)| a <= b);
        let mut groups = vec![0; partners.len()];
        let mut weights = Vec::new();
        for (a, b) in pairs() {
            (groups[a], groups[b]) = (weights.len() as u32, weights.len() as u32);
            weights.push(self.weights[a] + if a == b { 0 } else { self.weights[b] });
        }
        let mut starts = vec![0];
        let mut ends = vec![0; weights.len()];
        let room = self.graph.entries();
        let mut neighbours = Vec::with_capacity(room);
        let mut strengths = Vec::<u32>::with_capacity(room);
        for (a, b) in pairs() {
            let start = neighbours.len();
            for &member in &[a, b][..1 + usize::from(a != b)] {
                for (other, strength) in self.edges(member) {
                    let group = groups[other];
                    let end = &mut ends[group as usize];
                    if *end > start {
                        strengths[*end - 1] += strength;
                    } else if group != groups[a] {
                        neighbours.push(group);
                        strengths.push(strength);
                        *end = neighbours.len();
                    }
                }
            }
            starts.push(neighbours.len());
        }
        (groups, Pattern::new(weights.len(), starts, neighbours), weights, strengths)
    }

    /// Grows one half breadth first; its frontier is the separator.
    fn grow(&self, origin: usize) -> Cut {
        let n = self.graph.rows();
        let mut cut = Cut { sides: vec![1; n], loads: [0, self.total(), 0] };
        let mut frontier = std::collections::VecDeque::new();
        let mut origins = (origin..n).chain(0..origin);
        while cut.loads[0] < cut.loads[1] {
            let next = frontier.pop_front().or_else(|| origins.find(|&vertex| cut.sides[vertex] == 1));
            let Some(vertex) = next else { break };
            self.place(&mut cut, vertex, 0);
            for other in self.neighbours(vertex) {
                if cut.sides[other] == 1 {
                    self.place(&mut cut, other, BETWEEN);
                    frontier.push_back(other);
                }
            }
        }
        self.improve(cut)
    }

    fn place(&self, cut: &mut Cut, vertex: usize, side: u8) {
        let weight = i64::from(self.weights[vertex]);
        cut.loads[std::mem::replace(&mut cut.sides[vertex], side) as usize] -= weight;
        cut.loads[side as usize] += weight;
    }

    /// Pushes the separator into each half in turn, until neither helps.
    fn improve(&self, mut cut: Cut) -> Cut {
        let n = self.graph.rows();
        let mut between: Vec<usize> = (0..n).filter(|&vertex| cut.sides[vertex] == BETWEEN).collect();
        let mut gains = vec![0; n];
        let mut growing = u8::from(cut.loads[1] < cut.loads[0]);
        let mut failures = 0;
        for _ in 0..16 {
            failures = if self.push(&mut cut, &mut between, &mut gains, growing) { 0 } else { failures + 1 };
            growing = 1 - growing;
            if failures == 2 {
                break;
            }
        }
        cut
    }

    /// Moves separator vertices to the half `growing`, the most gainful first, and replaces each
    /// with its neighbours in the other half. Goes on through losses for a while, and then returns
    /// to the best cut seen. Says whether that is a new one.
    fn push(&self, cut: &mut Cut, between: &mut Vec<usize>, gains: &mut [i32], growing: u8) -> bool {
        let shrinking = 1 - growing;
        let weight = |vertex: usize| self.weights[vertex] as i32;
        let heaviest = (LARGEST_HALF * cut.loads.iter().sum::<i64>() as f64) as i64;
        for &vertex in between.iter() {
            let pulled = self.neighbours(vertex).filter(|&other| cut.sides[other] == shrinking);
            gains[vertex] = weight(vertex) - pulled.map(weight).sum::<i32>();
        }
        // Among equal gains the latest goes first, which keeps working on one place.
        let mut queue: BinaryHeap<_> = between.iter().map(|&vertex| (gains[vertex], 0u32, vertex as u32)).collect();
        let patience = (2 * between.len()).min(400);
        let mut moves = Vec::new();
        let mut idle = 0;
        let mut clock = 0;
        let mut lowest = cost(cut.loads);
        let mut kept = 0;
        while let Some((gain, _, vertex)) = queue.pop() {
            let vertex = vertex as usize;
            if cut.sides[vertex] != BETWEEN || gain != gains[vertex] {
                continue;
            }
            if idle > patience || cut.loads[growing as usize] + i64::from(weight(vertex)) > heaviest {
                break;
            }
            self.place(cut, vertex, growing);
            moves.push((vertex, BETWEEN));
            for pulled in self.neighbours(vertex) {
                if cut.sides[pulled] != shrinking {
                    continue;
                }
                self.place(cut, pulled, BETWEEN);
                moves.push((pulled, shrinking));
                gains[pulled] = weight(pulled);
                clock += 1;
                for other in self.neighbours(pulled) {
                    if cut.sides[other] == shrinking {
                        gains[pulled] -= weight(other);
                    } else if cut.sides[other] == BETWEEN {
                        gains[other] += weight(pulled);
                        queue.push((gains[other], clock, other as u32));
                    }
                }
                queue.push((gains[pulled], clock, pulled as u32));
            }
            idle += 1;
            if cost(cut.loads) < lowest {
                lowest = cost(cut.loads);
                kept = moves.len();
                idle = 0;
            }
        }
        for (vertex, side) in moves.drain(kept..).rev() {
            self.place(cut, vertex, side);
        }
        between.extend(moves.iter().filter(|(_, from)| *from == shrinking).map(|(vertex, _)| vertex));
        between.retain(|&vertex| cut.sides[vertex] == BETWEEN);
        kept > 0
    }
}
