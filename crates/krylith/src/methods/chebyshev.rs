//! A Chebyshev polynomial in D⁻¹A as a preconditioner. Applying it needs no reduction.

use super::jacobi::Jacobi;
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

const ESTIMATION_STEPS: usize = 12;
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
    bounds: [f64; 2],
    pool: Mutex<Pool<T>>,
}

/// The eigenvalue with this number, from the least, of the symmetric tridiagonal matrix whose rows
/// are (square of the entry before the diagonal, diagonal).
fn eigenvalue(rows: &[(f64, f64)], number: usize) -> f64 {
    let radius: f64 = rows.iter().map(|(square, diagonal)| 2.0 * square.sqrt() + diagonal.abs()).sum();
    let (mut low, mut high) = (-radius, radius);
    for _ in 0..60 {
        let (middle, mut pivot) = ((low + high) / 2.0, 1.0);
        let below = rows.iter().filter(|(square, diagonal)| {
            pivot = diagonal - middle - square / pivot;
            pivot < 0.0
        });
        if below.count() > number { high = middle } else { low = middle }
    }
    high
}

/// The extreme Ritz values of D⁻¹A, from the coefficients of a few CG steps. If those show that A
/// is not definite, the largest modulus from power iterations, and zero.
fn spectrum<T: Scalar>(a: &Matrix<T>, inverse: &Vector<T>, pool: &mut Pool<T>) -> Result<[f64; 2]> {
    let ([r, p, q], product) = (pool.take()?, a.product()?);
    r.fill_random(1)?;
    q.fill_random(2)?;
    r.axpy(-T::ONE, q)?;
    let (mut rows, mut last) = (Vec::<(f64, f64)>::new(), None::<(f64, f64)>);
    while rows.len() < ESTIMATION_STEPS {
        q.pointwise_product(inverse, r)?;
        let rz = r.dot(q)?.real();
        let (beta, alpha_old) = last.map_or((0.0, 1.0), |(rz_old, alpha)| (rz / rz_old, alpha));
        p.aypx(T::from_real(beta), q)?;
        product.apply(p, Finish::Store, q)?;
        let alpha = rz / p.dot(q)?.real();
        if !(alpha > 0.0 && alpha.is_finite() && beta >= 0.0) || (last.is_some() && beta < T::EPSILON) {
            break;
        }
        r.axpy(T::from_real(-alpha), q)?;
        rows.push((beta / (alpha_old * alpha_old), 1.0 / alpha + beta / alpha_old));
        last = Some((rz, alpha));
    }
    let mut largest = 0.0;
    p.fill_random(1)?;
    for _ in 0..ESTIMATION_STEPS {
        product.apply(p, Finish::Store, q)?;
        r.pointwise_product(inverse, q)?;
        let size = r.norm2()?;
        largest = size / p.norm2()?;
        p.combine(0.0.into(), [(size.max(f64::MIN_POSITIVE).recip().into(), &*r)])?;
    }
    // Power iterations are slower to converge, but hold for any matrix: they vouch for the Ritz values.
    let ritz = rows.len().checked_sub(1).map(|last| [eigenvalue(&rows, 0), eigenvalue(&rows, last)]);
    Ok(ritz
        .filter(|ritz| (0.9 * largest..1.5 * largest).contains(&ritz[1]))
        .unwrap_or([0.0, if largest > 0.0 { largest } else { 1.0 }]))
}

impl<T: Scalar> Chebyshev<T> {
    pub fn new(a: &Matrix<T>, options: &ChebyshevOptions) -> Result<Self> {
        ensure!(
            (1..=1000).contains(&options.degree),
            "chebyshev.degree must be from 1 to 1000, not {}",
            options.degree
        );
        let (jacobi, mut pool) = (Jacobi::new(a, false)?, Pool::new(a.context(), a.layout()));
        let bounds = match options.bounds {
            Some([low, high]) => {
                ensure!(
                    0.0 < low && low < high && high.is_finite(),
                    "chebyshev.bounds must be positive and rising, not [{low}, {high}]"
                );
                [low, high]
            }
            None => {
                // A polynomial of this degree cannot damp a wider interval; the outer method gets the rest.
                let [least, largest] = spectrum(a, jacobi.inverse(), &mut pool)?;
                [least.min(largest).max(largest / (2 * options.degree * options.degree) as f64), HEADROOM * largest]
            }
        };
        Ok(Chebyshev { a: a.clone(), jacobi, options: options.clone(), bounds, pool: Mutex::new(pool) })
    }
}

impl<T: Scalar> Operator<T> for Chebyshev<T> {
    square_operator!(|this| this.a.layout());

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let (product, [low, high]) = (self.a.form(op)?.product()?, self.bounds);
        let (centre, radius) = ((high + low) / 2.0, (high - low) / 2.0);
        let mut pool = lock(&self.pool);
        let [r, step] = pool.take()?;
        let mut rho = radius / centre;
        for round in 0..self.options.degree {
            let (mut kept, mut added) = (0.0, 1.0 / centre);
            if round > 0 {
                product.apply(x, Finish::Residual { b }, r)?;
                let next = 1.0 / (2.0 * centre / radius - rho);
                (kept, added, rho) = (next * rho, 2.0 * next / radius, next);
            }
            let mut pass = Fused::new();
            let (x, step, z) = (pass.write(x), pass.write(step), pass.temporary());
            let (r, mut weights) = (pass.read(if round > 0 { r } else { b }), pass.read(self.jacobi.inverse()));
            if T::IS_COMPLEX && op == Op::Adjoint {
                pass.conjugate(z, weights);
                weights = z;
            }
            pass.multiply(z, weights, r);
            pass.combine(step, [(kept, step), (added, z)]);
            pass.combine(x, [(if round > 0 { 1.0 } else { 0.0 }, x), (1.0, step)]);
            pass.run()?;
        }
        Ok(())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        *self = Self::new(a, &self.options)?;
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        vec![format!("Chebyshev damps the eigenvalues of D⁻¹A in [{:.3e}, {:.3e}]", self.bounds[0], self.bounds[1])]
    }
}
