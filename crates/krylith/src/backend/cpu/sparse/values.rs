//! New values on the same pattern: another type, diagonal scaling, and zeroed rows and columns.

use super::bsr::Bsr;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::any::{Any, TypeId};
use std::borrow::Cow;

/// `a` in another scalar type, without a copy if it is borrowed and has that type already.
pub(crate) fn converted<T: Scalar, D: Scalar>(a: Cow<Csr<T>>) -> Result<Cow<Csr<D>>> {
    if let Cow::Borrowed(a) = a
        && let Some(same) = (a as &dyn Any).downcast_ref()
    {
        return Ok(Cow::Borrowed(same));
    }
    Ok(Cow::Owned(Csr::on(a.pattern().clone(), memory::collected(a.values().iter().map(|value| value.cast()))?)))
}

/// In any scalar type, without a copy if they have that already.
pub fn cast<T: Scalar, D: Scalar>(values: Cow<[T]>) -> Result<Cow<[D]>> {
    Ok(match values {
        _ if TypeId::of::<T>() != TypeId::of::<D>() => {
            memory::collected(values.iter().map(|value| value.cast()))?.into()
        }
        Cow::Borrowed(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
        Cow::Owned(values) => Cow::Owned(bytemuck::cast_vec(values)),
    })
}

/// The values times `factor`, in any precision.
pub fn times<T: Scalar, S: Scalar>(team: &Team, values: &[T], factor: f64) -> Result<Vec<S>> {
    let mut scaled = memory::zeroed(values.len())?;
    team.for_pieces(&mut scaled, 1 << 19, |range, out| {
        let pairs = out.iter_mut().zip(&values[range]);
        pairs.for_each(|(out, value)| *out = S::from_parts(value.real() * factor, value.imag() * factor));
    });
    Ok(scaled)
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

/// `diagonal` is for the marked rows.
pub fn zeroed<T: Scalar>(
    team: &Team,
    a: &Csr<T>,
    rows: &[bool],
    columns: Option<&[bool]>,
    diagonal: T,
) -> Result<Vec<T>> {
    mapped(team, a, |row, column, value| match rows[row] {
        true if column == row => diagonal,
        is_marked if is_marked || columns.is_some_and(|columns| columns[column]) => T::ZERO,
        _ => value,
    })
}

pub fn with_columns_cleared<T: Scalar>(team: &Team, a: &Csr<T>, marks: &[T]) -> Result<Vec<T>> {
    mapped(team, a, |row, column, value| if column != row && marks[column] != T::ZERO { T::ZERO } else { value })
}

pub fn shifted<T: Scalar>(team: &Team, a: &Csr<T>, shifts: &[T]) -> Result<Vec<T>> {
    mapped(team, a, |row, column, value| if column == row { value + shifts[row] } else { value })
}

pub fn first_not_finite<T: Scalar>(team: &Team, a: &Csr<T>) -> Option<usize> {
    let tidy = team.map(a.values().chunks(1 << 16), |part| part.iter().fold(true, |all, value| all & value.finite()));
    let suspect = if tidy.contains(&false) { a.values() } else { &[] };
    let at = suspect.iter().position(|value| !value.finite())?;
    Some(a.starts().partition_point(|&start| start <= at) - 1)
}
