//! Runs a vector program tile by tile, so that its steps meet in the first-level cache.
//!
//! Each task leaves a row of sums and peaks for each of its nodes in the [tree](crate::base::tree_sum).

use super::adder::Adder;
use super::memory;
use super::shared::Shared;
use super::simd::vectorised;
use super::team::Team;
use super::tile::{Place, TEMPORARY, TILE, Tile};
use crate::backend::cpu::cuts::take_front;
use crate::backend::program::{Code, Extent, Operand, Program};
use crate::backend::reduction::{PartCount, Partials, Values};
use crate::base::error::Result;
use crate::base::recycled::{Recyclable, Recycled, spares};
use crate::base::scalar::{Scalar, larger};
use crate::base::tree_sum::{canonical, nodes};
use std::ops::Range;

/// A power of two, like the tiles. Tasks are aligned in the global index, so that each is a node of the sum.
const TASK: usize = 16 * 1024;
/// With short tiles, the loads of a few streams overlap each other and the sums. That pays once the
/// vectors have left the core's own cache.
const SHORT_TILE: usize = 128;
const MOST_STREAMS: usize = 8;
const LEAST_BYTES: usize = 1 << 19;
/// The doubles in a pair of cache lines, which no two threads should share.
const LINES: usize = 16;

/// The caller's, for all threads: so what is allocated does not depend on which of them take part.
#[derive(Default)]
struct Workspace {
    places: Vec<Place>,
    scratch: Vec<f64>,
    rows: Vec<f64>,
}

impl Recyclable for Workspace {
    spares!(Workspace);

    #[inline]
    fn clear(&mut self) {
        self.places.clear();
    }
}

/// `len` doubles of no particular value, from the start of a pair of cache lines.
#[inline(always)]
fn room(buffer: &mut Vec<f64>, len: usize) -> &mut [f64] {
    if buffer.len() < len + LINES {
        grow(buffer, len + LINES);
    }
    let skipped = (buffer.as_ptr().addr() / size_of::<f64>()).wrapping_neg() % LINES;
    &mut buffer[skipped..][..len]
}

#[cold]
fn grow(buffer: &mut Vec<f64>, len: usize) {
    *buffer = memory::scratch(len.next_power_of_two());
}

/// How the last entries of a range are summed.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// Nothing follows, so zeros make one node of a task.
    Padded,
    /// Other ranks may hold the rest of a task, so it is cut into whole nodes.
    Open,
}

impl Ending {
    #[inline(always)]
    fn first_node(self, range: Range<usize>) -> Range<usize> {
        if self == Ending::Padded { range } else { nodes(range.clone()).next().unwrap_or(range) }
    }

    #[inline(always)]
    fn node_count(self, task: Range<usize>) -> usize {
        if self == Ending::Padded { 1 } else { nodes(task).count() }
    }
}

#[inline(always)]
fn task_count(all: &Range<usize>) -> usize {
    if all.is_empty() { 1 } else { all.end.div_ceil(TASK) - all.start / TASK }
}

#[inline(always)]
fn task_indices(all: &Range<usize>, number: usize) -> Range<usize> {
    let start = (all.start / TASK + number) * TASK;
    all.start.max(start)..all.end.min(start + TASK)
}

/// What all tasks of a program share.
struct Pass<'a> {
    code: &'a Code,
    places: &'a [Place],
    extent: &'a Extent,
    ending: Ending,
    tile_len: usize,
    /// The doubles at the start of a thread's scratch space that hold its temporaries. Its adder has the rest.
    temporaries: usize,
}

impl Pass<'_> {
    /// # Safety
    /// The places are those of operands of type `T` over the extent, and no other thread has this task.
    unsafe fn run_task<T: Scalar>(&self, task: Range<usize>, scratch: &mut [f64], mut rows: &mut [f64]) {
        vectorised(
            #[inline(always)]
            || {
                let Extent { indices: all, columns } = self.extent;
                let parts = self.code.parts;
                let (temporaries, for_adder) = scratch.split_at_mut(self.temporaries);
                let temporaries: &mut [T] = bytemuck::cast_slice_mut(temporaries);
                let mut adder = Adder::new(for_adder, parts.sums, task.len());
                let mut first = task.start;
                // A padded task has its row even if it is empty.
                while first < task.end || !rows.is_empty() {
                    let node = self.ending.first_node(first..task.end);
                    let row = take_front(&mut rows, parts.total());
                    let (sums, peaks) = row.split_at_mut(parts.sums);
                    peaks.fill(f64::NEG_INFINITY);
                    while first < node.end {
                        let end = node.end.min(first + self.tile_len);
                        // SAFETY: the caller's promise, and `run` made the room for temporaries.
                        let mut tile =
                            unsafe { Tile::new(self.places, temporaries, first - all.start..end - all.start) };
                        if *columns > 1 {
                            tile.repeat_single_columns(*columns);
                        }
                        tile.run(self.code, first, &mut adder, peaks);
                        first = end;
                    }
                    adder.end_node(sums);
                }
            },
        )
    }
}

