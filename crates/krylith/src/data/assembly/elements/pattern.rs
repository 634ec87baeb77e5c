//! The pattern of a mesh's matrix.

use super::connectivity::Mesh;
use crate::backend::cpu::cuts::take_front;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::sparse::accumulator::rising;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Pattern;
use crate::base::error::{Result, ensure, invalid};
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::assembly::known::LocalPattern;
use std::ops::Range;
use std::sync::Arc;

const NODES_PER_TASK: usize = 1024;

/// The elements around each owned node.
struct Stars {
    starts: Vec<usize>,
    elements: Vec<u32>,
}

impl Stars {
    fn new(mesh: &Mesh) -> Result<Self> {
        let mut starts: Vec<usize> = memory::zeroed(mesh.nodes.owned + 1)?;
        for &node in mesh.elements.of_all(0..mesh.elements.len()).iter().filter(|&&node| mesh.owns(node)) {
            starts[node as usize + 1] += 1;
        }
        // Each node's start is kept one place later, where filling its list turns it into its end.
        let mut total = 0;
        for start in &mut starts[1..] {
            total += std::mem::replace(start, total);
        }
        let mut elements = memory::zeroed(total)?;
        for element in 0..mesh.elements.len() {
            for &node in mesh.elements.of(element).iter().filter(|&&node| mesh.owns(node)) {
                let next = &mut starts[node as usize + 1];
                elements[*next] = element as u32;
                *next += 1;
            }
        }
        Ok(Stars { starts, elements })
    }

    /// Asks for the elements around the next node, which in a badly ordered mesh are anywhere.
    #[inline(always)]
    fn prefetch_ahead_of(&self, node: usize, mesh: &Mesh) {
        if node + 1 < mesh.nodes.owned {
            self.of(node + 1).iter().for_each(|&element| prefetch(mesh.elements.of(element as usize).as_ptr()));
        }
    }

    #[inline(always)]
    fn of(&self, node: usize) -> &[u32] {
        &self.elements[self.starts[node]..self.starts[node + 1]]
    }
}

/// For some nodes, those that share an element with each, by rising global index.
struct Neighbours {
    counts: Vec<usize>,
    nodes: Vec<u32>,
}

#[derive(Default)]
struct Scratch {
    /// For each node, one more than the last whose neighbour it was. The extra one is for marked nodes.
    seen: Vec<u32>,
    candidates: Vec<u32>,
    order: Vec<u32>,
}

impl Neighbours {
    fn new(mesh: &Mesh, stars: &Stars, owned: Range<usize>, scratch: &mut Scratch) -> Result<Self> {
        let Scratch { seen, candidates, order } = scratch;
        let marked = mesh.nodes.len();
        if seen.is_empty() {
            *seen = memory::zeroed(marked + 1)?;
        }
        let global = mesh.nodes.order();
        let mut found = Neighbours { counts: Vec::with_capacity(owned.len()), nodes: Vec::new() };
        for node in owned {
            stars.prefetch_ahead_of(node, mesh);
            let stamp = node as u32 + 1;
            seen[marked] = stamp;
            let mut count = 0;
            for &element in stars.of(node) {
                let nodes = mesh.elements.of(element as usize);
                if candidates.len() < count + nodes.len() {
                    candidates.resize(count + nodes.len(), 0);
                }
                // Each is written, and kept if it is new: a branch would be mispredicted.
                for &candidate in nodes {
                    candidates[count] = candidate;
                    count += usize::from(std::mem::replace(&mut seen[marked.min(candidate as usize)], stamp) != stamp);
                }
            }
            let keys = &mut candidates[..count];
            keys.iter_mut().for_each(|key| *key = global.position(*key));
            rising(keys, order);
            memory::reserve(&mut found.nodes, count)?;
            found.nodes.extend(order.iter().map(|&at| global.local(keys[at as usize])));
            found.counts.push(count);
        }
        Ok(found)
    }

    /// Writes the columns of the nodes' rows.
    fn expand(&self, size: usize, mut columns: &mut [u32]) {
        if size == 1 {
            return columns.copy_from_slice(&self.nodes);
        }
        let mut nodes = self.nodes.iter();
        for &count in &self.counts {
            let first_row = take_front(&mut columns, count * size);
            for (unknowns, &node) in first_row.chunks_exact_mut(size).zip(&mut nodes) {
                unknowns.iter_mut().zip(node * size as u32..).for_each(|(slot, column)| *slot = column);
            }
            for _ in 1..size {
                take_front(&mut columns, count * size).copy_from_slice(first_row);
            }
        }
    }
}

/// Couples all unknowns of the nodes that share an element. `layout` is that of the unknowns.
pub(super) fn of_mesh(team: &Team, mesh: &Mesh, layout: &Layout, size: usize) -> Result<LocalPattern> {
    let ghosts = mesh.nodes.ghosts.iter().flat_map(|node| node * size..(node + 1) * size);
    let numbering = Numbering::new(layout, ghosts);
    numbering.check_len()?;
    let stars = Stars::new(mesh)?;
    let parts = team.map_with(pieces(mesh.nodes.owned, NODES_PER_TASK), Scratch::default, |scratch, owned| {
        Neighbours::new(mesh, &stars, owned, scratch)
    });
    drop(stars);
    let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;

    let mut starts = memory::with_capacity(layout.local_len() + 1)?;
    let mut total = 0;
    starts.push(0);
    for count in parts.iter().flat_map(|part| &part.counts) {
        for _ in 0..size {
            total += count * size;
            starts.push(total);
        }
    }
    let mut columns = memory::zeroed(total)?;
    let mut rest = &mut columns[..];
    let tasks = parts.into_iter().map(|part| (take_front(&mut rest, part.nodes.len() * size * size), part));
    team.map(tasks, |(columns, part)| part.expand(size, columns));
    Ok(LocalPattern { pattern: Arc::new(Pattern::new(numbering.len(), starts, columns)), numbering })
}

/// The nodes of a given pattern, which must consist of dense blocks. `layout` is that of the nodes.
pub(super) fn nodes_of(team: &Team, given: &LocalPattern, layout: &Layout, size: usize) -> Result<Numbering> {
    let LocalPattern { pattern, numbering } = given;
    let is_node = |columns: &[u32]| {
        let first = numbering.global(columns[0]);
        first.is_multiple_of(size) && columns.len() == size && numbering.global(columns[size - 1]) == first + size - 1
    };
    let is_dense = |node: usize| {
        let columns = pattern.columns_of(node * size);
        columns.chunks(size).all(is_node) && (1..size).all(|k| pattern.columns_of(node * size + k) == columns)
    };
    let checked = if size == 1 { 0 } else { layout.local_len() };
    let faults = team.map(pieces(checked, NODES_PER_TASK), |mut nodes| nodes.find(|&node| !is_dense(node)));
    if let Some(node) = faults.into_iter().flatten().next() {
        let row = numbering.first + node * size;
        let message = format!("the pattern of rows {} to {} does not consist of dense blocks", row + 1, row + size);
        return Err(invalid!("{message}; give the elements by unknowns, with a block size of 1").at_row(row));
    }
    let nodes = Numbering::new(layout, numbering.ghosts.iter().map(|ghost| ghost / size));
    ensure!(nodes.len() * size == numbering.len(), "the pattern's columns on other ranks are not whole nodes");
    Ok(nodes)
}
