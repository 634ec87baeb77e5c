//! What a preconditioner can use besides its matrix, and how that follows a part of the matrix down the tree.

use super::edges::Edges;
use super::standard::Standard;
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use bytemuck::Pod;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MOST_UNKNOWNS_PER_POINT: usize = 8;

/// Their sizes have been checked. All but the vectors is this rank's part.
#[derive(Clone)]
pub(crate) struct Hints<T> {
    /// The null space of the whole system, or what lies in this part of it.
    pub null_space: Arc<[Vector<T>]>,
    pub near_null: Arc<[Vector<T>]>,
    pub coordinates: Option<Coordinates>,
    /// A label for each unknown.
    pub fields: Option<Arc<[u32]>>,
    /// For point-block Jacobi, if they vary.
    pub block_sizes: Option<Arc<[usize]>>,
    pub edges: Option<Edges<T>>,
    /// The matrix's own, if the choice has found it already.
    pub standard: Option<Standard<T>>,
    pub usage: Usage,
}

/// The hints that only some preconditioners have a use for.
#[derive(Clone, Copy)]
pub(crate) enum Hint {
    NearNull,
    Coordinates,
    BlockSizes,
    Edges,
}

/// Which of them any node of a tree has used.
#[derive(Clone, Default)]
pub(crate) struct Usage(Arc<[AtomicBool; 4]>);

impl Usage {
    pub fn mark(&self, hint: Hint) {
        self.0[hint as usize].store(true, Relaxed);
    }
}

/// A point for each node of the matrix's block size.
#[derive(Clone)]
pub(crate) struct Coordinates {
    pub values: Arc<[f64]>,
    pub dimension: usize,
}

/// Builds a node for a matrix that its parent makes. The node takes columns. Collective over the matrix's ranks.
pub(crate) type Factory<T> = Arc<dyn Fn(&Matrix<T>, &Hints<T>) -> Result<Node<T>> + Send + Sync>;

impl<T> Default for Hints<T> {
    fn default() -> Self {
        Hints {
            null_space: Arc::default(),
            near_null: Arc::default(),
            coordinates: None,
            fields: None,
            block_sizes: None,
            edges: None,
            standard: None,
            usage: Usage::default(),
        }
    }
}

/// The labels that occur on any rank, rising. Collective.
pub(crate) fn distinct_labels(ranks: &Communicator, labels: &[u32]) -> Result<Vec<u32>> {
    let distinct = |mut labels: Vec<u32>| {
        labels.dedup();
        labels.sort_unstable();
        labels.dedup();
        labels
    };
    let own = distinct(ranks.agree(memory::collected(labels.iter().copied()))?);
    ranks.broadcast(distinct(ranks.gather(own, 0)?), 0)
}

impl Coordinates {
    /// From the first `dimension` numbers of each point.
    pub fn from_points(points: &[[f64; 3]], dimension: usize) -> Self {
        Coordinates { values: points.iter().flat_map(|point| &point[..dimension]).copied().collect(), dimension }
    }

    /// One point, padded to three numbers.
    pub fn point(&self, number: usize) -> [f64; 3] {
        std::array::from_fn(|axis| self.values[number * self.dimension + axis.min(self.dimension - 1)])
    }

    /// For a point for each unknown: the most unknowns in a row that always share one. Collective.
    pub fn unknowns_per_point(&self, ranks: &Communicator) -> Result<usize> {
        let is_one_point = |node: &[f64]| node.chunks(self.dimension).all(|point| *point == node[..self.dimension]);
        let mut differs = [0u8; MOST_UNKNOWNS_PER_POINT + 1];
        for size in 2..=MOST_UNKNOWNS_PER_POINT {
            let node = size * self.dimension;
            let repeats = self.values.len().is_multiple_of(node) && self.values.chunks(node).all(is_one_point);
            differs[size] = u8::from(!repeats);
        }
        ranks.fold_each(&mut differs, None, u8::max)?;
        Ok(differs.iter().rposition(|&differs| differs == 0).unwrap_or(1))
    }

