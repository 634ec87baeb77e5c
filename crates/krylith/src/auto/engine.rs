//! A plan, built and ready to run.

use super::builder::Inputs;
use super::choose::{self, Plan};
use super::inspect::Inspection;
use super::options::{Method, PreconditionerKind as Kind, Symmetry};
use super::preconditioner::{self, Built};
use crate::backend::entries::RowSummary;
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::decoupled::Decoupled;
use crate::methods::krylov::equations::Equations;
use crate::methods::krylov::monitor::Course;
use crate::methods::krylov::null_space::NullSpace;
use crate::methods::verdict::{Conditioning, Fields, Memory, Outcome, Rule, Solve};

/// Refinement that has not ended by then never will.
const MOST_REFINEMENTS: usize = 90;
/// A plan with less patience is only a trial, whose failure says little about the matrix.
const LEAST_SERIOUS_PATIENCE: usize = 100;

/// What to try, in order, and the inspection if one was needed.
pub(super) fn plan<T: Scalar>(inputs: &Inputs<T>) -> Result<(Vec<Plan>, Option<Inspection>)> {
    let mut options = inputs.options.clone();
    let (method, kind) = (options.method, options.pc.kind);
    if let Some(a) = inputs.matrix().filter(|_| method.needs_symmetry())
        && a.parts()?.has_fixed_rows
    {
        options.decouple_fixed_rows |= Inspection::new(a)?.has_fixed_columns();
    }
    if inputs.custom.is_some() || inputs.source().is_none() {
        let cause = if inputs.custom.is_some() {
            "the caller's own preconditioner was given"
        } else {
            "the operator has no entries to build it from"
        };
        ensure!(matches!(kind, Kind::Auto | Kind::None), "the preconditioner `{kind}` was named, but {cause}");
        ensure!(method != Method::Direct, "the direct method was named, but {cause}");
        options.pc.kind = Kind::None;
        if method != Method::Auto {
            return Ok((vec![Plan::as_named(&options)], None));
        }
        let (method, why) = match (inputs.custom.is_some(), options.symmetry.is_hermitian::<T>()) {
            (true, _) => (Method::Fgmres, "nothing is known of the caller's preconditioner"),
            (false, true) => (Method::Minres, "the operator is declared Hermitian"),
            (false, false) => (Method::Gmres, "nothing is known of the operator"),
        };
        options.method = method;
        return Ok((vec![Plan { why: why.into(), ..Plan::as_named(&options) }], None));
    }
    let source = inputs.source().expect("checked above");
    if method == Method::Direct {
        options.pc.kind = Kind::None;
        if options.symmetry == Symmetry::Auto {
            let found = Inspection::new(source)?;
            options.symmetry =
                if options.decouple_fixed_rows { found.symmetry_without_fixed_rows() } else { found.symmetry() };
        }
    } else if method == Method::Auto || kind == Kind::Auto {
        let mut found = Inspection::new(source)?;
        found.block_size = options.block_size.unwrap_or(found.block_size);
        let mut indefinite = false;
        if inputs.pc_matrix.is_some() {
            // The method must suit both matrices, and only the solved one can be decoupled.
            let solved = inputs.matrix().map(Inspection::new).transpose()?;
            indefinite = solved.as_ref().is_some_and(Inspection::is_indefinite);
            let own = solved.map_or(options.symmetry, |solved| solved.symmetry());
            found.symmetry = if own == found.symmetry() { own } else { Symmetry::General };
            found.fixed_columns_used = false;
        }
        let mut plans = choose::plans::<T>(&options, &found, inputs.hints.fields.is_some());
        if inputs.pc_matrix.is_some() {
            plans.retain(|plan| plan.options.method != Method::Direct);
            let unfit = |plan: &&mut Plan| indefinite && method == Method::Auto && plan.options.method == Method::Cg;
            plans.iter_mut().filter(unfit).for_each(|plan| plan.options.method = Method::Minres);
        }
        return Ok((plans, Some(found)));
    } else if matches!(kind, Kind::Amg | Kind::Schur) {
        // Neither copes with identity rows whose scale is far from that of their columns.
        let found = Inspection::new(source)?;
        options.decouple_fixed_rows |= found.has_fixed_columns() && inputs.pc_matrix.is_none();
        options.block_size = options.block_size.or((kind == Kind::Amg).then_some(found.block_size));
    }
    Ok((vec![Plan::as_named(&options)], None))
}

/// A matrix without two fields is bad input for `schur` only if the caller named that.
fn blamed_on_caller<T: Scalar>(inputs: &Inputs<T>, error: Error) -> Error {
    let is_misfit = inputs.options.pc.kind == Kind::Schur && error.kind() == ErrorKind::Unsupported;
    if is_misfit { invalid!("{error}") } else { error }
}

pub(super) struct Engine<T: Scalar> {
    pub plan: Plan,
    pub preconditioner: Built<T>,
    /// Whether the preconditioner has the matrix's present values.
    is_current: bool,
    decoupled: Option<Decoupled<T>>,
    /// Of the matrix and of its transpose.
    row_weights: [Option<Vector<T>>; 2],
    transposed_null_space: Option<NullSpace<T>>,
    fields: Option<Fields<T>>,
    /// For the plain, the transposed and the adjoint system.
    conditioning: [Option<Conditioning<T>>; 3],
    memory: Memory<T>,
}

