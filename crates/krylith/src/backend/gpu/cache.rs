//! Compiled kernels on disk. The cache only saves time, so any failure to use it is a miss.
//!
//! A file holds the source, a zero byte, the binary's checksum and the binary. The source's first
//! line names the device and compiler. While a process compiles, it holds a lock on a file beside
//! that one, and the others wait for its result.

use crate::base::error::Result;
use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use std::fs::{File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A process that has been stopped keeps its lock, so the others wait for two minutes at most.
const PAUSE: Duration = Duration::from_millis(20);
const MOST_PAUSES: usize = 6000;

pub(super) fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(choose_native_strategy().ok()?.cache_dir()));
    variable("KRYLITH_KERNEL_CACHE").or_else(|| Some(caches()?.join("krylith").join("kernels")))
}

fn path(folder: &Path, source: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    folder.join(format!("{:016x}.kernel", hasher.finish()))
}

/// A damaged binary could crash the driver.
fn checksum(binary: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(binary);
    crc.sum().to_le_bytes()
}

fn find(folder: &Path, source: &str) -> Option<Vec<u8>> {
    let file = std::fs::read(path(folder, source)).ok()?;
    let (sum, binary) = file.strip_prefix(source.as_bytes())?.strip_prefix(&[0])?.split_first_chunk()?;
    (*sum == checksum(binary)).then(|| binary.to_vec())
}

/// Ranks may store the same file at once: each renames a whole one into place.
fn store(folder: &Path, source: &str, binary: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[source.as_bytes(), &[0], &checksum(binary), binary].concat())?;
    file.persist(path(folder, source))?;
    Ok(())
}

/// The right to compile one source.
struct Turn {
    path: PathBuf,
    _locked: File,
}

impl Turn {
    /// Gives none if another process has stored the binary meanwhile, or if the folder has no locks.
    fn wait_for(folder: &Path, source: &str) -> Option<Self> {
        std::fs::create_dir_all(folder).ok()?;
        let binary = path(folder, source);
        let path = binary.with_extension("lock");
        let file = File::create(&path).ok()?;
        for _ in 0..MOST_PAUSES {
            match file.try_lock() {
                Ok(()) => return Some(Turn { path, _locked: file }),
                Err(TryLockError::WouldBlock) if !binary.exists() => std::thread::sleep(PAUSE),
                Err(_) => break,
            }
        }
        None
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

/// Loads the binary of a source from the folder, or else compiles it and stores it there.
pub(super) fn load<R>(
    folder: Option<&Path>,
    source: &str,
    compile: impl FnOnce() -> Result<Vec<u8>>,
    load: impl Fn(&[u8]) -> Result<R>,
) -> Result<R> {
    let Some(folder) = folder else { return load(&compile()?) };
    let cached = || load(&find(folder, source)?).ok();
    if let Some(program) = cached() {
        return Ok(program);
    }
    let turn = Turn::wait_for(folder, source);
    if let Some(program) = cached() {
        return Ok(program);
    }
    let binary = compile()?;
    if let Err(cause) = store(folder, source, &binary) {
        tracing::warn!("a compiled kernel could not be cached: {cause}");
    }
    drop(turn);
    load(&binary)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::invalid;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    #[test]
    fn of_many_that_need_a_source_at_once_one_compiles_it() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let compilations = AtomicUsize::new(0);
        let compile = || {
            compilations.fetch_add(1, Relaxed);
            std::thread::sleep(5 * PAUSE);
            Ok(b"binary".to_vec())
        };
        let need = || load(Some(folder), "one", compile, |binary| Ok(binary.to_vec())).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| assert_eq!(need(), b"binary"));
            }
        });
        assert_eq!(compilations.load(Relaxed), 1);
        assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);
    }

    #[test]
    fn a_failed_compilation_or_a_refused_binary_does_not_block_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let only_new = |binary: &[u8]| if binary == b"new" { Ok(()) } else { Err(invalid!("refused")) };
        assert!(load(Some(folder), "one", || Err(invalid!("no compiler")), only_new).is_err());
        store(folder, "one", b"old").unwrap();
        load(Some(folder), "one", || Ok(b"new".to_vec()), only_new).unwrap();
        assert_eq!(find(folder, "one").unwrap(), b"new");
    }

    #[test]
    fn only_a_whole_file_for_the_same_source_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        store(folder, "one", b"binary").unwrap();
        assert_eq!(find(folder, "one").unwrap(), b"binary");
        std::fs::copy(path(folder, "one"), path(folder, "two")).unwrap();
        assert_eq!(find(folder, "two"), None);
        let whole = std::fs::read(path(folder, "one")).unwrap();
        for len in 0..whole.len() {
            std::fs::write(path(folder, "one"), &whole[..len]).unwrap();
            assert_eq!(find(folder, "one"), None);
        }
    }
}
