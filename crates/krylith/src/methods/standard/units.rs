//! Finds the signs and units in which the rows and columns of a diffusion or transport operator nearly sum to zero.
//!
//! Multigrid relies on that. So the factors of the columns are a near-null vector of A. Those of the rows make it
//! symmetric if any do, and else are a near-null vector of Aᵀ.

use super::symmetriser::symmetriser;
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::sync::Arc;

/// Up to this mean share of the diagonal, the rows' sums count as zero.
const BALANCED: f64 = 0.1;
/// Nothing is gained below this.
const EXACT: f64 = 0.02;
const SWEEPS: usize = 12;
const DAMPING: f64 = 0.75;

/// Guesses at a near-null vector, from a diagonal entry. They undo no scaling, a change of signs, one of the same side,
/// and one of both sides alike.
fn guesses<T: Scalar>(entry: T) -> [T; 4] {
    if entry == T::ZERO {
        return [T::ONE; 4];
    }
    [T::ONE, T::from_real(entry.real().signum()), T::ONE.over(entry), T::from_real(entry.modulus().sqrt().recip())]
}

fn mapped<T: Scalar>(vector: &Vector<T>, map: impl Fn(usize, T) -> T + Sync) -> Result<Vector<T>> {
    let context = vector.context();
    let entries = context.communicator().agree(vector.as_slice())?;
    let mut values = context.communicator().agree(memory::zeroed(entries.len()))?;
    context.team().fill(&mut values, |row| map(row, entries[row]));
    Ok(Vector::from_local(context, vector.layout(), values))
}

/// D⁻¹A x over x, in each row.
fn shares<T: Scalar>(a: &Matrix<T>, diagonal: &[T], x: &Vector<T>) -> Result<Vector<T>> {
    let mut image = a.zero_vector()?;
    a.multiply_seldom(x, None, &mut image)?;
    let x = a.context().communicator().agree(x.as_slice())?;
    mapped(&image, |row, sum| {
        Some(sum.over(diagonal[row] * x[row])).filter(|share| share.modulus().is_finite()).unwrap_or(T::ZERO)
    })
}

/// The mean of those, up to 1 each.
fn defect<T: Scalar>(a: &Matrix<T>, diagonal: &[T], x: &Vector<T>) -> Result<f64> {
    let capped = mapped(&shares(a, diagonal, x)?, |_, share| T::from_real(share.modulus().min(1.0)))?;
    Ok(capped.norm1()? / a.shape().0 as f64)
}

/// A vector without zeros that `a` nearly maps to zero, if it has one that is smooth in some units. It starts from the
/// best of the `guesses` for each row. Collective.
fn near_null<T: Scalar, const N: usize>(
    a: &Matrix<T>,
    diagonal: &Vector<T>,
    guesses: impl Fn(usize, T) -> [T; N] + Sync,
) -> Result<Vector<T>> {
    let ranks = a.context().communicator();
    let entries = ranks.agree(diagonal.as_slice())?;
    let guess = |number: usize| mapped(diagonal, |row, entry| guesses(row, entry)[number]);
    let mut best = guess(0)?;
    let mut least = defect(a, entries, &best)?;
    for number in 1..N {
        if least <= EXACT {
            break;
        }
        let x = guess(number)?;
        let own = defect(a, entries, &x)?;
        if own < 0.5 * least {
            (best, least) = (x, own);
        }
    }
    if least <= BALANCED || a.block_size() > 1 {
        return Ok(best);
    }
    let mut x = best.duplicate()?;
    for _ in 0..SWEEPS {
        // A sweep of Jacobi, in which no entry may reach zero.
        let before = ranks.agree(x.as_slice())?;
        let swept = |row: usize, share: T| before[row].times(1.0 - DAMPING * share.real().min(1.0));
        x = mapped(&shares(a, entries, &x)?, swept)?;
    }
    Ok(if defect(a, entries, &x)? < 0.5 * least { x } else { best })
}

/// The factors of R A C.
#[derive(Clone)]
pub(super) struct Units<T> {
    pub rows: Arc<Vector<T>>,
    pub columns: Arc<Vector<T>>,
    pub symmetrise: bool,
}

impl<T: Scalar> Units<T> {
    /// `None` for a symmetric matrix, and for a system of several fields that no units make so. Collective.
    pub fn of(a: &Matrix<T>) -> Result<Option<Self>> {
        let ranks = a.context().communicator();
        let diagonal = a.diagonal()?;
        let entries = ranks.agree(diagonal.as_slice())?;
        if let Some(symmetriser) = symmetriser(a)? {
            let factors = ranks.agree(symmetriser.as_slice())?;
            let changes = mapped(&symmetriser, |_, factor| factor - T::ONE)?.norm1()?;
            if changes <= EXACT * a.shape().0 as f64 {
                return Ok(None);
            }
            // Only the rows were scaled, only the columns, or both.
            let guesses = |row: usize, entry: T| [T::ONE, T::ONE.over(factors[row]), guesses(factors[row] * entry)[3]];
            let columns = near_null(a, &diagonal, guesses)?;
            let rows = mapped(&columns, |row, factor| factor * factors[row])?;
            return Ok(Some(Units { rows: rows.into(), columns: columns.into(), symmetrise: true }));
        }
        if a.block_size() > 1 || ranks.any(entries.contains(&T::ZERO))? {
            return Ok(None);
        }
        let columns = near_null(a, &diagonal, |_, entry| guesses(entry))?;
        let rows = near_null(&a.transpose()?, &diagonal, |_, entry| guesses(entry))?;
        let factors = ranks.agree(columns.as_slice())?;
        let is_negative = |row: usize, factor: T| (factor * entries[row] * factors[row]).real() < 0.0;
        let rows = mapped(&rows, |row, factor| if is_negative(row, factor) { -factor } else { factor })?;
        Ok(Some(Units { rows: rows.into(), columns: columns.into(), symmetrise: false }))
    }

    /// Collective.
    pub fn scale(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        a.scaled(Some(&self.rows), Some(&self.columns))?.with_block_size(a.block_size())
    }
}
