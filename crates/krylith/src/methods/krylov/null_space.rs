//! A null space, declared by the caller or found by a probe.

use super::Pool;
use super::equations::NEAR_FLOOR;
use crate::backend::program::Derivation;
use crate::base::error::{Result, ensure};
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::Fused;
use crate::data::operator::Operator;
use crate::data::pending::Pending;
use crate::data::vector::Vector;

pub(crate) struct NullSpace<T> {
    /// Orthonormal.
    basis: Vec<Vector<T>>,
    /// Whether the adjoint is known to map it to zero too, so that no product has a part in it.
    pub is_left: bool,
}

impl<T: Scalar> NullSpace<T> {
    pub fn new(vectors: Vec<Vector<T>>) -> Result<Self> {
        let mut space = NullSpace { basis: Vec::new(), is_left: false };
        for (number, mut vector) in (1..).zip(vectors) {
            let before = vector.norm2()?;
            ensure!(before.is_finite() && before > 0.0, "null-space vector {number} is zero or not finite");
            // The second pass removes what rounding left of the first.
            space.remove_from(&mut vector)?;
            space.remove_from(&mut vector)?;
            let after = vector.norm2()?;
            ensure!(
                after > 100.0 * T::EPSILON * before,
                "null-space vector {number} is a combination of those before it"
            );
            vector.combine(after.recip().into(), [])?;
            space.basis.push(vector);
        }
        Ok(space)
    }

    pub fn basis(&self) -> &[Vector<T>] {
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

    fn begin_components(&self, x: &Vector<T>) -> Result<Pending> {
        let mut pass = Fused::new();
        let x = pass.read(x);
        for vector in &self.basis {
            let vector = pass.read(vector);
            pass.dot(vector, x);
        }
        pass.begin()
    }

    /// The 2-norm of the part of `x` that lies in it.
    pub fn part_of(&self, x: &Vector<T>) -> Result<f64> {
        Ok(self.begin_components(x)?.wait()?.iter().fold(0.0, |norm, part| part.norm().hypot(norm)))
    }

    pub fn remove_from(&self, x: &mut Vector<T>) -> Result<()> {
        let (mut components, mut pass) = (self.begin_components(x)?, Fused::new());
        let x = pass.write(x);
        let mut terms = vec![(1.0.into(), x)];
        for (number, vector) in self.basis.iter().enumerate() {
            terms.push((components.derive(number, Derivation::Negative)?, pass.read(vector)));
        }
        pass.combine(x, terms);
        pass.run()
    }
}
