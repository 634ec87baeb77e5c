//! Takes from a vector its part in the null space of the unscaled matrix, whose dimension may be vast.
//!
//! The probe's iteration N projects on the null space, but obliquely. N M⁻¹ is Hermitian, so it can precondition
//! a search for the orthogonal projection. Each step finds one more null vector, and few are needed.

use super::cg::Cg;
use super::probe::RANK_TOLERANCE;
use super::problem::weigh;
use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// A witness may by chance have a small part along what is left.
const MARGIN: f64 = 10.0;
const FEW_VECTORS: usize = 16;

/// The null vectors that one right-hand side has needed.
pub(super) struct NullSpace<'a, T: Scalar> {
    cg: Cg<'a, T>,
    /// Orthonormal, and not scaled.
    basis: Vec<Vector<T>>,
    /// A random null vector that the basis is not made from. Its product with a vector is about that vector's norm in
    /// the null space, or more.
    witness: Vector<T>,
    most_vectors: usize,
    max_iters: usize,
}

/// What a projection has left.
#[derive(Clone, Copy, Default)]
pub(super) struct Leftover {
    pub norm: f64,
    /// Whether it is rounding that keeps it from being less.
    pub is_at_floor: bool,
}

impl<'a, T: Scalar> NullSpace<'a, T> {
    /// From the null vectors of two probes.
    pub fn new(cg: Cg<'a, T>, found: &[Vector<T>; 2], most_vectors: usize, max_iters: usize) -> Result<Self> {
        let mut first = found[0].duplicate()?;
        let mut witness = found[1].duplicate()?;
        weigh(&mut first, &cg.problem.weights)?;
        weigh(&mut witness, &cg.problem.weights)?;
        normalise(&mut first)?;
        witness.scale(T::from_real(cg.problem.least_weight.recip()))?;
        Ok(NullSpace { cg, basis: vec![first], witness, most_vectors, max_iters })
    }

    fn orthogonalise(&self, v: &mut Vector<T>) -> Result<()> {
        let basis: Vec<_> = self.basis.iter().collect();
        // The second pass removes what rounding left of the first.
        for _ in 0..2 {
            let factors = v.dot_many(&basis)?.into_iter().map(|part| -part.conjugate());
            v.axpy_many(&factors.zip(basis.iter().copied()).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// A unit null vector outside the basis and towards `v`, unless rounding hides it.
    fn next_vector(&self, v: &Vector<T>) -> Result<Option<Vector<T>>> {
        let problem = self.cg.problem;
        let mut w = v.duplicate()?;
        weigh(&mut w, &problem.weights)?;
        normalise(&mut w)?;
        let mut y = problem.zero_y()?;
        self.cg.pc.apply(&w, &mut y)?;
        let mut image = problem.zero_s()?;
        // Cancellation against the basis magnifies a vector's error, which the next turn removes.
        for vanished in [RANK_TOLERANCE, 0.1, 0.1] {
            normalise(&mut y)?;
            let Some(null_vector) = self.cg.null_part(y, vanished, self.max_iters)?.null_vector else { break };
            y = null_vector;
            w.pointwise_product(&y, &problem.weights)?;
            self.orthogonalise(&mut w)?;
            y.pointwise_quotient(&w, &problem.weights)?;
            problem.c.apply(&y, &mut image)?;
            if problem.image_norm(&y, &image)? < 2.0 * RANK_TOLERANCE * y.norm2()? {
                return normalise(&mut w).map(|()| Some(w));
            }
        }
        Ok(None)
    }

    /// Goes on until no more than `aim` times the largest entry is left, or `tolerance` once that has proved dear.
    pub fn remove_from(&mut self, v: &mut Vector<T>, aim: f64, tolerance: f64) -> Result<Leftover> {
        let noise = 4.0 * T::EPSILON * self.witness.norm2()? * v.norm2()?;
        loop {
            self.orthogonalise(v)?;
            let seen = self.witness.dot(v)?.modulus();
            let norm = MARGIN * seen;
            let share = if self.basis.len() < FEW_VECTORS { aim } else { tolerance };
            if seen <= noise || norm <= share * v.norm_inf()? {
                return Ok(Leftover { norm, is_at_floor: seen <= noise });
            }
            if self.basis.len() >= self.most_vectors {
                return Ok(Leftover { norm, is_at_floor: false });
            }
            match self.next_vector(v)? {
                Some(vector) => self.basis.push(vector),
                None => return Ok(Leftover { norm, is_at_floor: true }),
            }
        }
    }
}

fn normalise<T: Scalar>(v: &mut Vector<T>) -> Result<()> {
    let norm = v.norm2()?;
    v.scale(T::from_real(if norm.is_normal() { norm.recip() } else { power_of_two_near(norm).recip() }))
}
