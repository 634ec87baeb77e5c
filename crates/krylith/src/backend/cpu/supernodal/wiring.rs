//! Where the substitution finds the lines of each front.
//!
//! A task has its pivots, and a slot for each later line that it touches. On the way up it sums its part of those
//! lines there, for its parent to collect, and on the way down it copies them there. So no two tasks write one place.

use super::Supernodal;
use super::product::{Double, Entry};
use super::structure::ROOT;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::error::Result;

/// Lines are numbered within a task: first its pivots, and then its slots.
pub(super) struct TaskWiring {
    /// The lines past the pivots, front after front.
    pub outer_lines: Vec<u32>,
    /// For each slot, the same line in the parent task.
    pub in_parent: Vec<u32>,
    pub tallest: usize,
}

pub(super) type Wiring = Vec<TaskWiring>;

/// The place of each line in an order.
pub(crate) fn places(order: &[u32]) -> Vec<u32> {
    let mut places = memory::scratch(order.len());
    (0..).zip(order).for_each(|(place, &line)| places[line as usize] = place);
    places
}

impl<F: Entry, T: Double> Supernodal<F, T> {
    pub(super) fn wire(&self, team: &Team, side: usize) -> Result<Wiring> {
        let structure = &*self.structure;
        let places = places(self.order(side));
        let placed = |supernode: usize| self.outer_lines(supernode, side).map(|line| places[line as usize]);
        let slots_of = |task: usize| {
            let supernodes = structure.tasks[task].supernodes.clone();
            let above = structure.tree.parents[supernodes.end - 1];
            let tops = supernodes.filter(|&supernode| above != ROOT && structure.tree.parents[supernode] == above);
            let mut slots: Vec<u32> = tops.flat_map(placed).collect();
            slots.sort_unstable();
            slots.dedup();
            slots
        };
        let slots: Vec<Vec<u32>> = (0..structure.tasks.len()).map(slots_of).collect();
        let local = |task: usize, place: u32| {
            let pivots = self.task_starts[task] as u32..self.task_starts[task + 1] as u32;
            match place < pivots.end {
                true => place - pivots.start,
                false => pivots.len() as u32 + slots[task].partition_point(|&slot| slot < place) as u32,
            }
        };
        let wire = |task: usize| {
            let supernodes = structure.tasks[task].supernodes.clone();
            let fronts = supernodes.clone().map(|supernode| self.front(supernode));
            let mut outer_lines =
                memory::with_capacity(fronts.clone().map(|front| front.shape.height - front.pivots).sum())?;
            supernodes.flat_map(placed).for_each(|place| outer_lines.push(local(task, place)));
            let parent = structure.tasks[task].parent;
            let in_parent =
                parent.iter().flat_map(|&parent| slots[task].iter().map(move |&place| local(parent, place)));
            let tallest = fronts.map(|front| front.shape.height).max().unwrap_or(0);
            Ok(TaskWiring { outer_lines, in_parent: in_parent.collect(), tallest })
        };
        let tasks = 0..structure.tasks.len();
        if structure.is_large() { team.map(tasks, wire).into_iter().collect() } else { tasks.map(wire).collect() }
    }
}
