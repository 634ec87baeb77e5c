//! The solver's functions.

use crate::arguments::{Array, create, destroy, invalid, lock, required, text};
use crate::matrix::{Csr, KrylithMatrix};
use crate::report::Kept;
use crate::session::{AnySession, Input};
use crate::status::{KRYLITH_PRECISION_LIMIT, KrylithStatus, Outcome, guarded};
use krylith::{Op, Options, Result, Reuse};
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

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
pub struct KrylithSolver(pub Mutex<State>);

pub struct State {
    pub session: Box<dyn AnySession>,
    pub report: Option<Kept>,
}

impl State {
    /// # Safety
    /// `options` is null, or a string that ends in a zero byte.
    pub unsafe fn new(matrix: Option<&KrylithMatrix>, options: *const c_char) -> Result<Self> {
        let matrix = required(matrix, "matrix")?.snapshot();
        // SAFETY: the caller's promise.
        let toml = unsafe { text(options, "options") };
        let options = toml.and_then(|toml| toml.map_or(Ok(Options::default()), Options::from_toml));
        let session = matrix.session(matrix.context().communicator().agree(options)?);
        Ok(State { session, report: None })
    }
}

pub fn op_named(op: KrylithOp) -> Result<Op> {
    match op {
        KRYLITH_PLAIN => Ok(Op::Plain),
        KRYLITH_TRANSPOSE => Ok(Op::Transpose),
        KRYLITH_ADJOINT => Ok(Op::Adjoint),
        _ => Err(invalid(format!("`op` is {op}, not KRYLITH_PLAIN, KRYLITH_TRANSPOSE or KRYLITH_ADJOINT"))),
    }
}

/// Runs `body` on the session, and keeps the report that a failure carries.
///
/// # Safety
/// `solver` is null or a live handle.
pub unsafe fn with_solver(
    solver: *mut KrylithSolver,
    body: impl FnOnce(&mut State) -> Result<()>,
) -> Result<(), Outcome> {
    // SAFETY: the caller's promise.
    let state = &mut *lock(&required(unsafe { solver.as_ref() }, "solver")?.0);
    body(state).map_err(|error| {
        state.report = error.report().cloned().map(Kept::new).or(state.report.take());
        error.into()
    })
}

/// # Safety
/// As for [`with_solver`].
unsafe fn set(solver: *mut KrylithSolver, input: impl FnOnce() -> Result<Input>) -> KrylithStatus {
    // SAFETY: the caller's promise.
    guarded(|| unsafe { with_solver(solver, |state| state.session.set(input()?)) })
}

/// Makes a solver for the present values of a matrix. `options` is TOML, such as "method = 'cg'\npc = 'amg'"; with
/// null or "" all is chosen from the matrix.
///
/// The set-up waits for the first solve. The krylith_solver_set_* calls that give further inputs copy them, and
/// discard a set-up that is already there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_create(
    matrix: Option<&KrylithMatrix>,
    options: *const c_char,
    out: *mut *mut KrylithSolver,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { create(out, || Ok(KrylithSolver(State::new(matrix, options)?.into()))) }
}

/// Builds the preconditioner from this matrix instead of the one that is solved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_pc_matrix(
    solver: *mut KrylithSolver,
    matrix: Option<&KrylithMatrix>,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, || Ok(Input::PcMatrix(required(matrix, "matrix")?.snapshot()))) }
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
    unsafe { set(solver, || Ok(Input::NullSpace(Array::new("vectors", vectors, rows, count)))) }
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
    unsafe { set(solver, || Ok(Input::NearNull(Array::new("vectors", vectors, rows, count)))) }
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
        set(solver, || Ok(Input::Coordinates(coordinates, dimension as usize)))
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
    unsafe { set(solver, || Ok(Input::Gradient(Csr::new(base, sizes, (starts, columns, values.cast()))))) }
}

/// Gives each unknown a label that is not negative. The `schur` preconditioner takes the highest as the constraint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_fields(
    solver: *mut KrylithSolver,
    rows: i64,
    labels: *const i32,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, || Ok(Input::Fields(Array::new("labels", labels, rows, 1)))) }
}

/// Gives the sizes of the diagonal blocks for the `pbjacobi` preconditioner, if they vary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_block_sizes(
    solver: *mut KrylithSolver,
    count: i64,
    sizes: *const i32,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { set(solver, || Ok(Input::BlockSizes(Array::new("sizes", sizes, count, 1)))) }
}

/// Chooses what is left on `auto` and builds the preconditioner now, instead of in the first solve.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_up(solver: *mut KrylithSolver) -> KrylithStatus {
    // SAFETY: the header's contract.
    guarded(|| unsafe { with_solver(solver, |state| state.session.set_up()) })
}

/// Sets the tolerances of later solves, as an inexact Newton method does. It sets the solver up, if need be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_set_tolerances(
    solver: *mut KrylithSolver,
    rtol: f64,
    atol: f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    guarded(|| unsafe { with_solver(solver, |state| state.session.set_tolerances(rtol, atol)) })
}

/// Takes the next matrix of a sequence, or the next one to build the preconditioner from. One of them may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_update(
    solver: *mut KrylithSolver,
    matrix: Option<&KrylithMatrix>,
    pc_matrix: Option<&KrylithMatrix>,
    reuse: KrylithReuse,
) -> KrylithStatus {
    let update = |state: &mut State| {
        required(matrix.or(pc_matrix), "matrix")?;
        let reuse = state.session.ranks().agree(match reuse {
            KRYLITH_REFRESH => Ok(Reuse::Refresh),
            KRYLITH_KEEP => Ok(Reuse::Keep),
            KRYLITH_REBUILD => Ok(Reuse::Rebuild),
            _ => Err(invalid(format!("`reuse` is {reuse}, not KRYLITH_REFRESH, KRYLITH_KEEP or KRYLITH_REBUILD"))),
        })?;
        state.session.update(matrix.map(KrylithMatrix::snapshot), pc_matrix.map(KrylithMatrix::snapshot), reuse)
    };
    // SAFETY: the header's contract.
    guarded(|| unsafe { with_solver(solver, update) })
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
/// is not solved the others still are, unless the first 16 all fail. `guess` has the same shape, and may be `x`, or
/// null for zeros.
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
    let mut at_limit = None;
    let solve = |state: &mut State| {
        // The solver reuses the storage of a report that nobody holds.
        state.report = None;
        let op = state.session.ranks().agree(op_named(op))?;
        // SAFETY: the header's contract.
        let report = unsafe {
            let array = |name, pointer| Array::new::<c_void>(name, pointer, rows, count);
            state.session.solve(op, array("b", b), array("guess", guess), array("x", x))?
        };
        at_limit = report.warning();
        state.report = Some(Kept::new(report));
        Ok(())
    };
    // SAFETY: the header's contract.
    let status = guarded(|| unsafe { with_solver(solver, solve) });
    let Some(message) = at_limit else { return status };
    guarded(|| Err(Outcome(KRYLITH_PRECISION_LIMIT, message)))
}

/// Frees a solver, or ignores null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_solver_destroy(solver: *mut KrylithSolver) {
    // SAFETY: the header's contract.
    unsafe { destroy(solver) }
}
