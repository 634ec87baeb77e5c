//! Rows whose diagonal is too small for a pivot, such as the constraints of a saddle point.

use crate::base::csr::{Csr, Pattern};
use crate::base::scalar::Scalar;
use crate::methods::ordering::inverse;
use crate::methods::ordering::scaling::{Scaling, size};

/// Shares of a scaled row's largest entry: a diagonal below the first is weak, and an entry from
/// the second on is large enough to strengthen it.
const WEAK: f64 = 1e-3;
const LARGE: f64 = 0.05;

pub(super) struct WeakRows {
    /// For each weak row, the other rows whose elimination gives it a good diagonal.
    supports: Pattern,
    /// The weak rows that have none.
    pub stranded: usize,
}

impl WeakRows {
    /// `None` if there are none.
    pub fn find<T: Scalar>(a: &Csr<T>, scaling: &Scaling) -> Option<Self> {
        let scaled = |row: usize| a.pairs(row).map(|(at, value)| (at, size(value) * scaling.columns[at as usize]));
        let largest = |row: usize| scaled(row).fold(0.0, |most, entry| if entry.1 > most { entry.1 } else { most });
        let diagonal = |row: usize| scaled(row).find(|entry| entry.0 as usize == row).map_or(0.0, |entry| entry.1);
        let is_weak = |row: usize| diagonal(row) < WEAK * largest(row);
        if !(0..a.rows()).any(is_weak) {
            return None;
        }
        let weak: Vec<bool> = (0..a.rows()).map(is_weak).collect();
        let mut starts = vec![0];
        let mut supports = Vec::new();
        let mut stranded = 0;
        for row in 0..a.rows() {
            if weak[row] {
                let least = LARGE * largest(row);
                let large = scaled(row).filter(|&(column, size)| size >= least && !weak[column as usize]);
                supports.extend(large.map(|entry| entry.0));
                stranded += usize::from(supports.len() == starts[row]);
            }
            starts.push(supports.len());
        }
        Some(WeakRows { supports: Pattern::new(a.rows(), starts, supports), stranded })
    }

    /// Moves each weak row to just after a support, if it comes before it. Rows take different
    /// supports where they can, since one can mend only one diagonal.
    pub fn postpone(&self, order: &mut [u32]) {
        if self.supports.entries() == 0 {
            return;
        }
        let places = inverse(order);
        let (mut turns, mut taken) = (vec![0; order.len()], vec![false; order.len()]);
        for row in order.iter().map(|&row| row as usize) {
            let supports = self.supports.columns_of(row).iter().map(|&support| support as usize);
            turns[row] = 2 * places[row];
            if let Some(support) = supports.min_by_key(|&support| (taken[support], places[support])) {
                taken[support] = true;
                turns[row] = turns[row].max(2 * places[support] + 1);
            }
        }
        order.sort_by_key(|&row| turns[row as usize]);
    }
}
