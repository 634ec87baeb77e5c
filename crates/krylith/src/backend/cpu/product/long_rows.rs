//! Long rows, which would unbalance any other format.
//!
//! A long row is cut into pieces, which threads share. Within a piece, entry k goes to partial sum
//! k mod 8, and those are added pairwise. The pieces are added in order.

use super::panel::{Panel, Terms};
use crate::backend::cpu::lanes::BASELINE;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::vectorised;
use crate::backend::cpu::strips::{for_strips, unrolled};
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::ops::Range;
use std::sync::Mutex;

/// A row with more entries is long.
pub(super) const LONGEST_SHORT_ROW: usize = 512;
pub(super) const PIECE: usize = 4096;
const PIECES_PER_TASK: usize = 8;

pub(super) fn find<T: Scalar>(team: &Team, csr: &Csr<T>) -> Vec<u32> {
    let among = |rows: Range<usize>| -> Vec<u32> {
        let starts = &csr.starts()[rows.start..=rows.end];
        // The lengths' bits together are at least the greatest, and quicker to find.
        let bound = starts.iter().zip(&starts[1..]).fold(0, |bits, (start, end)| bits | (end - start));
        let suspects = if bound > LONGEST_SHORT_ROW { rows } else { 0..0 };
        suspects.filter(|&row| csr.span(row).len() > LONGEST_SHORT_ROW).map(|row| row as u32).collect()
    };
    if csr.entries() <= LONGEST_SHORT_ROW {
        return Vec::new();
    }
    team.map(pieces(csr.rows(), 1 << 15), among).concat()
}

pub(super) struct LongRows<T> {
    /// Each piece is a row of this matrix.
    pieces: Csr<T>,
    /// The row that each piece belongs to.
    owners: Vec<u32>,
    /// Room for the sums of each piece in each column.
    sums: Mutex<Vec<T>>,
}

impl<T: Scalar> LongRows<T> {
    pub fn new(csr: &Csr<T>, width: usize, rows: Vec<u32>) -> Result<Self> {
        let len = rows.iter().map(|&row| csr.span(row as usize).len()).sum();
        let mut columns = memory::with_capacity(len)?;
        let mut values = memory::with_capacity(len)?;
        let mut starts = vec![0];
        let mut owners = Vec::new();
        for row in rows {
            let (own_columns, own_values) = csr.row(row as usize);
            starts.extend(pieces(own_columns.len(), PIECE).map(|piece| columns.len() + piece.end));
            owners.resize(starts.len() - 1, row);
            columns.extend_from_slice(own_columns);
            values.extend_from_slice(own_values);
        }
        Ok(LongRows { pieces: Csr::new(width, starts, columns, values), owners, sums: Mutex::default() })
    }

    pub fn with_values(&self, csr: &Csr<T>) -> Result<Self> {
        let mut values = memory::with_capacity(self.pieces.entries())?;
        self.owners.chunk_by(u32::eq).for_each(|same| values.extend_from_slice(csr.row(same[0] as usize).1));
        Ok(LongRows {
            pieces: Csr::on(self.pieces.pattern().clone(), values),
            owners: self.owners.clone(),
            sums: Mutex::default(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.pieces.entries() * (4 + size_of::<T>())
    }

    /// Finishes the long rows of y, which have so far been finished as empty ones.
    ///
    /// # Safety
    /// The vectors fit the matrix, and nothing else uses y.
    pub unsafe fn apply(&self, team: &Team, panel: Panel<T>) -> Result<()> {
        let columns = panel.columns;
        let len = self.owners.len() * columns;
        let mut room = lock(&self.sums);
        if room.len() < len {
            *room = memory::zeroed(len)?;
        }
        let sums = &mut room[..len];
        team.for_pieces(sums, PIECES_PER_TASK * columns, |places, sums| {
            for (piece, sums) in (places.start / columns..).zip(sums.chunks_exact_mut(columns)) {
                // SAFETY: the pattern's columns are below its width, which x covers.
                unsafe { self.sum_piece(piece, panel, sums) };
            }
        });
        let mut rest = &*sums;
        for same in self.owners.chunk_by(u32::eq) {
            let own = rest.split_off(..same.len() * columns).expect("sums for each piece");
            for column in 0..columns {
                let total = own[column..].iter().step_by(columns).fold(T::ZERO, |all, &one| all + one);
                // SAFETY: the caller's promises.
                unsafe { panel.strip(column, BASELINE).finish(same[0] as usize, [total]) };
            }
        }
        Ok(())
    }

    /// x covers the pattern's width, and `sums` has an item for each of its columns.
    unsafe fn sum_piece(&self, piece: usize, panel: Panel<T>, sums: &mut [T]) {
        let (columns, values) = self.pieces.row(piece);
        if let [sum] = sums {
            let mut lanes = [T::ZERO; 8];
            vectorised(
                #[inline(always)]
                // SAFETY: the caller's promise.
                || lanes = unsafe { panel.sums::<8, 1, _>(PartialSums::<T, 8> { columns, values }) }.map(|[lane]| lane),
            );
            *sum = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
            return;
        }
        for_strips!(T, sums.len(), |column, W, lanes| {
            let mut halves = [[T::ZERO; W]; 2];
            for (half, first) in halves.iter_mut().zip([0, columns.len().min(4)]) {
                let terms = PartialSums::<T, 4> { columns: &columns[first..], values: &values[first..] };
                // SAFETY: the caller's promise.
                let parts = unsafe { panel.strip(column, lanes).sums::<4, W, _>(terms) };
                *half = lanes.add(lanes.add(parts[0], parts[1]), lanes.add(parts[2], parts[3]));
            }
            sums[column..][..W].copy_from_slice(&lanes.add(halves[0], halves[1]));
        });
    }
}

/// The terms of the first `N` of a piece's eight partial sums, as if those were rows.
#[derive(Clone, Copy)]
struct PartialSums<'a, T, const N: usize> {
    columns: &'a [u32],
    values: &'a [T],
}

impl<T: Scalar, const N: usize> Terms<T> for PartialSums<'_, T, N> {
    const PADDED: bool = false;

    #[inline(always)]
    fn for_each(self, mut term: impl FnMut(usize, usize, T)) {
        let (columns, last_columns) = self.columns.as_chunks::<8>();
        let (values, last_values) = self.values.as_chunks::<8>();
        for (columns, values) in columns.iter().zip(values) {
            unrolled::<N>(
                #[inline(always)]
                |lane| term(lane, columns[lane] as usize, values[lane]),
            );
        }
        unrolled::<N>(
            #[inline(always)]
            |lane| {
                if lane < last_columns.len() {
                    term(lane, last_columns[lane] as usize, last_values[lane]);
                }
            },
        );
    }
}
