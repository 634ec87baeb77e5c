//! Estimates of the extreme eigenvalues of a preconditioned matrix M A.

use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};
use crate::data::fused::Fused;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// A Lanczos vector whose square has fallen by this much is rounding error: the Krylov space is invariant.
const INVARIANT: f64 = 1e-6;

pub(crate) struct Preconditioned<'a, T> {
    pub a: &'a dyn Operator<T>,
    pub preconditioner: &'a dyn Operator<T>,
}

impl<T: Scalar> Preconditioned<'_, T> {
    /// Lanczos's method for Hermitian A and definite M, from the vector `r`, which it overwrites. The
    /// result's eigenvalues approach the extreme ones from within. Collective.
    pub fn lanczos(&self, steps: usize, r: &mut Vector<T>, work: [&mut Vector<T>; 2]) -> Result<Tridiagonal> {
        let [z, az] = work;
        let mut previous = r.zeros_like()?;
        let mut previous_rz = f64::INFINITY;
        let mut tridiagonal = Tridiagonal::default();
        for step in 0..steps {
            self.preconditioner.apply(r, z)?;
            self.a.apply(z, az)?;
            let [rz, zaz] = {
                let mut pass = Fused::new();
                let r = pass.read(r);
                let z = pass.read(z);
                let az = pass.read(az);
                pass.dot(r, z);
                pass.dot(z, az);
                pass.values()?.map(|value| value.re)
            };
            // The vectors are not normalised, so only β² appears.
            let alpha = zaz / rz;
            let beta_squared = (rz / previous_rz).abs();
            if !alpha.is_finite() || (step > 0 && beta_squared < INVARIANT) {
                break;
            }
            tridiagonal.rows.push(Row { alpha, beta_squared });
            previous.combine((-beta_squared).into(), [(1.0.into(), &*az), ((-alpha).into(), &*r)])?;
            std::mem::swap(r, &mut previous);
            previous_rz = rz;
        }
        Ok(tridiagonal)
    }

    /// The spectral radius of any M A by the power method, from the vector `x`, which it overwrites. Steps are
    /// measured in pairs, since the largest eigenvalues may be a pair of opposite sign. Collective.
    pub fn power_method(&self, steps: usize, x: &mut Vector<T>, work: &mut Vector<T>) -> Result<f64> {
        let pairs = steps / 2;
        debug_assert!(pairs >= 2);
        let mut norm = 1.0;
        let mut growth = 0.0;
        for pair in 0..pairs {
            if pair > 0 {
                let scale = power_of_two_near(norm).recip();
                x.scale(T::from_real(scale))?;
                norm *= scale;
            }
            for _ in 0..2 {
                self.a.apply(x, work)?;
                self.preconditioner.apply(work, x)?;
            }
            let next = x.norm2()?;
            growth = next / norm;
            norm = next;
        }
        Ok(growth.sqrt())
    }
}

struct Row {
    /// The diagonal entry.
    alpha: f64,
    /// The square of the entry before it.
    beta_squared: f64,
}

/// A real symmetric tridiagonal matrix. Negative eigenvalues are given as zero, and so are those of an empty one.
#[derive(Default)]
pub(crate) struct Tridiagonal {
    rows: Vec<Row>,
}

impl Tridiagonal {
    pub fn largest_eigenvalue(&self) -> f64 {
        self.eigenvalue(0)
    }

    pub fn least_eigenvalue(&self) -> f64 {
        self.eigenvalue(self.rows.len().saturating_sub(1))
    }

    /// The one that has `larger` others above it, by bisection from Gershgorin's bound.
    fn eigenvalue(&self, larger: usize) -> f64 {
        let greatest = |entry: fn(&Row) -> f64| self.rows.iter().map(entry).fold(0.0, f64::max);
        let mut low = 0.0;
        let mut high = greatest(|row| row.alpha) + 2.0 * greatest(|row| row.beta_squared).sqrt();
        for _ in 0..40 {
            let middle = 0.5 * (low + high);
            if self.count_from(middle) > larger {
                low = middle;
            } else {
                high = middle;
            }
        }
        high
    }

    /// Sturm's count of the eigenvalues from `shift` up: the pivots of shift − T that are not positive.
    fn count_from(&self, shift: f64) -> usize {
        let mut count = 0;
        let mut pivot = 1.0;
        for Row { alpha, beta_squared } in &self.rows {
            pivot = shift - alpha - beta_squared / pivot;
            if pivot <= 0.0 {
                count += 1;
                pivot = pivot.min(-f64::MIN_POSITIVE);
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Reference, on_ranks, spread, values};
    use std::f64::consts::PI;

    #[test]
    fn bisection_finds_each_eigenvalue_of_the_second_difference() {
        let row = |k| Row { alpha: 2.0, beta_squared: f64::from(k > 0) };
        let matrix = Tridiagonal { rows: (0..7).map(row).collect() };
        for larger in 0..7 {
            let expected = 2.0 + 2.0 * (PI * (larger + 1) as f64 / 8.0).cos();
            assert!((matrix.eigenvalue(larger) - expected).abs() < 1e-10, "{larger}");
        }
        assert_eq!(Tridiagonal::default().least_eigenvalue(), 0.0);
    }

    #[test]
    fn ranks_estimates_reach_the_spectrum_of_a_scaled_laplacian() {
        const N: usize = 10;
        let largest = 1.0 + (PI / (N + 1) as f64).cos();
        on_ranks(|context| {
            let a = Reference::<f64>::laplacian(&[N], 0.0).matrix(context);
            let halve = |x: &Vector<f64>, y: &mut Vector<f64>| y.axpby(0.5, x, 0.0);
            let operator = Preconditioned { a: &a, preconditioner: &halve };
            let start = || spread(context, a.layout(), &values(N, 1));
            let ritz = |steps| operator.lanczos(steps, &mut start(), [&mut start(), &mut start()]).unwrap();
            assert!((0.85 * largest..largest).contains(&ritz(4).largest_eigenvalue()));
            assert!((ritz(2 * N).largest_eigenvalue() - largest).abs() < 1e-8);
            assert!((ritz(2 * N).least_eigenvalue() - (2.0 - largest)).abs() < 1e-8);
            let radius = operator.power_method(200, &mut start(), &mut start()).unwrap();
            assert!((radius - largest).abs() < 1e-6, "{radius}");
        });
    }
}
