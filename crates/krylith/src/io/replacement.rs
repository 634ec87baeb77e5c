//! Puts a new file in place whole, or not at all.

use super::place::{behind_links, folder_of};
use super::sharing::{Identity, SharedOutput, keeps_ranges_apart};
use crate::base::error::Result;
use crate::comm::communicator::Communicator;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// A file that takes the place of its target when it is committed.
pub(super) struct Replacement {
    file: File,
    target: PathBuf,
    draft: Draft,
}

enum Draft {
    /// The target is a device, a pipe or a standard stream, which can only be written to.
    None,
    /// It has no name yet, so that not even a killed process leaves it behind.
    Nameless,
    Named(TempPath),
}

fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".krylith-");
    names
}

fn open_files() -> &'static Path {
    Path::new("/proc/self/fd")
}

fn nameless(folder: &Path) -> Option<File> {
    #[cfg(target_os = "linux")]
    if open_files().is_dir() {
        return OpenOptions::new().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok();
    }
    None
}

/// Standard output or error, if it goes to this file. Replacing that would lose what else is printed.
fn standard_stream(target: &Metadata) -> Option<File> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let is_target =
        |file: &File| file.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (target.dev(), target.ino()));
    streams.into_iter().flatten().map(File::from).find(is_target)
}

impl Replacement {
    pub fn create(path: &Path) -> io::Result<Self> {
        let earlier = match fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(earlier) = &earlier {
            if let Some(file) = standard_stream(earlier) {
                return Ok(Replacement { file, target: path.into(), draft: Draft::None });
            }
            // This also refuses a folder, and a file that is protected against writing.
            let file = OpenOptions::new().append(true).open(path)?;
            if !file.metadata()?.is_file() {
                return Ok(Replacement { file, target: path.into(), draft: Draft::None });
            }
        }
        let target = behind_links(path);
        if target.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let (file, draft) = match nameless(folder_of(&target)) {
            Some(file) => (file, Draft::Nameless),
            None => {
                let named = hidden_names().make_in(folder_of(&target), |name| File::create_new(name))?;
                let (file, name) = named.into_parts();
                (file, Draft::Named(name))
            }
        };
        earlier.map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))?;
        Ok(Replacement { file, target, draft })
    }

    /// Gives a nameless draft a hidden name.
    fn name_draft(&mut self) -> io::Result<()> {
        use rustix::fs::{AtFlags, CWD, linkat};
        use std::os::fd::AsRawFd;
        if matches!(self.draft, Draft::Nameless) {
            let open = open_files().join(self.file.as_raw_fd().to_string());
            let link = |name: &Path| Ok(linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            self.draft = Draft::Named(hidden_names().make_in(folder_of(&self.target), link)?.into_temp_path());
        }
        Ok(())
    }

    /// The identity and then the name of an empty draft, if others could write to it.
    fn publish(&mut self) -> Option<Vec<u8>> {
        keeps_ranges_apart(&self.file).then(|| self.name_draft().ok())??;
        let Draft::Named(name) = &self.draft else { return None };
        Some([bytemuck::bytes_of(&Identity::of(&self.file)?), name.file_name()?.as_bytes()].concat())
    }

    /// Opens rank 0's `replacement` on every rank, if all find it beside their `path`. Collective.
    pub fn share(replacement: Option<&mut Self>, path: &Path, ranks: &Communicator) -> Result<Option<SharedOutput>> {
        let published = ranks.broadcast(replacement.and_then(Self::publish).unwrap_or_default(), 0)?;
        let Some((identity, name)) = published.split_at_checked(size_of::<Identity>()) else { return Ok(None) };
        let draft = folder_of(&behind_links(path)).join(OsStr::from_bytes(name));
        let file = bytemuck::pod_read_unaligned::<Identity>(identity).open(&draft, File::options().write(true));
        let is_shared = !ranks.any(file.is_none())?;
        Ok(file.filter(|_| is_shared).map(SharedOutput::new))
    }

    pub fn commit(mut self) -> io::Result<()> {
        if matches!(self.draft, Draft::None) {
            return Ok(());
        }
        // Some file systems report a full disk only now.
        self.file.sync_data()?;
        self.name_draft()?;
        if let Draft::Named(name) = self.draft {
            name.persist(&self.target)?;
        }
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
