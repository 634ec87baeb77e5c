//! A preconditioner without a solver.

use super::choose;
use super::engine::Engine;
use super::inputs::Inputs;
use crate::backend::gpu::scope::carrying_on;
use crate::base::error::{Error, Result, ensure, invalid};
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::vector::Vector;
use crate::methods::adapters::{Identity, taking_columns};
use crate::methods::stopwatch::Stopwatch;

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
    node: Node<T>,
    /// Notes on the hints that it has no use for.
    unused: Vec<String>,
    is_usable: bool,
}

impl<T: Scalar> Preconditioner<T> {
    pub(super) fn from_inputs(mut inputs: Inputs<T>) -> Result<Self> {
        let _headroom = inputs.context.communicator().agree(inputs.source().map(Matrix::headroom).transpose())?;
        let plans = choose::plans(&inputs)?.rivals.into_plans();
        let mut outcome = Err(Error::unsupported("there is no preconditioner to build"));
        for mut plan in plans.into_iter().filter(|plan| !plan.scheme.is_direct() || plan.is_named()) {
            if std::mem::take(&mut plan.scheme.decouples) {
                plan.scheme.symmetry = inputs.options.symmetry;
            }
            let watch = Stopwatch::new(&inputs.context);
            outcome = Engine::new(&mut inputs, &plan, None, &watch);
            if outcome.is_ok() {
                break;
            }
        }
        let matrix = inputs.source().ok_or_else(|| invalid!("a preconditioner needs a matrix's entries"))?.clone();
        let Engine { preconditioner, unused, .. } = outcome?;
        let node = preconditioner.unwrap_or_else(|| Box::new(Identity(inputs.layout)));
        Ok(Preconditioner { node: taking_columns(node, &matrix), matrix, unused, is_usable: true })
    }

    /// Takes new values on the same pattern, and keeps what depends on the pattern. Collective.
    pub fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        ensure!(self.matrix.same_pattern(a)?, "the matrix has another pattern than the preconditioner was built from");
        let _headroom = a.context().communicator().agree(a.headroom())?;
        self.matrix = a.clone().with_block_size(self.matrix.block_size())?;
        self.is_usable = false;
        a.context().in_step(|| self.node.refresh(&self.matrix))?;
        self.is_usable = true;
        Ok(())
    }

    /// What a report would say of it, such as a shifted pivot.
    pub fn notes(&self) -> Vec<String> {
        [self.node.notes(), self.unused.clone()].concat()
    }
}

impl<T: Scalar> Operator<T> for Preconditioner<T> {
    square_operator!(|this| this.matrix.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        ensure!(self.is_usable, "the preconditioner's last refresh failed");
        let layout = self.matrix.layout();
        [x, y].iter().try_for_each(|vector| layout.check_same(vector.layout(), "the preconditioner's vector"))?;
        ensure!(x.columns() == y.columns(), "x has {} columns, but y has {}", x.columns(), y.columns());
        // A transpose is set up here. Ranks do without, since agreeing would cost a collective each time.
        let _headroom = (layout.ranks() == 1).then(|| self.matrix.headroom()).transpose()?;
        carrying_on(|| self.node.apply_op(op, x, y))
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        Preconditioner::refresh(self, a)
    }

    fn varies(&self) -> bool {
        self.node.varies()
    }

    fn notes(&self) -> Vec<String> {
        self.node.notes()
    }

    fn hierarchy(&self) -> &[Level] {
        self.node.hierarchy()
    }
}
