//! A null space, declared by the caller or found by a probe.

use super::equations::NEAR_FLOOR;
use super::system::begin_dots;
use crate::backend::program::Derivation;
use crate::base::error::{Result, ensure};
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::Fused;
use crate::data::operator::Operator;
use crate::data::pending::Pending;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) struct NullSpace<T> {
    /// Orthonormal.
    basis: Arc<[Vector<T>]>,
    /// Whether the adjoint is known to map it to zero too, so that no product has a part in it.
    pub is_left: bool,
}

impl<T: Scalar> NullSpace<T> {
    pub fn new(vectors: Vec<Vector<T>>) -> Result<Self> {
        let mut basis = Vec::new();
        for (number, mut vector) in (1..).zip(vectors) {
            let before = vector.norm2()?;
            ensure!(before.is_finite() && before > 0.0, "null-space vector {number} is zero or not finite");
            // The second pass removes what rounding left of the first.
            remove(&basis, &mut vector)?;
            remove(&basis, &mut vector)?;
            let after = vector.norm2()?;
            ensure!(
                after > 100.0 * T::EPSILON * before,
                "null-space vector {number} is a combination of those before it"
            );
            vector.combine(after.recip().into(), [])?;
            basis.push(vector);
        }
        Ok(NullSpace { basis: basis.into(), is_left: false })
    }

    pub fn basis(&self) -> &Arc<[Vector<T>]> {
        &self.basis
    }

    /// The space of the conjugates, which is the null space of a Hermitian matrix's transpose.
    pub fn conjugated(&self) -> Result<Self> {
        let conjugate = |vector: &Vector<T>| {
            let mut copy = vector.duplicate()?;
            copy.conjugate().map(|()| copy)
        };
        self.basis.iter().map(conjugate).collect::<Result<_>>().map(|basis| NullSpace { basis, ..*self })
    }

    /// Finds out whether it is the adjoint's null space too, from the product with one random vector.
    pub fn examine(&mut self, a: &dyn Operator<T>, op: Op, pool: &mut Pool<T>) -> Result<()> {
        let [w, image] = pool.take()?;
        w.fill_random(0x1ef7)?;
        a.apply_op(op, w, image)?;
        // Any other unit vector would hold about a typical entry of it. Rows may all round alike.
        let typical = (image.layout().global_len() as f64).sqrt().recip();
        let share = (T::EPSILON.powf(0.75) * typical).max(NEAR_FLOOR * T::EPSILON);
        self.is_left = self.part_of(image)? <= share * image.norm2()?;
        Ok(())
    }

    /// The 2-norm of the part of `x` that lies in it.
    pub fn part_of(&self, x: &Vector<T>) -> Result<f64> {
        Ok(begin_components(&self.basis, x)?.wait()?.iter().fold(0.0, |norm, part| part.norm().hypot(norm)))
    }

    pub fn remove_from(&self, x: &mut Vector<T>) -> Result<()> {
        remove(&self.basis, x)
    }
}

fn begin_components<T: Scalar>(basis: &[Vector<T>], x: &Vector<T>) -> Result<Pending> {
    begin_dots(basis.iter().map(|vector| (vector, x)))
}

fn remove<T: Scalar>(basis: &[Vector<T>], x: &mut Vector<T>) -> Result<()> {
    let mut components = begin_components(basis, x)?;
    let factors = (0..basis.len()).map(|number| components.derive(number, Derivation::Negative));
    let factors: SmallVec<[_; 12]> = factors.collect::<Result<_>>()?;
    let mut pass = Fused::new();
    let x = pass.write(x);
    pass.combine_vectors(x, 1.0, factors.into_iter().zip(basis));
    pass.run()
}
