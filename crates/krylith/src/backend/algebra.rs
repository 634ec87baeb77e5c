//! Sparse algebra on a rank's rows: product, sum, selection, scaling and zeroing.
//!
//! They run on the device if there is one.
//! The rows of operands and results are in the order of their global columns.

use super::array::Array;
use super::block_entries::BlockEntries::{self, Device, Host};
use super::cpu::memory;
use super::cpu::sparse::bsr::Bsr;
use super::cpu::sparse::{ghosts, product, select, sum, values};
use super::cpu::team::Team;
use super::entries::Entries;
use super::gpu::bsr::DeviceBsr;
use super::gpu::memory::Buffer;
use super::renumbering::Renumbering;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;
use std::ops::Range;
use std::sync::Arc;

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

    fn renumbering(&self) -> Result<Renumbering> {
        Ok(Renumbering::listed(memory::collected(self.positions.iter().copied())?, self.target.len()))
    }
}

/// The columns of a rank's own rows and of some fetched ones. The first keep their numbers, so that they need no
/// copy, and columns that only fetched rows have follow them.
pub(crate) struct ExtendedColumns {
    /// The same columns with all ghosts in order.
    pub sorted: Numbering,
    /// The number there of each ghost column.
    pub renumbered: Vec<u32>,
}

impl ExtendedColumns {
    #[inline(always)]
    pub fn to_sorted(&self, column: u32) -> u32 {
        (column as usize).checked_sub(self.sorted.owned).map_or(column, |ghost| self.renumbered[ghost])
    }

    #[inline(always)]
    pub fn global(&self, column: u32) -> usize {
        self.sorted.global(self.to_sorted(column))
    }

