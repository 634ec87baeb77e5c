//! Shared objects: those that the process holds, and those that it opens.

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::error::Error;
use std::ffi::c_void;
use std::path::{Path, PathBuf};

/// A shared object, with those that it depends on.
pub(super) struct Object(Library);

impl Object {
    /// The program and all that it is linked with, as the program itself sees them: profiling layers come first.
    pub fn program() -> Self {
        Object(Library::this())
    }

    /// Loads a file, or a name from the system's search path. MPI's plug-ins need its symbols to be global.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the file is an MPI's, or the user's choice, and its initialisers have no preconditions.
        let opened = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) };
        opened.map(Object).map_err(|fault| fault.source().unwrap_or(&fault).to_string())
    }

    /// The loaded objects whose file names begin so, even those that a module has opened for itself alone.
    pub fn loaded(prefix: &str) -> impl Iterator<Item = (PathBuf, Self)> {
        loaded_paths(prefix).into_iter().filter_map(|path| {
            // SAFETY: nothing is loaded, so no initialiser runs.
            let opened = unsafe { Library::open(Some(path.as_path()), RTLD_LAZY | libc::RTLD_NOLOAD) };
            Some((path, Object(opened.ok()?)))
        })
    }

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

#[cfg(not(target_vendor = "apple"))]
fn loaded_paths(prefix: &str) -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int};
    use std::os::unix::ffi::OsStrExt;

    struct Search<'a> {
        prefix: &'a str,
        found: Vec<PathBuf>,
    }

    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes an object's record, whose name is a string.
        let name = unsafe { CStr::from_ptr((*object).dlpi_name) };
        // SAFETY: this is the search from below.
        let search = unsafe { &mut *search.cast::<Search>() };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        if path.file_name().is_some_and(|name| name.as_bytes().starts_with(search.prefix.as_bytes())) {
            search.found.push(path.to_owned());
        }
        0
    }

    let mut search = Search { prefix, found: Vec::new() };
    // SAFETY: the callback gets the type that it expects, and does not call the loader.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.found
}

/// That loader has no such list.
#[cfg(target_vendor = "apple")]
fn loaded_paths(_: &str) -> Vec<PathBuf> {
    Vec::new()
}
