//! Labels nodes with their aggregates. All roots are chosen by bidding, so no order is followed.

use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::{Claim, LEAST_REMAINDER, Labelling, RootNumbers, Roots};
use crate::backend::coarsening::coupling::Coupling;
use crate::backend::gpu::bsr::DeviceBsr;
use crate::backend::gpu::launch::{Source, arguments, source};
use crate::backend::gpu::memory::Buffer;
use crate::base::error::Result;

pub(in crate::backend::gpu) const AGGREGATION: Source = source!("offsets.h", "bsr.h", "random.h", "aggregation.c");
/// The kernels' claim for a node with its strongest free neighbour.
const PAIR: usize = 2;

pub(crate) struct DeviceLabelling<'a> {
    a: &'a DeviceBsr,
    coupling: &'a Coupling,
    first: usize,
    labels: Array<u64>,
    bids: Array<u64>,
    /// Each node's part in the rounds of the present claim.
    states: Buffer,
    claim: usize,
}

impl<'a> DeviceLabelling<'a> {
    pub fn new(a: &'a DeviceBsr, coupling: &'a Coupling, first: usize) -> Result<Self> {
        Ok(DeviceLabelling {
            a,
            coupling,
            first,
            labels: Array::zeroed(&a.executor, a.pattern.width)?,
            bids: Array::zeroed(&a.executor, a.pattern.width)?,
            states: a.gpu().zeroed::<u32>(a.pattern.rows)?,
            claim: 0,
        })
    }

    /// The arguments `TIES`.
    fn ties(&self) -> Result<[u64; 8]> {
        let a = self.a;
        let pattern = &a.pattern;
        Ok(arguments![
            pattern.rows,
            self.first,
            pattern.starts,
            pattern.columns,
            a.input(&self.coupling.weights, pattern.entries())?,
            a.input(&self.coupling.thresholds, pattern.rows)?,
            a.input(&self.coupling.absolute, pattern.width)?,
            a.input(&self.labels, pattern.width)?,
        ])
    }

    fn bid_for(&mut self, claim: usize) -> Result<bool> {
        let gpu = self.a.gpu();
        if std::mem::replace(&mut self.claim, claim) != claim {
            gpu.clear(&self.states)?;
        }
        let has_bid = gpu.zeroed::<u32>(1)?;
        let ties = self.ties()?;
        let outputs = arguments![self.states, self.bids.device_output(gpu, 0)?, has_bid];
        let arguments = [&arguments![claim, LEAST_REMAINDER][..], &ties, &outputs].concat();
        // SAFETY: there is a state for each node, and a bid for each column.
        unsafe { gpu.launch(AGGREGATION, "place_bids", self.a.pattern.rows, &arguments) }?;
        Ok(gpu.item::<u32>(&has_bid, 0)? != 0)
    }
}

impl Labelling for DeviceLabelling<'_> {
    fn labels(&mut self) -> &mut Array<u64> {
        &mut self.labels
    }

    fn bids(&mut self) -> &mut Array<u64> {
        &mut self.bids
    }

    fn bid(&mut self, claim: Claim) -> Result<bool> {
        self.bid_for(claim as usize)
    }

    fn settle(&mut self) -> Result<()> {
        let gpu = self.a.gpu();
        let nodes = self.a.pattern.rows;
        let members = self.a.pattern.width;
        let ties = self.ties()?;
        let bids = self.bids.device_output(gpu, 0)?;
        let labels = self.labels.device_output(gpu, 0)?;
        let arguments = [&arguments![self.claim][..], &ties, &arguments![bids, self.states]].concat();
        // SAFETY: as in `bid_for`.
        unsafe {
            gpu.launch(AGGREGATION, "find_winners", nodes, &arguments)?;
            gpu.launch(
                AGGREGATION,
                "award_nodes",
                members,
                &arguments![members, nodes, self.first, self.states, bids, labels],
            )
        }
    }

    fn attach(&mut self) -> Result<()> {
        let members = self.a.pattern.width;
        let next = self.a.gpu().allocate::<u64>(members)?;
        let arguments = [&arguments![members][..], &self.ties()?, &arguments![next]].concat();
        // SAFETY: there is a label for each column.
        unsafe { self.a.gpu().launch(AGGREGATION, "attach_nodes", members, &arguments) }?;
        self.labels = self.a.output(next);
        Ok(())
    }

    fn pair(&mut self) -> Result<()> {
        while self.bid_for(PAIR)? {
            self.settle()?;
        }
        Ok(())
    }

    fn roots(&mut self) -> Result<Roots> {
        let a = self.a;
        let gpu = a.gpu();
        let nodes = a.pattern.rows;
        let members = a.pattern.width;
        let labels = a.input(&self.labels, members)?;
        let own = gpu.zeroed::<u64>(nodes + 1)?;
        let foreign = gpu.zeroed::<u64>(members + 1)?;
        // SAFETY: there is a count for each.
        unsafe {
            gpu.launch(
                AGGREGATION,
                "count_roots",
                members,
                &arguments![members, nodes, self.first, labels, own, foreign],
            )
        }?;
        let count = gpu.offsets_from_counts(&own)?;
        let foreign_count = gpu.offsets_from_counts(&foreign)?;
        let ordinals = gpu.allocate::<u32>(nodes)?;
        let listed = gpu.allocate::<u64>(foreign_count)?;
        let arguments = arguments![members, nodes, labels, own, foreign, ordinals, listed];
        // SAFETY: it lists what was counted.
        unsafe { gpu.launch(AGGREGATION, "list_roots", members, &arguments) }?;
        Ok(Roots { count, ordinals: a.output(ordinals), foreign: gpu.downloaded(&listed, 0..foreign_count)? })
    }

    fn numbered(&mut self, numbers: &RootNumbers) -> Result<Array<u32>> {
        let a = self.a;
        let gpu = a.gpu();
        let nodes = a.pattern.rows;
        let members = a.pattern.width;
        let foreign = gpu.uploaded(numbers.foreign)?;
        let foreign_numbers = gpu.uploaded(&numbers.of_foreign[..numbers.foreign.len()])?;
        let aggregates = gpu.allocate::<u32>(members)?;
        let own =
            arguments![members, nodes, self.first, a.input(&self.labels, members)?, a.input(numbers.ordinals, nodes)?];
        let others = arguments![numbers.first, numbers.foreign.len(), foreign, foreign_numbers, aggregates];
        // SAFETY: each label's root is owned or listed.
        unsafe { gpu.launch(AGGREGATION, "number_nodes", members, &[own, others].concat()) }?;
        Ok(a.output(aggregates))
    }
}
