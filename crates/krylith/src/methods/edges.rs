//! The mesh of a system whose unknowns lie on edges, and its checks.

use super::hints::Coordinates;
use crate::backend::cpu::memory;
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;

#[derive(Clone)]
pub(crate) struct Edges<T> {
    /// A row for each edge, with −1 and 1 at its vertices.
    pub gradient: Matrix<T>,
    pub vertices: Coordinates,
}

impl<T: Scalar> Edges<T> {
    /// Collective.
    pub fn new(mut gradient: Matrix<T>, vertices: Coordinates) -> Result<Self> {
        let context = gradient.context().clone();
        let ranks = context.communicator();
        let own_points = vertices.values.len() / vertices.dimension;
        let points = ranks.total(own_points)?;
        let columns = gradient.shape().1;
        ensure!(points == columns, "the gradient has {columns} columns, but the coordinates have {points} vertices");
        // Its rows do not show how the caller has shared the vertices.
        let shares = Layout::from_local_len(ranks, own_points)?;
        if shares != *gradient.column_layout() {
            let rows = ranks.agree(memory::collected(gradient.layout().owned()))?;
            gradient = gradient.submatrix(&rows, &ranks.agree(memory::collected(shares.owned()))?)?;
        }
        let local = ranks.agree(gradient.local())?;
        let is_edge = |row: usize| {
            let values = local.row(row).1;
            let sum = values.iter().fold(T::ZERO, |sum, &value| sum + value);
            sum.modulus() <= T::EPSILON.sqrt() * values.iter().map(|value| value.modulus()).sum::<f64>()
        };
        let fault = (0..local.rows()).find(|&row| !is_edge(row)).map(|row| {
            let row = gradient.layout().owned().start + row;
            invalid!(
                "row {} of the gradient does not sum to zero: it needs both of the edge's vertices, fixed ones too",
                row + 1
            )
            .at_row(row)
        });
        ranks.agree(fault.map_or(Ok(()), Err))?;
        let has_entries = ranks.any(local.values().iter().any(|&value| value != T::ZERO))?;
        ensure!(has_entries || gradient.shape().0 == 0, "all entries of the gradient are zero");
        Ok(Edges { gradient, vertices })
    }
}
