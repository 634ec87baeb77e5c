//! The first stage of a constrained pressure residual method (Wallis): one equation a cell, for the one unknown that
//! reaches across the whole domain.

use super::subspace::{Kernel, Range, Subspace};
use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::dense::Inverter;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;

/// Where fluxes cancel in a column's sum, that is below this share of the diagonal block's.
const CANCELLED: f64 = 0.1;
const CELLS_PER_TASK: usize = 4096;

/// For each owned column and each equation, the sum over all cells. Collective.
fn column_sums<T: Scalar>(a: &Matrix<T>) -> Result<Vec<T>> {
    let ranks = a.context().communicator();
    let size = a.block_size();
    let local = ranks.agree(a.local())?;
    let by_equation = a.context().team().map(0..size, |equation| -> Result<Vec<T>> {
        let mut sums = memory::zeroed(local.width())?;
        for row in (equation..local.rows()).step_by(size) {
            local.pairs(row).for_each(|(column, value)| sums[column as usize] += value);
        }
        Ok(sums)
    });
    let mut by_equation = ranks.agree(by_equation.into_iter().collect::<Result<Vec<_>>>())?;
    for sums in &mut by_equation {
        let arrived = a.halo().begin_reverse(&sums[local.rows()..])?.finish()?;
        a.halo().shared.iter().zip(arrived).for_each(|(&column, sum)| sums[column as usize] += sum);
    }
    let mut all = ranks.agree(memory::zeroed(local.rows() * size))?;
    a.context().team().fill(&mut all, |at| by_equation[at % size][at / size]);
    Ok(all)
}

/// For each cell, the combination of its equations in which its other unknowns cancel. Collective.
///
/// If the equations are conservation laws, the sums of the columns are what a cell stores, and they are made to cancel
/// (true IMPES). Otherwise the diagonal block's entries are (quasi-IMPES).
fn weights<T: Scalar>(a: &Matrix<T>, pressure: usize) -> Result<Vec<T>> {
    let ranks = a.context().communicator();
    let size = a.block_size();
    let sums = column_sums(a)?;
    let local = ranks.agree(a.local())?;
    let mut weights: Vec<T> = ranks.agree(memory::zeroed(local.rows()))?;
    let total = |line: &[T]| line.iter().map(|entry| entry.modulus()).sum::<f64>();
    a.context().team().for_pieces(&mut weights, CELLS_PER_TASK * size, |rows, weights| {
        let mut inverter = Inverter::default();
        // Both are transposed.
        let mut diagonal = vec![T::ZERO; size * size];
        let mut stored = diagonal.clone();
        let by_pressure = pressure * size..(pressure + 1) * size;
        for (first, weights) in rows.step_by(size).zip(weights.chunks_exact_mut(size)) {
            diagonal.fill(T::ZERO);
            for equation in 0..size {
                for (column, value) in local.pairs(first + equation) {
                    let unknown = (column as usize).wrapping_sub(first);
                    if unknown < size {
                        diagonal[unknown * size + equation] = value;
                    }
                }
            }
            stored.copy_from_slice(&sums[first * size..][..size * size]);
            let is_conserved = total(&stored[by_pressure.clone()]) < CANCELLED * total(&diagonal[by_pressure.clone()]);
            stored[by_pressure.clone()].copy_from_slice(&diagonal[by_pressure.clone()]);
            let is_steady = |unknown: usize| {
                let line = unknown * size..(unknown + 1) * size;
                total(&stored[line.clone()]) <= T::EPSILON.sqrt() * total(&diagonal[line])
            };
            let inverse = if is_conserved && !(0..size).any(is_steady) && inverter.invert(size, &mut stored) {
                &stored
            } else if inverter.invert(size, &mut diagonal) {
                &diagonal
            } else {
                weights.fill(T::ONE);
                continue;
            };
            // The sum then has the size of the cell's fluxes, which keeps the pressure's matrix nearly symmetric.
            let column = || inverse[pressure..].iter().step_by(size);
            let largest = column().map(|weight| weight.modulus()).fold(0.0, f64::max);
            weights.iter_mut().zip(column()).for_each(|(out, weight)| *out = weight.times(largest.recip()));
        }
    });
    Ok(weights)
}

/// For a matrix with a block size, in whose blocks the pressure has this place. Collective.
pub(crate) fn pressure_space<T: Scalar>(a: &Matrix<T>, pressure: usize) -> Result<Subspace<T>> {
    let context = a.context();
    let ranks = context.communicator();
    let size = a.block_size();
    let rows = a.layout().local_len();
    let cells = rows / size;
    let layout = Layout::from_local_len(ranks, cells)?;
    let weights = weights(a, pressure)?;

    let sums = || {
        let starts = memory::collected((0..cells + 1).map(|cell| cell * size))?;
        Ok(Csr::new(rows, starts, memory::collected(0..rows as u32)?, weights))
    };
    let restriction = Matrix::from_local(context, &layout, a.layout(), ranks.agree(sums())?, Vec::new())?;
    let picks = || {
        let starts = memory::collected((0..rows + 1).map(|row| (row + size - 1 - pressure) / size))?;
        Ok(Csr::new(cells, starts, memory::collected(0..cells as u32)?, vec![T::ONE; cells]))
    };
    let prolongation = Matrix::from_local(context, a.layout(), &layout, ranks.agree(picks())?, Vec::new())?;
    Ok(Subspace::Range(Box::new(Range { restriction, prolongation, kernel: Kernel::None })))
}
