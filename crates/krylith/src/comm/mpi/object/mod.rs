//! Shared objects: those that the process holds, and those that it opens.

#[cfg(unix)]
mod unix;

use libloading::Library;
use std::ffi::c_void;
#[cfg(windows)]
use std::path::{Path, PathBuf};

/// What is said on Windows, whose MPIs have interfaces of their own.
pub(super) const UNSUPPORTED: &str = "Krylith cannot use MPI on Windows";

/// A shared object, with those that it depends on.
pub(super) struct Object(Library);

impl Object {
    pub fn address(&self, name: &str) -> Result<usize, String> {
        // SAFETY: it is never called.
        unsafe { self.function::<*mut c_void>(name) }.map(|address| address as usize)
    }

    /// # Safety
    /// `F` is the function's type, and is not called once the object is dropped.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise.
        unsafe { self.0.get::<F>(name) }.map(|symbol| *symbol).map_err(|_| format!("it has no {name}"))
    }
}

/// No MPI is ever found.
#[cfg(windows)]
impl Object {
    pub fn program() -> Option<Self> {
        None
    }

    pub fn open(_: &Path) -> Result<Self, String> {
        Err(UNSUPPORTED.into())
    }

    pub fn loaded(_: &str) -> impl Iterator<Item = (PathBuf, Self)> {
        std::iter::empty()
    }
}
