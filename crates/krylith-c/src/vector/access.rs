//! Where a vector's entries lie, and one call's use of them.

use crate::arguments::invalid;
use crate::handles::{Handle, find};
use crate::scalar::{KrylithScalar, check_type, scalar_of};
use krylith::{BorrowedVector, Context, Device, DeviceMemory, Layout, Result, Scalar, Vector, VectorSpace};
use std::any::Any;
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

/// A vector whose rows are spread over the ranks, on the context's device or in your own memory. Threads may read one
/// together; any other use of a vector that a call is using is an error.
pub struct KrylithVector {
    context: Context,
    pub layout: Layout,
    pub scalar: KrylithScalar,
    pub ghost_count: Option<usize>,
    /// The `GhostUpdate` that has begun.
    pub update: Mutex<Option<Box<dyn Any + Send>>>,
    /// A `Storage`, which `users` guards.
    storage: UnsafeCell<Box<dyn Any>>,
    /// The number of readers, [`WRITER`] or [`EXPIRED`].
    users: AtomicIsize,
}

// SAFETY: vectors are `Send` and `Sync`, the pointers stand for references, and claims keep writers alone.
unsafe impl Send for KrylithVector {}
// SAFETY: as above.
unsafe impl Sync for KrylithVector {}

const WRITER: isize = -1;
/// It stood for a callback's argument, and the callback has returned.
const EXPIRED: isize = -2;

pub enum Storage<T> {
    Own(Vector<T>),
    Host(VectorSpace<T>, NonNull<[T]>),
    /// With its address.
    Device(VectorSpace<T>, DeviceMemory<T>, usize),
    /// A callback's arguments.
    Input(NonNull<Vector<T>>),
    Output(NonNull<Vector<T>>),
}

impl Handle for KrylithVector {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }
}

impl KrylithVector {
    fn in_storage<T: Scalar>(space: &VectorSpace<T>, storage: Storage<T>) -> Self {
        KrylithVector {
            context: space.context().clone(),
            layout: space.layout().clone(),
            scalar: scalar_of::<T>(),
            ghost_count: space.ghost_count(),
            update: Mutex::default(),
            storage: UnsafeCell::new(Box::new(storage)),
            users: 0.into(),
        }
    }

    pub fn new<T: Scalar>(vector: Vector<T>) -> Self {
        Self::in_storage(&vector.space(), Storage::Own(vector))
    }

    /// # Safety
    /// `memory` stays valid, and nothing else uses it during a call.
    pub unsafe fn on_host<T: Scalar>(space: &VectorSpace<T>, memory: NonNull<[T]>) -> Self {
        Self::in_storage(space, Storage::Host(space.clone(), memory))
    }

    /// # Safety
    /// `vector` stays borrowed until [`expire`](Self::expire).
    pub unsafe fn input<T: Scalar>(vector: &Vector<T>) -> Self {
        Self::in_storage(&vector.space(), Storage::Input(vector.into()))
    }

    /// # Safety
    /// As for [`input`](Self::input).
    pub unsafe fn output<T: Scalar>(vector: &mut Vector<T>) -> Self {
        Self::in_storage(&vector.space(), Storage::Output(vector.into()))
    }

    /// Waits for the calls that other threads are making on it, and refuses all later ones.
    pub fn expire(&self) {
        while self.users.compare_exchange(0, EXPIRED, Acquire, Relaxed).is_err() {
            std::thread::yield_now();
        }
    }

    /// The number of this rank's owned and ghost entries.
    pub fn stored_len(&self) -> usize {
        self.layout.local_len() + self.ghost_count.unwrap_or(0)
    }
}

/// The right to read a vector's storage, or the only one to write it.
pub struct Claim<T> {
    handle: Arc<KrylithVector>,
    storage: NonNull<Storage<T>>,
    writes: bool,
}

impl<T: Scalar> Claim<T> {
    fn new(handle: Arc<KrylithVector>, name: &str, writes: bool) -> Result<Self> {
        check_type::<T>(handle.scalar, name)?;
        let joined = |users| if writes { (users == 0).then_some(WRITER) } else { (users >= 0).then_some(users + 1) };
        match handle.users.fetch_update(Acquire, Acquire, joined) {
            Ok(_) => (),
            Err(EXPIRED) => return Err(invalid(format!("`{name}` was lent to a callback that has returned"))),
            Err(_) => return Err(invalid(format!("`{name}` is in use by a call that has not returned"))),
        }
        // SAFETY: the count now keeps away every other writer, and every reader if this one writes.
        let storage = unsafe {
            match writes {
                true => (*handle.storage.get()).downcast_mut().map(NonNull::from),
                false => (*handle.storage.get()).downcast_ref().map(NonNull::from),
            }
        };
        Ok(Claim { storage: storage.expect("the type has been checked"), handle, writes })
    }

