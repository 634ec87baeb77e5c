//! Vectors in memory that the caller keeps, for loans that no closure can enclose.

use super::Vector;
use super::ghosts::Ghosts;
use crate::backend::array::Array;
use crate::backend::foreign::DeviceMemory;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

/// All of a [`Vector`] but its entries: the context, the layout and the ghost plan. None of its calls sends anything.
///
/// ```
/// use krylith::{Context, Vector};
///
/// let space = Vector::from_vec(&Context::default(), vec![0.0; 2])?.space();
/// let mut own = [1.0, 2.0];
/// // SAFETY: nothing else uses `own` until the loan ends.
/// let mut x = unsafe { space.borrow_host(own.as_mut_slice().into())? };
/// x.scale(2.0)?;
/// x.give_back()?;
/// assert_eq!(own, [2.0, 4.0]);
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone)]
pub struct VectorSpace<T> {
    context: Context,
    layout: Layout,
    ghosts: Option<Arc<Ghosts<T>>>,
}

/// A vector in the caller's memory, which holds its entries once it is given back or dropped.
pub struct BorrowedVector<T: Scalar> {
    vector: Vector<T>,
    memory: Option<Memory<T>>,
}

enum Memory<T> {
    Host(NonNull<[T]>),
    Device(DeviceMemory<T>),
}

impl<T: Scalar> Vector<T> {
    /// Its context, layout and ghost plan.
    pub fn space(&self) -> VectorSpace<T> {
        VectorSpace { context: self.context.clone(), layout: self.layout.clone(), ghosts: self.ghosts.clone() }
    }
}

impl<T: Scalar> VectorSpace<T> {
    /// That of vectors without ghosts. All ranks must give the same layout.
    pub fn new(context: &Context, layout: &Layout) -> Result<Self> {
        context.check(layout)?;
        Ok(VectorSpace { context: context.clone(), layout: layout.clone(), ghosts: None })
    }

    /// The device, threads and ranks.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// How the rows are spread over the ranks.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of this rank's ghost entries, if it has a ghost plan.
    pub fn ghost_count(&self) -> Option<usize> {
        self.ghosts.as_ref().map(|ghosts| ghosts.count())
    }

    /// The number of this rank's owned and ghost entries.
    pub fn stored_len(&self) -> usize {
        self.layout.local_len() + self.ghost_count().unwrap_or(0)
    }

    /// A vector of zeros.
    pub fn zeros(&self) -> Result<Vector<T>> {
        Ok(self.vector(Array::zeroed(self.context.executor(), self.stored_len())?))
    }

    /// A vector that keeps its owned entries, and then its ghosts, in `memory`.
    ///
    /// # Safety
    /// While the result exists, the memory stays valid, and nothing else writes it, or reads it if the vector is
    /// written. The vector is not moved out of the result.
    pub unsafe fn borrow_host(&self, memory: NonNull<[T]>) -> Result<BorrowedVector<T>> {
        self.check_len(memory.len())?;
        // SAFETY: the caller's promise.
        let array = unsafe { Array::in_host_memory(self.context.executor(), memory) };
        Ok(BorrowedVector { vector: self.vector(array), memory: Some(Memory::Host(memory)) })
    }

    /// The same on the context's device. Work on the vector is in order with the memory's stream.
    ///
    /// # Safety
    /// As for [`borrow_host`](Self::borrow_host).
    pub unsafe fn borrow_device(&self, memory: &DeviceMemory<T>) -> Result<BorrowedVector<T>> {
        self.check_len(memory.len())?;
        let array = memory.array(self.context.executor())?;
        Ok(BorrowedVector { vector: self.vector(array), memory: Some(Memory::Device(*memory)) })
    }

    fn check_len(&self, len: usize) -> Result<()> {
        let needed = self.stored_len();
        ensure!(len == needed, "the memory has {len} entries, but the vector needs {needed} on this rank");
        Ok(())
    }

    fn vector(&self, array: Array<T>) -> Vector<T> {
        Vector { context: self.context.clone(), layout: self.layout.clone(), array, ghosts: self.ghosts.clone() }
    }
}

impl<T: Scalar> BorrowedVector<T> {
    /// Ends the loan as a drop does, but tells of a device's failure.
    pub fn give_back(mut self) -> Result<()> {
        self.end_loan()
    }

    fn end_loan(&mut self) -> Result<()> {
        match self.memory.take() {
            None => Ok(()),
            Some(Memory::Device(memory)) => memory.take_back(&self.vector.array),
            Some(Memory::Host(mut memory)) => {
                let entries = self.vector.array.host()?;
                // Another vector may have been assigned to it.
                if !std::ptr::eq(entries, memory.as_ptr()) {
                    ensure!(entries.len() == memory.len(), "a borrowed vector was replaced by one of another length");
                    // SAFETY: the promise made to `borrow_host`; the vector no longer refers to the memory.
                    unsafe { memory.as_mut() }.copy_from_slice(entries);
                }
                Ok(())
            }
        }
    }
}

impl<T: Scalar> Drop for BorrowedVector<T> {
    fn drop(&mut self) {
        // A device that has failed tells its next user too.
        self.end_loan().ok();
    }
}

impl<T: Scalar> Deref for BorrowedVector<T> {
    type Target = Vector<T>;

    fn deref(&self) -> &Vector<T> {
        &self.vector
    }
}

impl<T: Scalar> DerefMut for BorrowedVector<T> {
    fn deref_mut(&mut self) -> &mut Vector<T> {
        &mut self.vector
    }
}
