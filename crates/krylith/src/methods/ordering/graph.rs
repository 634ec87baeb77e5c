//! Undirected graphs with weighted vertices.

use super::{NONE, PIECE};
use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Pattern;
use crate::base::error::{Error, ErrorKind, Result};
use std::ops::Range;

/// Positions in lists of neighbours have 32 bits, and minimum degree needs room beside them.
const MOST_ENTRIES: usize = 1 << 31;

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Vertex {
    pub start: u32,
    pub len: u32,
    pub weight: u32,
}

/// No vertex is its own neighbour. There may be gaps between the lists.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(super) vertices: Vec<Vertex>,
    pub(super) neighbours: Vec<u32>,
}

/// Vertices in groups, which are numbered by their first members.
pub(crate) struct Groups {
    pub group_of: Vec<u32>,
    starts: Vec<u32>,
    members: Vec<u32>,
}

impl Groups {
    /// From an earlier member of its group for each vertex, or itself if it is the first.
    pub fn new(mut group_of: Vec<u32>) -> Self {
        let mut starts = memory::scratch::<u32>(group_of.len() + 2);
        let mut count = 0;
        for vertex in 0..group_of.len() {
            let earlier = group_of[vertex] as usize;
            group_of[vertex] = count;
            group_of[vertex] = group_of[earlier];
            count += u32::from(earlier == vertex);
            starts[group_of[vertex] as usize + 2] += 1;
        }
        starts.truncate(count as usize + 2);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut members = memory::scratch(group_of.len());
        for (vertex, &group) in (0..).zip(&group_of) {
            let at = &mut starts[group as usize + 1];
            members[*at as usize] = vertex;
            *at += 1;
        }
        starts.pop();
        Groups { group_of, starts, members }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn members(&self, group: usize) -> &[u32] {
        self.members_of(group..group + 1)
    }

    #[inline(always)]
    fn members_of(&self, groups: Range<usize>) -> &[u32] {
        &self.members[self.starts[groups.start] as usize..self.starts[groups.end] as usize]
    }
}

/// A vertex as [`Graph::contracted`] reads it.
pub(super) struct Adjacency<'a> {
    pub weight: u32,
    pub neighbours: &'a [u32],
    /// Of the edges. If there are none, each counts 1.
    pub strengths: &'a [u32],
}

