//! The columns of one call. All get the engine in use, and those that it leaves unsolved get the next.

use super::attempts::{Attempt, Attempts};
use super::engine::Engine;
use super::fallbacks::{Fallbacks, is_of_the_plan};
use super::inputs::Inputs;
use super::lane::{Column, Record, Room, Round};
use super::load::{check_finite, empty_row_with_load};
use super::plan::{Origin, Plan, Scheme, Standing};
use super::reporting::{Summary, explain, in_column};
use crate::backend::cpu::supernodal::{FEW, MANY};
use crate::base::error::Result;
use crate::base::report::{Reason, StageName};
use crate::base::scalar::{Op, Scalar};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::control::{Callback, Interruption, Rival};
use crate::methods::lockstep::{Lockstep, MOST_LANES, PerLane, Sharing};
use crate::methods::projection::Projection;
use crate::methods::stopwatch::Stopwatch;
use crate::methods::verdict::Residual;

/// An engine that fails on its first so many columns is not given the rest.
const MOST_FAILURES: usize = MOST_LANES;

/// The arguments of a solve.
pub(super) struct Call<'a, 'c, T> {
    pub op: Op,
    pub b: &'a [Vector<T>],
    pub x: &'a mut [Vector<T>],
    pub callback: Option<Callback<'c, T>>,
}

/// While a column is open, its x holds the guess, so that naming a fallback gives the same result.
struct State<T> {
    is_open: bool,
    has_guess: bool,
    attempts: Option<Box<Attempts<T>>>,
}

/// A column that is still to be solved.
struct OpenColumn<'a, T> {
    number: usize,
    state: &'a mut State<T>,
    b: &'a Vector<T>,
    x: &'a mut Vector<T>,
}

/// An engine that was given up, but whose iterate may still be the best for some column.
struct Retired<T: Scalar> {
    round: usize,
    engine: Engine<T>,
    failure: String,
}

/// It keeps its storage from call to call.
pub(super) struct Columns<T> {
    states: Vec<State<T>>,
    rooms: Vec<Room<T>>,
    packed: Pool<T>,
    pub summary: Summary,
}

impl<T: Scalar> State<T> {
    fn settle(&mut self, number: usize, x: &mut Vector<T>, summary: &mut Summary) -> Result<()> {
        self.is_open = false;
        if let Some(attempts) = self.attempts.take() {
            let Attempt { plan, round, record } = attempts.settle(x)?;
            summary.add(number, &plan, round, &record);
        }
        Ok(())
    }
}

impl<T: Scalar> OpenColumn<'_, T> {
    fn column(&mut self) -> Column<'_, T> {
        let has_solution = self.state.attempts.as_ref().is_some_and(|attempts| attempts.has_solution());
        Column { number: self.number, b: self.b, x: self.x, has_guess: self.state.has_guess, has_solution }
    }

    /// Closes it if the solve in `room` has the last word, and otherwise notes the attempt.
    fn conclude(self, round: &Round<T>, room: &mut Room<T>, summary: &mut Summary) -> Result<()> {
        let OpenColumn { number, state, x, .. } = self;
        let plan = &round.engine.plan;
        let outcome = &room.record.outcome;
        tracing::debug!(solver = %plan.scheme, reason = %outcome.reason, iterations = outcome.iterations);
        let is_solved = outcome.is_delivered() && (round.is_last || !outcome.improvable);
        let is_final = is_solved || outcome.hopeless.is_some();
        if outcome.reason == Reason::Stopped || (is_solved && state.attempts.is_none()) {
            state.is_open = false;
            state.attempts = None;
            summary.add(number, plan, round.number, &room.record);
            return Ok(());
        }
        let attempt = Attempt { plan: *plan, round: round.number, record: room.record.clone() };
        state.attempts = Some(Attempts::with(state.attempts.take(), attempt, x)?);
        room.restore(x, state.has_guess)?;
        if is_final { state.settle(number, x, summary) } else { Ok(()) }
    }
}

