//! Dot products, sums, extremes and norms, one at a time or several in one collective.

use super::Vector;
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::{Field, Scalar};
use crate::comm::collectives::widest;
use crate::data::fused::{Fused, Reduction, Slot};
use crate::data::pending::Pending;
use num_complex::Complex64;
use std::marker::PhantomData;

/// Several reductions over vectors of one layout, in one pass and one collective.
///
/// ```
/// use krylith::{Context, Reductions, Vector};
///
/// let x = Vector::from_vec(&Context::default(), vec![3.0, -4.0])?;
/// let pending = Reductions::new().sum(&x).norm2(&x).maximum(&x).begin()?;
/// // Other work overlaps the collective here.
/// assert_eq!(pending.finish()?, [-1.0, 5.0, 3.0]);
/// # Ok::<(), krylith::Error>(())
/// ```
#[must_use]
pub struct Reductions<'a, T> {
    pass: Fused<'a, T>,
    has_extreme: bool,
    /// The fewest and the most columns that a reduction is over.
    columns: [usize; 2],
}

/// Reductions that have begun. The vectors are free to change meanwhile.
#[must_use]
pub struct PendingReductions<T>(Pending, PhantomData<T>);

impl<T: Scalar> PendingReductions<T> {
    /// Waits, and returns the values in the order they were asked for. Norms are real.
    pub fn finish(mut self) -> Result<Vec<T>> {
        Ok(self.0.wait()?.iter().map(|value| value.cast()).collect())
    }
}

impl<T: Scalar> Default for Reductions<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Scalar> Reductions<'a, T> {
    /// None yet.
    #[inline(always)]
    pub fn new() -> Self {
        Reductions { pass: Fused::new(), has_extreme: false, columns: [usize::MAX, 0] }
    }

    #[inline(always)]
    fn of(mut self, x: &'a Vector<T>, reduction: impl FnOnce(Slot) -> Reduction) -> Self {
        let reduction = reduction(self.pass.read(x));
        self.has_extreme |= matches!(reduction, Reduction::Minimum(_) | Reduction::Maximum(_));
        self.columns = widest(self.columns, [x.columns(); 2]);
        self.pass.reduce(reduction);
        self
    }

    #[inline(always)]
    fn product(mut self, x: &'a Vector<T>, y: &'a Vector<T>, conjugate: bool) -> Self {
        let [a, b] = [x, y].map(|vector| self.pass.read(vector));
        self.of(if x.columns() > 1 { x } else { y }, |_| Reduction::Dot { a, b, conjugate })
    }

    /// Adds [`Vector::dot`].
    pub fn dot(self, x: &'a Vector<T>, y: &'a Vector<T>) -> Self {
        self.product(x, y, true)
    }

    /// Adds [`Vector::dot_unconjugated`].
    pub fn dot_unconjugated(self, x: &'a Vector<T>, y: &'a Vector<T>) -> Self {
        self.product(x, y, false)
    }

    /// Adds [`Vector::sum`].
    pub fn sum(self, x: &'a Vector<T>) -> Self {
        self.of(x, Reduction::Sum)
    }

    /// Adds [`Vector::minimum`].
    pub fn minimum(self, x: &'a Vector<T>) -> Self {
        self.of(x, Reduction::Minimum)
    }

    /// Adds [`Vector::maximum`].
    pub fn maximum(self, x: &'a Vector<T>) -> Self {
        self.of(x, Reduction::Maximum)
    }

    /// Adds [`Vector::norm1`].
    pub fn norm1(self, x: &'a Vector<T>) -> Self {
        self.of(x, Reduction::Norm1)
    }

    /// Adds [`Vector::norm2`].
    pub fn norm2(self, x: &'a Vector<T>) -> Self {
        self.of(x, Reduction::Norm2)
    }

    /// Adds [`Vector::norm_inf`].
    pub fn norm_inf(self, x: &'a Vector<T>) -> Self {
        self.of(x, Reduction::NormInf)
    }

    #[inline(always)]
    fn start(self, across_ranks: bool) -> Result<Pending> {
        ensure!(!(T::IS_COMPLEX && self.has_extreme), "a complex vector has no minimum or maximum");
        let [fewest, most] = self.columns;
        ensure!(fewest >= most, "reductions in one pass must be over as many columns, not {fewest} and {most}");
        self.pass.begin_over(across_ranks)
    }

    /// Makes the pass and starts the collective.
    pub fn begin(self) -> Result<PendingReductions<T>> {
        Ok(PendingReductions(self.start(true)?, PhantomData))
    }

    /// The values over this rank's entries alone. Sends nothing.
    pub fn local(self) -> Result<Vec<T>> {
        PendingReductions(self.start(false)?, PhantomData).finish()
    }

    #[inline(always)]
    fn now<const N: usize>(self) -> Result<[Complex64; N]> {
        self.start(true)?.values()
    }

    #[inline(always)]
    fn only<U: Scalar>(self) -> Result<U> {
        self.now().map(|[value]| value.cast())
    }
}

