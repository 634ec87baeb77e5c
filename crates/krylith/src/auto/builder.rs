//! What a caller gives besides b.

use super::choice::{Choice, choices};
use super::options::Options;
use super::solver::Solver;
use super::standalone::Preconditioner;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::comm::collectives::digest;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::krylov::monitor::Interrupt;
use crate::methods::krylov::null_space::NullSpace;
use std::sync::Arc;

/// What preconditioners can use besides the matrix. All but the vectors is this rank's part.
pub(super) struct Hints<T> {
    pub near_null: Vec<Vector<T>>,
    /// Node by node, and the dimension.
    pub coordinates: Option<(Vec<f64>, usize)>,
    pub fields: Option<Vec<u32>>,
    pub block_sizes: Option<Vec<usize>>,
}

impl<T> Default for Hints<T> {
    fn default() -> Self {
        Hints { near_null: Vec::new(), coordinates: None, fields: None, block_sizes: None }
    }
}

pub(super) enum Map<T: Scalar> {
    Entries(Matrix<T>),
    Free(Arc<dyn Operator<T>>),
}

impl<T: Scalar> Map<T> {
    pub fn operator(&self) -> &dyn Operator<T> {
        match self {
            Map::Entries(matrix) => matrix,
            Map::Free(operator) => operator,
        }
    }
}

/// The caller's inputs, checked.
pub(super) struct Inputs<T: Scalar> {
    pub context: Context,
    pub layout: Layout,
    pub a: Map<T>,
    pub options: Options,
    pub pc_matrix: Option<Matrix<T>>,
    pub custom: Option<Arc<dyn Operator<T>>>,
    pub null_space: Option<NullSpace<T>>,
    pub hints: Hints<T>,
    pub interrupt: Option<Box<Interrupt>>,
}

impl<T: Scalar> Inputs<T> {
    pub fn matrix(&self) -> Option<&Matrix<T>> {
        if let Map::Entries(matrix) = &self.a { Some(matrix) } else { None }
    }

    /// The matrix that preconditioners are built from.
    pub fn source(&self) -> Option<&Matrix<T>> {
        self.pc_matrix.as_ref().or(self.matrix())
    }

    /// Declares the block size on the matrices, so that their products are stored once.
    pub fn set_block_size(&mut self, size: usize) -> Result<()> {
        let own = if let Map::Entries(matrix) = &mut self.a { Some(matrix) } else { None };
        for matrix in own.into_iter().chain(&mut self.pc_matrix) {
            *matrix = matrix.clone().with_block_size(size)?;
        }
        Ok(())
    }

    pub fn check_matrix(&self, matrix: &Matrix<T>, what: &str) -> Result<()> {
        matrix.check_square()?;
        ensure!(matrix.context().device() == self.context.device(), "{what} is on another device than the solver");
        self.layout.check_same(matrix.layout(), what)
    }

    /// Reduces the coordinates to one row per node, and takes the block size from them if need be.
    fn settle_coordinates(&mut self) -> Result<()> {
        let Some((values, dimension)) = &mut self.hints.coordinates else { return Ok(()) };
        let (ranks, dimension, rows) = (self.context.communicator(), *dimension, self.layout.local_len());
        let check = || {
            ensure!((1..=3).contains(&dimension), "coordinates need 1 to 3 columns, not {dimension}");
            ensure!(
                values.len().is_multiple_of(dimension),
                "{} coordinates do not make rows of {dimension}",
                values.len()
            );
            ensure!(values.iter().all(|value| value.is_finite()), "a coordinate is not finite");
            Ok(())
        };
        ranks.agree(check())?;
        let (points, all_rows) = (ranks.total(values.len() / dimension)?, self.layout.global_len());
        ensure!(
            points > 0 && all_rows.is_multiple_of(points),
            "the coordinates have {points} rows, which is not one per node or per unknown of the {all_rows}"
        );
        let per_point = all_rows / points;
        ensure!(
            !ranks.any(values.len() / dimension * per_point != rows)?,
            "the ranks' coordinates are not those of their own rows"
        );
        let repeats = |size: usize| {
            rows.is_multiple_of(size)
                && values
                    .chunks(size * dimension)
                    .all(|node| node.chunks(dimension).all(|point| *point == node[..dimension]))
        };
        let mut size = self.options.block_size.unwrap_or(per_point);
        if self.options.block_size.is_none() && per_point == 1 {
            let mut differs = [0u8; 9];
            (1..9).for_each(|size| differs[size] = u8::from(!repeats(size)));
            ranks.fold_each(&mut differs, None, u8::max)?;
            size = differs.iter().rposition(|&differs| differs == 0).unwrap_or(1);
        }
        ensure!(
            per_point == 1 || per_point == size,
            "the coordinates have {points} rows, but with a block size of {size} there are {} nodes",
            all_rows / size
        );
        if per_point == 1 && size > 1 {
            let mut places = 0..;
            values.retain(|_| places.next().is_some_and(|place| place % (size * dimension) < dimension));
        }
        self.options.block_size = Some(size);
        Ok(())
    }
}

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
#[must_use]
pub struct SolverBuilder<T: Scalar> {
    inputs: Inputs<T>,
    null_vectors: Vec<Vector<T>>,
}

impl<T: Scalar> SolverBuilder<T> {
    pub(super) fn new(context: &Context, layout: &Layout, a: Map<T>) -> Self {
        let (context, layout, options, hints) = (context.clone(), layout.clone(), Options::default(), Hints::default());
        SolverBuilder {
            inputs: Inputs {
                context,
                layout,
                a,
                options,
                pc_matrix: None,
                custom: None,
                null_space: None,
                hints,
                interrupt: None,
            },
            null_vectors: Vec::new(),
        }
    }

