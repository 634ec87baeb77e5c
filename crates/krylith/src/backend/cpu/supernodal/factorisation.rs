//! Factors the fronts from the leaves to the roots.

use super::assembly::{Scratch, TILE_ROWS, Target};
use super::elimination::{Elimination, Hands};
use super::panel::{Panel, SLACK, Shape, SharedPanel, Tiling};
use super::pivoting::Pivoting;
use super::pivots::Pivots;
use super::product::{Double, Entry, Product};
use super::structure::{ROOT, Structure};
use super::{Front, LOWER, Lines, Supernodal, Symmetry, UPPER, packing};
use crate::backend::cpu::memory;
use crate::backend::cpu::shared::Shared;
use crate::backend::cpu::simd::widest;
use crate::backend::cpu::tasks::{self, Worker};
use crate::backend::cpu::team::Team;
use crate::base::error::{Error, Result};
use crate::base::lock;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

/// A loop with fewer multiply-adds is not worth another thread's attention.
const LEAST_SHARED_WORK: f64 = 3e5;
/// A thread's multiply-adds between two of its calls of the watcher. Each calls it, since only one may see Ctrl-C.
const WORK_BETWEEN_LOOKS: usize = 40_000_000;

pub(crate) struct Rules<'a> {
    /// The most that delayed pivots may add, in multiply-adds. With zero, pivots that fail are replaced instead.
    pub delay_work: f64,
    /// What may be taken beyond the prediction, by delayed pivots and by further threads.
    pub spare_bytes: f64,
    /// A pivot whose whole column is no larger counts as zero, and is replaced.
    pub zero_pivot: f64,
    /// A smaller pivot, below the roots, ends the factorisation.
    pub least_pivot: f64,
    /// Is told the multiply-adds done so far, now and then, and says whether to stop.
    pub watcher: &'a (dyn Fn(f64) -> bool + Sync),
}

/// Why there are no factors.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// Delayed pivots have passed their limits, or a pivot was too small or not finite.
    Pivots,
    Stopped,
    Fault(Error),
}

impl From<Error> for Failure {
    fn from(fault: Error) -> Self {
        Failure::Fault(fault)
    }
}

struct Factorisation<'a, F, T> {
    structure: &'a Structure,
    symmetry: Symmetry,
    /// For each stored triangle, what holds its columns.
    sources: &'a [Lines<'a, T>],
    rules: &'a Rules<'a>,
    arena: Shared<'a, F>,
    fronts: &'a [OnceLock<Front<F>>],
    failure: OnceLock<Failure>,
    /// Sums that end the same in any order, so that whether they pass a limit does not depend on timing.
    delay_work: AtomicU64,
    delay_bytes: AtomicU64,
    work: AtomicUsize,
    is_looking: Mutex<()>,
}

/// A thread while it leads a task.
struct Leader<'a, 'w, 'b, F, T> {
    whole: &'a Factorisation<'a, F, T>,
    worker: Worker<'w, 'b, usize, Scratch<F>>,
    scratch: Scratch<F>,
}

/// What a task has made.
#[derive(Default)]
struct Harvest {
    lines: Vec<[u32; 2]>,
    pivots: Pivots,
}

