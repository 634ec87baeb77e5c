//! Cuts a saddle point's matrix into its four blocks.

use super::complement::sparse_complement;
use crate::backend::array::Array;
use crate::base::error::{Error, Result};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::methods::jacobi::Jacobi;

/// The blocks of a matrix, each in its own numbering. A rank keeps the unknowns that it had.
pub(crate) struct Split<T> {
    pub(super) is_constraint: Vec<bool>,
    /// The local rows of the primary unknowns and of the constraints.
    pub(super) rows: [Array<u32>; 2],
    pub primary: Matrix<T>,
    pub(super) gradient: Matrix<T>,
    pub(super) divergence: Matrix<T>,
    pub(super) corner: Matrix<T>,
    pub complement: Matrix<T>,
}

impl<T: Scalar> Split<T> {
    /// The constraints have the highest label, or else a diagonal that is zero or has the rarer sign.
    pub fn new(a: &Matrix<T>, labels: Option<&[u32]>) -> Result<Self> {
        let is_constraint = match labels {
            Some(labels) => {
                let highest = a.context().communicator().fold(labels.iter().copied().max().unwrap_or(0), u32::max)?;
                labels.iter().map(|&label| label == highest).collect()
            }
            None => {
                let (diagonal, ranks) = (a.diagonal()?, a.context().communicator());
                let diagonal = ranks.agree(diagonal.as_slice())?;
                let with_sign = |sign: f64| ranks.total(diagonal.iter().filter(|at| sign * at.real() > 0.0).count());
                let usual = if with_sign(1.0)? >= with_sign(-1.0)? { 1.0 } else { -1.0 };
                diagonal.iter().map(|&entry| entry == T::ZERO || usual * entry.real() < 0.0).collect()
            }
        };
        Self::by(a, is_constraint)
    }

    pub(super) fn by(a: &Matrix<T>, is_constraint: Vec<bool>) -> Result<Self> {
        let (context, local) = (a.context(), a.local()?);
        let rows = [false, true].map(|wanted| {
            (0..local.rows() as u32).filter(|&row| is_constraint[row as usize] == wanted).collect::<Vec<_>>()
        });
        let layout = |part: usize| Layout::from_local_len(context.communicator(), rows[part].len());
        let layouts = [layout(0)?, layout(1)?];
        if layouts.iter().any(|layout| layout.global_len() == 0) {
            return Err(Error::unsupported(
                "the schur preconditioner needs two fields: give field labels, or a matrix in which only the constraints' diagonal is zero or has the other sign",
            ));
        }
        // Each column's part, and its global index there.
        let mut places = vec![[0; 2]; local.rows()];
        for part in 0..2 {
            rows[part].iter().zip(layouts[part].owned()).for_each(|(&row, index)| places[row as usize] = [part, index]);
        }
        places.extend(a.halo().fetch(&places)?);
        let block = |row_part: usize, column_part: usize| {
            let (mut starts, mut entries) = (vec![0], (Vec::new(), Vec::new()));
            for &row in &rows[row_part] {
                let placed = local.pairs(row as usize).map(|(column, value)| (places[column as usize], value));
                entries.extend(
                    placed.filter(|(place, _)| place[0] == column_part).map(|(place, value)| (place[1], value)),
                );
                starts.push(entries.0.len());
            }
            Matrix::from_rows(context, &layouts[row_part], &layouts[column_part], &starts, &entries.0, entries.1)
        };
        let (primary, gradient, divergence, corner) = (block(0, 0)?, block(0, 1)?, block(1, 0)?, block(1, 1)?);
        let jacobi =
            Jacobi::new(&primary, false).map_err(|error| error.within("the primary block, counting its own rows"))?;
        let complement = sparse_complement(&corner, &divergence, jacobi.inverse().as_slice()?, &gradient)?;
        let rows = rows.map(|rows| Array::from_vec(context.executor(), rows));
        Ok(Split { is_constraint, rows, primary, gradient, divergence, corner, complement })
    }

    /// Whether F nearly annihilates a constant, as a stiffness matrix does and a mass matrix does not.
    pub fn primary_is_stiff(&self) -> Result<bool> {
        let (mut ones, mut image) = (self.primary.zero_vector()?, self.primary.zero_vector()?);
        ones.fill(T::ONE)?;
        self.primary.apply(&ones, &mut image)?;
        ones.pointwise_quotient(&image, &self.primary.diagonal()?)?;
        Ok(ones.norm1()? < 0.25 * self.primary.shape().0 as f64)
    }
}
