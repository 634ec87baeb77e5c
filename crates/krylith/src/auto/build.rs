//! From a specification to the built tree. Every node is made here, whatever it is a part of.

use super::choose;
use super::inspect::Inspection;
use super::labels::{Labels, constraints};
use super::options::{PreconditionerKind as Kind, Symmetry};
use super::spec::{Factorisation, LevelSpec, MultigridSpec, OnFields, Spec, SplitSpec};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator};
use crate::methods::adapters::{Identity, taking_columns};
use crate::methods::chebyshev::Chebyshev;
use crate::methods::damping::Damped;
use crate::methods::direct::Direct;
use crate::methods::field::Field;
use crate::methods::hints::{Factory, Hints};
use crate::methods::incomplete::Incomplete;
use crate::methods::jacobi::Jacobi;
use crate::methods::krylov::nested::Nested;
use crate::methods::multigrid::{self, Multigrid, Settings};
use crate::methods::point_block::PointBlockJacobi;
use crate::methods::schur::{Blocks, IN_COMPLEMENT, IN_PRIMARY, Schur, Side, Triangles};
use crate::methods::schwarz::{Schwarz, Solvers};
use crate::methods::sor::Sor;
use crate::methods::stages::{Schedule, Stage, Stages};
use crate::methods::threshold::Threshold;
use std::sync::Arc;

