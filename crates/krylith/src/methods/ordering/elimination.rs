//! The elimination tree of an ordered graph, and the size of its factor, in near-linear time.

use super::graph::Graph;
use super::{NONE, PIECE, inverse};
use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use std::ops::Range;

/// Vertices are numbered by their place in `order`, in which each subtree is one run.
pub(crate) struct Elimination {
    pub order: Vec<u32>,
    pub parents: Vec<u32>,
    /// For each vertex the entries in its first column of the Cholesky factor, the diagonal included.
    pub counts: Vec<u32>,
    /// Those of the whole factor, and the multiply-adds that make it.
    pub entries: f64,
    pub work: f64,
}

impl Elimination {
    /// Rearranges `order` into a postorder, which has the same fill. `leaves` are rising runs of it, whose vertices
    /// have no earlier neighbours but in the same run.
    pub fn new(team: &Team, graph: &Graph, order: &[u32], leaves: &[Range<usize>]) -> Self {
        let parents = tree(team, graph, order, leaves);
        let places = postorder(&parents);
        let visits = inverse(&places);
        let order: Vec<u32> = visits.iter().map(|&k| order[k as usize]).collect();
        let renamed = |&k: &u32| places.get(parents[k as usize] as usize).copied().unwrap_or(NONE);
        let parents: Vec<u32> = visits.iter().map(renamed).collect();
        let counts = column_counts(team, graph, &order, &parents);
        let mut entries = 0.0;
        let mut work = 0.0;
        for (&vertex, &count) in order.iter().zip(&counts) {
            let weight = f64::from(graph.weight(vertex as usize));
            let mean = f64::from(count) - (weight - 1.0) / 2.0;
            entries += weight * mean;
            work += weight * (mean * mean + (weight * weight - 1.0) / 12.0) / 2.0;
        }
        Elimination { order, parents, counts, entries, work }
    }

    /// That of a symmetric pattern with rising rows in its own order, if each row is tied to the one before. The tree
    /// is then a path, and each row of the factor is full from its first entry on.
    pub fn of_chain(pattern: &Pattern) -> Option<Self> {
        let size = pattern.rows();
        // At first the rows that begin in each column.
        let mut counts = memory::scratch::<u32>(size);
        for row in 0..size {
            let columns = pattern.columns_of(row);
            if row > 0 && !columns.contains(&(row as u32 - 1)) {
                return None;
            }
            counts[if row == 0 { 0 } else { columns[0] as usize }] += 1;
        }
        let mut open = 0;
        let mut entries = 0.0;
        let mut work = 0.0;
        for count in &mut counts {
            *count += open;
            open = *count - 1;
            entries += f64::from(*count);
            work += f64::from(*count).powi(2) / 2.0;
        }
        let parents = (1..=size as u32).map(|next| if next as usize == size { NONE } else { next }).collect();
        Some(Elimination { order: (0..size as u32).collect(), parents, counts, entries, work })
    }
}

/// The places of a vertex's neighbours that are wanted, in `buffer`. Which they are cannot be predicted.
#[inline(always)]
fn placed<'a>(
    neighbours: &[u32],
    places: &[u32],
    is_wanted: impl Fn(u32) -> bool,
    buffer: &'a mut Vec<u32>,
) -> &'a [u32] {
    if buffer.len() < neighbours.len() {
        buffer.resize(neighbours.len(), 0);
    }
    let mut len = 0;
    for &other in neighbours {
        buffer[len] = places[other as usize];
        len += usize::from(is_wanted(places[other as usize]));
    }
    &buffer[..len]
}

/// Liu's algorithm, with path compression.
fn tree(team: &Team, graph: &Graph, order: &[u32], leaves: &[Range<usize>]) -> Vec<u32> {
    let places = inverse(order);
    // Each vertex's parent and its shortcut, from the place `first` on.
    let link = |rows: Range<usize>, first: usize, links: &mut [[u32; 2]], buffer: &mut Vec<u32>| {
        for row in rows {
            let k = row as u32;
            links[row - first] = [NONE; 2];
            for &(mut node) in placed(graph.neighbours_in_turn(&order[row..]), &places, |place| place < k, buffer) {
                while node < k {
                    let [parent, shortcut] = &mut links[node as usize - first];
                    *parent = k.min(*parent);
                    node = std::mem::replace(shortcut, k);
                }
            }
        }
    };
    let mut links = memory::scratch(order.len());
    let starts = || [0].into_iter().chain(leaves.iter().map(|leaf| leaf.end));
    let parts = split_by_lengths(&mut links, starts().zip(leaves).map(|(start, leaf)| leaf.end - start));
    team.map_with(starts().zip(leaves).zip(parts), Vec::new, |buffer, ((first, leaf), links)| {
        link(leaf.clone(), first, links, buffer)
    });
    let mut buffer = Vec::new();
    let ends = leaves.iter().map(|leaf| leaf.start).chain([order.len()]);
    starts().zip(ends).for_each(|(start, end)| link(start..end, 0, &mut links, &mut buffer));
    links.iter().map(|link| link[0]).collect()
}

/// Each node's place in the postorder that keeps siblings in their order.
fn postorder(parents: &[u32]) -> Vec<u32> {
    let n = parents.len();
    let above = |node: usize| n.min(parents[node] as usize);
    let mut sizes = vec![1; n + 1];
    for node in 0..n {
        sizes[above(node)] += sizes[node];
    }
    // Each subtree is given the end of what is still free of its parent's run.
    let mut places = vec![0; n];
    let mut free_until = vec![n as u32; n + 1];
    for node in (0..n).rev() {
        places[node] = free_until[above(node)] - 1;
        free_until[above(node)] -= sizes[node];
        free_until[node] = places[node];
    }
    places
}

