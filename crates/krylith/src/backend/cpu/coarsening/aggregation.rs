//! Labels nodes with their aggregates. Roots are chosen in order: within long runs of nodes at once, and then between
//! the runs. Only those with neighbours on other ranks bid.

use super::array_of;
use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::{Claim, Labelling, NONE, RootNumbers, Roots};
use crate::backend::coarsening::coupling::Coupling;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::pieces;
use crate::backend::executor::Executor;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::random::hash;
use std::sync::Arc;

const FREE: u64 = 0;
const LEAST_RUN: usize = 65536;

#[derive(Clone, Copy)]
struct Ties<'a> {
    graph: &'a Pattern,
    weights: &'a [f32],
    thresholds: &'a [f32],
    absolute: &'a [f64],
    /// The global number of this rank's first node.
    first: usize,
}

impl<'a> Ties<'a> {
    /// What the members of a root's aggregate are marked with.
    fn label(self, root: usize) -> u64 {
        (self.first + root + 1) as u64
    }

    fn bid(self, node: usize) -> u64 {
        hash(0, self.label(node)) << 44 | self.label(node)
    }

    fn members(self, root: usize) -> impl Iterator<Item = usize> + 'a {
        self.tied(root).chain([root])
    }

    /// The neighbours that a node depends on strongly, with their weights.
    #[inline(always)]
    fn strong(self, node: usize) -> impl Iterator<Item = (usize, f32)> + 'a {
        let weights = &self.weights[self.graph.span(node)];
        let threshold = self.thresholds[node];
        let all = self.graph.columns_of(node).iter().zip(weights).map(|(&other, &weight)| (other as usize, weight));
        all.filter(move |&(_, weight)| weight >= threshold)
    }

    #[inline(always)]
    fn tied(self, node: usize) -> impl Iterator<Item = usize> + 'a {
        let absolute = self.absolute;
        let unit = absolute[node] / f64::from(self.thresholds[node]);
        self.strong(node).filter(move |&(other, weight)| f64::from(weight) * unit >= absolute[other]).map(|tie| tie.0)
    }

    /// Chooses roots among `nodes`, given the labels from node `start` on. Returns them, and the nodes
    /// that may become roots too, but are tied to nodes outside.
    fn choose_roots(
        self,
        nodes: impl Iterator<Item = usize>,
        start: usize,
        labels: &mut [u64],
    ) -> (Vec<u32>, Vec<usize>) {
        let mut roots = Vec::new();
        let mut deferred = Vec::new();
        let mut members = Vec::new();
        for node in nodes {
            if labels[node - start] != FREE {
                continue;
            }
            members.clear();
            let mut is_inside = true;
            let is_free = self.tied(node).all(|other| {
                let label = labels.get(other.wrapping_sub(start));
                is_inside &= label.is_some();
                members.push(other);
                label.is_none_or(|&label| label == FREE)
            });
            if is_free && !is_inside {
                deferred.push(node);
            } else if is_free && !members.is_empty() {
                roots.push(node as u32);
                members.iter().chain([&node]).for_each(|member| labels[member - start] = self.label(node));
            }
        }
        (roots, deferred)
    }

    /// A length of runs in which few nodes have neighbours outside.
    fn run_length(self) -> usize {
        const SAMPLES: usize = 33;
        let rows = self.graph.rows();
        let reach = |sample: usize| {
            let node = hash(2, sample as u64) as usize % rows;
            let owned = self.graph.columns_of(node).iter().map(|&other| other as usize).filter(|&other| other < rows);
            owned.map(|other| other.abs_diff(node)).max().unwrap_or(0)
        };
        let mut reaches: Vec<usize> = (0..SAMPLES.min(rows)).map(reach).collect();
        reaches.sort_unstable();
        let wanted = LEAST_RUN.max(16 * reaches.get(reaches.len() / 2).unwrap_or(&0));
        rows.div_ceil(rows.div_ceil(wanted).next_power_of_two()).max(1)
    }
}

pub struct HostLabelling<'a> {
    executor: &'a Arc<Executor>,
    ties: Ties<'a>,
    shared: &'a [u32],
    labels: Array<u64>,
    bids: Array<u64>,
    roots: Vec<u32>,
    /// The possible roots that have neighbours on other ranks.
    bidders: Vec<usize>,
    /// After an attachment, the free nodes that need a coarse level, in runs.
    left: Option<Vec<Vec<usize>>>,
}

impl<'a> HostLabelling<'a> {
    pub fn new(graph: &'a Pattern, coupling: &'a Coupling, first: usize, shared: &'a [u32]) -> Result<Self> {
        let executor = coupling.weights.executor();
        let ties = Ties {
            graph,
            weights: coupling.weights.host()?,
            thresholds: coupling.thresholds.host()?,
            absolute: coupling.absolute.host()?,
            first,
        };
        let mut labels = memory::zeroed(graph.width())?;
        let length = ties.run_length();
        let owned = &mut labels[..graph.rows()];
        let runs = pieces(owned.len(), length).zip(owned.chunks_mut(length));
        let chosen = executor.team.map(runs, |(run, labels)| ties.choose_roots(run.clone(), run.start, labels));
        let (between, bidders) = ties.choose_roots(chosen.iter().flat_map(|run| &run.1).copied(), 0, owned);
        let has_border = !shared.is_empty() || graph.width() > graph.rows();
        Ok(HostLabelling {
            executor,
            ties,
            shared,
            labels: Array::from_vec(executor, labels),
            bids: Array::from_vec(executor, memory::zeroed(if has_border { graph.width() } else { 0 })?),
            roots: chosen.into_iter().flat_map(|run| run.0).chain(between).collect(),
            bidders,
            left: None,
        })
    }

