//! A solver whose inputs come one call at a time, and which is set up when it is first needed.

use crate::arguments::{Array, invalid};
use crate::matrix::{AnyMatrix, Csr, KrylithScalar};
use crate::queries::Query;
use krylith::memory::collected;
use krylith::{
    Communicator, ErrorKind, Factors, Matrix, Op, Options, Report, Result, Reuse, Scalar, Solver, SolverBuilder, Vector,
};
use std::any::Any;
use std::convert::identity;
use std::iter::repeat_n;

pub enum Input {
    PcMatrix(Box<dyn AnyMatrix>),
    NullSpace(Array),
    NearNull(Array),
    /// A column for each point, and the dimension.
    Coordinates(Array, usize),
    Gradient(Csr),
    Fields(Array),
    BlockSizes(Array),
}

/// A [`Session`] of any scalar type.
pub trait AnySession: Send {
    fn ranks(&self) -> &Communicator;
    fn scalar(&self) -> KrylithScalar;
    fn set(&mut self, input: Input) -> Result<()>;
    fn set_up(&mut self) -> Result<()>;
    /// Sets it up as factors, now and from now on.
    fn factor(&mut self) -> Result<()>;
    fn update(&mut self, a: Option<Box<dyn AnyMatrix>>, pc: Option<Box<dyn AnyMatrix>>, reuse: Reuse) -> Result<()>;
    fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()>;

    /// # Safety
    /// `x` is writable.
    unsafe fn solve(&mut self, op: Op, b: Array, guess: Array, x: Array) -> Result<Report>;

    /// # Safety
    /// The arrays for the answer are writable.
    unsafe fn answer(&mut self, query: Query) -> Result<()>;
}

enum Built<T: Scalar> {
    Solver(Solver<T>),
    Factors(Factors<T>),
}

pub struct Session<T: Scalar> {
    a: Matrix<T>,
    options: Options,
    pc_matrix: Option<Matrix<T>>,
    null_space: Vec<Vector<T>>,
    near_null: Vec<Vector<T>>,
    coordinates: Option<(Vec<f64>, usize)>,
    gradient: Option<Matrix<T>>,
    fields: Option<Vec<u32>>,
    block_sizes: Option<Vec<usize>>,
    is_factors: bool,
    solver: Option<Built<T>>,
    /// Where solves run. The caller's `x` is written last, so that a refusal leaves it alone.
    solutions: Vec<T>,
}

fn of_type<T: Scalar>(matrix: Box<dyn AnyMatrix>) -> Result<Matrix<T>> {
    let matrix = (matrix as Box<dyn Any>).downcast().map(|matrix| *matrix);
    matrix.map_err(|_| invalid("the matrix has another scalar type than the solver".into()))
}

fn copied<N: Copy>(items: &[N]) -> Result<Vec<N>> {
    collected(items.iter().copied())
}

fn not_negative<N>(given: &[i32], what: &str, convert: fn(u32) -> N) -> Result<Vec<N>> {
    match given.iter().find(|&&item| item < 0) {
        Some(item) => Err(invalid(format!("{what} is {item}, but cannot be negative"))),
        None => collected(given.iter().map(|&item| convert(item as u32))),
    }
}

impl<T: Scalar> Session<T> {
    pub fn new(a: Matrix<T>, options: Options) -> Self {
        Session {
            a,
            options,
            pc_matrix: None,
            null_space: Vec::new(),
            near_null: Vec::new(),
            coordinates: None,
            gradient: None,
            fields: None,
            block_sizes: None,
            is_factors: false,
            solver: None,
            solutions: Vec::new(),
        }
    }

    fn rows(&self) -> usize {
        self.a.layout().local_len()
    }

    /// Checks the arrays of a solve, and puts the guess into `solutions`.
    fn start_from(&mut self, b: Array, guess: Array, x: Array) -> Result<()> {
        let guess = (!guess.is_null()).then_some(guess);
        [b, x].iter().chain(&guess).try_for_each(|array| array.check::<T>(self.rows()))?;
        if b.overlaps::<T>(&x)? {
            return Err(invalid("`b` and `x` overlap".into()));
        }
        let len = self.rows() * b.columns();
        if len > self.solutions.capacity() {
            self.solutions = Vec::new();
            self.solutions = collected(repeat_n(T::ZERO, len))?;
        }
        self.solutions.clear();
        match guess {
            Some(guess) => self.solutions.extend_from_slice(guess.read()?),
            None => self.solutions.resize(len, T::ZERO),
        }
        Ok(())
    }

    fn built(&self) -> Result<Built<T>> {
        let copies = |vectors: &[Vector<T>]| vectors.iter().map(Vector::duplicate).collect::<Result<_>>();
        let mut builder = Solver::builder(&self.a).options(&self.options);
        builder = builder.null_space(copies(&self.null_space)?).near_null(copies(&self.near_null)?);
        if let Some(matrix) = &self.pc_matrix {
            builder = builder.pc_matrix(matrix);
        }
        if let Some(matrix) = &self.gradient {
            builder = builder.gradient(matrix);
        }
        let builder = self.ranks().agree(self.with_hints(builder))?;
        if self.is_factors { builder.build_factors().map(Built::Factors) } else { builder.build().map(Built::Solver) }
    }

