//! Making vectors, and reaching their entries.

mod access;
mod ghosts;
pub mod reductions;
mod updates;

pub use access::{KrylithVector, Reading, Writing};

use crate::agreement::agreed;
use crate::arguments::{Array, give, invalid, not_null, size};
use crate::context::{KrylithContext, device_memory};
use crate::handles::{Handle, create_from, destroy, with};
use crate::scalar::{KrylithScalar, check_scalar, for_scalar};
use crate::status::KrylithStatus;
use access::{Claim, Storage};
use krylith::{Layout, Result, Scalar, Vector, VectorSpace};
use std::ffi::c_void;

/// Checks the type, and gives this rank `rows` rows. Collective.
pub fn layout_for(context: &KrylithContext, scalar: KrylithScalar, rows: i64) -> Result<Layout> {
    let checked = check_scalar(scalar).and_then(|()| size(rows, "rows"));
    let rows = agreed(context.ranks(), &[("scalar", scalar.into())], checked)?;
    Layout::from_local_len(context.ranks(), rows)
}

/// Makes a vector of zeros, of which this rank owns `rows` entries, after those of the ranks before it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_create(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    rows: i64,
    out: *mut *mut KrylithVector,
) -> KrylithStatus {
    let make = |context: &KrylithContext| {
        let layout = layout_for(context, scalar, rows)?;
        for_scalar!(scalar, T => Vector::<T>::zeros(&context.0, &layout).map(KrylithVector::new))
    };
    // SAFETY: the header's contract.
    unsafe { create_from(context, "context", out, make) }
}

/// The same for a vector that keeps its entries in your `memory` on the host, as after krylith_vector_borrow_host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_wrap(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    rows: i64,
    memory: *mut c_void,
    out: *mut *mut KrylithVector,
) -> KrylithStatus {
    fn wrap<T: Scalar>(context: &KrylithContext, layout: &Layout, memory: Array) -> Result<KrylithVector> {
        let memory = context.ranks().agree(memory.memory::<T>())?;
        // SAFETY: the header's contract.
        VectorSpace::new(&context.0, layout).map(|space| unsafe { KrylithVector::on_host(&space, memory) })
    }
    // SAFETY: the header's contract.
    unsafe {
        create_from(context, "context", out, |context| {
            let layout = layout_for(context, scalar, rows)?;
            for_scalar!(scalar, T => wrap::<T>(context, &layout, Array::new("memory", memory, rows, 1)))
        })
    }
}

/// Makes a vector of zeros with the type, rows and ghosts of another, in memory of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_create_like(
    vector: *const KrylithVector,
    out: *mut *mut KrylithVector,
) -> KrylithStatus {
    let make = |like: &KrylithVector| {
        like.ranks().agree(for_scalar!(like.scalar, T => {
            Reading::<T>::new(vector, "vector").and_then(|like| like.space().zeros()).map(KrylithVector::new)
        }))
    };
    // SAFETY: the header's contract.
    unsafe { create_from(vector, "vector", out, make) }
}

fn check_length(vector: &KrylithVector, length: i64) -> Result<usize> {
    match vector.stored_len() {
        needed if needed as i64 == length => Ok(needed),
        needed => Err(invalid(format!("`length` is {length}, but the vector has {needed} entries on this rank"))),
    }
}

/// From now on the vector's entries are the `length` items of your `memory` on the host: the owned ones, and then any
/// ghosts. Its earlier entries are dropped. The memory must stay valid until the vector is destroyed or borrows
/// again. Between calls you may read and write it freely, so with a GPU each call copies it. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_borrow_host(
    vector: *mut KrylithVector,
    length: i64,
    memory: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let memory = unsafe { Array::new("memory", memory, length, 1) };
    with(vector, "vector", |own| {
        check_length(own, length)?;
        for_scalar!(own.scalar, T => {
            let memory = memory.memory()?;
            Claim::<T>::exclusive(vector, "vector")?.replace("vector", |space| Ok(Storage::Host(space, memory)))
        })
    })
}

