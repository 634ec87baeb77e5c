//! The factors of a whole matrix under one plan.

use super::plan::{Plan, Tie};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::transpose::transpose;
use crate::backend::cpu::supernodal::{Double, Failure, LOWER, Lines, Pivots, Rules, Symmetry, UPPER, ZERO_PIVOT};
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::methods::ordering::inverse;

/// Delayed pivots may add this many times the planned work, and a little more for small matrices.
const MOST_DELAY_WORK: f64 = 4.0;
const FEW_MULTIPLY_ADDS: f64 = 1e8;
const WORK_BETWEEN_LOOKS: f64 = 2e7;
/// In single precision a smaller pivot shows a condition number at which refinement is slow, or fails.
const LEAST_SINGLE_PIVOT: f64 = 2e-5;

/// How one factorisation goes about it.
#[derive(Clone, Copy)]
pub(super) struct Manner<'a> {
    pub is_single: bool,
    /// Whether a pivot that is too small for single precision ends it.
    pub has_alternative: bool,
    pub delays: bool,
    pub keeps_tiny_pivots: bool,
    pub most_bytes: f64,
    /// Is told the share that is done, and says whether to stop.
    pub watcher: &'a (dyn Fn(f64) -> bool + Sync),
}

/// A [`Tie`] as the substitution needs it.
pub(super) struct Coupling<T> {
    pub row: u32,
    pub column: u32,
    pub value: T,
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
    pub couplings: Vec<Coupling<T>>,
    /// The most columns that there is memory to solve for at once.
    pub most_columns: usize,
    pub work: Vec<T>,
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
    pub fn factor(&mut self, team: &Team, given: &Csr<T>, manner: Manner) -> Result<(), Failure> {
        let (filled, empty) = self.plan.with_empty_rows_filled(given)?;
        let a = filled.as_ref().unwrap_or(given);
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
        self.pivots = empty;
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
                zero_pivot: if manner.keeps_tiny_pivots { f64::MIN_POSITIVE } else { ZERO_PIVOT },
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
            let looks = (done / WORK_BETWEEN_LOOKS) as u64;
            done += block.cost.work;
            // Small blocks end before they would look.
            if (done / WORK_BETWEEN_LOOKS) as u64 > looks && done < cost.work && (manner.watcher)(done / cost.work) {
                return Err(Failure::Stopped);
            }
        }
        self.entries = blocks.iter().map(|block| block.entries()).sum();
        self.arrange(given);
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
}
