//! The reusable solver.

use super::builder::{Inputs, Map, SolverBuilder};
use super::options::Options;
use super::sequence::{Reuse, Sequence};
use crate::backend::cpu::memory;
use crate::backend::cpu::reserve::Claim;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use crate::base::report::Report;
use crate::base::scalar::{Op, Scalar};
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::krylov::monitor::{Callback, Progress};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// A method and a built preconditioner, for many right-hand sides and for sequences of matrices.
///
/// All its calls are collective. A solve starts from what `x` holds. It returns `Ok` if the answer
/// is verified or is at the limit of precision, which [`Report::converged`] tells apart. Otherwise
/// the error carries the report, and `x` the best iterate. Repeated solves allocate no vectors;
/// those from several threads take turns.
///
/// ```
/// use krylith::{Context, Matrix, Options, Reuse, Solver};
///
/// let (starts, columns) = ([0, 2, 4], [0, 1, 0, 1]);
/// let mut a = Matrix::from_csr(&Context::default(), 2, &starts, &columns, &[2.0, -1.0, -1.0, 2.0])?;
/// let mut solver = Solver::new(&a, &Options::default())?;
/// let (b, mut x) = (a.vector_from(&[1.0, 1.0])?, a.zero_vector()?);
/// for shift in [1.0, 2.0] {
///     a.set_values(&[2.0 + shift, -1.0, -1.0, 2.0 + shift])?;
///     solver.update(&a, Reuse::Refresh)?;
///     assert!(solver.solve(&b, &mut x)?.converged());
/// }
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct Solver<T: Scalar> {
    sequence: Mutex<Sequence<T>>,
    /// The thread that holds `sequence`, or zero.
    user: AtomicUsize,
    ranks: Communicator,
    /// The most bytes of headroom that any of its matrices has needed.
    headroom: usize,
}

/// Clears the user, after a panic too.
struct Turn<'a>(&'a AtomicUsize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

impl<T: Scalar> Solver<T> {
    /// Chooses what is left on `auto`, and builds the preconditioner.
    pub fn new(a: &Matrix<T>, options: &Options) -> Result<Self> {
        Self::builder(a).options(options).build()
    }

    /// For a matrix with further inputs.
    pub fn builder(a: &Matrix<T>) -> SolverBuilder<T> {
        SolverBuilder::new(a.context(), a.layout(), Map::Entries(a.clone()))
    }

    /// For an operator without entries, such as a closure, on vectors with this layout.
    pub fn matrix_free(context: &Context, layout: &Layout, a: impl Operator<T> + 'static) -> SolverBuilder<T> {
        SolverBuilder::new(context, layout, Map::Free(Arc::new(a)))
    }

    pub(super) fn from_inputs(inputs: Inputs<T>) -> Result<Self> {
        let ranks = inputs.context.communicator().clone();
        let headroom = inputs.matrix().into_iter().chain(&inputs.pc_matrix).map(Matrix::headroom_bytes).max();
        let headroom = headroom.unwrap_or(0);
        let _headroom = ranks.agree(memory::headroom(headroom))?;
        Ok(Solver { sequence: Mutex::new(Sequence::new(inputs)?), user: 0.into(), ranks, headroom })
    }

    /// Solves A x = b.
    pub fn solve(&self, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        self.solve_many(Op::Plain, std::slice::from_ref(b), std::slice::from_mut(x))
    }

    /// Solves op(A) x = b for each right-hand side in turn, from the same set-up. It stops at the
    /// first that is not solved. It is an error if the ranks give different numbers of them.
    pub fn solve_many(&self, op: Op, b: &[Vector<T>], x: &mut [Vector<T>]) -> Result<Report> {
        self.solve_in_turn(op, b, x, None)
    }

    /// The same, calling `callback` after each iteration. If it breaks on any rank, the solve ends
    /// on all with [`Reason::Stopped`](crate::Reason::Stopped). Using this solver in it is an error.
    pub fn solve_observed(
        &self,
        op: Op,
        b: &[Vector<T>],
        x: &mut [Vector<T>],
        mut callback: impl FnMut(&Progress<T>) -> ControlFlow<()>,
    ) -> Result<Report> {
        self.solve_in_turn(op, b, x, Some(&mut callback))
    }

    /// Takes the next matrix of a sequence. A separate preconditioner's matrix stays as it is.
    pub fn update(&mut self, a: &Matrix<T>, reuse: Reuse) -> Result<()> {
        let _headroom = self.headroom_with(a)?;
        self.sequence().update(Some(a), None, reuse)
    }

    /// Takes the next matrix to build the preconditioner from.
    pub fn update_pc_matrix(&mut self, pc_matrix: &Matrix<T>, reuse: Reuse) -> Result<()> {
        let _headroom = self.headroom_with(pc_matrix)?;
        self.sequence().update(None, Some(pc_matrix), reuse)
    }

    /// Sets the tolerances of later solves, as an inexact Newton method does.
    pub fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()> {
        self.sequence().set_tolerances(rtol, atol)
    }

    fn solve_in_turn(
        &self,
        op: Op,
        b: &[Vector<T>],
        x: &mut [Vector<T>],
        callback: Option<Callback<T>>,
    ) -> Result<Report> {
        // `thread::current` would leave an allocation that C programs see as a leak.
        thread_local!(static MARK: u8 = const { 0 });
        let this_thread = MARK.with(|mark| std::ptr::from_ref(mark).addr());
        ensure!(
            self.user.load(Relaxed) != this_thread,
            "the solver is already solving: its callback or operator cannot use it"
        );
        let mut sequence = lock(&self.sequence);
        let mut _headroom = None;
        let mut columns = || {
            ensure!(b.len() == x.len(), "there are {} right-hand sides but {} solutions", b.len(), x.len());
            // A fallback or a transpose is set up during the solve.
            _headroom = Some(memory::headroom(self.headroom)?);
            Ok(b.len())
        };
        self.ranks.agree_on_columns(columns(), "the right-hand sides")?;
        self.user.store(this_thread, Relaxed);
        let _turn = Turn(&self.user);
        sequence.solve(op, b, x, callback)
    }

    fn headroom_with(&mut self, matrix: &Matrix<T>) -> Result<Claim> {
        self.headroom = self.headroom.max(matrix.headroom_bytes());
        self.ranks.agree(memory::headroom(self.headroom))
    }

    fn sequence(&mut self) -> &mut Sequence<T> {
        self.sequence.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Solves from a zero guess.
impl<T: Scalar> Operator<T> for Solver<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        y.fill(T::ZERO)?;
        self.solve_many(op, std::slice::from_ref(x), std::slice::from_mut(y)).map(drop)
    }
}
