//! Delivers the entries of a file's matrix and right-hand side.

use super::choice::{Choice, Scope};
use super::elements::{ByteOrder, Element, Elements, Numbers, SINGLE, UINT8, damaged};
use super::variable::{Class, Variable};
use crate::base::error::{Result, ensure, invalid};
use crate::io::entry::Entry;
use crate::io::header::Header;
use crate::io::relay::Feed;
use crate::io::source::Source;
use crate::io::truncated;

const HEADER_BYTES: usize = 128;
const VERSION_5: u16 = 0x100;
const VERSION_7_3: u16 = 0x200;

/// They follow a free text.
fn version_and_order(start: &[u8]) -> Option<(u16, ByteOrder)> {
    let found = match *start.get(HEADER_BYTES - 4..HEADER_BYTES)? {
        [low, high, b'I', b'M'] => (u16::from_le_bytes([low, high]), ByteOrder::Little),
        [high, low, b'M', b'I'] => (u16::from_be_bytes([high, low]), ByteOrder::Big),
        _ => return None,
    };
    matches!(found.0, VERSION_5 | VERSION_7_3).then_some(found)
}

/// Version 4 has no mark. It starts with a type whose thousands tell the byte order, two sizes, whether the values are
/// complex, and the length of the name that follows.
fn is_version_4(start: &[u8]) -> bool {
    let Some((fields, rest)) = start.split_first_chunk::<20>() else { return false };
    [(ByteOrder::Little, 0), (ByteOrder::Big, 1000)].into_iter().any(|(order, base)| {
        let fields: Vec<_> = order.words(fields).collect();
        let is_type = (base..=base + 52).contains(&fields[0]) && fields[0] % 10 <= 2 && fields[3] <= 1;
        is_type && matches!(rest.get(..fields[4] as usize), Some([first, .., 0]) if first.is_ascii_alphabetic())
    })
}

pub(in crate::io) fn starts(start: &[u8]) -> bool {
    version_and_order(start).is_some()
        || is_version_4(start)
        || start.starts_with(b"MATLAB 5.0 MAT-file")
        || start.starts_with(b"MATLAB 7.3 MAT-file")
}

/// A numeric variable, whose elements are known to be long enough.
struct Array {
    name: String,
    header: Header,
    /// If it is sparse: each value's row, and where each column starts.
    pattern: Option<[Element; 2]>,
    real: Element,
    imaginary: Option<Element>,
}

/// The entries of a sparse variable, which may have room for more.
fn entry_count(variable: &Variable, [rows, starts]: &[Element; 2]) -> Result<usize> {
    let mut starts = Numbers::new(starts)?;
    if starts.count <= variable.columns {
        return Err(damaged(format_args!("{} columns have only {} pointers", variable.columns, starts.count)));
    }
    starts.skip(variable.columns)?;
    let entries = starts.index()?;
    let indices = Numbers::new(rows)?.count;
    if entries > indices {
        return Err(damaged(format_args!("{} entries have only {indices} row indices", entries as isize)));
    }
    Ok(entries)
}

impl Array {
    fn open(variable: &Variable, most_unpacked: u64) -> Result<Self> {
        if let Class::Other(what) = variable.class {
            return Err(invalid!("it is {what}"));
        }
        ensure!(variable.is_numeric(), "it is a struct");
        let mut body = variable.body(most_unpacked)?;
        let dense = variable.class == Class::Dense;
        let pattern = if dense { None } else { Some([body.next()?, body.next()?]) };
        let entries = match &pattern {
            Some(pattern) => entry_count(variable, pattern)?,
            None => variable.rows * variable.columns,
        };
        let mut real = body.next()?;
        let imaginary = variable.complex.then(|| body.next()).transpose()?;
        // MATLAB tags the bytes of a sparse logical matrix as doubles.
        if let Some([rows, _]) = &pattern
            && variable.logical
            && real.data.len <= Numbers::new(rows)?.count as u64
        {
            real.kind = UINT8;
        }
        for part in imaginary.iter().chain([&real]) {
            let count = Numbers::new(part)?.count;
            if count < entries || (dense && count > entries) {
                return Err(damaged(format_args!("{entries} entries have {count} values")));
            }
        }
        let Variable { rows, columns, complex, .. } = *variable;
        let may_be_column = dense && rows == 1 && columns > 1;
        let single = variable.single || (!dense && real.kind == SINGLE);
        let header = Header { rows, columns, entries, dense, complex, single, may_be_column, ..Header::default() };
        Ok(Array { name: variable.name.clone(), header, pattern, real, imaginary })
    }

