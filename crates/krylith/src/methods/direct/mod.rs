//! The sparse direct solver, on the first rank's CPU.
//!
//! A [plan](plan) scales the matrix, puts good pivots on its diagonal, and splits it into [blocks](block). Each is
//! [ordered](order), and factored by [supernodes] or, with little fill, [entry by entry](simplicial). A small
//! one may be factored as a [band] instead.

mod answers;
mod ball;
mod band;
mod block;
mod diagonal;
mod estimate;
mod factors;
mod forecast;
mod limits;
mod notes;
mod order;
mod pairing;
mod plan;
mod queries;
mod refinement;
mod settings;
mod simplicial;
mod singular;
mod solver;
mod substitution;
mod supernodes;
mod symmetry;
mod whole;

#[cfg(test)]
mod tests;

pub(crate) use forecast::Forecast;
pub(crate) use queries::Factor;
pub(crate) use settings::{Precision, Settings, Watcher};
pub(crate) use substitution::Part;

use crate::backend::cpu::memory;
use crate::backend::executor::Device;
use crate::base::error::{Error, Result, ensure};
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;
use std::sync::{Arc, Mutex};
use whole::{Given, Whole};

/// The inverse of a matrix, up to rounding and any replaced pivots. Its clones share their factors.
#[derive(Clone)]
pub(crate) struct Direct {
    context: Context,
    layout: Layout,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// On the first rank only.
    solver: Option<Box<dyn Whole>>,
    is_lost: bool,
    /// The number of the factorisation that the rest tells of.
    published: usize,
    bytes: f64,
    /// The multiply-adds of a substitution.
    solve_work: usize,
    rounding: Option<f64>,
    /// The summary as text, on several ranks.
    received: Option<String>,
    /// Vectors in single precision are solved for in these.
    doubles: [Vec<f64>; 2],
}

/// The whole matrix, on the first rank. Collective.
fn gathered<T: Scalar>(a: &Matrix<T>) -> Result<Option<Given>> {
    let ranks = a.context().communicator();
    if ranks.size() == 1 {
        return Given::new(a, None).map(Some);
    }
    let whole = a.gathered()?;
    ranks.agree((ranks.rank() == 0).then(|| Given::new(a, Some(whole))).transpose())
}

impl State {
    /// Solves for whole vectors on the first rank, and does nothing on the others.
    fn solve<T: Scalar>(
        &mut self,
        context: &Context,
        part: Part,
        op: Op,
        columns: usize,
        b: &[T],
        x: &mut [T],
    ) -> Result<()> {
        let Some(solver) = &mut self.solver else { return Ok(()) };
        let team = context.team();
        let passes = if T::IS_SINGLE {
            let [load, solution] = &mut self.doubles;
            let parts: &[f32] = bytemuck::cast_slice(b);
            for buffer in [&mut *load, &mut *solution] {
                memory::reserve(buffer, parts.len().saturating_sub(buffer.len()))?;
                buffer.resize(parts.len(), 0.0);
            }
            team.fill(load, |at| parts[at].into());
            let passes = solver.solve(team, part, op, columns, load, solution)?;
            team.fill(bytemuck::cast_slice_mut(x), |at| solution[at] as f32);
            passes
        } else {
            solver.solve(team, part, op, columns, bytemuck::cast_slice(b), bytemuck::cast_slice_mut(x))?
        };
        let read = passes.div_ceil(columns.max(1)) * self.solve_work;
        context.executor().tally.kernel::<T>(passes * self.solve_work, read * size_of::<T::Double>());
        Ok(())
    }
}

