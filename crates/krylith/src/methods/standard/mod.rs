//! The *standard form* of a matrix: as a discretisation would have given it, whatever a program has done since.
//!
//! It has no stray zeros, each equation on its own unknown's row, the unknowns of a node side by side, and the signs
//! and units in which it is symmetric or conservative. Preconditioners that rely on those are built from it.

pub(crate) mod blocks;
mod node;
mod order;
mod symmetriser;
mod units;

pub(crate) use node::Standardised;
pub(crate) use order::has_rows_out_of_order;
pub(crate) use symmetriser::may_be_symmetrised;

use super::hints::Hints;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use blocks::detect_block_size;
use units::Units;

/// Zeros are dropped if one of so many entries is one.
const ENTRIES_PER_ZERO: usize = 10;

/// How far a matrix may be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Licence {
    /// Only in ways that keep it symmetric.
    Symmetric,
    RowOrder,
    Units,
}

/// R Q P A Qᵀ C, and the steps that led to it.
#[derive(Clone)]
pub(crate) struct Standard<T> {
    pub matrix: Matrix<T>,
    drops_zeros: bool,
    /// P.
    row_order: Option<Matrix<T>>,
    /// The given unknown that Q puts at each of this rank's places.
    interleaving: Option<Vec<usize>>,
    /// R and C.
    units: Option<Units<T>>,
}

fn has_many_zeros<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
    const SAMPLES: usize = 64;
    const RUN: usize = 16;
    let ranks = a.context().communicator();
    let len = a.layout().local_len();
    let rows = || (0..len).step_by((len / SAMPLES).max(RUN)).flat_map(|first| first..len.min(first + RUN));
    let local = ranks.agree(a.entries().excerpt(rows()))?;
    // A long row would outweigh the rest of the sample.
    let sample = rows().flat_map(|row| local.row(row).values.iter().take(RUN * RUN));
    let (zeros, all) = sample.fold((0, 0), |(zeros, all), &value| (zeros + usize::from(value == T::ZERO), all + 1));
    Ok(ENTRIES_PER_ZERO * ranks.total(zeros)? > ranks.total(all)?)
}

impl<T: Scalar> Standard<T> {
    /// Makes all changes but that of the units. `block_size` is the one that `a` is declared or seen to have.
    /// Collective.
    pub fn arranged(a: &Matrix<T>, block_size: usize, licence: Licence) -> Result<Self> {
        // The zeros within blocks cost nothing.
        let drops_zeros = block_size == 1 && has_many_zeros(a)?;
        let mut matrix = if drops_zeros { a.without_zeros()? } else { a.clone() };
        let row_order = if licence >= Licence::RowOrder && block_size == 1 { order::of_rows(&matrix)? } else { None };
        if let Some(order) = &row_order {
            matrix = order.multiply(&matrix)?;
        }
        let mut size = if drops_zeros || row_order.is_some() { detect_block_size(&matrix)? } else { block_size };
        let mut interleaving = None;
        if size == 1
            && let Some((fields, order)) = order::of_fields(&matrix)?
        {
            matrix = matrix.submatrix(&order, &order)?;
            size = fields;
            interleaving = Some(order);
        }
        Ok(Standard { matrix: matrix.with_block_size(size)?, drops_zeros, row_order, interleaving, units: None })
    }

    /// Changes the units too, unless that is done or no better ones are found. Collective.
    pub fn in_units(mut self) -> Result<Self> {
        if self.units.is_none()
            && let Some(units) = Units::of(&self.matrix)?
        {
            self.matrix = units.scale(&self.matrix)?;
            self.units = Some(units);
        }
        Ok(self)
    }

    /// Whether it is not simply the given matrix.
    pub fn is_changed(&self) -> bool {
        self.drops_zeros || self.interleaving.is_some() || self.changes_symmetry()
    }

    pub fn changes_symmetry(&self) -> bool {
        self.row_order.is_some() || self.units.is_some()
    }

    /// Whether its units were chosen to make it symmetric.
    pub fn is_symmetrised(&self) -> bool {
        self.units.as_ref().is_some_and(|units| units.symmetrise)
    }

    /// What was changed, in words.
    pub fn changes(&self) -> Vec<&'static str> {
        let changes = [
            (self.drops_zeros, "stored zeros dropped"),
            (self.row_order.is_some(), "equations put in the order of their unknowns"),
            (self.interleaving.is_some(), "fields interleaved"),
            (self.units.is_some(), "rows and columns rescaled"),
        ];
        changes.into_iter().filter_map(|(is_made, words)| is_made.then_some(words)).collect()
    }

    /// Takes new values through the same steps. Collective.
    fn of_values(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let mut matrix = if self.drops_zeros { a.without_zeros()? } else { a.clone() };
        if let Some(order) = &self.row_order {
            matrix = order.multiply(&matrix)?;
        }
        if let Some(order) = &self.interleaving {
            matrix = matrix.submatrix(order, order)?;
        }
        let matrix = matrix.with_block_size(self.matrix.block_size())?;
        self.units.as_ref().map_or(Ok(matrix.clone()), |units| units.scale(&matrix))
    }

    /// R Q P and Qᵀ C, where they are not the identity. Collective.
    fn maps(&self) -> Result<[Option<Matrix<T>>; 2]> {
        if self.interleaving.is_none() && self.units.is_none() {
            return Ok([self.row_order.clone(), None]);
        }
        let layout = self.matrix.layout();
        let sources = self.interleaving.clone().unwrap_or_else(|| layout.owned().collect());
        let interleaving = order::permutation(&self.matrix, &sources)?;
        let [rows, columns] =
            self.units.as_ref().map_or([None; 2], |units| [Some(&*units.rows), Some(&*units.columns)]);
        let left = interleaving.scaled(rows, None)?;
        let left = self.row_order.as_ref().map_or(Ok(left.clone()), |order| left.multiply(order))?;
        let back = if self.interleaving.is_some() { interleaving.transpose()? } else { interleaving };
        Ok([Some(left), Some(back.scaled(None, columns)?)])
    }

    /// Its own, from those of the given matrix `a`. Collective.
    fn hints(&self, a: &Matrix<T>, given: &Hints<T>) -> Result<Hints<T>> {
        let mut hints = match &self.interleaving {
            Some(order) => given.restricted(a, order, a.context(), a.layout())?,
            None => Hints { standard: None, ..given.clone() },
        };
        if let Some(coordinates) = &mut hints.coordinates {
            *coordinates = coordinates.thinned(self.matrix.block_size() / a.block_size());
        }
        if let Some(units) = &self.units {
            let scaled = |vector: &Vector<T>| {
                let mut out = vector.zeros_like()?;
                out.pointwise_quotient(vector, &units.columns).map(|()| out)
            };
            hints.null_space = hints.null_space.iter().map(scaled).collect::<Result<_>>()?;
            hints.near_null = hints.near_null.iter().map(scaled).collect::<Result<_>>()?;
        }
        Ok(hints)
    }
}
