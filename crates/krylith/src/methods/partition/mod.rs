//! Moves the rows of a badly ordered matrix to the ranks where their neighbours are.
//!
//! It is a multilevel partitioner. The distributed `graph` of the nodes is coarsened by `clustering`, until it is so
//! small that the ranks can cut a copy by recursive bisection. `refinement` improves the parts on each finer level, and
//! a `migration` then carries rows and vectors to their ranks.

mod clustering;
mod graph;
mod halos;
mod migration;
mod naming;
mod nodes;
mod refinement;

#[cfg(test)]
mod tests;

pub(crate) use halos::has_large_halos;
pub(crate) use migration::{MatrixMigration, Migration};
pub(crate) use nodes::node_groups;

use super::ordering::bisection::vertices_of_part;
use super::ordering::breadth_first::breadth_first;
use super::ordering::graph::Groups;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::data::matrix::Matrix;
use bytemuck::Pod;
use clustering::Clusters;
use graph::Graph;

/// The graph that is copied has at most so many vertices for each rank, which lets the parts be balanced, or so many
/// in all.
const COARSEST_PER_RANK: usize = 48;
const COARSEST: usize = 4096;
/// The most vertices of a cluster, on average. Larger ones have borders too rough for refinement to mend.
const CLUSTER: usize = 32;
/// The clusters of a mesh have a few dozen neighbours, on any level. Those of a graph without a good cut have ever
/// more.
const MOST_MEAN_DEGREE: f64 = 128.0;
/// A partition is used if it shrinks the halos so many times, and no rank gets more than so many times its share.
const LEAST_GAIN: usize = 2;
const MOST_IMBALANCE: f64 = 1.25;

/// Another partition of a matrix's rows.
pub(crate) struct Repartition {
    pub migration: Migration,
    /// The ghosts of all ranks, before and after.
    ghosts: [usize; 2],
}

/// Sends each item to its rank, and gives those that came, by rising sender. Collective.
fn deliver<I: Pod + Send>(ranks: &Communicator, items: impl IntoIterator<Item = (usize, I)>) -> Result<Vec<I>> {
    let mut parcels = vec![Vec::new(); ranks.size()];
    items.into_iter().for_each(|(rank, item)| parcels[rank].push(item));
    Ok(ranks.exchange(parcels.into_iter().enumerate())?.into_iter().flat_map(|(_, parcel)| parcel).collect())
}

/// The part of each vertex that this rank owns. Each rank finds its own part in a copy of the graph. Collective.
fn cut_coarsest(graph: &Graph) -> Result<Vec<u32>> {
    let ranks = graph.ranks();
    let whole = graph.replicated()?;
    let own = ranks.agree(vertices_of_part(graph.team(), whole, ranks.rank(), ranks.size()))?;
    let claims = own.into_iter().map(|vertex| (graph.owner(vertex as usize), [vertex, ranks.rank() as u32]));
    let mut parts = vec![0; graph.len()];
    for [vertex, part] in deliver(ranks, claims)? {
        parts[vertex as usize - graph.vertices.first] = part;
    }
    Ok(parts)
}

/// The part of each owned vertex, or `None` if the graph shows no good cut. Collective.
fn multilevel(graph: &Graph, level: u64) -> Result<Option<Vec<u32>>> {
    let coarsest = COARSEST.max(COARSEST_PER_RANK * graph.ranks().size());
    // The count of clusters is left to chance, so it aims a little lower.
    let size = (graph.global_len() * 5 / 4).div_ceil(coarsest).clamp(2, CLUSTER);
    let clusters = Clusters::new(graph, size, level)?;
    let coarse = clusters.contracted(graph)?;
    let has_shrunk = coarse.global_len() < graph.global_len() / 10 * 9;
    if !has_shrunk || coarse.mean_degree() > MOST_MEAN_DEGREE.max(graph.mean_degree()) {
        return Ok(None);
    }
    let coarse_parts = match coarse.global_len() <= coarsest {
        true => Some(cut_coarsest(&coarse)?),
        false => multilevel(&coarse, level + 1)?,
    };
    let Some(coarse_parts) = coarse_parts else { return Ok(None) };
    let (parts, band) = clusters.project(graph.len(), &coarse, coarse_parts)?;
    refinement::refine(graph, parts, &band, level).map(Some)
}

/// The given rows that this rank gets: those of its part's nodes, breadth first. Collective.
fn rows_of_part(graph: &Graph, parts: &[u32], nodes: &Groups, first_row: usize) -> Result<Vec<usize>> {
    let ranks = graph.ranks();
    let leaving = (0..graph.len()).map(|node| (parts[node] as usize, graph.vertices.first + node));
    let arrived = deliver(ranks, leaving)?;
    let count = arrived.len();
    let migration = Migration::new(ranks, &graph.vertices.layout, arrived)?;
    let places = graph.with_ghosts(migration.back(|place| place as u32)?)?;
    let (starts, neighbours) = migration.lists_by_source(|node, out| {
        let inside = graph.neighbours(node).iter().filter(|&&other| parts[other as usize] == parts[node]);
        out.extend(inside.map(|&other| places[other as usize]));
    })?;
    let order = ranks.agree(breadth_first(&Pattern::new(count, starts, neighbours), 1))?;
    let (starts, rows) = migration
        .lists_by_source(|node, out| out.extend(nodes.members(node).iter().map(|&row| first_row + row as usize)))?;
    Ok(order.iter().flat_map(|&node| &rows[starts[node as usize]..starts[node as usize + 1]]).copied().collect())
}

impl Repartition {
    /// One that keeps these groups of local rows whole, or `None` if no much better one is found. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, nodes: &Groups) -> Result<Option<Self>> {
        let ranks = a.context().communicator();
        let graph = Graph::of_nodes(a, nodes)?;
        let Some(parts) = multilevel(&graph, 0)? else { return Ok(None) };
        let parts = graph.with_ghosts(parts)?;
        let given = graph.with_ghosts(vec![ranks.rank() as u32; graph.len()])?;
        let ghosts = [graph.communication_volume(&given)?, graph.communication_volume(&parts)?];
        let heaviest = graph.part_weights(&parts)?.into_iter().fold(0, usize::max);
        let share = a.shape().0 as f64 / ranks.size() as f64;
        if LEAST_GAIN * ghosts[1] >= ghosts[0] || heaviest as f64 > MOST_IMBALANCE * share {
            return Ok(None);
        }
        let sources = rows_of_part(&graph, &parts, nodes, a.layout().owned().start)?;
        Ok(Some(Repartition { migration: Migration::new(ranks, a.layout(), sources)?, ghosts }))
    }

    pub fn note(&self) -> String {
        let [before, after] = self.ghosts;
        format!(
            "repartitioned the rows inside the solver, which shrinks the halos from about {before} entries to {after}"
        )
    }
}
