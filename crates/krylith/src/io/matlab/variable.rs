//! What a variable or a struct's field is, which shows in its first bytes, and its unpacked body.

use super::elements::{COMPRESSED, Element, Elements, MATRIX, Tag, damaged};
use crate::base::error::Result;
use crate::io::limits::{self, VARIABLES, past_limit};
use crate::io::naming::printable;
use crate::io::source::Contents;
use crate::io::{read_failed, truncated};
use flate2::bufread::ZlibDecoder;
use std::io::{self, BufReader, Read};

/// Room for the flags, the sizes and the longest name.
const DESCRIPTION_BYTES: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Sparse,
    Dense,
    Struct,
    /// With the words for it.
    Other(&'static str),
}

#[derive(Clone)]
pub(super) struct Variable {
    pub name: String,
    pub class: Class,
    pub rows: usize,
    pub columns: usize,
    pub complex: bool,
    pub logical: bool,
    pub single: bool,
    element: Element,
    /// The unpacked bytes, and those of them that describe it.
    len: u64,
    description_len: u64,
}

/// A compressed element's stream after its inner tag, and the length which that gives.
fn inflate(element: &Element) -> Result<(impl Read, u64)> {
    let mut stream = ZlibDecoder::new(element.data.buffered(0));
    let mut bytes = [0; 8];
    stream.read_exact(&mut bytes).map_err(read_failed)?;
    let tag = Tag::parse(&bytes, element.order).filter(|tag| tag.kind == MATRIX);
    Ok((stream, tag.ok_or_else(|| damaged("a compressed element holds no variable"))?.len))
}

fn check_count(count: usize) -> Result<()> {
    if count > VARIABLES {
        Err(past_limit(format!("the variables or fields are past the limit of {VARIABLES}")))
    } else {
        Ok(())
    }
}

impl Variable {
    /// Those of a file, without the nameless one in which MATLAB keeps its objects.
    pub fn all(mut elements: Elements) -> Result<Vec<Self>> {
        let mut variables = Vec::new();
        while !elements.is_empty() {
            variables.push(Self::of(elements.next()?)?);
            check_count(variables.len())?;
        }
        variables.retain(|variable| !variable.name.is_empty());
        Ok(variables)
    }

    fn of(element: Element) -> Result<Self> {
        let (start, len) = match element.kind {
            MATRIX => (element.start(DESCRIPTION_BYTES)?, element.data.len),
            COMPRESSED => {
                let (stream, len) = inflate(&element)?;
                let mut start = Vec::new();
                stream.take(len.min(DESCRIPTION_BYTES)).read_to_end(&mut start).map_err(read_failed)?;
                (start, len)
            }
            kind => return Err(damaged(format_args!("an element of type {kind} stands in place of a variable"))),
        };
        let mut variable = Variable {
            name: String::new(),
            class: Class::Other("empty"),
            rows: 0,
            columns: 0,
            complex: false,
            logical: false,
            single: false,
            element,
            len,
            description_len: 0,
        };
        if len > 0 {
            variable.describe(&start).ok_or_else(|| damaged("a variable lacks its class, its sizes or its name"))?;
        }
        Ok(variable)
    }

    fn describe(&mut self, start: &[u8]) -> Option<()> {
        const COMPLEX: u32 = 0x800;
        const LOGICAL: u32 = 0x200;
        const SINGLE_CLASS: u32 = 7;
        /// It has no sizes.
        const OPAQUE_CLASS: u32 = 17;
        let order = self.element.order;
        let mut at = 0;
        let mut next = || {
            let tag = Tag::parse(start.get(at..)?, order)?;
            let data = start[at + tag.start as usize..].get(..tag.len as usize)?;
            at += tag.next as usize;
            Some(data)
        };
        let flags = order.words(next()?).next()?;
        let class = flags & 0xff;
        let sizes: Vec<_> = if class == OPAQUE_CLASS { vec![1, 1] } else { order.words(next()?).collect() };
        let [rows, columns, further @ ..] = &sizes[..] else { return None };
        self.name = printable(next()?);
        self.description_len = at as u64;
        self.rows = i32::try_from(*rows).ok()? as usize;
        self.columns = i32::try_from(*columns).ok()? as usize;
        self.complex = flags & COMPLEX != 0;
        self.logical = flags & LOGICAL != 0;
        self.single = class == SINGLE_CLASS;
        self.class = match class {
            1 => Class::Other("a cell array"),
            2 if sizes.iter().all(|&size| size == 1) => Class::Struct,
            2 => Class::Other("an array of structs"),
            4 => Class::Other("text"),
            5..=15 if further.iter().any(|&size| size != 1) => Class::Other("an array of more than two dimensions"),
            5 => Class::Sparse,
            6..=15 => Class::Dense,
            _ => Class::Other("an object or a function"),
        };
        Some(())
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.class, Class::Sparse | Class::Dense)
    }

    /// The elements after its name. If compressed, they are unpacked to a temporary file of at most `most` bytes.
    pub fn body(&self, most: u64) -> Result<Elements> {
        let contents = if self.element.kind == COMPRESSED { self.unpacked(most)? } else { self.element.data.clone() };
        Ok(Elements { contents, at: self.description_len, order: self.element.order })
    }

    fn unpacked(&self, most: u64) -> Result<Contents> {
        const MOST_PADDING: u64 = 8;
        if self.len > self.element.data.len.saturating_mul(limits::DEFLATE_RATIO) {
            return Err(damaged(format_args!("{} compressed bytes cannot hold {}", self.element.data.len, self.len)));
        }
        if self.len > most {
            return Err(limits::expands_past(most));
        }
        let (mut stream, len) = inflate(&self.element)?;
        let contents = Contents::copy_of(&mut BufReader::with_capacity(1 << 18, stream.by_ref().take(len)), most)?;
        // The checksum is verified at the end, which some writers leave out.
        match io::copy(&mut stream.take(MOST_PADDING), &mut io::sink()) {
            Ok(MOST_PADDING) => Err(damaged("a variable is longer than its tag says")),
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => Err(read_failed(cause)),
            _ if contents.len < len => Err(truncated()),
            _ => Ok(contents),
        }
    }

    /// Those of a struct.
    pub fn fields(&self, most: u64) -> Result<Vec<Self>> {
        let mut body = self.body(most)?;
        let name_len = body.order.words(&body.next()?.start(4)?).next().unwrap_or(0);
        let names = body.next()?;
        if names.data.len > 0 && !(1..=DESCRIPTION_BYTES).contains(&name_len.into()) {
            return Err(damaged(format_args!("a struct's names are said to have {name_len} bytes")));
        }
        let count = names.data.len / u64::from(name_len.max(1));
        check_count(count as usize)?;
        let mut names = names.data.buffered(0);
        let field = |_| {
            let mut name = vec![0; name_len as usize];
            names.read_exact(&mut name).map_err(read_failed)?;
            let name = printable(name.split(|&byte| byte == 0).next().unwrap_or_default());
            let element = body.next()?;
            if element.kind != MATRIX {
                return Err(damaged(format_args!("the field `{name}` is not an array")));
            }
            Ok(Variable { name, ..Self::of(element)? })
        };
        (0..count).map(field).collect()
    }
}
