//! Entry-by-entry updates. A zero coefficient on the output overwrites it.

use super::Vector;
use crate::backend::indexed;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::data::fused::{Fused, Slot};
use num_complex::Complex64;

impl<T: Scalar> Vector<T> {
    #[inline(always)]
    fn update<'a, const N: usize>(
        &'a mut self,
        inputs: [&'a Self; N],
        step: impl FnOnce(&mut Fused<'a, T>, Slot, [Slot; N]),
    ) -> Result<()> {
        let mut pass = Fused::new();
        let out = pass.write(self);
        let inputs = inputs.map(|input| pass.read(input));
        step(&mut pass, out, inputs);
        pass.run()
    }

    /// `self = own * self + Σ factor * x`
    pub(crate) fn combine<'a>(
        &'a mut self,
        own: Complex64,
        terms: impl IntoIterator<Item = (Complex64, &'a Self)>,
    ) -> Result<()> {
        self.update([], |pass, out, []| pass.combine_vectors(out, own, terms))
    }

    /// Sets every entry.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.update([], |pass, out, []| pass.fill(out, value.cast()))
    }

    /// Fills with uniform values in [0, 1) that depend on the seed and the global index alone.
    pub fn fill_random(&mut self, seed: u64) -> Result<()> {
        self.update([], |pass, out, []| pass.random(out, seed))
    }

    /// `self = x`
    pub fn copy_from(&mut self, x: &Self) -> Result<()> {
        self.update([x], |pass, out, [x]| pass.copy(out, x))
    }

    /// `self = x`, rounded from another precision or widened from real to complex.
    pub fn convert_from<U: Scalar>(&mut self, x: &Vector<U>) -> Result<()> {
        ensure!(T::IS_COMPLEX || !U::IS_COMPLEX, "a complex vector cannot be converted to a real one");
        self.layout.check_same(&x.layout, "a vector")?;
        ensure!(
            self.columns() == x.columns(),
            "a vector has {} columns, but {} are needed",
            x.columns(),
            self.columns()
        );
        indexed::convert(&x.array, None, 1.0, self.layout.local_len(), &mut self.array)
    }

    /// Exchanges the entries, not the buffers.
    pub fn swap(&mut self, other: &mut Self) -> Result<()> {
        let mut pass = Fused::new();
        let a = pass.write(self);
        let b = pass.write(other);
        let held = pass.temporary();
        pass.copy(held, a);
        pass.copy(a, b);
        pass.copy(b, held);
        pass.run()
    }

    /// `self = alpha * self`
    pub fn scale(&mut self, alpha: T) -> Result<()> {
        self.combine(alpha.cast(), [])
    }

    /// `self = self + alpha * x`
    pub fn axpy(&mut self, alpha: T, x: &Self) -> Result<()> {
        self.axpby(alpha, x, T::ONE)
    }

    /// `self = beta * self + x`
    pub fn aypx(&mut self, beta: T, x: &Self) -> Result<()> {
        self.axpby(T::ONE, x, beta)
    }

    /// `self = alpha * x + beta * self`
    pub fn axpby(&mut self, alpha: T, x: &Self, beta: T) -> Result<()> {
        self.combine(beta.cast(), [(alpha.cast(), x)])
    }

    /// `self = alpha * x + y`
    pub fn waxpy(&mut self, alpha: T, x: &Self, y: &Self) -> Result<()> {
        self.axpbypcz(alpha, x, T::ONE, y, T::ZERO)
    }

    /// `self = alpha * x + beta * y + gamma * self`
    pub fn axpbypcz(&mut self, alpha: T, x: &Self, beta: T, y: &Self, gamma: T) -> Result<()> {
        self.combine(gamma.cast(), [(alpha.cast(), x), (beta.cast(), y)])
    }

    /// `self = self + Σ alpha * x`, in one pass.
    pub fn axpy_many(&mut self, terms: &[(T, &Self)]) -> Result<()> {
        self.combine(Complex64::ONE, terms.iter().map(|&(alpha, x)| (alpha.cast(), x)))
    }

    /// `self[i] = x[i] * y[i]`
    pub fn pointwise_product(&mut self, x: &Self, y: &Self) -> Result<()> {
        self.update([x, y], |pass, out, [x, y]| pass.multiply(out, x, y))
    }

    /// `self[i] = x[i] / y[i]`; dividing by zero gives an infinity or NaN.
    pub fn pointwise_quotient(&mut self, x: &Self, y: &Self) -> Result<()> {
        self.update([x, y], |pass, out, [x, y]| pass.divide(out, x, y))
    }

    /// Conjugates every entry.
    pub fn conjugate(&mut self) -> Result<()> {
        if T::IS_COMPLEX { self.update([], |pass, out, []| pass.conjugate(out, out)) } else { Ok(()) }
    }
}
