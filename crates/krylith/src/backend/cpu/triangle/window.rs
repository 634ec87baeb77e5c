//! The order of the rows within a window, and how their columns are stored.
//!
//! Rows are sorted by level, so that the processor overlaps successive ones, and then by length, so
//! that it predicts their loops.

use super::pipeline::Levels;
use super::survey::{Cut, Survey};
use crate::backend::cpu::memory;
use crate::base::error::Result;
use std::ops::Range;

/// How many rows ahead a kernel may look in a window's order.
pub(super) const LOOKAHEAD: usize = 32;

/// The bits of a sort item that hold the row within its window.
const ROW_BITS: u32 = u16::BITS;

/// Rows are told apart by their lengths up to this one.
const LONGEST: u32 = 255;

/// Successive rows with the same number of dependencies.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub rows: u16,
    /// Whether the dependencies lie at the same distances from each row, as on a grid. Only the
    /// first row's are then stored.
    pub regular: bool,
    pub len: u32,
}

/// The work between two looks at another thread's progress.
pub(super) struct Stage {
    pub levels: Levels,
    /// Places in the window's order, batches and indices.
    pub turns: Range<usize>,
    pub batches: Range<usize>,
    pub first_index: usize,
    /// Among the triangle's slots.
    pub first_slot: usize,
}

impl AsRef<Levels> for Stage {
    fn as_ref(&self) -> &Levels {
        &self.levels
    }
}

/// The dependencies of each row in turn, farthest first, less the window's base, and then [`LOOKAHEAD`] zeros.
pub(super) enum Indices {
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
}

/// Neighbouring rows, whose part of the vector stays in cache.
pub(super) struct Window {
    pub rows: Range<usize>,
    pub slots: Range<usize>,
    /// The rows less the first, as they are solved, and then [`LOOKAHEAD`] zeros.
    pub order: Vec<u16>,
    pub base: usize,
    pub indices: Indices,
    pub batches: Vec<Batch>,
    pub stages: Vec<Stage>,
}

/// What a thread reuses from window to window.
#[derive(Default)]
pub(super) struct Arranger {
    items: Vec<u64>,
    spare: Vec<u64>,
    /// For each row, one whose dependencies lie at the same distances.
    shapes: Vec<u16>,
    indices: Vec<u32>,
}

impl Arranger {
    /// The rows by level, then by length, then as they are numbered.
    fn sort(&mut self, levels: &[u32], lens: &[u32]) -> Result<Vec<u16>> {
        const DIGIT: u32 = 11;
        let Arranger { items, spare, .. } = self;
        let lowest = levels.iter().fold(u32::MAX, |least, &level| least.min(level));
        let longest = lens.iter().fold(0, |most, &len| most.max(len)).min(LONGEST);
        // Lengths rise and fall in turn, so that a batch goes on into the next level.
        let key = |(&level, &len): (&u32, &u32)| {
            let len = if level % 2 == 0 { len.min(longest) } else { longest.saturating_sub(len) };
            u64::from(level - lowest) * u64::from(longest + 1) + u64::from(len)
        };
        items.clear();
        items.extend(levels.iter().zip(lens).map(key).enumerate().map(|(row, key)| key << ROW_BITS | row as u64));
        spare.resize(items.len(), 0);
        let bits = u64::BITS - items.iter().fold(0, |all, item| all | item).leading_zeros();
        for shift in (ROW_BITS..bits).step_by(DIGIT as usize) {
            let digit = |item: u64| (item >> shift) as usize % (1 << DIGIT);
            let (mut next, mut total, sorted) = ([0u32; 1 << DIGIT], 0, &mut spare[..]);
            items.iter().for_each(|&item| next[digit(item)] += 1);
            next.iter_mut().for_each(|count| total += std::mem::replace(count, total));
            for &item in items.iter() {
                sorted[next[digit(item)] as usize] = item;
                next[digit(item)] += 1;
            }
            std::mem::swap(items, spare);
        }
        let mut order = memory::with_capacity(items.len() + LOOKAHEAD)?;
        order.extend(items.iter().map(|&item| item as u16).chain([0; LOOKAHEAD]));
        Ok(order)
    }

