//! Runs ILU(0) and IC(0) on threads.
//!
//! A row needs the same earlier rows as it does in the lower solve, so the rows follow that
//! schedule. Each is formed in scratch space, and written where solves read it.

use super::ldu::Ldu;
use super::schedule::Schedule;
use super::window::{LOOKAHEAD, Stage, Window};
use crate::backend::cpu::memory;
use crate::backend::cpu::shared::Shared;
use crate::backend::cpu::simd::{prefetch, vectorised};
use crate::backend::cpu::team::Team;
use crate::backend::factors::Fault;
use crate::base::csr::{Csr, Pattern};
use crate::base::dense::Inverter;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::sync::Mutex;

/// A factorisation under way. Its unsafe methods need the promise that the rows that `row` depends
/// on are done, and that no other thread uses `row`.
pub(super) struct Elimination<'a, T> {
    pub a: &'a Csr<T>,
    /// By blocks.
    pub pattern: &'a Pattern,
    pub lower: &'a Schedule,
    pub upper: &'a Schedule,
    pub lower_values: Shared<'a, T>,
    pub upper_values: Shared<'a, T>,
}

impl<T: Scalar> Elimination<'_, T> {
    /// Asks for what two later rows need: where the farther one lies, and the nearer one itself.
    #[inline(always)]
    fn prefetch(&self, size: usize, nearer: usize, farther: usize) {
        prefetch(&self.a.starts()[farther * size]);
        for schedule in [self.lower, self.upper] {
            prefetch(&schedule.places[farther]);
            prefetch(&schedule.lens[farther]);
        }
        let (first, end) = (self.a.starts()[nearer * size], self.a.starts()[(nearer + 1) * size]);
        for at in [first, end] {
            prefetch(self.a.columns().as_ptr().wrapping_add(at));
            prefetch(self.a.values().as_ptr().wrapping_add(at));
        }
        prefetch(self.upper_values.at(self.upper.places[nearer] * size * size));
        // Its farthest pivot has left the cache. On a grid it lies a band's width back.
        let [nearer, farther] = [nearer, farther].map(|row| row.saturating_sub(self.lower.reach));
        prefetch(&self.pattern.starts()[farther + 1]);
        prefetch(&self.upper.places[farther]);
        prefetch(&self.upper.lens[farther]);
        prefetch(self.pattern.columns().as_ptr().wrapping_add(self.pattern.starts()[nearer + 1]));
        prefetch(self.upper_values.at(self.upper.places[nearer] * size * size));
    }
}

/// A thread's space for one row.
pub(super) struct Scratch<T> {
    /// By scalars, the row's entries across the band. By blocks, they follow each other.
    pub values: Vec<T>,
    /// By blocks, 1 + each column's place in the row, across the band; 0 elsewhere.
    pub places: Vec<u32>,
    pub inverter: Inverter,
}

impl<T: Scalar> Scratch<T> {
    fn new(lower: &Schedule, upper: &Schedule) -> Result<Self> {
        let (band, longest) = (lower.reach + upper.reach + 1, lower.analysis.longest_row + upper.analysis.longest_row);
        let (values, places) = if lower.block == 1 { (band, 0) } else { (longest * lower.block.pow(2), band) };
        Ok(Scratch { values: memory::zeroed(values)?, places: memory::zeroed(places)?, inverter: Inverter::default() })
    }
}

/// Whether to search a pivot's row for a row's columns, rather than go through it. So the shorter
/// sets the cost, and a few dense rows do not make the whole quadratic.
#[inline(always)]
pub(super) fn searches(own: &[u32], others: &[u32]) -> bool {
    others.len() > 16 * own.len()
}

impl<T: Scalar> Ldu<T> {
    /// Calls `form` on each block row after those that it depends on. Fails with the smallest row that does.
    #[inline(always)]
    fn eliminate(
        &mut self,
        team: &Team,
        a: &Csr<T>,
        form: impl Fn(&Elimination<T>, usize, &mut Scratch<T>) -> Result<(), Fault> + Sync,
    ) -> Result<()> {
        let (size, lower, upper) = (self.block(), &mut self.lower.packed, &mut self.upper.packed);
        let elimination = Elimination {
            a,
            pattern: &self.lower.pattern,
            lower: &lower.schedule,
            upper: &upper.schedule,
            lower_values: Shared::new(&mut lower.values),
            upper_values: Shared::new(&mut upper.values),
        };
        let spaces = (0..lower.schedule.workers).map(|_| Scratch::new(&lower.schedule, &upper.schedule));
        let (spaces, failure) = (Mutex::new(spaces.collect::<Result<Vec<_>>>()?), Mutex::new(None));
        let run = |scratch: &mut Scratch<T>, window: &Window, stage: &Stage| {
            if lock(&failure).is_some_and(|(row, _)| row < window.rows.start) {
                return;
            }
            vectorised(
                #[inline(always)]
                || {
                    for turn in stage.turns.clone() {
                        let row = |ahead: usize| window.rows.start + window.order[turn + ahead] as usize;
                        elimination.prefetch(size, row(LOOKAHEAD / 8), row(LOOKAHEAD / 4));
                        if let Err(fault) = form(&elimination, row(0), scratch) {
                            let (failure, own) = (&mut *lock(&failure), (row(0), fault));
                            *failure = Some(failure.map_or(own, |other| own.min(other)));
                        }
                    }
                },
            );
        };
        lower.schedule.traverse(team, || lock(&spaces).pop().expect("one for each worker"), |_| (), run);
        let Some((node, fault)) = *lock(&failure) else { return Ok(()) };
        let row = node * size;
        Err(fault.explain(row, size, a.columns_of(row).contains(&(row as u32))))
    }

    /// ILU(0) of the matrix whose pattern [`for_lu`](Self::for_lu) was given.
    pub fn factor_lu(&mut self, team: &Team, a: &Csr<T>) -> Result<()> {
        let size = self.block();
        self.eliminate(
            team,
            a,
            #[inline(always)]
            // SAFETY: `eliminate` orders the rows.
            |elimination, row, scratch| unsafe {
                match size {
                    1 => elimination.lu_row(row, &mut scratch.values),
                    2 if !T::IS_COMPLEX => elimination.block_row(2, row, scratch),
                    3 if !T::IS_COMPLEX => elimination.block_row(3, row, scratch),
                    4 if !T::IS_COMPLEX => elimination.block_row(4, row, scratch),
                    5 if !T::IS_COMPLEX => elimination.block_row(5, row, scratch),
                    6 if !T::IS_COMPLEX => elimination.block_row(6, row, scratch),
                    _ => elimination.block_row(size, row, scratch),
                }
            },
        )
    }

    /// IC(0) of the matrix whose pattern [`for_cholesky`](Self::for_cholesky) was given, with its
    /// diagonal multiplied by 1 + `shift`.
    pub fn factor_cholesky(&mut self, team: &Team, a: &Csr<T>, shift: f64) -> Result<()> {
        // SAFETY: `eliminate` orders the rows.
        self.eliminate(team, a, |elimination, row, scratch| unsafe {
            elimination.cholesky_row(row, 1.0 + shift, &mut scratch.values)
        })?;
        self.upper.copy_transposed(team, &self.lower, None, true);
        Ok(())
    }
}