    /// Returns the nodes that found no aggregate.
    fn attach_runs(
        &mut self,
        runs: impl Iterator<Item = impl Iterator<Item = usize> + Send>,
    ) -> Result<Vec<Vec<usize>>> {
        let ties = self.ties;
        let labels = self.labels.host()?;
        let outcomes = self.executor.team.map(runs, |nodes| {
            let mut joined = Vec::new();
            let mut left = Vec::new();
            for node in nodes.filter(|&node| labels[node] == FREE && ties.thresholds[node].is_finite()) {
                let offer = |(other, weight): (usize, f32)| {
                    (weight.to_bits() * u32::from(labels[other] != FREE), labels[other])
                };
                let best = ties
                    .strong(node)
                    .map(offer)
                    .fold((0, FREE), |best, next| std::hint::select_unpredictable(next.0 > best.0, next, best));
                if best.1 != FREE {
                    joined.push((node, best.1));
                } else if ties.strong(node).any(|(other, _)| ties.absolute[other].is_finite()) {
                    left.push(node);
                }
            }
            (joined, left)
        });
        let labels = self.labels.host_mut()?;
        outcomes.iter().flat_map(|outcome| &outcome.0).for_each(|&(node, label)| labels[node] = label);
        Ok(outcomes.into_iter().map(|outcome| outcome.1).collect())
    }
}

impl Labelling for HostLabelling<'_> {
    fn labels(&mut self) -> &mut Array<u64> {
        &mut self.labels
    }

    fn bids(&mut self) -> &mut Array<u64> {
        &mut self.bids
    }

    /// Roots in order leave no remainders worth a claim.
    fn bid(&mut self, _: Claim) -> Result<bool> {
        let ties = self.ties;
        let labels = self.labels.host()?;
        let bids = self.bids.host_mut()?;
        self.bidders.retain(|&node| ties.members(node).all(|member| labels[member] == FREE));
        for &node in &self.bidders {
            ties.members(node).for_each(|member| bids[member] = bids[member].max(ties.bid(node)));
        }
        Ok(!self.bidders.is_empty())
    }

    fn settle(&mut self) -> Result<()> {
        let ties = self.ties;
        let labels = self.labels.host_mut()?;
        let bids = self.bids.host_mut()?;
        for &node in
            self.bidders.iter().filter(|&&node| ties.members(node).all(|member| bids[member] == ties.bid(node)))
        {
            self.roots.push(node as u32);
            ties.members(node).for_each(|member| labels[member] = ties.label(node));
        }
        let exchanged = self.shared.iter().map(|&node| node as usize).chain(ties.graph.rows()..ties.graph.width());
        self.bidders.iter().flat_map(|&node| ties.members(node)).chain(exchanged).for_each(|node| bids[node] = 0);
        Ok(())
    }

    fn attach(&mut self) -> Result<()> {
        self.left = Some(match self.left.take() {
            None => self.attach_runs(pieces(self.ties.graph.rows(), 1 << 14))?,
            Some(left) => self.attach_runs(left.into_iter().map(Vec::into_iter))?,
        });
        Ok(())
    }

    fn pair(&mut self) -> Result<()> {
        let ties = self.ties;
        let labels = self.labels.host_mut()?;
        for node in self.left.take().into_iter().flatten().flatten() {
            if labels[node] == FREE {
                let is_free = |&(other, _): &(usize, f32)| other < ties.graph.rows() && labels[other] == FREE;
                let partner = ties.strong(node).filter(is_free).max_by(|a, b| a.1.total_cmp(&b.1));
                self.roots.push(node as u32);
                labels[node] = ties.label(node);
                labels[partner.map_or(node, |tie| tie.0)] = ties.label(node);
            }
        }
        Ok(())
    }

    fn roots(&mut self) -> Result<Roots> {
        let owned = self.ties.label(0)..self.ties.label(self.ties.graph.rows());
        let mut ordinals = memory::zeroed(self.ties.graph.rows())?;
        self.roots.sort();
        self.roots.iter().zip(1u32..).for_each(|(&root, ordinal)| ordinals[root as usize] = ordinal);
        let suspects = if self.bids.len() > 0 { self.labels.host()? } else { &[] };
        let foreign = suspects.iter().filter(|&label| *label != FREE && !owned.contains(label));
        Ok(Roots {
            count: self.roots.len(),
            ordinals: Array::from_vec(self.executor, ordinals),
            foreign: foreign.map(|&label| label as usize - 1).collect(),
        })
    }

    fn numbered(&mut self, numbers: &RootNumbers) -> Result<Array<u32>> {
        let labels = self.labels.host()?;
        let ordinals = numbers.ordinals.host()?;
        let number = |root: usize| match ordinals.get(root.wrapping_sub(self.ties.first)) {
            Some(ordinal) => numbers.first as u32 + ordinal - 1,
            None => numbers.of_foreign[numbers.foreign.partition_point(|&other| other < root)],
        };
        array_of(self.executor, labels.len(), labels.len(), |node| match labels[node] {
            FREE => NONE,
            label => number(label as usize - 1),
        })
    }
}
