//! A start from earlier solutions (Fischer): the combination of them that leaves the least residual.

use super::krylov::unit_for;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// A projection helps if it leaves less than this of the residual.
const HELPFUL: f64 = 0.1;

/// A solution and its image, which is orthonormal to the others'.
struct Pair<T> {
    x: Vector<T>,
    image: Vector<T>,
}

#[derive(Default)]
pub(crate) struct Projection<T> {
    /// Those beyond `len` are spare.
    pairs: Vec<Pair<T>>,
    len: usize,
    /// The solves since it last helped.
    idle: usize,
}

impl<T: Scalar> Projection<T> {
    /// For a new matrix.
    pub fn clear(&mut self) {
        self.len = 0;
        self.idle = 0;
    }

    /// After a window of unrelated loads it rests for ever longer spells.
    fn rests(&self, window: usize) -> bool {
        !(self.idle / (window + 2) + 1).is_power_of_two()
    }

    /// Adds to `x`, whose residual is `r`, what the earlier solutions explain of that. Says whether it did. Collective.
    pub fn improve(&mut self, r: &Vector<T>, x: &mut Vector<T>) -> Result<bool> {
        let pairs = &self.pairs[..self.len];
        let shares = r.dot_many(&pairs.iter().map(|pair| &pair.image).collect::<Vec<_>>())?;
        let norm = r.norm2()?;
        let explained: f64 = shares.iter().map(|share| (share.modulus() / norm).powi(2)).sum();
        if !(1.0 - HELPFUL * HELPFUL..2.0).contains(&explained) {
            return Ok(false);
        }
        self.idle = 0;
        x.axpy_many(&shares.iter().zip(pairs).map(|(share, pair)| (share.conjugate(), &pair.x)).collect::<Vec<_>>())?;
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Takes in a solution. A full window starts again from it. Collective.
    pub fn add(&mut self, a: &dyn Operator<T>, x: &Vector<T>, window: usize) -> Result<()> {
        self.idle += 1;
        if self.len >= window || self.rests(window) {
            self.len = 0;
        }
        if self.rests(window) {
            return Ok(());
        }
        if self.pairs.len() == self.len {
            self.pairs.push(Pair { x: x.zeros_like()?, image: x.zeros_like()? });
        }
        let [earlier @ .., new] = &mut self.pairs[..=self.len] else { unreachable!() };
        let images: Vec<_> = earlier.iter().map(|pair| &pair.image).collect();
        new.x.copy_from(x)?;
        a.apply(x, &mut new.image)?;
        let whole = new.image.norm2()?;
        // What is new may be a tiny part. Its image is formed afresh, and made orthogonal once more.
        for pass in (0..2).take_while(|_| !earlier.is_empty()) {
            let shares: Vec<T> = new.image.dot_many(&images)?.iter().map(|share| -share.conjugate()).collect();
            new.x
                .axpy_many(&shares.iter().zip(&*earlier).map(|(&share, pair)| (share, &pair.x)).collect::<Vec<_>>())?;
            match pass {
                0 => a.apply(&new.x, &mut new.image)?,
                _ => new.image.axpy_many(&shares.into_iter().zip(images.iter().copied()).collect::<Vec<_>>())?,
            }
        }
        let norm = new.image.norm2()?;
        if norm > 1000.0 * T::EPSILON * whole && (0.5..=2.0).contains(&(norm / unit_for::<T>(norm))) {
            new.x.scale(T::from_real(norm.recip()))?;
            new.image.scale(T::from_real(norm.recip()))?;
            self.len += 1;
        }
        Ok(())
    }
}
