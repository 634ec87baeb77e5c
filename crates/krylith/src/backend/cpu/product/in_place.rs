//! The product straight from CSR, for a matrix that is multiplied too seldom to repay a storage format.

use super::long_rows::LONGEST_SHORT_ROW;
use crate::backend::executor::Executor;
use crate::backend::product::Finish;
use crate::base::csr::Csr;
use crate::base::scalar::Scalar;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const ENTRIES_PER_TASK: usize = 1 << 15;

/// For one column, and a `finish` that does not read `y`. Says whether it has succeeded, which it has unless a
/// row is long: those are summed in another order.
pub(crate) fn multiply<T: Scalar>(executor: &Executor, a: &Csr<T>, x: &[T], finish: Finish<&[T]>, y: &mut [T]) -> bool {
    let has_long_row = AtomicBool::new(false);
    let rows_per_task = (ENTRIES_PER_TASK * a.rows() / a.entries().max(1)).max(1);
    executor.team.for_pieces(y, rows_per_task, |rows, y| {
        for (row, out) in rows.zip(y) {
            if a.span(row).len() > LONGEST_SHORT_ROW {
                return has_long_row.store(true, Relaxed);
            }
            let sum = a.pairs(row).fold(T::ZERO, |sum, (column, value)| sum + value * x[column as usize]);
            *out = finish.entry(row, 0, 1, sum, x, T::ZERO);
        }
    });
    let bytes = a.entries() * (4 + size_of::<T>()) + (x.len() + finish.streams() * a.rows()) * size_of::<T>();
    executor.tally.kernel::<T>(a.entries(), bytes);
    !has_long_row.into_inner()
}