impl<F: Entry, T: Double> Factorisation<'_, F, T> {
    /// Passes on what a thread has done, once that is worth telling.
    #[inline]
    fn tell(&self, scratch: &mut Scratch<F>) {
        if scratch.weights.work < WORK_BETWEEN_LOOKS {
            return;
        }
        self.work.fetch_add(std::mem::take(&mut scratch.weights.work), Relaxed);
        if let Ok(_alone) = self.is_looking.try_lock()
            && (self.rules.watcher)(self.work.load(Relaxed) as f64)
        {
            self.failure.get_or_init(|| Failure::Stopped);
        }
    }

    /// A descendant of a front that is in hand.
    #[inline(always)]
    fn descendant(&self, supernode: usize) -> (&Front<F>, Panel<'_, F>) {
        let front = self.fronts[supernode].get().expect("descendants come first");
        let values = match front.own.is_empty() {
            // SAFETY: a front is published once it is no longer written.
            true => unsafe { self.arena.read(front.offset..front.offset + front.shape.len()) },
            false => &front.own,
        };
        (front, Panel::new(values, front.shape))
    }

    /// Counts what delayed columns add to a front, and says whether that is still allowed.
    fn allows(&self, planned: Shape, shape: Shape, is_in_arena: bool) -> bool {
        let add = |sum: &AtomicU64, term: f64| sum.fetch_add(term as u64, Relaxed) as f64 + (term as u64) as f64;
        let lines = (shape.width - planned.width) * 32;
        let bytes = lines + if is_in_arena { 0 } else { shape.len() * size_of::<F>() };
        add(&self.delay_work, shape.work() - planned.work()) <= self.rules.delay_work
            && add(&self.delay_bytes, bytes as f64) <= 0.75 * self.rules.spare_bytes
    }
}

impl<F: Entry, T: Double> Hands<F> for Leader<'_, '_, '_, F, T> {
    #[inline]
    fn share(&mut self, count: usize, work: f64, step: &(dyn Fn(&mut Scratch<F>, usize) + Sync)) -> bool {
        let whole = self.whole;
        if work < LEAST_SHARED_WORK {
            (0..count).for_each(|number| step(&mut self.scratch, number));
            return true;
        }
        self.worker.for_each(&mut self.scratch, count, &|scratch, number| {
            if whole.failure.get().is_none() {
                step(scratch, number);
                whole.tell(scratch);
            }
        });
        whole.failure.get().is_none()
    }
}

