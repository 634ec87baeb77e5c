//! Drops the ghost columns that no entry uses, so that a halo brings only what is needed.

use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

/// Returns the rows in the narrower numbering, and its ghosts.
pub fn drop_unused<T: Scalar>(team: &Team, a: Csr<T>, columns: &Numbering) -> Result<(Csr<T>, Vec<usize>)> {
    if columns.ghosts.is_empty() {
        return Ok((a, Vec::new()));
    }
    let ghost = |column: &u32| (*column as usize).checked_sub(columns.owned);
    let mut is_used: Vec<bool> = memory::zeroed(columns.ghosts.len())?;
    for row in (0..a.rows()).map(|row| a.columns_of(row)) {
        // In global order, ghosts lie at a row's two ends.
        for ghost in row.iter().map_while(ghost).chain(row.iter().rev().map_while(ghost)) {
            is_used[ghost] = true;
        }
    }
    let mut used = memory::with_capacity(is_used.len())?;
    let mut renumbered = memory::with_capacity(is_used.len())?;
    for (&global, is_used) in columns.ghosts.iter().zip(is_used) {
        renumbered.push((columns.owned + used.len()) as u32);
        used.extend(is_used.then_some(global));
    }
    if used.len() == columns.ghosts.len() {
        return Ok((a, used));
    }
    let starts = memory::collected(a.starts().iter().copied())?;
    let mut narrowed = memory::zeroed(a.entries())?;
    team.fill(&mut narrowed, |at| ghost(&a.columns()[at]).map_or(a.columns()[at], |ghost| renumbered[ghost]));
    used.shrink_to_fit();
    Ok((Csr::new(columns.owned + used.len(), starts, narrowed, a.into_values()), used))
}