    /// The first of each `size` points.
    pub fn thinned(&self, size: usize) -> Self {
        let nodes = self.values.chunks(size * self.dimension);
        let values = nodes.flat_map(|node| &node[..self.dimension]).copied().collect();
        Coordinates { values, dimension: self.dimension }
    }
}

/// Picks the items of some unknowns, wherever they are owned.
struct Picker<'a> {
    indices: &'a [usize],
    numbering: Numbering,
    halo: Halo,
}

impl Picker<'_> {
    /// `item` gives that of a local row. Collective.
    fn pick<I: Pod + Send>(&self, item: impl Fn(usize) -> I) -> Result<Vec<I>> {
        let ghosts = self.halo.fetch_with(&item)?;
        let picked = self.indices.iter().map(|&index| {
            let local = self.numbering.local(index) as usize;
            local.checked_sub(self.numbering.owned).map_or_else(|| item(local), |ghost| ghosts[ghost])
        });
        Ok(picked.collect())
    }
}

impl<T: Scalar> Hints<T> {
    /// Near-null vectors, or coordinates to make them from.
    pub fn has_near_null(&self) -> bool {
        !self.near_null.is_empty() || self.coordinates.is_some()
    }

    /// A note for each that was given and has not been used.
    pub fn unused(&self) -> Vec<String> {
        let given = [
            (Hint::NearNull, !self.near_null.is_empty(), "the near-null vectors were not used: they serve `amg`"),
            (
                Hint::Coordinates,
                self.coordinates.is_some(),
                "the coordinates were not used: they serve `amg` without near-null vectors, for 2 unknowns a node in a \
                 plane, or 3 or 6 in space",
            ),
            (Hint::BlockSizes, self.block_sizes.is_some(), "the block sizes were not used: they serve `pbjacobi`"),
            (Hint::Edges, self.edges.is_some(), "the gradient and its coordinates were not used: they serve `ams`"),
        ];
        let unused =
            given.into_iter().filter(|&(hint, is_given, _)| is_given && !self.usage.0[hint as usize].load(Relaxed));
        unused.map(|(.., note)| note.into()).collect()
    }

    /// Those for the unknowns of `a` with these global indices, which have their own context and layout.
    /// Their coordinates are given for each unknown. Collective over the ranks of `a`.
    pub fn restricted(&self, a: &Matrix<T>, indices: &[usize], context: &Context, layout: &Layout) -> Result<Self> {
        let ranks = a.context().communicator();
        let owned = a.layout().owned();
        let numbering = Numbering::new(a.layout(), indices.iter().copied());
        let picker = Picker { indices, halo: numbering.halo(ranks)?, numbering };

        let vectors = |whole: &[Vector<T>]| {
            let mut parts = Vec::new();
            for vector in whole {
                let entries = ranks.agree(vector.as_slice())?;
                let part = Vector::from_local(context, layout, picker.pick(|row| entries[row])?);
                let rounding = 100.0 * T::EPSILON * vector.norm_inf()?;
                if part.norm_inf()? > rounding {
                    parts.push(part);
                }
            }
            Result::<_>::Ok(parts.into())
        };
        let points = |given: &Coordinates| {
            let picked = picker.pick(|row| given.point(row / a.block_size()))?;
            Result::<_>::Ok(Coordinates::from_points(&picked, given.dimension))
        };
        let sizes = |sizes: &Arc<[usize]>| {
            // A block is known by a row that no other has.
            let mut blocks = Vec::with_capacity(owned.len());
            for &size in sizes.iter() {
                blocks.extend(std::iter::repeat_n(owned.start + blocks.len(), size));
            }
            let picked = picker.pick(|row| blocks[row])?;
            Result::<_>::Ok(picked.chunk_by(usize::eq).map(<[_]>::len).collect())
        };
        Ok(Hints {
            null_space: vectors(&self.null_space)?,
            near_null: vectors(&self.near_null)?,
            coordinates: self.coordinates.as_ref().map(points).transpose()?,
            fields: self.fields.as_ref().map(|labels| picker.pick(|row| labels[row]).map(Arc::from)).transpose()?,
            block_sizes: self.block_sizes.as_ref().map(sizes).transpose()?,
            edges: None,
            standard: None,
            usage: self.usage.clone(),
        })
    }
}
