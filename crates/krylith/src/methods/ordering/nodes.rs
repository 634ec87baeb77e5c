//! Joins rows that have the same neighbours, or nearly, such as the unknowns of one mesh node. They are ordered as one.

use super::graph::{Adjacency, Graph, Groups, check_size};
use super::{PIECE, by_rows};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;

/// Rows that only resemble their first make no larger node than this.
const MOST_ALIKE: usize = 6;
/// A search for rows with equal neighbours far apart is tried on so many first.
const SAMPLE: usize = 48;

/// A graph whose vertices stand for as many rows as they weigh.
pub(crate) struct Nodes {
    pub graph: Graph,
    /// `None` if each row is a node.
    groups: Option<Groups>,
}

/// Whether rising lists differ in at most a quarter of the longer. Entries that cancel are often not stored.
fn are_alike(first: &[u32], second: &[u32]) -> bool {
    let longer = first.len().max(second.len());
    let allowed = if longer < 8 { 0 } else { longer / 4 };
    let mut i = 0;
    let mut j = 0;
    let mut common = 0;
    while i < first.len() && j < second.len() && i.max(j) - common <= allowed {
        let order = first[i].cmp(&second[j]);
        common += usize::from(order.is_eq());
        i += usize::from(order.is_le());
        j += usize::from(order.is_ge());
    }
    longer > 1 && longer - common <= allowed
}

/// The first row with the same columns, if they include that row.
fn twin(pattern: &Pattern, row: usize) -> Option<u32> {
    let own = pattern.columns_of(row);
    let mut earlier = own.iter().copied().take_while(|&other| (other as usize) < row);
    earlier.find(|&other| {
        let theirs = pattern.columns_of(other as usize);
        theirs.len() == own.len() && theirs[0] == own[0] && theirs == own
    })
}

impl Nodes {
    /// Each row by itself.
    pub fn single(team: &Team, pattern: &Pattern) -> Result<Self> {
        Ok(Nodes { graph: Graph::new(team, pattern)?, groups: None })
    }

    /// For a symmetric pattern with rising rows.
    pub fn new(team: &Team, pattern: &Pattern) -> Result<Self> {
        let size = pattern.rows();
        let sample = (0..SAMPLE.min(size / 8)).map(|k| size - 1 - (k * 7919) % size);
        let is_far = |row: &usize| twin(pattern, *row).is_some_and(|first| first as usize + MOST_ALIKE < *row);
        let has_far_twins = sample.filter(is_far).count() > SAMPLE / 8;
        let mut earlier = memory::zeroed::<u32>(size)?;
        team.for_pieces(&mut earlier, PIECE, |rows, earlier| {
            let mut first = rows.start;
            for (row, earlier) in rows.zip(earlier) {
                let own = pattern.columns_of(row);
                let theirs = pattern.columns_of(first);
                let is_equal = own.len() > 1 && own.first() == theirs.first() && own == theirs;
                let joins =
                    row > first && (is_equal || (row - first < MOST_ALIKE && own.len() >= 6 && are_alike(own, theirs)));
                first = if joins { first } else { row };
                *earlier =
                    if !joins && has_far_twins { twin(pattern, row).unwrap_or(row as u32) } else { first as u32 };
            }
        });
        let joined = (0..).zip(&earlier).filter(|(row, earlier)| row != *earlier).count();
        if joined <= size / 20 { Self::single(team, pattern) } else { Self::joined(team, pattern, earlier) }
    }

    /// With these pairs of rows for nodes, whatever their columns.
    pub fn paired(team: &Team, pattern: &Pattern, pairs: &[[u32; 2]]) -> Result<Self> {
        let mut earlier: Vec<u32> = (0..pattern.rows() as u32).collect();
        pairs.iter().for_each(|&[a, b]| earlier[a.max(b) as usize] = a.min(b));
        Self::joined(team, pattern, earlier)
    }

    fn joined(team: &Team, pattern: &Pattern, earlier: Vec<u32>) -> Result<Self> {
        check_size(pattern)?;
        let groups = Groups::new(earlier);
        let repeats = |row: usize| {
            row > 0
                && groups.group_of[row] == groups.group_of[row - 1]
                && pattern.columns_of(row) == pattern.columns_of(row - 1)
        };
        let is_read = by_rows(team, pattern.rows(), |row| !repeats(row));
        let (graph, _) = Graph::contracted::<false>(team, &groups, |row| {
            let neighbours = if is_read[row as usize] { pattern.columns_of(row as usize) } else { &[] };
            Adjacency { weight: 1, neighbours, strengths: &[] }
        })?;
        Ok(Nodes { graph, groups: Some(groups) })
    }

    pub fn are_single(&self) -> bool {
        self.groups.is_none()
    }

    pub fn node_of(&self, row: usize) -> usize {
        self.groups.as_ref().map_or(row, |groups| groups.group_of[row] as usize)
    }

    /// An order of the nodes as one of the rows.
    pub fn expanded(&self, order: Vec<u32>) -> Vec<u32> {
        let Some(groups) = &self.groups else { return order };
        let mut rows = Vec::with_capacity(groups.group_of.len());
        order.iter().for_each(|&node| rows.extend(groups.members(node as usize)));
        rows
    }
}
