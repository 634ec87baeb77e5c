//! Which entries of a matrix tie two unknowns into one part.

use crate::backend::cpu::memory;
use crate::backend::cpu::rows::largest;
use crate::backend::cpu::team::{Team, pieces};
use crate::backend::rows::STRONG;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::halo::Halo;

const ROWS_PER_TASK: usize = 8192;
const SHORT_ROW: usize = 128;
const NONE: u32 = u32::MAX;

/// Disjoint sets, in which each member's parent comes no later than it does.
pub(super) struct Forest(pub Vec<u32>);

impl Forest {
    pub fn new(members: usize) -> Result<Self> {
        memory::collected(0..members as u32).map(Forest)
    }

    fn root(&mut self, mut member: u32) -> u32 {
        while self.0[member as usize] != member {
            let grandparent = self.0[self.0[member as usize] as usize];
            self.0[member as usize] = grandparent;
            member = grandparent;
        }
        member
    }

    pub fn join(&mut self, a: u32, b: u32) {
        let a = self.root(a);
        let b = self.root(b);
        self.0[a.max(b) as usize] = a.min(b);
    }

    /// Makes each member's parent its root.
    pub fn flatten(&mut self) {
        for member in 0..self.0.len() {
            self.0[member] = self.0[self.0[member] as usize];
        }
    }
}

/// The entries of a row that lie past the `owned` columns, as pairs of a global column and a modulus.
pub(super) fn outside<T: Scalar>(
    row: impl Iterator<Item = (u32, T)>,
    owned: usize,
    global: impl Fn(u32) -> usize,
) -> impl Iterator<Item = [f64; 2]> {
    row.filter(move |entry| entry.0 as usize >= owned)
        .map(move |(column, value)| [global(column) as f64, value.modulus()])
}

/// A strong entry ties its row to its column, unless it is one-way between two sets that each hang together: a
/// field that drives another, and is not driven by it, can be of any size beside it.
pub(crate) struct Ties<'a, T> {
    a: &'a Csr<T>,
    /// The global index of the first row, and those of the ghost columns.
    first: usize,
    ghosts: &'a [usize],
    /// The largest modulus in the row of each column.
    largest: Vec<f64>,
    /// The entries that the ghosts' rows have in other ranks' columns, as offsets and as pairs of a global
    /// column and a modulus.
    ghost_starts: Vec<usize>,
    ghost_entries: Vec<[f64; 2]>,
    /// For each row, the first and the last earlier row to which it has a plainly mutual tie.
    ends: Vec<[u32; 2]>,
    /// For each column, whether its row has no mutual tie at all.
    is_single: Vec<u8>,
}

impl<'a, T: Scalar> Ties<'a, T> {
    /// For a whole matrix with sorted rows.
    pub fn new(team: &Team, a: &'a Csr<T>) -> Result<Self> {
        let mut ties = Self::prepare(team, a, 0, &[])?;
        ties.find_single(team);
        Ok(ties)
    }

    /// All that can fail. For a rank's rows, [`share`](Self::share) must follow.
    pub(super) fn prepare(team: &Team, a: &'a Csr<T>, first: usize, ghosts: &'a [usize]) -> Result<Self> {
        let columns = a.rows() + ghosts.len();
        let mut ties = Ties {
            a,
            first,
            ghosts,
            largest: Vec::new(),
            ghost_starts: Vec::new(),
            ghost_entries: Vec::new(),
            ends: Vec::new(),
            is_single: memory::zeroed(columns)?,
        };
        let mut sizes: Vec<f64> = memory::zeroed(columns)?;
        let mut ends: Vec<[u32; 2]> = memory::zeroed(a.rows())?;
        let tasks =
            pieces(a.rows(), ROWS_PER_TASK).zip(sizes.chunks_mut(ROWS_PER_TASK)).zip(ends.chunks_mut(ROWS_PER_TASK));
        team.map(tasks, |((rows, sizes), ends)| {
            for ((row, size), ends) in rows.zip(sizes).zip(ends) {
                *size = largest(a.row(row).1);
                // Earlier rows are still in cache.
                let is_mutual = |&(column, value): &(u32, T)| {
                    let is_strong = (column as usize) < row && value != T::ZERO && value.modulus() >= STRONG * *size;
                    is_strong && ties.mirrored(row, column) >= STRONG * value.modulus()
                };
                let mut mutual = a.pairs(row).filter(is_mutual).map(|entry| entry.0);
                let first = mutual.next().unwrap_or(NONE);
                *ends = [first, mutual.next_back().unwrap_or(first)];
            }
        });
        ties.largest = sizes;
        ties.ends = ends;
        Ok(ties)
    }

