//! New values on the same pattern: another type, diagonal scaling, and zeroed rows and columns.

use super::bsr::Bsr;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::any::Any;
use std::borrow::Cow;

/// `a` in another scalar type, without a copy if it is borrowed and has that type already.
pub(crate) fn converted<T: Scalar, D: Scalar>(a: Cow<Csr<T>>) -> Result<Cow<Csr<D>>> {
    if let Cow::Borrowed(a) = a
        && let Some(same) = (a as &dyn Any).downcast_ref()
    {
        return Ok(Cow::Borrowed(same));
    }
    let values = memory::collected(a.values().iter().map(|value| value.cast()))?;
    Ok(Cow::Owned(Csr::on(a.pattern().clone(), values)))
}

/// `entry(row, column, value)` for each entry.
fn mapped<T: Scalar>(team: &Team, a: &Csr<T>, entry: impl Fn(usize, usize, T) -> T + Sync) -> Result<Vec<T>> {
    let mut values = memory::zeroed(a.entries())?;
    Bsr::scalar(a).for_runs(team, &mut values, 1, |rows, out| {
        let mut out = out.iter_mut();
        for row in rows {
            for ((column, value), out) in a.pairs(row).zip(&mut out) {
                *out = entry(row, column as usize, value);
            }
        }
    });
    Ok(values)
}

pub fn scaled<T: Scalar>(team: &Team, a: &Csr<T>, left: Option<&[T]>, right: Option<&[T]>) -> Result<Vec<T>> {
    mapped(team, a, |row, column, value| {
        let value = left.map_or(value, |left| left[row] * value);
        right.map_or(value, |right| value * right[column])
    })
}

pub fn zeroed<T: Scalar>(team: &Team, a: &Csr<T>, rows: &[bool], columns: Option<&[bool]>) -> Result<Vec<T>> {
    mapped(
        team,
        a,
        |row, column, value| {
            if rows[row] || columns.is_some_and(|columns| columns[column]) { T::ZERO } else { value }
        },
    )
}

/// Sets the diagonal of the marked rows, and returns those in which it is not stored.
pub fn set_diagonal<T: Scalar>(a: &Pattern, rows: &[bool], diagonal: T, values: &mut [T]) -> Result<Vec<u32>> {
    let mut missing = Vec::new();
    for row in (0..a.rows()).filter(|&row| rows[row]) {
        match a.span(row).find(|&at| a.columns()[at] as usize == row) {
            Some(at) => values[at] = diagonal,
            None => {
                memory::reserve(&mut missing, 1)?;
                missing.push(row as u32);
            }
        }
    }
    Ok(missing)
}
