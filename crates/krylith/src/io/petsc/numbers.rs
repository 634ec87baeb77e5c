//! Reads a file's integers and values, one after another.

use super::scalar::{PetscScalar, Precision, rounded_quad};
use crate::base::error::{Result, invalid};
use crate::io::entry::Entry;
use crate::io::read_failed;
use crate::io::source::{Contents, Reader};
use std::io::{BufReader, Read};

/// A file, and how PETSc was built for it.
#[derive(Clone)]
pub(super) struct Encoded {
    pub contents: Contents,
    pub index_bytes: u64,
    pub scalar: PetscScalar,
}

pub(super) struct Numbers {
    reader: BufReader<Reader>,
    index_bytes: u64,
    precision: Precision,
    complex: bool,
}

impl Encoded {
    /// The numbers from a place on.
    pub fn many(&self, at: u64) -> Numbers {
        self.numbers(self.contents.buffered(at))
    }

    /// The same without a large buffer, for a header.
    pub fn few(&self, at: u64) -> Numbers {
        self.numbers(BufReader::with_capacity(32, self.contents.reader(at)))
    }

    fn numbers(&self, reader: BufReader<Reader>) -> Numbers {
        let Encoded { index_bytes, scalar, .. } = *self;
        Numbers { reader, index_bytes, precision: scalar.precision(), complex: scalar.is_complex() }
    }
}

impl Numbers {
    #[inline(always)]
    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes).map_err(read_failed)?;
        Ok(bytes)
    }

    #[inline(always)]
    pub fn integer(&mut self) -> Result<i64> {
        Ok(match self.index_bytes {
            4 => i32::from_be_bytes(self.bytes()?).into(),
            _ => i64::from_be_bytes(self.bytes()?),
        })
    }

    #[inline(always)]
    fn part(&mut self, row: usize, column: usize) -> Result<f64> {
        match self.precision {
            Precision::Single => Ok(f32::from_be_bytes(self.bytes()?).into()),
            Precision::Double => Ok(f64::from_be_bytes(self.bytes()?)),
            Precision::Quad => rounded_quad(u128::from_be_bytes(self.bytes()?)).ok_or_else(|| {
                let column = column.wrapping_add(1);
                invalid!("the entry in row {}, column {column} is too large for double precision", row + 1).at_row(row)
            }),
        }
    }

    #[inline(always)]
    pub fn entry(&mut self, row: usize, column: usize) -> Result<Entry> {
        let re = self.part(row, column)?;
        let im = if self.complex { self.part(row, column)? } else { 0.0 };
        Ok(Entry { row, column, re, im })
    }
}
