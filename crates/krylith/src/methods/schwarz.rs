//! Additive Schwarz: each rank solves on runs of its own rows, and on as many of the others as overlap.
//!
//! With R the restriction to all subdomains, and R̃ that to their own rows only, it is Rᵀ B R in the symmetric form
//! and R̃ᵀ B R in the restricted one (Cai and Sarkis), which converges faster.

use super::hints::Hints;
use crate::backend::array::Array;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decomposition {
    /// On each rank.
    pub subdomains: usize,
    /// Steps in the matrix's graph, by whole blocks.
    pub overlap: usize,
    pub symmetric: bool,
}

type Hinted<'a, T> = dyn Fn(&Matrix<T>, &Hints<T>) -> Result<Node<T>> + 'a;

/// What solves on each subdomain, whose matrix is on one process and may have no rows.
#[derive(Clone, Copy)]
pub(crate) enum Solvers<'a, T: Scalar> {
    Any(&'a Hints<T>, &'a Hinted<'a, T>),
    /// They work on a vector's local entries whatever its layout, and their errors carry a row but do not name it.
    Factors(&'a dyn Fn(&Matrix<T>) -> Result<Node<T>>),
}

/// A subdomain's rows, by rising global index.
struct Rows {
    own: Range<usize>,
    /// With the overlap, if there may be any.
    extended: Option<Vec<usize>>,
}

impl Rows {
    fn len(&self) -> usize {
        self.extended.as_ref().map_or(self.own.len(), Vec::len)
    }

    fn index(&self, local: usize) -> usize {
        self.extended.as_ref().map_or(self.own.start + local, |indices| indices[local])
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|local| self.index(local))
    }

    /// Collective.
    fn matrix<T: Scalar>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        if a.layout().ranks() == 1 && self.len() == a.shape().0 {
            return Ok(a.clone());
        }
        let local = match &self.extended {
            Some(indices) => a.local_submatrix(indices)?,
            None => a.diagonal_block(self.own.clone())?,
        };
        local.with_block_size(a.block_size())
    }
}

/// Where a subdomain's entries lie in a rank's vector, and room for them on their own.
struct Staging<T> {
    places: Array<u32>,
    work: Mutex<Pool<T>>,
}

struct Subdomain<T: Scalar> {
    rows: Rows,
    solver: Node<T>,
    /// `None` if the solver works on the rank's vector itself.
    staging: Option<Staging<T>>,
}

impl<T: Scalar> Subdomain<T> {
    fn solve(&self, op: Op, b: &Vector<T>, x: &Mutex<&mut Vector<T>>) -> Result<()> {
        let Some(Staging { places, work }) = &self.staging else { return self.solver.apply_op(op, b, &mut lock(x)) };
        let mut work = lock(work);
        let [local_b, local_x] = work.take_columns(b.columns())?;
        gather(b.array(), places, local_b.array_mut())?;
        self.solver.apply_op(op, local_b, local_x)?;
        scatter(local_x.array(), places, Finish::Store, local_x.array(), lock(x).array_mut())
    }
}

