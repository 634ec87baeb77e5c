//! Files on Windows.

use super::FileId;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt as _, MetadataExt};
use std::os::windows::io::AsHandle;
use std::path::Path;
use winapi_util::{Handle, file};

/// Unix's calls of these names. Here they also move the file's own position.
pub(in crate::io) trait FileExt {
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize>;
    fn read_exact_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], at: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        self.seek_read(buffer, at)
    }

    fn read_exact_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        let mut read = 0;
        while read < buffer.len() {
            match self.seek_read(&mut buffer[read..], at + read as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => read += count,
            }
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match self.seek_write(&bytes[written..], at + written as u64)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => written += count,
            }
        }
        Ok(())
    }
}

impl FileId {
    pub fn of(file: &File) -> io::Result<Self> {
        let found = file::information(file)?;
        Ok(FileId { device: found.volume_serial_number(), inode: found.file_index() })
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(Handle::from_path_any(path)?.as_file())
    }
}

/// `None` for a device, which has no metadata, or a pipe, whose metadata are those of a file.
pub(in crate::io) fn regular_metadata(file: &File) -> io::Result<Option<Metadata>> {
    file::typ(file)?.is_disk().then(|| file.metadata()).transpose()
}

/// When the contents last changed, and when the file was made.
pub(in crate::io) fn timestamps(file: &Metadata) -> [i64; 4] {
    [file.last_write_time() as i64, 0, file.creation_time() as i64, 0]
}

/// Opening a pipe never waits here.
pub(in crate::io) fn open_at_once(path: &Path, access: &mut OpenOptions) -> io::Result<File> {
    access.open(path)
}

/// Duplicates of standard output and error.
pub(in crate::io) fn standard_streams() -> impl Iterator<Item = File> {
    let streams = [io::stdout().as_handle().try_clone_to_owned(), io::stderr().as_handle().try_clone_to_owned()];
    streams.into_iter().flatten().map(File::from)
}

/// Waits until the file system has the data.
pub(in crate::io) fn write_back(file: &File) -> io::Result<()> {
    file.sync_data()
}
