//! Carries vectors, matrices and hints from the given rows to a permutation of them over the ranks, and vectors back.

use super::deliver;
use crate::backend::cpu::memory;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::edges::Edges;
use crate::methods::hints::{Coordinates, Hints};
use crate::methods::ordering::{PIECE, inverse};
use bytemuck::Pod;

/// All its calls are collective.
pub(crate) struct Migration {
    pub(super) ranks: Communicator,
    /// That of the new rows.
    pub layout: Layout,
    /// The given row for each of this rank's new ones.
    pub(super) sources: Vec<usize>,
    /// Its ghosts are the sources, those that stay on this rank too.
    halo: Halo,
    /// The place of each source among those ghosts, and the other way round.
    arrivals: Vec<u32>,
    rows: Vec<u32>,
}

/// How the values of matrices with one pattern follow their rows.
pub(crate) struct MatrixMigration {
    /// For each entry of the new rows, its place among the values that arrive.
    arrivals: Vec<usize>,
}

impl Migration {
    /// Each row of `given` is among the `sources` of one rank.
    pub fn new(ranks: &Communicator, given: &Layout, sources: Vec<usize>) -> Result<Self> {
        let layout = Layout::from_local_len(ranks, sources.len())?;
        let mut sorted: Vec<(usize, u32)> = sources.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let (ghosts, rows): (Vec<usize>, Vec<u32>) = sorted.into_iter().unzip();
        let halo = Halo::new(ranks, given, ghosts)?;
        Ok(Migration { ranks: ranks.clone(), layout, sources, halo, arrivals: inverse(&rows), rows })
    }

    /// The items of the new rows, where `item` gives that of a given local row.
    fn forward<I: Pod + Send>(&self, item: impl Fn(usize) -> I) -> Result<Vec<I>> {
        let arrived = self.halo.fetch_with(item)?;
        Ok(self.arrivals.iter().map(|&at| arrived[at as usize]).collect())
    }

    /// The items of the given rows, where `item` gives that of a new local row.
    pub(super) fn back<I: Pod + Send>(&self, item: impl Fn(usize) -> I) -> Result<Vec<I>> {
        let leaving: Vec<I> = self.rows.iter().map(|&row| item(row as usize)).collect();
        let arrived = self.halo.begin_reverse(&leaving)?.finish()?;
        let mut items = vec![I::zeroed(); arrived.len()];
        self.halo.shared.iter().zip(arrived).for_each(|(&row, item)| items[row as usize] = item);
        Ok(items)
    }

    /// The offsets and items of a list for each new row, by rising source. `list` appends that of a given local row.
    pub(super) fn lists_by_source<I: Pod + Send>(
        &self,
        list: impl FnMut(usize, &mut Vec<I>),
    ) -> Result<(Vec<usize>, Vec<I>)> {
        self.halo.fetch_lists(list)
    }

    pub fn vector<T: Scalar>(&self, given: &Vector<T>, moved: &mut Vector<T>) -> Result<()> {
        let entries = self.ranks.agree(given.as_slice())?;
        let entries = self.forward(|row| entries[row])?;
        self.ranks.agree(moved.array_mut().write_at(0, &entries))
    }

    pub fn vector_back<T: Scalar>(&self, moved: &Vector<T>, given: &mut Vector<T>) -> Result<()> {
        let entries = self.ranks.agree(moved.as_slice())?;
        let entries = self.back(|row| entries[row])?;
        self.ranks.agree(given.array_mut().write_at(0, &entries))
    }

    /// P A Pᵀ, with a block size of 1, and the plan for other values on its pattern.
    pub fn matrix<T: Scalar>(&self, a: &Matrix<T>) -> Result<(Matrix<T>, MatrixMigration)> {
        let context = a.context();
        let pattern = self.ranks.agree(a.local())?;
        let first = self.layout.owned().start;
        let mut renamed = self.back(|row| first + row)?;
        renamed.extend(a.halo().fetch(&renamed)?);
        let (offsets, columns) = self.lists_by_source(|row, out| {
            out.extend(pattern.columns_of(row).iter().map(|&column| renamed[column as usize]));
        })?;
        let span = |at: u32| offsets[at as usize]..offsets[at as usize + 1];
        let mut starts = vec![0];
        self.arrivals.iter().for_each(|&at| starts.push(starts[starts.len() - 1] + span(at).len()));
        let by_column = context.team().map(self.arrivals.chunks(PIECE), |rows| {
            let mut entries = Vec::new();
            for &at in rows {
                let start = entries.len();
                entries.extend(span(at));
                entries[start..].sort_unstable_by_key(|&entry| columns[entry]);
            }
            entries
        });
        let plan = MatrixMigration { arrivals: by_column.concat() };
        drop(by_column);
        let columns = self.ranks.agree(plan.picked(columns))?;
        let values = plan.values(self, a)?;
        Ok((Matrix::from_rows(context, &self.layout, &self.layout, &starts, &columns, values)?, plan))
    }

    /// Those of the new rows. The given coordinates have a point for each block of `a`.
    pub fn hints<T: Scalar>(&self, a: &Matrix<T>, given: &Hints<T>) -> Result<Hints<T>> {
        let mut hints = given.restricted(a, &self.sources, a.context(), &self.layout)?;
        hints.coordinates = hints.coordinates.map(|coordinates| coordinates.thinned(a.block_size()));
        hints.edges = given.edges.as_ref().map(|edges| self.edges(edges)).transpose()?;
        Ok(hints)
    }

    /// Each vertex follows the first of its edges, so that the matrices on the vertices are well partitioned too.
    fn edges<T: Scalar>(&self, Edges { gradient, vertices }: &Edges<T>) -> Result<Edges<T>> {
        let given = gradient.column_layout();
        let gradient = gradient.submatrix(&self.sources, &Vec::from_iter(given.owned()))?;
        let by_vertex = gradient.transpose()?;
        let edges_of = self.ranks.agree(by_vertex.local())?;
        let leaving = given.owned().enumerate().map(|(row, vertex)| {
            let edge = edges_of.columns_of(row).first().map_or(usize::MAX, |&edge| by_vertex.global_column(edge));
            (self.layout.owner(edge).unwrap_or(self.ranks.rank()), [edge, vertex])
        });
        let mut arrived = deliver(&self.ranks, leaving)?;
        arrived.sort_unstable();
        let of_vertices = Migration::new(&self.ranks, given, arrived.iter().map(|&[_, vertex]| vertex).collect())?;
        let points = of_vertices.forward(|vertex| vertices.point(vertex))?;
        Ok(Edges {
            gradient: gradient.submatrix(&Vec::from_iter(self.layout.owned()), &of_vertices.sources)?,
            vertices: Coordinates::from_points(&points, vertices.dimension),
        })
    }
}

impl MatrixMigration {
    fn picked<I: Copy>(&self, arrived: Vec<I>) -> Result<Vec<I>> {
        memory::collected(self.arrivals.iter().map(|&at| arrived[at]))
    }

    /// The values of P A Pᵀ, as it stores them. Collective.
    pub fn values<T: Scalar>(&self, migration: &Migration, a: &Matrix<T>) -> Result<Vec<T>> {
        let local = migration.ranks.agree(a.local())?;
        let (_, arrived) = migration.lists_by_source(|row, out| out.extend_from_slice(local.row(row).1))?;
        migration.ranks.agree(self.picked(arrived))
    }
}
