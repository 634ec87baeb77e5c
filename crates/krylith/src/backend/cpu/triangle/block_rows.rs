//! One row of ILU(0) by column-major blocks. All is inlined, so that a constant size unrolls it.

use super::eliminate::{Elimination, Scratch, searches};
use super::row::small_product;
use super::schedule::Schedule;
use crate::backend::factors::Fault;
use crate::base::scalar::Scalar;

/// `out -= a b` if `subtract`, else `out = a b`.
#[inline(always)]
fn multiply<T: Scalar>(size: usize, a: &[T], b: &[T], subtract: bool, out: &mut [T]) {
    #[inline(always)]
    fn small<T: Scalar, const B: usize>(a: &[T], b: &[T], subtract: bool, out: &mut [T]) {
        let copy = |block: &[T]| -> [[T; B]; B] { block.as_chunks().0.as_chunks().0[0] };
        let (a, b, mut result) = (copy(a), copy(b), copy(out));
        for j in 0..B {
            let column = small_product(&a, &b[j]);
            (0..B).for_each(|i| result[j][i] = if subtract { result[j][i] - column[i] } else { column[i] });
        }
        out[..B * B].copy_from_slice(result.as_flattened());
    }
    match size {
        2 => small::<T, 2>(a, b, subtract, out),
        3 => small::<T, 3>(a, b, subtract, out),
        4 => small::<T, 4>(a, b, subtract, out),
        5 => small::<T, 5>(a, b, subtract, out),
        6 => small::<T, 6>(a, b, subtract, out),
        _ => any_size(size, a, b, subtract, out),
    }
}

fn any_size<T: Scalar>(size: usize, a: &[T], b: &[T], subtract: bool, out: &mut [T]) {
    for (out, factors) in out.chunks_exact_mut(size).zip(b.chunks_exact(size)).take(size) {
        if !subtract {
            out.fill(T::ZERO);
        }
        for (column, &factor) in a.chunks_exact(size).zip(factors) {
            let factor = if subtract { -factor } else { factor };
            out.iter_mut().zip(column).for_each(|(out, &value)| *out += value * factor);
        }
    }
}

#[inline(always)]
fn all_finite<T: Scalar>(values: &[T]) -> bool {
    values.iter().fold(true, |all, value| all & value.finite())
}

impl<T: Scalar> Elimination<'_, T> {
    /// Copies a block row's entries into `blocks`, with zeros where nothing is stored.
    #[inline(always)]
    fn load(&self, size: usize, row: usize, place: impl Fn(usize) -> usize, blocks: &mut [T]) {
        let area = size * size;
        let is_full = self.a.starts()[(row + 1) * size] - self.a.starts()[row * size] == blocks.len();
        if !is_full {
            blocks.fill(T::ZERO);
        }
        for i in 0..size {
            if is_full {
                let parts = blocks.chunks_exact_mut(area).zip(self.a.row(row * size + i).1.chunks_exact(size));
                parts.for_each(|(block, part)| (0..size).for_each(|j| block[j * size + i] = part[j]));
            } else {
                for (column, value) in self.a.pairs(row * size + i) {
                    blocks[place(column as usize / size) * area + column as usize % size * size + i] = value;
                }
            }
        }
    }

    /// The diagonal block takes part even if nothing is stored in it.
    #[inline(always)]
    pub unsafe fn block_row(&self, size: usize, row: usize, scratch: &mut Scratch<T>) -> Result<(), Fault> {
        let (Scratch { values, places, inverter }, area) = (scratch, size * size);
        let entries = |schedule: &Schedule, row: usize| {
            let slots = schedule.slots_of(row);
            slots.start * area..(slots.end + usize::from(!schedule.form.unit)) * area
        };
        // SAFETY: these are the row's own.
        let (left, right) = unsafe {
            (self.lower_values.write(entries(self.lower, row)), self.upper_values.write(entries(self.upper, row)))
        };
        let (columns, below, above) = (self.pattern.columns_of(row), left.len() / area, right.len() / area - 1);
        let diagonal = [row as u32];
        let all = || columns[..below].iter().chain(&diagonal).chain(&columns[columns.len() - above..]);
        let at = |column: usize| column + self.lower.reach - row;
        all().enumerate().for_each(|(place, &column)| places[at(column as usize)] = place as u32 + 1);
        let blocks = &mut values[..left.len() + right.len()];
        self.load(size, row, |column| places[at(column)] as usize - 1, blocks);

        for (here, slot) in left.chunks_exact_mut(area).enumerate() {
            let pivot = columns[here] as usize;
            // SAFETY: the row depends on `pivot`, which is done.
            let theirs = unsafe { self.upper_values.read(entries(self.upper, pivot)) };
            let (others, count) = (self.pattern.columns_of(pivot), theirs.len() / area - 1);
            let (others, (multiplier, later)) =
                (&others[others.len() - count..], blocks[here * area..].split_at_mut(area));
            let (mut own, search) = (all(), searches(columns, others));
            let (mut found, mut every) =
                (own.by_ref().filter_map(|column| others.binary_search(column).ok()), 0..count);
            while let Some(k) = if search { found.next() } else { every.next() } {
                if let Some(place) = (places[at(others[k] as usize)] as usize).checked_sub(here + 2) {
                    multiply(size, multiplier, &theirs[(count - 1 - k) * area..], true, &mut later[place * area..]);
                }
            }
            multiply(size, multiplier, &theirs[count * area..], false, slot);
        }
        all().for_each(|&column| places[at(column as usize)] = 0);

        let ((pivot, later), (slots, inverse)) =
            (blocks[below * area..].split_at(area), right.split_at_mut(above * area));
        inverse[..area].copy_from_slice(pivot);
        let regular = inverter.invert(size, inverse);
        for (slot, block) in slots.chunks_exact_mut(area).rev().zip(later.chunks_exact(area)) {
            multiply(size, inverse, block, false, slot);
        }
        match all_finite(pivot) && all_finite(left) {
            true if !regular => Err(Fault::Singular),
            true if all_finite(slots) => Ok(()),
            _ => Err(Fault::Overflow),
        }
    }
}
