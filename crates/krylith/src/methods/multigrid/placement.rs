//! Which ranks hold a coarse level. Once their shares are so small that a product costs less than its messages,
//! neighbouring ranks hand theirs to one of them.

use super::level::SetupLevel;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;

/// What a coarse node is expected to be tied to.
const NEIGHBOURS: usize = 30;
/// The entries whose product takes as long as an exchange with a few neighbours. On a device that includes the wait.
const LEAST_ENTRIES: usize = 40_000;
const LEAST_ENTRIES_ON_DEVICE: usize = 1_000_000;
/// A gathered level has so many times that on each rank, which makes the move worth its cost.
const GAIN: usize = 4;

/// For aggregates with `count` unknowns each, whose roots are in the layout `by_root`.
pub(super) fn coarse_layout<D: Scalar>(level: &SetupLevel<D>, by_root: &Layout, count: usize) -> Result<Layout> {
    let least = if level.context.has_gpu() { LEAST_ENTRIES_ON_DEVICE } else { LEAST_ENTRIES };
    let counts = gathered(by_root, by_root.global_len() * count * count * NEIGHBOURS / least);
    Layout::from_counts(counts, level.context.communicator().rank())
}

/// The number of ranks that own anything.
pub(super) fn holders(layout: &Layout) -> usize {
    (0..layout.ranks()).filter(|&rank| !layout.owned_by(rank).is_empty()).count()
}

/// Each rank's count, if there is enough work for so many ranks.
fn gathered(layout: &Layout, enough_for: usize) -> Vec<usize> {
    let mut counts: Vec<usize> = (0..layout.ranks()).map(|rank| layout.owned_by(rank).len()).collect();
    let holders: Vec<usize> = (0..counts.len()).filter(|&rank| counts[rank] > 0).collect();
    if enough_for >= holders.len() {
        return counts;
    }
    for group in holders.chunks(holders.len().div_ceil((enough_for / GAIN).max(1))) {
        counts[group[0]] = group.iter().map(|&rank| std::mem::take(&mut counts[rank])).sum();
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_shares_go_to_the_first_rank_of_each_group() {
        let layout = Layout::from_counts([0, 1, 2, 0, 3, 4, 5, 6, 7, 8, 9, 10], 0).unwrap();
        assert_eq!(gathered(&layout, 10), [0, 1, 2, 0, 3, 4, 5, 6, 7, 8, 9, 10]);
        assert_eq!(gathered(&layout, 9), [0, 15, 0, 0, 0, 0, 0, 40, 0, 0, 0, 0]);
        assert_eq!(gathered(&layout, 0), [0, 55, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    }
}
