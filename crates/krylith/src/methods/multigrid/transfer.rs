//! The products that lead to the next level and back.
//!
//! Each rank multiplies its own fine rows, with a *slot* for every coarse unknown that they reach. Only slots travel,
//! so the messages have the size of the coarse level, wherever that lies.

use crate::backend::block_entries::BlockEntries;
use crate::backend::product::{Extent, Finish, Product, product};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::{resized, spelled_out};
use crate::data::matrix::product::DistributedProduct;
use crate::data::vector::Vector;
use std::sync::{Arc, Mutex};

pub(super) struct GridTransfer<S> {
    restriction: Box<dyn Product<S>>,
    prolongation: Box<dyn Product<S>>,
    /// `None` if each rank's slots are its own coarse unknowns.
    slots: Option<Slots<S>>,
}

struct Slots<S> {
    /// Copies each coarse unknown to its slots, and sums those for it.
    spread: Arc<DistributedProduct<S>>,
    sum: Arc<DistributedProduct<S>>,
    values: Mutex<Vector<S>>,
}

impl<S: Scalar> Slots<S> {
    /// For nodes of `size` unknowns. Collective.
    fn new(context: &Context, coarse: &Numbering, size: usize) -> Result<Self> {
        let ranks = context.communicator();
        let executor = context.executor();
        let layout = Layout::from_local_len(ranks, coarse.len() * size)?;
        let mut ones = Vector::from_zeros(context, &layout)?;
        let identity =
            ones.fill(S::ONE).and_then(|()| BlockEntries::diagonal(ones.into_array(), 1)?.into_entries(executor));
        let unknowns = resized(context, &coarse.layout, |nodes| nodes * size)?;
        let spread = Matrix::from_entries(
            context,
            &layout,
            &unknowns,
            ranks.agree(identity)?,
            spelled_out(&coarse.ghosts, size),
        )?;
        Ok(Slots {
            spread: spread.product()?.clone(),
            sum: spread.transpose()?.product()?.clone(),
            values: Mutex::new(Vector::from_zeros(context, &layout)?),
        })
    }

    fn with_columns<R>(&self, columns: usize, work: impl FnOnce(&mut Vector<S>) -> Result<R>) -> Result<R> {
        let values = &mut *lock(&self.values);
        values.set_columns(columns)?;
        work(values)
    }
}

impl<S: Scalar> GridTransfer<S> {
    /// From this rank's parts of both. The `coarse` nodes are the rows of the first, and the columns of the second.
    /// Collective.
    pub fn new<D: Scalar>(
        context: &Context,
        restriction: &BlockEntries<D>,
        prolongation: &BlockEntries<D>,
        coarse: &Numbering,
    ) -> Result<Self> {
        let ranks = context.communicator();
        let tile = prolongation.tile();
        let stored = |part: &BlockEntries<D>, width: usize| {
            let extent = Extent { width, skipped: &[], block_size: tile.common_size() };
            ranks.agree(part.scaled_entries::<S>(context.executor(), 1.0).and_then(|entries| product(&entries, extent)))
        };
        Ok(GridTransfer {
            restriction: stored(restriction, prolongation.rows() * tile.height)?,
            prolongation: stored(prolongation, coarse.len() * tile.width)?,
            slots: ranks
                .any(!coarse.ghosts.is_empty())?
                .then(|| Slots::new(context, coarse, tile.width))
                .transpose()?,
        })
    }

    /// `coarse = R fine`. Collective among neighbours.
    pub fn restrict(&self, fine: &Vector<S>, coarse: &mut Vector<S>) -> Result<()> {
        let Some(slots) = &self.slots else {
            return self.restriction.apply(fine.array(), Finish::Store, coarse.array_mut());
        };
        slots.with_columns(fine.columns(), |values| {
            self.restriction.apply(fine.array(), Finish::Store, values.array_mut())?;
            slots.sum.apply(values, Finish::Store, coarse)
        })
    }

    /// `fine += P coarse`. Collective among neighbours.
    pub fn prolong(&self, coarse: &Vector<S>, fine: &mut Vector<S>) -> Result<()> {
        let Some(slots) = &self.slots else {
            return self.prolongation.apply(coarse.array(), Finish::Add, fine.array_mut());
        };
        slots.with_columns(fine.columns(), |values| {
            slots.spread.apply(coarse, Finish::Store, values)?;
            self.prolongation.apply(values.array(), Finish::Add, fine.array_mut())
        })
    }
}
