//! Orders, counts and blocks against plain references.

use super::dissection::{Dissection, minimum_degree, nested_dissection};
use super::elimination::Elimination;
use super::graph::Graph;
use super::nodes::Nodes;
use super::pattern::{from_rows, symmetrised};
use super::triangular::Blocks;
use super::{NONE, inverse};
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Error;
use crate::base::random::hash;
use crate::testing::Reference;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Edges = Vec<[usize; 2]>;

fn team(threads: usize) -> Team {
    Team::new(threads).unwrap()
}

/// With the whole diagonal.
fn directed(size: usize, edges: &Edges) -> Pattern {
    let mut rows: Vec<BTreeSet<u32>> = (0..size as u32).map(|row| [row].into()).collect();
    edges.iter().for_each(|&[from, to]| _ = rows[from].insert(to as u32));
    from_rows(&team(1), size, |row, out| out.extend(&rows[row])).unwrap()
}

fn undirected(size: usize, edges: &Edges) -> Pattern {
    symmetrised(&team(1), &directed(size, edges)).unwrap().into_owned()
}

fn graph(size: usize, edges: &Edges) -> Graph {
    Graph::new(&team(1), &undirected(size, edges)).unwrap()
}

/// Its vertices are numbered from `first` on.
fn grid(sides: &[usize], first: usize) -> Edges {
    let rows = Reference::<f64>::laplacian(sides, 0.0).0.into_iter().enumerate();
    rows.flat_map(|(i, row)| row.into_iter().map(move |(j, _)| [first + i, first + j])).collect()
}

fn random(size: usize, count: usize, seed: u64) -> Edges {
    (0..count as u64).map(|edge| [0, 1].map(|end| hash(seed, 2 * edge + end) as usize % size)).collect()
}

fn shuffled(size: usize, seed: u64) -> Vec<u32> {
    let mut order: Vec<u32> = (0..size as u32).collect();
    order.sort_by_key(|&vertex| hash(seed, vertex.into()));
    order
}

fn by_parts(graph: &Graph, threads: usize) -> Dissection {
    nested_dissection(&team(threads), graph, &|| Ok(())).unwrap()
}

fn by_degree(graph: &Graph, threads: usize) -> Dissection {
    minimum_degree(&team(threads), graph, &|| Ok(())).unwrap()
}

fn counted(graph: &Graph, order: &[u32]) -> Elimination {
    Elimination::new(&team(1), graph, order, &[])
}

#[track_caller]
fn assert_permutation(order: &[u32], size: usize) {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    assert!(sorted.into_iter().eq(0..size as u32));
}

/// The later places that each place of an order is tied to when it is eliminated. The first of them inherits the rest.
fn eliminated(graph: &Graph, order: &[u32]) -> Vec<Vec<u32>> {
    let places = inverse(order);
    let mut columns = vec![Vec::new(); order.len()];
    for (place, &vertex) in order.iter().enumerate() {
        let mut later = std::mem::take(&mut columns[place]);
        later.extend(graph.neighbours(vertex as usize).iter().map(|&other| places[other as usize]));
        later.retain(|&other| other as usize > place);
        later.sort();
        later.dedup();
        later.first().into_iter().for_each(|&parent| columns[parent as usize].extend(&later));
        columns[place] = later;
    }
    columns
}

#[track_caller]
fn assert_plain(graph: &Graph, found: &Elimination) {
    assert_permutation(&found.order, graph.len());
    let weight = |place: u32| graph.weight(found.order[place as usize] as usize);
    let mut entries = 0.0;
    let mut work = 0.0;
    for (place, later) in (0..).zip(eliminated(graph, &found.order)) {
        let count = weight(place) + later.iter().map(|&other| weight(other)).sum::<u32>();
        assert_eq!(found.counts[place as usize], count);
        assert_eq!(found.parents[place as usize], later.first().copied().unwrap_or(NONE));
        for row in 0..weight(place) {
            entries += f64::from(count - row);
            work += f64::from(count - row).powi(2) / 2.0;
        }
    }
    assert_eq!([found.entries, found.work], [entries, work]);
}

/// Also checks what it says of its leaves.
#[track_caller]
fn assert_orders(graph: &Graph, found: &Dissection) {
    assert_permutation(&found.order, graph.len());
    let places = inverse(&found.order);
    for leaf in &found.leaves {
        let mut neighbours = found.order[leaf.clone()].iter().flat_map(|&vertex| graph.neighbours(vertex as usize));
        assert!(neighbours.all(|&other| places[other as usize] as usize >= leaf.start));
    }
}

