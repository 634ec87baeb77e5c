//! Solves with the factors of a whole matrix: permutes and scales, and goes from block to block.

use super::factors::{Coupling, Factors};
use super::plan::{Plan, Tie};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{one_step_at_a_time, prefetch_ahead, widest};
use crate::backend::cpu::supernodal::{Double, FEW, LOWER, MANY, Steps, Symmetry, UPPER};
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use crate::base::scalar::Op;
use std::array::from_fn;

/// The entries of the vectors that a thread permutes at a time.
const PIECE: usize = 1 << 14;

/// Which part of the factorisation is solved with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    /// These are in the order of the pivots, and know of no scaling.
    Lower,
    Upper,
}

impl<T: Double> Factors<T> {
    /// Solves for `columns` right-hand sides, which lie side by side.
    pub fn solve(&mut self, team: &Team, part: Part, op: Op, columns: usize, b: &[T], x: &mut [T]) -> Result<()> {
        let mut first = 0;
        while first < columns {
            let pass = Pass { part, op, columns, first };
            first += match (columns - first).min(self.most_columns) {
                left if left > MANY / 2 && self.most_columns >= MANY => self.substitute::<MANY>(team, pass, b, x),
                left if left > 1 && self.most_columns >= FEW => self.substitute::<FEW>(team, pass, b, x),
                _ => self.substitute::<1>(team, pass, b, x),
            }?;
        }
        Ok(())
    }

    /// Gives `W`.
    fn substitute<const W: usize>(&mut self, team: &Team, pass: Pass, b: &[T], x: &mut [T]) -> Result<usize> {
        let Pass { part, op, columns, first } = pass;
        let size = self.orders[LOWER].len();
        let count = W.min(columns - first);
        let (steps, conjugates) = pass.steps(self.plan.symmetry);
        let [into, out_of] = if op == Op::Plain { [LOWER, UPPER] } else { [UPPER, LOWER] };
        let order = &self.orders[self.stored(into)];
        let places = &self.places[self.stored(out_of)];
        let Plan { scaling, blocks, ties, .. } = &mut self.plan;
        let scales = [&scaling.rows, &scaling.columns];
        let is_whole = part == Part::Whole;
        let scaled =
            |value: T, scale: f64| if T::IS_COMPLEX && conjugates { value.conjugate() } else { value }.times(scale);
        let work = memory::aligned(&mut self.work, W * size)?.as_chunks_mut::<W>().0;
        team.for_pieces(work, PIECE / W, |lines, work| {
            if is_whole && columns == W {
                let b = b.as_chunks::<W>().0;
                return gather(work, &order[lines], b, |value, row, _| scaled(value, scales[into][row]));
            }
            for (line, out) in lines.zip(work) {
                let row = if is_whole { order[line] as usize } else { line };
                let scale = if is_whole { scales[into][row] } else { 1.0 };
                let values = &b[row * columns + first..][..count];
                *out = match values.first_chunk::<W>() {
                    Some(values) => values.map(|value| scaled(value, scale)),
                    None => from_fn(|w| values.get(w).map_or(T::ZERO, |&value| scaled(value, scale))),
                };
            }
        });
        let subtract = |work: &mut [[T; W]], to: u32, value: T, from: u32| {
            work[to as usize] = from_fn(|w| work[to as usize][w] - value * work[from as usize][w]);
        };
        let is_block = |number: usize| move |(tie, _): &(&Tie, &Coupling<T>)| tie.block as usize == number;
        let couplings = ties.iter().zip(&self.couplings);
        if op == Op::Plain {
            let mut couplings = couplings.peekable();
            for (number, block) in blocks.iter_mut().enumerate() {
                while let Some((_, entry)) = couplings.next_if(is_block(number)) {
                    subtract(work, entry.row, entry.value, entry.column);
                }
                block.solve(team, steps, &mut work[block.lines.clone()])?;
            }
        } else {
            let mut couplings = couplings.rev().peekable();
            for (number, block) in blocks.iter_mut().enumerate().rev() {
                block.solve(team, steps, &mut work[block.lines.clone()])?;
                while let Some((_, entry)) = couplings.next_if(is_block(number)) {
                    subtract(work, entry.column, entry.value, entry.row);
                }
            }
        }
        let work = &*work;
        team.for_pieces(x, PIECE / W * columns, |entries, x| {
            if is_whole && columns == W {
                let rows = entries.start / W..entries.end / W;
                let scales = &scales[out_of][rows.clone()];
                return gather(x.as_chunks_mut().0, &places[rows], work, |value, _, row| scaled(value, scales[row]));
            }
            for (row, out) in (entries.start / columns..).zip(x.chunks_exact_mut(columns)) {
                let values = &work[if is_whole { places[row] as usize } else { row }];
                let scale = if is_whole { scales[out_of][row] } else { 1.0 };
                match out[first..].first_chunk_mut::<W>() {
                    Some(out) => *out = values.map(|value| scaled(value, scale)),
                    None => out[first..].iter_mut().zip(values).for_each(|(out, &value)| *out = scaled(value, scale)),
                }
            }
        });
        Ok(W)
    }
}

/// Fills `out` with the rows at `indices`. `scaled` is given each value, its index, and its place in `out`.
#[inline(always)]
fn gather<T: Copy, const W: usize>(
    out: &mut [[T; W]],
    indices: &[u32],
    rows: &[[T; W]],
    scaled: impl Fn(T, usize, usize) -> T,
) {
    const AHEAD: usize = 24;
    widest(
        #[inline(always)]
        || {
            for (place, (out, &index)) in out.iter_mut().zip(indices).enumerate() {
                one_step_at_a_time();
                if let Some(&later) = indices.get(place + AHEAD) {
                    rows.get(later as usize).into_iter().for_each(|row| prefetch_ahead(row, 0));
                }
                let row = &rows[index as usize];
                *out = from_fn(|w| scaled(row[w], index as usize, place));
            }
        },
    );
}

/// One substitution, for the columns from `first` on.
#[derive(Clone, Copy)]
struct Pass {
    part: Part,
    op: Op,
    columns: usize,
    first: usize,
}

impl Pass {
    /// Its steps, and whether the vectors are conjugated before and after them.
    fn steps(&self, symmetry: Symmetry) -> (Steps, bool) {
        let none = Steps { forward: None, divides: false, backward: None };
        let is_plain = self.op == Op::Plain;
        // A symmetric matrix's own mirror image takes its plain steps, with the triangles exchanged.
        let (natural, [lower, upper]) = match symmetry {
            Symmetry::Hermitian => (Op::Adjoint, [UPPER, LOWER]),
            Symmetry::ComplexSymmetric => (Op::Transpose, [UPPER, LOWER]),
            Symmetry::General => (Op::Transpose, [LOWER, UPPER]),
        };
        let steps = match self.part {
            Part::Whole if is_plain => Steps::PLAIN,
            Part::Whole => Steps { forward: Some(upper), divides: true, backward: Some(lower) },
            Part::Lower if is_plain => Steps { forward: Some(LOWER), ..none },
            Part::Lower => Steps { backward: Some(lower), ..none },
            Part::Upper if is_plain => Steps { backward: Some(UPPER), ..none },
            Part::Upper => Steps { forward: Some(upper), ..none },
        };
        (steps, !is_plain && self.op != natural)
    }
}