/// Puts one substitution into each x, and gives what they leave; or nothing, if the columns do not begin so.
fn substitute_together<T: Scalar>(
    round: &Round<T>,
    columns: &mut [OpenColumn<T>],
    packed: &mut Pool<T>,
) -> Result<PerLane<Residual>> {
    let mut found = PerLane::new();
    let judge = round.engine.judge(round.inputs, round.op, 0);
    if !judge.substitutes() || round.inputs.null_space.is_some() || columns.iter().any(|column| column.state.has_guess)
    {
        return Ok(found);
    }
    let width = if columns.len() > MANY / 2 { MANY } else { FEW };
    for columns in columns.chunks_mut(width) {
        let [b, x] = packed.take_columns(width)?;
        b.pack(&columns.iter().map(|column| column.b).collect::<PerLane<_>>())?;
        judge.substitute(b, x, round.watch, &mut found)?;
        x.unpack(&mut columns.iter_mut().map(|column| &mut *column.x).collect::<PerLane<_>>())?;
    }
    Ok(found)
}

impl<T: Scalar> Columns<T> {
    pub fn new(inputs: &Inputs<T>) -> Self {
        let packed = Pool::new(&inputs.context, &inputs.layout);
        Columns { states: Vec::new(), rooms: Vec::new(), packed, summary: Summary::default() }
    }

    /// Checks the columns, and closes those that no solver could solve. Says whether any is left, or there are none.
    pub fn open(&mut self, inputs: &Inputs<T>, plan: Option<&Plan>, call: &Call<T>) -> Result<bool> {
        self.states.clear();
        self.summary.clear();
        for (number, (b, x)) in call.b.iter().zip(&*call.x).enumerate() {
            let has_guess = check_finite(b, x).map_err(|error| in_column(error, number, call.b.len()))?;
            let hopeless = empty_row_with_load(inputs, call.op, b, x)?;
            self.states.push(State { is_open: hopeless.is_none(), has_guess, attempts: None });
            if let Some(outcome) = hopeless {
                let plan = plan.copied().unwrap_or(Plan::new(Scheme::as_asked(&inputs.options), Origin::Named));
                let record = Record { history: vec![outcome.relative_residual], outcome, projected: 0.0 };
                self.summary.add(number, &plan, 0, &record);
            }
        }
        Ok(self.states.is_empty() || self.states.iter().any(|state| state.is_open))
    }

    /// Starts the open columns from what earlier solutions explain of their residuals.
    pub fn project(&mut self, inputs: &Inputs<T>, projection: &mut Projection<T>, call: &mut Call<T>) -> Result<()> {
        for ((state, b), x) in
            self.states.iter_mut().zip(call.b).zip(&mut *call.x).filter(|((state, _), _)| state.is_open)
        {
            if state.has_guess {
                let [r] = self.packed.take_columns(1)?;
                inputs.a.operator().apply(x, r)?;
                r.aypx(-T::ONE, b)?;
                projection.improve(r, x)?;
            } else {
                state.has_guess = projection.improve(b, x)?;
            }
        }
        Ok(())
    }

