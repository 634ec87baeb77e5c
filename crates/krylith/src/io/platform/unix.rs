//! Files on Linux and macOS.

use super::FileId;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

pub(in crate::io) use std::os::unix::fs::FileExt;

impl FileId {
    fn from_metadata(found: Metadata) -> Self {
        FileId { device: found.dev(), inode: found.ino() }
    }

    pub fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::from_metadata)
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(Self::from_metadata)
    }
}

/// `None` for a device or a pipe.
pub(in crate::io) fn regular_metadata(file: &File) -> io::Result<Option<Metadata>> {
    Ok(Some(file.metadata()?).filter(Metadata::is_file))
}

/// When the contents and the file's record last changed.
pub(in crate::io) fn timestamps(file: &Metadata) -> [i64; 4] {
    [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]
}

/// Does not wait for the other end of a pipe.
pub(in crate::io) fn open_at_once(path: &Path, access: &mut OpenOptions) -> io::Result<File> {
    access.custom_flags(libc::O_NONBLOCK).open(path)
}

/// Duplicates of standard output and error.
pub(in crate::io) fn standard_streams() -> impl Iterator<Item = File> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    streams.into_iter().flatten().map(File::from)
}

/// Waits until the file system has the data. On macOS, `sync_data` asks for more than a network share offers.
pub(in crate::io) fn write_back(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fsync(file)?)
}
