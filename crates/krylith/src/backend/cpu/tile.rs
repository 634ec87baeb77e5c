//! The steps of a vector program, on a run of entries that fits the first-level cache.

use super::adder::Adder;
use crate::backend::program::Code;
use crate::backend::reduction::PartCount;
use crate::backend::step::{Slot, Step, Term};
use crate::base::random::uniform;
use crate::base::scalar::Scalar;
use std::ops::Range;

pub(super) const TILE: usize = 512;
/// The entries that are written at once where one column serves several.
const BURST: usize = 8;
/// The room for a temporary.
pub(super) const TEMPORARY: usize = TILE + BURST;

/// Where an operand's entries are. It does not name their type, so that a list of places can serve any program.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Read(*const ()),
    Write(*mut ()),
    Temporary(usize),
    /// One column that serves all, by way of a temporary.
    Repeated {
        column: *const (),
        temporary: usize,
    },
}

// SAFETY: the pointers stand for the program's borrows, and each task keeps to its own indices.
unsafe impl Sync for Place {}

/// A thread's view of the operands, over one tile.
pub(super) struct Tile<'a, T> {
    places: &'a [Place],
    temporaries: *mut T,
    local: Range<usize>,
}

impl<'a, T: Scalar> Tile<'a, T> {
    /// # Safety
    /// The places are those of operands of type `T` that hold the entries `local`, which no other thread uses.
    /// `temporaries` has [`TEMPORARY`] entries for each that the places name, and then `local` is within [`TILE`].
    #[inline(always)]
    pub unsafe fn new(places: &'a [Place], temporaries: &'a mut [T], local: Range<usize>) -> Self {
        Tile { places, temporaries: temporaries.as_mut_ptr(), local }
    }

    #[inline(always)]
    fn address(&self, slot: Slot) -> *mut T {
        match self.places[slot.0] {
            Place::Read(array) => array.cast::<T>().cast_mut().wrapping_add(self.local.start),
            Place::Write(array) => array.cast::<T>().wrapping_add(self.local.start),
            Place::Temporary(number) | Place::Repeated { temporary: number, .. } => {
                self.temporaries.wrapping_add(number * TEMPORARY)
            }
        }
    }

    /// Copies each row's entry of the single columns into all `columns` of their temporaries.
    #[inline(always)]
    pub fn repeat_single_columns(&mut self, columns: usize) {
        for (number, place) in self.places.iter().enumerate() {
            let Place::Repeated { column, .. } = *place else { continue };
            let out = self.address(Slot(number));
            let len = self.local.len();
            let mut row = self.local.start / columns;
            let mut row_end = (row + 1) * columns - self.local.start;
            let mut at = 0;
            while at < len {
                // SAFETY: the column has the tile's rows, and a temporary has room for a burst past the tile's end.
                unsafe { out.add(at).cast::<[T; BURST]>().write([*column.cast::<T>().add(row); BURST]) };
                at += BURST;
                // What a burst wrote past its row, the next row overwrites.
                if at >= row_end {
                    at = row_end;
                    row_end += columns;
                    row += 1;
                }
            }
        }
    }

    #[inline(always)]
    fn read(&self, slot: Slot) -> &[T] {
        // SAFETY: the operand covers the tile, and nothing writes while `self` is shared.
        unsafe { std::slice::from_raw_parts(self.address(slot), self.local.len()) }
    }

    #[inline(always)]
    fn split<const N: usize>(&mut self, out: Slot, inputs: [Slot; N]) -> (&mut [T], [&[T]; N]) {
        assert!(!inputs.contains(&out) && matches!(self.places[out.0], Place::Write(_) | Place::Temporary(_)));
        // SAFETY: a written operand overlaps no other, and only this task has this tile.
        (
            unsafe { std::slice::from_raw_parts_mut(self.address(out), self.local.len()) },
            inputs.map(|slot| self.read(slot)),
        )
    }

    /// Sets each entry of `out` from its old value and those of other operands.
    #[inline(always)]
    fn update<const N: usize>(&mut self, out: Slot, inputs: [Slot; N], entry: impl Fn(T, [T; N]) -> T) {
        let (out, inputs) = self.split(out, inputs);
        update(out, inputs, entry);
    }

    #[inline(always)]
    fn pointwise(&mut self, out: Slot, a: Slot, b: Slot, entry: impl Fn(T, T) -> T) {
        match (a == out, b == out) {
            (true, true) => self.update(out, [], |old, []| entry(old, old)),
            (true, false) => self.update(out, [b], |old, [b]| entry(old, b)),
            (false, true) => self.update(out, [a], |old, [a]| entry(a, old)),
            (false, false) => self.update(out, [a, b], |_, [a, b]| entry(a, b)),
        }
    }

    #[inline(always)]
    fn combine(&mut self, out: Slot, terms: &[Term]) {
        let term = |k: usize| {
            let factor = terms[k].factor.value();
            (T::from_parts(factor.re, factor.im), terms[k].slot)
        };
        let (a, x) = term(0);
        if terms.len() == 1 {
            return self.pointwise(out, x, x, |x, _| a * x);
        }
        let (b, y) = term(1);
        self.pointwise(out, x, y, |x, y| a * x + b * y);
        for k in (2..terms.len()).step_by(2) {
            let (a, x) = term(k);
            if k + 1 < terms.len() {
                let (b, y) = term(k + 1);
                self.update(out, [x, y], |old, [x, y]| old + a * x + b * y);
            } else {
                self.update(out, [x], |old, [x]| old + a * x);
            }
        }
    }

    /// Runs all steps. The tile's first entry has the global index `first`.
    #[inline(always)]
    pub fn run(&mut self, code: &Code, first: usize, adder: &mut Adder, peaks: &mut [f64]) {
        let mut done = PartCount::default();
        for step in &code.steps {
            match *step {
                Step::Combine { out, ref terms } => self.combine(out, &code.terms[terms.clone()]),
                Step::Fill { out, value } => self.split(out, []).0.fill(T::from_parts(value.re, value.im)),
                Step::Random { out, seed } => {
                    self.split(out, []).0.iter_mut().zip(first..).for_each(|(entry, i)| *entry = uniform(seed, i))
                }
                Step::Copy { out, from, conjugate } => {
                    self.pointwise(out, from, from, |x, _| if conjugate { x.conjugate() } else { x })
                }
                Step::Multiply { out, a, b } => self.pointwise(out, a, b, |a, b| a * b),
                Step::Divide { out, a, b } => self.pointwise(out, a, b, T::over),
                Step::Reduce(reduction) => {
                    adder.reduce(reduction, |slot| self.read(slot), done.sums, &mut peaks[done.peaks..]);
                    done += reduction.parts(T::IS_COMPLEX);
                }
            }
        }
        adder.end_tile(self.local.len());
    }
}

#[inline(always)]
fn update<T: Scalar, const N: usize>(out: &mut [T], inputs: [&[T]; N], entry: impl Fn(T, [T; N]) -> T) {
    for i in 0..out.len() {
        let mut values = [T::ZERO; N];
        for k in 0..N {
            // SAFETY: `Tile::split` gives slices of one length.
            values[k] = unsafe { *inputs[k].get_unchecked(i) };
        }
        out[i] = entry(out[i], values);
    }
}
