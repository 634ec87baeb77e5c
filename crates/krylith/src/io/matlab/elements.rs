//! The tagged elements of which a file is made, and the numbers in one.

use crate::base::error::{Error, Result, invalid};
use crate::io::source::{Contents, Reader};
use crate::io::{read_failed, truncated};
use std::io::Read;

pub(super) const UINT8: u32 = 2;
pub(super) const SINGLE: u32 = 7;
pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid!("the file is damaged: {cause}")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// The whole 32-bit words of some bytes.
    pub fn words(self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        let decode = if self == ByteOrder::Big { u32::from_be_bytes } else { u32::from_le_bytes };
        bytes.as_chunks().0.iter().copied().map(decode)
    }
}

pub(super) struct Tag {
    pub kind: u32,
    /// From the start of the tag, the data's start and the next tag's.
    pub start: u64,
    pub next: u64,
    pub len: u64,
}

impl Tag {
    pub fn parse(bytes: &[u8], order: ByteOrder) -> Option<Self> {
        let mut words = order.words(bytes);
        let kind = words.next()?;
        let len = u64::from(words.next()?);
        Some(match kind >> 16 {
            0 if kind == COMPRESSED => Tag { kind, start: 8, next: 8 + len, len },
            0 => Tag { kind, start: 8, next: 8 + len.next_multiple_of(8), len },
            // Up to four bytes share the tag's eight.
            small @ 1..=4 => Tag { kind: kind & 0xffff, start: 4, next: 8, len: small.into() },
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub(super) struct Element {
    pub kind: u32,
    pub data: Contents,
    pub order: ByteOrder,
}

/// Elements that follow each other.
pub(super) struct Elements {
    pub contents: Contents,
    pub at: u64,
    pub order: ByteOrder,
}

impl Elements {
    pub fn is_empty(&self) -> bool {
        self.at >= self.contents.len
    }

    pub fn next(&mut self) -> Result<Element> {
        let mut bytes = [0; 8];
        self.contents.reader(self.at).read_exact(&mut bytes).map_err(read_failed)?;
        let tag = Tag::parse(&bytes, self.order).ok_or_else(|| damaged("an element has no valid tag"))?;
        let data = self.contents.slice(self.at + tag.start, tag.len).ok_or_else(truncated)?;
        self.at += tag.next;
        Ok(Element { kind: tag.kind, data, order: self.order })
    }
}

impl Element {
    /// Its first bytes, up to so many.
    pub fn start(&self, most: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.data.len) as usize];
        self.data.reader(0).read_exact(&mut bytes).map_err(read_failed)?;
        Ok(bytes)
    }
}

type Decode = fn(&[u8], ByteOrder, &mut Vec<f64>);

/// The width of a type of number, and how to widen some.
fn number_type(kind: u32) -> Option<(usize, Decode)> {
    macro_rules! of {
        ($type:ty) => {
            Some((size_of::<$type>(), |bytes, order, numbers| {
                let items = bytes.as_chunks().0.iter();
                match order {
                    ByteOrder::Little => numbers.extend(items.map(|&item| <$type>::from_le_bytes(item) as f64)),
                    ByteOrder::Big => numbers.extend(items.map(|&item| <$type>::from_be_bytes(item) as f64)),
                }
            }))
        };
    }
    match kind {
        1 => of!(i8),
        UINT8 => of!(u8),
        3 => of!(i16),
        4 => of!(u16),
        5 => of!(i32),
        6 => of!(u32),
        SINGLE => of!(f32),
        9 => of!(f64),
        12 => of!(i64),
        13 => of!(u64),
        _ => None,
    }
}

/// An element's numbers in turn. MATLAB stores them in the narrowest type that holds them, whatever their class.
pub(super) struct Numbers {
    pub count: usize,
    reader: Reader,
    order: ByteOrder,
    width: usize,
    decode: Decode,
    left: usize,
    bytes: Vec<u8>,
    batch: Vec<f64>,
    taken: usize,
}

impl Numbers {
    pub fn new(element: &Element) -> Result<Self> {
        let Element { kind, data, order } = element;
        let (width, decode) = number_type(*kind).ok_or_else(|| damaged(format_args!("{kind} is no type of number")))?;
        let count = data.len as usize / width;
        let reader = data.reader(0);
        Ok(Numbers {
            count,
            reader,
            order: *order,
            width,
            decode,
            left: count,
            bytes: Vec::new(),
            batch: Vec::new(),
            taken: 0,
        })
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        self.left = self.left.saturating_sub(count);
        std::io::Seek::seek_relative(&mut self.reader, (count * self.width) as i64).map_err(read_failed)
    }

    #[inline]
    pub fn next(&mut self) -> Result<f64> {
        if self.taken == self.batch.len() {
            self.next_batch()?;
        }
        self.taken += 1;
        Ok(self.batch[self.taken - 1])
    }

    /// The next number as an index; a negative one wraps around.
    #[inline]
    pub fn index(&mut self) -> Result<usize> {
        Ok(self.next()? as i64 as usize)
    }

    fn next_batch(&mut self) -> Result<()> {
        const BATCH: usize = 1 << 13;
        let count = self.left.min(BATCH);
        if count == 0 {
            return Err(damaged("an array has too few numbers"));
        }
        self.bytes.resize(count * self.width, 0);
        self.reader.read_exact(&mut self.bytes).map_err(read_failed)?;
        self.batch.clear();
        (self.decode)(&self.bytes, self.order, &mut self.batch);
        self.left -= count;
        self.taken = 0;
        Ok(())
    }
}
