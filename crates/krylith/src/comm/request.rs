//! Non-blocking transfers that own their buffers.

use super::transport::Transfer;
use crate::base::error::Result;
use std::any::Any;
use std::marker::PhantomData;

/// A send or receive in flight. It owns the buffer until [`wait`](Request::wait) gives it back.
///
/// Dropping or forgetting a request does not cancel the transfer, and leaks the buffer.
#[must_use = "a request gives its buffer back only when it is waited for"]
pub struct Request<T> {
    transfer: Box<dyn Transfer>,
    item: PhantomData<T>,
}

impl<T: 'static> Request<T> {
    pub(super) fn new(transfer: Box<dyn Transfer>) -> Self {
        Request { transfer, item: PhantomData }
    }

    /// Waits for the transfer. A receive's buffer is cut to the length of the message.
    pub fn wait(self) -> Result<Vec<T>> {
        let (parcel, bytes) = self.transfer.wait()?;
        let mut buffer = *(parcel as Box<dyn Any>).downcast::<Vec<T>>().expect("the parcel that was handed over");
        buffer.truncate(bytes / size_of::<T>());
        Ok(buffer)
    }

    /// Waits for every request, even after one fails, and returns the buffers in the same order.
    pub fn wait_all(requests: impl IntoIterator<Item = Self>) -> Result<Vec<Vec<T>>> {
        let outcomes: Vec<_> = requests.into_iter().map(Self::wait).collect();
        outcomes.into_iter().collect()
    }
}

impl<T> std::fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
