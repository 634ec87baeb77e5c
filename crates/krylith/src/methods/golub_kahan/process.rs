//! The Golub-Kahan bidiagonalisation, and the plane rotations that factor its matrix.

use crate::backend::cpu::product::both_ways::BothWays;
use crate::base::csr::Csr;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar, power_of_two_near};
use crate::data::fused::{Fused, Slot};
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// The rotation that takes (a, b) to (`length`, 0).
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    pub cos: f64,
    pub sin: f64,
    pub length: f64,
}

impl Rotation {
    pub const IDENTITY: Rotation = Rotation { cos: 1.0, sin: 0.0, length: 1.0 };

    pub fn new(a: f64, b: f64) -> Self {
        match a.hypot(b) {
            0.0 => Rotation { length: 0.0, ..Rotation::IDENTITY },
            length => Rotation { cos: a / length, sin: b / length, length },
        }
    }
}

/// β u ← A v − α u, and α v ← Aᴴ u − β v.
///
/// The vectors are not normalised, which would take a pass over each. Their factors go into the next combinations.
pub(super) struct Bidiagonalisation<'a, T: Scalar> {
    products: Products<'a, T>,
    u: Vector<T>,
    v: Vector<T>,
    /// What makes `u` and `v` unit vectors; 0 for a vector of zeros.
    u_factor: f64,
    v_factor: f64,
    adjoint_u: Vector<T>,
    /// About the largest α or β. New vectors are divided by it, so that their products stay in range.
    size: f64,
    pub alpha: f64,
    pub beta: f64,
}

fn reciprocal(norm: f64) -> Result<f64> {
    if !norm.is_finite() {
        return Err(Error::not_solved(Reason::NonFinite, "a product with the matrix is not finite (NaN or infinity)"));
    }
    Ok(Some(norm.recip()).filter(|factor| factor.is_finite()).unwrap_or(0.0))
}

/// The power of two that brings a norm near 1.
fn balancing<T: Scalar>(norm: f64) -> f64 {
    let least = if T::IS_SINGLE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    power_of_two_near(norm).max(least).recip()
}

/// How the two products of a step are made.
enum Products<'a, T: Scalar> {
    /// With room for A v.
    InTurn(&'a dyn Operator<T>, Box<Vector<T>>),
    Together(&'a Csr<T>, BothWays<T>),
}

impl<'a, T: Scalar> Products<'a, T> {
    fn new(a: &'a dyn Operator<T>, u: &Vector<T>, one_pass: bool) -> Result<Self> {
        if let Some(matrix) = a.as_matrix().filter(|matrix| one_pass && matrix.context().is_one_host())
            && let Some(both_ways) = BothWays::new(matrix.context().executor(), matrix.local()?)?
        {
            return Ok(Products::Together(matrix.local()?, both_ways));
        }
        Ok(Products::InTurn(a, Box::new(u.zeros_like()?)))
    }

    /// `u = own u + factor A v`, and then `adjoint_u = Aᴴu`. Returns ‖u‖.
    fn apply(
        &mut self,
        v: &Vector<T>,
        [own, factor]: [f64; 2],
        u: &mut Vector<T>,
        adjoint_u: &mut Vector<T>,
    ) -> Result<f64> {
        match self {
            Products::InTurn(a, a_v) => {
                if factor != 0.0 {
                    a.apply(v, a_v)?;
                }
                let mut pass = Fused::new();
                let slot = pass.write(u);
                pass.combine_vectors(slot, own, [(factor, &**a_v)]);
                pass.norm2(slot);
                let [norm] = pass.values()?;
                a.apply_op(Op::Adjoint, u, adjoint_u).map(|()| norm.re)
            }
            Products::Together(a, both_ways) => {
                let executor = v.context().executor();
                both_ways.apply(
                    executor,
                    a,
                    v.as_slice()?,
                    [own, factor],
                    u.as_mut_slice()?,
                    adjoint_u.as_mut_slice()?,
                );
                u.norm2()
            }
        }
    }
}

impl<'a, T: Scalar> Bidiagonalisation<'a, T> {
    /// From the residual of `x`.
    pub fn new(a: &'a dyn Operator<T>, b: &Vector<T>, x: &Vector<T>, has_guess: bool, one_pass: bool) -> Result<Self> {
        let mut u = Vector::zeros(b.context(), b.layout())?;
        let mut v = Vector::zeros(x.context(), x.layout())?;
        let mut products = Products::new(a, &u, one_pass)?;
        u.copy_from(b)?;
        if has_guess {
            // This product with the adjoint may be out of range, so it is made again.
            products.apply(x, [1.0, -1.0], &mut u, &mut v)?;
        }
        let beta = u.norm2()?;
        let adjoint_u = v.zeros_like()?;
        let u_factor = reciprocal(products.apply(&adjoint_u, [balancing::<T>(beta), 0.0], &mut u, &mut v)?)?;
        let norm = v.norm2()?;
        let factor = balancing::<T>(norm);
        v.scale(T::from_real(factor))?;
        let v_factor = reciprocal(norm * factor)?;
        let alpha = norm * u_factor;
        Ok(Bidiagonalisation { products, u, v, u_factor, v_factor, adjoint_u, size: alpha, alpha, beta })
    }

    /// The unit vector v, as a factor and a slot.
    pub fn read_v<'p>(&'p self, pass: &mut Fused<'p, T>) -> (f64, Slot) {
        (self.v_factor, pass.read(&self.v))
    }

    /// Makes the next u, and returns its β.
    pub fn advance_u(&mut self) -> Result<f64> {
        self.size = self.size.max(self.alpha);
        let factors = [-self.alpha / self.size * self.u_factor, self.v_factor / self.size];
        let norm = self.products.apply(&self.v, factors, &mut self.u, &mut self.adjoint_u)?;
        self.u_factor = reciprocal(norm)?;
        self.beta = norm * self.size;
        Ok(self.beta)
    }

    /// Makes the next v and α. In the same pass `beside` gets the present v, as from [`read_v`](Self::read_v). It may
    /// ask for one norm, which is returned.
    pub fn advance_v<'p>(&'p mut self, beside: impl FnOnce(&mut Fused<'p, T>, (f64, Slot))) -> Result<f64> {
        self.size = self.size.max(self.beta);
        let mut pass = Fused::new();
        let v = pass.write(&mut self.v);
        let adjoint_u = pass.read(&self.adjoint_u);
        beside(&mut pass, (self.v_factor, v));
        pass.combine(v, [(-self.beta / self.size * self.v_factor, v), (self.u_factor / self.size, adjoint_u)]);
        pass.norm2(v);
        let mut pending = pass.begin()?;
        let norms = pending.wait()?;
        let norm = norms[norms.len() - 1].re;
        self.v_factor = reciprocal(norm)?;
        self.alpha = norm * self.size;
        Ok(norms[0].re)
    }
}
