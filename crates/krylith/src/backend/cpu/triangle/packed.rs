//! A triangle's values in the order of its schedule.

use super::row::Diagonal;
use super::schedule::Schedule;
use super::survey::dependencies;
use super::sweep::{self, Operands, Shape};
use super::window::{Stage, Window};
use crate::backend::cpu::cuts::take_front;
use crate::backend::cpu::memory;
use crate::backend::cpu::shared::Shared;
use crate::backend::cpu::strips::WIDEST;
use crate::backend::cpu::team::Team;
use crate::backend::executor::Executor;
use crate::backend::triangle::{Side, bad_diagonal};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::sync::{Arc, Mutex};

/// The largest blocks whose scratch space lies on the stack.
const LARGEST_ON_STACK: usize = 6;

pub(super) struct Packed<T> {
    pub schedule: Arc<Schedule>,
    /// A column-major block for each slot.
    pub values: Vec<T>,
    diagonal: Diagonal,
    /// Scratch space for larger blocks, which a worker takes for a stage at a time.
    spare: Mutex<Vec<Vec<T>>>,
}

impl<T: Scalar> Packed<T> {
    pub fn zeroed(schedule: Arc<Schedule>, diagonal: Diagonal) -> Result<Self> {
        assert!(
            schedule.form.unit == (diagonal == Diagonal::Unit)
                && (diagonal != Diagonal::Divisor || schedule.block == 1)
        );
        let spares = if schedule.block > LARGEST_ON_STACK { schedule.workers } else { 0 };
        Ok(Packed {
            spare: Mutex::new((0..spares).map(|_| vec![T::ZERO; schedule.block * WIDEST]).collect()),
            values: memory::zeroed(schedule.slots().saturating_mul(schedule.block.pow(2)))?,
            schedule,
            diagonal,
        })
    }

    /// Lets `fill_row` set each row's slots. Returns the smallest row for which it gave false.
    pub fn fill(&mut self, team: &Team, fill_row: impl Fn(usize, &mut [T]) -> bool + Sync) -> Option<usize> {
        let Schedule { form, block, windows, places, lens, .. } = &*self.schedule;
        let (area, diagonal, mut rest) = (block * block, usize::from(!form.unit), &mut self.values[..]);
        let tasks = windows.iter().map(|Window { rows, slots, .. }| {
            let values = take_front(&mut rest, slots.len() * area);
            (rows.clone(), slots.start, values)
        });
        let refused = team.map(tasks, |(mut rows, first_slot, values)| {
            rows.find(|&row| {
                !fill_row(
                    row,
                    &mut values[(places[row] - first_slot) * area..][..(lens[row] as usize + diagonal) * area],
                )
            })
        });
        refused.into_iter().flatten().min()
    }

    /// Takes the values of the matrix whose pattern was analysed, by scalars.
    pub fn from_csr(team: &Team, schedule: &Arc<Schedule>, csr: &Csr<T>) -> Result<Self> {
        let form = &schedule.form;
        let mut packed = Self::zeroed(schedule.clone(), if form.unit { Diagonal::Unit } else { Diagonal::Divisor })?;
        let bad_row = packed.fill(team, |row, slots| {
            let span = dependencies(csr, form, row, schedule.lens[row] as usize);
            let given = &csr.values()[span.clone()];
            (0..given.len()).for_each(|k| slots[k] = given[form.side.in_turn(given.len(), k)]);
            if form.unit {
                return true;
            }
            let at = if form.side == Side::Lower { span.end } else { span.start.wrapping_sub(1) };
            if csr.span(row).contains(&at) && csr.columns()[at] as usize == row {
                slots[given.len()] = csr.values()[at];
            }
            slots[given.len()] != T::ZERO
        });
        bad_row.map_or(Ok(packed), |row| Err(bad_diagonal(row, !csr.columns_of(row).contains(&(row as u32)))))
    }

    /// Solves T y = αx, or T y = αy without an `x`, in each column. It adds its work to the tally.
    pub fn solve(&self, executor: &Executor, alpha: T, columns: usize, x: Option<&[T]>, y: &mut [T]) {
        let Schedule { block, ref form, ref windows, .. } = *self.schedule;
        let stride = block * columns;
        let len = self.schedule.rows() * stride;
        let bytes = (self.values.len() + 2 * len) * size_of::<T>() + windows.iter().map(Window::bytes).sum::<usize>();
        executor.tally.kernel::<T>(self.values.len() * columns, bytes);

        assert!(y.len() >= len && (form.known.is_empty() || y.len() >= form.known.end * columns));
        assert!(self.values.len() == self.schedule.slots() * block * block);
        let x = x.map(|x| &x[..len]);
        let y = Shared::new(y);
        let scales = alpha != T::ONE;
        let open = |window: &Window| {
            let items = window.rows.start * stride..window.rows.end * stride;
            // SAFETY: one thread opens a window, and no other reads its rows before they are done.
            let y = unsafe { y.write(items.clone()) };
            match x {
                _ if !scales => {}
                Some(x) => y.iter_mut().zip(&x[items]).for_each(|(y, &x)| *y = alpha * x),
                None => y.iter_mut().for_each(|y| *y = alpha * *y),
            }
        };
        let shape = Shape { size: block, columns, diagonal: self.diagonal };
        let run = |on_stack: &mut [T; LARGEST_ON_STACK * WIDEST], window: &Window, stage: &Stage| {
            let x = x.filter(|_| !scales).map_or(y.at(0).cast_const(), <[T]>::as_ptr);
            let operands = Operands { values: self.values.as_ptr(), x, y: y.at(0) };
            let take = || lock(&self.spare).pop().unwrap_or_else(|| vec![T::ZERO; block * WIDEST]);
            let mut taken = (block > LARGEST_ON_STACK).then(take);
            // SAFETY: the sizes are checked above, and the traversal orders the rows.
            unsafe { sweep::solve(window, stage, shape, operands, taken.as_deref_mut().unwrap_or(on_stack)) };
            if let Some(taken) = taken {
                lock(&self.spare).push(taken);
            }
        };
        self.schedule.traverse(&executor.team, || [T::ZERO; LARGEST_ON_STACK * WIDEST], open, run);
    }
}
