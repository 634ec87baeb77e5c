//! The scatter plan: where each element's values go, and which thread takes them there.
//!
//! Elements are summed in batches whose values fit the cache. Within a batch each task owns a range of rows, and
//! visits the elements in their order. So neither the batches nor the tasks change a sum.

use std::ops::Range;

/// What the elements give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Matrix,
    Vector,
}

/// The size of some elements together: their nodes, and the pairs of nodes within each.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub nodes: usize,
    pub pairs: usize,
}

impl Extent {
    pub fn with_element(self, nodes: usize) -> Self {
        Extent { nodes: self.nodes + nodes, pairs: self.pairs + nodes * nodes }
    }

    /// How many values they give.
    #[inline(always)]
    pub fn values(self, form: Form, block_size: usize) -> usize {
        match form {
            Form::Matrix => self.pairs * block_size * block_size,
            Form::Vector => self.nodes * block_size,
        }
    }
}

/// The extent of the elements before one, within its batch.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub nodes: u32,
    pub pairs: u32,
}

impl Start {
    #[inline(always)]
    pub fn values(self, form: Form, block_size: usize) -> usize {
        Extent { nodes: self.nodes as usize, pairs: self.pairs as usize }.values(form, block_size)
    }
}

/// An owned node's place in an element.
#[derive(Clone, Copy)]
pub(super) struct Incidence {
    pub node: u32,
    /// Within the batch.
    pub element: u16,
    pub corner: u16,
}

/// For each incidence, the position in its node's rows of each of the element's nodes. That of a marked node is
/// the type's largest number, which lies past the row's end.
pub(super) enum Positions {
    Short(Vec<u8>),
    Long(Vec<u32>),
}

pub(super) struct Task {
    pub nodes: Range<usize>,
    pub incidences: Vec<Incidence>,
    pub positions: Positions,
}

/// Some consecutive elements of one rank.
pub(super) struct Batch {
    pub rank: usize,
    /// The first element, and the extent of those before it, among the elements that came from that rank.
    pub first: usize,
    pub before: Extent,
    /// One more than there are elements.
    pub starts: Vec<Start>,
    /// By rising nodes.
    pub tasks: Vec<Task>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where some of its elements have their values, among the batch's.
    #[inline(always)]
    pub fn span(&self, elements: Range<usize>, form: Form, block_size: usize) -> Range<usize> {
        self.starts[elements.start].values(form, block_size)..self.starts[elements.end].values(form, block_size)
    }

    /// Where it has its values, among all that come from its rank.
    pub fn span_in_rank(&self, form: Form, block_size: usize) -> Range<usize> {
        let start = self.before.values(form, block_size);
        start..start + self.starts[self.len()].values(form, block_size)
    }
}
