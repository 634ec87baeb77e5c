//! MINRES (Paige and Saunders), for Hermitian matrices that may be indefinite, with a definite
//! preconditioner. It also updates the residual itself, since the norm that it minimises is not
//! the one that is judged.

use super::monitor::End;
use super::system::{System, begin_dot_and_norm};
use super::{Definite, Leg, ONE, ZERO};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::fused::Fused;
use crate::data::vector::Vector;
use std::mem::swap;

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>) -> Result<End> {
    let Leg { system, r, x, storage, monitor, .. } = leg;
    // The Lanczos vectors are v / β, with z = M v; the search directions are w.
    let [mut v_old, mut v, mut z, mut z_new, mut w_old, mut w] = storage.vectors.take()?.each_mut();
    let mut sign = Definite::default();
    let indefinite = End::Failed(Reason::IndefinitePreconditioner);

    v.copy_from(r)?;
    let Some(mut beta) = length(system, v, z, &mut sign).await? else { return Ok(indefinite) };
    let flip = if sign.0 < 0.0 { -1.0 } else { 1.0 };
    for vector in [&mut *v_old, w_old, w] {
        vector.combine(ZERO, [])?;
    }
    let mut beta_old = f64::INFINITY;
    let mut phi_bar = beta;
    let mut cos = -1.0;
    let mut sin = 0.0;
    let mut delta_bar = 0.0;
    let mut epsilon = 0.0;
    let mut matrix_size = 0f64;
    loop {
        // A step of Lanczos's method.
        z.combine((flip / beta).into(), [])?;
        system.apply(z, z_new).await?;
        let alpha = {
            let mut pass = Fused::new();
            let next = pass.write(v_old);
            let [product, z] = [&*z_new, z].map(|vector| pass.read(vector));
            pass.combine(next, [(-beta / beta_old, next), (1.0, product)]);
            pass.dot(z, next);
            pass.begin()?
        };
        let [alpha] = system.values(alpha).await?.map(|value| value.re);
        v_old.combine(ONE, [((-alpha / beta).into(), &*v)])?;
        swap(&mut v_old, &mut v);
        beta_old = beta;
        let Some(next_beta) = length(system, v, z_new, &mut sign).await? else { return Ok(indefinite) };
        beta = next_beta;

        // The last rotation, and the next.
        let delta = cos * delta_bar + sin * alpha;
        let gamma_bar = sin * delta_bar - cos * alpha;
        let epsilon_old = std::mem::replace(&mut epsilon, sin * beta);
        delta_bar = -cos * beta;
        let gamma = gamma_bar.hypot(beta);
        matrix_size = matrix_size.max(alpha.abs()).max(beta);
        // This is ‖A r‖ / ‖r‖: if it vanishes, the residual lies in the null space and cannot fall.
        if gamma_bar.hypot(delta_bar) <= T::EPSILON.powf(0.75) * matrix_size {
            return Ok(End::Failed(Reason::Breakdown));
        }
        cos = gamma_bar / gamma;
        sin = beta / gamma;
        let phi = cos * phi_bar;
        phi_bar *= sin;

        let norm = {
            let mut pass = Fused::new();
            let [x, r, next] = [&mut *x, r, w_old].map(|vector| pass.write(vector));
            let [z, w, v] = [&*z, w, v].map(|vector| pass.read(vector));
            pass.combine(next, [(-epsilon_old / gamma, next), (-delta / gamma, w), (1.0 / gamma, z)]);
            pass.axpy(x, phi, next);
            pass.combine(r, [(sin * sin, r), (-phi / gamma, v)]);
            system.measure(&mut pass, r);
            pass.begin()?
        };
        let [norm] = system.values(norm).await?;
        swap(&mut w_old, &mut w);
        swap(&mut z, &mut z_new);
        if let Some(end) = monitor.step(norm.re, &|out| out.copy_from(x))? {
            return Ok(end);
        }
        if beta == 0.0 {
            return Ok(End::Restart);
        }
    }
}

/// Sets `z = M v`, and gives √|vᴴz|; `None` if the preconditioner is indefinite.
async fn length<T: Scalar>(
    system: &System<'_, T>,
    v: &Vector<T>,
    z: &mut Vector<T>,
    sign: &mut Definite,
) -> Result<Option<f64>> {
    system.precondition_any(v, z).await?;
    let [square, norm] = system.values(begin_dot_and_norm(v, z)?).await?.map(|value| value.re);
    // The square can leave the range of numbers where the plain norm does not.
    if system.preconditioner.is_none() {
        return Ok(Some(norm));
    }
    Ok((norm == 0.0 || sign.holds(square)).then(|| square.abs().sqrt()))
}
