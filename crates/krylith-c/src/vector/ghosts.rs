//! Copies of other ranks' entries, and their updates.

use super::reductions::{KRYLITH_MAXIMUM, KRYLITH_MINIMUM, KRYLITH_SUM};
use super::{KrylithVector, Writing, layout_for};
use crate::arguments::{Array, invalid, lock};
use crate::context::KrylithContext;
use crate::conventions::positions;
use crate::handles::{Handle, create_from, with};
use crate::inner_loop::checked;
use crate::scalar::{KrylithScalar, for_scalar};
use crate::status::{KRYLITH_OK, KrylithStatus};
use krylith::{GhostUpdate, Reduce, Result, Vector};
use std::ffi::c_int;

/// KRYLITH_FORWARD, or KRYLITH_SUM, KRYLITH_MINIMUM or KRYLITH_MAXIMUM to combine the ghosts into their owners'
/// entries.
pub type KrylithGhostUpdate = c_int;

/// The owners' entries are copied to their ghosts.
pub const KRYLITH_FORWARD: KrylithGhostUpdate = 0;

/// Makes a vector of zeros as krylith_vector_create does, with `ghosts` more entries after this rank's own. Each stands
/// for one of the global `indices`, which count from `base`. They may come in any order, repeat, or be this rank's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_create_ghosted(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    ghosts: i64,
    indices: *const i64,
    out: *mut *mut KrylithVector,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let indices = unsafe { Array::new("indices", indices, ghosts, 1) };
    let make = |context: &KrylithContext| {
        let layout = layout_for(context, scalar, rows)?;
        let indices = indices.read::<i64>().and_then(|given| positions(given, base, layout.global_len(), "indices"));
        let indices = context.ranks().agree(indices)?;
        for_scalar!(scalar, T => Vector::<T>::with_ghosts(&context.0, &layout, &indices).map(KrylithVector::new))
    };
    // SAFETY: the header's contract.
    unsafe { create_from(context, "context", out, make) }
}

/// How ghosts are combined into their owners, if the update goes that way and can begin.
fn reverse_of(vector: &KrylithVector, how: KrylithGhostUpdate) -> Result<Option<Reduce>> {
    if vector.ghost_count.is_none() {
        return Err(invalid("`vector` has no ghosts: make it with krylith_vector_create_ghosted".into()));
    }
    if lock(&vector.update).is_some() {
        return Err(invalid("an update of the ghosts of `vector` has begun, and not ended".into()));
    }
    match how {
        KRYLITH_FORWARD => Ok(None),
        KRYLITH_SUM => Ok(Some(Reduce::Sum)),
        KRYLITH_MINIMUM => Ok(Some(Reduce::Minimum)),
        KRYLITH_MAXIMUM => Ok(Some(Reduce::Maximum)),
        _ => Err(invalid(format!(
            "`how` is {how}, not KRYLITH_FORWARD, KRYLITH_SUM, KRYLITH_MINIMUM or KRYLITH_MAXIMUM"
        ))),
    }
}

/// Sends the present entries for an update of the ghosts, or of their owners. Work can go on meanwhile, on this vector
/// too. For inner loops.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_update_ghosts_begin(
    vector: *mut KrylithVector,
    how: KrylithGhostUpdate,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        for_scalar!(own.scalar, T => {
            let open = || Ok((reverse_of(own, how)?, Writing::<T>::new(vector, "vector")?));
            let (reverse, vector) = checked(own.ranks(), &[("how", how.into())], open())?;
            let update = reverse.map_or_else(|| vector.begin_forward(), |how| vector.begin_reverse(how))?;
            *lock(&own.update) = Some(Box::new(update));
            Ok(())
        })
    })
}

/// Waits for the update that has begun, and applies it. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_update_ghosts_end(vector: *mut KrylithVector) -> KrylithStatus {
    with(vector, "vector", |own| {
        for_scalar!(own.scalar, T => {
            let mut vector = Writing::<T>::new(vector, "vector")?;
            let update = lock(&own.update).take().and_then(|update| update.downcast::<GhostUpdate<T>>().ok());
            vector.end_update(*update.ok_or_else(|| invalid("no update of the ghosts of `vector` has begun".into()))?)?;
            vector.finish()
        })
    })
}

/// Begins an update, and ends it. For inner loops.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_update_ghosts(vector: *mut KrylithVector, how: KrylithGhostUpdate) -> KrylithStatus {
    match krylith_vector_update_ghosts_begin(vector, how) {
        KRYLITH_OK => krylith_vector_update_ghosts_end(vector),
        status => status,
    }
}