/// Returns the code and the rows.
#[inline(always)]
fn run<'a, T: Scalar>(
    team: &Team,
    program: &'a mut Program<T>,
    extent: &Extent,
    ending: Ending,
    Workspace { places, scratch, rows }: &'a mut Workspace,
) -> Result<(&'a Code, &'a mut [f64])> {
    let all = &extent.indices;
    let (code, operands) = program.open();
    let mut temporaries = 0;
    let mut next_temporary = || {
        temporaries += 1;
        temporaries - 1
    };
    for (operand, _) in operands {
        places.push(match operand {
            Operand::Read(array) if array.columns() < extent.columns => Place::Repeated {
                column: array.host()?[..all.len().div_ceil(extent.columns)].as_ptr().cast(),
                temporary: next_temporary(),
            },
            Operand::Read(array) => Place::Read(array.host()?[..all.len()].as_ptr().cast()),
            Operand::Write(array) => Place::Write(array.host_mut()?[..all.len()].as_mut_ptr().cast()),
            Operand::Temporary => Place::Temporary(next_temporary()),
        });
    }
    let width = code.parts.total();
    let tile_len = match code.steps.len() {
        1 if places.len() <= 2 && temporaries == 0 && width == 0 => TASK,
        2.. if places.len() <= MOST_STREAMS && all.len() * size_of::<T>() >= LEAST_BYTES => SHORT_TILE,
        _ => TILE,
    };
    let temporaries = temporaries * TEMPORARY * size_of::<T>() / size_of::<f64>();
    let pass = Pass { code, places, extent, ending, tile_len, temporaries };
    let per_thread = (temporaries + Adder::doubles(code.parts.sums, all.len().min(TASK))).next_multiple_of(LINES);

    let tasks = task_count(all);
    let first_nodes = ending.node_count(task_indices(all, 0));
    if tasks == 1 {
        let rows = room(rows, first_nodes * width);
        // SAFETY: the places were just taken from the operands.
        unsafe { pass.run_task::<T>(all.clone(), room(scratch, per_thread), rows) };
        return Ok((code, rows));
    }
    // Only the first and the last task can have several nodes.
    let last_nodes = ending.node_count(task_indices(all, tasks - 1));
    let first_row = |task: usize| match task {
        0 => 0,
        _ if task < tasks => first_nodes + task - 1,
        _ => first_nodes + tasks - 2 + last_nodes,
    };
    let rows = room(rows, first_row(tasks) * width);
    let shared_rows = Shared::new(rows);
    let scratch = Shared::new(room(scratch, per_thread * team.threads().min(tasks)));
    team.for_each_returning(tasks, |thread, task| {
        // SAFETY: the same, and no other thread has this task or this thread's number.
        unsafe {
            let scratch = scratch.write(thread * per_thread..(thread + 1) * per_thread);
            let rows = shared_rows.write(first_row(task) * width..first_row(task + 1) * width);
            pass.run_task::<T>(task_indices(all, task), scratch, rows);
        }
    });
    Ok((code, rows))
}

/// Joins the rows of neighbouring nodes in pairs, until the first holds all.
fn join_rows(rows: &mut [f64], parts: PartCount) {
    let mut distance = parts.total();
    while distance < rows.len() {
        for pair in rows.chunks_mut(2 * distance).filter(|pair| pair.len() > distance) {
            let (left, right) = pair.split_at_mut(distance);
            for part in 0..parts.total() {
                left[part] = if part < parts.sums { left[part] + right[part] } else { larger(left[part], right[part]) };
            }
        }
        distance *= 2;
    }
}

/// Runs a program, and returns the values of its reductions, if it has any. Their indices then start at 0.
#[inline(always)]
pub(crate) fn evaluate<T: Scalar>(
    team: &Team,
    program: &mut Program<T>,
    extent: Extent,
) -> Result<Option<Recycled<Values>>> {
    let mut workspace = Recycled::<Workspace>::new();
    let (code, rows) = run(team, program, &extent, Ending::Padded, &mut workspace)?;
    if rows.is_empty() {
        return Ok(None);
    }
    debug_assert_eq!(extent.indices.start, 0);
    if rows.len() > code.parts.total() {
        join_rows(rows, code.parts);
    }
    let (sums, peaks) = rows.split_at(code.parts.sums);
    let mut values = Recycled::<Values>::new();
    values.extend(code.reductions(), T::IS_COMPLEX, sums.iter().copied().map(canonical), peaks);
    Ok(Some(values))
}

/// Runs a program, and returns its reductions over this rank's range.
pub(crate) fn partials<T: Scalar>(team: &Team, program: &mut Program<T>, extent: Extent) -> Result<Partials> {
    let mut workspace = Recycled::<Workspace>::new();
    let (code, rows) = run(team, program, &extent, Ending::Open, &mut workspace)?;
    let all = &extent.indices;
    let mut partials = Partials::empty(code.parts, all.start);
    let all_nodes = (0..task_count(all)).flat_map(|task| nodes(task_indices(all, task)));
    for (node, row) in all_nodes.zip(rows.chunks(code.parts.total().max(1))) {
        let (sums, peaks) = row.split_at(code.parts.sums);
        partials.sums.iter_mut().zip(sums).for_each(|(sum, &value)| sum.push(node.len(), value));
        partials.peaks.iter_mut().zip(peaks).for_each(|(peak, &value)| *peak = larger(*peak, value));
    }
    Ok(partials)
}
