//! Groups the nodes into aggregates, which may span ranks.
//!
//! A root takes all the neighbours that it is strongly tied to, if none of them is taken. The
//! remaining nodes then join the aggregate that they depend on most.

use super::level::SetupLevel;
use super::placement::coarse_layout;
use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::{Aggregates, Claim, Labelling, RootNumbers, Roots, labelling};
use crate::backend::coarsening::coupling::Coupling;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;

/// The most steps from a root to a member.
pub(super) const DEPTH: usize = 5;

/// Gives each node the greatest value that any rank has for it.
fn share_greatest(halo: &Halo, values: &mut Array<u64>) -> Result<()> {
    let merged = halo.merge_ghosts(values, 1, u64::max);
    halo.update_ghosts(values, 1).and(merged)
}

/// In each round every possible root bids for what it claims, and wins if it gets it all.
fn choose_roots(ranks: &Communicator, halo: &Halo, nodes: &mut dyn Labelling, claim: Claim) -> Result<()> {
    let mut outcome = Ok(());
    loop {
        let has_bid = share_greatest(halo, nodes.labels()).and(outcome).and_then(|()| nodes.bid(claim));
        // One collective carries both the bids and a failure.
        let [any_bid, any_failure] = ranks
            .fold([matches!(has_bid, Ok(true)), has_bid.is_err()].map(u32::from), |a, b| [a[0] | b[0], a[1] | b[1]])?;
        if any_failure > 0 {
            ranks.agree(has_bid)?;
        }
        if any_bid == 0 {
            return Ok(());
        }
        outcome = share_greatest(halo, nodes.bids()).and_then(|()| nodes.settle());
    }
}

/// Aggregates are numbered in the order of their roots, which keeps neighbours near each other.
fn numbered<D: Scalar>(
    level: &SetupLevel<D>,
    nodes: &mut dyn Labelling,
    roots: Roots,
    count: usize,
) -> Result<Aggregates> {
    let ranks = level.context.communicator();
    let fine = &level.a.rows;
    let by_root = Layout::from_local_len(ranks, roots.count)?;
    let foreign = Numbering::new(fine, roots.foreign);
    let ordinals = ranks.agree(foreign.halo(ranks)?.fetch_items(&roots.ordinals, 1))?;
    let global = |(&root, &ordinal): (&usize, &u32)| {
        by_root.owned_by(fine.owner(root).expect("a node")).start + ordinal as usize - 1
    };
    let of_foreign: Vec<usize> = foreign.ghosts.iter().zip(&ordinals).map(global).collect();

    let layout = coarse_layout(level, &by_root, count)?;
    let moved = if layout.owned().is_empty() { by_root.owned() } else { 0..0 };
    let numbering = Numbering::new(&layout, of_foreign.iter().copied().chain(moved));
    let numbers = RootNumbers {
        first: numbering.local(by_root.owned().start) as usize,
        ordinals: &roots.ordinals,
        foreign: &foreign.ghosts,
        of_foreign: &of_foreign.iter().map(|&aggregate| numbering.local(aggregate)).collect::<Vec<_>>(),
    };
    let of = ranks.agree(nodes.numbered(&numbers))?;
    Ok(Aggregates { of, numbering, ordinals: roots.ordinals })
}

/// For a coarse level with `count` unknowns a node. Collective.
pub(super) fn aggregate<D: Scalar>(
    level: &SetupLevel<D>,
    halo: &Halo,
    coupling: &Coupling,
    count: usize,
) -> Result<Aggregates> {
    let ranks = level.context.communicator();
    let mut nodes = ranks.agree(labelling(&level.a.local, coupling, level.a.rows.owned().start, &halo.shared))?;
    choose_roots(ranks, halo, &mut *nodes, Claim::Neighbourhood)?;
    if level.context.has_gpu() {
        choose_roots(ranks, halo, &mut *nodes, Claim::Remainder)?;
    }
    let mut outcome = Ok(());
    for step in 2..=DEPTH {
        // What is free at the end lies on a steep slope of the coefficients, or far down a stream.
        outcome = outcome.and_then(|()| if step < DEPTH { nodes.attach() } else { nodes.pair() });
        outcome = outcome.and(halo.update_ghosts(nodes.labels(), 1));
    }
    let roots = ranks.agree(outcome.and_then(|()| nodes.roots()))?;
    numbered(level, &mut *nodes, roots, count)
}