pub(super) fn check_size(pattern: &Pattern) -> Result<()> {
    if pattern.entries() + pattern.rows() > MOST_ENTRIES {
        let size = format!("{} rows with {} entries", pattern.rows(), pattern.entries());
        let message = format!("cannot order {size}: the limit is {MOST_ENTRIES} of both together");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(())
}

impl Graph {
    /// Of a symmetric pattern.
    pub fn new(team: &Team, pattern: &Pattern) -> Result<Self> {
        check_size(pattern)?;
        let size = pattern.rows();
        let mut graph = Graph { vertices: memory::zeroed(size)?, neighbours: memory::zeroed(pattern.entries())? };
        let lists =
            split_by_lengths(&mut graph.neighbours, pieces(size, PIECE).map(|rows| pattern.span_of(&rows).len()));
        let parts = pieces(size, PIECE).zip(graph.vertices.chunks_mut(PIECE)).zip(lists);
        team.map(parts, |((rows, vertices), out)| {
            let first = pattern.starts()[rows.start];
            let mut end = 0;
            for (row, vertex) in rows.zip(vertices) {
                let start = end;
                for &other in pattern.columns_of(row) {
                    out[end] = other;
                    end += usize::from(other as usize != row);
                }
                *vertex = Vertex { start: (first + start) as u32, len: (end - start) as u32, weight: 1 };
            }
        });
        Ok(graph)
    }

    /// The graph of the groups, and if `WEIGHS_EDGES` the summed strengths of its edges.
    pub(super) fn contracted<'a, const WEIGHS_EDGES: bool>(
        team: &Team,
        groups: &Groups,
        adjacency: impl Fn(u32) -> Adjacency<'a> + Sync,
    ) -> Result<(Self, Vec<u32>)> {
        let size = groups.len();
        let bound =
            |part| groups.members_of(part).iter().map(|&member| adjacency(member).neighbours.len()).sum::<usize>() + 1;
        let bounds = team.map(pieces(size, PIECE), bound);
        let total = bounds.iter().sum();
        let mut graph = Graph { vertices: memory::zeroed(size)?, neighbours: memory::zeroed(total)? };
        let mut strengths = memory::zeroed(if WEIGHS_EDGES { total } else { 0 })?;
        let firsts = bounds.iter().scan(0, |end, &len| Some(std::mem::replace(end, *end + len)));
        let lists = split_by_lengths(&mut graph.neighbours, bounds.iter().copied());
        let sums = split_by_lengths(&mut strengths, bounds.iter().map(|&len| if WEIGHS_EDGES { len } else { 0 }));
        let parts = pieces(size, PIECE).zip(graph.vertices.chunks_mut(PIECE)).zip(firsts).zip(lists.zip(sums));
        // Where each group was last put, counted from 1 over all lists. Nothing needs clearing, since they do not overlap.
        let scratch = || memory::scratch::<u32>(size);
        team.map_with(parts, scratch, |seen_at, (((part, vertices), first), (out, sums))| {
            let mut end = 0;
            for (group, vertex) in part.zip(vertices) {
                let start = end;
                let before = (first + start + 1) as u32;
                let mut weight = 0;
                for &member in groups.members(group) {
                    let adjacency = adjacency(member);
                    weight += adjacency.weight;
                    for (edge, &other) in adjacency.neighbours.iter().enumerate() {
                        let other = groups.group_of[other as usize];
                        let len = end - start;
                        let offset = (seen_at[other as usize].wrapping_sub(before) as usize).min(len);
                        let is_edge = other as usize != group;
                        out[start + offset] = other;
                        seen_at[other as usize] = if is_edge { before + offset as u32 } else { 0 };
                        if WEIGHS_EDGES {
                            sums[start + offset] += u32::from(is_edge) * adjacency.strengths.get(edge).unwrap_or(&1);
                        }
                        end += usize::from(is_edge & (offset == len));
                    }
                }
                *vertex = Vertex { start: (first + start) as u32, len: (end - start) as u32, weight };
            }
        });
        Ok((graph, strengths))
    }

    /// The graph among some vertices, which `places` numbers, with other weights.
    pub(super) fn restricted(&self, kept: &[u32], places: &[u32], weight: impl Fn(usize) -> u32) -> Self {
        let bound = kept.iter().map(|&vertex| self.vertices[vertex as usize].len as usize).sum();
        let mut neighbours = memory::scratch(bound);
        let mut vertices = memory::scratch(kept.len());
        let mut end = 0;
        for (&old, vertex) in kept.iter().zip(&mut vertices) {
            let start = end;
            for &other in self.neighbours(old as usize) {
                let place = places[other as usize];
                neighbours[end] = place;
                end += usize::from(place != NONE);
            }
            *vertex = Vertex { start: start as u32, len: (end - start) as u32, weight: weight(old as usize) };
        }
        Graph { vertices, neighbours }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.vertices.len()
    }

    /// Counted from both ends.
    pub fn edges(&self) -> usize {
        self.vertices.iter().map(|vertex| vertex.len as usize).sum()
    }

    #[inline(always)]
    pub(super) fn span(&self, vertex: usize) -> Range<usize> {
        let Vertex { start, len, .. } = self.vertices[vertex];
        start as usize..start as usize + len as usize
    }

    #[inline(always)]
    pub fn neighbours(&self, vertex: usize) -> &[u32] {
        &self.neighbours[self.span(vertex)]
    }

    /// The neighbours of the first of some vertices, which are visited in turn but lie all over the graph.
    #[inline(always)]
    pub fn neighbours_in_turn(&self, vertices: &[u32]) -> &[u32] {
        const AHEAD: usize = 6;
        if let Some(&[near, .., far]) = vertices.get(AHEAD..2 * AHEAD) {
            prefetch(&self.vertices[far as usize]);
            let neighbours = self.neighbours(near as usize).as_ptr_range();
            prefetch(neighbours.start);
            prefetch(neighbours.end);
        }
        self.neighbours(vertices[0] as usize)
    }

    #[inline(always)]
    pub fn weight(&self, vertex: usize) -> u32 {
        self.vertices[vertex].weight
    }
}
