//! Groups the nodes into aggregates, which may span ranks.
//!
//! A root takes all the neighbours that it is strongly tied to, if none of them is taken. The
//! remaining nodes then join the aggregate that they depend on most. Roots are chosen in order, which
//! packs aggregates tightly: within long runs of nodes at once, then between the runs, then between ranks.

use super::coupling::Coupling;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::pieces;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;

/// The aggregate of a node that is in none.
pub(super) const NONE: u32 = u32::MAX;
const FREE: u64 = 0;
const LEAST_RUN: usize = 65536;

pub(super) struct Aggregates {
    /// For owned and ghost nodes.
    pub of: Vec<u32>,
    pub numbering: Numbering,
    /// The node that each owned aggregate grew from, rising.
    pub roots: Vec<u32>,
}

impl Aggregates {
    /// The most steps from a root to a member.
    pub const DEPTH: usize = 5;
}

#[derive(Clone, Copy)]
struct Ties<'a> {
    graph: &'a Pattern,
    coupling: &'a Coupling,
    /// The global number of this rank's first node.
    first: usize,
}

impl<'a> Ties<'a> {
    /// What the members of a root's aggregate are marked with.
    fn label(self, root: usize) -> u64 {
        (self.first + root + 1) as u64
    }

    /// The neighbours that a node depends on strongly, with their weights.
    #[inline(always)]
    fn strong(self, node: usize) -> impl Iterator<Item = (usize, f32)> + 'a {
        let weights = &self.coupling.weights[self.graph.span(node)];
        let threshold = self.coupling.thresholds[node];
        let all = self.graph.columns_of(node).iter().zip(weights).map(|(&other, &weight)| (other as usize, weight));
        all.filter(move |&(_, weight)| weight >= threshold)
    }

    /// The strong neighbours in whose own rows the same entry would be strong. A node in a weak
    /// material so never ties together two pieces of a stiff one.
    #[inline(always)]
    fn tied(self, node: usize) -> impl Iterator<Item = usize> + 'a {
        let absolute = &self.coupling.absolute[..];
        let unit = absolute[node] / f64::from(self.coupling.thresholds[node]);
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

struct Aggregator<'a> {
    context: &'a Context,
    halo: &'a Halo,
    ties: Ties<'a>,
    /// For owned and ghost nodes.
    labels: Vec<u64>,
    roots: Vec<u32>,
}

