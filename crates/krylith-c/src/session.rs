//! A solver whose inputs come one call at a time, and which is set up when it is first needed.

use crate::arguments::{Array, invalid};
use crate::callback::{Callback, Monitor};
use crate::matrix::csr::Csr;
use crate::matrix::{KrylithMatrix, matrix_at};
use crate::options::overridden;
use crate::preconditioner::KrylithPreconditioner;
use crate::queries::Query;
use crate::vector::{KrylithVector, Writing};
use krylith::memory::collected;
use krylith::{
    Communicator, Context, ErrorKind, Factors, Layout, Matrix, Op, Options, Report, Result, Reuse, Scalar, Solver,
    SolverBuilder, Vector,
};
use std::convert::identity;
use std::iter::repeat_n;
use std::ops::ControlFlow;
use std::slice::{from_mut, from_ref};

pub enum Input<'a> {
    PcMatrix(*const KrylithMatrix),
    Preconditioner(Callback),
    /// The name of an environment variable with options.
    Variable(&'a str),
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
    fn set(&mut self, input: Input) -> Result<()>;
    fn set_monitor(&mut self, monitor: Option<Monitor>);
    fn set_up(&mut self) -> Result<()>;
    fn preconditioner(&self) -> Result<KrylithPreconditioner>;
    /// Sets it up as factors, now and from now on.
    fn factor(&mut self) -> Result<()>;
    fn update(&mut self, a: *const KrylithMatrix, pc: *const KrylithMatrix, reuse: Reuse) -> Result<()>;
    fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()>;
    fn solve_vector(&mut self, op: Op, b: *const KrylithVector, x: *mut KrylithVector) -> Result<Report>;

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

impl<T: Scalar> Built<T> {
    fn solver(&self) -> &Solver<T> {
        match self {
            Built::Solver(solver) => solver,
            Built::Factors(factors) => factors,
        }
    }
}

/// What is solved.
enum System<T> {
    Matrix(Matrix<T>),
    Free(Callback),
}

pub struct Session<T: Scalar> {
    context: Context,
    layout: Layout,
    a: System<T>,
    preconditioner: Option<Callback>,
    monitor: Option<Monitor>,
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

/// Solves for each column, and tells the monitor of each iteration.
fn observed<T: Scalar>(
    solver: &Solver<T>,
    monitor: Monitor,
    op: Op,
    b: &[Vector<T>],
    x: &mut [Vector<T>],
) -> Result<Report> {
    let mut failure = None;
    let outcome = solver.solve_observed(op, b, x, |progress| {
        monitor.observe(progress).unwrap_or_else(|error| {
            failure = Some(error);
            ControlFlow::Break(())
        })
    });
    failure.map_or(outcome, Err)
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
    pub fn of_matrix(a: Matrix<T>, options: Options) -> Self {
        Self::new(a.context(), a.layout(), System::Matrix(a.clone()), options)
    }

    pub fn matrix_free(context: &Context, layout: &Layout, a: Callback, options: Options) -> Self {
        Self::new(context, layout, System::Free(a), options)
    }

    fn new(context: &Context, layout: &Layout, a: System<T>, options: Options) -> Self {
        Session {
            context: context.clone(),
            layout: layout.clone(),
            a,
            preconditioner: None,
            monitor: None,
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

    pub fn context(&self) -> &Context {
        &self.context
    }

    fn rows(&self) -> usize {
        self.layout.local_len()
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

    fn builder(&self) -> Result<SolverBuilder<T>> {
        let copies = |vectors: &[Vector<T>]| vectors.iter().map(Vector::duplicate).collect::<Result<_>>();
        let mut builder = match &self.a {
            System::Matrix(a) => Solver::builder(a),
            System::Free(callback) => Solver::matrix_free(&self.context, &self.layout, *callback),
        };
        builder = builder.options(&self.options);
        if let Some(callback) = self.preconditioner {
            builder = builder.preconditioner(callback);
        }
        builder = builder.null_space(copies(&self.null_space)?).near_null(copies(&self.near_null)?);
        if let Some(matrix) = &self.pc_matrix {
            builder = builder.pc_matrix(matrix);
        }
        if let Some(matrix) = &self.gradient {
            builder = builder.gradient(matrix);
        }
        self.ranks().agree(self.with_hints(builder))
    }

    fn built(&self) -> Result<Built<T>> {
        let builder = self.builder()?;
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

    /// Solves into `solutions` once it is set up, through copies of the columns if there is a monitor.
    fn solve_columns(&mut self, op: Op, b: Array) -> Result<Report> {
        let solver = self.solver.as_ref().expect("it has been set up").solver();
        let Some(monitor) = self.monitor else {
            return solver.solve_slices(op, b.columns(), b.read()?, &mut self.solutions);
        };
        // SAFETY: `solutions` has as many columns as `b`, and does not change while they are copied.
        let guess = unsafe { Array::new("guess", self.solutions.as_ptr(), b.rows() as i64, b.columns() as i64) };
        let b = b.vectors(&self.context, &self.layout, "the right-hand sides")?;
        let mut x = guess.vectors(&self.context, &self.layout, "the solutions")?;
        let outcome = observed(solver, monitor, op, &b, &mut x);
        for (own, column) in self.solutions.chunks_mut(self.layout.local_len().max(1)).zip(&x) {
            own.copy_from_slice(column.as_slice()?);
        }
        outcome
    }

    /// The next matrices of a sequence, if they suit the solver.
    fn next_matrices(&self, a: *const KrylithMatrix, pc: *const KrylithMatrix) -> Result<[Option<Matrix<T>>; 2]> {
        match self.a {
            System::Matrix(_) if a.is_null() && pc.is_null() => {
                return Err(invalid("`matrix` is a null pointer".into()));
            }
            System::Free(_) if !a.is_null() => return Err(invalid("a matrix-free solver takes no `matrix`".into())),
            _ => (),
        }
        let optional =
            |matrix: *const KrylithMatrix, name| (!matrix.is_null()).then(|| matrix_at::<T>(matrix, name)).transpose();
        let matrices: [Option<Matrix<T>>; 2] = [optional(a, "matrix")?, optional(pc, "pc_matrix")?];
        if let Some(other) = matrices.iter().flatten().find(|matrix| *matrix.layout() != self.layout) {
            let rows = other.shape().0;
            let needed = self.layout.global_len();
            return Err(invalid(format!(
                "the new matrix has {rows} rows, but needs the solver's {needed}, on the same ranks"
            )));
        }
        Ok(matrices)
    }
}

impl<T: Scalar> AnySession for Session<T> {
    fn ranks(&self) -> &Communicator {
        self.context.communicator()
    }

    fn set(&mut self, input: Input) -> Result<()> {
        let ranks = self.ranks().clone();
        match input {
            Input::PcMatrix(_) if self.is_factors => return Err(invalid("factors take no `pc_matrix`".into())),
            Input::PcMatrix(matrix) => self.pc_matrix = Some(ranks.agree(matrix_at(matrix, "matrix"))?),
            Input::Preconditioner(_) if self.is_factors => {
                return Err(invalid("factors take no preconditioner".into()));
            }
            Input::Preconditioner(callback) => self.preconditioner = Some(callback),
            Input::Variable(name) => self.options = overridden(&ranks, &self.options, name)?,
            Input::NullSpace(given) => {
                self.null_space = given.vectors(&self.context, &self.layout, "the null space")?
            }
            Input::NearNull(given) => {
                self.near_null = given.vectors(&self.context, &self.layout, "the near-null space")?
            }
            Input::Coordinates(given, dimension) => {
                self.coordinates = Some((ranks.agree(given.read().and_then(copied))?, dimension));
            }
            Input::Gradient(given) => self.gradient = Some(given.gradient(&self.context, self.rows())?),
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

    fn set_monitor(&mut self, monitor: Option<Monitor>) {
        self.monitor = monitor;
    }

    fn preconditioner(&self) -> Result<KrylithPreconditioner> {
        if self.preconditioner.is_some() {
            return Err(invalid("the solver's preconditioner is your own callback".into()));
        }
        Ok(KrylithPreconditioner::new(&self.context, self.builder()?.build_preconditioner()?))
    }

    fn set_up(&mut self) -> Result<()> {
        self.solver().map(drop)
    }

    fn factor(&mut self) -> Result<()> {
        self.is_factors = true;
        self.set_up()
    }

    fn update(&mut self, a: *const KrylithMatrix, pc: *const KrylithMatrix, reuse: Reuse) -> Result<()> {
        if self.is_factors && (!pc.is_null() || reuse != Reuse::Refresh) {
            return Err(invalid("factors are updated with KRYLITH_REFRESH, and take no `pc_matrix`".into()));
        }
        let [a, pc] = self.ranks().agree(self.next_matrices(a, pc))?;
        if let Some(a) = &a {
            self.a = System::Matrix(a.clone());
        }
        self.pc_matrix = pc.clone().or(self.pc_matrix.take());
        let Some(mut built) = self.solver.take() else { return Ok(()) };
        match &mut built {
            Built::Solver(solver) => {
                if matches!(self.a, System::Free(_)) {
                    solver.operator_changed()?;
                }
                a.iter().try_for_each(|a| solver.update(a, if pc.is_some() { Reuse::Keep } else { reuse }))?;
                pc.iter().try_for_each(|pc| solver.update_pc_matrix(pc, reuse))?;
            }
            Built::Factors(factors) => a.iter().try_for_each(|a| factors.update(a))?,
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

    fn solve_vector(&mut self, op: Op, b: *const KrylithVector, x: *mut KrylithVector) -> Result<Report> {
        let (mut x, b) = self.ranks().agree(Writing::with_input(&self.layout, (x, "x"), (b, "b")))?;
        let monitor = self.monitor;
        let solver = self.solver()?.solver();
        let report = match monitor {
            Some(monitor) => observed(solver, monitor, op, from_ref(&b), from_mut(&mut x))?,
            None => solver.solve_many(op, from_ref(&b), from_mut(&mut x))?,
        };
        x.finish().map(|()| report)
    }

    unsafe fn solve(&mut self, op: Op, b: Array, guess: Array, x: Array) -> Result<Report> {
        let started = self.start_from(b, guess, x);
        self.ranks().agree(started)?;
        self.set_up()?;
        let outcome = self.solve_columns(op, b);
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
        let (System::Matrix(a), Some(Built::Factors(factors))) = (&self.a, &self.solver) else {
            return Err(invalid("this solver does not come from krylith_factors_create".into()));
        };
        // SAFETY: the caller's promise.
        unsafe { query.answer(a, factors) }
    }
}