/// R and R̃, which lead to a vector that holds each rank's subdomains one after another.
struct Restrictions<T> {
    all: Matrix<T>,
    own: Matrix<T>,
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Restrictions<T> {
    /// Collective.
    fn new(a: &Matrix<T>, subdomains: &[Rows], symmetric: bool) -> Result<Self> {
        let context = a.context();
        let layout = Layout::from_local_len(context.communicator(), subdomains.iter().map(Rows::len).sum())?;
        let restriction = |with_overlap: bool| {
            let mut starts = vec![0];
            let mut columns = Vec::new();
            for rows in subdomains {
                for index in rows.indices() {
                    columns.extend((with_overlap || rows.own.contains(&index)).then_some(index));
                    starts.push(columns.len());
                }
            }
            Matrix::from_rows(context, &layout, a.layout(), &starts, &columns, vec![T::ONE; columns.len()])
        };
        let all = restriction(true)?;
        let own = if symmetric { all.clone() } else { restriction(false)? };
        Ok(Restrictions { all, own, work: Mutex::new(Pool::new(context, &layout)) })
    }
}

pub(crate) struct Schwarz<T: Scalar> {
    context: Context,
    layout: Layout,
    subdomains: Vec<Subdomain<T>>,
    are_factors: bool,
    /// Only if subdomains overlap.
    restrictions: Option<Restrictions<T>>,
    /// For each `Op`, the most columns that every rank has solved for. More take memory, which one rank may lack.
    proven_columns: [AtomicUsize; 3],
    varies: bool,
    notes: Vec<String>,
}

impl<T: Scalar> Schwarz<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, decomposition: Decomposition, solvers: Solvers<T>) -> Result<Self> {
        a.check_square()?;
        let Decomposition { subdomains: count, overlap, symmetric } = decomposition;
        let ranks = a.context().communicator();
        let overlaps = overlap > 0 && count * ranks.size() > 1;
        let nodes = a.layout().local_len() / a.block_size();
        let cut = |number: usize| a.layout().owned().start + nodes * number / count * a.block_size();
        let rows_of = |number: usize| {
            let own = cut(number)..cut(number + 1);
            let extended = overlaps.then(|| a.neighbourhood(own.clone().collect(), overlap)).transpose()?;
            Ok(Rows { own, extended })
        };
        let rows: Vec<Rows> = (0..count).map(rows_of).collect::<Result<_>>()?;
        let mut schwarz = Schwarz {
            context: a.context().clone(),
            layout: a.layout().clone(),
            subdomains: Vec::new(),
            are_factors: matches!(solvers, Solvers::Factors(_)),
            restrictions: overlaps.then(|| Restrictions::new(a, &rows, symmetric)).transpose()?,
            proven_columns: Default::default(),
            varies: false,
            notes: Vec::new(),
        };
        let mut first = 0;
        for (number, rows) in rows.into_iter().enumerate() {
            let local = rows.matrix(a)?;
            let solver = match solvers {
                Solvers::Factors(factorise) => factorise(&local),
                Solvers::Any(hints, build) => {
                    let mut hints =
                        hints.restricted(a, &Vec::from_iter(rows.indices()), local.context(), local.layout())?;
                    hints.coordinates = hints.coordinates.map(|points| points.thinned(a.block_size()));
                    build(&local, &hints)
                }
            };
            let solver = ranks.agree(solver.map_err(|error| schwarz.placed(error, number, &rows)))?;
            let places = first..first + rows.len() as u32;
            first = places.end;
            let staging = (count > 1 || !schwarz.are_factors).then(|| Staging {
                places: Array::from_vec(a.context().executor(), places.collect()),
                work: Mutex::new(Pool::new(local.context(), local.layout())),
            });
            schwarz.subdomains.push(Subdomain { rows, solver, staging });
        }
        schwarz.describe()?;
        Ok(schwarz)
    }

    /// A subdomain's error, in the terms of the whole.
    fn placed(&self, error: Error, number: usize, rows: &Rows) -> Error {
        if self.are_factors {
            return error.in_global_row(|row| rows.index(row));
        }
        let rank = if self.layout.ranks() > 1 {
            format!(" of rank {}", self.context.communicator().rank())
        } else {
            String::new()
        };
        let error = error.within_part(format_args!("subdomain {}{rank}", number + 1));
        match error.row().filter(|&row| row < rows.len()) {
            Some(row) => error.at_row(rows.index(row)),
            None => error,
        }
    }

    /// Makes what the subdomains say the same on all ranks.
    fn describe(&mut self) -> Result<()> {
        let ranks = self.context.communicator();
        let solvers = || self.subdomains.iter().map(|subdomain| &subdomain.solver);
        self.varies = ranks.any(solvers().any(|solver| solver.varies()))?;
        let own = solvers().map(|solver| solver.notes()).find(|notes| !notes.is_empty());
        self.notes = shared_notes(ranks, own.unwrap_or_default())?;
        Ok(())
    }

    fn solve_subdomains(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let x = Mutex::new(x);
        let failure = Mutex::new(None);
        let solve = |(): &mut (), number: usize| {
            let subdomain = &self.subdomains[number];
            if let Err(error) = subdomain.solve(op, b, &x) {
                lock(&failure).get_or_insert(self.placed(error, number, &subdomain.rows));
            }
        };
        match self.context.device_index() {
            None => self.context.team().for_each_with(self.subdomains.len(), || (), solve),
            Some(_) => (0..self.subdomains.len()).for_each(|number| solve(&mut (), number)),
        }
        let mut outcome = lock(&failure).take().map_or(Ok(()), Err);
        let proven = &self.proven_columns[op as usize];
        if b.columns() > proven.load(Relaxed) {
            outcome = self.context.communicator().agree(outcome);
            proven.store(if outcome.is_ok() { b.columns() } else { 0 }, Relaxed);
        }
        outcome
    }
}

/// The notes of the first rank that has any, for all ranks.
fn shared_notes(communicator: &Communicator, own: Vec<String>) -> Result<Vec<String>> {
    if communicator.size() == 1 {
        return Ok(own);
    }
    let noting = communicator.all_gather(u8::from(!own.is_empty()))?;
    let Some(first) = noting.iter().position(|&notes| notes > 0) else { return Ok(own) };
    let place = match noting.iter().filter(|&&notes| notes > 0).count() {
        1 => format!("on rank {first}"),
        ranks => format!("on rank {first}, the first of {ranks} ranks with such a note"),
    };
    let text = communicator.broadcast(own.join("\n").into_bytes(), first)?;
    Ok(String::from_utf8_lossy(&text).lines().map(|note| format!("{note} ({place})")).collect())
}

impl<T: Scalar> Operator<T> for Schwarz<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let Some(Restrictions { all, own, work }) = &self.restrictions else { return self.solve_subdomains(op, b, x) };
        let [inward, outward] = if op == Op::Plain { [all, own] } else { [own, all] };
        let mut work = lock(work);
        let [extended_b, extended_x] = work.take_columns(b.columns())?;
        inward.apply(b, extended_b)?;
        self.solve_subdomains(op, extended_b, extended_x)?;
        outward.apply_op(Op::Transpose, extended_x, x)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.proven_columns = Default::default();
        for number in 0..self.subdomains.len() {
            let local = self.subdomains[number].rows.matrix(a)?;
            let refreshed = self.subdomains[number].solver.refresh(&local);
            let refreshed = refreshed.map_err(|error| self.placed(error, number, &self.subdomains[number].rows));
            self.context.communicator().agree(refreshed)?;
        }
        self.describe()
    }

    fn varies(&self) -> bool {
        self.varies
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}
