//! A preconditioner without a solver.

use super::builder::Inputs;
use super::engine::{Engine, plan};
use super::options::{Method, Options};
use super::preconditioner::Built;
use super::solver::Solver;
use crate::base::error::{Error, Result, ensure, invalid};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// A preconditioner on its own, as an [`Operator`] that applies the approximate inverse.
///
/// ```
/// use krylith::{Context, Matrix, Operator, Options, Preconditioner};
///
/// let a = Matrix::from_triplets(&Context::default(), (2, 2), [(0, 0, 2.0), (1, 1, 4.0)])?;
/// let jacobi = Preconditioner::new(&a, &Options::from_toml("pc = 'jacobi'")?)?;
/// let mut y = a.zero_vector()?;
/// jacobi.apply(&a.vector_from(&[1.0, 1.0])?, &mut y)?;
/// assert_eq!(y.as_slice()?, [0.5, 0.25]);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct Preconditioner<T: Scalar> {
    matrix: Matrix<T>,
    built: Built<T>,
    usable: bool,
}

impl<T: Scalar> Preconditioner<T> {
    /// The one that a solver with these options would use. Collective.
    /// [`SolverBuilder::build_preconditioner`](crate::SolverBuilder::build_preconditioner) takes further inputs.
    pub fn new(a: &Matrix<T>, options: &Options) -> Result<Self> {
        Solver::builder(a).options(options).build_preconditioner()
    }

    pub(super) fn from_inputs(mut inputs: Inputs<T>) -> Result<Self> {
        let _headroom = inputs.context.communicator().agree(inputs.source().map(Matrix::headroom).transpose())?;
        let (plans, _) = plan(&inputs)?;
        let mut outcome = Err(Error::unsupported("there is no preconditioner to build"));
        for mut plan in plans.into_iter().filter(|plan| plan.options.method != Method::Direct || plan.why.is_empty()) {
            if std::mem::take(&mut plan.options.decouple_fixed_rows) {
                plan.options.symmetry = inputs.options.symmetry;
            }
            outcome = Engine::new(&mut inputs, &plan);
            if outcome.is_ok() {
                break;
            }
        }
        let matrix = inputs.source().ok_or_else(|| invalid!("a preconditioner needs a matrix's entries"))?.clone();
        Ok(Preconditioner { matrix, built: outcome?.preconditioner, usable: true })
    }

    /// Takes new values on the same pattern, and keeps what depends on the pattern. Collective.
    pub fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        ensure!(self.matrix.same_pattern(a)?, "the matrix has another pattern than the preconditioner was built from");
        let _headroom = a.context().communicator().agree(a.headroom())?;
        (self.matrix, self.usable) = (a.clone().with_block_size(self.matrix.block_size())?, false);
        self.built.iter_mut().try_for_each(|built| built.refresh(&self.matrix))?;
        self.usable = true;
        Ok(())
    }

    /// What a report would say of it, such as a shifted pivot.
    pub fn notes(&self) -> Vec<String> {
        self.built.as_ref().map_or_else(Vec::new, |built| built.notes())
    }
}

impl<T: Scalar> Operator<T> for Preconditioner<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        ensure!(self.usable, "the preconditioner's last refresh failed");
        [x, y]
            .iter()
            .try_for_each(|vector| self.matrix.layout().check_same(vector.layout(), "the preconditioner's vector"))?;
        // A transpose is set up here. Ranks do without, since agreeing would cost a collective each time.
        let is_alone = self.matrix.layout().ranks() == 1;
        let _headroom = is_alone.then(|| self.matrix.headroom()).transpose()?;
        match &self.built {
            Some(built) => built.apply_op(op, x, y),
            None => y.copy_from(x),
        }
    }
}
