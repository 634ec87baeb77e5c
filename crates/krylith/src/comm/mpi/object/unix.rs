//! The dynamic loaders of Linux and macOS.

use super::Object;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::error::Error;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

impl Object {
    /// The program and all that it is linked with, as the program itself sees them: profiling layers come first.
    pub fn program() -> Option<Self> {
        Some(Object(Library::this().into()))
    }

    /// Loads a file, or a name from the system's search path. MPI's plug-ins need its symbols to be global.
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: the file is an MPI's, or the user's choice, and its initialisers have no preconditions.
        let opened = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) };
        opened.map(|library| Object(library.into())).map_err(|fault| fault.source().unwrap_or(&fault).to_string())
    }

    /// The loaded objects whose file names begin so, even those that a module has opened for itself alone.
    pub fn loaded(prefix: &str) -> impl Iterator<Item = (PathBuf, Self)> {
        loaded_paths(prefix).into_iter().filter_map(|path| {
            // SAFETY: nothing is loaded, so no initialiser runs.
            let opened = unsafe { Library::open(Some(path.as_path()), RTLD_LAZY | libc::RTLD_NOLOAD) };
            Some((path, Object(opened.ok()?.into())))
        })
    }
}

/// The path, if its file name begins so.
///
/// # Safety
/// `path` is null or a string.
unsafe fn matching(path: *const c_char, prefix: &str) -> Option<PathBuf> {
    // SAFETY: the caller's promise.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    path.file_name()?.as_bytes().starts_with(prefix.as_bytes()).then(|| path.to_owned())
}

#[cfg(not(target_vendor = "apple"))]
fn loaded_paths(prefix: &str) -> Vec<PathBuf> {
    use std::ffi::{c_int, c_void};

    struct Search<'a> {
        prefix: &'a str,
        found: Vec<PathBuf>,
    }

    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: this is the search from below.
        let search = unsafe { &mut *search.cast::<Search>() };
        // SAFETY: the loader passes an object's record, whose name is a string.
        search.found.extend(unsafe { matching((*object).dlpi_name, search.prefix) });
        0
    }

    let mut search = Search { prefix, found: Vec::new() };
    // SAFETY: the callback gets the type that it expects, and does not call the loader.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.found
}

#[cfg(target_vendor = "apple")]
fn loaded_paths(prefix: &str) -> Vec<PathBuf> {
    unsafe extern "C" {
        safe fn _dyld_image_count() -> u32;
        safe fn _dyld_get_image_name(index: u32) -> *const c_char;
    }
    // SAFETY: the loader gives a string, or null if the list has become shorter.
    (0.._dyld_image_count()).filter_map(|index| unsafe { matching(_dyld_get_image_name(index), prefix) }).collect()
}
