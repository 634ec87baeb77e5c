//! What differs between MPI's three binary interfaces: the width of a handle, the constants, and the status.

use super::object::Object;
use std::ffi::c_int;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Abi {
    OpenMpi,
    /// MPICH's, which Intel MPI, Cray MPICH and MVAPICH share.
    Mpich,
    /// That of the MPI-5 standard.
    Standard,
}

/// A communicator, datatype, request or other object of MPI.
///
/// It is a pointer, or for MPICH an `int` in the first bytes with zeros after it. So MPI can write either kind to it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(usize);

impl Handle {
    pub fn from_int(int: c_int) -> Self {
        Handle(bytemuck::cast([int, 0]))
    }

    pub fn to_int(self) -> c_int {
        bytemuck::cast::<usize, [c_int; 2]>(self.0)[0]
    }
}

impl From<Handle> for usize {
    fn from(handle: Handle) -> usize {
        handle.0
    }
}

impl From<usize> for Handle {
    fn from(word: usize) -> Handle {
        Handle(word)
    }
}

/// Room for the `MPI_Status` of any interface.
#[derive(Default)]
#[repr(C, align(8))]
pub(super) struct Status([c_int; 8]);

/// The values of the `MPI_` constants of these names.
pub(super) struct Constants {
    pub comm_world: Handle,
    pub comm_null: Handle,
    pub uint8_t: Handle,
    pub errors_return: Handle,
    pub info_null: Handle,
    pub any_source: c_int,
    pub comm_type_shared: c_int,
    pub thread_serialized: c_int,
}

impl Abi {
    /// Tells by the symbols, as a file's name may be any.
    pub fn of(object: &Object) -> Option<Abi> {
        // The standard interface comes first, as a library with it may be a layer over one of the others.
        if has_standard_abi(object) {
            Some(Abi::Standard)
        } else if object.address("ompi_mpi_comm_world").is_ok() {
            Some(Abi::OpenMpi)
        } else {
            // This is MPICH's `MPI_DUP_FN`, and so a part of its interface.
            object.address("MPIR_Dup_fn").ok().map(|_| Abi::Mpich)
        }
    }

    pub fn constants(self, object: &Object) -> Result<Constants, String> {
        let address = |name| object.address(name).map(Handle);
        Ok(match self {
            Abi::OpenMpi => Constants {
                comm_world: address("ompi_mpi_comm_world")?,
                comm_null: address("ompi_mpi_comm_null")?,
                uint8_t: address("ompi_mpi_uint8_t")?,
                errors_return: address("ompi_mpi_errors_return")?,
                info_null: address("ompi_mpi_info_null")?,
                any_source: -1,
                comm_type_shared: 0,
                thread_serialized: 2,
            },
            Abi::Mpich => Constants {
                comm_world: Handle::from_int(0x4400_0000),
                comm_null: Handle::from_int(0x0400_0000),
                uint8_t: Handle::from_int(0x4c00_013b),
                errors_return: Handle::from_int(0x5400_0001),
                info_null: Handle::from_int(0x1c00_0000),
                any_source: -2,
                comm_type_shared: 1,
                thread_serialized: 2,
            },
            Abi::Standard => Constants {
                comm_world: Handle(0x101),
                comm_null: Handle(0x100),
                uint8_t: Handle(0x241),
                errors_return: Handle(0x143),
                info_null: Handle(0x130),
                any_source: -1,
                comm_type_shared: 221,
                thread_serialized: 2048,
            },
        })
    }

    /// The function that turns a Fortran communicator into C's. MPICH's are the same number.
    pub fn fortran_converter(self) -> Option<&'static str> {
        match self {
            Abi::OpenMpi => Some("MPI_Comm_f2c"),
            Abi::Mpich => None,
            Abi::Standard => Some("MPI_Comm_fromint"),
        }
    }

    /// Whether a handle has the form of a communicator's. MPI ends the job for one that has not.
    pub fn may_be_communicator(self, handle: Handle) -> bool {
        match self {
            // These bits hold the kind of object.
            Abi::Mpich => handle.to_int() & 0x3c00_0000 == 0x0400_0000,
            // Open MPI converts an unknown Fortran handle to null.
            Abi::OpenMpi | Abi::Standard => handle != Handle(0),
        }
    }

    /// # Safety
    /// `address` points to a handle of this interface.
    pub unsafe fn read_handle(self, address: *const std::ffi::c_void) -> Handle {
        // SAFETY: the caller's promise.
        unsafe { if self == Abi::Mpich { Handle::from_int(*address.cast()) } else { *address.cast() } }
    }

    /// `status.MPI_SOURCE`.
    pub fn source(self, status: &Status) -> c_int {
        status.0[if self == Abi::Mpich { 2 } else { 0 }]
    }
}

/// An MPI-5 library with another interface has the query too, and answers −1.
fn has_standard_abi(object: &Object) -> bool {
    type Query = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let mut major = -1;
    // SAFETY: this is the standard's signature, and the call may come before MPI is initialised.
    unsafe {
        object.function::<Query>("MPI_Abi_get_version").is_ok_and(|query| query(&mut major, &mut 0) == 0 && major == 1)
    }
}