    /// Runs one engine after another, until each open column has had the last word. Leaves the best iterates in x.
    pub fn solve(
        &mut self,
        inputs: &mut Inputs<T>,
        plans: &mut Fallbacks<T>,
        watch: &Stopwatch,
        call: &mut Call<T>,
    ) -> Result<()> {
        let mut retired: Vec<Retired<T>> = Vec::new();
        let mut given_up = Vec::new();
        for number in 0.. {
            let is_last = !plans.has_next();
            let engine = plans.engine.as_mut().expect("built before each round");
            if !engine.is_prepared(call.op) {
                watch.enter(StageName::Setup);
            }
            self.summary.has_new_engine |= engine.begin_call(inputs, call.op, call.b.len())?;
            let interruption = inputs.interrupt.as_deref().map(Interruption::new);
            let interruption = interruption.as_ref();
            let plan = engine.plan;
            let outpace = |outlook| plans.rivals.outpace(&plan, outlook, inputs, watch);
            let is_contested =
                !is_last && !engine.has_solved && !plan.scheme.is_direct() && plan.standing != Standing::Measured;
            let rival = is_contested.then_some(&outpace as Rival);
            self.run_round(&Round { inputs, engine, op: call.op, watch, interruption, number, is_last, rival }, call)?;

            let mut attempts = self.states.iter().filter_map(|state| state.attempts.as_ref());
            let Some(last) = attempts.find(|attempts| attempts.last.round == number).map(|attempts| &attempts.last)
            else {
                break;
            };
            if self.summary.is_stopped() {
                break;
            }
            let failure = format!("{}: {}", last.plan.scheme, explain(&last.plan, &last.record.outcome));
            plans.failures.push(failure.clone());
            if is_last {
                break;
            }
            // No other plan will do better on a device that has failed.
            inputs.context.agree_on_devices()?;
            plans.rivals.book_failure(&plan, last.record.outcome.iterations);
            if let Some(iterations) = last.record.outcome.outpaced {
                plans.rivals.postpone(plan, iterations);
            }
            given_up.extend((!plans.is_stale).then_some(plan.scheme));
            retired.push(Retired { round: number, engine: plans.engine.take().expect("it has just run"), failure });
            retired.retain(|retired| self.has_best_from(retired.round));
            self.rooms.clear();
            self.summary.has_new_engine = true;
            match plans.advance(inputs, watch) {
                Err(fault) if !is_of_the_plan(&fault) => return Err(fault),
                Err(_) => break,
                Ok(()) => {}
            }
        }
        for (number, (state, x)) in self.states.iter_mut().zip(&mut *call.x).enumerate() {
            state.settle(number, x, &mut self.summary)?;
        }
        if let Some(Retired { engine, failure, .. }) =
            retired.into_iter().find(|retired| Some(retired.round) == self.summary.last_round)
        {
            plans.reinstate(engine, &failure);
        }
        if let Some(engine) = plans.engine.as_mut().filter(|_| self.summary.failure.is_none()) {
            engine.has_solved = true;
            let winner = engine.plan.scheme;
            given_up.into_iter().for_each(|scheme| plans.note_beaten(scheme));
            plans.beaten.retain(|&scheme| scheme != winner && !scheme.is_direct());
        }
        Ok(())
    }

    fn has_best_from(&self, round: usize) -> bool {
        let mut attempts = self.states.iter().filter_map(|state| state.attempts.as_ref());
        self.summary.last_round == Some(round)
            || attempts.any(|attempts| attempts.has_solution() && attempts.best.round == round)
    }

    /// Gives the open columns to one engine, as many at a time as pays.
    fn run_round(&mut self, round: &Round<T>, call: &mut Call<T>) -> Result<()> {
        let Columns { states, rooms, packed, summary } = self;
        let sharing = Sharing::new(&round.inputs.context, round.inputs.matrix());
        let is_alone = call.b.len() < sharing.least_columns() || call.callback.is_some();
        let lanes = if is_alone { 1 } else { round.engine.lanes(round.inputs, sharing) };
        let all = states.iter_mut().zip(&mut *call.x).enumerate();
        let all = all.map(|(number, (state, x))| OpenColumn { number, state, b: &call.b[number], x });
        let mut open = all.filter(|column| column.state.is_open);
        let mut tried = 0;
        let mut has_delivered = false;
        while (has_delivered || tried < MOST_FAILURES) && !summary.is_stopped() {
            let mut group: PerLane<_> = open.by_ref().take(lanes).collect();
            while rooms.len() < group.len() {
                rooms.push(Room::new(round.inputs));
            }
            match &mut group[..] {
                [] => break,
                [only] => {
                    let callback = call.callback.as_mut().map(|callback| &mut **callback as Callback<T>);
                    rooms[0].solve_alone(round, only.column(), callback)?;
                }
                several => {
                    let found = substitute_together(round, several, packed)?;
                    let tasks = rooms.iter_mut().zip(several.iter_mut().map(OpenColumn::column)).enumerate();
                    Lockstep::new(sharing).run(packed, tasks, |lane, (number, (room, column))| {
                        room.solve_in_step(round, lane, column, found.get(number))
                    })?;
                }
            }
            for (column, room) in group.into_iter().zip(rooms.iter_mut()) {
                tried += 1;
                has_delivered |= room.record.outcome.is_delivered();
                column.conclude(round, room, summary)?;
            }
        }
        Ok(())
    }
}
