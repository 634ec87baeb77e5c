//! Products, sums and diagonal scaling.

use super::Matrix;
use crate::backend::algebra::{ColumnMap, Stacked};
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries;
use crate::backend::cpu::memory;
use crate::backend::entries::Entries;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::vector::Vector;

/// The entries of a vector that must have one column in this layout. Collective.
fn diagonal_entries<'a, T: Scalar>(vector: &'a Vector<T>, layout: &Layout, what: &str) -> Result<&'a Array<T>> {
    layout.check_same(vector.layout(), what)?;
    vector.context().communicator().agree(vector.check_one_column(what).map(|()| vector.array()))
}

impl<T: Scalar> Matrix<T> {
    /// The square matrix with this diagonal, in the vector's layout. Zeros are stored too. Collective.
    pub fn from_diagonal(diagonal: &Vector<T>) -> Result<Self> {
        let context = diagonal.context();
        let layout = diagonal.layout();
        let values = diagonal_entries(diagonal, layout, "the diagonal")?;
        let local = || BlockEntries::diagonal(values.first(layout.local_len())?, 1)?.into_entries(context.executor());
        Self::from_entries(context, layout, layout, context.communicator().agree(local())?, Vec::new())?
            .finite("the diagonal")
    }

    /// The product A B, with the rows of A and the columns of B. Collective.
    ///
    /// B's rows must have the layout of A's columns. Entries that cancel stay stored, so the pattern depends on the
    /// two patterns alone. The bits are the same on any threads and ranks. The block size is kept if both have the same.
    pub fn multiply(&self, b: &Self) -> Result<Self> {
        Ok(self.multiply_within(b, usize::MAX)?.expect("no count is above the largest"))
    }

    /// The same, or `None` if it would have more than `most_entries` on all ranks together.
    pub(crate) fn multiply_within(&self, b: &Self, most_entries: usize) -> Result<Option<Self>> {
        let ranks = self.context().communicator();
        self.column_layout().check_same(b.layout(), "the second factor")?;
        let (fetched, columns) = b.fetch_rows(self.halo())?;
        let b_rows = Stacked { own: b.entries(), fetched: &fetched };
        let room = memory::ceiling() / (size_of::<u32>() + size_of::<T>());
        let count = ranks.agree(self.entries.count_product(&b_rows, most_entries.min(room)))?;
        if ranks.total(count)? > most_entries {
            return Ok(None);
        }
        let local = || {
            if count > room {
                let message = format!("out of memory: the product has more than {room} entries on one rank");
                return Err(Error::new(ErrorKind::OutOfMemory, message));
            }
            let global = |column| Some(columns.global(column));
            let map = ColumnMap::new(self.context().team(), fetched.width(), &columns.sorted, global)?;
            self.entries.product(&b_rows, &map, count)
        };
        let product = self.result(self.layout(), b.column_layout(), local())?.finite("the product")?;
        product.with_block_size(if self.block_size == b.block_size { self.block_size } else { 1 }).map(Some)
    }

    /// A + αB, on the union of the patterns. Collective.
    ///
    /// Both must have the same layouts. The block size is A's, or B's if A has none.
    pub fn add(&self, alpha: T, b: &Self) -> Result<Self> {
        let (rows, columns) = self.shape();
        let (b_rows, b_columns) = b.shape();
        ensure!(
            self.shape() == b.shape(),
            "a {b_rows} x {b_columns} matrix cannot be added to a {rows} x {columns} one"
        );
        self.layout().check_same(b.layout(), "the second term")?;
        self.column_layout().check_same(b.column_layout(), "the second term's column layout")?;
        let ranks = self.context().communicator();
        let has_same_pattern = || Ok(self.halo().ghosts == b.halo().ghosts && self.entries.same_pattern(&b.entries)?);
        let sum = if ranks.any(!ranks.agree(has_same_pattern())?)? {
            let local = self.with_joint_columns(b, |own, other| self.entries.sum(own, alpha, b.entries(), other));
            self.result(self.layout(), self.column_layout(), local)?
        } else {
            self.result_on_pattern(self.entries.sum_on_pattern(alpha, b.entries()))?
        };
        sum.finite("the sum")?.with_block_size(if self.block_size > 1 { self.block_size } else { b.block_size })
    }

