//! The elimination tree of an ordered graph, and the size of its factor, in near-linear time.

use super::graph::Graph;
use super::{NONE, inverse};
use crate::backend::cpu::memory;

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
    /// Rearranges `order` into a postorder, which has the same fill.
    pub fn new(graph: &Graph, order: &[u32]) -> Self {
        let parents = tree(graph, order);
        let places = postorder(&parents);
        let visits = inverse(&places);
        let order: Vec<u32> = visits.iter().map(|&k| order[k as usize]).collect();
        let renamed = |&k: &u32| places.get(parents[k as usize] as usize).copied().unwrap_or(NONE);
        let parents: Vec<u32> = visits.iter().map(renamed).collect();
        let counts = column_counts(graph, &order, &parents);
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
}

/// Liu's algorithm, with path compression.
fn tree(graph: &Graph, order: &[u32]) -> Vec<u32> {
    let places = inverse(order);
    let mut parents = vec![NONE; order.len()];
    let mut shortcuts = vec![NONE; order.len()];
    for (k, &vertex) in (0..).zip(order) {
        for &other in graph.neighbours(vertex as usize) {
            let mut node = places[other as usize];
            while node < k {
                let above = std::mem::replace(&mut shortcuts[node as usize], k);
                if above == NONE {
                    parents[node as usize] = k;
                }
                node = above;
            }
        }
    }
    parents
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

/// After Gilbert, Ng and Peyton. A row of the factor is a union of paths in the tree. Marking each
/// of its leaves with its weight, and with the negative the places where paths join or the row ends, makes a column's
/// count the sum of the marks in its subtree.
fn column_counts(graph: &Graph, order: &[u32], parents: &[u32]) -> Vec<u32> {
    let n = order.len();
    let places = inverse(order);
    let mut firsts: Vec<u32> = (0..n as u32).collect();
    let mut joined = firsts.clone();
    let mut marks = memory::scratch::<i32>(n);
    let mut last_entries = vec![NONE; n];
    for column in 0..n {
        let own = graph.weight(order[column] as usize) as i32;
        marks[column] += if firsts[column] as usize == column { own } else { 0 };
        for &other in graph.neighbours(order[column] as usize) {
            let row = places[other as usize] as usize;
            if row < column {
                continue;
            }
            let weight = graph.weight(other as usize) as i32;
            let last = std::mem::replace(&mut last_entries[row], column as u32);
            if last == NONE {
                marks[column] += weight;
            } else if last < firsts[column] {
                let mut meeting = last as usize;
                while joined[meeting] as usize != meeting {
                    joined[meeting] = joined[joined[meeting] as usize];
                    meeting = joined[meeting] as usize;
                }
                marks[column] += weight;
                marks[meeting] = marks[meeting].wrapping_sub(weight);
            }
        }
        if parents[column] != NONE {
            let parent = parents[column] as usize;
            joined[column] = parents[column];
            firsts[parent] = firsts[parent].min(firsts[column]);
            marks[parent] = marks[parent].wrapping_add(marks[column] - own);
        }
    }
    marks.into_iter().map(|count| count as u32).collect()
}