    /// Compares each row with the last one of its length that had a new shape.
    fn find_shapes(&mut self, survey: &Survey, rows: Range<usize>) {
        let mut models = [(0, &[][..]); LONGEST as usize + 1];
        self.shapes.clear();
        self.shapes.extend(rows.enumerate().map(|(number, row)| {
            let own = survey.dependencies(row);
            let (model, theirs) = &mut models[own.len().min(LONGEST as usize)];
            let shift = (number - *model) as u32;
            if own.len() != theirs.len() || own.iter().zip(*theirs).any(|(a, b)| a.wrapping_sub(*b) != shift) {
                (*model, *theirs) = (number, own);
            }
            *model as u16
        }));
    }

    /// Also sets `places` to each row's first slot.
    pub fn arrange(&mut self, survey: &Survey, Cut { rows, slots }: &Cut, places: &mut [usize]) -> Result<Window> {
        assert!(rows.len() < 1 << ROW_BITS);
        let (levels, lens) = (&survey.levels[rows.clone()], &survey.lens[rows.clone()]);
        let order = self.sort(levels, lens)?;
        self.find_shapes(survey, rows.clone());
        let (shapes, indices, diagonal) = (&self.shapes[..], &mut self.indices, usize::from(!survey.form.unit));
        let (mut batches, mut stages, mut turn, mut slot) = (Vec::new(), Vec::new(), 0, slots.start);
        indices.clear();
        while turn < rows.len() {
            let (first_turn, first_batch, first_index, first_slot) = (turn, batches.len(), indices.len(), slot);
            let mut room = survey.grain.stage.div_ceil(survey.block);
            while room > 0 && turn < rows.len() {
                let (first, rest) = (order[turn] as usize, &order[turn..rows.len()]);
                let len = lens[first] as usize;
                let count = rest
                    .iter()
                    .take(room.div_ceil(len + 1))
                    .take_while(|&&row| lens[row as usize] == lens[first])
                    .count();
                let alike = rest[..count].iter().all(|&row| shapes[row as usize] == shapes[first]);
                rest[..count]
                    .iter()
                    .enumerate()
                    .for_each(|(k, &row)| places[row as usize] = slot + k * (len + diagonal));
                (slot, room) = (slot + count * (len + diagonal), room.saturating_sub(count * (len + 1)));
                let regular = alike && count > 1 && len > 0;
                for &row in &rest[..if regular { 1 } else { count }] {
                    let columns = survey.dependencies(rows.start + row as usize);
                    indices.extend((0..len).map(|k| columns[survey.form.side.in_turn(len, k)]));
                }
                batches.push(Batch { rows: count as u16, regular, len: len as u32 });
                turn += count;
            }
            let levels = Levels { first: levels[order[first_turn] as usize], last: levels[order[turn - 1] as usize] };
            let (turns, batches) = (first_turn..turn, first_batch..batches.len());
            stages.push(Stage { levels, turns, batches, first_index, first_slot });
        }
        let first = indices.first().map_or(0, |&index| index);
        let (base, top) = indices.iter().fold((first, first), |(base, top), &index| (base.min(index), top.max(index)));
        indices.extend([base; LOOKAHEAD]);
        let indices = match u16::try_from(top - base) {
            Ok(_) => Indices::Narrow(memory::collected(indices.iter().map(|index| (index - base) as u16))?),
            Err(_) => Indices::Wide(memory::collected(indices.iter().map(|index| index - base))?),
        };
        Ok(Window { rows: rows.clone(), slots: slots.clone(), order, base: base as usize, indices, batches, stages })
    }
}

impl Window {
    /// All that a solve reads of it.
    pub fn bytes(&self) -> usize {
        let indices = match &self.indices {
            Indices::Narrow(indices) => size_of_val(&indices[..]),
            Indices::Wide(indices) => size_of_val(&indices[..]),
        };
        indices + size_of_val(&self.order[..]) + size_of_val(&self.batches[..])
    }
}
