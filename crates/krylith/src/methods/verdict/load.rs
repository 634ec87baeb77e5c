//! Loads that drive every slow mode, so that none can hide and the solve is its own probe.

use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::fused::{Fused, Reduction};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::equations::Equations;
use crate::methods::krylov::unit_for;

/// With fewer rows, a load that is not random could pass for it; and the probe costs little.
const LEAST_RANDOM_ROWS: usize = 10_000;
/// How many standard deviations chance may account for.
const CHANCE: f64 = 7.0;

/// A load of one sign, and the solve for it.
pub(super) struct Load<'a, T: Scalar> {
    equations: &'a Equations<'a, T>,
    weights: &'a Vector<T>,
    b: &'a Vector<T>,
    sign: f64,
    largest: f64,
    mean: f64,
}

impl<'a, T: Scalar> Load<'a, T> {
    /// `None` unless the entries are known, and `b` is real and has one sign.
    pub fn new(equations: &'a Equations<'a, T>, b: &'a Vector<T>) -> Result<Option<Self>> {
        let Some(weights) = equations.row_weights.filter(|_| !T::IS_COMPLEX) else { return Ok(None) };
        let mut pass = Fused::new();
        let load = pass.read(b);
        pass.reduce(Reduction::Minimum(load));
        pass.reduce(Reduction::Maximum(load));
        pass.reduce(Reduction::Sum(load));
        let [least, most, sum] = pass.values()?.map(|value| value.re);
        let mean = sum / b.layout().global_len() as f64;
        let load = Load { equations, weights, b, sign: sum.signum(), largest: most.max(-least), mean };
        Ok((least >= 0.0 || most <= 0.0).then_some(load))
    }

    /// max |r| / |b| over the rows. b is averaged over each row's neighbours, so that a single small entry does not count.
    pub fn residual_share(&self, r: &Vector<T>, pool: &mut Pool<T>) -> Result<f64> {
        let [scaled, averaged, spare] = pool.take()?;
        scaled.pointwise_product(self.weights, self.b)?;
        self.equations.magnitudes(scaled, averaged, spare)?;
        let mut pass = Fused::new();
        let r = pass.read(r);
        let averaged = pass.read(averaged);
        pass.largest_share(r, averaged)
    }

    /// Whether in each row of A x = b − r the diagonal's term has the load's sign, and all others the opposite.
    /// A diag(x) is then an M-matrix, and the residual's share bounds the relative error of every unknown.
    pub fn shows_m_matrix(&self, diagonal: &Vector<T>, [x, r]: [&Vector<T>; 2], pool: &mut Pool<T>) -> Result<bool> {
        let [sizes, spare] = pool.take()?;
        self.equations.magnitudes(x, sizes, spare)?;
        let mut pass = Fused::new();
        let [diagonal, x, r, b, sizes] = [diagonal, x, r, self.b, sizes].map(|vector| pass.read(vector));
        let defect = pass.temporary();
        pass.multiply(defect, diagonal, x);
        pass.combine(defect, [(-2.0 * self.sign, defect), (1.0, sizes), (self.sign, b), (-self.sign, r)]);
        Ok(pass.largest_share(defect, sizes)? <= 100.0 * T::EPSILON)
    }

    /// Whether the load varies as white noise does: everywhere, and with no regard to the matrix's couplings.
    /// It then has its share of any mode, which a uniform load, or one that is free of divergence, has not.
    pub fn is_random(&self, diagonal: &Vector<T>, pool: &mut Pool<T>) -> Result<bool> {
        let rows = self.b.layout().global_len();
        if rows < LEAST_RANDOM_ROWS {
            return Ok(false);
        }
        let unit = unit_for::<T>(self.largest);
        let [noise, image] = pool.take()?;
        noise.fill(T::from_real(-self.mean / unit))?;
        noise.axpy(T::from_real(unit.recip()), self.b)?;
        self.equations.apply(noise, image)?;
        let mut pass = Fused::new();
        let [diagonal, weights, noise, image] = [diagonal, self.weights, noise, image].map(|vector| pass.read(vector));
        // Each entry times the weighted sum of its neighbours.
        let correlation = pass.temporary();
        pass.multiply(correlation, diagonal, noise);
        pass.combine(correlation, [(-1.0, correlation), (1.0, image)]);
        pass.multiply(correlation, correlation, weights);
        pass.multiply(correlation, correlation, noise);
        pass.reduce(Reduction::Sum(correlation));
        pass.norm2(correlation);
        pass.reduce(Reduction::Norm1(noise));
        let [sum, spread, variation] = pass.values()?.map(|value| value.re);
        let varies_everywhere = variation / rows as f64 >= 0.05 * self.largest / unit;
        Ok(varies_everywhere && sum.abs() <= CHANCE * spread)
    }
}
