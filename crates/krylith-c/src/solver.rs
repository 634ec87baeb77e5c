//! The solver's functions.

use crate::agreement::agreed;
use crate::arguments::{Array, invalid, lock, required, text};
use crate::callback::{Callback, KrylithApply, KrylithMonitor, Monitor};
use crate::context::KrylithContext;
use crate::conventions::{KRYLITH_WITH_ITERATE, KrylithFlags, check_flags};
use crate::handles::{Handle, create_from, destroy, find, with};
use crate::matrix::KrylithMatrix;
use crate::matrix::csr::Csr;
use crate::options;
use crate::report::Kept;
use crate::scalar::{KrylithScalar, for_scalar, scalar_of};
use crate::session::{AnySession, Input, Session};
use crate::status::{KRYLITH_PRECISION_LIMIT, KrylithStatus, Outcome, guarded};
use crate::vector::{KrylithVector, layout_for};
use krylith::{Communicator, Context, Op, Options, Report, Result, Reuse, Scalar};
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Which form of the matrix to solve with.
pub type KrylithOp = c_int;

/// A itself.
pub const KRYLITH_PLAIN: KrylithOp = 0;
/// Its transpose.
pub const KRYLITH_TRANSPOSE: KrylithOp = 1;
/// Its conjugate transpose.
pub const KRYLITH_ADJOINT: KrylithOp = 2;

/// What happens to the preconditioner when a solver gets a new matrix.
pub type KrylithReuse = c_int;

/// It takes the new values, and keeps its coarsening, ordering or schedule. If the pattern has changed it is rebuilt.
pub const KRYLITH_REFRESH: KrylithReuse = 0;
/// It stays as it is. This costs nothing, and suits small changes.
pub const KRYLITH_KEEP: KrylithReuse = 1;
/// It is chosen and built anew.
pub const KRYLITH_REBUILD: KrylithReuse = 2;

/// A method and a preconditioner, for many right-hand sides and for sequences of matrices. Calls on one solver from
/// several threads take turns.
pub struct KrylithSolver {
    context: Context,
    scalar: KrylithScalar,
    state: Mutex<State>,
    /// The thread that holds `state`, or zero.
    user: AtomicUsize,
}

pub struct State {
    pub session: Box<dyn AnySession>,
    pub report: Option<Kept>,
}

/// `thread::current` would leave an allocation that C programs see as a leak.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// Clears the user, after a panic too.
struct Turn<'a>(&'a AtomicUsize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.store(0, Relaxed);
    }
}

impl Handle for KrylithSolver {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }

    fn check_idle(&self) -> Result<()> {
        match self.user.load(Relaxed) == this_thread() {
            true => Err(invalid("the solver is at work: its own callback cannot use it".into())),
            false => Ok(()),
        }
    }
}

impl KrylithSolver {
    fn new<T: Scalar>(session: Session<T>) -> Self {
        let context = session.context().clone();
        let state = Mutex::new(State { session: Box::new(session), report: None });
        KrylithSolver { context, scalar: scalar_of::<T>(), state, user: 0.into() }
    }

    pub fn for_matrix(matrix: &KrylithMatrix, options: Options) -> Result<Self> {
        for_scalar!(matrix.scalar, T => Ok(Self::new(Session::of_matrix(matrix.typed::<T>("matrix")?, options))))
    }

    /// Runs `body` once it is this thread's turn, and keeps the report that a failure carries.
    pub fn in_turn<R>(&self, body: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        let state = &mut *lock(&self.state);
        self.user.store(this_thread(), Relaxed);
        let _turn = Turn(&self.user);
        body(state).inspect_err(|error| state.report = error.report().cloned().map(Kept::new).or(state.report.take()))
    }
}

/// Checks that all ranks name the same form. Collective.
pub fn op_named(ranks: &Communicator, op: KrylithOp) -> Result<Op> {
    agreed(ranks, &[("op", op.into())], own_op(op))
}

pub fn own_op(op: KrylithOp) -> Result<Op> {
    match op {
        KRYLITH_PLAIN => Ok(Op::Plain),
        KRYLITH_TRANSPOSE => Ok(Op::Transpose),
        KRYLITH_ADJOINT => Ok(Op::Adjoint),
        _ => Err(invalid(format!("`op` is {op}, not KRYLITH_PLAIN, KRYLITH_TRANSPOSE or KRYLITH_ADJOINT"))),
    }
}

pub fn with_solver(solver: *const KrylithSolver, body: impl FnOnce(&mut State) -> Result<()>) -> KrylithStatus {
    with(solver, "solver", |solver| solver.in_turn(body))
}

fn set(solver: *mut KrylithSolver, input: Input) -> KrylithStatus {
    with_solver(solver, |state| state.session.set(input))
}

