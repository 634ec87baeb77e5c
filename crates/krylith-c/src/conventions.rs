//! How the caller counts, and lays out blocks and grids.

use crate::arguments::invalid;
use krylith::memory::collected;
use krylith::{Result, Scalar};
use std::ffi::c_int;

/// Choices that are joined with `|`, or 0 for none. Each function says which it takes.
pub type KrylithFlags = c_int;

/// Dense blocks and grids are in Fortran's order: the first index runs fastest.
pub const KRYLITH_COLUMN_MAJOR: KrylithFlags = 1;
/// An index below `base` marks a fixed unknown, whose row and column are ignored.
pub const KRYLITH_SKIP_MARKED: KrylithFlags = 2;
/// Entries in other ranks' rows are ignored, for codes in which each rank also visits the elements on its border.
pub const KRYLITH_DROP_OFF_RANK: KrylithFlags = 4;
/// A rank's entries in its own rows are summed at once, before those of lower ranks. It saves memory, but the last
/// bits then depend on the partition.
pub const KRYLITH_OWN_ENTRIES_FIRST: KrylithFlags = 8;
/// Every rank holds the same points, which count once.
pub const KRYLITH_REPLICATED: KrylithFlags = 16;
/// Each position is reduced across the ranks, and has a result of its own.
pub const KRYLITH_ELEMENTWISE: KrylithFlags = 32;
/// The triangle has ones on its diagonal, whatever is stored there.
pub const KRYLITH_UNIT_DIAGONAL: KrylithFlags = 64;
/// The monitor is given each iterate, which costs about an iteration.
pub const KRYLITH_WITH_ITERATE: KrylithFlags = 128;

pub fn check_flags(flags: KrylithFlags, allowed: KrylithFlags) -> Result<()> {
    match flags & !allowed {
        0 => Ok(()),
        other => Err(invalid(format!("`flags` holds {other}, which this function does not take"))),
    }
}

pub fn check_base(base: c_int) -> Result<()> {
    if (0..=1).contains(&base) { Ok(()) } else { Err(invalid(format!("`base` is {base}, but must be 0 or 1"))) }
}

pub fn checked_block_size(given: c_int) -> Result<usize> {
    let size = usize::try_from(given).ok().filter(|&size| size > 0);
    size.ok_or_else(|| invalid(format!("`block_size` is {given}, but must be at least 1")))
}

/// Item `at` of the list `name`, which counts from `base` and is one of `len`, as counted from 0.
pub fn position(index: i64, base: c_int, len: usize, name: &str, at: usize) -> Result<usize> {
    let position = usize::try_from(index.saturating_sub(base.into())).ok().filter(|&position| position < len);
    position.ok_or_else(|| {
        let last = len as i64 - 1 + i64::from(base);
        invalid(format!("item {} of `{name}` is {index}, but must be from {base} to {last}", at + 1))
    })
}

/// The same for a whole list.
pub fn positions<I: Copy + Into<i64>>(indices: &[I], base: c_int, len: usize, name: &str) -> Result<Vec<usize>> {
    check_base(base)?;
    let mut positions = collected(std::iter::repeat_n(0, indices.len()))?;
    for (at, &index) in indices.iter().enumerate() {
        positions[at] = position(index.into(), base, len, name, at)?;
    }
    Ok(positions)
}

/// A dense block of this height, row by row. `room` holds it if it has to be rearranged.
pub fn by_rows<'a, T: Scalar>(
    block: &'a [T],
    height: usize,
    flags: KrylithFlags,
    room: &'a mut Vec<T>,
) -> Result<&'a [T]> {
    if flags & KRYLITH_COLUMN_MAJOR == 0 || block.is_empty() {
        return Ok(block);
    }
    if room.len() < block.len() {
        *room = collected(std::iter::repeat_n(T::ZERO, block.len()))?;
    }
    let width = block.len() / height;
    for (column, values) in block.chunks(height).enumerate() {
        values.iter().enumerate().for_each(|(row, &value)| room[row * width + column] = value);
    }
    Ok(&room[..block.len()])
}
