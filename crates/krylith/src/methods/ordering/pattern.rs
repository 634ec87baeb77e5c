//! The patterns that are ordered: parts of a matrix's, and their symmetric closures.

use super::PIECE;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::transpose::transpose_pattern;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Pattern;
use crate::base::error::Result;
use std::borrow::Cow;

/// A square pattern whose rows `fill` appends to a list.
pub(crate) fn from_rows(team: &Team, size: usize, fill: impl Fn(usize, &mut Vec<u32>) + Sync) -> Result<Pattern> {
    let parts = team.map(pieces(size, PIECE), |rows| {
        let mut columns = Vec::new();
        let end_of = |row: usize| {
            fill(row, &mut columns);
            columns.len()
        };
        (rows.map(end_of).collect::<Vec<usize>>(), columns)
    });
    let mut starts = memory::with_capacity(size + 1)?;
    let mut columns = memory::with_capacity(parts.iter().map(|part| part.1.len()).sum())?;
    starts.push(0);
    for (ends, part) in parts {
        starts.extend(ends.iter().map(|end| columns.len() + end));
        columns.extend(part);
    }
    Ok(Pattern::new(size, starts, columns))
}

/// The pattern of A + Aᵀ, for a square pattern with rising rows. It is borrowed if it is the same.
pub(crate) fn symmetrised<'a>(team: &Team, a: &'a Pattern) -> Result<Cow<'a, Pattern>> {
    let transposed = transpose_pattern(team, a)?;
    if *a == transposed {
        return Ok(Cow::Borrowed(a));
    }
    let merge = |row: usize, out: &mut Vec<u32>| {
        let mut own = a.columns_of(row);
        let mut mirrored = transposed.columns_of(row);
        if own == mirrored {
            return out.extend(own);
        }
        while let (Some(&first), Some(&second)) = (own.first(), mirrored.first()) {
            out.push(first.min(second));
            own = &own[usize::from(first <= second)..];
            mirrored = &mirrored[usize::from(second <= first)..];
        }
        out.extend(own.iter().chain(mirrored));
    };
    from_rows(team, a.rows(), merge).map(Cow::Owned)
}

/// Some rows, and as many columns, each of which `place` numbers. The rows rise.
pub(crate) fn induced(
    team: &Team,
    a: &Pattern,
    rows: &[u32],
    place: impl Fn(u32) -> Option<u32> + Sync,
) -> Result<Pattern> {
    from_rows(team, rows.len(), |row, out| {
        let start = out.len();
        out.extend(a.columns_of(rows[row] as usize).iter().filter_map(|&column| place(column)));
        out[start..].sort_unstable();
    })
}
