//! Where a path leads, however it is spelt.

use std::fs;
use std::os::unix::fs::MetadataExt;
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

/// Whether two paths lead to one file, or will once it is made. Devices and pipes can be shared.
pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| match path.metadata() {
        Ok(file) => file.is_file().then(|| (file.dev(), file.ino(), None)),
        Err(_) => {
            let target = behind_links(path);
            let folder = folder_of(&target).metadata().ok()?;
            Some((folder.dev(), folder.ino(), Some(target.file_name()?.to_owned())))
        }
    };
    let others = super::naming::files_behind(other).into_iter().chain([other.into()]);
    identity(one).is_some_and(|one| others.filter_map(|other| identity(&other)).any(|other| other == one))
}