    /// Learns what is needed of the ghosts' rows. Collective.
    pub(super) fn share(&mut self, team: &Team, halo: &Halo) -> Result<()> {
        let rows = self.a.rows();
        let largest = halo.fetch(&self.largest)?;
        self.largest[rows..].copy_from_slice(&largest);
        (self.ghost_starts, self.ghost_entries) =
            halo.fetch_lists(|row, list| list.extend(outside(self.a.pairs(row), rows, |column| self.global(column))))?;
        self.find_single(team);
        let is_single = halo.fetch(&self.is_single)?;
        self.is_single[rows..].copy_from_slice(&is_single);
        Ok(())
    }

    fn global(&self, column: u32) -> usize {
        let ghost = (column as usize).checked_sub(self.a.rows());
        ghost.map_or(self.first + column as usize, |ghost| self.ghosts[ghost])
    }

    /// The modulus of the entry that mirrors this one.
    #[inline(always)]
    fn mirrored(&self, row: usize, column: u32) -> f64 {
        let wanted = self.first + row;
        let Some(ghost) = (column as usize).checked_sub(self.a.rows()) else {
            let (columns, values) = self.a.row(column as usize);
            // Counting has no branch to mispredict, but ghost columns at a row's start are out of order.
            let is_owned = |column: Option<&u32>| column.is_some_and(|&column| (column as usize) < self.a.rows());
            let at = if columns.len() <= SHORT_ROW && is_owned(columns.first()) {
                columns.iter().map(|&column| u32::from(column < row as u32)).sum::<u32>() as usize
            } else {
                columns.partition_point(|&column| self.global(column) < wanted)
            };
            return if columns.get(at) == Some(&(row as u32)) { values[at].modulus() } else { 0.0 };
        };
        let entries = &self.ghost_entries[self.ghost_starts[ghost]..self.ghost_starts[ghost + 1]];
        entries.binary_search_by_key(&wanted, |entry| entry[0] as usize).map_or(0.0, |at| entries[at][1])
    }

    fn is_strong(&self, row: usize, (column, value): (u32, T)) -> bool {
        column as usize != row && value != T::ZERO && value.modulus() >= STRONG * self.largest[row]
    }

    /// Whether a strong entry has a mirror image that counts, beside it or in its own row.
    #[inline(always)]
    fn is_returned(&self, row: usize, (column, value): (u32, T)) -> bool {
        let mirrored = self.mirrored(row, column);
        mirrored > 0.0 && mirrored >= STRONG * value.modulus().min(self.largest[column as usize])
    }

    fn find_single(&mut self, team: &Team) {
        let mut is_single = std::mem::take(&mut self.is_single);
        team.fill(&mut is_single[..self.a.rows()], |row| {
            let is_mutual = |entry| self.is_strong(row, entry) && self.is_returned(row, entry);
            u8::from(self.ends[row][0] == NONE && !self.a.pairs(row).any(is_mutual))
        });
        self.is_single = is_single;
    }

    /// The columns to which a row is tied, among the `wanted` ones.
    pub(super) fn of_row(&self, row: usize, wanted: impl Fn(u32) -> bool) -> impl Iterator<Item = u32> {
        let ties = move |&entry: &(u32, T)| {
            let has_single_end = || self.is_single[row] + self.is_single[entry.0 as usize] > 0;
            wanted(entry.0) && self.is_strong(row, entry) && (has_single_end() || self.is_returned(row, entry))
        };
        self.a.pairs(row).filter(ties).map(|entry| entry.0)
    }

    /// For each row, the first row of its part. Ghost columns are left out.
    pub fn local_parts(&self, team: &Team) -> Result<Vec<u32>> {
        // Two ties for each row leave few trees, so that few entries are left for the serial joins.
        let rows = self.a.rows();
        let mut forest = Forest::new(rows)?;
        for (row, ends) in (0..).zip(&self.ends) {
            ends.iter().filter(|&&column| (column as usize) < rows).for_each(|&column| forest.join(row, column));
        }
        forest.flatten();
        let trees = &forest.0;
        if trees.iter().all(|&tree| tree == 0) {
            return Ok(forest.0);
        }
        let joins = team.map(pieces(rows, ROWS_PER_TASK), |rows| {
            let mut joins = Vec::new();
            for row in rows {
                let in_other_tree = |column: u32| trees.get(column as usize).is_some_and(|&tree| tree != trees[row]);
                if !self.a.columns_of(row).iter().any(|&column| in_other_tree(column)) {
                    continue;
                }
                memory::reserve(&mut joins, self.a.span(row).len())?;
                joins.extend(self.of_row(row, in_other_tree).map(|column| (trees[row], trees[column as usize])));
            }
            joins.dedup();
            Ok(joins)
        });
        for joins in joins.into_iter().collect::<Result<Vec<_>>>()? {
            joins.into_iter().for_each(|(a, b)| forest.join(a, b));
        }
        forest.flatten();
        Ok(forest.0)
    }
}
