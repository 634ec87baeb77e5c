//! From a specification to the built tree. Every node is made here, whatever it is a part of.

use super::choose;
use super::coupled::Whole;
use super::inspect::Inspection;
use super::options::Symmetry;
use super::spec::{Factorisation, LevelSpec, MultigridSpec, Spec};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator};
use crate::methods::adapters::{Identity, taking_columns};
use crate::methods::chebyshev::Chebyshev;
use crate::methods::damping::Damped;
use crate::methods::direct::Direct;
use crate::methods::hints::{Factory, Hint, Hints};
use crate::methods::incomplete::Incomplete;
use crate::methods::jacobi::Jacobi;
use crate::methods::krylov::nested::Nested;
use crate::methods::multigrid::{self, Multigrid, Settings};
use crate::methods::padding::{Padded, Padding};
use crate::methods::point_block::PointBlockJacobi;
use crate::methods::rounded::Rounded;
use crate::methods::schwarz::{Decomposition, Schwarz, Solvers};
use crate::methods::sor::Sor;
use crate::methods::standard::blocks::{self, couples_fields};
use crate::methods::standard::{Licence, Standard, Standardised};
use crate::methods::threshold::Threshold;
use std::sync::Arc;

/// Collective over the ranks of `a`.
pub(super) fn build<T: Scalar>(spec: &Spec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Node<T>> {
    let whole = Whole { a, hints, child };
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
            Some(sizes) => {
                hints.usage.mark(Hint::BlockSizes);
                PointBlockJacobi::with_sizes(a, sizes)?
            }
            None => PointBlockJacobi::new(a, a.block_size())?,
        }),
        Spec::Chebyshev(options) => Box::new(Chebyshev::new(a, options)?),
        Spec::Sor { omega, symmetric } => Box::new(Sor::new(a, *omega, *symmetric)?),
        Spec::Direct(settings) => Box::new(Direct::new(a, settings)?),
        Spec::Incomplete(factorisation, decomposition) => incomplete(factorisation, *decomposition, a)?,
        Spec::Rounded(factorisation, decomposition) => {
            Box::new(Rounded::new(a, |rounded| incomplete(factorisation, *decomposition, rounded))?)
        }
        Spec::Schwarz(decomposition, solver) if decomposition.subdomains * a.layout().ranks() == 1 => {
            build(solver, a, hints)?
        }
        Spec::Schwarz(decomposition, solver) => {
            Box::new(Schwarz::new(a, *decomposition, Solvers::Any(hints, &|local, hints| child(solver, local, hints)))?)
        }
        Spec::Multigrid(spec) => multigrid(spec, a, hints)?,
        Spec::Damped(damping, inner) => {
            Box::new(Damped { damping: *damping, inner: build(inner, &damping.of(a)?, hints)? })
        }
        Spec::Iteration(rule, preconditioner) => {
            Box::new(Nested::new(a, child(preconditioner, a, hints)?, Some(*rule)))
        }
        Spec::Stages(schedule, solvers) => whole.stages(*schedule, solvers)?,
        Spec::Split(spec) => whole.split(spec)?,
        Spec::Schur(triangles, approximation, sides) => whole.schur(*triangles, *approximation, sides)?,
        Spec::Bordered(solvers) => whole.bordered(solvers)?,
        Spec::PressureFirst(place, solvers) => whole.pressure_first(*place, solvers)?,
        Spec::Maxwell(solvers) => whole.maxwell(solvers)?,
        Spec::Standard(licence, inner) => standardised(*licence, inner, a, hints)?,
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

fn standardised<T: Scalar>(licence: Licence, inner: &Spec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Node<T>> {
    let arranged = || Standard::arranged(a, blocks::block_size(a)?, licence);
    let standard = hints
        .standard
        .clone()
        .filter(|known| licence == Licence::Units || !known.is_symmetrised())
        .map_or_else(arranged, Ok)?;
    let standard = if licence == Licence::Units { standard.in_units()? } else { standard };
    let inner = inner.clone();
    let factory = Arc::new(move |a: &Matrix<T>, hints: &Hints<T>| child(&inner, a, hints));
    Ok(Box::new(Standardised::new(a, hints, standard, factory)?))
}

fn incomplete<T: Scalar>(
    factorisation: &Factorisation,
    decomposition: Decomposition,
    a: &Matrix<T>,
) -> Result<Node<T>> {
    Ok(Box::new(Schwarz::new(a, decomposition, Solvers::Factors(&|local| factorise(factorisation, local)))?))
}

fn factorise<T: Scalar>(factorisation: &Factorisation, a: &Matrix<T>) -> Result<Node<T>> {
    Ok(match *factorisation {
        Factorisation::Lu { level, most_bytes } => Box::new(Incomplete::lu(a, level, most_bytes)?),
        Factorisation::Cholesky => Box::new(Incomplete::cholesky(a)?),
        Factorisation::Threshold(ref options) => Box::new(Threshold::new(a, options)?),
    })
}

fn multigrid<T: Scalar>(spec: &MultigridSpec<T>, a: &Matrix<T>, hints: &Hints<T>) -> Result<Node<T>> {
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
    // Fields that are not tied to each other would only fill the blocks with zeros.
    let is_scalar = block_size > 1 && !hints.has_near_null() && spec.finds_nodes && !couples_fields(a, block_size)?;
    if is_scalar {
        return Ok(Box::new(Multigrid::new(&a.clone().with_block_size(1)?, settings, hints)?));
    }
    let may_pad = block_size == 1 && spec.finds_nodes && !has_labels;
    let Some(padding) = may_pad.then(|| Padding::new(a, hints.coordinates.as_ref())).transpose()?.flatten() else {
        return Ok(Box::new(Multigrid::new(&a.clone().with_block_size(block_size)?, settings, hints)?));
    };
    let inner = Multigrid::new(&padding.matrix(a)?, settings, &padding.hints(a, hints)?)?;
    Ok(Box::new(Padded::new(a, padding, Box::new(inner))))
}
