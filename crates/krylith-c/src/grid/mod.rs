//! Structured grids that are cut into one box per rank.

mod field;
mod reductions;

use crate::arguments::{Array, give, invalid, size};
use crate::context::KrylithContext;
use crate::conventions::{KRYLITH_COLUMN_MAJOR, KrylithFlags, check_flags};
use crate::handles::{Handle, create_from, destroy, with};
use crate::status::KrylithStatus;
use krylith::grid::{Grid, GridBuilder};
use krylith::{Context, Result};
use std::ffi::c_int;
use std::ops::Range;

/// A structured grid of any number of dimensions, cut into one box per rank. A rank keeps each field in an array that
/// holds its box, with ghost layers on every side.
pub struct KrylithGrid {
    grid: Grid,
    axes: Axes,
}

impl Handle for KrylithGrid {
    fn context(&self) -> &Context {
        self.grid.context()
    }
}

/// The caller's order of the directions. In ours the last runs fastest.
#[derive(Clone, Copy)]
struct Axes {
    count: c_int,
    flags: KrylithFlags,
}

impl Axes {
    /// From the caller's order to ours, or back.
    fn turned<I>(self, mut items: Vec<I>) -> Vec<I> {
        if self.flags & KRYLITH_COLUMN_MAJOR != 0 {
            items.reverse();
        }
        items
    }

    /// # Safety
    /// `list` is null, or has an item for each direction.
    unsafe fn sizes<I: Copy + Into<i64>>(self, name: &'static str, list: *const I) -> Result<Vec<usize>> {
        if self.count < 1 {
            return Err(invalid(format!("`dimensions` is {}, but must be at least 1", self.count)));
        }
        // SAFETY: the caller's promise.
        let list = unsafe { Array::new(name, list, self.count.into(), 1) };
        Ok(self.turned(list.read::<I>()?.iter().map(|&item| size(item.into(), name)).collect::<Result<_>>()?))
    }

    /// The same, with zeros for null.
    ///
    /// # Safety
    /// As for [`sizes`](Self::sizes).
    unsafe fn optional<I: Copy + Into<i64>>(self, name: &'static str, list: *const I) -> Result<Vec<usize>> {
        // SAFETY: the caller's promise.
        if list.is_null() { Ok(vec![0; self.count as usize]) } else { unsafe { self.sizes(name, list) } }
    }

    /// # Safety
    /// As for [`sizes`](Self::sizes).
    unsafe fn ranges(self, corner: *const i64, sides: *const i64) -> Result<Vec<Range<usize>>> {
        // SAFETY: the caller's promise.
        let [corner, sides] = unsafe { [self.sizes("corner", corner)?, self.sizes("sides", sides)?] };
        Ok(corner.into_iter().zip(sides).map(|(first, side)| first..first + side).collect())
    }

    /// # Safety
    /// As for [`sizes`](Self::sizes).
    unsafe fn builder(
        self,
        context: &Context,
        [shape, widths]: [*const i64; 2],
        periodic: *const c_int,
    ) -> Result<GridBuilder> {
        check_flags(self.flags, KRYLITH_COLUMN_MAJOR)?;
        // SAFETY: the caller's promise.
        unsafe {
            let builder =
                Grid::builder(context, &self.sizes("shape", shape)?).ghosts(&self.optional("widths", widths)?);
            let periodic: Vec<bool> = self.optional("periodic", periodic)?.iter().map(|&flag| flag != 0).collect();
            Ok(builder.periodic(&periodic))
        }
    }

    /// Collective.
    fn grid(self, context: &KrylithContext, builder: Result<GridBuilder>) -> Result<KrylithGrid> {
        Ok(KrylithGrid { grid: context.ranks().agree(builder)?.build()?, axes: self })
    }
}

/// Makes a grid with `shape` points, and cuts it evenly. Each list has an item for each of the `dimensions`: the
/// `widths` of the ghost layers, 1 where the grid is `periodic`, and the number of `boxes`, or 0 to have it chosen.
/// `widths`, `periodic` and `boxes` may be null, for zeros. In the arrays the last direction runs fastest, or the first
/// if `flags` is KRYLITH_COLUMN_MAJOR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_grid_create(
    context: *const KrylithContext,
    flags: KrylithFlags,
    dimensions: c_int,
    shape: *const i64,
    widths: *const i64,
    periodic: *const c_int,
    boxes: *const c_int,
    out: *mut *mut KrylithGrid,
) -> KrylithStatus {
    let axes = Axes { count: dimensions, flags };
    // SAFETY: the header's contract.
    unsafe {
        create_from(context, "context", out, |context| {
            let builder = axes.builder(&context.0, [shape, widths], periodic);
            axes.grid(context, builder.and_then(|builder| Ok(builder.ranks(&axes.optional("boxes", boxes)?))))
        })
    }
}

/// The same for a cut of your own: this rank owns the box with this first `corner`, counted from 0, and these `sides`.
/// The boxes must cover each point once, and may be empty. `widths` and `periodic` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_grid_create_from_boxes(
    context: *const KrylithContext,
    flags: KrylithFlags,
    dimensions: c_int,
    shape: *const i64,
    widths: *const i64,
    periodic: *const c_int,
    corner: *const i64,
    sides: *const i64,
    out: *mut *mut KrylithGrid,
) -> KrylithStatus {
    let axes = Axes { count: dimensions, flags };
    // SAFETY: the header's contract.
    unsafe {
        create_from(context, "context", out, |context| {
            let builder = axes.builder(&context.0, [shape, widths], periodic);
            axes.grid(context, builder.and_then(|builder| Ok(builder.owned(&axes.ranges(corner, sides)?))))
        })
    }
}

/// This rank's box, as its first `corner`, counted from 0, and its `sides`; and the `length` of its array with the
/// ghost layers, which is 0 if it owns nothing. `length` may be null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_grid_box(
    grid: *const KrylithGrid,
    dimensions: c_int,
    corner: *mut i64,
    sides: *mut i64,
    length: *mut i64,
) -> KrylithStatus {
    with(grid, "grid", |KrylithGrid { grid, axes }| {
        if dimensions != axes.count {
            return Err(invalid(format!("`dimensions` is {dimensions}, but the grid has {}", axes.count)));
        }
        let list =
            |item: fn(&Range<usize>) -> usize| axes.turned(grid.owned().iter().map(|side| item(side) as i64).collect());
        // SAFETY: the header's contract.
        unsafe {
            Array::new("corner", corner, dimensions.into(), 1).store(&list(|side| side.start))?;
            Array::new("sides", sides, dimensions.into(), 1).store(&list(Range::len))?;
            give(length, grid.local_len() as i64);
        }
        Ok(())
    })
}

/// Frees a grid, or ignores null. Its fields stay usable.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_grid_destroy(grid: *mut KrylithGrid) {
    destroy(grid)
}
