//! The nodes of the elements that touch this rank's rows, whichever rank gave them.

use crate::backend::cpu::memory;
use crate::base::error::{Error, Result, ensure};
use crate::base::scalar::Index;
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::assembly::indices::{MARKED, Side};
use crate::data::assembly::known::{local_or_none, outside_pattern};
use crate::data::assembly::locate::NONE;
use std::ops::Range;

/// A batch counts an element's nodes in 16 bits.
const MOST_NODES: usize = u16::MAX as usize;

/// Each element's nodes.
pub(super) struct Connectivity<N> {
    starts: Vec<usize>,
    nodes: Vec<N>,
}

impl<N> Connectivity<N> {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn of(&self, element: usize) -> &[N] {
        &self.nodes[self.starts[element]..self.starts[element + 1]]
    }

    pub fn of_all(&self, elements: Range<usize>) -> &[N] {
        &self.nodes[self.starts[elements.start]..self.starts[elements.end]]
    }
}

/// Puts an element before a message.
pub(super) fn in_element(fault: Error, element: usize, communicator: &Communicator) -> Error {
    match communicator.size() {
        1 => fault.within(format_args!("element index {element}")),
        _ => fault.within(format_args!("element index {element} of rank {}", communicator.rank())),
    }
}

impl Connectivity<usize> {
    fn new() -> Self {
        Connectivity { starts: vec![0], nodes: Vec::new() }
    }

    /// A caller's elements, by checked global nodes or [`MARKED`].
    pub fn read<I: Index>(
        elements: impl Iterator<Item = impl AsRef<[I]>>,
        side: Side,
        communicator: &Communicator,
    ) -> Result<Self> {
        let expected = elements.size_hint().0;
        let mut read = Connectivity { starts: memory::with_capacity(expected.saturating_add(1))?, nodes: Vec::new() };
        read.starts.push(0);
        for (element, nodes) in elements.enumerate() {
            let nodes = nodes.as_ref();
            if element == 0 {
                read.nodes = memory::with_capacity(expected * nodes.len().min(8))?;
            }
            read.push(nodes, |node| side.checked(node)).map_err(|fault| in_element(fault, element, communicator))?;
        }
        Ok(read)
    }

    #[inline(always)]
    fn push<I: Copy>(&mut self, nodes: &[I], checked: impl Fn(I) -> Result<usize>) -> Result<()> {
        ensure!(nodes.len() <= MOST_NODES, "it has {} nodes, but at most {MOST_NODES} are allowed", nodes.len());
        memory::reserve(&mut self.starts, 1)?;
        memory::reserve(&mut self.nodes, nodes.len())?;
        for &node in nodes {
            self.nodes.push(checked(node)?);
        }
        self.starts.push(self.nodes.len());
        Ok(())
    }

    /// Each of these elements as its number of nodes, and then those.
    pub fn pack(&self, elements: impl Iterator<Item = usize> + Clone) -> Result<Vec<usize>> {
        let mut words = memory::with_capacity(elements.clone().map(|element| 1 + self.of(element).len()).sum())?;
        for element in elements {
            words.push(self.of(element).len());
            words.extend_from_slice(self.of(element));
        }
        Ok(words)
    }

    pub fn unpack(mut words: &[usize]) -> Result<Self> {
        let mut unpacked = Self::new();
        while let Some(nodes) = words.split_off_first().and_then(|&len| words.split_off(..len)) {
            unpacked.push(nodes, Ok)?;
        }
        Ok(unpacked)
    }
}

/// The elements of one rank.
pub(super) struct Run {
    pub rank: usize,
    pub elements: Range<usize>,
}

/// The elements in the order in which they are summed.
pub(super) struct Mesh {
    /// By local nodes. Marked ones are [`NONE`], as are all of an element that has no row here.
    pub elements: Connectivity<u32>,
    pub runs: Vec<Run>,
    pub nodes: Numbering,
}

/// Each rank's elements, by rising rank.
pub(super) type Given = Vec<(usize, Connectivity<usize>)>;

impl Mesh {
    /// The nodes of other ranks that share an element with one of this rank.
    pub fn neighbours(given: &Given, layout: &Layout) -> Result<Numbering> {
        let owned = layout.owned();
        let mut ghosts = Vec::new();
        if owned.len() < layout.global_len() {
            for nodes in given.iter().flat_map(|(_, part)| (0..part.len()).map(|element| part.of(element))) {
                if nodes.iter().any(|node| owned.contains(node)) {
                    memory::reserve(&mut ghosts, nodes.len())?;
                    ghosts.extend(nodes.iter().filter(|&&node| node != MARKED && !owned.contains(&node)));
                }
            }
        }
        Ok(Numbering::new(layout, ghosts))
    }

    /// It is an error if an element couples one of this rank's nodes to one that has no number.
    pub fn new(given: Given, nodes: Numbering, block_size: usize) -> Result<Self> {
        let count: usize = given.iter().map(|(_, part)| part.len()).sum();
        ensure!(count < NONE as usize, "{count} elements touch one rank's rows, but the limit is {}", NONE - 1);
        let mut elements = Connectivity {
            starts: memory::with_capacity(count + 1)?,
            nodes: memory::with_capacity(given.iter().map(|(_, part)| part.nodes.len()).sum())?,
        };
        elements.starts.push(0);
        let mut runs = Vec::new();
        let owned = nodes.layout.owned();
        for (rank, part) in given {
            runs.push(Run { rank, elements: elements.len()..elements.len() + part.len() });
            for element in 0..part.len() {
                let row = part.of(element).iter().find(|node| owned.contains(node));
                for &node in part.of(element) {
                    elements.nodes.push(match row {
                        Some(_) if owned.contains(&node) => (node - owned.start) as u32,
                        Some(row) if node != MARKED => match local_or_none(&nodes, node) {
                            NONE => return Err(outside_pattern(row * block_size, node * block_size)),
                            ghost => ghost,
                        },
                        _ => NONE,
                    });
                }
                elements.starts.push(elements.nodes.len());
            }
        }
        Ok(Mesh { elements, runs, nodes })
    }

    #[inline(always)]
    pub fn owns(&self, node: u32) -> bool {
        (node as usize) < self.nodes.owned
    }
}
