//! Coarsens a distributed graph by growing clusters from random seeds, across the ranks.
//!
//! A rank of a badly ordered matrix has few edges of its own, so matching within ranks would find nothing. Clusters of
//! dozens of vertices leave one level that is costly, where pairs would leave many.

use super::graph::{Edge, Graph, Ties};
use crate::backend::cpu::team::pieces;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::methods::ordering::PIECE;

/// After so many rounds of growth, new clusters start wherever none has reached.
const ROUNDS: usize = 5;

/// A cluster is known by its seed's rank and its number there.
type Label = [u32; 2];
const OPEN: Label = [u32::MAX; 2];

pub(super) struct Clusters {
    /// Each belongs to the rank of its seed.
    layout: Layout,
    /// The global cluster of each vertex, the ghosts included.
    of_vertex: Vec<usize>,
}

enum Step {
    Join(Label),
    Seed,
    Wait,
}

impl Clusters {
    /// With about `size` vertices each. Collective.
    pub fn new(graph: &Graph, size: usize, level: u64) -> Result<Self> {
        let ranks = graph.ranks();
        let key = |vertex: u32| hash(level, graph.vertices.global(vertex) as u64);
        let mut count = 0;
        let mut new_label = || {
            count += 1;
            [ranks.rank() as u32, count - 1]
        };
        let mut labels = vec![OPEN; graph.len()];
        let (lone, mut open): (Vec<u32>, Vec<u32>) =
            (0..graph.len() as u32).partition(|&vertex| graph.neighbours(vertex as usize).is_empty());
        for group in lone.chunks(size) {
            let label = new_label();
            group.iter().for_each(|&vertex| labels[vertex as usize] = label);
        }
        for seed in open.extract_if(.., |vertex| key(*vertex).is_multiple_of(size as u64)) {
            labels[seed as usize] = new_label();
        }
        for round in 0.. {
            labels = graph.with_ghosts(labels)?;
            if !ranks.any(!open.is_empty())? {
                break;
            }
            let step = |vertex: u32, ties: &mut Ties<Label>| {
                graph.find_ties(vertex as usize, &labels, Some(OPEN), ties);
                let is_least = || graph.neighbours(vertex as usize).iter().all(|&other| key(vertex) < key(other));
                match ties.iter().max_by(|one, other| one.1.total_cmp(&other.1)) {
                    Some(&(label, _)) => Step::Join(label),
                    None if round >= ROUNDS && is_least() => Step::Seed,
                    None => Step::Wait,
                }
            };
            let steps = graph.team().map_with(open.chunks(PIECE), Ties::new, |ties, vertices| {
                vertices.iter().map(|&vertex| step(vertex, ties)).collect::<Vec<_>>()
            });
            for (&vertex, step) in open.iter().zip(steps.into_iter().flatten()) {
                labels[vertex as usize] = match step {
                    Step::Join(label) => label,
                    Step::Seed => new_label(),
                    Step::Wait => OPEN,
                };
            }
            open.retain(|&vertex| labels[vertex as usize] == OPEN);
        }
        let layout = Layout::from_local_len(ranks, count as usize)?;
        let global = |[rank, number]: Label| layout.owned_by(rank as usize).start + number as usize;
        Ok(Clusters { of_vertex: labels.into_iter().map(global).collect(), layout })
    }

    /// The graph of the clusters. Collective.
    pub fn contracted(&self, graph: &Graph) -> Result<Graph> {
        let edges = graph.team().map_with(pieces(graph.len(), PIECE), Ties::new, |ties, piece| {
            let mut edges = Vec::new();
            for vertex in piece {
                let from = self.of_vertex[vertex];
                graph.find_ties(vertex, &self.of_vertex, Some(from), ties);
                edges.push(Edge { from, to: from, strength: graph.weights[vertex] });
                edges.extend(ties.iter().map(|&(to, strength)| Edge { from, to, strength: strength as usize }));
            }
            edges
        });
        Graph::from_edges(&graph.context, &self.layout, edges.into_iter().flatten())
    }

    /// Gives each of `owned` vertices its cluster's part, and lists those whose clusters border on another part.
    /// Collective.
    pub fn project(&self, owned: usize, coarse: &Graph, coarse_parts: Vec<u32>) -> Result<(Vec<u32>, Vec<u32>)> {
        let coarse_parts = coarse.with_ghosts(coarse_parts)?;
        let is_border = |cluster: usize| {
            coarse.neighbours(cluster).iter().any(|&other| coarse_parts[other as usize] != coarse_parts[cluster])
        };
        let mut states: Vec<[u32; 2]> =
            (0..coarse.len()).map(|cluster| [coarse_parts[cluster], is_border(cluster).into()]).collect();
        let own = &self.of_vertex[..owned];
        let clusters = Numbering::new(&self.layout, own.iter().copied());
        states.extend(clusters.halo(coarse.ranks())?.fetch(&states)?);
        let mut parts = Vec::with_capacity(owned);
        let mut band = Vec::new();
        for (vertex, &cluster) in (0..).zip(own) {
            let [part, is_border] = states[clusters.local(cluster) as usize];
            parts.push(part);
            band.extend((is_border == 1).then_some(vertex));
        }
        Ok((parts, band))
    }
}