    fn feed(&self, feed: &mut Feed) -> Result<()> {
        let Header { rows, columns, entries, .. } = self.header;
        let mut real = Numbers::new(&self.real)?;
        let mut imaginary = self.imaginary.as_ref().map(Numbers::new).transpose()?;
        let mut push = |row, column| {
            let re = real.next()?;
            let im = imaginary.as_mut().map_or(Ok(0.0), Numbers::next)?;
            feed.push(Entry { row, column, re, im })
        };
        let Some([indices, starts]) = &self.pattern else {
            return (0..entries).try_for_each(|at| push(at % rows, at / rows));
        };
        let mut indices = Numbers::new(indices)?;
        let mut starts = Numbers::new(starts)?;
        let mut start = starts.index()?;
        if start != 0 {
            return Err(damaged(format_args!("the first column starts at {}, not at 0", start as isize)));
        }
        for column in 0..columns {
            let end = starts.index()?;
            if !(start..=entries).contains(&end) {
                return Err(damaged(format_args!(
                    "column {} ends at {}, outside {start} to {entries}",
                    column + 1,
                    end as isize
                )));
            }
            (start..end).try_for_each(|_| push(indices.index()?, column))?;
            start = end;
        }
        Ok(())
    }

    fn feed_by_name(&self, feed: &mut Feed) -> Result<()> {
        let read = self.feed(feed);
        feed.end_object(read).map_err(|fault| fault.within(&self.name))
    }
}

pub(in crate::io) struct MatlabFile {
    main: Box<Array>,
    right_hand_side: Option<Box<Array>>,
}

impl MatlabFile {
    pub fn open(source: Source, name: Option<&str>) -> Result<(Header, Self)> {
        ensure!(
            !is_version_4(&source.start),
            "this MATLAB file has version 4, which is not read: save it with `-v7`, or in Matrix Market form"
        );
        let found = version_and_order(&source.start);
        ensure!(
            found.map_or(!source.start.starts_with(b"MATLAB 7.3"), |(version, _)| version != VERSION_7_3),
            "this MATLAB file has version 7.3, which is HDF5 and is not read: save it with `-v7`, or in Matrix Market form"
        );
        let (_, order) = found.ok_or_else(|| match source.start.len() {
            ..HEADER_BYTES => truncated(),
            _ => damaged("its header lacks the version and the byte order"),
        })?;
        let most_unpacked = source.most_copied();
        let elements = Elements { contents: source.into_contents(&[])?, at: HEADER_BYTES as u64, order };
        let scope = Scope::new(Variable::all(elements)?, most_unpacked);
        let Choice { main, right_hand_side, other, warning, left_out } = match name {
            Some(name) => scope.named(name)?,
            None => scope.likeliest()?,
        };
        let open = |variable: &Variable| Array::open(variable, most_unpacked).map(Box::new);
        let main = open(&main).map_err(|fault| fault.within(&main.name))?;
        let mut header = Header {
            format: "MATLAB".into(),
            is_variable: true,
            other_member: other,
            warnings: warning.into_iter().collect(),
            left_out: left_out.into_iter().collect(),
            unread: Some("its names and any further variables".into()),
            ..main.header.clone()
        };
        let right_hand_side = right_hand_side.and_then(|variable| {
            let mut b = open(&variable);
            if let Ok(b) = &mut b
                && header.rows > 1
            {
                b.header.turn_to_column();
            }
            header.store_vectors(&variable.name, b.as_ref().map(|b| &b.header).map_err(ToString::to_string));
            b.ok()
        });
        Ok((header, MatlabFile { main, right_hand_side }))
    }

    pub fn turn_to_column(&mut self) {
        self.main.header.turn_to_column();
    }

    pub fn feed(&self, feed: &mut Feed) -> Result<()> {
        self.main.feed_by_name(feed)
    }

    pub fn feed_vectors(&self, feed: &mut Feed) -> Result<()> {
        self.right_hand_side.as_ref().map_or(Ok(()), |b| b.feed_by_name(feed))
    }
}
