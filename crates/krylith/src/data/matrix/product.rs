//! The product across ranks: interior rows run while the halo travels.
//!
//! Rows are split, not columns, so that each is summed whole, in the order of its global columns.

use super::Shape;
use crate::backend::array::Array;
use crate::backend::entries::{Entries, SomeRows};
use crate::backend::halo::forward_beside;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::{Extent, Finish, Product, product};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use crate::comm::halo::ColumnRoom;
use crate::comm::messages::Messages;
use crate::data::vector::Vector;
use std::sync::{Arc, Mutex};

pub(crate) struct DistributedProduct<T> {
    shape: Arc<Shape>,
    interior: Box<dyn Product<T>>,
    boundary: Option<Boundary<T>>,
    room: ColumnRoom,
}

/// The rows that have ghost columns, as a small matrix over the entries of x that they read.
struct Boundary<T> {
    rows: Array<u32>,
    /// The owned entries that those rows read; the ghosts follow them in `Buffers::inputs`.
    owned_inputs: Array<u32>,
    shared: Array<u32>,
    product: Box<dyn Product<T>>,
    buffers: Mutex<Buffers<T>>,
}

struct Buffers<T> {
    outgoing: Array<T>,
    inputs: Array<T>,
    sums: Array<T>,
    messages: Messages,
}

impl<T: Scalar> Buffers<T> {
    fn set_columns(&mut self, columns: usize) -> Result<()> {
        [&mut self.outgoing, &mut self.inputs, &mut self.sums]
            .into_iter()
            .try_for_each(|array| array.set_columns(columns))
    }
}

impl<T: Scalar> Boundary<T> {
    fn new(shape: &Shape, entries: &Entries<T>) -> Result<Self> {
        let (executor, owned, ghosts) = (shape.context.executor(), shape.columns.local_len(), shape.halo.ghosts.len());
        let SomeRows { rows, starts, mut columns, values } = entries.boundary_rows(owned)?;
        let mut read = vec![false; owned];
        columns.iter().filter(|&&column| (column as usize) < owned).for_each(|&column| read[column as usize] = true);
        let owned_inputs: Vec<u32> = (0..owned as u32).filter(|&column| read[column as usize]).collect();
        let width = owned_inputs.len() + ghosts;
        let mut places = vec![0; owned + ghosts];
        let inputs = owned_inputs.iter().map(|&column| column as usize).chain(owned..owned + ghosts);
        inputs.zip(0..).for_each(|(column, place)| places[column] = place);
        columns.iter_mut().for_each(|column| *column = places[*column as usize]);
        let compact = Entries::new(executor, Csr::new(width, starts, columns, values));
        let zeros = |len| Array::zeroed(executor, len);
        Ok(Boundary {
            product: product(&compact, Extent { width, skipped: &[], block_size: 1 })?,
            buffers: Mutex::new(Buffers {
                outgoing: zeros(shape.halo.shared.len())?,
                inputs: zeros(width)?,
                sums: zeros(rows.len())?,
                messages: Messages::default(),
            }),
            rows: Array::from_vec(executor, rows),
            owned_inputs: Array::from_vec(executor, owned_inputs),
            shared: Array::from_vec(executor, shape.halo.shared.clone()),
        })
    }
}

impl<T: Scalar> DistributedProduct<T> {
    pub(super) fn new(shape: &Arc<Shape>, entries: &Entries<T>, block_size: usize) -> Result<Self> {
        let width = shape.columns.local_len();
        let boundary = (!shape.halo.is_idle()).then(|| Boundary::new(shape, entries)).transpose()?;
        let skipped = boundary.as_ref().map_or(Ok(&[][..]), |boundary| boundary.rows.host())?;
        Ok(DistributedProduct {
            shape: shape.clone(),
            interior: product(entries, Extent { width, skipped, block_size })?,
            boundary,
            room: ColumnRoom::default(),
        })
    }

    pub(super) fn with_values(&self, entries: &Entries<T>) -> Result<Self> {
        let boundary = self.boundary.as_ref().map(|_| Boundary::new(&self.shape, entries));
        Ok(DistributedProduct {
            shape: self.shape.clone(),
            interior: self.interior.with_values(entries)?,
            boundary: boundary.transpose()?,
            room: ColumnRoom::default(),
        })
    }

    fn make_room(&self, columns: usize) -> Result<()> {
        let grow = || self.boundary.as_ref().map_or(Ok(()), |boundary| lock(&boundary.buffers).set_columns(columns));
        self.room.make(self.shape.context.communicator(), columns, grow)
    }

    /// Two Jacobi sweeps from zero with these weights, if it can do them at the price of one product.
    pub fn relax_twice(&self, b: &Vector<T>, weights: [&Vector<T>; 2], x: &mut Vector<T>) -> Option<Result<()>> {
        if self.boundary.is_some() {
            return None;
        }
        // Ranks that cannot do so make room in their products.
        if let Err(error) = self.make_room(b.columns()) {
            return Some(Err(error));
        }
        self.interior.relax_twice(b.array(), weights.map(Vector::array), x.array_mut())
    }

    /// Collective among neighbours, and among all ranks if it has never had so many columns.
    pub fn apply(&self, x: &Vector<T>, finish: Finish<&Vector<T>>, y: &mut Vector<T>) -> Result<()> {
        self.shape.columns.check_same(x.layout(), "the vector that the matrix multiplies")?;
        self.shape.rows.check_same(y.layout(), "the vector for the product")?;
        let finish = finish.try_map(|vector| {
            self.shape.rows.check_same(vector.layout(), "the right-hand side").map(|()| vector.array())
        })?;
        let x = x.array();
        let y = y.array_mut();
        let columns = finish.columns(x, y)?;
        self.make_room(columns)?;
        let Some(boundary) = &self.boundary else { return self.interior.apply(x, finish, y) };
        let mut buffers = lock(&boundary.buffers);
        buffers.set_columns(columns)?;
        let Buffers { outgoing, inputs, sums, messages } = &mut *buffers;
        gather(x, &boundary.shared, outgoing)?;
        gather(x, &boundary.owned_inputs, inputs)?;
        forward_beside(&self.shape.halo, messages, outgoing, inputs, || self.interior.apply(x, finish, y))?;
        boundary.product.apply(inputs, Finish::Store, sums)?;
        scatter(sums, &boundary.rows, finish, x, y)
    }
}
