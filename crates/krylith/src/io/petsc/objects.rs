//! Finds a file's first object and the vectors that go with it, for one width of the values.

use super::numbers::Encoded;
use super::{CLASSES, MATRIX, VECTOR, largest_integer};
use crate::base::error::{Error, Result, ensure, invalid};
use crate::io::{limits, read_failed};
use serde::{Deserialize, Serialize};
use std::io::Read;

const INDEX_SET: i64 = 1_211_218;
const NULL_SPACE: i64 = 1_211_220;
const DM: i64 = 1_211_221;
/// In place of the entry count: all values follow, row by row.
const DENSE: i64 = -1;

/// A matrix or a vector.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Object {
    pub class: i64,
    pub rows: usize,
    pub columns: usize,
    /// None if it is dense.
    pub entries: Option<usize>,
    /// Where its arrays start, where the values among them do, and where they end.
    pub arrays: u64,
    pub values: u64,
    pub end: u64,
}

fn sum_of_lengths(file: &Encoded, at: u64, rows: i64) -> Result<u128> {
    let mut lengths = file.many(at);
    (1..=rows).try_fold(0, |sum, row| {
        let len = lengths.integer()?;
        ensure!(len >= 0, "row {row} has the length {len}");
        Ok(sum + len as u128)
    })
}

fn object_at(file: &Encoded, at: u64) -> Result<Object> {
    let mut header = file.few(at);
    let class = header.integer()?;
    let rows = header.integer()?;
    let columns = if class == MATRIX { header.integer()? } else { 1 };
    let count = if class == MATRIX { header.integer()? } else { DENSE };
    ensure!(rows >= 0 && columns >= 0 && count >= DENSE, "byte {}: the header has a negative size", at + 1);
    let arrays = at + if class == MATRIX { 4 } else { 2 } * file.index_bytes;
    let entries = match count {
        DENSE => None,
        _ if count == largest_integer(file.index_bytes) => Some(sum_of_lengths(file, arrays, rows)?),
        _ => Some(count as u128),
    };
    let integers = entries.map_or(0, |entries| rows as u128 + entries);
    let scalars = entries.unwrap_or(rows as u128 * columns as u128);
    let values = integers.saturating_mul(file.index_bytes.into()).saturating_add(arrays.into());
    let end = scalars.saturating_mul(file.scalar.bytes().into()).saturating_add(values);
    ensure!(
        end <= file.contents.len.into(),
        "the header promises {rows} rows and {scalars} values, which need {end} bytes, but the file has only {}: it is truncated",
        file.contents.len
    );
    Ok(Object {
        class,
        rows: rows as usize,
        columns: columns as usize,
        entries: entries.map(|entries| entries as usize),
        arrays,
        values: values as u64,
        end: end as u64,
    })
}

/// `None` at the end of the file.
fn class_at(file: &Encoded, at: u64) -> Result<Option<i64>> {
    if at == file.contents.len {
        return Ok(None);
    }
    let class = file.few(at).integer()?;
    ensure!(CLASSES.contains(&class), "byte {}: what follows is no PETSc object", at + 1);
    Ok(Some(class))
}

/// Where the next vector's class is, or else the end of the file.
fn search_vector(file: &Encoded, mut at: u64) -> Result<u64> {
    const WINDOW_BYTES: u64 = 4096;
    let class = &VECTOR.to_be_bytes()[8 - file.index_bytes as usize..];
    let mut window = Vec::with_capacity(WINDOW_BYTES as usize);
    while at < file.contents.len {
        window.clear();
        file.contents.reader(at).take(WINDOW_BYTES).read_to_end(&mut window).map_err(read_failed)?;
        if let Some(offset) = memchr::memmem::find(&window, class) {
            return Ok(at + offset as u64);
        }
        at += WINDOW_BYTES - file.index_bytes;
    }
    Ok(file.contents.len)
}

/// Where to go on after an object that is not read. Vectors that are part of it are passed too.
fn skip(file: &Encoded, at: u64, class: i64) -> Result<u64> {
    let after_class = at + file.index_bytes;
    let truncated = || invalid!("byte {}: the object there is truncated", at + 1);
    match class {
        MATRIX => Ok(object_at(file, at)?.end),
        INDEX_SET => {
            let len = file.few(after_class).integer()? as u64;
            let end = len.saturating_add(2).saturating_mul(file.index_bytes).saturating_add(at);
            (end <= file.contents.len).then_some(end).ok_or_else(truncated)
        }
        // The layout of the others changes with PETSc's version, but what is needed comes just before a vector.
        _ => {
            let next = search_vector(file, after_class)?;
            let own_vectors = match class {
                _ if next == file.contents.len => 0,
                NULL_SPACE if next <= after_class + 4 + file.index_bytes => {
                    file.few(next - file.index_bytes).integer()?
                }
                // Whether it has coordinates.
                DM => i64::from(file.few(next - 1).bytes()? == [1]),
                _ => 0,
            };
            (0..own_vectors).try_fold(next, |at, _| {
                ensure!(class_at(file, at)? == Some(VECTOR), "{}", truncated());
                Ok(object_at(file, at)?.end)
            })
        }
    }
}

/// What a walk through the file has found.
#[derive(Default)]
pub(super) struct Objects {
    pub matrix: Option<Object>,
    /// The first run of vectors, as long as they have the first object's number of rows.
    pub vectors: Vec<Object>,
    /// The objects that started just where another had ended. Each speaks for this width of the values.
    pub boundaries: usize,
    /// Whether the file holds more than the above.
    pub has_more: bool,
    /// Why a matrix has no vectors, although more follows it.
    pub vector_fault: Option<Error>,
    /// Why the file cannot be read at all.
    pub fault: Option<Error>,
}

impl Objects {
    pub fn of(file: &Encoded) -> Self {
        let mut objects = Objects::default();
        match objects.walk(file) {
            Err(fault) if objects.has_more && objects.vectors.is_empty() => objects.vector_fault = Some(fault),
            outcome => objects.fault = outcome.err(),
        }
        objects
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.matrix.iter().chain(&self.vectors)
    }

    fn walk(&mut self, file: &Encoded) -> Result<()> {
        let class = file.few(0).integer()?;
        ensure!(
            class == MATRIX || class == VECTOR,
            "the file starts with a PETSc object of class {class}, but it must start with the matrix or a vector"
        );
        let first = object_at(file, 0)?;
        match first.class {
            MATRIX => self.matrix = Some(first),
            _ => self.vectors.push(first),
        }
        let mut at = first.end;
        while let Some(class) = class_at(file, at)? {
            self.boundaries += 1;
            ensure!(self.boundaries <= limits::VECTORS, "the file holds more than {} objects", limits::VECTORS);
            let len = (class == VECTOR).then(|| file.few(at + file.index_bytes).integer()).transpose()?;
            if len == Some(first.rows as i64) {
                let vector = object_at(file, at)?;
                self.vectors.push(vector);
                at = vector.end;
                continue;
            }
            self.has_more = true;
            if !self.vectors.is_empty() {
                break;
            }
            if let Some(len) = len {
                let rows = first.rows;
                return Err(invalid!("the vector stored at byte {} has {len} rows, but the matrix has {rows}", at + 1));
            }
            at = skip(file, at, class)?;
        }
        Ok(())
    }
}
