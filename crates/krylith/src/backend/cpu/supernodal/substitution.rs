//! Substitution over the tree: up with one triangle and D, and down with the other.

use super::panel::{CHUNK, Panel, SLACK, blocks};
use super::pivoting::invert_pair;
use super::product::{Double, Entry};
use super::structure::Structure;
use super::sweeps::{GROUP, Sweep};
use super::wiring::{TaskWiring, Wiring};
use super::{LOWER, Supernodal, Symmetry, UPPER};
use crate::backend::cpu::memory;
use crate::backend::cpu::shared::Shared;
use crate::backend::cpu::simd::{one_step_at_a_time, prefetch, widest};
use crate::backend::cpu::tasks::{self, Worker};
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use std::array::from_fn;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

/// How many right-hand sides can lie side by side, if there is not just one.
pub(crate) const FEW: usize = 4;
pub(crate) const MANY: usize = 16;

/// Below a block, so many rows are shared among threads, in pieces of about this many rows, or columns.
const LEAST_SHARED_ROWS: usize = 512;
const PIECE_ROWS: usize = 384;
const PIECE_COLUMNS: usize = 4 * GROUP;
/// The processor does not foresee a list that is read forward in runs, and backward from run to run.
const LINES_AHEAD: usize = 128;

/// What a substitution does, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Steps {
    /// Solves with L (`LOWER`) or Uᵀ (`UPPER`).
    pub forward: Option<usize>,
    /// Solves with D, which must be symmetric if the triangles are exchanged.
    pub divides: bool,
    /// Solves with Lᵀ or U.
    pub backward: Option<usize>,
}

impl Steps {
    pub const PLAIN: Steps = Steps { forward: Some(LOWER), divides: true, backward: Some(UPPER) };
}

#[derive(Default)]
pub(super) struct Workspace<T> {
    /// For each task its slots, and room for its tallest front.
    values: Vec<T>,
    starts: Vec<usize>,
    waiting: Vec<AtomicUsize>,
    ready: Vec<usize>,
}

impl<T: Double> Workspace<T> {
    pub fn new(structure: &Structure) -> Self {
        let waiting = structure.tasks.iter().map(|_| 0.into()).collect();
        Workspace { waiting, ready: Vec::with_capacity(structure.tasks.len()), ..Workspace::default() }
    }

    pub fn lay_out(&mut self, wirings: &[Wiring]) {
        self.starts = vec![0];
        for task in 0..self.waiting.len() {
            let lens = wirings.iter().map(|wiring| wiring[task].in_parent.len() + wiring[task].tallest + SLACK);
            self.starts.push(self.starts[task] + lens.max().unwrap_or(0));
        }
    }
}

/// A task's lines.
struct Local<'a, V> {
    pivots: &'a mut [V],
    slots: &'a mut [V],
}

#[inline(always)]
fn line<'a, V>(pivots: &'a [V], slots: &'a [V], line: u32) -> &'a V {
    pivots.get(line as usize).unwrap_or_else(|| &slots[line as usize - pivots.len()])
}

impl<T: Double, const W: usize> Local<'_, [T; W]> {
    #[inline(always)]
    fn add(&mut self, lines: &[u32], terms: &[[T; W]]) {
        let count = self.pivots.len();
        for (&line, terms) in lines.iter().zip(terms) {
            one_step_at_a_time();
            let line = line as usize;
            let out = if line < count { &mut self.pivots[line] } else { &mut self.slots[line - count] };
            *out = from_fn(|w| out[w] + terms[w]);
        }
    }
}

/// Stores D⁻¹ x for a front's pivots.
#[inline(always)]
fn divide<F: Entry, T: Double, const W: usize>(panel: Panel<F>, x: &[[T; W]], out: &mut [[T; W]]) {
    let mut pivot = 0;
    while pivot < out.len() {
        let diagonal: T = panel.diagonal(pivot).cast();
        let below: T = panel.subdiagonal(pivot).cast();
        if below == T::ZERO {
            let inverse = T::ONE.over(diagonal);
            out[pivot] = from_fn(|w| inverse * x[pivot][w]);
            pivot += 1;
        } else {
            let inverse = invert_pair(panel.shape.symmetry, diagonal, below, panel.diagonal(pivot + 1).cast());
            for (k, [left, right]) in inverse.into_iter().enumerate() {
                out[pivot + k] = from_fn(|w| left * x[pivot][w] + right * x[pivot + 1][w]);
            }
            pivot += 2;
        }
    }
}

/// One way through the tree with one triangle.
struct Passage<'a, F, T, const W: usize> {
    factors: &'a Supernodal<F, T>,
    side: usize,
    x: &'a Shared<'a, [T; W]>,
    values: &'a Shared<'a, [T; W]>,
    starts: &'a [usize],
}

