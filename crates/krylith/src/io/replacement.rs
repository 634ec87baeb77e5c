//! Puts a new file in place whole, or not at all.

use super::place::{behind_links, folder_of};
use super::platform::{FileId, regular_metadata, standard_streams, write_back};
use super::sharing::{Identity, SharedOutput, keeps_ranges_apart};
use crate::base::error::Result;
use crate::comm::communicator::Communicator;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// A file that takes the place of its target when it is committed.
pub(super) struct Replacement {
    target: PathBuf,
    /// Those of the file that it replaces.
    permissions: Option<Permissions>,
    /// One that needs a name is made by the first write, so that a process that is killed in its solve leaves none.
    draft: Option<Draft>,
}

struct Draft {
    file: File,
    name: Name,
}

enum Name {
    /// The target is a device, a pipe or a standard stream, which can only be written to.
    Target,
    /// It has no name yet, so that not even a killed process leaves it behind.
    #[cfg(target_os = "linux")]
    None,
    Hidden(TempPath),
}

#[cfg(target_os = "linux")]
const OPEN_FILES: &str = "/proc/self/fd";

fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".krylith-");
    names
}

impl Draft {
    fn hidden(folder: &Path) -> io::Result<Self> {
        let (file, name) = hidden_names().make_in(folder, |name| File::create_new(name))?.into_parts();
        Ok(Draft { file, name: Name::Hidden(name) })
    }

    #[cfg(target_os = "linux")]
    fn nameless(folder: &Path) -> Option<Self> {
        use std::os::unix::fs::OpenOptionsExt;
        let open = || OpenOptions::new().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok();
        Some(Draft { file: Path::new(OPEN_FILES).is_dir().then(open)??, name: Name::None })
    }

    /// Only Linux can give such a file a name later.
    #[cfg(not(target_os = "linux"))]
    fn nameless(_: &Path) -> Option<Self> {
        None
    }

    /// Its hidden name in this folder, which a nameless draft gets now.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn hidden_name(&mut self, folder: &Path) -> io::Result<Option<&mut TempPath>> {
        #[cfg(target_os = "linux")]
        if matches!(self.name, Name::None) {
            use rustix::fs::{AtFlags, CWD, linkat};
            use std::os::fd::AsRawFd;
            let open = Path::new(OPEN_FILES).join(self.file.as_raw_fd().to_string());
            let link = |name: &Path| Ok(linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            self.name = Name::Hidden(hidden_names().make_in(folder, link)?.into_temp_path());
        }
        Ok(if let Name::Hidden(name) = &mut self.name { Some(name) } else { None })
    }
}

/// Standard output or error, if it goes to this file. Replacing that would lose what else is printed.
fn standard_stream(target: &Path) -> Option<File> {
    let target = FileId::at(target).ok()?;
    standard_streams().find(|stream| FileId::of(stream).is_ok_and(|own| own == target))
}

impl Replacement {
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::create_with(path, Draft::nameless)
    }

    fn create_with(path: &Path, nameless: fn(&Path) -> Option<Draft>) -> io::Result<Self> {
        let direct = |file| {
            Ok(Replacement { target: path.into(), permissions: None, draft: Some(Draft { file, name: Name::Target }) })
        };
        if let Some(file) = standard_stream(path) {
            return direct(file);
        }
        // This also refuses a folder, and a file that is protected against writing.
        let permissions = match OpenOptions::new().append(true).open(path) {
            Ok(file) => match regular_metadata(&file)? {
                Some(earlier) => Some(earlier.permissions()),
                None => return direct(file),
            },
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        let target = behind_links(path);
        if target.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut replacement = Replacement { target, permissions, draft: None };
        match nameless(folder_of(&replacement.target)) {
            Some(draft) => replacement.draft = Some(replacement.with_permissions(draft)?),
            // It shows whether one can be made.
            None => drop(replacement.hidden_draft()?),
        }
        Ok(replacement)
    }

    fn with_permissions(&self, draft: Draft) -> io::Result<Draft> {
        self.permissions.clone().map_or(Ok(()), |permissions| draft.file.set_permissions(permissions))?;
        Ok(draft)
    }

    fn hidden_draft(&self) -> io::Result<Draft> {
        self.with_permissions(Draft::hidden(folder_of(&self.target))?)
    }

    fn draft(&mut self) -> io::Result<&mut Draft> {
        let draft = self.draft.take().map_or_else(|| self.hidden_draft(), Ok)?;
        Ok(self.draft.insert(draft))
    }

    /// The identity and then the name of an empty draft, if others could write to it.
    fn publish(&mut self) -> Option<Vec<u8>> {
        let folder = folder_of(&self.target).to_owned();
        let draft = self.draft().ok().filter(|draft| keeps_ranges_apart(&draft.file))?;
        let name = draft.hidden_name(&folder).ok()??.file_name()?.to_str()?.to_owned();
        Some([bytemuck::bytes_of(&Identity::of(&draft.file)?), name.as_bytes()].concat())
    }

    /// Opens rank 0's `replacement` on every rank, if all find it beside their `path`. Collective.
    pub fn share(replacement: Option<&mut Self>, path: &Path, ranks: &Communicator) -> Result<Option<SharedOutput>> {
        let published = ranks.broadcast(replacement.and_then(Self::publish).unwrap_or_default(), 0)?;
        let Some((identity, name)) = published.split_at_checked(size_of::<Identity>()) else { return Ok(None) };
        let draft = folder_of(&behind_links(path)).join(&*String::from_utf8_lossy(name));
        let file = bytemuck::pod_read_unaligned::<Identity>(identity).open(&draft, File::options().write(true));
        let is_shared = !ranks.any(file.is_none())?;
        Ok(file.filter(|_| is_shared).map(SharedOutput::new))
    }

    pub fn commit(mut self) -> io::Result<()> {
        let target = self.target.clone();
        let draft = self.draft()?;
        if matches!(draft.name, Name::Target) {
            return Ok(());
        }
        // Some file systems report a full disk only now.
        write_back(&draft.file)?;
        if let Some(name) = draft.hidden_name(folder_of(&target))? {
            // On Windows, `TempPath::persist` could not replace a file that somebody is reading.
            fs::rename(&name, target)?;
            name.disable_cleanup(true);
        }
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft()?.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_draft_exists_only_while_it_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.txt");
        let state = || (fs::read_dir(folder.path()).unwrap().count(), fs::read_to_string(&path).unwrap());
        let create = || Replacement::create_with(&path, |_| None).unwrap();
        fs::write(&path, "earlier").unwrap();

        let mut abandoned = create();
        assert_eq!(state(), (1, "earlier".into()));
        abandoned.write_all(b"half").unwrap();
        assert_eq!(state(), (2, "earlier".into()));
        drop(abandoned);
        assert_eq!(state(), (1, "earlier".into()));

        for text in ["later", ""] {
            let mut replacement = create();
            replacement.write_all(text.as_bytes()).unwrap();
            replacement.commit().unwrap();
            assert_eq!(state(), (1, text.into()));
        }
        assert!(Replacement::create_with(&folder.path().join("missing/x.txt"), |_| None).is_err());
    }
}
