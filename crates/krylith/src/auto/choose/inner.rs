//! What `auto` means inside a preconditioner, where nothing can fall back.

use super::list::Request;
use super::rules;
use super::study::Study;
use crate::auto::inspect::Inspection;
use crate::auto::options::{Options, PreconditionerKind as Kind, SchurApproximation, Symmetry};
use crate::auto::plan::{Plan, Scheme, Standing};
use crate::auto::sample::Sample;
use crate::auto::spec::Site;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::methods::hints::{Hints, distinct_labels};

/// A matrix that leaves this much of a constant, once its diagonal is one, is like a mass matrix.
const MASS_ENERGY: f64 = 0.25;

/// The preconditioner that suits this block best, of those that a solve with it would try. Collective.
pub(in crate::auto) fn for_block<T: Scalar>(a: &Matrix<T>, hints: &Hints<T>, site: &Site<T>) -> Result<Scheme> {
    let labels = hints.fields.as_ref().map(|labels| distinct_labels(a.context().communicator(), labels)).transpose()?;
    let request = Request {
        asked: Scheme { method: site.method, ..Scheme::as_asked(&Options::default()) },
        is_composed: false,
        memory_budget: site.memory_budget,
        has_fields: labels.is_some_and(|labels| labels.len() > 1),
        has_near_null: hints.has_near_null(),
        has_gradient: hints.edges.is_some(),
    };
    let study = Study::new(a, Inspection::new(a)?)?;
    let plans = rules::plans::<T>(request, &study);
    let iterative = plans.iter().filter(|plan| !plan.scheme.is_direct());
    // Each of its iterations is one of the outer method's too, whose cost grows with their number.
    let applications = |plan: &&Plan| match plan.standing {
        Standing::LastResort => f64::INFINITY,
        Standing::Doubtful if plan.scheme.pc == Kind::Jacobi && study.sample.energy < MASS_ENERGY => f64::MAX,
        _ => plan.effort.iterations.powi(2) * plan.effort.iteration,
    };
    Ok(iterative
        .min_by(|one, other| applications(one).total_cmp(&applications(other)))
        .expect("the last plan iterates")
        .scheme)
}

/// The place in a block of the unknown that is most nearly elliptic. Collective.
pub(in crate::auto) fn for_pressure<T: Scalar>(a: &Matrix<T>) -> Result<usize> {
    Ok(Sample::new(a, a.block_size(), 0.0)?.pressure)
}

/// The parts of a Schur preconditioner.
pub(in crate::auto) struct SaddleChoice {
    pub primary: Kind,
    pub approximation: SchurApproximation,
}

/// For a primary block F. Collective.
///
/// A stiffness matrix nearly annihilates a constant, and its complement is like a mass matrix, as in Stokes flow.
/// If F is a mass matrix, as in Darcy flow, the complement is like a Laplacian. With convection it is like neither.
pub(in crate::auto) fn for_saddle_point<T: Scalar>(primary: &Matrix<T>) -> Result<SaddleChoice> {
    let mut ones = primary.zero_vector()?;
    let mut image = primary.zero_vector()?;
    ones.fill(T::ONE)?;
    primary.apply(&ones, &mut image)?;
    ones.pointwise_quotient(&image, &primary.diagonal()?)?;
    let energy = ones.norm1()? / primary.shape().0 as f64;
    if energy >= MASS_ENERGY {
        return Ok(SaddleChoice { primary: Kind::Jacobi, approximation: SchurApproximation::Product });
    }
    let found = Inspection::new(primary)?;
    let is_viscous = found.symmetry_without_fixed_rows() != Symmetry::General;
    let approximation = if is_viscous { SchurApproximation::Diagonal } else { SchurApproximation::Commutator };
    Ok(SaddleChoice { primary: Kind::Amg, approximation })
}
