//! The auxiliary spaces of Hiptmair and Xu for curl curl on edge elements.
//!
//! Smoothing leaves gradients, and fields that are smooth. Both are images of functions on the vertices, where the
//! matrix is like a Laplacian, and multigrid applies.

use super::edges::Edges;
use super::subspace::{Kernel, Range, Subspace};
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

fn range_of<T: Scalar>(prolongation: Matrix<T>, kernel: Kernel) -> Result<Subspace<T>> {
    let restriction = prolongation.transpose()?;
    Ok(Subspace::Range(Box::new(Range { restriction, prolongation, kernel })))
}

/// Takes one component of a field on the vertices to its integrals along the edges. Collective.
fn interpolation<T: Scalar>(edges: &Edges<T>, axis: usize) -> Result<Matrix<T>> {
    let Edges { gradient, vertices } = edges;
    let context = gradient.context();
    let ranks = context.communicator();
    let positions = vertices.values.chunks(vertices.dimension).map(|point| T::from_real(point[axis]));
    let positions = Vector::from_local(context, gradient.column_layout(), ranks.agree(memory::collected(positions))?);
    let mut lengths = gradient.zero_vector()?;
    gradient.apply(&positions, &mut lengths)?;
    let local = ranks.agree(gradient.local())?;
    let halves = local.values().iter().map(|&sign| T::from_real(if sign == T::ZERO { 0.0 } else { 0.5 }));
    gradient.with_local_values(ranks.agree(memory::collected(halves))?)?.scaled(Some(&lengths), None)
}

/// That of the gradients, and one for each component of a smooth field. Collective.
pub(crate) fn auxiliary_spaces<T: Scalar>(edges: &Edges<T>) -> Result<Vec<Subspace<T>>> {
    let mut spaces = vec![range_of(edges.gradient.clone(), Kernel::Regions)?];
    for axis in 0..edges.vertices.dimension {
        spaces.push(range_of(interpolation(edges, axis)?, Kernel::Shared)?);
    }
    Ok(spaces)
}
