//! A Chebyshev polynomial in D⁻¹A as a preconditioner. Applying it needs no reduction.

use super::jacobi::Jacobi;
use super::spectrum::Preconditioned;
use crate::backend::product::Finish;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::Fused;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use serde::{Deserialize, Serialize};
use std::sync::Mutex;

const LANCZOS_STEPS: usize = 12;
const POWER_STEPS: usize = 14;
/// A few steps approach the largest eigenvalue from below.
const HEADROOM: f64 = 1.1;

/// Options of the Chebyshev preconditioner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChebyshevOptions {
    /// The steps of each application, from 1 to 1000; all but the first cost a product. An odd
    /// number keeps the preconditioner definite even if the upper bound is too low. Default 5.
    pub degree: usize,
    /// The interval of eigenvalues of D⁻¹A to damp. By default it is estimated.
    pub bounds: Option<[f64; 2]>,
}

impl Default for ChebyshevOptions {
    fn default() -> Self {
        ChebyshevOptions { degree: 5, bounds: None }
    }
}

pub(crate) struct Chebyshev<T: Scalar> {
    a: Matrix<T>,
    jacobi: Jacobi<T>,
    options: ChebyshevOptions,
    damped: Interval,
    pool: Mutex<Pool<T>>,
}

/// Eigenvalues of D⁻¹A.
#[derive(Clone, Copy)]
struct Interval {
    low: f64,
    high: f64,
}

/// The extreme Ritz values of D⁻¹A, if the power method confirms the larger. Lanczos's method is the quicker to
/// converge, but holds only for a Hermitian matrix. Otherwise zero and the spectral radius. Collective.
fn estimate<T: Scalar>(a: &Matrix<T>, jacobi: &Jacobi<T>, pool: &mut Pool<T>) -> Result<Interval> {
    let operator = Preconditioned { a, preconditioner: jacobi };
    let [start, first, second] = pool.take()?;
    start.fill_random(1)?;
    let radius = operator.power_method(POWER_STEPS, start, first)?;

    start.fill_random(1)?;
    first.fill_random(2)?;
    start.axpy(-T::ONE, first)?;
    let ritz = operator.lanczos(LANCZOS_STEPS, start, [first, second])?;
    let high = ritz.largest_eigenvalue();
    if (0.9 * radius..1.5 * radius).contains(&high) {
        return Ok(Interval { low: ritz.least_eigenvalue(), high });
    }
    Ok(Interval { low: 0.0, high: if radius.is_normal() { radius } else { 1.0 } })
}

impl<T: Scalar> Chebyshev<T> {
    pub fn new(a: &Matrix<T>, options: &ChebyshevOptions) -> Result<Self> {
        let degree = options.degree;
        ensure!((1..=1000).contains(&degree), "chebyshev.degree must be from 1 to 1000, not {degree}");
        let jacobi = Jacobi::new(a, false)?;
        let mut pool = Pool::new(a.context(), a.layout());
        let damped = match options.bounds {
            Some([low, high]) => {
                ensure!(
                    0.0 < low && low < high && high.is_finite(),
                    "chebyshev.bounds must be positive and rising, not [{low}, {high}]"
                );
                Interval { low, high }
            }
            None => {
                let Interval { low, high } = estimate(a, &jacobi, &mut pool)?;
                // A polynomial of this degree cannot damp a wider interval; the outer method gets the rest.
                Interval { low: low.max(high / (2 * degree * degree) as f64), high: HEADROOM * high }
            }
        };
        Ok(Chebyshev { a: a.clone(), jacobi, options: options.clone(), damped, pool: Mutex::new(pool) })
    }

    /// `step = kept step + added D⁻¹ r`, and `x += step`; or `x = step` for the first.
    fn advance(&self, op: Op, weights: Weights, r: &Vector<T>, step: &mut Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let mut pass = Fused::new();
        let x = pass.write(x);
        let step = pass.write(step);
        let z = pass.temporary();
        let r = pass.read(r);
        let inverse = pass.read_as(op, self.jacobi.inverse());
        pass.multiply(z, inverse, r);
        pass.combine(step, [(weights.kept, step), (weights.added, z)]);
        pass.combine(x, [(if weights.is_first { 0.0 } else { 1.0 }, x), (1.0, step)]);
        pass.run()
    }
}

struct Weights {
    kept: f64,
    added: f64,
    is_first: bool,
}

impl<T: Scalar> Operator<T> for Chebyshev<T> {
    square_operator!(|this| this.a.layout());

    /// Chebyshev's iteration from zero.
    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let a = self.a.form(op)?.product()?;
        let centre = (self.damped.high + self.damped.low) / 2.0;
        let radius = (self.damped.high - self.damped.low) / 2.0;
        let mut pool = lock(&self.pool);
        let [r, step] = pool.take_columns(b.columns())?;

        let mut rho = radius / centre;
        self.advance(op, Weights { kept: 0.0, added: 1.0 / centre, is_first: true }, b, step, x)?;
        for _ in 1..self.options.degree {
            a.apply(x, Finish::Residual { b }, r)?;
            let next_rho = 1.0 / (2.0 * centre / radius - rho);
            let weights = Weights { kept: next_rho * rho, added: 2.0 * next_rho / radius, is_first: false };
            self.advance(op, weights, r, step, x)?;
            rho = next_rho;
        }
        Ok(())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        *self = Self::new(a, &self.options)?;
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        vec![format!("Chebyshev damps the eigenvalues of D⁻¹A in [{:.3e}, {:.3e}]", self.damped.low, self.damped.high)]
    }
}
