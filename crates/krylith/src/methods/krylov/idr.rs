//! IDR(s) with bi-orthogonalisation (van Gijzen and Sonneveld). Each product is an iteration.

use super::bicgstab::fill_shadow;
use super::monitor::End;
use super::system::{System, begin_dot_and_norm, begin_dots};
use super::{Leg, ONE, ZERO};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Scalar};
use crate::data::fused::Fused;
use crate::data::vector::Vector;
use num_complex::Complex64;
use std::iter::once;
use std::ops::Range;

/// The least cosine between t and r that the minimal-residual step is allowed to act on.
const LEAST_COSINE: f64 = 0.7;

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>, shadows: usize) -> Result<End> {
    let Leg { system, r, x, storage, monitor, breakdowns } = leg;
    let s = shadows.min(r.layout().global_len());
    let [v, t, rest @ ..] = storage.vectors.first(2 + 3 * s)? else { unreachable!() };
    let (p, rest) = rest.split_at_mut(s);
    let (g, u) = rest.split_at_mut(s);
    // G = A U. The lower triangle m = PᴴG is stored column after column, and f = Pᴴr.
    storage.numbers.clear();
    storage.numbers.resize(s * s + 2 * s, ZERO);
    let (m, rest) = storage.numbers.split_at_mut(s * s);
    let (f, c) = rest.split_at_mut(s);
    for k in 0..s {
        fill_shadow(&mut p[k], breakdowns * s as u64 + k as u64)?;
        g[k].combine(ZERO, [])?;
        u[k].combine(ZERO, [])?;
        m[k * s + k] = ONE;
    }
    let mut omega = ONE;
    shadow_dots(system, p, r, f).await?;
    loop {
        for k in 0..s {
            c.copy_from_slice(f);
            eliminate(m, k..s, c);
            t.combine(ZERO, once((ONE, &*r)).chain((k..s).map(|j| (-c[j], &g[j]))))?;
            system.precondition(t, v).await?;
            let (g_done, [g_new, ..]) = g.split_at_mut(k) else { unreachable!() };
            let (u_done, [u_new, u_later @ ..]) = u.split_at_mut(k) else { unreachable!() };
            u_new.combine(c[k], once((omega, &*v)).chain(c[k + 1..].iter().copied().zip(&*u_later)))?;
            system.apply(u_new, g_new).await?;

            // The new g is made orthogonal to the earlier shadows, and r to this one.
            let (m_done, m_new) = m[..(k + 1) * s].split_at_mut(k * s);
            shadow_dots(system, p, g_new, m_new).await?;
            eliminate(m_done, 0..k, m_new);
            if m_new[k] == ZERO {
                return Ok(End::Failed(Reason::Breakdown));
            }
            let beta = f[k].over(m_new[k]);
            let norm = {
                let mut pass = Fused::new();
                let [x, r, g, u] = [&mut *x, r, g_new, u_new].map(|vector| pass.write(vector));
                pass.combine_vectors(g, 1.0, m_new.iter().map(|alpha| -alpha).zip(&*g_done));
                pass.combine_vectors(u, 1.0, m_new.iter().map(|alpha| -alpha).zip(&*u_done));
                pass.axpy(r, -beta, g);
                pass.axpy(x, beta, u);
                pass.norm2(r);
                pass.begin()?
            };
            let [norm] = system.values(norm).await?;
            if let Some(end) = monitor.step(norm.re, &|out| out.copy_from(x))? {
                return Ok(end);
            }
            for i in k + 1..s {
                f[i] -= beta * m_new[i];
            }
        }

        // A minimal-residual step leads into the next space.
        system.precondition(r, v).await?;
        system.apply(v, t).await?;
        let [tr, t_norm] = system.values(begin_dot_and_norm(t, r)?).await?;
        if t_norm.re == 0.0 {
            return Ok(End::Failed(Reason::Breakdown));
        }
        let phase = if tr == ZERO { ONE } else { tr / tr.norm() };
        omega = phase * (tr.norm() / t_norm.re).max(LEAST_COSINE * monitor.last_norm()) / t_norm.re;
        let mut pending = {
            let mut pass = Fused::new();
            let [x, r] = [&mut *x, r].map(|vector| pass.write(vector));
            let [v, t] = [&*v, t].map(|vector| pass.read(vector));
            pass.axpy(x, omega, v);
            pass.axpy(r, -omega, t);
            for shadow in &*p {
                let shadow = pass.read(shadow);
                pass.dot(shadow, r);
            }
            pass.norm2(r);
            pass.begin()?
        };
        system.lane.overlap().await;
        let [dots @ .., norm] = pending.wait()? else { unreachable!() };
        f.copy_from_slice(dots);
        if let Some(end) = monitor.step(norm.re, &|out| out.copy_from(x))? {
            return Ok(end);
        }
    }
}

/// `dots = Pᴴx`
async fn shadow_dots<T: Scalar>(
    system: &System<'_, T>,
    shadows: &[Vector<T>],
    x: &Vector<T>,
    dots: &mut [Complex64],
) -> Result<()> {
    let mut pending = begin_dots(shadows.iter().map(|shadow| (shadow, x)))?;
    system.lane.overlap().await;
    dots.copy_from_slice(pending.wait()?);
    Ok(())
}

/// Solves the lower-triangular system in `columns` for the unknowns in `range`, which take their
/// places in `f`; the entries after them are left with the remainder.
fn eliminate(columns: &[Complex64], range: Range<usize>, f: &mut [Complex64]) {
    for j in range {
        let column = &columns[j * f.len()..];
        f[j] = f[j].over(column[j]);
        for i in j + 1..f.len() {
            f[i] -= column[i] * f[j];
        }
    }
}
