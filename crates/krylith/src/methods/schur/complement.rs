//! A sparse stand-in for the Schur complement, to build its preconditioner from.

use crate::backend::cpu::memory;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;

/// It may have this many entries for each in the constraints' rows, and a few more.
const MOST_FILL: usize = 50;
const FEW_ENTRIES: usize = 1 << 20;

/// C − D diag(weights) G
pub(super) fn sparse_complement<T: Scalar>(
    corner: &Matrix<T>,
    divergence: &Matrix<T>,
    weights: &[T],
    gradient: &Matrix<T>,
) -> Result<Matrix<T>> {
    let (c, d, g) = (corner.local()?, divergence.local()?, gradient.local()?);
    let columns_of = |row: usize| g.columns_of(row).iter().map(|&column| gradient.global_column(column));
    let values_of = |row: usize| g.row(row).1.iter().map(move |&value| weights[row] * value);
    let (ghost_starts, ghost_columns) = divergence.halo().fetch_lists(|row, list| list.extend(columns_of(row)))?;
    let (_, ghost_values) = divergence.halo().fetch_lists(|row, list| list.extend(values_of(row)))?;
    let (mut starts, mut entries, mut terms) = (vec![0], (Vec::new(), Vec::new()), Vec::new());
    let most_entries = FEW_ENTRIES + MOST_FILL * (c.entries() + d.entries());
    let mut add_row = |row: usize| {
        if entries.0.len() > most_entries {
            let message = "the Schur complement would be dense: some primary unknown is in very many constraints";
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        terms.clear();
        terms.push((corner.layout().owned().start + row, T::ZERO));
        terms.extend(c.pairs(row).map(|(column, value)| (corner.global_column(column), value)));
        for (middle, factor) in d.pairs(row) {
            let term = |(column, value): (usize, T)| (column, -factor * value);
            match (middle as usize).checked_sub(g.rows()) {
                None => terms.extend(columns_of(middle as usize).zip(values_of(middle as usize)).map(term)),
                Some(ghost) => terms.extend(
                    (ghost_starts[ghost]..ghost_starts[ghost + 1])
                        .map(|at| term((ghost_columns[at], ghost_values[at]))),
                ),
            }
        }
        terms.sort_by_key(|term| term.0);
        memory::reserve(&mut entries.0, terms.len())?;
        memory::reserve(&mut entries.1, terms.len())?;
        entries.extend(
            terms
                .chunk_by(|a, b| a.0 == b.0)
                .map(|same| (same[0].0, same.iter().fold(T::ZERO, |sum, term| sum + term.1))),
        );
        starts.push(entries.0.len());
        Ok(())
    };
    corner.context().communicator().agree((0..c.rows()).try_for_each(&mut add_row))?;
    without_zero_diagonal(Matrix::from_rows(
        corner.context(),
        corner.layout(),
        corner.layout(),
        &starts,
        &entries.0,
        entries.1,
    )?)
}

/// A constraint on other constraints, such as a mean pressure, still has no diagonal. It gets that of
/// its own complement, taking the matrix to be Hermitian.
fn without_zero_diagonal<T: Scalar>(s: Matrix<T>) -> Result<Matrix<T>> {
    let (ranks, local, diagonal) = (s.context().communicator(), s.local()?, s.diagonal()?);
    let owned = ranks.agree(diagonal.as_slice())?;
    if !ranks.any(owned.contains(&T::ZERO))? {
        return Ok(s);
    }
    let diagonal = [owned, &s.halo().fetch(owned)?].concat();
    let mut values = ranks.agree(memory::collected(local.values().iter().copied()))?;
    for row in (0..local.rows()).filter(|&row| owned[row] == T::ZERO) {
        let known = local.pairs(row).filter(|entry| diagonal[entry.0 as usize] != T::ZERO);
        let sum =
            known.fold(T::ZERO, |sum, (column, value)| sum - value.over(diagonal[column as usize]) * value.conjugate());
        let at = local.span(row).find(|&at| local.columns()[at] as usize == row).expect("a stored diagonal");
        values[at] = if sum == T::ZERO { T::ONE } else { sum };
    }
    s.refilled(values)
}
