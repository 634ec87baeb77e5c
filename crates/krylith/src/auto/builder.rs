//! Collects what a caller gives besides b, and makes solvers and preconditioners from it.

use super::choice::{Choice, choices};
use super::factors::Factors;
use super::inputs::{Inputs, Map};
use super::options::{FactorPrecision, Method, Options};
use super::own::{Custom, Scope, unscoped};
use super::repartition::Given;
use super::solver::{ScopedSolver, Solver};
use super::standalone::Preconditioner;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::hints::Coordinates;
use std::sync::Arc;

/// Collects the inputs of a [`Solver`]. Slices and vectors hold this rank's part.
///
/// ```
/// use krylith::{Context, Matrix, Solver};
///
/// // A floating chain: its solution is known only up to a constant.
/// let springs = (0..9).flat_map(|i| [(i, i, 1.0), (i, i + 1, -1.0), (i + 1, i, -1.0), (i + 1, i + 1, 1.0)]);
/// let a = Matrix::from_triplets(&Context::default(), (10, 10), springs)?;
/// let solver = Solver::builder(&a).null_space(vec![a.vector_from(&[1.0; 10])?]).build()?;
/// let b = a.vector_from(&[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0])?;
/// let mut x = a.zero_vector()?;
/// solver.solve(&b, &mut x)?;
/// assert!(f64::abs(x.sum()?) < 1e-10);
/// # Ok::<(), krylith::Error>(())
/// ```
pub type SolverBuilder<T> = ScopedBuilder<'static, T>;

/// A [`SolverBuilder`] whose operators may borrow their data for `'a`.
#[must_use]
pub struct ScopedBuilder<'a, T: Scalar> {
    inputs: Inputs<T>,
    null_vectors: Vec<Vector<T>>,
    scope: Scope<'a>,
}

impl<T: Scalar> Solver<T> {
    /// Chooses what is left on `auto`, and builds the preconditioner.
    pub fn new(a: &Matrix<T>, options: &Options) -> Result<Self> {
        Self::builder(a).options(options).build()
    }

    /// For a matrix with further inputs.
    pub fn builder(a: &Matrix<T>) -> SolverBuilder<T> {
        ScopedBuilder::new(a.context(), a.layout(), Map::Entries(a.clone()))
    }

    /// For an operator without entries, such as a closure, on vectors with this layout.
    pub fn matrix_free<'a>(context: &Context, layout: &Layout, a: impl Operator<T> + 'a) -> ScopedBuilder<'a, T> {
        // SAFETY: the inputs stay in the builder or in its solver, which have the scope.
        ScopedBuilder::new(context, layout, Map::Free(unsafe { unscoped(a) }))
    }
}

impl<T: Scalar> Factors<T> {
    /// Factors a matrix. Of the options, those of the verdict and `memory_budget_mb` apply. Collective.
    pub fn new(a: &Matrix<T>, options: &Options) -> Result<Self> {
        Solver::builder(a).options(options).build_factors()
    }
}

impl<T: Scalar> Preconditioner<T> {
    /// The one that a solver with these options would use. Collective.
    /// [`build_preconditioner`](ScopedBuilder::build_preconditioner) takes further inputs.
    pub fn new(a: &Matrix<T>, options: &Options) -> Result<Self> {
        Solver::builder(a).options(options).build_preconditioner()
    }
}

impl<'a, T: Scalar> ScopedBuilder<'a, T> {
    fn new(context: &Context, layout: &Layout, a: Map<T>) -> Self {
        ScopedBuilder { inputs: Inputs::new(context, layout, a), null_vectors: Vec::new(), scope: Scope::default() }
    }

    /// The options, instead of the defaults.
    pub fn options(mut self, options: &Options) -> Self {
        self.inputs.options = Arc::new(options.clone());
        self
    }

    /// Builds the preconditioner from this matrix instead of the one that is solved.
    pub fn pc_matrix(mut self, matrix: &Matrix<T>) -> Self {
        self.inputs.pc_matrix = Some(matrix.clone());
        self
    }

    /// The caller's own preconditioner: an approximate inverse, such as a closure or another solver. It is the whole
    /// preconditioner, unless the options name `custom` within a tree. New matrices leave it as it is.
    ///
    /// Use `fgmres` if it is not one fixed linear map; `auto` does.
    pub fn preconditioner(self, preconditioner: impl Operator<T> + 'a) -> Self {
        self.custom(preconditioner, false)
    }