impl<F: Entry, T: Double> Leader<'_, '_, '_, F, T> {
    fn fill(&mut self, supernode: usize, target: &Target, values: &mut [F]) -> bool {
        let whole = self.whole;
        let shape = target.shape;
        values[shape.len() - SLACK..].fill(F::ZERO);
        let shared = SharedPanel::new(values, shape);
        let columns = Tiling::new(shape, 0..shape.width, usize::MAX);
        self.share(columns.len(), 8.0 * shape.len() as f64, &|_, number| {
            let tile = columns.tile(number);
            // SAFETY: tiles do not overlap.
            let out = unsafe { shared.tile(tile.side, tile.rows.clone(), tile.columns.clone()) };
            target.load(&whole.sources[tile.side], &tile, out);
        });
        let updates = whole.structure.updates(supernode);
        if updates.is_empty() {
            return true;
        }
        let tiling = Tiling::new(shape, 0..target.lines.len(), TILE_ROWS);
        self.share(tiling.len(), shape.work(), &|scratch, number| {
            let tile = tiling.tile(number);
            widest(
                #[inline(always)]
                || {
                    for update in updates {
                        let border = whole.structure.border(update.source as usize);
                        let Some([rows, columns]) = target.overlap(update, border, &tile) else { continue };
                        let (front, panel) = whole.descendant(update.source as usize);
                        if front.pivots == 0 {
                            continue;
                        }
                        let [rows, columns] =
                            [rows, columns].map(|part| front.shape.width + part.start..front.shape.width + part.end);
                        let product = Product { panel, pivots: 0..front.pivots, side: tile.side, rows, columns };
                        // SAFETY: tiles do not overlap.
                        let out = unsafe { shared.tile(tile.side, tile.rows.clone(), tile.columns.clone()) };
                        target.update(&product, border, &tile, out, scratch);
                    }
                },
            );
        })
    }

    /// Factors a front at the start of `room`, if it fits there.
    fn front(
        &mut self,
        supernode: usize,
        room: &mut Range<usize>,
        positions: &mut [u32],
        harvest: &mut Harvest,
    ) -> Result<Front<F>, Failure> {
        let whole = self.whole;
        let structure = whole.structure;
        let own_lines = structure.tree.lines(supernode);
        let border = structure.border(supernode);
        let first = harvest.lines.len();
        harvest.lines.extend(own_lines.clone().map(|line| [line as u32; 2]));
        structure.children(supernode).for_each(|child| harvest.lines.extend(&whole.descendant(child).0.delayed));
        let width = harvest.lines.len() - first;
        let shape = Shape::new(width, width + border.len(), whole.symmetry);
        let is_in_arena = shape.len() <= room.len();
        let is_as_planned = is_in_arena && width == own_lines.len();
        if !is_as_planned && !whole.allows(structure.tree.shape(supernode, whole.symmetry), shape, is_in_arena) {
            return Err(Failure::Pivots);
        }
        let offset = room.start;
        let mut own = if is_in_arena { Vec::new() } else { memory::zeroed(shape.len())? };
        let values = if is_in_arena {
            room.start += shape.len();
            // SAFETY: the room is this task's, and this part of it has not been published.
            unsafe { whole.arena.write(offset..room.start) }
        } else {
            &mut own
        };

        own_lines.clone().enumerate().for_each(|(row, line)| positions[line] = row as u32);
        (width..).zip(border).for_each(|(row, &line)| positions[line as usize] = row as u32);
        let target = Target { shape, lines: own_lines.clone(), positions };
        let is_stopped = !self.fill(supernode, &target, values);
        let mut column = own_lines.len();
        for child in structure.children(supernode).take(if width > column { usize::MAX } else { 0 }) {
            let (front, panel) = whole.descendant(child);
            target.adopt(panel, front.pivots, structure.border(child), column, values);
            column += front.delayed.len();
        }

        let is_root = structure.tree.parents[supernode] == ROOT;
        let lines = &mut harvest.lines[first..];
        let front = Pivoting { values, shape, lines, pivots: &mut harvest.pivots, zero_pivot: whole.rules.zero_pivot };
        let pivots = Elimination { front, hands: self, is_stopped }.run(!is_root && whole.rules.delay_work > 0.0);
        if !harvest.pivots.is_finite || (!is_root && harvest.pivots.least < whole.rules.least_pivot) {
            return Err(Failure::Pivots);
        }
        harvest.pivots.delayed += width - pivots;
        Ok(Front { shape, pivots, offset, own, delayed: harvest.lines.split_off(first + pivots) })
    }

    fn task(&mut self, task: usize, mut room: Range<usize>, positions: &mut [u32]) -> Result<Harvest, Failure> {
        let whole = self.whole;
        let supernodes = whole.structure.tasks[task].supernodes.clone();
        let firsts = &whole.structure.tree.firsts;
        let mut harvest = Harvest::default();
        harvest.lines.reserve((firsts[supernodes.end] - firsts[supernodes.start]) as usize);
        for supernode in supernodes {
            let front = self.front(supernode, &mut room, positions, &mut harvest)?;
            whole.tell(&mut self.scratch);
            whole.failure.get().cloned().map_or(Ok(()), Err)?;
            whole.fronts[supernode].get_or_init(|| front);
        }
        Ok(harvest)
    }
}

