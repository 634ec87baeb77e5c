//! What each Krylov method computes in exact arithmetic, from its definition and on plain slices.

use crate::Complex;

pub(super) type Entry = Complex<f64>;
type Map<'a> = &'a dyn Fn(&[Entry]) -> Vec<Entry>;

fn dot(x: &[Entry], y: &[Entry]) -> Entry {
    x.iter().zip(y).map(|(x, y)| x.conj() * y).sum()
}

fn norm(x: &[Entry]) -> f64 {
    dot(x, x).re.sqrt()
}

fn axpy(y: &mut [Entry], alpha: Entry, x: &[Entry]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += alpha * x);
}

/// The W of the norm √(rᴴ W r) in which a method's residual is least.
#[derive(Clone, Copy)]
pub(super) enum Weight {
    /// GMRES.
    Identity,
    /// MINRES.
    Preconditioner,
    /// CG, whose error is least in the energy norm.
    InverseMatrix,
}

/// A x = b with the preconditioner M, from x = 0. The methods give ‖r‖₂ / ‖b‖₂ at the start and after each
/// iteration, until that is under the tolerance.
pub(super) struct System<'a> {
    pub a: Map<'a>,
    pub m: Map<'a>,
    pub b: &'a [Entry],
    pub tolerance: f64,
}

/// A vector z of the Krylov space, with A z and W A z.
struct Direction([Vec<Entry>; 3]);

impl System<'_> {
    fn goes_on(&self, history: &[f64]) -> bool {
        history[history.len() - 1] > self.tolerance && history.len() <= 10 * self.b.len()
    }

    /// Solves the least-squares problem over the whole Krylov space, by a dense basis that is orthogonalised
    /// twice. The space is begun anew every `restart` iterations.
    pub fn least_residuals(&self, weight: Weight, restart: usize) -> Vec<f64> {
        let mut r = self.b.to_vec();
        let mut basis: Vec<Direction> = Vec::new();
        let mut history = vec![1.0];
        while self.goes_on(&history) {
            if basis.len() == restart {
                basis.clear();
            }
            let z = (self.m)(basis.last().map_or(&r, |Direction([_, az, _])| az));
            let az = (self.a)(&z);
            let weighted = match weight {
                Weight::Identity => az.clone(),
                Weight::Preconditioner => (self.m)(&az),
                Weight::InverseMatrix => z.clone(),
            };
            let mut new = [z, az, weighted];
            for Direction(old) in basis.iter().chain(&basis) {
                let share = dot(&old[2], &new[1]);
                new.iter_mut().zip(old).for_each(|(new, old)| axpy(new, -share, old));
            }
            let length = dot(&new[2], &new[1]).re.sqrt();
            new.iter_mut().flatten().for_each(|entry| *entry /= length);
            let share = dot(&new[2], &r);
            axpy(&mut r, -share, &new[1]);
            history.push(norm(&r) / norm(self.b));
            basis.push(Direction(new));
        }
        history
    }

    /// As van der Vorst gives it, with the initial residual as the shadow.
    pub fn bicgstab(&self) -> Vec<f64> {
        let shadow = self.b;
        let mut r = self.b.to_vec();
        let mut p = self.b.to_vec();
        let mut history = vec![1.0];
        while self.goes_on(&history) {
            let rho = dot(shadow, &r);
            let v = (self.a)(&(self.m)(&p));
            let alpha = rho / dot(shadow, &v);
            axpy(&mut r, -alpha, &v);
            let t = (self.a)(&(self.m)(&r));
            let omega = dot(&t, &r) / dot(&t, &t);
            axpy(&mut r, -omega, &t);
            history.push(norm(&r) / norm(self.b));
            let beta = dot(shadow, &r) / rho * alpha / omega;
            p = (0..r.len()).map(|i| r[i] + beta * (p[i] - omega * v[i])).collect();
        }
        history
    }
}
