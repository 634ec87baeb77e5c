//! Nested dissection: a separator comes after the two parts that it leaves, and small parts go by minimum degree.

use super::coarsening::Hierarchy;
use super::graph::{Graph, Vertex};
use super::minimum_degree::MinimumDegree;
use super::refinement::SEPARATOR;
use super::separator::{Separation, Separator};
use super::{NONE, inverse};
use crate::backend::cpu::team::Team;
use crate::backend::cpu::{memory, tasks};
use crate::base::error::Result;
use crate::base::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// Along the given order, no part is cut that is smaller than this.
const LEAST_RUN: usize = 8000;
/// Dissection ends at so many parts, or so many rows in one. Minimum degree does as well from there, in less time.
const LEAVES: usize = 400;
const LEAF_ROWS: usize = 1000;

/// Is asked now and then, by one thread at a time. Its error ends the ordering.
pub(crate) type Check<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// An order, and what is known of it.
pub(crate) struct Dissection {
    pub order: Vec<u32>,
    /// Rising runs of the order, whose vertices have no earlier neighbours but in the same run.
    pub leaves: Vec<Range<usize>>,
    /// Whether the graph coarsens as a mesh does. If not, minimum degree may do better.
    pub is_mesh: bool,
}

/// Some vertices, rising, and where they go in the order.
struct Part {
    first: usize,
    vertices: Vec<u32>,
    /// Its own hierarchy; or that of a larger part, and its vertices' owners there.
    hierarchy: Arc<Hierarchy>,
    owners: Option<Vec<u32>>,
    tries_levels: bool,
}

/// A thread's room.
struct Dissector<'a> {
    graph: &'a Graph,
    separator: Separator<'a>,
    by_degree: MinimumDegree,
    /// Counted from 1, and zero between uses.
    places: Vec<u32>,
}

