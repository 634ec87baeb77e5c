//! The distributed vector and its storage.

pub(crate) mod columns;
mod device;
pub(crate) mod ghosts;
pub(crate) mod reductions;
pub(crate) mod space;
mod updates;

#[cfg(test)]
pub(crate) mod tests;

use super::context::Context;
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use ghosts::Ghosts;
use std::sync::Arc;

/// A vector whose rows are spread over the ranks of a [`Context`], on its device.
///
/// Updates send nothing. Reductions are collective, and give the same bits for any number of
/// threads and any partition. Both leave ghost entries alone.
///
/// ```
/// use krylith::{Context, Vector};
///
/// let x = Vector::from_vec(&Context::default(), vec![3e200, 4e200])?;
/// let mut y = x.zeros_like()?;
/// y.axpy(0.5, &x)?;
/// assert!((y.norm2()? / 2.5e200 - 1.0).abs() < 1e-15);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct Vector<T> {
    context: Context,
    layout: Layout,
    /// The owned entries, then the ghosts.
    array: Array<T>,
    ghosts: Option<Arc<Ghosts<T>>>,
}

/// A vector around a borrowed array, which the lender can reach.
struct Lent<T>(Vector<T>);

impl<T> AsMut<Array<T>> for Lent<T> {
    fn as_mut(&mut self) -> &mut Array<T> {
        &mut self.0.array
    }
}

impl<T: Scalar> Vector<T> {
    /// Zeros in the given layout. Collective.
    pub fn zeros(context: &Context, layout: &Layout) -> Result<Self> {
        layout.check_agreed(context.communicator())?;
        Self::from_zeros(context, layout)
    }

    /// The same for a layout that the ranks are known to agree on.
    pub(crate) fn from_zeros(context: &Context, layout: &Layout) -> Result<Self> {
        let array = context.check(layout).and_then(|()| Array::zeroed(context.executor(), layout.local_len()));
        let array = context.communicator().agree(array)?;
        Ok(Self::from_array(context, layout, array))
    }

    /// `count` vectors of zeros, as the columns of what `name` stands for in messages. Collective; it is an error if
    /// the ranks' counts differ.
    pub fn zero_columns(context: &Context, layout: &Layout, count: usize, name: &str) -> Result<Vec<Self>> {
        let mut columns = Vec::new();
        context.communicator().agree_on_columns(memory::reserve(&mut columns, count).map(|()| count), name)?;
        for _ in 0..count {
            columns.push(Self::zeros(context, layout)?);
        }
        Ok(columns)
    }

    /// Takes over `local` as this rank's entries, without a copy. Collective.
    pub fn from_vec(context: &Context, local: Vec<T>) -> Result<Self> {
        let layout = Layout::from_local_len(context.communicator(), local.len())?;
        context.check(&layout)?;
        Ok(Self::from_array(context, &layout, Array::from_vec(context.executor(), local)))
    }

    /// Zeros with this vector's layout, columns and ghosts. Collective.
    pub fn zeros_like(&self) -> Result<Self> {
        let zeros = Array::zeroed(self.context.executor(), self.array.rows())
            .and_then(|mut array| array.set_columns(self.columns()).map(|()| array));
        let array = self.context.communicator().agree(zeros)?;
        Ok(Vector { context: self.context.clone(), layout: self.layout.clone(), array, ghosts: self.ghosts.clone() })
    }

    /// A copy of the owned entries, which shares the layout and the ghost plan. Its ghost entries
    /// are zero until they are updated. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        let mut copy = self.zeros_like()?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// Runs `scope` on a vector that reads this rank's entries from `local`, without a copy.
    pub fn with_slice<R>(context: &Context, layout: &Layout, local: &[T], scope: impl FnOnce(&Self) -> R) -> Result<R> {
        check_local_len(context, layout, local.len())?;
        Ok(Array::lend(context.executor(), local, |array| Self::from_array(context, layout, array), scope))
    }

    /// Runs `scope` on a vector that keeps this rank's entries in `local`, without a copy.
    ///
    /// Moving the vector out of the scope, as `mem::swap` could, aborts the process.
    pub fn with_slice_mut<R>(
        context: &Context,
        layout: &Layout,
        local: &mut [T],
        scope: impl FnOnce(&mut Self) -> R,
    ) -> Result<R> {
        check_local_len(context, layout, local.len())?;
        Array::lend_mut(
            context.executor(),
            local,
            |array| Lent(Self::from_array(context, layout, array)),
            |lent| scope(&mut lent.0),
        )
    }