    /// To their places in global order.
    pub fn to_positions(&self) -> Renumbering {
        Renumbering::to_positions(&self.sorted, 1, self.renumbered.iter().map(|&column| self.sorted.global(column)))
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

    fn on_device(&self) -> Result<DeviceBsr> {
        self.own.on_device()?.stacked(&DeviceBsr::upload(self.own.executor(), &Bsr::scalar(self.fetched))?)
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
    fn has_device(&self) -> bool {
        self.executor().gpu.is_some()
    }

    /// Drops the ghost columns that no entry uses, so that a halo brings only what is needed.
    fn result(&self, mut rows: BlockEntries<T>, columns: &Numbering) -> Result<LocalRows<T>> {
        if let Device(by_position) = rows {
            rows = Device(by_position.renumbered(&Renumbering::from_positions(columns))?);
        }
        let is_used = if columns.ghosts.is_empty() { Vec::new() } else { rows.used_ghosts(rows.rows(), columns)? };
        let mut used = memory::with_capacity(is_used.len())?;
        let mut others = memory::with_capacity(is_used.len())?;
        for (&global, is_used) in columns.ghosts.iter().zip(is_used) {
            others.push((columns.owned + used.len()) as u32);
            used.extend(is_used.then_some(global));
        }
        used.shrink_to_fit();
        let map = Renumbering { run: 0..columns.owned, to: 0, others, width: columns.owned + used.len() };
        let entries = match rows {
            rows if used.len() == columns.ghosts.len() => rows.into_entries(self.executor())?,
            Host(rows) => Entries::new(self.executor(), ghosts::renumbered(self.team(), rows.into_csr(), &map)?),
            Device(rows) => Entries::from_rows_on_device(rows.renumbered(&map)?),
        };
        Ok(LocalRows { entries, ghosts: used })
    }

    fn host_result(&self, rows: Csr<T>, columns: &Numbering) -> Result<LocalRows<T>> {
        self.result(Host(Bsr::owning(rows)), columns)
    }

    /// A result on the same pattern. It does not inherit the order in which a caller gave device arrays.
    fn device_result_on_pattern(&self, values: impl Into<Arc<Buffer>>) -> Result<Self> {
        match self.was_made_on_device() {
            true => Ok(Entries::from_rows_on_device(DeviceBsr { values: values.into(), ..self.on_device()? })),
            false => Ok(self.with_device_values(values)),
        }
    }

    /// The number of entries of A B. If that is above `most`, it is some number above `most`, found sooner.
    pub fn count_product(&self, b: &Stacked<Self, T>, most: usize) -> Result<usize> {
        if self.has_device() {
            return self.on_device()?.count_product(&b.on_device()?, most);
        }
        product::count(self.team(), self.host()?, &b.host()?, most)
    }

    /// A B, which has `count` entries. Each is summed from zero, in the order of A's row.
    pub fn product(&self, b: &Stacked<Self, T>, columns: &ColumnMap, count: usize) -> Result<LocalRows<T>> {
        if self.has_device() {
            let right = b.on_device()?.renumbered(&columns.renumbering()?)?;
            return self.result(Device(self.on_device()?.product(&right)?), columns.target);
        }
        self.host_result(product::multiply(self.team(), self.host()?, &b.host()?, columns, count)?, columns.target)
    }

    /// The diagonal of A Bᵀ. The maps are as for [`sum`](Self::sum).
    pub fn multiply_rows(&self, columns: &ColumnMap, b: &Self, b_columns: &ColumnMap) -> Result<Array<T>> {
        if self.has_device() {
            let second = b.on_device()?.renumbered(&b_columns.renumbering()?)?;
            return self.on_device()?.renumbered(&columns.renumbering()?)?.multiply_rows(&second);
        }
        Ok(Array::from_vec(
            self.executor(),
            product::multiply_rows(self.team(), self.host()?, columns, b.host()?, b_columns)?,
        ))
    }

    /// With a shift for each row added to the stored diagonal.
    pub fn shifted(&self, shifts: &Array<T>) -> Result<Self> {
        match self.on_executor()? {
            Device(a) => Ok(self.with_device_values(a.shifted(shifts)?)),
            Host(_) => self.with_values(values::shifted(self.team(), self.host()?, shifts.host()?)?),
        }
    }

    /// A + αB on the union of the patterns. Both maps have one target, and keep the columns' order.
    pub fn sum(&self, columns: &ColumnMap, alpha: T, b: &Self, b_columns: &ColumnMap) -> Result<LocalRows<T>> {
        if self.has_device() {
            let first = self.on_device()?.renumbered(&columns.renumbering()?)?;
            let second = b.on_device()?.added_to(alpha, None)?.renumbered(&b_columns.renumbering()?)?;
            return self.result(Device(first.with_rows_added(first.pattern.rows, &second, None)?), columns.target);
        }
        self.host_result(sum::merge(self.team(), self.host()?, columns, alpha, b.host()?, b_columns)?, columns.target)
    }

    /// A + αB where B has the same pattern.
    pub fn sum_on_pattern(&self, alpha: T, b: &Self) -> Result<Self> {
        if self.has_device() {
            return self.device_result_on_pattern(b.on_device()?.added_to(alpha, Some(&self.on_device()?))?.values);
        }
        self.with_values(sum::add_values(self.team(), self.host()?.values(), alpha, b.host()?.values())?)
    }

    /// These `rows` of its own and the `fetched` ones, in any order, with the columns moved or dropped.
    pub fn select(&self, fetched: &Csr<T>, rows: &[u32], columns: &ColumnMap) -> Result<LocalRows<T>> {
        let a = Stacked { own: self, fetched };
        if self.has_device() {
            let selected = a.on_device()?.renumbered(&columns.renumbering()?)?.selected(Some(rows), true)?;
            return self.result(Device(selected), columns.target);
        }
        self.host_result(select::select(self.team(), &a.host()?, rows, columns)?, columns.target)
    }

    /// A run of its rows, with the same run of the columns, on the device.
    pub fn diagonal_block(&self, run: Range<usize>) -> Result<Self> {
        let a = self.on_device()?;
        let rows = (run.len() < a.pattern.rows).then(|| Vec::from_iter(run.start as u32..run.end as u32));
        let others = vec![ColumnMap::DROPPED; a.pattern.width - run.len()];
        let map = Renumbering { to: 0, others, width: run.len(), run };
        a.renumbered(&map)?.selected(rows.as_deref(), false).map(Entries::from_rows_on_device)
    }

    /// It keeps those on the diagonal, and all its columns.
    pub fn without_zeros(&self) -> Result<Self> {
        match self.executor().gpu {
            Some(_) => self.on_device()?.without_zeros().map(Entries::from_rows_on_device),
            None => Ok(Entries::new(self.executor(), select::without_zeros(self.team(), self.host()?)?)),
        }
    }

    /// (leftᵢ aᵢⱼ) rightⱼ, with a factor for each row and for each local column.
    pub fn scaled(&self, left: Option<&Array<T>>, right: Option<&Array<T>>) -> Result<Self> {
        if self.has_device() {
            return self.device_result_on_pattern(self.on_device()?.scaled(left, right)?);
        }
        let [left, right] = [left, right].map(|factors| factors.map(Array::host).transpose());
        self.with_values(values::scaled(self.team(), self.host()?, left?, right?)?)
    }

    /// Zeroes the marked rows and local columns, and then sets the marked rows' stored diagonal, if one is given.
    pub fn zeroed(&self, rows: &[bool], columns: Option<&[bool]>, diagonal: Option<T>) -> Result<Zeroed<T>> {
        let set = diagonal.unwrap_or(T::ZERO);
        let entries = match self.executor().gpu {
            Some(_) => self.with_device_values(self.on_device()?.zeroed(rows, columns, set)?),
            None => self.with_values(values::zeroed(self.team(), self.host()?, rows, columns, set)?)?,
        };
        let marked = (0..self.in_place()?.rows()).filter(|&row| rows[row] && diagonal.is_some());
        let excerpt = self.excerpt(marked.clone())?;
        let mut without_diagonal = Vec::new();
        for row in marked.filter(|&row| !excerpt.columns_of(row).contains(&(row as u32))) {
            memory::reserve(&mut without_diagonal, 1)?;
            without_diagonal.push(row as u32);
        }
        Ok(Zeroed { entries, without_diagonal })
    }

    /// With zeros off the diagonal in the local columns whose marks are not zero.
    pub fn with_columns_cleared(&self, marks: &Array<T>) -> Result<Self> {
        match self.on_executor()? {
            Device(a) => Ok(self.with_device_values(a.with_columns_cleared(marks)?)),
            Host(_) => self.with_values(values::with_columns_cleared(self.team(), self.host()?, marks.host()?)?),
        }
    }
}
