//! Marks a caller's message with its type, so that receiving it as another is an error.
//!
//! The mark is one more item at the end, each of whose bytes is the type's code.

use super::request::Request;
use super::transport::{Parcel, Transfer};
use super::typed::Message;
use crate::base::error::{Result, ensure};
use std::any::TypeId;

macro_rules! types {
    ($($type:ty),*) => {
        [$((TypeId::of::<$type>(), stringify!($type))),*]
    };
}

/// A type's code is its place here.
const TYPES: [(TypeId, &str); 9] = {
    use num_complex::Complex;
    types![i32, u32, i64, u64, usize, f32, f64, Complex<f32>, Complex<f64>]
};

fn code<T: Message>() -> u8 {
    TYPES.iter().position(|known| known.0 == TypeId::of::<T>()).expect("a message's type is listed") as u8
}

fn name(code: u8) -> &'static str {
    TYPES.get(usize::from(code)).map_or("an unknown type", |known| known.1)
}

/// The buffer with the mark, which in a receive's buffer makes room for the sender's.
pub(super) fn sealed<T: Message>(mut buffer: Vec<T>) -> Box<dyn Parcel> {
    let mut mark = T::zeroed();
    bytemuck::bytes_of_mut(&mut mark).fill(code::<T>());
    buffer.reserve_exact(1);
    buffer.push(mark);
    Box::new(buffer)
}

/// A request that checks the mark and removes it.
pub(super) fn unsealing<T: Message>(transfer: Box<dyn Transfer>, sender: usize) -> Request<T> {
    Request::new(Box::new(Sealed { transfer, sender, code: code::<T>(), mark_bytes: size_of::<T>() }))
}

struct Sealed {
    transfer: Box<dyn Transfer>,
    sender: usize,
    code: u8,
    mark_bytes: usize,
}

impl Transfer for Sealed {
    fn wait(self: Box<Self>) -> Result<(Box<dyn Parcel>, usize)> {
        let Sealed { transfer, sender, code, mark_bytes } = *self;
        let (mut parcel, len) = transfer.wait()?;
        let sent = parcel.bytes()[len - 1];
        ensure!(sent == code, "rank {sender} sent a message of {}, but it was received as {}", name(sent), name(code));
        Ok((parcel, len - mark_bytes))
    }
}