/// Collective over the ranks of `a`.
pub(super) fn build<T: Scalar>(spec: &Spec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Node<T>> {
    Ok(match spec {
        Spec::Identity => Box::new(Identity(a.layout().clone())),
        Spec::Custom(custom) => {
            let mut node = Box::new(custom.clone());
            node.domain().into_iter().try_for_each(|own| a.layout().check_same(own, "the caller's preconditioner"))?;
            node.refresh(a)?;
            node
        }
        // A rank's subdomain may have no rows.
        _ if a.shape().0 == 0 => Box::new(Identity(a.layout().clone())),
        Spec::Jacobi { definite } => Box::new(Jacobi::new(a, *definite)?),
        Spec::PointBlockJacobi => Box::new(match &hints.block_sizes {
            Some(sizes) => PointBlockJacobi::with_sizes(a, sizes)?,
            None => PointBlockJacobi::new(a, a.block_size())?,
        }),
        Spec::Chebyshev(options) => Box::new(Chebyshev::new(a, options)?),
        Spec::Sor { omega, symmetric } => Box::new(Sor::new(a, *omega, *symmetric)?),
        Spec::Direct(settings) => Box::new(Direct::new(a, settings)?),
        Spec::Incomplete(factorisation, decomposition) => {
            Box::new(Schwarz::new(a, *decomposition, Solvers::Factors(&|local| factorise(factorisation, local)))?)
        }
        Spec::Schwarz(decomposition, solver) if decomposition.subdomains * a.layout().ranks() == 1 => {
            build(solver, a, hints)?
        }
        Spec::Schwarz(decomposition, solver) => {
            Box::new(Schwarz::new(a, *decomposition, Solvers::Any(hints, &|local, hints| child(solver, local, hints)))?)
        }
        Spec::Multigrid(spec) => Box::new(multigrid(spec, a, hints)?),
        Spec::Damped(damping, inner) => {
            Box::new(Damped { damping: *damping, inner: build(inner, &damping.of(a)?, hints)? })
        }
        Spec::Iteration(rule, preconditioner) => {
            Box::new(Nested::new(a, child(preconditioner, a, hints)?, Some(*rule)))
        }
        Spec::Stages(schedule, solvers) => Box::new(stages(*schedule, solvers, a, hints)?),
        Spec::Split(spec) => split(spec, a, hints)?,
        Spec::Schur(triangles, sides) => Box::new(schur(*triangles, sides, a, hints)?),
        Spec::Open(open) => {
            let chosen = choose::for_block(a, hints, &open.site)?;
            build(&open.close(chosen.pc, chosen.damping)?, a, hints)?
        }
    })
}

/// A node within another, which may be given several columns.
fn child<T: Scalar>(spec: &Spec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Node<T>> {
    Ok(taking_columns(build(spec, a, hints)?, a))
}

fn factorise<T: Scalar>(factorisation: &Factorisation, a: &Matrix<T>) -> Result<Node<T>> {
    Ok(match *factorisation {
        Factorisation::Lu { level, most_bytes } => Box::new(Incomplete::lu(a, level, most_bytes)?),
        Factorisation::Cholesky => Box::new(Incomplete::cholesky(a)?),
        Factorisation::Threshold(ref options) => Box::new(Threshold::new(a, options)?),
    })
}

fn multigrid<T: Scalar>(spec: &MultigridSpec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Multigrid<T>> {
    let finds_block_size = spec.finds_block_size && a.block_size() == 1 && hints.coordinates.is_none();
    let found = (spec.symmetry == Symmetry::Auto || finds_block_size).then(|| Inspection::new(a)).transpose()?;
    let [whole, without_fixed_rows] = match &found {
        Some(found) if spec.symmetry == Symmetry::Auto => [found.symmetry(), found.symmetry_without_fixed_rows()],
        _ => [spec.symmetry; 2],
    };
    let has_labels = hints.fields.is_some();
    let factory = |level: &LevelSpec<T>| {
        let LevelSpec { solver, without_labels } = level.clone();
        Arc::new(move |a: &Matrix<T>, hints: &Hints<T>| {
            let stand_in = without_labels.as_ref().filter(|_| has_labels && hints.fields.is_none());
            child(stand_in.unwrap_or(&solver), a, hints)
        }) as Factory<T>
    };
    let settings = Settings {
        strength: spec.strength,
        sweeps: spec.sweeps,
        coarse_rows: spec.coarse_rows,
        single_precision: spec.single_precision,
        symmetry: match without_fixed_rows {
            _ if whole.is_hermitian::<T>() => multigrid::Symmetry::Hermitian,
            Symmetry::General => multigrid::Symmetry::General,
            _ => multigrid::Symmetry::Nearly,
        },
        smoother: spec.smoother.as_ref().map(factory),
        coarse: spec.coarse.as_ref().map(factory),
    };
    let block_size = found.filter(|_| finds_block_size).map_or(a.block_size(), |found| found.block_size());
    Multigrid::new(&a.clone().with_block_size(block_size)?, settings, hints)
}

fn stages<T: Scalar>(
    schedule: Schedule,
    solvers: &[OnFields<T>],
    a: &Matrix<T>,
    hints: &Hints<T>,
) -> Result<Stages<T>> {
    let labels = solvers.iter().any(|stage| stage.fields.is_some()).then(|| Labels::new(a, hints)).transpose()?;
    let stage = |OnFields { fields, solver }: &OnFields<T>| {
        let Some((named, labels)) = fields.as_ref().zip(labels.as_ref()) else {
            return Ok(Stage::new(a, None, child(solver, a, hints)?));
        };
        let (field, hints) = labels.field(named)?;
        let solver = child(solver, &field.block(a)?, &hints);
        let solver = solver
            .map_err(|error| error.within(format_args!("the block of the fields {named:?}, counting its own rows")))?;
        Ok(Stage::new(a, Some(field), solver))
    };
    Ok(Stages::new(a, solvers.iter().map(stage).collect::<Result<_>>()?, schedule))
}

fn split<T: Scalar>(spec: &SplitSpec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Node<T>> {
    let labels = Labels::new(a, hints)?;
    let mut solvers = labels.share_out(spec)?;
    if let Some(schedule) = spec.schedule {
        return Ok(Box::new(stages(schedule, &solvers, a, &labels.hints)?));
    }
    // Each field is eliminated from the complement that those before it leave.
    let last = solvers.pop().expect("a matrix with rows has a field").solver;
    let chain = solvers.into_iter().rfold(last, |rest, first| {
        Spec::Schur(spec.triangles, Box::new([first, OnFields { fields: None, solver: rest }]))
    });
    build(&chain, a, &labels.hints)
}

fn schur<T: Scalar>(
    triangles: Triangles,
    sides: &[OnFields<T>; 2],
    a: &Matrix<T>,
    hints: &Hints<T>,
) -> Result<Schur<T>> {
    let [primary, complement] = sides;
    let (is_constraint, hints) = constraints(a, hints, [primary.fields.as_deref(), complement.fields.as_deref()])?;
    let (primaries, primary_hints) = Field::new(a, &hints, |row| !is_constraint[row])?;
    let (constraints, complement_hints) = Field::new(a, &hints, |row| is_constraint[row])?;
    let is_split = matches!(complement.solver, Spec::Schur(..));
    let blocks = Blocks::new(a, &primaries, &constraints, is_split)?;

    let [for_primary, for_complement] = choose::for_saddle_point(&blocks.primary)?;
    let primary = nested(&primary.solver, for_primary, &blocks.primary, &primary_hints);
    let primary = Side::new(a, primaries, primary.map_err(|error| error.within(IN_PRIMARY))?);
    let _headroom = a.context().communicator().agree(blocks.complement.headroom())?;
    let complement = nested(&complement.solver, for_complement, &blocks.complement, &complement_hints);
    let complement = Side::new(a, constraints, complement.map_err(|error| error.within(IN_COMPLEMENT))?);
    Ok(Schur::new(a, blocks, triangles, is_split, [primary, complement]))
}

/// A solver whose preconditioner can be applied apart from its iteration. `by_default` is what `auto` means for that.
fn nested<T: Scalar>(spec: &Spec<T>, by_default: Kind, a: &Matrix<T>, hints: &Hints<T>) -> Result<Nested<T>> {
    let (rule, spec) = match spec {
        Spec::Iteration(rule, preconditioner) => (Some(*rule), &**preconditioner),
        other => (None, other),
    };
    let preconditioner = match spec {
        Spec::Open(open) => child(&open.close(by_default, 0.0)?, a, hints)?,
        closed => child(closed, a, hints)?,
    };
    Ok(Nested::new(a, preconditioner, rule))
}
