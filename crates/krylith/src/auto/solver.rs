//! The reusable solver.

use super::columns::Call;
use super::inputs::Inputs;
use super::own::Scope;
use super::sequence::{Reuse, Sequence};
use crate::backend::cpu::memory;
use crate::backend::cpu::reserve::Claim;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use crate::base::report::Report;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::direct::Direct;
use crate::methods::krylov::control::Progress;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// A method and a built preconditioner, for many right-hand sides and for sequences of matrices.
///
/// All its calls are collective. A solve starts from what `x` holds. It returns `Ok` if the answer
/// is verified or is at the limit of precision, which [`Report::converged`] tells apart. Otherwise
/// the error carries the report, and `x` the best iterate. On one rank's CPU a repeated solve allocates
/// nothing. Solves from several threads take turns.
///
/// ```
/// use krylith::{Context, Matrix, Options, Reuse, Solver};
///
/// let mut a = Matrix::from_csr(&Context::default(), 2, &[0, 2, 4], &[0, 1, 0, 1], &[2.0, -1.0, -1.0, 2.0])?;
/// let mut solver = Solver::new(&a, &Options::default())?;
/// let mut x = [0.0; 2];
/// for shift in [1.0, 2.0] {
///     a.set_values(&[2.0 + shift, -1.0, -1.0, 2.0 + shift])?;
///     solver.update(&a, Reuse::Refresh)?;
///     assert!(solver.solve_slice(&[1.0, 1.0], &mut x)?.converged());
/// }
/// # Ok::<(), krylith::Error>(())
/// ```
pub type Solver<T> = ScopedSolver<'static, T>;

/// A [`Solver`] whose operator or preconditioner is the caller's own, and borrows its data for `'a`.
pub struct ScopedSolver<'a, T: Scalar> {
    state: Mutex<State<T>>,
    /// The thread that holds `state`, or zero.
    user: AtomicUsize,
    context: Context,
    layout: Layout,
    /// The most bytes of headroom that any of its matrices has needed.
    headroom: usize,
    scope: Scope<'a>,
}

struct State<T: Scalar> {
    sequence: Box<Sequence<T>>,
    /// For the columns of vectors that have several.
    unpacked: Pool<T>,
}

/// Clears the user, after a panic too.
struct Turn<'a>(&'a AtomicUsize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

impl<'a, T: Scalar> ScopedSolver<'a, T> {
    pub(super) fn from_inputs(inputs: Inputs<T>, scope: Scope<'a>) -> Result<Self> {
        let context = inputs.context.clone();
        let layout = inputs.layout.clone();
        let matrices = inputs.matrix().into_iter().chain(&inputs.pc_matrix);
        let headroom = matrices.map(Matrix::headroom_bytes).max().unwrap_or(0);
        let _headroom = context.communicator().agree(memory::headroom(headroom))?;
        let sequence = context.in_step(|| Sequence::new(inputs))?;
        let state = Mutex::new(State { sequence, unpacked: Pool::new(&context, &layout) });
        Ok(ScopedSolver { state, user: 0.into(), context, layout, headroom, scope })
    }

    /// Solves A x = b, for each column if they have [several](Vector::from_columns).
    pub fn solve(&self, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        self.solve_vector(Op::Plain, b, x)
    }

    /// The same for this rank's entries in the caller's own memory, which is not copied on the CPU.
    pub fn solve_slice(&self, b: &[T], x: &mut [T]) -> Result<Report> {
        self.solve_slices(Op::Plain, 1, b, x)
    }

    /// Solves op(A) x = b for each right-hand side, from the same set-up. It is an error if the ranks give
    /// different numbers of them.
    ///
    /// Up to 16 run in step and share each product. Each gets the bits that it would get alone. If some are not
    /// solved, the error is that of the first; the others are still solved, unless the first 16 all fail.
    pub fn solve_many(&self, op: Op, b: &[Vector<T>], x: &mut [Vector<T>]) -> Result<Report> {
        self.in_turn(b.len(), x.len(), |state| state.sequence.solve(Call { op, b, x, callback: None }))
    }

    /// The same for `count` columns of this rank's entries, which lie one after another. For several, it allocates a list of them.
    pub fn solve_slices(&self, op: Op, count: usize, b: &[T], x: &mut [T]) -> Result<Report> {
        let rows = self.layout.local_len();
        let check = || {
            for (len, what) in [(b.len(), "the right-hand side"), (x.len(), "the solution")] {
                let needed = rows.saturating_mul(count);
                ensure!(len == needed, "{what} has {len} entries, but {needed} are needed");
            }
            Ok(())
        };
        self.context.communicator().agree(check())?;
        let solve = |b: &[Vector<T>], x: &mut [Vector<T>]| self.solve_many(op, b, x);
        Vector::with_slices(&self.context, &self.layout, count, b, x, solve)?
    }

