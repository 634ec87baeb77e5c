//! The direct solver's factors, as an object.

use super::sequence::Reuse;
use super::solver::Solver;
use crate::backend::cpu::supernodal::{LOWER, UPPER};
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::direct::{Factor, Part};
use std::ops::Deref;

/// A factorisation `(R A C)[rows, columns] = L D U`, held in double precision.
///
/// R and C are diagonal [scalings](Self::row_scales), and `rows` and `columns` are [orders](Self::row_order). L and U
/// are triangles with unit diagonals, and D is diagonal. For a Hermitian matrix U is Lᴴ, and for a complex symmetric
/// one Lᵀ; both sides then have the same scaling and order, and D may have 2 × 2 blocks.
///
/// It is also a [`Solver`], whose solves are verified. All its calls are collective.
///
/// ```
/// use krylith::{Context, Factors, Matrix, Options};
///
/// let a = Matrix::from_csr(&Context::default(), 2, &[0, 2, 4], &[0, 1, 0, 1], &[1.0, 2.0, 2.0, 1.0])?;
/// let factors = Factors::new(&a, &Options::default())?;
/// let mut x = [0.0; 2];
/// factors.solve_slice(&[3.0, 3.0], &mut x)?;
/// let (sign, logarithm) = factors.slogdet()?;
/// assert!(f64::abs(sign * logarithm.exp() + 3.0) < 1e-12);
/// assert_eq!(factors.inertia()?.negative, 1);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct Factors<T: Scalar>(pub(super) Solver<T>);

/// How many eigenvalues of a Hermitian matrix have each sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inertia {
    /// Those above zero.
    pub positive: usize,
    /// Those below zero.
    pub negative: usize,
    /// Those that rounding cannot tell from zero.
    pub zero: usize,
}

/// What a factorisation has met in a singular matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Singularity {
    /// A pivot that is exactly zero, at which SuperLU and LAPACK give up.
    Exact,
    /// Only pivots as small as rounding errors.
    ToRounding,
}

impl<T: Scalar> Deref for Factors<T> {
    type Target = Solver<T>;

    fn deref(&self) -> &Solver<T> {
        &self.0
    }
}

impl<T: Scalar> Factors<T> {
    /// Factors another matrix of the same size. On the same pattern it reuses the analysis.
    pub fn update(&mut self, a: &Matrix<T>) -> Result<()> {
        self.0.update(a, Reuse::Refresh)
    }

    /// Sets the tolerances of later solves.
    pub fn set_tolerances(&mut self, rtol: f64, atol: f64) -> Result<()> {
        self.0.set_tolerances(rtol, atol)
    }

    /// The determinant's sign, or its phase, and the natural logarithm of its modulus. With a zero pivot they are
    /// 0 and −∞.
    pub fn slogdet(&self) -> Result<(T, f64)> {
        self.0.with_factors(|factors| factors.log_determinant())
    }

    /// It is an error unless the matrix is Hermitian, as a real symmetric one is.
    pub fn inertia(&self) -> Result<Inertia> {
        let [positive, negative, zero] = self.0.with_factors(|factors| factors.inertia())?;
        Ok(Inertia { positive, negative, zero })
    }

    /// An estimate from below of the condition number in the 1-norm, from a few solves. With a zero pivot it is ∞.
    pub fn condition(&self) -> Result<f64> {
        self.0.with_factors(|factors| factors.condition())
    }

    /// `None` unless a pivot was zero to rounding. It costs nothing, but misses some singular matrices that
    /// [`condition`](Self::condition) finds.
    pub fn singularity(&self) -> Result<Option<Singularity>> {
        let [has_zero, has_exact_zero] = self.0.with_factors(|factors| factors.zero_pivots())?;
        Ok(has_zero.then_some(if has_exact_zero { Singularity::Exact } else { Singularity::ToRounding }))
    }

    /// The diagonal of A⁻¹, by selected inversion, which takes a few times as long as factoring.
    pub fn inverse_diagonal(&self) -> Result<Vector<T>> {
        self.0.with_factors(|factors| factors.inverse_diagonal())
    }

    /// A copy of L, in the matrix's layout.
    pub fn lower(&self) -> Result<Matrix<T>> {
        self.0.with_factors(|factors| factors.factor(Factor::Lower))
    }

    /// A copy of D. Where the matrix is singular, its zero pivots have been replaced by 10⁻⁸.
    pub fn diagonal(&self) -> Result<Matrix<T>> {
        self.0.with_factors(|factors| factors.factor(Factor::Diagonal))
    }

    /// A copy of U.
    pub fn upper(&self) -> Result<Matrix<T>> {
        self.0.with_factors(|factors| factors.factor(Factor::Upper))
    }

    /// For each of this rank's rows of the factors, the matrix's row that stands there.
    pub fn row_order(&self) -> Result<Vec<usize>> {
        self.0.with_factors(|factors| factors.order(LOWER))
    }

    /// The same for the columns.
    pub fn column_order(&self) -> Result<Vec<usize>> {
        self.0.with_factors(|factors| factors.order(UPPER))
    }

    /// The power of two that each of this rank's rows of the matrix is multiplied by.
    pub fn row_scales(&self) -> Result<Vec<f64>> {
        self.0.with_factors(|factors| factors.scales(LOWER))
    }

    /// The same for the columns.
    pub fn column_scales(&self) -> Result<Vec<f64>> {
        self.0.with_factors(|factors| factors.scales(UPPER))
    }

    /// Solves op(A) x = b by one substitution, for each column. Nothing is refined or verified, so it serves inverse
    /// iteration, whose matrix is singular to rounding.
    pub fn substitute(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.0.with_factors(|factors| factors.solve(Part::Whole, op, b, x))
    }

    /// Solves op(L) x = b, for each column. Nothing is permuted, scaled or verified.
    pub fn solve_lower(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.0.with_factors(|factors| factors.solve(Part::Lower, op, b, x))
    }

    /// The same with U.
    pub fn solve_upper(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.0.with_factors(|factors| factors.solve(Part::Upper, op, b, x))
    }
}
