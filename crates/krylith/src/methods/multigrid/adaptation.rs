//! Finds a scalar problem's near-null vector where the constant is not it.

use super::aggregation::DEPTH;
use super::candidates::Origin;
use super::level::SetupLevel;
use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::Aggregates;
use crate::backend::coarsening::candidates::ScalarLevel;
use crate::backend::coarsening::diagonal::Balance;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::halo::Halo;

const SWEEPS: usize = 12;

/// What replaces an assumed constant on a level with this balance. A weak magnetic field may only show on a coarse one.
pub(super) fn verdict(balance: Balance, is_finest: bool, is_complex_hermitian: bool) -> Origin {
    let Balance { rows, surplus, deficit, misalignment } = balance;
    let tolerated = match (is_finest, is_complex_hermitian) {
        (true, true) => 1e-5,
        (false, false) => return Origin::Assumed,
        _ => 0.1,
    };
    if misalignment > tolerated * rows {
        Origin::Phased
    } else if is_finest && deficit.min(surplus) > 1e-3 * rows && surplus > 0.3 * deficit {
        Origin::Relaxed
    } else {
        Origin::Assumed
    }
}

/// Takes `steps` from `start`, and brings the ghosts' values after each. Collective.
fn iterated<T: Scalar>(
    level: &SetupLevel<T>,
    halo: &Halo,
    start: impl FnOnce(&ScalarLevel<T>) -> Result<Array<T>>,
    steps: usize,
    step: impl Fn(&ScalarLevel<T>, usize, &Array<T>) -> Result<Array<T>>,
) -> Result<Array<T>> {
    let ranks = level.context.communicator();
    let kernels = ScalarLevel { a: &level.a.local, inverses: &level.diagonal.inverses };
    let mut x = ranks.agree(start(&kernels))?;
    let mut outcome = halo.update_ghosts(&mut x, 1);
    for number in 1..=steps {
        outcome = outcome.and_then(|()| step(&kernels, number, &x)).map(|next| x = next);
        outcome = outcome.and(halo.update_ghosts(&mut x, 1));
    }
    ranks.agree(outcome.map(|()| x))
}

/// Jacobi sweeps on A x = 0, for owned and ghost nodes. They start from the constant, or if `rescaled` from
/// what that is once the diagonal is one. Collective.
pub(super) fn relaxed<T: Scalar>(
    level: &SetupLevel<T>,
    halo: &Halo,
    radius: f64,
    rescaled: Option<f64>,
) -> Result<Array<T>> {
    iterated(
        level,
        halo,
        |kernels| kernels.start_relaxing(rescaled),
        SWEEPS,
        |kernels, _, x| kernels.relax(1.5 / radius, x),
    )
}

/// Values of modulus one, for owned and ghost nodes, that have little energy within each aggregate.
/// They spread outwards from its root. Collective.
pub(super) fn phases<T: Scalar>(level: &SetupLevel<T>, halo: &Halo, aggregates: &Aggregates) -> Result<Array<T>> {
    let spread = |kernels: &ScalarLevel<T>, round: usize, phases: &Array<T>| {
        kernels.spread_phases(aggregates, round == DEPTH, phases)
    };
    iterated(level, halo, |kernels| kernels.start_phases(aggregates), DEPTH, spread)
}
