//! Ever coarser copies of a graph. They are made once, and each part of a dissection takes its share of them.

use super::NONE;
use super::graph::{Adjacency, Graph, Groups};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::error::Result;

/// The coarse copies of some vertices of a graph, from the finest to the coarsest.
#[derive(Default)]
pub(super) struct Hierarchy {
    pub graphs: Vec<Graph>,
    /// For each graph, its vertex that each finer vertex belongs to. The first is for the list of the vertices.
    pub owners: Vec<Vec<u32>>,
}

/// No graph with fewer vertices is coarsened.
pub(super) const COARSEST: usize = 100;
/// Up to so many vertices are joined in pairs. Larger graphs shrink faster, in groups of four.
const MOST_PAIRED: u32 = 2000;
/// The most that a group weighs, in mean weights of a vertex.
const HEAVIEST: f64 = 6.0;

#[inline(always)]
fn scrambled(value: u32) -> u32 {
    let product = value.wrapping_mul(0x9e37_79b1);
    (product ^ (product >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// Joins each free vertex with the free neighbours that it is most strongly tied to, for their weight. Gives each
/// vertex the first of its group.
fn aggregates(graph: &Graph, strengths: &[u32], heaviest: u32) -> Vec<u32> {
    /// Vertices are visited out of order within runs of this length. In order, a grid would coarsen into a grid,
    /// whose best separators run askew.
    const RUN: u32 = 256;
    let size = graph.len() as u32;
    let mut firsts: Vec<u32> = memory::scratch(graph.len());
    // The reciprocal of each weight, and zero once the vertex is taken.
    let mut appeal: Vec<f32> = memory::scratch(graph.len());
    appeal.iter_mut().zip(&graph.vertices).for_each(|(appeal, vertex)| *appeal = (vertex.weight as f32).recip());
    let mut weights: Vec<u32> = memory::scratch(graph.len());
    let mut left_over = Vec::new();
    let most = if strengths.is_empty() || size > MOST_PAIRED { 3 } else { 1 };
    for turn in 0..size.next_multiple_of(RUN) {
        let offset = turn.wrapping_mul(scrambled(turn / RUN) | 1) % RUN;
        let vertex = (turn / RUN * RUN + (offset ^ (offset >> 4))) as usize;
        if appeal.get(vertex).is_none_or(|&appeal| appeal == 0.0) {
            continue;
        }
        let mut best = [0; 3];
        let salt = scrambled(turn);
        for edge in graph.span(vertex) {
            let other = graph.neighbours[edge];
            let rating = *strengths.get(edge).unwrap_or(&1) as f32 * appeal[other as usize];
            // Chance decides among equals.
            let key = (rating.to_bits() & !0xff) | (other ^ salt).wrapping_mul(0x9e37_79b1) >> 24;
            let mut key = u64::from(key) << 32 | u64::from(other);
            for best in &mut best {
                (*best, key) = (key.max(*best), key.min(*best));
            }
        }
        let mut members = [vertex; 4];
        let mut weight = graph.weight(vertex);
        for (member, key) in members[1..].iter_mut().zip(best).take(most) {
            let other = key as u32 as usize;
            if key >> 40 > 0 && weight + graph.weight(other) <= heaviest {
                weight += graph.weight(other);
                *member = other;
            }
        }
        let first = members.into_iter().fold(vertex, usize::min);
        for member in members {
            appeal[member] = 0.0;
            firsts[member] = first as u32;
        }
        weights[first] = weight;
        if members == [vertex; 4] {
            left_over.push(vertex);
        }
    }
    // One without a free neighbour joins the lightest group beside it. The leaves of a star, and lone vertices, join each other.
    let is_stalled = left_over.len() > graph.len() / 2;
    let mut waiting = vec![NONE; if is_stalled { graph.len() + 1 } else { 0 }];
    for vertex in left_over.into_iter().filter(|_| most > 1 || is_stalled) {
        let groups = graph.neighbours(vertex).iter().map(|&other| firsts[other as usize]);
        let lightest = groups.min_by_key(|&first| weights[first as usize]);
        let fits = |first: &u32| weights[*first as usize] + graph.weight(vertex) <= heaviest;
        let hub = lightest.map_or(graph.len(), |first| first as usize);
        let sibling = || waiting.get(hub).copied().filter(|&first| first != NONE).filter(fits);
        match lightest.filter(fits).or_else(sibling) {
            _ if weights[vertex] != graph.weight(vertex) => {}
            Some(first) => {
                weights[first as usize] += graph.weight(vertex);
                firsts[vertex] = first;
            }
            None => waiting.get_mut(hub).into_iter().for_each(|waiting| *waiting = vertex as u32),
        }
    }
    // A later group is named after the vertex that has joined it.
    let mut names = weights;
    names.fill(NONE);
    for (vertex, first) in (0..).zip(&mut firsts) {
        let name = &mut names[*first as usize];
        *name = vertex.min(*name);
        *first = *name;
    }
    firsts
}

/// The vertices of the next coarser copy of a graph whose weights have this `total`.
pub(super) fn coarse_groups(fine: &Graph, strengths: &[u32], total: u32) -> Groups {
    // Parts of the graph stop at finer levels, so the weights must be even on each.
    let heaviest = (HEAVIEST * f64::from(total) / fine.len() as f64) as u32;
    Groups::new(aggregates(fine, strengths, heaviest))
}

/// That copy, and the strengths of its edges.
pub(super) fn coarse_graph(team: &Team, fine: &Graph, strengths: &[u32], groups: &Groups) -> Result<(Graph, Vec<u32>)> {
    Graph::contracted::<true>(team, groups, |vertex| Adjacency {
        weight: fine.weight(vertex as usize),
        neighbours: fine.neighbours(vertex as usize),
        strengths: strengths.get(fine.span(vertex as usize)).unwrap_or(&[]),
    })
}

impl Hierarchy {
    pub fn new(team: &Team, graph: &Graph) -> Result<Self> {
        let total: u32 = graph.vertices.iter().map(|vertex| vertex.weight).sum();
        let mut hierarchy = Hierarchy::default();
        let mut strengths = Vec::new();
        loop {
            let fine = hierarchy.graphs.last().unwrap_or(graph);
            let groups = coarse_groups(fine, &strengths, total);
            if !hierarchy.graphs.is_empty() && (fine.len() <= COARSEST || groups.len() > fine.len() / 10 * 9) {
                break;
            }
            let (coarse, summed) = coarse_graph(team, fine, &strengths, &groups)?;
            strengths = summed;
            hierarchy.graphs.push(coarse);
            hierarchy.owners.push(groups.group_of);
        }
        Ok(hierarchy)
    }

    /// The same for fewer vertices, which have these owners and weights. A coarse vertex keeps all its edges while any
    /// part of it is left, so what separates a coarse graph still separates the finer ones.
    pub fn restricted(&self, mut owners: Vec<u32>, weights: impl Iterator<Item = u32>) -> Hierarchy {
        let mut part = Hierarchy::default();
        let mut sums = vec![0; self.graphs[0].len()];
        owners.iter().zip(weights).for_each(|(&owner, weight)| sums[owner as usize] += weight);
        let mut places = vec![NONE; sums.len()];
        let mut kept = vec![0; sums.len() + 1];
        for (level, graph) in self.graphs.iter().enumerate() {
            let mut count = 0;
            for (vertex, &sum) in sums.iter().enumerate() {
                kept[count] = vertex as u32;
                places[vertex] = if sum > 0 { count as u32 } else { NONE };
                count += usize::from(sum > 0);
            }
            owners.iter_mut().for_each(|owner| *owner = places[*owner as usize]);
            part.owners.push(owners);
            part.graphs.push(graph.restricted(&kept[..count], &places, |vertex| sums[vertex]));
            let Some(coarser) = self.owners.get(level + 1).filter(|_| count > COARSEST) else { break };
            owners = kept[..count].iter().map(|&vertex| coarser[vertex as usize]).collect();
            sums.truncate(self.graphs[level + 1].len());
            sums.fill(0);
            owners
                .iter()
                .zip(&part.graphs[level].vertices)
                .for_each(|(&owner, vertex)| sums[owner as usize] += vertex.weight);
        }
        part
    }
}