    /// The options, instead of the defaults.
    pub fn options(mut self, options: &Options) -> Self {
        self.inputs.options = options.clone();
        self
    }

    /// Builds the preconditioner from this matrix instead of the one that is solved.
    pub fn pc_matrix(mut self, matrix: &Matrix<T>) -> Self {
        self.inputs.pc_matrix = Some(matrix.clone());
        self
    }

    /// The caller's own preconditioner: an approximate inverse, such as a closure or another
    /// solver. Use `fgmres` if it is not one fixed linear map; `auto` does.
    pub fn preconditioner(mut self, preconditioner: impl Operator<T> + 'static) -> Self {
        self.inputs.custom = Some(Arc::new(preconditioner));
        self
    }

    /// Independent vectors that the matrix maps to zero. The solution is orthogonal to them.
    pub fn null_space(mut self, vectors: Vec<Vector<T>>) -> Self {
        self.null_vectors = vectors;
        self
    }

    /// Vectors that the matrix nearly maps to zero, which multigrid keeps on its coarse levels.
    pub fn near_null(mut self, vectors: Vec<Vector<T>>) -> Self {
        self.inputs.hints.near_null = vectors;
        self
    }

    /// Positions in `dimension` (1 to 3) directions, point by point, for each node or each unknown.
    /// Multigrid makes rigid-body modes from them.
    pub fn coordinates(mut self, values: Vec<f64>, dimension: usize) -> Self {
        self.inputs.hints.coordinates = Some((values, dimension));
        self
    }

    /// A label for each unknown. Each field's error is judged by its own size, and `schur` takes the highest
    /// label as the constraint, such as pressure.
    pub fn fields(mut self, labels: Vec<u32>) -> Self {
        self.inputs.hints.fields = Some(labels);
        self
    }

    /// The sizes of the diagonal blocks for `pbjacobi`, if they vary.
    pub fn block_sizes(mut self, sizes: Vec<usize>) -> Self {
        self.inputs.hints.block_sizes = Some(sizes);
        self
    }

    /// A test that is made after every iteration, also of the solves that check an answer, which a
    /// callback does not see. Once it is true on any rank, the solve ends on all with
    /// [`Reason::Stopped`](crate::Reason::Stopped). All ranks give one, or none does.
    pub fn interrupt(mut self, test: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.inputs.interrupt = Some(Box::new(test));
        self
    }

    fn checked(self) -> Result<Inputs<T>> {
        let SolverBuilder { mut inputs, null_vectors } = self;
        inputs.context.check(&inputs.layout)?;
        let text = inputs.options.to_toml();
        let agreed = inputs
            .context
            .communicator()
            .alike(digest(text.bytes().map(usize::from).chain([inputs.interrupt.is_some().into()])))?;
        ensure!(agreed, "the ranks have different options");
        inputs.options.validate()?;
        ensure!(
            !inputs.options.project_rhs || !null_vectors.is_empty(),
            "project_rhs is set, but no null space is given"
        );
        let ranks = inputs.context.communicator();
        let dimension = inputs.hints.coordinates.as_ref().map_or(0, |(_, dimension)| *dimension);
        ranks.agree_on_columns(Ok(null_vectors.len()), "the null space")?;
        ranks.agree_on_columns(Ok(inputs.hints.near_null.len()), "the near-null space")?;
        ranks.agree_on_columns(Ok(dimension), "the coordinates")?;
        inputs.matrix().into_iter().try_for_each(Matrix::check_square)?;
        inputs.pc_matrix.iter().try_for_each(|matrix| inputs.check_matrix(matrix, "the preconditioner's matrix"))?;
        null_vectors.iter().try_for_each(|vector| inputs.layout.check_same(vector.layout(), "a null-space vector"))?;
        inputs
            .hints
            .near_null
            .iter()
            .try_for_each(|vector| inputs.layout.check_same(vector.layout(), "a near-null vector"))?;
        if let Some(labels) = &inputs.hints.fields {
            let (ranks, rows) = (inputs.context.communicator(), inputs.layout.global_len());
            let (misfit, count) = (ranks.any(labels.len() != inputs.layout.local_len())?, ranks.total(labels.len())?);
            ensure!(
                !misfit,
                "there are {count} field labels, but each of the {rows} unknowns needs one, on the rank that owns it"
            );
        }
        inputs.options.block_size =
            inputs.options.block_size.or(inputs.source().map(Matrix::block_size).filter(|&size| size > 1));
        inputs.options.block_size.into_iter().try_for_each(|size| inputs.layout.check_block_size(size))?;
        inputs.settle_coordinates()?;
        inputs.null_space = (!null_vectors.is_empty()).then(|| NullSpace::new(null_vectors)).transpose()?;
        Ok(inputs)
    }

    /// Chooses what is left on `auto`, and builds the preconditioner. Collective.
    pub fn build(self) -> Result<Solver<T>> {
        Solver::from_inputs(self.checked()?)
    }

    /// What [`build`](Self::build) would choose, then its fallbacks, without building any. Collective.
    pub fn choices(self) -> Result<Vec<Choice>> {
        choices(&self.checked()?)
    }

    /// Builds only the preconditioner that the solver would use. Collective.
    pub fn build_preconditioner(self) -> Result<Preconditioner<T>> {
        Preconditioner::from_inputs(self.checked()?)
    }
}
