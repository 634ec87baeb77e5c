//! The ranks that share a machine, and each one's share of its cores.

use super::launcher::Environment;
use std::cell::Cell;
use std::fs::read_to_string;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Node {
    /// This rank's place among the node's ranks, and their number.
    pub ranks: (usize, usize),
    /// How many of them, this one included, are known to be bound to the same cores.
    sharers: usize,
}

#[derive(Clone, Copy)]
struct Cores {
    usable: usize,
    bound: usize,
    online: usize,
}

impl Cores {
    fn find() -> Self {
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let count = |runs: Option<Vec<Range<usize>>>| runs.map_or(usable, |runs| runs.iter().map(Range::len).sum());
        let online = read_to_string("/sys/devices/system/cpu/online").ok().and_then(|list| parse_cores(&list));
        Cores { usable, bound: count(bound_cores()), online: count(online) }
    }
}

impl Node {
    /// From what one communicator sees. A part of the job shares the node with the other parts, of
    /// which only the launcher knows.
    pub fn new(ranks: (usize, usize), sharers: usize) -> Self {
        let all = Environment::OWN.place_on_node();
        Node { ranks: all.filter(|all| all.1 > ranks.1).unwrap_or(ranks), sharers }
    }

    /// The cores that this rank can keep busy without slowing another. Finding them takes several files, so
    /// that is done again only if the number of cores that the thread is `bound` to has changed.
    pub fn cores(self, bound: Option<usize>) -> usize {
        thread_local!(static KNOWN: Cell<Option<(Option<usize>, Cores)>> = const { Cell::new(None) });
        let cores = KNOWN.get().filter(|known| known.0 == bound).map_or_else(Cores::find, |known| known.1);
        KNOWN.set(Some((bound, cores)));
        self.share(cores.usable, cores.bound, cores.online)
    }

    fn share(self, usable: usize, bound: usize, online: usize) -> usize {
        // Fewer usable cores than bound ones mean a container's quota, on which all ranks draw.
        let pool = if usable < bound { usable } else { online };
        (usable / self.sharers).min(pool / self.ranks.1).max(1)
    }
}

/// The cores that this thread may run on, where the system tells.
pub(super) fn bound_cores() -> Option<Vec<Range<usize>>> {
    let status = read_to_string("/proc/thread-self/status").ok()?;
    parse_cores(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?)
}

/// A list such as `0-3,8`.
fn parse_cores(list: &str) -> Option<Vec<Range<usize>>> {
    let run = |run: &str| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        Some(first.parse().ok()?..last.parse::<usize>().ok()? + 1)
    };
    list.trim().split(',').map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_ranks_share_what_they_may_use_of_64_cores() {
        for (how, sharers, usable, bound, threads) in [
            ("unbound", 4, 64, 64, 16),
            ("unbound, each in a communicator of its own", 1, 64, 64, 16),
            ("bound to sockets", 2, 32, 32, 16),
            ("bound to three cores each", 1, 3, 3, 3),
            ("unbound within an allocation of 8", 4, 8, 8, 2),
            ("under a quota of 8", 4, 8, 64, 2),
            ("bound to sockets under a quota of 8", 2, 8, 32, 2),
            ("on fewer cores than ranks", 4, 2, 2, 1),
        ] {
            assert_eq!(Node { ranks: (0, 4), sharers }.share(usable, bound, 64), threads, "{how}");
        }
        assert_eq!(parse_cores("\t0-3,8\n"), Some(vec![0..4, 8..9]));
    }
}
