//! BiCGStab (van der Vorst), preconditioned from the right. After a breakdown, and for a point load, a leg
//! takes a random shadow residual.

use super::monitor::End;
use super::{Leg, ONE, ZERO};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Scalar};
use crate::data::fused::{Fused, Reduction};
use crate::data::pending::Pending;
use crate::data::vector::Vector;
use num_complex::Complex64;

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>) -> Result<End> {
    let Leg { system, r, x, storage, monitor, breakdowns } = leg;
    let [shadow, p, v, t, p_hat, s_hat] = storage.vectors.take()?;
    match breakdowns {
        0 if is_concentrated(r)? => fill_shadow(shadow, 0)?,
        0 => shadow.copy_from(r)?,
        seed => fill_shadow(shadow, seed)?,
    }
    p.copy_from(r)?;
    let mut rho = system.dot(shadow, r).await?;
    loop {
        system.precondition(p, p_hat).await?;
        system.apply(p_hat, v).await?;
        let sigma = system.dot(shadow, v).await?;
        if sigma == ZERO || rho == ZERO {
            return Ok(End::Failed(Reason::Breakdown));
        }
        let alpha = rho.over(sigma);

        // s = r − α v, which takes the place of r
        let [half_way] = system.values(begin_half_step(r, alpha, v)?).await?;
        if monitor.would_end(half_way.re) || !half_way.is_finite() {
            x.combine(ONE, [(alpha, &*p_hat)])?;
            return Ok(monitor.step(half_way.re, &|out| out.copy_from(x))?.unwrap_or(End::Restart));
        }

        system.precondition(r, s_hat).await?;
        system.apply(s_hat, t).await?;
        let [ts, t_norm, shadow_s, shadow_t] = system.values(begin_stabilisation(r, t, shadow)?).await?;
        let omega = if t_norm.re == 0.0 { ZERO } else { ts / t_norm.re / t_norm.re };
        // Knowing the next ρ already lets one pass finish this iteration and begin the next.
        let next_rho = shadow_s - omega * shadow_t;
        let beta = next_rho.over(rho) * alpha.over(omega);

        let norm = {
            let mut pass = Fused::new();
            let [x, r, p] = [&mut *x, r, p].map(|vector| pass.write(vector));
            let [p_hat, s_hat, t, v] = [&*p_hat, s_hat, t, v].map(|vector| pass.read(vector));
            pass.combine(x, [(ONE, x), (alpha, p_hat), (omega, s_hat)]);
            pass.axpy(r, -omega, t);
            pass.combine(p, [(beta, p), (-beta * omega, v), (ONE, r)]);
            pass.norm2(r);
            pass.begin()?
        };
        let [norm] = system.values(norm).await?;
        if let Some(end) = monitor.step(norm.re, &|out| out.copy_from(x))? {
            return Ok(end);
        }
        if omega == ZERO || !beta.is_finite() {
            return Ok(End::Failed(Reason::Breakdown));
        }
        rho = next_rho;
    }
}

/// Whether one of many entries is most of the residual, as with a point load. As a shadow it would see nothing else.
fn is_concentrated<T: Scalar>(r: &Vector<T>) -> Result<bool> {
    const MANY: usize = 1000;
    if r.layout().global_len() < MANY {
        return Ok(false);
    }
    let mut pass = Fused::new();
    let r = pass.read(r);
    pass.norm2(r);
    pass.reduce(Reduction::NormInf(r));
    pass.values().map(|[whole, largest]| largest.re > 0.9 * whole.re)
}

/// Random entries with mean zero.
pub(super) fn fill_shadow<T: Scalar>(shadow: &mut Vector<T>, seed: u64) -> Result<()> {
    let mut pass = Fused::new();
    let shadow = pass.write(shadow);
    let mean = pass.temporary();
    pass.random(shadow, seed);
    pass.fill(mean, Complex64::new(0.5, 0.5));
    pass.axpy(shadow, -1.0, mean);
    pass.run()
}

/// `r = r − α v`. Begins its norm.
fn begin_half_step<T: Scalar>(r: &mut Vector<T>, alpha: Complex64, v: &Vector<T>) -> Result<Pending> {
    let mut pass = Fused::new();
    let r = pass.write(r);
    let v = pass.read(v);
    pass.axpy(r, -alpha, v);
    pass.norm2(r);
    pass.begin()
}

/// Begins tᴴs, ‖t‖, and the shadow's products with s and t.
fn begin_stabilisation<T: Scalar>(s: &Vector<T>, t: &Vector<T>, shadow: &Vector<T>) -> Result<Pending> {
    let mut pass = Fused::new();
    let [s, t, shadow] = [s, t, shadow].map(|vector| pass.read(vector));
    pass.dot(t, s);
    pass.norm2(t);
    pass.dot(shadow, s);
    pass.dot(shadow, t);
    pass.begin()
}
