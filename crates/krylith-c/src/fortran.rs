//! What the Fortran module calls before it passes an array on without its type. None of it is in the header.

use crate::arguments::{invalid, lock, required};
use crate::context::KrylithContext;
use crate::matrix::{KRYLITH_FLOAT, KrylithMatrix, KrylithScalar};
use crate::solver::KrylithSolver;
use crate::status::{KrylithStatus, Outcome, guarded};
use krylith::Communicator;

/// From `KRYLITH_FLOAT` on.
const TYPES: [&str; 4] = ["real(c_float)", "real(c_double)", "complex(c_float_complex)", "complex(c_double_complex)"];

fn name(scalar: KrylithScalar) -> &'static str {
    (KRYLITH_FLOAT..).zip(TYPES).find(|known| known.0 == scalar).map_or("no known type", |known| known.1)
}

fn check(ranks: &Communicator, given: KrylithScalar, owner: &str, needed: KrylithScalar) -> Result<(), Outcome> {
    let mismatch = || invalid(format!("an array of {} was given, but {owner} {}", name(given), name(needed)));
    Ok(ranks.agree(if given == needed { Ok(()) } else { Err(mismatch()) })?)
}

#[unsafe(no_mangle)]
pub extern "C" fn krylith_fortran_check_values(
    context: Option<&KrylithContext>,
    stated: KrylithScalar,
    given: KrylithScalar,
) -> KrylithStatus {
    guarded(|| check(required(context, "context")?.0.communicator(), given, "`scalar` stands for", stated))
}

#[unsafe(no_mangle)]
pub extern "C" fn krylith_fortran_check_matrix(matrix: Option<&KrylithMatrix>, given: KrylithScalar) -> KrylithStatus {
    guarded(|| {
        let matrix = required(matrix, "matrix")?.snapshot();
        check(matrix.context().communicator(), given, "the matrix has", matrix.scalar())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn krylith_fortran_check_solver(solver: Option<&KrylithSolver>, given: KrylithScalar) -> KrylithStatus {
    guarded(|| {
        let state = lock(&required(solver, "solver")?.0);
        check(state.session.ranks(), given, "the solver's matrix has", state.session.scalar())
    })
}
