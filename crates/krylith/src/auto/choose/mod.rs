//! Every rule by which `auto` is resolved: the plans for a solve, and the solvers inside a preconditioner.

mod class;
mod inner;
mod list;
mod rules;
mod study;

pub(super) use inner::{for_block, for_pressure, for_saddle_point};

use super::cost::{Costs, Factoring};
use super::inputs::Inputs;
use super::inspect::Inspection;
use super::options::{Method, Options, PreconditionerKind as Kind, PreconditionerOptions, Symmetry};
use super::plan::{Origin, Plan, Scheme, Why};
use super::rivals::Rivals;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::standard::{Licence, Standard};
use study::Study;

/// What to try, in order, and the inspection if they were chosen from one.
pub(super) struct Plans<T> {
    pub rivals: Rivals,
    pub inspection: Option<Inspection>,
    pub standard: Option<Standard<T>>,
}

impl<T> From<Plan> for Plans<T> {
    fn from(only: Plan) -> Self {
        Plans {
            rivals: Rivals::new(vec![only], Costs::default(), Factoring::default()),
            inspection: None,
            standard: None,
        }
    }
}

/// Collective.
pub(super) fn plans<T: Scalar>(inputs: &Inputs<T>) -> Result<Plans<T>> {
    let mut asked = Scheme::as_asked(&inputs.options);
    let mut known = None;
    if let Some(a) = inputs.matrix().filter(|_| asked.method.needs_any_symmetry())
        && a.parts()?.has_fixed_rows
    {
        asked.decouples |= known.insert(Inspection::new(a)?).has_fixed_columns();
    }
    let is_refreshed = inputs.custom.as_ref().is_some_and(|custom| custom.follows_matrix);
    ensure!(
        !is_refreshed || inputs.options.pc.count(&[Kind::Custom]) <= 1,
        "`custom` is named twice, but the caller's preconditioner can be refreshed with only one matrix"
    );
    let has_root_of_own = inputs.custom.is_some() && (asked.pc == Kind::Custom || !names_custom(&inputs.options.pc));
    let Some(source) = inputs.source().filter(|_| !has_root_of_own) else {
        return without_entries(inputs, asked).map(Plans::from);
    };
    let inspect = || known.filter(|_| inputs.pc_matrix.is_none()).map_or_else(|| Inspection::new(source), Ok);
    if asked.is_direct() {
        asked.pc = Kind::None;
        // Only the transpose's null space follows from the symmetry.
        if asked.symmetry == Symmetry::Auto && inputs.null_space.is_some() {
            let found = inspect()?;
            asked.symmetry = if asked.decouples { found.symmetry_without_fixed_rows() } else { found.symmetry() };
        }
    } else if asked.method == Method::Auto || asked.pc == Kind::Auto {
        return by_rules(inputs, source, asked, inspect()?);
    } else if matches!(asked.pc, Kind::Amg | Kind::Schur | Kind::Ams) || is_composed(&inputs.options.pc) {
        // Multigrid and complements do not cope with identity rows whose scale is far from that of their columns.
        let found = inspect()?;
        asked.decouples |= found.has_fixed_columns() && inputs.pc_matrix.is_none();
        asked.block_size = asked.block_size.or(matches!(asked.pc, Kind::Amg | Kind::Cpr).then_some(found.block_size));
    }
    Ok(Plan::new(asked, Origin::Named).into())
}

