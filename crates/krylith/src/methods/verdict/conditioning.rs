//! What the probe has found, and how a solve uses it.

use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::Equations;
use crate::methods::krylov::null_space::NullSpace;
use crate::methods::lockstep::Lane;

/// What holds for every right-hand side, until the matrix or the preconditioner changes.
pub(super) struct Conditioning<T> {
    /// The largest ‖e‖ / ‖M A e‖ that was seen, apart from the null space.
    pub(super) amplification: f64,
    /// Whether the diagonal dominates, so that the amplification is a true bound, with the rows' scaling for M.
    pub(super) is_dominant: bool,
    /// A bound on what rounding does to a solution, if there is one.
    pub(super) noise: Option<f64>,
    /// The share of its error that the probe could not remove, and why.
    pub(super) unresolved: Option<(f64, Reason)>,
    /// The error that one solve with factors left, which is what rounding does to any solution.
    pub(super) rounding: Option<f64>,
    /// The declared null space and more, if more was found.
    pub(super) null_space: Option<NullSpace<T>>,
    /// Whether the null space has more vectors than factors were searched for.
    pub(super) is_vast: bool,
    /// The tolerance that limited the probe's depth, or zero.
    pub(super) tolerance: f64,
}

impl<T: Scalar> Conditioning<T> {
    /// The sample of rounding, if the probe ended and found no null vector.
    pub(super) fn regular_rounding(&self) -> Option<f64> {
        self.rounding.filter(|_| self.null_space.is_none() && self.unresolved.is_none() && !self.is_vast)
    }

    /// The equations apart from all that is known of the null space.
    pub(super) fn deflated<'e>(&'e self, equations: &Equations<'e, T>) -> Equations<'e, T> {
        Equations { null_space: self.null_space.as_ref().or(equations.null_space), ..*equations }
    }

    /// `z` = M `r`, for the M that the amplification goes with.
    pub(super) async fn precondition(
        &self,
        lane: Lane<'_, T>,
        equations: &Equations<'_, T>,
        r: &Vector<T>,
        z: &mut Vector<T>,
    ) -> Result<()> {
        let preconditioner = equations.preconditioner.filter(|_| !self.is_dominant);
        Equations { preconditioner, ..self.deflated(equations) }.precondition_in(lane, r, z).await
    }
}
