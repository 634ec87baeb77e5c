//! Device memory that is kept for reuse. Allocating is slow, and with CUDA freeing also waits for the device.
//!
//! A block may be reused at once, since its next user's commands come later in the queue.

use super::drivers::{Driver, Handle};
use crate::base::error::{Result, invalid};
use std::collections::VecDeque;
use std::sync::Arc;

const LIMIT_VARIABLE: &str = "KRYLITH_DEVICE_POOL_MB";
/// Keeps the search for a block short.
const MOST_BLOCKS: usize = 1024;

/// One allocation of the driver's.
pub(super) struct Block {
    driver: Arc<dyn Driver>,
    pub handle: Handle,
    bytes: usize,
}

impl Block {
    pub fn new(driver: &Arc<dyn Driver>, bytes: usize) -> Result<Self> {
        Ok(Block { driver: driver.clone(), handle: driver.allocate(bytes)?, bytes })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the memory is this driver's, and is freed once.
        unsafe { self.driver.free(self.handle) }
    }
}

pub(super) struct Pool {
    /// The longest unused first.
    spare: VecDeque<Block>,
    bytes: usize,
    most_bytes: usize,
}

impl Pool {
    pub fn new(most_bytes: usize) -> Self {
        Pool { spare: VecDeque::new(), bytes: 0, most_bytes }
    }

    /// With the limit of the environment, or else an eighth of a device's memory.
    pub fn for_device(memory: usize) -> Result<Self> {
        let Some(given) = std::env::var_os(LIMIT_VARIABLE).filter(|given| !given.is_empty()) else {
            return Ok(Self::new(memory / 8));
        };
        match given.to_str().and_then(|text| text.parse::<usize>().ok()) {
            Some(megabytes) => Ok(Self::new(megabytes.saturating_mul(1_000_000))),
            None => Err(invalid!("{LIMIT_VARIABLE} must be a whole number of megabytes, not {given:?}")),
        }
    }

    /// The smallest block that holds these bytes, unless it would waste much.
    pub fn take(&mut self, bytes: usize) -> Option<Block> {
        let fitting = bytes..=bytes.saturating_add(bytes / 4 + (1 << 16));
        let candidates = self.spare.iter().enumerate().filter(|(_, block)| fitting.contains(&block.bytes));
        let (best, _) = candidates.min_by_key(|(_, block)| block.bytes)?;
        self.remove(best)
    }

    /// Frees the oldest blocks if it is then too full.
    pub fn keep(&mut self, block: Block) {
        if block.bytes > self.most_bytes {
            return;
        }
        self.bytes += block.bytes;
        self.spare.push_back(block);
        while self.bytes > self.most_bytes || self.spare.len() > MOST_BLOCKS {
            self.remove(0);
        }
    }

    /// Frees all blocks, and says whether there were any.
    pub fn release(&mut self) -> bool {
        self.spare.clear();
        std::mem::take(&mut self.bytes) > 0
    }

    fn remove(&mut self, position: usize) -> Option<Block> {
        self.spare.remove(position).inspect(|block| self.bytes -= block.bytes)
    }
}
