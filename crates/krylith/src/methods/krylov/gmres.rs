//! One cycle of GMRES (Saad and Schultz) or flexible GMRES, preconditioned from the right.
//!
//! Classical Gram-Schmidt takes two passes over the basis, and is repeated only once orthogonality
//! may have been lost. Basis vectors are stored with any length near 1, which saves a third pass.

use super::hessenberg::Hessenberg;
use super::monitor::End;
use super::system::System;
use super::{Leg, Storage, ZERO, unit_for};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::fused::Fused;
use crate::data::pending::Pending;
use crate::data::vector::Vector;
use num_complex::Complex64;

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>, restart: usize, flexible: bool) -> Result<End> {
    let Leg { system, r, x, storage, monitor, .. } = leg;
    let Storage { vectors, hessenberg: h, numbers: y } = storage;
    let flexible = flexible || system.varies();
    let per_step = 1 + usize::from(flexible);
    let mut loss = T::EPSILON;

    h.reset(r.norm2()?);
    let end = loop {
        let j = h.columns();
        let [spare, steps @ ..] = vectors.first(1 + (j + 1) * per_step)? else { unreachable!() };
        let (earlier, [kept @ .., w]) = steps.split_at_mut(j * per_step) else { unreachable!() };
        let basis = Basis { r, steps: earlier, flexible };
        let z = kept.first_mut().unwrap_or(spare);

        // w = A M vⱼ;  hᵢⱼ = vᵢᴴw;  vⱼ₊₁ = w − Σ hᵢⱼ vᵢ
        system.precondition(basis.last(), z).await?;
        system.apply(z, w).await?;
        let lengths = arnoldi(system, basis, w, h, &mut loss).await?;
        let norm = h.push(lengths.after / h.lengths[j], T::EPSILON);

        let basis = Basis { r, steps, flexible };
        let iterate = |out: &mut Vector<T>| basis.form_iterate(system, h, out);
        if let Some(end) = monitor.step(norm.unwrap_or(monitor.last_norm()), &iterate)? {
            break end;
        } else if norm.is_none() {
            break End::Failed(Reason::Breakdown);
        } else if j + 1 == restart || lengths.after <= T::EPSILON * lengths.before {
            break End::Restart;
        }
    };

    // x = M V y, or Z y
    h.solve(y);
    let [spare, steps @ ..] = vectors.first(1 + h.columns() * per_step)? else { unreachable!() };
    Basis { r, steps, flexible }.combine(y, if flexible { x } else { spare })?;
    if !flexible {
        system.precondition(spare, x).await?;
    }
    Ok(end)
}

/// The vectors of a cycle: v₀ = r, then for each step zⱼ = M vⱼ (if flexible) and vⱼ₊₁.
#[derive(Clone, Copy)]
struct Basis<'a, T> {
    r: &'a Vector<T>,
    steps: &'a [Vector<T>],
    flexible: bool,
}

impl<'a, T: Scalar> Basis<'a, T> {
    fn vectors(self) -> impl Iterator<Item = &'a Vector<T>> {
        let skipped = usize::from(self.flexible);
        std::iter::once(self.r).chain(self.steps.iter().skip(skipped).step_by(1 + skipped))
    }

    fn last(self) -> &'a Vector<T> {
        self.steps.last().unwrap_or(self.r)
    }

    /// `out = V y`, or `Z y` if flexible.
    fn combine(self, y: &[Complex64], out: &mut Vector<T>) -> Result<()> {
        match self.flexible {
            true => out.combine(ZERO, y.iter().copied().zip(self.steps.iter().step_by(2))),
            false => out.combine(ZERO, y.iter().copied().zip(self.vectors())),
        }
    }

    /// For a callback, in mid-cycle.
    fn form_iterate(self, system: &System<T>, h: &Hessenberg, out: &mut Vector<T>) -> Result<()> {
        let mut y = Vec::new();
        h.solve(&mut y);
        self.combine(&y, out)?;
        if self.flexible { Ok(()) } else { system.precondition_at_once(&out.duplicate()?, out) }
    }
}

/// The norms of a vector before and after it was made orthogonal, and the power of two that it was then divided by.
struct Lengths {
    before: f64,
    after: f64,
    unit: f64,
}

/// Makes `w` the next basis vector, and fills the next column of `h`. `loss` is the orthogonality that may have been lost.
async fn arnoldi<T: Scalar>(
    system: &System<'_, T>,
    basis: Basis<'_, T>,
    w: &mut Vector<T>,
    h: &mut Hessenberg,
    loss: &mut f64,
) -> Result<Lengths> {
    h.column.clear();
    h.column.resize(h.lengths.len(), ZERO);
    let mut lengths = gram_schmidt(system, basis, w, h, 1.0).await?;
    // Cancellation magnifies whatever orthogonality the basis has already lost.
    let magnified = *loss * lengths.before / lengths.after;
    if magnified <= T::EPSILON.powf(0.25) {
        *loss = magnified;
    } else if lengths.after > 0.0 && lengths.after.is_finite() {
        let again = gram_schmidt(system, basis, w, h, lengths.unit).await?;
        lengths.after = lengths.unit * again.after;
        lengths.unit *= again.unit;
    }
    let own = h.lengths[h.lengths.len() - 1];
    h.column.iter_mut().for_each(|entry| *entry /= own);
    h.lengths.push(lengths.after / lengths.unit);
    Ok(lengths)
}

/// Removes the components of `w` along the basis, and adds them, times `weight`, to the column of `h`.
async fn gram_schmidt<T: Scalar>(
    system: &System<'_, T>,
    basis: Basis<'_, T>,
    w: &mut Vector<T>,
    h: &mut Hessenberg,
    weight: f64,
) -> Result<Lengths> {
    let mut dots = begin_components(basis, w)?;
    system.lane.overlap().await;
    let [dots @ .., before] = dots.wait()? else { unreachable!() };
    let unit = unit_for::<T>(before.re);
    for (entry, (dot, length)) in h.column.iter_mut().zip(dots.iter().zip(&h.lengths)) {
        *entry += dot / length * weight;
    }
    let factors = dots.iter().zip(&h.lengths).map(|(dot, length)| -(dot / length) / length / unit);
    let [length] = system.values(begin_removal(w, unit.recip(), factors.zip(basis.vectors()))?).await?;
    Ok(Lengths { before: before.re, after: unit * length.re, unit })
}

/// Begins each vᵢᴴw, and ‖w‖.
fn begin_components<T: Scalar>(basis: Basis<T>, w: &Vector<T>) -> Result<Pending> {
    let mut pass = Fused::new();
    let w = pass.read(w);
    for v in basis.vectors() {
        let v = pass.read(v);
        pass.dot(v, w);
    }
    pass.norm2(w);
    pass.begin()
}

/// `w = own w + Σ factor v`. Begins its norm.
fn begin_removal<'a, T: Scalar>(
    w: &'a mut Vector<T>,
    own: f64,
    terms: impl Iterator<Item = (Complex64, &'a Vector<T>)>,
) -> Result<Pending> {
    let mut pass = Fused::new();
    let w = pass.write(w);
    pass.combine_vectors(w, own, terms);
    pass.norm2(w);
    pass.begin()
}