#[test]
fn every_shape_of_graph_gets_a_permutation() {
    let star = |leaves: usize, hub: usize| (1..=leaves).map(move |leaf| [hub, hub + leaf]);
    let clique = |size: usize, first: usize| (0..size * size).map(move |k| [first + k / size, first + k % size]);
    let cases: [(usize, Edges); 12] = [
        (0, vec![]),
        (1, vec![]),
        (2500, vec![]),
        (2500, grid(&[2500], 0)),
        (2500, grid(&[50, 50], 0)),
        (2197, grid(&[13, 13, 13], 0)),
        (2500, [grid(&[40, 35], 0), grid(&[9, 9, 9], 1420), grid(&[60], 2400)].concat()),
        (2501, star(2500, 0).collect()),
        (2500, (0..10).flat_map(|k| star(249, 250 * k).chain([[0, 250 * k]])).collect()),
        (150, clique(150, 0).collect()),
        (1501, (0..100).flat_map(|k| clique(16, 15 * k)).collect()),
        (1500, random(1500, 3000, 1)),
    ];
    for (size, edges) in cases {
        let graph = graph(size, &edges);
        assert_orders(&graph, &by_degree(&graph, 1));
        assert_orders(&graph, &by_parts(&graph, 1));
    }
}

#[test]
fn threads_share_the_orders_and_the_counts_of_a_large_graph() {
    let graph = graph(18_000, &[grid(&[12, 1400], 0), grid(&[30, 30], 17_000)].concat());
    for order in [by_parts, by_degree] {
        let found = order(&graph, 1);
        assert_orders(&graph, &found);
        assert!(order(&graph, 5).order == found.order);
        assert_plain(&graph, &Elimination::new(&team(2), &graph, &found.order, &found.leaves));
    }
}

#[test]
fn a_chain_is_counted_from_its_envelope() {
    let of_chain = |size, edges: &Edges| Elimination::of_chain(&symmetrised(&team(1), &directed(size, edges)).unwrap());
    for size in [0, 1, 2, 3, 90] {
        let reaches = |vertex: usize| [1, 1 + hash(7, vertex as u64) as usize % vertex.min(9)];
        let edges = (1..size).flat_map(|vertex| reaches(vertex).map(|reach| [vertex, vertex - reach])).collect();
        assert_plain(&graph(size, &edges), &of_chain(size, &edges).unwrap());
    }
    assert!(of_chain(3, &vec![[0, 2], [1, 2]]).is_none());
}

#[test]
fn minimum_degree_leaves_a_tree_without_fill() {
    let edges = (1..500).map(|vertex| [vertex, hash(1, vertex as u64) as usize % vertex]).collect();
    let graph = graph(500, &edges);
    assert_eq!(counted(&graph, &by_degree(&graph, 1).order).entries, 999.0);
}

#[test]
fn dissection_is_near_minimum_degree_in_the_plane_and_beats_it_in_space() {
    for (sides, most) in [(&[70, 70][..], 1.5), (&[18, 18, 18], 1.0)] {
        let size = sides.iter().product();
        let graph = graph(size, &grid(sides, 0));
        let orders = [by_parts(&graph, 2).order, by_degree(&graph, 1).order, (0..size as u32).collect()];
        let [dissected, greedy, banded] = orders.map(|order| counted(&graph, &order).work);
        assert!(dissected < most * greedy && greedy < banded / 2.0, "{dissected} {greedy} {banded}");
    }
}

#[test]
fn a_dense_vertex_comes_last_and_leaves_the_rest_alone() {
    let plain = grid(&[20, 20], 0);
    let tied = plain.iter().copied().chain((0..400).map(|vertex| [400, vertex])).collect();
    for order in [by_parts, by_degree] {
        assert_eq!(order(&graph(401, &tied), 1).order, [order(&graph(400, &plain), 1).order, vec![400]].concat());
    }
}

