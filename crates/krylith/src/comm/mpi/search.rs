//! Finds the process's MPI library: one that is loaded, else the one that the user names, else the launcher's.

use super::cuda;
use super::library::Library;
use super::object::{Object, UNSUPPORTED};
use crate::base::error::{Error, ErrorKind, Result};
use crate::comm::installation::installation;
use crate::comm::launcher::{Family, LIBRARY_VARIABLE, Launch};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The libraries' names without `lib`, and the version of their interface.
struct Names {
    stems: &'static [&'static str],
    version: u32,
}

const OPEN_MPI: Names = Names { stems: &["mpi"], version: 40 };
/// MPICH's, Intel's and MVAPICH's name, then Debian's, then Cray's, which has one for each compiler.
const MPICH: Names = Names {
    stems: &[
        "mpi",
        "mpich",
        "mpi_cray",
        "mpi_gnu",
        "mpi_gnu_123",
        "mpi_gnu_91",
        "mpi_intel",
        "mpi_nvidia",
        "mpi_amd",
        "mpi_aocc",
    ],
    version: 12,
};
const STANDARD: Names = Names { stems: &["mpi_abi"], version: 1 };

const IS_MACOS: bool = cfg!(target_os = "macos");
/// The loader of macOS does not look there.
const HOMEBREW: &str = "/opt/homebrew";
const SEARCH_PATH: &str = if IS_MACOS { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

fn file_name(stem: &str, version: u32) -> String {
    if IS_MACOS { format!("lib{stem}.{version}.dylib") } else { format!("lib{stem}.so.{version}") }
}

/// Where an installation keeps its libraries. The last is Intel's.
const FOLDERS: [&str; 3] = ["lib", "lib64", "lib/release"];

/// Set once it is known to run, or is about to. It is never unloaded.
static CHOSEN: OnceLock<Library> = OnceLock::new();

/// The library, after [`running`] or [`load`] has given it.
pub(super) fn library() -> &'static Library {
    CHOSEN.get().expect("MPI is found before it is called")
}

/// The libraries that the process holds. It loads none.
fn loaded() -> impl Iterator<Item = Library> {
    let linked = Object::program().map(|object| (object, "the MPI library that the program is linked with".to_owned()));
    let opened = Object::loaded("libmpi").map(|(path, object)| (object, path.display().to_string()));
    linked.into_iter().chain(opened).filter_map(|(object, name)| Library::bind(object, name).ok())
}

/// The library that somebody has initialised.
pub(super) fn running() -> Option<&'static Library> {
    let found = || loaded().find(Library::is_initialised).map(|library| CHOSEN.get_or_init(|| library));
    CHOSEN.get().or_else(found)
}

/// The library for a process that a launcher started.
pub(super) fn load(launch: &Launch) -> Result<&'static Library> {
    if let Some(library) = running() {
        return Ok(library);
    }
    let library = loaded().next().map_or_else(|| open_for(launch), Ok)?;
    Ok(CHOSEN.get_or_init(|| library))
}

fn open(path: &Path) -> Result<Library, String> {
    let name = path.display().to_string();
    Library::bind(Object::open(path)?, name.clone()).map_err(|why| format!("{name}: {why}"))
}

fn open_for(launch: &Launch) -> Result<Library> {
    let failure = |message| Error::new(ErrorKind::Communication, message);
    if cfg!(windows) {
        return Err(failure(format!(
            "{launch}, but {UNSUPPORTED}: start one process, which uses all cores, or set {LIBRARY_VARIABLE} to \
             `none` for copies that each run alone"
        )));
    }
    cuda::load_transport_layer();
    if let Some(named) = std::env::var_os(LIBRARY_VARIABLE).filter(|named| !named.is_empty()) {
        return open(named.as_ref()).map_err(|why| failure(format!("{LIBRARY_VARIABLE} names no usable MPI: {why}")));
    }
    let mut first_fault = None;
    for path in candidates(launch.families, installation().as_deref()) {
        match open(&path) {
            Ok(library) => return Ok(library),
            Err(why) => _ = first_fault.get_or_insert(why),
        }
    }
    let why = first_fault.unwrap_or_default();
    Err(failure(format!(
        "{launch}, but no MPI library for it could be loaded ({why}): put the library's folder on {SEARCH_PATH}, \
         or set {LIBRARY_VARIABLE} to its path, or to `none` for copies that each run alone"
    )))
}

/// The files of the launcher's own installation, then the names for the system to search.
fn candidates(families: &[Family], installation: Option<&Path>) -> Vec<PathBuf> {
    let names_of = |family: &Family| match family {
        Family::OpenMpi => OPEN_MPI,
        Family::Mpich => MPICH,
    };
    let kinds = families.iter().map(names_of).chain([STANDARD]);
    let names: Vec<_> =
        kinds.flat_map(|names| names.stems.iter().map(move |stem| file_name(stem, names.version))).collect();
    let installed = |root: &Path| {
        let folders = FOLDERS.map(|folder| root.join(folder));
        let files = folders.iter().flat_map(|folder| names.iter().map(move |name| folder.join(name)));
        files.filter(|file| file.exists()).collect::<Vec<_>>()
    };
    let mut candidates = installation.map(installed).unwrap_or_default();
    candidates.extend(names.iter().map(PathBuf::from));
    if IS_MACOS {
        candidates.extend(installed(HOMEBREW.as_ref()));
    }
    candidates
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_launchers_own_library_comes_before_the_systems() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("lib64")).unwrap();
        for name in ["libmpi.so.12", "libmpi.so.40"] {
            std::fs::write(root.path().join("lib64").join(name), "").unwrap();
        }
        let expected = [root.path().join("lib64/libmpi.so.40"), "libmpi.so.40".into(), "libmpi_abi.so.1".into()];
        assert_eq!(candidates(&[Family::OpenMpi], Some(root.path())), expected);
    }

    #[test]
    fn a_library_that_is_no_mpi_is_refused() {
        assert_eq!(open("libm.so.6".as_ref()).err().unwrap(), "libm.so.6: it has no MPI_Init_thread");
        assert!(open("/missing/libmpi.so".as_ref()).err().unwrap().contains("No such file"));
    }
}
