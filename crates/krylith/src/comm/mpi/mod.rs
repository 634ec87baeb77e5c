//! The transport over MPI, whose library is found at run time.

mod abi;
mod announce;
mod bounded;
mod cuda;
mod library;
mod merge;
mod neighbours;
mod object;
mod search;
mod session;

use super::communicator::Tag;
use super::launcher::Launch;
use super::node::{Node, bound_cores};
use super::transport::{Merge, Parcel, Posting, Transfer, Transport};
use crate::base::error::{Error, Result, ensure};
use abi::Handle;
use merge::Registration;
use search::library;
use session::{Entered, Membership, byte, call, complete_or_abort, count, enter, poll, returning_errors, test};
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) struct Mpi {
    handle: Handle,
    rank: usize,
    size: usize,
    node: Node,
    reaches_cuda: bool,
    announcements: AtomicUsize,
    _membership: Option<Membership>,
}

impl Mpi {
    /// A duplicate of the world, if MPI runs or a launcher started other ranks. If nobody has initialised MPI, it
    /// does so until the process exits.
    pub fn world(launch: Option<&Launch>) -> Result<Option<Self>> {
        let launch = launch.filter(|launch| !launch.is_alone());
        let Some(library) = launch.map(search::load).transpose()?.or_else(search::running) else { return Ok(None) };
        session::initialise(library)?;
        // SAFETY: the world is a valid communicator.
        let world = unsafe { Self::duplicate(library.constants.comm_world, &enter()?)? };
        launch.map_or(Ok(()), |launch| launch.check_world(world.size, &library.name))?;
        Ok(Some(world))
    }

    /// # Safety
    /// `address` points to an `MPI_Comm` of the library that runs, which is null or valid.
    pub unsafe fn duplicate_c(address: *const c_void) -> Result<Self> {
        let guard = enter()?;
        // SAFETY: the caller's promise.
        unsafe { Self::duplicate(library().abi.read_handle(address), &guard) }
    }

    /// # Safety
    /// `handle` is the Fortran handle of a valid communicator.
    pub unsafe fn duplicate_fortran(handle: i32) -> Result<Self> {
        let guard = enter()?;
        // SAFETY: MPI runs, and the caller's promise.
        unsafe { Self::duplicate(library().communicator_from_fortran(handle), &guard) }
    }

    /// # Safety
    /// `handle` is null or a valid communicator.
    unsafe fn duplicate(handle: Handle, entered: &Entered) -> Result<Self> {
        ensure!(library().abi.may_be_communicator(handle), "the handle is not that of an MPI communicator");
        ensure!(handle != library().constants.comm_null, "the MPI communicator is MPI_COMM_NULL");
        // SAFETY: the caller's promise.
        unsafe {
            ensure!(call!(MPI_Comm_test_inter(handle; out))? == 0, "the MPI communicator is an intercommunicator");
            Self::adopt(call!(MPI_Comm_dup(handle; out))?, entered)
        }
    }

    /// # Safety
    /// `handle` is a valid communicator that nobody else frees.
    unsafe fn adopt(handle: Handle, _entered: &Entered) -> Result<Self> {
        let constants = &library().constants;
        // SAFETY: the caller's promise.
        unsafe {
            call!(MPI_Comm_set_errhandler(handle, constants.errors_return))?;
            let place = |comm| {
                Ok::<_, Error>((call!(MPI_Comm_rank(comm; out))? as usize, call!(MPI_Comm_size(comm; out))? as usize))
            };
            let mut shared =
                call!(MPI_Comm_split_type(handle, constants.comm_type_shared, 0, constants.info_null; out))?;
            let first_core = bound_cores().map_or(0, |cores| cores[0].start);
            let mut bound_alike = call!(MPI_Comm_split(shared, first_core as c_int, 0; out))?;
            let (rank, size) = place(handle)?;
            let node = Node::new(place(shared)?, place(bound_alike)?.1);
            call!(MPI_Comm_free(&mut bound_alike))?;
            call!(MPI_Comm_free(&mut shared))?;
            Ok(Mpi {
                handle,
                rank,
                size,
                node,
                reaches_cuda: cuda::is_supported(library())?,
                announcements: AtomicUsize::new(0),
                _membership: (size > 1).then(Membership::new),
            })
        }
    }

