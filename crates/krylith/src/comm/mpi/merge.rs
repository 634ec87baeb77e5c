//! Closures as MPI reduction operations. MPI's own would lose a NaN, and know nothing of exact sums.

use super::abi::Handle;
use super::search::library;
use super::session::{Entered, byte, call, count};
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::comm::transport::Merge;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, OnceLock};

#[derive(Clone, Copy)]
struct Registered {
    datatype: Handle,
    /// The bytes of a message.
    len: usize,
    merge: *const Merge<'static>,
}

// SAFETY: a merge may be called from any thread.
unsafe impl Send for Registered {}

/// A reduction callback is told only its datatype, so each merge in flight has one of its own.
static MERGES: Mutex<Vec<Registered>> = Mutex::new(Vec::new());

unsafe extern "C" fn run_merge(lower: *mut c_void, higher: *mut c_void, count: *mut c_int, datatype: *mut c_void) {
    // SAFETY: MPI passes `count` whole messages of a datatype whose `Registration` is alive, and
    // with it the closure.
    unsafe {
        let datatype = library().abi.read_handle(datatype);
        let registered = lock(&MERGES).iter().copied().find(|entry| entry.datatype == datatype);
        let Registered { len, merge, .. } = registered.expect("a registered merge");
        for at in (0..*count as usize).map(|message| message * len) {
            let lower = std::slice::from_raw_parts(lower.cast::<u8>().add(at), len);
            (*merge)(lower, std::slice::from_raw_parts_mut(higher.cast::<u8>().add(at), len));
        }
    }
}

/// A datatype that stands for one whole message and for the closure that merges two of them.
///
/// Only `free` lets go of the datatype: a merge that failed may still be known to MPI.
pub(super) struct Registration {
    pub datatype: Handle,
    pub operation: Handle,
}

impl Registration {
    /// # Safety
    /// The caller has entered, and `merge` outlives every request that uses the datatype.
    pub unsafe fn new(len: usize, merge: &Merge) -> Result<Self> {
        static OPERATION: OnceLock<Result<Handle>> = OnceLock::new();
        // SAFETY: the caller's promise covers the erased lifetime.
        unsafe {
            let operation = OPERATION.get_or_init(|| call!(MPI_Op_create(run_merge, 0; out)));
            let operation = *operation.as_ref().map_err(Error::clone)?;
            let mut datatype = call!(MPI_Type_contiguous(count(len)?, byte(); out))?;
            call!(MPI_Type_commit(&mut datatype))?;
            let merge = std::mem::transmute::<*const Merge, *const Merge<'static>>(merge);
            lock(&MERGES).push(Registered { datatype, len, merge });
            Ok(Registration { datatype, operation })
        }
    }

    pub fn free(mut self, _entered: &Entered) -> Result<()> {
        lock(&MERGES).retain(|entry| entry.datatype != self.datatype);
        // SAFETY: the datatype is ours, and MPI keeps it for as long as any request needs it.
        unsafe { call!(MPI_Type_free(&mut self.datatype)) }
    }
}
