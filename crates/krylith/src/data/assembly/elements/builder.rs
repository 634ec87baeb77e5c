//! Plans an assembly from the connectivity.

use super::ElementAssembly;
use super::batch::Extent;
use super::connectivity::{Connectivity, Given, Mesh, in_element};
use super::pattern;
use super::planner::Planner;
use super::sum::{Border, BorderElement};
use crate::backend::cpu::memory;
use crate::base::error::{Error, Result, ensure};
use crate::base::scalar::{Index, Scalar};
use crate::comm::collectives::digest;
use crate::comm::layout::Layout;
use crate::data::assembly::indices::Side;
use crate::data::assembly::known::LocalPattern;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use std::collections::BTreeMap;

/// The options of an [`ElementAssembly`].
#[must_use]
pub struct ElementAssemblyBuilder {
    context: Context,
    layout: Layout,
    block_size: usize,
    drop_off_rank: bool,
    skip_negative: bool,
    known: Option<Result<LocalPattern>>,
}

impl ElementAssembly {
    /// For square matrices and vectors whose rows, the unknowns, have this layout.
    pub fn builder(context: &Context, unknowns: &Layout) -> ElementAssemblyBuilder {
        ElementAssemblyBuilder {
            context: context.clone(),
            layout: unknowns.clone(),
            block_size: 1,
            drop_off_rank: false,
            skip_negative: false,
            known: None,
        }
    }

    /// For the pattern and block size of a square matrix. The pattern may hold more than the elements touch, but
    /// must consist of dense blocks.
    pub fn on_pattern_of<T: Scalar>(matrix: &Matrix<T>) -> ElementAssemblyBuilder {
        let known = Some(matrix.check_square().and_then(|()| LocalPattern::of(matrix)));
        let builder = Self::builder(matrix.context(), matrix.layout()).block_size(matrix.block_size());
        ElementAssemblyBuilder { known, ..builder }
    }
}

impl ElementAssemblyBuilder {
    /// Node `n` has the unknowns from `n * size` on. Each rank must own whole nodes. The default is 1.
    pub fn block_size(self, size: usize) -> Self {
        ElementAssemblyBuilder { block_size: size, ..self }
    }

    /// Ignores rows that other ranks own, for codes in which each rank also holds the elements on its border.
    pub fn drop_off_rank(self) -> Self {
        ElementAssemblyBuilder { drop_off_rank: true, ..self }
    }

    /// Ignores the rows and columns of a node with a negative index (or `usize::MAX`), the mark of a fixed one.
    pub fn skip_negative_indices(self) -> Self {
        ElementAssemblyBuilder { skip_negative: true, ..self }
    }

    /// Takes this rank's elements, each as a list of global nodes from 0, and makes the plan. Collective.
    pub fn build<I: Index>(self, elements: impl IntoIterator<Item = impl AsRef<[I]>>) -> Result<ElementAssembly> {
        let nodes = self.node_layout()?;
        let communicator = self.context.communicator();
        let side = Side { name: "node", len: nodes.global_len(), skip_negative: self.skip_negative };
        let own = communicator.agree(Connectivity::read(elements.into_iter(), side, communicator))?;
        self.plan(&nodes, own)
    }

    /// Collective.
    fn node_layout(&self) -> Result<Layout> {
        let communicator = self.context.communicator();
        communicator.agree(self.context.check(&self.layout))?;
        self.layout.check_agreed(communicator)?;
        ensure!(communicator.alike(digest([self.block_size]))?, "the ranks disagree on the block size");
        self.layout.check_block_size(self.block_size)?;
        let counts = (0..self.layout.ranks()).map(|rank| self.layout.owned_by(rank).len() / self.block_size);
        Layout::from_counts(counts, communicator.rank())
    }

    /// An element goes whole to each rank that owns one of its nodes, which then treats it like its own.
    fn plan(self, nodes: &Layout, own: Connectivity<usize>) -> Result<ElementAssembly> {
        let communicator = self.context.communicator().clone();
        let sends = !self.drop_off_rank && communicator.size() > 1;
        let borders = communicator.agree(if sends { borders(&own, nodes) } else { Ok(Vec::new()) })?;
        let parcels = borders.iter().map(|border| {
            let elements = border.elements.iter().map(|element| element.index);
            Ok((border.rank, own.pack(elements)?))
        });
        let parcels = communicator.agree(parcels.collect::<Result<Vec<_>>>())?;
        let arrived = communicator.exchange(parcels)?;
        let unpacked = arrived.into_iter().map(|(rank, words)| Ok((rank, Connectivity::unpack(&words)?)));
        communicator.agree(unpacked.collect::<Result<Given>>().and_then(|mut given| {
            given.push((communicator.rank(), own));
            given.sort_by_key(|(rank, _)| *rank);
            self.plan_locally(nodes, given, borders)
        }))
    }

    fn plan_locally(self, nodes: &Layout, given: Given, borders: Vec<Border>) -> Result<ElementAssembly> {
        let ElementAssemblyBuilder { context, layout, block_size, known, .. } = self;
        let team = context.team();
        let known = known.transpose()?;
        let numbering = match &known {
            Some(known) => pattern::nodes_of(team, known, nodes, block_size)?,
            None => Mesh::neighbours(&given, nodes)?,
        };
        numbering.check_len()?;
        let mesh = Mesh::new(given, numbering, block_size)?;
        let is_given = known.is_some();
        let local = match known {
            Some(known) => known,
            None => pattern::of_mesh(team, &mesh, &layout, block_size)?,
        };
        let blame = |fault: Error, rank: usize, element: usize| match rank == context.communicator().rank() {
            true => in_element(fault, element, context.communicator()),
            false => fault.within(format_args!("an element of rank {rank}")),
        };
        let batches = Planner { team, mesh: &mesh, local: &local, is_given, block_size, blame: &blame }.batches()?;
        Ok(ElementAssembly { context, block_size, local, batches, borders })
    }
}

/// For each other rank, the elements that have one of its nodes.
fn borders(own: &Connectivity<usize>, nodes: &Layout) -> Result<Vec<Border>> {
    let owned = nodes.owned();
    let mut borders = BTreeMap::<usize, Vec<BorderElement>>::new();
    let mut before = Extent::default();
    for index in 0..own.len() {
        let after = before.with_element(own.of(index).len());
        let foreign = own.of(index).iter().filter(|node| !owned.contains(node));
        for owner in foreign.filter_map(|&node| nodes.owner(node)) {
            let elements = borders.entry(owner).or_default();
            if elements.last().is_none_or(|last| last.index != index) {
                memory::reserve(elements, 1)?;
                elements.push(BorderElement { index, before, after });
            }
        }
        before = after;
    }
    Ok(borders.into_iter().map(|(rank, elements)| Border { rank, elements }).collect())
}
