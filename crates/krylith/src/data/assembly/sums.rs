//! Takes each block to the rank that owns its rows, and sums them there in order.

use super::block::{Block, Mode};
use super::growing::GrowingRows;
use super::indices::MARKED;
use super::known::KnownRows;
use super::outbox::Outbox;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;

/// This rank's rows.
enum Rows<T> {
    Growing(Box<GrowingRows<T>>),
    Known(Box<KnownRows<T>>),
}

impl<T: Scalar> Rows<T> {
    fn take(&mut self, block: &Block<T>) -> Result<()> {
        match self {
            Rows::Growing(rows) => rows.take(block),
            Rows::Known(rows) => rows.take(block),
        }
    }
}

/// All that has been contributed on this rank, by checked global indices.
pub(super) struct Sums<T> {
    pub context: Context,
    pub rows: Layout,
    pub columns: Layout,
    /// The matrix whose pattern is to be filled.
    pub known: Option<Matrix<T>>,
    pub drop_off_rank: bool,
    /// Whether this rank's contributions to its own rows come before all others, and so need not wait for them.
    pub own_first: bool,
    /// Made for the first block, since a vector needs none.
    own: Option<Rows<T>>,
    outbox: Outbox<T>,
    kept: Kept<T>,
}

/// What is left of a block without its marked indices, for one owner.
#[derive(Default)]
struct Kept<T> {
    rows: Vec<usize>,
    columns: Vec<usize>,
    values: Vec<T>,
}

impl<T: Scalar> Sums<T> {
    pub fn new(context: &Context, rows: &Layout) -> Self {
        Sums {
            context: context.clone(),
            rows: rows.clone(),
            columns: rows.clone(),
            known: None,
            drop_off_rank: false,
            own_first: context.communicator().rank() == 0,
            own: None,
            outbox: Outbox::default(),
            kept: Kept::default(),
        }
    }

    /// Takes a block that is not empty. Its rows may have any owners, and its indices may be [`MARKED`].
    #[inline(always)]
    pub fn take(&mut self, rows: &[usize], columns: &[usize], values: &[T], mode: Mode) -> Result<()> {
        let owned = self.rows.owned();
        if rows.iter().all(|row| owned.contains(row)) && columns.iter().all(|&column| column != MARKED) {
            return self.post(self.context.communicator().rank(), &Block { rows, columns, values, mode });
        }
        self.take_in_parts(rows, columns, values, mode)
    }

    fn take_in_parts(&mut self, rows: &[usize], columns: &[usize], values: &[T], mode: Mode) -> Result<()> {
        let mut kept = std::mem::take(&mut self.kept);
        kept.columns.clear();
        kept.columns.extend(columns.iter().filter(|&&column| column != MARKED));
        let mut rows =
            rows.iter().zip(values.chunks_exact(columns.len())).filter(|(row, _)| **row != MARKED).peekable();
        while let Some(owner) = rows.peek().and_then(|(row, _)| self.rows.owner(**row)) {
            let owned = self.rows.owned_by(owner);
            kept.rows.clear();
            kept.values.clear();
            while let Some((&row, values)) = rows.next_if(|(row, _)| owned.contains(row)) {
                kept.rows.push(row);
                let unmarked = values.iter().zip(columns).filter(|(_, column)| **column != MARKED);
                kept.values.extend(unmarked.map(|(&value, _)| value));
            }
            if !kept.values.is_empty() && !self.drops(owner) {
                self.post(owner, &Block { rows: &kept.rows, columns: &kept.columns, values: &kept.values, mode })?;
            }
        }
        self.kept = kept;
        Ok(())
    }

    fn drops(&self, owner: usize) -> bool {
        self.drop_off_rank && owner != self.context.communicator().rank()
    }

    #[inline(always)]
    fn post(&mut self, owner: usize, block: &Block<T>) -> Result<()> {
        if !self.own_first || owner != self.context.communicator().rank() {
            return self.outbox.to(owner).push_block(block);
        }
        match &mut self.own {
            Some(own) => own.take(block),
            None => self.own.insert(self.empty_rows()?).take(block),
        }
    }

    fn empty_rows(&self) -> Result<Rows<T>> {
        Ok(match &self.known {
            Some(matrix) => Rows::Known(Box::new(KnownRows::new(matrix)?)),
            None => Rows::Growing(Box::new(GrowingRows::new(&self.rows, &self.columns)?)),
        })
    }

    /// Takes a vector entry, whose row may be [`MARKED`].
    pub fn take_entry(&mut self, row: usize, value: T, mode: Mode) -> Result<()> {
        match self.rows.owner(row) {
            Some(owner) if !self.drops(owner) => self.outbox.to(owner).push_entry(row, value, mode),
            _ => Ok(()),
        }
    }

    /// The values need not be finite. Collective.
    pub fn into_matrix(mut self) -> Result<Matrix<T>> {
        let communicator = self.context.communicator();
        let parcels = std::mem::take(&mut self.outbox).deliver(communicator)?;
        let summed = self.own.take().map_or_else(|| self.empty_rows(), Ok).and_then(|mut own| {
            for parcel in parcels {
                parcel.blocks().try_for_each(|block| own.take(&block))?;
            }
            Ok(own)
        });
        match communicator.agree(summed)? {
            Rows::Growing(rows) => rows.into_matrix(&self.context),
            Rows::Known(rows) => communicator.agree(rows.into_matrix()),
        }
    }

    /// Applies the vector entries to this rank's part of a vector. Collective.
    pub fn apply_entries(self, local: &mut [T]) -> Result<()> {
        for parcel in self.outbox.deliver(self.context.communicator())? {
            parcel.apply_entries(self.rows.owned().start, local);
        }
        Ok(())
    }
}
