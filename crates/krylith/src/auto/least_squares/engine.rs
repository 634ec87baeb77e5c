//! A plan's preconditioner, built and probed.

use super::options::LeastSquaresOptions;
use super::plans::Plan;
use crate::auto::options::{LeastSquaresPreconditioner as Pc, Options, PreconditionerKind, Symmetry};
use crate::auto::solver::Solver;
use crate::backend::cpu::supernodal::LOWER;
use crate::base::error::{Error, Result};
use crate::base::report::{Level, Reason, StageName};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use crate::methods::direct::{Direct, Precision, Settings, Watcher};
use crate::methods::krylov::control::Interrupt;
use crate::methods::least_squares::cg::Cg;
use crate::methods::least_squares::dense_rows::WithDenseRows;
use crate::methods::least_squares::normal::{Limits, NormalMatrix};
use crate::methods::least_squares::problem::Problem;
use crate::methods::least_squares::qr::Qr;
use crate::methods::least_squares::refinement::{Answer, Refinement};
use crate::methods::stopwatch::Stopwatch;
use std::sync::Arc;

/// A sparse product does an operation in the time that dense kernels do so many.
const DENSE_GAIN: f64 = 10.0;
/// Factors are refined to this error, whatever the tolerance.
const AIM_OF_FACTORS: f64 = 1e-13;
/// Columns whose norms differ by no more than this need no second set-up for an even shift.
const NEARLY_EVEN: f64 = 0.25;
/// The filter squares the eigenvalues of M⁻¹G, and CG would take the square of a smaller one for zero.
const LEAST_TO_FILTER: f64 = 1e-9;
/// That are kept for the null space, or for dense rows.
const MOST_VECTORS: usize = 400;
/// A null vector that leaves this much of a row, after the rows are scaled, is one only because of their weights.
const ROW_TOLERANCE: f64 = 1e-6;

/// What all plans are built from.
pub(super) struct Inputs<T: Scalar> {
    pub problem: Problem<T>,
    pub options: LeastSquaresOptions,
    pub rtol: f64,
    pub interrupt: Option<Arc<Interrupt>>,
}

pub(super) struct Engine<T: Scalar> {
    pub plan: Plan,
    pc: Node<T>,
    least_eigenvalue: f64,
    null_vectors: Option<[Vector<T>; 2]>,
    /// Whether it is only the weights of the rows that make the matrix rank-deficient.
    is_stiff: bool,
    pub notes: Vec<String>,
}

impl<T: Scalar> Inputs<T> {
    fn budget(&self) -> usize {
        self.options.common().memory_budget()
    }

    fn vectors_in_budget(&self) -> usize {
        MOST_VECTORS.min(self.budget() / (self.problem.c.width().max(1) * size_of::<T>()))
    }

    fn max_iters(&self, plan: Plan) -> usize {
        self.options.max_iters.min(plan.patience.unwrap_or(usize::MAX))
    }

    fn direct_settings(&self, plan: Plan) -> Settings {
        let watcher = self.interrupt.clone().map(|test| -> Watcher { Arc::new(move |_| test()) });
        Settings {
            most_bytes: self.budget() as f64,
            most_flops: plan.most_flops,
            precision: Precision::Double,
            keeps_tiny_pivots: false,
            watcher,
        }
    }

    fn multigrid(&self, normal: &Matrix<T>) -> Result<Node<T>> {
        let mut options = Options { symmetry: Symmetry::Hermitian, ..self.options.common() };
        options.pc.kind = PreconditionerKind::Amg;
        // The constant, as the scaling has made it.
        let mut constant = self.problem.zero_y()?;
        constant.pointwise_quotient(&self.problem.mask, &self.problem.weights)?;
        Ok(Box::new(Solver::builder(normal).options(&options).near_null(vec![constant]).build_preconditioner()?))
    }

    fn qr(&self, plan: Plan, normal: &Matrix<T>) -> Result<Node<T>> {
        // R has the pattern of Cholesky's factor, and takes its order. It needs room for its indices and fronts too.
        let settings = Settings { most_bytes: self.budget() as f64 / 2.0, ..self.direct_settings(plan) };
        let order = Direct::new(normal, &settings)?.order(LOWER)?;
        Ok(Box::new(Qr::new(&self.problem, order, self.interrupt.as_deref())?))
    }

