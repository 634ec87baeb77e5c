//! Tiny matrices stay in CSR: choosing and filling another format would cost more than it could save.

use super::Format;
use super::long_rows::LONGEST_SHORT_ROW;
use super::output::Output;
use super::panel::{Panel, Terms};
use super::source::Source;
use crate::backend::cpu::strips::for_strips;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// Such a matrix has no long row.
pub(super) fn is_tiny<T: Scalar>(csr: &Csr<T>) -> bool {
    csr.entries().max(csr.rows()) <= LONGEST_SHORT_ROW
}

struct Tiny<T> {
    /// It is no wider than the source.
    csr: Csr<T>,
    cuts: [usize; 2],
}

pub(super) fn build<T: Scalar>(source: &Source<T>) -> Box<dyn Format<T>> {
    let owned = |row| source.csr.pairs(row).filter(|entry| (entry.0 as usize) < source.width);
    let csr = match source.csr.width() <= source.width {
        true => source.csr.clone(),
        false => Csr::from_rows(source.width, (0..source.rows()).map(owned)),
    };
    Box::new(Tiny { csr, cuts: [0, source.rows()] })
}

#[derive(Clone, Copy)]
struct Row<'a, T> {
    columns: &'a [u32],
    values: &'a [T],
}

impl<T: Scalar> Terms<T> for Row<'_, T> {
    const PADDED: bool = false;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        for (&column, &value) in self.columns.iter().zip(self.values) {
            term(0, column as usize, value);
        }
    }
}

impl<T: Scalar> Format<T> for Tiny<T> {
    fn cuts(&self) -> &[usize] {
        &self.cuts
    }

    fn bytes(&self) -> usize {
        size_of_val(self.csr.values()) + size_of_val(self.csr.columns()) + size_of_val(self.csr.starts())
    }

    /// It leaves every row to the kernel for strips.
    unsafe fn multiply(&self, _: usize, _: &[T], _: &mut Output<T>) {}

    unsafe fn multiply_columns(&self, _: usize, first_row: usize, panel: Panel<T>) {
        for_strips!(T, panel.columns, |column, W, lanes| {
            let mut strip = panel.strip(column, lanes).starting_at(first_row);
            for row in first_row..self.csr.rows() {
                let (columns, values) = self.csr.row(row);
                // SAFETY: the pattern's columns are below its width, and the caller vouches for the vectors.
                unsafe { strip.multiply::<1, W>(row, Row { columns, values }) };
            }
        });
    }

    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>> {
        Ok(build(source))
    }
}