/// A column while it is counted.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Column {
    /// The first of its subtree.
    first: u32,
    /// An ancestor, or itself until its parent has been reached.
    joined: u32,
    /// Marks, which end as its count. On the way they may wrap.
    marks: u32,
}

/// Counts the columns of a subtree, or of the top of the tree.
struct Counter<'a> {
    /// From the column `start` on.
    columns: &'a mut [Column],
    start: u32,
    /// For each row, the last column so far that has an entry in it, counted from 1.
    last_entries: &'a mut [u32],
    weights: &'a [u32],
    parents: &'a [u32],
}

impl Counter<'_> {
    #[inline(always)]
    fn at(&mut self, column: u32) -> &mut Column {
        &mut self.columns[(column - self.start) as usize]
    }

    /// Takes a column's rows below the diagonal. `reach` is given those that no column of `subtree` has had yet.
    #[inline(always)]
    fn count(&mut self, column: u32, rows: &[u32], subtree: Range<u32>, mut reach: impl FnMut(u32)) {
        let Column { first, mut marks, .. } = *self.at(column);
        let own = self.weights[column as usize];
        marks = marks.wrapping_add(if first == column { own } else { 0 });
        for &row in rows {
            let last = std::mem::replace(&mut self.last_entries[row as usize], column + 1).wrapping_sub(1);
            if (first..column).contains(&last) {
                continue;
            }
            let weight = self.weights[row as usize];
            marks = marks.wrapping_add(weight);
            if !(subtree.start..column).contains(&last) {
                reach(row);
                continue;
            }
            let mut meeting = last;
            while self.at(meeting).joined != meeting {
                let above = self.at(meeting).joined;
                self.at(meeting).joined = self.at(above).joined;
                meeting = self.at(meeting).joined;
            }
            self.at(meeting).marks = self.at(meeting).marks.wrapping_sub(weight);
        }
        let parent = self.parents[column as usize];
        self.at(column).marks = marks;
        if parent < subtree.end {
            self.at(column).joined = parent;
            self.at(parent).marks = self.at(parent).marks.wrapping_add(marks - own);
        }
    }
}

/// After Gilbert, Ng and Peyton. A row of the factor is a union of paths in the tree. Marking each of its leaves with
/// its weight, and with the negative the places where paths join or the row ends, makes a column's count the sum
/// of the marks in its subtree. Small subtrees are counted apart, and are then leaves with all the rows that they reach.
fn column_counts(team: &Team, graph: &Graph, order: &[u32], parents: &[u32]) -> Vec<u32> {
    let size = order.len();
    let places = inverse(order);
    let weights: Vec<u32> = order.iter().map(|&vertex| graph.weight(vertex as usize)).collect();
    let mut columns = memory::scratch::<Column>(size);
    (0..).zip(&mut columns).for_each(|(own, column)| *column = Column { first: own, joined: own, marks: 0 });
    for column in (0..size).filter(|&column| parents[column] != NONE) {
        let parent = parents[column] as usize;
        columns[parent].first = columns[parent].first.min(columns[column].first);
    }
    let is_small =
        |column: usize| column < size && column - (columns[column].first as usize) < PIECE && size > 2 * PIECE;
    let roots: Vec<u32> = (0..size as u32)
        .filter(|&root| is_small(root as usize) && !is_small(parents[root as usize] as usize))
        .collect();
    let groups: Vec<&[u32]> = roots.chunk_by(|a, b| *a as usize / PIECE == *b as usize / PIECE).collect();
    let ends = || groups.iter().map(|group| group[group.len() - 1] + 1);
    let starts = || [0].into_iter().chain(ends());
    let parts = split_by_lengths(&mut columns, starts().zip(ends()).map(|(start, end)| (end - start) as usize));
    let rows_of = |column: u32| graph.neighbours_in_turn(&order[column as usize..]);
    let scratch = || (memory::scratch::<u32>(size), Vec::new());
    // For each subtree the number of later rows that it reaches, and then those.
    let reached = team.map_with(
        groups.iter().zip(starts()).zip(parts),
        scratch,
        |(last_entries, buffer), ((roots, start), columns)| {
            let mut counter = Counter { columns, start, last_entries, weights: &weights, parents };
            let mut reached = Vec::new();
            for &root in *roots {
                let subtree = counter.at(root).first..root + 1;
                let head = reached.len();
                reached.push(0);
                for column in subtree.clone() {
                    let rows = placed(rows_of(column), &places, |row| row > column, buffer);
                    counter.count(column, rows, subtree.clone(), |row| reached.extend((row > root).then_some(row)));
                }
                reached[head] = (reached.len() - head - 1) as u32;
            }
            reached
        },
    );
    let reached = reached.concat();
    let (mut last_entries, mut buffer) = scratch();
    let mut counter =
        Counter { columns: &mut columns, start: 0, last_entries: &mut last_entries, weights: &weights, parents };
    let mut reached = &reached[..];
    let mut roots = roots.into_iter().peekable();
    let mut column = 0;
    while column < size as u32 {
        let rows = match roots.next_if(|&root| counter.at(root).first == column) {
            Some(root) => {
                column = root;
                *counter.at(root) = Column { first: root, joined: root, marks: 0 };
                &reached.split_off(..=reached[0] as usize).expect("each subtree has its list")[1..]
            }
            None => placed(rows_of(column), &places, |row| row > column, &mut buffer),
        };
        counter.count(column, rows, 0..size as u32, drop);
        column += 1;
    }
    columns.iter().map(|column| column.marks).collect()
}
