//! Finds whether all ranks see one file, and lets each write its own byte ranges of it.

use super::platform::{FileExt, FileId, open_at_once, timestamps, write_back};
use super::relay::Emit;
use super::write_failed;
use crate::base::error::Result;
use crate::comm::collectives::digest;
use crate::comm::communicator::Communicator;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::fs::{File, OpenOptions};
use std::path::Path;

const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 256;

/// What tells a file from another of its name on another machine, even from a copy. The device's number is no part of
/// it, since each machine has its own for a shared file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct Identity {
    inode: u64,
    len: u64,
    timestamps: [i64; 4],
    /// Of bytes from all over it.
    digest: u64,
}

impl Identity {
    pub fn of(file: &File) -> Option<Self> {
        let found = file.metadata().ok()?;
        let len = found.len();
        let mut sampled = Vec::new();
        for at in (0..len).step_by(len.div_ceil(SAMPLES).max(SAMPLE_BYTES) as usize) {
            let mut run = vec![0; SAMPLE_BYTES.min(len - at) as usize];
            file.read_exact_at(&mut run, at).ok()?;
            sampled.extend(run);
        }
        Some(Identity {
            inode: FileId::of(file).ok()?.inode,
            len,
            timestamps: timestamps(&found),
            digest: digest(sampled.into_iter().map(usize::from)),
        })
    }

    /// The file at `path`, if it is this one. Whatever else is there stays unopened: a pipe would wait, or lose data.
    pub fn open(&self, path: &Path, access: &mut OpenOptions) -> Option<File> {
        if !path.is_file() || FileId::at(path).ok()?.inode != self.inode {
            return None;
        }
        let file = open_at_once(path, access).ok()?;
        (Identity::of(&file)? == *self).then_some(file)
    }
}

/// Whether ranges that several machines write side by side all arrive. The clients of some file systems write back
/// whole pages or whole files, and so undo each other's work.
pub(super) fn keeps_ranges_apart(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    {
        const NFS: u32 = 0x6969;
        const SMB: [u32; 3] = [0x517b, 0xff53_4d42, 0xfe53_4d42];
        const FUSE: u32 = 0x6573_5546;
        const PLAN_9: u32 = 0x0102_1997;
        const AFS: [u32; 2] = [0x5346_414f, 0x6b41_4653];
        let is_unfit = |kind: u32| matches!(kind, NFS | FUSE | PLAN_9) || SMB.contains(&kind) || AFS.contains(&kind);
        rustix::fs::fstatfs(file).is_ok_and(|system| !is_unfit(system.f_type as u32))
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = file;
        false
    }
}

/// A new file that every rank has open.
pub(super) struct SharedOutput {
    file: File,
    /// The bytes that all have written.
    len: u64,
}

impl SharedOutput {
    pub fn new(file: File) -> Self {
        SharedOutput { file, len: 0 }
    }

    /// Appends what each rank produces, in rank order. It runs twice, first to find the ranges. Collective.
    pub fn append(&mut self, ranks: &Communicator, produce: &dyn Fn(Emit) -> Result<()>) -> Result<()> {
        let mut own = 0;
        ranks.agree(produce(&mut |bytes| {
            own += bytes.len() as u64;
            Ok(())
        }))?;
        let lengths = ranks.all_gather(own)?;
        let mut at = self.len + lengths[..ranks.rank()].iter().sum::<u64>();
        self.len += lengths.iter().sum::<u64>();
        ranks.agree(produce(&mut |bytes| {
            self.file.write_all_at(&bytes, at).map_err(write_failed)?;
            at += bytes.len() as u64;
            Ok(())
        }))
    }

    /// Returns once all ranks' bytes are on the disk. Collective.
    pub fn finish(self, ranks: &Communicator) -> Result<()> {
        let synced = write_back(&self.file).map_err(write_failed);
        drop(self.file);
        ranks.agree(synced)
    }
}