impl<F: Entry, T: Double> Supernodal<F, T> {
    /// Factors new values. `sources` has the matrix's columns, and then its rows. For a symmetric one it has
    /// just the rows. After a failure it may only be factored again or dropped.
    pub fn factor(&mut self, team: &Team, sources: &[Lines<T>], rules: &Rules) -> Result<Pivots, Failure> {
        let structure = &*self.structure;
        let Structure { tree, tasks, .. } = structure;
        let mut rooms = vec![0];
        for task in tasks {
            let len: usize = task.supernodes.clone().map(|node| tree.shape(node, self.symmetry).len()).sum();
            rooms.push(rooms[rooms.len() - 1] + len);
        }
        if self.arena.is_empty() {
            self.arena = memory::zeroed(rooms[tasks.len()])?;
            self.fronts = memory::with_capacity(tree.parents.len())?;
        }
        self.fronts.clear();
        self.fronts.resize_with(tree.parents.len(), OnceLock::new);
        let whole = Factorisation {
            structure,
            symmetry: self.symmetry,
            sources,
            rules,
            arena: Shared::new(&mut self.arena),
            fronts: &self.fronts,
            failure: OnceLock::new(),
            delay_work: 0.into(),
            delay_bytes: 0.into(),
            work: 0.into(),
            is_looking: Mutex::new(()),
        };
        let waiting: Vec<AtomicUsize> = tasks.iter().map(|task| task.children.len().into()).collect();
        let harvests: Vec<OnceLock<Harvest>> = tasks.iter().map(|_| OnceLock::new()).collect();
        let mut ready: Vec<usize> = (0..tasks.len()).rev().filter(|&task| tasks[task].children.is_empty()).collect();
        let affordable = 1.0 + 0.25 * rules.spare_bytes / tree.worker_bytes(size_of::<F>()) as f64;
        let refusal = Mutex::new(None);
        tasks::run(team, if structure.is_large() { affordable as usize } else { 1 }, &mut ready, |worker| {
            // A thread that finds no memory leaves the work to the others.
            let positions = packing::allocate().and_then(|()| memory::zeroed(structure.size()));
            let Ok(mut positions) = positions.map_err(|fault| *lock(&refusal) = Some(fault)) else { return };
            let mut leader = Leader { whole: &whole, worker, scratch: Scratch::default() };
            while let Some(task) = leader.worker.next(&mut leader.scratch) {
                if whole.failure.get().is_some() {
                    continue;
                }
                match leader.task(task, rooms[task]..rooms[task + 1], &mut positions) {
                    Ok(harvest) => _ = harvests[task].get_or_init(|| harvest),
                    Err(failure) => _ = whole.failure.get_or_init(|| failure),
                }
                let parent = tasks[task].parent.filter(|&parent| waiting[parent].fetch_sub(1, AcqRel) == 1);
                parent.into_iter().for_each(|parent| leader.worker.spawn(parent));
            }
        });
        whole.failure.into_inner().map_or(Ok(()), Err)?;
        let Some(harvests) = harvests.into_iter().map(OnceLock::into_inner).collect::<Option<Vec<_>>>() else {
            return Err(lock(&refusal).take().expect("no thread could start").into());
        };
        Ok(self.keep(team, &harvests)?)
    }

    /// Notes the order of the pivots, and prepares the substitution for it.
    fn keep(&mut self, team: &Team, harvests: &[Harvest]) -> Result<Pivots> {
        let pivots = harvests.iter().map(|harvest| harvest.pivots).fold(Pivots::default(), Pivots::merged);
        let order =
            |side: usize| harvests.iter().flat_map(move |harvest| harvest.lines.iter().map(move |line| line[side]));
        let sides = &[LOWER, UPPER][..self.symmetry.triangles()];
        let is_plain = pivots.delayed == 0;
        if is_plain
            && self.is_wired_plainly
            && sides.iter().all(|&side| order(side).eq(self.orders[side].iter().copied()))
        {
            return Ok(pivots);
        }
        self.is_wired_plainly = false;
        for &side in sides {
            self.orders[side] = memory::with_capacity(self.structure.size())?;
            order(side).for_each(|line| self.orders[side].push(line));
        }
        self.task_starts = vec![0];
        for harvest in harvests {
            self.task_starts.push(self.task_starts[self.task_starts.len() - 1] + harvest.lines.len());
        }
        self.wirings.clear();
        let is_mirrored = is_plain && self.order(LOWER) == self.order(UPPER);
        for &side in if is_mirrored { &sides[..1] } else { sides } {
            self.wirings.push(self.wire(team, side)?);
        }
        self.workspace.lay_out(&self.wirings);
        self.is_wired_plainly = is_plain;
        Ok(pivots)
    }
}
