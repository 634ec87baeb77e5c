//! From an elimination tree to supernodes and their borders.

use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::supernodal::structure::{ROOT, Structure, Tree};
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::methods::ordering::NONE;
use crate::methods::ordering::elimination::Elimination;
use crate::methods::ordering::graph::Graph;

pub(super) struct Supernodes {
    pub tree: Tree,
    /// The graph's vertices, supernode by supernode.
    pub order: Vec<u32>,
    /// Where each supernode's begin in it, and the end.
    starts: Vec<u32>,
}

/// Whether a child is better off within its parent: it stores zeros there, but saves a front and its update.
fn joins(child: [u32; 2], parent: [u32; 2]) -> bool {
    let [width, border] = child.map(f64::from);
    let [parent_width, parent_border] = parent.map(f64::from);
    let missing = parent_width + parent_border - border;
    // A block stores what lies above its diagonal too.
    let added = width * (missing + parent_width.min(64.0));
    // In entries: what any front costs, and what scattering its update does.
    let saved = 20.0 + 0.03 * border * border / (1.0 + border / 200.0);
    missing == 0.0 || added <= saved
}

impl Supernodes {
    pub fn new(graph: &Graph, elimination: &Elimination) -> Self {
        let Elimination { order, parents, counts, .. } = elimination;
        let size = order.len();
        // The width and the border of the supernode that ends with each vertex.
        let mut shapes = memory::scratch::<[u32; 2]>(size);
        for (shape, (&vertex, &count)) in shapes.iter_mut().zip(order.iter().zip(counts)) {
            *shape = [graph.weight(vertex as usize), count - graph.weight(vertex as usize)];
        }
        let mut supernode_of = memory::scratch::<u32>(size);
        let mut tops = Vec::new();
        for vertex in 0..size {
            let parent = parents[vertex] as usize;
            if parent < size && joins(shapes[vertex], shapes[parent]) {
                shapes[parent][0] += shapes[vertex][0];
                supernode_of[vertex] = NONE;
            } else {
                supernode_of[vertex] = tops.len() as u32;
                tops.push(vertex);
            }
        }
        let mut starts = vec![0; tops.len() + 2];
        for vertex in (0..size).rev() {
            if supernode_of[vertex] == NONE {
                supernode_of[vertex] = supernode_of[parents[vertex] as usize];
            }
            starts[supernode_of[vertex] as usize + 2] += 1;
        }
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut sorted = memory::scratch(size);
        for (&vertex, &supernode) in order.iter().zip(&supernode_of) {
            let at = &mut starts[supernode as usize + 1];
            sorted[*at as usize] = vertex;
            *at += 1;
        }
        starts.pop();
        let mut firsts = vec![0];
        tops.iter().for_each(|&top| firsts.push(firsts[firsts.len() - 1] + shapes[top][0]));
        let tree = Tree {
            firsts,
            parents: tops.iter().map(|&top| supernode_of.get(parents[top] as usize).copied().unwrap_or(ROOT)).collect(),
            border_lens: tops.iter().map(|&top| shapes[top][1]).collect(),
        };
        Supernodes { tree, order: sorted, starts }
    }

    /// A border is what the supernode's own neighbours and its children's borders have past it.
    pub fn into_structure(self, team: &Team, graph: &Graph) -> Result<Structure> {
        let Supernodes { tree, order, starts } = self;
        let count = tree.parents.len();
        let size = tree.firsts[count] as usize;
        // The first line of each vertex, and how many it has.
        let mut runs = memory::zeroed::<[u32; 2]>(graph.len())?;
        let mut line = 0;
        for &vertex in &order {
            runs[vertex as usize] = [line, graph.weight(vertex as usize)];
            line += graph.weight(vertex as usize);
        }
        let mut border_starts = memory::with_capacity(count + 1)?;
        border_starts.push(0);
        tree.border_lens
            .iter()
            .for_each(|&len| border_starts.push(border_starts[border_starts.len() - 1] + len as usize));
        let mut borders = memory::zeroed(border_starts[count])?;
        let mut last_child = vec![NONE; count];
        let mut sibling = vec![NONE; count];
        for child in (0..count).filter(|&child| tree.parents[child] != ROOT) {
            sibling[child] = std::mem::replace(&mut last_child[tree.parents[child] as usize], child as u32);
        }
        // Lines are marked in a set of bits, from which they come out in order. `known` begins at the border of `first`.
        let fill = |set: &mut LineSet, supernode: usize, first: usize, known: &mut [u32]| {
            let end = tree.firsts[supernode + 1];
            let span = |supernode: usize| {
                border_starts[supernode] - border_starts[first]..border_starts[supernode + 1] - border_starts[first]
            };
            for at in starts[supernode] as usize..starts[supernode + 1] as usize {
                for &other in graph.neighbours_in_turn(&order[at..]) {
                    let [line, len] = runs[other as usize];
                    if line >= end {
                        (line..line + len).for_each(|line| set.insert(line));
                    }
                }
            }
            let mut child = last_child[supernode];
            while child != NONE {
                known[span(child as usize)]
                    .iter()
                    .rev()
                    .take_while(|&&line| line >= end)
                    .for_each(|&line| set.insert(line));
                child = sibling[child as usize];
            }
            set.drain_into(&mut known[span(supernode)]);
        };
        let tasks = tree.tasks();
        let lens = tasks.iter().map(|task| border_starts[task.supernodes.end] - border_starts[task.supernodes.start]);
        let subtrees =
            tasks.iter().zip(split_by_lengths(&mut borders, lens)).filter(|(task, _)| task.children.is_empty());
        let fill_subtree = |set: &mut LineSet, (supernodes, known): (std::ops::Range<usize>, &mut [u32])| {
            supernodes.clone().for_each(|supernode| fill(set, supernode, supernodes.start, known));
        };
        let mut set = LineSet::new(size);
        let subtrees = subtrees.map(|(task, known)| (task.supernodes.clone(), known));
        if tasks.len() > 8 {
            team.map_with(subtrees, || LineSet::new(size), fill_subtree);
        } else {
            subtrees.for_each(|subtree| fill_subtree(&mut set, subtree));
        }
        for task in tasks.iter().filter(|task| !task.children.is_empty()) {
            task.supernodes.clone().for_each(|supernode| fill(&mut set, supernode, 0, &mut borders));
        }
        Structure::new(tree, tasks, Pattern::new(size, border_starts, borders))
    }
}

/// A bit for each line, and a list of the words that have any.
struct LineSet {
    words: Vec<u64>,
    used: Vec<u32>,
}

impl LineSet {
    fn new(size: usize) -> Self {
        LineSet { words: vec![0; size.div_ceil(64)], used: Vec::new() }
    }

    #[inline(always)]
    fn insert(&mut self, line: u32) {
        let word = &mut self.words[line as usize / 64];
        if *word == 0 {
            self.used.push(line / 64);
        }
        *word |= 1 << (line % 64);
    }

    /// Empties it into a rising list of just its size.
    fn drain_into(&mut self, out: &mut [u32]) {
        self.used.sort_unstable();
        let mut len = 0;
        for number in self.used.drain(..) {
            let mut word = std::mem::take(&mut self.words[number as usize]);
            while word != 0 {
                out[len] = 64 * number + word.trailing_zeros();
                len += 1;
                word &= word - 1;
            }
        }
        assert_eq!(len, out.len(), "the counts of the elimination tree are exact");
    }
}
