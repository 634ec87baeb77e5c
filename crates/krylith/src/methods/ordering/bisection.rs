//! Cuts a graph into parts of equal weight with weak edges between them, by multilevel recursive bisection.

use super::NONE;
use super::coarsening::{COARSEST, coarse_graph, coarse_groups};
use super::graph::{Graph, Vertex};
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use crate::base::random::hash;
use std::collections::BinaryHeap;

const TRIES: u64 = 8;
/// On a graph with more vertices only the best try goes on.
const MOST_TRIED: usize = 500;
const MOST_PASSES: usize = 6;
/// A pass ends after so many moves without a gain.
const MOST_FRUITLESS: usize = 100;
/// A side may miss its weight by one part in so many of the whole.
const TOLERANCE: i64 = 400;

/// A graph whose edges have strengths.
#[derive(Default)]
pub(crate) struct WeightedGraph {
    graph: Graph,
    strengths: Vec<u32>,
}

/// What the first side should weigh, and by how much it may miss that.
#[derive(Clone, Copy)]
struct Target {
    weight: i64,
    tolerance: i64,
}

/// Less is better: the weight that is past the tolerance, and then the strength of the edges that are cut.
type Cost = (i64, i64);

struct Bisection {
    /// 0 or 1, for each vertex.
    sides: Vec<u8>,
    cost: Cost,
}

impl WeightedGraph {
    /// Adds a vertex with its neighbours and their strengths.
    pub fn push(&mut self, weight: u32, edges: impl Iterator<Item = (u32, u32)>) {
        let start = self.strengths.len();
        for (other, strength) in edges {
            self.graph.neighbours.push(other);
            self.strengths.push(strength);
        }
        self.graph.vertices.push(Vertex { start: start as u32, len: (self.strengths.len() - start) as u32, weight });
    }

    fn len(&self) -> usize {
        self.graph.len()
    }

    fn weight(&self, vertex: usize) -> i64 {
        self.graph.weight(vertex).into()
    }

    fn edges(&self, vertex: usize) -> impl Iterator<Item = (usize, i64)> {
        self.graph.span(vertex).map(|edge| (self.graph.neighbours[edge] as usize, self.strengths[edge].into()))
    }

    /// The graph among some vertices.
    fn restricted(&self, kept: &[usize]) -> Self {
        let mut places = vec![NONE; self.len()];
        kept.iter().zip(0..).for_each(|(&vertex, place)| places[vertex] = place);
        let mut part = WeightedGraph::default();
        for &vertex in kept {
            let edges = self.edges(vertex).map(|(other, strength)| (places[other], strength as u32));
            part.push(self.graph.weight(vertex), edges.filter(|edge| edge.0 != NONE));
        }
        part
    }

    /// Fiduccia and Mattheyses's pass: each step moves the vertex with the greatest gain off the side that is too
    /// heavy, and the best state on the way is kept. A side without a border gives its next vertex from `origin` on, so
    /// from an empty first side this grows one greedily.
    fn pass(&self, sides: &mut [u8], target: Target, origin: usize) -> Cost {
        let mut gains = vec![0; self.len()];
        let mut queues = [BinaryHeap::new(), BinaryHeap::new()];
        let mut cut = 0;
        let mut surplus = -target.weight;
        for vertex in 0..self.len() {
            let all: i64 = self.edges(vertex).map(|edge| edge.1).sum();
            let across: i64 = self.edges(vertex).filter(|edge| sides[edge.0] != sides[vertex]).map(|edge| edge.1).sum();
            gains[vertex] = 2 * across - all;
            if across > 0 {
                queues[usize::from(sides[vertex])].push((gains[vertex], vertex));
            }
            if sides[vertex] == 0 {
                cut += across;
                surplus += self.weight(vertex);
            }
        }
        let cost = |surplus: i64, cut: i64| ((surplus.abs() - target.tolerance).max(0), cut);
        let mut unreached = [(); 2].map(|()| (origin..self.len()).chain(0..origin));
        let mut has_moved = vec![false; self.len()];
        let mut moved = Vec::new();
        let mut least = cost(surplus, cut);
        let mut kept = 0;
        while moved.len() - kept <= MOST_FRUITLESS {
            let from = usize::from(surplus <= 0);
            let mut queued = std::iter::from_fn(|| queues[from].pop());
            let best = queued.find(|&(gain, vertex)| !has_moved[vertex] && gain == gains[vertex]).map(|entry| entry.1);
            let is_free = |&vertex: &usize| !has_moved[vertex] && usize::from(sides[vertex]) == from;
            let Some(vertex) = best.or_else(|| unreached[from].find(is_free)) else { break };
            sides[vertex] ^= 1;
            has_moved[vertex] = true;
            moved.push(vertex);
            cut -= gains[vertex];
            surplus += if from == 0 { -self.weight(vertex) } else { self.weight(vertex) };
            for (other, strength) in self.edges(vertex).filter(|edge| !has_moved[edge.0]) {
                gains[other] += if sides[other] == sides[vertex] { -2 * strength } else { 2 * strength };
                queues[usize::from(sides[other])].push((gains[other], other));
            }
            if cost(surplus, cut) < least {
                least = cost(surplus, cut);
                kept = moved.len();
            }
        }
        moved[kept..].iter().for_each(|&vertex| sides[vertex] ^= 1);
        least
    }

