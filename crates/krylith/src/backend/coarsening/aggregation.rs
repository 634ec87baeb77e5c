//! The steps by which nodes get the label of an aggregate.
//!
//! A node is *tied* to the strong neighbours in whose own rows the same entry would be strong. A node in a weak
//! material so never ties together two pieces of a stiff one.

use super::coupling::Coupling;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::cpu::coarsening::aggregation::HostLabelling;
use crate::backend::gpu::coarsening::aggregation::DeviceLabelling;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

/// The aggregate of a node that is in none.
pub(crate) const NONE: u32 = u32::MAX;
/// The share of its tied neighbours that a node must find free to claim a [remainder](Claim::Remainder).
pub(in crate::backend) const LEAST_REMAINDER: f64 = 0.5;

pub(crate) struct Aggregates {
    /// For each column.
    pub of: Array<u32>,
    pub numbering: Numbering,
    /// Those of [`Roots`].
    pub ordinals: Array<u32>,
}

/// What a node that would be a root bids for, beside itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// All the neighbours that it is tied to, if they are free.
    Neighbourhood,
    /// Those of them that are free, if they are many. Roots that were chosen at random leave such gaps.
    Remainder,
}

pub(crate) struct Roots {
    pub count: usize,
    /// For each owned node, which of this rank's roots it is, counted from 1; or 0.
    pub ordinals: Array<u32>,
    /// The global numbers of other ranks' roots whose labels it has. They may repeat.
    pub foreign: Vec<usize>,
}

/// The local numbers of the roots' aggregates.
pub(crate) struct RootNumbers<'a> {
    /// This rank's roots have consecutive ones.
    pub first: usize,
    pub ordinals: &'a Array<u32>,
    /// Rising, without repeats.
    pub foreign: &'a [usize],
    pub of_foreign: &'a [u32],
}

pub(crate) trait Labelling {
    /// For each column, its root's global number plus 1, or 0 while it is free.
    fn labels(&mut self) -> &mut Array<u64>;
    /// For each column, the highest bid of this round.
    fn bids(&mut self) -> &mut Array<u64>;
    /// Begins a round. Says whether any node has bid.
    fn bid(&mut self, claim: Claim) -> Result<bool>;
    /// Ends it: a node that has the highest bid for all that it claims becomes their root.
    fn settle(&mut self) -> Result<()>;
    /// Lets each free node join the aggregate that it depends on most, if it has a strong neighbour in any.
    fn attach(&mut self) -> Result<()>;
    /// Makes aggregates of one or two of this rank's free nodes, unless they need no coarse level.
    fn pair(&mut self) -> Result<()>;
    fn roots(&mut self) -> Result<Roots>;
    /// The aggregate of each column.
    fn numbered(&mut self, numbers: &RootNumbers) -> Result<Array<u32>>;
}

/// The host at once chooses the roots whose neighbours it owns, in their order, which packs aggregates tightly. Only
/// the others bid. This rank's nodes start at the global number `first`, and other ranks read the `shared` ones.
pub(crate) fn labelling<'a, T: Scalar>(
    a: &'a BlockEntries<T>,
    coupling: &'a Coupling,
    first: usize,
    shared: &'a [u32],
) -> Result<Box<dyn Labelling + 'a>> {
    Ok(match a {
        Host(a) => Box::new(HostLabelling::new(a, coupling, first, shared)?),
        Device(a) => Box::new(DeviceLabelling::new(a, coupling, first)?),
    })
}