impl<'a, F: Entry, T: Double, const W: usize> Passage<'a, F, T, W> {
    fn wiring(&self, task: usize) -> &'a TaskWiring {
        &self.factors.wirings[self.side.min(self.factors.wirings.len() - 1)][task]
    }

    #[inline(always)]
    fn sweep(&self, panel: Panel<'a, F>) -> Sweep<'a, F> {
        let is_conjugate = self.side == UPPER && self.factors.symmetry == Symmetry::Hermitian;
        Sweep { panel, side: self.side, sign: if is_conjugate { -1.0 } else { 1.0 } }
    }

    /// A task's lines, and its room for a front.
    ///
    /// # Safety
    /// This thread runs the task.
    unsafe fn own(&self, task: usize) -> (Local<'a, [T; W]>, &'a mut [[T; W]]) {
        let firsts = &self.factors.task_starts;
        // SAFETY: only its parent and its children read these, and they do not run meanwhile.
        let (pivots, values) = unsafe {
            (self.x.write(firsts[task]..firsts[task + 1]), self.values.write(self.starts[task]..self.starts[task + 1]))
        };
        let (slots, front) = values.split_at_mut(self.wiring(task).in_parent.len());
        (Local { pivots, slots }, front)
    }

    /// A task's pivots and slots.
    ///
    /// # Safety
    /// The task has ended.
    unsafe fn of_ended(&self, task: usize) -> [&'a [[T; W]]; 2] {
        let firsts = &self.factors.task_starts;
        // SAFETY: only the task itself writes these.
        unsafe {
            [self.x.read(firsts[task]..firsts[task + 1]), self.values.read(self.starts[task]..self.starts[task + 1])]
        }
    }

    #[inline(never)]
    fn push_shared(
        &self,
        worker: &Worker<usize, ()>,
        sweep: Sweep<F>,
        first: usize,
        unknowns: &[[T; W]],
        x: &mut [[T; W]],
    ) {
        let count = x.len().div_ceil(PIECE_ROWS).next_multiple_of(2);
        let x = x.as_chunks_mut().0;
        let len = x.len();
        let x = Shared::new(x);
        worker.for_each(&mut (), count, &|(), piece| {
            let chunks = len * piece / count..len * (piece + 1) / count;
            // SAFETY: the pieces do not overlap.
            let x = unsafe { x.write(chunks.clone()) };
            widest(
                #[inline(always)]
                || sweep.push(first, unknowns, first + unknowns.len() + CHUNK * chunks.start, x),
            );
        });
    }

    #[inline(never)]
    fn pull_shared(
        &self,
        worker: &Worker<usize, ()>,
        sweep: Sweep<F>,
        first: usize,
        unknowns: &mut [[T; W]],
        x: &[[T; W]],
    ) {
        let len = unknowns.len();
        let count = len.div_ceil(PIECE_COLUMNS);
        let unknowns = Shared::new(unknowns);
        worker.for_each(&mut (), count, &|(), piece| {
            let start = (count - 1 - piece) * PIECE_COLUMNS;
            // SAFETY: the pieces do not overlap.
            let unknowns = unsafe { unknowns.write(start..len.min(start + PIECE_COLUMNS)) };
            widest(
                #[inline(always)]
                || sweep.pull(first + start, unknowns, first + len, x.as_chunks().0),
            );
        });
    }

    #[inline(always)]
    fn up(&self, worker: &Worker<usize, ()>, task: usize, divides: bool) {
        let factors = self.factors;
        // SAFETY: this thread runs the task.
        let (mut local, room) = unsafe { self.own(task) };
        local.slots.fill([T::ZERO; W]);
        for &child in &factors.structure.tasks[task].children {
            // SAFETY: on the way up, a task starts when its children have ended.
            let [_, slots] = unsafe { self.of_ended(child) };
            local.add(&self.wiring(child).in_parent, slots);
        }
        let mut outer_lines = &self.wiring(task).outer_lines[..];
        let mut first = 0;
        for supernode in factors.structure.tasks[task].supernodes.clone() {
            let front = factors.front(supernode);
            let sweep = self.sweep(factors.panel(front));
            let x = &mut room[..front.shape.height + SLACK];
            let own = &mut local.pivots[first..first + front.pivots];
            x[..front.pivots].copy_from_slice(own);
            x[front.pivots..].fill([T::ZERO; W]);
            for columns in blocks(0..front.pivots) {
                let is_shared = x.len() - columns.end >= LEAST_SHARED_ROWS && columns.len() > PIECE_COLUMNS;
                let (near, far) = x.split_at_mut(if is_shared { columns.end } else { x.len() });
                sweep.forward(columns.clone(), &mut near[columns.start..]);
                if is_shared {
                    self.push_shared(worker, sweep, columns.start, &near[columns], far);
                }
            }
            let (solved, terms) = x[..front.shape.height].split_at(front.pivots);
            if divides {
                divide(sweep.panel, solved, own)
            } else {
                own.copy_from_slice(solved)
            }
            local.add(outer_lines.split_off(..terms.len()).expect("each front is wired"), terms);
            first += front.pivots;
        }
    }

    #[inline(always)]
    fn down(&self, worker: &Worker<usize, ()>, task: usize) {
        let factors = self.factors;
        // SAFETY: this thread runs the task.
        let (local, room) = unsafe { self.own(task) };
        if let Some(parent) = factors.structure.tasks[task].parent {
            // SAFETY: on the way down, a task starts when its parent has ended.
            let [pivots, slots] = unsafe { self.of_ended(parent) };
            for (out, &at) in local.slots.iter_mut().zip(&self.wiring(task).in_parent) {
                *out = *line(pivots, slots, at);
            }
        }
        let mut outer_lines = &self.wiring(task).outer_lines[..];
        let mut first = local.pivots.len();
        for supernode in factors.structure.tasks[task].supernodes.clone().rev() {
            let front = factors.front(supernode);
            let sweep = self.sweep(factors.panel(front));
            let x = &mut room[..front.shape.height + SLACK];
            x[front.shape.height..].fill([T::ZERO; W]);
            first -= front.pivots;
            x[..front.pivots].copy_from_slice(&local.pivots[first..first + front.pivots]);
            let earlier = outer_lines.len() + front.pivots - front.shape.height;
            let lines = outer_lines.split_off(earlier..).expect("each front is wired");
            prefetch(lines.as_ptr().wrapping_sub(LINES_AHEAD));
            prefetch(lines.as_ptr().wrapping_sub(LINES_AHEAD + 16));
            for (out, &at) in x[front.pivots..].iter_mut().zip(lines) {
                *out = *line(local.pivots, local.slots, at);
            }
            for columns in blocks(0..front.pivots).rev() {
                let is_shared = x.len() - columns.end >= LEAST_SHARED_ROWS && columns.len() > PIECE_COLUMNS;
                let (near, far) = x.split_at_mut(if is_shared { columns.end } else { x.len() });
                if is_shared {
                    self.pull_shared(worker, sweep, columns.start, &mut near[columns.clone()], far);
                }
                sweep.backward(columns.clone(), &mut near[columns.start..]);
            }
            local.pivots[first..first + front.pivots].copy_from_slice(&x[..front.pivots]);
        }
    }
}

