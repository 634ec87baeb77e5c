//! Gives all nodes the same number of unknowns, so that multigrid can work by blocks where some have been condensed
//! out, as at rollers, or where a node's unknowns do not lie side by side.

pub(super) mod nodes;

use super::hints::{Coordinates, Hints};
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, forward_operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use nodes::Nodes;
use std::sync::Mutex;

pub(crate) struct Padding {
    /// The padded row of each of this rank's rows.
    slots: Array<u32>,
    size: usize,
    given: Layout,
    layout: Layout,
}

impl Padding {
    /// `None` unless the coordinates of the unknowns, or else the pattern, show nodes. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, coordinates: Option<&Coordinates>) -> Result<Option<Self>> {
        let Some(nodes) = Nodes::new(a, coordinates)? else { return Ok(None) };
        let layout = Layout::from_local_len(a.context().communicator(), nodes.count() * nodes.size)?;
        let slots = Array::from_vec(a.context().executor(), nodes.slots(a)?);
        Ok(Some(Padding { slots, size: nodes.size, given: a.layout().clone(), layout }))
    }

    /// An added unknown is tied to nothing, and has the diagonal entry of another of its node. Collective.
    pub fn matrix<T: Scalar>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let ranks = a.context().communicator();
        let slots = ranks.agree(self.slots.host())?;
        let first = self.layout.owned().start;
        let ghosts = a.halo().fetch_with(|row| first + slots[row] as usize)?;
        let global = |column: u32| {
            slots
                .get(column as usize)
                .map_or_else(|| ghosts[column as usize - slots.len()], |&slot| first + slot as usize)
        };
        let diagonal = a.diagonal()?;
        let rows = || {
            let local = a.local()?;
            let mut sources = vec![None; self.layout.local_len()];
            slots.iter().enumerate().for_each(|(row, &slot)| sources[slot as usize] = Some(row));
            let mut starts = memory::with_capacity(sources.len() + 1)?;
            let mut columns = memory::with_capacity(local.entries() + sources.len() - slots.len())?;
            let mut values = memory::with_capacity(columns.capacity())?;
            starts.push(0);
            for (slot, &source) in sources.iter().enumerate() {
                if let Some(row) = source {
                    columns.extend(local.columns_of(row).iter().map(|&column| global(column)));
                    values.extend_from_slice(local.row(row).1);
                } else {
                    let sibling = sources[slot - slot % self.size..].iter().flatten().next().expect("a node has a row");
                    columns.push(first + slot);
                    values.push(diagonal.as_slice()?[*sibling]);
                }
                starts.push(columns.len());
            }
            Ok((starts, columns, values))
        };
        let (starts, columns, values) = ranks.agree(rows())?;
        Matrix::from_rows(a.context(), &self.layout, &self.layout, &starts, &columns, values)?
            .with_block_size(self.size)
    }

    fn pad<T: Scalar>(&self, given: &Vector<T>, padded: &mut Vector<T>) -> Result<()> {
        padded.fill(T::ZERO)?;
        scatter(given.array(), &self.slots, Finish::Store, given.array(), padded.array_mut())
    }

    /// Those of the padded matrix, which has no labels. Collective.
    pub fn hints<T: Scalar>(&self, a: &Matrix<T>, given: &Hints<T>) -> Result<Hints<T>> {
        let padded = |vector: &Vector<T>| {
            let mut out = Vector::zeros(a.context(), &self.layout)?;
            self.pad(vector, &mut out).map(|()| out)
        };
        let slots = a.context().communicator().agree(self.slots.host())?;
        let points = |&Coordinates { ref values, dimension }: &Coordinates| {
            let mut points = vec![0.0; self.layout.local_len() / self.size * dimension];
            for (&slot, point) in slots.iter().zip(values.chunks(dimension)) {
                points[slot as usize / self.size * dimension..][..dimension].copy_from_slice(point);
            }
            Coordinates { values: points.into(), dimension }
        };
        Ok(Hints {
            null_space: given.null_space.iter().map(padded).collect::<Result<_>>()?,
            near_null: given.near_null.iter().map(padded).collect::<Result<_>>()?,
            coordinates: given.coordinates.as_ref().map(points),
            usage: given.usage.clone(),
            ..Hints::default()
        })
    }
}

/// A preconditioner that was built from the padded matrix.
pub(crate) struct Padded<T: Scalar> {
    padding: Padding,
    inner: Node<T>,
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Padded<T> {
    pub fn new(a: &Matrix<T>, padding: Padding, inner: Node<T>) -> Self {
        Padded { work: Mutex::new(Pool::new(a.context(), &padding.layout)), padding, inner }
    }
}

impl<T: Scalar> Operator<T> for Padded<T> {
    square_operator!(|this| &this.padding.given);
    forward_operator!(findings | this | this.inner);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let mut work = lock(&self.work);
        let [load, solution] = work.take_columns(b.columns())?;
        self.padding.pad(b, load)?;
        self.inner.apply_op(op, load, solution)?;
        gather(solution.array(), &self.padding.slots, x.array_mut())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.inner.refresh(&self.padding.matrix(a)?)
    }
}
