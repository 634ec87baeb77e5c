//! Finds the ghost columns that entries use, so that a halo brings only what is needed.

use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::backend::renumbering::Renumbering;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

/// Among the first `rows`, in which ghosts lie at the two ends.
pub fn used(a: &Pattern, rows: usize, columns: &Numbering) -> Result<Vec<bool>> {
    let ghost = |column: &u32| (*column as usize).checked_sub(columns.owned);
    let mut is_used: Vec<bool> = memory::zeroed(columns.ghosts.len())?;
    for row in (0..rows).map(|row| a.columns_of(row)) {
        for ghost in row.iter().map_while(ghost).chain(row.iter().rev().map_while(ghost)) {
            is_used[ghost] = true;
        }
    }
    Ok(is_used)
}

pub fn renumbered<T: Scalar>(team: &Team, a: Csr<T>, map: &Renumbering) -> Result<Csr<T>> {
    let starts = memory::collected(a.starts().iter().copied())?;
    let mut columns = memory::zeroed(a.entries())?;
    team.fill(&mut columns, |at| map.of(a.columns()[at]));
    Ok(Csr::new(map.width, starts, columns, a.into_values()))
}