    /// Waits for the collective that `begin` starts from a copy of `message` into `message`.
    ///
    /// # Safety
    /// `begin` gives the request of a collective on one message of the registered datatype.
    unsafe fn combine(
        message: &mut [u8],
        merge: &Merge,
        begin: impl FnOnce(*const c_void, *mut c_void, &Registration) -> Result<Handle>,
    ) -> Result<()> {
        let guard = enter()?;
        let mine = message.to_vec();
        // SAFETY: both buffers hold one message, and the request ends before they or `merge` do.
        unsafe {
            let whole = Registration::new(mine.len(), merge)?;
            let request = begin(mine.as_ptr().cast(), message.as_mut_ptr().cast(), &whole)?;
            whole.free(&complete_or_abort(request, guard))
        }
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        // For a program that has replaced the panic hook.
        if std::thread::panicking() && self.size > 1 {
            self.abort(101);
        }
        if let Ok(_guard) = enter() {
            // SAFETY: the communicator is ours; MPI lets transfers in flight on it finish.
            unsafe { call!(MPI_Comm_free(&mut self.handle)) }.ok();
        }
    }
}

/// What MPI may touch until a request completes. Only `wait` frees it; dropping the flight leaks it.
struct Cargo {
    parcel: Box<dyn Parcel>,
    merge: Option<(Registration, Box<dyn Parcel>, Box<Merge<'static>>)>,
}

struct Flight {
    request: Handle,
    cargo: std::mem::ManuallyDrop<Cargo>,
    receives: bool,
}

impl Flight {
    fn boxed(request: Handle, cargo: Cargo, receives: bool) -> Box<dyn Transfer> {
        Box::new(Flight { request, cargo: std::mem::ManuallyDrop::new(cargo), receives })
    }
}

impl Transfer for Flight {
    fn wait(self: Box<Self>) -> Result<(Box<dyn Parcel>, usize)> {
        let mut request = self.request;
        // SAFETY: the request is active, and its memory is alive in `cargo`.
        let (status, guard) = poll(enter()?, || unsafe {
            if self.receives { returning_errors(|| test(&mut request)) } else { test(&mut request) }
        })?;
        let Cargo { mut parcel, merge } = std::mem::ManuallyDrop::into_inner(self.cargo);
        if let Some((whole, ..)) = merge {
            whole.free(&guard)?;
        }
        let len = match self.receives {
            // SAFETY: the status is that of a completed receive.
            true => unsafe { call!(MPI_Get_count(&status, byte(); out))? as usize },
            false => parcel.bytes().len(),
        };
        Ok((parcel, len))
    }
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&self, to: usize, tag: u16, mut parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>> {
        let _guard = enter()?;
        let bytes = parcel.bytes();
        let len = count(bytes.len())?;
        let data = bytes.as_ptr().cast();
        // SAFETY: the flight keeps the parcel's heap memory in place until the request completes.
        let request = unsafe { call!(MPI_Isend(data, len, byte(), to as c_int, tag.into(), self.handle; out))? };
        Ok(Flight::boxed(request, Cargo { parcel, merge: None }, false))
    }

