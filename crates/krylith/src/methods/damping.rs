//! Builds a preconditioner for a wave equation from a damped one: the shifted Laplacian of Erlangga,
//! Vuik and Oosterlee.
//!
//! A stiffness matrix K does nothing to a constant, so the rows of K − k²M sum to −k² times the
//! lumped mass. Neither k nor M has to be given, and k may vary.

use crate::backend::rows::RowSummary;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, forward_operator};
use crate::data::vector::Vector;

/// An imaginary part below this share of the diagonal is rounding error.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Damping {
    /// The multiple of k²M that is added.
    pub strength: f64,
    /// Whether it is added times i, with the sign of the losses that the matrix already has.
    pub imaginary: bool,
}

impl Damping {
    /// Collective.
    pub fn of<T: Scalar>(self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let ranks = a.context().communicator();
        let diagonal = a.diagonal()?;
        let mut shifts = a.summarise(RowSummary::Sum)?;
        let diagonal = ranks.agree(diagonal.as_slice())?;
        let sums = ranks.agree(shifts.as_mut_slice())?;
        // A wave's row has a sum that opposes its diagonal.
        for (sum, _) in sums.iter_mut().zip(diagonal).filter(|(sum, entry)| sum.real() * entry.real().signum() >= 0.0) {
            *sum = T::ZERO;
        }
        let mut factor = T::from_real(self.strength);
        if self.imaginary {
            let vote = |loss: f64| i64::from(loss > ROUNDING) - i64::from(loss < -ROUNDING);
            let votes = sums.iter().zip(diagonal).map(|(sum, entry)| vote(sum.imag() / entry.real())).sum::<i64>();
            factor =
                T::from_parts(0.0, if ranks.fold(votes, |a, b| a + b)? > 0 { self.strength } else { -self.strength });
        }
        shifts.scale(-factor)?;
        a.shifted(&shifts)
    }
}

/// A preconditioner that was built from the damped matrix, and is refreshed from it.
pub(crate) struct Damped<T> {
    pub damping: Damping,
    pub inner: Node<T>,
}

impl<T: Scalar> Operator<T> for Damped<T> {
    forward_operator!(|this| this.inner);

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.inner.refresh(&self.damping.of(a)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, collect, on_ranks};
    use num_complex::Complex64;

    #[test]
    fn ranks_damp_only_waves_and_follow_the_sign_of_their_losses() {
        on_ranks(|context| {
            for (sign, loss) in [(1.0, -0.125), (-1.0, -0.125), (1.0, 0.125)] {
                let mut chain = crate::testing::Reference::<Complex64>::laplacian(&[9], 0.0);
                let mass = Complex64::new(-0.25, loss);
                for (i, row) in chain.0.iter_mut().enumerate() {
                    row.iter_mut().for_each(|(j, value)| *value = (*value + mass * f64::from(*j == i)) * sign);
                }
                let a = chain.matrix(context);
                for (imaginary, added) in [(false, -2.0 * mass), (true, -Complex64::new(0.0, 16.0 * loss) * mass)] {
                    let damped = Damping { strength: 2.0, imaginary }.of(&a).unwrap();
                    let expected = (0..9).map(|i| (2.0 + mass + added * f64::from(i % 8 != 0)) * sign);
                    assert_close(&collect(&damped.diagonal().unwrap()), &expected.collect::<Vec<_>>(), 1e-15);
                }
            }
        });
    }
}
