//! The scatter plan: where each element's values go, and which thread takes them there.
//!
//! Elements are summed in batches whose values fit the cache. Within a batch each task owns a range of rows, and
//! visits the elements in their order. So neither the batches nor the tasks change a sum.

use super::connectivity::Mesh;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::team::Team;
use crate::base::error::{Error, Result};
use crate::base::random::hash;
use crate::data::assembly::known::{LocalPattern, outside_pattern};
use crate::data::assembly::locate::{Locator, NONE};
use std::ops::Range;

/// The values of element matrices that a batch holds for each thread.
const VALUES_PER_THREAD: usize = 1 << 16;
const MOST_ELEMENTS: usize = 1 << 16;
/// The nodes that are drawn for each task, to find ranges of rows with equal work.
const SAMPLES_PER_TASK: usize = 64;

/// What the elements give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Matrix,
    Vector,
}

/// The size of some elements together: their nodes, and the pairs of nodes within each.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    nodes: usize,
    pairs: usize,
}

impl Extent {
    pub fn with_element(self, nodes: usize) -> Self {
        Extent { nodes: self.nodes + nodes, pairs: self.pairs + nodes * nodes }
    }

    /// How many values they give.
    #[inline(always)]
    pub fn values(self, form: Form, block_size: usize) -> usize {
        match form {
            Form::Matrix => self.pairs * block_size * block_size,
            Form::Vector => self.nodes * block_size,
        }
    }
}

/// The extent of the elements before one, within its batch.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub nodes: u32,
    pub pairs: u32,
}

impl Start {
    #[inline(always)]
    pub fn values(self, form: Form, block_size: usize) -> usize {
        Extent { nodes: self.nodes as usize, pairs: self.pairs as usize }.values(form, block_size)
    }
}

/// An owned node's place in an element.
#[derive(Clone, Copy)]
pub(super) struct Incidence {
    pub node: u32,
    /// Within the batch.
    pub element: u16,
    pub corner: u16,
}

/// For each incidence, the position in its node's rows of each of the element's nodes. That of a marked node is
/// the type's largest number, which lies past the row's end.
pub(super) enum Positions {
    Short(Vec<u8>),
    Long(Vec<u32>),
}

pub(super) struct Task {
    pub nodes: Range<usize>,
    pub incidences: Vec<Incidence>,
    pub positions: Positions,
}

/// Some consecutive elements of one rank.
pub(super) struct Batch {
    pub rank: usize,
    /// The first element, and the extent of those before it, among the elements that came from that rank.
    pub first: usize,
    pub before: Extent,
    /// One more than there are elements.
    pub starts: Vec<Start>,
    /// By rising nodes.
    pub tasks: Vec<Task>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where some of its elements have their values, among the batch's.
    #[inline(always)]
    pub fn span(&self, elements: Range<usize>, form: Form, block_size: usize) -> Range<usize> {
        self.starts[elements.start].values(form, block_size)..self.starts[elements.end].values(form, block_size)
    }

    /// Where it has its values, among all that come from its rank.
    pub fn span_in_rank(&self, form: Form, block_size: usize) -> Range<usize> {
        let start = self.before.values(form, block_size);
        start..start + self.starts[self.len()].values(form, block_size)
    }
}

/// A batch before it is planned.
struct Cut {
    rank: usize,
    first: usize,
    before: Extent,
    /// In the mesh.
    elements: Range<usize>,
}

#[derive(Default)]
struct Scratch {
    locator: Locator,
    columns: Vec<u32>,
    incidences: Vec<Vec<Incidence>>,
    positions: Vec<Vec<u32>>,
}

pub(super) struct Planner<'a> {
    pub team: &'a Team,
    pub mesh: &'a Mesh,
    pub local: &'a LocalPattern,
    pub block_size: usize,
    /// Names an element, given by its rank and its index among those that came from there, in an error.
    pub blame: &'a (dyn Fn(Error, usize, usize) -> Error + Sync),
}

