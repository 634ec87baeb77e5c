//! Paths that say more or less than a file's name, and the names within a file.

use std::path::{Path, PathBuf};

/// The file that a path stands for, and the variable or member that is named after a colon. hypre's parts also go by
/// their name without a number, as they do in hypre. A file of exactly this name comes first.
pub(super) fn resolve(path: &Path) -> (PathBuf, Option<&str>) {
    if !path.exists() {
        let first_part = path.with_added_extension("00000");
        if first_part.is_file() {
            return (first_part, None);
        }
        if let Some((file, member)) = path.to_str().and_then(|path| path.rsplit_once(':'))
            && Path::new(file).metadata().is_ok_and(|found| !found.is_dir())
        {
            return (file.into(), Some(member));
        }
    }
    (path.into(), None)
}

/// A name from a file, safe to print.
pub(super) fn printable(name: &[u8]) -> String {
    const MOST_BYTES: usize = 4096;
    String::from_utf8_lossy(&name[..name.len().min(MOST_BYTES)]).replace(char::is_control, "\u{fffd}")
}

/// The first few names, for a message.
pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "...".into()));
    if shown.is_empty() { "nothing".into() } else { shown.join(", ") }
}

/// The item, if there is exactly one.
pub(super) fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}
