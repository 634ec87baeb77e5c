//! A plan, built and ready to run.

use super::build::build;
use super::inputs::Inputs;
use super::options::{DEFAULT_SHADOW_VECTORS, InnerOptions, PreconditionerKind as Kind, PreconditionerOptions};
use super::plan::Plan;
use super::spec::{Site, Spec};
use crate::backend::rows::RowSummary;
use crate::base::error::{ErrorKind, Result, invalid};
use crate::base::report::StageName;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use crate::methods::decoupled::Decoupled;
use crate::methods::direct::Direct;
use crate::methods::hints::{Hints, Usage};
use crate::methods::krylov::Krylov;
use crate::methods::krylov::equations::Equations;
use crate::methods::krylov::null_space::NullSpace;
use crate::methods::lockstep::{MOST_LANES, Sharing};
use crate::methods::stopwatch::Stopwatch;
use crate::methods::verdict::{Fields, Judge, Knowledge, Rule};

/// Refinement that has not ended by then never will.
const MOST_REFINEMENTS: usize = 90;
/// A plan with less patience is only a trial, whose failure says little about the matrix.
const LEAST_SERIOUS_PATIENCE: usize = 100;
/// What a column takes beside its method's vectors: for the verdict, and its share of the preconditioner's.
const OTHER_VECTORS: usize = 16;

pub(super) struct Engine<T: Scalar> {
    pub plan: Plan,
    /// `None` is the identity.
    pub preconditioner: Option<Node<T>>,
    /// The same, if the method is the direct one.
    pub factors: Option<Direct>,
    /// The matrix that the preconditioner was last built or refreshed from.
    built_from: Option<Matrix<T>>,
    /// Whether it has the solved matrix's present values.
    is_current: bool,
    /// Whether it has solved a system with those values.
    pub has_solved: bool,
    /// Notes on the hints that it has no use for.
    pub unused: Vec<String>,
    derived: Derived<T>,
}

/// What follows from the solved matrix, apart from the preconditioner.
#[derive(Default)]
struct Derived<T> {
    decoupled: Option<Decoupled<T>>,
    /// Of the matrix and of its transpose.
    row_weights: [Option<Vector<T>>; 2],
    transposed_null_space: Option<NullSpace<T>>,
    fields: Option<Fields<T>>,
    /// What the factors know of rounding, for the present call.
    rounding: Option<f64>,
    /// For the plain, the transposed and the adjoint system.
    knowledge: [Knowledge<T>; 3],
}

impl<T: Scalar> Derived<T> {
    fn new(inputs: &Inputs<T>, plan: &Plan) -> Result<Self> {
        let decouple =
            || Decoupled::new(inputs.matrix().ok_or_else(|| invalid!("decouple_fixed_rows needs a matrix's entries"))?);
        Ok(Derived { decoupled: plan.scheme.decouples.then(decouple).transpose()?, ..Derived::default() })
    }

    fn source<'a>(&'a self, inputs: &'a Inputs<T>) -> Option<&'a Matrix<T>> {
        let decoupled = self.decoupled.as_ref().map(|decoupled| &decoupled.matrix);
        inputs.pc_matrix.as_ref().or(decoupled).or(inputs.matrix())
    }
}

/// The tree of a plan's preconditioner.
fn specify<T: Scalar>(inputs: &Inputs<T>, plan: &Plan) -> Result<Spec<T>> {
    let scheme = plan.scheme;
    let site = Site {
        method: scheme.method,
        symmetry: scheme.symmetry,
        is_root: true,
        may_round: inputs.options.mixed_precision,
        memory_budget: inputs.options.memory_budget(),
        watcher: inputs.watcher(),
        custom: inputs.custom.clone(),
    };
    match scheme.is_direct() {
        true => Ok(Spec::Direct(inputs.direct_settings(plan.most_flops))),
        false => site.resolve(&scheme.written_into(&inputs.options).pc),
    }
}

/// Those that each column takes in the methods within a preconditioner.
fn inner_vectors(pc: &PreconditionerOptions) -> usize {
    let of_solver = |inner: &InnerOptions| {
        let own = inner.method.map_or(0, |method| method.krylov(inner.max_iters, DEFAULT_SHADOW_VECTORS).vectors());
        own.saturating_add(inner_vectors(&inner.pc))
    };
    pc.inner_solvers().map(of_solver).fold(0, usize::saturating_add)
}

