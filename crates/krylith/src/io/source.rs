//! A file's bytes, from a disk or a pipe, gzipped or not. UTF-16 comes as UTF-8.

use super::limits;
use super::platform::{FileExt, regular_metadata};
use super::read_failed;
use super::sharing::Identity;
use crate::base::error::{Error, ErrorKind, Result};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

const BUFFER_BYTES: usize = 1 << 16;
/// Enough for a tar archive's mark, and for the first lines of a text.
const START_BYTES: u64 = 1024;

pub(super) type Stream = Box<dyn BufRead + Send>;

pub(super) struct Source {
    /// The first few bytes, by which formats are told apart. `stream` has them too.
    pub start: Vec<u8>,
    pub stream: Stream,
    /// The size on disk; unknown for a pipe.
    size: Option<u64>,
    /// The same, but for an archive's member the archive's, so that packing twice gains no room.
    pub packed_size: Option<u64>,
    /// The file, if it holds the stream's bytes as they are.
    plain: Option<Contents>,
}

/// Bytes that can be read at several places at once.
#[derive(Clone)]
pub(super) struct Contents {
    file: Arc<File>,
    offset: u64,
    pub len: u64,
}

/// A reader with a position of its own.
#[derive(Clone)]
pub(super) struct Reader {
    contents: Contents,
    at: u64,
}

fn peek(mut reader: impl Read + Send + 'static) -> Result<(Vec<u8>, Stream)> {
    let mut start = Vec::new();
    reader.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(read_failed)?;
    Ok((start.clone(), Box::new(BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(reader)))))
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::new(ErrorKind::Io, format!("cannot open: {cause}")))?;
        let size = regular_metadata(&file).map_err(read_failed)?.map(|found| found.len());
        let file = Arc::new(file);
        let (start, stream) = peek(file.clone())?;
        let plain = size.map(|len| Contents { file, offset: 0, len });
        Self::decoded(Source { start, stream, size, packed_size: size, plain })
    }

    pub fn of_member(contents: Contents, packed_size: Option<u64>) -> Result<Self> {
        let (start, stream) = peek(contents.reader(0))?;
        Self::decoded(Source { start, stream, size: Some(contents.len), packed_size, plain: Some(contents) })
    }

    fn decoded(mut source: Source) -> Result<Self> {
        if let [0x1f, 0x8b, ..] = source.start[..] {
            ((source.start, source.stream), source.plain) = (peek(MultiGzDecoder::new(source.stream))?, None);
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = source.start[..] {
            ((source.start, source.stream), source.plain) = (peek(DecodeReaderBytes::new(source.stream))?, None);
        }
        Ok(source)
    }

    /// Whether the file on the disk holds the stream's bytes as they are.
    pub fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    /// A bound on the stream's length.
    pub fn most_bytes(&self) -> u64 {
        let ratio = if self.is_plain() { 1 } else { limits::DEFLATE_RATIO };
        self.size.map_or(u64::MAX, |size| size.saturating_mul(ratio))
    }

    /// The stream's length that is still taken for real data, unless it is a pipe.
    pub fn most_unpacked(&self) -> Option<u64> {
        self.packed_size.map(limits::unpacked_bytes)
    }

    /// The most that may be unpacked from it to a temporary file.
    pub fn most_copied(&self) -> u64 {
        self.most_unpacked().unwrap_or(limits::PIPED_BYTES)
    }

    /// The whole file. A pipe or a gzipped file goes to a nameless temporary file first, starting
    /// with the bytes that were `taken` from the stream.
    pub fn into_contents(self, taken: &[u8]) -> Result<Contents> {
        if let Some(contents) = self.plain {
            return Ok(contents);
        }
        let most = self.most_copied();
        Contents::copy_of(&mut taken.chain(self.stream), most)
    }
}

impl Contents {
    /// A nameless temporary file with the rest of a stream, of at most `most` bytes.
    pub fn copy_of(stream: &mut dyn BufRead, most: u64) -> Result<Self> {
        let no_room = |cause| Error::new(ErrorKind::Io, format!("cannot make a temporary copy: {cause}"));
        let file = tempfile::tempfile().map_err(no_room)?;
        let mut len = 0;
        loop {
            let piece = stream.fill_buf().map_err(read_failed)?;
            let count = piece.len();
            if count == 0 {
                return Ok(Contents { file: Arc::new(file), offset: 0, len });
            }
            file.write_all_at(piece, len).map_err(no_room)?;
            stream.consume(count);
            len += count as u64;
            if len > most {
                return Err(limits::expands_past(most));
            }
        }
    }

    /// So many bytes from `at` on, if they are all there.
    pub fn slice(&self, at: u64, len: u64) -> Option<Self> {
        (at.checked_add(len)? <= self.len).then(|| Contents { file: self.file.clone(), offset: self.offset + at, len })
    }

    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&self.file)
    }

    /// Those of the file at `path`, if it has this identity.
    pub fn of_same(path: &Path, identity: &Identity) -> Option<Self> {
        let file = identity.open(path, File::options().read(true))?;
        Some(Contents { offset: 0, len: file.metadata().ok()?.len(), file: Arc::new(file) })
    }

    pub fn reader(&self, at: u64) -> Reader {
        Reader { contents: self.clone(), at }
    }

    pub fn buffered(&self, at: u64) -> BufReader<Reader> {
        BufReader::with_capacity(BUFFER_BYTES, self.reader(at))
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Contents { file, offset, len } = &self.contents;
        let wanted = len.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        let count = if wanted > 0 { file.read_at(&mut buffer[..wanted], offset + self.at)? } else { 0 };
        self.at += count as u64;
        Ok(count)
    }
}

impl io::Seek for Reader {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let target = match to {
            io::SeekFrom::Start(at) => Some(at),
            io::SeekFrom::End(step) => self.contents.len.checked_add_signed(step),
            io::SeekFrom::Current(step) => self.at.checked_add_signed(step),
        };
        self.at = target.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