    /// Gives `work` the maps of both matrices' columns into the union of them.
    fn with_joint_columns<R>(&self, b: &Self, work: impl FnOnce(&ColumnMap, &ColumnMap) -> Result<R>) -> Result<R> {
        let ghosts = self.halo().ghosts.iter().chain(&b.halo().ghosts).copied();
        let union = Numbering::new(self.column_layout(), ghosts);
        union.check_len()?;
        let map = |term: &Self| {
            let width = union.owned + term.halo().ghosts.len();
            ColumnMap::new(self.context().team(), width, &union, |column| Some(term.global_column(column)))
        };
        work(&map(self)?, &map(b)?)
    }

    /// The diagonal of A Bᵀ, for matrices in the same layouts. Collective.
    pub(crate) fn multiply_rows(&self, b: &Self) -> Result<Vector<T>> {
        let sums = self.with_joint_columns(b, |own, other| self.entries.multiply_rows(own, b.entries(), other));
        Ok(Vector::from_array(self.context(), self.layout(), self.context().communicator().agree(sums)?))
    }

    /// With these added to the diagonal, where it is stored. Collective.
    pub(crate) fn shifted(&self, shifts: &Vector<T>) -> Result<Self> {
        Ok(self
            .with_entries(self.context().communicator().agree(self.entries.shifted(shifts.array()))?, self.template()))
    }

    /// diag(`left`) A diag(`right`), on the same pattern. Collective.
    ///
    /// `left` has the layout of the rows, and `right` that of the columns. `None` stands for ones.
    pub fn scaled(&self, left: Option<&Vector<T>>, right: Option<&Vector<T>>) -> Result<Self> {
        let left = left.map(|left| diagonal_entries(left, self.layout(), "the left scaling")).transpose()?;
        let right =
            right.map(|right| diagonal_entries(right, self.column_layout(), "the right scaling")).transpose()?;
        let ghosts = right.map_or(Ok(Vec::new()), |right| self.halo().fetch_items(right, 1));
        let local = || match (right, ghosts?) {
            (Some(right), ghosts) if !ghosts.is_empty() => {
                let mut all = right.first(self.column_layout().local_len())?;
                all.append(&ghosts)?;
                self.entries.scaled(left, Some(&all))
            }
            _ => self.entries.scaled(left, right),
        };
        self.result_on_pattern(local())?.finite("the scaled matrix")
    }

    /// Without the stored zeros off the diagonal. Collective.
    pub(crate) fn without_zeros(&self) -> Result<Self> {
        let kept = self.context().communicator().agree(self.entries.without_zeros())?;
        Self::from_entries(self.context(), self.layout(), self.column_layout(), kept, self.halo().ghosts.clone())
    }

    /// With zeros off the diagonal in the columns whose `marks` are not zero. Collective.
    pub(crate) fn with_columns_cleared(&self, marks: &Vector<T>) -> Result<Self> {
        let ranks = self.context().communicator();
        let mut marks = ranks.agree(marks.array().first(self.column_layout().local_len()))?;
        let cleared = self.halo().append_ghosts(&mut marks, 1).and_then(|()| self.entries.with_columns_cleared(&marks));
        Ok(self.with_entries(ranks.agree(cleared)?, self.template()))
    }

    /// Times a factor, in any scalar. Collective.
    pub(crate) fn converted<S: Scalar>(&self, factor: f64) -> Result<Matrix<S>> {
        Ok(self.with_entries(self.context().communicator().agree(self.entries.converted(factor))?, None))
    }

    /// A new matrix that shares the halo and the plan of the storage format. Collective.
    fn result_on_pattern(&self, entries: Result<Entries<T>>) -> Result<Self> {
        let entries = self.context().communicator().agree(entries)?;
        Ok(Matrix { destinations: None, ..self.with_entries(entries, self.template()) })
    }

    /// Itself, unless an entry has overflowed or was given as NaN or infinite. Collective.
    fn finite(self, what: &str) -> Result<Self> {
        self.check_finite().map_err(|error| error.within(what))?;
        Ok(self)
    }
}