/// Keeps the report of a solve, and tells if its answer is at the limit of precision.
fn solve_with(
    solver: *mut KrylithSolver,
    op: KrylithOp,
    solve: impl FnOnce(&mut dyn AnySession, Op) -> Result<Report>,
) -> KrylithStatus {
    guarded(|| {
        let at_limit = find(solver, "solver")?.in_turn(|state| {
            // The solver reuses the storage of a report that nobody holds.
            state.report = None;
            let op = op_named(state.session.ranks(), op)?;
            let report = solve(&mut *state.session, op)?;
            let at_limit = report.warning();
            state.report = Some(Kept::new(report));
            Ok(at_limit)
        })?;
        at_limit.map_or(Ok(()), |message| Err(Outcome(KRYLITH_PRECISION_LIMIT, message)))
    })
}

/// Makes a solver for the present values of a matrix. `options` is TOML, such as "method = 'cg'\npc = 'amg'". The
/// variable KRYLITH_OPTIONS gives the keys that it leaves out, and the rest is chosen from the matrix. `options` may be
/// null or "".
///
/// The set-up waits for the first solve. The krylith_solver_set_* calls that give further inputs copy them, and
/// discard a set-up that is already there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_create(
    matrix: *const KrylithMatrix,
    options: *const c_char,
    out: *mut *mut KrylithSolver,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create_from(matrix, "matrix", out, |matrix| {
            KrylithSolver::for_matrix(matrix, options::given(matrix.ranks(), options)?)
        })
    }
}

/// Makes a solver for the linear map that `apply` computes, on vectors of which this rank owns `rows` entries. Each
/// call gets `data`. `adjoint` is the conjugate transpose, for transposed solves. `adjoint` and `options` may be null.
/// It has no preconditioner until krylith_solver_set_pc_matrix or krylith_solver_set_preconditioner gives one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_create_matrix_free(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    rows: i64,
    apply: KrylithApply,
    adjoint: KrylithApply,
    data: *mut c_void,
    options: *const c_char,
    out: *mut *mut KrylithSolver,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create_from(context, "context", out, |context| {
            let layout = layout_for(context, scalar, rows)?;
            let callback = Callback::new(context.ranks(), "operator", [apply, adjoint], data)?;
            let options = options::given(context.ranks(), options)?;
            for_scalar!(scalar, T => {
                Ok(KrylithSolver::new(Session::<T>::matrix_free(&context.0, &layout, callback, options)))
            })
        })
    }
}

/// Builds the preconditioner from this matrix instead of the one that is solved.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_solver_set_pc_matrix(
    solver: *mut KrylithSolver,
    matrix: *const KrylithMatrix,
) -> KrylithStatus {
    set(solver, Input::PcMatrix(matrix))
}

/// Makes `apply` the preconditioner: an approximate inverse. It is the whole preconditioner, unless the options name
/// `custom` within a tree. `adjoint` may be null, as for krylith_solver_create_matrix_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_preconditioner(
    solver: *mut KrylithSolver,
    apply: KrylithApply,
    adjoint: KrylithApply,
    data: *mut c_void,
) -> KrylithStatus {
    with_solver(solver, |state| {
        // SAFETY: the header's contract.
        let callback = unsafe { Callback::new(state.session.ranks(), "preconditioner", [apply, adjoint], data) }?;
        state.session.set(Input::Preconditioner(callback))
    })
}

/// Calls `monitor` with `data` after each iteration of later solves. `flags` is 0 or KRYLITH_WITH_ITERATE. To remove
/// it, `monitor` may be null. Either all ranks have one, or none has. The set-up stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_monitor(
    solver: *mut KrylithSolver,
    flags: KrylithFlags,
    monitor: KrylithMonitor,
    data: *mut c_void,
) -> KrylithStatus {
    with_solver(solver, |state| {
        let shared = [("monitor", monitor.is_some().into()), ("flags", flags.into())];
        agreed(state.session.ranks(), &shared, check_flags(flags, KRYLITH_WITH_ITERATE))?;
        // SAFETY: the header's contract.
        state.session.set_monitor(unsafe { Monitor::new(monitor, flags, data) });
        Ok(())
    })
}

/// Lets the environment variable `name`, if it is set, override this solver's options, even those that the program has
/// named. It holds TOML, as KRYLITH_OPTIONS does, and can be that variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_from_environment(
    solver: *mut KrylithSolver,
    name: *const c_char,
) -> KrylithStatus {
    with_solver(solver, |state| {
        // SAFETY: the header's contract.
        let name = unsafe { text(name, "name") }.and_then(|name| required(name, "name"));
        let name = state.session.ranks().agree(name)?;
        state.session.set(Input::Variable(name))
    })
}

/// Gives `count` independent vectors, one after another, that the matrix maps to zero. The solution is orthogonal
/// to them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_null_space(
    solver: *mut KrylithSolver,
    rows: i64,
    count: i64,
    vectors: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, Input::NullSpace(Array::new("vectors", vectors, rows, count))) }
}

/// Gives `count` vectors, one after another, that the matrix nearly maps to zero, for multigrid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_near_null(
    solver: *mut KrylithSolver,
    rows: i64,
    count: i64,
    vectors: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, Input::NearNull(Array::new("vectors", vectors, rows, count))) }
}

