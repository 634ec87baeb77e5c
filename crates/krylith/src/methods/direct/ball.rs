//! The nodes nearest to one, found breadth first, as a sample of a matrix's fill.

use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::methods::ordering::dissection::minimum_degree;
use crate::methods::ordering::elimination::Elimination;
use crate::methods::ordering::graph::Graph;
use crate::methods::ordering::pattern::{from_rows, symmetrised};

/// A dense row would fill the ball with nodes that have nothing else in common.
pub(super) const LARGEST_NEIGHBOURHOOD: usize = 1000;

/// What a ball grows in.
pub(super) trait Adjacency: Sync {
    fn nodes(&self) -> usize;

    /// Readies nodes that the ball is about to go beyond.
    fn prepare(&mut self, _nodes: &[u32]) -> Result<()> {
        Ok(())
    }

    fn is_dense(&self, node: usize) -> bool;

    /// They may repeat, and may be ghosts.
    fn neighbours(&self, node: usize) -> impl Iterator<Item = u32>;
}

impl Adjacency for &Pattern {
    fn nodes(&self) -> usize {
        self.rows()
    }

    fn is_dense(&self, node: usize) -> bool {
        self.span(node).len() > LARGEST_NEIGHBOURHOOD
    }

    fn neighbours(&self, node: usize) -> impl Iterator<Item = u32> {
        self.columns_of(node).iter().copied()
    }
}

pub(super) struct Ball<A> {
    graph: A,
    nodes: Vec<u32>,
    /// Counted from 1, so that untouched pages of zeros stand for the nodes outside.
    places: Vec<u32>,
    expanded: usize,
    prepared: usize,
    /// Where to go on when a connected piece is used up.
    origin: usize,
}

impl<A: Adjacency> Ball<A> {
    pub fn new(graph: A, origin: usize) -> Self {
        Ball { nodes: Vec::new(), places: vec![0; graph.nodes()], expanded: 0, prepared: 0, origin, graph }
    }

    /// Makes sure that its first `count` nodes are ready, and takes the rest of their layer along.
    fn prepare(&mut self, count: usize) -> Result<()> {
        if self.prepared < count {
            self.graph.prepare(&self.nodes[self.prepared..])?;
            self.prepared = self.nodes.len();
        }
        Ok(())
    }

    /// To at least so many nodes, which must not be more than there are. Gives its surface: the nodes that it has, but
    /// has not yet gone beyond.
    pub fn grow_to(&mut self, volume: usize) -> Result<usize> {
        while self.nodes.len() < volume {
            let next = self.nodes.get(self.expanded).map(|&node| node as usize);
            self.expanded += usize::from(next.is_some());
            self.prepare(self.expanded)?;
            let Ball { graph, nodes, places, origin, .. } = self;
            let mut add = |node: u32| {
                if places.get(node as usize) == Some(&0) {
                    nodes.push(node);
                    places[node as usize] = nodes.len() as u32;
                }
            };
            match next {
                Some(node) if graph.is_dense(node) => (),
                Some(node) => graph.neighbours(node).for_each(add),
                None => add(std::mem::replace(origin, (*origin + 1) % graph.nodes()) as u32),
            }
        }
        Ok(self.nodes.len() - self.expanded)
    }

    /// Grows to `size` nodes, and orders those.
    pub fn elimination(&mut self, team: &Team, size: usize) -> Result<Elimination> {
        self.grow_to(size)?;
        self.prepare(size)?;
        let place = |node: u32| self.places.get(node as usize)?.checked_sub(1).filter(|&place| (place as usize) < size);
        let pattern = from_rows(team, size, |at, out| {
            let mut places: Vec<u32> = self.graph.neighbours(self.nodes[at] as usize).filter_map(place).collect();
            places.sort_unstable();
            places.dedup();
            out.extend(places);
        })?;
        let graph = Graph::new(team, &*symmetrised(team, &pattern)?)?;
        Ok(Elimination::new(team, &graph, &minimum_degree(team, &graph, &|| Ok(()))?.order, &[]))
    }
}
