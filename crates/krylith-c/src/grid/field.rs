//! The caller's arrays as fields, and their ghost exchange.

use super::{Axes, KrylithGrid};
use crate::agreement::agreed;
use crate::arguments::{Array, invalid, lock};
use crate::context::KrylithContext;
use crate::conventions::{KRYLITH_COLUMN_MAJOR, KRYLITH_ELEMENTWISE, KRYLITH_REPLICATED, KrylithFlags, check_flags};
use crate::handles::{Handle, create_from, destroy, find, find_optional, with};
use crate::inner_loop::checked;
use crate::scalar::{KrylithElement, check_element, for_element, for_scalar};
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Writing};
use krylith::grid::Grid;
use krylith::{Context, Reduce, Result};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// The points that this rank gives to reductions, in an array of yours or in a vector. It keeps the array's address,
/// and reads it anew in each call. Each owned point counts once, and ghosts never do.
pub struct KrylithField {
    context: Context,
    pub points: Arc<Points>,
    pub weights: Mutex<Option<Arc<Points>>>,
    pub flags: KrylithFlags,
    /// Whether it is on a grid, with ghost layers on all ranks.
    has_ghosts: bool,
}

pub struct Points {
    pub element: KrylithElement,
    pub source: Source,
    pub place: Place,
}

pub enum Source {
    Memory(Array),
    Vector(Arc<KrylithVector>),
}

// SAFETY: the header's contract keeps the memory valid, and others away from it during a call.
unsafe impl Send for Source {}
// SAFETY: as above.
unsafe impl Sync for Source {}

/// Which entries are points.
pub enum Place {
    All,
    Grid(Grid),
    Box { shape: Vec<usize>, owned: Vec<Range<usize>> },
}

impl Handle for KrylithField {
    fn context(&self) -> &Context {
        &self.context
    }
}

impl Source {
    /// # Safety
    /// `memory` is null or has `length` items, for as long as the result exists.
    unsafe fn memory(element: KrylithElement, length: i64, memory: *mut c_void) -> Result<Self> {
        check_element(element)?;
        // SAFETY: the caller's promise.
        let array = unsafe { Array::new("memory", memory, length, 1) };
        for_element!(element, T => array.memory::<T>().map(|_| Source::Memory(array)))
    }

    fn len(&self) -> usize {
        match self {
            Source::Memory(array) => array.rows(),
            Source::Vector(vector) => vector.layout.local_len(),
        }
    }
}

impl Points {
    /// Whether they have a grid's ghost layers.
    fn checked(self) -> Result<(Self, bool)> {
        let Place::Grid(grid) = &self.place else { return Ok((self, false)) };
        let len = self.source.len();
        let with_ghosts = grid.local_len();
        let owned: usize = grid.owned().iter().map(Range::len).product();
        if len != with_ghosts && len != owned {
            let needed = format!("{with_ghosts}, or {owned} without ghosts");
            return Err(invalid(format!("a field has {len} entries, but its box of the grid needs {needed}")));
        }
        Ok((self, len == with_ghosts))
    }
}

impl KrylithField {
    /// Collective.
    fn new(context: &Context, flags: KrylithFlags, points: Result<Points>) -> Result<Self> {
        let ranks = context.communicator();
        let element = points.as_ref().map_or(0, |points| points.element);
        let shared = [("element", element.into()), ("flags", flags.into())];
        let (points, has_ghosts) = agreed(ranks, &shared, points.and_then(Points::checked))?;
        let has_ghosts = ranks.all_reduce(Reduce::Minimum, i32::from(has_ghosts))? == 1;
        Ok(KrylithField {
            context: context.clone(),
            points: Arc::new(points),
            weights: Mutex::default(),
            flags,
            has_ghosts,
        })
    }
}

/// Makes a field on a grid from the `length` items of your `memory`: this rank's box, with or without the ghost layers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_field_create(
    grid: *const KrylithGrid,
    element: KrylithElement,
    length: i64,
    memory: *mut c_void,
    out: *mut *mut KrylithField,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        create_from(grid, "grid", out, |grid| {
            let on_grid = |source| Points { element, source, place: Place::Grid(grid.grid.clone()) };
            KrylithField::new(grid.context(), 0, Source::memory(element, length, memory).map(on_grid))
        })
    }
}