/// The same for memory on the context's GPU, which is never copied: `address` is a CUDA device pointer or a cl_mem.
/// Each call's work on it comes after what `stream` holds, and before what is queued there later. A null `stream` is
/// CUDA's default stream; with OpenCL the data must then be ready, and each call waits for the device. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_borrow_device(
    vector: *mut KrylithVector,
    length: i64,
    address: *mut c_void,
    stream: *mut c_void,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        let len = check_length(own, length)?;
        for_scalar!(own.scalar, T => Claim::<T>::exclusive(vector, "vector")?.replace("vector", |space| {
            // SAFETY: the header's contract.
            let memory = unsafe { device_memory(own.context(), address, len, stream) }?;
            // SAFETY: as above. The driver checks the memory now, and not at its first use.
            unsafe { space.borrow_device(&memory) }?.give_back()?;
            Ok(Storage::Device(space, memory, address.addr()))
        }))
    })
}

/// The first global row of this rank, counted from 0, its number of rows, those of all ranks, and its number of ghosts.
/// `first`, `rows`, `global_rows` and `ghosts` may be null. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_sizes(
    vector: *const KrylithVector,
    first: *mut i64,
    rows: *mut i64,
    global_rows: *mut i64,
    ghosts: *mut i64,
) -> KrylithStatus {
    with(vector, "vector", |vector| {
        // SAFETY: the header's contract.
        unsafe {
            give(first, vector.layout.owned().start as i64);
            give(rows, vector.layout.local_len() as i64);
            give(global_rows, vector.layout.global_len() as i64);
            give(ghosts, vector.ghost_count.unwrap_or(0) as i64);
        }
        Ok(())
    })
}

/// Where the host reaches the entries, if they are in the caller's memory.
fn borrowed_entries<T: Scalar>(vector: &Reading<T>) -> Result<Option<*mut T>> {
    match vector.is_in_device_memory() {
        true => Err(invalid("`vector` is in your own device memory: copy it to another vector first".into())),
        false => Ok(vector.host_memory().map(|memory| memory.cast().as_ptr())),
    }
}

/// This rank's owned entries and then its ghosts, on the host, for reading until a call changes the vector. They come
/// from a GPU only if it has changed them. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_entries(
    vector: *const KrylithVector,
    entries: *mut *const c_void,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        not_null(entries, "entries")?;
        let address = for_scalar!(own.scalar, T => {
            let vector = Reading::<T>::new(vector, "vector")?;
            borrowed_entries(&vector)?.map_or(vector.as_ghosted_slice()?.as_ptr(), |own| own.cast_const()).cast()
        });
        // SAFETY: the header's contract.
        unsafe { give(entries, address) };
        Ok(())
    })
}

/// The same for writing too, until the vector is next given to a call. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_entries_writable(
    vector: *mut KrylithVector,
    entries: *mut *mut c_void,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        not_null(entries, "entries")?;
        let address = for_scalar!(own.scalar, T => {
            let mut vector = Writing::<T>::new(vector, "vector")?;
            borrowed_entries(vector.reading())?.unwrap_or(vector.as_ghosted_mut_slice()?.as_mut_ptr()).cast()
        });
        // SAFETY: the header's contract.
        unsafe { give(entries, address) };
        Ok(())
    })
}

fn check_not_on_host<T: Scalar>(vector: &Reading<T>) -> Result<()> {
    match vector.host_memory() {
        Some(_) => Err(invalid("`vector` is in your own host memory: copy it to another vector first".into())),
        None => Ok(()),
    }
}

/// The CUDA device pointer or the cl_mem of those entries, for reading until a call changes the vector. They are there
/// for work on krylith_context_stream, or after krylith_context_synchronize. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_device_entries(
    vector: *const KrylithVector,
    address: *mut *mut c_void,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        not_null(address, "address")?;
        let found = for_scalar!(own.scalar, T => {
            let vector = Reading::<T>::new(vector, "vector")?;
            check_not_on_host(&vector).and_then(|()| vector.device_address())?
        });
        // SAFETY: the header's contract.
        unsafe { give(address, found as *mut c_void) };
        Ok(())
    })
}

/// The same for writing too. The writes must be on that stream, or finished, when the vector is next given to a call.
/// Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_device_entries_writable(
    vector: *mut KrylithVector,
    address: *mut *mut c_void,
) -> KrylithStatus {
    with(vector, "vector", |own| {
        not_null(address, "address")?;
        let found = for_scalar!(own.scalar, T => {
            let mut vector = Writing::<T>::new(vector, "vector")?;
            check_not_on_host(vector.reading()).and_then(|()| vector.device_address_mut())?
        });
        // SAFETY: the header's contract.
        unsafe { give(address, found as *mut c_void) };
        Ok(())
    })
}

/// Frees a vector, or ignores null. Memory that it has borrowed stays yours.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_destroy(vector: *mut KrylithVector) {
    destroy(vector)
}
