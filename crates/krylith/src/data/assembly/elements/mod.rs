//! Assembly from a mesh's elements, on all threads.

mod batch;
mod builder;
mod connectivity;
mod pattern;
mod planner;
mod scatter;
mod sum;

pub use builder::ElementAssemblyBuilder;

use super::known::LocalPattern;
use crate::base::csr::Csr;
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use batch::{Batch, Form};
use sum::{Border, Source, Summation};

/// A mesh's pattern and scatter plan, which sum element matrices and vectors of any scalar type on all threads.
///
/// An element of `n` nodes has `n * block_size` unknowns, node after node, and its matrix is given row by row. Each
/// entry is summed by rising rank and then by element, so its bits do not depend on the number of threads.
///
/// A closure gets an element's index among this rank's, and zeros to overwrite or add to. It is called from all threads,
/// once for each element, and once more for each other rank that owns one of the element's nodes. If a sum is not
/// finite, it is called again to find the element.
///
/// ```
/// use krylith::{Context, ElementAssembly, Layout};
///
/// let context = Context::default();
/// let unknowns = Layout::even(context.communicator(), 3, 1)?;
/// let springs = ElementAssembly::builder(&context, &unknowns).build([[0, 1], [1, 2]])?;
/// let mut a = springs.matrix(|_, k| k.copy_from_slice(&[1.0, -1.0, -1.0, 1.0]))?;
/// springs.refill(&mut a, |_, k| k.copy_from_slice(&[3.0, -3.0, -3.0, 3.0]))?;
/// assert_eq!(a.row(1)?.collect::<Vec<_>>(), [(0, -3.0), (1, 6.0), (2, -3.0)]);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct ElementAssembly {
    context: Context,
    block_size: usize,
    local: LocalPattern,
    /// In the order in which they are summed.
    batches: Vec<Batch>,
    borders: Vec<Border>,
}

impl ElementAssembly {
    /// The sum of the element matrices that the closure writes. Collective.
    pub fn matrix<T: Scalar>(&self, element: impl Fn(usize, &mut [T]) + Sync) -> Result<Matrix<T>> {
        self.new_matrix(Source::Closure(&element))
    }

    /// The same from this rank's element matrices, one after another. Collective.
    pub fn matrix_from_slice<T: Scalar>(&self, elements: &[T]) -> Result<Matrix<T>> {
        self.new_matrix(Source::Slice(elements))
    }

    /// Replaces the values of a matrix that has this plan's pattern, and keeps all that depends on the pattern. On an
    /// error nothing changes. Collective.
    pub fn refill<T: Scalar>(&self, matrix: &mut Matrix<T>, element: impl Fn(usize, &mut [T]) + Sync) -> Result<()> {
        self.new_values(matrix, Source::Closure(&element))
    }

    /// The same from this rank's element matrices, one after another. Collective.
    pub fn refill_from_slice<T: Scalar>(&self, matrix: &mut Matrix<T>, elements: &[T]) -> Result<()> {
        self.new_values(matrix, Source::Slice(elements))
    }

    /// The sum of the element vectors that the closure writes. Collective.
    pub fn vector<T: Scalar>(&self, element: impl Fn(usize, &mut [T]) + Sync) -> Result<Vector<T>> {
        self.new_vector(Source::Closure(&element))
    }

    /// The same from this rank's element vectors, one after another. Collective.
    pub fn vector_from_slice<T: Scalar>(&self, elements: &[T]) -> Result<Vector<T>> {
        self.new_vector(Source::Slice(elements))
    }

    fn new_matrix<T: Scalar>(&self, source: Source<T>) -> Result<Matrix<T>> {
        let LocalPattern { pattern, numbering } = &self.local;
        let summation = Summation { plan: self, form: Form::Matrix, source };
        let local = Csr::on(pattern.clone(), summation.sums()?);
        let layout = &numbering.layout;
        let matrix = Matrix::from_local(&self.context, layout, layout, local, numbering.ghosts.clone())?;
        matrix.check_finite().map_err(|fault| summation.explain(fault))?;
        matrix.with_block_size(self.block_size)
    }

    fn new_values<T: Scalar>(&self, matrix: &mut Matrix<T>, source: Source<T>) -> Result<()> {
        let communicator = self.context.communicator();
        communicator.agree(self.check_pattern(matrix))?;
        let summation = Summation { plan: self, form: Form::Matrix, source };
        let refilled = communicator.agree(matrix.refilled(summation.sums()?))?;
        refilled.check_finite().map_err(|fault| summation.explain(fault))?;
        *matrix = refilled;
        Ok(())
    }

    fn check_pattern<T: Scalar>(&self, matrix: &Matrix<T>) -> Result<()> {
        let LocalPattern { pattern, numbering } = &self.local;
        numbering.layout.check_same(matrix.layout(), "the matrix")?;
        matrix.check_square()?;
        ensure!(
            matrix.halo().ghosts == numbering.ghosts && matrix.local()?.pattern() == pattern,
            "the matrix has another pattern than the one that the elements were planned on"
        );
        Ok(())
    }

    fn new_vector<T: Scalar>(&self, source: Source<T>) -> Result<Vector<T>> {
        let summation = Summation { plan: self, form: Form::Vector, source };
        let sums = summation.sums()?;
        let layout = &self.local.numbering.layout;
        let fault = sums.iter().zip(layout.owned()).find(|(sum, _)| !sum.finite());
        let finite = fault.map_or(Ok(()), |(sum, row)| {
            Err(invalid!("the entry in row {} is {sum}, which is not finite", row + 1).at_row(row))
        });
        self.context.communicator().agree(finite).map_err(|fault| summation.explain(fault))?;
        Ok(Vector::from_local(&self.context, layout, sums))
    }
}

impl std::fmt::Debug for ElementAssembly {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unknowns = self.local.numbering.layout.global_len();
        write!(f, "ElementAssembly({unknowns} unknowns, {} a node)", self.block_size)
    }
}
