//! The pattern of supernodal factors, and the tasks into which their tree is cut. It follows from the matrix alone.

use super::panel::Shape;
use super::{Symmetry, assembly};
use crate::backend::cpu::memory;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use std::ops::Range;

/// The parent of a root.
pub(crate) const ROOT: u32 = u32::MAX;

/// The tree is cut into about so many subtrees, but none with fewer entries than this.
const SUBTREES: usize = 200;
const LEAST_TASK_ENTRIES: usize = 30_000;

/// The lines `from..to` of a descendant's border are a supernode's own.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Update {
    pub source: u32,
    pub from: u32,
    pub to: u32,
}

/// Consecutive supernodes, of which those whose parents lie outside are siblings.
pub(crate) struct Task {
    pub supernodes: Range<usize>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

/// Supernodes in postorder, each a run of the lines. A line is a row and the column of the same number.
pub(crate) struct Tree {
    /// Of each supernode, and the end.
    pub firsts: Vec<u32>,
    pub parents: Vec<u32>,
    /// How many later lines each is tied to.
    pub border_lens: Vec<u32>,
}

impl Tree {
    #[inline(always)]
    pub fn lines(&self, supernode: usize) -> Range<usize> {
        self.firsts[supernode] as usize..self.firsts[supernode + 1] as usize
    }

    /// Without delayed pivots.
    pub(super) fn shape(&self, supernode: usize, symmetry: Symmetry) -> Shape {
        let width = self.lines(supernode).len();
        Shape::new(width, width + self.border_lens[supernode] as usize, symmetry)
    }

    /// The stored entries of the factors, if no pivot is delayed.
    pub fn entries(&self, symmetry: Symmetry) -> usize {
        (0..self.parents.len()).map(|supernode| self.shape(supernode, symmetry).len()).sum()
    }

    /// The multiply-adds that make them.
    pub fn work(&self, symmetry: Symmetry) -> f64 {
        (0..self.parents.len()).map(|supernode| self.shape(supernode, symmetry).work()).sum()
    }

    /// All memory but that of the entries: the structure, its wirings, and one thread's scratch space.
    pub fn other_bytes(&self, symmetry: Symmetry, entry_bytes: usize) -> usize {
        const PER_SUPERNODE: usize = 256;
        let borders: usize = self.border_lens.iter().map(|&len| len as usize).sum();
        borders * 4 * (2 + symmetry.triangles()) + self.parents.len() * PER_SUPERNODE + self.worker_bytes(entry_bytes)
    }

    pub(super) fn worker_bytes(&self, entry_bytes: usize) -> usize {
        let tallest = (0..self.parents.len()).map(|supernode| self.shape(supernode, Symmetry::General).height).max();
        4 * self.firsts[self.parents.len()] as usize + assembly::scratch_entries(tallest.unwrap_or(0)) * entry_bytes
    }

    pub fn tasks(&self) -> Vec<Task> {
        let count = self.parents.len();
        let mut weights: Vec<usize> = (0..count).map(|node| self.shape(node, Symmetry::Hermitian).len()).collect();
        let most = (weights.iter().sum::<usize>() / SUBTREES).max(LEAST_TASK_ENTRIES);
        let mut children = vec![0u32; count];
        for node in (0..count).filter(|&node| self.parents[node] != ROOT) {
            weights[self.parents[node] as usize] += weights[node];
            children[self.parents[node] as usize] += 1;
        }
        let is_large = |node: u32| node == ROOT || weights[node as usize] > most;
        let mut ends: Vec<usize> = Vec::new();
        // The weight of the last task, while it is a group of small subtrees.
        let mut gathered = None;
        for node in (0..count).filter(|&node| is_large(self.parents[node])) {
            let is_small = !is_large(node as u32);
            let follows_sibling = ends.last().is_some_and(|&end| self.parents[end - 1] == self.parents[node]);
            let so_far = gathered.filter(|&weight| is_small && follows_sibling && weight + weights[node] <= most);
            if so_far.is_some() || (!is_small && children[node] == 1) {
                ends.pop();
            }
            ends.push(node + 1);
            gathered = is_small.then(|| so_far.unwrap_or(0) + weights[node]);
        }
        let mut tasks: Vec<Task> = Vec::with_capacity(ends.len());
        for (number, &end) in ends.iter().enumerate() {
            let above = Some(self.parents[end - 1]).filter(|&above| above != ROOT);
            let parent = above.map(|above| ends.partition_point(|&end| end <= above as usize));
            let start = number.checked_sub(1).map_or(0, |before| ends[before]);
            tasks.push(Task { supernodes: start..end, parent, children: Vec::new() });
        }
        for number in 0..tasks.len() {
            tasks[number].parent.into_iter().for_each(|parent| tasks[parent].children.push(number));
        }
        tasks
    }
}

pub(crate) struct Structure {
    pub tree: Tree,
    pub(super) tasks: Vec<Task>,
    /// A row for each supernode.
    borders: Pattern,
    update_starts: Vec<usize>,
    updates: Vec<Update>,
}

impl Structure {
    /// Each border must rise, and lie within the lines and the border of its supernode's parent.
    pub fn new(tree: Tree, tasks: Vec<Task>, borders: Pattern) -> Result<Self> {
        let count = tree.parents.len();
        let mut owners = memory::with_capacity(borders.width())?;
        (0..count).for_each(|supernode| owners.resize(tree.lines(supernode).end, supernode as u32));
        let mut found: Vec<(u32, Update)> = memory::with_capacity(4 * count)?;
        let mut update_starts = vec![0; count + 2];
        for source in 0..count {
            let border = borders.columns_of(source);
            let mut from = 0;
            while from < border.len() {
                let target = owners[border[from] as usize];
                let end = tree.firsts[target as usize + 1];
                let to = from + border[from..].iter().take_while(|&&line| line < end).count();
                memory::reserve(&mut found, 1)?;
                found.push((target, Update { source: source as u32, from: from as u32, to: to as u32 }));
                update_starts[target as usize + 2] += 1;
                from = to;
            }
        }
        (2..count + 2).for_each(|at| update_starts[at] += update_starts[at - 1]);
        let mut updates = memory::zeroed(found.len())?;
        for (target, update) in found {
            let at = &mut update_starts[target as usize + 1];
            updates[*at] = update;
            *at += 1;
        }
        Ok(Structure { tree, tasks, borders, update_starts, updates })
    }

    pub fn size(&self) -> usize {
        self.borders.width()
    }

    #[inline(always)]
    pub(super) fn border(&self, supernode: usize) -> &[u32] {
        self.borders.columns_of(supernode)
    }

    #[inline(always)]
    pub(super) fn updates(&self, supernode: usize) -> &[Update] {
        &self.updates[self.update_starts[supernode]..self.update_starts[supernode + 1]]
    }

    pub(super) fn children(&self, supernode: usize) -> impl Iterator<Item = usize> {
        self.updates(supernode).iter().filter(|update| update.from == 0).map(|update| update.source as usize)
    }

    /// Whether there is enough to do for a second thread.
    pub(super) fn is_large(&self) -> bool {
        let root = self.tree.parents.len().checked_sub(1);
        self.tasks.len() > 4 || root.is_some_and(|root| self.tree.lines(root).len() > 256)
    }
}