fn by_rules<T: Scalar>(
    inputs: &Inputs<T>,
    source: &Matrix<T>,
    asked: Scheme,
    mut found: Inspection,
) -> Result<Plans<T>> {
    found.block_size = asked.block_size.unwrap_or(found.block_size);
    let mut is_indefinite = false;
    if inputs.pc_matrix.is_some() {
        // The method must suit both matrices, and only the solved one can be decoupled.
        let solved = inputs.matrix().map(Inspection::new).transpose()?;
        is_indefinite = solved.as_ref().is_some_and(Inspection::is_indefinite);
        let own = solved.map_or(asked.symmetry, |solved| solved.symmetry());
        found.symmetry = if own == found.symmetry() { own } else { Symmetry::General };
        found.fixed_columns_used = false;
    }
    let request = list::Request {
        asked,
        is_composed: is_composed(&inputs.options.pc),
        memory_budget: inputs.options.memory_budget(),
        has_fields: inputs.hints.fields.is_some(),
        has_near_null: inputs.hints.has_near_null(),
        has_gradient: inputs.hints.edges.is_some(),
    };
    let is_declared = !matches!(asked.symmetry, Symmetry::Auto | Symmetry::General);
    let keeps_symmetry = is_declared || asked.method.needs_any_symmetry();
    let licence = if keeps_symmetry { Licence::Symmetric } else { Licence::Units };
    let (study, standard) = match asked.pc == Kind::Auto && !request.has_gradient && inputs.pc_matrix.is_none() {
        true => Study::of_core(source, found.clone(), licence)?,
        false => (Study::new(source, found.clone())?, None),
    };
    let mut list = rules::plans::<T>(request, &study);
    if inputs.pc_matrix.is_some() {
        list.retain(|plan| !plan.scheme.is_direct());
        let is_unfit =
            |plan: &&mut Plan| is_indefinite && asked.method == Method::Auto && plan.scheme.method == Method::Cg;
        list.iter_mut().filter(is_unfit).for_each(|plan| plan.scheme.method = Method::Minres);
    }
    Ok(Plans { rivals: Rivals::new(list, study.costs, study.factoring), inspection: Some(found), standard })
}

/// The plan where no preconditioner can be built, or the caller's own is all of it.
fn without_entries<T: Scalar>(inputs: &Inputs<T>, mut asked: Scheme) -> Result<Plan> {
    let has_custom = inputs.custom.is_some();
    let cause = match has_custom && !names_custom(&inputs.options.pc) {
        true => "the caller's own preconditioner was given",
        false => "the operator has no entries to build it from",
    };
    let kind = asked.pc;
    ensure!(
        matches!(kind, Kind::Auto | Kind::None | Kind::Custom),
        "the preconditioner `{kind}` was named, but {cause}"
    );
    ensure!(!asked.is_direct(), "the direct method was named, but {cause}");
    asked.pc = if has_custom || kind == Kind::Custom { Kind::Custom } else { Kind::None };
    if asked.method != Method::Auto {
        return Ok(Plan::new(asked, Origin::Named));
    }
    let (method, reason) = match asked.symmetry.is_hermitian::<T>() {
        _ if has_custom => (Method::Fgmres, "nothing is known of the caller's preconditioner"),
        true => (Method::Minres, "the operator is declared Hermitian"),
        false => (Method::Gmres, "nothing is known of the operator"),
    };
    Ok(Plan::new(Scheme { method, ..asked }, Origin::Chosen(Why { matrix: None, reason })))
}

/// Whether it may be nonsymmetric or vary, even for a definite matrix.
fn is_composed(pc: &PreconditionerOptions) -> bool {
    match pc.kind {
        _ if pc.border || pc.standardise => true,
        Kind::Amg => pc.amg.smoother.is_some() || pc.amg.coarse.is_some(),
        Kind::Cpr | Kind::GaussSeidel | Kind::Direct | Kind::Schwarz | Kind::Stages | Kind::Split | Kind::Solver => {
            true
        }
        _ => false,
    }
}

/// Whether the caller's own preconditioner has a place in this tree.
fn names_custom(pc: &PreconditionerOptions) -> bool {
    pc.count(&[Kind::Custom]) > 0
}

/// What to try after everything has failed.
pub(super) fn advice(found: &Inspection, options: &Options) -> String {
    if found.empty_rows() > 0 {
        return format!(
            "The matrix has {} empty rows, so it is singular: there is a solution only if b is zero there",
            found.empty_rows()
        );
    }
    format!(
        "If the matrix is singular, check that b is in its range and declare its null space. Otherwise raise \
         memory_budget_mb (now {}) so that the direct solver fits, lower the drop tolerance of ilut, or give \
         coordinates, field labels or a simpler matrix to precondition with",
        options.memory_budget_mb
    )
}