    pub fn exclusive(handle: *const KrylithVector, name: &str) -> Result<Self> {
        Self::new(find(handle, name)?, name, true)
    }

    fn storage(&self) -> &Storage<T> {
        // SAFETY: the claim keeps other writers away.
        unsafe { self.storage.as_ref() }
    }

    /// Gives the vector other storage in the same space.
    pub fn replace(&mut self, name: &str, make: impl FnOnce(VectorSpace<T>) -> Result<Storage<T>>) -> Result<()> {
        assert!(self.writes);
        let storage = make(match self.storage() {
            Storage::Own(vector) => vector.space(),
            Storage::Host(space, _) | Storage::Device(space, ..) => space.clone(),
            _ => return Err(invalid(format!("`{name}` is a callback's argument, and keeps its memory"))),
        })?;
        // SAFETY: the claim is exclusive.
        *unsafe { self.storage.as_mut() } = storage;
        Ok(())
    }

    fn view(&mut self) -> Result<View<T>> {
        // SAFETY: the claim keeps other users away as far as they must be, and the header's contract does so for the
        // caller's memory. The view goes before the claim.
        unsafe {
            if self.writes
                && let Storage::Own(vector) = self.storage.as_mut()
            {
                return Ok(View::Direct(vector.into()));
            }
            Ok(match self.storage() {
                Storage::Own(vector) => View::Direct(vector.into()),
                Storage::Input(vector) | Storage::Output(vector) => View::Direct(*vector),
                Storage::Host(space, memory) => View::Borrowed(space.borrow_host(*memory)?),
                Storage::Device(space, memory, _) => View::Borrowed(space.borrow_device(memory)?),
            })
        }
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        self.handle.users.fetch_sub(if self.writes { WRITER } else { 1 }, Release);
    }
}

enum View<T: Scalar> {
    Direct(NonNull<Vector<T>>),
    Borrowed(BorrowedVector<T>),
    Copy(Vector<T>),
}

/// A vector that a call reads.
pub struct Reading<T: Scalar> {
    view: View<T>,
    claim: Option<Claim<T>>,
}

/// A vector that a call writes.
pub struct Writing<T: Scalar>(Reading<T>);

impl<T: Scalar> Reading<T> {
    fn claimed(mut claim: Claim<T>) -> Result<Self> {
        Ok(Reading { view: claim.view()?, claim: Some(claim) })
    }

    pub fn of(handle: Arc<KrylithVector>, name: &str) -> Result<Self> {
        Self::claimed(Claim::new(handle, name, false)?)
    }

    pub fn new(handle: *const KrylithVector, name: &str) -> Result<Self> {
        Self::of(find(handle, name)?, name)
    }

    /// NaN, for a rank that has no sound vector to [take part](crate::inner_loop::or_stand_in) with.
    pub fn stand_in(context: &Context, layout: &Layout) -> Result<Self> {
        let mut vector = VectorSpace::new(context, layout)?.zeros()?;
        vector.fill(T::from_real(f64::NAN))?;
        Ok(Reading { view: View::Copy(vector), claim: None })
    }

    /// Null, or a vector with this layout.
    pub fn optional(handle: *const KrylithVector, name: &str, layout: &Layout) -> Result<Option<Self>> {
        let vector = (!handle.is_null()).then(|| Self::new(handle, name)).transpose()?;
        vector.iter().try_for_each(|vector| vector.check_layout(layout, name))?;
        Ok(vector)
    }

    /// Ranks that each pass another vector would not all notice a misfit later.
    pub fn check_layout(&self, needed: &Layout, name: &str) -> Result<()> {
        let [len, needed_len] = [self.layout(), needed].map(Layout::global_len);
        match self.layout() == needed {
            true => Ok(()),
            false if len != needed_len => Err(invalid(format!("`{name}` has {len} rows, but {needed_len} are needed"))),
            false => Err(invalid(format!("`{name}` has its rows spread over the ranks in another way than is needed"))),
        }
    }

