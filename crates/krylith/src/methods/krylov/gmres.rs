//! One cycle of GMRES or flexible GMRES, preconditioned from the right.
//!
//! Classical Gram-Schmidt takes two passes over the basis, and is repeated only once orthogonality
//! may have been lost. Basis vectors are stored with any length near 1, which saves a third pass.

use super::monitor::End;
use super::system::System;
use super::{Leg, ONE, ZERO, unit_for};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Scalar};
use crate::data::fused::Fused;
use crate::data::vector::Vector;
use num_complex::Complex64;

/// The least-squares problem, kept triangular by Givens rotations.
struct Projection {
    columns: Vec<Vec<Complex64>>,
    rotations: Vec<(f64, Complex64)>,
    rhs: Vec<Complex64>,
}

impl Projection {
    /// Adds a Hessenberg column, and returns the new residual norm; `None` if the column adds nothing.
    fn push(&mut self, mut column: Vec<Complex64>, below: f64, epsilon: f64) -> Option<f64> {
        let size = column.iter().fold(below, |size, entry| size.hypot(entry.norm()));
        for (i, &(cos, sin)) in self.rotations.iter().enumerate() {
            (column[i], column[i + 1]) =
                (cos * column[i] + sin * column[i + 1], cos * column[i + 1] - sin.conj() * column[i]);
        }
        let last = self.columns.len();
        let (top, length) = (column[last].norm(), column[last].norm().hypot(below));
        if length <= epsilon * size {
            return None;
        }
        let phase = if top == 0.0 { ONE } else { column[last] / top };
        let (cos, sin) = (top / length, phase * (below / length));
        column[last] = phase * length;
        self.rhs.push(-sin.conj() * self.rhs[last]);
        self.rhs[last] *= cos;
        self.rotations.push((cos, sin));
        self.columns.push(column);
        Some(self.rhs[last + 1].norm())
    }

    fn solution(&self) -> Vec<Complex64> {
        let mut y = self.rhs[..self.columns.len()].to_vec();
        for (j, column) in self.columns.iter().enumerate().rev() {
            y[j] = y[j].over(column[j]);
            let known = y[j];
            y[..j].iter_mut().zip(column).for_each(|(y, entry)| *y -= entry * known);
        }
        y
    }
}

/// Makes `w` orthogonal to the basis and rescales it. Returns its components along the unit basis
/// vectors, its norm before, the factor by which it shrank in rescaling, and its stored length.
fn orthogonalise<T: Scalar>(
    basis: &[&Vector<T>],
    lengths: &[f64],
    w: &mut Vector<T>,
) -> Result<(Vec<Complex64>, f64, f64, f64)> {
    let mut pass = Fused::new();
    let w_ = pass.read(w);
    for vector in basis {
        let vector = pass.read(vector);
        pass.dot(vector, w_);
    }
    pass.norm2(w_);
    let mut dots = pass.begin()?;
    let dots = dots.wait()?;
    let (components, before): (Vec<_>, _) =
        (dots.iter().zip(lengths).map(|(dot, length)| dot / length).collect(), dots[basis.len()].re);
    let unit = unit_for::<T>(before);

    let mut pass = Fused::new();
    let w_ = pass.write(w);
    let terms: Vec<_> = (0..basis.len()).map(|i| (-components[i] / lengths[i] / unit, pass.read(basis[i]))).collect();
    pass.combine(w_, std::iter::once((unit.recip().into(), w_)).chain(terms));
    pass.norm2(w_);
    let [length] = pass.values()?;
    Ok((components, before, unit, length.re))
}

/// The pool holds a spare vector, then for each step its preconditioned vector (if flexible) and
/// the next basis vector. The first basis vector is `r`.
struct Cycle<'a, 's, T: Scalar> {
    system: &'a System<'s, T>,
    r: &'a Vector<T>,
    stride: usize,
    lengths: Vec<f64>,
    projection: Projection,
}

impl<T: Scalar> Cycle<'_, '_, T> {
    fn basis<'v>(&'v self, steps: &'v [Vector<T>]) -> Vec<&'v Vector<T>> {
        std::iter::once(self.r).chain(steps.iter().skip(self.stride - 1).step_by(self.stride)).collect()
    }

    fn form_solution(&self, steps: &[Vector<T>], spare: Option<&mut Vector<T>>, out: &mut Vector<T>) -> Result<()> {
        let y = self.projection.solution().into_iter().zip(&self.lengths).map(|(y, length)| y / length);
        if self.stride == 2 {
            return out.combine(ZERO, y.zip(steps.iter().step_by(2)));
        }
        let mut fresh = None;
        let spare = match spare {
            Some(spare) => spare,
            None => fresh.insert(out.zeros_like()?),
        };
        spare.combine(ZERO, y.zip(self.basis(steps)))?;
        self.system.precondition(spare, out)
    }
}

pub(super) fn run<T: Scalar>(
    Leg { system, r, d, pool, monitor, .. }: Leg<T>,
    restart: usize,
    flexible: bool,
) -> Result<End> {
    let (stride, norm) = (1 + usize::from(flexible || system.varies()), r.norm2()?);
    let projection = Projection { columns: Vec::new(), rotations: Vec::new(), rhs: vec![norm.into()] };
    let mut cycle = Cycle { system, r, stride, lengths: vec![norm], projection };
    let mut loss = T::EPSILON;
    let end = loop {
        let step = cycle.projection.columns.len();
        let [spare, steps @ ..] = pool.first(1 + (step + 1) * stride)? else { unreachable!() };
        let (earlier, [kept @ .., w]) = steps.split_at_mut(step * stride) else { unreachable!() };
        let (basis, z) = (cycle.basis(earlier), kept.first_mut().unwrap_or(spare));
        system.precondition(basis[step], z)?;
        system.apply(z, w)?;

        let (mut column, before, mut unit, mut length) = orthogonalise(&basis, &cycle.lengths, w)?;
        // Cancellation magnifies whatever orthogonality the basis has already lost.
        let magnified = loss * before / (unit * length);
        if magnified <= T::EPSILON.powf(0.25) {
            loss = magnified;
        } else if length > 0.0 && length.is_finite() {
            let (more, _, again, shorter) = orthogonalise(&basis, &cycle.lengths, w)?;
            column.iter_mut().zip(more).for_each(|(entry, more)| *entry += more * unit);
            (unit, length) = (unit * again, shorter);
        }
        let own = cycle.lengths[step];
        column.iter_mut().for_each(|entry| *entry /= own);
        let estimate = cycle.projection.push(column, unit * length / own, T::EPSILON);
        cycle.lengths.push(length);

        let norm = estimate.unwrap_or(monitor.estimate * monitor.first_norm());
        if let Some(end) = monitor.step(norm, &|out| cycle.form_solution(steps, None, out))? {
            break end;
        } else if estimate.is_none() {
            break End::Failed(Reason::Breakdown);
        } else if step + 1 == restart || unit * length <= T::EPSILON * before {
            break End::Restart;
        }
    };
    let [spare, steps @ ..] = pool.first(1 + cycle.projection.columns.len() * stride)? else { unreachable!() };
    cycle.form_solution(steps, Some(spare), d).map(|()| end)
}