impl Planner<'_> {
    pub fn batches(&self) -> Result<Vec<Batch>> {
        let batches = self.team.map_with(self.cuts(), Scratch::default, |scratch, cut| self.batch(&cut, scratch));
        batches.into_iter().collect()
    }

    fn cuts(&self) -> Vec<Cut> {
        let most_pairs = (self.team.threads() * VALUES_PER_THREAD / self.block_size.pow(2)).min(NONE as usize);
        let mut cuts = Vec::<Cut>::new();
        for run in &self.mesh.runs {
            let mut before = Extent::default();
            for (first, element) in run.elements.clone().enumerate() {
                let after = before.with_element(self.mesh.elements.of(element).len());
                let has_room = |cut: &&mut Cut| {
                    first > 0 && cut.elements.len() < MOST_ELEMENTS && after.pairs - cut.before.pairs <= most_pairs
                };
                match cuts.last_mut().filter(has_room) {
                    Some(cut) => cut.elements.end += 1,
                    None => cuts.push(Cut { rank: run.rank, first, before, elements: element..element + 1 }),
                }
                before = after;
            }
        }
        cuts
    }

    /// The first node of each task, and then the end of the last.
    fn bounds(&self, cut: &Cut) -> Vec<u32> {
        let nodes = self.mesh.elements.of_all(cut.elements.clone());
        let tasks = self.team.threads();
        // Drawn by hash, since a stride could meet the same corner of every element.
        let draws = (0..(SAMPLES_PER_TASK * tasks).min(nodes.len()) as u64).map(|k| hash(0, k) as usize % nodes.len());
        let mut samples: Vec<u32> = draws.map(|at| nodes[at]).filter(|&node| self.mesh.owns(node)).collect();
        samples.sort_unstable();
        let mut bounds = vec![0];
        bounds.extend((1..tasks).filter_map(|task| samples.get(samples.len() * task / tasks)));
        bounds.push(self.mesh.nodes.owned as u32);
        bounds.dedup();
        bounds
    }

    /// Asks for the rows of the elements that come soon, which in a badly ordered mesh are anywhere.
    #[inline(always)]
    fn prefetch_ahead_of(&self, element: usize) {
        let Mesh { elements, .. } = self.mesh;
        let pattern = &self.local.pattern;
        if element + 4 < elements.len() {
            for &node in elements.of(element + 4) {
                prefetch(pattern.starts().as_ptr().wrapping_add(node as usize * self.block_size));
            }
            for &node in elements.of(element + 2).iter().filter(|&&node| self.mesh.owns(node)) {
                let row = pattern.columns_of(node as usize * self.block_size).as_ptr_range();
                prefetch(row.start);
                prefetch(row.end.wrapping_sub(1));
            }
        }
    }

    fn batch(&self, cut: &Cut, scratch: &mut Scratch) -> Result<Batch> {
        let Scratch { locator, columns, incidences, positions } = scratch;
        let LocalPattern { pattern, numbering } = self.local;
        let size = self.block_size;
        let order = numbering.order();
        let bounds = self.bounds(cut);
        let inner_bounds = bounds.get(1..bounds.len() - 1).unwrap_or_default();
        incidences.resize_with(bounds.len(), Vec::new);
        positions.resize_with(bounds.len(), Vec::new);
        incidences.iter_mut().for_each(Vec::clear);
        positions.iter_mut().for_each(Vec::clear);

        let mut starts = memory::with_capacity(cut.elements.len() + 1)?;
        let mut extent = Extent::default();
        let mut longest = 0;
        starts.push(Start { nodes: 0, pairs: 0 });
        for (index, element) in cut.elements.clone().enumerate() {
            let nodes = self.mesh.elements.of(element);
            columns.clear();
            columns.extend(nodes.iter().map(|&node| node.saturating_mul(size as u32)));
            self.prefetch_ahead_of(element);
            for (corner, &node) in nodes.iter().enumerate().filter(|&(_, &node)| self.mesh.owns(node)) {
                let row = pattern.columns_of(node as usize * size);
                let found = locator.search(row, size, columns, order);
                let task = inner_bounds.partition_point(|&bound| bound <= node);
                for (&position, &column) in found.iter().zip(&*columns) {
                    if position == NONE && column != NONE {
                        let fault = outside_pattern(numbering.global(columns[corner]), numbering.global(column));
                        return Err((self.blame)(fault, cut.rank, cut.first + index));
                    }
                    positions[task].push(position);
                }
                incidences[task].push(Incidence { node, element: index as u16, corner: corner as u16 });
                longest = longest.max(row.len());
            }
            extent = extent.with_element(nodes.len());
            starts.push(Start { nodes: extent.nodes as u32, pairs: extent.pairs as u32 });
        }

        let mut tasks = Vec::new();
        for (task, bounds) in bounds.windows(2).enumerate() {
            let positions = positions[task].iter().copied();
            tasks.push(Task {
                nodes: bounds[0] as usize..bounds[1] as usize,
                incidences: memory::collected(incidences[task].iter().copied())?,
                positions: match longest <= usize::from(u8::MAX) * size {
                    true => Positions::Short(memory::collected(positions.map(|position| position as u8))?),
                    false => Positions::Long(memory::collected(positions)?),
                },
            });
        }
        Ok(Batch { rank: cut.rank, first: cut.first, before: cut.before, starts, tasks })
    }
}
