//! Iterative refinement, which comes before any leg where the preconditioner is a complete factorisation.

use super::{Legs, Stop, Workspace};
use crate::base::error::Result;
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::data::fused::Fused;
use crate::data::vector::Vector;
use crate::methods::krylov::control::{Control, Iterate};
use crate::methods::krylov::equations::{NEAR_FLOOR, is_at_floor};

/// Factors that need more steps are poor, and better used by a Krylov method.
const MOST_REFINEMENTS: usize = 10;

impl<T: Scalar> Workspace<T> {
    /// Spares the next refinement, which must start from zero, a substitution that has been made already.
    pub fn keep_first_correction(&mut self, correction: &Vector<T>, control: &mut Control<T>) -> Result<()> {
        control.has_first_correction = true;
        self.outer.first(2)?[1].copy_from(correction)
    }
}

impl<T: Scalar> Legs<'_, '_, T> {
    /// max |r| / |A||x| over the rows, and whether the residual is at its floor.
    fn backward_error(&mut self, x: &Vector<T>) -> Result<(f64, bool)> {
        let (r, pool) = self.work.split()?;
        let [sizes, spare] = pool.take()?;
        self.equations.magnitudes(x, sizes, spare)?;
        let mut pass = Fused::new();
        let [part, whole] = [&*r, &*sizes].map(|vector| pass.read(vector));
        let error = pass.largest_share(part, whole)?;
        let excess = || Ok(self.residual.excess(self.equations.norms(sizes)?));
        Ok((error, is_at_floor::<T>(error, excess)?))
    }

    /// Iterative refinement, down to rounding whatever the targets. `None` if it does not get there.
    pub(super) async fn refine(&mut self, x: &mut Vector<T>) -> Result<Option<Stop>> {
        let first = self.residual;
        let mut last_error = f64::INFINITY;
        for _ in 0..MOST_REFINEMENTS {
            if self.residual.plain == 0.0 || self.control.is_spent() {
                break;
            }
            self.control.enter(StageName::Iterate);
            let before = self.residual;
            let has_passed = before.within(self.task.targets);
            let [r, d, passed @ ..] = self.work.outer.first(2 + usize::from(has_passed))? else { unreachable!() };
            passed.iter_mut().try_for_each(|passed| passed.copy_from(x))?;
            self.equations.enter_range(r)?;
            if !std::mem::take(&mut self.control.has_first_correction) {
                self.equations.precondition_in(self.control.lane, r, d).await?;
            }
            x.axpy(T::ONE, d)?;
            self.verify(x).await?;
            // The factors of a singular matrix can blow rounding up along its null space.
            let is_spoilt = has_passed && !self.residual.within(before.times(NEAR_FLOOR).min(self.task.targets));
            if is_spoilt {
                x.copy_from(&self.work.outer.first(3)?[2])?;
                self.verify(x).await?;
            }
            let iterate = Iterate { start: x, scale: 0.0, correction: &|out| out.fill(T::ZERO) };
            if self.control.record(self.residual.plain / self.task.reference, iterate)? {
                return Ok(Some(Stop::Failed(Reason::Stopped)));
            }
            let (error, is_at_floor) = self.backward_error(x)?;
            if is_at_floor {
                return Ok(Some(Stop::Floor));
            }
            if is_spoilt || !(error < 0.5 * last_error || self.residual.scaled < 0.1 * before.scaled) {
                break;
            }
            last_error = error;
        }
        self.control.has_first_correction = false;
        let floor = self.equations.floor(x, self.work.free())?;
        if self.residual.within(floor.times(NEAR_FLOOR)) {
            return Ok(Some(Stop::Floor));
        }
        if !self.residual.within(first) && self.task.b.is_some() {
            x.fill(T::ZERO)?;
            self.verify(x).await?;
        }
        Ok(None)
    }
}
