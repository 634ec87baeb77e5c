//! Sparse algebra on a rank's rows: product, sum, selection, scaling and zeroing.
//!
//! Every argument is plain data, so that a device can run these too. Today they work on the host's copy.
//! The rows of operands and results are in the order of their global columns.

use super::cpu::memory;
use super::cpu::sparse::{ghosts, product, select, sum, values};
use super::cpu::team::Team;
use super::entries::Entries;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;

/// Where an operand's columns go in a result.
pub(crate) struct ColumnMap<'a> {
    /// For each column, its position when those of `target` are in global order, or [`DROPPED`](Self::DROPPED).
    pub positions: Vec<u32>,
    /// The result's columns. It may have ghosts that no entry uses.
    pub target: &'a Numbering,
}

impl<'a> ColumnMap<'a> {
    /// Above every position, also as a signed number.
    pub const DROPPED: u32 = i32::MAX as u32;

    /// `global` gives the result's global index for each of `width` columns, unless it is dropped.
    pub fn new(
        team: &Team,
        width: usize,
        target: &'a Numbering,
        global: impl Fn(u32) -> Option<usize> + Sync,
    ) -> Result<Self> {
        let order = target.order();
        let mut positions = memory::zeroed(width)?;
        team.fill(&mut positions, |column| {
            global(column as u32).map_or(Self::DROPPED, |index| order.position(target.local(index)))
        });
        Ok(ColumnMap { positions, target })
    }
}

/// A rank's own rows, followed by some that it has fetched. The second may have more columns.
pub(crate) struct Stacked<'a, M, T> {
    pub own: &'a M,
    pub fetched: &'a Csr<T>,
}

impl<'a, T: Scalar> Stacked<'a, Entries<T>, T> {
    fn host(&self) -> Result<Stacked<'a, Csr<T>, T>> {
        Ok(Stacked { own: self.own.host()?, fetched: self.fetched })
    }
}

impl<'a, T: Scalar> Stacked<'a, Csr<T>, T> {
    /// The columns and values of a row.
    #[inline(always)]
    pub fn row(&self, row: u32) -> (&'a [u32], &'a [T]) {
        match (row as usize).checked_sub(self.own.rows()) {
            None => self.own.row(row as usize),
            Some(fetched) => self.fetched.row(fetched),
        }
    }
}

/// A result's rows, and the global indices of the ghost columns that occur in them.
pub(crate) struct LocalRows<T> {
    pub entries: Entries<T>,
    pub ghosts: Vec<usize>,
}

/// What is left when rows or columns have been zeroed.
pub(crate) struct Zeroed<T> {
    pub entries: Entries<T>,
    /// The zeroed rows whose diagonal is not stored, rising.
    pub without_diagonal: Vec<u32>,
}

impl<T: Scalar> Entries<T> {
    fn team(&self) -> &Team {
        &self.executor().team
    }

    fn result(&self, rows: Csr<T>, columns: &Numbering) -> Result<LocalRows<T>> {
        let (rows, ghosts) = ghosts::drop_unused(self.team(), rows, columns)?;
        Ok(LocalRows { entries: Entries::new(self.executor(), rows), ghosts })
    }

    /// A result on the same pattern. It does not inherit the order in which a caller gave device arrays.
    fn result_on_pattern(&self, values: Vec<T>) -> Result<Self> {
        match self.was_made_on_device() {
            true => Ok(Entries::new(self.executor(), Csr::on(self.host()?.pattern().clone(), values))),
            false => self.with_values(values),
        }
    }

    /// The number of entries of A B. If that is above `most`, it is some number above `most`, found sooner.
    pub fn count_product(&self, b: &Stacked<Self, T>, most: usize) -> Result<usize> {
        product::count(self.team(), self.host()?, &b.host()?, most)
    }

    /// A B, which has `count` entries. Each is summed from zero, in the order of A's row.
    pub fn product(&self, b: &Stacked<Self, T>, columns: &ColumnMap, count: usize) -> Result<LocalRows<T>> {
        self.result(product::multiply(self.team(), self.host()?, &b.host()?, columns, count)?, columns.target)
    }

    /// A + αB on the union of the patterns. Both maps have one target, and keep the columns' order.
    pub fn sum(&self, columns: &ColumnMap, alpha: T, b: &Self, b_columns: &ColumnMap) -> Result<LocalRows<T>> {
        self.result(sum::merge(self.team(), self.host()?, columns, alpha, b.host()?, b_columns)?, columns.target)
    }

    /// A + αB where B has the same pattern.
    pub fn sum_on_pattern(&self, alpha: T, b: &Self) -> Result<Self> {
        self.result_on_pattern(sum::add_values(self.team(), self.host()?.values(), alpha, b.host()?.values())?)
    }

    /// These `rows` of its own and the `fetched` ones, in any order, with the columns moved or dropped.
    pub fn select(&self, fetched: &Csr<T>, rows: &[u32], columns: &ColumnMap) -> Result<LocalRows<T>> {
        let a = Stacked { own: self.host()?, fetched };
        self.result(select::select(self.team(), &a, rows, columns)?, columns.target)
    }

    /// (leftᵢ aᵢⱼ) rightⱼ, with a factor for each row and for each local column.
    pub fn scaled(&self, left: Option<&[T]>, right: Option<&[T]>) -> Result<Self> {
        self.result_on_pattern(values::scaled(self.team(), self.host()?, left, right)?)
    }

    /// Zeroes the marked rows and local columns, and then sets the marked rows' stored diagonal, if one is given.
    pub fn zeroed(&self, rows: &[bool], columns: Option<&[bool]>, diagonal: Option<T>) -> Result<Zeroed<T>> {
        let mut zeroed = values::zeroed(self.team(), self.host()?, rows, columns)?;
        let without_diagonal = match diagonal {
            Some(diagonal) => values::set_diagonal(self.host()?, rows, diagonal, &mut zeroed)?,
            None => Vec::new(),
        };
        Ok(Zeroed { entries: self.with_values(zeroed)?, without_diagonal })
    }
}
