//! The size limits of `docs/formats.md`.

use crate::backend::cpu::memory;
use crate::base::error::{Error, ErrorKind, Result};
use crate::comm::communicator::Communicator;

pub(super) const LINE_BYTES: usize = 1 << 20;
pub(super) const KEPT_COMMENT_BYTES: usize = 1 << 14;
pub(super) const VECTORS: usize = 1 << 20;
/// In a MATLAB file or one of its structs.
pub(super) const VARIABLES: usize = 1 << 16;
/// The headers and names of a tar archive's members.
pub(super) const LISTING_BYTES: u64 = 16 << 20;
pub(super) const NODES: usize = 1 << 48;
/// The most that is copied from a pipe, for a format that cannot be read as it comes.
pub(super) const PIPED_BYTES: u64 = 1 << 30;
/// Deflate cannot pack more bytes than this into one.
pub(super) const DEFLATE_RATIO: u64 = 1032;

pub(super) fn past_limit(message: String) -> Error {
    Error::new(ErrorKind::OutOfMemory, message)
}

/// Stops text that goes on and on without data.
pub(super) fn check_filler(bytes: usize, numbers: usize) -> Result<()> {
    match bytes <= (64 << 20) + 256 * numbers {
        true => Ok(()),
        false => Err(past_limit(format!(
            "{bytes} bytes of text hold only {numbers} numbers, which is past the limit of 64 MiB and 256 bytes a number"
        ))),
    }
}

/// The most that a compressed file may unpack to.
pub(super) fn unpacked_bytes(packed: u64) -> u64 {
    (256 << 20) + packed.saturating_mul(100)
}

pub(super) fn expands_past(most: u64) -> Error {
    past_limit(format!(
        "it expands past the limit of {} MiB: if that is right, give it as an uncompressed file",
        most >> 20
    ))
}

/// Stops a header that would have memory spent on rows that are all but empty.
pub(super) fn check_sparsity(rows: usize, entries: usize) -> Result<()> {
    match rows <= entries.saturating_mul(16).saturating_add(1 << 24) {
        true => Ok(()),
        false => Err(past_limit(format!(
            "{rows} rows with only {entries} entries are past the limit of 2^24 rows and 16 an entry: are the sizes right?"
        ))),
    }
}

/// Fails unless a rank's share of `bytes` could fit in its memory. Collective.
pub(super) fn check_memory(communicator: &Communicator, bytes: f64, what: std::fmt::Arguments) -> Result<()> {
    let (share, ceiling) = (bytes / communicator.size() as f64, memory::ceiling() as f64);
    let place = if communicator.size() > 1 { " on each rank" } else { "" };
    communicator.agree(match share <= ceiling {
        true => Ok(()),
        false => Err(past_limit(format!(
            "out of memory: {what} need {:.0} MB{place}, but this process can have only {:.0} MB",
            share / 1e6,
            ceiling / 1e6
        ))),
    })
}
