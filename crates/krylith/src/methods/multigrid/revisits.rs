//! Which levels a cycle visits twice.
//!
//! That costs next to nothing for a small level on one rank's host. Across ranks each visit costs messages, and on a
//! device launches, whose numbers would double with each level. There a level is revisited only if one visit solves it
//! poorly.

use super::cycle::{Cycle, Guess, Work};
use super::placement::holders;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::report::Level;
use crate::base::scalar::Scalar;

/// From this level on, one with under a third of the entries of the level above may be visited twice.
const FIRST_REVISITED: usize = 2;
/// The factor by which a cycle reduces the error, from which it solves poorly.
const POOR: f64 = 0.33;
/// A few slow modes, as of stiff islands, show only once the first cycles have removed the others.
const CYCLES: usize = 8;

/// How the error is measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Norm {
    Energy,
    Euclidean,
}

/// That factor for a level. The error starts as a cycle's answer to a random load, which is as smooth as what the finer
/// level leaves. Collective.
fn contraction<S: Scalar>(cycle: &Cycle<S>, level: usize, work: &mut [Work<S>], norm: Norm) -> Result<f64> {
    let Work { b, residual, .. } = &mut work[0];
    b.fill_random(1)?;
    residual.fill_random(2)?;
    b.axpy(-S::ONE, residual)?;
    cycle.run(level, work, Guess::Zero)?;
    work[0].b.fill(S::ZERO)?;
    (3..CYCLES).try_for_each(|_| cycle.run(level, work, Guess::Current))?;
    let mut error_after_cycle = || {
        cycle.run(level, work, Guess::Current)?;
        let Work { x, residual, .. } = &mut work[0];
        if norm == Norm::Euclidean {
            return x.norm2();
        }
        cycle.levels[level].a.apply(x, Finish::Store, residual)?;
        Ok(x.dot(residual)?.modulus().sqrt())
    };
    let before = error_after_cycle()?;
    Ok(error_after_cycle()? / before)
}

/// The levels to revisit, for a V-cycle. Without a `norm` nothing is measured, and all count as solved poorly. Collective.
pub(super) fn choose<S: Scalar>(
    cycle: &Cycle<S>,
    sizes: &[Level],
    work: &mut [Work<S>],
    norm: Option<Norm>,
) -> Result<Vec<usize>> {
    let is_small = |&level: &usize| 3 * sizes[level].entries < sizes[level - 1].entries;
    let mut revisited = Vec::new();
    let mut is_poor = true;
    for level in (FIRST_REVISITED..cycle.levels.len()).filter(is_small) {
        let is_free = !work[level].b.context().has_gpu() && holders(work[level].b.layout()) == 1;
        // Below a level that is solved well, all are.
        if let Some(norm) = norm.filter(|_| is_poor && !is_free) {
            is_poor = contraction(cycle, level, &mut work[level..], norm)? > POOR;
        }
        revisited.extend((is_free || is_poor).then_some(level));
    }
    Ok(revisited)
}