impl<T: Scalar> Engine<T> {
    /// A direct plan goes on from its `analysis`, if that has been made.
    pub fn new(inputs: &mut Inputs<T>, plan: &Plan, analysis: Option<Direct>, watch: &Stopwatch) -> Result<Self> {
        watch.enter(StageName::Setup);

        plan.scheme.block_size.into_iter().try_for_each(|size| inputs.set_block_size(size))?;
        let derived = Derived::new(inputs, plan)?;
        let _span =
            tracing::info_span!("preconditioner", kind = %plan.scheme.pc, rows = inputs.layout.global_len()).entered();
        let standard = inputs.hints.standard.clone().filter(|_| plan.scheme.standardises && !plan.scheme.decouples);
        let hints = Hints { standard, usage: Usage::default(), ..inputs.hints.clone() };
        let mut factors = None;
        let preconditioner = match (specify(inputs, plan)?, derived.source(inputs)) {
            (Spec::Custom(custom), None) => Some(Box::new(custom) as Node<T>),
            (Spec::Identity, _) | (_, None) => None,
            (Spec::Direct(settings), Some(a)) if plan.scheme.is_direct() => {
                watch.enter(StageName::Choose);
                let analysed = analysis.map_or_else(|| Direct::analysed(a, &settings), Ok)?;
                watch.enter(StageName::Setup);
                Some(Box::new(factors.insert(analysed.factored::<T>()?).clone()) as Node<T>)
            }
            (spec, Some(a)) => Some(build(&spec, a, &hints).map_err(|error| {
                // A matrix without two fields is bad input for `schur` only if the caller named that.
                let is_misfit = inputs.options.pc.kind == Kind::Schur && error.kind() == ErrorKind::Unsupported;
                if is_misfit { invalid!("{error}") } else { error }
            })?),
        };
        let mut engine = Engine {
            plan: *plan,
            preconditioner,
            factors,
            built_from: inputs.source().cloned(),
            is_current: true,
            has_solved: false,
            unused: hints.unused(),
            derived,
        };
        engine.prepare_matrix(inputs, Op::Plain)?;
        Ok(engine)
    }

    /// Takes a new matrix, and leaves the preconditioner as it is.
    pub fn follow_matrix(&mut self, inputs: &Inputs<T>) -> Result<()> {
        self.is_current = false;
        self.has_solved = false;
        self.derived = Derived::default();
        self.derived = Derived::new(inputs, &self.plan)?;
        Ok(())
    }

    /// Whether the preconditioner was built for the pattern that its matrix has now. Collective.
    pub fn can_refresh(&self, inputs: &Inputs<T>) -> Result<bool> {
        self.built_from.as_ref().zip(inputs.source()).map_or(Ok(false), |(earlier, now)| earlier.same_pattern(now))
    }

    pub fn refresh(&mut self, inputs: &Inputs<T>) -> Result<()> {
        self.built_from = inputs.source().cloned();
        self.is_current = true;
        match (self.derived.source(inputs), &mut self.preconditioner) {
            (Some(a), Some(preconditioner)) => preconditioner.refresh(a),
            _ => Ok(()),
        }
    }

    fn prepare_matrix(&mut self, inputs: &Inputs<T>, op: Op) -> Result<()> {
        let weights = &mut self.derived.row_weights[usize::from(op != Op::Plain)];
        if let Some(a) = inputs.matrix().filter(|_| weights.is_none()) {
            let a = a.form(op)?;
            if !(self.plan.scheme.is_direct() && inputs.context.is_one_host()) {
                a.product()?;
            }
            *weights = Some(a.summarise(RowSummary::InverseLargest)?);
        }
        Ok(())
    }

    /// Whether [`begin_call`](Self::begin_call) has nothing to set up.
    pub fn is_prepared(&self, op: Op) -> bool {
        self.derived.fields.is_some() && self.derived.row_weights[usize::from(op != Op::Plain)].is_some()
    }