    /// As [`solve_many`](Self::solve_many), but one by one, calling `callback` after each iteration. If it breaks on
    /// any rank, the solve ends on all with [`Reason::Stopped`](crate::Reason::Stopped). Using this solver in it is an error.
    pub fn solve_observed(
        &self,
        op: Op,
        b: &[Vector<T>],
        x: &mut [Vector<T>],
        mut callback: impl FnMut(&Progress<T>) -> ControlFlow<()>,
    ) -> Result<Report> {
        self.in_turn(b.len(), x.len(), |state| state.sequence.solve(Call { op, b, x, callback: Some(&mut callback) }))
    }

    /// Takes the next matrix of a sequence. A separate preconditioner's matrix stays as it is.
    pub fn update(&mut self, a: &Matrix<T>, reuse: Reuse) -> Result<()> {
        let _headroom = self.headroom_with(a)?;
        self.context.clone().in_step(|| self.sequence().update(Some(a), None, reuse))
    }

    /// Takes the next matrix to build the preconditioner from.
    pub fn update_pc_matrix(&mut self, pc_matrix: &Matrix<T>, reuse: Reuse) -> Result<()> {
        let _headroom = self.headroom_with(pc_matrix)?;
        self.context.clone().in_step(|| self.sequence().update(None, Some(pc_matrix), reuse))
    }

    /// Says that an operator without entries has become another map, as a Jacobian does at each Newton step. What the
    /// solver has learnt from earlier solves is dropped, and its preconditioner is kept.
    pub fn operator_changed(&mut self) -> Result<()> {
        self.context.clone().in_step(|| self.sequence().operator_changed())
    }

    /// Sets the tolerances of later solves, as an inexact Newton method does.
    pub fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()> {
        self.sequence().set_tolerances(rtol, atol)
    }

    fn solve_vector(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<Report> {
        if b.columns() == 1 && x.columns() == 1 {
            return self.solve_many(op, std::slice::from_ref(b), std::slice::from_mut(x));
        }
        self.layout.check_same(b.layout(), "the right-hand side")?;
        self.layout.check_same(x.layout(), "the solution or initial guess")?;
        self.in_turn(b.columns(), x.columns(), |State { sequence, unpacked }| {
            let (loads, solutions) = unpacked.first(2 * b.columns())?.split_at_mut(b.columns());
            b.unpack_slice(loads)?;
            x.unpack_slice(solutions)?;
            let solved = sequence.solve(Call { op, b: loads, x: solutions, callback: None });
            x.pack_slice(solutions)?;
            solved
        })
    }

    /// Runs a solve with these numbers of right-hand sides and solutions, once it is this thread's turn.
    fn in_turn<R>(&self, loads: usize, solutions: usize, solve: impl FnOnce(&mut State<T>) -> Result<R>) -> Result<R> {
        // `thread::current` would leave an allocation that C programs see as a leak.
        thread_local!(static MARK: u8 = const { 0 });
        let this_thread = MARK.with(|mark| std::ptr::from_ref(mark).addr());
        ensure!(
            self.user.load(Relaxed) != this_thread,
            "the solver is already solving: its callback or operator cannot use it"
        );
        let mut state = lock(&self.state);
        let mut _headroom = None;
        let mut columns = || {
            ensure!(loads == solutions, "there are {loads} right-hand sides but {solutions} solutions");
            // A fallback or a transpose is set up during the solve.
            _headroom = Some(memory::headroom(self.headroom)?);
            Ok(loads)
        };
        self.context.communicator().agree_on_columns(columns(), "the right-hand sides")?;
        self.user.store(this_thread, Relaxed);
        let _turn = Turn(&self.user);
        self.context.in_step(|| self.context.recording(|| solve(&mut state)))
    }

    /// Runs a query on the factors of the direct method, once it is this thread's turn.
    pub(super) fn with_factors<R>(&self, query: impl FnOnce(&Direct) -> Result<R>) -> Result<R> {
        self.in_turn(0, 0, |state| query(&state.sequence.factors()?))
    }

    fn headroom_with(&mut self, matrix: &Matrix<T>) -> Result<Claim> {
        self.headroom = self.headroom.max(matrix.headroom_bytes());
        self.context.communicator().agree(memory::headroom(self.headroom))
    }

    fn sequence(&mut self) -> &mut Sequence<T> {
        &mut self.state.get_mut().unwrap_or_else(PoisonError::into_inner).sequence
    }
}

/// Solves from a zero guess.
impl<T: Scalar> Operator<T> for ScopedSolver<'_, T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        y.fill(T::ZERO)?;
        self.solve_vector(op, x, y).map(drop)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.update(a, Reuse::Refresh)
    }

    fn varies(&self) -> bool {
        true
    }
}