/// The same from a vector's owned entries, which are exchanged and reduced on its device. With a null `grid` all of
/// them are points.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_field_create_from_vector(
    vector: *mut KrylithVector,
    grid: *const KrylithGrid,
    out: *mut *mut KrylithField,
) -> KrylithStatus {
    let make = |own: &KrylithVector| {
        let grid = agreed(own.ranks(), &[("grid", grid.is_null().into())], find_optional(grid, "grid"))?;
        let place = grid.map_or(Place::All, |grid| Place::Grid(grid.grid.clone()));
        let points =
            find(vector, "vector").map(|vector| Points { element: own.scalar, source: Source::Vector(vector), place });
        KrylithField::new(own.context(), 0, points)
    };
    // SAFETY: the header's contract.
    unsafe { create_from(vector, "vector", out, make) }
}

/// Makes a field of all `length` items of your `memory`. Lengths may differ between the ranks. `flags` may hold
/// KRYLITH_REPLICATED and KRYLITH_ELEMENTWISE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_field_create_array(
    context: *const KrylithContext,
    element: KrylithElement,
    flags: KrylithFlags,
    length: i64,
    memory: *mut c_void,
    out: *mut *mut KrylithField,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let points = || {
            check_flags(flags, KRYLITH_REPLICATED | KRYLITH_ELEMENTWISE)?;
            Ok(Points { element, source: Source::memory(element, length, memory)?, place: Place::All })
        };
        create_from(context, "context", out, |context| KrylithField::new(&context.0, flags, points()))
    }
}

/// Makes a field of a box in an array that you have laid out: `memory` has this `shape`, and the box this first
/// `corner`, counted from 0, and these `sides`. `flags` may also hold KRYLITH_COLUMN_MAJOR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_field_create_in_box(
    context: *const KrylithContext,
    element: KrylithElement,
    flags: KrylithFlags,
    dimensions: c_int,
    shape: *const i64,
    corner: *const i64,
    sides: *const i64,
    memory: *mut c_void,
    out: *mut *mut KrylithField,
) -> KrylithStatus {
    let axes = Axes { count: dimensions, flags };
    // SAFETY: the header's contract.
    unsafe {
        let points = || {
            check_flags(flags, KRYLITH_COLUMN_MAJOR | KRYLITH_REPLICATED | KRYLITH_ELEMENTWISE)?;
            let shape = axes.sizes("shape", shape)?;
            let length = shape.iter().fold(1, |length, &side| (side as i64).saturating_mul(length));
            let place = Place::Box { shape, owned: axes.ranges(corner, sides)? };
            Ok(Points { element, source: Source::memory(element, length, memory)?, place })
        };
        create_from(context, "context", out, |context| KrylithField::new(&context.0, flags, points()))
    }
}

/// Gives each point the weight at the same place in another field, or 1 again if that is null. Weights are real, finite
/// and not negative. A point of weight 0 is skipped, even if it is NaN.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_field_set_weights(field: *mut KrylithField, weights: *const KrylithField) -> KrylithStatus {
    with(field, "field", |field| {
        let weights =
            agreed(field.ranks(), &[("weights", weights.is_null().into())], find_optional(weights, "weights"))?;
        *lock(&field.weights) = weights.map(|weights| weights.points.clone());
        Ok(())
    })
}

/// Fills the ghost layers of a field on a grid, edges and corners too, with one message to each neighbour. Ghosts past
/// an end that is not periodic keep their values, so they can hold a boundary condition. For inner loops.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_field_exchange(field: *mut KrylithField) -> KrylithStatus {
    with(field, "field", |field| {
        let (Place::Grid(grid), true) = (&field.points.place, field.has_ghosts) else {
            return Err(invalid("`field` has no ghost layers".into()));
        };
        match &field.points.source {
            Source::Memory(array) => for_element!(field.points.element, T => {
                // SAFETY: the header's contract.
                grid.exchange(unsafe { array.memory::<T>()?.as_mut() })
            }),
            Source::Vector(vector) => for_scalar!(vector.scalar, T => {
                let mut vector = checked(field.ranks(), &[], Writing::<T>::of(vector.clone(), "the field's vector"))?;
                grid.exchange(&mut *vector)?;
                vector.finish()
            }),
        }
    })
}

/// Frees a field, or ignores null. Its memory stays yours.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_field_destroy(field: *mut KrylithField) {
    destroy(field)
}