#[test]
fn weighted_counts_and_the_tree_are_those_of_a_plain_elimination() {
    for seed in 0..40 {
        let rows = 2 + 3 * seed as usize / 2;
        let pattern = undirected(rows, &random(rows, rows * (1 + seed as usize % 4) / 2, seed));
        let pairs = shuffled(rows, seed);
        let nodes = Nodes::paired(&team(1), &pattern, &pairs.as_chunks().0[..seed as usize % 3 * rows / 4]).unwrap();
        let graph = &nodes.graph;
        let given = shuffled(graph.len(), seed + 1);
        let found = counted(graph, &given);
        assert_plain(graph, &found);
        assert_permutation(&nodes.expanded(found.order.clone()), rows);
        let [before, after] = [&given, &found.order].map(|order| eliminated(graph, order).concat().len());
        assert_eq!(before, after);
    }
}

#[test]
fn the_unknowns_of_a_mesh_node_are_ordered_as_one() {
    // They are numbered node by node, or field by field.
    for [node_step, field_step] in [[3, 1], [1, 144]] {
        let row = move |node: usize, field: usize| node * node_step + field * field_step;
        let block = |[i, j]: [usize; 2]| (0..9).map(move |k| [row(i, k / 3), row(j, k % 3)]);
        let pattern = undirected(432, &grid(&[12, 12], 0).into_iter().flat_map(block).collect());
        let nodes = Nodes::new(&team(1), &pattern).unwrap();
        assert!(
            (0..144).all(|node| (1..3).all(|field| nodes.node_of(row(node, field)) == nodes.node_of(row(node, 0))))
        );
        assert_eq!(nodes.graph.len(), 144);
        assert_permutation(&nodes.expanded(by_degree(&nodes.graph, 1).order), 432);
    }
}

#[test]
fn blocks_are_the_columns_that_reach_each_other() {
    for seed in 0..40 {
        let size = 1 + seed as usize;
        let edges = random(size, size * (1 + seed as usize % 4) / 2, seed);
        let mut reaches: Vec<u64> = (0..size).map(|column| 1 << column).collect();
        for _ in 0..size {
            edges.iter().for_each(|&[from, to]| reaches[from] |= reaches[to]);
        }
        let pattern = directed(size, &edges);
        let rows = shuffled(size, seed);
        let columns_of_rows = inverse(&rows);
        let own = |row: usize, out: &mut Vec<u32>| out.extend(pattern.columns_of(columns_of_rows[row] as usize));
        let Blocks { columns, ends } = Blocks::new(&from_rows(&team(1), size, own).unwrap(), &rows);
        assert_permutation(&columns, size);
        assert_eq!(ends.last(), Some(&(size as u32)));
        let block_of: Vec<usize> =
            inverse(&columns).iter().map(|place| ends.partition_point(|end| end <= place)).collect();
        for (i, j) in (0..size * size).map(|k| (k / size, k % size)) {
            assert_eq!(block_of[i] == block_of[j], reaches[i] == reaches[j]);
        }
        assert!(edges.iter().all(|&[from, to]| block_of[to] <= block_of[from]));
    }
}

#[test]
fn a_long_chain_of_blocks_needs_no_deep_stack() {
    let size = 100_000;
    let chain = from_rows(&team(1), size, |row, out| out.extend(row as u32..size.min(row + 2) as u32)).unwrap();
    let blocks = Blocks::new(&chain, &(0..size as u32).collect::<Vec<_>>());
    assert_eq!(blocks.ends.len(), size);
    assert!(blocks.columns.into_iter().eq((0..size as u32).rev()));
}

#[test]
fn a_cube_is_cut_along_a_diagonal_plane() {
    let side = 20;
    let graph = graph(side * side * side, &grid(&[side; 3], 0));
    let found = counted(&graph, &by_parts(&graph, 2).order);
    // The first separator is the chain at the top of the tree. Parallel to a face it would have side² vertices.
    let is_only_child =
        |place: usize| found.parents.iter().filter(|&&parent| parent as usize == place + 1).count() == 1;
    let separator = 1 + (0..graph.len() - 1).rev().take_while(|&place| is_only_child(place)).count();
    assert!(separator <= 3 * side * side / 4, "{separator}");
}

#[test]
fn a_check_that_fails_ends_an_ordering() {
    let graph = graph(20_000, &grid(&[200, 100], 0));
    for order in [nested_dissection, minimum_degree] {
        let calls = AtomicUsize::new(0);
        let check = || if calls.fetch_add(1, Relaxed) == 0 { Ok(()) } else { Err(Error::unsupported("enough")) };
        assert!(order(&team(2), &graph, &check).err().unwrap().to_string().contains("enough"));
        assert_eq!(calls.into_inner(), 2);
    }
}
