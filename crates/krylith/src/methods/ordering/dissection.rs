//! Nested dissection: a separator comes after the two parts that it leaves, and small parts go by minimum degree.

use super::coarsening::Hierarchy;
use super::graph::{Graph, Vertex};
use super::minimum_degree::MinimumDegree;
use super::separator::{Refiner, SEPARATOR};
use super::{inverse, lap, tune};
use crate::backend::cpu::team::Team;
use crate::backend::cpu::{memory, tasks};
use crate::base::error::Result;
use crate::base::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// Some vertices, and where they go in the order.
struct Part<'a> {
    first: usize,
    vertices: Vec<u32>,
    /// The hierarchy that it lies in, and its vertices' numbers there unless it is the whole.
    within: Arc<Hierarchy<'a>>,
    numbers: Option<Vec<u32>>,
}

/// A thread's room.
struct Dissector<'a> {
    graph: &'a Graph,
    refiner: Refiner,
    by_degree: MinimumDegree,
    /// Counted from 1, and zero between uses.
    places: Vec<u32>,
}

impl<'a> Dissector<'a> {
    /// Orders some vertices with their neighbours in view, since ties to separators cause fill too.
    fn order_leaf(&mut self, vertices: &[u32]) -> Vec<u32> {
        let mut all = vertices.to_vec();
        (1..).zip(vertices).for_each(|(place, &vertex)| self.places[vertex as usize] = place);
        let bound = vertices.iter().map(|&vertex| self.graph.neighbours(vertex as usize).len()).sum::<usize>();
        let mut leaf = Graph { vertices: Vec::with_capacity(2 * all.len()), neighbours: Vec::with_capacity(3 * bound) };
        let mut outward = Vec::new();
        for (own, &vertex) in (0..).zip(vertices) {
            let start = leaf.neighbours.len() as u32;
            for &other in self.graph.neighbours(vertex as usize) {
                let place = &mut self.places[other as usize];
                if *place == 0 {
                    all.push(other);
                    *place = all.len() as u32;
                }
                leaf.neighbours.push(*place - 1);
                if *place as usize > vertices.len() {
                    outward.push([*place - 1, own]);
                }
            }
            let len = leaf.neighbours.len() as u32 - start;
            leaf.vertices.push(Vertex { start, len, weight: self.graph.weight(vertex as usize) });
        }
        let halo = all[vertices.len()..].iter();
        leaf.vertices.extend(halo.map(|&vertex| Vertex { start: 0, len: 0, weight: self.graph.weight(vertex as usize) }));
        outward.iter().for_each(|&[outer, _]| leaf.vertices[outer as usize].len += 1);
        let mut end = leaf.neighbours.len() as u32;
        for outer in &mut leaf.vertices[vertices.len()..] {
            end += outer.len;
            outer.start = end;
        }
        leaf.neighbours.resize(end as usize, 0);
        for [outer, own] in outward {
            leaf.vertices[outer as usize].start -= 1;
            leaf.neighbours[leaf.vertices[outer as usize].start as usize] = own;
        }
        all.iter().for_each(|&vertex| self.places[vertex as usize] = 0);
        self.by_degree.order(leaf, vertices.len()).iter().map(|&place| vertices[place as usize]).collect()
    }

    /// The two parts and their separator, unless there is no good one.
    fn divide(&mut self, part: &mut Part<'a>) -> Option<([Part<'a>; 2], Vec<u32>)> {
        if let Some(numbers) = part.numbers.take() {
            part.within = Arc::new(part.within.restricted(numbers));
        }
        let size = part.vertices.len();
        let tries = ((size as f64).sqrt() / tune!("TRYDIV", 10)).clamp(tune!("TRYMIN", 3), tune!("TRYMAX", 12)) as usize;
        let cut = self.refiner.separate(&part.within, tries, (part.first + size) as u64 + tune!("SEED", 0) as u64);
        let [left, right, separator] = cut.weights;
        if left.min(right) < (left + right) / 16 || separator > left.min(right) {
            return None;
        }
        let mut numbers: [Vec<u32>; 3] = [size, size, size / 8].map(Vec::with_capacity);
        (0..).zip(&cut.sides).for_each(|(number, &side)| numbers[side as usize].push(number));
        let vertices = |numbers: &[u32]| numbers.iter().map(|&number| part.vertices[number as usize]).collect::<Vec<_>>();
        let separator = vertices(&numbers[SEPARATOR as usize]);
        let [left, right, _] = numbers;
        let half = |first: usize, numbers: Vec<u32>| Part {
            first,
            vertices: vertices(&numbers),
            within: part.within.clone(),
            numbers: Some(numbers),
        };
        let middle = part.first + left.len();
        Some(([half(middle, right), half(part.first, left)], separator))
    }
}

/// Puts each separator's vertices in the order in which elimination first reaches them. Those that one subtree
/// updates then lie together, which makes its products larger.
fn follow_the_parts(team: &Team, graph: &Graph, order: &mut [u32], mut separators: Vec<Range<usize>>) {
    let places = inverse(order);
    separators.sort_by_key(|separator| std::cmp::Reverse(separator.start));
    let mut rest = order;
    let runs = separators.into_iter().map(|separator| {
        let (before, run) = std::mem::take(&mut rest)[..separator.end].split_at_mut(separator.start);
        rest = before;
        run
    });
    let reached = |&vertex: &u32| graph.neighbours(vertex as usize).iter().map(|&other| places[other as usize]).min();
    team.map(runs, |run| run.sort_by_cached_key(reached));
}

/// An order, and whether the graph coarsens as a mesh does. If not, minimum degree may do better.
pub(crate) fn nested_dissection(team: &Team, graph: &Graph) -> Result<(Vec<u32>, bool)> {
    let size = graph.len();
    let hierarchy = Hierarchy::new(team, graph)?;
    let degrees = hierarchy.graphs.iter().map(|graph| graph.edges() / graph.len().max(1));
    let is_mesh = degrees.max().unwrap_or(0) <= 24.max(2 * graph.edges() / size.max(1));
    let largest_leaf = (size / tune!("LEAVES", 1000) as usize).max(tune!("LEAF", 200) as usize);
    let order = Mutex::new(memory::zeroed(size)?);
    let separators = Mutex::new(Vec::new());
    let whole = Part { first: 0, vertices: (0..size as u32).collect(), within: Arc::new(hierarchy), numbers: None };
    tasks::run(team, size / 2000, &mut vec![whole], |mut worker| {
        let places = memory::scratch(size);
        let mut dissector = Dissector { graph, refiner: Refiner::new(), by_degree: MinimumDegree::default(), places };
        while let Some(mut part) = worker.next(&mut ()) {
            let end = part.first + part.vertices.len();
            let last = match (part.vertices.len() > largest_leaf).then(|| dissector.divide(&mut part)).flatten() {
                Some((halves, separator)) => {
                    halves.into_iter().for_each(|half| worker.spawn(half));
                    lock(&separators).extend((!separator.is_empty()).then(|| end - separator.len()..end));
                    separator
                }
                None => dissector.order_leaf(&part.vertices),
            };
            lock(&order)[end - last.len()..end].copy_from_slice(&last);
        }
    });
    lap("dissect");
    let mut order = std::mem::take(&mut *lock(&order));
    follow_the_parts(team, graph, &mut order, std::mem::take(&mut lock(&separators)));
    Ok((order, is_mesh))
}
