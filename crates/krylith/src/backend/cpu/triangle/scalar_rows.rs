//! One row of ILU(0) or IC(0) by scalars.
//!
//! The row is spread over a dense band, so that no update has to ask whether its column is stored.

use super::eliminate::{Elimination, searches};
use crate::backend::factors::Fault;
use crate::base::scalar::Scalar;

impl<T: Scalar> Elimination<'_, T> {
    /// Fill lands in places of the band that the row never reads.
    #[inline(never)]
    pub unsafe fn lu_row(&self, row: usize, band: &mut [T]) -> Result<(), Fault> {
        let ((columns, given), middle) = (self.a.row(row), self.lower.reach);
        let at = |column: u32| column as usize + middle - row;
        band[middle] = T::ZERO;
        columns.iter().zip(given).for_each(|(&column, &value)| band[at(column)] = value);
        let (left, right, mut finite) = (self.lower.slots_of(row), self.upper.slots_of(row), true);
        // SAFETY: these are the row's own.
        let (left, right) =
            unsafe { (self.lower_values.write(left), self.upper_values.write(right.start..right.end + 1)) };
        for (slot, &pivot) in left.iter_mut().zip(columns) {
            let (multiplier, slots) = (band[at(pivot)], self.upper.slots_of(pivot as usize));
            // SAFETY: the row depends on `pivot`, which is done.
            let (theirs, inverse) = unsafe { self.upper_values.read(slots.start..slots.end + 1) }.split_at(slots.len());
            let end = self.a.starts()[pivot as usize + 1];
            let others = &self.a.columns()[end - theirs.len()..end];
            if searches(columns, others) {
                for (column, k) in
                    columns.iter().filter_map(|column| Some((*column, others.binary_search(column).ok()?)))
                {
                    band[at(column)] -= multiplier * theirs[theirs.len() - 1 - k];
                }
            } else {
                others.iter().rev().zip(theirs).for_each(|(&column, &value)| band[at(column)] -= multiplier * value);
            }
            *slot = multiplier * inverse[0];
            finite &= slot.finite();
        }
        let (pivot, inverse, count) = (band[middle], T::ONE.over(band[middle]), right.len() - 1);
        let sound = finite && pivot.finite();
        for (slot, &column) in right[..count].iter_mut().zip(columns.iter().rev()) {
            *slot = inverse * band[at(column)];
            finite &= slot.finite();
        }
        right[count] = inverse;
        match sound {
            true if pivot == T::ZERO => Err(Fault::Singular),
            true if finite && inverse.finite() => Ok(()),
            _ => Err(Fault::Overflow),
        }
    }

    /// A pivot must keep the sign of its diagonal entry, which is first multiplied by `boost`. The
    /// band is zero before and after.
    pub unsafe fn cholesky_row(&self, row: usize, boost: f64, band: &mut [T]) -> Result<(), Fault> {
        let ((columns, given), last) = (self.a.row(row), band.len() - 1);
        let at = |column: u32| column as usize + last - row;
        let inverse_of = |row: usize| self.upper.slots_of(row).end..self.upper.slots_of(row).end + 1;
        // SAFETY: these are the row's own.
        let (own, own_inverse) =
            unsafe { (self.lower_values.write(self.lower.slots_of(row)), self.upper_values.write(inverse_of(row))) };
        let stored = columns.get(own.len()) == Some(&(row as u32));
        let diagonal = if stored { given[own.len()].real() * boost } else { 0.0 };
        let (columns, mut pivot) = (&columns[..own.len()], diagonal);
        for ((slot, &column), &entry) in own.iter_mut().zip(columns).zip(given) {
            let (slots, mut sum) = (self.lower.slots_of(column as usize), entry);
            // SAFETY: the row depends on `column`, which is done.
            let (theirs, inverse) =
                unsafe { (self.lower_values.read(slots), self.upper_values.read(inverse_of(column as usize))) };
            let others = &self.a.columns()[self.a.starts()[column as usize]..][..theirs.len()];
            if searches(columns, others) {
                for (other, k) in columns.iter().filter_map(|other| Some((*other, others.binary_search(other).ok()?))) {
                    sum -= band[at(other)] * theirs[k].conjugate();
                }
            } else {
                others.iter().zip(theirs).for_each(|(&other, value)| sum -= band[at(other)] * value.conjugate());
            }
            (band[at(column)], *slot) = (sum, sum * inverse[0]);
            pivot -= (sum * slot.conjugate()).real();
        }
        columns.iter().for_each(|&column| band[at(column)] = T::ZERO);
        own_inverse[0] = T::from_real(pivot.recip());
        if diagonal == 0.0 {
            Err(Fault::ZeroDiagonal)
        } else if pivot / diagonal > 4.0 * T::EPSILON && T::from_real(pivot).finite() && own_inverse[0].finite() {
            Ok(())
        } else if T::from_real(diagonal).finite() && T::from_real(diagonal.recip()).finite() {
            Err(Fault::LostSign)
        } else {
            Err(Fault::Overflow)
        }
    }
}
