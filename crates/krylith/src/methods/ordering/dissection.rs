//! Nested dissection: each separator is eliminated after the two halves that it keeps apart.

use super::graph::induced;
use super::minimum_degree::minimum_degree;
use super::separator::{BETWEEN, separate};
use super::{NONE, inverse};
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::random::hash;
use std::collections::HashMap;

/// Parts with no more vertices are ordered by minimum degree.
const LEAF: usize = 160;

/// A subgraph, and the run of the order that holds its vertices.
struct Part<'a> {
    graph: Pattern,
    vertices: &'a mut [u32],
}

pub(crate) fn nested_dissection(team: &Team, graph: &Pattern) -> Result<Vec<u32>> {
    let (groups, leaders) = twins(graph);
    let mut weights = vec![0; leaders.len()];
    groups.iter().for_each(|&group| weights[group as usize] += 1);
    let leading = |vertex: u32| Some(groups[vertex as usize]).filter(|&group| leaders[group as usize] == vertex);
    let mut group_order: Vec<u32> = (0..leaders.len() as u32).collect();
    let mut parts = vec![Part { graph: induced(graph, &leaders, leading), vertices: &mut group_order }];
    while !parts.is_empty() {
        let halves = team.map(parts, |part| part.divide(&weights)).into_iter().collect::<Result<Vec<_>>>()?;
        parts = halves.into_iter().flatten().collect();
    }
    let places = inverse(&group_order);
    let mut order: Vec<u32> = (0..graph.rows() as u32).collect();
    order.sort_by_key(|&vertex| places[groups[vertex as usize] as usize]);
    Ok(order)
}

/// Groups the vertices that have the same neighbours, such as the unknowns of a mesh node: each
/// vertex's group, and each group's first vertex.
fn twins(graph: &Pattern) -> (Vec<u32>, Vec<u32>) {
    let mut groups = Vec::with_capacity(graph.rows());
    let mut leaders = Vec::<u32>::new();
    let mut by_key = HashMap::new();
    let mut seen_from = vec![NONE; graph.rows()];
    for vertex in 0..graph.rows() as u32 {
        let around = |vertex: u32| graph.columns_of(vertex as usize).iter().copied().chain([vertex]);
        let key = around(vertex).fold(0u64, |sum, other| sum.wrapping_add(hash(0, other.into())));
        let twin = by_key.get(&key).copied().filter(|&group: &u32| {
            around(vertex).for_each(|other| seen_from[other as usize] = vertex);
            let leader = leaders[group as usize];
            graph.span(leader as usize).len() == graph.span(vertex as usize).len()
                && around(leader).all(|other| seen_from[other as usize] == vertex)
        });
        groups.push(twin.unwrap_or_else(|| {
            by_key.insert(key, leaders.len() as u32);
            leaders.push(vertex);
            leaders.len() as u32 - 1
        }));
    }
    (groups, leaders)
}

impl<'a> Part<'a> {
    /// Puts the separator last and returns the halves, or orders the whole part and returns none.
    fn divide(self, weights: &[u32]) -> Result<Vec<Part<'a>>> {
        let Part { graph, vertices } = self;
        let n = vertices.len();
        let mut members = [const { Vec::new() }; 3];
        let mut places = Vec::with_capacity(n);
        let mut sides = Vec::new();
        if n > LEAF {
            sides = separate(&graph, &vertices.iter().map(|&vertex| weights[vertex as usize]).collect::<Vec<_>>());
        }
        for (vertex, &side) in (0u32..).zip(&sides) {
            places.push(members[side as usize].len() as u32);
            members[side as usize].push(vertex);
        }
        let divided = members[0].len().min(members[1].len()) > n / 20;
        let order = if divided { members.concat() } else { minimum_degree(&graph)? };
        let arranged: Vec<u32> = order.iter().map(|&vertex| vertices[vertex as usize]).collect();
        vertices.copy_from_slice(&arranged);
        if !divided {
            return Ok(Vec::new());
        }
        let place = |vertex: u32| (sides[vertex as usize] != BETWEEN).then(|| places[vertex as usize]);
        let (first, rest) = vertices.split_at_mut(members[0].len());
        let halves = [first, &mut rest[..members[1].len()]].into_iter().zip(&members);
        Ok(halves.map(|(vertices, members)| Part { graph: induced(&graph, members, place), vertices }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::methods::ordering::{elimination::Elimination, graph::symmetrised};
    use crate::testing::{Reference, alone};

    fn graph_of(a: &Reference<f64>) -> Pattern {
        symmetrised(a.matrix(&alone(1)).local().unwrap()).unwrap()
    }

    #[test]
    fn beats_minimum_degree_on_a_cube_whatever_the_threads() {
        let graph = graph_of(&Reference::laplacian(&[16, 16, 16], 0.0));
        let order = nested_dissection(alone(1).team(), &graph).unwrap();
        assert_eq!(order, nested_dissection(alone(3).team(), &graph).unwrap());
        let rival = Elimination::new(&graph, &minimum_degree(&graph).unwrap());
        assert!(Elimination::new(&graph, &order).work() < rival.work());
    }

    #[test]
    fn orders_every_vertex_of_odd_graphs() {
        let rows = |row: &dyn Fn(usize) -> Vec<usize>| {
            Reference((0..400).map(|i| row(i).into_iter().map(|j| (j, 1.0)).collect()).collect())
        };
        let empty = rows(&|_| vec![]);
        let star = rows(&|_| vec![0]);
        let cliques = rows(&|i| (i / 50 * 50..i).collect());
        let chain = rows(&|i| vec![i.saturating_sub(1)]);
        for a in [empty, star, cliques, chain, Reference::random(400, 9, 1)] {
            let mut order = nested_dissection(alone(2).team(), &graph_of(&a)).unwrap();
            order.sort();
            assert!(order.into_iter().eq(0..400));
        }
    }
}