    /// An `even` one is for a rank-deficient matrix. Its solves keep nearly orthogonal to the null space.
    fn preconditioner(&self, plan: Plan, is_even: bool, notes: &mut Vec<String>) -> Result<Node<T>> {
        let problem = &self.problem;
        if plan.pc == Pc::Jacobi {
            let diagonal =
                if is_even { problem.even_diagonal(f64::MAX.sqrt())? } else { problem.diagonal.duplicate()? };
            return Ok(Box::new(move |x: &Vector<T>, y: &mut Vector<T>| y.pointwise_quotient(x, &diagonal)));
        }
        let limits = Limits { bytes: self.budget(), flops: plan.most_flops / DENSE_GAIN };
        let normal = NormalMatrix::new(problem, plan.pc == Pc::Qr, limits)?;
        let shifted = normal.shifted(problem, is_even)?;
        let pc = match plan.pc {
            Pc::Amg => self.multigrid(&shifted)?,
            Pc::Qr => self.qr(plan, &shifted)?,
            _ => Box::new(Direct::new(&shifted, &self.direct_settings(plan))?),
        };
        *notes = pc.notes();
        let dense = &normal.dense_rows;
        if dense.is_empty() {
            return Ok(pc);
        }
        let lines = if problem.is_wide { "columns" } else { "rows" };
        notes.push(format!("dense {lines} kept out of the normal equations: {}", dense.len()));
        // Each that finds no room costs CG an iteration or more.
        let restored = dense.len().min(self.vectors_in_budget() / 2);
        Ok(Box::new(WithDenseRows::new(problem, pc, &dense[..restored])?))
    }
}

impl<T: Scalar> Engine<T> {
    /// Collective.
    pub fn new(inputs: &Inputs<T>, plan: Plan, watch: &Stopwatch) -> Result<Self> {
        let problem = &inputs.problem;
        // A low limit on the solve's iterations does not hold for those that check it.
        let max_iters = plan.patience.unwrap_or(inputs.options.max_iters.max(200));
        let mut notes = Vec::new();
        watch.enter(StageName::Setup);
        let pc = inputs.preconditioner(plan, false, &mut notes)?;
        let mut engine = Engine { plan, pc, least_eigenvalue: 1.0, null_vectors: None, is_stiff: false, notes };
        watch.enter(StageName::Verify);
        let first = engine.cg(inputs, false).probe(1, max_iters)?;
        engine.least_eigenvalue = first.least_eigenvalue;
        let Some(first) = first.null_vector else { return Ok(engine) };

        if plan.pc == Pc::Qr {
            let message = "the matrix is rank-deficient, and QR needs full rank or more damping";
            return Err(Error::not_solved(Reason::Breakdown, message));
        }
        if plan.pc == Pc::Jacobi || problem.least_weight < NEARLY_EVEN {
            watch.enter(StageName::Setup);
            drop(engine.pc);
            engine.pc = inputs.preconditioner(plan, true, &mut engine.notes)?;
            watch.enter(StageName::Verify);
        }
        let second = engine.cg(inputs, true).probe(2, max_iters)?;
        let is_clear = plan.pc == Pc::Jacobi || engine.least_eigenvalue >= LEAST_TO_FILTER;
        engine.least_eigenvalue = second.least_eigenvalue;
        let blurred = || Error::not_solved(Reason::Stagnation, "rounding blurs the rank of the matrix");
        let second = second.null_vector.filter(|_| is_clear).ok_or_else(blurred)?;
        if engine.cg(inputs, true).hides_singular_value(&second, engine.least_eigenvalue, max_iters)? {
            return Err(blurred());
        }
        engine.is_stiff = problem.scaled_image(&second)? > ROW_TOLERANCE;
        engine.null_vectors = Some([first, second]);
        engine.notes.push("the matrix is rank-deficient, and x is the solution of least norm".into());
        if engine.is_stiff {
            let lines = if problem.is_wide { "columns" } else { "rows" };
            engine.notes.push(format!("some {lines} are too small beside the others to count"));
        }
        Ok(engine)
    }

    fn cg<'a>(&'a self, inputs: &'a Inputs<T>, is_deficient: bool) -> Cg<'a, T> {
        let filters = is_deficient && self.plan.pc != Pc::Jacobi;
        let is_impatient = self.plan.patience.is_some() && !self.plan.is_factored();
        Cg { problem: &inputs.problem, pc: &*self.pc, filters, is_impatient, interrupt: inputs.interrupt.as_deref() }
    }

    pub fn hierarchy(&self) -> &[Level] {
        self.pc.hierarchy()
    }

    /// For a b that is not zero. Collective.
    pub fn solve(&self, inputs: &Inputs<T>, b: &Vector<T>) -> Result<Answer<T>> {
        let refinement = Refinement {
            cg: self.cg(inputs, self.null_vectors.is_some()),
            least_eigenvalue: self.least_eigenvalue,
            null_vectors: self.null_vectors.as_ref(),
            most_null_vectors: inputs.vectors_in_budget(),
            rtol: inputs.rtol,
            aim: if self.plan.is_factored() { inputs.rtol.min(AIM_OF_FACTORS) } else { inputs.rtol },
            max_iters: inputs.max_iters(self.plan),
        };
        let mut answer = refinement.solve(b)?;
        if self.is_stiff {
            answer.rounding_error += 1.0;
        }
        Ok(answer)
    }
}