    fn with_hints(&self, mut builder: SolverBuilder<T>) -> Result<SolverBuilder<T>> {
        if let Some((points, dimension)) = &self.coordinates {
            builder = builder.coordinates(copied(points)?, *dimension);
        }
        if let Some(labels) = &self.fields {
            builder = builder.fields(copied(labels)?);
        }
        if let Some(sizes) = &self.block_sizes {
            builder = builder.block_sizes(copied(sizes)?);
        }
        Ok(builder)
    }

    fn solver(&mut self) -> Result<&mut Built<T>> {
        if self.solver.is_none() {
            self.solver = Some(self.built()?);
        }
        Ok(self.solver.as_mut().expect("it has been built"))
    }
}

impl<T: Scalar> AnySession for Session<T> {
    fn ranks(&self) -> &Communicator {
        self.a.context().communicator()
    }

    fn scalar(&self) -> KrylithScalar {
        self.a.scalar()
    }

    fn set(&mut self, input: Input) -> Result<()> {
        let ranks = self.ranks().clone();
        match input {
            Input::PcMatrix(_) if self.is_factors => return Err(invalid("factors take no `pc_matrix`".into())),
            Input::PcMatrix(matrix) => self.pc_matrix = Some(of_type(matrix)?),
            Input::NullSpace(given) => self.null_space = given.vectors(&self.a, "the null space")?,
            Input::NearNull(given) => self.near_null = given.vectors(&self.a, "the near-null space")?,
            Input::Coordinates(given, dimension) => {
                self.coordinates = Some((ranks.agree(given.read().and_then(copied))?, dimension));
            }
            Input::Gradient(given) => self.gradient = Some(given.gradient(&self.a)?),
            Input::Fields(given) => {
                let labels =
                    given.check::<i32>(self.rows()).and_then(|()| not_negative(given.read()?, "a label", identity));
                self.fields = Some(ranks.agree(labels)?);
            }
            Input::BlockSizes(given) => {
                self.block_sizes = Some(
                    ranks.agree(given.read().and_then(|sizes| not_negative(sizes, "a size", |size| size as usize)))?,
                );
            }
        }
        self.solver = None;
        Ok(())
    }

    fn set_up(&mut self) -> Result<()> {
        self.solver().map(drop)
    }

    fn factor(&mut self) -> Result<()> {
        self.is_factors = true;
        self.set_up()
    }

    fn update(&mut self, a: Option<Box<dyn AnyMatrix>>, pc: Option<Box<dyn AnyMatrix>>, reuse: Reuse) -> Result<()> {
        if self.is_factors && (pc.is_some() || reuse != Reuse::Refresh) {
            return Err(invalid("factors are updated with KRYLITH_REFRESH, and take no `pc_matrix`".into()));
        }
        let (a, pc) = (a.map(of_type::<T>).transpose()?, pc.map(of_type::<T>).transpose()?);
        if let Some(other) = a.iter().chain(&pc).find(|matrix| matrix.layout() != self.a.layout()) {
            let (rows, needed) = (other.shape().0, self.a.shape().0);
            return Err(invalid(format!(
                "the new matrix has {rows} rows, but needs the solver's {needed}, on the same ranks"
            )));
        }
        self.a = a.as_ref().unwrap_or(&self.a).clone();
        self.pc_matrix = pc.clone().or(self.pc_matrix.take());
        let Some(mut built) = self.solver.take() else { return Ok(()) };
        match &mut built {
            Built::Solver(solver) => {
                a.iter().try_for_each(|a| solver.update(a, if pc.is_some() { Reuse::Keep } else { reuse }))?;
                pc.iter().try_for_each(|pc| solver.update_pc_matrix(pc, reuse))?;
            }
            Built::Factors(factors) => factors.update(&self.a)?,
        }
        self.solver = Some(built);
        Ok(())
    }

    fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()> {
        match self.solver()? {
            Built::Solver(solver) => solver.set_tolerances(rtol, atol)?,
            Built::Factors(factors) => factors.set_tolerances(rtol, atol)?,
        }
        (self.options.rtol, self.options.atol) = (Some(rtol), atol);
        Ok(())
    }

    unsafe fn solve(&mut self, op: Op, b: Array, guess: Array, x: Array) -> Result<Report> {
        let started = self.start_from(b, guess, x);
        self.ranks().agree(started)?;
        self.set_up()?;
        let solver: &Solver<T> = match self.solver.as_ref().expect("it has been set up") {
            Built::Solver(solver) => solver,
            Built::Factors(factors) => factors,
        };
        let outcome = solver.solve_slices(op, b.columns(), b.read()?, &mut self.solutions);
        if outcome.as_ref().err().is_none_or(|error| matches!(error.kind(), ErrorKind::NotSolved(_))) {
            // SAFETY: the caller's promise; the guess has been copied.
            unsafe { x.store(&self.solutions)? };
        }
        outcome
    }

    unsafe fn answer(&mut self, query: Query) -> Result<()> {
        if self.is_factors {
            self.set_up()?;
        }
        let Some(Built::Factors(factors)) = &self.solver else {
            return Err(invalid("this solver does not come from krylith_factors_create".into()));
        };
        // SAFETY: the caller's promise.
        unsafe { query.answer(&self.a, factors) }
    }
}