    fn storage(&self) -> Option<&Storage<T>> {
        self.claim.as_ref().map(Claim::storage)
    }

    /// The caller's host memory, if it is in that.
    pub fn host_memory(&self) -> Option<NonNull<[T]>> {
        if let Some(Storage::Host(_, memory)) = self.storage() { Some(*memory) } else { None }
    }

    pub fn is_in_device_memory(&self) -> bool {
        matches!(self.storage(), Some(Storage::Device(..)))
    }

    /// The addresses that another vector may have borrowed too.
    fn span(&self) -> Range<usize> {
        let first = match self.storage() {
            Some(Storage::Host(_, memory)) => memory.addr().get(),
            Some(Storage::Device(.., address)) => *address,
            _ if self.context().device() == Device::Cpu => self.as_slice().map_or(0, |own| own.as_ptr().addr()),
            _ => return 0..0,
        };
        first..first.saturating_add((self.layout().local_len() + self.ghost_indices().len()) * size_of::<T>())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let [mine, theirs] = [self, other].map(Self::span);
        mine.start < theirs.end && theirs.start < mine.end
    }

    fn copy(&self) -> Result<Self> {
        let mut copy = self.space().zeros()?;
        copy.copy_from(self)?;
        Ok(Reading { view: View::Copy(copy), claim: None })
    }
}

impl<T: Scalar> Writing<T> {
    pub fn of(handle: Arc<KrylithVector>, name: &str) -> Result<Self> {
        let claim = Claim::new(handle, name, true)?;
        if matches!(claim.storage(), Storage::Input(_)) {
            return Err(invalid(format!("`{name}` is a callback's input, which cannot be changed")));
        }
        Reading::claimed(claim).map(Writing)
    }

    pub fn new(handle: *const KrylithVector, name: &str) -> Result<Self> {
        Self::of(find(handle, name)?, name)
    }

    pub fn with_layout(handle: *const KrylithVector, name: &str, layout: &Layout) -> Result<Self> {
        let vector = Self::new(handle, name)?;
        vector.0.check_layout(layout, name).map(|()| vector)
    }

    pub fn stand_in(context: &Context, layout: &Layout) -> Result<Self> {
        Reading::stand_in(context, layout).map(Writing)
    }

    pub fn reading(&self) -> &Reading<T> {
        &self.0
    }

    /// An input of the same call. It is a copy if it shares memory with this vector.
    pub fn input(&self, handle: *const KrylithVector, name: &str) -> Result<Reading<T>> {
        let handle = find(handle, name)?;
        if self.0.claim.as_ref().is_some_and(|claim| Arc::ptr_eq(&claim.handle, &handle)) {
            return self.0.copy();
        }
        let input = Reading::of(handle, name)?;
        if input.overlaps(&self.0) { input.copy() } else { Ok(input) }
    }

    /// An output and an input, each with its name, that must both have this layout.
    pub fn with_input(
        layout: &Layout,
        (y, y_name): (*mut KrylithVector, &str),
        (x, x_name): (*const KrylithVector, &str),
    ) -> Result<(Self, Reading<T>)> {
        let y = Self::with_layout(y, y_name, layout)?;
        let x = y.input(x, x_name)?;
        x.check_layout(layout, x_name)?;
        Ok((y, x))
    }

    /// Leaves the entries in the caller's memory, if the vector is there.
    pub fn finish(self) -> Result<()> {
        match self.0.view {
            View::Borrowed(vector) => vector.give_back(),
            _ => Ok(()),
        }
    }
}

impl<T: Scalar> Deref for Reading<T> {
    type Target = Vector<T>;

    fn deref(&self) -> &Vector<T> {
        match &self.view {
            // SAFETY: the claim keeps the vector alive, and other writers away.
            View::Direct(vector) => unsafe { vector.as_ref() },
            View::Borrowed(vector) => vector,
            View::Copy(vector) => vector,
        }
    }
}

impl<T: Scalar> Deref for Writing<T> {
    type Target = Vector<T>;

    fn deref(&self) -> &Vector<T> {
        &self.0
    }
}

impl<T: Scalar> DerefMut for Writing<T> {
    fn deref_mut(&mut self) -> &mut Vector<T> {
        match &mut self.0.view {
            // SAFETY: the claim is exclusive, and is not of a callback's input.
            View::Direct(vector) => unsafe { vector.as_mut() },
            View::Borrowed(vector) => vector,
            View::Copy(vector) => vector,
        }
    }
}
