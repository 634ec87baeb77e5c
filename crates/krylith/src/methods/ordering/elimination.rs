//! The elimination tree of an ordered graph, and the size of its factor, in near-linear time.

use super::{NONE, inverse};
use crate::base::csr::Pattern;

/// Vertices are numbered by their place in `order`, in which each subtree is one run.
pub(crate) struct Elimination {
    pub order: Vec<u32>,
    /// The entries of each column of the Cholesky factor, its diagonal included.
    pub counts: Vec<u32>,
}

impl Elimination {
    /// Rearranges `order` into a postorder, which has the same fill.
    pub fn new(graph: &Pattern, order: &[u32]) -> Self {
        let parents = tree(graph, order);
        let places = postorder(&parents);
        let visits = inverse(&places);
        let order: Vec<u32> = visits.iter().map(|&k| order[k as usize]).collect();
        let renamed = |&k: &u32| places.get(parents[k as usize] as usize).copied().unwrap_or(NONE);
        let parents: Vec<u32> = visits.iter().map(renamed).collect();
        let counts = column_counts(graph, &order, &parents);
        Elimination { order, counts }
    }

    /// The entries of the Cholesky factor.
    pub fn entries(&self) -> f64 {
        self.counts.iter().map(|&count| f64::from(count)).sum()
    }

    /// The multiply-adds that make it.
    pub fn work(&self) -> f64 {
        self.counts.iter().map(|&count| f64::from(count) * f64::from(count) / 2.0).sum()
    }
}

/// Liu's algorithm, with path compression.
fn tree(graph: &Pattern, order: &[u32]) -> Vec<u32> {
    let places = inverse(order);
    let mut parents = vec![NONE; order.len()];
    let mut shortcuts = vec![NONE; order.len()];
    for (k, &vertex) in (0..).zip(order) {
        for &other in graph.columns_of(vertex as usize) {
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
/// of its leaves with 1, and with −1 the places where paths join or the row ends, makes a column's
/// count the sum of the marks in its subtree.
fn column_counts(graph: &Pattern, order: &[u32], parents: &[u32]) -> Vec<u32> {
    let n = order.len();
    let places = inverse(order);
    let mut firsts: Vec<u32> = (0..n as u32).collect();
    let mut joined = firsts.clone();
    let mut marks = vec![0i64; n];
    let mut last_entries = vec![NONE; n];
    for column in 0..n {
        marks[column] += i64::from(firsts[column] as usize == column);
        let rows = graph.columns_of(order[column] as usize).iter().map(|&other| places[other as usize] as usize);
        for row in rows.filter(|&row| row > column) {
            let last = std::mem::replace(&mut last_entries[row], column as u32);
            if last == NONE {
                marks[column] += 1;
            } else if last < firsts[column] {
                let mut meeting = last as usize;
                while joined[meeting] as usize != meeting {
                    joined[meeting] = joined[joined[meeting] as usize];
                    meeting = joined[meeting] as usize;
                }
                marks[column] += 1;
                marks[meeting] -= 1;
            }
        }
        if parents[column] != NONE {
            let parent = parents[column] as usize;
            joined[column] = parents[column];
            firsts[parent] = firsts[parent].min(firsts[column]);
            marks[parent] += marks[column] - 1;
        }
    }
    marks.into_iter().map(|count| count as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::hash;
    use crate::methods::ordering::graph::symmetrised;
    use crate::testing::{Reference, alone};
    use std::collections::BTreeSet;

    #[test]
    fn counts_match_a_plain_elimination() {
        for seed in 0..20 {
            let a = Reference::<f64>::random(60, 1 + seed as usize % 4, seed).matrix(&alone(1));
            let graph = symmetrised(a.local().unwrap()).unwrap();
            let mut order: Vec<u32> = (0..60).collect();
            order.sort_by_key(|&vertex| hash(seed, vertex.into()));
            let found = Elimination::new(&graph, &order);
            let places = inverse(&found.order);
            let mut columns = vec![BTreeSet::new(); 60];
            for k in 0..60 {
                let mut below = std::mem::take(&mut columns[k]);
                below.extend(graph.columns_of(found.order[k] as usize).iter().map(|&other| places[other as usize]));
                below.retain(|&row| row as usize > k);
                assert_eq!(found.counts[k], below.len() as u32 + 1);
                if let Some(&parent) = below.first() {
                    columns[parent as usize].extend(below);
                }
            }
        }
    }
}