/// Gives positions in 1 to 3 dimensions, point by point (x y z x y z ...), for each node or each unknown. Multigrid
/// makes rigid-body modes from them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_coordinates(
    solver: *mut KrylithSolver,
    points: i64,
    dimension: c_int,
    coordinates: *const f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let coordinates = Array::new("coordinates", coordinates, dimension.into(), points);
        set(solver, Input::Coordinates(coordinates, dimension as usize))
    }
}

/// Gives the discrete gradient of edge elements, for the `ams` preconditioner: a row for each unknown, with -1 and 1 in
/// the columns of its edge's vertices, fixed ones too. The arrays are as for krylith_matrix_create_csr64, with
/// `vertices` columns in all, and the values are doubles whatever the matrix's type.
///
/// It needs krylith_solver_set_coordinates too, with a point for each vertex. With MPI, the ranks' points follow each
/// other, in shares of any size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_gradient(
    solver: *mut KrylithSolver,
    base: c_int,
    rows: i64,
    vertices: i64,
    entries: i64,
    starts: *const i64,
    columns: *const i64,
    values: *const f64,
) -> KrylithStatus {
    let sizes = [rows, vertices, entries];
    // SAFETY: the header's contract.
    unsafe { set(solver, Input::Gradient(Csr::new(base, sizes, (starts, columns, values.cast())))) }
}

/// Gives each unknown a label that is not negative. The `schur` preconditioner takes the highest as the constraint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_fields(
    solver: *mut KrylithSolver,
    rows: i64,
    labels: *const i32,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, Input::Fields(Array::new("labels", labels, rows, 1))) }
}

/// Gives the sizes of the diagonal blocks for the `pbjacobi` preconditioner, if they vary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_block_sizes(
    solver: *mut KrylithSolver,
    count: i64,
    sizes: *const i32,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, Input::BlockSizes(Array::new("sizes", sizes, count, 1))) }
}

/// Chooses what is left on `auto` and builds the preconditioner now, instead of in the first solve.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_solver_set_up(solver: *mut KrylithSolver) -> KrylithStatus {
    with_solver(solver, |state| state.session.set_up())
}

/// Sets the tolerances of later solves, as an inexact Newton method does. It sets the solver up, if need be.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_solver_set_tolerances(solver: *mut KrylithSolver, rtol: f64, atol: f64) -> KrylithStatus {
    with_solver(solver, |state| state.session.set_tolerances(rtol, atol))
}

/// Takes the next matrix of a sequence, or the next one to build the preconditioner from. One of them can be null.
/// A matrix-free solver takes no `matrix`: call this whenever its operator has changed, with or without a `pc_matrix`.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_solver_update(
    solver: *mut KrylithSolver,
    matrix: *const KrylithMatrix,
    pc_matrix: *const KrylithMatrix,
    reuse: KrylithReuse,
) -> KrylithStatus {
    with_solver(solver, |state| {
        let shared =
            [("reuse", reuse.into()), ("matrix", matrix.is_null().into()), ("pc_matrix", pc_matrix.is_null().into())];
        let named = match reuse {
            KRYLITH_REFRESH => Ok(Reuse::Refresh),
            KRYLITH_KEEP => Ok(Reuse::Keep),
            KRYLITH_REBUILD => Ok(Reuse::Rebuild),
            _ => Err(invalid(format!("`reuse` is {reuse}, not KRYLITH_REFRESH, KRYLITH_KEEP or KRYLITH_REBUILD"))),
        };
        let reuse = agreed(state.session.ranks(), &shared, named)?;
        state.session.update(matrix, pc_matrix, reuse)
    })
}

/// Solves A x = b from a zero guess, and verifies x by its residual and its error. `b` and `x` have `rows` items, and
/// must not overlap. If an iteration fails, `x` holds the best iterate. If the input is refused, or memory
/// runs out, `x` stays as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solve(
    solver: *mut KrylithSolver,
    rows: i64,
    b: *const c_void,
    x: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { krylith_solve_many(solver, KRYLITH_PLAIN, rows, 1, b, std::ptr::null(), x) }
}

/// Solves op(A) x = b for `count` right-hand sides, stored one after another. They run in step where that pays. If one
/// is not solved the others still are, unless the first 16 all fail. `guess` has the same shape, and can be `x`.
/// `guess` may be null, for zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solve_many(
    solver: *mut KrylithSolver,
    op: KrylithOp,
    rows: i64,
    count: i64,
    b: *const c_void,
    guess: *const c_void,
    x: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let array = |name, pointer| Array::new::<c_void>(name, pointer, rows, count);
        solve_with(solver, op, |session, op| session.solve(op, array("b", b), array("guess", guess), array("x", x)))
    }
}

/// Solves op(A) x = b for vectors, on the device where they lie, from the guess that `x` holds. If an iteration fails,
/// `x` holds the best iterate. Ghosts are left alone.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_solve_vector(
    solver: *mut KrylithSolver,
    op: KrylithOp,
    b: *const KrylithVector,
    x: *mut KrylithVector,
) -> KrylithStatus {
    solve_with(solver, op, |session, op| session.solve_vector(op, b, x))
}

/// Frees a solver, or ignores null.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_solver_destroy(solver: *mut KrylithSolver) {
    destroy(solver)
}