    /// Both at once, for `count` columns that lie one after another in buffers of the right length.
    pub(crate) fn with_slices<R>(
        context: &Context,
        layout: &Layout,
        count: usize,
        inputs: &[T],
        outputs: &mut [T],
        scope: impl FnOnce(&[Self], &mut [Self]) -> R,
    ) -> Result<R> {
        let wrap = |array| Self::from_array(context, layout, array);
        Array::lend_columns(context.executor(), count, (inputs, outputs), wrap, Self::array, scope)
    }

    /// Runs `scope` on this rank's owned entries as a one-process vector, without a copy.
    pub fn with_local<R>(&mut self, scope: impl FnOnce(&mut Self) -> R) -> Result<R> {
        let len = self.array.len();
        let layout = Layout::from_counts([self.layout.local_len()], 0)?;
        let context = self.context.local();
        let whole = (
            std::mem::replace(&mut self.context, context),
            std::mem::replace(&mut self.layout, layout),
            self.ghosts.take(),
        );
        let outcome = scope(self);
        ensure!(self.array.len() == len, "the local view was replaced by a vector of another length");
        (self.context, self.layout, self.ghosts) = whole;
        Ok(outcome)
    }

    /// The device, threads and ranks.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Which rank owns which entries.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// This rank's owned entries. They are copied from the device only if it has changed them.
    pub fn as_slice(&self) -> Result<&[T]> {
        Ok(&self.array.host()?[..self.owned_len()])
    }

    /// The same for writing. The device gets them back when it next needs them.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        let len = self.owned_len();
        Ok(&mut self.array.host_mut()?[..len])
    }

    /// Gives up this rank's owned entries, without a copy if they are on the host.
    pub fn into_vec(self) -> Result<Vec<T>> {
        let len = self.owned_len();
        let mut local = self.array.into_vec()?;
        local.truncate(len);
        Ok(local)
    }

    /// This rank's owned entries in all columns.
    pub(crate) fn owned_len(&self) -> usize {
        self.layout.local_len() * self.array.columns()
    }

    /// The first global row whose entry has some property, if any has. Collective, and on the host.
    pub(crate) fn position(&self, wanted: impl Fn(T) -> bool) -> Result<Option<usize>> {
        let ranks = self.context.communicator();
        let own = ranks.agree(self.as_slice())?.iter().position(|&entry| wanted(entry));
        let first = ranks.fold(own.map_or(usize::MAX, |row| self.layout.owned().start + row), usize::min)?;
        Ok((first != usize::MAX).then_some(first))
    }

    pub(crate) fn from_array(context: &Context, layout: &Layout, array: Array<T>) -> Self {
        assert_eq!(array.len(), layout.local_len());
        Vector { context: context.clone(), layout: layout.clone(), array, ghosts: None }
    }

    /// Takes over `local`, in a layout that is known to fit. Sends nothing.
    pub(crate) fn from_local(context: &Context, layout: &Layout, local: Vec<T>) -> Self {
        Self::from_array(context, layout, Array::from_vec(context.executor(), local))
    }

    pub(crate) fn into_array(self) -> Array<T> {
        self.array
    }

    /// The owned entries, followed by any ghosts.
    pub(crate) fn array(&self) -> &Array<T> {
        &self.array
    }

    pub(crate) fn array_mut(&mut self) -> &mut Array<T> {
        &mut self.array
    }

    pub(super) fn parts_mut(&mut self) -> (&Context, &Layout, &mut Array<T>) {
        (&self.context, &self.layout, &mut self.array)
    }
}

#[inline]
pub(super) fn check_local_len(context: &Context, layout: &Layout, len: usize) -> Result<()> {
    context.check(layout)?;
    let needed = layout.local_len();
    let place =
        || if layout.ranks() > 1 { format!(" on rank {}", context.communicator().rank()) } else { String::new() };
    ensure!(len == needed, "a vector has {len} entries{}, but {needed} are needed", place());
    Ok(())
}

impl<T> std::fmt::Debug for Vector<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Vector({} rows, {:?} here)", self.layout.global_len(), self.layout.owned())
    }
}