    /// The same for one whose [`refresh`](Operator::refresh) is given the matrix of its place in the tree: at each
    /// set-up, and at each update but those that [keep](crate::Reuse::Keep) the preconditioner.
    pub fn refreshed_preconditioner(self, preconditioner: impl Operator<T> + 'a) -> Self {
        self.custom(preconditioner, true)
    }

    fn custom(mut self, preconditioner: impl Operator<T> + 'a, follows_matrix: bool) -> Self {
        // SAFETY: the inputs stay in this builder or in its solver, which have the scope.
        self.inputs.custom = Some(Custom::new(unsafe { unscoped(preconditioner) }, follows_matrix));
        self
    }

    /// Independent vectors that the matrix maps to zero. The solution is orthogonal to them.
    pub fn null_space(mut self, vectors: Vec<Vector<T>>) -> Self {
        self.null_vectors = vectors;
        self
    }

    /// Vectors that the matrix nearly maps to zero, which multigrid keeps on its coarse levels.
    pub fn near_null(mut self, vectors: Vec<Vector<T>>) -> Self {
        self.inputs.hints.near_null = vectors.into();
        self
    }

    /// Positions in `dimension` (1 to 3) directions, point by point, for each node or each unknown.
    /// Multigrid makes rigid-body modes from them.
    pub fn coordinates(mut self, values: Vec<f64>, dimension: usize) -> Self {
        self.inputs.hints.coordinates = Some(Coordinates { values: values.into(), dimension });
        self
    }

    /// For curl curl on lowest-order edge elements: the discrete gradient, with a row for each unknown and a column for
    /// each vertex, fixed ones too. The [`coordinates`](Self::coordinates) are then those of the vertices.
    pub fn gradient(mut self, matrix: &Matrix<T>) -> Self {
        self.inputs.gradient = Some(matrix.clone());
        self
    }

    /// A label for each unknown. Each field's error is judged by its own size, `split` has a solver for
    /// each, and `schur` takes the highest label as the constraint, such as pressure.
    pub fn fields(mut self, labels: Vec<u32>) -> Self {
        self.inputs.hints.fields = Some(labels.into());
        self
    }

    /// The sizes of the diagonal blocks for `pbjacobi`, if they vary.
    pub fn block_sizes(mut self, sizes: Vec<usize>) -> Self {
        self.inputs.hints.block_sizes = Some(sizes.into());
        self
    }

    /// A test that is made after every iteration, also of the solves that check an answer, which a
    /// callback does not see, and by any thread of the first rank during a large factorisation. Once it is true on any
    /// rank, the solve or the set-up ends on all with [`Reason::Stopped`](crate::Reason::Stopped). All ranks give
    /// one, or none does.
    pub fn interrupt(mut self, test: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.inputs.interrupt = Some(Arc::new(test));
        self
    }

    /// Is told, now and then and by any thread, the share of a large factorisation that is done. On several ranks
    /// that happens only where the factors are.
    pub fn factor_progress(mut self, observer: impl Fn(f64) + Send + Sync + 'static) -> Self {
        self.inputs.progress = Some(Arc::new(observer));
        self
    }

    fn checked(mut self) -> Result<Inputs<T>> {
        self.inputs.check(self.null_vectors)?;
        Ok(self.inputs)
    }

    /// Chooses what is left on `auto`, and builds the preconditioner. Collective.
    pub fn build(self) -> Result<ScopedSolver<'a, T>> {
        let scope = self.scope;
        ScopedSolver::from_inputs(self.checked()?, scope)
    }

    /// What [`build`](Self::build) would choose, then its fallbacks, without building any. Collective.
    pub fn choices(self) -> Result<Vec<Choice>> {
        let mut inputs = self.checked()?;
        Given::repartition(&mut inputs)?;
        choices(&inputs)
    }
}

impl<T: Scalar> SolverBuilder<T> {
    /// Builds only the preconditioner that the solver would use. Collective.
    pub fn build_preconditioner(self) -> Result<Preconditioner<T>> {
        let inputs = self.checked()?;
        inputs.context.clone().in_step(|| Preconditioner::from_inputs(inputs))
    }

    /// Factors the matrix, whatever method the options name. Collective.
    pub fn build_factors(mut self) -> Result<Factors<T>> {
        let is_own = self.inputs.matrix().is_some() && self.inputs.pc_matrix.is_none() && self.inputs.custom.is_none();
        ensure!(is_own, "only a matrix's own entries can be factored, with no preconditioner");
        let options = Arc::make_mut(&mut self.inputs.options);
        options.method = Method::Direct;
        options.factor_precision = FactorPrecision::Double;
        options.decouple_fixed_rows = false;
        options.repartition = None;
        self.build().map(Factors)
    }
}
