//! Where a path leads, however it is spelt.

use super::platform::FileId;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

pub(super) fn folder_of(target: &Path) -> &Path {
    target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where symbolic links lead, even if nothing is there yet.
pub(super) fn behind_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
    let last = std::iter::successors(Some(path.into()), next).take(MOST_LINKS).last().unwrap_or_default();
    std::path::absolute(&last).unwrap_or(last)
}

/// The usual file systems of Windows and macOS ignore case.
fn comparable(name: &OsStr) -> OsString {
    if cfg!(any(windows, target_os = "macos")) { name.to_string_lossy().to_lowercase().into() } else { name.into() }
}

/// Whether two paths lead to one file, or will once it is made. Devices and pipes can be shared.
pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| match path.metadata() {
        Ok(file) if file.is_file() => Some((FileId::at(path).ok()?, None)),
        Ok(_) => None,
        Err(_) => {
            let target = behind_links(path);
            Some((FileId::at(folder_of(&target)).ok()?, Some(comparable(target.file_name()?))))
        }
    };
    let others = super::naming::files_behind(other).into_iter().chain([other.into()]);
    identity(one).is_some_and(|one| others.filter_map(|other| identity(&other)).any(|other| other == one))
}