    fn refined(&self, mut sides: Vec<u8>, target: Target, origin: usize) -> Bisection {
        let mut cost = self.pass(&mut sides, target, origin);
        for _ in 1..MOST_PASSES {
            if std::mem::replace(&mut cost, self.pass(&mut sides, target, origin)) <= cost {
                break;
            }
        }
        Bisection { sides, cost }
    }

    /// Some whose first side has about this `share` of the weight, the best first. On coarser copies a side may miss
    /// it by a whole vertex.
    fn bisections(&self, team: &Team, share: f64, is_finest: bool) -> Result<Vec<Bisection>> {
        let total: u32 = self.graph.vertices.iter().map(|vertex| vertex.weight).sum();
        let mean = i64::from(total) / self.len() as i64;
        let tolerance = (i64::from(total) / TOLERANCE).max(if is_finest { mean / 4 } else { 2 * mean });
        let target = Target { weight: (share * f64::from(total)) as i64, tolerance };
        let groups = coarse_groups(&self.graph, &self.strengths, total);
        let mut found: Vec<Bisection> = if self.len() <= COARSEST || groups.len() > self.len() / 10 * 9 {
            let origins = (0..TRIES).map(|turn| hash(0, turn) as usize % self.len());
            origins.map(|origin| self.refined(vec![1; self.len()], target, origin)).collect()
        } else {
            let (graph, strengths) = coarse_graph(team, &self.graph, &self.strengths, &groups)?;
            let mut coarse = WeightedGraph { graph, strengths }.bisections(team, share, false)?;
            if self.len() > MOST_TRIED {
                coarse.truncate(1);
            }
            let projected =
                |coarse: &Bisection| groups.group_of.iter().map(|&group| coarse.sides[group as usize]).collect();
            coarse.iter().map(|coarse| self.refined(projected(coarse), target, 0)).collect()
        };
        found.sort_by_key(|bisection| bisection.cost);
        found.dedup_by_key(|bisection| bisection.cost);
        Ok(found)
    }
}

/// The vertices of one of `count` parts. Only the halves that hold it are cut further, so it costs two bisections.
pub(crate) fn vertices_of_part(team: &Team, mut graph: WeightedGraph, part: usize, count: usize) -> Result<Vec<u32>> {
    let mut vertices: Vec<u32> = (0..graph.len() as u32).collect();
    let mut parts = 0..count;
    while parts.len() > 1 && !vertices.is_empty() {
        let middle = parts.start + parts.len() / 2;
        let share = (middle - parts.start) as f64 / parts.len() as f64;
        let Bisection { sides, .. } = graph.bisections(team, share, true)?.swap_remove(0);
        let kept: Vec<usize> = (0..graph.len()).filter(|&vertex| sides[vertex] == u8::from(part >= middle)).collect();
        graph = graph.restricted(&kept);
        vertices = kept.iter().map(|&vertex| vertices[vertex]).collect();
        parts = if part < middle { parts.start..middle } else { middle..parts.end };
    }
    Ok(vertices)
}
