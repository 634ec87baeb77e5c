//! The sparse direct solver: faer's L D Lᴴ or L U in double precision, on the first rank's CPU.

mod diagonal;
mod estimate;
mod factors;
mod ladder;
mod ldl;
mod limits;
mod lu;
mod notes;
mod plan;
mod substitution;
mod symmetry;
mod whole;

#[cfg(test)]
mod tests;

pub(crate) use limits::Limits;

use crate::backend::cpu::memory;
use crate::backend::executor::Device;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use notes::Note;
use std::borrow::Cow;
use std::sync::Mutex;
use whole::{Solver, Whole};

/// The inverse of a matrix, up to rounding and any replaced pivots.
pub(crate) struct Direct {
    layout: Layout,
    /// On the first rank only.
    solver: Option<Mutex<Solver>>,
    place: &'static str,
    notes: Notes,
}

enum Notes {
    Own(Vec<Note>),
    /// The first rank's, a line each.
    Received(String),
}

fn lines(notes: &[Note]) -> String {
    notes.iter().map(|note| format!("{note}\n")).collect()
}

/// The whole matrix, on the first rank. Collective.
fn gathered<T: Scalar>(a: &Matrix<T>) -> Result<Option<Whole<'_>>> {
    let ranks = a.context().communicator();
    let local = ranks.agree(a.local())?;
    if ranks.size() == 1 {
        return Whole::new(Cow::Borrowed(local)).map(Some);
    }
    // The first rank holds the parts and their concatenation.
    let bytes = 2 * (a.entry_count() * (size_of::<u32>() + size_of::<T>()) + 2 * a.shape().0 * size_of::<usize>());
    let _headroom = ranks.agree(memory::headroom(if ranks.rank() == 0 { bytes } else { 0 }))?;
    let lengths = ranks.gather((0..local.rows()).map(|row| local.span(row).len()).collect(), 0)?;
    let columns = ranks.gather(local.columns().iter().map(|&column| a.global_column(column) as u32).collect(), 0)?;
    let values = ranks.gather(local.values().to_vec(), 0)?;
    let mut starts = vec![0];
    lengths.into_iter().for_each(|length: usize| starts.push(starts[starts.len() - 1] + length));
    let whole = Csr::new(a.shape().1, starts, columns, values);
    ranks.agree((ranks.rank() == 0).then(|| Whole::new(Cow::Owned(whole))).transpose())
}

/// The matrix and a solver that has analysed it, on the first rank. Collective.
fn analysed<T: Scalar>(a: &Matrix<T>, limits: Limits) -> Result<Option<(Whole<'_>, Solver)>> {
    a.check_square()?;
    estimate::screen(a, limits)?;
    let analysed = gathered(a)?.map(|whole| {
        let solver = Solver::new(a.context().team(), &whole, limits)?;
        Ok((whole, solver))
    });
    a.context().communicator().agree(analysed.transpose())
}

/// Where the factors are, if that is not where the matrix is.
fn place(context: &Context) -> &'static str {
    match (context.communicator().size(), context.device()) {
        (1, Device::Cpu) => "",
        (1, _) => " on the CPU",
        _ => " with the matrix gathered on the CPU of rank 0",
    }
}

impl Direct {
    /// Fails before it allocates the factors if they would pass the limits. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, limits: Limits) -> Result<Self> {
        let (whole, solver) = analysed(a, limits)?.unzip();
        let mut direct = Direct {
            layout: a.layout().clone(),
            solver: solver.map(Mutex::new),
            place: place(a.context()),
            notes: Notes::Own(Vec::new()),
        };
        direct.factor(a.context(), whole)?;
        Ok(direct)
    }

    /// Fails as [`new`](Self::new) would, but factors nothing. Collective.
    pub fn check_limits<T: Scalar>(a: &Matrix<T>, limits: Limits) -> Result<()> {
        analysed(a, limits).map(drop)
    }

    fn factor(&mut self, context: &Context, whole: Option<Whole>) -> Result<()> {
        let notes = self.solver.as_ref().zip(whole).map_or(Ok(Vec::new()), |(solver, whole)| {
            lock(solver).factor(context.team(), &context.executor().tally, &whole)
        });
        let ranks = context.communicator();
        let notes = ranks.agree(notes)?;
        self.notes = match ranks.size() {
            1 => Notes::Own(notes),
            _ => Notes::Received(String::from_utf8_lossy(&ranks.broadcast(lines(&notes).into_bytes(), 0)?).into()),
        };
        Ok(())
    }

    /// Solves for whole vectors on the first rank, and does nothing on the others.
    fn solve<T: Scalar>(&self, context: &Context, op: Op, b: &[T], x: &mut [T]) {
        self.solver.iter().for_each(|solver| lock(solver).solve(&context.executor().tally, op, b, x));
    }
}

impl<T: Scalar> Operator<T> for Direct {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn domain(&self) -> Option<&Layout> {
        Some(&self.layout)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let context = x.context();
        let ranks = context.communicator();
        let layout = &self.layout;
        for vector in [x, y] {
            layout.check_same(vector.layout(), "a vector")?;
            vector.check_one_column("a vector for the direct solver")?;
        }
        if ranks.size() == 1 {
            self.solve(context, op, x.as_slice()?, y.as_mut_slice()?);
            return Ok(());
        }
        let right = ranks.gather(ranks.agree(x.as_slice())?.to_vec(), 0)?;
        let mut solution = ranks.agree(memory::zeroed(right.len()))?;
        self.solve(context, op, &right, &mut solution);
        let readers = 0..if ranks.rank() == 0 { ranks.size() } else { 0 };
        for (_, part) in ranks.exchange(readers.map(|rank| (rank, solution[layout.owned_by(rank)].to_vec())))? {
            y.array_mut().write_at(0, &part)?;
        }
        Ok(())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.factor(a.context(), gathered(a)?)
    }

    fn notes(&self) -> Vec<String> {
        let text = match &self.notes {
            Notes::Own(notes) => &lines(notes),
            Notes::Received(text) => text,
        };
        format!("direct solver{}: {text}", self.place).lines().map(String::from).collect()
    }
}
