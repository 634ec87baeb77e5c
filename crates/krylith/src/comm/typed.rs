//! The communicator's typed reductions, scans, sends and receives.

use super::collectives::{combine_bytes, widest};
use super::communicator::{Communicator, Tag};
use super::request::Request;
use super::seal::{sealed, unsealing};
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::{larger, smaller};
use num_complex::Complex;

/// How the ranks' values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduce {
    /// The sum. Integers wrap around on overflow.
    Sum,
    /// The least value, or NaN if any is. Not for complex numbers.
    Minimum,
    /// The greatest value, or NaN if any is. Not for complex numbers.
    Maximum,
}

/// A type that ranks can send and reduce: the four scalars, and 32- and 64-bit integers.
pub trait Message: Combine {}

/// The arithmetic behind [`Message`]. Not exported.
pub trait Combine: bytemuck::Pod + Send + Sync {
    #[doc(hidden)]
    fn combiner(how: Reduce) -> Option<fn(Self, Self) -> Self>;
}

macro_rules! messages {
    ($($type:ty),* => $sum:expr, $minimum:expr, $maximum:expr) => {$(
        impl Message for $type {}
        impl Combine for $type {
            fn combiner(how: Reduce) -> Option<fn(Self, Self) -> Self> {
                match how {
                    Reduce::Sum => Some($sum),
                    Reduce::Minimum => $minimum,
                    Reduce::Maximum => $maximum,
                }
            }
        }
    )*};
}
messages!(i32, u32, i64, u64, usize => Self::wrapping_add, Some(Ord::min), Some(Ord::max));
messages!(f32 => |a, b| a + b, Some(|a, b| smaller(a.into(), b.into()) as f32), Some(|a, b| larger(a.into(), b.into()) as f32));
messages!(f64 => |a, b| a + b, Some(smaller), Some(larger));
messages!(Complex<f32>, Complex<f64> => |a, b| a + b, None, None);

/// MPI promises tags up to 32767, and the library keeps some.
const MOST_TAG: u16 = 32_000;

/// The items of a slice that travel with its length, so that a short one needs one collective.
const HEAD: usize = 32;
/// The items of each later collective, which bounds the memory that MPI sets aside.
const PIECE: usize = 1 << 20;

impl Communicator {
    /// Combines one value of each rank, and gives the result to all. Collective.
    pub fn all_reduce<T: Message>(&self, how: Reduce, value: T) -> Result<T> {
        self.fold(value, combiner(how)?)
    }

    /// Combines equally long slices element by element, in place on every rank. Collective.
    pub fn all_reduce_slice<T: Message>(&self, how: Reduce, values: &mut [T]) -> Result<()> {
        self.combine_slices(combiner(how)?, values, None)
    }

    /// Combines one value of each rank; only `root` gets the result. Collective.
    pub fn reduce<T: Message>(&self, how: Reduce, value: T, root: usize) -> Result<Option<T>> {
        self.check_rank(root)?;
        let mut value = [value];
        self.fold_each(&mut value, Some(root), combiner(how)?)?;
        Ok((self.rank() == root).then_some(value[0]))
    }

    /// Combines equally long slices element by element, in place on `root`; the other ranks' slices
    /// stay as they are. Collective.
    pub fn reduce_slice<T: Message>(&self, how: Reduce, values: &mut [T], root: usize) -> Result<()> {
        self.check_rank(root)?;
        self.combine_slices(combiner(how)?, values, Some(root))
    }

    /// The first message has a fixed size and goes to all, so that unequal lengths are an error
    /// everywhere instead of a hang.
    fn combine_slices<T: Message>(&self, combine: fn(T, T) -> T, values: &mut [T], root: Option<usize>) -> Result<()> {
        const SPAN: usize = size_of::<[usize; 2]>();
        let (len, receives) = (values.len(), root.is_none_or(|root| root == self.rank()));
        let (head, rest) = values.split_at_mut(len.min(HEAD));
        let head: &mut [u8] = bytemuck::cast_slice_mut(head);
        let mut message = [bytemuck::bytes_of(&[len; 2]), head].concat();
        message.resize(SPAN + HEAD * size_of::<T>(), 0);
        self.merge(&mut message, None, &|lower, higher| {
            combine_bytes(&lower[..SPAN], &mut higher[..SPAN], widest::<usize>);
            combine_bytes(&lower[SPAN..], &mut higher[SPAN..], combine);
        })?;
        let [least, most]: [usize; 2] = bytemuck::pod_read_unaligned(&message[..SPAN]);
        ensure!(least == most, "a slice to reduce has {least} items on one rank and {most} on another");
        if receives {
            head.copy_from_slice(&message[SPAN..][..head.len()]);
        }
        rest.chunks_mut(PIECE).try_for_each(|piece| match receives {
            true => self.fold_each(piece, root, combine),
            false => self.fold_each(&mut piece.to_vec(), root, combine),
        })
    }

