//! The four blocks of A = [F G; D C], and what stands for the Schur complement S = C − D F⁻¹ G.

use crate::backend::product::Finish;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::field::Field;
use crate::methods::jacobi::Jacobi;

/// The complement may have this many entries for each in the constraints' rows, and a few more.
const MOST_FILL: usize = 50;
const FEW_ENTRIES: usize = 1 << 20;

pub(crate) const IN_PRIMARY: &str = "the primary block";
pub(crate) const IN_COMPLEMENT: &str = "the Schur complement";

/// With Q = diag(F):
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Approximation {
    /// P = C − D Q⁻¹ G. One that will be split in turn keeps the zeros on its diagonal.
    Product { is_split: bool },
    /// The diagonal of P.
    Diagonal,
    /// S⁻¹ ≈ P⁻¹ (C − D Q⁻¹ F Q⁻¹ G) P⁻¹, by Elman, Howle, Shadid, Shuttleworth and Tuminaro.
    Commutator,
}

pub(crate) struct Blocks<T> {
    pub primary: Matrix<T>,
    pub gradient: Matrix<T>,
    pub divergence: Matrix<T>,
    pub corner: Matrix<T>,
}

impl<T: Scalar> Blocks<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, primaries: &Field, constraints: &Field) -> Result<Self> {
        Ok(Blocks {
            primary: primaries.block(a)?,
            gradient: primaries.coupling(a, constraints)?,
            divergence: constraints.coupling(a, primaries)?,
            corner: constraints.block(a)?,
        })
    }

    /// The blocks of op(A) above and below the diagonal.
    pub(super) fn couplings(&self, op: Op) -> [&Matrix<T>; 2] {
        if op == Op::Plain { [&self.gradient, &self.divergence] } else { [&self.divergence, &self.gradient] }
    }

    /// Q⁻¹. Collective.
    pub(super) fn jacobi(&self) -> Result<Jacobi<T>> {
        Jacobi::new(&self.primary, false).map_err(|error| error.within_part(IN_PRIMARY))
    }

    /// y = op(C − D M G) x, where M is the product of the `middle` ones, which reads the same from both ends.
    pub(super) fn apply_complement(
        &self,
        middle: &[&dyn Operator<T>],
        op: Op,
        x: &Vector<T>,
        y: &mut Vector<T>,
        work: &mut Pool<T>,
    ) -> Result<()> {
        let [above, below] = self.couplings(op);
        let [force, response] = work.take_columns(x.columns())?;
        above.apply_op(op, x, force)?;
        for factor in middle {
            factor.apply_op(op, force, response)?;
            std::mem::swap(force, response);
        }
        below.apply_op(op, force, y)?;
        y.scale(-T::ONE)?;
        self.corner.form(op)?.product()?.apply(x, Finish::Add, y)
    }

    /// The matrix that the complement's solver is built from. Collective.
    pub fn complement(&self, approximation: Approximation) -> Result<Matrix<T>> {
        let complement = match approximation {
            Approximation::Diagonal => return self.diagonal_of_product(),
            Approximation::Product { .. } | Approximation::Commutator => self.product()?,
        };
        let is_split = approximation == Approximation::Product { is_split: true };
        let added = if is_split { complement.zero_vector()? } else { missing_diagonal(&complement)? };
        complement.add(T::ONE, &Matrix::from_diagonal(&added)?)?.with_block_size(self.corner.block_size())
    }

    fn scaled_gradient(&self) -> Result<Matrix<T>> {
        self.gradient.scaled(Some(self.jacobi()?.inverse()), None)
    }

    fn product(&self) -> Result<Matrix<T>> {
        let most_entries = FEW_ENTRIES + MOST_FILL * (self.corner.entry_count() + self.divergence.entry_count());
        let Some(product) = self.divergence.multiply_within(&self.scaled_gradient()?, most_entries)? else {
            let message = "the Schur complement would be dense: some primary unknown is in very many constraints";
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        self.corner.add(-T::ONE, &product)
    }

    fn diagonal_of_product(&self) -> Result<Matrix<T>> {
        let terms = self.divergence.multiply_rows(&self.scaled_gradient()?.transpose()?)?;
        let whole = self.corner.add(-T::ONE, &Matrix::from_diagonal(&terms)?)?;
        let mut diagonal = missing_diagonal(&whole)?;
        diagonal.axpy(T::ONE, &whole.diagonal()?)?;
        Matrix::from_diagonal(&diagonal)
    }
}

/// A constraint on other constraints, such as a mean pressure, still has no diagonal. It gets that of
/// its own complement, taking the matrix to be Hermitian.
fn missing_diagonal<T: Scalar>(s: &Matrix<T>) -> Result<Vector<T>> {
    let ranks = s.context().communicator();
    let diagonal = s.diagonal()?;
    let owned = ranks.agree(diagonal.as_slice())?;
    let local = ranks.agree(s.entries().excerpt((0..owned.len()).filter(|&row| owned[row] == T::ZERO)))?;
    let diagonal = [owned, &s.halo().fetch(owned)?].concat();
    let missing = |row: usize| {
        let known = local.pairs(row).filter(|entry| diagonal[entry.0 as usize] != T::ZERO);
        let sum =
            known.fold(T::ZERO, |sum, (column, value)| sum - value.over(diagonal[column as usize]) * value.conjugate());
        if sum == T::ZERO { T::ONE } else { sum }
    };
    let added = (0..owned.len()).map(|row| if owned[row] == T::ZERO { missing(row) } else { T::ZERO });
    Ok(Vector::from_local(s.context(), s.layout(), added.collect()))
}