impl Aggregator<'_> {
    /// Returns the possible roots that have neighbours on other ranks.
    fn choose_local_roots(&mut self) -> Vec<usize> {
        let ties = self.ties;
        let length = self.ties.run_length();
        let owned = &mut self.labels[..ties.graph.rows()];
        let runs = pieces(owned.len(), length).zip(owned.chunks_mut(length));
        let chosen = self.context.team().map(runs, |(run, labels)| ties.choose_roots(run.clone(), run.start, labels));
        let (between, border) = ties.choose_roots(chosen.iter().flat_map(|run| &run.1).copied(), 0, owned);
        self.roots = chosen.into_iter().flat_map(|run| run.0).chain(between).collect();
        border
    }

    /// Gives each node the greatest value that any rank has for it.
    fn share_greatest(halo: &Halo, values: &mut [u64]) -> Result<()> {
        let (owned, ghosts) = values.split_at_mut(values.len() - halo.ghosts.len());
        for (&node, value) in halo.shared.iter().zip(halo.begin_reverse(ghosts)?.finish()?) {
            owned[node as usize] = owned[node as usize].max(value);
        }
        ghosts.copy_from_slice(&halo.fetch(owned)?);
        Ok(())
    }

    /// In each round every possible root bids for its neighbours, and wins if it gets them all.
    fn choose_border_roots(&mut self, mut bidders: Vec<usize>) -> Result<()> {
        let ties = self.ties;
        let mut bids = vec![0; self.labels.len()];
        let members = |node: usize| ties.tied(node).chain([node]);
        loop {
            Self::share_greatest(self.halo, &mut self.labels)?;
            bidders.retain(|&node| members(node).all(|member| self.labels[member] == FREE));
            if !self.context.communicator().any(!bidders.is_empty())? {
                return Ok(());
            }
            let bid = |node: usize| hash(0, ties.label(node)) << 44 | ties.label(node);
            for &node in &bidders {
                members(node).for_each(|member| bids[member] = bids[member].max(bid(node)));
            }
            Self::share_greatest(self.halo, &mut bids)?;
            for &node in bidders.iter().filter(|&&node| members(node).all(|member| bids[member] == bid(node))) {
                self.roots.push(node as u32);
                members(node).for_each(|member| self.labels[member] = ties.label(node));
            }
            let exchanged = self.halo.shared.iter().map(|&node| node as usize).chain(ties.graph.rows()..bids.len());
            bidders.iter().flat_map(|&node| members(node)).chain(exchanged).for_each(|node| bids[node] = 0);
        }
    }

    /// Lets free nodes join a neighbour's aggregate. Returns those that found none.
    fn attach(&mut self, nodes: impl Iterator<Item = impl Iterator<Item = usize> + Send>) -> Result<Vec<Vec<usize>>> {
        let ties = self.ties;
        let coupling = self.ties.coupling;
        let labels = &self.labels[..];
        let outcomes = self.context.team().map(nodes, |nodes| {
            let mut joined = Vec::new();
            let mut left = Vec::new();
            for node in nodes.filter(|&node| labels[node] == FREE && coupling.thresholds[node].is_finite()) {
                let offer = |(other, weight): (usize, f32)| {
                    (weight.to_bits() * u32::from(labels[other] != FREE), labels[other])
                };
                let best = ties
                    .strong(node)
                    .map(offer)
                    .fold((0, FREE), |best, next| std::hint::select_unpredictable(next.0 > best.0, next, best));
                if best.1 != FREE {
                    joined.push((node, best.1));
                } else if ties.strong(node).any(|(other, _)| coupling.absolute[other].is_finite()) {
                    left.push(node);
                }
            }
            (joined, left)
        });
        outcomes.iter().flat_map(|outcome| &outcome.0).for_each(|&(node, label)| self.labels[node] = label);
        self.update_ghosts()?;
        Ok(outcomes.into_iter().map(|outcome| outcome.1).collect())
    }

    /// What is still free lies on a steep slope of the coefficients, or far down a stream.
    fn pair(&mut self, nodes: impl Iterator<Item = usize>) -> Result<()> {
        for node in nodes {
            if self.labels[node] == FREE {
                let is_free = |&(other, _): &(usize, f32)| other < self.ties.graph.rows() && self.labels[other] == FREE;
                let partner = self.ties.strong(node).filter(is_free).max_by(|a, b| a.1.total_cmp(&b.1));
                self.roots.push(node as u32);
                [node, partner.map_or(node, |tie| tie.0)]
                    .iter()
                    .for_each(|&member| self.labels[member] = self.ties.label(node));
            }
        }
        self.update_ghosts()
    }

    fn update_ghosts(&mut self) -> Result<()> {
        let (owned, ghosts) = self.labels.split_at_mut(self.ties.graph.rows());
        ghosts.copy_from_slice(&self.halo.fetch(owned)?);
        Ok(())
    }

    /// Aggregates are numbered in the order of their roots, which keeps neighbours near each other.
    fn numbered(mut self, nodes: &Layout) -> Result<Aggregates> {
        let ranks = self.context.communicator();
        self.roots.sort();
        let layout = Layout::from_local_len(ranks, self.roots.len())?;
        let suspects = if ranks.size() > 1 { &self.labels[..] } else { &[] };
        let seen =
            Numbering::new(nodes, suspects.iter().filter(|&&label| label != FREE).map(|&label| label as usize - 1));
        let (mut numbers, mut of) = ranks
            .agree(memory::zeroed(seen.len()).and_then(|first| Ok((first, memory::zeroed(self.labels.len())?))))?;
        self.roots.iter().zip(0u32..).for_each(|(&root, number)| numbers[root as usize] = number);
        let foreign = seen.halo(self.context.communicator())?.fetch(&numbers)?;
        let global = |(&root, &number): (&usize, &u32)| {
            layout.owned_by(nodes.owner(root).expect("a node")).start + number as usize
        };
        let numbering = Numbering::new(&layout, seen.ghosts.iter().zip(&foreign).map(global));
        numbers[seen.owned..].iter_mut().zip(numbering.owned as u32..).for_each(|(out, number)| *out = number);
        self.context.team().fill(&mut of, |node| match self.labels[node] {
            FREE => NONE,
            label => numbers[seen.local(label as usize - 1) as usize],
        });
        Ok(Aggregates { of, numbering, roots: self.roots })
    }
}

/// Collective.
pub(super) fn aggregate(
    context: &Context,
    graph: &Pattern,
    halo: &Halo,
    nodes: &Layout,
    coupling: &Coupling,
) -> Result<Aggregates> {
    let labels = context.communicator().agree(memory::zeroed(graph.width()))?;
    let ties = Ties { graph, coupling, first: nodes.owned().start };
    let mut work = Aggregator { context, halo, ties, labels, roots: Vec::new() };
    let border = work.choose_local_roots();
    work.choose_border_roots(border)?;
    let mut left = work.attach(pieces(graph.rows(), 1 << 14))?;
    for _ in 3..Aggregates::DEPTH {
        left = work.attach(left.into_iter().map(Vec::into_iter))?;
    }
    work.pair(left.into_iter().flatten())?;
    work.numbered(nodes)
}