    fn receive(&self, from: usize, tag: u16, mut parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>> {
        if tag >= Tag::Caller as u16 {
            return bounded::receive(self, from, tag, parcel);
        }
        let _guard = enter()?;
        let bytes = parcel.bytes();
        let len = count(bytes.len())?;
        let data = bytes.as_mut_ptr().cast();
        // SAFETY: as for `send`.
        let request = unsafe { call!(MPI_Irecv(data, len, byte(), from as c_int, tag.into(), self.handle; out))? };
        Ok(Flight::boxed(request, Cargo { parcel, merge: None }, true))
    }

    unsafe fn post(&self, tag: u16, postings: &mut [Posting]) -> Result<()> {
        // SAFETY: the caller's promise, and the communicator is ours.
        unsafe { neighbours::post(self.handle, tag.into(), postings) }
    }

    unsafe fn complete(&self, _tag: u16, postings: &[Posting]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { neighbours::complete(postings) }
    }

    fn reaches_cuda(&self) -> bool {
        self.reaches_cuda
    }

    fn merge(&self, message: &mut [u8], root: Option<usize>, merge: &Merge) -> Result<()> {
        // SAFETY: each is a collective on one message.
        unsafe {
            Self::combine(message, merge, |from, into, &Registration { datatype, operation }| match root {
                Some(root) => call!(MPI_Ireduce(from, into, 1, datatype, operation, root as c_int, self.handle; out)),
                None => call!(MPI_Iallreduce(from, into, 1, datatype, operation, self.handle; out)),
            })
        }
    }

    fn merge_earlier(&self, message: &mut [u8], merge: &Merge) -> Result<()> {
        // SAFETY: it is a collective on one message.
        unsafe {
            Self::combine(
                message,
                merge,
                |from, into, &Registration { datatype, operation }| call!(MPI_Iexscan(from, into, 1, datatype, operation, self.handle; out)),
            )
        }
    }

    fn begin_merge(&self, mut parcel: Box<dyn Parcel>, merge: Box<Merge<'static>>) -> Result<Box<dyn Transfer>> {
        let _guard = enter()?;
        let mine = parcel.bytes().to_vec();
        let from = mine.as_ptr().cast();
        let into = parcel.bytes().as_mut_ptr().cast();
        // SAFETY: the flight keeps both buffers, the registration and the closure until the request completes.
        unsafe {
            let whole = Registration::new(mine.len(), &*merge)?;
            let request = call!(MPI_Iallreduce(from, into, 1, whole.datatype, whole.operation, self.handle; out))?;
            Ok(Flight::boxed(request, Cargo { parcel, merge: Some((whole, Box::new(mine), merge)) }, false))
        }
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<u8>> {
        let guard = enter()?;
        let len = count(message.len())?;
        let mut all = vec![0u8; message.len() * self.size];
        let from = message.as_ptr().cast();
        let into = all.as_mut_ptr().cast();
        // SAFETY: `all` has room for a message from each rank.
        unsafe {
            let request = call!(MPI_Iallgather(from, len, byte(), into, len, byte(), self.handle; out))?;
            drop(complete_or_abort(request, guard));
        }
        Ok(all)
    }

    fn announce(&self, counts: &[[usize; 2]]) -> Result<Vec<[usize; 2]>> {
        let guard = enter()?;
        // SAFETY: the communicator is ours.
        unsafe { announce::announce(self.handle, self.announcements.fetch_add(1, Relaxed), counts, guard) }
    }

    fn broadcast(&self, message: &mut [u8], root: usize) -> Result<()> {
        let guard = enter()?;
        let len = count(message.len())?;
        // SAFETY: the buffer has `len` bytes.
        unsafe {
            let request = call!(MPI_Ibcast(message.as_mut_ptr().cast(), len, byte(), root as c_int, self.handle; out))?;
            drop(complete_or_abort(request, guard));
        }
        Ok(())
    }

    fn split(&self, colour: u32) -> Result<Arc<dyn Transport>> {
        let guard = enter()?;
        // SAFETY: the new communicator is ours alone.
        Ok(Arc::new(unsafe { Self::adopt(call!(MPI_Comm_split(self.handle, colour as c_int, 0; out))?, &guard)? }))
    }

    fn node(&self) -> Node {
        self.node
    }

    fn abort(&self, status: i32) -> ! {
        session::abort(status)
    }
}
