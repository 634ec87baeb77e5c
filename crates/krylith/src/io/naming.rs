//! Paths that say more or less than a file's name, and the names within a file.

use super::place::folder_of;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The file that a path stands for, and the variable or member that is named after a colon. hypre's parts also go by
/// their name without a number, as they do in hypre. A file of exactly this name comes first.
pub(super) fn resolve(path: &Path) -> (PathBuf, Option<&str>) {
    if !path.exists() {
        if let Some((_, part)) = parts(path, false).pop_first() {
            return (part, None);
        }
        if let Some((file, member)) = path.to_str().and_then(|path| path.rsplit_once(':'))
            && Path::new(file).metadata().is_ok_and(|found| !found.is_dir())
        {
            return (file.into(), Some(member));
        }
    }
    (path.into(), None)
}

/// The files that reading a path may open.
pub(super) fn files_behind(path: &Path) -> Vec<PathBuf> {
    let (file, _) = resolve(path);
    let parts = numbered(&file).map(|(stem, _)| parts(&stem, is_gzipped(&file))).unwrap_or_default();
    parts.into_values().chain([file]).collect()
}

pub(super) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|last| last == "gz")
}

/// The path of a hypre part without its number, and that number.
pub(super) fn numbered(path: &Path) -> Option<(PathBuf, usize)> {
    let path = if is_gzipped(path) { path.with_extension("") } else { path.into() };
    let digits = path.extension()?.to_str()?;
    let number = digits.parse().ok().filter(|number| digits == format!("{number:05}") && digits.len() <= 6)?;
    Some((path.with_extension(""), number))
}

/// The hypre parts of this name that exist, by their numbers.
pub(super) fn parts(stem: &Path, prefer_gzipped: bool) -> BTreeMap<usize, PathBuf> {
    let listing = folder_of(stem).read_dir().into_iter().flatten().flatten();
    let part = |path: PathBuf| {
        let (name, number) = numbered(&path)?;
        (name.file_name() == stem.file_name() && path.is_file()).then_some((number, path))
    };
    let mut found: Vec<_> = listing.filter_map(|entry| part(stem.with_file_name(entry.file_name()))).collect();
    found.sort_by_key(|(_, path)| is_gzipped(path) == prefer_gzipped);
    let mut parts = BTreeMap::new();
    parts.extend(found);
    parts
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

/// The same, unless there are none.
pub(super) fn any_listed<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let mut names = names.into_iter().peekable();
    names.peek().is_some().then(|| listed(names))
}

/// The item, if there is exactly one.
pub(super) fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}