    /// Combines the values of the ranks up to and including this one, in their order. Collective.
    pub fn scan<T: Message>(&self, how: Reduce, mut value: T) -> Result<T> {
        self.scan_slice(how, std::slice::from_mut(&mut value))?;
        Ok(value)
    }

    /// Combines the values of the ranks before this one, of which rank 0 has none. Collective.
    ///
    /// ```
    /// use krylith::{Communicator, Reduce};
    ///
    /// let world = Communicator::world()?;
    /// let first_cell = world.exclusive_scan(Reduce::Sum, 100usize)?.unwrap_or(0);
    /// assert_eq!(first_cell, 100 * world.rank());
    /// # Ok::<(), krylith::Error>(())
    /// ```
    pub fn exclusive_scan<T: Message>(&self, how: Reduce, value: T) -> Result<Option<T>> {
        Ok(self.exclusive_scan_slice(how, &[value])?.map(|earlier| earlier[0]))
    }

    /// [`scan`](Self::scan) for equally long slices, element by element and in place. Collective.
    pub fn scan_slice<T: Message>(&self, how: Reduce, values: &mut [T]) -> Result<()> {
        let combine = combiner(how)?;
        let earlier = self.exclusive_scan_slice(how, values)?.unwrap_or_default();
        values.iter_mut().zip(earlier).for_each(|(value, earlier)| *value = combine(earlier, *value));
        Ok(())
    }

    /// [`exclusive_scan`](Self::exclusive_scan) for equally long slices, element by element. Collective.
    pub fn exclusive_scan_slice<T: Message>(&self, how: Reduce, values: &[T]) -> Result<Option<Vec<T>>> {
        let combine = combiner::<T>(how)?;
        let [least, most] = self.agree_on_call::<T>("scan", 0, values.len())?;
        ensure!(least == most, "a slice to scan has {least} items on one rank and {most} on another");
        let mut earlier = values.to_vec();
        for piece in earlier.chunks_mut(PIECE).map(bytemuck::cast_slice_mut::<T, u8>) {
            if self.collective(piece.len()) {
                self.transport.merge_earlier(piece, &|lower, higher| combine_bytes(lower, higher, combine))?;
            }
        }
        Ok((self.rank() > 0).then_some(earlier))
    }

    /// Begins to send `buffer`, of at most 2 GiB, to rank `to`. Tags go up to 32,000. Messages with
    /// the same sender and tag arrive in order.
    pub fn send<T: Message>(&self, to: usize, tag: u16, buffer: Vec<T>) -> Result<Request<T>> {
        let tag = self.callers_tag(to, tag)?;
        self.count_message(to, size_of_val(&buffer[..]));
        Ok(unsealing(self.transport.send(to, tag, sealed(buffer))?, self.rank()))
    }

    /// Begins to receive from rank `from` a message that is no longer than `buffer`. Waiting for it is an error
    /// if it is longer, or was sent as another type.
    pub fn receive<T: Message>(&self, from: usize, tag: u16, buffer: Vec<T>) -> Result<Request<T>> {
        let tag = self.callers_tag(from, tag)?;
        Ok(unsealing(self.transport.receive(from, tag, sealed(buffer))?, from))
    }

    pub(crate) fn check_rank(&self, rank: usize) -> Result<()> {
        ensure!(rank < self.size(), "there is no rank {rank} in a communicator of {} ranks", self.size());
        Ok(())
    }

    fn callers_tag(&self, rank: usize, tag: u16) -> Result<u16> {
        self.check_rank(rank)?;
        ensure!(tag <= MOST_TAG, "tag {tag} is above the limit of {MOST_TAG}");
        Ok(Tag::Caller as u16 + tag)
    }
}

fn combiner<T: Message>(how: Reduce) -> Result<fn(T, T) -> T> {
    T::combiner(how).ok_or_else(|| invalid!("complex numbers have no minimum or maximum"))
}
