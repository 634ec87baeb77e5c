//! Prefix sums and a stable sort, from which set-up on the device is built.

use super::launch::{Source, arguments, source};
use super::memory::Buffer;
use super::{GROUP, Gpu};
use crate::base::error::Result;

pub(super) const SORT: Source = source!("sort.c");
/// The items of one group; `GROUP` times `SCAN_RUN`, or times `SORT_ROUNDS`, in the kernels.
const TILE: usize = 8 * GROUP;

/// Keys in order (`u32`), and where each came from (`u64`).
pub(super) struct Sorted {
    pub keys: Buffer,
    pub origins: Buffer,
}

impl Gpu {
    /// Replaces each `u64` by the sum of those before it.
    fn scan(&self, items: &Buffer) -> Result<()> {
        let len = items.bytes() / 8;
        let tiles = len.div_ceil(TILE);
        let before = (tiles > 1).then(|| self.allocate::<u64>(tiles)).transpose()?;
        // SAFETY: `before` has an item for each tile.
        unsafe {
            if let Some(totals) = &before {
                self.launch(SORT, "total_tiles", tiles * GROUP, &arguments![len, items, totals])?;
                self.scan(totals)?;
            }
            self.launch(SORT, "scan_tiles", tiles * GROUP, &arguments![len, items, before.as_ref()])
        }
    }

    /// Turns `u64` counts, followed by a zero, into offsets. Returns the total.
    pub(super) fn offsets_from_counts(&self, counts: &Buffer) -> Result<usize> {
        self.scan(counts)?;
        self.item(counts, counts.bytes() / 8 - 1)
    }

    /// Sorts `u32` keys that are at most `greatest`, keeping equal ones in order. `origins` move with
    /// them; by default they are 0, 1, 2 and so on.
    pub(super) fn sort(&self, keys: &Buffer, origins: Option<&Buffer>, greatest: usize) -> Result<Sorted> {
        self.sort_first(keys.bytes() / 4, keys, origins, greatest)
    }

    /// The same for the first `len` keys. Those whose bits are all set may be above `greatest`.
    pub(super) fn sort_first(
        &self,
        len: usize,
        keys: &Buffer,
        origins: Option<&Buffer>,
        greatest: usize,
    ) -> Result<Sorted> {
        let keys = keys.holding::<u32>(len);
        let origins = origins.map(|origins| origins.holding::<u64>(len));
        let tiles = len.div_ceil(TILE);
        let places = self.allocate::<u64>(256 * tiles)?;
        let pass = |shift: usize, keys: &Buffer, origins: Option<&Buffer>| -> Result<Sorted> {
            let sorted = Sorted { keys: self.allocate::<u32>(len)?, origins: self.allocate::<u64>(len)? };
            let moves = arguments![len, tiles, shift, keys, origins, places, sorted.keys, sorted.origins];
            // SAFETY: `places` has a count for each byte value and tile, whose scan is a permutation.
            unsafe {
                self.launch(SORT, "count_bytes", tiles * GROUP, &arguments![len, tiles, shift, keys, places])?;
                self.scan(&places)?;
                self.launch(SORT, "sort_by_byte", tiles * GROUP, &moves)?;
            }
            Ok(sorted)
        };
        let mut later_bytes = [8, 16, 24].into_iter().filter(|shift| greatest >> shift > 0);
        later_bytes.try_fold(pass(0, keys, origins)?, |sorted, shift| pass(shift, &sorted.keys, Some(&sorted.origins)))
    }
}
