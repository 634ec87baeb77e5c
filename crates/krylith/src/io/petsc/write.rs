//! Writes a matrix and vectors, in double precision.

use super::{MATRIX, VECTOR, largest_integer};
use crate::base::error::Result;
use crate::io::entry::Entry;
use crate::io::output::{Columns, Rows, Writer};

/// The width of a file's integers, in bytes.
#[derive(Clone, Copy)]
struct Integers(u64);

impl Integers {
    /// 32 bits, as in PETSc's default build, unless the rows or columns are too many for that.
    fn for_sizes(rows: usize, columns: usize) -> Self {
        Integers(if i32::try_from(rows.max(columns)).is_ok() { 4 } else { 8 })
    }

    fn put(self, integer: usize, out: &mut Vec<u8>) {
        match self.0 {
            4 => out.extend((integer as u32).to_be_bytes()),
            _ => out.extend(integer.to_be_bytes()),
        }
    }

    fn header(self, words: &[usize]) -> Vec<u8> {
        let mut out = Vec::new();
        words.iter().for_each(|&word| self.put(word, &mut out));
        out
    }

    fn matrix_header(self, rows: usize, columns: usize, entries: usize) -> Vec<u8> {
        self.header(&[MATRIX as usize, rows, columns, entries.min(largest_integer(self.0) as usize)])
    }
}

fn put_value(entry: &Entry, complex: bool, out: &mut Vec<u8>) {
    out.extend(entry.re.to_be_bytes());
    if complex {
        out.extend(entry.im.to_be_bytes());
    }
}

/// A matrix, vectors, or a matrix and then vectors.
pub(in crate::io) fn write(writer: &mut Writer, matrix: Option<&Rows>, x: &Columns) -> Result<()> {
    let integers = Integers::for_sizes(x.rows, matrix.map_or(1, |a| a.columns));
    if let Some(a) = matrix {
        writer.once(integers.matrix_header(a.rows, a.columns, a.entries))?;
        writer.rows(a, &|row, out| integers.put(row.len(), out))?;
        writer.rows(a, &|row, out| row.iter().for_each(|entry| integers.put(entry.column, out)))?;
        writer.rows(a, &|row, out| row.iter().for_each(|entry| put_value(entry, a.complex, out)))?;
    }
    for column in 0..x.count {
        writer.once(integers.header(&[VECTOR as usize, x.rows]))?;
        writer.column(x, column, &|entry, out| put_value(entry, x.complex, out))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sizes_widen_the_integers() {
        let header = |rows, entries| Integers::for_sizes(rows, 9).matrix_header(rows, 9, entries);
        assert_eq!(header(7, 3 << 30), [MATRIX as i32, 7, 9, i32::MAX].map(i32::to_be_bytes).concat());
        assert_eq!(header(1 << 31, 3 << 30), [MATRIX, 1 << 31, 9, 3 << 30].map(i64::to_be_bytes).concat());
    }
}
