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

    fn is_dense(&self, node: usize) -> bool;

    /// They may repeat, and may be ghosts.
    fn neighbours(&self, node: usize) -> impl Iterator<Item = u32>;
}

impl Adjacency for Pattern {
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

pub(super) struct Ball<'a, A> {
    graph: &'a A,
    nodes: Vec<u32>,
    /// Counted from 1, so that untouched pages of zeros stand for the nodes outside.
    places: Vec<u32>,
    expanded: usize,
    /// Where to go on when a connected piece is used up.
    origin: usize,
}

impl<'a, A: Adjacency> Ball<'a, A> {
    pub fn new(graph: &'a A, origin: usize) -> Self {
        Ball { graph, nodes: Vec::new(), places: vec![0; graph.nodes()], expanded: 0, origin }
    }

    fn add(&mut self, node: u32) {
        if self.places.get(node as usize) == Some(&0) {
            self.nodes.push(node);
            self.places[node as usize] = self.nodes.len() as u32;
        }
    }

    /// To at least so many nodes, which must not be more than there are. Gives its surface: the nodes that it has, but
    /// has not yet gone beyond.
    pub fn grow_to(&mut self, volume: usize) -> usize {
        let graph = self.graph;
        while self.nodes.len() < volume {
            if let Some(&node) = self.nodes.get(self.expanded) {
                self.expanded += 1;
                if !graph.is_dense(node as usize) {
                    graph.neighbours(node as usize).for_each(|other| self.add(other));
                }
            } else {
                self.add(self.origin as u32);
                self.origin = (self.origin + 1) % graph.nodes();
            }
        }
        self.nodes.len() - self.expanded
    }

    /// Grows to `size` nodes, and orders those.
    pub fn elimination(&mut self, team: &Team, size: usize) -> Result<Elimination> {
        self.grow_to(size);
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