    /// Makes what the solves of one call need, if it is not there yet. Says whether the preconditioner has changed.
    pub fn begin_call(&mut self, inputs: &Inputs<T>, op: Op, columns: usize) -> Result<bool> {
        let has_changed = self.factors.as_ref().map_or(Ok(false), |factors| factors.expect::<T>(columns))?;
        self.derived.rounding = self.factors.as_ref().filter(|_| op == Op::Plain).and_then(Direct::rounding);
        self.prepare_matrix(inputs, op)?;
        let derived = &mut self.derived;
        if op == Op::Transpose && derived.transposed_null_space.is_none() {
            derived.transposed_null_space = inputs.null_space.as_ref().map(NullSpace::conjugated).transpose()?;
        }
        if derived.fields.is_none() {
            let block_size = self.plan.scheme.block_size.or(inputs.matrix().map(Matrix::block_size)).unwrap_or(1);
            let labels = inputs.hints.fields.as_deref();
            derived.fields = Some(Fields::new(&inputs.context, &inputs.layout, inputs.matrix(), labels, block_size)?);
        }
        derived.knowledge[op as usize].begin_call();
        Ok(has_changed)
    }

    fn method(&self, inputs: &Inputs<T>) -> Krylov {
        match self.plan.scheme.method.krylov(self.plan.scheme.restart, inputs.options.shadow_vectors) {
            Krylov::Cg if !inputs.options.definite_test => Krylov::IndefiniteCg,
            method => method,
        }
    }

    /// The last of all plans has no limit.
    pub fn patience(&self, is_last: bool) -> Option<usize> {
        if self.plan.scheme.is_direct() { Some(MOST_REFINEMENTS) } else { self.plan.patience.filter(|_| !is_last) }
    }

    /// How many columns to solve in step, within the memory budget. No result depends on it.
    pub fn lanes(&self, inputs: &Inputs<T>, sharing: Sharing) -> usize {
        let rows = inputs.layout.global_len().div_ceil(inputs.layout.ranks()).max(1);
        let vectors = self.method(inputs).vectors().saturating_add(inner_vectors(&inputs.options.pc));
        let bytes = vectors.saturating_add(OTHER_VECTORS).saturating_mul(rows * size_of::<T>());
        let spare = inputs.options.memory_budget().saturating_sub(self.factors.as_ref().map_or(0, Direct::bytes));
        let affordable = (spare / bytes).min(MOST_LANES);
        let pays = self.factors.is_some()
            || sharing.pays(inputs.a.operator(), inputs.matrix(), self.preconditioner.as_deref(), vectors);
        if pays && affordable >= sharing.least_columns() { 1 << affordable.ilog2() } else { 1 }
    }

    /// For a column of a call that has begun.
    pub fn judge<'a>(&'a self, inputs: &'a Inputs<T>, op: Op, column: usize) -> Judge<'a, T> {
        let scheme = &self.plan.scheme;
        let options = &*inputs.options;
        let is_hermitian = scheme.method.needs_symmetry() || scheme.symmetry.is_hermitian::<T>();
        let declared = inputs.null_space.as_ref();
        let equations = Equations {
            operator: inputs.a.operator(),
            matrix: inputs.matrix(),
            op,
            method: self.method(inputs),
            preconditioner: self.preconditioner.as_deref(),
            factored: scheme.is_direct(),
            rounding: self.derived.rounding,
            is_own: self.is_current && inputs.pc_matrix.is_none(),
            row_weights: self.derived.row_weights[usize::from(op != Op::Plain)].as_ref(),
            null_space: match op {
                Op::Plain => declared,
                _ if !(is_hermitian || declared.is_some_and(|space| space.is_left)) => None,
                Op::Adjoint => declared,
                Op::Transpose => self.derived.transposed_null_space.as_ref(),
            },
            decoupled: self.derived.decoupled.as_ref(),
        };
        let rule = Rule {
            rtol: options.rtol_for::<T>(),
            atol: options.atol,
            scaled_test: options.scaled_test,
            error_test: options.error_test,
            improves_guess: options.improve_guess,
            explains_failure: self.plan.patience.is_none_or(|patience| patience >= LEAST_SERIOUS_PATIENCE),
            transposable: inputs.custom.is_none(),
        };
        let fields = self.derived.fields.as_ref().expect("the call has begun");
        Judge { equations, rule, fields, knowledge: &self.derived.knowledge[op as usize], column }
    }
}