/// Each of these is one collective; [`Reductions::local`] has their rank-local forms. All are
/// formed in double precision, and a NaN anywhere gives NaN on every rank.
impl<T: Scalar> Vector<T> {
    /// Σ conj(selfᵢ) yᵢ: the *first* vector is conjugated, as in BLAS.
    pub fn dot(&self, y: &Self) -> Result<T> {
        Reductions::new().dot(self, y).only()
    }

    /// Σ selfᵢ yᵢ
    pub fn dot_unconjugated(&self, y: &Self) -> Result<T> {
        Reductions::new().dot_unconjugated(self, y).only()
    }

    /// [`dot`](Self::dot) with each of `others`, in one pass.
    pub fn dot_many(&self, others: &[&Self]) -> Result<Vec<T>> {
        others.iter().fold(Reductions::new(), |all, y| all.dot(self, y)).begin()?.finish()
    }

    /// [`dot`](Self::dot) with `y`, and ‖y‖₂².
    pub fn dot_and_squared_norm(&self, y: &Self) -> Result<(T, f64)> {
        Reductions::new().dot(self, y).dot(y, y).now().map(|[dot, square]| (dot.cast(), square.re))
    }

    /// Σ selfᵢ
    pub fn sum(&self) -> Result<T> {
        Reductions::new().sum(self).only()
    }

    /// The least entry of a real vector; +∞ if it has none.
    pub fn minimum(&self) -> Result<T> {
        Reductions::new().minimum(self).only()
    }

    /// The greatest entry of a real vector; −∞ if it has none.
    pub fn maximum(&self) -> Result<T> {
        Reductions::new().maximum(self).only()
    }

    /// Σ |selfᵢ|
    pub fn norm1(&self) -> Result<f64> {
        Reductions::new().norm1(self).only()
    }

    /// The Euclidean norm, which overflows or underflows only if the result does.
    pub fn norm2(&self) -> Result<f64> {
        Reductions::new().norm2(self).only()
    }

    /// The 1-norm and the 2-norm.
    pub fn norm1_and_norm2(&self) -> Result<(f64, f64)> {
        Reductions::new().norm1(self).norm2(self).now().map(|[one, two]| (one.re, two.re))
    }

    /// The largest modulus, or an error that names the first entry that is not finite.
    pub(crate) fn finite_size(&self, what: &str) -> Result<f64> {
        let size = self.norm_inf()?;
        if size.is_finite() {
            return Ok(size);
        }
        let row = self.position(|entry| !entry.modulus().is_finite())?.unwrap_or(0);
        Err(invalid!("row {} of {what} is not finite (NaN or infinity)", row + 1).at_row(row))
    }

    /// max |selfᵢ|
    pub fn norm_inf(&self) -> Result<f64> {
        Reductions::new().norm_inf(self).only()
    }
}