impl Direct {
    /// Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, settings: &Settings) -> Result<Self> {
        Self::analysed(a, settings)?.factored::<T>()
    }

    /// Without factors as yet. Fails if they would pass the limits. Collective.
    pub fn analysed<T: Scalar>(a: &Matrix<T>, settings: &Settings) -> Result<Self> {
        a.check_square()?;
        estimate::screen(a, settings.limits())?;
        let solver = gathered(a)?.map(|given| given.analysed(a.context().team(), settings.clone()));
        let state = State { solver: a.context().communicator().agree(solver.transpose())?, ..State::default() };
        Ok(Direct { context: a.context().clone(), layout: a.layout().clone(), state: Arc::new(Mutex::new(state)) })
    }

    /// Collective.
    pub fn factored<T: Scalar>(self) -> Result<Self> {
        self.on_first_rank(|solver| solver.factor(self.context.team()))?;
        self.publish::<T>().map(|()| self)
    }

    /// Gives the other ranks the default, or the same error. Collective.
    fn on_first_rank<R: Default>(&self, call: impl FnOnce(&mut dyn Whole) -> Result<R>) -> Result<R> {
        let mut state = lock(&self.state);
        let outcome = match &mut state.solver {
            Some(solver) => call(&mut **solver),
            None => Ok(R::default()),
        };
        self.context.communicator().agree(outcome).or_else(|error| self.after(error, &mut state))
    }

    /// Notes whether an error, which all ranks have, has cost the factors. Collective.
    fn after<R>(&self, error: Error, state: &mut State) -> Result<R> {
        state.is_lost =
            self.context.communicator().any(state.solver.as_ref().is_some_and(|solver| solver.summary().is_none()))?;
        Err(error)
    }

    /// Whether a factorisation has failed or was stopped, and left no factors.
    pub fn is_lost(&self) -> bool {
        lock(&self.state).is_lost
    }

    /// Counts new factors, and tells all ranks of them. Collective.
    fn publish<T: Scalar>(&self) -> Result<()> {
        let mut state = lock(&self.state);
        state.is_lost = false;
        state.published = state.solver.as_ref().map_or(0, |solver| solver.attempts());
        let summary = state.solver.as_ref().and_then(|solver| solver.summary());
        if let Some(summary) = summary {
            state.solve_work = summary.solve_work;
            self.context.executor().tally.kernel::<T>(summary.work as usize, summary.entries * size_of::<T::Double>());
        }
        let ranks = self.context.communicator();
        state.rounding = summary.and_then(|summary| summary.rounding);
        state.bytes = summary.map_or(0.0, |summary| summary.bytes);
        if ranks.size() > 1 {
            state.bytes = ranks.fold(state.bytes, f64::max)?;
            state.rounding = ranks.broadcast(Vec::from_iter(state.rounding), 0)?.pop();
            let text =
                ranks.broadcast(summary.map(|summary| summary.to_string()).unwrap_or_default().into_bytes(), 0)?;
            state.received = Some(String::from_utf8_lossy(&text).into());
        }
        Ok(())
    }

    /// Is told of a call with so many right-hand sides, and may factor again in double precision. Says whether the
    /// factors are others than at the last call. Collective.
    pub fn expect<T: Scalar>(&self, columns: usize) -> Result<bool> {
        let attempts =
            self.on_first_rank(|solver| solver.expect(self.context.team(), columns).map(|()| solver.attempts()))?;
        let has_changed = attempts != lock(&self.state).published;
        let has_changed = self.context.communicator().any(has_changed)?;
        if has_changed { self.publish::<T>().map(|()| true) } else { Ok(false) }
    }

    /// The entries and the multiply-adds that the analysis expects. Collective.
    pub fn planned(&self) -> Result<[f64; 2]> {
        let own = self.on_first_rank(|solver| solver.planned())?;
        self.context.communicator().fold(own, |a: [f64; 2], b| [a[0] + b[0], a[1] + b[1]])
    }

    /// What the factors take of the memory budget.
    pub fn bytes(&self) -> usize {
        lock(&self.state).bytes as usize
    }

    /// The share of a known solution that a plain solve in double precision gets wrong, if it has found that.
    pub fn rounding(&self) -> Option<f64> {
        lock(&self.state).rounding
    }

    /// Solves with the matrix, or with one of its factors. Collective.
    pub fn solve<T: Scalar>(&self, part: Part, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let context = b.context();
        let ranks = context.communicator();
        let columns = b.columns();
        let op = op.for_scalar::<T>();
        [b, x].into_iter().try_for_each(|vector| self.layout.check_same(vector.layout(), "a vector"))?;
        ensure!(x.columns() == columns, "the vectors have {columns} and {} columns", x.columns());
        let mut state = lock(&self.state);
        if ranks.size() == 1 {
            return state
                .solve(context, part, op, columns, b.as_slice()?, x.as_mut_slice()?)
                .or_else(|error| self.after(error, &mut state));
        }
        let right = ranks.gather(ranks.agree(b.as_slice())?.to_vec(), 0)?;
        let solve =
            |mut solution: Vec<T>| state.solve(context, part, op, columns, &right, &mut solution).map(|()| solution);
        let solution =
            ranks.agree(memory::zeroed(right.len()).and_then(solve)).or_else(|error| self.after(error, &mut state))?;
        x.array_mut().write_at(0, &self.scattered(&solution, columns)?)
    }

    /// This rank's rows of the first rank's items, of which each row has so many. Collective.
    fn scattered<V: bytemuck::Pod + Send>(&self, whole: &[V], each: usize) -> Result<Vec<V>> {
        let ranks = self.context.communicator();
        let part = |rank: usize| {
            whole[self.layout.owned_by(rank).start * each..self.layout.owned_by(rank).end * each].to_vec()
        };
        let readers = 0..if ranks.rank() == 0 { ranks.size() } else { 0 };
        Ok(ranks.exchange(readers.map(|rank| (rank, part(rank))))?.pop().map_or_else(Vec::new, |parcel| parcel.1))
    }
}

impl<T: Scalar> Operator<T> for Direct {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.solve(Part::Whole, op, x, y)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let given = gathered(a)?;
        self.on_first_rank(|solver| given.map_or(Ok(()), |given| solver.update(a.context().team(), given)))?;
        self.publish::<T>()
    }

    fn notes(&self) -> Vec<String> {
        let place = match (self.context.communicator().size(), self.context.device()) {
            (1, Device::Cpu) => "",
            (1, _) => " on the CPU",
            _ => " with the matrix gathered on the CPU of rank 0",
        };
        let state = lock(&self.state);
        let own = || state.solver.as_ref().and_then(|solver| solver.summary()).map(|summary| summary.to_string());
        let text = state.received.clone().or_else(own).unwrap_or_default();
        format!("direct solver{place}: {text}").lines().map(String::from).collect()
    }
}
