//! Cuts a mesh into batches, and finds where their values go.

use super::batch::{Batch, Extent, Incidence, Positions, Start, Task};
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
    drafts: Vec<Draft>,
}

/// A task while it is planned.
#[derive(Default)]
struct Draft {
    incidences: Vec<Incidence>,
    /// The first `taken` count.
    positions: Vec<u32>,
    taken: usize,
}

impl Draft {
    /// Returns the room for the incidence's positions.
    #[inline(always)]
    fn push(&mut self, incidence: Incidence, nodes: usize) -> Result<&mut [u32]> {
        let span = self.taken..self.taken + nodes;
        if span.end > self.positions.len() {
            memory::reserve(&mut self.positions, span.end)?;
            self.positions.resize(self.positions.capacity(), NONE);
        }
        self.incidences.push(incidence);
        self.taken = span.end;
        Ok(&mut self.positions[span])
    }

    fn task(&self, nodes: Range<usize>, are_rows_short: bool) -> Result<Task> {
        let positions = self.positions[..self.taken].iter().copied();
        let positions = match are_rows_short {
            true => Positions::Short(memory::collected(positions.map(|position| position as u8))?),
            false => Positions::Long(memory::collected(positions)?),
        };
        Ok(Task { nodes, incidences: memory::collected(self.incidences.iter().copied())?, positions })
    }
}

pub(super) struct Planner<'a> {
    pub team: &'a Team,
    pub mesh: &'a Mesh,
    pub local: &'a LocalPattern,
    /// Whether the pattern comes from the caller, and so may lack entries.
    pub is_given: bool,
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
        let Scratch { locator, columns, drafts } = scratch;
        let LocalPattern { pattern, numbering } = self.local;
        let size = self.block_size;
        let order = numbering.order();
        let bounds = self.bounds(cut);
        let inner_bounds = bounds.get(1..bounds.len() - 1).unwrap_or_default();
        drafts.resize_with(bounds.len(), Draft::default);
        for draft in drafts.iter_mut() {
            draft.incidences.clear();
            draft.taken = 0;
        }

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
                let draft = &mut drafts[inner_bounds.partition_point(|&bound| bound <= node)];
                let found =
                    draft.push(Incidence { node, element: index as u16, corner: corner as u16 }, nodes.len())?;
                locator.search(row, size, order, columns, found);
                if self.is_given
                    && let Some(absent) = (0..nodes.len()).find(|&k| found[k] == NONE && nodes[k] != NONE)
                {
                    let fault = outside_pattern(numbering.global(columns[corner]), numbering.global(columns[absent]));
                    return Err((self.blame)(fault, cut.rank, cut.first + index));
                }
                longest = longest.max(row.len());
            }
            extent = extent.with_element(nodes.len());
            starts.push(Start { nodes: extent.nodes as u32, pairs: extent.pairs as u32 });
        }

        let are_rows_short = longest <= usize::from(u8::MAX) * size;
        let nodes = bounds.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize);
        let tasks = nodes.zip(drafts).map(|(nodes, draft)| draft.task(nodes, are_rows_short)).collect::<Result<_>>()?;
        Ok(Batch { rank: cut.rank, first: cut.first, before: cut.before, starts, tasks })
    }
}