impl<F: Entry, T: Double> Supernodal<F, T> {
    /// Overwrites `x`, which is in the order of the pivots.
    pub fn solve<const W: usize>(&mut self, team: &Team, steps: Steps, x: &mut [[T; W]]) -> Result<()> {
        let len = W * self.workspace.starts[self.structure.tasks.len()];
        // A refusal must come before the workspace is taken.
        memory::aligned(&mut self.workspace.values, len)?;
        let mut workspace = std::mem::take(&mut self.workspace);
        let Workspace { values, starts, waiting, ready } = &mut workspace;
        let x = Shared::new(x);
        let values = Shared::new(memory::aligned(values, len)?.as_chunks_mut::<W>().0);
        let passage = |side: usize| Passage { factors: &*self, side, x: &x, values: &values, starts };
        let tasks = &self.structure.tasks;
        let threads = if self.structure.is_large() { usize::MAX } else { 1 };
        if let Some(passage) = steps.forward.map(passage) {
            waiting.iter().zip(tasks).for_each(|(count, task)| count.store(task.children.len(), Relaxed));
            ready.extend((0..tasks.len()).rev().filter(|&task| tasks[task].children.is_empty()));
            tasks::run(team, threads, ready, |mut worker| {
                while let Some(task) = worker.next(&mut ()) {
                    widest(
                        #[inline(always)]
                        || passage.up(&worker, task, steps.divides),
                    );
                    let parent = tasks[task].parent.filter(|&parent| waiting[parent].fetch_sub(1, AcqRel) == 1);
                    parent.into_iter().for_each(|parent| worker.spawn(parent));
                }
            });
        }
        if let Some(passage) = steps.backward.map(passage) {
            ready.extend((0..tasks.len()).filter(|&task| tasks[task].parent.is_none()));
            tasks::run(team, threads, ready, |mut worker| {
                while let Some(task) = worker.next(&mut ()) {
                    widest(
                        #[inline(always)]
                        || passage.down(&worker, task),
                    );
                    tasks[task].children.iter().for_each(|&child| worker.spawn(child));
                }
            });
        }
        self.workspace = workspace;
        Ok(())
    }
}