impl<T: Scalar> Engine<T> {
    pub fn new(inputs: &mut Inputs<T>, plan: &Plan) -> Result<Self> {
        let options = &plan.options;
        options.block_size.into_iter().try_for_each(|size| inputs.set_block_size(size))?;
        let mut engine = Engine {
            plan: plan.clone(),
            preconditioner: None,
            is_current: false,
            decoupled: None,
            row_weights: [None, None],
            transposed_null_space: None,
            fields: None,
            conditioning: Default::default(),
            memory: Memory::new(&inputs.context, &inputs.layout),
        };
        engine.follow_matrix(inputs)?;
        engine.preconditioner = match (&inputs.custom, engine.source(inputs)) {
            (Some(custom), _) => Some(Box::new(custom.clone())),
            (None, Some(a)) if options.method == Method::Direct => {
                preconditioner::factorise(&a, options, plan.most_flops)?
            }
            (None, Some(a)) => preconditioner::build(&a, options, &inputs.hints, inputs.null_space.as_ref())
                .map_err(|error| blamed_on_caller(inputs, error))?,
            (None, None) => None,
        };
        engine.is_current = true;
        engine.prepare(inputs, Op::Plain)?;
        Ok(engine)
    }

    fn source(&self, inputs: &Inputs<T>) -> Option<Matrix<T>> {
        inputs
            .pc_matrix
            .as_ref()
            .or(self.decoupled.as_ref().map(|decoupled| &decoupled.matrix))
            .or(inputs.matrix())
            .cloned()
    }

    /// Renews what depends on the solved matrix, apart from the preconditioner.
    pub fn follow_matrix(&mut self, inputs: &Inputs<T>) -> Result<()> {
        self.row_weights = [None, None];
        self.transposed_null_space = None;
        self.is_current = false;
        self.fields = None;
        self.memory.diagonal = None;
        self.conditioning = Default::default();
        if self.plan.options.decouple_fixed_rows {
            self.decoupled = Some(Decoupled::new(
                inputs.matrix().ok_or_else(|| invalid!("decouple_fixed_rows needs a matrix's entries"))?,
            )?);
        }
        Ok(())
    }

    pub fn refresh(&mut self, inputs: &Inputs<T>) -> Result<()> {
        self.is_current = true;
        match (self.source(inputs), &mut self.preconditioner) {
            (Some(a), Some(preconditioner)) if inputs.custom.is_none() => preconditioner.refresh(&a),
            _ => Ok(()),
        }
    }

    /// Makes what solves with `op` need, if it is not there yet.
    pub fn prepare(&mut self, inputs: &Inputs<T>, op: Op) -> Result<()> {
        if let Some(a) = inputs.matrix() {
            let (a, weights) = (a.form(op)?, &mut self.row_weights[usize::from(op != Op::Plain)]);
            a.product()?;
            if weights.is_none() {
                *weights = Some(a.summarise(RowSummary::InverseLargest)?);
            }
        }
        if op == Op::Transpose && self.transposed_null_space.is_none() {
            self.transposed_null_space = inputs.null_space.as_ref().map(NullSpace::conjugated).transpose()?;
        }
        Ok(())
    }

    /// Solves from `x`, which is zero unless it `has_guess`.
    pub fn run(
        &mut self,
        inputs: &Inputs<T>,
        op: Op,
        (b, x): (&Vector<T>, &mut Vector<T>),
        has_guess: bool,
        mut course: Course<T>,
    ) -> Result<Outcome> {
        let options = &self.plan.options;
        let factored = options.method == Method::Direct;
        let is_hermitian = options.method.needs_symmetry() || options.symmetry.is_hermitian::<T>();
        let declared = inputs.null_space.as_ref();
        let equations = Equations {
            operator: inputs.a.operator(),
            matrix: inputs.matrix(),
            op,
            method: options.method.krylov(options.restart, options.shadow_vectors),
            preconditioner: self.preconditioner.as_deref(),
            factored,
            is_own: self.is_current && inputs.pc_matrix.is_none(),
            row_weights: self.row_weights[usize::from(op != Op::Plain)].as_ref(),
            null_space: match op {
                Op::Plain => declared,
                _ if !(is_hermitian || declared.is_some_and(|space| space.is_left)) => None,
                Op::Adjoint => declared,
                Op::Transpose => self.transposed_null_space.as_ref(),
            },
            decoupled: self.decoupled.as_ref(),
        };
        let rule = Rule {
            rtol: options.rtol_for::<T>(),
            atol: options.atol,
            scaled_test: options.scaled_test,
            error_test: options.error_test,
            improves_guess: options.improve_guess && has_guess,
            explains_failure: self.plan.patience.is_none_or(|patience| patience >= LEAST_SERIOUS_PATIENCE),
            transposable: inputs.custom.is_none(),
        };
        let fields = match &mut self.fields {
            Some(fields) => fields,
            empty => {
                let block_size = options.block_size.or(inputs.matrix().map(Matrix::block_size)).unwrap_or(1);
                empty.insert(Fields::new(b, inputs.matrix(), inputs.hints.fields.as_deref(), block_size)?)
            }
        };
        course.patience = if factored { Some(MOST_REFINEMENTS) } else { self.plan.patience };
        let kept = (&mut self.memory, &mut self.conditioning[op as usize]);
        Solve::new((equations, rule, fields), b, kept, course)?.run(x)
    }
}
