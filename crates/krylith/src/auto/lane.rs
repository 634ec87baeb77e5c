//! One column's solve by one engine, and the room that it takes.

use super::engine::Engine;
use super::inputs::Inputs;
use super::load::without_null_space;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::control::{Callback, Control, Interruption, Rival};
use crate::methods::lockstep::{Lane, PerLane, alone};
use crate::methods::stopwatch::Stopwatch;
use crate::methods::verdict::{Judge, Memory, Outcome, Residual};

/// With a solution in hand, even the last plan must make headway.
const PATIENCE_TO_IMPROVE: usize = 300;

/// What all columns of a round have in common.
pub(super) struct Round<'a, T: Scalar> {
    pub inputs: &'a Inputs<T>,
    pub engine: &'a Engine<T>,
    pub op: Op,
    pub watch: &'a Stopwatch,
    pub interruption: Option<&'a Interruption<'a>>,
    /// Counted from zero, and whether no engine will follow.
    pub number: usize,
    pub is_last: bool,
    pub rival: Option<Rival<'a>>,
}

pub(super) struct Column<'a, T> {
    pub number: usize,
    pub b: &'a Vector<T>,
    pub x: &'a mut Vector<T>,
    /// If not, x is zero.
    pub has_guess: bool,
    /// Whether an earlier engine's iterate could be delivered.
    pub has_solution: bool,
}

/// How one engine's solve of one column went.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub outcome: Outcome,
    pub history: Vec<f64>,
    /// The share of b that was removed, since it lay in the null space.
    pub projected: f64,
}

pub(super) struct Room<T> {
    /// Of the last column that was solved here.
    pub record: Record,
    memory: Memory<T>,
    guess: Pool<T>,
    load: Pool<T>,
}

/// A solve that is ready to run.
struct Ready<'a, T: Scalar> {
    judge: Judge<'a, T>,
    b: &'a Vector<T>,
    memory: &'a mut Memory<T>,
    control: Control<'a, T>,
}

impl<T: Scalar> Room<T> {
    pub fn new(inputs: &Inputs<T>) -> Self {
        let pool = || Pool::new(&inputs.context, &inputs.layout);
        Room {
            record: Record::default(),
            memory: Memory::new(&inputs.context, &inputs.layout),
            guess: pool(),
            load: pool(),
        }
    }

    fn prepare<'a, 'b: 'a>(
        &'a mut self,
        round: &Round<'a, T>,
        lane: Lane<'a, T>,
        column: &Column<'b, T>,
    ) -> Result<Ready<'a, T>> {
        let Round { inputs, engine, op, watch, interruption, .. } = *round;
        if column.has_guess {
            self.guess.first(1)?[0].copy_from(column.x)?;
        }
        let (b, projected) = without_null_space(inputs, op, column.b, &mut self.load)?;
        self.record.projected = projected;
        self.record.history.clear();
        let mut judge = engine.judge(inputs, op, column.number);
        judge.rule.improves_guess &= column.has_guess;
        let mut control = Control::new(lane, inputs.options.max_iters);
        control.patience = engine.patience(round.is_last).or(column.has_solution.then_some(PATIENCE_TO_IMPROVE));
        control.rival = round.rival;
        control.history = Some(&mut self.record.history);
        control.interrupt = interruption;
        control.watch = Some(watch);
        Ok(Ready { judge, b, memory: &mut self.memory, control })
    }

    pub fn solve_alone(&mut self, round: &Round<T>, column: Column<T>, callback: Option<Callback<T>>) -> Result<()> {
        let Ready { judge, b, memory, mut control } = self.prepare(round, Lane::ALONE, &column)?;
        let mut found = PerLane::new();
        if !column.has_guess && callback.is_none() && judge.substitutes() {
            judge.substitute(b, column.x, round.watch, &mut found)?;
        }
        control.callback = callback.map(|callback| callback as Callback<T>);
        let accepted = found.first().map_or(Ok(None), |found| judge.accept(found, column.x, memory, &mut control))?;
        self.record.outcome = match accepted {
            Some(outcome) => outcome,
            None => alone(judge.solve(b, column.x, memory, control))?,
        };
        Ok(())
    }

    /// With `substituted`, x holds the substitution that has left it.
    pub async fn solve_in_step(
        &mut self,
        round: &Round<'_, T>,
        lane: Lane<'_, T>,
        column: Column<'_, T>,
        substituted: Option<&Residual>,
    ) -> Result<()> {
        let Ready { judge, b, memory, mut control } = self.prepare(round, lane, &column)?;
        let accepted = substituted.map_or(Ok(None), |found| judge.accept(found, column.x, memory, &mut control))?;
        self.record.outcome = match accepted {
            Some(outcome) => outcome,
            None => judge.solve(b, column.x, memory, control).await?,
        };
        Ok(())
    }

    /// Puts back into `x` what the last column began with.
    pub fn restore(&mut self, x: &mut Vector<T>, has_guess: bool) -> Result<()> {
        if has_guess { x.copy_from(&self.guess.first(1)?[0]) } else { x.fill(T::ZERO) }
    }
}
