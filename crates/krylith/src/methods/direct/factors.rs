//! The factors of a whole matrix under one plan, and substitution with them.

use super::plan::{Plan, Tie};
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{one_step_at_a_time, prefetch_ahead, widest};
use crate::backend::cpu::sparse::transpose::transpose;
use crate::backend::cpu::supernodal::{
    Double, FEW, Failure, LOWER, Lines, MANY, Pivots, Rules, Steps, Symmetry, UPPER,
};
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Op;
use crate::methods::ordering::inverse;
use std::array::from_fn;

/// Delayed pivots may add this many times the planned work, and a little more for small matrices.
const MOST_DELAY_WORK: f64 = 4.0;
const FEW_MULTIPLY_ADDS: f64 = 1e8;
/// In single precision a smaller pivot shows a condition number at which refinement is slow, or fails.
const LEAST_SINGLE_PIVOT: f64 = 2e-5;
/// The entries of the vectors that a thread permutes at a time.
const PIECE: usize = 1 << 14;

/// How one factorisation goes about it.
#[derive(Clone, Copy)]
pub(super) struct Manner<'a> {
    pub is_single: bool,
    /// Whether a pivot that is too small for single precision ends it.
    pub has_alternative: bool,
    pub delays: bool,
    pub most_bytes: f64,
    /// Is told the share that is done, and says whether to stop.
    pub watcher: &'a (dyn Fn(f64) -> bool + Sync),
}

/// Which part of the factorisation is solved with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    /// These are in the order of the pivots, and know of no scaling.
    Lower,
    Upper,
}

/// A [`Tie`] as the substitution needs it.
struct Coupling<T> {
    row: u32,
    column: u32,
    value: T,
}

pub(super) struct Factors<T: Double> {
    pub plan: Plan<T>,
    pub is_single: bool,
    pub pivots: Pivots,
    /// The stored ones.
    pub entries: usize,
    /// The matrix's row and its column at each pivot, and the pivot of each.
    pub orders: [Vec<u32>; 2],
    pub places: [Vec<u32>; 2],
    couplings: Vec<Coupling<T>>,
    /// The most columns that there is memory to solve for at once.
    most_columns: usize,
    work: Vec<T>,
}

impl<T: Double> Plan<T> {
    /// The rows (`LOWER`) of some lines, or from the transpose their columns.
    fn lines<'a>(
        orders: &'a [Vec<u32>; 2],
        places: &'a [Vec<u32>; 2],
        scales: [&'a [f64]; 2],
        side: usize,
        matrix: &'a Csr<T>,
        lines: &std::ops::Range<usize>,
    ) -> Lines<'a, T> {
        Lines {
            matrix,
            order: &orders[side][lines.clone()],
            places: &places[1 - side],
            first: lines.start as u32,
            row_scales: scales[side],
            column_scales: scales[1 - side],
        }
    }
}

impl<T: Double> Factors<T> {
    pub fn new(plan: Plan<T>) -> Self {
        Factors {
            plan,
            is_single: false,
            pivots: Pivots::default(),
            entries: 0,
            orders: Default::default(),
            places: Default::default(),
            couplings: Vec::new(),
            most_columns: 1,
            work: Vec::new(),
        }
    }

    /// After a failure they may only be factored again or dropped.
    pub fn factor(&mut self, team: &Team, a: &Csr<T>, manner: Manner) -> Result<(), Failure> {
        let Plan { symmetry, scaling, orders, places, blocks, cost, .. } = &mut self.plan;
        self.is_single = manner.is_single;
        blocks.iter_mut().for_each(|block| block.set_precision(manner.is_single));
        let spare = (manner.most_bytes - cost.bytes + if manner.is_single { cost.single_saving } else { 0.0 }).max(0.0);
        // A substitution's vector, and at most as much again for the tasks' slots.
        let column_bytes = (2 * a.rows() * size_of::<T>()) as f64;
        self.most_columns = (0.25 * spare / column_bytes) as usize;
        let needs_columns = *symmetry == Symmetry::General && blocks.iter().any(|block| block.is_supernodal());
        let transposed = needs_columns.then(|| transpose(team, a, false)).transpose()?;
        let scales = [&scaling.rows[..], &scaling.columns[..]];
        self.pivots = Pivots::default();
        let mut done = 0.0;
        let factor_entries = cost.entries.max(1.0);
        for block in blocks.iter_mut() {
            let start = block.lines.start;
            let share = block.cost.entries / factor_entries;
            let rules = Rules {
                delay_work: if manner.delays {
                    MOST_DELAY_WORK * block.cost.work + share * FEW_MULTIPLY_ADDS
                } else {
                    0.0
                },
                spare_bytes: 0.75 * share * spare,
                least_pivot: if manner.is_single && manner.has_alternative { LEAST_SINGLE_PIVOT } else { 0.0 },
                watcher: &|work| (manner.watcher)(((done + work) / cost.work).min(1.0)),
            };
            let rows = Plan::lines(orders, places, scales, LOWER, a, &block.lines);
            let columns =
                transposed.as_ref().map(|matrix| Plan::lines(orders, places, scales, UPPER, matrix, &block.lines));
            let mut pivots = block.factor(team, rows, columns, &rules)?;
            if pivots.replaced() > 0 {
                pivots.first_replaced = orders[LOWER][start + pivots.first_replaced as usize];
            }
            self.pivots = self.pivots.merged(pivots);
            done += block.cost.work;
        }
        self.entries = blocks.iter().map(|block| block.entries()).sum();
        self.arrange(a);
        Ok(())
    }

    /// Joins the plan's order with the blocks' pivoting, and gathers what lies between the blocks.
    fn arrange(&mut self, a: &Csr<T>) {
        let Plan { scaling, orders, blocks, ties, symmetry, .. } = &self.plan;
        for side in 0..symmetry.triangles() {
            let mut order = memory::scratch::<u32>(a.rows());
            for block in blocks {
                let planned = &orders[side][block.lines.clone()];
                let out = &mut order[block.lines.clone()];
                match block.order(side) {
                    Some(own) => out.iter_mut().zip(own).for_each(|(out, &line)| *out = planned[line as usize]),
                    None => out.copy_from_slice(planned),
                }
            }
            if order != self.orders[side] {
                self.places[side] = inverse(&order);
                self.orders[side] = order;
            }
        }
        self.couplings.clear();
        self.couplings.extend(ties.iter().map(|&Tie { row, at, .. }| {
            let row = row as usize;
            let column = a.columns()[at] as usize;
            let value = a.values()[at].times(scaling.rows[row]).times(scaling.columns[column]);
            Coupling { row: self.places[LOWER][row], column: self.places[UPPER][column], value }
        }));
    }

    /// Which of `orders` and `places` is that of the rows (`LOWER`) or of the columns.
    pub fn stored(&self, side: usize) -> usize {
        side.min(self.plan.symmetry.triangles() - 1)
    }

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
