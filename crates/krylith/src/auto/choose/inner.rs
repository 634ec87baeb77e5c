//! What `auto` means inside a preconditioner, where nothing can fall back.

use super::rules::{self, Request};
use crate::auto::inspect::Inspection;
use crate::auto::options::{Options, PreconditionerKind as Kind};
use crate::auto::plan::Scheme;
use crate::auto::spec::Site;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::methods::hints::{Hints, distinct_labels};

/// The first iterative solver that a solve with this block would try. Collective.
pub(in crate::auto) fn for_block<T: Scalar>(a: &Matrix<T>, hints: &Hints<T>, site: &Site<T>) -> Result<Scheme> {
    let labels = hints.fields.as_ref().map(|labels| distinct_labels(a.context().communicator(), labels)).transpose()?;
    let request = Request {
        asked: Scheme { method: site.method, ..Scheme::as_asked(&Options::default()) },
        is_composed: false,
        memory_budget: site.memory_budget,
        has_fields: labels.is_some_and(|labels| labels.len() > 1),
    };
    let plans = rules::plans::<T>(request, &Inspection::new(a)?);
    Ok(plans.iter().find(|plan| !plan.scheme.is_direct()).expect("the last plan iterates").scheme)
}

/// Those for the primary block F and for its Schur complement. Collective.
///
/// A stiffness matrix nearly annihilates a constant, and its complement is like a mass matrix, as in Stokes flow.
/// If F is a mass matrix, as in Darcy flow, the complement is like a Laplacian.
pub(in crate::auto) fn for_saddle_point<T: Scalar>(primary: &Matrix<T>) -> Result<[Kind; 2]> {
    let mut ones = primary.zero_vector()?;
    let mut image = primary.zero_vector()?;
    ones.fill(T::ONE)?;
    primary.apply(&ones, &mut image)?;
    ones.pointwise_quotient(&image, &primary.diagonal()?)?;
    let is_stiff = ones.norm1()? < 0.25 * primary.shape().0 as f64;
    Ok(if is_stiff { [Kind::Amg, Kind::Jacobi] } else { [Kind::Jacobi, Kind::Amg] })
}
