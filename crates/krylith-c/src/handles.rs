//! The live handles. C's pointers are serial numbers that are looked up here, so a wrong or stale one is an error.

use crate::arguments::{invalid, not_null};
use crate::scalar::KrylithScalar;
use crate::status::{KrylithStatus, guarded};
use krylith::{Communicator, Context, Error, Result};
use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

/// What C holds by a pointer.
pub trait Handle: Any + Send + Sync {
    fn context(&self) -> &Context;

    /// The type of its values, if it has any.
    fn scalar(&self) -> Option<KrylithScalar> {
        None
    }

    /// Fails if a call of this thread is using it, and has called back.
    fn check_idle(&self) -> Result<()> {
        Ok(())
    }

    /// Is told of a call that was refused on this rank alone.
    fn remember(&self, _fault: &Error) {}

    fn ranks(&self) -> &Communicator {
        self.context().communicator()
    }

    fn kind(&self) -> &'static str {
        kind::<Self>()
    }
}

static LIVE: RwLock<BTreeMap<usize, Arc<dyn Handle>>> = RwLock::new(BTreeMap::new());

fn kind<H: ?Sized>() -> &'static str {
    type_name::<H>().rsplit("::").next().unwrap_or_default()
}

/// Makes it live, and gives its handle. An address would not do, since the next object often gets that of a freed one.
pub fn register<H: Handle>(object: Arc<H>) -> *mut H {
    // They start high, so that a small integer in the place of a handle is none.
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 30);
    let number = NEXT.fetch_add(align_of::<u128>(), Relaxed);
    LIVE.write().unwrap_or_else(PoisonError::into_inner).insert(number, object);
    std::ptr::without_provenance_mut(number)
}

/// Ends a handle's life. The object goes once no call is using it.
pub fn withdraw<H>(handle: *const H) {
    let object = LIVE.write().unwrap_or_else(PoisonError::into_inner).remove(&handle.addr());
    // Freeing may wait for a device or for MPI, so the table is unlocked first.
    drop(object);
}

fn live(number: usize, name: &str) -> Result<Arc<dyn Handle>> {
    if number == 0 {
        return Err(invalid(format!("`{name}` is a null pointer")));
    }
    let object = LIVE.read().unwrap_or_else(PoisonError::into_inner).get(&number).cloned();
    object.ok_or_else(|| invalid(format!("`{name}` is no handle, or has been destroyed")))
}

fn of_kind<H: Handle>(object: Arc<dyn Handle>, name: &str) -> Result<Arc<H>> {
    let found = object.kind();
    let object: Arc<dyn Any + Send + Sync> = object;
    object.downcast().map_err(|_| invalid(format!("`{name}` is a {found}, but must be a {}", kind::<H>())))
}

/// A handle's object, whatever its kind.
pub fn find_any(number: usize, name: &str) -> Result<Arc<dyn Handle>> {
    let object = live(number, name)?;
    object.check_idle().map(|()| object)
}

pub fn find<H: Handle>(handle: *const H, name: &str) -> Result<Arc<H>> {
    of_kind(find_any(handle.addr(), name)?, name)
}

pub fn find_optional<H: Handle>(handle: *const H, name: &str) -> Result<Option<Arc<H>>> {
    (!handle.is_null()).then(|| find(handle, name)).transpose()
}

/// The body of a C function that works on a handle.
pub fn with<H: Handle>(handle: *const H, name: &str, body: impl FnOnce(&H) -> Result<()>) -> KrylithStatus {
    guarded(|| Ok(body(&*find(handle, name)?)?))
}

/// Stores a new handle in `out`, or null on failure.
///
/// # Safety
/// `out` is null or writable.
pub unsafe fn create<H: Handle>(out: *mut *mut H, make: impl FnOnce() -> Result<H>) -> KrylithStatus {
    guarded(|| {
        not_null(out, "out")?;
        // SAFETY: the caller's promise.
        let store = |handle| unsafe { out.write(handle) };
        store(std::ptr::null_mut());
        store(register(Arc::new(make()?)));
        Ok(())
    })
}

/// The same for one that is made from another, whose ranks all learn of a null `out`. Collective.
///
/// # Safety
/// `out` is null or writable.
pub unsafe fn create_from<P: Handle, H: Handle>(
    parent: *const P,
    name: &str,
    out: *mut *mut H,
    make: impl FnOnce(&P) -> Result<H>,
) -> KrylithStatus {
    let make = || {
        let parent = find(parent, name)?;
        parent.ranks().agree(not_null(out, "out"))?;
        make(&parent)
    };
    let mut unused = std::ptr::null_mut();
    // SAFETY: the caller's promise.
    unsafe { create(if out.is_null() { &raw mut unused } else { out }, make) }
}

/// Ignores null. Anything else that is not a live `H` only leaves a message.
pub fn destroy<H: Handle>(handle: *mut H) {
    guarded(|| {
        if !handle.is_null() {
            let _object = of_kind::<H>(live(handle.addr(), "handle")?, "handle")?;
            withdraw(handle);
        }
        Ok(())
    });
}
