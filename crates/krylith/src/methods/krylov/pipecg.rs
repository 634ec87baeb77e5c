//! Pipelined conjugate gradients (Ghysels and Vanroose): one reduction an iteration, which travels
//! while the preconditioner and the product run.

use super::monitor::End;
use super::system::System;
use super::{Definite, Leg, ONE};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::fused::{Fused, Slot};
use crate::data::pending::Pending;

/// The last iteration's γ = rᴴu and step.
#[derive(Clone, Copy)]
struct Previous {
    gamma: f64,
    alpha: f64,
}

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>) -> Result<End> {
    let Leg { system, r, x, storage, monitor, .. } = leg;
    // u = M r, w = A u, m = M w, n = A m; and s = A p, q = M s, z = A q.
    let [u, w, m, n, p, s, q, z] = storage.vectors.take()?;
    let mut matrix_sign = Definite::default();
    let mut preconditioner_sign = Definite::default();
    let mut previous: Option<Previous> = None;

    system.precondition(r, u).await?;
    system.apply(u, w).await?;
    let mut pending = {
        let mut pass = Fused::new();
        let residuals = [&*r, u, w].map(|vector| pass.read(vector));
        begin_reductions(system, pass, residuals)?
    };
    loop {
        system.precondition(w, m).await?;
        system.apply(m, n).await?;
        let [gamma, delta, norm] = system.values(pending).await?.map(|value| value.re);
        if previous.is_some()
            && let Some(end) = monitor.step(norm, &|out| out.copy_from(x))?
        {
            return Ok(end);
        }
        let beta = previous.map_or(0.0, |last| gamma / last.gamma);
        let curvature = previous.map_or(delta, |last| delta - beta * gamma / last.alpha);

        // Both come from recurrences, whose drift can change a sign. So a wrong one is computed afresh.
        let drifted_or = |holds: bool, reason| if holds { End::Restart } else { End::Failed(reason) };
        if !preconditioner_sign.holds(gamma) {
            system.precondition(r, u).await?;
            return Ok(drifted_or(preconditioner_sign.holds(r.dot(u)?.real()), Reason::IndefinitePreconditioner));
        }
        if !matrix_sign.holds(curvature) {
            p.combine(beta.into(), [(ONE, &*u)])?;
            system.apply(p, s).await?;
            return Ok(drifted_or(matrix_sign.holds(p.dot(s)?.real()), Reason::IndefiniteMatrix));
        }
        let alpha = gamma / curvature;
        previous = Some(Previous { gamma, alpha });

        let mut pass = Fused::new();
        let [m, n] = [&*m, n].map(|vector| pass.read(vector));
        let [x, r, u, w, p, s, q, z] = [&mut *x, r, u, w, p, s, q, z].map(|vector| pass.write(vector));
        pass.combine(z, [(beta, z), (1.0, n)]);
        pass.combine(q, [(beta, q), (1.0, m)]);
        pass.combine(s, [(beta, s), (1.0, w)]);
        pass.combine(p, [(beta, p), (1.0, u)]);
        pass.axpy(x, alpha, p);
        pass.axpy(r, -alpha, s);
        pass.axpy(u, -alpha, q);
        pass.axpy(w, -alpha, z);
        pending = begin_reductions(system, pass, [r, u, w])?;
    }
}

/// Ends a pass with γ = rᴴu, δ = wᴴu and the measure of r.
fn begin_reductions<'a, T: Scalar>(
    system: &'a System<T>,
    mut pass: Fused<'a, T>,
    [r, u, w]: [Slot; 3],
) -> Result<Pending> {
    pass.dot(r, u);
    pass.dot(w, u);
    system.measure(&mut pass, r);
    pass.begin()
}