impl<'a> Dissector<'a> {
    /// Orders some vertices with their neighbours in view, since ties to separators cause fill too.
    fn order_leaf(&mut self, vertices: &[u32], is_stopped: impl Fn() -> bool) -> Vec<u32> {
        let mut all = vertices.to_vec();
        (1..).zip(vertices).for_each(|(place, &vertex)| self.places[vertex as usize] = place);
        let bound = vertices.iter().map(|&vertex| self.graph.neighbours(vertex as usize).len()).sum::<usize>();
        let mut leaf = Graph { vertices: Vec::with_capacity(2 * all.len()), neighbours: Vec::with_capacity(3 * bound) };
        let mut outward = Vec::new();
        for (own, &vertex) in (0..).zip(vertices) {
            let start = leaf.neighbours.len() as u32;
            for &other in self.graph.neighbours_in_turn(&vertices[own as usize..]) {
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
        leaf.vertices.extend(halo.map(|&vertex| Vertex {
            start: 0,
            len: 0,
            weight: self.graph.weight(vertex as usize),
        }));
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
        self.by_degree.order(leaf, vertices.len(), is_stopped).iter().map(|&place| vertices[place as usize]).collect()
    }

    /// The side of each vertex, unless there is no good separator.
    fn separate(&mut self, part: &mut Part) -> Option<Vec<u8>> {
        if let Some(owners) = part.owners.take() {
            let weights = part.vertices.iter().map(|&vertex| self.graph.weight(vertex as usize));
            part.hierarchy = Arc::new(part.hierarchy.restricted(owners, weights));
        }
        let seed = (part.first + part.vertices.len()) as u64;
        let found = self.separator.separate(&part.vertices, &part.hierarchy, part.tries_levels, seed);
        let Separation { sides, weights: [left, right, separator], tries_levels } = found;
        part.tries_levels = tries_levels;
        (left.min(right) >= (left + right) / 16 && separator <= left.min(right)).then_some(sides)
    }

    /// The same from the middle of the given order, if so few edges cross it that their ends cause next to no fill.
    fn halve(&self, part: &Part) -> Option<Vec<u8>> {
        let (earlier, later) = part.vertices.split_at(part.vertices.len() / 2);
        let beyond = later[0]..=later[later.len() - 1];
        let crosses = |other: &u32| beyond.contains(other) && later.binary_search(other).is_ok();
        let side =
            |&vertex: &u32| if self.graph.neighbours(vertex as usize).iter().any(crosses) { SEPARATOR } else { 0 };
        let mut sides: Vec<u8> = earlier.iter().map(side).collect();
        let cut = earlier.iter().zip(&sides).filter(|(_, side)| **side == SEPARATOR);
        let weight: f64 = cut.map(|(&vertex, _)| f64::from(self.graph.weight(vertex as usize))).sum();
        sides.resize(part.vertices.len(), 1);
        (weight.powi(3) <= 4.0 * sides.len() as f64).then_some(sides)
    }
}

impl Part {
    /// The later half, the earlier one, and the separator.
    fn divided(&self, sides: &[u8]) -> ([Part; 2], Vec<u32>) {
        let picked = |items: &[u32], side: u8| {
            let mut picked = vec![0; sides.iter().filter(|&&other| other == side).count() + 1];
            let mut len = 0;
            for (&item, &other) in items.iter().zip(sides) {
                picked[len] = item;
                len += usize::from(other == side);
            }
            picked.truncate(len);
            picked
        };
        let [earlier, mut later] = [0, 1].map(|side| Part {
            first: self.first,
            vertices: picked(&self.vertices, side),
            hierarchy: self.hierarchy.clone(),
            owners: self.hierarchy.owners.first().map(|owners| picked(owners, side)),
            tries_levels: self.tries_levels,
        });
        later.first += earlier.vertices.len();
        ([later, earlier], memchr::memchr_iter(SEPARATOR, sides).map(|at| self.vertices[at]).collect())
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

/// Without a hierarchy, parts are only halved along the given order.
fn dissect(team: &Team, graph: &Graph, hierarchy: Hierarchy, largest_leaf: usize, check: Check) -> Result<Dissection> {
    let size = graph.len();
    let is_halved = hierarchy.graphs.is_empty();
    let degrees = hierarchy.graphs.iter().map(|graph| graph.edges() / graph.len().max(1));
    let is_mesh = degrees.max().unwrap_or(0) <= 24.max(2 * graph.edges() / size.max(1));
    let found = Mutex::new((Dissection { order: memory::zeroed(size)?, leaves: Vec::new(), is_mesh }, Vec::new()));
    let checked = Mutex::new(Ok(()));
    let is_stopped = || {
        let mut checked = lock(&checked);
        *checked = checked.clone().and_then(|()| check());
        checked.is_err()
    };
    let whole = Part {
        first: 0,
        vertices: (0..size as u32).collect(),
        hierarchy: Arc::new(hierarchy),
        owners: None,
        tries_levels: true,
    };
    tasks::run(team, size / 2000, &mut vec![whole], |mut worker| {
        let separator = Separator::new(graph, if is_halved { 0 } else { size });
        let mut dissector =
            Dissector { graph, separator, by_degree: MinimumDegree::default(), places: memory::scratch(size) };
        while let Some(mut part) = worker.next(&mut ()) {
            if is_stopped() {
                continue;
            }
            let end = part.first + part.vertices.len();
            let sides = match part.vertices.len() > largest_leaf {
                true if is_halved => dissector.halve(&part),
                true => dissector.separate(&mut part),
                false => None,
            };
            let last = match &sides {
                Some(sides) => {
                    let (halves, separator) = part.divided(sides);
                    halves.into_iter().for_each(|half| worker.spawn(half));
                    separator
                }
                None => dissector.order_leaf(&part.vertices, is_stopped),
            };
            let (found, separators) = &mut *lock(&found);
            found.order[end - last.len()..end].copy_from_slice(&last);
            let runs = if sides.is_some() { separators } else { &mut found.leaves };
            runs.extend((!last.is_empty()).then(|| end - last.len()..end));
        }
    });
    lock(&checked).clone()?;
    let (mut found, separators) = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.leaves.sort_by_key(|leaf| leaf.start);
    follow_the_parts(team, graph, &mut found.order, separators);
    Ok(found)
}

/// Orders all but the vertices that are tied to a good part of the graph, and puts those last. They would make
/// any ordering slow, and come last in any good one.
fn with_dense_last(graph: &Graph, order: impl FnOnce(&Graph) -> Result<Dissection>) -> Result<Dissection> {
    let most = (10.0 * (graph.len() as f64).sqrt()).max(100.0) as usize;
    let degree = |vertex: &u32| graph.neighbours(*vertex as usize).len();
    let all = 0..graph.len() as u32;
    if all.clone().all(|vertex| degree(&vertex) <= most) {
        return order(graph);
    }
    let (kept, mut dense): (Vec<u32>, Vec<u32>) = all.partition(|vertex| degree(vertex) <= most);
    let mut places = vec![NONE; graph.len()];
    (0..).zip(&kept).for_each(|(place, &vertex)| places[vertex as usize] = place);
    let mut found = order(&graph.restricted(&kept, &places, |vertex| graph.weight(vertex)))?;
    found.order.iter_mut().for_each(|place| *place = kept[*place as usize]);
    dense.sort_by_key(degree);
    found.order.extend(dense);
    Ok(found)
}

pub(crate) fn nested_dissection(team: &Team, graph: &Graph, check: Check) -> Result<Dissection> {
    with_dense_last(graph, |graph| {
        let weight: usize = (0..graph.len()).map(|vertex| graph.weight(vertex) as usize).sum();
        let largest_leaf = (graph.len() / LEAVES).max(LEAF_ROWS * graph.len() / weight.max(1));
        dissect(team, graph, Hierarchy::new(team, graph)?, largest_leaf.max(16), check)
    })
}

/// On several threads, as far as the given order falls into runs that are hardly tied.
pub(crate) fn minimum_degree(team: &Team, graph: &Graph, check: Check) -> Result<Dissection> {
    with_dense_last(graph, |graph| match graph.len() > 2 * LEAST_RUN {
        true => dissect(team, graph, Hierarchy::default(), 2 * LEAST_RUN, check),
        false => {
            let order = MinimumDegree::default().order(graph.clone(), graph.len(), || false).to_vec();
            Ok(Dissection { order, leaves: Vec::new(), is_mesh: false })
        }
    })
}
