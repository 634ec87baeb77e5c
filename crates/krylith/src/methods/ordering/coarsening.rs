//! Ever coarser copies of a graph. They are made once, and each part of a dissection takes its share of them.

use super::graph::{Adjacency, Graph, Groups};
use super::{NONE, lap, tune};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use std::borrow::Cow;

/// From the finest to the coarsest.
pub(super) struct Hierarchy<'a> {
    pub graphs: Vec<Cow<'a, Graph>>,
    /// For each graph but the last, the vertex of the next that each of its own belongs to.
    pub coarser: Vec<Vec<u32>>,
}

fn coarsest() -> usize {
    tune!("COARSEST", 100) as usize
}

#[inline(always)]
fn scrambled(value: u32) -> u32 {
    let product = value.wrapping_mul(0x9e37_79b1);
    (product ^ (product >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// Pairs vertices along their strongest edges, for their weight. Gives each the first of its pair.
fn matching(graph: &Graph, strengths: &[u32], heaviest: u32) -> Vec<u32> {
    /// Vertices are visited out of order within runs of this length. In order, a grid would coarsen into a grid,
    /// whose best separators run askew.
    const RUN: u32 = 256;
    let size = graph.len() as u32;
    let mut firsts: Vec<u32> = memory::scratch(graph.len());
    (0..).zip(&mut firsts).for_each(|(vertex, first)| *first = vertex);
    // Zero once a vertex is taken.
    let mut appeal: Vec<f32> = memory::scratch(graph.len());
    appeal.iter_mut().zip(&graph.vertices).for_each(|(appeal, vertex)| *appeal = (vertex.weight as f32).recip());
    let mut single = Vec::new();
    let shuffles = tune!("SHUFFLE", 1) > 0.0;
    for turn in 0..size.next_multiple_of(RUN) {
        let offset = turn.wrapping_mul(scrambled(turn / RUN) | 1) % RUN;
        let vertex = if shuffles { (turn / RUN * RUN + (offset ^ (offset >> 4))) as usize } else { turn as usize };
        if appeal.get(vertex).is_none_or(|&appeal| appeal == 0.0) {
            continue;
        }
        let mut best = 0;
        let salt = scrambled(turn);
        for edge in graph.span(vertex) {
            let other = graph.neighbours[edge];
            let rating = *strengths.get(edge).unwrap_or(&1) as f32 * appeal[other as usize];
            // Chance decides among equals.
            let key = (rating.to_bits() & !0xff) | (other ^ salt).wrapping_mul(0x9e37_79b1) >> 24;
            best = best.max(u64::from(key) << 32 | u64::from(other));
        }
        let other = best as u32 as usize;
        if best >> 40 == 0 || graph.weight(vertex) + graph.weight(other) > heaviest {
            single.push(vertex);
            continue;
        }
        appeal[vertex] = 0.0;
        appeal[other] = 0.0;
        firsts[vertex.max(other)] = vertex.min(other) as u32;
    }
    // The leaves of a star, and lone vertices, have no free neighbour. Two with the same one are paired instead.
    if single.len() > graph.len() / 3 {
        let mut waiting = vec![NONE; graph.len() + 1];
        for vertex in single.into_iter().filter(|&vertex| appeal[vertex] > 0.0 && 2 * graph.weight(vertex) <= heaviest) {
            let hub = graph.neighbours(vertex).first().map_or(graph.len(), |&hub| hub as usize);
            match std::mem::replace(&mut waiting[hub], NONE) {
                NONE => waiting[hub] = vertex as u32,
                other => firsts[vertex.max(other as usize)] = other.min(vertex as u32),
            }
        }
    }
    firsts
}

impl<'a> Hierarchy<'a> {
    pub fn new(team: &Team, graph: &'a Graph) -> Result<Self> {
        let total: u32 = graph.vertices.iter().map(|vertex| vertex.weight).sum();
        let mut hierarchy = Hierarchy { graphs: vec![Cow::Borrowed(graph)], coarser: Vec::new() };
        let mut strengths = Vec::new();
        while let Some(fine) = hierarchy.graphs.last().filter(|fine| fine.len() > coarsest()) {
            // Parts of the graph stop at finer levels, so the weights must be even on each.
            let heaviest = (tune!("HEAVY", 4) * f64::from(total) / fine.len() as f64) as u32;
            let groups = Groups::new(matching(fine, &strengths, heaviest));
            if groups.len() > fine.len() / 10 * 9 {
                break;
            }
            let (coarse, summed) = Graph::contracted::<true>(team, &groups, |vertex| Adjacency {
                weight: fine.weight(vertex as usize),
                neighbours: fine.neighbours(vertex as usize),
                strengths: strengths.get(fine.span(vertex as usize)).unwrap_or(&[]),
            })?;
            strengths = summed;
            hierarchy.graphs.push(Cow::Owned(coarse));
            hierarchy.coarser.push(groups.group_of);
        }
        lap("coarsen");
        Ok(hierarchy)
    }

    /// The same for some of the finest vertices. A coarse vertex keeps all its edges while any part of it is left, so
    /// what separates a coarse graph still separates the finer ones.
    pub fn restricted(&self, mut kept: Vec<u32>) -> Hierarchy<'static> {
        let mut part = Hierarchy { graphs: Vec::new(), coarser: Vec::new() };
        let mut places = vec![NONE; self.graphs[0].len()];
        (0..).zip(&kept).for_each(|(place, &vertex)| places[vertex as usize] = place);
        let mut graph = self.graphs[0].restricted(&kept, &places, |vertex| self.graphs[0].weight(vertex));
        for (coarser, coarse) in self.coarser.iter().zip(&self.graphs[1..]) {
            if graph.len() <= coarsest() {
                break;
            }
            let mut weights = vec![0; coarse.len()];
            let mut owners: Vec<u32> = kept.iter().map(|&vertex| coarser[vertex as usize]).collect();
            owners.iter().zip(&graph.vertices).for_each(|(&owner, vertex)| weights[owner as usize] += vertex.weight);
            kept.push(0);
            let mut count = 0;
            for (vertex, &weight) in weights.iter().enumerate() {
                kept[count] = vertex as u32;
                places[vertex] = if weight > 0 { count as u32 } else { NONE };
                count += usize::from(weight > 0);
            }
            kept.truncate(count);
            owners.iter_mut().for_each(|owner| *owner = places[*owner as usize]);
            part.coarser.push(owners);
            let next = coarse.restricted(&kept, &places, |vertex| weights[vertex]);
            part.graphs.push(Cow::Owned(std::mem::replace(&mut graph, next)));
        }
        part.graphs.push(Cow::Owned(graph));
        part
    }
}
