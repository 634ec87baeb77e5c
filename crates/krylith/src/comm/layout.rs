//! Which rank owns which rows.

use super::collectives::digest;
use super::communicator::Communicator;
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::base::random::hash;
use std::ops::Range;
use std::sync::Arc;

/// Local indices are 32 bits wide, and signed on GPUs.
pub(crate) const MOST_LOCAL_ROWS: usize = i32::MAX as usize;

/// The rows `0..len`, cut into one run per rank. A rank may own nothing, and at most 2³¹ − 1 rows.
///
/// ```
/// use krylith::{Communicator, Layout};
///
/// let layout = Layout::even(&Communicator::single(), 12, 3)?;
/// assert_eq!((layout.owned(), layout.owner(7)), (0..12, Some(0)));
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// A hash of `starts`, by which layouts are compared in a time that does not grow with the job.
    digest: u64,
    starts: Starts,
    rank: usize,
    owned: Range<usize>,
}

/// Each rank's first row, and the number of rows.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Starts {
    OneRank([usize; 2]),
    Several(Arc<[usize]>),
}

impl std::ops::Deref for Starts {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match self {
            Starts::OneRank(starts) => starts,
            Starts::Several(starts) => starts,
        }
    }
}

impl Layout {
    /// Shares `len` rows as evenly as whole blocks of `block_size` rows allow. Sends nothing.
    pub fn even(communicator: &Communicator, len: usize, block_size: usize) -> Result<Self> {
        ensure!(
            block_size > 0 && len.is_multiple_of(block_size),
            "the block size {block_size} does not divide the {len} rows"
        );
        let blocks = len / block_size;
        let ranks = communicator.size();
        let counts = (0..ranks).map(|rank| (blocks / ranks + usize::from(rank < blocks % ranks)) * block_size);
        Self::from_counts(counts, communicator.rank())
    }

    /// Gives this rank `local_len` rows, after those of the ranks before it. Collective.
    pub fn from_local_len(communicator: &Communicator, local_len: usize) -> Result<Self> {
        if communicator.size() == 1 {
            return Self::from_counts([local_len], 0);
        }
        Self::from_counts(communicator.all_gather_alike(local_len)?, communicator.rank())
    }

    pub(crate) fn from_counts(counts: impl IntoIterator<Item = usize>, rank: usize) -> Result<Self> {
        let mut end = 0;
        let mut ends = counts.into_iter().map(|count| {
            if count > MOST_LOCAL_ROWS {
                let message = format!("{count} rows on one rank are past the limit of {MOST_LOCAL_ROWS}");
                return Err(Error::new(ErrorKind::OutOfMemory, message));
            }
            end += count;
            Ok(end)
        });
        let first = ends.next().expect("at least one rank")?;
        let others = ends.collect::<Result<Vec<_>>>()?;
        let starts = match others.is_empty() {
            true => Starts::OneRank([0, first]),
            false => Starts::Several([0, first].into_iter().chain(others).collect()),
        };
        let owned = starts[rank]..starts[rank + 1];
        Ok(Layout { digest: digest(starts.iter().copied()), starts, rank, owned })
    }

    /// The number of rows on all ranks together.
    #[inline]
    pub fn global_len(&self) -> usize {
        self.starts[self.ranks()]
    }

    /// The number of rows that this rank owns.
    #[inline]
    pub fn local_len(&self) -> usize {
        self.owned().len()
    }

    /// The global rows that this rank owns.
    #[inline]
    pub fn owned(&self) -> Range<usize> {
        self.owned.clone()
    }

    /// This rank's part of a seeded sample of all blocks of `size` rows, by their local numbers.
    pub(crate) fn sample(&self, seed: u64, count: usize, size: usize) -> impl Iterator<Item = usize> + use<> {
        let Range { start, end } = self.owned();
        let blocks = (self.global_len() / size).max(1);
        let firsts = (0..count as u64).map(move |k| hash(seed, k) as usize % blocks * size);
        firsts.filter(move |row| (start..end).contains(row)).map(move |row| (row - start) / size)
    }

    /// The rank that owns a global row, or `None` past the end.
    pub fn owner(&self, row: usize) -> Option<usize> {
        (row < self.global_len()).then(|| self.starts.partition_point(|&start| start <= row) - 1)
    }

    #[inline]
    pub(crate) fn ranks(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub(crate) fn owned_by(&self, rank: usize) -> Range<usize> {
        self.starts[rank]..self.starts[rank + 1]
    }

    pub(crate) fn has_whole_blocks(&self, size: usize) -> bool {
        self.starts.iter().all(|start| start.is_multiple_of(size))
    }

    /// Fails, alike on every rank, unless each rank owns whole blocks.
    pub(crate) fn check_block_size(&self, size: usize) -> Result<()> {
        let len = self.global_len();
        ensure!(size > 0 && len.is_multiple_of(size), "the block size {size} does not divide the {len} rows");
        let cut = self.starts.iter().find(|start| !start.is_multiple_of(size));
        ensure!(cut.is_none(), "a block of {size} rows is split between ranks, after row {}", cut.unwrap_or(&0));
        Ok(())
    }

    /// Fails, alike on every rank, unless `found` is this layout.
    #[inline(always)]
    pub(crate) fn check_same(&self, found: &Layout, what: &str) -> Result<()> {
        if self.digest == found.digest && self.owned() == found.owned() {
            Ok(())
        } else {
            Err(self.misfit(found, what))
        }
    }

    #[cold]
    fn misfit(&self, found: &Layout, what: &str) -> Error {
        let len = found.global_len();
        match self.global_len() {
            needed if needed != len => invalid!("{what} has {len} rows, but {needed} are needed"),
            _ => invalid!("{what} has its {len} rows spread over the ranks in another way than is needed"),
        }
    }

    /// Fails unless all ranks made the layout from the same sizes. Collective.
    pub(crate) fn check_agreed(&self, communicator: &Communicator) -> Result<()> {
        ensure!(communicator.alike(self.digest)?, "the ranks made their layouts from different sizes");
        Ok(())
    }

    /// Fails unless the layout was made for this communicator.
    #[inline]
    pub(crate) fn check_for(&self, communicator: &Communicator) -> Result<()> {
        let fits = (self.ranks(), self.rank) == (communicator.size(), communicator.rank());
        ensure!(fits, "the layout was made for another communicator than the context's");
        Ok(())
    }
}
